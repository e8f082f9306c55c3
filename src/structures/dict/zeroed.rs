//! Zero-initialized arrays that are allocated in bounded time, whatever their size.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;

use crate::os::pages::{self, MAP_GRANULARITY};
use crate::structures::arena;

/// Clearing this much takes some tens of microseconds. Larger arrays are left to the kernel, which
/// clears each page when it is first touched.
const MAX_EAGER_ZERO_BYTES: usize = 256 << 10;

/// # Safety
/// All zeros is a value of the type, which needs no dropping and is aligned to at most 64.
pub(crate) unsafe trait Zeroable {}

// SAFETY: it is an integer.
unsafe impl Zeroable for u64 {}
// SAFETY: it is only bytes.
unsafe impl Zeroable for super::bucket::Bucket {}

pub(crate) struct ZeroedArray<T: Zeroable> {
    start: NonNull<T>,
    len: usize,
}

impl<T: Zeroable> ZeroedArray<T> {
    pub fn new(len: usize) -> Self {
        let size = len.checked_mul(size_of::<T>()).expect("a table fits in memory");
        if size > MAX_EAGER_ZERO_BYTES {
            return Self { start: pages::map(size).cast(), len };
        }
        let start = arena::allocate(size);
        // SAFETY: the block is `size` bytes long.
        unsafe { start.write_bytes(0, size) };
        Self { start: start.cast(), len }
    }

    pub fn memory_usage(&self) -> usize {
        self.len * size_of::<T>()
    }

    #[inline]
    pub(crate) fn is_mapped(&self) -> bool {
        self.memory_usage() > MAX_EAGER_ZERO_BYTES
    }

    /// Marks the first `len` elements as unused. Called for each `len` in turn, it returns the
    /// memory to the OS incrementally, so that dropping the array is cheap.
    #[inline]
    pub(crate) fn discard_before(&mut self, len: usize) {
        let end = len * size_of::<T>();
        if end.is_multiple_of(MAP_GRANULARITY) && self.is_mapped() {
            assert!((1..=self.len).contains(&len));
            // SAFETY: the range is aligned and inside the mapping, and zeros are valid values.
            unsafe {
                pages::discard(self.start.cast::<u8>().add(end - MAP_GRANULARITY), MAP_GRANULARITY)
            };
        }
    }

    /// Moves a small array out of a sparse page.
    pub fn defrag_step(&mut self) {
        if !self.is_mapped() {
            // SAFETY: the block has this size, and the array owns it.
            self.start = unsafe { arena::relocate(self.start.cast(), self.memory_usage()).cast() };
        }
    }
}

impl<T: Zeroable> Drop for ZeroedArray<T> {
    fn drop(&mut self) {
        let (start, size) = (self.start.cast(), self.memory_usage());
        // SAFETY: `new` chose where the memory came from by the same test.
        unsafe {
            if size > MAX_EAGER_ZERO_BYTES {
                pages::unmap(start, size)
            } else {
                arena::free(start, size)
            }
        }
    }
}

impl<T: Zeroable> Deref for ZeroedArray<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the memory is aligned, owned, and started as valid values.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Zeroable> DerefMut for ZeroedArray<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}
