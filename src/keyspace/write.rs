//! The write barrier, through which every write goes.

use super::entry::{clear_slot_marks, overwrite_slot, set_slot_clock};
use super::key_listing::Lifetime;
use super::key_stats::EntryStats;
use super::{Entry, EntryRef, Event, KeyStats, Keyspace, WriteBarrier};
use crate::resp::{Error, SharedBlob};
use crate::structures::dict::{BucketSlot, Item, Key, Occupied};
use crate::text::IntOrBytes;
use crate::values::{ObjectType, RawString, StoredValue, StringRef};

/// The result of one lookup, used to replace or remove the key or set its expire time. After a
/// change, record its event with [`Self::commit`].
pub(crate) struct WriteGuard<'a> {
    /// `None` only while a method is replacing it.
    pub(super) slot: Option<BucketSlot<'a, Entry>>,
    pub(super) key: &'a [u8],
    pub(super) db: usize,
    pub(super) key_stats: &'a mut KeyStats,
    pub(super) barrier: &'a mut WriteBarrier,
}

impl Keyspace {
    #[inline(always)]
    pub(crate) fn lookup_write<'a>(&'a mut self, key: &Key<'a>) -> WriteGuard<'a> {
        let db = self.selected;
        let barrier = &mut self.barrier;
        // A suspended command borrows the value, so a wrong key spec must not get past this.
        assert!(!barrier.locks.is_pinned(db, key), "a write to a locked key");
        let database = &mut self.databases[db];
        barrier.unwritten_keys.record_write(db, key);
        let slot = match database.store.entry(key) {
            BucketSlot::Occupied(slot) if barrier.has_expired(slot.get()) => {
                let (entry, vacant) = slot.remove_to_vacant();
                barrier.expire_entry(db, &mut database.key_stats, entry);
                BucketSlot::Vacant(vacant)
            }
            BucketSlot::Occupied(mut slot) => {
                if barrier.snapshot.is_unsaved(slot.get()) {
                    slot.update(|entry| barrier.snapshot.save_before_write(db, entry));
                }
                let clock = barrier.access_clock.touch(slot.get().clock(), true);
                set_slot_clock(&mut slot, clock);
                clear_slot_marks(&mut slot, true);
                BucketSlot::Occupied(slot)
            }
            vacant => vacant,
        };
        WriteGuard {
            slot: Some(slot),
            key: key.bytes(),
            db,
            key_stats: &mut database.key_stats,
            barrier,
        }
    }

    /// Removes a key as DEL does. Returns whether it existed.
    #[inline]
    pub fn delete(&mut self, key: &Key) -> bool {
        if self.is_snapshotting() && self.delete_large_unsaved(key) {
            return true;
        }
        self.lookup_write(key).delete()
    }

    /// Transfers a large unsaved value to the snapshot, so that it need not be saved first. Returns
    /// whether `key` had one.
    #[inline(never)]
    fn delete_large_unsaved(&mut self, key: &Key) -> bool {
        let (db, barrier) = (self.selected, &mut self.barrier);
        let database = &mut self.databases[db];
        let Some(slot) = database.store.entry(key).into_occupied() else { return false };
        if !barrier.snapshot.is_large_and_unsaved(slot.get()) || barrier.has_expired(slot.get()) {
            return false;
        }
        barrier.changes.add_dirty(1);
        barrier.dispose_entry(db, &mut database.key_stats, slot.remove(), Event::DEL);
        true
    }

    /// Removes a key whose slot belongs to another cluster node. The removal is neither propagated
    /// nor counted as a change, since TRIMSLOTS stands for it.
    pub(crate) fn delete_foreign_key(&mut self, key: &Key) {
        let (db, barrier) = (self.selected, &mut self.barrier);
        let database = &mut self.databases[db];
        if let Some(slot) = database.store.entry(key).into_occupied() {
            barrier.dispose_entry(db, &mut database.key_stats, slot.remove(), Event::SILENT);
        }
    }

