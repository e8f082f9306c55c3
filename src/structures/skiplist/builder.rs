//! Bulk loading of a skiplist: collect the members, sort once, and build the levels.

use super::levels::Levels;
use super::member::Member;
use super::node::Entry;
use super::{Skiplist, assert_ordered};
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::os::large_vec::TemporaryVec;
use crate::structures::address::Address;
use crate::structures::dict::{BucketSlot, Dict, Item, Key, Record};
use crate::structures::sort;

/// The insertion order is kept in chunks of this length, so that no long vector is reallocated.
const CHUNK_LEN: usize = 1024;

/// Distinct members with their scores, in no order yet.
#[derive(Default)]
pub struct Builder {
    members: Dict<Record>,
    /// The members in insertion order, which is often ascending or descending. The sort is then one
    /// pass.
    full_chunks: Vec<Vec<Address>>,
    last_chunk: Vec<Address>,
    max_member_len: usize,
}

impl Builder {
    pub fn with_capacity(capacity: usize) -> Self {
        Self {
            members: Dict::with_capacity(capacity),
            full_chunks: Vec::new(),
            last_chunk: Vec::with_capacity(capacity.min(CHUNK_LEN)),
            max_member_len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    #[inline]
    pub fn contains(&self, member: &Key) -> bool {
        !self.is_empty() && self.members.get(member).is_some()
    }

    pub(crate) fn max_member_len(&self) -> usize {
        self.max_member_len
    }

    /// The bytes of all members, and a few more for each.
    pub(crate) fn record_bytes(&self) -> usize {
        self.members.item_bytes()
    }

    /// Prefetches what inserting `members` will read.
    #[inline]
    pub(crate) fn prefetch<'k, 'b: 'k>(&self, members: impl Iterator<Item = &'k Key<'b>> + Clone) {
        self.members.prefetch_all(members);
    }

    /// Adds a member and returns true, or updates the score of an existing one and returns false.
    /// Panics if the score is NaN.
    #[inline]
    pub fn insert(&mut self, member: &Key, score: f64) -> bool {
        self.merge(member, score, |_, new| new)
    }

    /// Like `insert`, but an existing member gets `combine` of its old score and this one.
    #[inline]
    pub fn merge(
        &mut self,
        member: &Key,
        score: f64,
        combine: impl FnOnce(f64, f64) -> f64,
    ) -> bool {
        match self.members.entry(member) {
            BucketSlot::Occupied(mut bucket_slot) => {
                let score = combine(Entry::from_record(bucket_slot.get()).score, score);
                assert_ordered(score);
                bucket_slot.update(|record| record.set_value(&score.to_ne_bytes()));
                false
            }
            BucketSlot::Vacant(bucket_slot) => {
                assert_ordered(score);
                let record = Record::new(member, &score.to_ne_bytes());
                if self.last_chunk.len() == CHUNK_LEN {
                    let next_chunk = Vec::with_capacity(CHUNK_LEN);
                    self.full_chunks.push(std::mem::replace(&mut self.last_chunk, next_chunk));
                }
                self.last_chunk.push(Member(record.view()).address());
                self.max_member_len = self.max_member_len.max(member.len());
                bucket_slot.insert(record);
                true
            }
        }
    }

    pub(crate) async fn sort_entries<'a>(
        &'a self,
        budget: &'a Budget,
    ) -> TemporaryVec<'a, Entry<'a>> {
        // SAFETY: a builder never frees or moves a record that its chunks list: a new score is as long
        // as the old.
        #[allow(unsafe_code)]
        let entry = |&address| Entry::from_record(unsafe { Member::from_address(address) }.0);
        let mut entries = TemporaryVec::with_capacity(self.len(), budget);
        for chunk in self.full_chunks.iter().chain([&self.last_chunk]) {
            entries.extend(chunk.iter().map(entry));
            budget.checkpoint(chunk.len()).await;
        }
        let entry_cost = 1 + self.members.item_bytes() / BYTES_PER_COST_UNIT / self.len().max(1);
        sort::sort_by(&mut entries, Entry::compare, entry_cost, budget).await;
        entries
    }

    pub fn finish(self) -> Skiplist {
        Budget::run_to_end(async |budget| self.finish_in_steps(budget).await)
    }

    pub async fn finish_in_steps(self, budget: &Budget) -> Skiplist {
        let levels = Levels::from_sorted(&self.sort_entries(budget).await, budget).await;
        Skiplist { levels, members: self.members }
    }

    /// Frees about `block_count` blocks and returns whether all are freed. After the first call, the
    /// builder may only be freed further or dropped.
    pub(crate) fn free_incrementally(&mut self, block_count: &mut usize) -> bool {
        self.last_chunk.clear();
        let chunk_count = self.full_chunks.len().min(*block_count);
        self.full_chunks.truncate(self.full_chunks.len() - chunk_count);
        *block_count -= chunk_count;
        self.full_chunks.is_empty() && self.members.free_incrementally(block_count)
    }
}
