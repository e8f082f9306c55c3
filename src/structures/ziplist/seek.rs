//! Skipping many entries.
//!
//! Each step depends on the length that the previous step loaded, a latency of about ten cycles.
//! But a list mostly holds entries of one size, and a hash alternates two. So the seek speculates
//! that the last two sizes repeat and only verifies that, which the processor can do for many
//! entries in parallel.

use super::{Position, entry};

/// The minimum number of entries for which speculation is worthwhile.
pub(super) const MIN_SPECULATIVE_STEPS: usize = 8;

/// A misprediction costs as much as two steps, so this many plain steps follow it.
const STEPS_AFTER_MISS: usize = 16;

/// Skips `count` entries, or stops on reaching or passing `target`, which is within the list.
/// Returns the final position and the number of entries skipped.
#[inline(never)]
pub(super) fn seek_entries<const FORWARDS: bool>(
    bytes: &[u8],
    mut at: Position,
    count: usize,
    target: Position,
) -> (Position, usize) {
    let is_before_target =
        |at: isize| if FORWARDS { at < target as isize } else { at > target as isize };
    let step = if FORWARDS { entry::next_position } else { entry::previous_position };
    // The byte that a step from `at` reads first, and whether it determines the size.
    let marker = |at: Position| bytes[at - usize::from(!FORWARDS)];
    let determines_size =
        |marker: u8| if FORWARDS { entry::has_fixed_size(marker) } else { marker < 0x80 };
    let mut skipped = 0;
    let mut plain_steps = 2;
    loop {
        let (mut first, mut second) = (at, at);
        for _ in 0..plain_steps {
            if skipped == count || !is_before_target(at as isize) {
                return (at, skipped);
            }
            first = second;
            second = at;
            at = step(bytes, at);
            skipped += 1;
        }
        let (to_second, to_next) = (second.wrapping_sub(first), at.wrapping_sub(first));
        let markers = [marker(first), marker(second)];
        let skipped_before_speculation = skipped;
        if markers.into_iter().all(determines_size) {
            while count - skipped >= 2
                && is_before_target(at.wrapping_add(to_second) as isize)
                && (marker(at) == markers[0]) & (marker(at.wrapping_add(to_second)) == markers[1])
            {
                at = at.wrapping_add(to_next);
                skipped += 2;
            }
        }
        plain_steps = if skipped - skipped_before_speculation >= MIN_SPECULATIVE_STEPS {
            2
        } else {
            STEPS_AFTER_MISS
        };
    }
}
