//! A set of integers as one sorted array, no wider than its widest member needs.
//!
//! ```text
//! | width: u32 | count: u32 | -7 | 3 | 40 | 512 |     every number little-endian
//!   2, 4 or 8                 `width` bytes each, ascending
//! ```
//!
//! A hundred small ids take 208 bytes, which is four cache lines and no pointers. Membership is a
//! binary search, and two sets intersect by merging. Writes are slower: an insertion moves the
//! members after it, and the first member that does not fit the width rewrites them all. That is
//! why a set stays an intset only while it is small. The width never narrows again.
//!
//! The layout is Redis's, so a snapshot copies the bytes unchanged.

use std::hint::select_unpredictable;

use super::Blob;

const HEADER_BYTES: usize = 8;

/// Evaluates `$body` with `$elements` as the members of `$set`, typed by their width, so that the
/// width is tested once and not for every member.
macro_rules! with_elements {
    ($set:expr, |$cells:ident| $body:expr) => {{
        let bytes = &$set.blob[HEADER_BYTES..];
        match $set.width() {
            2 => {
                let $cells = bytes.as_chunks::<2>().0;
                $body
            }
            4 => {
                let $cells = bytes.as_chunks::<4>().0;
                $body
            }
            _ => {
                let $cells = bytes.as_chunks::<8>().0;
                $body
            }
        }
    }};
}

#[derive(Clone)]
pub struct Intset {
    blob: Blob,
}

impl Default for Intset {
    fn default() -> Self {
        Self::from_sorted(&[])
    }
}

impl Intset {
    /// A set of `members`, which must be strictly ascending.
    pub fn from_sorted(members: &[i64]) -> Self {
        let ends = members.first().into_iter().chain(members.last());
        let width = ends.map(|&end| required_width(end)).max().unwrap_or(2);
        Self::with_width(width, members.len(), members.iter().copied())
    }

    /// Validates and copies untrusted `bytes`. Returns `None` if they are not a well-formed intset.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (width, rest) = bytes.split_first_chunk()?;
        let (count, elements) = rest.split_first_chunk()?;
        let (width, count) = (u32::from_le_bytes(*width), u32::from_le_bytes(*count));
        if !matches!(width, 2 | 4 | 8)
            || u64::from(width) * u64::from(count) != elements.len() as u64
        {
            return None;
        }
        let set = Self { blob: Blob::from(bytes) };
        set.iter().is_sorted_by(|left, right| left < right).then_some(set)
    }

    fn with_width(width: usize, count: usize, members: impl Iterator<Item = i64>) -> Self {
        let mut blob = Blob::with_capacity(HEADER_BYTES + width * count);
        blob.extend_from_slice(&(width as u32).to_le_bytes());
        blob.extend_from_slice(&(count as u32).to_le_bytes());
        let elements = blob.splice(HEADER_BYTES..HEADER_BYTES, width * count);
        for (element, member) in elements.chunks_exact_mut(width).zip(members) {
            encode_element(member, element);
        }
        Self { blob }
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.blob
    }

    /// The size of each member in bytes.
    #[inline]
    pub fn width(&self) -> usize {
        usize::from(self.blob[0])
    }

    #[inline]
    pub fn len(&self) -> usize {
        with_elements!(self, |elements| elements.len())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.blob.len() == HEADER_BYTES
    }

    /// Returns the member at `rank` in ascending order.
    #[inline]
    pub fn get(&self, rank: usize) -> Option<i64> {
        with_elements!(self, |elements| elements.get(rank).map(decode_element))
    }

    /// The members, ascending.
    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        Iter { width: self.width(), elements: &self.blob[HEADER_BYTES..] }
    }

    #[inline]
    pub fn contains(&self, member: i64) -> bool {
        self.search(member).is_ok()
    }

    /// Returns `Ok` with the rank of `member`, or `Err` with the rank at which to insert it.
    #[inline]
    fn search(&self, member: i64) -> Result<usize, usize> {
        with_elements!(self, |elements| search(elements, member))
    }

    /// Adds `member`, and returns whether it was new.
    pub fn insert(&mut self, member: i64) -> bool {
        let Err(rank) = self.search(member) else { return false };
        let width = self.width().max(required_width(member));
        if width > self.width() {
            *self = Self::with_width(width, self.len(), self.iter());
        }
        let start = HEADER_BYTES + rank * width;
        encode_element(member, self.blob.splice(start..start, width));
        self.update_header_count();
        true
    }

    /// Removes `member`, and returns whether it was present.
    pub fn remove(&mut self, member: i64) -> bool {
        let Ok(rank) = self.search(member) else { return false };
        let start = HEADER_BYTES + rank * self.width();
        self.blob.splice(start..start + self.width(), 0);
        self.update_header_count();
        true
    }

    fn update_header_count(&mut self) {
        let count = self.len() as u32;
        self.blob[4..HEADER_BYTES].copy_from_slice(&count.to_le_bytes());
    }

    /// Retains the ascending `candidates` that are members or, if `members` is false, those that
    /// are not.
    pub fn filter_candidates(&self, candidates: &mut Vec<i64>, members: bool) {
        // A merge reads both sides in full, so a few binary searches in a much larger set are
        // cheaper.
        if candidates.len() < self.len() / 8 {
            candidates.retain(|&candidate| self.contains(candidate) == members);
        } else {
            with_elements!(self, |elements| merge_filter(elements, candidates, members));
        }
    }

    pub fn memory_usage(&self) -> usize {
        self.blob.memory_usage()
    }

    /// Moves the bytes out of a sparse page of the arena.
    pub fn defrag_step(&mut self) {
        self.blob.defrag_step();
    }

    pub fn check_invariants(&self) {
        assert!(Self::from_bytes(&self.blob).is_some(), "invalid intset header or order");
    }
}

