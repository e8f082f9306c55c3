//! Intersection, union and difference, as streams of members with no set built for the result.
//!
//! All three reduce to *filtering*: emitting the members of one set that are in all of some other
//! sets, or in none of them.
//!
//! | Sets | Algorithm |
//! | --- | --- |
//! | all intsets | merged, since they are sorted |
//! | two tables of similar size | joined bucket by bucket, with nothing hashed |
//! | by a ziplist | one scan of it checks a whole batch |
//! | anything else | a batch of members is hashed once, prefetched, and looked up in each set |

use std::array;
use std::ops::ControlFlow;

use arrayvec::ArrayVec;

use super::Set;
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::structures::dict::{BucketSlot, Dict, Key, PREFETCH_BATCH_LEN, Record, Ref};
use crate::structures::{Boxed, Intset, Ziplist};
use crate::text::{IntBuffer, IntOrBytes};
use crate::values::DynValue;

/// Up to this many sets, looking a member up in each is faster than first merging them into one.
const MAX_DIRECT_LOOKUPS: usize = 4;

/// A union of intsets is merged in one step up to this many integers.
const MAX_MERGED_INTEGERS: usize = 1 << 15;

/// The buckets that a join visits between two checkpoints.
const JOIN_STEP_BUCKETS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperation {
    Intersection,
    Union,
    /// The first set without the members of the rest.
    Difference,
}

/// Receives each member of a result, and may break to stop early.
trait Sink<'a>: FnMut(IntOrBytes<'a>) -> ControlFlow<()> {}

impl<'a, F: FnMut(IntOrBytes<'a>) -> ControlFlow<()>> Sink<'a> for F {}

impl SetOperation {
    /// Passes each member of the result to `visit`, once, until it breaks. `None` is an empty set.
    pub async fn apply<'a>(
        self,
        sets: &[Option<&'a Set>],
        budget: &Budget,
        mut visit: impl FnMut(IntOrBytes<'a>) -> ControlFlow<()>,
    ) {
        let mut present: Vec<&Set> = sets.iter().flatten().copied().collect();
        _ = match self {
            Self::Intersection if present.len() == sets.len() && !sets.is_empty() => {
                // The result is no larger than the smallest set, and the next smallest rejects
                // most.
                present.sort_by_key(|set| set.len());
                budget.expect_cost(present[0].len()).await;
                filter_members(present[0], &present[1..], true, budget, &mut visit).await
            }
            Self::Difference if let [Some(first), ..] = sets => {
                budget.expect_cost(first.len()).await;
                difference(first, &present[1..], budget, &mut visit).await
            }
            Self::Union => {
                budget.expect_cost(present.iter().map(|set| set.len()).sum()).await;
                union(&present, budget, &mut visit).await
            }
            Self::Intersection | Self::Difference => return,
        };
    }
}

async fn union<'a>(
    sets: &[&'a Set],
    budget: &Budget,
    visit: &mut impl Sink<'a>,
) -> ControlFlow<()> {
    if let Some(intsets) = as_intsets(sets)
        && sets.iter().map(|set| set.len()).sum::<usize>() <= MAX_MERGED_INTEGERS
    {
        let mut all: Vec<i64> = intsets.flat_map(Intset::iter).collect();
        // This sort finds the ascending runs and merges them.
        all.sort();
        all.dedup();
        return all.into_iter().map(IntOrBytes::Int).try_for_each(visit);
    }
    if sets.len() > MAX_DIRECT_LOOKUPS {
        let mut seen = budget.wrap_temporary(Dict::new(), Dict::free_incrementally);
        return collect_distinct(sets, &mut seen, budget, visit).await;
    }
    for index in 0..sets.len() {
        filter_members(sets[index], &sets[..index], false, budget, visit).await?;
    }
    ControlFlow::Continue(())
}

async fn difference<'a>(
    first: &'a Set,
    others: &[&Set],
    budget: &Budget,
    visit: &mut impl Sink<'a>,
) -> ControlFlow<()> {
    let lookups = first.len().saturating_mul(others.len());
    if lookups / MAX_DIRECT_LOOKUPS
        <= first.len() + others.iter().map(|set| set.len()).sum::<usize>()
    {
        return filter_members(first, others, false, budget, visit).await;
    }
    let mut seen = budget.wrap_temporary(Dict::new(), Dict::free_incrementally);
    collect_distinct(others, &mut seen, budget, &mut |_| ControlFlow::Continue(())).await?;
    let excluded = Set::HashTable(Boxed::new(seen.into_inner()));
    let excluded = budget.wrap_temporary(excluded, Set::free_incrementally);
    filter_members(first, &[&excluded], false, budget, visit).await
}

