//! The keys of a cluster node, partitioned by hash slot.
//!
//! ```text
//! slots        [ 0 1 2 3 4 5 6 | 7 | 8 9 10 ... 16383 ]     each with a partition and a key count
//!                      |         |          |
//! partitions      [ 1,900 keys ] |    [ 1,200 keys ]        a dict for each range of slots
//!                        [ 5,000,000 keys ]
//! ```
//!
//! A dict for each slot would cost megabytes when there are few keys, and a single dict could list
//! a slot only by scanning everything. So the store starts as one dict, and a partition with several
//! slots splits in two when it reaches [`MAX_SHARED_LEN`] keys. A partition with one slot grows as
//! any dict does. Listing a slot therefore reads a bounded number of other keys, and a partition's
//! overhead is shared by about a thousand keys. Partitions never merge.
//!
//! The cost is a CRC16 for each key, and two more loads for each lookup.
//!
//! The write barrier changes a dict directly, through the `BucketSlot` of a lookup. So the totals
//! lag behind the partition that was last opened, until [`SlotStore::update_totals`].

mod sample;
mod scan;

use std::cell::Cell;
use std::ops::Range;

use super::slot::{SLOT_COUNT, Slot, compute_slot, get_key_slot};
use super::{Entry, EntryRef};
use crate::os::prefetch;
use crate::structures::dict::{Dict, ExpireTree, Item, Key, hash};

pub(super) use scan::get_listing_position;

/// A partition with several slots splits at this many keys, where its table would double. That
/// takes about a tenth of a millisecond.
const MAX_SHARED_LEN: usize = 2048;

/// Partitions whose key counts are summed together, so that a random key is found in two short scans.
const PARTITIONS_PER_GROUP: usize = 32;

#[derive(Clone, Copy, Default)]
struct SlotRecord {
    partition_index: u16,
    /// Meaningful only while the slot shares its partition.
    key_count: u16,
}

/// What a dict contributes to the store's totals.
#[derive(Clone, Copy, Default)]
struct Summary {
    len: usize,
    next_expire_ms: Option<i64>,
    memory_usage: usize,
    non_resident_bytes: usize,
}

#[repr(C, align(64))]
struct Partition {
    dict: Dict<Entry>,
    /// As of the last [`SlotStore::update_totals`].
    summary: Summary,
    slots: Range<Slot>,
    is_queued_for_rehash: bool,
    sample_cursor: usize,
    /// A migration deletes the keys that were listed, so the next listing starts where they were.
    listing_hint: Cell<usize>,
}

impl Partition {
    fn new(slots: Range<Slot>, dict: Dict<Entry>) -> Self {
        Self {
            dict,
            summary: Summary::default(),
            slots,
            is_queued_for_rehash: false,
            sample_cursor: 0,
            listing_hint: Cell::new(0),
        }
    }

    #[inline(always)]
    fn is_shared(&self) -> bool {
        self.slots.len() > 1
    }
}

pub(super) struct SlotStore {
    slots: Box<[SlotRecord; SLOT_COUNT]>,
    /// In order of creation.
    partitions: Vec<Partition>,
    /// The slot of the last lookup for writing.
    open_slot: Slot,
    open_partition_index: usize,
    len: usize,
    group_lens: Vec<usize>,
    /// A leaf for each partition.
    expire_tree: ExpireTree,
    rehash_queue: Vec<u16>,
    memory_usage: usize,
    non_resident_bytes: usize,
    low_memory_mode: bool,
}

impl SlotStore {
    pub fn new() -> Self {
        let slots = vec![SlotRecord::default(); SLOT_COUNT].try_into();
        let mut store = Self {
            slots: slots.ok().expect("the vector has SLOT_COUNT records"),
            partitions: vec![Partition::new(0..SLOT_COUNT as Slot, Dict::new())],
            open_slot: 0,
            open_partition_index: 0,
            len: 0,
            group_lens: vec![0],
            expire_tree: ExpireTree::new(1),
            rehash_queue: Vec::new(),
            memory_usage: 0,
            non_resident_bytes: 0,
            low_memory_mode: false,
        };
        store.update_summary(0);
        store
    }

