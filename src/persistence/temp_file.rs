//! An unlinked temporary file, for a snapshot that must be complete before use. A crash leaves no
//! file behind.

use std::io::{self, Read};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use super::background_file::create_unlinked;
use super::read_ahead::ReadAhead;
use super::{FileSink, Sink};
use crate::os::background_thread::BackgroundThread;
use crate::os::files::FileSystem;

pub(crate) struct TempFile {
    sink: FileSink,
    chunk: Vec<u8>,
}

impl TempFile {
    /// Has `disk` create the file at `path` and unlink it. [`Self::has_capacity`] reports a failure.
    pub fn open(files: Arc<dyn FileSystem>, path: PathBuf, disk: &Rc<BackgroundThread>) -> Self {
        let sink = FileSink::open(Rc::clone(disk), move || create_unlinked(&*files, &path));
        Self { sink, chunk: Vec::new() }
    }

    pub fn length(&self) -> u64 {
        self.sink.length()
    }

    pub fn has_capacity(&mut self) -> io::Result<bool> {
        self.sink.has_capacity()
    }

    pub fn append(&mut self, bytes: &[u8]) {
        self.chunk.extend_from_slice(bytes);
        self.sink.accept(&mut self.chunk);
    }

    /// Whether all that was appended can be read.
    pub fn is_written(&mut self) -> io::Result<bool> {
        self.sink.has_capacity().map(|_| self.sink.is_idle())
    }

    /// Returns a reader at the first byte, which fails with `WouldBlock` instead of waiting.
    pub(crate) fn open_reader(&self) -> impl Read + use<> {
        ReadAhead::new(self.sink.share_file(), self.length())
    }
}
