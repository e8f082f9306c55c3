//! A set of hash slots: a bitmap of 2 KB, which the bus sends as it is.

use std::fmt;
use std::ops::RangeInclusive;

pub use crate::keyspace::{SLOT_COUNT, Slot};

const WORD_COUNT: usize = SLOT_COUNT / 64;

/// Slot `n` is bit `n % 8` of byte `n / 8`. Equality is one `memcmp`, which is all the work that a
/// heartbeat's slots need while they are unchanged.
#[derive(Clone, PartialEq, Eq)]
pub struct SlotSet(Box<[u8; Self::BYTE_LEN]>);

impl Default for SlotSet {
    fn default() -> Self {
        Self::from_bytes(&[0; Self::BYTE_LEN])
    }
}

impl SlotSet {
    pub const BYTE_LEN: usize = SLOT_COUNT / 8;

    pub fn from_bytes(bytes: &[u8; Self::BYTE_LEN]) -> Self {
        Self(Box::new(*bytes))
    }

    pub fn as_bytes(&self) -> &[u8; Self::BYTE_LEN] {
        &self.0
    }

    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0[usize::from(slot) / 8] & (1 << (slot % 8)) != 0
    }

    pub fn insert(&mut self, slot: Slot) {
        self.0[usize::from(slot) / 8] |= 1 << (slot % 8);
    }

    pub fn remove(&mut self, slot: Slot) {
        self.0[usize::from(slot) / 8] &= !(1 << (slot % 8));
    }

    /// Iterates in ascending order, skipping 64 absent slots at a time.
    pub fn iter(&self) -> impl Iterator<Item = Slot> + '_ {
        let words = self.0.as_chunks::<8>().0;
        let mut next_word_index = 0;
        let mut bits = 0_u64;
        std::iter::from_fn(move || {
            while bits == 0 {
                if next_word_index == WORD_COUNT {
                    return None;
                }
                bits = u64::from_le_bytes(words[next_word_index]);
                next_word_index += 1;
            }
            let slot = (next_word_index - 1) * 64 + bits.trailing_zeros() as usize;
            bits &= bits - 1;
            Some(slot as Slot)
        })
    }

    /// Returns the maximal runs of consecutive slots, in ascending order.
    pub fn to_ranges(&self) -> Vec<RangeInclusive<Slot>> {
        let mut ranges: Vec<RangeInclusive<Slot>> = Vec::new();
        for (word_index, word) in self.0.as_chunks::<8>().0.iter().enumerate() {
            let mut bits = u64::from_le_bytes(*word);
            while bits != 0 {
                let offset = bits.trailing_zeros();
                let run_len = (bits >> offset).trailing_ones();
                bits &= u64::MAX.unbounded_shl(offset + run_len);
                let first = word_index as Slot * 64 + offset as Slot;
                let last = first + run_len as Slot - 1;
                match ranges.last_mut() {
                    Some(range) if range.end() + 1 == first => *range = *range.start()..=last,
                    _ => ranges.push(first..=last),
                }
            }
        }
        ranges
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut set = Self::default();
        for slot in slots {
            set.insert(slot);
        }
        set
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_ranges().fmt(formatter)
    }
}