    #[inline(always)]
    fn get_partition_index(&self, slot: Slot) -> usize {
        self.slots[usize::from(slot) % SLOT_COUNT].partition_index.into()
    }

    #[inline(always)]
    fn get_partition(&self, slot: Slot) -> &Partition {
        &self.partitions[self.get_partition_index(slot)]
    }

    /// The keys that the open partition has gained, which the totals do not yet include.
    #[inline(always)]
    fn get_pending_len(&self) -> isize {
        let partition = &self.partitions[self.open_partition_index];
        partition.dict.len() as isize - partition.summary.len as isize
    }

    pub fn len(&self) -> usize {
        self.len.strict_add_signed(self.get_pending_len())
    }

    pub fn count_keys(&self, slot: Slot) -> usize {
        let partition = self.get_partition(slot);
        if !partition.is_shared() {
            return partition.dict.len();
        }
        let pending_len = if slot == self.open_slot { self.get_pending_len() } else { 0 };
        usize::from(self.slots[usize::from(slot)].key_count).strict_add_signed(pending_len)
    }

    pub fn next_expire_ms(&self) -> Option<i64> {
        let pending_ms = self.partitions[self.open_partition_index].dict.next_expire_ms();
        self.expire_tree.next_expire_ms().into_iter().chain(pending_ms).min()
    }

    pub fn memory_usage(&self) -> usize {
        self.memory_usage
            + size_of_val(&*self.slots)
            + self.partitions.capacity() * size_of::<Partition>()
            + self.expire_tree.memory_usage()
    }

    pub fn non_resident_bytes(&self) -> usize {
        self.non_resident_bytes
    }

    /// In low-memory mode, partitions reach twice the load factor before they grow or split.
    pub fn set_low_memory_mode(&mut self, enabled: bool) {
        self.low_memory_mode = enabled;
    }

    pub fn dicts(&self) -> impl Iterator<Item = &Dict<Entry>> {
        self.partitions.iter().map(|partition| &partition.dict)
    }

    /// The dict that has `key`, if it exists.
    #[inline]
    pub fn get_dict(&self, key: &Key) -> &Dict<Entry> {
        &self.get_partition(get_key_slot(key)).dict
    }

    #[inline(always)]
    pub fn prefetch_dict(&self, key: &Key) {
        let partition = self.get_partition(get_key_slot(key));
        prefetch(&partition.dict);
        prefetch(&partition.summary);
    }

    /// [`Self::get_dict`], in order to insert, change or remove `key` and no other.
    #[inline(never)]
    pub fn open_dict(&mut self, key: &Key) -> &mut Dict<Entry> {
        self.update_totals();
        self.open_slot = get_key_slot(key);
        self.open_partition_index = self.get_partition_index(self.open_slot);
        let dict = &mut self.partitions[self.open_partition_index].dict;
        dict.set_low_memory_mode(self.low_memory_mode);
        dict
    }

    /// Brings the totals up to date with the open partition, and splits that if it is full.
    #[inline(always)]
    fn update_totals(&mut self) {
        let Partition { dict, summary, is_queued_for_rehash, .. } =
            &self.partitions[self.open_partition_index];
        if dict.len() != summary.len
            || dict.next_expire_ms() != summary.next_expire_ms
            || dict.is_rehashing()
            || *is_queued_for_rehash
        {
            self.record_open_change();
        }
    }

    #[inline(never)]
    fn record_open_change(&mut self) {
        let key_count = &mut self.slots[usize::from(self.open_slot)].key_count;
        let partition = &self.partitions[self.open_partition_index];
        let pending_len = partition.dict.len().wrapping_sub(partition.summary.len);
        *key_count = key_count.wrapping_add(pending_len as u16);
        self.update_summary(self.open_partition_index);
        // A split may leave all the keys on one side.
        while let index = self.get_partition_index(self.open_slot)
            && self.partitions[index].is_shared()
            && self.partitions[index].dict.len() >= MAX_SHARED_LEN << u8::from(self.low_memory_mode)
        {
            self.split_partition(index);
        }
    }

