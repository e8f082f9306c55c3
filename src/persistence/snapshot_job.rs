//! The background snapshot, for BGSAVE, an AOF rewrite or a full sync. The keyspace has one parity
//! bit, so at most one runs.
//!
//! ```text
//!           ┌─> WritingFile ───────┬─ done ──────────────────────┐
//!   Idle ───┤                      │                             ├─> Idle
//!           └─> SendingToReplicas ─┴─ error, cancel ─> Aborting ─┘
//! ```
//!
//! The write barrier needs the cursor and the writer, so the keyspace holds them for the length of
//! the scan. Only this file starts, advances or ends a scan.

use std::io;

use super::aof::AofDirectory;
use super::job::{Job, JobKind};
use super::rdb_file::SnapshotWriter;
use super::{FileSink, Sink};
use crate::keyspace::{Keyspace, SnapshotSink, ValueId};
use crate::values::ObjectType;

/// A step ends after this many buckets or bytes, which take some thirty microseconds.
const STEP_BUCKETS: usize = 32;
const STEP_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    More,
    /// The scan waits for its sink or for the disk thread.
    Blocked,
    /// The sink has every byte.
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanPace {
    /// For `rdb-key-save-delay`. Only what the write barrier saves is sent.
    Paused,
    /// The scan waits for its sink.
    Normal,
    /// Something waits for the scan to end, so it runs ahead of its sink, into a spill file.
    Urgent,
}

#[derive(Default)]
pub enum SnapshotJob {
    #[default]
    Idle,
    WritingFile(Box<FileJob>),
    /// The sink borrows the replicas' output buffers, so it is passed to each step.
    SendingToReplicas,
    /// The writer is gone, and the scan continues only to update the parity bits.
    Aborting,
}

/// A job that is writing its temporary file.
pub struct FileJob {
    pub sink: FileSink,
    pub(super) job: Job,
    pub(super) aof_directory: AofDirectory,
    /// Whether the AOF had every write at the start of the snapshot.
    pub(super) was_aof_open: bool,
}

impl SnapshotJob {
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        matches!(self, Self::Idle)
    }

    pub(super) fn get_file_job(&self) -> Option<&FileJob> {
        match self {
            Self::WritingFile(file_job) => Some(file_job),
            _ => None,
        }
    }

    pub(super) fn is_writing(&self, kind: JobKind) -> bool {
        self.get_file_job().is_some_and(|file_job| file_job.job.kind == kind)
    }

    /// Returns the number of keys that the running snapshot has written, and its total.
    pub(crate) fn get_key_counts(&self, keys: &mut Keyspace) -> (usize, usize) {
        match self {
            Self::Idle | Self::Aborting => (0, 0),
            _ => (get_writer(keys).keys_written, get_writer(keys).keys_total),
        }
    }

    /// Call this between execution units, and only if [`Self::is_idle`].
    pub(crate) fn start_full_sync(&mut self, keys: &mut Keyspace, writer: SnapshotWriter) {
        keys.begin_snapshot(Box::new(writer));
        *self = Self::SendingToReplicas;
    }

    pub(super) fn start_file(&mut self, keys: &mut Keyspace, writer: SnapshotWriter, job: FileJob) {
        keys.begin_snapshot(Box::new(writer));
        *self = Self::WritingFile(Box::new(job));
    }

    /// Runs one step of a full sync, or returns `None` if there is none. It has ended if the result
    /// is [`Progress::Done`] or an error.
    pub fn step_full_sync(
        &mut self,
        keys: &mut Keyspace,
        sink: &mut dyn Sink,
        pace: ScanPace,
    ) -> Option<io::Result<Progress>> {
        let Self::SendingToReplicas = self else { return None };
        let result = run_step(keys, sink, pace);
        if matches!(result, Ok(Progress::Done) | Err(_)) {
            self.end(keys);
        }
        Some(result)
    }

    /// Runs one step of a file's snapshot, or returns `None` if there is none. Call [`Self::end`]
    /// after [`Progress::Done`] or an error.
    pub(super) fn step_file(
        &mut self,
        keys: &mut Keyspace,
        pace: ScanPace,
    ) -> Option<io::Result<Progress>> {
        let Self::WritingFile(file_job) = self else { return None };
        Some(run_step(keys, &mut file_job.sink, pace))
    }

    /// Runs one step of an aborted snapshot's scan, and returns whether there are more.
    pub(crate) fn step_aborted(&mut self, keys: &mut Keyspace) -> bool {
        let Self::Aborting = self else { return false };
        let has_more = (0..STEP_BUCKETS).all(|_| keys.snapshot_step());
        if !has_more {
            *self = Self::Idle;
        }
        has_more
    }

    /// Ends the snapshot, which aborts it if its scan is incomplete. Returns its file, if any.
    pub(super) fn end(&mut self, keys: &mut Keyspace) -> Option<FileJob> {
        keys.take_snapshot_sink::<SnapshotWriter>();
        let next_state = if keys.is_snapshotting() { Self::Aborting } else { Self::Idle };
        match std::mem::replace(self, next_state) {
            Self::WritingFile(file_job) => Some(*file_job),
            _ => None,
        }
    }
}

