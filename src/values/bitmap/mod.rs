//! Strings as bit arrays. Bit 0 is the highest bit of the first byte.

mod combine;
mod field;

use std::ops::Range;

pub(crate) use combine::{BitOp, apply_bitop};
pub(crate) use field::{BitField, Overflow};

use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::os::{CACHE_LINE, prefetch, with_wide_simd};

/// The number of bytes that are counted, or that a search skips, at a time.
const BLOCK_BYTES: usize = 128;

/// In bytes. The processor's own prefetcher stops at the end of each page.
const PREFETCH_DISTANCE: usize = 8 << 10;

/// The number of bits that are counted or searched between two checkpoints.
const CHUNK_BITS: u64 = 8 * (32 << 10);

#[inline]
fn bit_mask(bit: u64) -> u8 {
    0x80 >> (bit % 8)
}

/// The minimum length in bytes of a string that contains `bit`.
#[inline]
pub(crate) fn required_len(bit: u64) -> usize {
    (bit / 8) as usize + 1
}

/// A bit past the end is clear.
#[inline]
pub(crate) fn get_bit(bytes: &[u8], bit: u64) -> bool {
    bytes.get((bit / 8) as usize).is_some_and(|byte| byte & bit_mask(bit) != 0)
}

/// Sets or clears a bit within the string, and returns its previous value.
#[inline]
pub(crate) fn set_bit(bytes: &mut [u8], bit: u64, value: bool) -> bool {
    let byte = &mut bytes[(bit / 8) as usize];
    let old_value = *byte & bit_mask(bit) != 0;
    *byte ^= bit_mask(bit) * u8::from(old_value != value);
    old_value
}

/// The bytes that a range of bits touches, and which bits of the first and of the last are in it.
fn byte_span(bits: &Range<u64>) -> (Range<usize>, u8, u8) {
    let last = bits.end - 1;
    (
        (bits.start / 8) as usize..required_len(last),
        0xFF >> (bits.start % 8),
        0xFF << (7 - last % 8),
    )
}

/// Removes the first [`CHUNK_BITS`] from `bits` and returns them, unless `bits` is empty.
#[inline]
fn take_chunk(bits: &mut Range<u64>) -> Option<Range<u64>> {
    let chunk = bits.start..bits.end.min(bits.start + CHUNK_BITS);
    bits.start = chunk.end;
    (!chunk.is_empty()).then_some(chunk)
}

#[inline]
fn get_scan_cost(bits: &Range<u64>) -> usize {
    (bits.end.saturating_sub(bits.start) / 8) as usize / BYTES_PER_COST_UNIT
}

/// Counts the set bits in `bits`, which lies within the string.
#[inline]
pub(crate) async fn count_bits(bytes: &[u8], mut bits: Range<u64>, budget: &Budget) -> u64 {
    budget.expect_cost(get_scan_cost(&bits)).await;
    let mut total = 0;
    while let Some(chunk) = take_chunk(&mut bits) {
        budget.checkpoint(get_scan_cost(&chunk)).await;
        total += count_bits_in_chunk(bytes, chunk);
    }
    total
}

fn count_bits_in_chunk(bytes: &[u8], bits: Range<u64>) -> u64 {
    let (byte_range, first_mask, last_mask) = byte_span(&bits);
    let bytes = &bytes[byte_range];
    with_wide_simd(
        #[inline(always)]
        || {
            let (blocks, rest) = bytes.as_chunks::<BLOCK_BYTES>();
            let mut total = 0;
            for block in blocks {
                prefetch_later_block(block);
                total += count_bits_in_words(block.as_chunks().0);
            }
            let (words, rest) = rest.as_chunks();
            total += count_bits_in_words(words);
            total += u64::from(
                rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)).count_ones(),
            );
            let outside = [bytes[0] & !first_mask, bytes[bytes.len() - 1] & !last_mask];
            total - u64::from(u16::from_ne_bytes(outside).count_ones())
        },
    )
}

#[inline(always)]
fn count_bits_in_words(words: &[[u8; 8]]) -> u64 {
    let mut total = 0;
    for &word in words {
        total += u64::from(u64::from_ne_bytes(word).count_ones());
    }
    total
}

#[inline(always)]
fn prefetch_later_block(block: &[u8; BLOCK_BYTES]) {
    for offset in (0..BLOCK_BYTES).step_by(CACHE_LINE) {
        prefetch(block.as_ptr().wrapping_add(PREFETCH_DISTANCE + offset));
    }
}

/// Returns the first bit in `bits`, which lies within the string, that equals `value`.
#[inline]
pub(crate) async fn find_bit(
    bytes: &[u8],
    mut bits: Range<u64>,
    value: bool,
    budget: &Budget,
) -> Option<u64> {
    let mut is_first_chunk = true;
    while let Some(chunk) = take_chunk(&mut bits) {
        let cost = get_scan_cost(&chunk);
        if let Some(bit) = find_bit_in_chunk(bytes, chunk, value) {
            return Some(bit);
        }
        budget.checkpoint(cost).await;
        // Most searches end in their first chunk. Any other may have to read the whole range.
        if std::mem::take(&mut is_first_chunk) {
            budget.expect_cost(get_scan_cost(&bits)).await;
        }
    }
    None
}

fn find_bit_in_chunk(bytes: &[u8], bits: Range<u64>, value: bool) -> Option<u64> {
    let (byte_range, first_mask, _) = byte_span(&bits);
    let skip_byte = if value { 0 } else { 0xFF };
    let (at, hits) = match (bytes[byte_range.start] ^ skip_byte) & first_mask {
        0 => {
            let at = byte_range.start
                + 1
                + find_other_byte(&bytes[byte_range.start + 1..byte_range.end], skip_byte)?;
            (at, bytes[at] ^ skip_byte)
        }
        hits => (byte_range.start, hits),
    };
    Some(at as u64 * 8 + u64::from(hits.leading_zeros())).filter(|bit| bits.contains(bit))
}

/// Returns the index of the first byte that differs from `skip_byte`.
fn find_other_byte(bytes: &[u8], skip_byte: u8) -> Option<usize> {
    let skipped = with_wide_simd(
        #[inline(always)]
        || {
            let mut skipped = 0;
            for block in bytes.as_chunks::<BLOCK_BYTES>().0 {
                prefetch_later_block(block);
                if block.iter().fold(false, |any, &byte| any | (byte != skip_byte)) {
                    break;
                }
                skipped += BLOCK_BYTES;
            }
            skipped
        },
    );
    let words = bytes[skipped..].as_chunks().0.iter().take_while(|&&word| word == [skip_byte; 8]);
    let skipped = skipped + 8 * words.count();
    bytes[skipped..].iter().position(|&byte| byte != skip_byte).map(|at| skipped + at)
}
