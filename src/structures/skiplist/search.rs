//! Searching: along the top level, down one, along that level, and so on to the bottom.

use super::levels::Levels;
use super::node::{Entry, Node};
use super::path::{Path, PathStep, count_members, count_through};
use crate::structures::address::Address;

/// A boundary of a range: every member is either before it or after it.
#[derive(Clone, Copy, Debug)]
pub enum RangeBound<'a> {
    Start,
    End,
    BeforeScore(f64),
    AfterScore(f64),
    /// Compares members only, which is meaningful only while all scores are equal.
    BeforeMember(&'a [u8]),
    AfterMember(&'a [u8]),
}

impl Levels {
    /// The path to the first member after `bound`.
    pub(crate) fn find_bound(&self, bound: RangeBound<'_>) -> Path {
        self.descend(|node| match bound {
            RangeBound::Start => 0,
            RangeBound::End => node.len(),
            RangeBound::BeforeScore(score) => node.count_scores(|other| other < score),
            RangeBound::AfterScore(score) => node.count_scores(|other| other <= score),
            RangeBound::BeforeMember(member) => {
                count_members(node, 0..node.len(), |other| other < member)
            }
            RangeBound::AfterMember(member) => {
                count_members(node, 0..node.len(), |other| other <= member)
            }
        })
    }

    /// The path to where `entry` belongs, or to just after it if it is there already.
    pub(crate) fn find_after(&self, entry: Entry<'_>) -> Path {
        self.descend(|node| count_through(node, entry, entry.member.address()))
    }

    /// The path to `entry`, which is in the list.
    pub fn find(&self, entry: Entry<'_>) -> Path {
        self.find_by_address(entry, entry.member.address())
    }

    /// The path to `entry`, which the list stores under `address`. That address is never
    /// dereferenced.
    pub(crate) fn find_by_address(&self, entry: Entry<'_>, address: Address) -> Path {
        let mut path = self.descend(|node| count_through(node, entry, address));
        path[0].index -= 1;
        path
    }

    /// The path to the member of this rank, which exists.
    pub(crate) fn find_rank(&self, mut rank: usize) -> Path {
        let mut path = Path::default();
        let (mut id, mut span) = (self.top, self.len);
        while self[id].level() > 0 {
            let node = &self[id];
            let (index, rank_in_span) = node.find_rank(rank, span);
            rank = rank_in_span;
            path[node.level()] = PathStep { node: id, index };
            id = node.down(index);
            span = node.span(index);
        }
        path[0] = PathStep { node: id, index: rank };
        path
    }

    /// How many members a search passed over: the spans that it skipped on each level.
    pub fn get_rank(&self, path: &Path) -> usize {
        path[..self.height()].iter().map(|step| self[step.node].span_before(step.index)).sum()
    }

    /// Searches from the top, given how many of a node's entries come before the target.
    #[inline]
    fn descend(&self, count_before: impl Fn(&Node) -> usize) -> Path {
        let mut path = Path::default();
        let mut id = self.top;
        loop {
            let node = &self[id];
            // Prefetching the whole node makes the binary search's cache misses overlap.
            node.prefetch();
            let before = count_before(node);
            if node.level() == 0 {
                path[0] = PathStep { node: id, index: before };
                return path;
            }
            let index = before.saturating_sub(1);
            path[node.level()] = PathStep { node: id, index };
            id = node.down(index);
        }
    }
}
