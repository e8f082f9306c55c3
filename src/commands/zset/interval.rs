//! The three ways to specify a range of a sorted set: by rank, by score and lexicographically.

use std::ops::Range;

use crate::resp::{Arg, Error};
use crate::text::parse_double;
use crate::values::zset::{Direction, RangeBound, Zset};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RangeType {
    Rank,
    Score,
    Lex,
}

pub(crate) enum RangeSpec<'a> {
    /// Both indexes are inclusive. A negative index counts from the end.
    Indexes(i64, i64),
    Between(RangeBound<'a>, RangeBound<'a>),
}

/// Which end of an interval a bound is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum BoundSide {
    Low,
    High,
}

impl<'a> RangeSpec<'a> {
    /// A descending command names the high score or member first.
    #[inline]
    pub fn parse(
        range_type: RangeType,
        first: &'a [u8],
        last: &'a [u8],
        direction: Direction,
    ) -> Result<Self, Error> {
        let (low, high) =
            if direction == Direction::Ascending { (first, last) } else { (last, first) };
        let parse_bound = match range_type {
            RangeType::Rank => {
                return Ok(Self::Indexes(first.parse_integer()?, last.parse_integer()?));
            }
            RangeType::Score => parse_score_bound,
            RangeType::Lex => parse_lex_bound,
        };
        Ok(Self::Between(parse_bound(low, BoundSide::Low)?, parse_bound(high, BoundSide::High)?))
    }

    #[inline]
    pub(crate) fn resolve_ranks(&self, zset: &Zset, direction: Direction) -> Range<usize> {
        match *self {
            Self::Indexes(first, last) => {
                let len = zset.len();
                let from_start = |index: i64| if index < 0 { index + len as i64 } else { index };
                let start = from_start(first).max(0) as usize;
                let end = from_start(last).saturating_add(1).max(0) as usize;
                direction.select_range(0..len, start, end.saturating_sub(start))
            }
            Self::Between(low, high) => zset.get_rank_range(low, high),
        }
    }
}

/// `5` includes the score and `(5` excludes it.
fn parse_score_bound(text: &[u8], side: BoundSide) -> Result<RangeBound<'_>, Error> {
    let (number, is_included) = text.strip_prefix(b"(").map_or((text, true), |rest| (rest, false));
    let score = parse_double(number)
        .or_else(|| parse_leniently(number))
        .ok_or(Error::new("ERR min or max is not a float"))?;
    Ok(if is_included == (side == BoundSide::Low) {
        RangeBound::BeforeScore(score)
    } else {
        RangeBound::AfterScore(score)
    })
}

/// Redis accepts in a bound what it rejects in a score: an empty string, leading whitespace, any
/// bytes after a NUL, and a number that overflows or underflows a double.
#[cold]
fn parse_leniently(text: &[u8]) -> Option<f64> {
    let text = text.truncate_for_error(usize::MAX);
    if text.is_empty() {
        return Some(0.0);
    }
    let text = text.trim_ascii_start();
    parse_double(text)
        .or_else(|| str::from_utf8(text).ok()?.parse().ok())
        .filter(|score| !score.is_nan())
}

/// `[a` includes the member, `(a` excludes it, and `-` and `+` are the ends of the set.
fn parse_lex_bound(text: &[u8], side: BoundSide) -> Result<RangeBound<'_>, Error> {
    match (text, side) {
        ([b'-'] | [b'-', 0, ..], _) => Ok(RangeBound::Start),
        ([b'+'] | [b'+', 0, ..], _) => Ok(RangeBound::End),
        ([b'[', member @ ..], BoundSide::Low) | ([b'(', member @ ..], BoundSide::High) => {
            Ok(RangeBound::BeforeMember(member))
        }
        ([b'(', member @ ..], BoundSide::Low) | ([b'[', member @ ..], BoundSide::High) => {
            Ok(RangeBound::AfterMember(member))
        }
        _ => Err(Error::new("ERR min or max not valid string range item")),
    }
}
