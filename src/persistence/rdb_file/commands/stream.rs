//! A stream as commands: its groups and consumers, then its entries in order, each followed by the
//! XCLAIMs that make it pending, and last its counters.
//!
//! XCLAIM ignores an entry that does not exist. So an entry that was deleted while pending is added
//! as a placeholder, claimed, and deleted again.

use super::Slice;
use crate::text::IntOrBytes;
use crate::values::Stream;
use crate::values::stream::{Group, Producers, Retention, StreamId, StreamIdBuffer};

const PLACEHOLDER_FIELDS: [IntOrBytes<'static>; 2] =
    [IntOrBytes::Bytes(b"x"), IntOrBytes::Bytes(b"y")];

pub(super) struct StreamCommands {
    default_retention: Retention,
    /// The lowest id that has yet to be written, once the groups have been.
    resume_id: Option<StreamId>,
}

impl StreamCommands {
    pub fn new(default_retention: Retention) -> Self {
        Self { default_retention, resume_id: None }
    }

    /// Returns whether the stream is finished.
    pub fn write(&mut self, stream: &Stream, slice: &mut Slice<'_>) -> bool {
        if self.resume_id.is_none() {
            write_groups(stream, slice);
        }
        // No entry has the id 0-0.
        self.resume_id =
            write_entries(stream, self.resume_id.unwrap_or(StreamId::new(0, 1)), slice);
        if self.resume_id.is_some() {
            return false;
        }
        write_counters(stream, slice);
        self.write_producers(stream, slice);
        true
    }

    /// These commands are Redis's alone, so they are written only for a stream that used them.
    fn write_producers(&self, stream: &Stream, slice: &mut Slice<'_>) {
        let retention = stream.producers.retention();
        if retention != self.default_retention {
            let duration =
                [to_argument("IDMP-DURATION"), IntOrBytes::Int(retention.duration_seconds as i64)];
            let size = [to_argument("IDMP-MAXSIZE"), IntOrBytes::Int(retention.max_tokens as i64)];
            slice.write_command("XCFGSET", &[duration, size].concat());
        }
        for (producer, tokens) in stream.producers.iter(Producers::KEEP_ALL_MS) {
            for (token, id) in tokens.filter(|&(_, id)| stream.entries.get(id).is_some()) {
                let mut digits = StreamIdBuffer::default();
                let arguments = [producer, token, id.format_into(&mut digits)];
                slice.write_command("XIDMPRECORD", &arguments.map(IntOrBytes::Bytes));
            }
        }
    }
}

fn to_argument(word: &str) -> IntOrBytes<'_> {
    IntOrBytes::Bytes(word.as_bytes())
}

fn write_groups(stream: &Stream, slice: &mut Slice<'_>) {
    if stream.entries.is_empty() && stream.groups.is_empty() {
        let options = ["MAXLEN", "0", "0-1"].map(to_argument);
        slice.write_command("XADD", &[&options[..], &PLACEHOLDER_FIELDS].concat());
    }
    for (name, group) in stream.groups.iter() {
        let name = IntOrBytes::Bytes(name);
        slice.write_command("XGROUP CREATE", &[name, to_argument("0"), to_argument("MKSTREAM")]);
        for consumer in group.consumers() {
            slice.write_command(
                "XGROUP CREATECONSUMER",
                &[name, IntOrBytes::Bytes(consumer.name())],
            );
        }
    }
}

/// The lowest id from `start` on that is pending in any group.
fn find_pending(stream: &Stream, start: StreamId) -> Option<StreamId> {
    let firsts = stream.groups.iter().filter_map(|(_, group)| group.pending_from(start).next());
    // XSETID would refuse to go back below a placeholder that has been deleted.
    firsts.map(|(id, _)| id).min().filter(|&id| id <= stream.entries.last_id)
}

/// Writes the entries from `start` on, and returns the id to resume at if the slice fills up first.
fn write_entries(stream: &Stream, start: StreamId, slice: &mut Slice<'_>) -> Option<StreamId> {
    let mut entries = stream.entries.iter_from(start).peekable();
    let mut pending_id = find_pending(stream, start);
    loop {
        let id = entries.peek().map(|entry| entry.id).into_iter().chain(pending_id).min()?;
        let entry = entries.next_if(|entry| entry.id == id);
        let mut digits = StreamIdBuffer::default();
        let id_text = IntOrBytes::Bytes(id.format_into(&mut digits));
        let mut arguments = vec![id_text];
        match &entry {
            Some(entry) => arguments.extend(entry.fields().flatten()),
            None => arguments.extend(PLACEHOLDER_FIELDS),
        }
        slice.write_command("XADD", &arguments);
        if pending_id == Some(id) {
            for (name, group) in stream.groups.iter() {
                write_delivery(IntOrBytes::Bytes(name), group, id, slice);
            }
            pending_id = id.next().and_then(|next_id| find_pending(stream, next_id));
        }
        if entry.is_none() {
            if stream.entries.is_empty() || id < stream.entries.first_id() {
                // Unlike XDEL, this leaves max-deleted-entry-id alone.
                slice.write_command("XTRIM", &["MAXLEN", "0"].map(to_argument));
            } else {
                slice.write_command("XDEL", &[id_text]);
            }
        }
        if slice.is_full() {
            return id.next();
        }
    }
}

fn write_delivery(group_name: IntOrBytes<'_>, group: &Group, id: StreamId, slice: &mut Slice<'_>) {
    let Some(delivery) = group.get_delivery(id) else { return };
    let mut digits = StreamIdBuffer::default();
    let id = IntOrBytes::Bytes(id.format_into(&mut digits));
    let options =
        [to_argument("RETRYCOUNT"), IntOrBytes::Int(delivery.count), to_argument("FORCE")];
    if delivery.owner.is_some() {
        let claim =
            [group_name, IntOrBytes::Bytes(group.owner_name(delivery)), IntOrBytes::Int(0), id];
        let time = [to_argument("TIME"), IntOrBytes::Int(delivery.time_ms), to_argument("JUSTID")];
        slice.write_command("XCLAIM", &[&claim[..], &time, &options].concat());
    } else {
        let release = [group_name, to_argument("FAIL"), to_argument("IDS"), IntOrBytes::Int(1), id];
        slice.write_command("XNACK", &[&release[..], &options].concat());
    }
}

/// RESTORE can bring counters that these commands would refuse, so each is kept within its range.
fn write_counters(stream: &Stream, slice: &mut Slice<'_>) {
    let log = &stream.entries;
    let (mut digits, mut deleted_digits) = (StreamIdBuffer::default(), StreamIdBuffer::default());
    let entries_added = log.entries_added.clamp(log.len() as u64, i64::MAX as u64);
    let arguments = [
        IntOrBytes::Bytes(log.last_id.format_into(&mut digits)),
        to_argument("ENTRIESADDED"),
        IntOrBytes::Int(entries_added as i64),
        to_argument("MAXDELETEDID"),
        IntOrBytes::Bytes(log.max_deleted_id.min(log.last_id).format_into(&mut deleted_digits)),
    ];
    slice.write_command("XSETID", &arguments);
    for (name, group) in stream.groups.iter() {
        let arguments = [
            IntOrBytes::Bytes(name),
            IntOrBytes::Bytes(group.progress.last_id.format_into(&mut digits)),
            to_argument("ENTRIESREAD"),
            IntOrBytes::Int(group.progress.entries_read.unwrap_or(-1).max(-1)),
        ];
        slice.write_command("XGROUP SETID", &arguments);
    }
}