/// Copies the members of `sets` into `seen`, and visits those that were not yet in it.
async fn collect_distinct<'a>(
    sets: &[&'a Set],
    seen: &mut Dict<Record>,
    budget: &Budget,
    visit: &mut impl Sink<'a>,
) -> ControlFlow<()> {
    seen.reserve(sets.iter().map(|set| set.len()).max().unwrap_or(0));
    let insert_batch = |members: &[IntOrBytes<'a>]| {
        with_keys(members, |keys| {
            seen.prefetch_all(keys.iter());
            for (key, &member) in keys.iter().zip(members) {
                if let BucketSlot::Vacant(bucket_slot) = seen.entry(key) {
                    bucket_slot.insert(Record::new(key, &[]));
                    visit(member)?;
                }
            }
            ControlFlow::Continue(())
        })
    };
    visit_batches(sets.iter().flat_map(|set| set.iter()), 2, budget, insert_batch).await
}

/// Visits the members of `set` that are in all of `others`, or if `keep_common` is false, in none.
async fn filter_members<'a>(
    set: &'a Set,
    others: &[&Set],
    keep_common: bool,
    budget: &Budget,
    visit: &mut impl Sink<'a>,
) -> ControlFlow<()> {
    let mut filter = |members: &[_], others| filter_batch(members, others, keep_common, visit);
    match (set, others) {
        (Set::Intset(integers), [_, ..]) if let Some(others) = as_intsets(others) => {
            let mut retained = integers.iter().collect();
            for other in others {
                other.filter_candidates(&mut retained, keep_common);
                budget.checkpoint(retained.len()).await;
            }
            retained.into_iter().map(IntOrBytes::Int).try_for_each(visit)
        }
        (Set::HashTable(table), [Set::HashTable(other), rest @ ..])
            if table.is_join_efficient(other) =>
        {
            let emit_batch = |members: &[_]| filter(members, rest);
            filter_by_join(table, other, keep_common, others.len(), budget, emit_batch).await
        }
        _ => {
            let visit_batch = |members: &[_]| filter(members, others);
            visit_batches(set.iter(), 1 + others.len(), budget, visit_batch).await
        }
    }
}

