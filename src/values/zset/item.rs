//! The members that a sorted set returns, independent of its encoding.

use super::packed::{Pair, decode_score};
use crate::structures::skiplist::{self, Direction, Entry};
use crate::structures::ziplist::Groups;
use crate::text::IntOrBytes;

/// A member with its score. Neither is read, parsed or formatted until it is accessed.
#[derive(Clone, Copy)]
pub enum ScoredMember<'a> {
    Listpack(Pair<'a>),
    Skiplist(Entry<'a>),
}

/// A score in the form in which it is stored.
#[derive(Clone, Copy)]
pub(crate) enum StoredScore<'a> {
    /// Identical to the formatted score.
    Formatted(IntOrBytes<'a>),
    Binary(f64),
}

impl<'a> ScoredMember<'a> {
    #[inline]
    pub fn member(self) -> IntOrBytes<'a> {
        match self {
            Self::Listpack([member, _]) => member,
            Self::Skiplist(entry) => IntOrBytes::Bytes(entry.member.bytes()),
        }
    }

    #[inline]
    pub fn score(self) -> f64 {
        match self {
            Self::Listpack([_, score]) => decode_score(score),
            Self::Skiplist(entry) => entry.score,
        }
    }

    #[inline]
    pub(crate) fn stored_score(self) -> StoredScore<'a> {
        match self {
            Self::Listpack([_, score]) => StoredScore::Formatted(score),
            Self::Skiplist(entry) => StoredScore::Binary(entry.score),
        }
    }

    /// Prefetches the member.
    #[inline]
    pub(crate) fn prefetch(self) {
        if let Self::Skiplist(entry) = self {
            entry.member.prefetch();
        }
    }
}

/// The members in a range of ranks.
#[derive(Clone)]
pub enum RangeIter<'a> {
    Listpack(Groups<'a, 2>, Direction),
    Skiplist(skiplist::RangeIter<'a>),
}

impl<'a> Iterator for RangeIter<'a> {
    type Item = ScoredMember<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<ScoredMember<'a>> {
        match self {
            Self::Listpack(pairs, direction) => {
                direction.take_next(pairs).map(ScoredMember::Listpack)
            }
            Self::Skiplist(entries) => entries.next().map(ScoredMember::Skiplist),
        }
    }
}
