//! Members in order of score: a skiplist whose nodes hold many entries, and a dict for lookup by
//! member.
//!
//! ```text
//! level 2  [ 10 (7)                                 80 (5) ]              score (span)
//!             |                                      |
//! level 1  [ 10 (3)      40 (2)      60 (2) ] <-> [ 80 (3)       97 (2) ]
//!             |           |           |              |            |
//! level 0  [ 10 20 30 ]<>[ 40 50 ]<>[ 60 70 ] <-> [ 80 90 95 ]<>[ 97 99 ]
//!                  |
//!                  '--> [ "ann" | 30 ] <-- dict
//! ```
//!
//! As in any skiplist, level 0 lists every member, each level above lists a few of those below, and
//! a search goes right until it would pass its target and then down. A span counts the members that
//! a step to the right passes over, so the spans along a search add up to a rank.
//!
//! The classic skiplist gives each member a node of its own and a random height. A search among a
//! million members then takes about forty steps, each a cache miss that must end before the next
//! can begin. Two changes remove nearly all of them:
//!
//! - The entries of a level between one member of a higher level and the next are stored in one
//!   block, with their scores. Going right is a binary search in memory that was fetched all at
//!   once.
//! - Heights are not random. When a node overflows its middle member gains a level, and when it
//!   underflows a member loses one. Such a *deterministic* skiplist is a close relative of the B+
//!   tree.
//!
//! A million members need four levels. The upper three take under a megabyte and stay in the cache,
//! so a search waits for memory once. Members are read only to order equal scores, which adds at
//! most two waits on each level.
//!
//! The levels cost about 16 bytes a member. The cost is that an insertion moves up to one node's
//! bytes, and that spans of 32 bits limit a list to 2^32 members.

mod builder;
mod inspect;
mod levels;
mod member;
mod node;
mod path;
mod range_iter;
mod search;

use std::ops::Range;

pub use builder::Builder;
pub(crate) use inspect::NodeView;
pub(crate) use member::Member;
pub use node::Entry;
pub(crate) use range_iter::RangeIter;
pub use range_iter::{Direction, PrefetchMode};
pub use search::RangeBound;

use super::dict::{BucketSlot, Dict, Item, Key, Record};
use levels::Levels;
use node::Node;
use path::PathStep;

/// Members removed together, so that their cache misses overlap.
const REMOVAL_BATCH: usize = 16;

/// Marks a cursor of [`Skiplist::defrag_step`] that has finished the dict and counts nodes.
const NODE_PHASE_BIT: u64 = 1 << 63;

/// A search could not find a member whose score is NaN, so removing it would leave its entry in the
/// levels, pointing at a freed record.
#[inline(always)]
fn assert_ordered(score: f64) {
    assert!(!score.is_nan(), "a score is NaN");
}

pub struct Skiplist {
    /// Points at the records of `members`. Every method keeps the two consistent.
    levels: Levels,
    members: Dict<Record>,
}

impl Skiplist {
    #[inline]
    pub fn len(&self) -> usize {
        self.levels.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of all members, and a few more for each.
    #[inline]
    pub(crate) fn record_bytes(&self) -> usize {
        self.members.item_bytes()
    }

    /// The dict in which each member is a key, with the bytes of its score as the value.
    #[inline]
    pub fn members(&self) -> &Dict<Record> {
        &self.members
    }

    #[inline]
    pub fn get(&self, member: &Key) -> Option<Entry<'_>> {
        self.members.get(member).map(Entry::from_record)
    }

    /// The number of members before `member`, and its entry.
    pub fn get_rank(&self, member: &Key) -> Option<(usize, Entry<'_>)> {
        let entry = self.get(member)?;
        Some((self.levels.get_rank(&self.levels.find(entry)), entry))
    }

    /// The number of members before `bound`.
    pub fn get_bound_rank(&self, bound: RangeBound<'_>) -> usize {
        self.levels.get_rank(&self.levels.find_bound(bound))
    }

