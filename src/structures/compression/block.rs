//! One compressed string or ziplist.

use std::any::Any;
use std::cell::Cell;
use std::ops::Add;
use std::rc::Rc;

use super::codec::{Codec, Dictionary, Effort};
use super::scratch;
use crate::os::prefetch_bytes;
use crate::structures::{Blob, arena};

/// Compressing this much takes up to a millisecond.
pub const MAX_PLAIN_LEN: usize = 128 << 10;

/// A block that is read this often in one epoch is hot.
const HOT_READ_COUNT: u8 = 4;
const READ_COUNT_BITS: u32 = 2;

/// A retired dictionary whose blocks hold fewer plain bytes saves about as much as it takes.
const MIN_RETIRED_PLAIN_BYTES: usize = 128 << 10;

const NO_SLOT: u32 = u32::MAX;

/// Compresses plain bytes, unless they are better left plain.
pub type BlockCompressor<'a> = dyn FnMut(&[u8]) -> Option<CompressedBlock> + 'a;

/// Totals over the compressed blocks of one value.
#[derive(Clone, Copy, Default)]
pub struct CompressedSizes {
    pub block_count: usize,
    /// What the blocks would take in the arena if they were plain, and what they take.
    pub plain_bytes: usize,
    pub compressed_bytes: usize,
}

impl CompressedSizes {
    /// Corrects `memory_usage`, which counts the blocks as if they were plain.
    pub(crate) fn adjust_memory_usage(self, memory_usage: usize) -> usize {
        (memory_usage + self.compressed_bytes).saturating_sub(self.plain_bytes)
    }

    /// Estimates the totals of `total_count` blocks from those of `sample_count` of them.
    pub(crate) fn extrapolate(self, sample_count: usize, total_count: usize) -> Self {
        let scale = |total: usize| total * total_count / sample_count.max(1);
        Self {
            block_count: scale(self.block_count),
            plain_bytes: scale(self.plain_bytes),
            compressed_bytes: scale(self.compressed_bytes),
        }
    }
}

impl Add for CompressedSizes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            block_count: self.block_count + other.block_count,
            plain_bytes: self.plain_bytes + other.plain_bytes,
            compressed_bytes: self.compressed_bytes + other.compressed_bytes,
        }
    }
}

pub struct CompressedBlock {
    frame: Blob,
    plain_len: u32,
    dictionary: Rc<Dictionary>,
    /// Where the scratch list may have its copy.
    slot_index: Cell<u32>,
    /// The epoch of the last read and, in the low bits, the number of reads in it.
    reads: Cell<u8>,
    /// The owner sets these two, which would otherwise be padding.
    pub(crate) type_tag: u8,
    pub(crate) element_count: u16,
}

const _: () = assert!(size_of::<CompressedBlock>() == 32);

impl CompressedBlock {
    /// Returns `None` if the frame would be longer than `max_len`.
    pub fn compress(
        plain: &[u8],
        dictionary: &Rc<Dictionary>,
        effort: Effort,
        max_len: usize,
    ) -> Option<Self> {
        assert!((1..=MAX_PLAIN_LEN).contains(&plain.len()));
        let frame = dictionary.compress(plain, effort, max_len)?;
        Some(Self::new(frame, plain.len() as u32, dictionary))
    }

    fn new(frame: Blob, plain_len: u32, dictionary: &Rc<Dictionary>) -> Self {
        let mut counters = dictionary.codec.counters();
        counters.block_count += 1;
        counters.plain_bytes += arena::block_size(plain_len as usize);
        counters.compressed_bytes += frame.memory_usage();
        Self {
            frame,
            plain_len,
            dictionary: Rc::clone(dictionary),
            slot_index: Cell::new(NO_SLOT),
            reads: Cell::new(0),
            type_tag: 0,
            element_count: 0,
        }
    }

    #[inline]
    pub fn plain_len(&self) -> usize {
        self.plain_len as usize
    }

    pub(crate) fn frame_len(&self) -> usize {
        self.frame.len()
    }

    pub fn get_sizes(&self) -> CompressedSizes {
        CompressedSizes {
            block_count: 1,
            plain_bytes: arena::block_size(self.plain_len()),
            compressed_bytes: self.frame.memory_usage(),
        }
    }

    pub(crate) fn codec(&self) -> &Codec {
        &self.dictionary.codec
    }

    pub fn decompress(&self) -> Blob {
        self.dictionary.decompress(&self.frame, self.plain_len())
    }

    /// The copy that [`Self::get_copy`] has made for the running command.
    #[inline]
    pub(crate) fn find_copy<T: Any>(&self) -> Option<&T> {
        scratch::find_copy(&self.frame, self.slot_index.get())
    }

    /// The result of `convert` for the plain bytes. One command decompresses them only once.
    pub(crate) fn get_copy<T: Any>(&self, convert: impl FnOnce(Blob) -> T) -> &T {
        self.find_copy().unwrap_or_else(|| {
            let copy = Box::new(convert(self.decompress()));
            let copy_bytes = arena::block_size(self.plain_len());
            self.slot_index.set(scratch::insert_copy(&self.frame, copy, copy_bytes));
            self.find_copy().expect("the copy was just inserted")
        })
    }

    /// Counts a read, and returns whether the block has become hot. Counting then starts again.
    pub(crate) fn count_read(&self) -> bool {
        let epoch_bits = self.codec().epoch.get() << READ_COUNT_BITS;
        let earlier_count = self.reads.get() ^ epoch_bits;
        let count = if earlier_count < HOT_READ_COUNT { earlier_count + 1 } else { 1 };
        self.reads.set(epoch_bits | (count % HOT_READ_COUNT));
        count == HOT_READ_COUNT
    }

    /// Whether it should be compressed again, to use a better dictionary or to release its own.
    pub(crate) fn is_stale(&self) -> bool {
        let dictionary = &self.dictionary;
        let estimated_bytes = Rc::strong_count(dictionary) * self.plain_len();
        dictionary.is_retired()
            && (!dictionary.is_trained() || estimated_bytes <= MIN_RETIRED_PLAIN_BYTES)
    }

    /// Returns a replacement for a stale block, or `None` if it is best left as it is.
    pub(crate) fn recompress(&self, compress: &mut BlockCompressor<'_>) -> Option<Self> {
        let plain = self.decompress();
        let mut block = compress(&plain);
        if block.is_none() && self.dictionary.is_trained() {
            let empty_dictionary = Dictionary::new(&self.dictionary.codec, None);
            block = Self::compress(&plain, &empty_dictionary, Effort::Fast, usize::MAX);
        }
        block.map(|block| self.copy_tags_to(block))
    }

    fn copy_tags_to(&self, mut block: Self) -> Self {
        block.type_tag = self.type_tag;
        block.element_count = self.element_count;
        block
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        prefetch_bytes(&self.frame);
    }

    /// Moves the frame out of a sparse page.
    pub fn defrag_step(&mut self) {
        scratch::invalidate_copy(&self.frame, self.slot_index.replace(NO_SLOT));
        self.frame.defrag_step();
    }
}

impl Clone for CompressedBlock {
    fn clone(&self) -> Self {
        self.copy_tags_to(Self::new(self.frame.clone(), self.plain_len, &self.dictionary))
    }
}

impl Drop for CompressedBlock {
    fn drop(&mut self) {
        scratch::invalidate_copy(&self.frame, self.slot_index.get());
        let sizes = self.get_sizes();
        let mut counters = self.codec().counters();
        counters.block_count -= 1;
        counters.plain_bytes -= sizes.plain_bytes;
        counters.compressed_bytes -= sizes.compressed_bytes;
    }
}
