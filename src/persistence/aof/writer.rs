//! The AOF while the server runs, as the event loop sees it. The AOF thread makes the writes, and
//! the disk thread the periodic fsyncs. The disk thread may wait for the AOF thread, never the reverse.
//!
//! During a rewrite every command goes to two files: the current incr file, and the one that will
//! follow the new base. So the old AOF stays complete until the moment it is replaced, and a
//! rewrite that fails leaves nothing behind.

use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::appender::{Appender, WritePolicy};
use super::directory::InstalledAof;
use super::incr_file::IncrFile;
use super::thread::AofThread;
use super::{AofDirectory, AofStatus, CloseReason, Manifest};
use crate::config::Config;
use crate::os::background_thread::{BackgroundThread, Task};
use crate::os::files::FileSystem;
use crate::persistence::{FileSink, SnapshotFile};

enum Rewrite {
    Idle,
    Scanning,
    /// The disk thread switches the manifest. The result has the size of the new base.
    Installing(Task<io::Result<(InstalledAof, u64)>>),
    /// The AOF thread switches files, and the disk thread closes the one that is left over.
    Closing(Task<io::Result<u64>>),
}

pub struct AofWriter {
    pub directory: AofDirectory,
    disk: Rc<BackgroundThread>,
    thread: AofThread,
    /// False while the AOF is off, and until its first rewrite has finished.
    is_open: bool,
    /// Whether the AOF thread has been asked for the lock since it last released it.
    may_hold_lock: bool,
    rewrite: Rewrite,
    next_base_extension: &'static str,
    /// Whether the latest rewrite began with `appendonly no`.
    is_rewriting_while_off: bool,
    sync_task: Option<Task<()>>,
    maintenance_task: Option<Task<()>>,
    /// The size of the AOF when it was opened or last rewritten, from which growth is measured.
    pub(crate) base_size: u64,
    /// The size of the base that the last rewrite wrote.
    pub(crate) base_file_bytes: u64,
    /// The number of times an fsync was requested while the previous one was running.
    pub(crate) delayed_fsync_count: u64,
    /// Why the AOF is closed although `appendonly` is yes. A successful rewrite clears it.
    pub(crate) open_error: Option<String>,
    /// Whether start-up loaded this AOF although `appendonly` is off.
    pub(crate) is_loaded_while_off: bool,
    /// Set by start-up if the base is a snapshot, and `aof-use-rdb-preamble` is no.
    pub(crate) is_rewrite_requested: bool,
}

/// Locks the AOF in `directory`. With `checks_owner`, fails if it belongs to another `dbfilename`.
fn lock_directory(
    appender: &mut Appender,
    directory: &AofDirectory,
    checks_owner: bool,
) -> io::Result<()> {
    directory.files.create_directory(&directory.path)?;
    appender.file_lock.acquire(&*directory.files, &directory.manifest_path())?;
    if !checks_owner {
        return Ok(());
    }
    directory.read_and_check_owner().inspect_err(|_| appender.file_lock.release())
}

fn copy_error(error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), error.to_string())
}

impl AofWriter {
    pub fn new(
        files: Arc<dyn FileSystem>,
        disk: Rc<BackgroundThread>,
        aof_thread: Rc<BackgroundThread>,
        config: &Config,
    ) -> Self {
        let (path, name) = (config.dir.join(&config.appenddirname), config.appendfilename.clone());
        let directory = AofDirectory { files, path, name, lineage: Arc::default() };
        directory.lock_lineage().dbfilenames = vec![config.dbfilename.clone()];
        Self {
            directory,
            disk,
            thread: AofThread::new(aof_thread),
            is_open: false,
            may_hold_lock: false,
            rewrite: Rewrite::Idle,
            next_base_extension: "rdb",
            sync_task: None,
            maintenance_task: None,
            base_size: 0,
            base_file_bytes: 0,
            delayed_fsync_count: 0,
            open_error: None,
            is_rewriting_while_off: false,
            is_loaded_while_off: false,
            is_rewrite_requested: false,
        }
    }

