//! A range of the replication stream in spill files, which all replicas share.
//!
//! It is written in segments and addressed by stream offset. Each replica has a [`SpillReader`].

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::Arc;

use super::bytes::{ChunkBytes, ChunkTotals, Gauge};
use super::spill_file::{SpillDirectory, SpillLocation, SpillWriter};
use crate::os::background_thread::Task;

const SEGMENT_BYTES: usize = 256 << 10;
/// The most segments in memory for the writer, and for each reader.
const MAX_BUFFERED_SEGMENTS: usize = 16;
const MIN_FILE_BYTES: usize = 16 << 20;
const RETRY_INTERVAL_MS: i64 = 1000;

pub(crate) struct StreamSpill {
    writer: SpillWriter,
    resident: Arc<Gauge>,
    /// The segments that have been written. They are contiguous, and the last ends at `end`.
    segments: VecDeque<SpillLocation>,
    end: u64,
    /// These follow `end`.
    pending_writes: VecDeque<(SpillLocation, Task<io::Result<()>>)>,
    /// When the last write failed, unless one has succeeded since.
    failed_at_ms: Option<i64>,
}

impl StreamSpill {
    pub fn new(directory: SpillDirectory, totals: &ChunkTotals) -> Self {
        Self {
            writer: SpillWriter::new(directory, MIN_FILE_BYTES, totals),
            resident: Arc::clone(&totals.resident),
            segments: VecDeque::new(),
            end: 0,
            pending_writes: VecDeque::new(),
            failed_at_ms: None,
        }
    }

    fn start(&self) -> u64 {
        self.end - (self.segments.len() * SEGMENT_BYTES) as u64
    }

    /// The offset before which no reader needs the stream in memory.
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn has_pending_writes(&self) -> bool {
        !self.pending_writes.is_empty()
    }

    /// Frees the segments before `from`, the lowest offset that a reader needs, and writes further
    /// ones up to `to`. `get_slices` returns the stream between two offsets.
    pub fn advance<'a, I: Iterator<Item = IoSlice<'a>>>(
        &mut self,
        from: u64,
        to: u64,
        now_ms: i64,
        get_slices: impl Fn(u64, u64) -> I,
    ) {
        self.collect_writes(now_ms);
        let consumed_count = from.saturating_sub(self.start()) as usize / SEGMENT_BYTES;
        self.segments.drain(..consumed_count.min(self.segments.len()));
        if self.segments.is_empty() && self.pending_writes.is_empty() {
            self.end = self.end.max(from);
        }
        if self.failed_at_ms.is_some_and(|failed_at_ms| now_ms - failed_at_ms < RETRY_INTERVAL_MS) {
            return;
        }
        while self.pending_writes.len() < MAX_BUFFERED_SEGMENTS {
            let start = self.end + (self.pending_writes.len() * SEGMENT_BYTES) as u64;
            let end = start + SEGMENT_BYTES as u64;
            // If every reader has overtaken the pending writes, `start` may have left memory.
            if start < from || end > to {
                break;
            }
            let mut bytes = Vec::with_capacity(SEGMENT_BYTES);
            for slice in get_slices(start, end) {
                bytes.extend_from_slice(&slice);
            }
            let bytes = Arc::new(ChunkBytes::new(bytes, &self.resident));
            self.pending_writes.push_back(self.writer.append(bytes));
        }
    }

    fn collect_writes(&mut self, now_ms: i64) {
        while let Some(result) =
            self.pending_writes.front().and_then(|(_, task)| task.take_result(false))
        {
            let (location, _) = self.pending_writes.pop_front().expect("it has returned a result");
            if let Err(error) = result {
                if self.failed_at_ms.replace(now_ms).is_none() {
                    log::warn!(
                        "Cannot spill the replication stream to {}, so it stays in memory: {error}",
                        self.writer.get_path().display()
                    );
                }
                // The file's length is now unknown, so no later location in it is valid.
                self.pending_writes.clear();
                self.writer.close_file();
                return;
            }
            self.failed_at_ms = None;
            self.segments.push_back(location);
            self.end += SEGMENT_BYTES as u64;
        }
    }
}

/// Reads a [`StreamSpill`] ahead of one replica, on the disk thread.
#[derive(Default)]
pub(crate) struct SpillReader {
    /// The offset of the first segment in `loaded` or, if that is empty, in `pending_reads`.
    start: u64,
    loaded: VecDeque<ChunkBytes>,
    pending_reads: VecDeque<Task<io::Result<ChunkBytes>>>,
}

impl SpillReader {
    /// Frees the segments before `offset`, and reads those that follow. `spill` must contain
    /// `offset`.
    pub fn advance(&mut self, spill: &StreamSpill, offset: u64) -> io::Result<()> {
        while let Some(result) = self.pending_reads.front().and_then(|task| task.take_result(false))
        {
            self.pending_reads.pop_front();
            self.loaded.push_back(result?);
        }
        let start = offset - (offset - spill.start()) % SEGMENT_BYTES as u64;
        while self.start < start && self.loaded.pop_front().is_some() {
            self.start += SEGMENT_BYTES as u64;
        }
        if self.start != start {
            *self = Self { start, ..Self::default() };
        }
        let first_index = (start - spill.start()) as usize / SEGMENT_BYTES;
        let window = spill.segments.range(first_index..).take(MAX_BUFFERED_SEGMENTS);
        for location in window.skip(self.loaded.len() + self.pending_reads.len()) {
            self.pending_reads.push_back(location.submit_read(&spill.resident));
        }
        Ok(())
    }

    /// The bytes from `offset` that have been read so far.
    pub fn get_io_slices(&self, offset: u64) -> impl Iterator<Item = IoSlice<'_>> {
        let skipped_len = (offset - self.start) as usize;
        let mut segment_offset = skipped_len % SEGMENT_BYTES;
        let segments = self.loaded.iter().skip(skipped_len / SEGMENT_BYTES);
        segments.map(move |bytes| {
            IoSlice::new(&bytes.as_slice()[std::mem::take(&mut segment_offset)..])
        })
    }
}
