//! A file that the disk thread opens, uses and closes, so that the event loop makes no call on it.

use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use crate::os::background_thread::{BackgroundThread, Task};
use crate::os::files::{File, FileSystem};

/// The result of opening the file, for use in jobs that were submitted after that.
#[derive(Clone, Default)]
pub(super) struct FileHandle(Arc<OnceLock<io::Result<Arc<dyn File>>>>);

impl FileHandle {
    pub fn get_file(&self) -> io::Result<&dyn File> {
        match self.0.get().expect("the job that opens the file has run") {
            Ok(file) => Ok(&**file),
            Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
        }
    }
}

/// The file stays open until its last clone is dropped.
#[derive(Clone)]
pub(super) struct BackgroundFile {
    pub handle: FileHandle,
    disk: Rc<BackgroundThread>,
}

impl BackgroundFile {
    /// Has `disk` run `open`. If that fails, every later job fails with its error.
    pub fn open(
        disk: Rc<BackgroundThread>,
        open: impl FnOnce() -> io::Result<Arc<dyn File>> + Send + 'static,
    ) -> Self {
        let file = Self { handle: FileHandle::default(), disk };
        let handle = file.handle.clone();
        file.disk.submit(move || _ = handle.0.set(open()));
        file
    }

    pub fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(io::Result<&dyn File>) -> T + Send + 'static,
    ) -> Task<T> {
        let handle = self.handle.clone();
        self.disk.submit(move || work(handle.get_file()))
    }
}

impl Drop for BackgroundFile {
    /// Closing an unlinked file frees its blocks, which is slow.
    fn drop(&mut self) {
        let handle = std::mem::take(&mut self.handle);
        self.disk.submit(move || drop(handle));
    }
}

/// Creates a file at `path` and unlinks it, so that its space is freed even after a crash.
pub(super) fn create_unlinked(files: &dyn FileSystem, path: &Path) -> io::Result<Arc<dyn File>> {
    let file = files.create(path)?;
    files.remove(path)?;
    Ok(file)
}
