//! Replaces a replica's data set with its primary's snapshot, in memory and on disk.

use std::io;

use crate::config::DisklessLoad;
use crate::engine::CommandContext;
use crate::replication::{Position, SnapshotBuffer, StagingProgress, Transfer};

impl CommandContext<'_> {
    fn is_data_set_empty(&self) -> bool {
        self.keys.databases().iter().all(|database| database.key_store().is_empty())
            && self.state.scripts.iter().all(|scripts| scripts.library_sources().is_empty())
    }

    pub(super) fn create_snapshot_buffer(&self) -> io::Result<SnapshotBuffer> {
        let is_diskless = match self.state.config.repl_diskless_load {
            DisklessLoad::Disabled => false,
            DisklessLoad::OnEmptyDb => self.is_data_set_empty(),
            DisklessLoad::SwapDb | DisklessLoad::FlushDb | DisklessLoad::FlushBeforeLoad => true,
        };
        // The AOF needs the snapshot on the disk in any case.
        if is_diskless && !self.state.config.appendonly {
            return Ok(SnapshotBuffer::in_memory());
        }
        self.state.create_temp_file().map(SnapshotBuffer::File)
    }

    /// Runs the next step for a snapshot that has been received whole.
    pub(super) fn advance_snapshot_load(&mut self) {
        let Some(mut transfer) = self.state.replication.expect_link().begin_load() else { return };
        self.state.send_keepalive_newline();
        let result = match self.stage_snapshot(&mut transfer) {
            Ok(true) => return self.state.replication.expect_link().continue_load(transfer),
            Ok(false) => self.install_snapshot(&mut transfer),
            Err(error) => Err(error),
        };
        transfer.discard_staging(self.keys);
        self.refresh_time();
        let conditions = self.state.get_link_conditions();
        let link = self.state.replication.expect_link();
        match result {
            Err(error) => self.fail_sync(format!("cannot load the primary's snapshot: {error}")),
            Ok(()) if link.is_waiting_for_aof(conditions) => {
                self.fail_sync("cannot write the primary's snapshot to the AOF");
            }
            Ok(()) => link.finish_load(self.state.monotonic_ms),
        }
    }

    /// Verifies the snapshot for one time slice, and returns whether there is more of it.
    fn stage_snapshot(&mut self, transfer: &mut Transfer) -> io::Result<bool> {
        let (stopwatch, is_empty) = (self.state.stopwatch.clone(), self.is_data_set_empty());
        match self.with_replication(|_, env| transfer.stage(env, &stopwatch, is_empty))? {
            StagingProgress::More => return Ok(true),
            StagingProgress::Skipped => {}
            StagingProgress::Done(loader) => {
                self.check_libraries(&loader.libraries).map_err(io::Error::other)?
            }
        }
        Ok(false)
    }

    fn install_snapshot(&mut self, transfer: &mut Transfer) -> io::Result<()> {
        log::info!(
            "MASTER <-> REPLICA sync: Loading DB in memory ({} bytes)",
            transfer.buffer.length()
        );
        let had_data = !self.is_data_set_empty();
        let decoder = self.with_replication(|_, env| transfer.take_decoder(env))?;
        if !self.state.config.appendonly {
            transfer.buffer.free_memory();
        }
        self.with_replication(|replication, env| replication.discard_history(env));
        self.step_replica_snapshot();
        let db = self.replace_data(decoder, transfer.buffer.length()).inspect_err(|_| {
            if had_data && !self.state.is_stopping {
                let is_restored = self.restore_from_aof() || self.restore_from_rdb();
                self.state.replication.record_rollback(is_restored);
            }
        })?;
        self.state.replication.record_snapshot_loaded(self.keys);
        self.persist_snapshot(transfer.buffer.open_reader(), transfer.buffer.is_in_memory());
        let needs_aof = self.state.config.appendonly && !self.state.persistence.aof.is_open();
        self.with_replication(|replication, env| {
            replication.adopt_position(env, transfer, db, needs_aof)
        });
        Ok(())
    }

    /// Continues the replication stream from `position`, which was loaded at start-up.
    pub(crate) fn restore_position(&mut self, position: Position) {
        self.state.refresh_monotonic_time();
        self.with_replication(|replication, env| replication.restore_position(env, position));
    }
}
