//! Redis Cluster's membership: the nodes, the owner of each slot, and the bus that keeps them agreed.
//!
//! [`Cluster`] is a state machine without sockets, files or clocks. Its caller supplies the time,
//! the bytes that arrive and the state of replication, and carries out what it asks for:
//!
//! ```text
//!   set_context, receive_bytes ──> ┌─────────┐ ──> pop_bus_request, get_link_output
//!   advance, CLUSTER's changes ──> │ Cluster │ ──> take_effects, get_primary_address
//!   record_saved ────────────────> └─────────┘ ──> format_nodes_file
//! ```
//!
//! Every change raises the configuration's version. A message states this node's role, epoch and
//! slots, so it is held until the version that last changed those is on disk. So is a vote.

mod admin;
mod bus;
mod codec;
mod cron;
mod description;
mod dispatch;
mod election;
mod failure;
mod gossip;
mod heartbeat;
mod link;
mod manual_failover;
pub mod message;
mod node;
mod nodes_file;
mod nodes_parser;
mod options;
mod ownership;
mod replica_migration;
mod route;
mod slot_set;
mod topology;

use std::collections::{BTreeMap, VecDeque};

pub use bus::{BusStats, Publication};
pub use codec::{HEADER_LEN, MAX_CONTROL_MESSAGE_LEN, decode_message, encode_message};
use election::Election;
use failure::Health;
pub use link::{BusRequest, Link};
pub use manual_failover::FailoverMode;
use manual_failover::ManualFailover;
use node::NEVER;
pub use node::{LinkId, Node, NodeFlags, NodeId, NodeIndex, Ports};
pub(crate) use nodes_file::NodesFile;
use options::Options;
pub(crate) use route::{KeyPresence, Redirect, SlotRequest};
pub use slot_set::{SLOT_COUNT, Slot, SlotSet};
pub use topology::Topology;

use crate::config::Config;

/// Added to the monotonic clock, so that [`NEVER`] is further in the past than any timeout.
const CLOCK_BASE_MS: i64 = 1 << 40;

/// The state of the server's replication.
#[derive(Clone, Copy, Default)]
pub struct ReplicationStatus {
    pub offset: u64,
    /// The time since the primary last sent anything, if the link to it is up.
    pub link_idle_ms: Option<i64>,
    /// A replica's data set is being loaded, or was left incomplete by an error.
    pub is_data_incomplete: bool,
    /// No write is running or can start, so `offset` is final.
    pub are_writes_paused: bool,
}

/// What the server has to do after a change.
#[derive(Default)]
pub struct Effects {
    /// An owner, a slot in transit, the cluster's state or this node's role may have changed.
    pub is_routing_changed: bool,
    /// Slots that this primary has lost to a higher epoch, whose keys are to be deleted.
    pub lost_slots: Vec<Slot>,
    /// This primary was replaced without its cooperation, so its unreplicated writes are lost.
    pub was_failed_over: bool,
}

/// How this replica's data set relates to its primary's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ReplicaData {
    /// It is that of another shard, so its offset is meaningless.
    Foreign,
    SyncedAt(i64),
}

/// Versions of the configuration.
#[derive(Default)]
struct Versions {
    current: u64,
    saved: u64,
    /// The last whose save must start at once.
    urgent: u64,
    /// The last that changed what this node's headers claim.
    claimed: u64,
    /// The one that made this node a primary.
    promoted: u64,
}

pub struct Cluster {
    pub topology: Topology,
    pub stats: BusStats,
    /// For DEBUG DROP-CLUSTER-PACKET-FILTER.
    pub dropped_message_type: Option<u16>,
    options: Options,
    /// The port that the bus listens on, which is fixed at start-up.
    bus_port: u16,
    current_epoch: u64,
    last_vote_epoch: u64,
    /// The slots whose owners have stopped claiming them.
    unclaimed: SlotSet,
    /// Forgotten nodes, each with the time until which it is not added again.
    blacklist: BTreeMap<NodeId, i64>,
    health: Health,
    election: Election,
    manual_failover: Option<ManualFailover>,
    replication: ReplicationStatus,
    replica_data: ReplicaData,
    versions: Versions,
    effects: Effects,
    publications: Vec<Publication>,
    links: BTreeMap<LinkId, Link>,
    created_link_count: u64,
    requests: VecDeque<BusRequest>,
    now_ms: i64,
    /// Unix time minus `now_ms`.
    unix_offset_ms: i64,
    next_tick_ms: i64,
    tick_count: u64,
    rng: fastrand::Rng,
}

