//! Hashing of an element to a register. The hash function and its seed are part of the format:
//! HyperLogLogs built with different ones could not be merged.

use super::{INDEX_BITS, PATTERN_BITS, REGISTER_COUNT};

const SEED: u64 = 0xADC8_3B19;

/// Returns the register index for `element`, and the length of the pattern 000..1 in the remaining
/// bits of its hash.
#[inline]
pub(crate) fn hash_to_register(element: &[u8]) -> (usize, u8) {
    let hash = murmur64a(element);
    let pattern = hash >> INDEX_BITS | 1 << PATTERN_BITS;
    (hash as usize % REGISTER_COUNT, pattern.trailing_zeros() as u8 + 1)
}

/// Austin Appleby's MurmurHash64A, reading words lowest byte first on every processor.
#[inline]
fn murmur64a(bytes: &[u8]) -> u64 {
    let multiply = |word: u64| word.wrapping_mul(0xC6A4_A793_5BD1_E995);
    let fold = |word: u64| word ^ word >> 47;
    let (words, tail) = bytes.as_chunks();
    let mut hash = SEED ^ multiply(bytes.len() as u64);
    for &word in words {
        hash = multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(word)))));
    }
    if !tail.is_empty() {
        hash = multiply(hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    fold(multiply(fold(hash)))
}
