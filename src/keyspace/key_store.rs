//! The keys of one database: in one dict, or on a cluster node in a [`SlotStore`].
//!
//! Every operation takes a key or an opaque cursor, so no other module knows which.

use super::slot_store::{SlotStore, get_listing_position};
use super::{Entry, EntryRef, Slot};
use crate::structures::dict::{BucketSlot, Dict, DictView, Key, hash};

/// The maximum number of buckets in one sample, even if they are empty.
const MAX_SAMPLED_BUCKETS: usize = 512;

enum Storage {
    Single(Dict<Entry>),
    Partitioned(Box<SlotStore>),
}

use Storage::{Partitioned, Single};

/// It includes the keys that have expired but are not yet removed. Other modules can only read it:
/// writes go through the write barrier.
pub struct KeyStore {
    storage: Storage,
    buckets_rehashed_by_cron: usize,
}

pub(super) struct SampleRequest {
    /// About how many evictable keys the sample should have.
    pub(crate) sample_count: usize,
    /// How many keys are evictable: all, or those with an expire time.
    pub(crate) evictable_count: usize,
    pub(crate) includes_next_to_expire: bool,
}

impl KeyStore {
    pub(super) fn new(is_partitioned: bool) -> Self {
        let storage = if is_partitioned {
            Partitioned(Box::new(SlotStore::new()))
        } else {
            Single(Dict::new())
        };
        Self { storage, buckets_rehashed_by_cron: 0 }
    }

    /// Whether the keys are partitioned by hash slot.
    pub fn is_partitioned(&self) -> bool {
        self.get_slot_store().is_some()
    }

    #[inline(always)]
    fn get_slot_store(&self) -> Option<&SlotStore> {
        match &self.storage {
            Single(_) => None,
            Partitioned(store) => Some(store),
        }
    }

    #[inline(always)]
    pub(super) fn as_single_dict(&self) -> Option<&Dict<Entry>> {
        match &self.storage {
            Single(dict) => Some(dict),
            Partitioned(_) => None,
        }
    }

    #[inline(always)]
    pub(super) fn get_dict(&self, key: &Key) -> &Dict<Entry> {
        match &self.storage {
            Single(dict) => dict,
            Partitioned(store) => store.get_dict(key),
        }
    }

    fn dicts(&self) -> impl Iterator<Item = &Dict<Entry>> {
        self.as_single_dict()
            .into_iter()
            .chain(self.get_slot_store().into_iter().flat_map(SlotStore::dicts))
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.storage {
            Single(dict) => dict.len(),
            Partitioned(store) => store.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of keys in `slot`, in constant time. It is zero unless the store is partitioned.
    pub fn count_slot_keys(&self, slot: Slot) -> usize {
        self.get_slot_store().map_or(0, |store| store.count_keys(slot))
    }

    /// The entries that [`Self::count_slot_keys`] counts.
    pub fn iter_slot(&self, slot: Slot) -> impl Iterator<Item = EntryRef<'_>> {
        self.get_slot_store().into_iter().flat_map(move |store| store.iter_slot(slot))
    }

    #[inline(always)]
    pub fn get(&self, key: &Key) -> Option<EntryRef<'_>> {
        self.get_dict(key).get(key)
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = EntryRef<'_>> {
        self.dicts().flat_map(Dict::iter)
    }

    /// Visits a few entries and returns the next cursor. A scan starts and ends with cursor 0.
    #[inline]
    pub fn scan<'a>(&'a self, cursor: u64, visit: impl FnMut(EntryRef<'a>)) -> u64 {
        self.scan_with_hint(cursor, None, visit)
    }

    /// [`Dict::prefetch_long_scan`], unless the keys are partitioned.
    #[inline]
    pub(super) fn prefetch_long_scan(&self, cursor: u64) {
        if let Single(dict) = &self.storage {
            dict.prefetch_long_scan(cursor);
        }
    }

    /// [`Self::scan`], which may skip the entries outside `only_slot`.
    #[inline]
    pub fn scan_with_hint<'a>(
        &'a self,
        cursor: u64,
        only_slot: Option<Slot>,
        visit: impl FnMut(EntryRef<'a>),
    ) -> u64 {
        match (&self.storage, only_slot) {
            (Single(dict), _) => dict.scan(cursor, visit),
            (Partitioned(store), None) => store.scan(cursor, visit),
            (Partitioned(store), Some(slot)) => store.scan_partition(slot, cursor, visit),
        }
    }

