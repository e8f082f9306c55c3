//! The sparse encoding: runs of equal registers, for HyperLogLogs in which most are still zero.
//!
//! ```text
//! ZERO    00llllll             1 to 64 empty registers
//! XZERO   01llllll llllllll    1 to 16,384 empty registers
//! VAL     1vvvvvll             1 to 4 registers with a value of 1 to 32
//! ```
//!
//! A HyperLogLog of a hundred elements takes about 300 bytes instead of 12 KB. The cost is that a
//! register has no fixed offset, and is found by adding up the runs before it.

use std::ops::Range;

use super::{CORRUPT_HLL, HEADER_BYTES, REGISTER_COUNT};
use crate::resp::Error;
use crate::structures::Blob;

const XZERO_BIT: u8 = 0x40;
const VAL_BIT: u8 = 0x80;
const ZERO_MAX_LEN: usize = 64;
const VAL_MAX_LEN: usize = 4;
const VAL_MAX_VALUE: u8 = 32;

/// The number of runs examined for merging after a change. Redis's bytes depend on this number.
const MERGE_SCAN_RUNS: usize = 5;

#[derive(Clone, Copy)]
pub struct Run {
    pub value: u8,
    pub len: usize,
    /// The encoded size of the run in bytes.
    pub size: usize,
}

impl Run {
    fn new(value: u8, len: usize) -> Self {
        Self { value, len, size: 1 + usize::from(len > ZERO_MAX_LEN) }
    }

    #[inline]
    fn read(body: &[u8], at: usize) -> Option<Self> {
        let byte = *body.get(at)?;
        let (value, len, size) = match byte {
            ..XZERO_BIT => (0, usize::from(byte), 1),
            XZERO_BIT..VAL_BIT => {
                (0, usize::from(byte - XZERO_BIT) << 8 | usize::from(*body.get(at + 1)?), 2)
            }
            _ => (((byte - VAL_BIT) >> 2) + 1, usize::from(byte & 3), 1),
        };
        Some(Self { value, len: len + 1, size })
    }

    /// Writes the run at the start of `out`, and returns the rest.
    fn write(self, out: &mut [u8]) -> &mut [u8] {
        let len = self.len - 1;
        match (self.value, self.size) {
            (0, 1) => out[0] = len as u8,
            (0, _) => out[..2].copy_from_slice(&[XZERO_BIT | (len >> 8) as u8, len as u8]),
            _ => out[0] = VAL_BIT | (self.value - 1) << 2 | len as u8,
        }
        &mut out[self.size..]
    }
}

pub(crate) fn append_empty(blob: &mut Blob) {
    let (run, end) = (Run::new(0, REGISTER_COUNT), blob.len());
    run.write(blob.splice(end..end, run.size));
}

#[inline]
pub(crate) fn runs(body: &[u8]) -> impl Iterator<Item = Run> {
    let mut at = 0;
    std::iter::from_fn(move || Run::read(body, at).inspect(|run| at += run.size))
}

/// Visits each run with its registers, and fails unless they cover all the registers exactly.
#[inline]
pub(crate) fn for_each_run(
    body: &[u8],
    mut visit: impl FnMut(Range<usize>, u8),
) -> Result<(), Error> {
    let (mut first, mut size) = (0, 0);
    for run in runs(body) {
        if first + run.len > REGISTER_COUNT {
            return Err(CORRUPT_HLL);
        }
        visit(first..first + run.len, run.value);
        first += run.len;
        size += run.size;
    }
    if first == REGISTER_COUNT && size == body.len() { Ok(()) } else { Err(CORRUPT_HLL) }
}

/// The start of a run.
#[derive(Clone, Copy, Default)]
pub(crate) struct SparseCursor {
    offset: usize,
    first_register: usize,
}

