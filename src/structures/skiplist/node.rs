//! One node: consecutive entries of one level, packed in one block.
//!
//! ```text
//! bottom level   | score 8 | member 6 |                          14 bytes an entry
//! upper levels   | score 8 | member 6 | down 4 | span 4 |        22 bytes an entry
//! ```
//!
//! `member` is the address of a record, `down` is the node one level lower that starts with the
//! same member, and `span` is the number of members from this one up to the level's next entry.

use std::ops::Range;

use super::member::Member;
use crate::os::{CACHE_LINE, prefetch};
use crate::structures::Blob;
use crate::structures::address::Address;
use crate::structures::dict::{Record, Ref};

pub(super) type NodeId = u32;

/// The link past either end of a level.
pub(super) const NO_NODE: NodeId = NodeId::MAX;

/// A node splits on reaching this length. At the bottom that is 14 cache lines, about as many as a
/// core can load concurrently.
pub(super) const SPLIT_NODE_LEN: usize = 64;
/// Only the top node may be shorter. Well under half, so that a split is not undone by the next
/// removal.
pub(super) const MIN_NODE_LEN: usize = SPLIT_NODE_LEN / 4;
/// A block grows and shrinks by this many entries, so a half-empty node takes half the memory.
const CAPACITY_STEP: usize = 4;

const MEMBER_OFFSET: usize = 8;
const DOWN_OFFSET: usize = MEMBER_OFFSET + size_of::<Address>();
const SPAN_OFFSET: usize = DOWN_OFFSET + 4;
const BOTTOM_WIDTH: usize = DOWN_OFFSET;
const UPPER_WIDTH: usize = SPAN_OFFSET + 4;

/// A member with its score. Entries are ordered by score, and by member where scores are equal.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub score: f64,
    pub member: Member<'a>,
}

impl<'a> Entry<'a> {
    #[inline]
    pub(super) fn from_record(record: Ref<'a, Record>) -> Self {
        let score = record.value().try_into().expect("a record's value is a score");
        Self { score: f64::from_ne_bytes(score), member: Member(record) }
    }

    #[inline]
    pub(super) fn compare(&self, other: &Self) -> std::cmp::Ordering {
        let by_score = self.score.partial_cmp(&other.score).expect("no score is NaN");
        by_score.then_with(|| self.member.bytes().cmp(other.member.bytes()))
    }
}

pub(super) struct Node {
    entries: Blob,
    pub previous: NodeId,
    pub next: NodeId,
    len: u8,
    level: u8,
    width: u8,
}

const _: () = assert!(size_of::<Node>() == 24);

impl Node {
    pub fn with_capacity(level: usize, capacity: usize) -> Self {
        let width = if level == 0 { BOTTOM_WIDTH } else { UPPER_WIDTH };
        let entries = Blob::with_capacity(capacity.next_multiple_of(CAPACITY_STEP) * width);
        let (level, width) = (level as u8, width as u8);
        Self { entries, previous: NO_NODE, next: NO_NODE, len: 0, level, width }
    }

