//! Identifies a message's sender, and passes the message to the part of the protocol that it is for.

use super::Cluster;
use super::bus::Publication;
use super::message::{Body, Header, Message, MessageFlags};
use super::node::{LinkId, NodeFlags, NodeIndex};

impl Cluster {
    pub(super) fn handle_message(&mut self, link: LinkId, Message { header, body }: Message<'_>) {
        let sender = self.identify_sender(link, &header);
        if let Some(sender) = sender {
            self.record_header(sender, &header);
        }
        // An unknown node gets an answer to its ping, and can introduce itself with MEET.
        match (body, sender) {
            (Body::Heartbeat(heartbeat), _) => {
                self.handle_heartbeat(link, sender, &header, &heartbeat);
            }
            (_, None) | (Body::Other { .. }, _) => {}
            (Body::Fail(id), Some(sender)) => self.handle_fail_message(sender, &id),
            (Body::Publish { is_shard, channel, payload }, Some(_)) => {
                let (channel, payload) = (channel.into(), payload.into());
                self.publications.push(Publication { is_shard, channel, payload });
            }
            (Body::VoteRequest, Some(sender)) => self.handle_vote_request(sender, &header),
            (Body::Vote, Some(sender)) => self.handle_vote(sender, header.current_epoch),
            (Body::Update { owner, config_epoch, slots }, Some(_)) => {
                self.handle_update(&owner, config_epoch, &slots);
            }
            (Body::ManualFailoverStart, Some(sender)) => self.handle_manual_failover_start(sender),
        }
    }

    /// Returns the sender if it is a known peer, and associates a new inbound link with it.
    fn identify_sender(&mut self, link: LinkId, header: &Header) -> Option<NodeIndex> {
        let sender = self.topology.find_node(&header.sender)?;
        if sender == NodeIndex::MYSELF || self.topology[sender].is_in_handshake() {
            return None;
        }
        if self.links[&link].node.is_none() {
            // The peer has reconnected, so its previous link is dead even if it looks open.
            self.close_inbound_link(sender);
            self.links.get_mut(&link)?.node = Some(sender);
            self.topology[sender].inbound_link = Some(link);
        }
        Some(sender)
    }

    pub(super) fn record_header(&mut self, sender: NodeIndex, header: &Header) {
        if header.current_epoch > self.current_epoch {
            self.current_epoch = header.current_epoch;
            self.mark_changed();
        }
        // A replica's header has its primary's epoch, which must not strengthen its own old claims.
        if header.primary.is_none() && header.config_epoch > self.topology[sender].config_epoch {
            self.topology[sender].config_epoch = header.config_epoch;
            self.mark_changed();
        }
        let node = &mut self.topology[sender];
        node.data_received_ms = self.now_ms;
        node.replication_offset = header.replication_offset;
        let supports_extensions = header.flags.contains(MessageFlags::SUPPORTS_EXTENSIONS);
        node.flags.set(NodeFlags::SUPPORTS_EXTENSIONS, supports_extensions);
        if header.flags.contains(MessageFlags::PAUSED) {
            self.record_paused_offset(sender, header.replication_offset);
        }
    }
}
