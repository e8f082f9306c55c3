//! A stream's entries, and the counters that outlive them.

use std::ops::Deref;

use super::StreamId;
use super::node::{Entry, EntryAction, Node};
use crate::config::Config;
use crate::structures::ChunkedMap;
use crate::structures::ziplist::MAX_BYTES;

/// A new node preallocates the size of the previous node, up to this limit.
const MAX_PREALLOCATED_BYTES: usize = 8192;

#[derive(Clone, Default)]
pub struct EntryList {
    /// Keyed by master id. Each has a live entry.
    pub(super) nodes: ChunkedMap<StreamId, Node>,
    pub(super) len: usize,
    /// The greatest id ever assigned. The next must be greater.
    pub last_id: StreamId,
    /// The greatest id that was deleted other than by trimming.
    pub max_deleted_id: StreamId,
    pub entries_added: u64,
}

impl EntryList {
    /// The maximum total size of the names and values of one entry.
    pub(crate) const MAX_ENTRY_BYTES: usize = MAX_BYTES;

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn nodes(&self) -> &ChunkedMap<StreamId, Node> {
        &self.nodes
    }

    /// The id of the first entry, or `Id::MIN` if there is none.
    pub fn first_id(&self) -> StreamId {
        self.iter_from(StreamId::MIN).next().map_or(StreamId::MIN, |entry| entry.id)
    }

    pub(crate) fn last_entry(&self) -> Option<Entry<'_>> {
        self.iter_rev_from(StreamId::MAX).next()
    }

    /// Adds an entry with an id above `last_id`. `fields` alternates names and values.
    #[inline]
    pub fn append(&mut self, id: StreamId, fields: &[impl Deref<Target = [u8]>], config: &Config) {
        debug_assert!(id > self.last_id);
        self.len += 1;
        self.last_id = id;
        self.entries_added = self.entries_added.wrapping_add(1);
        let mut capacity = 0;
        if let Some(tail) = self.nodes.last_mut() {
            if can_append(tail, fields.iter().map(|field| field.len()).sum(), config) {
                return tail.push(id, fields);
            }
            tail.shrink_to_fit();
            capacity = tail.listpack_bytes().min(MAX_PREALLOCATED_BYTES);
        }
        let mut node =
            Node::new(id, fields.as_chunks::<2>().0.iter().map(|pair| &*pair[0]), capacity);
        node.push(id, fields);
        self.nodes.insert(id, node);
    }

    /// Adds a loaded node, and returns whether it follows the entries before it.
    pub(crate) fn append_node(&mut self, node: Node) -> bool {
        let is_in_order = self.last_entry().is_none_or(|last| last.id < node.master_id());
        if is_in_order && node.live_count() > 0 {
            self.len += node.live_count();
            self.nodes.insert(node.master_id(), node);
        }
        is_in_order
    }

    /// Iterates in ascending order from `start`.
    #[inline]
    pub fn iter_from(&self, start: StreamId) -> impl Iterator<Item = Entry<'_>> {
        let mut nodes = self.nodes.iter_from_floor(start);
        let mut current = nodes.next().map(|(_, node)| (node, node.seek(start)));
        std::iter::from_fn(move || {
            loop {
                let (node, at) = current.as_mut()?;
                match node.next_entry(at) {
                    None => current = nodes.next().map(|(_, node)| (node, node.head())),
                    entry => return entry,
                }
            }
        })
    }

    /// Iterates in descending order from `end`.
    #[inline]
    pub fn iter_rev_from(&self, end: StreamId) -> impl Iterator<Item = Entry<'_>> {
        let mut nodes = self.nodes.iter_rev_from(end);
        let mut current = nodes
            .next()
            .map(|(_, node)| (node, end.next().map_or(node.end(), |after| node.seek(after))));
        std::iter::from_fn(move || {
            loop {
                let (node, at) = current.as_mut()?;
                match node.previous_entry(at) {
                    None => current = nodes.next().map(|(_, node)| (node, node.end())),
                    entry => return entry,
                }
            }
        })
    }

    pub fn get(&self, id: StreamId) -> Option<Entry<'_>> {
        self.iter_from(id).next().filter(|entry| entry.id == id)
    }

    /// Deletes entry `id`, and returns whether it existed.
    pub fn delete(&mut self, id: StreamId) -> bool {
        let Some(node) = self.nodes.floor_mut(id) else { return false };
        let get_action = |found| if found == id { EntryAction::Delete } else { EntryAction::Stop };
        if node.delete_entries(node.seek(id), get_action) == 0 {
            return false;
        }
        if node.live_count() == 0 {
            let base = node.master_id();
            self.nodes.remove(base);
        }
        self.len -= 1;
        self.max_deleted_id = self.max_deleted_id.max(id);
        true
    }

    pub fn check_invariants(&self) {
        self.nodes.check_invariants();
        let mut reloaded = Self::default();
        for (base, node) in self.nodes.iter() {
            assert!(base == node.master_id() && node.live_count() > 0);
            let node = Node::from_listpack(base, node.to_listpack()).expect("a well-formed node");
            assert!(reloaded.append_node(node));
        }
        assert_eq!(reloaded.len, self.len);
        assert!(self.last_entry().is_none_or(|last| last.id <= self.last_id));
    }
}

/// Redis's rule for closing a node. Trimming with `~` shows clients where the nodes end.
#[inline]
fn can_append(node: &Node, entry_bytes: usize, config: &Config) -> bool {
    let effective_limit = |limit: usize| if limit == 0 { MAX_BYTES } else { limit.min(MAX_BYTES) };
    node.listpack_bytes() + entry_bytes < effective_limit(config.stream_node_max_bytes)
        && node.live_count() + node.deleted_count()
            < effective_limit(config.stream_node_max_entries)
}