    pub(crate) fn from_entries(entries: &[Entry<'_>]) -> Self {
        let mut node = Self::with_capacity(0, entries.len());
        node.open_gap(0, entries.len());
        for (index, &entry) in entries.iter().enumerate() {
            node.set_entry(index, entry);
        }
        node
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    pub fn level(&self) -> usize {
        self.level.into()
    }

    pub fn memory_usage(&self) -> usize {
        self.entries.memory_usage()
    }

    pub fn defrag_step(&mut self) {
        self.entries.defrag_step();
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        for line in self.entries.chunks(CACHE_LINE) {
            prefetch(line.as_ptr());
        }
        prefetch(self.entries.as_ptr_range().end.wrapping_sub(1));
    }

    #[inline]
    pub fn score(&self, index: usize) -> f64 {
        f64::from_le_bytes(self.read_field(index, 0))
    }

    #[inline]
    pub fn address(&self, index: usize) -> Address {
        self.read_field(index, MEMBER_OFFSET)
    }

    #[inline]
    pub fn entry(&self, index: usize) -> Entry<'_> {
        // SAFETY: only `set_entry` writes addresses, and `Skiplist` never reads an entry between
        // freeing or moving its record and removing or rewriting it here.
        #[allow(unsafe_code)]
        let member = unsafe { Member::from_address(self.address(index)) };
        Entry { score: self.score(index), member }
    }

    #[inline]
    pub(crate) fn set_entry(&mut self, index: usize, entry: Entry<'_>) {
        self.write_field(index, 0, entry.score.to_le_bytes());
        self.write_field(index, MEMBER_OFFSET, entry.member.address());
    }

    #[inline]
    pub(crate) fn down(&self, index: usize) -> NodeId {
        NodeId::from_le_bytes(self.read_field(index, DOWN_OFFSET))
    }

    pub(crate) fn set_down(&mut self, index: usize, down: NodeId) {
        self.write_field(index, DOWN_OFFSET, down.to_le_bytes());
    }

    #[inline]
    pub fn span(&self, index: usize) -> usize {
        u32::from_le_bytes(self.read_field(index, SPAN_OFFSET)) as usize
    }

    #[inline]
    pub(crate) fn add_to_span(&mut self, index: usize, added: isize) {
        self.set_span(index, self.span(index).wrapping_add_signed(added));
    }

    /// The members that the entries before `index` span.
    #[inline]
    pub(crate) fn span_before(&self, index: usize) -> usize {
        if self.level == 0 {
            return index;
        }
        let (entries, _) = self.entries.as_chunks::<UPPER_WIDTH>();
        let span =
            |&[.., a, b, c, d]: &[u8; UPPER_WIDTH]| u32::from_le_bytes([a, b, c, d]) as usize;
        entries[..index].iter().map(span).sum()
    }

    pub(crate) fn total_span(&self) -> usize {
        self.span_before(self.len())
    }

    /// The entry whose span holds `rank`, and the rank within that span. Counting from the nearer
    /// end makes the top of a leaderboard as fast to reach as the bottom.
    #[inline]
    pub(crate) fn find_rank(&self, rank: usize, total_span: usize) -> (usize, usize) {
        let (mut index, mut start) =
            if rank < total_span / 2 { (0, 0) } else { (self.len(), total_span) };
        while start > rank {
            index -= 1;
            start -= self.span(index);
        }
        while start + self.span(index) <= rank {
            start += self.span(index);
            index += 1;
        }
        (index, rank - start)
    }

    /// How many entries have a score that `is_before` the target.
    #[inline]
    pub(crate) fn count_scores(&self, is_before: impl Fn(f64) -> bool) -> usize {
        partition_point(self.len(), |index| is_before(self.score(index)))
    }

    #[inline]
    pub fn insert(&mut self, index: usize, entry: Entry<'_>) {
        self.open_gap(index, 1);
        self.set_entry(index, entry);
    }

    /// Adds an entry for the first member of `lower`, which is the node `down`.
    pub(crate) fn insert_child(&mut self, index: usize, lower: &Self, down: NodeId) {
        self.insert(index, lower.entry(0));
        self.set_down(index, down);
        self.set_span(index, lower.total_span());
    }

    /// Removes the entry at `from` and inserts `entry` at `to`, moving only those between.
    #[inline]
    pub(crate) fn move_entry(&mut self, from: usize, to: usize, entry: Entry<'_>) {
        let (moved, target) = if from < to { (from + 1..to + 1, from) } else { (to..from, to + 1) };
        let (moved, target) = (self.byte_range(moved), self.offset(target));
        self.entries.copy_within(moved, target);
        self.set_entry(to, entry);
    }

    #[inline]
    pub fn remove(&mut self, indexes: Range<usize>) {
        self.len -= indexes.len() as u8;
        self.entries.splice(self.byte_range(indexes), 0);
        if self.entries.capacity() > self.offset(self.len() + 3 * CAPACITY_STEP) {
            self.reallocate(self.len());
        }
    }

    pub(crate) fn split_off_half(&mut self) -> Self {
        let half = self.len() / 2..self.len();
        let mut right = Self::with_capacity(self.level(), half.len());
        right.open_gap(0, half.len()).copy_from_slice(&self.entries[self.byte_range(half.clone())]);
        self.remove(half);
        right
    }

    pub fn append(&mut self, right: &Self) {
        self.open_gap(self.len(), right.len()).copy_from_slice(&right.entries);
    }

    /// Opens a gap of `count` entries, which the caller fills.
    #[inline]
    fn open_gap(&mut self, index: usize, count: usize) -> &mut [u8] {
        if self.entries.capacity() < self.offset(self.len() + count) {
            self.reallocate(self.len() + count);
        }
        self.len += count as u8;
        self.entries.splice(self.byte_range(index..index), self.offset(count))
    }

    fn reallocate(&mut self, count: usize) {
        let mut entries = Self::with_capacity(self.level(), count).entries;
        entries.extend_from_slice(&self.entries);
        self.entries = entries;
    }

    #[inline]
    fn set_span(&mut self, index: usize, span: usize) {
        self.write_field(index, SPAN_OFFSET, (span as u32).to_le_bytes());
    }

    #[inline]
    fn read_field<const N: usize>(&self, index: usize, at: usize) -> [u8; N] {
        let start = self.offset(index) + at;
        self.entries[start..start + N].try_into().expect("the slice has N bytes")
    }

    #[inline]
    fn write_field<const N: usize>(&mut self, index: usize, at: usize, bytes: [u8; N]) {
        let start = self.offset(index) + at;
        self.entries[start..start + N].copy_from_slice(&bytes);
    }

    #[inline]
    fn byte_range(&self, indexes: Range<usize>) -> Range<usize> {
        self.offset(indexes.start)..self.offset(indexes.end)
    }

    #[inline]
    fn offset(&self, index: usize) -> usize {
        index * usize::from(self.width)
    }
}

/// The first index in `0..len` that is not before the target. Each comparison is unpredictable, so
/// the search picks its half with a conditional move: a branch would be mispredicted half the time.
#[inline]
pub(super) fn partition_point(len: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut size) = (0, len);
    while size > 1 {
        let half = size / 2;
        low = std::hint::select_unpredictable(is_before(low + half), low + half, low);
        size -= half;
    }
    low + usize::from(size == 1 && is_before(low))
}
