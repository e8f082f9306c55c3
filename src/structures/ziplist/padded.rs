//! A buffer with unused capacity at both ends, for ziplists that are used as queues.
//!
//! ```text
//! [ padding | header  entries  0xFF | padding ]
//!           ^ start                 ^ end
//! ```
//!
//! An edit moves whichever side of it is shorter. Pushing or popping at the head therefore moves
//! the six bytes of the header, where a plain buffer would move every entry.

use std::ops::{Deref, DerefMut, Range};

use super::{Buffer, EMPTY_BYTES, Ziplist};
use crate::structures::{Blob, arena};

/// Moving this many bytes takes a few nanoseconds, which is not worth any memory to avoid.
const CHEAP_MOVE_BYTES: usize = 1024;

/// Unused capacity up to this size is not worth a reallocation.
const MAX_SLACK_BYTES: usize = 256;

#[derive(Clone)]
pub struct PaddedBuffer {
    /// Always as long as its capacity.
    blob: Blob,
    start: u32,
    end: u32,
}

impl Ziplist<PaddedBuffer> {
    /// An empty list that can take `entry_bytes` at its head without moving.
    pub(crate) fn with_front_capacity(entry_bytes: usize) -> Self {
        let mut list = Self::with_capacity(entry_bytes);
        let PaddedBuffer { blob, start, end } = &mut list.bytes;
        let front_padding = blob.len() - EMPTY_BYTES;
        blob.copy_within(..EMPTY_BYTES, front_padding);
        *start = front_padding as u32;
        *end = blob.len() as u32;
        list
    }
}

impl PaddedBuffer {
    fn front_padding(&self) -> usize {
        self.start as usize
    }

    fn back_padding(&self) -> usize {
        self.blob.len() - self.end as usize
    }

    /// Moves the bytes before `range` so that it becomes `new_len` long.
    #[inline]
    fn move_front(&mut self, range: &Range<usize>, new_len: usize) {
        let old_start = self.start as usize;
        let start = old_start + range.len() - new_len;
        move_bytes(&mut self.blob, old_start..old_start + range.start, start);
        self.start = start as u32;
    }

    /// Moves the bytes after `range` so that it becomes `new_len` long.
    #[inline]
    fn move_back(&mut self, range: &Range<usize>, new_len: usize) {
        let (start, old_end) = (self.start as usize, self.end as usize);
        move_bytes(&mut self.blob, start + range.end..old_end, start + range.start + new_len);
        self.end = (old_end + new_len - range.len()) as u32;
    }

    /// Reserves `growth` more bytes on one side, plus extra padding that amortizes this move over
    /// many pushes.
    #[inline(never)]
    fn reserve_padding(&mut self, growth: usize, at_front: bool) {
        let required = self.len() + growth;
        let target_padding = match required {
            ..=CHEAP_MOVE_BYTES => (2 * growth).min(self.len() / 4),
            _ => self.len() / 8,
        };
        let capacity = if required + target_padding / 2 <= self.blob.len() {
            self.blob.len()
        } else {
            arena::block_size((required + target_padding).min(Blob::MAX_LEN))
        };
        // The other side keeps some padding, or pushes at alternating ends would each move every
        // byte.
        let other_side = if at_front { self.back_padding() } else { self.front_padding() };
        let other_padding = other_side.min((capacity - required) / 2);
        self.relocate(
            capacity,
            if at_front { capacity - self.len() - other_padding } else { other_padding },
        );
    }

    fn relocate(&mut self, capacity: usize, start: usize) {
        let len = self.len();
        if capacity == self.blob.len() {
            self.blob.copy_within(self.start as usize..self.end as usize, start);
        } else {
            let mut blob = Blob::with_capacity(capacity);
            blob.resize(start, 0);
            blob.extend_from_slice(self);
            blob.resize(capacity, 0);
            self.blob = blob;
        }
        self.start = start as u32;
        self.end = (start + len) as u32;
    }
}

/// `copy_within`, without a call for the two lengths that edits at the ends move.
#[inline(always)]
fn move_bytes(bytes: &mut [u8], from: Range<usize>, to: usize) {
    match bytes[from.clone()] {
        [terminator] => bytes[to] = terminator,
        [a, b, c, d, e, f] => bytes[to..to + 6].copy_from_slice(&[a, b, c, d, e, f]),
        _ => bytes.copy_within(from, to),
    }
}

impl Buffer for PaddedBuffer {
    #[inline]
    fn splice(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8] {
        let growth = new_len.saturating_sub(range.len());
        let mut front = range.start < self.len() - range.end;
        let get_padding = |front| if front { self.front_padding() } else { self.back_padding() };
        if get_padding(front) < growth {
            if get_padding(!front) >= growth && self.len() <= CHEAP_MOVE_BYTES {
                front = !front;
            } else {
                self.reserve_padding(growth, front);
            }
        }
        if front {
            self.move_front(&range, new_len);
        } else {
            self.move_back(&range, new_len);
        }
        if growth == 0 && self.blob.len() > 2 * self.len() + MAX_SLACK_BYTES {
            self.shrink_to_fit();
        }
        &mut self[range.start..range.start + new_len]
    }

    fn blob(&self) -> &Blob {
        &self.blob
    }

    fn shrink_to_fit(&mut self) {
        let capacity = arena::block_size(self.len());
        if capacity < self.blob.len() {
            self.relocate(capacity, 0);
        }
    }

    fn defrag_step(&mut self) {
        self.blob.defrag_step();
    }
}

impl From<Blob> for PaddedBuffer {
    #[inline]
    fn from(mut blob: Blob) -> Self {
        let end = blob.len() as u32;
        blob.resize(blob.capacity(), 0);
        Self { blob, start: 0, end }
    }
}

impl Deref for PaddedBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.blob[self.start as usize..self.end as usize]
    }
}

impl DerefMut for PaddedBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.blob[self.start as usize..self.end as usize]
    }
}
