//! Random sampling from a collection, for SRANDMEMBER, HRANDFIELD, ZRANDMEMBER and SPOP.
//!
//! A structure supports either only iteration (a ziplist), or also fast access to a random item (an
//! intset, a dict, a skiplist). Each kind has a method here, which chooses the cheaper algorithm
//! for the requested count. The distribution is uniform with both. Their `emit` returns the cost of
//! its own work, in the units of a [`Budget`].

use std::collections::HashSet;

use fastrand::Rng;

use super::dict::{Dict, Item, Ref};
use crate::os::budget::Budget;

/// A random access misses the cache several times.
const RANDOM_ACCESS_COST: usize = 8;

/// The maximum number of items in one temporary block, so that allocating or freeing it is short.
const MAX_BLOCK_LEN: usize = 4096;

/// The number of items to sample, and whether an item may repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleSpec {
    Distinct(usize),
    WithReplacement(usize),
}

impl SampleSpec {
    pub const ONE: Self = Self::WithReplacement(1);

    /// The number of items sampled from a collection of `len` items.
    pub fn sample_size(self, len: usize) -> usize {
        match self {
            Self::WithReplacement(count) if len > 0 => count,
            Self::Distinct(count) | Self::WithReplacement(count) => count.min(len),
        }
    }

    /// Samples from `items`, of which there are `len`, in one pass.
    pub async fn sample_by_scan<T: Copy>(
        self,
        len: usize,
        mut items: impl Iterator<Item = T>,
        rng: &mut Rng,
        budget: &Budget,
        mut emit: impl FnMut(T) -> usize,
    ) {
        match (self, self.sample_size(len)) {
            (_, 0) => {}
            (_, 1) => {
                if let Some(item) = items.nth(rng.usize(..len)) {
                    emit(item);
                }
            }
            (Self::WithReplacement(_), count) => {
                let items: Vec<T> = items.collect();
                for _ in 0..count {
                    budget.checkpoint(1 + emit(items[rng.usize(..len)])).await;
                }
            }
            // Selecting each item with probability `needed / remaining` yields the exact count.
            (Self::Distinct(_), mut needed) => {
                for (item, remaining) in items.zip((1..=len).rev()) {
                    let mut cost = 1;
                    if rng.usize(..remaining) < needed {
                        cost += emit(item);
                        needed -= 1;
                        if needed == 0 {
                            break;
                        }
                    }
                    budget.checkpoint(cost).await;
                }
            }
        }
    }

    /// Samples from the items of `dict`.
    pub(crate) async fn sample_dict<'a, T: Item>(
        self,
        dict: &'a Dict<T>,
        rng: &mut Rng,
        budget: &Budget,
        emit: impl FnMut(Ref<'a, T>) -> usize,
    ) {
        let get_random = |rng: &mut Rng| {
            let item = dict.random(rng).expect("the dict is not empty");
            (item.address().addr().get(), item)
        };
        // Creating the iterator loads buckets, which a small sample does not need, so it is lazy.
        let items = std::iter::once(dict).flat_map(Dict::iter);
        self.sample_by_random_access(dict.len(), items, get_random, rng, budget, emit).await;
    }

    /// Samples from those of `items` for which `is_included` holds.
    pub(crate) async fn sample_subset<T: Copy>(
        self,
        items: impl Iterator<Item = T>,
        is_included: impl Fn(T) -> bool,
        rng: &mut Rng,
        budget: &Budget,
        emit: impl FnMut(T) -> usize,
    ) {
        let mut blocks: Vec<Vec<T>> = Vec::new();
        let mut len = 0;
        for item in items {
            if is_included(item) {
                if len % MAX_BLOCK_LEN == 0 {
                    blocks.push(Vec::new());
                }
                blocks[len / MAX_BLOCK_LEN].push(item);
                len += 1;
            }
            budget.checkpoint(1).await;
        }
        let get_random = |rng: &mut Rng| {
            let index = rng.usize(..len);
            (index, blocks[index / MAX_BLOCK_LEN][index % MAX_BLOCK_LEN])
        };
        let subset = blocks.iter().flatten().copied();
        self.sample_by_random_access(len, subset, get_random, rng, budget, emit).await;
        while let Some(block) = blocks.pop() {
            budget.checkpoint(block.len() / 32).await;
        }
    }

    /// Samples with `get_random`, which returns a unique identifier, such as a rank or an address,
    /// and a random item.
    pub async fn sample_by_random_access<T: Copy>(
        self,
        len: usize,
        items: impl Iterator<Item = T>,
        mut get_random: impl FnMut(&mut Rng) -> (usize, T),
        rng: &mut Rng,
        budget: &Budget,
        mut emit: impl FnMut(T) -> usize,
    ) {
        let count = self.sample_size(len);
        // A random access costs several iteration steps, and duplicates increase with `count`.
        let is_scan_cheaper = count > len / 4 && count > 1;
        match self {
            // A scan with replacement copies every item to one block.
            _ if is_scan_cheaper && (len <= MAX_BLOCK_LEN || matches!(self, Self::Distinct(_))) => {
                self.sample_by_scan(len, items, rng, budget, emit).await
            }
            Self::Distinct(_) if count > 1 => {
                let mut seen = budget.wrap_temporary(ShardedSet::default(), ShardedSet::free_step);
                for _ in 0..count.div_ceil(MAX_BLOCK_LEN) {
                    seen.0.push(HashSet::with_capacity(count.min(MAX_BLOCK_LEN)));
                    budget.checkpoint(count.min(MAX_BLOCK_LEN) / 32).await;
                }
                let mut needed = count;
                while needed > 0 {
                    let (identity, item) = get_random(rng);
                    let mut cost = RANDOM_ACCESS_COST;
                    if seen.insert(identity) {
                        cost += emit(item);
                        needed -= 1;
                    }
                    budget.checkpoint(cost).await;
                }
            }
            _ => {
                for _ in 0..count {
                    budget.checkpoint(RANDOM_ACCESS_COST + emit(get_random(rng).1)).await;
                }
            }
        }
    }
}

/// A set of identifiers, in shards that are allocated and freed one at a time.
#[derive(Default)]
struct ShardedSet(Vec<HashSet<usize>>);

impl ShardedSet {
    /// Returns whether `identity` is new.
    fn insert(&mut self, identity: usize) -> bool {
        // Fibonacci hashing, since the low bits of addresses are equal.
        let hash = (identity as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let index = (hash * self.0.len() as u64) >> 32;
        self.0[index as usize].insert(identity)
    }

    fn free_step(&mut self, block_count: &mut usize) -> bool {
        const BLOCKS_PER_SHARD: usize = 64;
        while *block_count > 0 && self.0.pop().is_some() {
            *block_count = block_count.saturating_sub(BLOCKS_PER_SHARD);
        }
        self.0.is_empty()
    }
}
