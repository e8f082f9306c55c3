//! A point-in-time snapshot, taken while writes continue and without a fork.
//!
//! Each entry has a parity bit, and so has the keyspace. Normally they are equal. Starting a
//! snapshot flips the keyspace's bit, which marks every entry as unsaved in O(1). From then on:
//!
//! - a cursor scans the databases, saving entries and flipping their bits;
//! - the write barrier saves an entry just before its first change;
//! - a new entry is created with the keyspace's bit, so it is never saved;
//! - FLUSHALL transfers its tables to the snapshot instead of freeing them.
//!
//! A large value would take too long to save in one step, so it is queued and saved in slices. A
//! write to it first checks [`Keyspace::must_wait_for_snapshot`], and is postponed until that value
//! is saved. If a write reaches the barrier anyway, as a script's can, the remainder is saved
//! synchronously. A large value that is deleted is transferred to the snapshot.

use std::any::Any;

use super::snapshot_queue::{FlushedStore, LargeValueQueue, ValueId};
use super::{Entry, EntryRef, KeyStore, Keyspace, LazyFreeQueue};
use crate::structures::dict::{Item, Key};

/// Saving this much takes about a tenth of a millisecond.
const LARGE_VALUE_BYTES: usize = 128 << 10;

/// Receives each entry of a snapshot once, in no order: databases are interleaved.
pub trait SnapshotSink: Any {
    fn save(&mut self, db: usize, entry: EntryRef<'_>);

    /// Saves the next slice of `entry`, and returns whether it is complete. Slices of several
    /// values may be interleaved, and `id` tells them apart.
    fn save_slice(&mut self, db: usize, entry: EntryRef<'_>, id: ValueId) -> bool;

    /// The partly saved value that everything else in the output must follow.
    fn get_main_value(&self) -> Option<ValueId>;

    /// Whether the buffers are at their limit, so that only what cannot wait should be saved.
    fn is_full(&self) -> bool;

    /// The part of the buffers that is in `used_memory`.
    fn memory_usage(&self) -> usize;
}

/// The scan position in one database. It stays with its tables through SWAPDB and FLUSHALL.
#[derive(Clone, Copy)]
struct DatabaseScan {
    /// The number that the database had when the snapshot began.
    db: usize,
    cursor: u64,
}

#[derive(Default)]
pub(super) struct Snapshot {
    pub(crate) parity: bool,
    /// `None` after an abort, when the scan continues only to update the parity bits.
    sink: Option<Box<dyn SnapshotSink>>,
    /// By database; `None` once its scan is complete.
    scans: Vec<Option<DatabaseScan>>,
    /// Every database before this index has been scanned.
    first_unfinished: usize,
    flushed: Vec<(DatabaseScan, FlushedStore)>,
    large_values: LargeValueQueue,
    has_postponed_expiry: bool,
}

impl Snapshot {
    #[inline(always)]
    pub(crate) fn is_unsaved(&self, entry: EntryRef<'_>) -> bool {
        entry.parity() != self.parity
    }

    /// Whether the entry has yet to be saved, which takes several steps.
    #[inline]
    pub(crate) fn is_large_and_unsaved(&self, entry: EntryRef<'_>) -> bool {
        self.is_unsaved(entry)
            && self.sink.is_some()
            && entry.as_dyn_value().is_some_and(|value| {
                // The size is an estimate, so a queued value counts whatever it is now.
                value.memory_usage(4) > LARGE_VALUE_BYTES || self.is_queued(entry)
            })
    }

    /// Whether `entry`, of any database, may be partly saved.
    #[inline]
    pub(crate) fn is_queued(&self, entry: EntryRef<'_>) -> bool {
        self.is_unsaved(entry) && self.large_values.contains_key(entry.key())
    }

    fn get_original_db(&self, db: usize) -> usize {
        self.scans[db].expect("a database with an unsaved entry has a scan").db
    }

    /// The current number of the database that was `original_db`, unless it has been flushed.
    fn find_database(&self, original_db: usize) -> Option<usize> {
        let is_match = |&db: &usize| self.scans[db].is_some_and(|scan| scan.db == original_db);
        // Only SWAPDB makes the search necessary.
        std::iter::once(original_db).chain(0..self.scans.len()).find(is_match)
    }

    /// Saves `entry`, of the database now numbered `db`, if it is unsaved.
    #[inline(always)]
    pub(crate) fn save_before_write(&mut self, db: usize, entry: &mut Entry) {
        if self.is_unsaved(entry.view()) {
            self.save_immediately(db, entry);
        }
    }

    #[inline(never)]
    fn save_immediately(&mut self, db: usize, entry: &mut Entry) {
        let db = self.get_original_db(db);
        if self.is_large_and_unsaved(entry.view()) {
            let id = self.large_values.enqueue(db, entry.view()).id;
            while !self.save_slice(db, entry, id) {}
        } else {
            self.save(db, entry);
        }
    }

    #[inline]
    fn save(&mut self, original_db: usize, entry: &mut Entry) {
        if let Some(sink) = &mut self.sink {
            entry.view().read_scoped(|entry| sink.save(original_db, entry));
        }
        entry.set_clock_and_parity(entry.view().clock(), self.parity);
    }

    /// Continues saving the queued value `id`. Returns whether it is complete.
    fn save_slice(&mut self, original_db: usize, entry: &mut Entry, id: ValueId) -> bool {
        let sink = self.sink.as_mut().expect("an aborted snapshot has an empty queue");
        let is_done = entry.view().read_scoped(|entry| sink.save_slice(original_db, entry, id));
        if is_done {
            self.large_values.remove_stored(id);
            entry.set_clock_and_parity(entry.view().clock(), self.parity);
        }
        is_done
    }

    /// Whether a write to `entry` should be postponed. If so, the entry is queued for saving.
    #[inline]
    fn postpones_write(&mut self, db: usize, entry: EntryRef<'_>) -> bool {
        let must_wait = self.is_large_and_unsaved(entry);
        if must_wait {
            self.large_values.enqueue(self.get_original_db(db), entry).has_waiter = true;
        }
        must_wait
    }

    /// [`Self::postpones_write`] for the active expiry of a hash's fields.
    pub(crate) fn postpones_expiry(&mut self, db: usize, entry: EntryRef<'_>) -> bool {
        let must_wait = self.postpones_write(db, entry);
        self.has_postponed_expiry |= must_wait;
        must_wait
    }

    pub(crate) fn take_postponed_expiry(&mut self) -> bool {
        std::mem::take(&mut self.has_postponed_expiry)
    }

    /// Frees an entry that was removed from its database, after saving it if necessary.
    #[inline]
    pub(crate) fn free_after_save(
        &mut self,
        db: usize,
        mut entry: Entry,
        lazy_free: &mut LazyFreeQueue,
    ) {
        if self.is_large_and_unsaved(entry.view()) {
            self.large_values.retain_removed(self.get_original_db(db), entry);
        } else {
            self.save_before_write(db, &mut entry);
            lazy_free.free_entry(entry);
        }
    }

    pub(crate) fn swap(&mut self, first: usize, second: usize) {
        if !self.scans.is_empty() {
            self.scans.swap(first, second);
            self.first_unfinished = self.first_unfinished.min(first).min(second);
            self.large_values.release_waiters();
        }
    }

    /// Keeps the `store` of a flushed database if it has yet to be saved. Otherwise returns it.
    pub(crate) fn retain_flushed(&mut self, db: usize, store: KeyStore) -> Option<KeyStore> {
        let Some(scan) = self.scans.get_mut(db).and_then(Option::take) else { return Some(store) };
        if self.sink.is_none() || store.is_empty() {
            return Some(store);
        }
        self.flushed.push((scan, FlushedStore::new(store)));
        self.large_values.release_waiters();
        None
    }

    /// Scans one bucket and returns the next position, or `None` at the end. The cursor does not
    /// advance until the bucket's large entries have been saved.
    fn scan_step(&mut self, scan: DatabaseScan, store: &mut KeyStore) -> Option<DatabaseScan> {
        let cursor = store.scan_mut(scan.cursor, |entry| {
            if self.is_large_and_unsaved(entry.view()) {
                self.large_values.enqueue(scan.db, entry.view());
            } else if self.is_unsaved(entry.view()) {
                self.save(scan.db, entry);
            }
        });
        if self.large_values.is_empty() {
            (cursor != 0).then_some(DatabaseScan { cursor, ..scan })
        } else {
            Some(scan)
        }
    }

    /// Saves a slice of the queued value `id`, whose `key` is in `store`.
    fn save_slice_from_store(&mut self, db: usize, key: &[u8], id: ValueId, store: &mut KeyStore) {
        let mut slot =
            store.entry(&Key::new(key)).into_occupied().expect("a queued entry is in its store");
        slot.update(|entry| self.save_slice(db, entry, id));
    }
}

impl Keyspace {
    /// Whether the cursor has yet to reach the end, even if the snapshot has been aborted.
    #[inline]
    pub fn is_snapshotting(&self) -> bool {
        !self.barrier.snapshot.scans.is_empty()
    }

    pub fn begin_snapshot(&mut self, sink: Box<dyn SnapshotSink>) {
        assert!(!self.is_snapshotting());
        let snapshot = &mut self.barrier.snapshot;
        snapshot.parity = !snapshot.parity;
        snapshot.sink = Some(sink);
        snapshot.first_unfinished = 0;
        snapshot.scans =
            (0..self.databases.len()).map(|db| Some(DatabaseScan { db, cursor: 0 })).collect();
    }

    pub(crate) fn get_snapshot_sink<R: SnapshotSink>(&mut self) -> Option<&mut R> {
        (self.barrier.snapshot.sink.as_deref_mut()? as &mut dyn Any).downcast_mut()
    }

    /// Removes and returns the sink. Before the end of the scan, this aborts the snapshot.
    pub(crate) fn take_snapshot_sink<R: SnapshotSink>(&mut self) -> Option<Box<R>> {
        let (snapshot, lazy_free) = (&mut self.barrier.snapshot, &mut self.barrier.lazy_free);
        snapshot.large_values.clear(lazy_free);
        for (_, flushed) in snapshot.flushed.drain(..) {
            lazy_free.free_store(flushed.store);
        }
        (snapshot.sink.take()? as Box<dyn Any>).downcast().ok()
    }

    /// Whether a write to `key` of database `db` would make the write barrier save it.
    pub(crate) fn is_unsaved(&self, db: usize, key: &Key) -> bool {
        self.databases[db]
            .store
            .get(key)
            .is_some_and(|entry| self.barrier.snapshot.is_unsaved(entry))
    }

    /// Whether `key` of database `db` holds a large unsaved value. If so, it is queued for saving.
    pub(crate) fn must_wait_for_snapshot(&mut self, db: usize, key: &Key) -> bool {
        let entry = self.databases[db].store.get(key);
        entry.is_some_and(|entry| self.barrier.snapshot.postpones_write(db, entry))
    }

    /// Whether a write is waiting for a large value to be saved.
    pub(crate) fn has_snapshot_waiter(&self) -> bool {
        self.barrier.snapshot.large_values.find_awaited().is_some()
    }

    /// Whether a value that a write waited for has been saved or removed since the last call.
    pub(crate) fn take_released_waiters(&mut self) -> bool {
        self.barrier.snapshot.large_values.take_released_waiters()
    }

    /// See [`SnapshotSink::is_full`]. False once the write barrier has nothing left to save.
    #[inline]
    pub(crate) fn is_snapshot_buffer_full(&self) -> bool {
        self.is_snapshotting()
            && self.barrier.snapshot.sink.as_ref().is_some_and(|sink| sink.is_full())
    }

    pub(crate) fn get_snapshot_sink_memory(&self) -> usize {
        self.barrier.snapshot.sink.as_ref().map_or(0, |sink| sink.memory_usage())
    }

    /// The memory of the deleted values and flushed databases that only the snapshot holds.
    pub(crate) fn get_snapshot_retained_bytes(&self) -> usize {
        let snapshot = &self.barrier.snapshot;
        let flushed = snapshot.flushed.iter().map(|(_, flushed)| flushed);
        FlushedStore::sum_memory_usage(flushed, snapshot.large_values.removed_bytes)
    }

    /// Measures a part of a flushed database. Returns whether there was one.
    pub(crate) fn measure_flushed_step(&mut self) -> bool {
        self.barrier.snapshot.flushed.iter_mut().any(|(_, flushed)| flushed.measure_step())
    }

    /// Saves a slice of the smallest value that a write waits for. Returns whether there is one.
    pub(crate) fn save_awaited_slice(&mut self) -> bool {
        let Some(id) = self.barrier.snapshot.large_values.find_awaited() else { return false };
        self.save_queued_slice(id);
        true
    }

    /// Saves one bucket or one slice. Returns whether more remain.
    pub fn snapshot_step(&mut self) -> bool {
        let snapshot = &mut self.barrier.snapshot;
        if let Some(next_id) = snapshot.large_values.find_next() {
            let main_id = snapshot.sink.as_ref().and_then(|sink| sink.get_main_value());
            self.save_queued_slice(main_id.unwrap_or(next_id));
        } else if let Some((scan, mut flushed)) = snapshot.flushed.pop() {
            match snapshot.scan_step(scan, &mut flushed.store) {
                Some(scan) => snapshot.flushed.push((scan, flushed)),
                None => self.barrier.lazy_free.free_store(flushed.store),
            }
        } else if let Some(&scan) = snapshot.scans.get(snapshot.first_unfinished) {
            let db = snapshot.first_unfinished;
            match scan {
                Some(scan) => {
                    snapshot.scans[db] = snapshot.scan_step(scan, &mut self.databases[db].store)
                }
                None => snapshot.first_unfinished += 1,
            }
        } else {
            snapshot.scans.clear();
        }
        self.is_snapshotting()
    }

    fn save_queued_slice(&mut self, id: ValueId) {
        let snapshot = &mut self.barrier.snapshot;
        let Some((original_db, key)) = snapshot.large_values.locate_stored(id) else {
            let sink = snapshot.sink.as_mut().expect("an aborted snapshot has an empty queue");
            let removed = snapshot.large_values.get_removed(id);
            if removed.entry.view().read_scoped(|entry| sink.save_slice(removed.db, entry, id)) {
                snapshot.large_values.free_removed(id, &mut self.barrier.lazy_free);
            }
            return;
        };
        if let Some(db) = snapshot.find_database(original_db) {
            snapshot.save_slice_from_store(original_db, &key, id, &mut self.databases[db].store);
        } else {
            let index = snapshot.flushed.iter().position(|(scan, _)| scan.db == original_db);
            let (scan, mut flushed) = snapshot
                .flushed
                .swap_remove(index.expect("the scan of a queued entry is incomplete"));
            snapshot.save_slice_from_store(original_db, &key, id, &mut flushed.store);
            snapshot.flushed.push((scan, flushed));
        }
    }
}
