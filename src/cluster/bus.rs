//! The set of links: opening and closing them, framing their input and queueing their output.

use std::io::IoSlice;
use std::net::IpAddr;
use std::rc::Rc;

use super::Cluster;
use super::codec::{
    DecodeError, HEADER_LEN, MAX_CONTROL_MESSAGE_LEN, decode_message, decode_prefix,
    encode_message, get_type_number,
};
use super::link::{BusRequest, Direction, Link, Packet};
use super::message::{
    Body, Header, HeartbeatKind, MESSAGE_TYPE_NAMES, Message, MessageFlags, WireAddress,
};
use super::node::{LinkId, NEVER, NodeFlags, NodeIndex};

#[derive(Default)]
pub struct BusStats {
    /// Indexed by the message's type number.
    pub sent_counts: [u64; MESSAGE_TYPE_NAMES.len()],
    pub received_counts: [u64; MESSAGE_TYPE_NAMES.len()],
    /// Links closed at `cluster-link-sendbuf-limit`.
    pub overflow_count: u64,
}

/// A message that another node has published, for this node's subscribers.
pub struct Publication {
    pub is_shard: bool,
    pub channel: Vec<u8>,
    pub payload: Vec<u8>,
}

impl Cluster {
    pub fn pop_bus_request(&mut self) -> Option<BusRequest> {
        let request = self.requests.pop_front()?;
        if let BusRequest::Write(id) = request
            && let Some(link) = self.links.get_mut(&id)
        {
            link.is_write_requested = false;
        }
        Some(request)
    }

    pub fn accept_link(&mut self, remote_ip: IpAddr, local_ip: IpAddr) -> LinkId {
        self.insert_link(Direction::Inbound { remote_ip, local_ip }, None)
    }

    fn insert_link(&mut self, direction: Direction, node: Option<NodeIndex>) -> LinkId {
        self.created_link_count += 1;
        let id = LinkId(self.created_link_count);
        self.links.insert(id, Link::new(direction, node, self.now_ms));
        id
    }

    pub(super) fn open_link(&mut self, index: NodeIndex) {
        let link = self.insert_link(Direction::Outbound { is_connected: false }, Some(index));
        let node = &mut self.topology[index];
        node.outbound_link = Some(link);
        // A node that never accepts the connection must time out like one that never answers.
        if node.ping_sent_ms == NEVER {
            node.ping_sent_ms = self.now_ms;
        }
        let (host, port) = (node.ip.clone(), node.ports.bus);
        self.requests.push_back(BusRequest::Connect { link, host, port });
    }

    pub fn handle_link_connected(&mut self, id: LinkId) {
        let Some(link) = self.links.get_mut(&id) else { return };
        link.direction = Direction::Outbound { is_connected: true };
        let index = link.node.expect("an outbound link has a node");
        let is_meeting = self.topology[index].flags.contains(NodeFlags::MEET);
        self.send_heartbeat(
            index,
            if is_meeting { HeartbeatKind::Meet } else { HeartbeatKind::Ping },
        );
    }

    /// Discards the link's buffers, and asks the event loop to close its socket.
    pub fn close_link(&mut self, id: LinkId) {
        let Some(link) = self.links.remove(&id) else { return };
        if let Some(index) = link.node {
            let node = &mut self.topology[index];
            node.outbound_link.take_if(|link| *link == id);
            node.inbound_link.take_if(|link| *link == id);
        }
        self.requests.push_back(BusRequest::Close(id));
    }

    pub fn close_outbound_link(&mut self, index: NodeIndex) {
        if let Some(link) = self.topology[index].outbound_link {
            self.close_link(link);
        }
    }

    pub fn close_inbound_link(&mut self, index: NodeIndex) {
        if let Some(link) = self.topology[index].inbound_link {
            self.close_link(link);
        }
    }

    /// Returns every link of a known node, with that node and the link's Unix creation time.
    pub fn iter_node_links(&self) -> impl Iterator<Item = (NodeIndex, &Link, i64)> {
        self.links
            .values()
            .filter_map(|link| Some((link.node?, link, self.to_unix_ms(link.created_ms))))
    }

    pub fn link_count(&self) -> usize {
        self.links.len()
    }

    pub fn get_link_memory_usage(&self) -> usize {
        self.links.values().map(Link::get_memory_usage).sum()
    }

    pub(super) fn is_connected_to(&self, index: NodeIndex) -> bool {
        self.topology[index].outbound_link.is_some_and(|id| self.links[&id].is_connected())
    }

    /// Handles the bytes that have arrived on link `id`. A malformed message closes that link.
    pub fn receive_bytes(&mut self, id: LinkId, bytes: &[u8]) {
        let Some(link) = self.links.get_mut(&id) else { return };
        link.received_ms = self.now_ms;
        // A long published message must not make its sender look dead while it arrives.
        if let Some(index) = link.node {
            self.topology[index].data_received_ms = self.now_ms;
        }
        let mut input = std::mem::take(&mut link.input);
        input.extend_from_slice(bytes);
        match self.receive_messages(id, &input) {
            Ok(consumed_len) => {
                if let Some(link) = self.links.get_mut(&id) {
                    link.input =
                        if consumed_len == 0 { input } else { input[consumed_len..].into() };
                }
            }
            Err(cause) => {
                // Anyone can connect, so only a member's error is worth a warning.
                match self.links.get(&id).and_then(|link| link.node) {
                    Some(index) => {
                        log::warn!("Closing a bus link with {}: {cause}", self.topology[index]);
                    }
                    None => log::debug!("Closing a bus link with an unknown peer: {cause}"),
                }
                self.close_link(id);
            }
        }
    }

