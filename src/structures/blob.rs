//! A growable byte buffer in the arena.
//!
//! ```text
//! [ address: 6 | capacity: 2 | length: 4 ] ──> [ bytes in use | unused ]
//! ```
//!
//! It is a `Vec<u8>` of half the size and with no alignment. It grows by the arena's size classes
//! instead of doubling, so a million small ones waste little, and it can be moved out of a sparse
//! page. Ziplists, intsets and raw strings are safe code on top of it.

#![allow(unsafe_code)]

use std::fmt;
use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::NonNull;
use std::slice;

use super::address::{ADDRESS_BITS, pack_word, unpack_word};
use super::arena;
use crate::os::pages::{self, MAP_GRANULARITY};
use crate::os::{process, store_bytes};

/// A capacity is a number of this many bits, shifted left by the number in the bits above them.
const CAPACITY_BITS: u32 = 11;

/// The heap is likely to reuse a smaller block, so its pages are left resident.
const MIN_DISCARD_BYTES: usize = 8 << 20;

#[repr(C, packed)]
pub struct Blob {
    /// The address of the arena block and, above it, its size: zero if there is no block.
    block: u64,
    len: u32,
    /// Blocks belong to one thread.
    owned: PhantomData<NonNull<u8>>,
}

const _: () = assert!(size_of::<Blob>() == 12);

impl Blob {
    /// Callers reject input that would grow a blob past this length.
    pub(crate) const MAX_LEN: usize = u32::MAX as usize;

    /// The number of bytes that [`Self::populate_spare_capacity`] makes resident.
    pub(crate) const POPULATE_LEN: usize = MAP_GRANULARITY;

    pub const fn new() -> Self {
        Self { block: 1, len: 0, owned: PhantomData }
    }

    #[inline]
    pub fn with_capacity(capacity: usize) -> Self {
        let mut blob = Self::new();
        blob.set_capacity(capacity);
        blob
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        let code = (self.block >> ADDRESS_BITS) as usize;
        (code % (1 << CAPACITY_BITS)) << (code >> CAPACITY_BITS)
    }

    #[inline(always)]
    fn data_ptr(&self) -> NonNull<u8> {
        // SAFETY: the address is 1, or else one that `set_block` was given.
        unsafe { NonNull::new_unchecked(unpack_word(self.block)) }
    }

    #[inline(always)]
    fn set_block(&mut self, start: NonNull<u8>, capacity: usize) {
        let shift = capacity_shift(capacity);
        let code = (shift as usize) << CAPACITY_BITS | capacity >> shift;
        self.block = (code as u64) << ADDRESS_BITS | pack_word(start);
    }

    /// The bytes allocated, excluding the struct itself.
    pub fn memory_usage(&self) -> usize {
        self.capacity()
    }

    /// Reserves capacity for `additional` more bytes.
    #[inline]
    pub(crate) fn reserve(&mut self, additional: usize) {
        let required = self.len() + additional;
        if required > self.capacity() {
            self.grow(required);
        }
    }

    fn grow(&mut self, required: usize) {
        self.set_capacity(self.get_grown_capacity(required));
    }

    /// The capacity to request once `required` exceeds the current one.
    pub(crate) fn get_grown_capacity(&self, required: usize) -> usize {
        // The arena's size classes grow geometrically, which keeps repeated growth linear. Above
        // the largest class, the growth factor is applied here.
        let amortized = if required > 64 << 10 { self.capacity() + self.capacity() / 2 } else { 0 };
        required.max(amortized.min(Self::MAX_LEN))
    }

    /// Makes the next pages of a large blob resident with one system call instead of a fault each.
    #[inline]
    pub(crate) fn populate_spare_capacity(&self) {
        if self.capacity() >= MIN_DISCARD_BYTES {
            let end = self.data_ptr().addr().get() + self.len();
            let start = self.len() + (end.next_multiple_of(process::get_page_size()) - end);
            if start + Self::POPULATE_LEN <= self.capacity() {
                // SAFETY: `start` is inside the block.
                pages::populate(unsafe { self.data_ptr().add(start) }, Self::POPULATE_LEN);
            }
        }
    }

    pub fn shrink_to_fit(&mut self) {
        self.set_capacity(self.len());
    }

    #[inline]
    fn set_capacity(&mut self, requested: usize) {
        assert!(self.len() <= requested && requested <= Self::MAX_LEN);
        let size = if requested == 0 { 0 } else { arena::block_size(requested) };
        let low_bits = (1 << capacity_shift(size)) - 1;
        let (old, new) = (self.capacity(), (size + low_bits) & !low_bits);
        // SAFETY: a non-zero capacity is the size of the block at `data_ptr`, and `len` fits in
        // both.
        let start = unsafe {
            match (old, new) {
                (0, 0) => return,
                (0, _) => arena::allocate(new),
                (_, 0) => {
                    arena::free(self.data_ptr(), old);
                    NonNull::dangling()
                }
                _ => arena::resize(self.data_ptr(), old, new, self.len()),
            }
        };
        self.set_block(start, new);
    }