    /// Brings the totals up to date with partition `index`, except for its slots' key counts.
    fn update_summary(&mut self, index: usize) {
        let partition = &mut self.partitions[index];
        let dict = &partition.dict;
        let new = Summary {
            len: dict.len(),
            next_expire_ms: dict.next_expire_ms(),
            memory_usage: dict.memory_usage(),
            non_resident_bytes: dict.non_resident_bytes(),
        };
        let old = std::mem::replace(&mut partition.summary, new);
        let group_len = &mut self.group_lens[index / PARTITIONS_PER_GROUP];
        *group_len = *group_len + new.len - old.len;
        self.len = self.len + new.len - old.len;
        self.memory_usage = self.memory_usage + new.memory_usage - old.memory_usage;
        self.non_resident_bytes =
            self.non_resident_bytes + new.non_resident_bytes - old.non_resident_bytes;
        if new.next_expire_ms != old.next_expire_ms {
            self.expire_tree.set_bound(index, new.next_expire_ms);
        }
        if dict.is_rehashing() && !partition.is_queued_for_rehash {
            partition.is_queued_for_rehash = true;
            self.rehash_queue.push(index as u16);
        }
    }

    /// Runs `change` on the dict of partition `index`. It may neither add nor remove a key.
    fn change_dict<R>(&mut self, index: usize, change: impl FnOnce(&mut Dict<Entry>) -> R) -> R {
        debug_assert_eq!(self.get_pending_len(), 0);
        let result = change(&mut self.partitions[index].dict);
        self.update_summary(index);
        result
    }

    /// Returns the slot that divides the keys of `partition` most evenly, and the key count below it.
    fn find_median_slot(&self, partition: &Partition) -> (Slot, usize) {
        let mut lower_len = 0;
        let boundaries = (partition.slots.start + 1..partition.slots.end).map(|slot| {
            lower_len += usize::from(self.slots[usize::from(slot - 1)].key_count);
            (slot, lower_len)
        });
        // If one slot has every key, a tie goes to a boundary beside it.
        let priority = |&(slot, lower_len): &(Slot, usize)| {
            let has_keys = |slot: Slot| self.slots[usize::from(slot)].key_count > 0;
            ((2 * lower_len).abs_diff(partition.dict.len()), !has_keys(slot - 1) && !has_keys(slot))
        };
        boundaries.min_by_key(priority).expect("a shared partition has two slots")
    }

    #[cold]
    fn split_partition(&mut self, index: usize) {
        let (median_slot, lower_len) = self.find_median_slot(&self.partitions[index]);
        let upper_index = self.partitions.len();
        let lower = &mut self.partitions[index];
        let upper_dict = Dict::with_capacity(lower.dict.len() - lower_len);
        let mut upper = Partition::new(median_slot..lower.slots.end, upper_dict);
        lower.slots.end = median_slot;
        let mut old_dict = std::mem::replace(&mut lower.dict, Dict::with_capacity(lower_len));
        old_dict.drain(&mut { usize::MAX }, |entry| {
            let key = entry.view().key();
            let is_lower = compute_slot(key) < median_slot;
            let dict = if is_lower { &mut lower.dict } else { &mut upper.dict };
            dict.insert_absent(hash(key), entry);
        });
        for slot in upper.slots.clone() {
            self.slots[usize::from(slot)].partition_index = upper_index as u16;
        }
        self.partitions.push(upper);
        self.group_lens.resize(self.partitions.len().div_ceil(PARTITIONS_PER_GROUP), 0);
        if upper_index.is_power_of_two() {
            self.expire_tree = ExpireTree::new(2 * upper_index);
            for (index, partition) in self.partitions.iter().enumerate() {
                self.expire_tree.set_bound(index, partition.summary.next_expire_ms);
            }
        }
        self.update_summary(index);
        self.update_summary(upper_index);
    }

