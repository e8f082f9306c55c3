//! Software prefetching.
//!
//! A load that misses every cache stalls for about 100 ns, in which a whole GET could run. The CPU
//! can have a dozen such misses in flight, so prefetching the data of many commands before running
//! them costs one stall instead of many.

#![allow(unsafe_code)]

pub(crate) const CACHE_LINE: usize = 64;

/// Past this, the processor's own prefetcher has noticed a sequential read.
const MAX_PREFETCH_LINES: usize = 8;

/// Starts loading the cache line at `address`. Any address is allowed: a hint never faults.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and the instruction does not dereference its operand.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the instruction does not dereference its operand and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Starts loading both ends of a small struct.
#[inline(always)]
pub(crate) fn prefetch_struct<T>(value: &T) {
    prefetch(value);
    prefetch(std::ptr::from_ref(value).wrapping_add(1).wrapping_byte_sub(1));
}

/// Starts loading the first and the last cache line of `bytes`.
#[inline(always)]
pub(crate) fn prefetch_ends(bytes: &[u8]) {
    prefetch(bytes.as_ptr());
    prefetch(bytes.as_ptr_range().end.wrapping_sub(1));
}

/// Starts loading the first few cache lines of `bytes`, and the last.
///
/// These are real loads whose results nothing waits for. A batch of values is hundreds of lines, and
/// of so many hints some processors (AMD's Zen 4) drop most.
#[inline(always)]
pub(crate) fn prefetch_bytes(bytes: &[u8]) {
    // SAFETY: a reference may be read.
    let load = |byte: &u8| _ = unsafe { std::ptr::read_volatile(byte) };
    let Some(last) = bytes.last() else { return };
    for offset in (0..MAX_PREFETCH_LINES).map(|line| line * CACHE_LINE) {
        let Some(byte) = bytes.get(offset) else { break };
        load(byte);
    }
    load(last);
}
