//! A sorted map for keys that are mostly inserted at the back and removed from the front, such as
//! timestamps.
//!
//! ```text
//! chunks  [ floor 1 ]      [ floor 40 ]      [ floor 97 ]       a ring buffer
//!              |                 |                 |
//! items   [ 3 8 .. 39 ]    [ 40 .. 95 ]      [ 97 98 ]          ring buffers of up to 128
//! ```
//!
//! Every search checks both ends first, so queue operations take constant time and move nothing.
//! Any other key takes two binary searches, and an edit moves at most half a chunk. A tree would
//! traverse its full height at the ends too. The cost is that splitting or removing a chunk in the
//! middle moves the headers of the other chunks, one for every 128 items.

use std::collections::VecDeque;

use crate::os::budget::Budget;
use crate::os::{heap, prefetch};

const MAX_CHUNK_LEN: usize = 128;

pub struct ChunkedMap<K, V> {
    /// No chunk is empty, unless it is the only one: a drained queue keeps its buffer.
    chunks: VecDeque<Chunk<K, V>>,
    len: usize,
}

#[derive(Clone)]
struct Chunk<K, V> {
    /// Greater than every key of the preceding chunks, and at most the first key of this one.
    /// Unused in the first chunk.
    floor: K,
    items: VecDeque<(K, V)>,
}

/// The position of an item, or of an insertion.
#[derive(Clone, Copy, Default)]
struct ChunkPosition {
    chunk: usize,
    index: usize,
}

impl<K, V> Default for ChunkedMap<K, V> {
    fn default() -> Self {
        Self { chunks: VecDeque::new(), len: 0 }
    }
}

impl<K: Clone, V: Clone> Clone for ChunkedMap<K, V> {
    fn clone(&self) -> Self {
        let mut copy = Self { chunks: self.chunks.clone(), len: 0 };
        add_len::<K, V>(&mut copy.len, self.len as isize);
        copy
    }
}

impl<K, V> Drop for ChunkedMap<K, V> {
    fn drop(&mut self) {
        let item_count = self.len as isize;
        add_len::<K, V>(&mut self.len, -item_count);
    }
}

/// Adds `item_count` to a map's `len`, and charges the memory of that many items.
#[inline]
fn add_len<K, V>(len: &mut usize, item_count: isize) {
    heap::charge_global_bytes(item_count * size_of::<(K, V)>() as isize);
    *len = len.wrapping_add_signed(item_count);
}

