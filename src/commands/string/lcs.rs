//! The longest common subsequence of two strings.
//!
//! The dynamic programming table has a length for each pair of prefixes. Along a row the length
//! increases by 0 or 1, so a row is a bit vector, and one addition computes 64 cells of the next.

use crate::commands::prelude::*;
use crate::os::budget::Budget;
use crate::os::large_vec::TemporaryVec;

/// The bytes of a string, words of a row or steps through the table between two checkpoints.
const CHUNK_LEN: usize = 1024;

/// The cost of `count` such bytes, words or steps.
fn get_cost(count: usize) -> usize {
    count.div_ceil(16)
}

struct LcsTable<'a> {
    /// For each prefix of the first string, a row whose zero bits mark where the length increases.
    rows: TemporaryVec<'a, u64>,
    words_per_row: usize,
}

impl<'a> LcsTable<'a> {
    async fn new(first: &[u8], second: &[u8], budget: &'a Budget) -> Self {
        let words = second.len().div_ceil(64);
        let scan_cost = 2 * get_cost(first.len() + second.len());
        budget.expect_cost(get_cost(first.len() * words) + scan_cost).await;
        // For each byte of the first string, a bit mask of its positions in the second.
        let mut match_masks: [Vec<u64>; 256] = [const { Vec::new() }; _];
        let mut distinct_bytes = Vec::new();
        for chunk in first.chunks(CHUNK_LEN) {
            for &byte in chunk {
                let mask = &mut match_masks[usize::from(byte)];
                if mask.capacity() == 0 {
                    mask.reserve_exact(words.max(1));
                    distinct_bytes.push(byte);
                }
            }
            budget.checkpoint(get_cost(chunk.len())).await;
        }
        let mut rows = TemporaryVec::with_capacity((first.len() + 1) * words, budget);
        for (chunk, start) in second.chunks(CHUNK_LEN).zip((0..).step_by(CHUNK_LEN)) {
            let word_count = (start + chunk.len()).div_ceil(64);
            rows.resize(word_count, u64::MAX);
            for &byte in &distinct_bytes {
                match_masks[usize::from(byte)].resize(word_count, 0);
            }
            for (&byte, index) in chunk.iter().zip(start..) {
                if let Some(word) = match_masks[usize::from(byte)].get_mut(index / 64) {
                    *word |= 1 << (index % 64);
                }
            }
            budget.checkpoint(get_cost(chunk.len())).await;
        }
        let mut table = Self { rows, words_per_row: words };
        if words == 0 {
            return table;
        }
        // Several short rows at a time, or a part of a long one.
        let mut carry = false;
        for bytes in first.chunks(CHUNK_LEN.div_ceil(words)) {
            let part_len = if bytes.len() == 1 { CHUNK_LEN } else { words };
            for start in (0..words).step_by(part_len) {
                let columns = start..words.min(start + part_len);
                let cost = get_cost(bytes.len() * columns.len());
                for &byte in bytes {
                    let masks = &match_masks[usize::from(byte)][columns.clone()];
                    carry = table.append_words(masks, carry && start > 0);
                }
                budget.checkpoint(cost).await;
            }
        }
        table
    }

    /// Appends a word to the last row for each of `match_masks`. Returns the carry for the next.
    fn append_words(&mut self, match_masks: &[u64], mut carry: bool) -> bool {
        for &matches in match_masks {
            let above = self.rows[self.rows.len() - self.words_per_row];
            let sum;
            (sum, carry) = above.carrying_add(above & matches, carry);
            self.rows.push(sum | above & !matches);
        }
        carry
    }

    /// Returns the LCS length of the prefixes of `row` and `column` bytes.
    fn lcs_length(&self, row: usize, column: usize) -> usize {
        let words = &self.rows[row * self.words_per_row..][..column.div_ceil(64)];
        let tail_mask =
            |index: usize| if index == column / 64 { u64::MAX << (column % 64) } else { 0 };
        words
            .iter()
            .enumerate()
            .map(|(index, word)| (word | tail_mask(index)).count_zeros() as usize)
            .sum()
    }
}

