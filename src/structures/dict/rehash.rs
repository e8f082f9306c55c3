//! Incremental rehashing: growing and shrinking, one bucket at a time.

use super::table::Table;
use super::{Dict, Item, hash};

/// Items per bucket at which the table doubles. About a quarter of the buckets overflow by then.
const MAX_LOAD_FACTOR: usize = 8;

/// A table this small is rehashed in one step, in a few microseconds, so that a small collection
/// that is only read afterwards does not keep two tables.
const MAX_IMMEDIATE_REHASH_BUCKETS: usize = 32;

/// A rehash shrinks by at most this factor, so that keys added meanwhile cannot overload the new
/// table.
const MAX_RESIZE_FACTOR: usize = 8;

/// Items per bucket at which a paused rehash resumes, to bound the length of the chains.
const MAX_PAUSED_LOAD_FACTOR: usize = 4 * MAX_LOAD_FACTOR;

pub(super) fn bucket_count_for(items: usize) -> usize {
    items.div_ceil(MAX_LOAD_FACTOR).next_power_of_two()
}

impl<T: Item> Dict<T> {
    #[inline]
    pub fn is_rehashing(&self) -> bool {
        self.new.is_some()
    }

    /// In low-memory mode the table reaches twice the load factor before it grows.
    pub(crate) fn set_low_memory_mode(&mut self, enabled: bool) {
        self.low_memory_mode = enabled;
    }

    /// While paused, a rehash can begin, but only [`Self::rehash`] advances it. Pausing resets
    /// `buckets_rehashed_by_operations`.
    pub(crate) fn set_rehash_paused(&mut self, paused: bool) {
        self.is_rehash_paused = paused;
        if paused {
            self.buckets_rehashed_by_operations = 0;
        }
    }

    pub(crate) fn is_rehash_paused(&self) -> bool {
        self.is_rehash_paused && self.len < self.old.size() * MAX_PAUSED_LOAD_FACTOR
    }

    /// The number of buckets that lookups and writes have rehashed.
    pub(crate) fn buckets_rehashed_by_operations(&self) -> u32 {
        self.buckets_rehashed_by_operations
    }

    /// The number of buckets that remain to be rehashed.
    pub(crate) fn remaining_rehash_buckets(&self) -> usize {
        if self.is_rehashing() { self.old.size() - self.rehash_index } else { 0 }
    }

    /// Bytes of the tables that a rehash has returned to the OS, or has not yet touched.
    #[inline]
    pub(crate) fn non_resident_bytes(&self) -> usize {
        self.new.as_ref().map_or(0, |new| {
            let untouched =
                new.size().saturating_sub(self.rehash_index * new.size().div_ceil(self.old.size()));
            self.old.mapped_bytes(self.rehash_index) + new.mapped_bytes(untouched)
        })
    }

    /// Starts growing to hold `capacity` items, instead of doubling repeatedly.
    pub(crate) fn reserve(&mut self, capacity: usize) {
        if !self.is_rehashing() && bucket_count_for(capacity) > self.old.size() {
            if self.is_empty() {
                self.old = Table::new(bucket_count_for(capacity));
            } else {
                self.begin_rehash(
                    bucket_count_for(capacity).min(self.old.size() * MAX_RESIZE_FACTOR),
                );
            }
        }
    }

    #[inline(always)]
    pub(super) fn grow_if_full(&mut self) {
        let max_len = (self.old.size() * MAX_LOAD_FACTOR) << u8::from(self.low_memory_mode);
        if self.len >= max_len && !self.is_rehashing() {
            self.begin_rehash(self.old.size() * 2);
        }
    }

    /// Shrinks a table that holds under 2.5 items a bucket.
    #[inline(always)]
    pub(crate) fn shrink_if_sparse(&mut self) {
        if self.len * 2 < self.old.size() * 5 && self.old.size() > 1 && !self.is_rehashing() {
            let target_size = bucket_count_for(self.len + self.len / 3);
            self.begin_rehash(target_size.max(self.old.size() / MAX_RESIZE_FACTOR));
        }
    }

    #[cold]
    fn begin_rehash(&mut self, size: usize) {
        self.new = Some(Box::new(Table::new(size)));
        if self.old.size() <= MAX_IMMEDIATE_REHASH_BUCKETS {
            self.rehash_unless_paused(MAX_IMMEDIATE_REHASH_BUCKETS);
        }
    }

    /// Performs the part of a rehash that is assigned to one operation.
    #[inline(always)]
    pub(crate) fn rehash_step(&mut self) {
        if let Some(new) = &self.new {
            // A shrinking table has few items in each bucket.
            self.rehash_unless_paused(if new.size() < self.old.size() { 4 } else { 1 });
        }
    }

    #[inline(never)]
    fn rehash_unless_paused(&mut self, buckets: usize) {
        if !self.is_rehash_paused() {
            let moved = buckets.min(self.remaining_rehash_buckets()) as u32;
            self.buckets_rehashed_by_operations =
                self.buckets_rehashed_by_operations.wrapping_add(moved);
            self.rehash(buckets);
        }
    }

    /// Moves up to `buckets` buckets to the new table, and returns whether any remain.
    #[inline(never)]
    pub fn rehash(&mut self, buckets: usize) -> bool {
        let Some(new) = &mut self.new else { return false };
        for index in
            self.rehash_index..self.old.size().min(self.rehash_index.saturating_add(buckets))
        {
            // An item's hash is not stored, so moving it means reading its key.
            self.old.drain(index, |item| _ = new.push(hash(item.view().key()), item));
            self.rehash_index += 1;
        }
        if self.rehash_index == self.old.size()
            && let Some(new) = self.new.take()
        {
            self.old = *new;
            self.rehash_index = 0;
        }
        self.is_rehashing()
    }
}
