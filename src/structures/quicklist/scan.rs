//! Iterators over a quicklist. A single ziplist uses the same code, as a list of one node.

use super::node_list::{NodeId, NodeList};
use super::{End, NodeContent, NodeZiplist};
use crate::os;
use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::structures::ziplist::{Entries, Position};
use crate::text::IntOrBytes;

/// Nodes in order, moving away from one end.
#[derive(Clone)]
pub struct Nodes<'a> {
    next: NextNode<'a>,
    from: End,
}

#[derive(Clone, Copy)]
enum NextNode<'a> {
    Exhausted,
    Single(&'a NodeZiplist),
    Linked(&'a NodeList, NodeId),
}

impl<'a> Nodes<'a> {
    #[inline]
    pub(super) fn new(node_list: &'a NodeList, first: Option<NodeId>, from: End) -> Self {
        Self { next: first.map_or(NextNode::Exhausted, |id| NextNode::Linked(node_list, id)), from }
    }

    #[inline]
    pub fn from_ziplist(ziplist: &'a NodeZiplist, from: End) -> Self {
        Self { next: NextNode::Single(ziplist), from }
    }

    /// The next node, unless it is compressed. For prefetching.
    #[inline]
    pub(crate) fn peek_plain(&self) -> Option<&'a NodeZiplist> {
        match self.next {
            NextNode::Exhausted => None,
            NextNode::Single(ziplist) => Some(ziplist),
            NextNode::Linked(node_list, id) => node_list[id].ziplist.as_plain(),
        }
    }

    /// Passes the next node and the cost of its decompression to `read`. Unlike `next`, it keeps no
    /// copy of a compressed node.
    #[inline]
    pub(crate) fn read_next<R>(
        &mut self,
        read: impl FnOnce(&NodeZiplist, usize) -> R,
    ) -> Option<R> {
        if let NextNode::Linked(node_list, id) = self.next
            && let NodeContent::Compressed(node) = &node_list[id].ziplist
        {
            self.advance_past(node_list, id);
            let cost = node.get_decompression_cost();
            return Some(node.read_ziplist(|ziplist| read(ziplist, cost)));
        }
        self.next().map(|ziplist| read(ziplist, 0))
    }

    #[inline(always)]
    fn advance_past(&mut self, node_list: &'a NodeList, id: NodeId) {
        *self = Self::new(node_list, node_list.neighbour(id, self.from.opposite()), self.from);
    }

    /// The node that this iterator over `node_list` returned last.
    pub(super) fn get_previous_id(&self, node_list: &NodeList) -> Option<NodeId> {
        match self.next {
            NextNode::Linked(_, id) => node_list.neighbour(id, self.from),
            _ => node_list.end(self.from.opposite()),
        }
    }

    /// The elements of these nodes, skipping `depth` elements of the first.
    #[inline]
    pub(crate) fn into_elements(mut self, depth: usize) -> Elements<'a> {
        let from = self.from;
        let entries = self.next().map_or_else(Entries::default, |ziplist| {
            let at = from.position_in(ziplist, depth);
            ziplist.iter_range(if from == End::Head {
                at..ziplist.end()
            } else {
                ziplist.start()..at
            })
        });
        Elements { entries, nodes: self }
    }
}

impl<'a> Iterator for Nodes<'a> {
    type Item = &'a NodeZiplist;

    #[inline]
    fn next(&mut self) -> Option<&'a NodeZiplist> {
        match std::mem::replace(&mut self.next, NextNode::Exhausted) {
            NextNode::Exhausted => None,
            NextNode::Single(ziplist) => Some(ziplist),
            NextNode::Linked(node_list, id) => {
                self.advance_past(node_list, id);
                Some(&node_list[id].ziplist)
            }
        }
    }
}

/// Elements in order, moving away from one end.
#[derive(Clone)]
pub struct Elements<'a> {
    entries: Entries<'a>,
    nodes: Nodes<'a>,
}

impl<'a> Elements<'a> {
    /// The nodes after that of the last element returned.
    #[inline(always)]
    pub(crate) fn remaining_nodes(&self) -> Nodes<'a> {
        self.nodes.clone()
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = IntOrBytes<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<IntOrBytes<'a>> {
        if self.entries.is_empty() {
            self.entries = self.nodes.next()?.iter();
            // The hardware prefetcher covers reads within a node, but not the jump to the next.
            if let Some(next_ziplist) = self.nodes.peek_plain() {
                os::prefetch(next_ziplist.as_bytes().as_ptr());
            }
        }
        match self.nodes.from {
            End::Head => self.entries.next(),
            End::Tail => self.entries.next_back(),
        }
    }
}

/// The cost of searching `ziplist` for a value.
#[inline]
pub(crate) fn get_search_cost(ziplist: &NodeZiplist) -> usize {
    1 + ziplist.len() / 2 + ziplist.as_bytes().len() / BYTES_PER_COST_UNIT
}

/// The entries of `ziplist` that equal `element`, each with its distance from the end `from`.
pub(crate) fn find_matches(
    ziplist: &NodeZiplist,
    element: IntOrBytes<'_>,
    from: End,
) -> impl Iterator<Item = (usize, Position)> {
    // Most nodes hold no match, and `find` rules those out without decoding anything.
    let (index, at) = ziplist.find_with_index(element, 1).unwrap_or((0, ziplist.end()));
    let mut entries = ziplist.iter_from(at);
    let mut depths = if from == End::Head { index.. } else { 0.. };
    std::iter::from_fn(move || {
        loop {
            let (at, entry) = match from {
                End::Head => (entries.position(), entries.next()?),
                End::Tail => entries.next_back().map(|entry| (entries.back_position(), entry))?,
            };
            let depth = depths.next()?;
            if entry == element {
                return Some((depth, at));
            }
        }
    })
}

/// Removes up to `limit` entries that equal `element`, those nearest `from` first, and returns the
/// number removed.
pub(crate) fn remove_matches(
    ziplist: &mut NodeZiplist,
    element: IntOrBytes<'_>,
    from: End,
    limit: usize,
) -> usize {
    let found = find_matches(ziplist, element, from).take(limit).zip(1..).last();
    let Some(((last_depth, at), count)) = found else { return 0 };
    if count == 1 {
        ziplist.remove(at, 1);
        return 1;
    }
    let removal_range = if from == End::Head {
        0..last_depth + 1
    } else {
        ziplist.len() - 1 - last_depth..ziplist.len()
    };
    let mut index = 0;
    ziplist.retain(|[entry]| {
        index += 1;
        entry != element || !removal_range.contains(&(index - 1))
    })
}