    /// `ranks` lies within the list.
    #[inline]
    pub fn iter_range(
        &self,
        ranks: Range<usize>,
        direction: Direction,
        prefetch_mode: PrefetchMode,
    ) -> RangeIter<'_> {
        RangeIter::new(&self.levels, ranks, direction, prefetch_mode)
    }

    /// Returns a member chosen uniformly at random.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Entry<'_>> {
        self.members.random(rng).map(Entry::from_record)
    }

    /// Visits a few members, with the cursor and the guarantee of [`Dict::scan`].
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(Entry<'a>)) -> u64 {
        self.members.scan(cursor, |record| visit(Entry::from_record(record)))
    }

    /// Calls `compute` with the current score of `member`, if any, and stores the score that it
    /// returns, if any. Panics, with the list unchanged, if that score is NaN.
    #[inline]
    pub fn update(&mut self, member: &Key, compute: impl FnOnce(Option<f64>) -> Option<f64>) {
        match self.members.entry(member) {
            BucketSlot::Occupied(mut bucket_slot) => {
                let old = Entry::from_record(bucket_slot.get());
                let Some(score) = compute(Some(old.score)).filter(|&new| new != old.score) else {
                    return;
                };
                assert_ordered(score);
                self.levels.update_score(&self.levels.find(old), Entry { score, ..old });
                bucket_slot.update(|record| record.set_value(&score.to_ne_bytes()));
            }
            BucketSlot::Vacant(bucket_slot) => {
                let Some(score) = compute(None) else { return };
                assert_ordered(score);
                let record =
                    bucket_slot.insert(Record::new(member, &score.to_ne_bytes())).into_ref();
                self.levels.insert(Entry::from_record(record));
            }
        }
    }

    pub fn remove(&mut self, member: &Key) -> bool {
        let Some(record) = self.members.remove(member) else { return false };
        self.levels.remove(&self.levels.find(Entry::from_record(record.view())), 1);
        true
    }

    /// `ranks` lies within the list. No score or member is compared to find them.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        let mut remaining = ranks.len();
        while remaining > 0 {
            let path = self.levels.find_rank(ranks.start);
            let PathStep { node, index } = path[0];
            let node = &self.levels[node];
            let count = remaining.min(node.len() - index).min(REMOVAL_BATCH);
            let members = (index..index + count).map(|index| node.entry(index).member);
            members.clone().for_each(Member::prefetch);
            let mut keys: [Key; REMOVAL_BATCH] = Default::default();
            for (key, member) in keys.iter_mut().zip(members) {
                *key = Key::new(member.bytes());
            }
            self.members.prefetch_all(keys[..count].iter());
            for key in keys.into_iter().take(count) {
                self.members.remove(&key).expect("the dict has every member");
            }
            self.levels.remove(&path, count);
            remaining -= count;
        }
    }

    /// Prefetches what the next two pops from this end will read, as a queue's consumer is likely
    /// to pop again soon: the bucket of one member, and the record of the member after it.
    pub(crate) fn prefetch_pops(&self, from: Direction) {
        let ranks = from.select_range(0..self.len(), 0, 2);
        if let Some(next) = self.iter_range(ranks, from, PrefetchMode::Members).next() {
            self.members.prefetch_bucket(&Key::new(next.member.bytes()));
        }
    }

    /// The bytes allocated, excluding the struct itself.
    pub fn memory_usage(&self) -> usize {
        let nodes = &self.levels.nodes;
        let node_bytes: usize = nodes.iter().map(Node::memory_usage).sum();
        self.members.memory_usage()
            + self.members.item_bytes()
            + node_bytes
            + nodes.capacity() * size_of::<Node>()
    }

    /// Frees about `budget` blocks and returns whether all are freed. After the first call, the
    /// list may only be freed further or dropped.
    pub fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        let freed = self.levels.nodes.len().min(*budget);
        self.levels.nodes.truncate(self.levels.nodes.len() - freed);
        *budget -= freed;
        self.levels.nodes.is_empty() && self.members.free_incrementally(budget)
    }

    /// Moves a few blocks out of sparse pages. Returns the next cursor; a pass starts and ends with
    /// cursor 0.
    pub fn defrag_step(&mut self, cursor: u64) -> u64 {
        if cursor & NODE_PHASE_BIT != 0 {
            let node = self.levels.nodes.get_mut((cursor & !NODE_PHASE_BIT) as usize);
            let Some(node) = node else { return 0 };
            node.defrag_step();
            return cursor + 1;
        }
        let next = self.members.defrag_step_with(cursor, |record| {
            let old = Member(record.view()).address();
            record.defrag_step();
            if Member(record.view()).address() != old {
                self.levels.update_member_address(Entry::from_record(record.view()), old);
            }
        });
        if next == 0 { NODE_PHASE_BIT } else { next }
    }
}

impl Default for Skiplist {
    fn default() -> Self {
        Builder::default().finish()
    }
}

impl Clone for Skiplist {
    fn clone(&self) -> Self {
        let mut copy = Builder::with_capacity(self.len());
        for entry in self.iter_range(0..self.len(), Direction::Ascending, PrefetchMode::Members) {
            copy.insert(&Key::new(entry.member.bytes()), entry.score);
        }
        copy.finish()
    }
}
