//! The latency monitor: for each event type, its maximum duration in each recent second.

use std::collections::{BTreeMap, VecDeque};

use crate::config::Config;

const MAX_SAMPLES: usize = 160;

#[derive(Default)]
pub(crate) struct LatencyTimeSeries {
    /// Unix seconds and milliseconds, oldest first. It is never empty.
    pub samples: VecDeque<(i64, u64)>,
    pub(crate) all_time_high_ms: u64,
}

#[derive(Default)]
pub(crate) struct LatencyMonitor(pub BTreeMap<&'static str, LatencyTimeSeries>);

impl LatencyMonitor {
    /// The minimum duration of an event that is recorded.
    pub(crate) fn get_threshold_nanos(config: &Config) -> u64 {
        match config.latency_monitor_threshold {
            0 => u64::MAX,
            milliseconds => milliseconds.saturating_mul(1_000_000),
        }
    }

    pub(crate) fn record(&mut self, event: &'static str, second: i64, milliseconds: u64) {
        let series = self.0.entry(event).or_default();
        series.all_time_high_ms = series.all_time_high_ms.max(milliseconds);
        match series.samples.back_mut() {
            Some((last, max_ms)) if *last == second => *max_ms = milliseconds.max(*max_ms),
            _ => series.samples.push_back((second, milliseconds)),
        }
        if series.samples.len() > MAX_SAMPLES {
            series.samples.pop_front();
        }
    }
}
