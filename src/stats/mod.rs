//! Statistics: the counters and metrics behind INFO, the slow log, the latency monitor, MONITOR
//! and HOTKEYS.

pub mod counters;
mod executed_command;
mod hot_keys;
mod latency_monitor;
mod memory_account;
mod metrics;
mod monitors;
mod observers;
mod slot_stats;
mod slow_log;

pub(crate) use executed_command::ExecutedCommand;
pub(crate) use hot_keys::{HotKeys, KeyCounters};
pub(crate) use latency_monitor::{LatencyMonitor, LatencyTimeSeries};
pub use memory_account::MemoryAccount;
pub use metrics::used_memory;
pub(crate) use observers::Observers;
