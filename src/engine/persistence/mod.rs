//! Connects [`Persistence`] to the rest of the engine: it supplies the keyspace, the function
//! libraries and the replication state, and derives the server flags.

mod flush;
mod held_output;
mod jobs;
mod loading;
mod received_snapshot;
mod restorer;
mod shutdown;
mod writes;

use std::io;

pub(crate) use loading::ReloadOptions;

use super::{CommandContext, ServerFlags, State};
use crate::config::AppendFsync;
use crate::persistence::{JobContext, Persistence, TempFile};

impl CommandContext<'_> {
    /// Runs `action`, which may start or end a job, and then updates the server flags.
    pub(crate) fn with_persistence<R>(
        &mut self,
        action: impl FnOnce(&mut Persistence, &mut JobContext<'_>) -> R,
    ) -> R {
        let State { persistence, config, propagator, monotonic_ms, .. } = &mut *self.state;
        let aof_buffer = &mut propagator.aof;
        let result = action(
            persistence,
            &mut JobContext { keys: self.keys, config, aof_buffer, monotonic_ms: *monotonic_ms },
        );
        self.keys.unwritten_keys_mut().is_enabled = self.state.propagator.aof.is_enabled();
        self.state.update_persistence_flags();
        result
    }

    pub(crate) fn run_persistence_cron(&mut self) {
        let data_bytes = self.counted_memory();
        self.with_persistence(|persistence, cx| persistence.run_cron(cx, data_bytes));
    }

    /// See [`Persistence::apply_config`].
    pub(crate) fn apply_persistence_config(&mut self) {
        self.state.flush_aof(self.keys.now_ms());
        self.with_persistence(Persistence::apply_config);
    }
}

impl State {
    /// Derives the flags that send a command to `check_persistence_state`.
    fn update_persistence_flags(&mut self) {
        self.persistence.update_write_budget();
        let error = self.persistence.get_write_error(&self.config);
        match (&error, self.server_flags.contains(ServerFlags::DISK_ERROR)) {
            (Some(error), false) => log::warn!("Rejecting writes: {error}"),
            (None, true) => log::warn!("Disk error resolved, accepting writes again"),
            _ => {}
        }
        self.server_flags.set(ServerFlags::DISK_ERROR, error.is_some());
        self.server_flags.set(ServerFlags::SNAPSHOT, !self.persistence.snapshot_job.is_idle());
    }

    /// Creates a temporary file for the RDB transfer of a full sync.
    pub(crate) fn create_temp_file(&self) -> io::Result<TempFile> {
        self.persistence.create_temp_file(&self.config, &self.run_id)
    }

    /// One line for the start-up log.
    pub(crate) fn format_persistence_summary(&self) -> String {
        let guarantee = match (self.config.appendonly, self.config.appendfsync) {
            (true, AppendFsync::Always) => "every write is on the disk before its reply",
            (true, AppendFsync::Everysec) => "every write goes to the AOF, with fsync every second",
            (true, AppendFsync::No) => "every write goes to the AOF, with fsync left to the OS",
            _ if self.config.save.is_empty() => "nothing is saved unless a client asks",
            _ => "a crash loses the writes since the last snapshot",
        };
        format!("Data is in {}: {guarantee}", self.config.dir.display())
    }
}
