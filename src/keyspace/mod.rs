//! Databases, entries, expiry and change tracking.
//!
//! Every write goes through one write barrier ([`Keyspace::lookup_write`], or [`Keyspace::edit`] on
//! top of it), which handles lazy expiry, the access clock, the snapshot's copy, key statistics and
//! change tracking. Expiry and eviction use it too, so no handler can omit a side effect.

mod big_key_index;
mod big_keys;
mod changes;
mod cold_accesses;
mod compression;
mod defrag;
mod edit;
mod entry;
mod eviction;
mod expiry;
mod key_listing;
mod key_scan;
mod key_stats;
mod key_store;
mod kind;
mod lazy_free;
mod locks;
mod lru_lfu;
mod prefetch;
pub(crate) mod propagation;
mod read;
pub(crate) mod replacement;
mod restore;
mod slot;
mod slot_store;
mod snapshot;
mod snapshot_queue;
mod unwritten_keys;
mod write;
mod write_barrier;

pub use changes::Event;
pub(crate) use changes::{Change, ChangeRecords};
pub(crate) use compression::{Alternative, KeyClassifier, MIN_COMPRESSED_DATA_BYTES, PressureStep};
pub(crate) use edit::EditGuard;
pub use entry::{Entry, EntryRef, Layout};
pub(crate) use eviction::EvictionStep;
pub(crate) use key_scan::KeyScan;
pub(crate) use key_stats::KeyStats;
pub(crate) use key_store::KeyStore;
pub(crate) use lazy_free::LazyFreeQueue;
pub(crate) use locks::{Lock, LockMode, LockTable, LockTarget, Ticket};
pub(crate) use lru_lfu::AccessClock;
pub(crate) use prefetch::Lookup;
pub use slot::{SLOT_COUNT, Slot, compute_slot, find_pattern_slot, find_prefix_slot, get_key_slot};
pub(crate) use snapshot::SnapshotSink;
pub(crate) use snapshot_queue::ValueId;
pub(crate) use unwritten_keys::ReplyScope;
pub(crate) use write::WriteGuard;
pub(crate) use write_barrier::ExpireMode;

use crate::config::Config;
use crate::values::{RegisteredType, ValueTypeRegistry};
use compression::Compressor;
use defrag::DefragState;
use eviction::EvictionPool;
use write_barrier::WriteBarrier;

pub struct Database {
    store: KeyStore,
    key_stats: KeyStats,
}

impl Database {
    fn new(is_partitioned: bool) -> Self {
        Self { store: KeyStore::new(is_partitioned), key_stats: KeyStats::new() }
    }

    #[inline(always)]
    pub fn key_store(&self) -> &KeyStore {
        &self.store
    }

    pub fn key_stats(&self) -> &KeyStats {
        &self.key_stats
    }
}

pub struct Keyspace {
    databases: Vec<Database>,
    selected: usize,
    barrier: WriteBarrier,
    compressor: Compressor,
    defrag: DefragState,
    eviction_pool: EvictionPool,
    value_types: ValueTypeRegistry,
}

impl Keyspace {
    pub fn new(config: &Config, seed: u64) -> Self {
        let databases =
            (0..config.databases).map(|_| Database::new(config.cluster_enabled)).collect();
        let mut keys = Self {
            databases,
            selected: 0,
            barrier: WriteBarrier::new(seed),
            compressor: Compressor::default(),
            defrag: DefragState::default(),
            eviction_pool: EvictionPool::default(),
            value_types: ValueTypeRegistry::default(),
        };
        keys.configure(config);
        keys
    }

    /// Lets values of an extension type be loaded from a snapshot or by RESTORE.
    pub(crate) fn register_value_type(&mut self, value_type: RegisteredType) {
        self.value_types.register(value_type);
    }

    pub fn value_types(&self) -> &ValueTypeRegistry {
        &self.value_types
    }

    /// Applies options that may have changed.
    pub(crate) fn configure(&mut self, config: &Config) {
        self.barrier.access_clock.configure(config);
        self.barrier.cold_accesses.has_memory_limit = config.maxmemory > 0;
        self.compressor.configure(config);
    }

    /// The time that expire times are compared with. It is constant during a command, EXEC or
    /// script, so that a key cannot expire halfway through.
    #[inline(always)]
    pub fn now_ms(&self) -> i64 {
        self.barrier.now_ms
    }

    #[inline]
    pub fn set_time(&mut self, now_ms: i64) {
        self.barrier.now_ms = now_ms;
        self.barrier.access_clock.set_time(now_ms);
    }

    pub fn databases(&self) -> &[Database] {
        &self.databases
    }

    /// The number of the database that lookups go to.
    #[inline(always)]
    pub fn selected(&self) -> usize {
        self.selected
    }

    #[inline]
    pub fn select(&mut self, db: usize) {
        assert!(db < self.databases.len());
        self.selected = db;
    }

    /// Runs `action` with another database selected.
    pub(crate) fn with_database<R>(&mut self, db: usize, action: impl FnOnce(&mut Self) -> R) -> R {
        let selected = self.selected;
        self.select(db);
        let result = action(self);
        self.selected = selected;
        result
    }

    /// The selected database's keys.
    #[inline(always)]
    pub fn key_store(&self) -> &KeyStore {
        &self.databases[self.selected].store
    }

    /// Reserves capacity for about `keys` keys in the selected database.
    pub(crate) fn reserve(&mut self, keys: usize) {
        self.databases[self.selected].store.reserve(keys);
    }

    /// Empties database `db` immediately and frees its keys incrementally. Returns the key count.
    pub fn flush(&mut self, db: usize) -> usize {
        self.assert_unlocked(db);
        let empty_database = Database::new(self.databases[db].store.is_partitioned());
        let Database { store, .. } = std::mem::replace(&mut self.databases[db], empty_database);
        let len = store.len();
        self.barrier.key_listings.move_databases(|other| (other != db).then_some(other));
        self.barrier.unwritten_keys.record_database_write(db);
        if let Some(store) = self.barrier.snapshot.retain_flushed(db, store) {
            self.barrier.lazy_free.free_store(store);
        }
        if len > 0 || db == 0 {
            self.drop_dictionaries_if_empty();
        }
        len
    }

    pub(crate) fn swap(&mut self, first: usize, second: usize) {
        self.assert_unlocked(first);
        self.assert_unlocked(second);
        self.databases.swap(first, second);
        self.compressor.record_database_swap();
        self.barrier.key_listings.move_databases(|db| match db {
            _ if db == first => Some(second),
            _ if db == second => Some(first),
            _ => Some(db),
        });
        self.barrier.unwritten_keys.record_database_write(first);
        self.barrier.unwritten_keys.record_database_write(second);
        self.barrier.snapshot.swap(first, second);
    }

    /// Rehashes up to `buckets` buckets of one database that is being resized. Returns whether
    /// there was such a database.
    pub fn rehash(&mut self, buckets: usize) -> bool {
        self.databases.iter_mut().any(|database| database.store.rehash_in_cron(buckets))
    }

    /// Pauses or resumes rehashing of the selected database by operations and cron.
    pub(crate) fn set_rehash_paused(&mut self, is_paused: bool) {
        self.databases[self.selected].store.set_rehash_paused(is_paused);
    }

    /// Rehashes up to `buckets` buckets of the selected database, even if rehashing is paused.
    /// Returns how many remain.
    pub(crate) fn advance_rehash(&mut self, buckets: usize) -> usize {
        self.databases[self.selected].store.advance_rehash(buckets)
    }
}
