//! Iteration, cursor-based scanning across resizes, and random selection.

use std::cell::Cell;

use super::bucket::Bucket;
use super::table::Table;
use super::{Dict, Item, Ref, hash};
use crate::os::prefetch;

/// The cursor after `cursor` in a table of `size` buckets.
///
/// It counts from the high bit down. When a table doubles, bucket `b` splits into `b` and
/// `b + size`, which in this order are neighbours; so the buckets before the cursor hold the same
/// keys whatever the size, and a scan misses nothing.
#[inline]
fn next_cursor(cursor: u64, size: usize) -> u64 {
    (cursor | !(size as u64 - 1)).reverse_bits().wrapping_add(1).reverse_bits()
}

/// The buckets of a table of `size` that make up one bucket of a table of `smaller_size`.
#[inline]
fn expand_cursor(cursor: u64, smaller_size: usize, size: usize) -> impl Iterator<Item = usize> {
    (cursor as usize & (smaller_size - 1)..size).step_by(smaller_size)
}

impl<T: Item> Dict<T> {
    fn smaller_size(&self) -> usize {
        self.new.as_ref().map_or(usize::MAX, |new| new.size()).min(self.old.size())
    }

    /// Prefetches what the scan reads two and four calls from now.
    #[inline]
    fn prefetch_ahead(&self, cursor: u64) {
        let size = self.smaller_size();
        let near = next_cursor(next_cursor(cursor, size), size);
        let far = next_cursor(next_cursor(near, size), size);
        for table in self.tables() {
            table.prefetch_items(table.index_of(near));
            prefetch(table.bucket(table.index_of(far)));
        }
    }

    /// For a scan of many buckets in a row: prefetches further ahead than [`Self::scan`] does, in one
    /// stage each for a bucket, its items and the items of its overflow bucket.
    #[inline]
    pub(crate) fn prefetch_long_scan(&self, cursor: u64) {
        // One bucket, in the bit-reversed cursor.
        let stride = (self.smaller_size() as u64 >> 1).reverse_bits();
        let position = cursor.reverse_bits();
        let [near, middle, far] = [3, 6, 12]
            .map(|count| position.wrapping_add(stride.wrapping_mul(count)).reverse_bits());
        for table in self.tables() {
            prefetch(table.bucket(table.index_of(far)));
            table.prefetch_items(table.index_of(middle));
            table.prefetch_overflow(table.index_of(near));
        }
    }

    /// Visits the items of one bucket and returns the next cursor. A scan starts and ends with
    /// cursor 0. An item that is present throughout is visited at least once, however the dict
    /// changes between calls, and only shrinking can cause duplicates.
    #[inline]
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(Ref<'a, T>)) -> u64 {
        self.prefetch_ahead(cursor);
        let smaller_size = self.smaller_size();
        for table in self.tables() {
            for index in expand_cursor(cursor, smaller_size, table.size()) {
                table.items(index).for_each(&mut visit);
            }
        }
        next_cursor(cursor, smaller_size)
    }

    /// [`Self::scan`] without duplicates: it visits the items whose bit-reversed hash is at least the
    /// bit-reversed `cursor`, and below the next.
    #[inline]
    pub(crate) fn scan_once<'a>(&'a self, cursor: u64, mut visit: impl FnMut(Ref<'a, T>)) -> u64 {
        // After the table has shrunk, a bucket may also have items that the scan has passed.
        let has_scanned_items = cursor >= self.smaller_size() as u64;
        self.scan(cursor, |item| {
            if !has_scanned_items || hash(item.key()).reverse_bits() >= cursor.reverse_bits() {
                visit(item);
            }
        })
    }

    /// [`Self::scan`], where an item may be changed or replaced by one with the same key.
    pub fn scan_mut(&mut self, cursor: u64, mut visit: impl FnMut(&mut T)) -> u64 {
        self.scan_buckets(cursor, |table, index| update_all(table, index, &mut visit))
    }

    /// [`Self::scan_mut`] that also moves the dict's own blocks out of sparse pages, and finishes a
    /// rehash that operations have left incomplete.
    pub(crate) fn defrag_step_with(&mut self, cursor: u64, mut visit: impl FnMut(&mut T)) -> u64 {
        self.shrink_if_sparse();
        self.rehash_step();
        self.scan_buckets(cursor, |table, index| {
            table.defrag_bucket(index);
            update_all(table, index, &mut visit);
        })
    }

    fn scan_buckets(&mut self, cursor: u64, mut visit: impl FnMut(&mut Table<T>, usize)) -> u64 {
        self.prefetch_ahead(cursor);
        let smaller_size = self.smaller_size();
        for table in std::iter::once(&mut self.old).chain(self.new.as_deref_mut()) {
            for index in expand_cursor(cursor, smaller_size, table.size()) {
                visit(table, index);
            }
        }
        next_cursor(cursor, smaller_size)
    }

