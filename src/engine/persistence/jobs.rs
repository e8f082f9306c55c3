//! Starts snapshots, and gives their scans a time slice in each event loop iteration.

use std::io;
use std::rc::Rc;

use crate::engine::CommandContext;
use crate::engine::state::sliced::WriteFilter;
use crate::os::heap;
use crate::persistence::rdb_file::SnapshotWriter;
use crate::persistence::{ChunkStore, JobKind, Progress, ScanPace, SnapshotJob, SpillFallback};
use crate::text::IntOrBytes;

/// The scan gets half the time just spent on clients, within these bounds.
const MIN_SCAN_NANOS: u64 = 50_000;
const MAX_SCAN_NANOS: u64 = 400_000;

impl CommandContext<'_> {
    /// Creates a writer for the current data set, with `aux_fields` in its header.
    fn create_snapshot_writer(&self, aux_fields: &[(&str, IntOrBytes<'_>)]) -> SnapshotWriter {
        let mut aux_fields =
            [&[("used-mem", IntOrBytes::Int(heap::used_bytes() as i64))], aux_fields].concat();
        let load_limit = self.get_load_limit();
        if load_limit.is_stated() {
            aux_fields.push(load_limit.to_aux_field());
        }
        if let Some(position) = &self.state.replication.exit_position {
            aux_fields.extend(position.to_aux_fields());
        }
        let libraries = self.state.scripts.iter().flat_map(|scripts| scripts.library_sources());
        SnapshotWriter::new(self.keys, &self.state.config, &aux_fields, libraries)
            .without_slots(self.state.routing.lost_slots.clone())
    }

    /// Creates a writer for the file of a job, in the configured format.
    pub(super) fn create_job_writer(&self, kind: JobKind) -> SnapshotWriter {
        let (state, is_aof_base) = (&self.state, kind == JobKind::AofRewrite);
        if is_aof_base && !state.config.aof_use_rdb_preamble {
            let libraries = state.scripts.iter().flat_map(|scripts| scripts.library_sources());
            return SnapshotWriter::new_for_commands(
                self.keys,
                &state.config,
                self.get_load_limit(),
                libraries,
            )
            .without_slots(state.routing.lost_slots.clone());
        }
        self.create_snapshot_writer(&[("aof-base", IntOrBytes::Int(is_aof_base.into()))])
    }

    pub(crate) fn create_chunk_store(&self, fallback: SpillFallback) -> Rc<ChunkStore> {
        let state = &self.state;
        state.persistence.create_chunk_store(&state.config, &state.run_id, fallback)
    }

    /// Starts the snapshot of a full sync. Call it between execution units, and only if the
    /// `SnapshotJob` is idle.
    pub(crate) fn begin_snapshot(
        &mut self,
        aux_fields: &[(&str, IntOrBytes<'_>)],
        store: Rc<ChunkStore>,
    ) {
        let writer = self.create_snapshot_writer(aux_fields).with_store(store);
        self.with_persistence(|persistence, cx| {
            persistence.snapshot_job.start_full_sync(cx.keys, writer)
        });
    }

    pub(crate) fn can_start_job(&self) -> bool {
        self.state.persistence.can_start_job() && !self.state.replication.is_inconsistent()
    }

    /// Starts a job in the background. [`Self::can_start_job`] must be true.
    pub(crate) fn start_job(&mut self, kind: JobKind, is_requested: bool) -> io::Result<()> {
        self.complete_sliced_writes(WriteFilter::Partial);
        self.state.flush_aof(self.keys.now_ms());
        let store = self.create_chunk_store(SpillFallback::PostponeWrites);
        let writer = self.create_job_writer(kind).with_store(store);
        self.with_persistence(|persistence, cx| {
            persistence.start_job(cx, kind, is_requested, writer)
        })
    }

    pub(super) fn poll_job(&mut self, kind: JobKind, wait: bool) -> Option<io::Result<()>> {
        self.with_persistence(|persistence, cx| persistence.poll_job(cx, kind, wait))
    }

    fn write_job_blocking(&mut self, kind: JobKind) -> io::Result<()> {
        if self.state.replication.is_inconsistent() {
            return Err(io::Error::other("the data set is incomplete until a full sync"));
        }
        self.complete_sliced_writes(WriteFilter::Partial);
        self.state.flush_aof(self.keys.now_ms());
        let writer = self.create_job_writer(kind);
        self.with_persistence(|persistence, cx| persistence.write_job_blocking(cx, kind, writer))
    }

    /// Runs a job to completion before returning, as SAVE does.
    pub(crate) fn run_job(&mut self, kind: JobKind) -> io::Result<()> {
        self.write_job_blocking(kind)?;
        self.poll_job(kind, true).expect("the job was submitted to the disk thread")
    }

    /// Advances jobs, once per event loop iteration. Returns the maximum sleep in milliseconds.
    pub(crate) fn advance_persistence(&mut self, busy_nanos: u64) -> u64 {
        self.state.poll_aof();
        for kind in JobKind::ALL {
            if self.state.persistence.is_waiting_for_disk() {
                self.poll_job(kind, false);
            }
            if self.state.persistence.get_job_status(kind).is_scheduled
                && self.can_start_job()
                && !self.should_wait_for_sliced_writes(WriteFilter::Partial)
            {
                // A failure has been logged and counted, and no client is waiting for a reply.
                _ = self.start_job(kind, false);
            }
        }
        let has_more = !self.state.persistence.snapshot_job.is_idle()
            && self.run_snapshot_slice((busy_nanos / 2).clamp(MIN_SCAN_NANOS, MAX_SCAN_NANOS));
        if self.state.persistence.take_postponed_writes(self.keys)
            | self.state.take_writes_postponed_for_aof()
        {
            self.state.clients.resume_postponed();
        }
        // The disk thread wakes the event loop.
        if has_more { 0 } else { u64::MAX }
    }

    /// Runs snapshot steps for up to `nanos`, and returns whether more are ready to run.
    fn run_snapshot_slice(&mut self, nanos: u64) -> bool {
        let is_delayed = self.with_persistence(|persistence, cx| persistence.is_scan_delayed(cx));
        let pace = if is_delayed { ScanPace::Paused } else { ScanPace::Normal };
        let stopwatch = self.state.stopwatch.clone();
        let slice = stopwatch.run_slice(nanos, || self.step_snapshot(pace));
        self.state.update_persistence_flags();
        let max_step_nanos = &mut self.state.stats.max_cron_step_nanos;
        *max_step_nanos = slice.spent_nanos.max(*max_step_nanos);
        slice.has_more
    }

    /// Runs one step of the `SnapshotJob`, and returns whether another is ready to run.
    fn step_snapshot(&mut self, pace: ScanPace) -> bool {
        let progress = match self.state.persistence.snapshot_job {
            SnapshotJob::Idle => None,
            SnapshotJob::WritingFile(_) => {
                self.with_persistence(|persistence, cx| persistence.step_job(cx, pace))
            }
            SnapshotJob::SendingToReplicas => self.step_replica_snapshot(),
            SnapshotJob::Aborting => {
                return self.state.persistence.snapshot_job.step_aborted(self.keys);
            }
        };
        // A job that is scheduled, or a replica that waits, starts in the next iteration.
        matches!(progress, Some(Progress::More | Progress::Done))
    }
}
