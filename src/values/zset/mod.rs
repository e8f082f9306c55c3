//! Sorted sets: a ziplist while small, then a skiplist with a dict.
//!
//! Every range, whether of scores or of members, is first turned into a range of ranks. Counting,
//! reading and removing are then the same for all of them, and a reply knows its length before it
//! writes its first member.

pub(crate) mod algebra;
mod item;
mod mixed_scores;
mod object;
mod packed;
pub mod rdb;

use std::ops::Range;

use fastrand::Rng;

use crate::structures::Boxed;
pub use crate::structures::skiplist::{Builder, Direction, PrefetchMode, RangeBound};
pub use item::ScoredMember;
pub(crate) use item::{RangeIter, StoredScore};

use crate::config::Config;
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::structures::SampleSpec;
use crate::structures::dict::Key;
use crate::structures::skiplist::Skiplist;
use crate::structures::ziplist::{self, Ziplist};
use crate::text::IntBuffer;
use packed::{PackedZset, decode_score, parse_score};

/// An upper bound on the size of a score plus the overhead of two ziplist entries.
const PAIR_OVERHEAD: usize = 64;

/// Hashing, finding and freeing one member.
const REMOVE_COST: usize = 4;

#[derive(Clone)]
pub struct Zset(Encoding);

#[derive(Clone)]
enum Encoding {
    Listpack(PackedZset),
    Skiplist(Boxed<Skiplist>),
}

const _: () = assert!(size_of::<Zset>() == 13);

