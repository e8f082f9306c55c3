//! Random keys and eviction samples from a [`SlotStore`], in which each partition has the weight of
//! its key count.

use super::{PARTITIONS_PER_GROUP, SlotStore};
use crate::keyspace::EntryRef;

/// A sample takes about this many keys from one partition, and then picks another. Eviction
/// compares only the keys of one sample, so that must not come from a single slot.
const KEYS_PER_DRAW: usize = 8;
const MAX_BUCKETS_PER_DRAW: usize = 8;

impl SlotStore {
    /// The index of the partition of a random key. The store must not be empty.
    fn pick_partition(&self, rng: &mut fastrand::Rng) -> usize {
        let mut rank = rng.usize(..self.len());
        let mut contains_rank = |len: usize| match rank.checked_sub(len) {
            Some(remainder) => {
                rank = remainder;
                false
            }
            None => true,
        };
        let open_group = self.open_partition_index / PARTITIONS_PER_GROUP;
        let group = (0..self.group_lens.len()).find(|&group| {
            let pending_len = if group == open_group { self.get_pending_len() } else { 0 };
            contains_rank(self.group_lens[group].strict_add_signed(pending_len))
        });
        let first_index = group.expect("the rank is below the length") * PARTITIONS_PER_GROUP;
        (first_index..self.partitions.len())
            .find(|&index| contains_rank(self.partitions[index].dict.len()))
            .expect("the rank is below the group's length")
    }

    /// Returns a key chosen uniformly at random.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<EntryRef<'_>> {
        if self.len() == 0 {
            return None;
        }
        self.partitions[self.pick_partition(rng)].dict.random(rng)
    }

    /// Visits `random_group_count` bucket groups that have an expire time, the group that expires
    /// next if `includes_next_to_expire`, and about `key_count` keys of any kind.
    pub fn sample<'a>(
        &'a mut self,
        random_group_count: usize,
        includes_next_to_expire: bool,
        key_count: usize,
        rng: &mut fastrand::Rng,
        mut visit: impl FnMut(EntryRef<'a>),
    ) {
        self.update_totals();
        let mut groups = Vec::new();
        for _ in 0..random_group_count {
            let mut index = self.pick_partition(rng);
            if self.partitions[index].summary.next_expire_ms.is_none() {
                index = self.expire_tree.random_group(rng);
            }
            let group = self.change_dict(index, |dict| dict.select_volatile_group(Some(rng)));
            groups.push((index, group));
        }
        if includes_next_to_expire {
            let index = self.expire_tree.earliest_group();
            groups.push((index, self.change_dict(index, |dict| dict.select_volatile_group(None))));
        }
        let mut buckets = Vec::with_capacity(key_count / 2);
        for _ in 0..key_count.div_ceil(KEYS_PER_DRAW) {
            let index = self.pick_partition(rng);
            let partition = &mut self.partitions[index];
            let mut drawn_count = 0;
            for _ in 0..MAX_BUCKETS_PER_DRAW {
                buckets.push((index, partition.sample_cursor));
                drawn_count +=
                    partition.dict.next_bucket_items(&mut partition.sample_cursor).count();
                if drawn_count >= KEYS_PER_DRAW {
                    break;
                }
            }
        }
        for (index, group) in groups {
            self.partitions[index].dict.group_items(group).for_each(&mut visit);
        }
        for (index, mut cursor) in buckets {
            self.partitions[index].dict.next_bucket_items(&mut cursor).for_each(&mut visit);
        }
    }
}
