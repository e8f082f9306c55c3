//! Replaces the snapshot on disk: a temporary file is filled, synced and renamed.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};

use super::aof::{AofDirectory, AofStatus};
use super::file_lock::FileLock;
use super::{FileSink, SnapshotFile};
use crate::config::Config;
use crate::os::background_thread::{BackgroundThread, Task};
use crate::os::files::FileSystem;

/// The lock on the RDB file. Only the disk thread changes it, so changes apply in order.
#[derive(Clone, Default)]
struct SharedLock(Arc<Mutex<FileLock>>);

impl SharedLock {
    fn get(&self) -> MutexGuard<'_, FileLock> {
        self.0.lock().expect("no thread panics while it holds the lock")
    }

    /// Locks `path`, or releases the lock if that is `None`.
    fn update(&self, files: &dyn FileSystem, path: Option<&Path>) -> io::Result<()> {
        let mut lock = self.get();
        let Some(path) = path else {
            lock.release();
            return Ok(());
        };
        lock.acquire(files, path)
    }
}

pub(crate) struct RdbSaver {
    pub file: SnapshotFile,
    disk: Rc<BackgroundThread>,
    file_lock: SharedLock,
    /// The file that the disk thread was last asked to lock.
    locked_path: Option<PathBuf>,
    install_tasks: VecDeque<Task<io::Result<()>>>,
}

impl RdbSaver {
    pub fn new(files: Arc<dyn FileSystem>, disk: Rc<BackgroundThread>, config: &Config) -> Self {
        Self {
            file: SnapshotFile::new(files, get_rdb_path(config)),
            disk,
            file_lock: SharedLock::default(),
            locked_path: None,
            install_tasks: VecDeque::new(),
        }
    }

    /// Locks the RDB file that `config` names, and waits for the result.
    pub fn lock(&mut self, config: &Config) -> io::Result<()> {
        self.update_lock_blocking(config, true)
    }

    /// Acquires or releases the lock for the time between snapshots, and waits for the result. A
    /// server without save points holds none, so that it can share a directory.
    pub(crate) fn update_idle_lock(&mut self, config: &Config) -> io::Result<()> {
        self.update_lock_blocking(config, !config.save.is_empty())
    }

    /// [`Self::update_idle_lock`] without the wait. If another server holds the lock, the next
    /// snapshot fails and reports it.
    pub(super) fn submit_idle_lock_update(&mut self, config: &Config) {
        self.submit_lock_update(config, !config.save.is_empty());
    }

    /// Returns a job for the disk thread, which fails if the RDB file of `config` needs a lock that
    /// is not available.
    pub(super) fn create_lock_check(
        &self,
        config: &Config,
    ) -> impl FnOnce() -> io::Result<()> + Send + use<> {
        let (lock, files) = (self.file_lock.clone(), Arc::clone(&self.file.files));
        let path = (!config.save.is_empty()).then(|| get_rdb_path(config));
        move || path.map_or(Ok(()), |path| lock.get().check_available(&*files, &path))
    }

    fn update_lock_blocking(&mut self, config: &Config, is_locked: bool) -> io::Result<()> {
        let previous = (self.file.path.clone(), self.locked_path.clone());
        let result = self.submit_lock_update(config, is_locked).map_or(Ok(()), Task::wait);
        if result.is_err() {
            (self.file.path, self.locked_path) = previous;
        }
        result
    }

    /// Returns `None` if the lock needs no change.
    fn submit_lock_update(
        &mut self,
        config: &Config,
        is_locked: bool,
    ) -> Option<Task<io::Result<()>>> {
        self.file.path = get_rdb_path(config);
        let path = is_locked.then(|| self.file.path.clone());
        if path == self.locked_path {
            return None;
        }
        self.locked_path.clone_from(&path);
        let (lock, files) = (self.file_lock.clone(), Arc::clone(&self.file.files));
        Some(self.disk.submit(move || lock.update(&*files, path.as_deref())))
    }

    /// Has the disk thread lock the RDB file and create its temporary file.
    pub fn begin(&mut self, config: &Config) -> FileSink {
        self.file.path = get_rdb_path(config);
        self.locked_path = Some(self.file.path.clone());
        let (lock, file) = (self.file_lock.clone(), self.file.clone());
        FileSink::open(Rc::clone(&self.disk), move || {
            lock.update(&*file.files, Some(&file.path))?;
            file.files.create(&file.to_temp_file().path)
        })
    }

    /// Installs the file of `sink`, or removes it if `write_result` is an error. `aof_status` is
    /// that of `aof` at the start of the snapshot.
    pub fn finish(
        &mut self,
        sink: FileSink,
        write_result: io::Result<()>,
        aof: AofDirectory,
        aof_status: AofStatus,
    ) {
        let (handle, file) = (sink.get_handle(), self.file.clone());
        let close = sink.into_close_task(write_result);
        self.install_tasks.push_back(self.disk.submit(move || {
            // If the lock was refused, the temporary file is another server's.
            handle.get_file()?;
            let result = close().and_then(|()| {
                file.install(|name, fingerprint, rename| {
                    aof.record_snapshot(aof_status, name, fingerprint, rename)
                })
            });
            result.and(file.files.remove(&file.to_temp_file().path))
        }));
    }

    /// Returns the result of [`Self::finish`] once it is known. With `wait`, blocks until then.
    pub(crate) fn poll_install(&mut self, wait: bool) -> Option<io::Result<()>> {
        let result = self.install_tasks.front()?.take_result(wait)?;
        self.install_tasks.pop_front();
        Some(result)
    }
}

fn get_rdb_path(config: &Config) -> PathBuf {
    config.dir.join(&config.dbfilename)
}
