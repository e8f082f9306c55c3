//! PING, PONG and MEET: the handshake, and what a node says about its own address and role.

use super::Cluster;
use super::link::Direction;
use super::message::{Body, Header, Heartbeat, HeartbeatKind, MessageFlags};
use super::node::{LinkId, NEVER, NodeFlags, NodeId, NodeIndex, Ports, format_ip};

impl Cluster {
    /// Sends a heartbeat on the outbound link to the node, if there is one.
    pub(super) fn send_heartbeat(&mut self, index: NodeIndex, kind: HeartbeatKind) {
        let node = &mut self.topology[index];
        let Some(link) = node.outbound_link else { return };
        if kind != HeartbeatKind::Pong && node.ping_sent_ms == NEVER {
            node.ping_sent_ms = self.now_ms;
        }
        let with_extensions = node.flags.contains(NodeFlags::SUPPORTS_EXTENSIONS);
        self.send_heartbeat_on_link(link, kind, with_extensions);
    }

    /// Redis 6 discards a message that has extensions, so they go only to nodes that support them.
    fn send_heartbeat_on_link(&mut self, link: LinkId, kind: HeartbeatKind, with_extensions: bool) {
        let gossip = self.create_gossip(self.links[&link].node);
        let extensions = if with_extensions { self.create_extensions() } else { Vec::new() };
        let packet = self.create_packet(Body::Heartbeat(Heartbeat { kind, gossip, extensions }));
        self.send_on_link(link, packet);
    }

    /// Tells `indexes` of a change in this node's header without waiting for their next pings.
    pub(super) fn announce_to(&mut self, indexes: Vec<NodeIndex>) {
        for index in indexes {
            if !self.topology[index].is_in_handshake() {
                self.send_heartbeat(index, HeartbeatKind::Pong);
            }
        }
    }

    pub(super) fn handle_heartbeat(
        &mut self,
        link: LinkId,
        sender: Option<NodeIndex>,
        header: &Header,
        heartbeat: &Heartbeat,
    ) {
        let kind = heartbeat.kind;
        let sender = match self.links[&link].direction {
            Direction::Outbound { .. } => self.verify_responder(link, header),
            Direction::Inbound { remote_ip, local_ip } => {
                let ip = match header.address.ip.as_str() {
                    "" => format_ip(remote_ip),
                    announced_ip => announced_ip.into(),
                };
                let ports = header.address.get_ports(self.options.is_bus_tls);
                if kind == HeartbeatKind::Meet || self.topology.myself().ip.is_empty() {
                    self.learn_my_ip(format_ip(local_ip));
                }
                match sender {
                    Some(sender) if kind != HeartbeatKind::Pong => {
                        self.update_address(sender, ip, ports);
                    }
                    None if kind == HeartbeatKind::Meet => {
                        self.begin_handshake(ip, ports, NodeFlags::empty());
                        self.handle_gossip(None, &heartbeat.gossip);
                    }
                    _ => {}
                }
                sender
            }
        };
        if let Some(sender) = sender {
            if kind == HeartbeatKind::Pong && self.topology[sender].outbound_link == Some(link) {
                self.record_pong(sender);
            }
            let forbids_failover = header.node_flags.contains(NodeFlags::NO_FAILOVER);
            self.topology[sender].flags.set(NodeFlags::NO_FAILOVER, forbids_failover);
            if self.update_role(sender, header) {
                self.compare_claims(link, sender, header);
            }
            self.handle_gossip(Some(sender), &heartbeat.gossip);
            self.handle_extensions(sender, &heartbeat.extensions);
        }
        // The pong comes last, so that a stale primary gets its UPDATE before it regains a majority.
        if kind != HeartbeatKind::Pong && self.links.contains_key(&link) {
            let with_extensions = header.flags.contains(MessageFlags::SUPPORTS_EXTENSIONS);
            self.send_heartbeat_on_link(link, HeartbeatKind::Pong, with_extensions);
        }
    }

    /// A node's own address is the one at which its peers reach it.
    fn learn_my_ip(&mut self, ip: String) {
        if self.options.announced_ip.is_empty() && self.topology.myself().ip != ip {
            log::info!("IP address for this node updated to {ip}");
            self.topology.myself_mut().ip = ip;
            self.mark_changed();
        }
    }

    /// Adds a node with a placeholder ID, which its first pong replaces.
    pub(super) fn begin_handshake(&mut self, ip: String, ports: Ports, flags: NodeFlags) {
        let is_in_progress = self
            .topology
            .iter()
            .any(|node| node.is_in_handshake() && node.ip == ip && node.ports.bus == ports.bus);
        if !is_in_progress {
            let id = NodeId::generate(&mut self.rng);
            self.add_node(id, flags | NodeFlags::HANDSHAKE, ip, ports);
        }
    }

