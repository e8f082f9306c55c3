//! The AOF thread's side of the AOF: the open files, and the status that it reports.
//!
//! A *position* counts the bytes that were submitted since start-up. Unlike a file's length, it is
//! not reset by a rewrite.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard};

use super::incr_file::{IncrFile, MIN_RESERVE_BYTES, SyncHandle};
use crate::persistence::file_lock::FileLock;

/// The reserve covers several batches, and this fraction of a second's writes.
const RESERVED_BATCHES: u64 = 8;
const RESERVE_RATE_DIVISOR: u64 = 8;
const MAX_RESERVE_BYTES: u64 = 8 << 20;

/// Writers are postponed while more than this is unwritten.
pub(crate) const MAX_UNWRITTEN_BYTES: u64 = 16 << 20;

/// When a write counts as written.
#[derive(Clone, Copy, Default)]
pub(crate) struct WritePolicy {
    /// `appendfsync always`.
    pub should_sync: bool,
    /// `replica-ignore-disk-write-errors`, on a replica.
    pub ignores_errors: bool,
}

#[derive(Clone, Default)]
pub(super) struct Status {
    /// The position up to which writes may be acknowledged.
    pub written_position: u64,
    pub synced_position: u64,
    /// The size of all of the AOF's files, and the part of that which is synced.
    pub size: u64,
    pub synced_size: u64,
    /// Changes whenever the current file does.
    generation: u64,
    pub error: Option<Arc<io::Error>>,
    pub needs_rewrite: bool,
    pub rewrite_error: Option<Arc<io::Error>>,
    pub free_bytes: Option<u64>,
    /// The position at which the volume is expected to be full.
    pub full_position: Option<u64>,
    /// The memory that holds bytes whose write failed.
    pub retry_buffer_bytes: usize,
}

#[derive(Default)]
pub(super) struct Report {
    pub status: Status,
    /// The buffers of finished batches, each with its capacity when it was submitted.
    pub buffers: Vec<(Vec<u8>, usize)>,
}

/// How background threads report to the event loop. Its lock is never held during a system call.
#[derive(Default)]
pub(super) struct Reporter {
    report: Mutex<Report>,
    has_changed: AtomicBool,
}

impl Reporter {
    fn lock_report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().expect("no thread panics while it holds the lock")
    }

    fn update(&self, edit: impl FnOnce(&mut Report)) {
        edit(&mut self.lock_report());
        self.has_changed.store(true, Release);
    }

    /// Returns the report if it has changed since the last call.
    #[inline]
    pub fn take_change(&self) -> Option<MutexGuard<'_, Report>> {
        let has_changed = self.has_changed.load(Acquire) && self.has_changed.swap(false, Acquire);
        has_changed.then(|| self.lock_report())
    }
}

/// A file, and the length to make durable.
type SyncTarget = (Arc<SyncHandle>, u64);

/// An fsync of what has been written so far, which any background thread may run.
pub(super) struct SyncRequest {
    files: [Option<SyncTarget>; 2],
    /// `None` if a file lacks some of the bytes before it.
    position: Option<u64>,
    size: u64,
    generation: u64,
    reporter: Arc<Reporter>,
}

impl SyncRequest {
    pub fn run(self) {
        let mut error = None;
        for (handle, length) in self.files.iter().flatten() {
            error = handle.sync(*length).err().or(error);
        }
        self.reporter.update(|Report { status, .. }| {
            let is_current = status.generation == self.generation;
            if error.is_none() {
                status.synced_position = status.synced_position.max(self.position.unwrap_or(0));
            }
            if is_current && error.is_none() {
                status.synced_size = status.synced_size.max(self.size);
            } else if is_current {
                status.error = error;
            }
        });
    }
}

/// The incr file of a rewrite.
#[derive(Default)]
enum NextFile {
    #[default]
    None,
    /// No restart reads it yet, so its failure fails only the rewrite.
    Filling(IncrFile),
    /// The disk thread is switching the manifest, so a restart may read either AOF.
    Live(IncrFile),
}

#[derive(Default)]
pub(super) struct Appender {
    pub file_lock: FileLock,
    pub policy: WritePolicy,
    reporter: Arc<Reporter>,
    /// `None` while the AOF is off, and until its first rewrite has finished.
    current: Option<IncrFile>,
    next: NextFile,
    /// The size of the files before the current one.
    previous_files_bytes: u64,
    generation: u64,
    position: u64,
    written_position: u64,
    /// The bytes appended since the last [`Self::maintain`], and in the interval before that.
    recent_bytes: [u64; 2],
    reserve_bytes: u64,
}

impl Appender {
    pub fn new(reporter: Arc<Reporter>) -> Self {
        Self { reporter, ..Self::default() }
    }

    /// The files that a restart might read.
    fn get_live_files(&self) -> [Option<&IncrFile>; 2] {
        let next = if let NextFile::Live(next) = &self.next { Some(next) } else { None };
        [self.current.as_ref(), next]
    }

    fn files_mut(&mut self) -> impl Iterator<Item = &mut IncrFile> {
        let next = match &mut self.next {
            NextFile::None => None,
            NextFile::Filling(next) if next.get_data_error().is_some() => None,
            NextFile::Filling(next) | NextFile::Live(next) => Some(next),
        };
        self.current.iter_mut().chain(next)
    }

    fn has_data_error(&self) -> bool {
        self.get_live_files().into_iter().flatten().any(|file| file.get_data_error().is_some())
    }

