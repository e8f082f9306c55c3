//! Comparing two dicts bucket by bucket.
//!
//! Every dict uses the same hash. So an item's bucket number and tag determine where the same key
//! would be in any other dict, and with what tag, without reading the key or hashing it.
//! Intersecting two sets then reads two arrays of buckets from start to end, and only the few items
//! whose tags match.

use std::ops::{ControlFlow, Range};

use super::bucket::Bucket;
use super::table::Table;
use super::{Dict, Item, Ref};
use crate::os::prefetch;

/// A key can be in any of this many buckets of a table that is this many times larger. Beyond
/// that, hashing it is cheaper than trying them all.
const MAX_SIZE_RATIO: usize = 4;

/// The number of buckets by which prefetching runs ahead.
const PREFETCH_DISTANCE: usize = 8;

impl<T: Item> Dict<T> {
    /// Whether [`Self::join`] is faster than looking each key up in `other`.
    pub(crate) fn is_join_efficient(&self, other: &Self) -> bool {
        other.tables().all(|other_table| other_table.size() <= self.old.size() * MAX_SIZE_RATIO)
    }

    /// The number of buckets in both tables.
    pub(crate) fn count_buckets(&self) -> usize {
        self.tables().map(Table::size).sum()
    }

    /// Visits the items of `buckets`, a part of `0..self.count_buckets()`, each along with an item of
    /// `other` that may have the same key. If there is none, `other` lacks the key. No item is read.
    #[inline]
    pub fn join<'a, 'b>(
        &'a self,
        other: &'b Self,
        mut buckets: Range<usize>,
        mut visit: impl FnMut(Ref<'a, T>, Option<Ref<'b, T>>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut candidates = Vec::with_capacity(4 * MAX_SIZE_RATIO);
        for table in self.tables() {
            let indexes = buckets.start..buckets.end.min(table.size());
            buckets = buckets.start.saturating_sub(table.size())
                ..buckets.end.saturating_sub(table.size());
            for index in indexes {
                table.prefetch_buckets_after(index);
                if table.bucket(index).len() == 0 {
                    continue;
                }
                candidates.clear();
                for other_table in other.tables() {
                    for index in
                        (index & (other_table.size() - 1)..other_table.size()).step_by(table.size())
                    {
                        other_table.prefetch_buckets_after(index);
                        let chain =
                            other_table.bucket(index).chain().filter(|bucket| bucket.len() > 0);
                        for bucket in chain {
                            candidates.push((other_table, bucket));
                        }
                    }
                }
                for bucket in table.bucket(index).chain() {
                    for slot_index in 0..bucket.len() {
                        // SAFETY: each bucket is paired with its own table, and the slot is below
                        // `len`, so its tag is not zero.
                        let (item, candidate) = unsafe {
                            (
                                table.item(bucket, slot_index),
                                find_by_tag(&candidates, bucket.tag(slot_index)),
                            )
                        };
                        visit(item, candidate)?;
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// # Safety
/// Each bucket belongs to the table beside it, and `tag` is not zero.
#[inline(always)]
unsafe fn find_by_tag<'a, T: Item>(
    candidates: &[(&'a Table<T>, &'a Bucket)],
    tag: u8,
) -> Option<Ref<'a, T>> {
    candidates.iter().find_map(|&(table, bucket)| {
        let matches = bucket.match_tag(tag);
        // SAFETY: only a slot that holds an item has a non-zero tag.
        (matches != 0).then(|| unsafe { table.item(bucket, matches.trailing_zeros() as usize) })
    })
}

impl<T: Item> Table<T> {
    /// Prefetches a later bucket, and the overflow bucket of one that was prefetched earlier.
    #[inline(always)]
    fn prefetch_buckets_after(&self, index: usize) {
        let bucket_ahead = |distance: usize| self.bucket((index + distance) & (self.size() - 1));
        prefetch(bucket_ahead(2 * PREFETCH_DISTANCE));
        if let Some(overflow) = bucket_ahead(PREFETCH_DISTANCE).next() {
            prefetch(overflow);
        }
    }
}