    pub(crate) fn get_aof_thread(&self) -> Rc<BackgroundThread> {
        self.thread.get_background_thread()
    }

    /// Returns the directory to lock. If the AOF is not open, it is first updated from `config`.
    fn prepare_lock(&mut self, config: &Config) -> AofDirectory {
        if !self.is_open {
            self.directory.path = config.dir.join(&config.appenddirname);
        }
        self.may_hold_lock = true;
        self.directory.clone()
    }

    /// Locks the AOF, and waits for the result.
    pub fn lock(&mut self, config: &Config) -> io::Result<()> {
        let directory = self.prepare_lock(config);
        self.thread.run_blocking(move |appender| lock_directory(appender, &directory, false))
    }

    /// [`Self::lock`] without the wait. If it fails, so does the next rewrite, which reports it.
    pub(crate) fn submit_lock(&mut self, config: &Config) {
        let directory = self.prepare_lock(config);
        self.thread.submit(move |appender| lock_directory(appender, &directory, false));
    }

    /// The task fails if the AOF that `config` names is locked by another server, or belongs to
    /// another `dbfilename`.
    pub(crate) fn submit_directory_check(&self, config: &Config) -> Task<io::Result<()>> {
        let directory = self.get_directory(config);
        self.thread.submit(move |appender| {
            directory.files.create_directory(&directory.path)?;
            appender.file_lock.check_available(&*directory.files, &directory.manifest_path())?;
            directory.read_and_check_owner()
        })
    }

    /// The AOF's directory beside a snapshot that is taken now.
    pub(crate) fn get_directory(&self, config: &Config) -> AofDirectory {
        AofDirectory { path: config.dir.join(&config.appenddirname), ..self.directory.clone() }
    }

    /// Has the disk thread sync the AOF before it installs a snapshot that the AOF contains.
    pub(crate) fn sync_for_snapshot(&mut self) -> AofStatus {
        let is_installing = matches!(self.rewrite, Rewrite::Installing(_) | Rewrite::Closing(_));
        let is_size_known = self.is_open && self.error().is_none() && !is_installing;
        self.sync_task = Some(self.submit_sync());
        AofStatus::Open {
            synced_size: if is_size_known { self.thread.status.synced_size } else { 0 },
        }
    }

    /// Waits for the answer.
    pub(crate) fn is_locked(&mut self) -> bool {
        self.may_hold_lock && self.thread.run_blocking(|appender| appender.file_lock.is_held())
    }

    /// Opens the last file of `manifest` for appending, at start-up. `was_synced` is whether the
    /// previous process is known to have synced all of it.
    pub fn open(&mut self, manifest: &Manifest, was_synced: bool) -> io::Result<()> {
        let files = &self.directory.files;
        let paths = self.directory.list_paths(manifest);
        let last = paths.last().expect("a manifest lists at least one file");
        let length = |path| Ok(files.metadata(path)?.map_or(0, |file| file.length));
        self.base_size = paths.iter().map(|path| length(path)).sum::<io::Result<u64>>()?;
        let current = IncrFile::new(files.open_append(last)?, length(last)?);
        // What was loaded counts as synced from here on. The previous process may have stopped
        // between a failed fsync and the rewrite that repairs it, which leaves unwritten pages clean.
        if current.length > 0
            && !was_synced
            && let Err(error) = files.mark_dirty(last)
        {
            current.handle.set_error(Arc::new(error));
        }
        // Even with `was_synced`, the file may be a copy that is not on disk yet. The handle keeps
        // an error.
        _ = current.handle.sync(current.length);
        let previous_bytes = self.base_size - current.length;
        self.thread.run_blocking(move |appender| {
            appender.set_current(Some(current), previous_bytes);
        });
        self.is_open = true;
        self.directory.mark_open();
        Ok(())
    }

