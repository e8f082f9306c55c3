//! Key expiry: lazy, on lookup, and active, in cron.

use super::key_listing::Lifetime;
use super::key_stats::EntryStats;
use super::{
    Database, Entry, EntryRef, Event, ExpireMode, KeyStats, Keyspace, Lock, LockMode, WriteBarrier,
};
use crate::structures::dict::{Item, Key};

/// Fields of one hash that are removed in one step.
const FIELDS_PER_STEP: usize = 128;

impl WriteBarrier {
    #[inline(always)]
    pub(super) fn has_expired(&self, entry: EntryRef<'_>) -> bool {
        entry.expire_ms().is_some_and(|expire_ms| {
            expire_ms < self.now_ms && self.expire_mode != ExpireMode::Ignore
        })
    }

    /// Updates statistics, records `event` and frees an entry that was removed from its database.
    pub(super) fn dispose_entry(
        &mut self,
        db: usize,
        key_stats: &mut KeyStats,
        entry: Entry,
        event: Event,
    ) {
        assert!(!self.locks.is_pinned(db, entry.view().key()), "the removal of a locked key");
        key_stats.remove(entry.view().key(), EntryStats::from_entry(entry.view()));
        self.key_listings.record_change(
            db,
            entry.view().key(),
            Lifetime::of(entry.view()),
            Lifetime::ABSENT,
        );
        self.changes.record(db, entry.view().key(), event);
        self.snapshot.free_after_save(db, entry, &mut self.lazy_free);
    }

    #[inline(never)]
    pub(super) fn expire_entry(&mut self, db: usize, key_stats: &mut KeyStats, entry: Entry) {
        self.counters.expired_keys += 1;
        self.dispose_entry(db, key_stats, entry, Event::EXPIRED);
    }

    pub(super) fn record_expired_fields(&mut self, db: usize, key: &[u8], fields: Vec<Vec<u8>>) {
        if !fields.is_empty() {
            self.counters.expired_fields += fields.len() as u64;
            self.changes.record_fields(db, key, Event::FIELDS_EXPIRED, fields);
        }
    }

    /// Active expiry of `entry` or of its fields. Returns the entry if it is to be kept.
    fn expire_entry_or_fields(
        &mut self,
        db: usize,
        key_stats: &mut KeyStats,
        mut entry: Entry,
    ) -> Option<Entry> {
        if self.locks.is_pinned(db, entry.view().key()) {
            return Some(entry);
        }
        if entry.view().expire_ms().is_some_and(|expire_ms| expire_ms < self.now_ms) {
            self.counters.expired_keys_active += 1;
            self.expire_entry(db, key_stats, entry);
            return None;
        }
        if self.snapshot.postpones_expiry(db, entry.view()) {
            return Some(entry);
        }
        self.snapshot.save_before_write(db, &mut entry);
        let before = EntryStats::from_entry(entry.view());
        let mut fields = Vec::new();
        if let Some(value) = entry.as_dyn_value_mut() {
            value.expire_fields(self.now_ms - 1, FIELDS_PER_STEP, &mut |field| {
                fields.push(field.to_vec())
            });
        }
        key_stats.replace(entry.view().key(), before, EntryStats::from_entry(entry.view()));
        self.counters.expired_fields_active += fields.len() as u64;
        self.record_expired_fields(db, entry.view().key(), fields);
        if entry.view().value_len() > 0 {
            return Some(entry);
        }
        self.dispose_entry(db, key_stats, entry, Event::DEL);
        None
    }
}

impl Keyspace {
    /// Whether a requested `expire_ms` has been reached, so that the key must be deleted now.
    #[inline]
    pub(crate) fn is_already_expired(&self, expire_ms: i64) -> bool {
        expire_ms <= self.now_ms() && self.barrier.expire_mode == ExpireMode::Remove
    }

    /// A lower bound on the expire times in all databases.
    pub fn next_expire_ms(&self) -> Option<i64> {
        self.databases.iter().filter_map(|database| database.store.next_expire_ms()).min()
    }

    /// Active expiry of one key, or of some of its fields, if their expire time has passed.
    pub(crate) fn expire_key(&mut self, db: usize, key: &Key) {
        let Database { store, key_stats, .. } = &mut self.databases[db];
        let Some(slot) = store.entry(key).into_occupied() else { return };
        if Entry::expire_ms_of(slot.get()).is_some_and(|expire_ms| expire_ms < self.barrier.now_ms)
        {
            let (entry, vacant) = slot.remove_to_vacant();
            if let Some(entry) = self.barrier.expire_entry_or_fields(db, key_stats, entry) {
                vacant.insert(entry);
            }
        }
    }

    /// Removes expired keys and fields in up to `groups` bucket groups. Returns whether more may
    /// remain. If a pinned key stops it, `needed_lock` is set to the lock that its removal needs.
    pub fn active_expire_step(
        &mut self,
        mut groups: usize,
        needed_lock: &mut Option<Lock<'static>>,
    ) -> bool {
        // An expired key is invisible already, and its removal would add to the buffers.
        if self.is_snapshot_buffer_full() {
            return false;
        }
        let expire_ms = self.now_ms() - 1;
        let barrier = &mut self.barrier;
        for (db, Database { store, key_stats, .. }) in self.databases.iter_mut().enumerate() {
            // The next step would find a locked key again, so the database waits for its lock.
            let mut has_locked_key = false;
            while groups > 0
                && !has_locked_key
                && store.expire_step(expire_ms, |entry| {
                    let key = entry.view().key();
                    if barrier.locks.is_pinned(db, key) {
                        has_locked_key = true;
                        needed_lock.get_or_insert_with(|| {
                            Lock::on_key(db, key, LockMode::Exclusive).into_owned()
                        });
                    }
                    barrier.expire_entry_or_fields(db, key_stats, entry)
                })
            {
                groups -= 1;
            }
        }
        // A large hash whose fields have expired is found again until the snapshot has saved it.
        groups == 0 && !self.barrier.snapshot.take_postponed_expiry()
    }
}
