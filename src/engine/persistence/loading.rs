//! Loads the data set: at start-up, for DEBUG, and from a primary's snapshot.

use std::io;

use super::restorer::EngineRestorer;
use crate::client::ClientId;
use crate::engine::{CommandContext, ServerFlags};
use crate::keyspace::ExpireMode;
use crate::persistence::recovery::{self, Restorer};
use crate::persistence::{JobKind, LoadStats};
use crate::replication::{SnapshotDecoder, get_stream_db};

/// The options of DEBUG RELOAD.
#[derive(Clone, Copy)]
pub(crate) struct ReloadOptions {
    pub save: bool,
    pub flush: bool,
    pub merge: bool,
}

impl CommandContext<'_> {
    /// Loads the RDB file or the AOF, and opens the AOF if it is enabled. An error is fatal.
    pub(crate) fn load_data_from_disk(&mut self) -> io::Result<()> {
        let (config, now_ms) = (self.state.config.clone(), self.keys.now_ms());
        let mut files = self.state.persistence.create_data_files(&config);
        let mut position = None;
        self.run_load(false, |restorer| {
            files.recover(&config, now_ms, restorer)?;
            position = restorer.position.take();
            Ok(())
        })?;
        if let Some(position) = position {
            self.restore_position(position);
        }
        self.with_persistence(|persistence, cx| persistence.adopt_data_files(cx, files))
    }

    pub(crate) fn reload_snapshot(
        &mut self,
        ReloadOptions { save, flush, merge }: ReloadOptions,
    ) -> io::Result<()> {
        self.check_not_loading()?;
        if save {
            self.run_job(JobKind::RdbSave)?;
        } else {
            self.poll_job(JobKind::RdbSave, true);
        }
        if self.state.config.appendonly && !(save && flush) {
            // The data is about to differ from what the AOF has.
            self.state.persistence.schedule_job(JobKind::AofRewrite);
        }
        let (files, config) = (self.state.persistence.get_file_system(), &self.state.config);
        let (path, keep_expired) =
            (config.dir.join(&config.dbfilename), self.state.propagator.is_enabled());
        self.run_load(merge, |restorer| {
            if flush {
                restorer.flush_data();
            }
            recovery::load_snapshot(&*files, &path, keep_expired, restorer)
        })
    }

    pub(crate) fn reload_aof(&mut self) -> io::Result<()> {
        self.check_not_loading()?;
        self.state.flush_aof(self.keys.now_ms());
        self.poll_job(JobKind::AofRewrite, true);
        self.state.persistence.aof.wait_until_written()?;
        if self.state.config.appendonly && !self.state.persistence.aof.is_open() {
            self.run_job(JobKind::AofRewrite)?;
        }
        let (directory, config) =
            (self.state.persistence.aof.directory.clone(), self.state.config.clone());
        let paths = directory.list_paths(&directory.read_manifest()?);
        self.run_load(false, |restorer| {
            restorer.flush_data();
            recovery::replay_aof(&*directory.files, &paths, &config, restorer).map(drop)
        })
    }

    /// Replaces the data set in memory with a primary's snapshot, or with nothing if that fails. The
    /// files keep the old data set until [`Self::persist_snapshot`]. Returns the database that the
    /// replication stream has selected.
    pub(crate) fn replace_data(
        &mut self,
        decoder: SnapshotDecoder,
        length: u64,
    ) -> io::Result<usize> {
        self.state.flush_aof(self.keys.now_ms());
        self.stop_jobs_while_loading();
        self.state.persistence.unschedule_job(JobKind::AofRewrite);
        let mut stream_db = 0;
        self.run_load(false, |restorer| {
            restorer.free_old_data().map_err(io::Error::other)?;
            restorer.set_total_bytes(length);
            let loaded = restorer.load_received(decoder).inspect_err(|_| restorer.flush_data());
            stream_db = get_stream_db(&loaded.map_err(io::Error::other)?.header);
            Ok(())
        })?;
        Ok(stream_db)
    }

    /// Rolls a replica's data set back to the AOF's, and returns whether it could.
    pub(crate) fn restore_from_aof(&mut self) -> bool {
        if !self.state.persistence.aof.is_open() {
            return false;
        }
        log::warn!("Restoring the data set from the AOF");
        self.reload_aof().inspect_err(|error| log::error!("{error}")).is_ok()
    }

    /// Rolls a replica's data set back to the last save point's, and returns whether it could.
    pub(crate) fn restore_from_rdb(&mut self) -> bool {
        if self.state.config.save.is_empty() {
            return false;
        }
        log::warn!("Restoring the data set from the RDB file");
        let reloaded =
            self.reload_snapshot(ReloadOptions { save: false, flush: true, merge: false });
        reloaded.inspect_err(|error| log::error!("{error}")).is_ok()
    }

    /// DEBUG and CONFIG are allowed during a load, but must not modify the files then.
    pub(crate) fn check_not_loading(&self) -> io::Result<()> {
        let is_loading = self.state.server_flags.contains(ServerFlags::LOADING);
        if is_loading { Err(io::Error::other("the data is being loaded")) } else { Ok(()) }
    }

    /// Runs `action` as the server's internal client, without propagation, expiry or a change to
    /// the dirty count.
    pub(crate) fn run_without_propagation<R>(
        &mut self,
        action: impl FnOnce(&mut CommandContext<'_>) -> R,
    ) -> R {
        let (propagator, dirty_count) =
            (std::mem::take(&mut self.state.propagator), self.keys.dirty_count());
        // Replayed commands are excluded from the command statistics.
        let statistics = self.state.stats.commands.clone();
        let expiry = self.keys.set_expire_mode(ExpireMode::Ignore);
        self.keys.unwritten_keys_mut().is_enabled = false;
        let result = self.run_as_client(ClientId::SERVER, action);
        self.keys.unwritten_keys_mut().is_enabled = propagator.aof.is_enabled();
        self.keys.set_expire_mode(expiry);
        self.keys.restore_dirty_count(dirty_count);
        self.keys.set_command_dirty(false);
        self.state.propagator = propagator;
        self.state.stats.commands = statistics;
        self.update_expire_mode();
        result
    }

    /// Runs `action` without propagation, while other clients get `-LOADING`.
    fn run_load(
        &mut self,
        merge: bool,
        action: impl FnOnce(&mut EngineRestorer<'_, '_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let started_ms = self.state.clock.monotonic_ms();
        self.state.persistence.load_stats = LoadStats {
            started_ms,
            started_unix_ms: self.state.clock.unix_time_ms(),
            ..LoadStats::default()
        };
        self.state.server_flags |= ServerFlags::LOADING;
        let result = self.run_without_propagation(|cx| {
            let mut restorer = EngineRestorer::new(cx, merge, started_ms);
            action(&mut restorer)?;
            restorer.cx.keys.request_compression_pass();
            // A shutdown may cut this short, but the data is complete.
            _ = restorer.compress_to_fit(None, true);
            restorer.cx.state.compression.annotated_limit = restorer.load_limit;
            Ok(())
        });
        self.state.server_flags -= ServerFlags::LOADING;
        if result.is_ok() && self.state.persistence.load_stats.total_bytes > 0 {
            let keys: usize =
                self.keys.databases().iter().map(|database| database.key_store().len()).sum();
            let plural = if keys == 1 { "" } else { "s" };
            log::info!(
                "DB loaded: {keys} key{plural} in {} ms",
                self.state.clock.monotonic_ms() - started_ms
            );
        }
        result
    }
}