    /// Whether what is appended will be found after a restart.
    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether a batch has a file to go to.
    pub(crate) fn accepts_writes(&self) -> bool {
        self.is_open || !matches!(self.rewrite, Rewrite::Idle)
    }

    pub fn size(&self) -> u64 {
        self.thread.status.size
    }

    /// The total number of bytes submitted. Unlike the size, it is not reset by a rewrite.
    #[inline]
    pub fn position(&self) -> u64 {
        self.thread.submitted_position
    }

    /// The position up to which writes may be acknowledged. With `always`, they are synced too.
    #[inline]
    pub(crate) fn get_written_position(&self) -> u64 {
        self.thread.status.written_position
    }

    /// The position up to which the AOF is fsynced, or `None` if it is closed or an fsync failed.
    pub(crate) fn synced_position(&self) -> Option<u64> {
        (self.is_open && !self.needs_rewrite()).then_some(self.thread.status.synced_position)
    }

    /// The position at which the volume is expected to be full.
    #[inline]
    pub(crate) fn get_full_position(&self) -> u64 {
        self.thread.status.full_position.unwrap_or(u64::MAX)
    }

    /// The free space of the volume when it was last measured, if it reports any.
    pub(crate) fn get_free_bytes(&self) -> Option<u64> {
        self.thread.status.free_bytes
    }

    /// The memory of the batches that have been submitted, and of the buffer kept for reuse.
    pub(crate) fn memory_usage(&self) -> usize {
        self.thread.memory_usage()
    }

    /// Whether the AOF thread has a batch that it has not finished.
    #[inline]
    pub fn is_writing(&self) -> bool {
        self.thread.queued_batch_count > 0
    }

    pub fn is_syncing(&self) -> bool {
        self.sync_task.is_some()
    }

    /// The error that currently prevents writes to the AOF.
    pub fn error(&self) -> Option<&io::Error> {
        self.thread.status.error.as_deref().filter(|_| self.accepts_writes())
    }

    /// The bytes that have been submitted, and that [`Self::error`] keeps from being written.
    #[inline]
    pub(crate) fn get_failed_bytes(&self) -> u64 {
        if self.error().is_some() { self.position() - self.get_written_position() } else { 0 }
    }

    /// Why a write would not reach the AOF: [`Self::error`], or a failure to open it.
    pub(crate) fn get_write_error(&self) -> Option<String> {
        self.error().map(io::Error::to_string).or_else(|| self.open_error.clone())
    }

    pub(crate) fn needs_rewrite(&self) -> bool {
        self.thread.status.needs_rewrite
    }

