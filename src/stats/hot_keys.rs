//! HOTKEYS: the keys that use the most CPU time and network traffic.
//!
//! A counter for every key would take as much memory as the keys do. So at `MAX_COUNTERS`, the
//! lower half is discarded. A hot key is never in that half, and its count stays exact.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::executed_command::ExecutedCommand;
use crate::command_table::Flags;
use crate::os::Stopwatch;
use crate::os::process::{CpuTime, get_cpu_time};

const MAX_COUNTERS: usize = 2048;
/// A longer key is counted under its first bytes.
const MAX_KEY_LEN: usize = 1024;

/// One metric, by key.
#[derive(Default)]
pub(crate) struct KeyCounters(HashMap<Box<[u8]>, u64>);

impl KeyCounters {
    fn add(&mut self, key: &[u8], amount: u64) {
        let key = &key[..key.len().min(MAX_KEY_LEN)];
        if let Some(sum) = self.0.get_mut(key) {
            *sum += amount;
            return;
        }
        if self.0.len() == MAX_COUNTERS {
            let mut sums: Vec<u64> = self.0.values().copied().collect();
            let median = *sums.select_nth_unstable(MAX_COUNTERS / 2).1;
            self.0.retain(|_, sum| *sum > median);
        }
        self.0.insert(key.into(), amount);
    }

    pub(crate) fn top_keys(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut keys: Vec<_> = self.0.iter().map(|(key, &sum)| (&**key, sum)).collect();
        keys.sort_unstable_by_key(|&(key, sum)| (Reverse(sum), key));
        keys.truncate(count);
        keys
    }
}

/// One session of tracking, which stays readable after it has stopped.
#[derive(Default)]
pub(crate) struct HotKeys {
    pub(crate) nanos_by_key: Option<KeyCounters>,
    pub(crate) bytes_by_key: Option<KeyCounters>,
    /// How many keys are reported.
    pub count: usize,
    /// One command in this many is counted by key.
    pub(crate) sample_ratio: u64,
    pub deadline_ms: Option<i64>,
    pub(crate) started_unix_ms: i64,
    /// Monotonic time in milliseconds and CPU time, at the start and at the stop.
    pub started: (i64, CpuTime),
    pub(crate) stopped: Option<(i64, CpuTime)>,
    pub(crate) total_nanos: u64,
    pub(crate) total_bytes: u64,
    pub(crate) sampled_bytes: u64,
    /// The time that the tracking itself has taken.
    pub(crate) overhead_nanos: u64,
}

impl HotKeys {
    pub(crate) fn is_active(&self) -> bool {
        self.stopped.is_none()
    }

    pub fn stop(&mut self, now_ms: i64) {
        self.stopped.get_or_insert_with(|| (now_ms, get_cpu_time()));
    }

    pub(crate) fn stop_if_expired(&mut self, now_ms: i64) {
        if let Some(deadline_ms) = self.deadline_ms.filter(|&deadline_ms| deadline_ms <= now_ms) {
            self.stop(deadline_ms);
        }
    }

    /// Counts `command`, whose reply has `reply_len` bytes, unless the session has stopped.
    pub fn record(
        &mut self,
        command: &ExecutedCommand<'_>,
        reply_len: usize,
        stopwatch: &Stopwatch,
        rng: &mut fastrand::Rng,
    ) {
        let ExecutedCommand { entry, args, duration_nanos, .. } = *command;
        // EXEC's work is counted in its commands, and a script's in the script.
        if !self.is_active()
            || entry.flags.contains(Flags::RUNS_TRANSACTION)
            || command.is_from_script
        {
            return;
        }
        let started = stopwatch.now();
        let header_len = |count: usize| count.max(1).ilog10() as usize + "$0\r\n".len();
        let args_len: usize = args.iter().map(|arg| header_len(arg.len()) + arg.len() + 2).sum();
        let bytes = (header_len(args.len()) + args_len + reply_len) as u64;
        self.total_nanos += duration_nanos;
        self.total_bytes += bytes;
        if rng.u64(..self.sample_ratio) == 0 {
            self.sampled_bytes += bytes;
            let mut key_count = 0;
            entry.find_keys(args, |_, _| key_count += 1);
            for (counters, amount) in
                [(&mut self.nanos_by_key, duration_nanos), (&mut self.bytes_by_key, bytes)]
            {
                if let Some(counters) = counters {
                    entry
                        .find_keys(args, |index, _| counters.add(&args[index], amount / key_count));
                }
            }
        }
        self.overhead_nanos += stopwatch.nanos_since(started);
    }
}
