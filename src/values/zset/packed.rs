//! A small sorted set: a ziplist of members and scores in order.
//!
//! ```text
//! | "ann" | 3 | "bob" | 3 | "cy" | "4.5" |
//! ```
//!
//! An integral score is stored as an integer and any other as the text that a reply needs, so
//! reading formats no double, and a snapshot copies the bytes as they are.

use std::ops::Range;

use crate::structures::skiplist::RangeBound;
use crate::structures::ziplist::{Groups, Position, Ziplist};
use crate::text::{DoubleBuffer, IntBuffer, IntOrBytes, format_double, parse_double};

/// A search compares one pair in this many until it passes the target. Skipping a pair is several
/// times cheaper than parsing its score.
const SEARCH_STRIDE: usize = 8;

/// Inserting -0 stores 0, as in Redis 7 and later. Earlier versions stored this, and it is kept.
const NEGATIVE_ZERO: IntOrBytes<'static> = IntOrBytes::Bytes(b"-0");

/// A member and its score.
pub(super) type Pair<'a> = [IntOrBytes<'a>; 2];

#[derive(Clone, Default)]
pub(super) struct PackedZset {
    pub pairs: Ziplist,
}

/// Skips the leading items that are `is_before` a target. Returns their number, and the rest.
#[inline]
pub(super) fn skip_while_before<I: Iterator + Clone>(
    mut rest: I,
    is_before: impl Fn(I::Item) -> bool,
) -> (usize, I) {
    let mut count = 0;
    for stride in [SEARCH_STRIDE, 1] {
        let mut ahead = rest.clone();
        while ahead.nth(stride - 1).is_some_and(&is_before) {
            count += stride;
            rest = ahead.clone();
        }
    }
    (count, rest)
}

