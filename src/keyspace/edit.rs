//! In-place modification of a value.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::key_stats::EntryStats;
use super::{Entry, EntryRef, Event, Keyspace, WriteGuard};
use crate::resp::Error;
use crate::structures::Blob;
use crate::structures::dict::Key;
use crate::text::IntBuffer;
use crate::values::{RawString, StoredValue, StringRef};

/// A mutable value that has passed the write barrier. It derefs to the value.
///
/// On every exit path of the handler, dropping the guard updates the key statistics and removes a
/// collection that has become empty.
pub struct EditGuard<'a, T: StoredValue> {
    write: WriteGuard<'a>,
    stats_before: EntryStats,
    /// The key was created for this edit, and its `new` event has not been recorded yet.
    is_new_event_pending: bool,
    /// Points into the entry, which is not moved or removed until the guard is dropped.
    value: NonNull<T>,
}

impl Keyspace {
    #[inline(always)]
    pub fn edit<'a, T: StoredValue>(
        &'a mut self,
        key: &Key<'a>,
    ) -> Result<Option<EditGuard<'a, T>>, Error> {
        self.lookup_write(key).edit()
    }

    /// [`Self::edit`] for a command's later steps, which leave the access clock unchanged.
    #[inline(never)]
    pub(crate) fn resume_edit<'a, T: StoredValue>(
        &'a mut self,
        key: &Key<'a>,
    ) -> Result<Option<EditGuard<'a, T>>, Error> {
        let no_touch = self.set_no_touch(true);
        let write = self.lookup_write(key);
        write.barrier.access_clock.no_touch = no_touch;
        write.edit()
    }

    /// [`Self::edit`] for a command that Redis counts as a read, in `keyspace_hits` and `keymiss`.
    #[inline(always)]
    pub(crate) fn edit_as_read<'a, T: StoredValue>(
        &'a mut self,
        key: &Key<'a>,
    ) -> Result<Option<EditGuard<'a, T>>, Error> {
        let write = self.lookup_write(key);
        if write.get().is_some() {
            write.barrier.counters.hits += 1;
        } else {
            write.barrier.count_miss(write.db, key);
        }
        write.edit()
    }

    #[inline(always)]
    pub fn edit_or_create<'a, T: StoredValue>(
        &'a mut self,
        key: &Key<'a>,
        create: impl FnOnce() -> T,
    ) -> Result<EditGuard<'a, T>, Error> {
        self.lookup_write(key).edit_or_create(create)
    }
}

impl<'a> WriteGuard<'a> {
    #[inline(always)]
    pub fn edit<T: StoredValue>(self) -> Result<Option<EditGuard<'a, T>>, Error> {
        self.get().is_some().then(|| EditGuard::new(self, false)).transpose()
    }

    #[inline(always)]
    pub fn edit_or_create<T: StoredValue>(
        mut self,
        create: impl FnOnce() -> T,
    ) -> Result<EditGuard<'a, T>, Error> {
        let is_new = self.get().is_none() && self.create_value(create);
        EditGuard::new(self, is_new)
    }

    #[inline(never)]
    fn create_value<T: StoredValue>(&mut self, create: impl FnOnce() -> T) -> bool {
        self.insert_without_event(Entry::with_value(self.key, create(), None))
    }

    /// Makes a compressed `T` plain, and returns its address.
    #[cold]
    #[inline(never)]
    fn decompress_value<T: StoredValue>(&mut self) -> Result<NonNull<T>, Error> {
        let slot = self.occupied().filter(|slot| slot.get().value_type() == T::TYPE);
        let slot = slot.ok_or(Error::WRONG_TYPE)?;
        slot.update(Entry::decompress);
        let value = slot.get().value_pointer().ok_or(Error::WRONG_TYPE)?;
        self.barrier.cold_accesses.record_edit(self.db, self.key);
        Ok(value)
    }

    #[inline(never)]
    fn remove_empty_key(&mut self, is_new_event_pending: bool) {
        self.remove();
        if !is_new_event_pending {
            self.record_event(Event::DEL);
        }
    }

    /// Returns the key's string as mutable bytes, empty if the key is missing. An int or embstr is
    /// converted to raw.
    #[inline(always)]
    pub(crate) fn edit_bytes(mut self) -> Result<EditGuard<'a, RawString>, Error> {
        let string = self.get().and_then(EntryRef::as_plain_string);
        if let Some(string @ (StringRef::Int(_) | StringRef::Embstr(_))) = string {
            let raw = RawString::from(Blob::from(string.to_bytes(&mut IntBuffer::new())));
            self.insert_entry(Entry::with_value(self.key, raw, self.expire_ms()));
        }
        self.edit_or_create(|| RawString::from(Blob::new()))
    }
}

