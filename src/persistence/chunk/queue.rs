//! A FIFO queue of chunks, which reads spilled ones back on the disk thread.

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use super::bytes::ChunkBytes;
use super::store::{Chunk, ChunkData, ChunkStore};
use crate::os::background_thread::Task;

const MAX_READ_AHEAD_CHUNKS: usize = 4;

#[derive(Default)]
pub(crate) struct ChunkQueue {
    /// These precede `chunks`.
    reads: VecDeque<(Task<io::Result<ChunkBytes>>, Rc<ChunkStore>)>,
    chunks: VecDeque<Chunk>,
}

impl ChunkQueue {
    pub fn is_empty(&self) -> bool {
        self.reads.is_empty() && self.chunks.is_empty()
    }

    pub fn push(&mut self, chunk: Chunk) {
        self.chunks.push_back(chunk);
    }

    /// Moves all chunks of `other`, from which none may have been popped.
    pub fn append(&mut self, other: &mut Self) {
        assert!(other.reads.is_empty());
        self.chunks.append(&mut other.chunks);
    }

    /// Returns the first chunk, or `None` if there is none or it has yet to be read from the disk.
    pub fn pop(&mut self) -> io::Result<Option<Chunk>> {
        self.submit_reads();
        let Some((task, _)) = self.reads.front() else { return Ok(self.chunks.pop_front()) };
        let Some(result) = task.take_result(false) else { return Ok(None) };
        let (_, store) = self.reads.pop_front().expect("it has just returned a result");
        Ok(Some(store.add_chunk(result?)))
    }

    fn submit_reads(&mut self) {
        while self.reads.len() < MAX_READ_AHEAD_CHUNKS
            && let Some(chunk) = self.chunks.front()
        {
            let ChunkData::Spilled(location) = chunk.data.borrow().clone() else { return };
            let task = location.submit_read(&chunk.store.resident);
            self.reads.push_back((task, Rc::clone(&chunk.store)));
            self.chunks.pop_front();
        }
    }
}
