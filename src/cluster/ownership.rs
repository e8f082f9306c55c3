//! Who owns each slot. Every claim carries its node's config epoch, and the higher epoch wins.

use std::collections::BTreeSet;

use super::Cluster;
use super::election::Election;
use super::message::{Body, Header};
use super::node::{LinkId, NEVER, Node, NodeFlags, NodeId, NodeIndex};
use super::slot_set::{Slot, SlotSet};

impl Cluster {
    /// Reconciles the slots in a heartbeat with this node's view, in both directions.
    pub(super) fn compare_claims(&mut self, link: LinkId, sender: NodeIndex, header: &Header) {
        let node = &self.topology[sender];
        let is_primary = node.is_primary();
        let shard_primary = self.topology.get_shard_primary(sender);
        if shard_primary.slots != header.slots || is_primary && node.has_unclaimed_slots {
            if is_primary {
                self.apply_claims(sender, header.config_epoch, &header.slots);
            }
            for owner in self.find_newer_owners(header) {
                let Node { id, config_epoch, ref slots, .. } = self.topology[owner];
                // An owner's own header outdates an UPDATE about it.
                if owner != sender {
                    let slots =
                        slots.iter().filter(|slot| !self.unclaimed.contains(*slot)).collect();
                    let packet =
                        self.create_packet(Body::Update { owner: id, config_epoch, slots });
                    self.send_on_link(link, packet);
                }
            }
        }
        let myself = self.topology.myself();
        // Of two primaries with one config epoch, the one with the lesser ID takes a new one.
        if is_primary
            && myself.is_primary()
            && myself.config_epoch == header.config_epoch
            && myself.id < header.sender
        {
            self.take_new_epoch();
            log::debug!(
                "Config epoch collision with {}: now {}",
                header.sender,
                self.current_epoch
            );
        }
    }

    /// Returns the nodes that own a slot of `header` with a higher config epoch.
    pub(super) fn find_newer_owners(&self, header: &Header) -> BTreeSet<NodeIndex> {
        let owners = header.slots.iter().filter_map(|slot| self.get_claimant(slot));
        let newer_owners = owners.filter(|owner| owner.config_epoch > header.config_epoch);
        newer_owners.map(|owner| owner.index).collect()
    }

    /// Returns the slot's owner, unless that has stopped claiming it.
    fn get_claimant(&self, slot: Slot) -> Option<&Node> {
        let owner = self.topology.get_slot_owner(slot)?;
        (owner.is_myself() || !self.unclaimed.contains(slot)).then_some(owner)
    }

    pub(super) fn assign_slot(&mut self, slot: Slot, owner: Option<NodeIndex>) {
        self.topology.set_slot_owner(slot, owner);
        self.unclaimed.remove(slot);
    }

    pub(super) fn handle_update(&mut self, owner: &NodeId, config_epoch: u64, slots: &SlotSet) {
        if let Some(owner) = self.topology.find_node(owner)
            && owner != NodeIndex::MYSELF
            && self.topology[owner].config_epoch < config_epoch
        {
            self.apply_update(owner, config_epoch, slots);
        }
    }

    /// Applies a third party's report that `owner` is a primary with `slots`.
    pub(super) fn apply_update(&mut self, owner: NodeIndex, config_epoch: u64, slots: &SlotSet) {
        if self.topology[owner].config_epoch > config_epoch {
            return;
        }
        self.mark_as_primary(owner);
        self.topology[owner].config_epoch = config_epoch;
        self.mark_changed();
        self.apply_claims(owner, config_epoch, slots);
    }

