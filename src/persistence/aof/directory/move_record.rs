//! The `.moved` file, which CONFIG SET dir leaves beside the AOF in the old directory. It holds that
//! AOF's fingerprint, a space and the new directory. A start in the old directory would lack every
//! later write, and is refused.

use std::io;
use std::path::{Path, PathBuf};

use super::{AofDirectory, AofState};

impl AofDirectory {
    pub(crate) fn move_record_path(&self) -> PathBuf {
        self.path.join(format!("{}.moved", self.name))
    }

    pub(crate) fn record_move(&self, new_directory: &Path) -> io::Result<()> {
        let text = format!("{} {}\n", self.read_state()?.fingerprint, new_directory.display());
        self.files.write(&self.move_record_path(), text.as_bytes())?;
        self.files.sync_directory(&self.path)
    }

    /// Fails if the writes that followed `aof` went to another directory.
    pub(crate) fn check_not_moved(&self, aof: &AofState) -> io::Result<()> {
        let path = self.move_record_path();
        let bytes = self.files.read(&path)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        match text.trim_start_matches('\u{feff}').trim().split_once(' ') {
            Some((fingerprint, new_directory)) if fingerprint == aof.fingerprint => {
                Err(io::Error::other(format!(
                    "The AOF in {} lacks the writes that followed CONFIG SET dir {new_directory}. \
                     To start with them, set dir to {new_directory}. To start without them, \
                     remove {}",
                    self.path.display(),
                    path.display()
                )))
            }
            _ => Ok(()),
        }
    }
}