impl<'a, T: StoredValue> EditGuard<'a, T> {
    #[inline(always)]
    fn new(mut write: WriteGuard<'a>, is_new_event_pending: bool) -> Result<Self, Error> {
        let value = match write.get().ok_or(Error::NO_SUCH_KEY)?.value_pointer::<T>() {
            Some(value) => value,
            None => write.decompress_value()?,
        };
        Ok(Self {
            // SAFETY: as in `deref`.
            stats_before: compute_stats(unsafe { value.as_ref() }),
            write,
            is_new_event_pending,
            value,
        })
    }

    /// Whether the key was created for this edit.
    pub fn is_new(&self) -> bool {
        self.is_new_event_pending
    }

    #[inline(always)]
    fn record_new_event(&mut self) {
        if std::mem::take(&mut self.is_new_event_pending) {
            self.write.record_event(Event::NEW);
        }
    }

    /// Records `event` without incrementing the dirty count.
    #[inline(always)]
    pub fn record_event(&mut self, event: Event) {
        self.record_new_event();
        self.write.record_event(event);
    }

    /// Adds `change_count` to the dirty count and records `event`, unless `change_count` is 0.
    #[inline(always)]
    pub fn record_change(&mut self, event: Event, change_count: usize) {
        if change_count > 0 {
            self.record_new_event();
            self.write.barrier.changes.add_dirty(change_count);
            self.write.record_event(event);
        }
    }

    /// [`Self::record_change`] with the affected hash fields.
    #[inline]
    pub(crate) fn record_field_changes<F: AsRef<[u8]>>(
        &mut self,
        event: Event,
        change_count: usize,
        fields: impl IntoIterator<Item = F>,
    ) {
        if change_count > 0 {
            self.record_new_event();
            let WriteGuard { barrier, db, key, .. } = &mut self.write;
            barrier.changes.add_dirty(change_count);
            barrier.changes.record_fields(*db, key, event, fields);
        }
    }

    /// Calls [`Self::record_change`] and drops the guard.
    #[inline(always)]
    pub fn commit(mut self, event: Event, change_count: usize) {
        self.record_change(event, change_count);
    }

    /// Records expired `fields` that the handler removed. They are propagated as an HDEL before the
    /// command.
    pub(crate) fn record_expired_fields(&mut self, fields: Vec<Vec<u8>>) {
        self.write.barrier.record_expired_fields(self.write.db, self.write.key, fields);
    }
}

/// Omits the key's expire time, which an edit never changes.
#[inline(always)]
fn compute_stats<T: StoredValue>(value: &T) -> EntryStats {
    EntryStats::new(T::TYPE, value.len(), value.next_expire_ms(), None)
}

impl<T: StoredValue> Drop for EditGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        let stats_after = compute_stats(&**self);
        self.write.key_stats.replace(self.write.key, self.stats_before, stats_after);
        if T::DELETES_WHEN_EMPTY && self.is_empty() {
            self.write.remove_empty_key(self.is_new_event_pending);
        } else if let Some(expire_ms) = self.next_expire_ms()
            && let Some(slot) = self.write.occupied()
        {
            slot.record_expire_time(expire_ms);
        }
    }
}

impl<T: StoredValue> Deref for EditGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the entry holds a `T` there, and `write` has the entry exclusively.
        unsafe { self.value.as_ref() }
    }
}

impl<T: StoredValue> DerefMut for EditGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { self.value.as_mut() }
    }
}
