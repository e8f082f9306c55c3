//! Bitwise operations on whole strings, for BITOP.

use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::os::with_wide_simd;
use crate::structures::Blob;

/// The result is built a block at a time. A block stays in the L1 cache while every source is
/// folded into it, so each byte of the result is written to memory once.
const BLOCK_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BitOp {
    And,
    Or,
    Xor,
    Not,
    /// In the first source and in none of the others.
    Diff,
    /// In some other source and not in the first.
    Diff1,
    /// In the first source and in some other.
    AndOr,
    /// In exactly one source.
    One,
}

/// The result is as long as the longest source. The others count as padded with zeros.
pub(crate) async fn apply_bitop(operator: BitOp, sources: &[&[u8]], budget: &Budget) -> Blob {
    let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
    let get_cost = |len: usize| (len / BYTES_PER_COST_UNIT).saturating_mul(sources.len() + 1);
    budget.expect_cost(get_cost(len)).await;
    let mut result = budget.wrap_temporary(Blob::with_capacity(len), Blob::free_incrementally);
    let mut repeated = vec![0; if operator == BitOp::One { len.min(BLOCK_BYTES) } else { 0 }];
    while result.len() < len {
        let block_len = BLOCK_BYTES.min(len - result.len());
        if result.len().is_multiple_of(Blob::POPULATE_LEN) {
            result.populate_spare_capacity();
        }
        append_block(operator, sources, block_len, &mut result, &mut repeated);
        budget.checkpoint(get_cost(block_len)).await;
    }
    result.into_inner()
}

/// Appends the next `block_len` bytes to `result`.
fn append_block(
    operator: BitOp,
    sources: &[&[u8]],
    block_len: usize,
    result: &mut Blob,
    repeated: &mut [u8],
) {
    let (start, end) = (result.len(), result.len() + block_len);
    let mut parts =
        sources.iter().map(|source| &source[start.min(source.len())..end.min(source.len())]);
    // Start from the last source and end with the first, which some operators treat specially.
    result.extend_from_slice(parts.next_back().unwrap_or_default());
    result.resize(end, 0);
    let block = &mut result[start..];
    with_wide_simd(
        #[inline(always)]
        || fold_block(operator, block, parts, repeated),
    );
}

/// Folds the other `parts` into a block that holds the last.
#[inline(always)]
fn fold_block<'a>(
    operator: BitOp,
    block: &mut [u8],
    parts: impl DoubleEndedIterator<Item = &'a [u8]> + ExactSizeIterator,
    repeated: &mut [u8],
) {
    if operator == BitOp::One {
        repeated.fill(0);
    }
    for (index, part) in parts.enumerate().rev() {
        match (operator, index) {
            (BitOp::And, _) | (BitOp::AndOr, 0) => {
                apply_bytewise(block, part, |rest, part| rest & part)
            }
            (BitOp::Diff, 0) => apply_bytewise(block, part, |rest, first| first & !rest),
            (BitOp::Diff1, 0) => apply_bytewise(block, part, |rest, first| rest & !first),
            (BitOp::Xor, _) => apply_bytewise(block, part, |rest, part| rest ^ part),
            (BitOp::One, _) => {
                for ((seen, repeated), part) in block.iter_mut().zip(&mut *repeated).zip(part) {
                    *repeated |= *seen & part;
                    *seen |= part;
                }
            }
            _ => apply_bytewise(block, part, |rest, part| rest | part),
        }
    }
    match operator {
        BitOp::Not => apply_bytewise(block, &[], |only, _| !only),
        BitOp::One => apply_bytewise(block, repeated, |seen, repeated| seen & !repeated),
        _ => {}
    }
}

#[inline(always)]
fn apply_bytewise(block: &mut [u8], part: &[u8], operation: impl Fn(u8, u8) -> u8) {
    let (covered, padding) = block.split_at_mut(part.len().min(block.len()));
    for (byte, &other) in covered.iter_mut().zip(part) {
        *byte = operation(*byte, other);
    }
    for byte in padding {
        *byte = operation(*byte, 0);
    }
}