    fn apply_claims(&mut self, claimant: NodeIndex, config_epoch: u64, slots: &SlotSet) {
        // A heartbeat from before the claimant's last change of epoch must withdraw nothing.
        if config_epoch >= self.topology[claimant].config_epoch {
            self.mark_unclaimed_slots(claimant, slots);
        }
        let shard_primary = self.topology.get_shard_primary(NodeIndex::MYSELF).index;
        let mut claimed_count = 0;
        let mut lost_slots = Vec::new();
        for slot in slots.iter() {
            claimed_count += 1;
            let owner = self.topology.get_owner_index(slot);
            // Only the operator ends an import.
            if owner == Some(claimant)
                || self.topology.importing.contains_key(&slot)
                || self.get_claimant(slot).is_some_and(|owner| owner.config_epoch >= config_epoch)
            {
                continue;
            }
            if owner == Some(shard_primary) {
                lost_slots.push(slot);
            }
            self.assign_slot(slot, Some(claimant));
            self.mark_changed();
        }
        if lost_slots.is_empty() {
            return;
        }
        let is_failover = lost_slots.len() == claimed_count
            || self.topology[claimant].shard_id == self.topology.myself().shard_id;
        if self.topology[shard_primary].slot_count == 0
            && (is_failover || self.options.allows_replica_migration)
        {
            log::info!(
                "Configuration change detected. Reconfiguring myself as a replica of {}",
                self.topology[claimant]
            );
            self.effects.was_failed_over |= is_failover
                && shard_primary == NodeIndex::MYSELF
                && !self.is_paused_for_manual_failover();
            self.follow_primary(claimant);
        } else if shard_primary == NodeIndex::MYSELF {
            self.effects.lost_slots.extend(lost_slots);
        }
    }

    /// A slot that its owner no longer claims stays assigned, so that clients get a redirect and
    /// not an error, but any other claim to it wins.
    fn mark_unclaimed_slots(&mut self, owner: NodeIndex, claimed_slots: &SlotSet) {
        let node = &mut self.topology[owner];
        let mut has_unclaimed_slots = false;
        for slot in node.slots.iter() {
            if claimed_slots.contains(slot) {
                self.unclaimed.remove(slot);
            } else {
                self.unclaimed.insert(slot);
                has_unclaimed_slots = true;
            }
        }
        node.has_unclaimed_slots = has_unclaimed_slots;
    }

    /// Makes this node, which must have no slots, a replica of `primary`.
    pub(super) fn follow_primary(&mut self, primary: NodeIndex) {
        let shard_id = self.topology[primary].shard_id;
        let myself = self.topology.myself_mut();
        if myself.shard_id != shard_id {
            self.replica_data = super::ReplicaData::Foreign;
        } else if myself.is_primary() {
            self.replica_data = super::ReplicaData::SyncedAt(NEVER);
        }
        myself.shard_id = shard_id;
        myself.flags =
            (myself.flags - NodeFlags::PRIMARY - NodeFlags::MIGRATE_TO) | NodeFlags::REPLICA;
        self.topology.set_primary(NodeIndex::MYSELF, Some(primary));
        self.topology.migrating.clear();
        self.topology.importing.clear();
        self.effects.lost_slots.clear();
        self.manual_failover = None;
        self.election = Election::default();
        self.mark_claim_changed();
        self.announce_to(self.topology.list_peers());
    }

    /// A replica whose primary has become a replica follows that node's primary.
    pub(super) fn shorten_replication_chain(&mut self) {
        if let Some(primary) = self.topology.get_my_primary()
            && let Some(index) = primary.primary
            && self.topology[index].is_primary()
        {
            log::info!("Node {primary} is now a replica. Following {}", self.topology[index]);
            self.follow_primary(index);
        }
    }

    pub(super) fn increment_current_epoch(&mut self) {
        self.current_epoch = self.get_max_epoch().saturating_add(1);
        self.mark_claim_changed();
    }

    fn take_new_epoch(&mut self) {
        self.increment_current_epoch();
        self.topology.myself_mut().config_epoch = self.current_epoch;
    }

    pub(super) fn get_max_epoch(&self) -> u64 {
        self.topology.iter().map(|node| node.config_epoch).fold(self.current_epoch, u64::max)
    }

    /// Takes a new config epoch without an election, unless this node already has the highest.
    /// Returns whether it did.
    pub fn bump_epoch(&mut self) -> bool {
        let config_epoch = self.topology.myself().config_epoch;
        let is_shared = self.topology.iter().any(|node| {
            !node.is_myself() && node.is_primary() && node.config_epoch == config_epoch
        });
        if config_epoch != 0 && config_epoch == self.get_max_epoch() && !is_shared {
            return false;
        }
        self.take_new_epoch();
        log::info!("New configEpoch set to {}", self.current_epoch);
        true
    }
}
