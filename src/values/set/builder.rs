//! Builds a set from the distinct members that an operation emits.

use arrayvec::ArrayVec;

use super::{PREFETCH_BATCH_LEN, Set};
use crate::config::Config;
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::os::prefetch_ends;
use crate::structures::Boxed;
use crate::structures::dict::{Dict, Key, Record};
use crate::text::{IntBuffer, IntOrBytes};

/// Members are collected in chunks of at least this length, so that no long vector is reallocated.
const MIN_CHUNK_LEN: usize = 4096;

/// Hashing, allocating and inserting one member.
const INSERT_COST: usize = 4;

pub struct SetBuilder<'a> {
    full_chunks: Vec<Vec<IntOrBytes<'a>>>,
    last_chunk: Vec<IntOrBytes<'a>>,
    /// A set with more members than this is a hash table.
    chunk_len: usize,
}

impl<'a> SetBuilder<'a> {
    pub fn new(config: &Config) -> Self {
        let max_compact_len = config.set_max_intset_entries.max(config.set_max_listpack_entries);
        let chunk_len = max_compact_len.max(MIN_CHUNK_LEN);
        Self { full_chunks: Vec::new(), last_chunk: Vec::new(), chunk_len }
    }

    /// Adds a `member` that differs from all earlier ones.
    #[inline]
    pub fn push(&mut self, member: IntOrBytes<'a>) {
        if self.last_chunk.len() == self.chunk_len {
            let next_chunk = Vec::with_capacity(self.chunk_len);
            self.full_chunks.push(std::mem::replace(&mut self.last_chunk, next_chunk));
        }
        self.last_chunk.push(member);
    }

    /// Returns the set if it is small enough for a compact encoding.
    pub fn build_compact(&self, config: &Config) -> Option<Set> {
        if self.full_chunks.is_empty() {
            Set::pack_distinct(&self.last_chunk, config)
        } else {
            None
        }
    }

    pub async fn build_table(self, budget: &Budget) -> Set {
        let len = self.full_chunks.len() * self.chunk_len + self.last_chunk.len();
        let mut table = Dict::with_capacity(len);
        for chunk in self.full_chunks.into_iter().chain([self.last_chunk]) {
            let mut batches = chunk.chunks(PREFETCH_BATCH_LEN).peekable();
            while let Some(batch) = batches.next() {
                batches.peek().copied().unwrap_or_default().iter().for_each(prefetch_member);
                budget.checkpoint(insert_batch(&mut table, batch)).await;
            }
        }
        Set::HashTable(Boxed::new(table))
    }
}

/// A member is in its source set's record, which has left the cache since the operation emitted it.
fn prefetch_member(member: &IntOrBytes<'_>) {
    if let IntOrBytes::Bytes(bytes) = member {
        prefetch_ends(bytes);
    }
}

/// Inserts up to `PREFETCH_BATCH_LEN` members, whose cache misses overlap. Returns the cost.
fn insert_batch(table: &mut Dict<Record>, members: &[IntOrBytes<'_>]) -> usize {
    let mut digits: [IntBuffer; PREFETCH_BATCH_LEN] = std::array::from_fn(|_| IntBuffer::new());
    let keys: ArrayVec<Key, PREFETCH_BATCH_LEN> = (members.iter().zip(&mut digits))
        .map(|(member, digits)| Key::new(member.to_bytes(digits)))
        .collect();
    table.prefetch_all(keys.iter());
    let mut cost = 0;
    for key in &keys {
        table.insert(key, Record::new(key, &[]));
        cost += INSERT_COST + key.len() / BYTES_PER_COST_UNIT;
    }
    cost
}
