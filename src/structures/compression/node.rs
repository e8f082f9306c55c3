//! A compressed node of a list or a stream.
//!
//! The middle of a long value can be cold while its key is hot, so each node counts its own reads.
//! A read has only a shared borrow, so a node that becomes hot keeps a plain copy beside its frame.
//! Cron drops that copy once it is no longer read.

use std::cell::{Cell, OnceCell};
use std::ops::{Deref, DerefMut};

use super::block::{BlockCompressor, CompressedBlock, CompressedSizes};
use super::codec::DECOMPRESSED_BYTES_PER_COST_UNIT;
use crate::structures::ziplist::Buffer;
use crate::structures::{Blob, Ziplist};

#[derive(Clone)]
pub struct CompressedNode<B> {
    block: CompressedBlock,
    hot_copy: OnceCell<Ziplist<B>>,
    /// Whether `hot_copy` has been read since the last [`Self::refresh`].
    was_read: Cell<bool>,
}

impl<B: Buffer + 'static> CompressedNode<B> {
    pub(crate) fn compress(
        ziplist: &Ziplist<B>,
        compress: &mut BlockCompressor<'_>,
    ) -> Option<Box<Self>> {
        let element_count = u16::try_from(ziplist.len()).ok()?;
        let mut block = compress(ziplist.as_bytes())?;
        block.element_count = element_count;
        Some(Box::new(Self { block, hot_copy: OnceCell::new(), was_read: Cell::new(false) }))
    }

    /// The number of entries.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.block.element_count.into()
    }

    #[inline(never)]
    pub(crate) fn get_ziplist(&self) -> &Ziplist<B> {
        self.find_or_promote().unwrap_or_else(|| self.block.get_copy(Ziplist::from_valid_blob))
    }

    /// [`Self::get_ziplist`] for a reader of many nodes: a new copy is freed after `read`.
    #[inline(never)]
    pub(crate) fn read_ziplist<R>(&self, read: impl FnOnce(&Ziplist<B>) -> R) -> R {
        match self.find_or_promote() {
            Some(ziplist) => read(ziplist),
            None => read(&Ziplist::from_valid_blob(self.block.decompress())),
        }
    }

    /// The budget units of a read.
    pub(crate) fn get_decompression_cost(&self) -> usize {
        if self.hot_copy.get().is_some() {
            0
        } else {
            self.block.plain_len() / DECOMPRESSED_BYTES_PER_COST_UNIT
        }
    }

    /// Counts a read, and returns the plain copy if there is one or the node has become hot.
    fn find_or_promote(&self) -> Option<&Ziplist<B>> {
        if let Some(ziplist) = self.hot_copy.get() {
            self.was_read.set(true);
            return Some(ziplist);
        }
        if let Some(ziplist) = self.block.find_copy() {
            return Some(ziplist);
        }
        let codec = self.block.codec();
        if self.block.count_read()
            && let Some(budget) = codec.promotion_budget.get().checked_sub(self.memory_usage())
        {
            codec.promotion_budget.set(budget);
            codec.counters().promotions += 1;
            self.was_read.set(true);
            return Some(
                self.hot_copy.get_or_init(|| Ziplist::from_valid_blob(self.block.decompress())),
            );
        }
        None
    }

    /// Returns the ziplist, for a node that is about to be dropped.
    pub(crate) fn take_ziplist(&mut self) -> Ziplist<B> {
        self.hot_copy.take().unwrap_or_else(|| {
            let copy = self.block.find_copy::<Ziplist<B>>().map(|copy| copy.as_bytes().into());
            Ziplist::from_valid_blob(copy.unwrap_or_else(|| self.block.decompress()))
        })
    }

    /// Drops a plain copy that is no longer read, and replaces a stale frame. Returns whether a
    /// plain copy remains.
    pub(crate) fn refresh(&mut self, compress: &mut BlockCompressor<'_>) -> bool {
        if !self.was_read.take() {
            self.hot_copy.take();
        }
        if self.block.is_stale()
            && let Some(block) = self.block.recompress(compress)
        {
            self.block = block;
        }
        self.hot_copy.get().is_some()
    }

    /// The bytes that the ziplist would take if it were plain.
    pub(crate) fn memory_usage(&self) -> usize {
        self.block.get_sizes().plain_bytes
    }

    pub(crate) fn get_sizes(&self) -> CompressedSizes {
        let mut sizes = self.block.get_sizes();
        sizes.compressed_bytes += self.hot_copy.get().map_or(0, Ziplist::memory_usage);
        sizes
    }

    pub(crate) fn defrag_step(&mut self) {
        self.block.defrag_step();
        if let Some(ziplist) = self.hot_copy.get_mut() {
            ziplist.defrag_step();
        }
    }
}

/// A ziplist that cron may compress. A mutable borrow makes it plain.
#[derive(Clone)]
pub enum CompressibleZiplist {
    Plain(Ziplist),
    Compressed(Box<CompressedNode<Blob>>),
}

impl CompressibleZiplist {
    /// Compresses the ziplist, or refreshes it. Returns whether it is hot.
    pub fn compress(&mut self, compress: &mut BlockCompressor<'_>) -> bool {
        match self {
            Self::Compressed(node) => return node.refresh(compress),
            Self::Plain(ziplist) => {
                if let Some(node) = CompressedNode::compress(ziplist, compress) {
                    *self = Self::Compressed(node);
                }
            }
        }
        false
    }

    #[cold]
    fn decompress(&mut self) {
        if let Self::Compressed(node) = self {
            *self = Self::Plain(node.take_ziplist());
        }
    }

    /// The ziplist, unless that needs a decompression.
    #[inline]
    pub(crate) fn as_plain(&self) -> Option<&Ziplist> {
        match self {
            Self::Plain(ziplist) => Some(ziplist),
            Self::Compressed(_) => None,
        }
    }

    /// The bytes that the ziplist takes, or would take if it were plain.
    pub(crate) fn memory_usage(&self) -> usize {
        match self {
            Self::Plain(ziplist) => ziplist.memory_usage(),
            Self::Compressed(node) => node.memory_usage(),
        }
    }

    pub(crate) fn get_compressed_sizes(&self) -> CompressedSizes {
        match self {
            Self::Plain(_) => CompressedSizes::default(),
            Self::Compressed(node) => node.get_sizes(),
        }
    }

    pub(crate) fn defrag_step(&mut self) {
        match self {
            Self::Plain(ziplist) => ziplist.defrag_step(),
            Self::Compressed(node) => node.defrag_step(),
        }
    }
}

impl Deref for CompressibleZiplist {
    type Target = Ziplist;

    #[inline(always)]
    fn deref(&self) -> &Ziplist {
        match self {
            Self::Plain(ziplist) => ziplist,
            Self::Compressed(node) => node.get_ziplist(),
        }
    }
}

impl DerefMut for CompressibleZiplist {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Ziplist {
        if matches!(self, Self::Compressed(_)) {
            self.decompress();
        }
        match self {
            Self::Plain(ziplist) => ziplist,
            Self::Compressed(_) => unreachable!("`decompress` leaves a plain ziplist"),
        }
    }
}