impl<K: Copy + Ord, V> ChunkedMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Inserts a clone of each item into `target`. `get_cost` is the cost of cloning a value.
    pub(crate) async fn copy_into(
        &self,
        target: &mut Self,
        get_cost: impl Fn(&V) -> usize,
        budget: &Budget,
    ) where
        V: Clone,
    {
        for (key, value) in self.iter() {
            target.insert(key, value.clone());
            budget.checkpoint(get_cost(value)).await;
        }
    }

    pub(crate) fn chunk_count(&self) -> usize {
        if self.is_empty() { 0 } else { self.chunks.len() }
    }

    /// The bytes allocated, excluding any that the values own.
    pub fn memory_usage(&self) -> usize {
        let capacity: usize = self.chunks.iter().map(|chunk| chunk.items.capacity()).sum();
        self.chunks.capacity() * size_of::<Chunk<K, V>>() + capacity * size_of::<(K, V)>()
    }

    #[inline]
    fn search(&self, key: K) -> Result<ChunkPosition, ChunkPosition> {
        let chunk = match self.chunks.len() {
            0 => return Err(ChunkPosition::default()),
            1 => 0,
            count if self.chunks[count - 1].floor <= key => count - 1,
            _ if key < self.chunks[1].floor => 0,
            _ => self.chunks.partition_point(|chunk| chunk.floor <= key) - 1,
        };
        let items = &self.chunks[chunk].items;
        let found = match (items.front(), items.back()) {
            (_, Some(last)) if last.0 < key => Err(items.len()),
            (Some(first), _) if first.0 == key => Ok(0),
            _ => items.binary_search_by(|item| item.0.cmp(&key)),
        };
        found
            .map(|index| ChunkPosition { chunk, index })
            .map_err(|index| ChunkPosition { chunk, index })
    }

    /// The position of the greatest key that is not above `key`.
    #[inline]
    fn search_floor(&self, key: K) -> Option<ChunkPosition> {
        self.search(key)
            .map_or_else(|insert_position| self.previous_position(insert_position), Some)
    }

    #[inline]
    fn previous_position(
        &self,
        ChunkPosition { chunk, index }: ChunkPosition,
    ) -> Option<ChunkPosition> {
        match index.checked_sub(1) {
            Some(index) => Some(ChunkPosition { chunk, index }),
            None => chunk
                .checked_sub(1)
                .map(|chunk| ChunkPosition { chunk, index: self.chunks[chunk].items.len() - 1 }),
        }
    }

    #[inline]
    fn item_at(&self, position: ChunkPosition) -> (K, &V) {
        let (key, value) = &self.chunks[position.chunk].items[position.index];
        (*key, value)
    }

    #[inline]
    fn value_at_mut(&mut self, position: ChunkPosition) -> &mut V {
        &mut self.chunks[position.chunk].items[position.index].1
    }

    #[inline]
    pub fn get(&self, key: K) -> Option<&V> {
        self.search(key).ok().map(|position| self.item_at(position).1)
    }

    /// The value of the greatest key that is not above `key`.
    #[inline]
    pub fn floor_mut(&mut self, key: K) -> Option<&mut V> {
        self.search_floor(key).map(|position| self.value_at_mut(position))
    }

    /// The value of the least key that is not below `key`.
    #[inline]
    pub fn ceiling_mut(&mut self, key: K) -> Option<&mut V> {
        let (Ok(ChunkPosition { chunk, index }) | Err(ChunkPosition { chunk, index })) =
            self.search(key);
        let position = match self.chunks.get(chunk)?.items.len() {
            len if index < len => ChunkPosition { chunk, index },
            _ if chunk + 1 < self.chunks.len() => ChunkPosition { chunk: chunk + 1, index: 0 },
            _ => return None,
        };
        Some(self.value_at_mut(position))
    }

    #[inline]
    pub fn last(&self) -> Option<(K, &V)> {
        self.chunks.back()?.items.back().map(|(key, value)| (*key, value))
    }

    #[inline]
    pub fn last_mut(&mut self) -> Option<&mut V> {
        self.chunks.back_mut()?.items.back_mut().map(|item| &mut item.1)
    }

    /// Returns the previous value of `key`.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let ChunkPosition { chunk, index } = match self.search(key) {
            Ok(position) => return Some(std::mem::replace(self.value_at_mut(position), value)),
            Err(insert_position) => insert_position,
        };
        add_len::<K, V>(&mut self.len, 1);
        match self.chunks.get_mut(chunk).map(|chunk| &mut chunk.items) {
            Some(items) if items.len() == MAX_CHUNK_LEN => {
                self.split_chunk(chunk, index, (key, value))
            }
            Some(items) if index == items.len() => items.push_back((key, value)),
            Some(items) => items.insert(index, (key, value)),
            None => self.chunks = [Chunk { floor: key, items: [(key, value)].into() }].into(),
        }
        None
    }

    /// Inserts `item` into a full chunk. Insertion in key order leaves every preceding chunk full.
    #[inline(never)]
    fn split_chunk(&mut self, chunk: usize, index: usize, item: (K, V)) {
        let at_back = chunk + 1 == self.chunks.len() && index == MAX_CHUNK_LEN;
        let split_index = if at_back { MAX_CHUNK_LEN } else { MAX_CHUNK_LEN / 2 };
        let lower = &mut self.chunks[chunk].items;
        let mut items = VecDeque::with_capacity(MAX_CHUNK_LEN);
        items.extend(lower.drain(split_index..));
        match index.checked_sub(split_index) {
            Some(index) => items.insert(index, item),
            None => lower.insert(index, item),
        }
        self.chunks.insert(chunk + 1, Chunk { floor: items[0].0, items });
    }

    #[inline]
    pub fn remove(&mut self, key: K) -> Option<V> {
        let ChunkPosition { chunk, index } = self.search(key).ok()?;
        let has_neighbours = self.chunks.len() > 1;
        let items = &mut self.chunks[chunk].items;
        let (_, value) = if index == 0 { items.pop_front() } else { items.remove(index) }?;
        add_len::<K, V>(&mut self.len, -1);
        if has_neighbours && items.is_empty() {
            self.chunks.remove(chunk);
        } else if index > 0 && items.len() < items.capacity() / 4 && items.capacity() > 16 {
            // A chunk drained from the front is soon removed. Any other may stay nearly empty.
            items.shrink_to(2 * items.len());
        }
        Some(value)
    }

    /// Drops whole chunks from the back until `budget`, counted in items, is exhausted.
    pub fn free_incrementally(&mut self, budget: &mut usize) {
        while *budget > 0
            && let Some(chunk) = self.chunks.pop_back()
        {
            add_len::<K, V>(&mut self.len, -(chunk.items.len() as isize));
            *budget = budget.saturating_sub(chunk.items.len());
        }
    }

    /// Visits up to 32 values and returns the next cursor. A scan starts and ends with cursor 0.
    pub fn scan_mut(&mut self, cursor: usize, visit: impl FnMut(&mut V)) -> usize {
        const STEP: usize = MAX_CHUNK_LEN / 4;
        let Some(chunk) = self.chunks.get_mut(cursor / MAX_CHUNK_LEN) else { return 0 };
        chunk
            .items
            .iter_mut()
            .skip(cursor % MAX_CHUNK_LEN)
            .take(STEP)
            .map(|item| &mut item.1)
            .for_each(visit);
        cursor + STEP
    }

    /// Prefetches the last chunk (at `depth` 0) or the last item (at `depth` 1).
    #[inline]
    pub(crate) fn prefetch_last(&self, depth: usize) {
        match self.chunks.back() {
            Some(chunk) if depth == 0 => prefetch(chunk),
            Some(chunk) => {
                if let Some(item) = chunk.items.back() {
                    prefetch(item);
                }
            }
            None => {}
        }
    }

    pub fn iter(&self) -> Iter<'_, K, V> {
        Iter { map: self, next: ChunkPosition::default() }
    }

    /// Iterates in ascending order from `key`.
    #[inline]
    pub fn iter_from(&self, key: K) -> Iter<'_, K, V> {
        let (Ok(next) | Err(next)) = self.search(key);
        Iter { map: self, next }
    }

    /// Iterates in ascending order from the greatest key that is not above `key`, or from the first
    /// key if there is none.
    #[inline]
    pub(crate) fn iter_from_floor(&self, key: K) -> Iter<'_, K, V> {
        Iter { map: self, next: self.search_floor(key).unwrap_or_default() }
    }

    /// Iterates in descending order from `key`.
    #[inline]
    pub fn iter_rev_from(&self, key: K) -> impl Iterator<Item = (K, &V)> {
        std::iter::successors(self.search_floor(key), |&position| self.previous_position(position))
            .map(|position| self.item_at(position))
    }

    pub fn check_invariants(&self) {
        assert_eq!(self.iter().count(), self.len);
        assert!(self.iter().is_sorted_by(|left, right| left.0 < right.0));
        assert!(self.chunks.iter().all(|chunk| chunk.items.len() <= MAX_CHUNK_LEN));
        for (previous, chunk) in self.chunks.iter().zip(self.chunks.iter().skip(1)) {
            assert!(previous.items.back().is_some_and(|last| last.0 < chunk.floor));
            assert!(chunk.items.front().is_some_and(|first| chunk.floor <= first.0));
        }
    }
}

pub struct Iter<'a, K, V> {
    map: &'a ChunkedMap<K, V>,
    next: ChunkPosition,
}

impl<'a, K: Copy, V> Iterator for Iter<'a, K, V> {
    type Item = (K, &'a V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some((key, value)) =
                self.map.chunks.get(self.next.chunk)?.items.get(self.next.index)
            {
                self.next.index += 1;
                return Some((*key, value));
            }
            self.next = ChunkPosition { chunk: self.next.chunk + 1, index: 0 };
        }
    }
}
