//! Command observers: the slow log, the latency monitor, MONITOR, HOTKEYS and slot statistics.
//!
//! Every command is timed anyway. Its duration is compared with one threshold, the minimum over all
//! observers, so inactive observers together cost one comparison.

use super::hot_keys::HotKeys;
use super::latency_monitor::LatencyMonitor;
use super::metrics::Metrics;
use super::monitors::Monitors;
use super::slot_stats::SlotStats;
use super::slow_log::SlowLog;
use crate::config::Config;

#[derive(Default)]
pub struct Observers {
    /// A command with a shorter duration is not passed to any observer.
    threshold_nanos: u64,
    pub(crate) slow_log: SlowLog,
    pub(crate) latency_monitor: LatencyMonitor,
    pub(crate) hot_keys: Option<HotKeys>,
    pub(crate) slot_stats: SlotStats,
    pub(crate) metrics: Metrics,
    pub(crate) monitors: Monitors,
}

impl Observers {
    pub(crate) fn new() -> Self {
        Self { metrics: Metrics::new(), ..Self::default() }
    }

    /// Whether any observer may need a command that ran for `nanos`.
    #[inline(always)]
    pub(crate) fn should_observe(&self, nanos: u64) -> bool {
        nanos >= self.threshold_nanos
    }

    /// Call it after adding an observer or changing an option.
    pub(crate) fn update_threshold(&mut self, config: &Config) {
        let is_tracking = self.hot_keys.as_ref().is_some_and(HotKeys::is_active)
            || config.cluster_enabled && !config.cluster_slot_stats_enabled.is_empty();
        self.threshold_nanos = if is_tracking || !self.monitors.is_empty() {
            0
        } else {
            SlowLog::get_threshold_nanos(config).min(LatencyMonitor::get_threshold_nanos(config))
        };
    }
}