    /// [`Self::scan_with_hint`] without duplicates: it visits the keys whose position is at least
    /// the bit-reversed `cursor`, and below the next.
    #[inline]
    pub(super) fn scan_in_order<'a>(
        &'a self,
        cursor: u64,
        only_slot: Option<Slot>,
        visit: impl FnMut(EntryRef<'a>),
    ) -> u64 {
        match &self.storage {
            Single(dict) => dict.scan_once(cursor, visit),
            Partitioned(store) => store.scan_in_order(cursor, only_slot, visit),
        }
    }

    /// Returns the function that maps a key to its position for [`Self::scan_in_order`].
    pub(super) fn get_position_function(&self) -> fn(&[u8]) -> u64 {
        match self.storage {
            Single(_) => |key| hash(key).reverse_bits(),
            Partitioned(_) => get_listing_position,
        }
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<EntryRef<'_>> {
        match &self.storage {
            Single(dict) => dict.random(rng),
            Partitioned(store) => store.random(rng),
        }
    }

    /// A lower bound on the expire times of the keys and their fields.
    #[inline]
    pub fn next_expire_ms(&self) -> Option<i64> {
        match &self.storage {
            Single(dict) => dict.next_expire_ms(),
            Partitioned(store) => store.next_expire_ms(),
        }
    }

    /// The prefetch stage before [`Self::prefetch_bucket`], which only a partitioned store needs.
    #[inline(always)]
    pub(super) fn prefetch_dicts<'k, 'b: 'k>(&self, keys: impl Iterator<Item = &'k Key<'b>>) {
        if let Partitioned(store) = &self.storage {
            keys.for_each(|key| store.prefetch_dict(key));
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch_bucket(&self, key: &Key) {
        self.get_dict(key).prefetch_bucket(key);
    }

    /// The bytes of the tables, without the entries.
    pub fn memory_usage(&self) -> usize {
        match &self.storage {
            Single(dict) => dict.memory_usage(),
            Partitioned(store) => store.memory_usage(),
        }
    }

    pub fn is_rehashing(&self) -> bool {
        self.dicts().any(Dict::is_rehashing)
    }

    /// The layout of the largest dict, for EXPLAIN and DEBUG.
    pub fn inspect(&self) -> DictView<'_, Entry> {
        self.dicts().max_by_key(|dict| dict.len()).expect("a store has a dict").inspect()
    }

    /// The layout of the dict that has `key`.
    pub(crate) fn inspect_key(&self, key: &Key) -> DictView<'_, Entry> {
        self.get_dict(key).inspect()
    }

    /// Buckets rehashed by cron since the database was last flushed or its rehash was paused.
    pub(crate) fn buckets_rehashed_by_cron(&self) -> usize {
        self.buckets_rehashed_by_cron
    }

    pub fn check_invariants(&self) {
        match &self.storage {
            Single(dict) => dict.check_invariants(),
            Partitioned(store) => store.check_invariants(),
        }
    }
}

