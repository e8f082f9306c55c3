//! Unions, intersections and differences of sorted sets, and of plain sets with every score 1.
//!
//! Members are processed in batches. Each is hashed once, however many dicts it is looked up in,
//! and the cache misses of a batch overlap.

use std::ops::ControlFlow;

use super::{Builder, Zset};
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget, Temporary};
use crate::structures::dict::Key;
use crate::text::{IntBuffer, IntOrBytes};
use crate::values::Set;

const BATCH_LEN: usize = 32;

/// Hashing, allocating and inserting one member.
const INSERT_COST: usize = 4;

/// Finding one member in a source.
const LOOKUP_COST: usize = 2;

#[derive(Clone, Copy)]
pub enum Members<'a> {
    Zset(&'a Zset),
    Set(&'a Set),
    Missing,
}

#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub members: Members<'a>,
    pub(crate) weight: f64,
}

/// How the weighted scores of a member that is in several sources are combined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights alone.
    Count,
}

impl Aggregate {
    #[inline]
    fn apply_weight(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    #[inline]
    fn combine(self, accumulated: f64, score: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(accumulated + score),
            Self::Min if score < accumulated => score,
            Self::Max if score > accumulated => score,
            Self::Min | Self::Max => accumulated,
        }
    }
}

/// Infinity times zero, and infinity minus itself, count as zero.
#[inline]
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

/// Returns a builder that is freed incrementally if the command is cancelled.
fn create_builder(capacity: usize, budget: &Budget) -> Temporary<'_, Builder> {
    budget.wrap_temporary(Builder::with_capacity(capacity), Builder::free_incrementally)
}

pub(crate) async fn union<'b>(
    sources: &mut [Source<'_>],
    aggregate: Aggregate,
    budget: &'b Budget,
) -> Temporary<'b, Builder> {
    // Sums of doubles depend on their order. Smallest source first is the order that Redis uses.
    sources.sort_by_key(|source| source.members.len());
    let min_len = sources.last().map_or(0, |last| last.members.len());
    budget.expect_cost(min_len * INSERT_COST).await;
    let mut result = create_builder(min_len, budget);
    for source in sources {
        let merge_batch = |batch: &mut Batch<'_>| {
            let result = &mut *result;
            result.prefetch(batch.members().iter());
            for (member, score) in batch.iter() {
                let score = zero_if_nan(aggregate.apply_weight(score, source.weight));
                result.merge(member, score, |accumulated, score| {
                    aggregate.combine(accumulated, score)
                });
            }
            ControlFlow::Continue(())
        };
        source.members.for_each_batch(INSERT_COST, budget, merge_batch).await;
    }
    result
}

pub(crate) async fn intersection<'b>(
    sources: &mut [Source<'_>],
    aggregate: Aggregate,
    budget: &'b Budget,
) -> Temporary<'b, Builder> {
    let mut result = create_builder(0, budget);
    intersect(sources, aggregate, budget, |batch| batch.add_to(&mut result)).await;
    result
}

/// The size of the intersection, or `limit` if that is less.
pub(crate) async fn intersection_len(
    sources: &mut [Source<'_>],
    limit: usize,
    budget: &Budget,
) -> usize {
    let mut len = 0;
    let count_batch = |batch: &Batch<'_>| {
        len += batch.len;
        if len < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    intersect(sources, Aggregate::Count, budget, count_batch).await;
    len.min(limit)
}

async fn intersect(
    sources: &mut [Source<'_>],
    aggregate: Aggregate,
    budget: &Budget,
    mut found: impl FnMut(&Batch<'_>) -> ControlFlow<()>,
) {
    sources.sort_by_key(|source| source.members.len());
    let [smallest, others @ ..] = &*sources else { return };
    let filter_batch = |batch: &mut Batch<'_>| {
        batch.retain(|_, score| Some(zero_if_nan(aggregate.apply_weight(score, smallest.weight))));
        for other in others {
            other.members.prefetch_all(batch.members());
            batch.retain(|member, accumulated| {
                let score = aggregate.apply_weight(other.members.get_score(member)?, other.weight);
                Some(aggregate.combine(accumulated, score))
            });
        }
        found(batch)
    };
    let member_cost = INSERT_COST + others.len() * LOOKUP_COST;
    smallest.members.for_each_batch(member_cost, budget, filter_batch).await;
}

/// The members of the first source that are in no other.
pub(crate) async fn difference<'b>(
    sources: &mut [Source<'_>],
    budget: &'b Budget,
) -> Temporary<'b, Builder> {
    let mut result = create_builder(0, budget);
    let [first, others @ ..] = sources else { return result };
    budget.expect_cost(first.members.len() * INSERT_COST).await;
    // Merging the small sources into one dict is faster than looking up every member in each.
    let small_len = first.members.len() / if others.len() > 2 { 4 } else { 64 };
    others.sort_by_key(|source| source.members.len());
    let small_count = others.partition_point(|source| source.members.len() <= small_len);
    let (small, large) = others.split_at_mut(small_count);
    let merged = union(small, Aggregate::Count, budget).await;
    let filter_batch = |batch: &mut Batch<'_>| {
        for other in large.iter().rev() {
            other.members.prefetch_all(batch.members());
            batch
                .retain(|member, score| other.members.get_score(member).is_none().then_some(score));
        }
        merged.prefetch(batch.members().iter());
        batch.retain(|member, score| (!merged.contains(member)).then_some(score));
        batch.add_to(&mut result)
    };
    let member_cost = INSERT_COST + large.len() * LOOKUP_COST;
    first.members.for_each_batch(member_cost, budget, filter_batch).await;
    result
}

