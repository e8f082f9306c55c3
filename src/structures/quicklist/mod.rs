//! A long list: a doubly linked list of ziplists.
//!
//! ```text
//!    head                                              tail
//! +---------------+       +---------------+       +---------------+
//! | ordinal -2    | <---> | ordinal 1     | <---> | ordinal 5     |
//! | [free] a b c  |       | d e f g       |       | h i [free]    |
//! +---------------+       +---------------+       +---------------+
//! ```
//!
//! A plain linked list spends two pointers and a cache miss on each element, and a single ziplist
//! moves everything on each edit. Here a node holds a few kilobytes of elements, so the links cost
//! little and an edit moves part of one node. The end nodes keep unused capacity on their outer
//! side, where a push or a pop moves no other element.
//!
//! The nodes are stored in one vector and link to each other by index. Each stores the *ordinal* of
//! its first element: its index plus an offset that the whole list shares. A push at the head
//! lowers that offset instead of renumbering every node. Ordinals let a search for an index start
//! from any node, so it samples √n of them and follows links from the nearest.
//!
//! A large element has a node to itself, which replies refer to instead of copying it.
//!
//! The cost is that access by index scans part of a node, and a search by value scans the whole
//! list.

mod content;
mod duplicate;
mod edit;
mod limit;
mod node_list;
mod scan;

pub(crate) use content::{NodeContent, SharedElement};
pub use edit::SearchCursor;
pub(crate) use limit::NodeLimit;
pub(crate) use scan::{Elements, Nodes, find_matches, get_search_cost, remove_matches};

use super::compression::{BlockCompressor, CompressedSizes};
use super::ziplist::{PaddedBuffer, Position, Ziplist, entry_size};
use crate::os::heap::Charge;
use crate::text::IntOrBytes;
use node_list::{NodeId, NodeList};

/// The elements of one node.
pub(crate) type NodeZiplist = Ziplist<PaddedBuffer>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Head,
    Tail,
}

impl End {
    #[inline]
    pub(crate) fn opposite(self) -> Self {
        match self {
            Self::Head => Self::Tail,
            Self::Tail => Self::Head,
        }
    }

    /// The position `depth` entries in from this end of `ziplist`.
    #[inline]
    pub(crate) fn position_in(self, ziplist: &NodeZiplist, depth: usize) -> Position {
        match self {
            Self::Head if depth == 0 => ziplist.start(),
            Self::Tail if depth == 0 => ziplist.end(),
            Self::Head => ziplist.position_at(depth),
            Self::Tail => ziplist.position_at(ziplist.len().saturating_sub(depth)),
        }
    }

    /// Removes `count` entries from this end of `ziplist`, which has at least that many.
    #[inline]
    pub(crate) fn remove_from(self, ziplist: &mut NodeZiplist, count: usize) {
        let at = self.position_in(ziplist, count);
        ziplist.remove_range(
            if self == Self::Head { ziplist.start()..at } else { at..ziplist.end() },
            count,
        );
    }
}

#[derive(Clone)]
pub struct Quicklist {
    /// No node is empty.
    node_list: NodeList,
    len: usize,
    limit: NodeLimit,
    _charge: Charge<Self>,
}

