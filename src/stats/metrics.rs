//! Sampled metrics: rates and peak memory.

use std::collections::VecDeque;

use super::counters::Stats;
use crate::os::{Clock, heap};
use crate::structures::arena;

const SAMPLE_INTERVAL_MS: u64 = 100;
const MAX_SAMPLES: usize = 17;

/// Bytes in use, by the data and by everything else.
#[inline]
pub fn used_memory() -> usize {
    heap::used_bytes() + arena::used_bytes()
}

/// Commands, bytes in, bytes out and event loop cycles.
type Counts = [u64; 4];

#[derive(Default)]
pub(crate) struct Metrics {
    samples: VecDeque<(i64, Counts)>,
    /// Memory use before the server had any data or clients.
    pub(crate) startup_memory: usize,
    pub(crate) peak_memory: usize,
    pub(crate) peak_memory_ms: i64,
}

impl Metrics {
    pub(super) fn new() -> Self {
        Self { startup_memory: used_memory(), ..Self::default() }
    }

    pub(crate) fn sample(&mut self, stats: &Stats, clock: &Clock) {
        let now_ms = clock.monotonic_ms();
        let used = used_memory();
        if used > self.peak_memory {
            self.peak_memory = used;
            self.peak_memory_ms = clock.unix_time_ms();
        }
        if self
            .samples
            .back()
            .is_none_or(|(sampled_ms, _)| sampled_ms.abs_diff(now_ms) >= SAMPLE_INTERVAL_MS)
        {
            if self.samples.len() == MAX_SAMPLES {
                self.samples.pop_front();
            }
            let counts = [
                stats.commands_processed(),
                stats.bytes_in,
                stats.bytes_out,
                stats.event_loop_cycles,
            ];
            self.samples.push_back((now_ms, counts));
        }
    }

    /// Commands, bytes in, bytes out and event loop cycles per second, over the last second or two.
    pub fn rates(&self) -> Counts {
        let Some(((first_ms, first), (last_ms, last))) =
            self.samples.front().zip(self.samples.back())
        else {
            return Counts::default();
        };
        std::array::from_fn(|index| {
            // The count of commands falls after a load, which leaves out those that it replayed.
            last[index].saturating_sub(first[index]) * 1000 / last_ms.abs_diff(*first_ms).max(1)
        })
    }

    pub fn reset(&mut self) {
        *self = Self { startup_memory: self.startup_memory, ..Self::default() };
    }
}