/// Filters `table` by `other`, and passes the retained members to `emit_batch`. `lookup_count` is
/// the number of sets in which each member may be looked up.
async fn filter_by_join<'a>(
    table: &'a Dict<Record>,
    other: &Dict<Record>,
    keep_common: bool,
    lookup_count: usize,
    budget: &Budget,
    mut emit_batch: impl FnMut(&[IntOrBytes<'a>]) -> ControlFlow<()>,
) -> ControlFlow<()> {
    // The records whose prefetch is in progress.
    let mut pending = Vec::with_capacity(PREFETCH_BATCH_LEN);
    let mut retained = Vec::with_capacity(PREFETCH_BATCH_LEN);
    // Returns the cost of the batch.
    let mut flush_pending = |pending: &mut Vec<(Ref<'a, Record>, Option<Ref<'_, Record>>)>| {
        retained.clear();
        let mut cost = 0;
        for (record, tag_match) in pending.drain(..) {
            let key = Key::new(record.key());
            cost += (1 + key.len() / BYTES_PER_COST_UNIT) * lookup_count;
            // Tags can collide, and the real match may be later in the bucket chain.
            let found = tag_match
                .is_some_and(|candidate| key.matches(candidate.key()) || other.get(&key).is_some());
            if found == keep_common {
                retained.push(IntOrBytes::Bytes(key.bytes()));
            }
        }
        emit_batch(&retained).map_continue(|()| cost)
    };
    for start in (0..table.count_buckets()).step_by(JOIN_STEP_BUCKETS) {
        let mut cost = JOIN_STEP_BUCKETS;
        table.join(other, start..start + JOIN_STEP_BUCKETS, |record, tag_match| {
            match tag_match {
                Some(tag_match) => tag_match.prefetch(),
                None if keep_common => return ControlFlow::Continue(()),
                None => {}
            }
            record.prefetch();
            pending.push((record, tag_match));
            if pending.len() == PREFETCH_BATCH_LEN {
                cost += flush_pending(&mut pending)?;
            }
            ControlFlow::Continue(())
        })?;
        budget.checkpoint(cost).await;
    }
    flush_pending(&mut pending).map_continue(drop)
}

fn filter_batch<'a>(
    members: &[IntOrBytes<'a>],
    others: &[&Set],
    keep_common: bool,
    visit: &mut impl Sink<'a>,
) -> ControlFlow<()> {
    if others.is_empty() {
        return members.iter().copied().try_for_each(visit);
    }
    with_keys(members, |keys| {
        let mut is_retained = [true; PREFETCH_BATCH_LEN];
        for other in others {
            if let Set::Listpack(list) = other
                && keys.len() > MAX_DIRECT_LOOKUPS
            {
                let found = find_all(list, keys);
                for (index, is_retained) in is_retained[..keys.len()].iter_mut().enumerate() {
                    *is_retained &= (found >> index & 1 == 1) == keep_common;
                }
                continue;
            }
            if let Set::HashTable(table) = other {
                table.prefetch_all(
                    keys.iter()
                        .zip(is_retained)
                        .filter_map(|(key, is_retained)| is_retained.then_some(key)),
                );
            }
            for (key, is_retained) in keys.iter().zip(&mut is_retained) {
                *is_retained = *is_retained && other.contains(key) == keep_common;
            }
        }
        members
            .iter()
            .zip(is_retained)
            .filter(|(_, is_retained)| *is_retained)
            .try_for_each(|(&member, _)| visit(member))
    })
}

/// Returns a mask with one bit for each of `keys` that is in `list`, using a single scan.
fn find_all(list: &Ziplist, keys: &[Key<'_>]) -> u32 {
    // This hash is not collision-resistant. The worst case costs as much as one scan per key.
    let hash = |bytes: &[u8]| {
        let end = bytes
            .last_chunk()
            .map_or(bytes.first().map_or(0, |&only| only.into()), |end| u16::from_le_bytes(*end));
        let middle = bytes.get(bytes.len() / 2).copied().unwrap_or(0);
        ((u32::from(end) << 8 | u32::from(middle)).wrapping_mul(0x9e37_79b1) >> 24) as usize
    };
    let mut buckets = [0u32; 256];
    for (index, key) in keys.iter().enumerate() {
        buckets[hash(key)] |= 1 << index;
    }
    let mut found = 0;
    let mut digits = IntBuffer::new();
    for member in list.iter() {
        let member = member.to_bytes(&mut digits);
        let mut candidates = buckets[hash(member)];
        while candidates != 0 {
            let index = candidates.trailing_zeros();
            found |= u32::from(keys[index as usize].matches(member)) << index;
            candidates &= candidates - 1;
        }
    }
    found
}

const _: () = assert!(PREFETCH_BATCH_LEN <= u32::BITS as usize);

/// The intsets of `sets`, if all are intsets.
fn as_intsets<'a>(sets: &[&'a Set]) -> Option<impl Iterator<Item = &'a Intset>> {
    let intsets =
        sets.iter().map(|set| if let Set::Intset(integers) = set { Some(integers) } else { None });
    intsets.clone().all(|intset| intset.is_some()).then(|| intsets.flatten())
}

/// `member_cost` is the cost of `visit` for each short member.
async fn visit_batches<'a>(
    mut members: impl Iterator<Item = IntOrBytes<'a>>,
    member_cost: usize,
    budget: &Budget,
    mut visit: impl FnMut(&[IntOrBytes<'a>]) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut batch = ArrayVec::<_, PREFETCH_BATCH_LEN>::new();
    loop {
        batch.clear();
        batch.extend(members.by_ref().take(PREFETCH_BATCH_LEN));
        visit(&batch)?;
        if !batch.is_full() {
            return ControlFlow::Continue(());
        }
        // One member stands for the batch, since reading every length would cost as much again.
        let byte_cost = batch[0].text_len() / BYTES_PER_COST_UNIT;
        budget.checkpoint(PREFETCH_BATCH_LEN * member_cost * (1 + byte_cost)).await;
    }
}

/// Passes `members` to `visit` as keys, each of which is hashed once for all tables.
fn with_keys<R>(members: &[IntOrBytes<'_>], visit: impl FnOnce(&[Key<'_>]) -> R) -> R {
    let mut digits: [IntBuffer; PREFETCH_BATCH_LEN] = array::from_fn(|_| IntBuffer::new());
    let mut keys: [Key<'_>; PREFETCH_BATCH_LEN] = array::from_fn(|_| Key::default());
    for ((key, digits), member) in keys.iter_mut().zip(&mut digits).zip(members) {
        *key = Key::new(member.to_bytes(digits));
    }
    visit(&keys[..members.len()])
}
