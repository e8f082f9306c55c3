//! The hash table behind the keyspace and behind every large hash, set and sorted set.
//!
//! ```text
//!           rehash_index
//!                v
//! old  [ . . . . | b4 b5 b6 b7 ]                 keys whose bucket is not yet rehashed
//! new  [ b0 b1 b2 b3 . . . . b8 b9 b10 b11 . . . . ]                  all other keys
//!        |
//!        [ 9 tags | 9 addresses ] ──> [ key | value ]
//! ```
//!
//! A lookup reads one bucket, which is one cache line, and then one item.
//!
//! Moving ten million items to a larger table takes a third of a second, during which a
//! single-threaded server would serve no client. So the dict keeps both tables and moves one bucket
//! with each operation (incremental rehashing). Every key belongs to exactly one table at any
//! moment, so a lookup never searches both, and the new table's pages are faulted in about as fast
//! as the old one's are returned to the OS.
//!
//! The cost is that items are unordered, and that a table is between 30% and 90% full.

#![allow(unsafe_code)]

mod bucket;
mod bucket_slot;
mod expire;
mod expire_tree;
mod inspect;
mod item;
mod join;
mod key;
mod record;
mod rehash;
mod scan;
mod table;
mod view;
mod zeroed;

pub(crate) use bucket_slot::{BucketSlot, Occupied};
pub(crate) use expire_tree::ExpireTree;
pub(crate) use inspect::TableSizes;
pub use item::Item;
pub(crate) use item::Ref;
pub(crate) use key::{DetachedKey, HashKeyGuard};
pub use key::{Key, hash};
pub use record::Record;
pub(crate) use scan::Iter;
pub(crate) use view::DictView;

use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::os::{prefetch, prefetch_struct};
use bucket::Bucket;
use table::Table;

/// How many keys to prefetch at a time: enough to saturate the memory system, and few enough that
/// the first are still in the cache when they are used.
pub(crate) const PREFETCH_BATCH_LEN: usize = 32;

pub struct Dict<T: Item> {
    /// The only table, or during a rehash the one being emptied.
    old: Table<T>,
    /// The buckets of `old` before this index have been rehashed and stay empty.
    rehash_index: usize,
    len: usize,
    new: Option<Box<Table<T>>>,
    low_memory_mode: bool,
    is_rehash_paused: bool,
    buckets_rehashed_by_operations: u32,
}

impl<T: Item> Dict<T> {
    pub fn new() -> Self {
        Self::with_capacity(0)
    }

    /// A dict that holds `capacity` items without a rehash.
    pub fn with_capacity(capacity: usize) -> Self {
        let old = Table::new(rehash::bucket_count_for(capacity));
        Self {
            old,
            rehash_index: 0,
            len: 0,
            new: None,
            low_memory_mode: false,
            is_rehash_paused: false,
            buckets_rehashed_by_operations: 0,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Bytes in the tables, without the items.
    pub fn memory_usage(&self) -> usize {
        self.tables().map(Table::memory_usage).sum()
    }

    /// Bytes in the items, if their type counts them. Records do.
    #[inline]
    pub fn item_bytes(&self) -> usize {
        self.tables().map(|table| table.item_bytes).sum()
    }

    fn tables(&self) -> impl Iterator<Item = &Table<T>> {
        std::iter::once(&self.old).chain(self.new.as_deref())
    }

    /// The table that holds the keys with this `hash`.
    #[inline(always)]
    fn table_for(&self, hash: u64) -> &Table<T> {
        match &self.new {
            Some(new) if self.old.index_of(hash) < self.rehash_index => new,
            _ => &self.old,
        }
    }

    #[inline(always)]
    fn table_for_mut(&mut self, hash: u64) -> &mut Table<T> {
        match &mut self.new {
            Some(new) if self.old.index_of(hash) < self.rehash_index => new,
            _ => &mut self.old,
        }
    }

    #[inline(always)]
    pub fn get(&self, key: &Key) -> Option<Ref<'_, T>> {
        let table = self.table_for(key.hash());
        table.find(table.index_of(key.hash()), key).map(|(item, _)| item)
    }

    /// Inserts `item`, and returns the previous item with the same key.
    pub fn insert(&mut self, key: &Key, item: T) -> Option<T> {
        match self.entry(key) {
            BucketSlot::Occupied(mut bucket_slot) => {
                Some(bucket_slot.update(|old| std::mem::replace(old, item)))
            }
            BucketSlot::Vacant(bucket_slot) => {
                bucket_slot.insert(item);
                None
            }
        }
    }

    /// Inserts `item`, whose key has this `hash` and is not in the dict. The dict does not grow.
    #[inline]
    pub(crate) fn insert_absent(&mut self, hash: u64, item: T) {
        self.table_for_mut(hash).push(hash, item);
        self.len += 1;
    }

    #[inline]
    pub fn remove(&mut self, key: &Key) -> Option<T> {
        self.entry(key).into_occupied().map(Occupied::remove)
    }

    /// The first prefetch stage of a later lookup: prefetches the bucket of `key`.
    #[inline(always)]
    pub(crate) fn prefetch_bucket(&self, key: &Key) {
        let table = self.table_for(key.hash());
        prefetch(table.bucket(table.index_of(key.hash())));
    }

    /// The second stage: prefetches the item that probably has this key, and returns it.
    ///
    /// It reads `depth` buckets of the chain. If the item is not in those it prefetches the next,
    /// so one call with a depth of 1 covers nine keys in ten, and a later one with 2 the rest.
    #[inline(always)]
    pub(crate) fn prefetch_item(&self, key: &Key, depth: usize) -> Option<Ref<'_, T>> {
        let table = self.table_for(key.hash());
        let mut bucket = table.bucket(table.index_of(key.hash()));
        for _ in 0..depth {
            let matches = bucket.match_tag(Bucket::tag_of(key.hash()));
            if matches != 0 {
                // SAFETY: only a slot that holds an item has a non-zero tag.
                let item = unsafe { table.item(bucket, matches.trailing_zeros() as usize) };
                item.prefetch_for(key);
                return Some(item);
            }
            bucket = bucket.next()?;
        }
        prefetch(bucket);
        None
    }

