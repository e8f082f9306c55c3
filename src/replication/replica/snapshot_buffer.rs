//! Holds a primary's snapshot from its first byte until it is loaded: in a temporary file or, with
//! `repl-diskless-load`, in memory.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};
use std::rc::Rc;

use crate::persistence::TempFile;

pub(crate) enum SnapshotBuffer {
    File(TempFile),
    /// `chunks` is `None` after [`Self::free_memory`].
    Memory {
        chunks: Option<Vec<Rc<[u8]>>>,
        length: u64,
    },
}

/// Drops each chunk once it has been read.
struct ChunkReader(VecDeque<Cursor<Rc<[u8]>>>);

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty()
            && let Some(chunk) = self.0.front_mut()
        {
            match chunk.read(buffer)? {
                0 => self.0.pop_front(),
                count => return Ok(count),
            };
        }
        Ok(0)
    }
}

impl SnapshotBuffer {
    pub fn in_memory() -> Self {
        Self::Memory { chunks: Some(Vec::new()), length: 0 }
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        matches!(self, Self::Memory { .. })
    }

    pub fn length(&self) -> u64 {
        match self {
            Self::File(temp_file) => temp_file.length(),
            Self::Memory { length, .. } => *length,
        }
    }

    pub fn has_capacity(&mut self) -> io::Result<bool> {
        match self {
            Self::File(temp_file) => temp_file.has_capacity(),
            Self::Memory { .. } => Ok(true),
        }
    }

    /// Whether all that was appended can be read.
    pub fn is_written(&mut self) -> io::Result<bool> {
        match self {
            Self::File(temp_file) => temp_file.is_written(),
            Self::Memory { .. } => Ok(true),
        }
    }

    pub fn append(&mut self, bytes: &[u8]) {
        match self {
            Self::File(temp_file) => temp_file.append(bytes),
            Self::Memory { chunks, length } => {
                chunks.get_or_insert_default().push(bytes.into());
                *length += bytes.len() as u64;
            }
        }
    }

    /// Returns a reader at the first byte, which fails with `WouldBlock` instead of waiting.
    pub(crate) fn open_reader(&self) -> io::Result<Box<dyn Read>> {
        match self {
            Self::File(temp_file) => Ok(Box::new(temp_file.open_reader())),
            Self::Memory { chunks: Some(chunks), .. } => {
                Ok(Box::new(ChunkReader(chunks.iter().cloned().map(Cursor::new).collect())))
            }
            Self::Memory { chunks: None, .. } => {
                Err(io::Error::other("the received snapshot has been released"))
            }
        }
    }

    /// Lets the open readers free the memory as they advance.
    pub(crate) fn free_memory(&mut self) {
        if let Self::Memory { chunks, .. } = self {
            *chunks = None;
        }
    }
}
