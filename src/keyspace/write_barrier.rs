//! The state that a write updates besides its database, and all that other modules may do with it.

use super::changes::{ChangeRecords, ChangeTracker, Event};
use super::cold_accesses::ColdAccesses;
use super::key_listing::KeyListings;
use super::locks::{LockTable, LockTarget};
use super::snapshot::Snapshot;
use super::unwritten_keys::UnwrittenKeys;
use super::{AccessClock, Entry, Keyspace, LazyFreeQueue};
use crate::config::KeyspaceEvents;
use crate::os::budget::FreeStep;
use crate::structures::dict::{Item, Key};

/// What a lookup does with an expired key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExpireMode {
    Remove,
    /// Reads treat it as missing, but it is not removed: on a replica, and while writes are paused.
    Hide,
    /// It is treated as not expired: for commands from the AOF or the primary, which send a DEL.
    Ignore,
}

#[derive(Clone, Copy, Default)]
pub struct KeyspaceCounters {
    pub(crate) hits: u64,
    pub misses: u64,
    pub(crate) expired_keys: u64,
    /// The part of `expired_keys` removed by active expiry.
    pub(crate) expired_keys_active: u64,
    pub evicted_keys: u64,
    pub(crate) expired_fields: u64,
    pub(crate) expired_fields_active: u64,
}

pub(super) struct WriteBarrier {
    pub now_ms: i64,
    pub(crate) expire_mode: ExpireMode,
    pub(crate) access_clock: AccessClock,
    pub changes: ChangeTracker,
    pub cold_accesses: ColdAccesses,
    pub counters: KeyspaceCounters,
    pub lazy_free: LazyFreeQueue,
    pub snapshot: Snapshot,
    pub locks: LockTable,
    pub key_listings: KeyListings,
    pub unwritten_keys: UnwrittenKeys,
}

impl WriteBarrier {
    pub fn new(seed: u64) -> Self {
        Self {
            now_ms: 0,
            expire_mode: ExpireMode::Remove,
            access_clock: AccessClock::new(seed),
            changes: ChangeTracker::new(),
            cold_accesses: ColdAccesses::default(),
            counters: KeyspaceCounters::default(),
            lazy_free: LazyFreeQueue::default(),
            snapshot: Snapshot::default(),
            locks: LockTable::default(),
            key_listings: KeyListings::default(),
            unwritten_keys: UnwrittenKeys::default(),
        }
    }
}

/// Change tracking.
impl Keyspace {
    #[inline(always)]
    pub fn changes(&self) -> &ChangeTracker {
        &self.barrier.changes
    }

    /// Changes since the server started, as the `save` points count them.
    #[inline(always)]
    pub fn dirty_count(&self) -> u64 {
        self.barrier.changes.dirty_count
    }

    /// Adds `count` changes by the running command to the dirty count.
    #[inline(always)]
    pub(crate) fn add_dirty(&mut self, count: usize) {
        self.barrier.changes.add_dirty(count);
    }

    /// Sets the dirty count back to `dirty_count`, after commands that only reloaded the data.
    pub(crate) fn restore_dirty_count(&mut self, dirty_count: u64) {
        self.barrier.changes.dirty_count = dirty_count;
    }

    /// Sets whether the running command must be propagated. Returns the previous value.
    #[inline(always)]
    pub(crate) fn set_command_dirty(&mut self, is_dirty: bool) -> bool {
        std::mem::replace(&mut self.barrier.changes.is_command_dirty, is_dirty)
    }

    /// Records `event` for `key` of database `db`, without incrementing the dirty count.
    pub fn record_event(&mut self, db: usize, key: &[u8], event: Event) {
        self.barrier.changes.record(db, key, event);
    }

    /// Sets whether a client watches, tracks or is blocked on a key.
    #[inline]
    pub(crate) fn set_has_key_listeners(&mut self, has_key_listeners: bool) {
        self.barrier.changes.has_key_listeners = has_key_listeners;
    }

