//! Shared by SCAN, HSCAN, SSCAN and ZSCAN: option parsing, the COUNT loop and the reply format.

use std::fmt::NumBuffer;

use super::prelude::*;
use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::text::glob_match;
use crate::values::ObjectType;

pub(crate) struct ScanOptions<'a> {
    pub cursor: u64,
    pub count: usize,
    pub pattern: Option<&'a [u8]>,
    pub type_name: Option<&'a [u8]>,
    pub(crate) no_values: bool,
}

/// Redis parses the cursor before it looks up the key, and the options afterwards.
pub(crate) fn parse_cursor(arg: &Key) -> Result<u64, Error> {
    let text = std::str::from_utf8(arg.trim_ascii_start()).ok();
    // Like C's `strtoull`, Redis lets a negative number wrap, unless it is a canonical i64.
    let number = text.and_then(|text| text.parse::<i128>().ok()).filter(|number| {
        number.unsigned_abs() <= u64::MAX.into() && !arg.parse_integer().is_ok_and(i64::is_negative)
    });
    number.map(|number| number as u64).ok_or(Error::new("ERR invalid cursor"))
}

impl<'a> ScanOptions<'a> {
    /// `object_type` is the type of the value being scanned, or `None` for the keyspace.
    pub fn parse(
        cursor: u64,
        options: Args<'a>,
        object_type: Option<ObjectType>,
    ) -> Result<Self, Error> {
        let mut scan = Self { cursor, count: 10, pattern: None, type_name: None, no_values: false };
        let mut args = ArgCursor::new(options);
        while !args.is_empty() {
            if let Some(count) = args.take_option("count") {
                count.parse_integer()?;
                scan.count = count.parse_count(1, Error::SYNTAX)?;
            } else if let Some(pattern) = args.take_option("match") {
                scan.pattern = Some(pattern.bytes()).filter(|pattern| *pattern != b"*");
            } else if object_type.is_none()
                && let Some(name) = args.take_option("type")
            {
                scan.type_name = Some(name);
            } else if args.take_keyword("novalues") {
                if object_type != Some(ObjectType::Hash) {
                    return Err(Error::new("ERR NOVALUES option can only be used in HSCAN"));
                }
                scan.no_values = true;
            } else {
                return Err(Error::SYNTAX);
            }
        }
        Ok(scan)
    }

    #[inline]
    pub fn matches(&self, name: IntOrBytes<'_>) -> bool {
        self.pattern
            .is_none_or(|pattern| glob_match(pattern, name.to_bytes(&mut IntBuffer::new()), false))
    }

    /// Repeats `step` until the scan is complete, and returns `None`, or until its cost exceeds
    /// `max_cost`, and returns that. `step` scans one bucket, updates the counts, and returns the
    /// next cursor.
    #[inline]
    pub(crate) fn advance(
        &self,
        progress: &mut ScanProgress,
        reply: &mut Reply,
        max_cost: usize,
        mut step: impl FnMut(u64, &mut Reply, &mut ScanCounts) -> u64,
    ) -> Option<usize> {
        const VISIT_COST: usize = 2;
        let ScanProgress { cursor, step_count, counts } = progress;
        let mut cost = 0;
        while cost <= max_cost {
            let (start_len, start_count) = (reply.len(), counts.visited_count);
            *cursor = step(*cursor, reply, counts);
            *step_count += 1;
            if self.is_complete(*cursor, *step_count, counts.visited_count) {
                return None;
            }
            let byte_cost = (reply.len() - start_len) / BYTES_PER_COST_UNIT;
            cost += 1 + (counts.visited_count - start_count) * VISIT_COST + byte_cost;
        }
        Some(cost)
    }

    /// The step limit bounds the work on a table that deletions have left nearly empty.
    fn is_complete(&self, cursor: u64, step_count: usize, visited_count: usize) -> bool {
        cursor == 0 || visited_count >= self.count || step_count >= self.count.saturating_mul(10)
    }

    /// Scans about `count` items of a value into the reply. `step` is that of [`Self::advance`].
    pub(crate) async fn reply_with_items(
        &self,
        task: &Task<'_>,
        mut step: impl FnMut(u64, &mut Reply, &mut ScanCounts) -> u64,
    ) -> Replied {
        let position = task.get_reply_position();
        let mut progress = ScanProgress::new(self.cursor);
        loop {
            let max_cost = task.budget().get_remaining();
            let cost = self.advance(&mut progress, &mut task.reply(), max_cost, &mut step);
            let Some(cost) = cost else { break };
            task.checkpoint(cost).await;
        }
        task.set_deferred_len(position, |reply| progress.add_header(reply))
    }
}

pub(crate) struct ScanProgress {
    cursor: u64,
    step_count: usize,
    counts: ScanCounts,
}

impl ScanProgress {
    pub fn new(cursor: u64) -> Self {
        Self { cursor, step_count: 0, counts: ScanCounts::default() }
    }

    pub fn add_header(&self, reply: &mut Reply) -> Replied {
        add_header(reply, self.cursor, self.counts.element_count)
    }
}

#[derive(Default)]
pub(crate) struct ScanCounts {
    /// The items that were visited, whether or not they match.
    pub visited_count: usize,
    /// The elements that were written to the reply.
    pub element_count: usize,
}

/// Writes what precedes the `element_count` elements of a reply.
pub(crate) fn add_header(reply: &mut Reply, cursor: u64, element_count: usize) -> Replied {
    reply.add_array_len(2);
    reply.add_bulk_str(cursor.format_into(&mut NumBuffer::new()));
    reply.add_array_len(element_count)
}
