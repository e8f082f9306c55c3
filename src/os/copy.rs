//! Copying where `memcpy` is not the quickest way: a few bytes, or a great many.

#![allow(unsafe_code)]

#[inline(always)]
pub(crate) fn copy_slice(bytes: &[u8], to: &mut [u8]) {
    assert!(bytes.len() == to.len());
    // SAFETY: the lengths are equal, and an exclusive borrow overlaps nothing.
    unsafe { copy_bytes(bytes, to.as_mut_ptr()) }
}

/// # Safety
/// `to` is valid for `bytes.len()` writes, and does not overlap `bytes`.
#[inline(always)]
pub(crate) unsafe fn copy_bytes(bytes: &[u8], to: *mut u8) {
    let from = bytes.as_ptr();
    let len = bytes.len();
    // SAFETY: every copy stays within `len` bytes of both starts. Two that overlap in the middle
    // cover any length from their size to twice that.
    unsafe {
        let copy_head_and_tail = |size: usize| {
            to.copy_from_nonoverlapping(from, size);
            to.add(len - size).copy_from_nonoverlapping(from.add(len - size), size);
        };
        match len {
            33.. => to.copy_from_nonoverlapping(from, len),
            16.. => copy_head_and_tail(16),
            8.. => copy_head_and_tail(8),
            4.. => copy_head_and_tail(4),
            2.. => copy_head_and_tail(2),
            1 => copy_head_and_tail(1),
            0 => {}
        }
    }
}

/// [`copy_bytes`], for data that will not be read soon. A long copy uses non-temporal stores, which
/// neither load the destination into the cache nor evict other lines.
///
/// # Safety
/// As for [`copy_bytes`].
#[inline(always)]
pub(crate) unsafe fn store_bytes(bytes: &[u8], to: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() >= 512 << 10 {
        // SAFETY: guaranteed by the caller.
        return unsafe { copy_non_temporal(bytes, to) };
    }
    // SAFETY: guaranteed by the caller.
    unsafe { copy_bytes(bytes, to) }
}

#[cfg(target_arch = "x86_64")]
#[inline(never)]
unsafe fn copy_non_temporal(bytes: &[u8], to: *mut u8) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    let (head, rest) = bytes.split_at(to.align_offset(size_of::<__m128i>()));
    let (vectors, tail) = rest.as_chunks::<{ size_of::<__m128i>() }>();
    // SAFETY: the three parts cover the destination exactly, the middle one is aligned, and the
    // fence precedes any other access to the non-temporal stores' destination.
    unsafe {
        let middle = to.add(head.len()).cast::<__m128i>();
        for (index, vector) in vectors.iter().enumerate() {
            _mm_stream_si128(middle.add(index), _mm_loadu_si128(vector.as_ptr().cast()));
        }
        _mm_sfence();
        copy_bytes(head, to);
        copy_bytes(tail, middle.add(vectors.len()).cast());
    }
}
