//! The unlinked files that hold chunks for which memory has no capacity.
//!
//! Each file takes a part of the chunks, and is closed when the last of them has been read. So disk
//! space is freed as a snapshot is sent, and a crash frees all of it.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::bytes::{ChunkBytes, ChunkTotals, Gauge};
use crate::os::background_thread::{BackgroundThread, Task};
use crate::os::files::{File, FileSystem};
use crate::persistence::background_file::{BackgroundFile, create_unlinked};

/// A file holds this fraction of what has been spilled, so that a large snapshot needs few files.
const FILE_SIZE_DIVISOR: usize = 8;

pub(crate) struct SpillDirectory {
    pub files: Arc<dyn FileSystem>,
    pub disk: Rc<BackgroundThread>,
    /// The name that each file has until it is unlinked.
    pub path: PathBuf,
}

/// Appends to a series of spill files.
pub(super) struct SpillWriter {
    directory: SpillDirectory,
    min_file_len: usize,
    gauge: Arc<Gauge>,
    current_file: Option<Rc<SpillFile>>,
}

struct SpillFile {
    file: BackgroundFile,
    len: Cell<usize>,
    max_len: usize,
    gauge: Arc<Gauge>,
}

/// Where a chunk is in a spill file.
#[derive(Clone)]
pub(super) struct SpillLocation {
    file: Rc<SpillFile>,
    offset: u64,
    pub len: usize,
}

impl SpillWriter {
    pub fn new(directory: SpillDirectory, min_file_len: usize, totals: &ChunkTotals) -> Self {
        Self { directory, min_file_len, gauge: Arc::clone(&totals.spilled), current_file: None }
    }

    pub fn get_path(&self) -> &Path {
        &self.directory.path
    }

    /// The location is valid once this write and all earlier ones have succeeded.
    pub fn append(&mut self, bytes: Arc<ChunkBytes>) -> (SpillLocation, Task<io::Result<()>>) {
        self.current_file.take_if(|file| file.is_full());
        let file = self.current_file.get_or_insert_with(|| {
            SpillFile::create(&self.directory, self.min_file_len, &self.gauge)
        });
        file.append(bytes)
    }

    /// Makes the next write begin a new file.
    pub fn close_file(&mut self) {
        self.current_file = None;
    }
}

impl SpillFile {
    /// `gauge` counts the bytes of all spill files. They take at most half of the space that would
    /// be free without them, so that they do not fill the volume of the AOF.
    fn create(directory: &SpillDirectory, min_len: usize, gauge: &Arc<Gauge>) -> Rc<Self> {
        let spilled_bytes = gauge.get_bytes();
        let max_len = min_len.max(spilled_bytes / FILE_SIZE_DIVISOR);
        let (files, path) = (Arc::clone(&directory.files), directory.path.clone());
        let file = BackgroundFile::open(Rc::clone(&directory.disk), move || {
            let file = create_unlinked(&*files, &path)?;
            let required_bytes = (spilled_bytes + 2 * max_len) as u64;
            if file.get_free_bytes().is_some_and(|free_bytes| free_bytes < required_bytes) {
                return Err(io::Error::new(ErrorKind::StorageFull, "too little free space"));
            }
            Ok(file)
        });
        Rc::new(Self { file, len: Cell::new(0), max_len, gauge: Arc::clone(gauge) })
    }

    fn is_full(&self) -> bool {
        self.len.get() >= self.max_len
    }

    fn append(self: &Rc<Self>, bytes: Arc<ChunkBytes>) -> (SpillLocation, Task<io::Result<()>>) {
        let len = bytes.as_slice().len();
        let offset = self.len.replace(self.len.get() + len) as u64;
        self.gauge.add_bytes(len as isize);
        let task = self.file.submit(move |file| file?.write_all(bytes.as_slice()));
        (SpillLocation { file: Rc::clone(self), offset, len }, task)
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        self.gauge.add_bytes(-(self.len.get() as isize));
    }
}

impl SpillLocation {
    /// Has the disk thread read the chunk into a new buffer, which `resident` counts.
    pub fn submit_read(&self, resident: &Arc<Gauge>) -> Task<io::Result<ChunkBytes>> {
        let mut buffer = ChunkBytes::new(Vec::with_capacity(self.len), resident);
        let (offset, len) = (self.offset, self.len);
        self.file.file.submit(move |file| {
            buffer.fill_with(len, |bytes| read_exact_at(file?, bytes, offset))?;
            Ok(buffer)
        })
    }
}

fn read_exact_at(file: &dyn File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut filled_len = 0;
    while filled_len < buffer.len() {
        match file.read_at(&mut buffer[filled_len..], offset + filled_len as u64)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            len => filled_len += len,
        }
    }
    Ok(())
}