    /// [`Dict::expire_step`], in the partition with the earliest expire time.
    pub fn expire_step(
        &mut self,
        now_ms: i64,
        mut expire: impl FnMut(Entry) -> Option<Entry>,
    ) -> bool {
        self.update_totals();
        let index = self.expire_tree.earliest_group();
        let has_scanned = self.partitions[index].dict.expire_step(now_ms, |entry| {
            let slot = compute_slot(entry.view().key());
            let kept_entry = expire(entry);
            let key_count = &mut self.slots[usize::from(slot)].key_count;
            *key_count = key_count.wrapping_sub(kept_entry.is_none().into());
            kept_entry
        });
        self.update_summary(index);
        has_scanned
    }

    /// Runs `rehash` on a dict that is being resized, until it returns a bucket count above zero.
    pub fn rehash_next(&mut self, mut rehash: impl FnMut(&mut Dict<Entry>) -> usize) -> usize {
        self.update_totals();
        while let Some(&index) = self.rehash_queue.last() {
            let bucket_count = self.change_dict(index.into(), &mut rehash);
            let partition = &mut self.partitions[usize::from(index)];
            if bucket_count > 0 || partition.dict.is_rehashing() {
                return bucket_count;
            }
            partition.is_queued_for_rehash = false;
            self.rehash_queue.pop();
        }
        0
    }

    /// Runs `change` on every dict. It may neither add nor remove a key.
    pub fn change_all_dicts(&mut self, mut change: impl FnMut(&mut Dict<Entry>)) {
        self.update_totals();
        for index in 0..self.partitions.len() {
            self.change_dict(index, &mut change);
        }
    }

    /// [`Dict::drain`]. Afterwards, only the length of the store is valid.
    pub fn drain(&mut self, budget: &mut usize, mut visit: impl FnMut(Entry)) -> bool {
        self.len = self.len();
        while *budget > 0 {
            self.open_partition_index = self.partitions.len() - 1;
            let Partition { dict, summary, .. } = &mut self.partitions[self.open_partition_index];
            let is_drained = dict.drain(budget, |entry| {
                self.len -= 1;
                visit(entry);
            });
            summary.len = dict.len();
            if !is_drained {
                return false;
            }
            if self.open_partition_index == 0 {
                return true;
            }
            self.partitions.pop();
            self.open_partition_index -= 1;
            let next = &mut self.partitions[self.open_partition_index];
            next.summary.len = next.dict.len();
            *budget = budget.saturating_sub(1);
        }
        false
    }

    /// The entries of `slot`.
    pub fn iter_slot(&self, slot: Slot) -> impl Iterator<Item = EntryRef<'_>> {
        let partition = self.get_partition(slot);
        let is_in_slot =
            move |entry: &EntryRef<'_>| !partition.is_shared() || compute_slot(entry.key()) == slot;
        let entries = partition.dict.iter_from_hint(&partition.listing_hint);
        entries.filter(is_in_slot).take(self.count_keys(slot))
    }

    pub fn check_invariants(&self) {
        let mut key_counts = vec![0; SLOT_COUNT];
        for (index, partition) in self.partitions.iter().enumerate() {
            partition.dict.check_invariants();
            assert!(partition.slots.clone().all(|slot| self.get_partition_index(slot) == index));
            assert!(!partition.is_shared() || partition.dict.len() <= 2 * MAX_SHARED_LEN);
            for entry in partition.dict.iter() {
                let slot = compute_slot(entry.key());
                assert!(partition.slots.contains(&slot));
                key_counts[usize::from(slot)] += 1;
            }
            if index != self.open_partition_index {
                assert_eq!(partition.summary.len, partition.dict.len());
                assert!(partition.is_queued_for_rehash || !partition.dict.is_rehashing());
            }
            if let Some(expire_ms) = partition.dict.next_expire_ms() {
                assert!(self.next_expire_ms().is_some_and(|bound_ms| bound_ms <= expire_ms));
            }
        }
        assert!((0..).zip(&key_counts).all(|(slot, &count)| self.count_keys(slot) == count));
        assert_eq!(key_counts.iter().sum::<usize>(), self.len());
        assert_eq!(self.group_lens.iter().sum::<usize>(), self.len);
    }
}
