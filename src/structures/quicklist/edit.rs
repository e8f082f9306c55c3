//! Changes in the middle of a quicklist, which may split, merge or drop nodes.

use super::node_list::NodeId;
use super::{End, NodeContent, Quicklist, SharedElement, get_search_cost, remove_matches};
use crate::structures::ziplist::{EMPTY_BYTES, Position, entry_size};
use crate::text::IntOrBytes;

/// The progress of an edit that searches by value in several steps. Nothing else may use the list
/// between them, since its length and ordinals are updated by the last.
#[derive(Default)]
pub struct SearchCursor {
    /// `None` before the first step.
    next_id: Option<NodeId>,
    removed_count: usize,
}

impl Quicklist {
    /// Overwrites element `index`, which must exist.
    pub fn replace(&mut self, index: usize, element: IntOrBytes<'_>) {
        let (id, offset) = self.node_list.locate_index(index, self.len);
        let ziplist = &mut self.node_list[id].ziplist;
        let at = ziplist.position_at(offset);
        // A node may exceed the limit by half before it is split.
        let size = ziplist.as_bytes().len() - (ziplist.skip(at, 1) - at) + entry_size(element);
        if ziplist.len() > 1 && size <= self.limit.max_bytes() * 3 / 2 {
            return ziplist.make_mut().replace(at, element);
        }
        self.replace_entry(id, at, NodeContent::from_element(element));
    }

    /// [`Self::replace`], with an element that already has its node.
    pub(crate) fn replace_shared(&mut self, index: usize, element: SharedElement) {
        let (id, offset) = self.node_list.locate_index(index, self.len);
        let at = self.node_list[id].ziplist.position_at(offset);
        self.replace_entry(id, at, NodeContent::Shared(element));
    }

    /// Replaces the entry at `at` of node `id` with `new_node`, which has one element.
    fn replace_entry(&mut self, id: NodeId, at: Position, new_node: NodeContent) {
        let ziplist = &mut self.node_list[id].ziplist;
        if ziplist.len() == 1 {
            *ziplist = new_node;
        } else {
            ziplist.make_mut().remove(at, 1);
            self.split_and_insert(id, at, new_node);
        }
    }

    /// Inserts `element` on one side of the first element that equals `pivot`, and returns whether
    /// there is one. Returns `None` after `max_cost`, to be called again with `cursor`.
    pub(crate) fn insert_at_pivot(
        &mut self,
        pivot: IntOrBytes<'_>,
        side: End,
        element: IntOrBytes<'_>,
        cursor: &mut SearchCursor,
        max_cost: usize,
    ) -> Option<bool> {
        let mut next = cursor.next_id.or(self.node_list.end(End::Head));
        let mut cost = 0;
        while let Some(id) = next {
            if cost >= max_cost {
                cursor.next_id = next;
                return None;
            }
            let ziplist = &self.node_list[id].ziplist;
            if let Some(at) = ziplist.find(pivot, 1) {
                let at = ziplist.skip(at, usize::from(side == End::Tail));
                self.insert(id, at, side, element);
                self.len += 1;
                return Some(true);
            }
            cost += get_search_cost(ziplist) + ziplist.get_decompression_cost();
            next = self.node_list.neighbour(id, End::Tail);
        }
        Some(false)
    }

    /// Inserts at a position that is on `side` of some entry of the node. The ordinals before the
    /// new element are decremented, rather than those after it incremented, since the search has
    /// just visited those nodes.
    fn insert(&mut self, id: NodeId, at: Position, side: End, element: IntOrBytes<'_>) {
        self.shift_ordinals(id, -1);
        let ziplist = &mut self.node_list[id].ziplist;
        if self.limit.allows_insert(ziplist, element) {
            return ziplist.make_mut().insert(at, element);
        }
        let at_edge = at == side.position_in(ziplist, 0);
        let neighbour = if at_edge { self.node_list.neighbour(id, side) } else { None };
        if let Some(neighbour) = neighbour
            && self.limit.allows_insert(&self.node_list[neighbour].ziplist, element)
        {
            let ziplist = self.node_list[neighbour].ziplist.make_mut();
            ziplist.insert(side.opposite().position_in(ziplist, 0), element);
            match side {
                End::Head => self.node_list[id].ordinal += 1,
                End::Tail => self.node_list[neighbour].ordinal -= 1,
            }
            return;
        }
        let new_node = self.split_and_insert(id, at, NodeContent::from_element(element));
        if !at_edge {
            // The element joins the part of the node that does not hold the pivot.
            let id = self.merge_nodes(new_node, side);
            self.merge_around(id);
        }
    }