    #[inline]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        // SAFETY: capacity has been reserved past `len`, and `bytes` cannot borrow from `self`.
        unsafe {
            store_bytes(bytes, self.data_ptr().add(self.len()).as_ptr());
        }
        self.len += bytes.len() as u32;
    }

    /// Appends up to `max_len` bytes from `source` without initializing their space first. The same
    /// system call reads further bytes into `rest`. Returns the total number read.
    pub fn read_from(
        &mut self,
        source: BorrowedFd<'_>,
        max_len: usize,
        rest: &mut [u8],
    ) -> io::Result<usize> {
        self.reserve(max_len);
        assert!(self.len() + max_len <= Self::MAX_LEN);
        let end = self.data_ptr().as_ptr().wrapping_add(self.len());
        let vectors = [
            libc::iovec { iov_base: end.cast(), iov_len: max_len },
            libc::iovec { iov_base: rest.as_mut_ptr().cast(), iov_len: rest.len() },
        ];
        // SAFETY: both ranges are writable and exclusively borrowed: the first was just reserved.
        let result = unsafe { libc::readv(source.as_raw_fd(), vectors.as_ptr(), 2) };
        let total_len = usize::try_from(result).map_err(|_| io::Error::last_os_error())?;
        // `readv` fills the first range before the second, so these bytes are initialized.
        self.len += total_len.min(max_len) as u32;
        Ok(total_len)
    }

    /// Replaces `range` by `new_len` bytes of unspecified content, and returns them to be filled.
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8] {
        let (old_total, old_len) = (self.len(), self[range.clone()].len());
        let total = old_total - old_len + new_len;
        if total > old_total {
            self.resize(total, 0);
        }
        if total != old_total && range.end < old_total {
            self.copy_within(range.end..old_total, range.start + new_len);
        }
        self.truncate(total);
        &mut self[range.start..range.start + new_len]
    }

    #[inline]
    pub fn resize(&mut self, len: usize, fill: u8) {
        let Some(additional @ 1..) = len.checked_sub(self.len()) else { return self.truncate(len) };
        self.reserve(additional);
        // SAFETY: there is capacity for `additional` bytes past `len`.
        unsafe { self.data_ptr().add(self.len()).write_bytes(fill, additional) };
        self.len = len as u32;
    }

    /// Shortens the blob to `len`. Once it is under half full, the unused capacity is freed.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        if len >= self.len() {
            return;
        }
        self.len = len as u32;
        if self.capacity() > 2 * len + 64 {
            self.shrink_to_fit();
        }
    }

    /// Replaces the content with `bytes`, reusing the block if at most an eighth would be unused.
    #[inline]
    pub fn assign(&mut self, bytes: &[u8]) {
        self.len = 0;
        if !(bytes.len()..=bytes.len() + bytes.len() / 8).contains(&self.capacity()) {
            self.set_capacity(bytes.len());
        }
        self.extend_from_slice(bytes);
    }

    /// Returns a large blob's pages to the OS from its end, one page for each unit of `budget`.
    /// Returns whether the rest is cheap to drop. The content is lost.
    pub fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        if self.capacity() < MIN_DISCARD_BYTES {
            return true;
        }
        let first = self.data_ptr().align_offset(MAP_GRANULARITY);
        let unit_count = self.len().saturating_sub(first) / MAP_GRANULARITY;
        let retained_units = unit_count.saturating_sub(budget.div_ceil(MAP_GRANULARITY / 4096));
        // SAFETY: the range is aligned and inside the block, and `len` no longer covers it.
        unsafe {
            pages::discard(
                self.data_ptr().add(first + retained_units * MAP_GRANULARITY),
                (unit_count - retained_units) * MAP_GRANULARITY,
            )
        };
        self.len = self.len.min((first + retained_units * MAP_GRANULARITY) as u32);
        *budget = budget.saturating_sub((unit_count - retained_units) * (MAP_GRANULARITY / 4096));
        retained_units == 0
    }

    /// Moves the bytes out of a sparse page.
    pub fn defrag_step(&mut self) {
        if self.capacity() > 0 {
            // SAFETY: `capacity` is the size of the block at `data_ptr`, and only `self` points to
            // it.
            let start = unsafe { arena::relocate(self.data_ptr(), self.capacity()) };
            self.set_block(start, self.capacity());
        }
    }
}

/// The number of low bits of `capacity` that its encoding omits.
#[inline(always)]
fn capacity_shift(capacity: usize) -> u32 {
    (capacity >> CAPACITY_BITS).bit_width()
}

impl Drop for Blob {
    #[inline]
    fn drop(&mut self) {
        self.len = 0;
        self.set_capacity(0);
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the first `len` bytes of the block have been written.
        unsafe { slice::from_raw_parts(self.data_ptr().as_ptr(), self.len as usize) }
    }
}

impl DerefMut for Blob {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the block has no other owner.
        unsafe { slice::from_raw_parts_mut(self.data_ptr().as_ptr(), self.len as usize) }
    }
}

impl From<&[u8]> for Blob {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        let mut blob = Self::with_capacity(bytes.len());
        blob.extend_from_slice(bytes);
        blob
    }
}

impl Default for Blob {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for Blob {
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Blob {}

impl fmt::Debug for Blob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "b\"{}\"", self.escape_ascii())
    }
}
