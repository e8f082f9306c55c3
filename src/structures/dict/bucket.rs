//! One cache line of a table, and its chain of overflow buckets.
//!
//! ```text
//! [ tag × 9 ][ count ][ address × 9, six bytes each ]        64 bytes
//! ```
//!
//! A tag is the top byte of an item's hash, or 1 if that is 0. One vector instruction compares all
//! nine, so a lookup nearly always visits only the matching item. Items fill a chain from the
//! front. A tenth item turns the last slot into a link to another bucket.

use std::mem::take;
use std::ptr::{self, NonNull};

use crate::os::CACHE_LINE;
use crate::structures::address::{Address, pack_bytes, unpack_word};
use crate::structures::arena;

pub(crate) const BUCKET_CAPACITY: usize = 9;
const LINK_INDEX: usize = BUCKET_CAPACITY - 1;
const CHAINED: u8 = 0x80;

/// All zeros is an empty bucket.
#[repr(C, align(64))]
pub(crate) struct Bucket {
    /// Zero for a slot that holds no item.
    tags: [u8; BUCKET_CAPACITY],
    /// How many slots hold items, and the [`CHAINED`] bit.
    count: u8,
    /// The two bytes saved on each pointer make space for two more slots.
    addresses: [Address; BUCKET_CAPACITY],
}

const _: () = assert!(size_of::<Bucket>() == CACHE_LINE);

impl Bucket {
    const EMPTY: Self =
        Self { tags: [0; BUCKET_CAPACITY], count: 0, addresses: [[0; 6]; BUCKET_CAPACITY] };

    #[inline(always)]
    pub(crate) fn tag_of(hash: u64) -> u8 {
        ((hash >> 56) as u8).max(1)
    }

    /// Items in this bucket, excluding its overflow buckets.
    #[inline(always)]
    pub fn len(&self) -> usize {
        usize::from(self.count & !CHAINED)
    }

    pub fn tag(&self, slot_index: usize) -> u8 {
        self.tags[slot_index]
    }

    /// # Safety
    /// The slot holds an item or the link.
    #[inline(always)]
    pub unsafe fn address(&self, slot_index: usize) -> NonNull<u8> {
        assert!(slot_index < BUCKET_CAPACITY);
        // SAFETY: a slot has at least two bytes of the bucket before it, so the eight that end with
        // it can be read in one load. `set_address` stored an address that is not null.
        unsafe {
            let word =
                ptr::from_ref(self).byte_add(8 + slot_index * 6).cast::<u64>().read_unaligned();
            NonNull::new_unchecked(unpack_word(u64::from_le(word) >> 16))
        }
    }

    /// # Safety
    /// If the slot is or becomes the link, `address` is that of a bucket that this one owns.
    #[inline(always)]
    pub(crate) unsafe fn set_address(&mut self, slot_index: usize, address: NonNull<u8>) {
        self.addresses[slot_index] = pack_bytes(address);
    }

    #[inline(always)]
    pub fn addresses(&self) -> impl Iterator<Item = NonNull<u8>> {
        // SAFETY: the slots below `len` hold items.
        (0..self.len()).map(|slot_index| unsafe { self.address(slot_index) })
    }

    /// One bit for each slot whose tag is `tag`.
    #[inline(always)]
    pub(crate) fn match_tag(&self, tag: u8) -> u32 {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE2 is part of x86-64, and the bucket is aligned and longer than 16 bytes.
        let equal = unsafe {
            use std::arch::x86_64::*;
            let tags = _mm_load_si128(ptr::from_ref(self).cast());
            _mm_movemask_epi8(_mm_cmpeq_epi8(tags, _mm_set1_epi8(tag as i8))) as u32
        };
        #[cfg(not(target_arch = "x86_64"))]
        let equal = (0..BUCKET_CAPACITY)
            .fold(0, |bits, slot| bits | u32::from(self.tags[slot] == tag) << slot);
        equal & ((1 << BUCKET_CAPACITY) - 1)
    }

    #[inline(always)]
    fn next_ptr(&self) -> Option<NonNull<Self>> {
        // SAFETY: a chained bucket has its link there.
        (self.count & CHAINED != 0).then(|| unsafe { self.address(LINK_INDEX) }.cast())
    }

    #[inline(always)]
    pub fn next(&self) -> Option<&Self> {
        // SAFETY: a bucket owns the one that it links to.
        self.next_ptr().map(|next| unsafe { next.as_ref() })
    }

    #[inline(always)]
    pub(crate) fn next_mut(&mut self) -> Option<&mut Self> {
        // SAFETY: a bucket owns the one that it links to.
        self.next_ptr().map(|mut next| unsafe { next.as_mut() })
    }

