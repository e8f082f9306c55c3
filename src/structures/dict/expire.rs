//! Active expiration: finding the items whose expire time has passed.

use super::expire_tree::ExpireTree;
use super::table::Table;
use super::{Dict, Item, Ref, hash};

impl<T: Item> Dict<T> {
    /// A lower bound on the expire times. After an item is removed or its expire time is extended,
    /// it stays too early until an [`Self::expire_step`] at that time corrects it.
    #[inline]
    pub fn next_expire_ms(&self) -> Option<i64> {
        match self.new.as_ref().and_then(|new| new.next_expire_ms()) {
            None => self.old.next_expire_ms(),
            Some(new) => Some(self.old.next_expire_ms().map_or(new, |old| old.min(new))),
        }
    }

    /// Scans the bucket group with the earliest expire time, if that is at or before `now_ms`, and
    /// returns whether it did. Each expired item is removed and passed to `expire`, which may
    /// return it to be reinserted.
    pub fn expire_step(&mut self, now_ms: i64, mut expire: impl FnMut(T) -> Option<T>) -> bool {
        let Some(earliest) = self.next_expire_ms().filter(|&earliest| earliest <= now_ms) else {
            return false;
        };
        let table = match &mut self.new {
            Some(new) if new.next_expire_ms() == Some(earliest) => new,
            _ => &mut self.old,
        };
        let group = table.select_group(ExpireTree::earliest_group);
        // When many items expire at once, the adjacent group is usually scanned next.
        for index in group.start..group.end + group.len() {
            table.prefetch_items(index);
        }
        for index in group.clone() {
            // Iterate in reverse, since removal and reinsertion reorder only later positions.
            for position in (0..table.items(index).count()).rev() {
                if table
                    .item_at(index, position)
                    .and_then(T::expire_ms_of)
                    .is_some_and(|expire_ms| expire_ms <= now_ms)
                {
                    match expire(table.remove(index, position)) {
                        Some(item) => _ = table.push(hash(item.view().key()), item),
                        None => self.len -= 1,
                    }
                }
            }
        }
        table.recompute_expire_bound(group);
        self.shrink_if_sparse();
        self.rehash_step();
        true
    }

    /// Selects a bucket group that has an expire bound: a random one with an `rng`, and otherwise
    /// the earliest. Its bound is recomputed, so that repeated calls reach existing items.
    pub(crate) fn select_volatile_group(
        &mut self,
        mut rng: Option<&mut fastrand::Rng>,
    ) -> BucketGroup {
        let priority = |table: &Table<T>| table.next_expire_ms().map(std::cmp::Reverse);
        let prefer_new = rng.as_mut().is_some_and(|rng| rng.bool());
        let (is_new, table) = match &mut self.new {
            Some(new) if prefer_new && new.next_expire_ms().is_some() => (true, &mut **new),
            Some(new) if priority(new) > priority(&self.old) => (true, &mut **new),
            _ => (false, &mut self.old),
        };
        let buckets = table.select_group(|tree| {
            rng.map_or_else(|| tree.earliest_group(), |rng| tree.random_group(rng))
        });
        for index in buckets.clone() {
            table.prefetch_items(index);
        }
        table.recompute_expire_bound(buckets.clone());
        BucketGroup { table: is_new.into(), buckets }
    }

    pub(crate) fn group_items(&self, group: BucketGroup) -> impl Iterator<Item = Ref<'_, T>> {
        group.buckets.flat_map(move |bucket| self.bucket_items(group.table, bucket))
    }
}

pub(crate) struct BucketGroup {
    table: usize,
    buckets: std::ops::Range<usize>,
}