    fn get_size(&self) -> u64 {
        self.previous_files_bytes + self.current.as_ref().map_or(0, |file| file.length)
    }

    /// Appends one batch of whole execution units, after a `#TS` annotation if there is a
    /// `timestamp_seconds`.
    pub fn append_batch(&mut self, batch: &[u8], timestamp_seconds: Option<i64>) {
        let len = batch.len() as u64;
        self.position += len;
        self.recent_bytes[0] += len;
        let rate = self.recent_bytes[0].max(self.recent_bytes[1]);
        self.reserve_bytes = (rate / RESERVE_RATE_DIVISOR)
            .max(len * RESERVED_BATCHES)
            .clamp(MIN_RESERVE_BYTES, MAX_RESERVE_BYTES);
        let (reserve_bytes, ignores_errors) = (self.reserve_bytes, self.policy.ignores_errors);
        // It is outside the batch, so that truncating to a timestamp leaves whole batches.
        let annotation =
            timestamp_seconds.map(|seconds| format!("#TS:{seconds}\r\n")).unwrap_or_default();
        for file in self.files_mut() {
            file.append_batch(annotation.as_bytes(), batch, reserve_bytes);
            // Nothing postpones the stream, so a rewrite has to replace what is dropped here.
            if ignores_errors
                && file.unwritten.len() as u64 > MAX_UNWRITTEN_BYTES
                && let Some(error) = file.get_data_error().cloned()
            {
                file.handle.set_error(error);
                file.unwritten = Vec::new();
            }
        }
    }

    /// Retries failed writes, and measures and reserves space. Called about once a second, and
    /// at each cron tick while there is an error.
    pub fn maintain(&mut self) {
        self.recent_bytes = [0, self.recent_bytes[0]];
        self.reserve_bytes = self.reserve_bytes.min(self.recent_bytes[1]);
        let reserve_bytes = self.reserve_bytes;
        for file in self.files_mut() {
            file.retry_write();
            file.reserve(reserve_bytes);
        }
    }

    pub fn create_sync_request(&self) -> SyncRequest {
        let get_target = |file: &IncrFile| (Arc::clone(&file.handle), file.length);
        SyncRequest {
            files: self.get_live_files().map(|file| file.map(get_target)),
            position: (!self.has_data_error()).then_some(self.position),
            size: self.get_size(),
            generation: self.generation,
            reporter: Arc::clone(&self.reporter),
        }
    }

    /// Retries failed writes and frees the reserve, since no write is expected to follow.
    pub fn finish_writes(&mut self) {
        for file in self.files_mut() {
            file.retry_write();
            file.release_reserve();
        }
    }

    /// Replaces the current file, and returns the old one.
    pub fn set_current(&mut self, file: Option<IncrFile>, previous_bytes: u64) -> Option<IncrFile> {
        self.generation += 1;
        self.previous_files_bytes = previous_bytes;
        let old_file = std::mem::replace(&mut self.current, file);
        if let Some(current) = &mut self.current {
            current.reserve(self.reserve_bytes);
        }
        old_file
    }

    pub fn set_next(&mut self, file: IncrFile) {
        self.next = NextFile::Filling(file);
    }

    /// Makes every later write depend on the rewrite's file too. Returns that file and its length,
    /// or `None` if it could not be created.
    pub fn make_next_live(&mut self) -> Option<Result<SyncTarget, Arc<io::Error>>> {
        let next = self.take_next()?;
        let error = next.get_data_error().cloned();
        let target = (Arc::clone(&next.handle), next.length);
        self.next = if error.is_some() { NextFile::Filling(next) } else { NextFile::Live(next) };
        Some(error.map_or(Ok(target), Err))
    }

    pub fn take_next(&mut self) -> Option<IncrFile> {
        match std::mem::take(&mut self.next) {
            NextFile::None => None,
            NextFile::Filling(next) | NextFile::Live(next) => Some(next),
        }
    }

    /// Ends each job of the AOF thread: applies the policy, and reports the status together with
    /// the `buffer` of a finished batch.
    pub fn report(&mut self, buffer: Option<(Vec<u8>, usize)>) {
        if self.written_position < self.position {
            if self.policy.should_sync && !self.has_data_error() {
                self.create_sync_request().run();
            }
            if self.policy.ignores_errors || !self.has_data_error() {
                self.written_position = self.position;
            }
        }
        self.reporter.update(|report| {
            report.buffers.extend(buffer);
            self.update_status(&mut report.status);
        });
    }

    fn update_status(&self, status: &mut Status) {
        let live_files = || self.get_live_files().into_iter().flatten();
        let current = self.current.as_ref();
        if status.generation != self.generation {
            status.generation = self.generation;
            status.synced_size = self.previous_files_bytes;
        }
        status.written_position = self.written_position;
        status.size = self.get_size();
        status.error = live_files().find_map(IncrFile::get_error).cloned();
        status.needs_rewrite = current.is_some_and(IncrFile::has_sync_error);
        status.rewrite_error = match &self.next {
            NextFile::Filling(next) => next.get_data_error().cloned(),
            NextFile::None | NextFile::Live(_) => None,
        };
        status.free_bytes = current.and_then(|file| file.free_bytes);
        status.full_position =
            current.map(|file| self.position.saturating_add(file.get_remaining_capacity()));
        status.retry_buffer_bytes = live_files().map(|file| file.unwritten.capacity()).sum();
    }
}
