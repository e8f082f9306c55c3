//! The messages of the cluster bus. `codec.rs` has their layout on the wire.

use bitflags::bitflags;

use super::node::{NodeFlags, NodeId, Ports};
use super::slot_set::SlotSet;

/// Each type's name in CLUSTER INFO, indexed by its number on the wire.
pub const MESSAGE_TYPE_NAMES: [&str; 11] = [
    "ping",
    "pong",
    "meet",
    "fail",
    "publish",
    "auth-req",
    "auth-ack",
    "update",
    "mfstart",
    "module",
    "publishshard",
];

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MessageFlags: u8 {
        /// The sender is a primary that has paused writes for a manual failover.
        const PAUSED = 1;
        /// A vote request that is valid even though the primary has not failed.
        const FORCE_VOTE = 1 << 1;
        const SUPPORTS_EXTENSIONS = 1 << 2;
    }
}

/// A node's address as the bus carries it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WireAddress {
    /// In a header it is empty, unless `cluster-announce-ip` is set.
    pub ip: String,
    /// The TLS port if the bus uses TLS, and otherwise the plaintext port.
    pub default_port: u16,
    pub other_port: u16,
    pub bus_port: u16,
}

impl WireAddress {
    pub(super) fn new(ip: &str, ports: Ports, is_tls: bool) -> Self {
        Self {
            ip: ip.into(),
            default_port: ports.get_client_port(is_tls),
            other_port: ports.get_client_port(!is_tls),
            bus_port: ports.bus,
        }
    }

    pub(super) fn get_ports(&self, is_tls: bool) -> Ports {
        if is_tls {
            Ports { tcp: self.other_port, tls: self.default_port, bus: self.bus_port }
        } else {
            Ports { tcp: self.default_port, tls: self.other_port, bus: self.bus_port }
        }
    }
}

/// The sender's description of itself, which every message has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub sender: NodeId,
    pub address: WireAddress,
    pub node_flags: NodeFlags,
    pub flags: MessageFlags,
    pub current_epoch: u64,
    /// A replica sends its primary's config epoch and slots.
    pub config_epoch: u64,
    pub slots: SlotSet,
    pub primary: Option<NodeId>,
    pub replication_offset: u64,
    pub is_cluster_up: bool,
}

/// The sender's view of another node. Times are Unix seconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gossip {
    pub id: NodeId,
    pub address: WireAddress,
    pub flags: NodeFlags,
    pub ping_sent_seconds: u32,
    pub pong_received_seconds: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extension {
    Hostname(String),
    HumanName(String),
    ForgottenNode {
        id: NodeId,
        ttl_seconds: u64,
    },
    ShardId(NodeId),
    /// The password of Redis's internal connections. kuai has none, so it neither keeps nor sends it.
    InternalSecret([u8; 40]),
}

/// The discriminants are the type numbers on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeartbeatKind {
    Ping = 0,
    Pong = 1,
    /// A ping that makes the receiver add an unknown sender.
    Meet = 2,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    pub kind: HeartbeatKind,
    pub gossip: Vec<Gossip>,
    pub extensions: Vec<Extension>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    Heartbeat(Heartbeat),
    Fail(NodeId),
    Publish {
        is_shard: bool,
        channel: &'a [u8],
        payload: &'a [u8],
    },
    VoteRequest,
    Vote,
    /// Tells a node with a stale view that `owner` serves `slots`.
    Update {
        owner: NodeId,
        config_epoch: u64,
        slots: SlotSet,
    },
    ManualFailoverStart,
    /// A module's message, or a type from a later version. It is counted and ignored.
    Other {
        type_number: u16,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub header: Header,
    pub body: Body<'a>,
}