    #[inline(always)]
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |bucket| bucket.next())
    }

    /// The bucket and slot of the item at `position` in the chain.
    #[inline(always)]
    pub(crate) fn locate(&self, mut position: usize) -> Option<(&Self, usize)> {
        let mut bucket = self;
        while position >= bucket.len() {
            position -= bucket.len();
            bucket = bucket.next()?;
        }
        Some((bucket, position))
    }

    #[inline(always)]
    pub(crate) fn locate_mut(&mut self, mut position: usize) -> (&mut Self, usize) {
        let mut bucket = self;
        while position >= bucket.len() {
            position -= bucket.len();
            bucket = bucket.next_mut().expect("the position is inside the chain");
        }
        (bucket, position)
    }

    /// Adds an item at the end of the chain, and returns its position.
    #[inline]
    pub fn push(&mut self, tag: u8, address: NonNull<u8>) -> usize {
        let (mut bucket, mut position) = (self, 0);
        while usize::from(bucket.count) >= BUCKET_CAPACITY {
            if bucket.next_ptr().is_none() {
                bucket.add_overflow_bucket();
            }
            position += LINK_INDEX;
            bucket = bucket.next_mut().expect("a full bucket is chained");
        }
        let slot_index = bucket.len();
        bucket.tags[slot_index] = tag;
        // SAFETY: the bucket is not chained.
        unsafe { bucket.set_address(slot_index, address) };
        bucket.count += 1;
        position + slot_index
    }

    fn add_overflow_bucket(&mut self) {
        let mut next = Self { count: 1, ..Self::EMPTY };
        next.tags[0] = take(&mut self.tags[LINK_INDEX]);
        next.addresses[0] = self.addresses[LINK_INDEX];
        let block = arena::allocate(size_of::<Self>());
        // SAFETY: a block is aligned to its size, and this bucket becomes its only owner.
        unsafe {
            block.cast().write(next);
            self.set_address(LINK_INDEX, block);
        }
        self.count = LINK_INDEX as u8 | CHAINED;
    }

    /// The number of overflow buckets in a chain of `len` items.
    #[inline(always)]
    pub(crate) fn overflow_count(len: usize) -> u32 {
        (len.saturating_sub(2) / LINK_INDEX) as u32
    }

    /// Removes the item at `position`, and returns its address and the remaining length of the
    /// chain. The last item fills the hole.
    #[inline]
    pub fn remove(&mut self, position: usize) -> (NonNull<u8>, usize) {
        let mut last = &mut *self;
        let mut last_position = 0;
        while last.next().is_some_and(|next| next.count != 2) {
            last_position += LINK_INDEX;
            last = last.next_mut().expect("the bucket is chained");
        }
        // The last item is in `last`, or else in a bucket of two after it, which is now freed.
        let (tag, address) = if let Some(next) = last.next_ptr() {
            // SAFETY: `last` owns the block, and its link is overwritten below.
            let next = unsafe {
                let bucket = next.read();
                arena::free(next.cast(), size_of::<Self>());
                bucket
            };
            last.tags[LINK_INDEX] = next.tags[0];
            last.addresses[LINK_INDEX] = next.addresses[0];
            last.count = BUCKET_CAPACITY as u8;
            // SAFETY: `next` had a count of 2.
            (next.tags[1], unsafe { next.address(1) })
        } else {
            last.count = last.count.checked_sub(1).expect("the chain is not empty");
            let slot_index = last.len();
            // SAFETY: the slot held the last item.
            (take(&mut last.tags[slot_index]), unsafe { last.address(slot_index) })
        };
        let remaining = last_position + last.len();
        if position == remaining {
            return (address, remaining);
        }
        let (bucket, slot_index) = self.locate_mut(position);
        bucket.tags[slot_index] = tag;
        // SAFETY: `locate_mut` returns a slot that holds an item.
        unsafe {
            let removed = bucket.address(slot_index);
            bucket.set_address(slot_index, address);
            (removed, remaining)
        }
    }

    /// Empties the chain into `visit`.
    #[inline]
    pub fn drain(&mut self, mut visit: impl FnMut(NonNull<u8>)) {
        // Writing to an untouched page of a new table would make it resident unnecessarily.
        if self.count == 0 {
            return;
        }
        let mut bucket = std::mem::replace(self, Self::EMPTY);
        loop {
            bucket.addresses().for_each(&mut visit);
            let Some(next) = bucket.next_ptr() else { return };
            // SAFETY: the only link to the block is overwritten here.
            unsafe {
                bucket = next.read();
                arena::free(next.cast(), size_of::<Self>());
            }
        }
    }

    /// Moves the next bucket of the chain out of a sparse page.
    pub(crate) fn defrag_next(&mut self) {
        if let Some(next) = self.next_ptr() {
            // SAFETY: this bucket holds the only link to the block.
            unsafe {
                self.set_address(LINK_INDEX, arena::relocate(next.cast(), size_of::<Self>()))
            };
        }
    }
}
