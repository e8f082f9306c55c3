//! The changes that an operator makes with CLUSTER's subcommands. An error is the command's reply.

use std::net::IpAddr;

use super::Cluster;
use super::election::Election;
use super::gossip::BLACKLIST_TTL_MS;
use super::node::{NodeFlags, NodeId, NodeIndex, Ports, format_ip};
use super::slot_set::{Slot, SlotSet};

impl Cluster {
    /// The node's answer replaces `port` with its real client ports.
    pub fn meet(&mut self, ip: IpAddr, port: u16, bus_port: u16) {
        let ports = Ports { tcp: port, tls: port, bus: bus_port };
        self.begin_handshake(format_ip(ip), ports, NodeFlags::MEET);
    }

    pub fn is_blacklisted(&self, id: &NodeId) -> bool {
        self.blacklist.contains_key(id)
    }

    pub fn forget_node(&mut self, index: NodeIndex) -> Result<(), &'static str> {
        if index == NodeIndex::MYSELF {
            return Err("ERR I tried hard but I can't forget myself...");
        }
        if self.topology.myself().primary == Some(index) {
            return Err("ERR Can't forget my master!");
        }
        self.blacklist_node(index, BLACKLIST_TTL_MS);
        Ok(())
    }

    pub fn replicate(&mut self, primary: NodeIndex, has_keys: bool) -> Result<(), &'static str> {
        let myself = self.topology.myself();
        if primary == NodeIndex::MYSELF {
            return Err("ERR Can't replicate myself");
        }
        if !self.topology[primary].is_primary() {
            return Err("ERR I can only replicate a master, not a replica.");
        }
        if myself.slot_count > 0 || myself.is_primary() && has_keys {
            return Err("ERR To set a master the node must be empty and without assigned slots.");
        }
        if myself.primary != Some(primary) {
            self.follow_primary(primary);
        }
        Ok(())
    }

    pub fn set_config_epoch(&mut self, epoch: u64) -> Result<(), &'static str> {
        if self.topology.node_count() > 1 {
            return Err(
                "ERR The user can assign a config epoch only when the node does not know any other node.",
            );
        }
        if self.topology.myself().config_epoch != 0 {
            return Err("ERR Node config epoch is already non-zero");
        }
        self.topology.myself_mut().config_epoch = epoch;
        self.current_epoch = self.current_epoch.max(epoch);
        self.mark_claim_changed();
        Ok(())
    }

    /// Becomes a primary that knows no node and no slot. With `is_hard`, it is also a new node.
    pub fn reset(&mut self, is_hard: bool) {
        self.mark_as_primary(NodeIndex::MYSELF);
        for index in self.topology.list_peers() {
            self.remove_node(index);
        }
        self.topology.unassign_all_slots(NodeIndex::MYSELF);
        self.topology.migrating.clear();
        self.topology.importing.clear();
        self.blacklist.clear();
        self.manual_failover = None;
        self.election = Election::Idle;
        // Nodes that still know this one must not take it for a member of its old shard.
        self.topology.myself_mut().shard_id = NodeId::generate(&mut self.rng);
        if is_hard {
            self.current_epoch = 0;
            self.last_vote_epoch = 0;
            self.topology.myself_mut().config_epoch = 0;
            let id = NodeId::generate(&mut self.rng);
            self.topology.rename_node(NodeIndex::MYSELF, id);
            log::info!("Node hard reset, now I'm {id}");
        }
        self.mark_claim_changed();
    }

    /// Assigns `slots` to this node, which must be a primary.
    pub fn add_slots(&mut self, slots: &SlotSet) {
        for slot in slots.iter() {
            self.topology.importing.remove(&slot);
            self.assign_slot(slot, Some(NodeIndex::MYSELF));
        }
        self.mark_claim_changed();
    }

    /// Leaves `slots` without an owner in this node's view.
    pub fn delete_slots(&mut self, slots: &SlotSet) {
        for slot in slots.iter() {
            self.topology.importing.remove(&slot);
            self.assign_slot(slot, None);
        }
        self.mark_changed();
    }

    pub fn set_migrating(&mut self, slot: Slot, target: NodeIndex) {
        self.topology.migrating.insert(slot, target);
        self.mark_changed();
    }

    pub fn set_importing(&mut self, slot: Slot, source: NodeIndex) {
        self.topology.importing.insert(slot, source);
        self.mark_changed();
    }

    pub fn set_stable(&mut self, slot: Slot) {
        self.topology.migrating.remove(&slot);
        self.topology.importing.remove(&slot);
        self.mark_changed();
    }

    /// CLUSTER SETSLOT NODE, on a primary. `has_keys` says whether the slot has keys here.
    pub fn set_slot_node(&mut self, slot: Slot, owner: NodeIndex, has_keys: bool) {
        let was_mine = self.topology.owns_slot(slot);
        if !has_keys {
            self.topology.migrating.remove(&slot);
        }
        self.assign_slot(slot, Some(owner));
        self.mark_changed();
        if owner == NodeIndex::MYSELF {
            self.mark_claim_changed();
            // The new epoch makes the other nodes prefer this claim to the source's.
            if self.topology.importing.remove(&slot).is_some() {
                self.bump_epoch();
                self.announce_to(self.topology.list_peers());
            }
        } else if was_mine
            && self.topology.myself().slot_count == 0
            && self.options.allows_replica_migration
        {
            log::info!("The last slot has moved. Following {}", self.topology[owner]);
            self.follow_primary(owner);
        }
    }
}