    pub(crate) fn take_spare_buffer(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.thread.spare_buffer)
    }

    /// Has the AOF thread write `batch`. A failure is reported by [`Self::error`].
    pub(crate) fn submit_batch(
        &mut self,
        batch: Vec<u8>,
        timestamp_seconds: Option<i64>,
        policy: WritePolicy,
    ) {
        self.thread.submit_batch(batch, timestamp_seconds, policy);
    }

    /// Collects what the background threads have reported.
    #[inline]
    pub(crate) fn poll(&mut self) {
        self.sync_task.take_if(|task| task.take_result(false).is_some());
        self.thread.poll();
    }

    /// Polls, and returns whether anything has been reported since the last call.
    #[inline]
    pub(crate) fn take_change(&mut self) -> bool {
        self.poll();
        std::mem::take(&mut self.thread.has_changed)
    }

    /// Blocks until the AOF thread has finished its jobs. Fails if the AOF lacks a write.
    pub fn wait_until_written(&mut self) -> io::Result<()> {
        if self.may_hold_lock || self.is_writing() {
            self.thread.run_blocking(|_| {});
        }
        self.poll();
        match self.error() {
            Some(error) if self.get_written_position() < self.position() => Err(copy_error(error)),
            _ => Ok(()),
        }
    }

    /// Writes and fsyncs all that the disk accepts before returning, for a shutdown.
    pub(crate) fn finish_writes(&mut self) {
        if self.is_open {
            self.thread.run_blocking(|appender| {
                appender.finish_writes();
                appender.create_sync_request().run();
            });
        }
    }

    /// Has the disk thread fsync everything that has been submitted.
    fn submit_sync(&self) -> Task<()> {
        let request = self.thread.submit(|appender| appender.create_sync_request());
        self.disk.submit(move || request.wait().run())
    }

    /// Starts a background fsync, unless one is running or nothing is unsynced.
    pub(crate) fn start_sync(&mut self) {
        let status = &self.thread.status;
        let is_synced =
            status.synced_position == self.position() && status.synced_size == status.size;
        if self.is_syncing() {
            self.delayed_fsync_count += 1;
        } else if self.accepts_writes() && !is_synced && !self.needs_rewrite() {
            self.sync_task = Some(self.submit_sync());
        }
    }

    /// Has the AOF thread retry failed writes and reserve space, unless it has yet to do so.
    pub(crate) fn start_maintenance(&mut self, policy: WritePolicy) {
        self.maintenance_task.take_if(|task| task.take_result(false).is_some());
        if self.maintenance_task.is_none() && self.accepts_writes() {
            self.maintenance_task = Some(self.thread.submit(move |appender| {
                appender.policy = policy;
                appender.maintain();
            }));
        }
    }

    /// Closes the AOF, after the batches that have been submitted. No rewrite may be in progress.
    pub fn close(&mut self) {
        if std::mem::take(&mut self.is_open) {
            let closed = self.thread.submit(|appender| {
                appender.finish_writes();
                (appender.create_sync_request(), appender.set_current(None, 0))
            });
            self.disk.submit(move || closed.wait().0.run());
            self.record_close(CloseReason::Disabled, None);
        }
        if std::mem::take(&mut self.may_hold_lock) {
            self.thread.submit(|appender| appender.file_lock.release());
        }
    }

    /// Records the AOF's final state, so that the next start can tell whether Redis has appended,
    /// and whether all of the AOF is synced.
    pub(crate) fn record_shutdown(&mut self) {
        if self.is_open() {
            self.poll();
            let synced_size = (!self.needs_rewrite()).then_some(self.thread.status.synced_size);
            self.record_close(CloseReason::Shutdown, synced_size).wait();
        }
    }

    /// Called after FLUSHALL. An AOF that was loaded while off does not get the command, so this
    /// keeps the next start from loading it again.
    pub(crate) fn record_flush(&mut self) -> Option<Task<()>> {
        let is_needed = std::mem::take(&mut self.is_loaded_while_off) && !self.is_open();
        is_needed.then(|| self.record_close(CloseReason::Disabled, None))
    }

    /// Records that the AOF in `old_directory`, which has just been closed, continues in `new_directory`.
    pub(crate) fn record_move(&self, old_directory: AofDirectory, new_directory: &Path) {
        let new_directory = new_directory.to_owned();
        self.disk.submit(move || {
            if let Err(error) = old_directory.record_move(&new_directory) {
                let path = old_directory.path.display();
                log::warn!("Could not record that the AOF in {path} is now out of date: {error}");
            }
        });
    }

    fn record_close(&self, reason: CloseReason, synced_size: Option<u64>) -> Task<()> {
        let directory = self.directory.clone();
        self.disk.submit(move || {
            if let Err(error) = directory.record_close(reason, synced_size) {
                log::warn!("Could not update {}: {error}", directory.coverage_path().display());
            }
        })
    }

    /// Has a rewrite's files created. The caller writes the current data set to the returned sink,
    /// which reports any failure.
    pub(crate) fn begin_rewrite(&mut self, config: &Config) -> FileSink {
        let (directory, checks_owner) = (self.prepare_lock(config), !self.is_open);
        self.is_rewriting_while_off = !config.appendonly;
        self.next_base_extension = if config.aof_use_rdb_preamble { "rdb" } else { "aof" };
        self.rewrite = Rewrite::Scanning;
        let created = self.thread.submit(move |appender| {
            lock_directory(appender, &directory, checks_owner)?;
            appender
                .set_next(IncrFile::new(directory.files.create(&directory.next_incr_path())?, 0));
            io::Result::Ok(directory)
        });
        FileSink::open(Rc::clone(&self.disk), move || {
            let directory = created.wait()?;
            directory.files.create(&directory.next_base_path())
        })
    }

    /// Why the rewrite cannot succeed.
    pub(crate) fn rewrite_error(&self) -> Option<io::Error> {
        let is_scanning = matches!(self.rewrite, Rewrite::Scanning);
        self.thread.status.rewrite_error.as_deref().filter(|_| is_scanning).map(copy_error)
    }

    /// Has the disk thread install the rewritten AOF, or remove it if `write_result` is an error.
    pub(crate) fn finish_rewrite(
        &mut self,
        sink: FileSink,
        write_result: io::Result<()>,
        snapshot: SnapshotFile,
    ) {
        let (base_bytes, is_complete) = (sink.length(), write_result.is_ok());
        let prepared = self.thread.submit(move |appender| {
            (appender.file_lock.is_held(), is_complete.then(|| appender.make_next_live()).flatten())
        });
        let (close, directory) = (sink.into_close_task(write_result), self.directory.clone());
        let base_extension = self.next_base_extension;
        let is_disabled = self.is_rewriting_while_off;
        self.rewrite = Rewrite::Installing(self.disk.submit(move || {
            let (is_locked, incr_file) = prepared.wait();
            let installed = close().and_then(|()| {
                let incr_file = incr_file.expect("the base is created after the incr file");
                let synced = incr_file.and_then(|(handle, length)| handle.sync(length));
                synced.map_err(|error| copy_error(&error))?;
                directory.install(base_extension, &snapshot, is_disabled)
            });
            if installed.is_ok() {
                // If it remains, its fingerprint no longer matches.
                _ = directory.files.remove(&directory.move_record_path());
            }
            // Without the lock, the temporary files are another server's.
            if is_locked && let Err(error) = directory.remove_orphan_files() {
                log::warn!("Could not remove the old AOF files: {error}");
            }
            installed.map(|installed| (installed, base_bytes))
        }));
    }

    /// Has the AOF thread continue in the rewrite's file, or drop it if `installed` is an error.
    fn switch_files(&mut self, installed: io::Result<(InstalledAof, u64)>) {
        let switched = self.thread.submit(move |appender| {
            let next = appender.take_next();
            let (installed, base_bytes) = match installed {
                Ok(installed) => installed,
                Err(error) => return (next, Err(error)),
            };
            if let (Some(next), Err(error)) = (&next, installed.sync_result) {
                next.handle.set_error(Arc::new(error));
            }
            (appender.set_current(next, base_bytes), Ok(base_bytes))
        });
        // Closing a large unlinked file frees its blocks, which is slow.
        self.rewrite = Rewrite::Closing(self.disk.submit(move || {
            let (old_file, result) = switched.wait();
            drop(old_file);
            result
        }));
    }

    /// Returns the rewrite's result once it has finished. With `wait`, blocks until then.
    pub(crate) fn poll_rewrite(&mut self, wait: bool) -> Option<io::Result<()>> {
        if let Rewrite::Installing(task) = &self.rewrite {
            let installed = task.take_result(wait)?;
            self.switch_files(installed);
        }
        let Rewrite::Closing(task) = &self.rewrite else { return None };
        let result = task.take_result(wait)?;
        self.rewrite = Rewrite::Idle;
        self.poll();
        Some(result.map(|base_bytes| {
            self.is_open = true;
            self.open_error = None;
            self.base_file_bytes = base_bytes;
            self.base_size = self.size();
        }))
    }
}
