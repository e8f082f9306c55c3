//! Prevents two servers from using the same data file.

use std::io;
use std::path::Path;

use super::paths::with_prefix;
use crate::os::files::{FileSystem, Lock};

/// The lock on a data file. It is a file of its own, since data files are replaced by renaming.
#[derive(Default)]
pub(crate) struct FileLock(Option<(Box<Path>, Lock)>);

impl FileLock {
    /// Fails with `ResourceBusy` if another server holds the lock on `data`.
    pub(crate) fn acquire(&mut self, files: &dyn FileSystem, data: &Path) -> io::Result<()> {
        if self.is_held_on(data) {
            return Ok(());
        }
        let lock =
            files.lock(&with_prefix(".", data).with_added_extension("lock")).map_err(|error| {
                let hint =
                    "Give the server a --dir that it can write to, or --save \"\" for a cache";
                io::Error::new(error.kind(), format!("{error}. {hint}"))
            })?;
        let lock = lock.ok_or_else(|| {
            let message = format!(
                "{} is in use by another server. Give each server a --dir of its own, or start \
                 this one with --save \"\" if it need not keep its data",
                data.display()
            );
            io::Error::new(io::ErrorKind::ResourceBusy, message)
        })?;
        self.0 = Some((data.into(), lock));
        Ok(())
    }

    /// Fails if [`Self::acquire`] would, and keeps the present lock.
    pub(crate) fn check_available(&self, files: &dyn FileSystem, data: &Path) -> io::Result<()> {
        if self.is_held_on(data) { Ok(()) } else { Self::default().acquire(files, data) }
    }

    fn is_held_on(&self, data: &Path) -> bool {
        self.0.as_ref().is_some_and(|(held, _)| **held == *data)
    }

    pub(crate) fn is_held(&self) -> bool {
        self.0.is_some()
    }

    pub fn release(&mut self) {
        self.0 = None;
    }
}