    /// For a dict that is itself not in the cache: prefetches it at stage 0, and then runs the
    /// stages of a lookup. Returns whether another stage follows.
    #[inline]
    pub(crate) fn prefetch_stage(&self, key: Option<&Key>, stage: usize) -> bool {
        match (key, stage) {
            (None, _) | (_, 0) => {
                prefetch_struct(self);
                key.is_some()
            }
            (Some(key), 1) => {
                self.prefetch_bucket(key);
                true
            }
            (Some(key), _) => self.prefetch_item(key, stage - 1).is_none() && stage == 2,
        }
    }

    /// Prefetches everything that the lookups of `keys` will read.
    #[inline]
    pub(crate) fn prefetch_all<'k, 'b: 'k>(&self, keys: impl Iterator<Item = &'k Key<'b>> + Clone) {
        for key in keys.clone() {
            key.hash();
        }
        for key in keys.clone() {
            self.prefetch_bucket(key);
        }
        for key in keys {
            self.prefetch_item(key, 1);
        }
    }

    /// Passes about `budget` items to `visit`, and returns whether the dict is now empty. This
    /// frees a large dict incrementally: after the first call, the dict may only be drained or
    /// dropped.
    pub fn drain(&mut self, budget: &mut usize, mut visit: impl FnMut(T)) -> bool {
        while self.len > 0 && *budget > 0 {
            if self.rehash_index == self.old.size() {
                self.old = *self.new.take().expect("the remaining items are in the new table");
                self.rehash_index = 0;
            }
            let before = self.len;
            self.old.drain(self.rehash_index, |item| {
                self.len -= 1;
                visit(item);
            });
            self.rehash_index += 1;
            *budget = budget.saturating_sub((before - self.len).max(1));
        }
        self.len == 0
    }

    /// [`Self::drain`], dropping the items.
    pub fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        self.drain(budget, drop)
    }
}

impl<T: Item> Default for Dict<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Item> Drop for Dict<T> {
    fn drop(&mut self) {
        self.free_incrementally(&mut { usize::MAX });
    }
}

impl Dict<Record> {
    /// Moves some records out of sparse pages. The cursor is that of [`Self::scan`].
    pub fn defrag_step(&mut self, cursor: u64) -> u64 {
        self.defrag_step_with(cursor, Record::defrag_step)
    }

    /// A deep copy, with a table of the least size.
    pub(crate) async fn duplicate(&self, budget: &Budget) -> Self {
        /// Hashing, allocating and inserting one record.
        const RECORD_COST: usize = 2;
        budget.expect_cost(self.len * RECORD_COST).await;
        let mut copy =
            budget.wrap_temporary(Self::with_capacity(self.len), Self::free_incrementally);
        for record in self.iter() {
            copy.insert_absent(hash(record.key()), record.to_record());
            budget.checkpoint(RECORD_COST + record.memory_usage() / BYTES_PER_COST_UNIT).await;
        }
        copy.into_inner()
    }
}

impl Clone for Dict<Record> {
    fn clone(&self) -> Self {
        Budget::run_to_end(async |budget| self.duplicate(budget).await)
    }
}
