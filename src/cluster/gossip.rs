//! What a heartbeat says about other nodes, and its extensions. This is how nodes are added and
//! forgotten, and how reports of failures spread.

use super::Cluster;
use super::message::{Extension, Gossip, WireAddress};
use super::node::{NEVER, Node, NodeFlags, NodeId, NodeIndex, Ports};
use super::slot_set::SLOT_COUNT;

/// A heartbeat describes a tenth of the nodes, and at least this many.
const MIN_GOSSIP_COUNT: usize = 3;
const MAX_NODE_COUNT: usize = SLOT_COUNT;
/// How long gossip cannot add a forgotten node again.
pub(super) const BLACKLIST_TTL_MS: i64 = 60_000;
const MAX_BLACKLIST_TTL_SECONDS: u64 = 86_400;
/// Keeps a heartbeat within the limit on a message's length.
const MAX_FORGOTTEN_NODE_EXTENSIONS: usize = 1024;
/// How far ahead of this node's clock a gossiped pong time may be.
const MAX_CLOCK_SKEW_MS: i64 = 500;

impl Cluster {
    /// `id` must not be in the table.
    pub(super) fn add_node(&mut self, id: NodeId, flags: NodeFlags, ip: String, ports: Ports) {
        if self.topology.node_count() >= MAX_NODE_COUNT {
            log::debug!("Not adding node {id}: the cluster has {MAX_NODE_COUNT} nodes");
            return;
        }
        let node = Node::new(id, NodeId::generate(&mut self.rng), flags, self.now_ms);
        self.topology.insert_node(Node { ip, ports, ..node });
        if !flags.contains(NodeFlags::HANDSHAKE) {
            self.mark_urgent_change();
        }
    }

    pub(super) fn remove_node(&mut self, index: NodeIndex) {
        self.close_outbound_link(index);
        self.close_inbound_link(index);
        self.forget_manual_failover_of(index);
        if !self.topology[index].is_in_handshake() {
            self.mark_changed();
        }
        self.topology.remove_node(index);
    }

    /// Removes a node, and keeps gossip from adding it again for `ttl_ms`.
    pub(super) fn blacklist_node(&mut self, index: NodeIndex, ttl_ms: i64) {
        self.blacklist.insert(self.topology[index].id, self.now_ms + ttl_ms);
        self.remove_node(index);
    }

    /// Describes some random nodes and all those that have timed out, so that a quorum forms quickly.
    pub(super) fn create_gossip(&mut self, receiver: Option<NodeIndex>) -> Vec<Gossip> {
        let mut chosen = Vec::new();
        let mut candidates = Vec::new();
        for node in self.topology.iter() {
            if node.is_myself() || Some(node.index) == receiver || node.is_in_handshake() {
                continue;
            }
            if node.flags.contains(NodeFlags::PFAIL) {
                chosen.push(node);
            } else if node.flags.contains(NodeFlags::NO_ADDRESS) {
                continue;
            } else if node.slot_count > 0 || node.outbound_link.is_some() {
                candidates.push(node);
            }
        }
        let random_count = MIN_GOSSIP_COUNT.max(self.topology.node_count() / 10);
        for _ in 0..random_count.min(candidates.len()) {
            chosen.push(candidates.swap_remove(self.rng.usize(..candidates.len())));
        }
        let describe = |node: &Node| Gossip {
            id: node.id,
            address: WireAddress::new(&node.ip, node.ports, self.options.is_bus_tls),
            flags: node.flags,
            ping_sent_seconds: (self.to_unix_ms(node.ping_sent_ms) / 1000) as u32,
            pong_received_seconds: (self.to_unix_ms(node.pong_received_ms) / 1000) as u32,
        };
        chosen.into_iter().map(describe).collect()
    }

