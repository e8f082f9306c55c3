//! A small collection in one block of memory, in the layout that Redis 7 renamed *listpack*.
//!
//! ```text
//! +-------------+---------+---------+---------+-----+------+
//! | total bytes | entries | entry 0 | entry 1 | ... | 0xFF |
//! |     u32     |   u16   |         |         |     |      |
//! +-------------+---------+---------+---------+-----+------+
//!                        /           \
//!                    | header | text | backlen |
//! ```
//!
//! An entry's header holds its length, or the whole value if that is an integer. The backlen
//! repeats the length, so the list can be traversed from either end. The original ziplist stored
//! the length of the *previous* entry instead, and one insertion could make every later entry grow
//! (the cascade update).
//!
//! It is fast because it is small. An entry costs two bytes more than its text, where a linked node
//! would cost two pointers and an allocation, and a search reads neighbouring cache lines instead
//! of chasing pointers. The cost is that a search reads every entry and an edit moves all the bytes
//! after it, so each value type converts to another encoding above a threshold.
//!
//! Snapshots copy these bytes unchanged.

mod buffer;
mod edit;
mod entries;
mod entry;
mod inspect;
mod padded;
mod search;
mod seek;
mod single_entry;

use std::ops::Range;

pub use buffer::Buffer;
pub(crate) use entries::{Entries, Groups};
pub use padded::PaddedBuffer;
pub(crate) use single_entry::MIN_LONG_TEXT_LEN;

use crate::structures::Blob;
use crate::text::IntOrBytes;
use seek::{MIN_SPECULATIVE_STEPS, seek_entries};

const HEADER_BYTES: usize = 6;
const TERMINATOR: u8 = 0xFF;

/// The header's count for a list with this many entries or more.
const UNKNOWN_COUNT: usize = u16::MAX as usize;

/// The size of a ziplist with no entries.
pub const EMPTY_BYTES: usize = HEADER_BYTES + 1;

/// The size above which a value converts to another encoding, regardless of configuration.
pub(crate) const MAX_BYTES: usize = 1 << 30;

/// The byte offset at which an entry starts. An edit invalidates only later positions.
pub(crate) type Position = usize;

/// The encoded size of `value` in bytes.
#[inline]
pub fn entry_size(value: IntOrBytes<'_>) -> usize {
    entry::EncodedEntry::new(value).size()
}

/// A sequence of strings. One that is a canonical integer is always stored, and read back, as
/// `Int`.
#[derive(Clone)]
pub struct Ziplist<B = Blob> {
    bytes: B,
}

impl Ziplist {
    pub fn new() -> Self {
        Self::default()
    }

    /// Converts the list to buffer type `B` without copying.
    pub(crate) fn convert_buffer<B: Buffer>(self) -> Ziplist<B> {
        Ziplist { bytes: self.bytes.into() }
    }
}

impl<B: Buffer> Default for Ziplist<B> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<B: Buffer> Ziplist<B> {
    /// An empty list with capacity for entries whose sizes add up to `entry_bytes`.
    pub fn with_capacity(entry_bytes: usize) -> Self {
        let mut blob = Blob::with_capacity(EMPTY_BYTES + entry_bytes);
        blob.extend_from_slice(&[EMPTY_BYTES as u8, 0, 0, 0, 0, 0, TERMINATOR]);
        Self { bytes: blob.into() }
    }

    /// Takes ownership of the result of [`Self::as_bytes`], without validating it.
    pub(crate) fn from_valid_blob(blob: Blob) -> Self {
        Self { bytes: blob.into() }
    }

