//! One of a dict's two tables: an array of buckets that owns the items in them.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;

use super::bucket::Bucket;
use super::expire_tree::ExpireTree;
use super::item::{Item, Ref, into_address};
use super::key::Key;
use super::zeroed::ZeroedArray;
use crate::os::prefetch;

/// Buckets that share one leaf of the expire tree.
const BUCKETS_PER_GROUP: usize = 2;

/// Dropping a table does not drop its items: the dict drains it first.
pub struct Table<T> {
    buckets: ZeroedArray<Bucket>,
    /// Allocated when the first item with an expire time is inserted.
    expire_tree: Option<Box<ExpireTree>>,
    /// No chain has ever held more items than this.
    pub(crate) max_chain_len: u32,
    /// The number of overflow buckets.
    overflow_count: u32,
    /// The sum of [`Item::get_counted_bytes`].
    pub(super) item_bytes: usize,
    items: PhantomData<T>,
}

impl<T: Item> Table<T> {
    /// `size` is a power of two.
    pub fn new(size: usize) -> Self {
        Self {
            buckets: ZeroedArray::new(size),
            expire_tree: None,
            max_chain_len: 0,
            overflow_count: 0,
            item_bytes: 0,
            items: PhantomData,
        }
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.buckets.len()
    }

    #[inline(always)]
    pub(crate) fn index_of(&self, hash: u64) -> usize {
        hash as usize & (self.size() - 1)
    }

    #[inline(always)]
    pub fn bucket(&self, index: usize) -> &Bucket {
        &self.buckets[index]
    }

    pub fn memory_usage(&self) -> usize {
        let expire_tree =
            self.expire_tree.as_ref().map_or(0, |expire_tree| expire_tree.memory_usage());
        self.buckets.memory_usage()
            + self.overflow_count as usize * size_of::<Bucket>()
            + expire_tree
    }

    /// The bytes of this many buckets, if the table has pages of its own.
    pub(crate) fn mapped_bytes(&self, buckets: usize) -> usize {
        if self.buckets.is_mapped() { buckets * size_of::<Bucket>() } else { 0 }
    }

    /// # Safety
    /// `bucket` is one of this table's, and `slot` is less than its `len`.
    #[inline(always)]
    pub unsafe fn item<'a>(&'a self, bucket: &'a Bucket, slot_index: usize) -> Ref<'a, T> {
        debug_assert!(slot_index < bucket.len());
        // SAFETY: the table owns the item, and is borrowed for as long as the result lives.
        unsafe { Ref::from_address(bucket.address(slot_index)) }
    }

