//! Finding entries, by value or at random.
//!
//! Iteration is slow because the address of each entry depends on the length of the previous one.
//! So a search of a longer list first ignores entry boundaries and looks for the encoded bytes
//! anywhere, sixteen offsets at a time. A miss ends there. A hit may be a false positive inside
//! another entry, and is confirmed by a seek from the nearer end.

use fastrand::Rng;

use super::entry::EncodedEntry;
use super::seek::seek_entries;
use super::{Buffer, Position, Ziplist};
use crate::text::IntOrBytes;

/// The offsets tried at once: the width of the vectors that every 64-bit processor has.
const LANES: usize = 16;

/// A linear search of this many entries is as fast as setting up the vector search.
const MAX_LINEAR_SEARCH_ENTRIES: usize = 32;

/// Entries of this average size are faster to skip than to scan.
const LONG_ENTRY_BYTES: usize = 64;

impl<B: Buffer> Ziplist<B> {
    /// The first entry equal to `value` among entries 0, `stride`, 2 × `stride` and so on, so a
    /// stride of 2 looks at fields and not at their values. Nothing is decoded.
    #[inline]
    pub fn find(&self, value: IntOrBytes<'_>, stride: usize) -> Option<Position> {
        self.find_with_index(value, stride).map(|(_, at)| at)
    }

    /// Like `find`, and also returns the entry's index.
    #[inline]
    pub fn find_with_index(
        &self,
        value: IntOrBytes<'_>,
        stride: usize,
    ) -> Option<(usize, Position)> {
        let needle = EncodedEntry::new(value);
        let (bytes, len) = (self.as_bytes(), self.header_count());
        let suitable_sizes = self.start() + needle.size() + LANES..len * LONG_ENTRY_BYTES;
        if len > MAX_LINEAR_SEARCH_ENTRIES && suitable_sizes.contains(&bytes.len()) {
            let at = find_first_occurrence(bytes, self.start(), &needle)?;
            if let Some(index) = self.index_at(at).filter(|index| index.is_multiple_of(stride)) {
                return Some((index, at));
            }
        }
        self.find_linear(&needle, stride)
    }

    #[inline(always)]
    fn find_linear(&self, needle: &EncodedEntry<'_>, stride: usize) -> Option<(usize, Position)> {
        let bytes = self.as_bytes();
        // Names often share a prefix, so the last byte discriminates best.
        let last = needle.body_len() - 1;
        let (first_byte, last_byte) = (needle.byte_at(0), needle.byte_at(last));
        let (mut entries, mut index) = (self.iter(), 0);
        loop {
            let at = entries.position();
            let is_candidate = (*bytes.get(at + last)? == last_byte) & (bytes[at] == first_byte);
            if is_candidate && needle.matches_at(bytes, at) {
                return Some((index, at));
            }
            if !entries.skip_entries(stride) {
                return None;
            }
            index += stride;
        }
    }

    /// The index of the entry that starts at `offset`, if there is one.
    #[inline]
    fn index_at(&self, offset: usize) -> Option<usize> {
        let bytes = self.as_bytes();
        // A step backwards reads one byte where a step forwards reads two, one after the other.
        let (at, index) = if offset < bytes.len() / 3 {
            seek_entries::<true>(bytes, self.start(), usize::MAX, offset)
        } else {
            let (at, following) =
                seek_entries::<false>(bytes, self.end(), usize::MAX, offset.max(self.start()));
            (at, self.len() - following)
        };
        (at == offset).then_some(index)
    }

    /// Whether the groups of `stride` entries all start with distinct values.
    pub(crate) fn is_distinct(&self, stride: usize) -> bool {
        let entry_at = |at| &self.as_bytes()[at..self.skip(at, 1)];
        let mut first_entries: Vec<&[u8]> = self.positions(stride).map(entry_at).collect();
        first_entries.sort_unstable();
        first_entries.is_sorted_by(|left, right| left != right)
    }

    /// The position of a group of `stride` entries, chosen uniformly at random.
    pub fn random_position(&self, stride: usize, rng: &mut Rng) -> Option<Position> {
        let groups = self.len() / stride;
        (groups > 0).then(|| self.position_at(rng.usize(..groups) * stride))
    }
}

/// The lowest offset from `start` on at which the body of `needle` appears. There must be at least
/// `LANES` offsets to try.
#[inline]
fn find_first_occurrence(bytes: &[u8], start: usize, needle: &EncodedEntry<'_>) -> Option<usize> {
    let last = needle.body_len() - 1;
    let offset_count = bytes.len() - last - start;
    // Three bytes of the body, each with the list bytes that it is compared with.
    let probe = |index: usize| (needle.byte_at(index), &bytes[start + index..][..offset_count]);
    let probes = [probe(0), probe(last.saturating_sub(1)), probe(last)];
    let mut searched = 0;
    while searched < offset_count {
        // The last block overlaps the one before it to stay in bounds.
        let block = find_candidate_block(&probes, searched).unwrap_or(offset_count - LANES);
        let lanes = match_lanes(&probes, block);
        let mut hits = u128::from_le_bytes(lanes) & u128::from_le_bytes([1; LANES]);
        while hits != 0 {
            let at = start + block + hits.trailing_zeros() as usize / 8;
            if needle.matches_at(bytes, at) {
                return Some(at);
            }
            hits &= hits - 1;
        }
        searched = block + LANES;
    }
    None
}

/// A byte of the needle, and the corresponding byte of the list for each candidate offset.
type Probe<'a> = (u8, &'a [u8]);

/// The first whole block, from offset `from` on, in which the probes all match somewhere.
#[inline(always)]
fn find_candidate_block(probes: &[Probe<'_>; 3], from: usize) -> Option<usize> {
    let [first, second, third] = probes.map(|(_, bytes)| bytes[from..].as_chunks::<LANES>().0);
    let block = first.iter().zip(second).zip(third).position(|((first, second), third)| {
        let probes = [(probes[0].0, &first[..]), (probes[1].0, second), (probes[2].0, third)];
        match_lanes(&probes, 0).iter().fold(0, |any, lane| any | lane) != 0
    })?;
    Some(from + block * LANES)
}

/// 0xFF for each offset of a block at which all the probes match. The compiler turns these loops
/// into a few vector instructions.
#[inline(always)]
fn match_lanes(probes: &[Probe<'_>; 3], block: usize) -> [u8; LANES] {
    let mut lanes = [0xFF; LANES];
    for (needle, bytes) in probes {
        for (lane, byte) in lanes.iter_mut().zip(&bytes[block..block + LANES]) {
            *lane &= if byte == needle { 0xFF } else { 0 };
        }
    }
    lanes
}