impl Cluster {
    /// Creates a new primary that knows no other node.
    pub fn new(config: &Config, bus_port: u16, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let flags = NodeFlags::MYSELF | NodeFlags::PRIMARY;
        let myself =
            Node::new(NodeId::generate(&mut rng), NodeId::generate(&mut rng), flags, NEVER);
        let mut cluster = Self {
            topology: Topology::new(myself),
            stats: BusStats::default(),
            dropped_message_type: None,
            options: Options::default(),
            bus_port,
            current_epoch: 0,
            last_vote_epoch: 0,
            unclaimed: SlotSet::default(),
            blacklist: BTreeMap::new(),
            health: Health::default(),
            election: Election::default(),
            manual_failover: None,
            replication: ReplicationStatus::default(),
            replica_data: ReplicaData::SyncedAt(NEVER),
            versions: Versions::default(),
            effects: Effects::default(),
            publications: Vec::new(),
            links: BTreeMap::new(),
            created_link_count: 0,
            requests: VecDeque::new(),
            now_ms: CLOCK_BASE_MS,
            unix_offset_ms: 0,
            next_tick_ms: NEVER,
            tick_count: 0,
            rng,
        };
        cluster.configure(config);
        cluster
    }

    /// Applies the options. Call it when they change, and after loading `nodes.conf`.
    pub fn configure(&mut self, config: &Config) {
        let options = Options::new(config, self.bus_port);
        let myself = self.topology.myself_mut();
        let old_description = (myself.ip.clone(), myself.ports, myself.flags);
        if !options.announced_ip.is_empty() || !self.options.announced_ip.is_empty() {
            myself.ip.clone_from(&options.announced_ip);
        }
        myself.ports = options.announced_ports;
        myself.flags.set(NodeFlags::NO_FAILOVER, options.forbids_failover);
        if old_description != (myself.ip.clone(), myself.ports, myself.flags) {
            self.mark_changed();
        }
        self.options = options;
        let (hostname, name) =
            (&config.cluster_announce_hostname, &config.cluster_announce_human_nodename);
        self.update_names(NodeIndex::MYSELF, hostname, name);
        self.effects.is_routing_changed = true;
    }

    /// Supplies the time and the state of replication. Call it before any other change.
    pub fn set_context(&mut self, monotonic_ms: i64, unix_ms: i64, replication: ReplicationStatus) {
        self.now_ms = CLOCK_BASE_MS + monotonic_ms;
        // The two clocks tick at different instants, which must not make reported times jitter.
        if (unix_ms - self.now_ms).abs_diff(self.unix_offset_ms) > 100 {
            self.unix_offset_ms = unix_ms - self.now_ms;
        }
        self.replication = replication;
        // Until the server has applied a change of primary, its link is to the old one.
        if let Some(idle_ms) = replication.link_idle_ms
            && !self.effects.is_routing_changed
        {
            self.replica_data = ReplicaData::SyncedAt(self.now_ms - idle_ms);
        }
        let myself = self.topology.myself_mut();
        let is_unusable =
            self.replica_data == ReplicaData::Foreign || replication.is_data_incomplete;
        myself.replication_offset =
            if myself.is_replica() && is_unusable { 0 } else { replication.offset };
    }

    fn to_unix_ms(&self, time_ms: i64) -> i64 {
        if time_ms == NEVER { 0 } else { time_ms + self.unix_offset_ms }
    }

    pub fn current_epoch(&self) -> u64 {
        self.current_epoch
    }

    pub fn get_shard_id(&self, node: &Node) -> NodeId {
        self.topology.get_shard_primary(node.index).shard_id
    }

    /// Returns the host and port to replicate, if this is a replica. The host is empty if another
    /// node has taken the primary's address, so that the replica does not copy that node's data.
    pub fn get_primary_address(&self) -> Option<(&str, u16)> {
        if !self.topology.myself().is_replica() {
            return None;
        }
        let Some(primary) = self.topology.get_my_primary() else { return Some(("", 0)) };
        Some((&primary.ip, primary.ports.get_client_port(self.options.is_replication_tls)))
    }

    /// Whether writes must wait: for a manual failover, or for a promotion to reach the disk.
    #[inline]
    pub fn must_pause_writes(&self) -> bool {
        self.versions.promoted > self.versions.saved && self.topology.myself().is_primary()
            || self.get_manual_failover_replica().is_some()
    }

    #[inline]
    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    pub fn take_publications(&mut self) -> Vec<Publication> {
        std::mem::take(&mut self.publications)
    }

    /// Returns the configuration's version, which rises with every change.
    pub fn get_version(&self) -> u64 {
        self.versions.current
    }

    /// Schedules a save of `nodes.conf`.
    pub fn mark_changed(&mut self) {
        self.versions.current += 1;
        self.effects.is_routing_changed = true;
    }

    /// [`Self::mark_changed`], for a change that this node could not relearn after a crash.
    fn mark_urgent_change(&mut self) {
        self.mark_changed();
        self.versions.urgent = self.versions.current;
    }

    /// [`Self::mark_changed`], for a change that no other node may hear of until it is on disk.
    fn mark_claim_changed(&mut self) {
        self.mark_urgent_change();
        self.versions.claimed = self.versions.current;
    }

    /// Records that `version` is on disk, which releases the messages that waited for it.
    pub fn record_saved(&mut self, version: u64) {
        let old_version = std::mem::replace(&mut self.versions.saved, version);
        let links = self.links.iter().filter(|(_, link)| link.is_held(old_version));
        for id in links.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.request_write(id);
        }
    }
}
