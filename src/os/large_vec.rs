//! Growing and freeing a long vector without a stall.
//!
//! Reallocating 100 MB is one long copy. Freeing it is quick, but the allocator later returns all its
//! pages to the kernel in one system call, which takes about as long.

#![allow(unsafe_code)]

use std::alloc::{Layout, dealloc};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::budget::{BYTES_PER_COST_UNIT, Budget};
use super::pages::{self, MAP_GRANULARITY};

/// A vector up to this size is copied in one step.
const MAX_COPY_BYTES: usize = 128 << 10;

/// This much of a vector is left for the allocator to return to the kernel.
const MAX_FREE_BYTES: usize = 2 << 20;

/// Discarding this many bytes takes about as long as freeing one block.
const BYTES_PER_BLOCK: usize = 512;

/// Discards the pages of about `block_count` blocks before offset `used_bytes`, and returns the
/// number of bytes that are still resident.
///
/// # Safety
/// The caller owns `used_bytes` at `start`, and does not read those past the result again.
unsafe fn discard_tail(start: NonNull<u8>, used_bytes: usize, block_count: &mut usize) -> usize {
    let max_bytes = block_count.saturating_mul(BYTES_PER_BLOCK).max(MAP_GRANULARITY);
    // Ending each range at a page boundary leaves no resident page between two of them.
    let address = start.addr().get();
    let kept_end = (address + used_bytes.saturating_sub(max_bytes)) / MAP_GRANULARITY;
    let kept_bytes = (kept_end * MAP_GRANULARITY).saturating_sub(address);
    // SAFETY: guaranteed by the caller.
    unsafe { pages::discard(start.add(kept_bytes), used_bytes - kept_bytes) };
    *block_count = block_count.saturating_sub((used_bytes - kept_bytes) / BYTES_PER_BLOCK);
    kept_bytes
}

/// The `free_incrementally` of a vector: removes items from its end and discards their pages.
/// Returns whether the rest is cheap to drop.
#[inline]
pub fn free_vec_incrementally<T: Copy>(items: &mut Vec<T>, block_count: &mut usize) -> bool {
    let used_bytes = size_of_val(items.as_slice());
    if used_bytes <= MAX_FREE_BYTES {
        return true;
    }
    let start = NonNull::from_mut(items.as_mut_slice()).cast();
    // SAFETY: the vector owns the bytes, and is truncated to those that remain.
    let kept_bytes = unsafe { discard_tail(start, used_bytes, block_count) };
    items.truncate(kept_bytes / size_of::<T>());
    false
}

/// The allocation of a dropped vector. It has no item type, so it can outlive what the items borrow.
struct UnusedAllocation {
    start: NonNull<u8>,
    layout: Layout,
    used_bytes: usize,
}

impl UnusedAllocation {
    /// `items` has a nonzero size in bytes.
    fn from_vec<T: Copy>(items: Vec<T>) -> Self {
        let mut items = ManuallyDrop::new(items);
        Self {
            used_bytes: size_of_val(items.as_slice()),
            layout: Layout::array::<T>(items.capacity()).expect("the vector has this layout"),
            start: NonNull::new(items.as_mut_ptr().cast()).expect("a vector is not null"),
        }
    }

    fn free_incrementally(&mut self, block_count: &mut usize) -> bool {
        // SAFETY: `self` owns the bytes, and never reads them.
        self.used_bytes = unsafe { discard_tail(self.start, self.used_bytes, block_count) };
        self.used_bytes <= MAX_FREE_BYTES
    }
}

impl Drop for UnusedAllocation {
    fn drop(&mut self) {
        // SAFETY: a vector allocated the block with this layout, and has been forgotten.
        unsafe { dealloc(self.start.as_ptr(), self.layout) };
    }
}

/// A vector that goes to the lazy free queue if it is long when it is dropped. Unlike those of
/// [`Budget::wrap_temporary`], its items may borrow.
pub struct TemporaryVec<'a, T: Copy> {
    items: Vec<T>,
    budget: &'a Budget,
}

impl<'a, T: Copy> TemporaryVec<'a, T> {
    #[inline]
    pub fn with_capacity(capacity: usize, budget: &'a Budget) -> Self {
        Self { items: Vec::with_capacity(capacity), budget }
    }

    /// Ensures that pushing `additional` items does not reallocate a long vector.
    #[inline]
    pub async fn reserve_in_steps(&mut self, additional: usize) {
        let len = self.len();
        if self.capacity() - len >= additional || size_of::<T>() * len <= MAX_COPY_BYTES {
            return;
        }
        let mut grown = Self::with_capacity(2 * len + additional, self.budget);
        for chunk in self.chunks(MAX_COPY_BYTES.div_ceil(size_of::<T>())) {
            grown.extend_from_slice(chunk);
            self.budget.checkpoint(size_of_val(chunk) / BYTES_PER_COST_UNIT).await;
        }
        *self = grown;
    }
}

impl<T: Copy> Deref for TemporaryVec<'_, T> {
    type Target = Vec<T>;

    #[inline(always)]
    fn deref(&self) -> &Vec<T> {
        &self.items
    }
}

impl<T: Copy> DerefMut for TemporaryVec<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.items
    }
}

impl<T: Copy> Drop for TemporaryVec<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if size_of_val(self.as_slice()) > MAX_FREE_BYTES {
            let allocation = UnusedAllocation::from_vec(std::mem::take(&mut self.items));
            drop(self.budget.wrap_temporary(allocation, UnusedAllocation::free_incrementally));
        }
    }
}
