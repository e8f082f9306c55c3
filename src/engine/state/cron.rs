//! The timers and pending tasks of cron.

/// Its times are on the monotonic clock.
#[derive(Default)]
pub(crate) struct Cron {
    pub(in crate::engine) last_tick_ms: i64,
    pub(in crate::engine) next_tick_ms: i64,
    /// When `tls-auto-reload-interval` last elapsed.
    pub(in crate::engine) last_tls_reload_ms: i64,
    /// One bit for each task that may have work.
    pub(in crate::engine) pending_tasks: u32,
    /// The round-robin index into `CRON_TASKS`, so that no task starves.
    pub(in crate::engine) next_task: usize,
    /// Set by DEBUG.
    pub(crate) is_active_expire_paused: bool,
    pub(crate) is_paused: bool,
    /// The number of socket reads at the last tick.
    pub(in crate::engine) last_read_count: u64,
}