fn run_step(keys: &mut Keyspace, sink: &mut dyn Sink, pace: ScanPace) -> io::Result<Progress> {
    let mut has_worked = keys.measure_flushed_step();
    let writer = get_writer(keys);
    let sink_has_capacity = sink.has_capacity()?;
    let may_send = if writer.store().has_capacity() {
        sink_has_capacity || pace == ScanPace::Urgent
    } else {
        sink.is_starved()
    };
    has_worked |= may_send && writer.send_chunk(sink)?;
    writer.store().poll_spill();
    let may_scan = may_send && !writer.has_unsent_chunk() && pace != ScanPace::Paused;
    if writer.store().has_capacity_for_writers() && keys.save_awaited_slice() {
        return Ok(Progress::More);
    }
    if !may_scan {
        return Ok(if has_worked { Progress::More } else { Progress::Blocked });
    }
    if keys.is_snapshotting() {
        scan_buckets(keys);
        return Ok(Progress::More);
    }
    keys.take_snapshot_sink::<SnapshotWriter>().expect("a snapshot is running").finish(sink);
    Ok(Progress::Done)
}

fn scan_buckets(keys: &mut Keyspace) {
    let limit = get_writer(keys).pending_len() + STEP_BYTES;
    for _ in 0..STEP_BUCKETS {
        let has_more = keys.snapshot_step();
        let writer = get_writer(keys);
        if !has_more || writer.pending_len() >= limit || writer.has_unsent_chunk() {
            return;
        }
    }
}

fn get_writer(keys: &mut Keyspace) -> &mut SnapshotWriter {
    keys.get_snapshot_sink().expect("a snapshot is running")
}

/// Writes a whole snapshot before returning. Nothing can change meanwhile, so this needs neither
/// the parity bits nor the write barrier, and may run while another snapshot does.
pub(super) fn write_blocking(
    keys: &Keyspace,
    mut writer: SnapshotWriter,
    sink: &mut FileSink,
) -> io::Result<()> {
    for (db, database) in keys.databases().iter().enumerate() {
        for entry in database.key_store().iter() {
            // Only one slice of a list's or stream's nodes is decompressed at a time.
            let is_sliced = matches!(entry.value_type(), ObjectType::List | ObjectType::Stream);
            let mut is_done = false;
            while !is_done {
                is_done = entry.read_scoped(|entry| {
                    if is_sliced {
                        return writer.save_slice(db, entry, ValueId::default());
                    }
                    writer.save(db, entry);
                    true
                });
                if writer.has_unsent_chunk() {
                    sink.wait_for_capacity()?;
                    writer.send_chunk(sink)?;
                }
            }
        }
    }
    writer.finish(sink);
    Ok(())
}