    /// The number of entries.
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self.header_count() {
            UNKNOWN_COUNT => self.iter().count(),
            len => len,
        }
    }

    #[inline(always)]
    fn header_count(&self) -> usize {
        let count = &self.bytes[4..HEADER_BYTES];
        usize::from(u16::from_le_bytes([count[0], count[1]]))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.len() == EMPTY_BYTES
    }

    /// The whole listpack, as a snapshot stores it. Its address and length cost no memory access.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bytes allocated.
    pub fn memory_usage(&self) -> usize {
        self.bytes.blob().memory_usage()
    }

    pub fn shrink_to_fit(&mut self) {
        self.bytes.shrink_to_fit();
    }

    /// Moves the bytes out of a sparse page of the arena.
    pub fn defrag_step(&mut self) {
        self.bytes.defrag_step();
    }

    /// The position of the first entry, which is `end` if there is none.
    #[inline]
    pub fn start(&self) -> Position {
        HEADER_BYTES
    }

    /// The position after the last entry. Inserting there appends.
    #[inline]
    pub fn end(&self) -> Position {
        self.bytes.len() - 1
    }

    #[inline]
    pub fn first(&self) -> Option<Position> {
        (!self.is_empty()).then_some(self.start())
    }

    #[inline]
    pub fn last(&self) -> Option<Position> {
        self.prev(self.end())
    }

    /// The entry after the one at `at`.
    #[inline]
    pub fn next(&self, at: Position) -> Option<Position> {
        Some(self.skip(at, 1)).filter(|&next| next != self.end())
    }

    /// The entry before `at`, which may be `end`.
    #[inline]
    pub(crate) fn prev(&self, at: Position) -> Option<Position> {
        (at != self.start()).then(|| self.skip_back(at, 1))
    }

    /// The position `count` entries after `at`, which may be `end` but no further.
    #[inline(always)]
    pub fn skip(&self, at: Position, count: usize) -> Position {
        let bytes = self.as_bytes();
        if count >= MIN_SPECULATIVE_STEPS {
            return seek_entries::<true>(bytes, at, count, self.end()).0;
        }
        (0..count).fold(at, |at, _| entry::next_position(bytes, at))
    }

    /// The position `count` entries before `at`. There must be that many.
    #[inline(always)]
    pub fn skip_back(&self, at: Position, count: usize) -> Position {
        let bytes = self.as_bytes();
        if count >= MIN_SPECULATIVE_STEPS {
            return seek_entries::<false>(bytes, at, count, self.start()).0;
        }
        (0..count).fold(at, |at, _| entry::previous_position(bytes, at))
    }

    /// The position of entry `index`, or `end` if `index` is out of range. Seeks from the nearer
    /// end.
    #[inline]
    pub fn position_at(&self, index: usize) -> Position {
        match self.len().saturating_sub(index) {
            following if following < index => self.skip_back(self.end(), following),
            0 => self.end(),
            _ => self.skip(self.start(), index),
        }
    }

    #[inline(always)]
    pub fn get(&self, at: Position) -> IntOrBytes<'_> {
        self.read_entry(at).0
    }

    /// The value at `at` and the position after it, which may be `end`.
    #[inline(always)]
    pub fn read_entry(&self, at: Position) -> (IntOrBytes<'_>, Position) {
        entry::read_entry(&self.bytes, at)
    }

    #[inline]
    pub fn iter(&self) -> Entries<'_> {
        self.iter_from(self.start())
    }

    #[inline]
    pub fn iter_from(&self, at: Position) -> Entries<'_> {
        self.iter_range(at..self.end())
    }

    #[inline]
    pub fn iter_range(&self, positions: Range<Position>) -> Entries<'_> {
        Entries::new(&self.bytes, positions)
    }

    /// The entries `N` at a time: `groups::<2>()` yields each field with its value.
    #[inline]
    pub fn groups<const N: usize>(&self) -> Groups<'_, N> {
        self.iter().groups()
    }

    /// The position of the first entry of each group of `stride`.
    pub fn positions(&self, stride: usize) -> impl Iterator<Item = Position> {
        let mut entries = self.iter();
        std::iter::from_fn(move || {
            let at = entries.position();
            entries.skip_entries(stride).then_some(at)
        })
    }
}