    /// Handles the complete messages in `input`, and returns their total length.
    fn receive_messages(&mut self, id: LinkId, input: &[u8]) -> Result<usize, DecodeError> {
        let mut consumed_len = 0;
        while self.links.contains_key(&id)
            && let Some(prefix) = decode_prefix(&input[consumed_len..])?
        {
            if prefix.len > MAX_CONTROL_MESSAGE_LEN {
                if self.topology.find_node(&prefix.sender).is_none() {
                    return Err("a message from an unknown node is over the limit of 2 MB");
                }
                if prefix.len > HEADER_LEN + 8 + self.options.max_published_len {
                    return Err("a published message is over twice proto-max-bulk-len");
                }
            }
            let Some(bytes) = input[consumed_len..].get(..prefix.len) else { break };
            let message = decode_message(bytes)?;
            consumed_len += prefix.len;
            if let Some(count) = self.stats.received_counts.get_mut(usize::from(prefix.type_number))
            {
                *count += 1;
            }
            if self.dropped_message_type != Some(prefix.type_number) {
                self.handle_message(id, message);
            }
        }
        Ok(consumed_len)
    }

    /// Returns the output of link `id` that may be sent now.
    pub fn get_link_output(&self, id: LinkId) -> impl Iterator<Item = IoSlice<'_>> {
        self.links.get(&id).into_iter().flat_map(|link| link.get_output(self.versions.saved))
    }

    pub fn consume_link_output(&mut self, id: LinkId, len: usize) {
        if let Some(link) = self.links.get_mut(&id) {
            link.consume_output(len);
        }
    }

    pub(super) fn request_write(&mut self, id: LinkId) {
        if let Some(link) = self.links.get_mut(&id)
            && link.is_connected()
            && !std::mem::replace(&mut link.is_write_requested, true)
        {
            self.requests.push_back(BusRequest::Write(id));
        }
    }

    /// Encodes a message. Its header states this node's claims, so it waits for them to be saved.
    pub(super) fn create_packet(&self, body: Body<'_>) -> Packet {
        let myself = self.topology.myself();
        let shard_primary = self.topology.get_shard_primary(NodeIndex::MYSELF);
        let mut flags = MessageFlags::SUPPORTS_EXTENSIONS;
        flags.set(MessageFlags::PAUSED, self.is_paused_for_manual_failover());
        flags.set(MessageFlags::FORCE_VOTE, body == Body::VoteRequest && self.may_force_election());
        let header = Header {
            sender: myself.id,
            address: WireAddress::new(
                &self.options.announced_ip,
                myself.ports,
                self.options.is_bus_tls,
            ),
            node_flags: myself.flags,
            flags,
            current_epoch: self.current_epoch,
            config_epoch: shard_primary.config_epoch,
            slots: shard_primary.slots.clone(),
            primary: self.topology.get_my_primary().map(|primary| primary.id),
            replication_offset: myself.replication_offset,
            is_cluster_up: self.is_up(),
        };
        Packet {
            type_number: get_type_number(&body),
            bytes: Rc::new(encode_message(&Message { header, body })),
            required_version: self.versions.claimed,
        }
    }

    pub(super) fn send_on_link(&mut self, id: LinkId, packet: Packet) {
        let Some(link) = self.links.get_mut(&id) else { return };
        self.stats.sent_counts[usize::from(packet.type_number)] += 1;
        link.push_packet(packet);
        self.request_write(id);
    }

    /// Drops the packet if there is no link to the node. The protocol tolerates that.
    pub(super) fn send_to_node(&mut self, index: NodeIndex, packet: Packet) {
        if let Some(link) = self.topology[index].outbound_link {
            self.send_on_link(link, packet);
        }
    }

    pub(super) fn broadcast(&mut self, body: Body<'_>) {
        self.send_to_nodes(self.topology.list_peers(), body);
    }

    fn send_to_nodes(&mut self, indexes: Vec<NodeIndex>, body: Body<'_>) {
        if indexes.is_empty() {
            return;
        }
        let packet = self.create_packet(body);
        for index in indexes {
            if !self.topology[index].is_in_handshake() {
                self.send_to_node(index, packet.clone());
            }
        }
    }

    /// Forwards a published message to every node or, with `is_shard`, to this node's shard.
    pub fn publish(&mut self, is_shard: bool, channel: &[u8], payload: &[u8]) {
        let len = channel.len() + payload.len();
        if len > self.options.max_published_len {
            log::warn!("A published message of {len} bytes is too long for the cluster bus");
            return;
        }
        let indexes = if is_shard { self.list_shard_peers() } else { self.topology.list_peers() };
        self.send_to_nodes(indexes, Body::Publish { is_shard, channel, payload });
    }

    pub(super) fn list_shard_peers(&self) -> Vec<NodeIndex> {
        let primary = self.topology.get_shard_primary(NodeIndex::MYSELF);
        let members = primary.replicas.iter().copied().chain([primary.index]);
        members.filter(|index| *index != NodeIndex::MYSELF).collect()
    }
}
