//! The recent part of the stream, in blocks of one size.
//!
//! ```text
//!   start        a slow replica            a fast one    end
//!     v                v                          v       v
//!     [ 64 KB ]  [ 64 KB ]  [ 64 KB ]  [ 64 KB ]  [ filling      ]
//! ```
//!
//! It is also every replica's output buffer: a replica is only an offset, and its socket is written
//! straight from the blocks. So a write is copied once, however many replicas there are, and the
//! price of a slow one is that old blocks stay. Blocks never move, so growing never stalls.

use std::collections::VecDeque;
use std::io::IoSlice;

use crate::persistence::StreamSpill;

const BLOCK_BYTES: usize = 64 << 10;
const MAX_BLOCKS_PER_TRIM: usize = 256;

#[derive(Default)]
pub(crate) struct Backlog {
    /// All but the last are full.
    blocks: VecDeque<Vec<u8>>,
    start: u64,
    end: u64,
    is_active: bool,
    /// What replicas that are catching up still need of the stream before `start`.
    pub(super) spill: Option<StreamSpill>,
}

impl Backlog {
    /// False until the first replica syncs. Until then the stream is not recorded.
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.is_active
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn memory_usage(&self) -> usize {
        self.blocks.len() * BLOCK_BYTES
    }

    /// Discards all bytes, and continues from `offset`.
    pub(super) fn reset(&mut self, offset: u64, is_active: bool) {
        *self = Self { start: offset, end: offset, is_active, ..Self::default() };
    }

    pub(super) fn contains_offset(&self, offset: u64) -> bool {
        self.is_active && (self.start..=self.end).contains(&offset)
    }

    pub(super) fn append(&mut self, mut bytes: &[u8]) {
        self.end += bytes.len() as u64;
        while !bytes.is_empty() {
            match self.blocks.back_mut().filter(|block| block.len() < BLOCK_BYTES) {
                Some(block) => {
                    let (part, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - block.len()));
                    block.extend_from_slice(part);
                    bytes = rest;
                }
                None => self.blocks.push_back(Vec::with_capacity(BLOCK_BYTES)),
            }
        }
    }

    /// Returns the bytes in `from..to`. The backlog must contain both offsets.
    pub(super) fn get_io_slices(&self, from: u64, to: u64) -> impl Iterator<Item = IoSlice<'_>> {
        let (skipped, mut remaining) =
            ((from - self.start) as usize, to.saturating_sub(from) as usize);
        let mut block_offset = skipped % BLOCK_BYTES;
        self.blocks.range(skipped / BLOCK_BYTES..).map_while(move |block| {
            let slice = &block[std::mem::take(&mut block_offset)..];
            let slice = &slice[..slice.len().min(remaining)];
            remaining -= slice.len();
            (!slice.is_empty()).then(|| IoSlice::new(slice))
        })
    }

    /// Frees some of the blocks that lie wholly before `offset`.
    pub(super) fn trim(&mut self, offset: u64) {
        let count = offset.saturating_sub(self.start) as usize / BLOCK_BYTES;
        let count = count.min(MAX_BLOCKS_PER_TRIM);
        self.blocks.drain(..count);
        self.start += (count * BLOCK_BYTES) as u64;
    }
}
