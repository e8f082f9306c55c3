//! Memory straight from the kernel.
//!
//! A new mapping reads as zeros and costs nothing until a page of it is written, so getting a huge
//! table takes no longer than getting a small one.

#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::{self, NonNull};

use super::{heap, process};

/// A multiple of the page size of every supported platform.
pub(crate) const MAP_GRANULARITY: usize = 64 << 10;

/// Maps `size` zero bytes that are not counted as used memory.
pub(crate) fn map_uncounted(size: usize) -> NonNull<u8> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: an anonymous mapping at an address of the kernel's choice overlaps nothing.
    let start = unsafe { libc::mmap(ptr::null_mut(), size, protection, flags, -1, 0) };
    match NonNull::new(start.cast()) {
        Some(mapping) if start != libc::MAP_FAILED => mapping,
        _ => handle_alloc_error(Layout::array::<u8>(size).unwrap_or(Layout::new::<u8>())),
    }
}

/// Gives the system back the whole pages within a range. The addresses stay valid.
///
/// # Safety
/// The caller owns the range, and does not mind whether it afterwards holds zeros or what it held
/// before.
pub(crate) unsafe fn discard(start: NonNull<u8>, size: usize) {
    let page = process::get_page_size();
    let skipped = start.align_offset(page);
    let start = start.as_ptr().wrapping_add(skipped);
    let size = size.saturating_sub(skipped) / page * page;
    let advice = if cfg!(target_os = "linux") { libc::MADV_DONTNEED } else { libc::MADV_FREE };
    // SAFETY: guaranteed by the caller. A failure only leaves the pages resident.
    unsafe { libc::madvise(start.cast(), size, advice) };
}

/// Makes pages resident in one system call, where touching them would take a fault for each.
pub(crate) fn populate(start: NonNull<u8>, size: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: this advice changes no byte. Where it fails, the pages fault in as usual.
    unsafe {
        libc::madvise(start.as_ptr().cast(), size, libc::MADV_POPULATE_WRITE);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (start, size);
}

/// Maps `size` zero bytes and counts them as used memory.
pub fn map(size: usize) -> NonNull<u8> {
    heap::adjust_used_bytes(size as isize);
    map_uncounted(size)
}

/// # Safety
/// `start` and `size` are those of one call of [`map`], and the memory is not used again.
pub(crate) unsafe fn unmap(start: NonNull<u8>, size: usize) {
    heap::adjust_used_bytes(-(size as isize));
    // SAFETY: guaranteed by the caller.
    unsafe { unmap_uncounted(start, size) };
}

/// # Safety
/// `start` and `size` are those of one mapping, and the memory is not used again.
pub(crate) unsafe fn unmap_uncounted(start: NonNull<u8>, size: usize) {
    // SAFETY: guaranteed by the caller.
    unsafe { libc::munmap(start.as_ptr().cast(), size) };
}
