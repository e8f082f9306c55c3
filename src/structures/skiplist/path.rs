//! The path that a search takes through the levels, and the search within one node.

use std::ops::Range;

use super::node::{Entry, MIN_NODE_LEN, Node, NodeId, partition_point};
use crate::structures::address::Address;

/// Enough for 2^32 members even when every node is of minimum length.
const MAX_LEVELS: usize = 32 / MIN_NODE_LEN.ilog2() as usize + 1;

/// A position within one node.
#[derive(Clone, Copy, Default)]
pub(super) struct PathStep {
    pub node: NodeId,
    pub index: usize,
}

/// Where a search left each level, from the bottom up.
pub(super) type Path = [PathStep; MAX_LEVELS];

/// How many of the node's entries are `entry` or come before it.
#[inline]
pub(super) fn count_through(node: &Node, entry: Entry<'_>, address: Address) -> usize {
    let first_tie = node.count_scores(|score| score < entry.score);
    let mut end = first_tie;
    while end < node.len() && node.score(end) == entry.score {
        // A member that is already present is identified by its address, without reading any other.
        if node.address(end) == address {
            return end + 1;
        }
        end += 1;
    }
    if end == first_tie {
        return end;
    }
    let member = entry.member.bytes();
    count_members(node, first_tie..end, |other| other < member)
}

/// The index of the first member within `range` that is not before the target.
///
/// Each member read is a cache miss, and a binary search would wait for six in turn. This one
/// waits twice: for every eighth member together, then for the seven in the chosen gap.
pub(super) fn count_members(
    node: &Node,
    mut range: Range<usize>,
    is_before: impl Fn(&[u8]) -> bool,
) -> usize {
    for stride in [8, 1] {
        let probes = range.len() / stride;
        let probe = |nth: usize| node.entry(range.start + (nth + 1) * stride - 1).member;
        for nth in 0..probes {
            probe(nth).prefetch();
        }
        range.start += stride * partition_point(probes, |nth| is_before(probe(nth).bytes()));
        range.end = range.end.min(range.start + stride - 1);
    }
    range.start
}