impl SparseCursor {
    /// Skips the runs in the next eight bytes. Returns `None` if fewer than ten bytes remain.
    ///
    /// Eight bytes are read as one word, masked down to their lengths and added with one
    /// multiplication, with no branch on the opcode.
    #[inline]
    fn skip_word(self, body: &[u8]) -> Option<Self> {
        const LOW_BITS: u64 = u64::from_le_bytes([1; 8]);
        const EVEN_BYTES: u64 = 0x00FF_00FF_00FF_00FF;
        let sum = |bytes: u64| {
            ((bytes & EVEN_BYTES) + (bytes >> 8 & EVEN_BYTES)).wrapping_mul(0x0001_0001_0001_0001)
                >> 48
        };
        let bytes = body[self.offset..].first_chunk::<10>()?;
        let word = u64::from_le_bytes(*bytes.first_chunk()?);
        let val_bytes = word >> 7 & LOW_BITS;
        // The second byte of an XZERO can look like a first byte. In a sequence of such bytes every
        // other one is a first byte, and adding one at the start of the sequence shows whether it
        // starts at an even offset.
        let xzero_candidates = (word >> 6 & LOW_BITS & !val_bytes) * 0xFF;
        let from_even = xzero_candidates
            & !xzero_candidates
                .wrapping_add(xzero_candidates & !(xzero_candidates << 8) & EVEN_BYTES & LOW_BITS);
        let first_bytes = xzero_candidates & !(from_even ^ EVEN_BYTES);
        let second_bytes = first_bytes << 8;
        let lens = word & ((LOW_BITS * 0x3F) ^ (val_bytes * 0x3C) | second_bytes) & !first_bytes;
        let runs = (LOW_BITS & !second_bytes).wrapping_mul(LOW_BITS) >> 56;
        // An XZERO that starts in the last byte ends in the ninth.
        let spills_over = first_bytes >> 56;
        let registers = sum(lens) + (sum(word & first_bytes & (LOW_BITS * 0x3F)) << 8) + runs;
        Some(Self {
            offset: self.offset + 8 + (spills_over & 1) as usize,
            first_register: self.first_register
                + (registers + (u64::from(bytes[8]) & spills_over)) as usize,
        })
    }

    #[inline]
    fn skip_run(self, run: Run) -> Self {
        Self { offset: self.offset + run.size, first_register: self.first_register + run.len }
    }
}

/// The run that holds register `index`, its cursor, and the cursor of the run before it (or its
/// own, if it is the first). The search starts at `from`.
#[inline]
fn find_run(
    body: &[u8],
    index: usize,
    from: SparseCursor,
) -> Option<(Run, SparseCursor, SparseCursor)> {
    let (mut before_skip, mut cursor) = (from, from);
    while let Some(next) = cursor.skip_word(body).filter(|next| next.first_register <= index) {
        before_skip = cursor;
        cursor = next;
    }
    let mut previous = cursor;
    loop {
        let run = Run::read(body, cursor.offset)?;
        if index >= cursor.first_register + run.len {
            previous = cursor;
            cursor = cursor.skip_run(run);
        } else if previous.offset < cursor.offset || cursor.offset == 0 {
            return Some((run, cursor, previous));
        } else {
            // The skip ended exactly at the run. Restart earlier to find the previous run.
            cursor = if before_skip.offset < cursor.offset {
                before_skip
            } else {
                SparseCursor::default()
            };
            previous = cursor;
        }
    }
}

/// Sets register `index` to `value` if it is lower, and returns whether it was, or `None` if the
/// result needs the dense encoding. `resume_cursor` lets a later call for a higher index continue
/// the search.
pub(crate) fn update_register(
    blob: &mut Blob,
    index: usize,
    value: u8,
    limit: usize,
    resume_cursor: &mut SparseCursor,
) -> Result<Option<bool>, Error> {
    if value > VAL_MAX_VALUE {
        return Ok(None);
    }
    let (run, cursor, previous) =
        find_run(&blob[HEADER_BYTES..], index, *resume_cursor).ok_or(CORRUPT_HLL)?;
    *resume_cursor = previous;
    if run.value >= value {
        return Ok(Some(false));
    }
    let before = index - cursor.first_register;
    let parts = [
        Run::new(run.value, before),
        Run::new(value, 1),
        Run::new(run.value, run.len - before - 1),
    ];
    let parts = parts.iter().filter(|part| part.len > 0);
    let size: usize = parts.clone().map(|part| part.size).sum();
    if size > run.size && blob.len() + size - run.size > limit {
        return Ok(None);
    }
    let at = HEADER_BYTES + cursor.offset;
    parts.fold(blob.splice(at..at + run.size, size), |out, part| part.write(out));
    merge_adjacent_runs(blob, HEADER_BYTES + previous.offset);
    Ok(Some(true))
}

/// Merges adjacent runs of equal value, among the `MERGE_SCAN_RUNS` runs from `at`.
fn merge_adjacent_runs(blob: &mut Blob, mut at: usize) {
    for _ in 0..MERGE_SCAN_RUNS {
        let Some(run) = Run::read(blob, at) else { return };
        match Run::read(blob, at + run.size) {
            Some(next)
                if run.value > 0
                    && next.value == run.value
                    && run.len + next.len <= VAL_MAX_LEN =>
            {
                Run::new(run.value, run.len + next.len).write(blob.splice(at..at + 2, 1));
            }
            _ => at += run.size,
        }
    }
}