    /// Adds `change` to the ordinal of a node and of every node before it.
    fn shift_ordinals(&mut self, id: NodeId, change: i64) {
        let mut next = Some(id);
        while let Some(id) = next {
            self.node_list[id].ordinal += change;
            next = self.node_list.neighbour(id, End::Head);
        }
    }

    /// Splits node `id` at `at` and inserts `new_node`, which has one element, between the parts.
    /// The ordinals must already count that element as part of the node.
    fn split_and_insert(&mut self, id: NodeId, at: Position, new_node: NodeContent) -> NodeId {
        let node = &mut self.node_list[id];
        if at == node.ziplist.start() {
            node.ordinal += 1;
            return self.node_list.insert_node(Some(id), End::Head, new_node);
        }
        if at == node.ziplist.end() {
            return self.node_list.insert_node(Some(id), End::Tail, new_node);
        }
        let rest = node.ziplist.make_mut().split_off(at);
        let new_node = self.node_list.insert_node(Some(id), End::Tail, new_node);
        self.node_list.insert_node(Some(new_node), End::Tail, rest.into());
        new_node
    }

    /// Merges the nodes around `id`, so that splits do not accumulate small nodes.
    fn merge_around(&mut self, mut id: NodeId) {
        for side in [End::Head, End::Tail] {
            if let Some(neighbour) = self.node_list.neighbour(id, side) {
                let merged = self.merge_nodes(neighbour, side);
                id = self.node_list.neighbour(merged, side.opposite()).unwrap_or(merged);
            }
        }
        let id = self.merge_nodes(id, End::Head);
        self.merge_nodes(id, End::Tail);
    }

    /// Merges node `id` with its neighbour on `side` if they fit in one node. Returns the node that
    /// now holds its elements.
    fn merge_nodes(&mut self, id: NodeId, side: End) -> NodeId {
        let Some(neighbour) = self.node_list.neighbour(id, side) else { return id };
        let (first, second) = if side == End::Head { (neighbour, id) } else { (id, neighbour) };
        let (left, right) = (&self.node_list[first].ziplist, &self.node_list[second].ziplist);
        let bytes = left.as_bytes().len() + right.as_bytes().len() - EMPTY_BYTES;
        if !self.limit.allows_size(bytes, left.len() + right.len()) {
            return id;
        }
        let mut tracked_id = Some(first);
        let ziplist = self.node_list.remove_node(second, &mut tracked_id);
        let first = tracked_id.unwrap_or(first);
        self.node_list[first].ziplist.make_mut().append(&ziplist);
        first
    }

    /// Removes up to `limit` elements that equal `element`, those nearest `from` first, and returns
    /// their number. Returns `None` after `max_cost`, to be called again with `cursor`.
    pub(crate) fn remove_matches(
        &mut self,
        element: IntOrBytes<'_>,
        from: End,
        limit: usize,
        cursor: &mut SearchCursor,
        max_cost: usize,
    ) -> Option<usize> {
        let mut next = cursor.next_id.or(self.node_list.end(from));
        let mut removed = cursor.removed_count;
        let mut cost = 0;
        while removed < limit
            && let Some(id) = next
        {
            if cost >= max_cost {
                *cursor = SearchCursor { next_id: next, removed_count: removed };
                return None;
            }
            next = self.node_list.neighbour(id, from.opposite());
            let content = &mut self.node_list[id].ziplist;
            cost += get_search_cost(content) + content.get_decompression_cost();
            if matches!(content, NodeContent::Compressed(_)) && content.find(element, 1).is_some() {
                content.make_mut();
            }
            let is_emptied = match content {
                NodeContent::Compressed(_) => false,
                NodeContent::Owned(ziplist) => {
                    removed += remove_matches(ziplist, element, from, limit - removed);
                    ziplist.is_empty()
                }
                NodeContent::Shared(ziplist) => {
                    let is_match = ziplist.find(element, 1).is_some();
                    removed += usize::from(is_match);
                    is_match
                }
            };
            if is_emptied {
                self.node_list.remove_node(id, &mut next);
            }
        }
        if removed > 0 {
            self.len -= removed;
            let opposite_end = self.node_list.end(from.opposite());
            self.node_list.update_ordinals(
                next.map_or(opposite_end, |id| self.node_list.neighbour(id, from)),
                from,
            );
        }
        Some(removed)
    }
}
