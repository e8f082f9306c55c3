//! The nodes of a quicklist, with their links and ordinals.

use crate::os::heap::Charge;
use std::ops::{Add, Index, IndexMut};

use super::{End, NodeContent};
use crate::structures::compression::CompressedSizes;

/// An index into the vector of nodes. Unlinking one node may change the id of one other.
pub(crate) type NodeId = u32;

/// The maximum number of nodes that one defrag step moves.
const DEFRAG_STEP_NODES: usize = 16;

#[derive(Clone)]
pub struct Node {
    pub ziplist: NodeContent,
    /// The ordinal of the previous node plus the length of that node.
    pub(crate) ordinal: i64,
    /// The neighbour towards each `End`.
    links: [Option<NodeId>; 2],
    _charge: Charge<Self>,
}

#[derive(Clone, Default)]
pub(crate) struct NodeList {
    nodes: Vec<Node>,
    ends: [Option<NodeId>; 2],
}

impl NodeList {
    #[inline]
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn end(&self, end: End) -> Option<NodeId> {
        self.ends[end as usize]
    }

    #[inline]
    pub(crate) fn neighbour(&self, id: NodeId, towards: End) -> Option<NodeId> {
        self[id].links[towards as usize]
    }

    /// The link that leads from `id` towards an end. The list is a ring closed by `None`, so going
    /// from `None` towards the tail arrives at the head.
    fn link_from(&mut self, id: Option<NodeId>, towards: End) -> &mut Option<NodeId> {
        match id {
            Some(id) => &mut self[id].links[towards as usize],
            None => &mut self.ends[towards.opposite() as usize],
        }
    }

    fn connect_nodes(&mut self, first: Option<NodeId>, second: Option<NodeId>) {
        *self.link_from(first, End::Tail) = second;
        *self.link_from(second, End::Head) = first;
    }

    /// Points the neighbours of a node at it.
    fn attach_node(&mut self, id: NodeId) {
        let [previous, next] = self[id].links;
        self.connect_nodes(previous, Some(id));
        self.connect_nodes(Some(id), next);
    }

    /// Inserts a node on one `side` of `anchor`, which is `None` only in an empty list. The new
    /// node's ordinal is derived from that of `anchor`.
    pub(crate) fn insert_node(
        &mut self,
        anchor: Option<NodeId>,
        side: End,
        ziplist: NodeContent,
    ) -> NodeId {
        let mut links = [anchor; 2];
        links[side as usize] = *self.link_from(anchor, side);
        let id = self.nodes.len() as NodeId;
        self.nodes.push(Node { ziplist, ordinal: 0, links, _charge: Charge::default() });
        self.attach_node(id);
        self.update_ordinal(id, side.opposite());
        id
    }

    /// Removes node `id`. The last node of the vector moves to its index, so that there are no
    /// holes, and `tracked_id` is updated if it refers to that node.
    pub(crate) fn remove_node(
        &mut self,
        id: NodeId,
        tracked_id: &mut Option<NodeId>,
    ) -> NodeContent {
        let [previous, next] = self[id].links;
        self.connect_nodes(previous, next);
        let node = self.nodes.swap_remove(id as usize);
        let moved = self.nodes.len() as NodeId;
        if id != moved {
            self.attach_node(id);
            if *tracked_id == Some(moved) {
                *tracked_id = Some(id);
            }
        }
        if self.nodes.len() < self.nodes.capacity() / 8 {
            self.nodes.shrink_to(self.nodes.len() * 2);
        }
        node.ziplist
    }

    fn update_ordinal(&mut self, id: NodeId, side: End) {
        let Some(neighbour) = self.neighbour(id, side) else { return };
        self[id].ordinal = match side {
            End::Head => self[neighbour].ordinal + self[neighbour].ziplist.len() as i64,
            End::Tail => self[neighbour].ordinal - self[id].ziplist.len() as i64,
        };
    }

