//! A count of the memory in clients' buffers, which `maxmemory` leaves out.
//!
//! A buffer grows in the middle of a command, and the next command may already evict. So the count
//! is kept by the buffers' allocator, where it is always current and costs a command nothing. Like
//! the heap's count, of which it is a part, it is per thread.

#![allow(unsafe_code)]

use std::alloc::{AllocError, Allocator, Global, Layout, handle_alloc_error};
use std::cell::Cell;
use std::ptr::NonNull;

use super::heap;

thread_local! {
    static USED_BYTES: Cell<usize> = const { Cell::new(0) };
}

/// Bytes in every [`Buffer`] and [`TrackedBytes`] of this thread.
#[inline]
pub fn used_bytes() -> usize {
    USED_BYTES.get()
}

/// Sets this thread's count, and returns the previous one.
pub(crate) fn replace_used_bytes(bytes: usize) -> usize {
    USED_BYTES.replace(bytes)
}

#[inline]
fn record_resize(old_size: usize, new_size: usize) {
    USED_BYTES.set(USED_BYTES.get().wrapping_add(new_size).wrapping_sub(old_size));
}

#[inline]
fn record_buffer_resize(old_size: usize, new_size: usize) {
    heap::charge_global_bytes(new_size as isize - old_size as isize);
    record_resize(old_size, new_size);
}

/// A vector whose capacity counts as client memory.
pub type Buffer<T = u8> = Vec<T, BufferAllocator>;

#[inline]
pub(crate) fn new_buffer<T>() -> Buffer<T> {
    Vec::new_in(BufferAllocator)
}

/// A buffer of `len` zeros. A large one is not resident until it is written.
pub(crate) fn new_zeroed_buffer(len: usize) -> Buffer {
    if len == 0 {
        return new_buffer();
    }
    let layout = Layout::array::<u8>(len).expect("a buffer is smaller than the address space");
    let block =
        BufferAllocator.allocate_zeroed(layout).unwrap_or_else(|_| handle_alloc_error(layout));
    // SAFETY: the block came from this allocator with the layout of `len` bytes, all initialized.
    unsafe { Vec::from_raw_parts_in(block.cast().as_ptr(), len, len, BufferAllocator) }
}

#[derive(Clone, Copy)]
pub struct BufferAllocator;

// SAFETY: every call goes to the global allocator unchanged.
unsafe impl Allocator for BufferAllocator {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        Global.allocate(layout).inspect(|_| record_buffer_resize(0, layout.size()))
    }

    fn allocate_zeroed(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        Global.allocate_zeroed(layout).inspect(|_| record_buffer_resize(0, layout.size()))
    }

    unsafe fn grow(
        &self,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        // SAFETY: the caller's guarantees are passed on.
        unsafe { Global.grow(block, old, new) }
            .inspect(|_| record_buffer_resize(old.size(), new.size()))
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        record_buffer_resize(layout.size(), 0);
        // SAFETY: the caller's guarantees are passed on.
        unsafe { Global.deallocate(block, layout) }
    }
}

/// Counts bytes that another allocator provided as client memory, until it is dropped.
#[derive(Default)]
pub(crate) struct TrackedBytes(Cell<usize>);

impl TrackedBytes {
    #[inline]
    pub(crate) fn set_bytes(&self, bytes: usize) {
        record_resize(self.0.replace(bytes), bytes);
    }

    /// Adds the heap memory that `action` allocates and subtracts what it frees, for collections
    /// that take no allocator. Returns the growth. `action` must not resize a [`Buffer`].
    pub(crate) fn track_allocations(&self, action: impl FnOnce()) -> usize {
        let before = heap::used_bytes();
        action();
        let after = heap::used_bytes();
        self.set_bytes((self.0.get() + after).saturating_sub(before));
        after.saturating_sub(before)
    }
}

impl Drop for TrackedBytes {
    #[inline]
    fn drop(&mut self) {
        self.set_bytes(0);
    }
}