impl PackedZset {
    /// Whether `pairs` is exactly what inserting its members would produce.
    pub(crate) fn is_canonical<'a>(pairs: &'a Ziplist) -> bool {
        let mut last = None;
        let mut follows_last = |pair @ [member, stored]: Pair<'a>| {
            let Some(score) = parse_score(stored) else { return false };
            let mut digits = IntBuffer::new();
            (stored == encode_score(score, &mut DoubleBuffer::new()) || stored == NEGATIVE_ZERO)
                && last
                    .replace(pair)
                    .is_none_or(|last| precedes(last, member.to_bytes(&mut digits), score))
        };
        pairs.len().is_multiple_of(2)
            && pairs.groups().all(&mut follows_last)
            && pairs.is_distinct(2)
    }

    /// Restores the sign of the scores that are -0 in `original`, which has the same members.
    pub(crate) fn restore_negative_zeros(&mut self, original: &Ziplist) {
        for [member, score] in original.groups() {
            if score == NEGATIVE_ZERO
                && let Some((_, at)) = self.find(member.to_bytes(&mut IntBuffer::new()))
            {
                self.pairs.splice(self.pairs.skip(at, 1), 1, [NEGATIVE_ZERO]);
            }
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.pairs.len() / 2
    }

    /// The rank and position of `member`.
    #[inline]
    pub fn find(&self, member: &[u8]) -> Option<(usize, Position)> {
        self.pairs.find_with_index(IntOrBytes::Bytes(member), 2).map(|(index, at)| (index / 2, at))
    }

    #[inline]
    pub(crate) fn pair_at(&self, at: Position) -> Pair<'_> {
        let (member, next) = self.pairs.read_entry(at);
        [member, self.pairs.get(next)]
    }

    #[inline]
    pub fn iter_range(&self, ranks: Range<usize>) -> Groups<'_, 2> {
        self.pairs.iter_range(self.get_position_range(ranks)).groups()
    }

    pub fn get_bound_rank(&self, bound: RangeBound<'_>) -> usize {
        let by_score = |is_before: fn(f64, f64) -> bool, target| {
            self.search(|[_, score]| is_before(decode_score(score), target)).0
        };
        match bound {
            RangeBound::Start => 0,
            RangeBound::End => self.len(),
            RangeBound::BeforeScore(target) => by_score(|score, target| score < target, target),
            RangeBound::AfterScore(target) => by_score(|score, target| score <= target, target),
            RangeBound::BeforeMember(target) => {
                self.search(|[member, _]| member.to_bytes(&mut IntBuffer::new()) < target).0
            }
            RangeBound::AfterMember(target) => {
                self.search(|[member, _]| member.to_bytes(&mut IntBuffer::new()) <= target).0
            }
        }
    }

    /// Adds a member that is not yet in the set.
    pub fn insert(&mut self, member: &[u8], score: f64) {
        // Timestamp scores only increase, so check the end first.
        let is_last =
            self.pairs.groups().next_back().is_none_or(|last| precedes(last, member, score));
        let at = if is_last {
            self.pairs.end()
        } else {
            self.search(|pair| precedes(pair, member, score)).1
        };
        self.insert_at(at, member, score);
    }

    pub(crate) fn insert_at(&mut self, at: Position, member: &[u8], score: f64) {
        self.pairs.splice(
            at,
            0,
            [IntOrBytes::Bytes(member), encode_score(score, &mut DoubleBuffer::new())],
        );
    }

    /// Changes the score of `member`, which is at `at`, from `old` to `new`.
    pub(crate) fn update_score(&mut self, at: Position, member: &[u8], old: f64, new: f64) {
        let pairs = &self.pairs;
        let score_at = pairs.skip(at, 1);
        let keeps_position = if new > old {
            let next = pairs.next(score_at);
            next.is_none_or(|next| !precedes(self.pair_at(next), member, new))
        } else {
            at == pairs.start() || precedes(self.pair_at(pairs.skip_back(at, 2)), member, new)
        };
        if keeps_position {
            self.pairs.replace(score_at, encode_score(new, &mut DoubleBuffer::new()));
        } else {
            self.pairs.remove(at, 2);
            self.insert(member, new);
        }
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        self.pairs.remove_range(self.get_position_range(ranks.clone()), 2 * ranks.len());
    }

    /// Converts `ranks` to positions, skipping as few entries as possible.
    #[inline]
    fn get_position_range(&self, ranks: Range<usize>) -> Range<Position> {
        let before = 2 * ranks.start;
        let inside = 2 * ranks.len();
        let after = 2 * (self.len() - ranks.end);
        let pairs = &self.pairs;
        if inside >= before.max(after) {
            pairs.skip(pairs.start(), before)..pairs.skip_back(pairs.end(), after)
        } else if before <= after {
            let start = pairs.skip(pairs.start(), before);
            start..pairs.skip(start, inside)
        } else {
            let end = pairs.skip_back(pairs.end(), after);
            pairs.skip_back(end, inside)..end
        }
    }

    /// The rank and position of the first pair for which `is_before` is false.
    #[inline]
    fn search(&self, is_before: impl Fn(Pair<'_>) -> bool) -> (usize, Position) {
        let (rank, rest) = skip_while_before(self.pairs.groups(), is_before);
        (rank, rest.position())
    }
}

#[inline]
fn precedes([other, other_score]: Pair<'_>, member: &[u8], score: f64) -> bool {
    let other_score = decode_score(other_score);
    other_score < score || (other_score == score && other.to_bytes(&mut IntBuffer::new()) < member)
}

/// The sign of a zero is lost here, as it is in Redis's listpacks.
#[inline]
fn encode_score(score: f64, digits: &mut DoubleBuffer) -> IntOrBytes<'_> {
    const MAX_EXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let integer = score as i64;
    if integer as f64 == score && score.abs() <= MAX_EXACT_INTEGER {
        IntOrBytes::Int(integer)
    } else {
        IntOrBytes::Bytes(format_double(score, digits))
    }
}

#[inline]
pub(super) fn parse_score(stored: IntOrBytes<'_>) -> Option<f64> {
    match stored {
        IntOrBytes::Int(integer) => Some(integer as f64),
        IntOrBytes::Bytes(text) => parse_double(text),
    }
}

#[inline]
pub(super) fn decode_score(stored: IntOrBytes<'_>) -> f64 {
    parse_score(stored).expect("a stored score is a number")
}
