//! The general-purpose allocator, and a count of the bytes allocated.
//!
//! The count is per thread, which makes it a plain addition where a shared one would be an atomic
//! operation. It stays true as long as memory is freed by the thread that allocated it.
//!
//! The `kuai` program makes [`Allocator`] its global allocator, which counts everything. Another
//! program may not, so the data's larger parts name [`Allocator`] themselves or hold a [`Charge`].

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::LazyLock;

#[cfg(not(feature = "memcheck"))]
use mimalloc::MiMalloc as Inner;
#[cfg(feature = "memcheck")]
use std::alloc::System as Inner;

thread_local! {
    static USED_BYTES: Cell<isize> = const { Cell::new(0) };
    static ALLOCATION_COUNT: Cell<u64> = const { Cell::new(0) };
}

/// Bytes that this thread holds, mapped tables included.
pub fn used_bytes() -> usize {
    USED_BYTES.get().max(0) as usize
}

/// How often this thread has allocated.
pub fn allocation_count() -> u64 {
    ALLOCATION_COUNT.get()
}

/// Returns freed memory to the system: all of it if `all`, else what has been unused for a short
/// time. The allocator does the latter during calls, so only an idle server needs this.
pub fn trim(all: bool) {
    mimalloc::collect(all);
}

/// Has the C allocator return every large block to the system when it is freed. By default glibc
/// keeps them after the first, which would leave megabytes of the compressor's tables resident.
pub(crate) fn fix_mmap_threshold() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes no pointer, and setting this parameter is always valid.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

#[inline]
pub(crate) fn adjust_used_bytes(bytes: isize) {
    USED_BYTES.set(USED_BYTES.get().wrapping_add(bytes));
}

/// Resets this thread's count and returns it, for another thread to add to its own.
pub(crate) fn take_used_bytes() -> isize {
    USED_BYTES.replace(0)
}

/// Runs `action`, and leaves what it allocates out of this thread's count.
pub(crate) fn run_uncounted(action: impl FnOnce()) {
    let used_bytes = USED_BYTES.get();
    action();
    USED_BYTES.set(used_bytes);
}

#[inline]
fn record_allocation(bytes: isize) {
    adjust_used_bytes(bytes);
    ALLOCATION_COUNT.set(ALLOCATION_COUNT.get() + 1);
}

/// The same allocator without the count, for memory that `maxmemory` does not cover.
pub(crate) static UNCOUNTED: Inner = Inner;

/// Whether [`Allocator`] is the global allocator.
pub(crate) fn is_global_allocator() -> bool {
    static IS_GLOBAL: LazyLock<bool> = LazyLock::new(|| {
        let count_before = allocation_count();
        std::hint::black_box(Box::new(0_u8));
        allocation_count() != count_before
    });
    *IS_GLOBAL
}

/// Counts bytes that came from the global allocator, unless that allocator has counted them. The
/// owner passes the same total, negated, when it frees them.
#[inline]
pub(crate) fn charge_global_bytes(bytes: isize) {
    if !is_global_allocator() {
        adjust_used_bytes(bytes);
    }
}

/// A field of a `T` that lives in a `Box` or a `Vec`. It has no size, and charges that of `T` while
/// it exists: see [`charge_global_bytes`].
pub(crate) struct Charge<T>(PhantomData<fn() -> T>);

impl<T> Default for Charge<T> {
    #[inline]
    fn default() -> Self {
        charge_global_bytes(size_of::<T>() as isize);
        Self(PhantomData)
    }
}

impl<T> Clone for Charge<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<T> Drop for Charge<T> {
    #[inline]
    fn drop(&mut self) {
        charge_global_bytes(-(size_of::<T>() as isize));
    }
}

/// mimalloc, with the count that `used_memory` reports. As a program's `#[global_allocator]`, it
/// makes that figure cover everything that a server allocates.
pub struct Allocator;

// SAFETY: every call goes to the inner allocator unchanged.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record_allocation(layout.size() as isize);
        // SAFETY: the caller's guarantees are passed on.
        unsafe { Inner.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record_allocation(layout.size() as isize);
        // SAFETY: the caller's guarantees are passed on.
        unsafe { Inner.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        record_allocation(size as isize - layout.size() as isize);
        // SAFETY: the caller's guarantees are passed on.
        unsafe { Inner.realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        adjust_used_bytes(-(layout.size() as isize));
        // SAFETY: the caller's guarantees are passed on.
        unsafe { Inner.dealloc(block, layout) }
    }
}
