//! What this server knows about one node of the cluster.

use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use bitflags::bitflags;

use super::slot_set::{Slot, SlotSet};
use crate::config::EndpointType;
use crate::replication::generate_id;

/// The time of an event that has not happened. The cluster's clock is always far past it.
pub(super) const NEVER: i64 = 0;

/// The name of a node or a shard: forty lowercase letters and digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId([u8; Self::LEN]);

impl NodeId {
    pub const LEN: usize = 40;

    pub fn generate(rng: &mut fastrand::Rng) -> Self {
        Self::parse(generate_id(rng).as_bytes()).expect("a generated ID has forty hex digits")
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes: [u8; Self::LEN] = bytes.try_into().ok()?;
        for byte in bytes {
            if !matches!(byte, b'0'..=b'9' | b'a'..=b'z') {
                return None;
            }
        }
        Some(Self(bytes))
    }

    pub fn as_bytes(&self) -> &[u8; Self::LEN] {
        &self.0
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("an ID is ASCII")
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// A node's position in the node table. It is reused once the node is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeIndex(pub(super) u32);

impl NodeIndex {
    pub const MYSELF: Self = Self(0);
}

/// Identifies one connection of the bus. It is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

bitflags! {
    /// The values are those on the wire.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct NodeFlags: u16 {
        const PRIMARY = 1;
        const REPLICA = 1 << 1;
        /// It has not answered this node within the node timeout.
        const PFAIL = 1 << 2;
        /// A majority of the primaries agree that it does not answer.
        const FAIL = 1 << 3;
        const MYSELF = 1 << 4;
        /// It has not answered its first ping, so its ID is a random placeholder.
        const HANDSHAKE = 1 << 5;
        const NO_ADDRESS = 1 << 6;
        /// Its first ping is to be a MEET.
        const MEET = 1 << 7;
        /// A primary that has had replicas, so that a replica may migrate to it.
        const MIGRATE_TO = 1 << 8;
        /// A replica with `cluster-replica-no-failover`.
        const NO_FAILOVER = 1 << 9;
        const SUPPORTS_EXTENSIONS = 1 << 10;
        const FAILING = Self::PFAIL.bits() | Self::FAIL.bits();
    }
}

/// A node's three ports. A client port is 0 if the node does not have it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ports {
    pub tcp: u16,
    pub tls: u16,
    pub bus: u16,
}

impl Ports {
    pub fn get_client_port(self, is_tls: bool) -> u16 {
        if is_tls { self.tls } else { self.tcp }
    }
}

/// Times are on the cluster's clock, or [`NEVER`].
pub struct Node {
    pub index: NodeIndex,
    pub id: NodeId,
    pub shard_id: NodeId,
    pub flags: NodeFlags,
    /// Empty if unknown. `cluster-announce-ip` can make it a host name.
    pub ip: String,
    pub ports: Ports,
    /// Empty if none is announced.
    pub hostname: String,
    pub human_name: String,
    pub config_epoch: u64,
    pub slots: SlotSet,
    pub slot_count: usize,
    pub primary: Option<NodeIndex>,
    pub replicas: Vec<NodeIndex>,
    /// As of its last message.
    pub replication_offset: u64,
    /// Whether its last heartbeat left out some of `slots`.
    pub(super) has_unclaimed_slots: bool,
    pub(super) outbound_link: Option<LinkId>,
    pub(super) inbound_link: Option<LinkId>,
    pub(super) created_ms: i64,
    /// When the oldest unanswered ping was sent.
    pub(super) ping_sent_ms: i64,
    pub(super) pong_received_ms: i64,
    pub(super) data_received_ms: i64,
    pub(super) failed_ms: i64,
    /// When this node last voted for one of its replicas.
    pub(super) voted_ms: i64,
    /// Since when it has had slots and no working replica.
    pub(super) orphaned_ms: i64,
    /// The primaries that report it as failing, each with the time of its last report.
    pub(super) failure_reports: Vec<(NodeIndex, i64)>,
}

impl Node {
    /// The node table assigns `index`.
    pub(super) fn new(id: NodeId, shard_id: NodeId, flags: NodeFlags, now_ms: i64) -> Self {
        Self {
            index: NodeIndex::MYSELF,
            id,
            shard_id,
            flags,
            ip: String::new(),
            ports: Ports::default(),
            hostname: String::new(),
            human_name: String::new(),
            config_epoch: 0,
            slots: SlotSet::default(),
            slot_count: 0,
            primary: None,
            replicas: Vec::new(),
            replication_offset: 0,
            has_unclaimed_slots: false,
            outbound_link: None,
            inbound_link: None,
            created_ms: now_ms,
            ping_sent_ms: NEVER,
            pong_received_ms: NEVER,
            data_received_ms: NEVER,
            failed_ms: now_ms,
            voted_ms: NEVER,
            orphaned_ms: NEVER,
            failure_reports: Vec::new(),
        }
    }

    #[inline]
    pub fn is_myself(&self) -> bool {
        self.index == NodeIndex::MYSELF
    }

    #[inline]
    pub fn is_primary(&self) -> bool {
        self.flags.contains(NodeFlags::PRIMARY)
    }

    #[inline]
    pub fn is_replica(&self) -> bool {
        self.flags.contains(NodeFlags::REPLICA)
    }

    pub fn is_failed(&self) -> bool {
        self.flags.contains(NodeFlags::FAIL)
    }

    pub(super) fn is_in_handshake(&self) -> bool {
        self.flags.contains(NodeFlags::HANDSHAKE)
    }

    /// Whether it counts for a quorum: it is a primary that serves a slot.
    pub(super) fn is_voter(&self) -> bool {
        self.is_primary() && self.slot_count > 0
    }

    pub fn get_slot_ranges(&self) -> Vec<RangeInclusive<Slot>> {
        if self.slot_count == 0 { Vec::new() } else { self.slots.to_ranges() }
    }

    /// Returns the host for a redirect. An empty one means the host that the client already uses.
    pub fn get_endpoint(&self, endpoint_type: EndpointType) -> &str {
        match endpoint_type {
            EndpointType::Ip => &self.ip,
            EndpointType::Hostname if self.hostname.is_empty() => "?",
            EndpointType::Hostname => &self.hostname,
            EndpointType::Unknown => "",
        }
    }
}

/// Its name in the log.
impl fmt::Display for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.id, self.human_name)
    }
}

/// Formats an address as every node does, so that two texts can be compared.
pub(super) fn format_ip(ip: IpAddr) -> String {
    ip.to_canonical().to_string()
}
