//! Enforcement of `maxmemory`.
//!
//! Each command first evicts for a bounded time, and cron does the rest. One large value can
//! displace more small keys than that, so a write that finds eviction lagging yields and retries:
//! writers slow to the rate of eviction, and readers are not delayed.
//!
//! Compression comes before eviction, and writers wait for it in the same way.
//!
//! The limit is meant for RSS, and evicting small values to store large ones leaves fragmentation
//! that the large ones cannot use. So eviction also defragments, and releases the emptied pages.
//! While RSS is over the limit, freed pages are returned to the OS immediately.

use super::state::evictor::Evictor;
use super::state::sliced::RemovalTask;
use super::{CommandContext, Origin, Rejection, ServerFlags};
use crate::command_table::Flags;
use crate::keyspace::{Alternative, EvictionStep, PressureStep};
use crate::os::{client_memory, heap};
use crate::resp::{Args, Error};
use crate::stats::used_memory;
use crate::structures::arena;

/// The maximum time that one command spends on eviction.
const MAX_EVICTION_NANOS: u64 = 300_000;

/// A write is postponed when eviction lags by `maxmemory` divided by this. Large requests are the
/// usual cause, so they are postponed first.
const LARGE_WRITE_LAG_DIVISOR: usize = 64;
const SMALL_WRITE_LAG_DIVISOR: usize = 8;
const MIN_LAG_BYTES: usize = 1 << 20;
const MIN_LARGE_WRITE_BYTES: usize = 1 << 10;

/// Fragmentation is checked each time that `maxmemory` divided by this has been freed.
const FRAGMENTATION_CHECK_DIVISOR: usize = 512;

/// Fragmentation, as a divisor of `maxmemory`, that starts defragmentation, and that makes writers
/// wait for it.
const DEFRAG_THRESHOLD_DIVISOR: usize = 20;
const URGENT_DEFRAG_DIVISOR: usize = 10;

/// As divisors of `maxmemory`: the bytes allocated or freed between RSS checks, and the amount by
/// which RSS may exceed the limit.
const RSS_CHECK_DIVISOR: usize = 64;
const RSS_TOLERANCE_DIVISOR: usize = 10;
const MIN_RSS_CHECK_INTERVAL_BYTES: usize = 256 << 10;

/// Any command needs the shared input and output buffers. This much of them counts as the server's
/// own overhead, so that `used_memory` stays under the limit while no client has a backlog.
const COUNTED_CLIENT_BYTES: usize = 128 << 10;

#[inline]
fn get_uncounted_client_memory() -> usize {
    client_memory::used_bytes().saturating_sub(COUNTED_CLIENT_BYTES)
}