/// A contiguous range of bytes that is common to both strings.
struct Match {
    first_start: usize,
    second_start: usize,
    len: usize,
}

/// Returns the contiguous ranges of the subsequence, last first.
async fn find_matches(first: &[u8], second: &[u8], budget: &Budget) -> Vec<Match> {
    let table = LcsTable::new(first, second, budget).await;
    let mut match_ranges = Vec::<Match>::new();
    let mut row = first.len();
    let mut column = second.len();
    let mut remaining = table.lcs_length(row, column);
    let mut step_count = 0;
    while remaining > 0 {
        step_count += 1;
        if step_count % CHUNK_LEN == 0 {
            budget.checkpoint(get_cost(CHUNK_LEN)).await;
        }
        if first[row - 1] == second[column - 1] {
            row -= 1;
            column -= 1;
            remaining -= 1;
            let adjacent = match_ranges
                .pop_if(|range| (range.first_start, range.second_start) == (row + 1, column + 1));
            match_ranges.push(Match {
                first_start: row,
                second_start: column,
                len: adjacent.map_or(0, |range| range.len) + 1,
            });
        } else if table.rows[row * table.words_per_row + (column - 1) / 64] >> ((column - 1) % 64)
            & 1
            == 0
        {
            // This column adds to the length, so skip the row.
            row -= 1;
        } else {
            column -= 1;
        }
    }
    match_ranges
}

pub(crate) async fn lcs(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    for key in &args[1..3] {
        _ = task.lookup_read(key);
    }
    let mut buffers = [IntBuffer::new(), IntBuffer::new()];
    let mut strings = args[1..3].iter().zip(&mut buffers).map(|(key, buffers)| {
        let text = task.peek(key).map(|entry| entry.as_string()).transpose();
        let text =
            text.map_err(|_| Error::new("ERR The specified keys must contain string values"))?;
        Ok::<_, Error>(text.map_or(&[][..], |text| text.to_bytes(buffers)))
    });
    let first = strings.next().unwrap_or(Ok(b""))?;
    let second = strings.next().unwrap_or(Ok(b""))?;

    let mut only_len = false;
    let mut with_indexes = false;
    let mut with_match_len = false;
    let mut min_match_len = 0;
    let mut options = ArgCursor::new(&args[3..]);
    while let Some(option) = options.next_arg() {
        match option {
            _ if option.matches_keyword("len") => only_len = true,
            _ if option.matches_keyword("idx") => with_indexes = true,
            _ if option.matches_keyword("withmatchlen") => with_match_len = true,
            _ if option.matches_keyword("minmatchlen") => {
                min_match_len = options.next_value()?.parse_integer()?.max(0) as usize
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    if only_len && with_indexes {
        return Err(Error::new(
            "ERR If you want both the length and indexes, please just use IDX.",
        ));
    }
    // The limit is Redis's, whose table has four bytes per cell. It bounds the time too.
    if (first.len() + 1).saturating_mul(second.len() + 1) > task.config().proto_max_bulk_len / 4 {
        return Err(Error::new(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }

    let mut match_ranges = find_matches(first, second, task.budget()).await;
    let len = match_ranges.iter().map(|range| range.len).sum();
    if only_len {
        return Ok(task.reply().add_count(len));
    }
    if !with_indexes {
        return Ok(task.reply().add_bulk(
            &match_ranges
                .iter()
                .rev()
                .flat_map(|range| &first[range.first_start..][..range.len])
                .copied()
                .collect::<Vec<_>>(),
        ));
    }
    match_ranges.retain(|range| range.len >= min_match_len);
    task.reply().add_map_len(2);
    task.reply().add_bulk_str("matches");
    task.reply().add_array_len(match_ranges.len());
    task.reply_for_each(match_ranges.iter(), |reply, range| {
        reply.add_array_len(2 + usize::from(with_match_len));
        for start in [range.first_start, range.second_start] {
            reply.add_array_len(2);
            reply.add_count(start);
            reply.add_count(start + range.len - 1);
        }
        if with_match_len {
            reply.add_count(range.len);
        }
    })
    .await;
    task.reply().add_bulk_str("len");
    Ok(task.reply().add_count(len))
}
