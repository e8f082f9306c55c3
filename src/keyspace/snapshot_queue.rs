//! What a snapshot has yet to save apart from its scan: large values and flushed databases.

use std::collections::VecDeque;

use super::{Entry, EntryRef, KeyStore, LazyFreeQueue};
use crate::os::heap;
use crate::structures::arena;
use crate::structures::dict::Item;

/// The number of elements from which the size of a collection is estimated.
const SIZE_SAMPLES: usize = 16;
const MEASURED_BUCKETS_PER_STEP: usize = 32;

/// Identifies a large value from when it is queued until it is saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ValueId(u64);

/// A large value that is still in its database.
pub(super) struct QueuedValue {
    pub id: ValueId,
    /// The number that the database had when the snapshot began.
    db: usize,
    key: Vec<u8>,
    bytes: usize,
    pub has_waiter: bool,
}

/// A large value that was deleted, expired or evicted.
pub(super) struct RemovedValue {
    id: ValueId,
    /// As in [`QueuedValue`].
    pub db: usize,
    pub entry: Entry,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct LargeValueQueue {
    /// Those of one bucket, and those that postponed writes wait for.
    stored: Vec<QueuedValue>,
    /// Those that may be partly saved are at the front.
    removed: VecDeque<RemovedValue>,
    pub removed_bytes: usize,
    last_id: ValueId,
    has_released_waiters: bool,
}

impl LargeValueQueue {
    pub fn is_empty(&self) -> bool {
        self.stored.is_empty() && self.removed.is_empty()
    }

    pub fn contains_key(&self, key: &[u8]) -> bool {
        self.stored.iter().any(|value| value.key == key)
    }

    fn find_stored(&self, db: usize, key: &[u8]) -> Option<usize> {
        self.stored.iter().position(|value| value.db == db && value.key == key)
    }

    fn create_id(&mut self) -> ValueId {
        self.last_id.0 += 1;
        self.last_id
    }

    /// Adds `entry` of the original database `db`, unless it is queued already.
    pub fn enqueue(&mut self, db: usize, entry: EntryRef<'_>) -> &mut QueuedValue {
        let index = self.find_stored(db, entry.key()).unwrap_or_else(|| {
            let (id, key) = (self.create_id(), entry.key().to_vec());
            let bytes = entry.memory_usage(SIZE_SAMPLES);
            self.stored.push(QueuedValue { id, db, key, bytes, has_waiter: false });
            self.stored.len() - 1
        });
        &mut self.stored[index]
    }

    /// The value to save if none is partly saved. Saving a removed one frees its memory.
    #[inline]
    pub fn find_next(&self) -> Option<ValueId> {
        let removed_id = self.removed.front().map(|value| value.id);
        removed_id.or_else(|| Some(self.stored.first()?.id))
    }

    /// The smallest value that a write waits for.
    pub fn find_awaited(&self) -> Option<ValueId> {
        let awaited = self.stored.iter().filter(|value| value.has_waiter);
        Some(awaited.min_by_key(|value| value.bytes)?.id)
    }

    /// Returns the original database and the key of value `id`, unless it has been removed.
    pub fn locate_stored(&self, id: ValueId) -> Option<(usize, Vec<u8>)> {
        let value = self.stored.iter().find(|value| value.id == id)?;
        Some((value.db, value.key.clone()))
    }

    pub fn remove_stored(&mut self, id: ValueId) {
        for value in self.stored.extract_if(.., |value| value.id == id) {
            self.has_released_waiters |= value.has_waiter;
        }
    }

    /// Keeps `entry`, which was removed from the original database `db`, until it is saved.
    pub fn retain_removed(&mut self, db: usize, entry: Entry) {
        let bytes = entry.view().stored_memory_usage(SIZE_SAMPLES);
        self.removed_bytes += bytes;
        if let Some(index) = self.find_stored(db, entry.view().key()) {
            let id = self.stored[index].id;
            self.remove_stored(id);
            self.removed.push_front(RemovedValue { id, db, entry, bytes });
        } else {
            let id = self.create_id();
            self.removed.push_back(RemovedValue { id, db, entry, bytes });
        }
    }

    fn get_removed_index(&self, id: ValueId) -> usize {
        self.removed.iter().position(|value| value.id == id).expect("the value is queued")
    }

    pub fn get_removed(&self, id: ValueId) -> &RemovedValue {
        &self.removed[self.get_removed_index(id)]
    }

    pub fn free_removed(&mut self, id: ValueId, lazy_free: &mut LazyFreeQueue) {
        let value = self.removed.remove(self.get_removed_index(id)).expect("the index is valid");
        self.removed_bytes -= value.bytes;
        lazy_free.free_entry(value.entry);
    }

    /// Has every postponed write retried, since its key may now hold another value.
    pub fn release_waiters(&mut self) {
        for value in &mut self.stored {
            self.has_released_waiters |= std::mem::take(&mut value.has_waiter);
        }
    }

    pub fn take_released_waiters(&mut self) -> bool {
        std::mem::take(&mut self.has_released_waiters)
    }

    pub fn clear(&mut self, lazy_free: &mut LazyFreeQueue) {
        self.release_waiters();
        self.stored.clear();
        self.removed_bytes = 0;
        for value in self.removed.drain(..) {
            lazy_free.free_entry(value.entry);
        }
    }
}

/// The tables of a flushed database. No count of a database's memory exists, so a cursor measures
/// it, far faster than a slow replica would read it.
pub(super) struct FlushedStore {
    pub store: KeyStore,
    measured_bytes: usize,
    /// `None` once `measured_bytes` is complete.
    cursor: Option<u64>,
    used_bytes_at_flush: usize,
}

impl FlushedStore {
    pub fn new(store: KeyStore) -> Self {
        Self {
            measured_bytes: store.memory_usage(),
            store,
            cursor: Some(0),
            used_bytes_at_flush: heap::used_bytes() + arena::used_bytes(),
        }
    }

    /// Returns false if the measurement was complete already.
    pub fn measure_step(&mut self) -> bool {
        let had_work = self.cursor.is_some();
        for _ in 0..MEASURED_BUCKETS_PER_STEP {
            let Some(cursor) = self.cursor else { break };
            let next_cursor = self.store.scan(cursor, |entry| {
                self.measured_bytes += entry.stored_memory_usage(SIZE_SAMPLES)
            });
            self.cursor = (next_cursor != 0).then_some(next_cursor);
        }
        had_work
    }

    /// The memory of `stores`, plus `other_bytes`. Until a store has been measured, this is at least
    /// all that was in use at its flush, so that no key is evicted for it.
    pub fn sum_memory_usage<'a>(
        stores: impl Iterator<Item = &'a Self>,
        other_bytes: usize,
    ) -> usize {
        let (mut measured_bytes, mut upper_bound) = (other_bytes, 0);
        for store in stores {
            measured_bytes += store.measured_bytes;
            if store.cursor.is_some() {
                upper_bound = store.used_bytes_at_flush.max(upper_bound);
            }
        }
        measured_bytes.max(upper_bound)
    }
}
