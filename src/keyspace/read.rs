//! Key lookups for reading.

use super::entry::set_slot_clock;
use super::{EntryRef, Event, ExpireMode, Keyspace, WriteBarrier};
use crate::resp::Error;
use crate::structures::dict::Key;
use crate::values::{StoredValue, StringRef};

impl WriteBarrier {
    #[inline(always)]
    pub(super) fn count_miss(&mut self, db: usize, key: &Key) {
        self.counters.misses += 1;
        self.changes.record(db, key, Event::MISS);
    }
}

impl Keyspace {
    #[inline(always)]
    fn lookup_with_touch(&mut self, key: &Key, should_touch: bool) -> Option<EntryRef<'_>> {
        let db = self.selected;
        let barrier = &mut self.barrier;
        let database = &mut self.databases[db];
        if let Some(mut slot) = database.store.entry(key).into_occupied() {
            if !barrier.has_expired(slot.get()) {
                barrier.counters.hits += 1;
                let clock = slot.get().clock();
                let new_clock =
                    if should_touch { barrier.access_clock.touch(clock, false) } else { clock };
                if new_clock != clock {
                    set_slot_clock(&mut slot, new_clock);
                }
                let is_cold = slot.get().is_unreferenced() | slot.get().kind().is_compressed();
                if is_cold && should_touch && !barrier.access_clock.no_touch {
                    barrier.cold_accesses.record_read(db, &mut slot);
                }
                return Some(slot.into_ref());
            }
            if barrier.expire_mode == ExpireMode::Remove {
                barrier.expire_entry(db, &mut database.key_stats, slot.remove());
            }
        }
        barrier.count_miss(db, key);
        None
    }

    /// Looks up a key of any type, and updates its access clock.
    #[inline(always)]
    pub(crate) fn lookup_read(&mut self, key: &Key) -> Option<EntryRef<'_>> {
        self.lookup_with_touch(key, true)
    }

    /// Looks up a key without updating its access clock (TYPE, TTL, OBJECT).
    #[inline]
    pub(crate) fn lookup_no_touch(&mut self, key: &Key) -> Option<EntryRef<'_>> {
        self.lookup_with_touch(key, false)
    }

    #[inline(always)]
    pub(crate) fn get_string(&mut self, key: &Key) -> Result<Option<StringRef<'_>>, Error> {
        self.lookup_read(key).map(EntryRef::as_string).transpose()
    }

    #[inline(always)]
    pub fn get<T: StoredValue>(&mut self, key: &Key) -> Result<Option<&T>, Error> {
        self.lookup_read(key).map(EntryRef::value).transpose()
    }

    /// A lookup with no side effect, so that several values can be borrowed at once. A command that
    /// reads several keys first calls [`Self::lookup_read`] on each.
    #[inline]
    pub(crate) fn peek(&self, key: &Key) -> Option<EntryRef<'_>> {
        self.key_store().get(key).filter(|&entry| !self.has_expired(entry))
    }

    /// Lazy expiry for a key that a command found without a lookup.
    pub(crate) fn remove_if_expired(&mut self, key: &Key) {
        if self.barrier.expire_mode == ExpireMode::Remove
            && !self.barrier.locks.is_pinned(self.selected, key)
        {
            self.lookup_write(key);
        }
    }

    #[inline(always)]
    pub(crate) fn has_expired(&self, entry: EntryRef<'_>) -> bool {
        self.barrier.has_expired(entry)
    }
}
