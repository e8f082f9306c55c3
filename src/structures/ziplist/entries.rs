//! Double-ended iterators over a ziplist.

use std::ops::Range;

use super::seek::{MIN_SPECULATIVE_STEPS, seek_entries};
use super::{Position, entry};
use crate::text::IntOrBytes;

/// The values between two positions.
#[derive(Clone, Default)]
pub struct Entries<'a> {
    bytes: &'a [u8],
    front: Position,
    back: Position,
}

impl<'a> Entries<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8], positions: Range<Position>) -> Self {
        Self { bytes, front: positions.start, back: positions.end }
    }

    /// The position of the entry that `next` will yield.
    #[inline]
    pub fn position(&self) -> Position {
        self.front
    }

    /// The position after the remaining entries: that of the one `next_back` last yielded.
    #[inline]
    pub(crate) fn back_position(&self) -> Position {
        self.back
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.front >= self.back
    }

    /// Skips `count` entries without decoding them, and returns whether there were that many.
    #[inline(always)]
    pub(crate) fn skip_entries(&mut self, count: usize) -> bool {
        if count >= MIN_SPECULATIVE_STEPS {
            let skipped_count;
            (self.front, skipped_count) =
                seek_entries::<true>(self.bytes, self.front, count, self.back);
            return skipped_count == count;
        }
        for _ in 0..count {
            if self.is_empty() {
                return false;
            }
            self.front = entry::next_position(self.bytes, self.front);
        }
        true
    }

    /// Groups the values `N` at a time.
    #[inline]
    pub fn groups<const N: usize>(self) -> Groups<'a, N> {
        Groups(self)
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = IntOrBytes<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<IntOrBytes<'a>> {
        if self.is_empty() {
            return None;
        }
        let (value, next) = entry::read_entry(self.bytes, self.front);
        self.front = next;
        Some(value)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<IntOrBytes<'a>> {
        self.skip_entries(skipped);
        self.next()
    }
}

impl DoubleEndedIterator for Entries<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.is_empty() {
            return None;
        }
        self.back = entry::previous_position(self.bytes, self.back);
        Some(entry::read_entry(self.bytes, self.back).0)
    }
}

/// Groups of `N` values. A group keeps its inner order when it is taken from the back.
#[derive(Clone)]
pub struct Groups<'a, const N: usize>(Entries<'a>);

impl<const N: usize> Groups<'_, N> {
    /// The position of the group that `next` will yield.
    #[inline]
    pub fn position(&self) -> Position {
        self.0.position()
    }
}

impl<'a, const N: usize> Iterator for Groups<'a, N> {
    type Item = [IntOrBytes<'a>; N];

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let mut group = [IntOrBytes::Int(0); N];
        for value in &mut group {
            *value = self.0.next()?;
        }
        Some(group)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        self.0.skip_entries(skipped.saturating_mul(N));
        self.next()
    }
}

impl<const N: usize> DoubleEndedIterator for Groups<'_, N> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        let mut group = [IntOrBytes::Int(0); N];
        for value in group.iter_mut().rev() {
            *value = self.0.next_back()?;
        }
        Some(group)
    }
}
