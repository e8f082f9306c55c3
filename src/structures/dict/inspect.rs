//! Inspection of the dict's layout, for EXPLAIN and for invariant checks.

use super::bucket::Bucket;
use super::{Dict, Item, Key, Ref, hash};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableSizes {
    pub old_buckets: usize,
    /// Zero unless a rehash is under way.
    pub new_buckets: usize,
    /// The number of buckets of the old table that have been rehashed.
    pub rehash_index: usize,
}

/// The position at which a key is stored, or would be inserted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BucketPosition {
    /// 0 for the old table and 1 for the new.
    pub table: usize,
    pub bucket: usize,
    pub tag: u8,
    /// The position in the bucket's chain, if the key is there.
    pub position: Option<usize>,
}

impl<T: Item> Dict<T> {
    pub fn table_sizes(&self) -> TableSizes {
        let new_buckets = self.new.as_ref().map_or(0, |new| new.size());
        TableSizes { old_buckets: self.old.size(), new_buckets, rehash_index: self.rehash_index }
    }

    pub(crate) fn locate_key(&self, key: &Key) -> BucketPosition {
        let table = self.table_for(key.hash());
        let bucket = table.index_of(key.hash());
        BucketPosition {
            table: usize::from(!std::ptr::eq(table, &self.old)),
            bucket,
            tag: Bucket::tag_of(key.hash()),
            position: table.find(bucket, key).map(|(_, position)| position),
        }
    }

    /// The items in one bucket's chain, in order.
    pub(crate) fn bucket_items(
        &self,
        table: usize,
        bucket: usize,
    ) -> impl Iterator<Item = Ref<'_, T>> {
        let table = self.tables().nth(table).filter(|table| bucket < table.size());
        table.into_iter().flat_map(move |table| table.items(bucket))
    }

    /// The tags in one bucket's chain, in order.
    pub(crate) fn bucket_tags(&self, table: usize, bucket: usize) -> Vec<u8> {
        let table = self.tables().nth(table).filter(|table| bucket < table.size());
        let chain = table.into_iter().flat_map(|table| table.bucket(bucket).chain());
        chain.flat_map(|link| (0..link.len()).map(|slot_index| link.tag(slot_index))).collect()
    }

    /// Panics unless every item is where a lookup and active expiration would find it.
    pub fn check_invariants(&self) {
        let mut len = 0;
        for table in self.tables() {
            for index in 0..table.size() {
                let items = table.items(index).count();
                assert!(items <= table.max_chain_len as usize);
                assert_eq!(
                    table.bucket(index).chain().count() as u32,
                    1 + Bucket::overflow_count(items)
                );
                len += items;
                for bucket in table.bucket(index).chain() {
                    for slot_index in 0..bucket.len() {
                        // SAFETY: the bucket is this table's, and the slot is below `len`.
                        let item = unsafe { table.item(bucket, slot_index) };
                        let hash = hash(item.key());
                        assert!(
                            std::ptr::eq(self.table_for(hash), table)
                                && table.index_of(hash) == index
                        );
                        assert_eq!(bucket.tag(slot_index), Bucket::tag_of(hash));
                        let bound = table.next_expire_ms().unwrap_or(i64::MAX);
                        assert!(
                            T::expire_ms_of(item).is_none_or(|expire_ms| bound <= expire_ms.max(0))
                        );
                    }
                }
            }
        }
        assert_eq!(len, self.len);
        assert_eq!(self.item_bytes(), self.iter().map(T::get_counted_bytes).sum::<usize>());
    }
}