    /// Recomputes the ordinals from node `from` to the end `towards`. Those on the other side of
    /// `from` must be correct.
    pub(crate) fn update_ordinals(&mut self, mut from: Option<NodeId>, towards: End) {
        while let Some(id) = from {
            self.update_ordinal(id, towards.opposite());
            from = self.neighbour(id, towards);
        }
    }

    /// The node that holds element `index` out of `len`, and the index within that node.
    pub(crate) fn locate_index(&self, index: usize, len: usize) -> (NodeId, usize) {
        let [Some(head), Some(tail)] = self.ends else { unreachable!("the index is in range") };
        let target = self[head].ordinal + index as i64;
        let mut id = if index < len / 2 { head } else { tail };
        let distance = |id: NodeId| self[id].ordinal.abs_diff(target);
        // Sampling one in every √n nodes leaves about √n to traverse. That is worthwhile only if
        // the nearer end is further away.
        let spacing = self.len().isqrt();
        if distance(id) * spacing as u64 > len as u64 {
            let samples = (0..self.len() as NodeId).step_by(spacing);
            id = samples.chain([id]).min_by_key(|&id| distance(id)).unwrap_or(id);
        }
        while self[id].ordinal > target {
            id = self.neighbour(id, End::Head).unwrap_or(head);
        }
        while let Some(next) = self.neighbour(id, End::Tail)
            && self[next].ordinal <= target
        {
            id = next;
        }
        (id, (target - self[id].ordinal) as usize)
    }

    /// About `samples` evenly spaced nodes, or all if that is zero.
    fn sample_nodes(&self, samples: usize) -> impl ExactSizeIterator<Item = &Node> {
        self.nodes.iter().step_by(self.len().checked_div(samples).unwrap_or(0).max(1))
    }

    pub(crate) fn measure_compression(&self, samples: usize) -> CompressedSizes {
        let samples = self.sample_nodes(samples);
        let count = samples.len();
        let sizes = samples.map(|node| node.ziplist.get_compressed_sizes());
        sizes.fold(CompressedSizes::default(), Add::add).extrapolate(count, self.len())
    }

    pub fn memory_usage(&self, samples: usize) -> usize {
        let samples = self.sample_nodes(samples);
        let count = samples.len().max(1);
        let ziplist_bytes =
            samples.map(|node| node.ziplist.memory_usage()).sum::<usize>() * self.len() / count;
        ziplist_bytes + self.nodes.capacity() * size_of::<Node>()
    }

    /// Frees nodes without updating the links, so the list can only be dropped afterwards.
    pub fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        while *budget > 0
            && let Some(node) = self.nodes.pop()
        {
            // Freeing a large element costs about as much as freeing its size in full nodes.
            *budget = budget.saturating_sub(1 + (node.ziplist.memory_usage() >> 13));
        }
        self.nodes.is_empty()
    }

    pub fn defrag_step(&mut self, cursor: usize) -> usize {
        for node in self.nodes.iter_mut().skip(cursor).take(DEFRAG_STEP_NODES) {
            node.ziplist.defrag_step();
        }
        if cursor + DEFRAG_STEP_NODES < self.len() { cursor + DEFRAG_STEP_NODES } else { 0 }
    }

    pub fn check_invariants(&self) {
        let (mut previous, mut next, mut count) = (None, self.end(End::Head), 0);
        while let Some(id) = next {
            let node = &self[id];
            node.ziplist.check_invariants();
            assert!(!node.ziplist.is_empty());
            assert_eq!(self.neighbour(id, End::Head), previous);
            if let Some(previous) = previous {
                assert_eq!(
                    node.ordinal - self[previous].ordinal,
                    self[previous].ziplist.len() as i64
                );
            }
            previous = next;
            next = self.neighbour(id, End::Tail);
            count += 1;
        }
        assert_eq!((previous, count), (self.end(End::Tail), self.len()));
    }
}

impl Index<NodeId> for NodeList {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }
}

impl IndexMut<NodeId> for NodeList {
    #[inline]
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id as usize]
    }
}
