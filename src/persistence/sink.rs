//! The destination of a snapshot. BGSAVE, an AOF rewrite and a full sync differ only in this.

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use super::background_file::{BackgroundFile, FileHandle};
use super::{Chunk, ChunkBytes};
use crate::os::background_thread::{BackgroundThread, Task};
use crate::os::files::File;

pub trait Sink {
    /// Whether the scan should continue for this sink. If not, it continues only for other reasons,
    /// and within the limit of its [`super::ChunkStore`].
    fn has_capacity(&mut self) -> io::Result<bool>;

    /// Whether the sink has next to nothing to write. The scan then continues at any memory usage.
    fn is_starved(&self) -> bool;

    fn accept_chunk(&mut self, chunk: Chunk);
}

/// Small, because the disk thread may share the event loop's core, and occupies it while busy.
const MAX_CHUNKS_IN_FLIGHT: usize = 6;
/// The kernel writes a file back in steps of this size. That keeps each of its calls short, and the
/// final fsync too.
const WRITE_BACK_BYTES: u64 = 1 << 20;

/// Sends chunks to the disk thread, which returns their buffers to the thread that allocated them.
pub struct FileSink {
    file: BackgroundFile,
    in_flight: VecDeque<Task<(Option<WriteBuffer>, io::Result<()>)>>,
    free_buffers: Vec<Vec<u8>>,
    length: u64,
    /// The length at the last write-back.
    write_back_offset: u64,
}

enum WriteBuffer {
    Owned(Vec<u8>),
    Shared(Arc<ChunkBytes>),
}

impl WriteBuffer {
    fn as_slice(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Shared(bytes) => bytes.as_slice(),
        }
    }
}

impl FileSink {
    pub fn new(file: Arc<dyn File>, disk: Rc<BackgroundThread>) -> Self {
        Self::open(disk, move || Ok(file))
    }

    /// Has `disk` run `open`. Its failure is reported like that of a write.
    pub(crate) fn open(
        disk: Rc<BackgroundThread>,
        open: impl FnOnce() -> io::Result<Arc<dyn File>> + Send + 'static,
    ) -> Self {
        let file = BackgroundFile::open(disk, open);
        let in_flight = VecDeque::from([file.submit(|file| (None, file.map(drop)))]);
        Self { file, in_flight, free_buffers: Vec::new(), length: 0, write_back_offset: 0 }
    }

    pub(super) fn get_handle(&self) -> FileHandle {
        self.file.handle.clone()
    }

    pub(super) fn share_file(&self) -> BackgroundFile {
        self.file.clone()
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Takes the bytes and leaves `chunk` empty, perhaps as another buffer.
    pub fn accept(&mut self, chunk: &mut Vec<u8>) {
        let bytes = std::mem::replace(chunk, self.free_buffers.pop().unwrap_or_default());
        self.submit_write(WriteBuffer::Owned(bytes));
    }

    fn submit_write(&mut self, buffer: WriteBuffer) {
        self.length += buffer.as_slice().len() as u64;
        let mut write_back_offset = None;
        if self.length - self.write_back_offset >= WRITE_BACK_BYTES {
            write_back_offset = Some(std::mem::replace(&mut self.write_back_offset, self.length));
        }
        self.in_flight.push_back(self.file.submit(move |file| {
            let result = file.and_then(|file| {
                file.write_all(buffer.as_slice())?;
                write_back_offset.map_or(Ok(()), |offset| file.write_back(offset))
            });
            (Some(buffer), result)
        }));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Blocks until fewer than `MAX_CHUNKS_IN_FLIGHT` chunks are queued.
    pub(crate) fn wait_for_capacity(&mut self) -> io::Result<()> {
        while self.in_flight.len() >= MAX_CHUNKS_IN_FLIGHT {
            self.reclaim_buffer(true)?;
        }
        Ok(())
    }

    /// Reclaims the buffer of the oldest chunk, if there is one and it has been written.
    fn reclaim_buffer(&mut self, wait: bool) -> io::Result<bool> {
        let Some((buffer, result)) = self.in_flight.front().and_then(|task| task.take_result(wait))
        else {
            return Ok(false);
        };
        self.in_flight.pop_front();
        if let Some(WriteBuffer::Owned(mut bytes)) = buffer {
            bytes.clear();
            self.free_buffers.push(bytes);
        }
        result.map(|()| true)
    }

    /// Returns a task for the disk thread that checks every chunk's result and fsyncs. If
    /// `write_result` is an error, the task only closes the file.
    pub(crate) fn into_close_task(
        self,
        write_result: io::Result<()>,
    ) -> impl FnOnce() -> io::Result<()> + Send {
        let (handle, in_flight) = (self.get_handle(), self.in_flight);
        move || {
            write_result?;
            in_flight.into_iter().try_for_each(|task| task.wait().1)?;
            handle.get_file()?.sync()
        }
    }
}

impl Sink for FileSink {
    fn has_capacity(&mut self) -> io::Result<bool> {
        while self.reclaim_buffer(false)? {}
        Ok(self.in_flight.len() < MAX_CHUNKS_IN_FLIGHT)
    }

    fn is_starved(&self) -> bool {
        self.in_flight.len() < 2
    }

    fn accept_chunk(&mut self, chunk: Chunk) {
        self.submit_write(WriteBuffer::Shared(chunk.get_bytes()));
    }
}
