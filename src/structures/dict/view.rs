//! A read-only view of a dict's layout, for EXPLAIN and DEBUG. It gives no access to the items.

use super::inspect::{BucketPosition, TableSizes};
use super::{Dict, Item, Key};

/// Each method is the one of [`Dict`] with the same name.
pub struct DictView<'a, T: Item>(&'a Dict<T>);

impl<T: Item> Dict<T> {
    pub fn inspect(&self) -> DictView<'_, T> {
        DictView(self)
    }
}

impl<T: Item> DictView<'_, T> {
    /// [`Dict::len`].
    pub fn item_count(&self) -> usize {
        self.0.len()
    }

    pub fn memory_usage(&self) -> usize {
        self.0.memory_usage()
    }

    pub fn table_sizes(&self) -> TableSizes {
        self.0.table_sizes()
    }

    pub(crate) fn locate_key(&self, key: &Key) -> BucketPosition {
        self.0.locate_key(key)
    }

    pub(crate) fn bucket_tags(&self, table: usize, bucket: usize) -> Vec<u8> {
        self.0.bucket_tags(table, bucket)
    }

    pub fn is_rehashing(&self) -> bool {
        self.0.is_rehashing()
    }

    pub(crate) fn is_rehash_paused(&self) -> bool {
        self.0.is_rehash_paused()
    }

    pub(crate) fn buckets_rehashed_by_operations(&self) -> u32 {
        self.0.buckets_rehashed_by_operations()
    }
}