impl CommandContext<'_> {
    pub(crate) fn configure_eviction(&mut self) {
        self.state.server_flags.set(ServerFlags::MAXMEMORY, self.state.config.maxmemory > 0);
        self.state.evictor = Evictor::new(self.state.evictor.startup_rss);
        arena::set_low_memory_mode(false);
        self.keys.limit_table_growth(usize::MAX);
        self.keys.clear_eviction_pool();
    }

    /// Memory not counted against `maxmemory`. Evicting a key propagates a DEL, so counting the
    /// propagation buffers could evict every key. So could counting one client's buffers.
    pub(crate) fn uncounted_memory(&self) -> usize {
        let uncounted = get_uncounted_client_memory()
            + self.keys.non_resident_bytes()
            + self.keys.get_snapshot_retained_bytes();
        if !heap::is_global_allocator() {
            // The other buffers are not in `used_memory` at all.
            return uncounted;
        }
        let propagator = &self.state.propagator;
        let backlog = &self.state.replication.backlog;
        self.get_aof_memory()
            + propagator.replicas.memory_usage()
            + backlog.memory_usage().saturating_sub(self.state.config.repl_backlog_size)
            + self.state.replication.get_sync_memory()
            + self.keys.get_snapshot_sink_memory()
            + uncounted
    }

    pub(super) fn counted_memory(&self) -> usize {
        used_memory().saturating_sub(self.uncounted_memory())
    }

    #[inline]
    pub(super) fn is_over_limit(&self) -> bool {
        let limit = self.state.config.maxmemory;
        limit > 0
            && used_memory().saturating_sub(get_uncounted_client_memory()) > limit
            && self.counted_memory() > limit
    }

    /// Evicts keys before a command, and rejects it with OOM if no memory can be freed.
    pub(crate) fn check_maxmemory(
        &mut self,
        flags: Flags,
        args: Args<'_>,
    ) -> Result<(), Rejection> {
        // A running transaction or script is never interrupted, and no key is evicted during it.
        if self.origin == Origin::Client && !self.state.in_nested_event_loop {
            self.state.evictor.is_oom = false;
            let is_lagging = !self.perform_evictions() && self.is_eviction_lagging(args);
            if (is_lagging || self.is_eviction_blocked())
                && flags.contains(Flags::DENYOOM)
                && self.state.clients[self.client].blocked.is_none()
            {
                if is_lagging {
                    // Otherwise `run_removal_tasks` resumes the client.
                    self.state.evictor.has_postponed_write = !self.is_eviction_awaiting_lock();
                } else {
                    self.state.persistence.add_buffer_waiter();
                }
                return Err(Rejection::Postpone);
            }
            if self.state.clients[self.client].tracker.is_some() {
                // Send the invalidations for evicted keys before the reply, not just after the
                // client has cached a value.
                self.deliver_own_messages();
            }
        }
        if self.state.evictor.is_oom
            && flags.contains(Flags::DENYOOM)
            && self.origin != Origin::Exec
        {
            return Err(
                Error::new("OOM command not allowed when used memory > 'maxmemory'.").into()
            );
        }
        Ok(())
    }

    /// Whether keys must be evicted, but the snapshot's buffers have no capacity for their values.
    #[inline]
    fn is_eviction_blocked(&self) -> bool {
        self.keys.is_snapshot_buffer_full() && self.is_over_limit()
    }

    fn is_eviction_awaiting_lock(&self) -> bool {
        self.state.lock_waiters.removal_locks[RemovalTask::Eviction as usize].is_some()
    }

    /// Returns false if it ran out of time, or waits for a lock.
    fn perform_evictions(&mut self) -> bool {
        if used_memory() > self.state.evictor.next_check_bytes {
            self.check_fragmentation();
        }
        let mut has_more = self.state.evictor.is_defrag_urgent || self.is_over_limit();
        if has_more {
            let stopwatch = self.state.stopwatch.clone();
            let slice = stopwatch.run_slice(MAX_EVICTION_NANOS, || self.evict_step());
            let is_waiting = self.is_eviction_awaiting_lock()
                || self.state.compression.pending_alternative.is_some();
            has_more = slice.has_more || is_waiting && self.is_over_limit();
            self.record_latency("eviction-cycle", slice.spent_nanos);
        }
        if !has_more {
            let may_exceed_limit = self.state.server_flags.intersects(
                ServerFlags::LOADING | ServerFlags::WRITES_PAUSED | ServerFlags::READ_ONLY,
            );
            self.state.evictor.low_water_mark =
                if may_exceed_limit || self.state.evictor.is_oom { None } else { Some(0) };
        }
        !has_more
    }

    /// Whether memory has grown so far past the limit that a write of `args` must wait.
    #[cold]
    fn is_eviction_lagging(&mut self, args: Args<'_>) -> bool {
        let alternative = self.state.compression.pending_alternative;
        if alternative == Some(Alternative::Rejection) && self.is_over_limit() {
            // Compression has yet to decide whether there is room for the write.
            return true;
        }
        let counted = self.counted_memory();
        let limit = self.state.config.maxmemory;
        let low_water_mark = self.state.evictor.low_water_mark.get_or_insert(counted);
        *low_water_mark = counted.min(*low_water_mark);
        let is_large = args.iter().map(|arg| arg.len()).sum::<usize>() >= MIN_LARGE_WRITE_BYTES;
        let divisor = if is_large || alternative.is_some() {
            LARGE_WRITE_LAG_DIVISOR
        } else {
            SMALL_WRITE_LAG_DIVISOR
        };
        counted.saturating_sub(limit.max(*low_water_mark)) > MIN_LAG_BYTES.max(limit / divisor)
    }

    /// Frees a little memory if necessary. Returns whether more work remains.
    pub(crate) fn evict_step(&mut self) -> bool {
        if self.state.evictor.is_defrag_urgent {
            self.state.evictor.is_defrag_urgent = self.keys.defrag_step();
            return true;
        }
        self.state.compression.pending_alternative = None;
        if !self.is_over_limit() {
            return false;
        }
        let before = used_memory();
        if !self.keys.lazy_free().is_empty() {
            self.keys.lazy_free_step(256);
        } else if let step @ (PressureStep::Progress | PressureStep::AwaitingDictionary) =
            self.compress_for_maxmemory()
        {
            self.state.evictor.is_oom = false;
            if step == PressureStep::AwaitingDictionary {
                return false;
            }
        } else if self.are_writes_paused()
            || !self.state.has_aof_capacity()
            || self.state.replication.is_replica() && self.state.config.replica_ignore_maxmemory
        {
            // A replica gets evictions from its primary, and a pause guarantees that the data set
            // does not change. An AOF without capacity admits no write that needs the memory.
            return false;
        } else if self.keys.is_snapshot_buffer_full() {
            return false;
        } else {
            let config = &self.state.config;
            let policy = config.maxmemory_policy;
            let samples = config.maxmemory_samples;
            let step = self.keys.evict_step(policy, samples, &mut self.state.rng);
            self.state.evictor.is_oom = matches!(step, EvictionStep::NoVictim);
            if let EvictionStep::Locked(lock) = step {
                self.queue_removal_lock(RemovalTask::Eviction, lock);
                return false;
            }
            self.apply_changes(true);
            self.finish_execution_unit();
        }
        self.state.evictor.freed_bytes += before.saturating_sub(used_memory());
        if self.state.evictor.freed_bytes
            > self.state.config.maxmemory / FRAGMENTATION_CHECK_DIVISOR
        {
            self.check_fragmentation();
        }
        !self.state.evictor.is_oom && (self.state.evictor.is_defrag_urgent || self.is_over_limit())
    }

    #[cold]
    fn check_fragmentation(&mut self) {
        let used = self.counted_memory();
        let limit = self.state.config.maxmemory;
        let fragmentation = arena::get_fragmentation();
        let evictor = &mut self.state.evictor;
        evictor.bytes_since_rss_check +=
            evictor.freed_bytes.max(limit / FRAGMENTATION_CHECK_DIVISOR);
        evictor.freed_bytes = 0;
        evictor.next_check_bytes = used_memory() + limit / FRAGMENTATION_CHECK_DIVISOR;
        self.keys.limit_table_growth(limit.saturating_sub(used) / 2);
        self.keys.start_defrag_if_fragmented(limit / DEFRAG_THRESHOLD_DIVISOR);
        evictor.is_defrag_urgent = self.keys.is_defragging()
            && used + fragmentation.fragmented_bytes > limit + limit / URGENT_DEFRAG_DIVISOR;
        if fragmentation.empty_page_bytes > limit / 64 {
            arena::purge_pages(4 * limit / FRAGMENTATION_CHECK_DIVISOR);
        }
        if evictor.bytes_since_rss_check
            > MIN_RSS_CHECK_INTERVAL_BYTES.max(limit / RSS_CHECK_DIVISOR)
        {
            evictor.bytes_since_rss_check = 0;
            self.check_rss();
        }
    }

    fn check_rss(&mut self) {
        let limit = self.state.config.maxmemory;
        let excluded_bytes = self.state.evictor.startup_rss
            + self.uncounted_memory()
            + self.state.persistence.chunk_totals.get_resident_bytes();
        // This is the sample that the previous check requested, unless cron has taken a later one.
        let resident_bytes = self.state.resident_memory.get_latest_bytes();
        let is_rss_over_limit =
            resident_bytes.saturating_sub(excluded_bytes + limit / RSS_TOLERANCE_DIVISOR) > limit;
        arena::set_low_memory_mode(is_rss_over_limit);
        if is_rss_over_limit {
            heap::trim(true);
        }
        self.state.resident_memory.request_sample(used_memory());
    }
}