pub struct Iter<'a> {
    width: usize,
    elements: &'a [u8],
}

impl Iter<'_> {
    #[inline]
    fn next_element<const WIDTH: usize>(&mut self) -> Option<i64> {
        let (element, rest) = self.elements.split_first_chunk::<WIDTH>()?;
        self.elements = rest;
        Some(decode_element(element))
    }
}

impl Iterator for Iter<'_> {
    type Item = i64;

    #[inline]
    fn next(&mut self) -> Option<i64> {
        match self.width {
            2 => self.next_element::<2>(),
            4 => self.next_element::<4>(),
            _ => self.next_element::<8>(),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let remaining = self.elements.len() / self.width;
        (remaining, Some(remaining))
    }
}

fn required_width(member: i64) -> usize {
    if i16::try_from(member).is_ok() {
        2
    } else if i32::try_from(member).is_ok() {
        4
    } else {
        8
    }
}

/// Copies `element` into the top bytes of a word, so that the right shift extends its sign.
#[inline]
fn decode_element<const WIDTH: usize>(element: &[u8; WIDTH]) -> i64 {
    let mut word = [0; 8];
    word[8 - WIDTH..].copy_from_slice(element);
    i64::from_le_bytes(word) >> (64 - 8 * WIDTH)
}

#[inline]
fn encode_element(member: i64, element: &mut [u8]) {
    element.copy_from_slice(&member.to_le_bytes()[..element.len()]);
}

/// A binary search. Its comparisons are unpredictable, so it takes a fixed number of steps and
/// selects with a conditional move.
#[inline]
fn search<const WIDTH: usize>(elements: &[[u8; WIDTH]], member: i64) -> Result<usize, usize> {
    let (mut first, mut span) = (0, elements.len());
    while span > 1 {
        let middle = first + span / 2;
        first = select_unpredictable(decode_element(&elements[middle]) <= member, middle, first);
        span -= span / 2;
    }
    match elements.get(first).map(decode_element) {
        Some(nearest) if nearest == member => Ok(first),
        nearest => Err(first + usize::from(nearest.is_some_and(|nearest| nearest < member))),
    }
}

/// A branchless merge: the results of comparisons are added to the indexes.
fn merge_filter<const WIDTH: usize>(
    elements: &[[u8; WIDTH]],
    candidates: &mut Vec<i64>,
    members: bool,
) {
    let (mut read, mut written, mut rank) = (0, 0, 0);
    while read < candidates.len() && rank < elements.len() {
        let (candidate, member) = (candidates[read], decode_element(&elements[rank]));
        candidates[written] = candidate;
        written += usize::from(if members { candidate == member } else { candidate < member });
        read += usize::from(candidate <= member);
        rank += usize::from(member <= candidate);
    }
    // Candidates not yet read are larger than every member.
    let end = if members { candidates.len() } else { read };
    candidates.drain(written..end);
}
