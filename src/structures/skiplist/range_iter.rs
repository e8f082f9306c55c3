//! Iteration over the bottom level in either direction.

use std::ops::Range;

use super::levels::Levels;
use super::node::{Entry, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    /// The first `count` of `ranks` in this direction, after skipping `skipped`.
    pub(crate) fn select_range(
        self,
        ranks: Range<usize>,
        skipped: usize,
        count: usize,
    ) -> Range<usize> {
        let skipped = skipped.min(ranks.len());
        let count = count.min(ranks.len() - skipped);
        match self {
            Self::Ascending => ranks.start + skipped..ranks.start + skipped + count,
            Self::Descending => ranks.end - skipped - count..ranks.end - skipped,
        }
    }

    #[inline(always)]
    pub(crate) fn take_next<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        match self {
            Self::Ascending => items.next(),
            Self::Descending => items.next_back(),
        }
    }
}

/// What the caller mostly reads, which determines what the iterator prefetches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PrefetchMode {
    Members,
    Scores,
}

/// The entries in a range of ranks.
#[derive(Clone)]
pub struct RangeIter<'a> {
    levels: &'a Levels,
    direction: Direction,
    prefetch_mode: PrefetchMode,
    node: &'a Node,
    /// The indexes that remain to be yielded from `node`.
    node_indexes: Range<usize>,
    /// How many entries are left to yield from later nodes.
    remaining_after_node: usize,
}

impl<'a> RangeIter<'a> {
    #[inline]
    pub(super) fn new(
        levels: &'a Levels,
        ranks: Range<usize>,
        direction: Direction,
        prefetch_mode: PrefetchMode,
    ) -> Self {
        let node = &levels[levels.top];
        let mut iter = Self {
            levels,
            direction,
            prefetch_mode,
            node,
            node_indexes: 0..0,
            remaining_after_node: ranks.len(),
        };
        if let Some(rank) = direction.take_next(&mut { ranks }) {
            let start = levels.find_rank(rank)[0];
            let node = &levels[start.node];
            match direction {
                Direction::Ascending => iter.enter_node(node, start.index..node.len()),
                Direction::Descending => iter.enter_node(node, 0..start.index + 1),
            }
        }
        iter
    }

    fn enter_node(&mut self, node: &'a Node, available: Range<usize>) {
        self.node = node;
        self.node_indexes = self.direction.select_range(available, 0, self.remaining_after_node);
        self.remaining_after_node -= self.node_indexes.len();
        if self.remaining_after_node > 0 {
            self.next_node().prefetch();
        }
        // Adjacent members are scattered in memory, so prefetch those of the node together.
        if self.prefetch_mode == PrefetchMode::Members {
            for index in self.node_indexes.clone() {
                node.entry(index).member.prefetch();
            }
        }
    }

    fn next_node(&self) -> &'a Node {
        match self.direction {
            Direction::Ascending => &self.levels[self.node.next],
            Direction::Descending => &self.levels[self.node.previous],
        }
    }
}

impl<'a> Iterator for RangeIter<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        if self.node_indexes.is_empty() && self.remaining_after_node > 0 {
            let node = self.next_node();
            self.enter_node(node, 0..node.len());
        }
        self.direction.take_next(&mut self.node_indexes).map(|index| self.node.entry(index))
    }
}