    #[inline(always)]
    pub(crate) fn item_at(&self, index: usize, position: usize) -> Option<Ref<'_, T>> {
        // SAFETY: `locate` returns a slot that holds an item.
        self.buckets[index]
            .locate(position)
            .map(|(bucket, slot_index)| unsafe { self.item(bucket, slot_index) })
    }

    #[inline(always)]
    pub fn items(&self, index: usize) -> impl Iterator<Item = Ref<'_, T>> {
        let chain = self.buckets[index].chain();
        chain.flat_map(move |bucket| {
            // SAFETY: the chain is this table's, and each slot is below `len`.
            (0..bucket.len()).map(move |slot_index| unsafe { self.item(bucket, slot_index) })
        })
    }

    /// Prefetches the items of a bucket, if there is such a bucket, and the next in its chain.
    #[inline]
    pub(crate) fn prefetch_items(&self, index: usize) {
        let Some(bucket) = self.buckets.get(index) else { return };
        for slot_index in 0..bucket.len() {
            // SAFETY: the bucket is this table's, and the slot is below `len`.
            unsafe { self.item(bucket, slot_index) }.prefetch();
        }
        if let Some(next) = bucket.next() {
            prefetch(next);
        }
    }

    /// The stage after [`Self::prefetch_items`]: prefetches the items in the chain's next bucket.
    #[inline]
    pub(crate) fn prefetch_overflow(&self, index: usize) {
        if let Some(next) = self.buckets.get(index).and_then(Bucket::next) {
            for slot_index in 0..next.len() {
                // SAFETY: the bucket is this table's, and the slot is below `len`.
                unsafe { self.item(next, slot_index) }.prefetch();
            }
        }
    }

    /// The item with this key, and its position in the chain.
    #[inline(always)]
    pub fn find(&self, index: usize, key: &Key) -> Option<(Ref<'_, T>, usize)> {
        let tag = Bucket::tag_of(key.hash());
        let (mut bucket, mut chain_offset) = (&self.buckets[index], 0);
        loop {
            let mut matches = bucket.match_tag(tag);
            while matches != 0 {
                let slot_index = matches.trailing_zeros() as usize;
                // SAFETY: only a slot that holds an item has a non-zero tag, and `tag_of` is never
                // zero.
                let item = unsafe { self.item(bucket, slot_index) };
                if key.matches(item.key()) {
                    return Some((item, chain_offset + slot_index));
                }
                matches &= matches - 1;
            }
            chain_offset += bucket.len();
            bucket = bucket.next()?;
        }
    }

    /// Adds an item whose key is not in the table, and returns its position in the chain.
    #[inline]
    pub fn push(&mut self, hash: u64, item: T) -> usize {
        let index = self.index_of(hash);
        if let Some(expire_ms) = T::expire_ms_of(item.view()) {
            self.record_expire_time(index, expire_ms);
        }
        self.item_bytes += T::get_counted_bytes(item.view());
        let position = self.buckets[index].push(Bucket::tag_of(hash), into_address(item));
        self.max_chain_len = self.max_chain_len.max(position as u32 + 1);
        self.overflow_count +=
            Bucket::overflow_count(position + 1) - Bucket::overflow_count(position);
        position
    }

    #[inline]
    pub fn remove(&mut self, index: usize, position: usize) -> T {
        let (address, remaining) = self.buckets[index].remove(position);
        self.overflow_count -=
            Bucket::overflow_count(remaining + 1) - Bucket::overflow_count(remaining);
        // SAFETY: the bucket no longer refers to the item.
        let item = unsafe { T::from_address(address) };
        self.item_bytes -= T::get_counted_bytes(item.view());
        item
    }

    /// Passes an item to `change`, which may modify it or replace it by one with the same key.
    #[inline(always)]
    pub fn update<R>(
        &mut self,
        index: usize,
        position: usize,
        change: impl FnOnce(&mut T) -> R,
    ) -> R {
        /// Writes the item's address back and adds its bytes to `item_bytes`, even if `change`
        /// panics, since it may have moved by then.
        struct WriteBackGuard<'a, T: Item>(ManuallyDrop<T>, &'a mut Bucket, usize, &'a mut usize);
        impl<T: Item> Drop for WriteBackGuard<'_, T> {
            #[inline(always)]
            fn drop(&mut self) {
                *self.3 += T::get_counted_bytes(self.0.view());
                // Most changes are in place, and then the bucket's cache line can stay clean.
                // SAFETY: the slot is from `locate_mut`, so it holds an item and not the link.
                unsafe {
                    if self.0.address() != self.1.address(self.2) {
                        self.1.set_address(self.2, self.0.address());
                    }
                }
            }
        }

        let (bucket, slot_index) = self.buckets[index].locate_mut(position);
        // SAFETY: the bucket cannot be read until the guard is dropped, and the guard drops no
        // item.
        let item = ManuallyDrop::new(unsafe { T::from_address(bucket.address(slot_index)) });
        self.item_bytes -= T::get_counted_bytes(item.view());
        let mut guard = WriteBackGuard(item, bucket, slot_index, &mut self.item_bytes);
        let before = T::expire_ms_of(guard.0.view());
        let result = change(&mut guard.0);
        let after = T::expire_ms_of(guard.0.view());
        drop(guard);
        if let Some(expire_ms) = after
            && before.is_none_or(|before| expire_ms < before)
        {
            self.record_expire_time(index, expire_ms);
        }
        result
    }

    /// Empties a bucket. Buckets are drained in order, and their memory is returned to the OS
    /// incrementally.
    #[inline]
    pub fn drain(&mut self, index: usize, mut visit: impl FnMut(T)) {
        self.prefetch_items(index + 4);
        self.prefetch_overflow(index + 2);
        let mut count = 0;
        self.buckets[index].drain(|address| {
            count += 1;
            // SAFETY: the bucket no longer refers to the item.
            let item = unsafe { T::from_address(address) };
            self.item_bytes -= T::get_counted_bytes(item.view());
            visit(item)
        });
        self.overflow_count -= Bucket::overflow_count(count);
        self.buckets.discard_before(index + 1);
    }

    #[inline]
    pub(crate) fn record_expire_time(&mut self, index: usize, expire_ms: i64) {
        let groups = self.size().div_ceil(BUCKETS_PER_GROUP);
        let expire_tree = self.expire_tree.get_or_insert_with(|| Box::new(ExpireTree::new(groups)));
        expire_tree.lower_bound_to(index / BUCKETS_PER_GROUP, expire_ms);
    }

    #[inline]
    pub fn next_expire_ms(&self) -> Option<i64> {
        self.expire_tree.as_ref()?.next_expire_ms()
    }

    /// The buckets of the group that `choose` picks from the expire tree.
    pub(crate) fn select_group(&self, choose: impl FnOnce(&ExpireTree) -> usize) -> Range<usize> {
        let first = self.expire_tree.as_deref().map_or(0, choose) * BUCKETS_PER_GROUP;
        first..self.size().min(first + BUCKETS_PER_GROUP)
    }

    /// Replaces the bound of `group` by its exact earliest expire time.
    pub(crate) fn recompute_expire_bound(&mut self, group: Range<usize>) {
        let earliest =
            group.clone().flat_map(|index| self.items(index)).filter_map(T::expire_ms_of).min();
        if let Some(expire_tree) = &mut self.expire_tree {
            expire_tree.set_bound(group.start / BUCKETS_PER_GROUP, earliest);
        }
    }

    /// Moves a chain's buckets out of sparse pages; with the first, the table itself.
    pub(crate) fn defrag_bucket(&mut self, index: usize) {
        if index == 0 {
            self.buckets.defrag_step();
            if let Some(expire_tree) = &mut self.expire_tree {
                expire_tree.defrag_step();
            }
        }
        let mut chain = Some(&mut self.buckets[index]);
        while let Some(bucket) = chain {
            bucket.defrag_next();
            chain = bucket.next_mut();
        }
    }
}
