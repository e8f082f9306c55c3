//! The file that holds the server's process id.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;

use crate::config::Config;

/// Redis's path for a daemon whose `pidfile` is not set.
const DAEMON_DEFAULT_PATH: &str = "/var/run/redis.pid";

/// Removed on drop.
pub(crate) struct PidFile {
    path: PathBuf,
    /// Keeps a second server with the same `pidfile` from overwriting it, and then removing it.
    _lock: File,
}

fn format_pid() -> String {
    format!("{}\n", std::process::id())
}

impl PidFile {
    /// As in Redis, a pid file that cannot be written is logged, and is no reason not to serve.
    pub fn create(config: &Config, is_daemon: bool) -> Option<Self> {
        let path = match &config.pidfile {
            Some(path) => config.dir.join(path),
            None if is_daemon => DAEMON_DEFAULT_PATH.into(),
            None => return None,
        };
        let write = || {
            let file = File::options().append(true).create(true).open(&path)?;
            // Any other error is from a file system without locks.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                return Err(io::Error::other("another server is using it"));
            }
            fs::write(&path, format_pid())?;
            Ok(file)
        };
        match write() {
            Ok(file) => Some(Self { path, _lock: file }),
            Err(error) => {
                log::warn!("Cannot write the pidfile {}: {error}", path.display());
                None
            }
        }
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        // The path may be a device, or hold the id of a Redis, which takes no lock.
        let is_ours = self.path.is_file()
            && fs::read_to_string(&self.path).is_ok_and(|contents| contents == format_pid());
        if is_ours {
            _ = fs::remove_file(&self.path);
        }
    }
}