/// Collects `len` members that are known to be distinct, such as a range of another set.
pub(crate) async fn collect_distinct<'a>(
    len: usize,
    members: impl Iterator<Item = (IntOrBytes<'a>, f64)>,
    budget: &Budget,
) -> Builder {
    budget.expect_cost(len * INSERT_COST).await;
    let mut result = create_builder(len, budget);
    visit_batches(members, INSERT_COST, budget, |batch| batch.add_to(&mut result)).await;
    result.into_inner()
}

impl Members<'_> {
    fn len(self) -> usize {
        match self {
            Self::Zset(zset) => zset.len(),
            Self::Set(set) => set.len(),
            Self::Missing => 0,
        }
    }

    #[inline]
    fn get_score(self, member: &Key) -> Option<f64> {
        match self {
            Self::Zset(zset) => zset.get(member).map(|found| found.score()),
            Self::Set(set) => set.contains(member).then_some(1.0),
            Self::Missing => None,
        }
    }

    #[inline]
    fn prefetch_all(self, members: &[Key]) {
        match self {
            Self::Zset(zset) => zset.prefetch_all(members.iter()),
            Self::Set(set) => set.prefetch_all(members),
            Self::Missing => {}
        }
    }

    async fn for_each_batch(
        self,
        member_cost: usize,
        budget: &Budget,
        visit: impl FnMut(&mut Batch<'_>) -> ControlFlow<()>,
    ) {
        match self {
            Self::Zset(zset) => {
                let members = zset.iter().map(|item| (item.member(), item.score()));
                visit_batches(members, member_cost, budget, visit).await;
            }
            Self::Set(set) => {
                let members = set.iter().map(|member| (member, 1.0));
                visit_batches(members, member_cost, budget, visit).await;
            }
            Self::Missing => {}
        }
    }
}

#[derive(Default)]
struct Batch<'a> {
    members: [Key<'a>; BATCH_LEN],
    scores: [f64; BATCH_LEN],
    len: usize,
}

impl<'a> Batch<'a> {
    fn members(&self) -> &[Key<'a>] {
        &self.members[..self.len]
    }

    fn iter(&self) -> impl Iterator<Item = (&Key<'a>, f64)> {
        self.members().iter().zip(self.scores.iter().copied())
    }

    /// Keeps the members for which `rescore` gives a score, with that score.
    #[inline]
    fn retain(&mut self, mut rescore: impl FnMut(&Key<'a>, f64) -> Option<f64>) {
        for index in 0..std::mem::take(&mut self.len) {
            if let Some(score) = rescore(&self.members[index], self.scores[index]) {
                self.members.swap(self.len, index);
                self.scores[self.len] = score;
                self.len += 1;
            }
        }
    }

    fn add_to(&self, result: &mut Builder) -> ControlFlow<()> {
        result.prefetch(self.members().iter());
        for (member, score) in self.iter() {
            result.insert(member, score);
        }
        ControlFlow::Continue(())
    }
}

/// `member_cost` is the cost of `visit` for each short member.
async fn visit_batches<'a>(
    mut members: impl Iterator<Item = (IntOrBytes<'a>, f64)>,
    member_cost: usize,
    budget: &Budget,
    mut visit: impl FnMut(&mut Batch<'_>) -> ControlFlow<()>,
) {
    loop {
        let (size, is_last) = visit_next_batch(&mut members, &mut visit);
        budget.checkpoint(size * member_cost).await;
        if is_last {
            return;
        }
    }
}

/// Returns the size of the batch, in which a long member counts as several, and whether it is the
/// last.
#[inline]
fn visit_next_batch<'a>(
    members: &mut impl Iterator<Item = (IntOrBytes<'a>, f64)>,
    visit: &mut impl FnMut(&mut Batch<'_>) -> ControlFlow<()>,
) -> (usize, bool) {
    // A member that is stored as an integer has to be formatted before it can be hashed.
    let mut digits = [const { IntBuffer::new() }; BATCH_LEN];
    let mut batch = Batch::default();
    let mut byte_count = 0;
    for (digits, (member, score)) in digits.iter_mut().zip(members) {
        let member = member.to_bytes(digits);
        byte_count += member.len();
        batch.members[batch.len] = Key::new(member);
        batch.scores[batch.len] = score;
        batch.len += 1;
    }
    let len = batch.len;
    (len + byte_count / BYTES_PER_COST_UNIT, visit(&mut batch).is_break() || len < BATCH_LEN)
}
