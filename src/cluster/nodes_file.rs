//! `nodes.conf` on disk. After start-up, a background thread makes every call.
//!
//! One save runs at a time, and the next covers all the changes since. A failed save is retried
//! every second. Meanwhile the messages that depend on it stay held, so no vote or epoch is acted on.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Cluster;
use crate::os::background_thread::{BackgroundThread, Task};
use crate::os::files::{FileSystem, Lock};
use crate::persistence::paths::{get_parent_directory, with_prefix};

const RETRY_DELAY_MS: i64 = 1000;
/// The time between saves that nothing waits for. Without it, every node would sync the file for
/// each slot that is resharded.
const SAVE_INTERVAL_MS: i64 = 200;

pub(crate) struct NodesFile {
    path: PathBuf,
    files: Arc<dyn FileSystem>,
    pub thread: BackgroundThread,
    /// The save in progress, and the version that it writes.
    pending: Option<(u64, Task<io::Result<()>>)>,
    /// The last save's error, and the version that it failed to write.
    failure: Option<(u64, String)>,
    retry_ms: i64,
    last_save_ms: i64,
    /// After `thread`, so that it is held until the last save has ended.
    lock: Option<Lock>,
}

fn replace_file(files: &dyn FileSystem, path: &Path, contents: &str) -> io::Result<()> {
    let temporary_path = with_prefix(".", path).with_added_extension("tmp");
    files.write(&temporary_path, contents.as_bytes())?;
    files.rename(&temporary_path, path)?;
    files.sync_directory(get_parent_directory(path))
}

impl NodesFile {
    pub fn new(path: PathBuf, files: Arc<dyn FileSystem>, thread: BackgroundThread) -> Self {
        Self {
            path,
            files,
            thread,
            pending: None,
            failure: None,
            retry_ms: 0,
            last_save_ms: 0,
            lock: None,
        }
    }

    /// Locks the file, and loads it into `cluster` if it exists. It blocks, so call it at start-up.
    pub fn load(&mut self, cluster: &mut Cluster) -> io::Result<()> {
        let path = self.path.display();
        self.lock = self.files.lock(&with_prefix(".", &self.path).with_added_extension("lock"))?;
        if self.lock.is_none() {
            let message = format!(
                "{path} is in use by another node. Give each node a --dir or a \
                 --cluster-config-file of its own"
            );
            return Err(io::Error::new(ErrorKind::ResourceBusy, message));
        }
        let contents = self.files.read(&self.path)?.unwrap_or_default();
        let is_loaded = cluster.load_nodes_file(&contents).map_err(|cause| {
            io::Error::new(ErrorKind::InvalidData, format!("cannot load {path}: {cause}"))
        })?;
        let id = cluster.topology.myself().id;
        if is_loaded {
            log::info!("Node configuration loaded, I'm {id}");
        } else {
            log::info!("No cluster configuration found, I'm {id}");
        }
        Ok(())
    }

    /// Collects a finished save, and starts the next if there are changes.
    #[inline]
    pub fn poll(&mut self, cluster: &mut Cluster) {
        if cluster.versions.saved != cluster.versions.current {
            self.collect_result(cluster, false);
            let is_due = cluster.versions.urgent > cluster.versions.saved
                || cluster.now_ms - self.last_save_ms >= SAVE_INTERVAL_MS;
            if is_due && cluster.now_ms >= self.retry_ms {
                self.start_save(cluster);
            }
        }
    }

    /// Returns `None` until `version` is on disk or a save of it has failed. With `wait`, it blocks
    /// until then.
    pub fn poll_version(
        &mut self,
        cluster: &mut Cluster,
        version: u64,
        wait: bool,
    ) -> Option<Result<(), String>> {
        loop {
            self.collect_result(cluster, wait);
            if cluster.versions.saved >= version {
                return Some(Ok(()));
            }
            if let Some((failed_version, cause)) = &self.failure
                && *failed_version >= version
            {
                return Some(Err(cause.clone()));
            }
            self.start_save(cluster);
            if !wait {
                return None;
            }
        }
    }

    fn start_save(&mut self, cluster: &Cluster) {
        if self.pending.is_some() || cluster.versions.saved == cluster.versions.current {
            return;
        }
        let (files, path) = (Arc::clone(&self.files), self.path.clone());
        let contents = cluster.format_nodes_file();
        let task = self.thread.submit(move || replace_file(&*files, &path, &contents));
        self.last_save_ms = cluster.now_ms;
        self.pending = Some((cluster.versions.current, task));
    }

    fn collect_result(&mut self, cluster: &mut Cluster, wait: bool) {
        let Some((version, task)) = &self.pending else { return };
        let Some(result) = task.take_result(wait) else { return };
        match result {
            Ok(()) => {
                if self.failure.take().is_some() {
                    log::warn!("The cluster configuration is being saved again");
                }
                cluster.record_saved(*version);
            }
            Err(error) => {
                if self.failure.is_none() {
                    log::warn!("Cannot save the cluster configuration, and retrying: {error}");
                }
                self.failure = Some((*version, error.to_string()));
                self.retry_ms = cluster.now_ms + RETRY_DELAY_MS;
            }
        }
        self.pending = None;
        self.thread.transfer_heap_usage();
    }
}