/// Operations for the rest of the keyspace. Those without a comment are as in [`Dict`].
impl KeyStore {
    #[inline(always)]
    pub(super) fn entry(&mut self, key: &Key) -> BucketSlot<'_, Entry> {
        let dict = match &mut self.storage {
            Single(dict) => dict,
            Partitioned(store) => store.open_dict(key),
        };
        dict.entry(key)
    }

    /// A step of a scan, in which `step` takes a dict's cursor and returns the next.
    #[inline]
    fn scan_with(&mut self, cursor: u64, step: impl FnOnce(&mut Dict<Entry>, u64) -> u64) -> u64 {
        match &mut self.storage {
            Single(dict) => step(dict, cursor),
            Partitioned(store) => store.scan_with(cursor, step),
        }
    }

    #[inline]
    pub(super) fn scan_mut(&mut self, cursor: u64, visit: impl FnMut(&mut Entry)) -> u64 {
        self.scan_with(cursor, |dict, cursor| dict.scan_mut(cursor, visit))
    }

    #[inline]
    pub(super) fn defrag_step_with(&mut self, cursor: u64, visit: impl FnMut(&mut Entry)) -> u64 {
        self.scan_with(cursor, |dict, cursor| dict.defrag_step_with(cursor, visit))
    }

    #[inline]
    pub(super) fn expire_step(
        &mut self,
        now_ms: i64,
        expire: impl FnMut(Entry) -> Option<Entry>,
    ) -> bool {
        match &mut self.storage {
            Single(dict) => dict.expire_step(now_ms, expire),
            Partitioned(store) => store.expire_step(now_ms, expire),
        }
    }

    #[inline]
    pub(super) fn drain(&mut self, budget: &mut usize, visit: impl FnMut(Entry)) -> bool {
        match &mut self.storage {
            Single(dict) => dict.drain(budget, visit),
            Partitioned(store) => store.drain(budget, visit),
        }
    }

    /// A partitioned store reserves nothing, since it cannot know the slots of the keys.
    pub(super) fn reserve(&mut self, capacity: usize) {
        if let Single(dict) = &mut self.storage {
            dict.reserve(capacity);
        }
    }

    pub(super) fn non_resident_bytes(&self) -> usize {
        match &self.storage {
            Single(dict) => dict.non_resident_bytes(),
            Partitioned(store) => store.non_resident_bytes(),
        }
    }

    /// Sets low-memory mode if the tables cannot double within `available_bytes`.
    pub(super) fn limit_growth(&mut self, available_bytes: usize) {
        let is_low = self.memory_usage() > available_bytes;
        match &mut self.storage {
            Single(dict) => dict.set_low_memory_mode(is_low),
            Partitioned(store) => store.set_low_memory_mode(is_low),
        }
    }

    /// Visits candidates for eviction, among them keys that are not evictable. `cursor` cycles
    /// through the buckets from one call to the next.
    #[inline]
    pub(super) fn sample<'a>(
        &'a mut self,
        request: SampleRequest,
        cursor: &mut usize,
        rng: &mut fastrand::Rng,
        mut visit: impl FnMut(EntryRef<'a>),
    ) {
        let SampleRequest { sample_count, evictable_count, includes_next_to_expire } = request;
        // If few keys are evictable, the expire tree finds them sooner than the cursor would.
        let is_sparse = evictable_count < self.len() / 4;
        let group_count = if is_sparse { sample_count } else { 0 };
        let target_count = if is_sparse { 0 } else { sample_count * self.len() / evictable_count };
        let dict = match &mut self.storage {
            Single(dict) => dict,
            Partitioned(store) => {
                return store.sample(
                    group_count,
                    includes_next_to_expire,
                    target_count,
                    rng,
                    visit,
                );
            }
        };
        let mut groups: Vec<_> =
            (0..group_count).map(|_| dict.select_volatile_group(Some(rng))).collect();
        if includes_next_to_expire {
            groups.push(dict.select_volatile_group(None));
        }
        let dict = &*dict;
        let mut visited_count = 0;
        for entry in groups.into_iter().flat_map(|group| dict.group_items(group)) {
            visit(entry);
            visited_count += 1;
        }
        if is_sparse {
            return;
        }
        for _ in 0..MAX_SAMPLED_BUCKETS {
            dict.next_bucket_items(cursor).for_each(|entry| {
                visit(entry);
                visited_count += 1;
            });
            if visited_count >= target_count {
                break;
            }
        }
    }

    /// Starts to shrink a sparse table, and rehashes up to `buckets` buckets unless rehashing is
    /// paused. Returns whether it rehashed any.
    pub(super) fn rehash_in_cron(&mut self, buckets: usize) -> bool {
        let rehash = |dict: &mut Dict<Entry>| {
            dict.shrink_if_sparse();
            let remaining =
                if dict.is_rehash_paused() { 0 } else { dict.remaining_rehash_buckets() };
            let bucket_count = buckets.min(remaining);
            dict.rehash(bucket_count);
            bucket_count
        };
        let bucket_count = match &mut self.storage {
            Single(dict) => rehash(dict),
            Partitioned(store) => store.rehash_next(rehash),
        };
        self.buckets_rehashed_by_cron += bucket_count;
        bucket_count > 0
    }

    fn change_all_dicts(&mut self, mut change: impl FnMut(&mut Dict<Entry>)) {
        match &mut self.storage {
            Single(dict) => change(dict),
            Partitioned(store) => store.change_all_dicts(change),
        }
    }

    pub(super) fn set_rehash_paused(&mut self, is_paused: bool) {
        self.change_all_dicts(|dict| dict.set_rehash_paused(is_paused));
        if is_paused {
            self.buckets_rehashed_by_cron = 0;
        }
    }

    /// Rehashes up to `buckets` buckets of each dict, even if rehashing is paused. Returns how many
    /// remain.
    pub(super) fn advance_rehash(&mut self, buckets: usize) -> usize {
        self.change_all_dicts(|dict| _ = dict.rehash(buckets));
        self.dicts().map(Dict::remaining_rehash_buckets).sum()
    }
}