impl Quicklist {
    pub fn new(limit: NodeLimit) -> Self {
        Self { node_list: NodeList::default(), len: 0, limit, _charge: Charge::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn node_count(&self) -> usize {
        self.node_list.len()
    }

    /// The bytes allocated, estimated from about `samples` nodes, or from all if that is zero.
    pub fn memory_usage(&self, samples: usize) -> usize {
        size_of::<Self>() + self.node_list.memory_usage(samples)
    }

    #[inline]
    pub fn push(&mut self, end: End, element: IntOrBytes<'_>) {
        let id = match self.node_list.end(end) {
            Some(id) if self.limit.allows_insert(&self.node_list[id].ziplist, element) => id,
            _ if self.limit.is_node_filled_by(element) => {
                return self.push_node(end, NodeContent::from_element(element));
            }
            _ => self.add_node(end, element),
        };
        let node = &mut self.node_list[id];
        let ziplist = node.ziplist.make_mut();
        ziplist.insert(end.position_in(ziplist, 0), element);
        node.ordinal -= i64::from(end == End::Head);
        self.len += 1;
    }

    /// Adds an empty node at `end`, to which `element` is about to be pushed.
    #[inline(never)]
    fn add_node(&mut self, end: End, element: IntOrBytes<'_>) -> NodeId {
        let mut capacity = entry_size(element);
        if let Some(id) = self.node_list.end(end) {
            // A list that has filled several nodes will probably fill this one, so it gets its
            // full size at once. A shorter list would waste too large a share of its memory.
            let eighths = self.node_count().min(8);
            let full_ziplist = &mut self.node_list[id].ziplist;
            full_ziplist.shrink_to_fit();
            if capacity < self.limit.max_bytes() / 8 {
                let expected =
                    (full_ziplist.end() - full_ziplist.start()).min(self.limit.max_bytes());
                capacity = capacity.max(expected * eighths / 8);
            }
        }
        let ziplist = match end {
            End::Head => NodeZiplist::with_front_capacity(capacity),
            End::Tail => NodeZiplist::with_capacity(capacity),
        };
        self.node_list.insert_node(self.node_list.end(end), end, NodeContent::Owned(ziplist))
    }

    /// Adds a whole node at `end`, without decoding its elements.
    #[inline(never)]
    pub(crate) fn push_node(&mut self, end: End, content: NodeContent) {
        if content.is_empty() {
            return;
        }
        let neighbour = self.node_list.end(end);
        if let Some(id) = neighbour {
            self.node_list[id].ziplist.shrink_to_fit();
        }
        self.len += content.len();
        self.node_list.insert_node(neighbour, end, content);
    }

    /// Removes and returns the node at `end`.
    pub(crate) fn pop_node(&mut self, end: End) -> Option<NodeContent> {
        let ziplist = self.node_list.remove_node(self.node_list.end(end)?, &mut None);
        self.len -= ziplist.len();
        Some(ziplist)
    }

    /// Removes up to `count` elements from one end.
    #[inline]
    pub fn remove_from_end(&mut self, end: End, mut count: usize) {
        while count > 0
            && let Some(id) = self.node_list.end(end)
        {
            let node = &mut self.node_list[id];
            if count < node.ziplist.len() {
                end.remove_from(node.ziplist.make_mut(), count);
                node.ordinal += if end == End::Head { count as i64 } else { 0 };
                self.len -= count;
                return;
            }
            count -= self.pop_node(end).map_or(0, |ziplist| ziplist.len());
        }
    }

    /// The nodes, starting at one end.
    #[inline]
    pub fn nodes(&self, from: End) -> Nodes<'_> {
        Nodes::new(&self.node_list, self.node_list.end(from), from)
    }

    /// The nodes from the one that holds element `index`, which must exist, to the tail.
    pub(crate) fn nodes_from(&self, index: usize) -> Nodes<'_> {
        Nodes::new(&self.node_list, Some(self.node_list.locate_index(index, self.len).0), End::Head)
    }

    /// The elements, starting `depth` elements in from one end.
    #[inline(always)]
    pub fn iter_from(&self, from: End, depth: usize) -> Elements<'_> {
        let (id, depth) = match (from, depth) {
            (_, 0) => (self.node_list.end(from), 0),
            _ if depth >= self.len => (None, 0),
            (End::Head, _) => {
                let (id, offset) = self.node_list.locate_index(depth, self.len);
                (Some(id), offset)
            }
            (End::Tail, _) => {
                let (id, offset) = self.node_list.locate_index(self.len - 1 - depth, self.len);
                (Some(id), self.node_list[id].ziplist.len() - 1 - offset)
            }
        };
        Nodes::new(&self.node_list, id, from).into_elements(depth)
    }

    /// The element of the node before `remaining_nodes`, if it is shared.
    #[cold]
    pub(crate) fn get_shared_element(&self, remaining_nodes: Nodes<'_>) -> Option<&SharedElement> {
        match &self.node_list[remaining_nodes.get_previous_id(&self.node_list)?].ziplist {
            NodeContent::Shared(element) => Some(element),
            _ => None,
        }
    }

    /// Frees about `budget` nodes of a list that is being dropped. Returns whether all are freed.
    pub fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        self.node_list.free_incrementally(budget)
    }

    /// Defragments a few nodes and returns the next cursor. A pass starts and ends with cursor 0.
    pub fn defrag_step(&mut self, cursor: usize) -> usize {
        self.node_list.defrag_step(cursor)
    }

    /// Compresses the node at `index` of the vector. An end node is skipped unless `includes_ends`.
    /// Returns whether the node is hot, or `None` if there is no such node.
    pub fn compress_node(
        &mut self,
        index: usize,
        includes_ends: bool,
        compress: &mut BlockCompressor<'_>,
    ) -> Option<bool> {
        if index >= self.node_count() {
            return None;
        }
        let id = index as NodeId;
        let is_end = [End::Head, End::Tail].iter().any(|&end| self.node_list.end(end) == Some(id));
        Some(is_end && !includes_ends || self.node_list[id].ziplist.compress(compress))
    }

    /// Estimated from the same nodes as [`Self::memory_usage`].
    pub(crate) fn measure_compression(&self, samples: usize) -> CompressedSizes {
        self.node_list.measure_compression(samples)
    }

    pub fn check_invariants(&self) {
        self.node_list.check_invariants();
        assert_eq!(self.nodes(End::Head).map(NodeZiplist::len).sum::<usize>(), self.len);
    }
}
