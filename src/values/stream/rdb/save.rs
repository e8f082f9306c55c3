//! Writes a stream in slices, in the newest layout.

use super::load::Layout;
use crate::rdb::{Encoder, Slice};
use crate::values::stream::{Consumer, EntryList, Group, Producers, Stream, StreamId};

/// Writes the next slice of `stream`, and returns whether it is finished.
pub fn save(stream: &Stream, slice: &mut Slice<'_>) -> bool {
    if !slice.progress.has_started {
        slice.begin_value(Layout::Releases as u8);
    }
    let mut saver: StreamSaver = std::mem::take(slice.progress.get_state());
    let is_finished = saver.write_stream(stream, slice).is_some();
    *slice.progress.get_state() = saver;
    is_finished
}

/// The progress of writing a stream. The stream must not change between slices.
#[derive(Default)]
struct StreamSaver {
    entries_written: bool,
    groups_written: usize,
    /// Of the current group.
    pending_written: bool,
    /// The consumer or producer at which the current list resumes.
    resume_name: Option<Vec<u8>>,
    /// The id at which the current list resumes, if it has been started.
    resume_at: Option<StreamId>,
}

impl StreamSaver {
    fn write_stream(&mut self, stream: &Stream, slice: &mut Slice<'_>) -> Option<()> {
        if !self.entries_written {
            self.write_entries(&stream.entries, slice)?;
            slice.encoder.write_length(stream.groups.len() as u64);
            self.entries_written = true;
        }
        for (name, group) in stream.groups.iter().skip(self.groups_written) {
            self.write_group(name, group, slice)?;
            self.pending_written = false;
            self.groups_written += 1;
        }
        self.write_tokens(&stream.producers, slice)
    }

    fn write_entries(&mut self, entries: &EntryList, slice: &mut Slice<'_>) -> Option<()> {
        let start = self.resume_or(|| slice.encoder.write_length(entries.nodes().len() as u64));
        for (base, node) in entries.nodes().iter_from(start) {
            slice.encoder.write_string(&encode_raw_id(base));
            slice.encoder.write_string(node.to_listpack().as_bytes());
            self.pause_after(base, slice)?;
        }
        slice.encoder.write_length(entries.len() as u64);
        for id in [entries.last_id, entries.first_id(), entries.max_deleted_id] {
            write_id(id, slice.encoder);
        }
        slice.encoder.write_length(entries.entries_added);
        Some(())
    }

    fn write_group(&mut self, name: &[u8], group: &Group, slice: &mut Slice<'_>) -> Option<()> {
        if !self.pending_written {
            let start = self.resume_or(|| {
                slice.encoder.write_string(name);
                write_id(group.progress.last_id, slice.encoder);
                slice.encoder.write_length(group.progress.entries_read.unwrap_or(-1) as u64);
                slice.encoder.write_length(group.pending_count() as u64);
            });
            for (id, delivery) in group.pending_from(start) {
                slice.encoder.write_raw(&encode_raw_id(id));
                slice.encoder.write_time_ms(delivery.time_ms);
                slice.encoder.write_length(delivery.count as u64);
                self.pause_after(id, slice)?;
            }
            slice.encoder.write_length(group.consumer_count() as u64);
            self.pending_written = true;
        }
        let first_name = self.resume_name.take().unwrap_or_default();
        for (index, consumer) in group.iter_consumers_from(&first_name).enumerate() {
            if index > 0 && slice.is_full() || self.write_consumer(consumer, slice).is_none() {
                self.resume_name = Some(consumer.name().to_vec());
                return None;
            }
        }
        slice.encoder.write_length(group.iter_released().count() as u64);
        for id in group.iter_released() {
            slice.encoder.write_raw(&encode_raw_id(id));
        }
        Some(())
    }

    fn write_consumer(&mut self, consumer: &Consumer, slice: &mut Slice<'_>) -> Option<()> {
        let start = self.resume_or(|| {
            slice.encoder.write_string(consumer.name());
            slice.encoder.write_time_ms(consumer.seen_ms);
            slice.encoder.write_time_ms(consumer.active_ms.unwrap_or(-1));
            slice.encoder.write_length(consumer.pending_count() as u64);
        });
        for id in consumer.pending_from(start) {
            slice.encoder.write_raw(&encode_raw_id(id));
            self.pause_after(id, slice)?;
        }
        Some(())
    }

    fn write_tokens(&mut self, producers: &Producers, slice: &mut Slice<'_>) -> Option<()> {
        let first_name = self.resume_name.take().unwrap_or_else(|| {
            slice.encoder.write_length(producers.retention().duration_seconds);
            slice.encoder.write_length(producers.retention().max_tokens);
            slice.encoder.write_length(producers.iter(Producers::KEEP_ALL_MS).count() as u64);
            Vec::new()
        });
        let remaining = producers.iter_from(&first_name, Producers::KEEP_ALL_MS);
        for (index, (name, tokens)) in remaining.enumerate() {
            if index > 0 && slice.is_full() {
                self.resume_name = Some(name.to_vec());
                return None;
            }
            slice.encoder.write_string(name);
            slice.encoder.write_length(tokens.clone().count() as u64);
            for (token, id) in tokens {
                slice.encoder.write_string(token);
                write_id(id, slice.encoder);
            }
        }
        slice.encoder.write_length(producers.added_count);
        slice.encoder.write_length(producers.duplicate_count);
        Some(())
    }

    /// Returns the id at which a list resumes. For a new list, `begin` writes its header.
    fn resume_or(&mut self, begin: impl FnOnce()) -> StreamId {
        self.resume_at.take().unwrap_or_else(|| {
            begin();
            StreamId::MIN
        })
    }

    /// `None` ends the slice.
    fn pause_after(&mut self, id: StreamId, slice: &Slice<'_>) -> Option<()> {
        self.resume_at = id.next().filter(|_| slice.is_full());
        self.resume_at.is_none().then_some(())
    }
}

fn write_id(id: StreamId, encoder: &mut Encoder) {
    encoder.write_length(id.ms);
    encoder.write_length(id.sequence);
}

fn encode_raw_id(id: StreamId) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}