/// The underlying structure, for snapshots and EXPLAIN.
pub enum Layout<'a> {
    /// Each member followed by its score, in order.
    Ziplist(&'a Ziplist),
    Skiplist(&'a Skiplist),
}

impl Default for Zset {
    fn default() -> Self {
        Self(Encoding::Listpack(PackedZset::default()))
    }
}

impl Zset {
    /// Takes ownership of the ziplist of another sorted set, without validating it.
    pub(super) fn from_valid_pairs(pairs: Ziplist) -> Self {
        Self(Encoding::Listpack(PackedZset { pairs }))
    }

    /// Chooses the encoding from the number and size of `members`.
    pub(crate) fn from_builder(members: Builder, config: &Config) -> Self {
        Self::try_pack(&members, config)
            .unwrap_or_else(|| Self(Encoding::Skiplist(Boxed::new(members.finish()))))
    }

    /// Returns `members` as a ziplist, if they are within its limits.
    pub(crate) fn try_pack(members: &Builder, config: &Config) -> Option<Self> {
        let max_bytes = members.record_bytes() + members.len() * PAIR_OVERHEAD;
        if !fits_listpack(members.len(), members.max_member_len(), max_bytes, config) {
            return None;
        }
        let mut packed = PackedZset { pairs: Ziplist::with_capacity(members.record_bytes()) };
        Budget::run_to_end(async |budget| {
            for entry in members.sort_entries(budget).await.iter() {
                packed.insert_at(packed.pairs.end(), entry.member.bytes(), entry.score);
            }
        });
        packed.pairs.shrink_to_fit();
        Some(Self(Encoding::Listpack(packed)))
    }

    pub(crate) async fn build_skiplist(members: Builder, budget: &Budget) -> Self {
        Self(Encoding::Skiplist(Boxed::new(members.finish_in_steps(budget).await)))
    }

    /// Takes ownership of members and scores from a snapshot. Returns `None` if a member is
    /// duplicated or lacks a valid score. Old versions of Redis format scores differently, so their
    /// lists are rebuilt.
    pub fn from_ziplist(pairs: Ziplist, config: &Config) -> Option<Self> {
        if pairs.len() / 2 <= config.zset_max_listpack_entries && PackedZset::is_canonical(&pairs) {
            return Some(Self(Encoding::Listpack(PackedZset { pairs })));
        }
        let mut zset = Self::from_builder(collect_members(&pairs, 0)?, config);
        if let Encoding::Listpack(packed) = &mut zset.0 {
            packed.restore_negative_zeros(&pairs);
        }
        Some(zset)
    }

    pub fn layout(&self) -> Layout<'_> {
        match &self.0 {
            Encoding::Listpack(packed) => Layout::Ziplist(&packed.pairs),
            Encoding::Skiplist(list) => Layout::Skiplist(list),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Encoding::Listpack(packed) => packed.len(),
            Encoding::Skiplist(list) => list.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, member: &Key) -> Option<ScoredMember<'_>> {
        match &self.0 {
            Encoding::Listpack(packed) => {
                packed.find(member).map(|(_, at)| ScoredMember::Listpack(packed.pair_at(at)))
            }
            Encoding::Skiplist(list) => list.get(member).map(ScoredMember::Skiplist),
        }
    }

    /// The number of members before `member`, and its score.
    #[inline]
    pub fn get_rank(&self, member: &Key) -> Option<(usize, ScoredMember<'_>)> {
        match &self.0 {
            Encoding::Listpack(packed) => packed
                .find(member)
                .map(|(rank, at)| (rank, ScoredMember::Listpack(packed.pair_at(at)))),
            Encoding::Skiplist(list) => {
                list.get_rank(member).map(|(rank, entry)| (rank, ScoredMember::Skiplist(entry)))
            }
        }
    }

    /// The ranks of the members after `low` and before `high`.
    pub fn get_rank_range(&self, low: RangeBound<'_>, high: RangeBound<'_>) -> Range<usize> {
        let [start, end] = [low, high].map(|bound| match (bound, &self.0) {
            (RangeBound::Start | RangeBound::BeforeScore(f64::NEG_INFINITY), _) => 0,
            (RangeBound::End | RangeBound::AfterScore(f64::INFINITY), _) => self.len(),
            (RangeBound::BeforeMember(target), _) if self.has_mixed_scores() => {
                self.search_by_rank(|member| member < target)
            }
            (RangeBound::AfterMember(target), _) if self.has_mixed_scores() => {
                self.search_by_rank(|member| member <= target)
            }
            (_, Encoding::Listpack(packed)) => packed.get_bound_rank(bound),
            (_, Encoding::Skiplist(list)) => list.get_bound_rank(bound),
        });
        start..end.max(start)
    }

    /// `ranks` lies within the set.
    #[inline(always)]
    pub fn iter_range(
        &self,
        ranks: Range<usize>,
        direction: Direction,
        prefetch_mode: PrefetchMode,
    ) -> RangeIter<'_> {
        match &self.0 {
            Encoding::Listpack(packed) => RangeIter::Listpack(packed.iter_range(ranks), direction),
            Encoding::Skiplist(list) => {
                RangeIter::Skiplist(list.iter_range(ranks, direction, prefetch_mode))
            }
        }
    }

    pub fn iter(&self) -> RangeIter<'_> {
        self.iter_range(0..self.len(), Direction::Ascending, PrefetchMode::Members)
    }

    /// Visits a few members and returns the next cursor. A small set is visited in one call.
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(ScoredMember<'a>)) -> u64 {
        match &self.0 {
            Encoding::Listpack(_) => {
                self.iter().for_each(visit);
                0
            }
            Encoding::Skiplist(list) => {
                list.scan(cursor, |entry| visit(ScoredMember::Skiplist(entry)))
            }
        }
    }

    pub async fn sample_members<'a>(
        &'a self,
        spec: SampleSpec,
        rng: &mut Rng,
        budget: &Budget,
        emit: impl FnMut(ScoredMember<'a>) -> usize,
    ) {
        let len = self.len();
        // Redis returns a whole set in descending order.
        let all = self.iter_range(0..len, Direction::Descending, PrefetchMode::Scores);
        let Encoding::Skiplist(list) = &self.0 else {
            return spec.sample_by_scan(len, all, rng, budget, emit).await;
        };
        let get_random = |rng: &mut Rng| {
            let entry = list.random(rng).expect("the sorted set is not empty");
            (entry.member.bytes().as_ptr().addr(), ScoredMember::Skiplist(entry))
        };
        spec.sample_by_random_access(len, all, get_random, rng, budget, emit).await;
    }

    /// Prefetches what the next pops from this end will read.
    #[inline]
    pub(crate) fn prefetch_pops(&self, from: Direction) {
        if let Encoding::Skiplist(list) = &self.0 {
            list.prefetch_pops(from);
        }
    }

    /// Prefetches what the lookups of `members` will read.
    #[inline]
    pub(crate) fn prefetch_all<'k, 'b: 'k>(
        &self,
        members: impl ExactSizeIterator<Item = &'k Key<'b>> + Clone,
    ) {
        if let (Encoding::Skiplist(list), 2..) = (&self.0, members.len()) {
            list.members().prefetch_all(members);
        }
    }

    /// Converts to a skiplist in advance if `count` exceeds `zset-max-listpack-entries`.
    #[inline]
    pub(crate) fn convert_for_len(&mut self, count: usize, config: &Config) {
        if count > config.zset_max_listpack_entries {
            self.convert_to_skiplist(count);
        }
    }

    /// Calls `compute` with the current score of `member`, if any, and stores the score that it
    /// returns, if any. That score must not be NaN.
    #[inline]
    pub fn update(
        &mut self,
        member: &Key,
        config: &Config,
        compute: impl FnOnce(Option<f64>) -> Option<f64>,
    ) {
        let packed = match &mut self.0 {
            Encoding::Listpack(packed) => packed,
            Encoding::Skiplist(list) => return list.update(member, compute),
        };
        if let Some((_, at)) = packed.find(member) {
            let old = decode_score(packed.pair_at(at)[1]);
            if let Some(new) = compute(Some(old)).filter(|&new| new != old) {
                packed.update_score(at, member, old, new);
            }
        } else if let Some(score) = compute(None) {
            let max_bytes = packed.pairs.as_bytes().len() + member.len() + PAIR_OVERHEAD;
            if fits_listpack(packed.len() + 1, member.len(), max_bytes, config) {
                packed.insert(member, score);
            } else {
                self.convert_to_skiplist(1).update(member, |_| Some(score));
            }
        }
    }

    pub fn remove(&mut self, member: &Key) -> bool {
        match &mut self.0 {
            Encoding::Listpack(packed) => {
                let Some((_, at)) = packed.find(member) else { return false };
                packed.pairs.remove(at, 2);
                true
            }
            Encoding::Skiplist(list) => list.remove(member),
        }
    }

    /// The cost of removing a member of average length.
    #[inline]
    pub(crate) fn get_removal_cost(&self) -> usize {
        match &self.0 {
            Encoding::Listpack(_) => 1,
            Encoding::Skiplist(list) => {
                REMOVE_COST + list.record_bytes() / BYTES_PER_COST_UNIT / list.len().max(1)
            }
        }
    }

    /// `ranks` lies within the set.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        match &mut self.0 {
            Encoding::Listpack(packed) => packed.remove_ranks(ranks),
            Encoding::Skiplist(list) => list.remove_ranks(ranks),
        }
    }

    /// Returns the skiplist. A ziplist is first converted, with capacity for `additional` members.
    fn convert_to_skiplist(&mut self, additional: usize) -> &mut Skiplist {
        if let Encoding::Listpack(packed) = &self.0 {
            let members =
                collect_members(&packed.pairs, additional).expect("a packed set is valid");
            self.0 = Encoding::Skiplist(Boxed::new(members.finish()));
        }
        let Encoding::Skiplist(list) = &mut self.0 else { unreachable!("it was just converted") };
        list
    }
}

fn fits_listpack(len: usize, member_len: usize, bytes: usize, config: &Config) -> bool {
    len <= config.zset_max_listpack_entries
        && member_len <= config.zset_max_listpack_value
        && bytes <= ziplist::MAX_BYTES
}

/// `None` unless `pairs` holds distinct members, each with a valid score.
fn collect_members(pairs: &Ziplist, additional: usize) -> Option<Builder> {
    let mut members = Builder::with_capacity(pairs.len() / 2 + additional);
    for [member, score] in pairs.groups() {
        members.insert(&Key::new(member.to_bytes(&mut IntBuffer::new())), parse_score(score)?);
    }
    (2 * members.len() == pairs.len()).then_some(members)
}
