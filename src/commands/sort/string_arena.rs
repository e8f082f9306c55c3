//! Many strings in a few buffers, so that copying a small collection takes two allocations and a
//! large one is never reallocated.

use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::os::large_vec::free_vec_incrementally;
use crate::os::{prefetch, prefetch_ends};
use crate::text::{IntBuffer, IntOrBytes};

/// The size of a chunk, unless one string is longer.
const CHUNK_BYTES: usize = 256 << 10;

/// Freeing a chunk counts as this many blocks, since the kernel must take back its pages.
const BLOCKS_PER_CHUNK: usize = 64;

/// The location of a string.
#[derive(Clone, Copy)]
struct Span {
    chunk_index: u32,
    start: u32,
    len: usize,
}

const MISSING_CHUNK_INDEX: u32 = u32::MAX;

/// A sequence of strings, any of which may be missing.
pub(crate) struct StringArena {
    full_chunks: Vec<Vec<u8>>,
    last_chunk: Vec<u8>,
    spans: Vec<Span>,
}

impl StringArena {
    /// An arena for at most `string_count` strings.
    pub fn with_capacity(string_count: usize) -> Self {
        Self {
            full_chunks: Vec::new(),
            last_chunk: Vec::with_capacity((string_count * 16).min(CHUNK_BYTES)),
            spans: Vec::with_capacity(string_count),
        }
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn clear(&mut self) {
        self.full_chunks.clear();
        self.last_chunk.clear();
        self.spans.clear();
    }

    /// Returns the cost of the copy.
    #[inline]
    pub fn push(&mut self, text: Option<IntOrBytes<'_>>) -> usize {
        let Some(text) = text else {
            self.spans.push(Span { chunk_index: MISSING_CHUNK_INDEX, start: 0, len: 0 });
            return 1;
        };
        self.push_joined(&[text.to_bytes(&mut IntBuffer::new())])
    }

    /// Returns the cost of the copy.
    #[inline]
    pub(crate) fn push_joined(&mut self, parts: &[&[u8]]) -> usize {
        let len = parts.iter().map(|part| part.len()).sum();
        if self.last_chunk.len() + len > CHUNK_BYTES {
            self.start_chunk(len);
        }
        let (chunk_index, start) = (self.full_chunks.len() as u32, self.last_chunk.len() as u32);
        self.spans.push(Span { chunk_index, start, len });
        for part in parts {
            self.last_chunk.extend_from_slice(part);
        }
        1 + len / BYTES_PER_COST_UNIT
    }

    #[cold]
    fn start_chunk(&mut self, min_len: usize) {
        let chunk = Vec::with_capacity(min_len.max(CHUNK_BYTES));
        self.full_chunks.push(std::mem::replace(&mut self.last_chunk, chunk));
    }

    /// The first stage of a later [`Self::get`].
    #[inline]
    pub(crate) fn prefetch_span(&self, index: usize) {
        prefetch(&self.spans[index]);
    }

    /// The second stage.
    #[inline]
    pub(crate) fn prefetch_string(&self, index: usize) {
        prefetch_ends(self.get_or_empty(index));
    }

    /// A missing string reads as empty.
    #[inline]
    pub(crate) fn get_or_empty(&self, index: usize) -> &[u8] {
        let Span { chunk_index, start, len } = self.spans[index];
        let chunk = self.full_chunks.get(chunk_index as usize).unwrap_or(&self.last_chunk);
        &chunk[start as usize..start as usize + len]
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        (self.spans[index].chunk_index != MISSING_CHUNK_INDEX).then(|| self.get_or_empty(index))
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get_or_empty(index))
    }

    /// The cost of reading a string of average length.
    pub fn get_string_cost(&self) -> usize {
        let byte_count: usize =
            self.full_chunks.iter().chain([&self.last_chunk]).map(Vec::len).sum();
        1 + byte_count / BYTES_PER_COST_UNIT / self.len().max(1)
    }

    pub fn free_incrementally(&mut self, block_count: &mut usize) -> bool {
        while *block_count > 0 && self.full_chunks.pop().is_some() {
            *block_count = block_count.saturating_sub(BLOCKS_PER_CHUNK);
        }
        self.full_chunks.is_empty() && free_vec_incrementally(&mut self.spans, block_count)
    }
}