    /// Sets the notification classes that are enabled and may have a subscriber.
    #[inline]
    pub(crate) fn set_notified_classes(&mut self, classes: KeyspaceEvents) {
        self.barrier.changes.notified_classes = classes;
    }

    /// The changes that have been recorded and not yet processed.
    #[inline]
    pub(crate) fn change_records_mut(&mut self) -> &mut ChangeRecords {
        &mut self.barrier.changes.records
    }
}

/// Expiry, access tracking, lazy free and statistics.
impl Keyspace {
    #[inline(always)]
    pub(crate) fn expire_mode(&self) -> ExpireMode {
        self.barrier.expire_mode
    }

    /// Returns the previous mode.
    #[inline]
    pub(crate) fn set_expire_mode(&mut self, mode: ExpireMode) -> ExpireMode {
        std::mem::replace(&mut self.barrier.expire_mode, mode)
    }

    #[inline(always)]
    pub(crate) fn access_clock(&self) -> &AccessClock {
        &self.barrier.access_clock
    }

    /// Sets whether lookups leave access clocks unchanged. Returns the previous value.
    #[inline(always)]
    pub(crate) fn set_no_touch(&mut self, no_touch: bool) -> bool {
        std::mem::replace(&mut self.barrier.access_clock.no_touch, no_touch)
    }

    #[inline]
    pub fn lazy_free(&self) -> &LazyFreeQueue {
        &self.barrier.lazy_free
    }

    /// Frees an entry that is in no database, incrementally if it is large.
    pub(crate) fn free_entry(&mut self, entry: Entry) {
        self.barrier.lazy_free.free_entry(entry);
    }

    /// Adds a command's large temporaries to the lazy free queue.
    #[inline(always)]
    pub(crate) fn free_temporaries(&mut self, temporaries: Vec<FreeStep>) {
        if !temporaries.is_empty() {
            self.barrier.lazy_free.temporaries.extend(temporaries);
        }
    }

    /// The hits and the misses so far.
    #[inline(always)]
    pub(crate) fn get_lookup_counts(&self) -> [u64; 2] {
        [self.barrier.counters.hits, self.barrier.counters.misses]
    }

    /// Forgets the running command's hits and misses, before it is restarted.
    pub(crate) fn undo_lookup_counts(&mut self, counts: [u64; 2]) {
        [self.barrier.counters.hits, self.barrier.counters.misses] = counts;
        self.barrier.changes.records.remove_misses();
    }

    /// Frees about `budget` blocks of the lazy free queue. Returns whether more remain.
    pub fn lazy_free_step(&mut self, budget: usize) -> bool {
        self.barrier.lazy_free.free_step(budget)
    }

    #[inline]
    pub fn counters(&self) -> KeyspaceCounters {
        self.barrier.counters
    }

    /// CONFIG RESETSTAT.
    pub(crate) fn reset_counters(&mut self) {
        self.barrier.counters = KeyspaceCounters::default();
        self.barrier.lazy_free.freed_count = 0;
        self.reset_compression_counters();
    }
}

/// Key locks.
impl Keyspace {
    #[inline(always)]
    pub(crate) fn locks(&self) -> &LockTable {
        &self.barrier.locks
    }

    pub(crate) fn locks_mut(&mut self) -> &mut LockTable {
        &mut self.barrier.locks
    }

    pub(super) fn assert_unlocked(&self, db: usize) {
        assert!(self.locks().find_database_holder(db).is_none(), "database {db} has a locked key");
    }

    /// Whether a lookup for reading may change `target`, by expiring a key or a hash field.
    pub(crate) fn may_expire_on_lookup(&self, db: usize, target: &LockTarget<'_>) -> bool {
        let store = &self.databases[db].store;
        let has_passed = |expire_ms: Option<i64>| expire_ms.is_some_and(|ms| ms < self.now_ms());
        if self.expire_mode() == ExpireMode::Ignore || !has_passed(store.next_expire_ms()) {
            return false;
        }
        match target {
            LockTarget::Key(key) => {
                has_passed(store.get(&Key::new(key)).and_then(Entry::expire_ms_of))
            }
            LockTarget::Pattern { .. } => true,
        }
    }
}