    /// Checks who has answered on an outbound link, and completes a handshake. Returns the sender,
    /// unless the link has been closed.
    fn verify_responder(&mut self, link: LinkId, header: &Header) -> Option<NodeIndex> {
        let index = self.links[&link].node.expect("an outbound link has a node");
        let node = &mut self.topology[index];
        if !node.is_in_handshake() {
            if node.id == header.sender {
                return Some(index);
            }
            log::warn!("Node {node} has lost its address: {} answers there", header.sender);
            node.flags |= NodeFlags::NO_ADDRESS;
            node.ip.clear();
            node.ports = Ports::default();
            self.close_link(link);
            self.mark_changed();
            return None;
        }
        let ip = if header.address.ip.is_empty() { &node.ip } else { &header.address.ip }.clone();
        let ports = header.address.get_ports(self.options.is_bus_tls);
        if let Some(known) = self.topology.find_node(&header.sender) {
            self.remove_node(index);
            if known != NodeIndex::MYSELF && known != index {
                self.update_address(known, ip, ports);
            }
            return None;
        }
        self.topology.rename_node(index, header.sender);
        let node = &mut self.topology[index];
        node.flags = header.node_flags & (NodeFlags::PRIMARY | NodeFlags::REPLICA);
        // The address that was dialed stays until the node's own ping announces another.
        node.ports = Ports { bus: node.ports.bus, ..ports };
        log::debug!("Handshake with node {node} completed");
        self.record_header(index, header);
        self.mark_urgent_change();
        Some(index)
    }

    pub(super) fn update_address(&mut self, index: NodeIndex, ip: String, ports: Ports) {
        let node = &mut self.topology[index];
        if node.ip == ip && node.ports == ports {
            return;
        }
        let port = ports.get_client_port(self.options.is_bus_tls);
        log::info!("Address updated for node {node}, now {ip}:{port}");
        node.ip = ip;
        node.ports = ports;
        node.flags -= NodeFlags::NO_ADDRESS;
        self.close_outbound_link(index);
        self.mark_changed();
    }

    /// Applies the role in `header`. Returns false if a newer message has overtaken this one, which
    /// can happen since the sender has two links.
    fn update_role(&mut self, sender: NodeIndex, header: &Header) -> bool {
        let Some(primary_id) = &header.primary else {
            self.mark_as_primary(sender);
            return true;
        };
        let primary = self.topology.find_node(primary_id).filter(|primary| *primary != sender);
        let node = &self.topology[sender];
        if !node.is_replica() {
            let successor = primary.filter(|primary| {
                *primary != NodeIndex::MYSELF && self.topology[*primary].shard_id == node.shard_id
            });
            let is_in_my_shard = primary == Some(NodeIndex::MYSELF);
            let is_stale = node.slot_count > 0 && node.config_epoch > header.config_epoch;
            if is_stale && (successor.is_some() || is_in_my_shard) {
                return false;
            }
            match successor {
                Some(successor) if node.slot_count > 0 => {
                    log::info!("Node {node} was failed over to {}", self.topology[successor]);
                    // A replica's view of its primary is trusted only for the slots that it gave up.
                    let given_up = node.slots.iter().filter(|slot| header.slots.contains(*slot));
                    let slots = given_up.chain(self.topology[successor].slots.iter()).collect();
                    self.apply_update(successor, header.config_epoch, &slots);
                }
                _ => log::debug!("Node {node} is now a replica"),
            }
            self.topology.unassign_all_slots(sender);
            let flags = &mut self.topology[sender].flags;
            *flags = (*flags - NodeFlags::PRIMARY - NodeFlags::MIGRATE_TO) | NodeFlags::REPLICA;
            self.mark_changed();
        }
        if let Some(primary) = primary
            && self.topology[sender].primary != Some(primary)
        {
            self.topology.set_primary(sender, Some(primary));
            self.topology[sender].shard_id = self.topology[primary].shard_id;
            self.mark_changed();
        }
        true
    }

    pub(super) fn mark_as_primary(&mut self, index: NodeIndex) {
        if self.topology[index].is_primary() {
            return;
        }
        let had_primary = self.topology[index].primary.is_some();
        self.topology.set_primary(index, None);
        let flags = &mut self.topology[index].flags;
        *flags = (*flags - NodeFlags::REPLICA) | NodeFlags::PRIMARY;
        if had_primary && index != NodeIndex::MYSELF {
            *flags |= NodeFlags::MIGRATE_TO;
        }
        self.mark_changed();
    }
}