    /// The items of the bucket after `cursor`, cycling in memory order. It is faster than
    /// [`Self::scan`], and gives no guarantee across a resize.
    #[inline]
    pub(crate) fn next_bucket_items(&self, cursor: &mut usize) -> impl Iterator<Item = Ref<'_, T>> {
        *cursor = cursor.wrapping_add(1);
        let hash = *cursor as u64;
        let table = self.table_for(hash);
        let bucket_ahead = |distance| table.bucket(table.index_of(hash + distance));
        prefetch(bucket_ahead(8));
        if let Some(overflow) = bucket_ahead(4).next() {
            prefetch(overflow);
        }
        table.items(table.index_of(hash))
    }

    /// Iterates over every item in memory order, prefetching a few buckets ahead.
    pub fn iter(&self) -> Iter<'_, T> {
        let (table, index) = (&self.old, self.rehash_index);
        for index in index..index + 3 {
            table.prefetch_items(index);
        }
        let (next_table, bucket) = (self.new.as_deref(), table.bucket(index));
        Iter { table, next_table, index, bucket, slot_index: 0, remaining: self.len }
    }

    /// Iterates over every item, from the bucket in `hint` around to the one before it. It advances
    /// `hint` past empty buckets, so removing the first items repeatedly does not take quadratic time.
    pub(crate) fn iter_from_hint(&self, hint: &Cell<usize>) -> impl Iterator<Item = Ref<'_, T>> {
        let bucket_count: usize = self.tables().map(Table::size).sum();
        let locate = move |position: usize| match (&self.new, position % bucket_count) {
            (Some(new), index) if index >= self.old.size() => (&**new, index - self.old.size()),
            (_, index) => (&self.old, index),
        };
        let has_items = |&position: &usize| {
            let (table, index) = locate(position);
            table.bucket(index).len() > 0
        };
        let start = (hint.get()..hint.get() + bucket_count).find(has_items).unwrap_or(0);
        hint.set(start % bucket_count);
        (start..start + bucket_count).map(locate).flat_map(|(table, index)| {
            table.prefetch_items(index + 2);
            table.items(index)
        })
    }

    /// Returns an item chosen uniformly at random.
    ///
    /// Picking a bucket and then an item in it would favour items that have few neighbours. So it
    /// picks a bucket and a position, and retries if that is empty (rejection sampling).
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Ref<'_, T>> {
        if self.is_empty() {
            return None;
        }
        let max_chain_len = self.tables().map(|table| table.max_chain_len).max()?;
        let buckets = self.tables().map(Table::size).sum();
        loop {
            // Several tries at once, so that their cache misses overlap.
            let tries: [_; 4] = std::array::from_fn(|_| {
                let index = rng.usize(self.rehash_index..buckets);
                let (table, index) = match &self.new {
                    Some(new) if index >= self.old.size() => (&**new, index - self.old.size()),
                    _ => (&self.old, index),
                };
                prefetch(table.bucket(index));
                (table, index, rng.u32(..max_chain_len) as usize)
            });
            let found =
                tries.iter().find_map(|&(table, index, position)| table.item_at(index, position));
            if found.is_some() {
                return found;
            }
        }
    }
}

fn update_all<T: Item>(table: &mut Table<T>, index: usize, visit: &mut impl FnMut(&mut T)) {
    for position in 0..table.bucket(index).chain().map(Bucket::len).sum() {
        table.update(index, position, &mut *visit);
    }
}

pub struct Iter<'a, T> {
    table: &'a Table<T>,
    next_table: Option<&'a Table<T>>,
    index: usize,
    bucket: &'a Bucket,
    slot_index: usize,
    remaining: usize,
}

impl<'a, T: Item> Iter<'a, T> {
    fn next_bucket(&mut self) -> Option<&'a Bucket> {
        if let Some(next) = self.bucket.next() {
            return Some(next);
        }
        self.index += 1;
        if self.index == self.table.size() {
            self.table = self.next_table.take()?;
            self.index = 0;
        }
        self.table.prefetch_items(self.index + 2);
        self.table.prefetch_overflow(self.index + 1);
        Some(self.table.bucket(self.index))
    }
}

impl<'a, T: Item> Iterator for Iter<'a, T> {
    type Item = Ref<'a, T>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.remaining = self.remaining.checked_sub(1)?;
        while self.slot_index == self.bucket.len() {
            self.bucket = self.next_bucket()?;
            self.slot_index = 0;
        }
        self.slot_index += 1;
        // SAFETY: `next_bucket` keeps `table` and `bucket` together, and the slot is below `len`.
        Some(unsafe { self.table.item(self.bucket, self.slot_index - 1) })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl<T: Item> ExactSizeIterator for Iter<'_, T> {}
