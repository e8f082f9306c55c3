//! Runtime dispatch to the widest SIMD instructions that this CPU supports.
//!
//! The binary is built for every x86-64 processor, so ordinary code gets 16-byte vectors and no
//! instruction that counts bits. Work passed through here is compiled several times over, and the
//! best copy is chosen as it runs. On arm64 the ordinary code is already the best.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};

static WIDE_SIMD_ENABLED: AtomicBool = AtomicBool::new(true);

/// Enables or disables the AVX versions, so that tests can compare them with the baseline.
pub(crate) fn set_wide_simd_enabled(enabled: bool) {
    WIDE_SIMD_ENABLED.store(enabled, Ordering::Relaxed);
}

/// Runs `work`. Only code that is inlined into it is widened, so mark it `#[inline(always)]`.
#[inline(always)]
pub(crate) fn with_wide_simd<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if WIDE_SIMD_ENABLED.load(Ordering::Relaxed) {
        use std::arch::is_x86_feature_detected as has;

        #[target_feature(enable = "avx512bw,avx512vl,avx512vpopcntdq,popcnt")]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }

        #[target_feature(enable = "avx2,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }

        if has!("avx512vpopcntdq") && has!("avx512bw") && has!("avx512vl") && has!("popcnt") {
            // SAFETY: the processor has the features that the function was compiled for.
            return unsafe { with_avx512(work) };
        }
        if has!("avx2") && has!("popcnt") {
            // SAFETY: as above.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}