    /// `sender` is `None` for a MEET from an unknown node, which cannot add nodes or report failures.
    pub(super) fn handle_gossip(&mut self, sender: Option<NodeIndex>, entries: &[Gossip]) {
        for gossip in entries {
            let has_address =
                !gossip.flags.contains(NodeFlags::NO_ADDRESS) && !gossip.address.ip.is_empty();
            let ports = gossip.address.get_ports(self.options.is_bus_tls);
            let Some(index) = self.topology.find_node(&gossip.id) else {
                if sender.is_some() && has_address && !self.blacklist.contains_key(&gossip.id) {
                    let local_flags = NodeFlags::MYSELF | NodeFlags::HANDSHAKE | NodeFlags::MEET;
                    let flags = gossip.flags - local_flags - NodeFlags::PFAIL;
                    self.add_node(gossip.id, flags, gossip.address.ip.clone(), ports);
                }
                continue;
            };
            if index == NodeIndex::MYSELF || Some(index) == sender {
                continue;
            }
            let is_failing = gossip.flags.intersects(NodeFlags::FAILING);
            if let Some(sender) = sender {
                self.record_failure_report(index, sender, is_failing);
            }
            if is_failing {
                continue;
            }
            self.adopt_pong_time(index, gossip.pong_received_seconds);
            // The sender reaches a node that this one cannot, so its address is the better one.
            if has_address && self.topology[index].flags.intersects(NodeFlags::FAILING) {
                self.update_address(index, gossip.address.ip.clone(), ports);
            }
        }
    }

    /// Another node's recent pong postpones this one's next ping, which saves traffic.
    fn adopt_pong_time(&mut self, index: NodeIndex, unix_seconds: u32) {
        let pong_ms = i64::from(unix_seconds) * 1000 - self.unix_offset_ms;
        let node = &mut self.topology[index];
        if unix_seconds != 0
            && node.ping_sent_ms == NEVER
            && node.failure_reports.is_empty()
            && pong_ms <= self.now_ms + MAX_CLOCK_SKEW_MS
        {
            node.pong_received_ms = node.pong_received_ms.max(pong_ms);
        }
    }

    pub(super) fn create_extensions(&self) -> Vec<Extension> {
        let myself = self.topology.myself();
        let mut extensions = Vec::new();
        if !myself.hostname.is_empty() {
            extensions.push(Extension::Hostname(myself.hostname.clone()));
        }
        if !myself.human_name.is_empty() {
            extensions.push(Extension::HumanName(myself.human_name.clone()));
        }
        for (&id, expiry_ms) in self.blacklist.iter().take(MAX_FORGOTTEN_NODE_EXTENSIONS) {
            let ttl_seconds = (expiry_ms - self.now_ms).max(0) as u64 / 1000;
            extensions.push(Extension::ForgottenNode { id, ttl_seconds });
        }
        extensions.push(Extension::ShardId(myself.shard_id));
        extensions
    }

    pub(super) fn handle_extensions(&mut self, sender: NodeIndex, extensions: &[Extension]) {
        // The sender does not know yet that this node supports them, so nothing has been withdrawn.
        if extensions.is_empty() {
            return;
        }
        let mut hostname = "";
        let mut human_name = "";
        for extension in extensions {
            match extension {
                Extension::Hostname(name) => hostname = name,
                Extension::HumanName(name) => human_name = name,
                Extension::ForgottenNode { id, ttl_seconds } => {
                    if let Some(index) = self.topology.find_node(id)
                        && index != sender
                        && index != NodeIndex::MYSELF
                        && Some(index) != self.topology.myself().primary
                    {
                        let ttl_seconds = MAX_BLACKLIST_TTL_SECONDS.min(*ttl_seconds);
                        self.blacklist_node(index, ttl_seconds as i64 * 1000);
                    }
                }
                Extension::ShardId(shard_id) => self.update_shard_id(sender, *shard_id),
                Extension::InternalSecret(_) => {}
            }
        }
        self.update_names(sender, hostname, human_name);
    }

    pub(super) fn update_names(&mut self, index: NodeIndex, hostname: &str, human_name: &str) {
        let node = &mut self.topology[index];
        if node.hostname != hostname || node.human_name != human_name {
            node.hostname = hostname.into();
            node.human_name = human_name.into();
            self.mark_changed();
        }
    }

    /// A primary names its shard, and its replicas follow it.
    fn update_shard_id(&mut self, index: NodeIndex, shard_id: NodeId) {
        let node = &self.topology[index];
        if node.shard_id == shard_id || node.primary.is_some() {
            return;
        }
        for member in node.replicas.clone().into_iter().chain([index]) {
            self.topology[member].shard_id = shard_id;
        }
        self.mark_changed();
    }
}
