//! Reads a file sequentially without blocking: the disk thread stays a few chunks ahead.

use std::collections::VecDeque;
use std::io::{self, Cursor, ErrorKind, Read};

use super::background_file::BackgroundFile;
use crate::os::background_thread::Task;

const CHUNK_BYTES: u64 = 256 << 10;
const MAX_CHUNKS_IN_FLIGHT: usize = 4;

/// `read` fails with [`ErrorKind::WouldBlock`] until the next chunk has arrived.
pub(super) struct ReadAhead {
    file: BackgroundFile,
    length: u64,
    /// The offset of the first byte that has not been requested.
    offset: u64,
    in_flight: VecDeque<Task<io::Result<Vec<u8>>>>,
    chunk: Cursor<Vec<u8>>,
}

impl ReadAhead {
    /// Reads the first `length` bytes of `file`.
    pub fn new(file: BackgroundFile, length: u64) -> Self {
        let mut reader =
            Self { file, length, offset: 0, in_flight: VecDeque::new(), chunk: Cursor::default() };
        for _ in 0..MAX_CHUNKS_IN_FLIGHT {
            reader.request_chunk(Vec::new());
        }
        reader
    }

    fn request_chunk(&mut self, mut buffer: Vec<u8>) {
        let (offset, chunk_len) = (self.offset, CHUNK_BYTES.min(self.length - self.offset));
        if chunk_len == 0 {
            return;
        }
        self.offset += chunk_len;
        buffer.resize(chunk_len as usize, 0);
        self.in_flight.push_back(self.file.submit(move |file| {
            let (file, mut filled_len) = (file?, 0);
            while filled_len < buffer.len() {
                match file.read_at(&mut buffer[filled_len..], offset + filled_len as u64)? {
                    0 => return Err(ErrorKind::UnexpectedEof.into()),
                    len => filled_len += len,
                }
            }
            Ok(buffer)
        }));
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Some(task) = self.in_flight.front()
        {
            let result = task.take_result(false).ok_or(ErrorKind::WouldBlock)?;
            self.in_flight.pop_front();
            let used_chunk = std::mem::replace(&mut self.chunk, Cursor::new(result?));
            self.request_chunk(used_chunk.into_inner());
        }
        self.chunk.read(buffer)
    }
}