    /// Stores the result of a command such as SINTERSTORE, overwriting any old value. An empty
    /// `value` deletes the key.
    pub fn store<T: StoredValue>(&mut self, key: &Key, value: T, event: Event) {
        if value.is_empty() {
            self.delete(key);
        } else {
            let mut write = self.lookup_write(key);
            write.put(Entry::with_value(key, value, None));
            write.commit(event);
        }
    }
}

impl<'a> WriteGuard<'a> {
    #[inline(always)]
    pub fn get(&self) -> Option<EntryRef<'_>> {
        match &self.slot {
            Some(BucketSlot::Occupied(slot)) => Some(slot.get()),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn get_string(&self) -> Result<Option<StringRef<'_>>, Error> {
        self.get().map(EntryRef::as_string).transpose()
    }

    #[inline(always)]
    pub fn expire_ms(&self) -> Option<i64> {
        self.get()?.expire_ms()
    }

    #[inline(always)]
    pub(super) fn occupied(&mut self) -> Option<&mut Occupied<'a, Entry>> {
        match &mut self.slot {
            Some(BucketSlot::Occupied(slot)) => Some(slot),
            _ => None,
        }
    }

    /// Sets the key to a new string, as SET does.
    #[inline(always)]
    pub(crate) fn set_string(&mut self, value: IntOrBytes<'_>, expire_ms: Option<i64>) {
        let before = self.get().map(EntryRef::value_type);
        self.update_string(value, expire_ms);
        self.record_overwrite(before);
    }

    /// [`Self::set_string`] to an argument. `block` is the string that it was read into, if any.
    #[inline(always)]
    pub(crate) fn set_string_arg(
        &mut self,
        arg: &[u8],
        block: Option<SharedBlob>,
        expire_ms: Option<i64>,
    ) {
        match block {
            Some(block) => self.set_shared_string(block, expire_ms),
            None => self.set_string(IntOrBytes::parse(arg), expire_ms),
        }
    }

    #[cold]
    fn set_shared_string(&mut self, block: SharedBlob, expire_ms: Option<i64>) {
        self.put(Entry::with_value(self.key, RawString::Shared(block), expire_ms));
    }

    /// Updates the key's string, as INCR does, in place if `value` fits.
    #[inline(always)]
    pub(crate) fn update_string(&mut self, value: IntOrBytes<'_>, expire_ms: Option<i64>) {
        if let Some(BucketSlot::Occupied(slot)) = &mut self.slot
            && let Some(old) = slot.get().as_plain_string()
            && let old_len = old.to_int_or_bytes().text_len()
            && let old_expire_ms = slot.get().expire_ms()
            && overwrite_slot(slot, value, expire_ms)
        {
            if (old_len, old_expire_ms) != (value.text_len(), expire_ms) {
                self.key_stats.replace(
                    self.key,
                    EntryStats::new(ObjectType::String, old_len, None, old_expire_ms),
                    EntryStats::new(ObjectType::String, value.text_len(), None, expire_ms),
                );
                let [before, after] = [old_expire_ms, expire_ms].map(Lifetime::until);
                self.barrier.key_listings.record_change(self.db, self.key, before, after);
            }
            if let Some(earlier_ms) =
                expire_ms.filter(|&new| old_expire_ms.is_none_or(|old| new < old))
            {
                slot.record_expire_time(earlier_ms);
            }
        } else {
            self.insert_string(value, expire_ms);
        }
    }

    #[inline(never)]
    fn insert_string(&mut self, value: IntOrBytes<'_>, expire_ms: Option<i64>) {
        self.insert_entry(Entry::with_string(self.key, value, expire_ms));
    }

    /// Stores `entry`, which must have this key.
    #[inline]
    pub(crate) fn put(&mut self, entry: Entry) {
        let before = self.get().map(EntryRef::value_type);
        self.insert_entry(entry);
        self.record_overwrite(before);
    }

    /// Records the events for overwriting a value of type `before`.
    #[inline(always)]
    pub(crate) fn record_overwrite(&mut self, before: Option<ObjectType>) {
        if before.is_some() && !self.barrier.changes.notified_classes.is_empty() {
            self.record_event(Event::OVERWRITTEN);
            if before != self.get().map(EntryRef::value_type) {
                self.record_event(Event::TYPE_CHANGED);
            }
        }
    }

    pub(super) fn insert_entry(&mut self, entry: Entry) {
        if self.insert_without_event(entry) {
            self.record_event(Event::NEW);
        }
    }

    /// Returns whether the key is new.
    #[inline]
    pub(super) fn insert_without_event(&mut self, mut entry: Entry) -> bool {
        let clock =
            self.get().map_or_else(|| self.barrier.access_clock.initial_clock(), EntryRef::clock);
        entry.set_clock_and_parity(clock, self.barrier.snapshot.parity);
        let stats = EntryStats::from_entry(entry.view());
        self.record_lifetime(Lifetime::of(entry.view()));
        let (slot, is_new) = match self.slot.take().expect("the slot is restored after each change")
        {
            BucketSlot::Vacant(slot) => {
                self.key_stats.add(self.key, stats);
                (slot.insert(entry), true)
            }
            BucketSlot::Occupied(mut slot) => {
                let old = slot.update(|old| std::mem::replace(old, entry));
                self.key_stats.replace(self.key, EntryStats::from_entry(old.view()), stats);
                self.barrier.lazy_free.free_entry(old);
                (slot, false)
            }
        };
        self.slot = Some(BucketSlot::Occupied(slot));
        is_new
    }

    /// Tells the running KEYS commands that the key is about to have `lifetime`.
    #[inline(always)]
    fn record_lifetime(&mut self, lifetime: Lifetime) {
        let before = self.get().map_or(Lifetime::ABSENT, Lifetime::of);
        self.barrier.key_listings.record_change(self.db, self.key, before, lifetime);
    }

    pub fn set_expire(&mut self, expire_ms: Option<i64>) {
        if self.get().is_some() {
            self.record_lifetime(Lifetime::until(expire_ms));
        }
        let Some(BucketSlot::Occupied(slot)) = &mut self.slot else { return };
        let before = EntryStats::from_entry(slot.get());
        slot.update(|entry| entry.set_expire(expire_ms));
        self.key_stats.replace(self.key, before, EntryStats::from_entry(slot.get()));
    }

    /// Sets the bits that [`super::AccessClock`] reads.
    pub fn set_clock(&mut self, clock: u32) {
        if let Some(slot) = self.occupied() {
            set_slot_clock(slot, clock);
        }
    }

    /// Removes and returns the entry, to be inserted under another key or in another database.
    #[inline]
    pub fn take(&mut self) -> Option<Entry> {
        self.get()?;
        self.record_lifetime(Lifetime::ABSENT);
        let (entry, vacant) = self.slot.take()?.into_occupied()?.remove_to_vacant();
        self.slot = Some(BucketSlot::Vacant(vacant));
        self.key_stats.remove(self.key, EntryStats::from_entry(entry.view()));
        Some(entry)
    }

    /// Removes the key. Returns whether it existed.
    #[inline]
    pub fn remove(&mut self) -> bool {
        let Some(entry) = self.take() else { return false };
        self.barrier.lazy_free.free_entry(entry);
        true
    }

    /// [`Self::remove`], committed as a DEL.
    #[inline]
    pub fn delete(&mut self) -> bool {
        let found = self.remove();
        if found {
            self.commit(Event::DEL);
        }
        found
    }

    /// Counts the lookup as a hit or a miss, for a write that also returns the value.
    pub(crate) fn count_read(&mut self) {
        if self.get().is_some() {
            self.barrier.counters.hits += 1;
        } else {
            self.barrier.counters.misses += 1;
            self.record_event(Event::MISS);
        }
    }

    /// Records `event` without incrementing the dirty count.
    #[inline(always)]
    pub fn record_event(&mut self, event: Event) {
        self.barrier.changes.record(self.db, self.key, event);
    }

    /// Increments the dirty count and records `event`.
    #[inline(always)]
    pub fn commit(&mut self, event: Event) {
        self.barrier.changes.add_dirty(1);
        self.record_event(event);
    }
}
