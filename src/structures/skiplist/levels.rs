//! The linked levels, and their rebalancing on insertion and removal.

use std::ops::{Index, IndexMut, Range};

use super::node::{Entry, MIN_NODE_LEN, NO_NODE, Node, NodeId, SPLIT_NODE_LEN};
use super::path::{Path, PathStep, count_through};
use crate::os::budget::Budget;
use crate::structures::address::Address;

/// The length of a bulk-loaded node, which leaves capacity for insertions before it splits.
const BULK_LOAD_NODE_LEN: usize = SPLIT_NODE_LEN * 7 / 8;

pub(super) struct Levels {
    /// Every node of every level, with no gaps. A link is an index into this.
    pub nodes: Vec<Node>,
    /// The one node of the highest level.
    pub top: NodeId,
    /// The number of members.
    pub len: usize,
}

impl Levels {
    /// Builds each level in one pass over the one below. `sorted` needs no search at all.
    pub async fn from_sorted(sorted: &[Entry<'_>], budget: &Budget) -> Self {
        let nodes = Vec::with_capacity(count_bulk_load_nodes(sorted.len()));
        let mut levels = Self { nodes, top: 0, len: sorted.len() };
        for chunk in split_evenly(sorted.len()) {
            levels.push_after_last(Node::from_entries(&sorted[chunk]));
            budget.checkpoint(BULK_LOAD_NODE_LEN).await;
        }
        let mut below = 0..levels.nodes.len();
        while below.len() > 1 {
            for chunk in split_evenly(below.len()) {
                let ids =
                    (below.start + chunk.start) as NodeId..(below.start + chunk.end) as NodeId;
                levels.push_after_last(levels.build_parent(ids));
                budget.checkpoint(BULK_LOAD_NODE_LEN).await;
            }
            below = below.end..levels.nodes.len();
        }
        levels.top = below.start as NodeId;
        levels
    }

    pub fn height(&self) -> usize {
        self[self.top].level() + 1
    }

    pub fn insert(&mut self, entry: Entry<'_>) {
        // Every level starts with the lowest score, so a new minimum needs no search.
        let is_minimum = self.len > 0 && entry.score < self[self.top].score(0);
        let path = if is_minimum { self.find_rank(0) } else { self.find_after(entry) };
        self[path[0].node].insert(path[0].index, entry);
        self.rebalance(&path, 1);
    }

    /// Removes `count` members from the end of `path` onwards, all within one node.
    pub fn remove(&mut self, path: &Path, count: usize) {
        let PathStep { node, index } = path[0];
        self[node].remove(index..index + count);
        self.rebalance(path, -(count as isize));
    }

    /// Moves the member at the end of `path` to where `entry`, its new score, belongs.
    pub(crate) fn update_score(&mut self, path: &Path, entry: Entry<'_>) {
        let PathStep { node, index } = path[0];
        let node = &mut self[node];
        // A small change, such as one more vote, mostly stays within the node. Then no span
        // changes, and no upper level either unless this member is the node's first.
        if index > 0 && node.score(0) < entry.score && entry.score < node.score(node.len() - 1) {
            let before = count_through(node, entry, entry.member.address());
            node.move_entry(index, before - usize::from(index < before), entry);
        } else {
            self.remove(path, 1);
            self.insert(entry);
        }
    }

    /// Updates the address of a member whose record has moved from `old`.
    pub(crate) fn update_member_address(&mut self, entry: Entry<'_>, old: Address) {
        let path = &self.find_by_address(entry, old);
        self[path[0].node].set_entry(path[0].index, entry);
        self.rebalance(path, 0);
    }

    /// Updates the upper levels after the bottom of `path` gained `added` members.
    fn rebalance(&mut self, path: &Path, added: isize) {
        self.len = self.len.wrapping_add_signed(added);
        let mut unused = Vec::new();
        for &above in &path[1..self.height()] {
            let PathStep { node, mut index } = above;
            self[node].add_to_span(index, added);
            if self[self[node].down(index)].len() < MIN_NODE_LEN {
                index = index.saturating_sub(1);
                unused.push(self.merge_nodes(PathStep { node, index }));
            }
            let [upper, lower] = self.get_pair_mut(node, self[node].down(index));
            upper.set_entry(index, lower.entry(0));
            if lower.len() >= SPLIT_NODE_LEN {
                self.split_node(PathStep { node, index });
            }
        }
        let top = &self[self.top];
        if top.len() >= SPLIT_NODE_LEN {
            self.top = self.push(self.build_parent(self.top..self.top + 1));
            self.split_node(PathStep { node: self.top, index: 0 });
        } else if top.len() == 1 && top.level() > 0 {
            unused.push(self.top);
            self.top = top.down(0);
        }
        if !unused.is_empty() {
            self.free_nodes(unused);
        }
    }

    /// Splits the node below `above` in half. The middle member gains a level.
    fn split_node(&mut self, above: PathStep) {
        let left = self[above.node].down(above.index);
        let half = self[left].split_off_half();
        let (span, next) = (half.total_span(), self[left].next);
        let right = self.push(half);
        self.link_nodes(left, right);
        self.link_nodes(right, next);
        let [upper, lower] = self.get_pair_mut(above.node, right);
        upper.add_to_span(above.index, -(span as isize));
        upper.insert_child(above.index + 1, lower, right);
    }

    /// Merges the node below `above` with the next, whose first member loses a level. Returns the
    /// node that is no longer used.
    fn merge_nodes(&mut self, above: PathStep) -> NodeId {
        let upper = &mut self[above.node];
        let (left, right) = (upper.down(above.index), upper.down(above.index + 1));
        upper.add_to_span(above.index, upper.span(above.index + 1) as isize);
        upper.remove(above.index + 1..above.index + 2);
        let [kept, absorbed] = self.get_pair_mut(left, right);
        kept.append(absorbed);
        self.link_nodes(left, self[right].next);
        right
    }

    /// Frees nodes that nothing links to. The last node fills each gap, so that the table of nodes
    /// shrinks with the list.
    fn free_nodes(&mut self, mut unused: Vec<NodeId>) {
        // Highest first, so that the node which fills a gap is never itself unused.
        unused.sort_unstable();
        for &gap in unused.iter().rev() {
            let last = self.nodes.len() as NodeId - 1;
            if last == gap {
                self.nodes.pop();
                continue;
            }
            if last == self.top {
                self.top = gap;
            } else {
                let above = self.find(self[last].entry(0))[self[last].level() + 1];
                self[above.node].set_down(above.index, gap);
            }
            self.nodes.swap_remove(gap as usize);
            self.link_nodes(self[gap].previous, gap);
            self.link_nodes(gap, self[gap].next);
        }
        if self.nodes.len() < self.nodes.capacity() / 4 {
            self.nodes.shrink_to(self.nodes.len() * 2);
        }
    }

    fn build_parent(&self, below: Range<NodeId>) -> Node {
        let mut node = Node::with_capacity(self[below.start].level() + 1, below.len());
        for id in below {
            node.insert_child(node.len(), &self[id], id);
        }
        node
    }

    fn push(&mut self, node: Node) -> NodeId {
        // Growing by a quarter, not by doubling, keeps the unused capacity under a byte per member.
        if self.nodes.len() == self.nodes.capacity() {
            self.nodes.reserve_exact(self.nodes.len() / 4 + 1);
        }
        self.nodes.push(node);
        self.nodes.len() as NodeId - 1
    }

    fn push_after_last(&mut self, node: Node) {
        let continues_level = self.nodes.last().is_some_and(|last| last.level() == node.level());
        let id = self.push(node);
        self.link_nodes(if continues_level { id - 1 } else { NO_NODE }, id);
    }

    fn link_nodes(&mut self, left: NodeId, right: NodeId) {
        if left != NO_NODE {
            self[left].next = right;
        }
        if right != NO_NODE {
            self[right].previous = left;
        }
    }

    fn get_pair_mut(&mut self, first: NodeId, second: NodeId) -> [&mut Node; 2] {
        self.nodes.get_disjoint_mut([first as usize, second as usize]).expect("two distinct nodes")
    }
}

/// The number of nodes in all levels over `len` members.
fn count_bulk_load_nodes(len: usize) -> usize {
    match len.div_ceil(BULK_LOAD_NODE_LEN) {
        0 | 1 => 1,
        node_count => node_count + count_bulk_load_nodes(node_count),
    }
}

/// Splits `0..len` into at least one range, all of nearly equal length, so that none is too short.
fn split_evenly(len: usize) -> impl Iterator<Item = Range<usize>> {
    let chunk_count = len.div_ceil(BULK_LOAD_NODE_LEN).max(1);
    (0..chunk_count).map(move |chunk| chunk * len / chunk_count..(chunk + 1) * len / chunk_count)
}

impl Index<NodeId> for Levels {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }
}

impl IndexMut<NodeId> for Levels {
    #[inline]
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id as usize]
    }
}
