//! Background work between iterations of the event loop.
//!
//! Long tasks are incremental. A tick marks them as pending, and each iteration then gives them a
//! short time slice until they complete. So no task delays clients for long, and an idle server
//! sleeps.

use super::state::sliced::RemovalTask;
use super::{CommandContext, ServerFlags};
use crate::keyspace::ExpireMode;
use crate::os::heap;
use crate::stats::used_memory;
use crate::structures::arena;

/// The minimum time that pending tasks get in one event loop iteration.
const MIN_TIME_SLICE_NANOS: u64 = 50_000;

/// The maximum tick interval while any key has an expire time.
const EXPIRE_TICK_MS: i64 = 20;

/// Defragmentation starts when fragmentation exceeds the used memory divided by this.
const DEFRAG_THRESHOLD_DIVISOR: usize = 8;
/// The same during a pass of compression, which is about to free most of what would be moved.
const COMPRESSING_DEFRAG_DIVISOR: usize = 3;

/// Runs one step of a few microseconds. Returns whether more work remains.
type CronTask = fn(&mut CommandContext<'_>) -> bool;

const CRON_TASKS: &[CronTask] = &[
    lazy_free_step,
    active_expire_step,
    |cx| cx.evict_step(),
    |cx| cx.delete_lost_keys_step(),
    |cx| cx.poll_unwritten_slots(),
    rehash_step,
    |cx| cx.compress_step(),
    defrag_step,
    trim_arena_step,
    |cx| cx.keys.refill_big_keys_step(),
    |cx| cx.run_tracking_cron(),
    |cx| cx.close_idle_clients(),
];

/// The bit in `pending_tasks` for lazy free, which does not wait for a tick.
const LAZY_FREE_TASK_BIT: u32 = 1;

pub(super) fn active_expire_step(cx: &mut CommandContext<'_>) -> bool {
    if cx.state.cron.is_active_expire_paused || !cx.state.has_aof_capacity() {
        return false;
    }
    let mut needed_lock = None;
    let has_more = if cx.keys.expire_mode() == ExpireMode::Remove {
        let has_more = cx.keys.active_expire_step(8, &mut needed_lock);
        cx.apply_changes(true);
        cx.finish_execution_unit();
        has_more
    } else {
        cx.expire_local_keys(&mut needed_lock)
    };
    if let Some(lock) = needed_lock {
        cx.queue_removal_lock(RemovalTask::Expiry, lock);
    }
    has_more
}

fn lazy_free_step(cx: &mut CommandContext<'_>) -> bool {
    cx.keys.lazy_free_step(256)
}

fn rehash_step(cx: &mut CommandContext<'_>) -> bool {
    let started = cx.state.stopwatch.now();
    let has_more = cx.state.config.activerehashing && cx.keys.rehash(32);
    let max_nanos = &mut cx.state.stats.max_rehash_step_nanos;
    *max_nanos = cx.state.stopwatch.nanos_since(started).max(*max_nanos);
    has_more
}

fn defrag_step(cx: &mut CommandContext<'_>) -> bool {
    // Wait for lazy free to finish, since it empties pages without moving blocks.
    cx.keys.lazy_free().is_empty() && cx.keys.defrag_step()
}

fn trim_arena_step(_: &mut CommandContext<'_>) -> bool {
    arena::purge_pages(256 << 10)
}

impl CommandContext<'_> {
    /// Runs pending work, and returns how many milliseconds the event loop may sleep. `busy_nanos`
    /// is the time just spent serving clients; the budget for tasks grows with it.
    pub fn run_cron(&mut self, busy_nanos: u64) -> u64 {
        if self.state.is_stopping {
            // The files are final, and memory may hold a partial script or load. Only output to
            // replicas remains to be sent.
            return self.advance_replication();
        }
        self.refresh_time();
        self.state.refresh_monotonic_time();
        let now_ms = self.state.monotonic_ms;
        self.handle_blocked_timeouts();
        let cluster_sleep_ms = self.advance_cluster();
        self.poll_all_file_commands(false);
        let pause_end_ms = self.check_pause().unwrap_or(i64::MAX);
        if now_ms >= self.state.cron.next_tick_ms {
            self.run_tick(now_ms);
        }
        if !self.keys.lazy_free().is_empty() {
            self.state.cron.pending_tasks |= LAZY_FREE_TASK_BIT;
        }
        if self.state.cron.pending_tasks != 0 {
            self.run_cron_tasks(MIN_TIME_SLICE_NANOS.max(busy_nanos / 2));
        }
        self.state.broadcast_invalidations();
        let max_sleep_ms = self.advance_persistence(busy_nanos).min(self.advance_replication());
        if self.state.cron.pending_tasks != 0 {
            return 0;
        }
        let timeout_ms = self
            .state
            .blocking
            .next_timer_ms()
            .map_or(i64::MAX, |deadline| deadline.saturating_add(1));
        let wake_ms = self.state.cron.next_tick_ms.min(timeout_ms).min(pause_end_ms);
        max_sleep_ms.min(cluster_sleep_ms).min((wake_ms - now_ms).max(0) as u64)
    }

    fn run_tick(&mut self, now_ms: i64) {
        self.state.observers.metrics.sample(&self.state.stats, &self.state.clock);
        self.state.output_limiter.tick(&mut self.state.clients, now_ms);
        self.state.file_commands.config_thread.transfer_heap_usage();
        // An idle server takes no sample until INFO needs one.
        let read_count = self.state.stats.reads;
        let is_idle =
            std::mem::replace(&mut self.state.cron.last_read_count, read_count) == read_count;
        if !is_idle {
            self.state.resident_memory.request_sample(used_memory());
        }
        let hz_period_ms = 1000 / self.state.config.hz.clamp(1, 500) as i64;
        let period_ms = if self.keys.next_expire_ms().is_some() {
            hz_period_ms.min(EXPIRE_TICK_MS)
        } else {
            hz_period_ms
        };
        let cron = &mut self.state.cron;
        let is_new_second = now_ms / 1000 != cron.last_tick_ms / 1000;
        cron.last_tick_ms = now_ms;
        cron.next_tick_ms = now_ms + period_ms;
        if is_new_second {
            self.state.buffer_pools.trim();
            self.state.propagator.shrink_buffers();
            if is_idle {
                drop(self.state.persistence.aof.take_spare_buffer());
            }
        }
        if cron.is_paused || self.state.server_flags.contains(ServerFlags::LOADING) {
            return;
        }
        cron.pending_tasks = (1 << CRON_TASKS.len()) - 1;
        self.run_persistence_cron();
        self.tick_compression(period_ms);
        if is_new_second {
            let divisor = if self.keys.is_compressing() {
                COMPRESSING_DEFRAG_DIVISOR
            } else {
                DEFRAG_THRESHOLD_DIVISOR
            };
            self.keys.start_defrag_if_fragmented(arena::used_bytes() / divisor);
            heap::trim(false);
            self.reload_tls_if_scheduled(now_ms);
        }
    }

    fn reload_tls_if_scheduled(&mut self, now_ms: i64) {
        let interval_seconds = self.state.config.tls_auto_reload_interval;
        let elapsed_seconds = now_ms / 1000 - self.state.cron.last_tls_reload_ms / 1000;
        if interval_seconds == 0 || elapsed_seconds < interval_seconds {
            return;
        }
        self.state.cron.last_tls_reload_ms = now_ms;
        self.state.reload_tls();
    }

    /// Runs one step of the next pending task, and returns whether any task is still pending.
    fn run_next_cron_task(&mut self) -> bool {
        loop {
            let task_index = self.state.cron.next_task;
            self.state.cron.next_task = (task_index + 1) % CRON_TASKS.len();
            let task_bit = 1 << task_index;
            if self.state.cron.pending_tasks & task_bit != 0 {
                if !CRON_TASKS[task_index](self) {
                    self.state.cron.pending_tasks &= !task_bit;
                }
                return self.state.cron.pending_tasks != 0;
            }
        }
    }

    fn run_cron_tasks(&mut self, budget_nanos: u64) {
        let stopwatch = self.state.stopwatch.clone();
        let spent_nanos =
            stopwatch.run_slice(budget_nanos, || self.run_next_cron_task()).spent_nanos;
        self.state.stats.cron_nanos += spent_nanos;
        let max_nanos = &mut self.state.stats.max_cron_step_nanos;
        *max_nanos = spent_nanos.max(*max_nanos);
        self.record_latency("cron", spent_nanos);
    }
}
