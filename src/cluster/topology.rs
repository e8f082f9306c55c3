//! The node table and the slot map: who is in the cluster, who replicates whom, and who serves
//! each slot. Its methods keep both directions of each relation consistent.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use super::node::{Node, NodeFlags, NodeId, NodeIndex};
use super::slot_set::{SLOT_COUNT, Slot};

pub struct Topology {
    nodes: Vec<Option<Node>>,
    indexes: BTreeMap<NodeId, NodeIndex>,
    owners: Box<[Option<NodeIndex>]>,
    /// The slots that this node is moving out, each with its target.
    pub(super) migrating: BTreeMap<Slot, NodeIndex>,
    /// The slots that this node is moving in, each with its source.
    pub(super) importing: BTreeMap<Slot, NodeIndex>,
}

impl Topology {
    pub(super) fn new(myself: Node) -> Self {
        let mut topology = Self {
            nodes: Vec::new(),
            indexes: BTreeMap::new(),
            owners: vec![None; SLOT_COUNT].into(),
            migrating: BTreeMap::new(),
            importing: BTreeMap::new(),
        };
        topology.insert_node(myself);
        topology
    }

    #[inline]
    pub fn myself(&self) -> &Node {
        &self[NodeIndex::MYSELF]
    }

    pub(super) fn myself_mut(&mut self) -> &mut Node {
        &mut self[NodeIndex::MYSELF]
    }

    /// Returns the node that this one replicates.
    pub fn get_my_primary(&self) -> Option<&Node> {
        Some(&self[self.myself().primary?])
    }

    /// Returns the primary of the node at `index`, or that node if it has none.
    pub fn get_shard_primary(&self, index: NodeIndex) -> &Node {
        &self[self[index].primary.unwrap_or(index)]
    }

    pub fn node_count(&self) -> usize {
        self.indexes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().flatten()
    }

    /// Returns the index of every node but this one.
    pub(super) fn list_peers(&self) -> Vec<NodeIndex> {
        self.iter().skip(1).map(|node| node.index).collect()
    }

    pub fn find_node(&self, id: &NodeId) -> Option<NodeIndex> {
        self.indexes.get(id).copied()
    }

    #[inline]
    pub fn owns_slot(&self, slot: Slot) -> bool {
        self.myself().slots.contains(slot)
    }

    #[inline]
    pub fn get_slot_owner(&self, slot: Slot) -> Option<&Node> {
        Some(&self[self.get_owner_index(slot)?])
    }

    #[inline]
    pub(super) fn get_owner_index(&self, slot: Slot) -> Option<NodeIndex> {
        self.owners[usize::from(slot)]
    }

    #[inline]
    pub fn get_migration_target(&self, slot: Slot) -> Option<&Node> {
        Some(&self[*self.migrating.get(&slot)?])
    }

    #[inline]
    pub fn get_import_source(&self, slot: Slot) -> Option<&Node> {
        Some(&self[*self.importing.get(&slot)?])
    }

    /// No node in the table may have the ID of `node`.
    pub(super) fn insert_node(&mut self, mut node: Node) -> NodeIndex {
        let position = self.nodes.iter().position(Option::is_none).unwrap_or_else(|| {
            self.nodes.push(None);
            self.nodes.len() - 1
        });
        let index = NodeIndex(position as u32);
        node.index = index;
        let previous = self.indexes.insert(node.id, index);
        assert!(previous.is_none(), "node {} is already in the table", node.id);
        self.nodes[position] = Some(node);
        index
    }

    /// Removes a node other than this one, and every reference to it.
    pub(super) fn remove_node(&mut self, index: NodeIndex) {
        self.unassign_all_slots(index);
        self.set_primary(index, None);
        self.migrating.retain(|_, target| *target != index);
        self.importing.retain(|_, source| *source != index);
        let removed = self.nodes[index.0 as usize].take().expect("the node is in the table");
        self.indexes.remove(&removed.id);
        for node in self.nodes.iter_mut().flatten() {
            node.failure_reports.retain(|(reporter, _)| *reporter != index);
            node.primary.take_if(|primary| *primary == index);
        }
    }

    /// No node in the table may have `id`.
    pub(super) fn rename_node(&mut self, index: NodeIndex, id: NodeId) {
        let old_id = std::mem::replace(&mut self[index].id, id);
        self.indexes.remove(&old_id);
        self.indexes.insert(id, index);
    }

    pub(super) fn set_slot_owner(&mut self, slot: Slot, owner: Option<NodeIndex>) {
        if let Some(previous) = std::mem::replace(&mut self.owners[usize::from(slot)], owner) {
            let node = &mut self[previous];
            node.slots.remove(slot);
            node.slot_count -= 1;
        }
        let Some(owner) = owner else { return };
        let node = &mut self[owner];
        node.slots.insert(slot);
        node.slot_count += 1;
        // A new primary attracts a spare replica, if this is a cluster that uses replicas.
        if node.slot_count == 1 && self.iter().any(|node| !node.replicas.is_empty()) {
            self[owner].flags |= NodeFlags::MIGRATE_TO;
        }
    }

    pub(super) fn unassign_all_slots(&mut self, index: NodeIndex) {
        for slot in self[index].slots.clone().iter() {
            self.set_slot_owner(slot, None);
        }
    }

    /// Records whom `replica` replicates. It does not change the role flags.
    pub(super) fn set_primary(&mut self, replica: NodeIndex, primary: Option<NodeIndex>) {
        if let Some(previous) = std::mem::replace(&mut self[replica].primary, primary) {
            let node = &mut self[previous];
            node.replicas.retain(|index| *index != replica);
            if node.replicas.is_empty() {
                node.flags -= NodeFlags::MIGRATE_TO;
            }
        }
        if let Some(primary) = primary {
            self[primary].replicas.push(replica);
            self[primary].flags |= NodeFlags::MIGRATE_TO;
        }
    }
}

impl Index<NodeIndex> for Topology {
    type Output = Node;

    #[inline]
    fn index(&self, index: NodeIndex) -> &Node {
        self.nodes[index.0 as usize].as_ref().expect("the node is in the table")
    }
}

impl IndexMut<NodeIndex> for Topology {
    #[inline]
    fn index_mut(&mut self, index: NodeIndex) -> &mut Node {
        self.nodes[index.0 as usize].as_mut().expect("the node is in the table")
    }
}
