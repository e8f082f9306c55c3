//! Produces the snapshot that replicas are waiting for.

use std::rc::Rc;

use super::POLL_INTERVAL_MS;
use crate::engine::state::sliced::WriteFilter;
use crate::engine::{CommandContext, State};
use crate::persistence::rdb_file::SnapshotWriter;
use crate::persistence::{Progress, ScanPace, SpillFallback};
use crate::replication::{SnapshotFormat, SnapshotOutput};
use crate::text::IntOrBytes;

impl CommandContext<'_> {
    /// Advances full syncs, except for the keyspace scan. Returns the maximum sleep in milliseconds.
    pub(super) fn advance_full_syncs(&mut self) -> u64 {
        if !self.state.replication.replicas.has_full_sync() {
            return u64::MAX;
        }
        self.run_replication_action(self.state.replication.poll_full_syncs());
        let State { replication, clients, output_limiter, .. } = &mut *self.state;
        for replica in replication.replicas.iter().filter(|replica| !replica.is_online()) {
            output_limiter.keep_buffer(&mut clients[replica.id]);
        }
        let has_sent =
            self.with_replication(|replication, env| replication.replicas.advance_full_syncs(env));
        if has_sent { 0 } else { POLL_INTERVAL_MS }
    }

    pub(super) fn begin_full_syncs(&mut self) {
        if !self.state.persistence.snapshot_job.is_idle()
            || self.should_wait_for_sliced_writes(WriteFilter::Partial)
        {
            return;
        }
        self.complete_sliced_writes(WriteFilter::Partial);
        let store = self.create_chunk_store(SpillFallback::KeepInMemory);
        let mut outputs = Vec::new();
        for (id, format) in self.state.replication.replicas.list_waiting() {
            let output = match format {
                SnapshotFormat::WithoutKeys { has_functions } => {
                    SnapshotOutput::Complete(self.create_snapshot_without_keys(has_functions))
                }
                SnapshotFormat::WithKeys => SnapshotOutput::Scan(Rc::clone(&store)),
            };
            self.state.hold_snapshot_output(id);
            outputs.push((id, output));
        }
        if self.with_replication(|replication, env| replication.begin_full_syncs(env, outputs)) {
            let db = self.state.replication.get_stream_db();
            self.begin_snapshot(&[("repl-stream-db", IntOrBytes::Int(db as i64))], store);
        }
    }

    fn create_snapshot_without_keys(&self, has_functions: bool) -> Vec<u8> {
        let scripts = self.state.scripts.iter().filter(|_| has_functions);
        let libraries = scripts.flat_map(|scripts| scripts.library_sources());
        SnapshotWriter::new(self.keys, &self.state.config, &[], libraries).into_last_bytes()
    }

    /// Runs one step of the snapshot for replicas. Returns `None` if there is none.
    pub(crate) fn step_replica_snapshot(&mut self) -> Option<Progress> {
        let State { replication, clients, stats, persistence, .. } = &mut *self.state;
        let is_awaited = persistence.has_scheduled_job()
            || replication.replicas.has_waiting_replica()
            || self.keys.get_snapshot_retained_bytes() > 0;
        let pace = if is_awaited { ScanPace::Urgent } else { ScanPace::Normal };
        let mut sink =
            replication.replicas.get_snapshot_sink(clients, &mut stats.replication_bytes_out);
        let result = persistence.snapshot_job.step_full_sync(self.keys, &mut sink, pace)?;
        drop(sink);
        if let Ok(progress @ (Progress::More | Progress::Blocked)) = result {
            return Some(progress);
        }
        self.with_replication(|replication, env| {
            replication.replicas.finish_snapshot(env, result.as_ref().err())
        });
        Some(Progress::Done)
    }
}
