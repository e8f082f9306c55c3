//! Redis's replication protocol, from both ends. `docs/scaling.md` says how to use it.
//!
//! A primary's writes form one stream of bytes. A replication ID and a byte offset together
//! identify a data set. A replica that reconnects sends both, and gets either the bytes that it has
//! missed (partial resync) or, if the backlog no longer has them, a snapshot (full resync).
//!
//! ```text
//!   propagator ──> AOF
//!      └──────> backlog ──> each replica's socket ··· link ──> commands ──> propagator ──> AOF
//!                                                       └────> backlog ──> sub-replicas
//! ```
//!
//! A replica forwards the exact bytes that it receives, so offsets are equal along a chain.
//!
//! This module executes no command, and neither writes nor loads a data set. It returns a
//! [`ReplicationAction`] for that, which `engine::replication` carries out.

mod backlog;
mod failover;
mod position;
mod primary;
mod replica;
mod replication_id;
mod shutdown;
mod timeout;
mod wait;

pub(crate) use backlog::Backlog;
pub use failover::Failover;
pub(crate) use position::Position;
pub(crate) use primary::{
    Replica, ReplicaCapabilities, ReplicaSet, SnapshotFilter, SnapshotFormat, SnapshotOutput,
};
pub(crate) use replica::{
    DecodeProgress, LinkConditions, LinkInput, LinkProgress, PrimaryLink, SnapshotBuffer,
    SnapshotDecoder, StagingProgress, StreamError, Transfer, get_stream_db,
};
pub(crate) use replication_id::{ReplicationId, generate_id};
pub(crate) use wait::WaitTarget;

use crate::client::{ClientId, Clients};
use crate::config::{Config, PrimaryAddress, ShutdownFlags};
use crate::keyspace::Keyspace;
use crate::keyspace::propagation::PropagationBuffer;
use crate::stats::counters::Stats;
use replica::{LocalExpiry, LocalWrites};
use shutdown::PendingShutdown;
use wait::Waiters;

/// The parts of the server that replication borrows for one call.
pub struct Environment<'a> {
    pub config: &'a Config,
    pub keys: &'a mut Keyspace,
    pub clients: &'a mut Clients,
    pub stats: &'a mut Stats,
    /// The commands that have been propagated, and are not yet in the backlog.
    pub(crate) propagation: &'a mut PropagationBuffer,
    pub rng: &'a mut fastrand::Rng,
    /// The monotonic clock, which every timer and deadline in this module uses.
    pub now_ms: i64,
}

/// How far the AOF has been written and fsynced, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct AofProgress {
    pub(crate) is_open: bool,
    pub position: u64,
    pub(crate) synced_position: Option<u64>,
}

impl AofProgress {
    fn has_synced(&self, position: u64) -> bool {
        self.synced_position >= Some(position)
    }
}

/// Work that replication leaves to its caller.
pub(crate) enum ReplicationAction {
    /// Start a snapshot for the waiting replicas, if no other is running.
    StartSnapshot,
    /// Run the next step of loading the snapshot that has been received.
    LoadSnapshot,
    /// Close the link to the primary, for this reason.
    DropLink(String),
    /// Become a replica of this server or, with `None`, a primary.
    SetPrimary(Option<PrimaryAddress>),
    AbortFailover(&'static str),
    /// Save and exit: a shutdown has stopped waiting for replicas.
    Exit(ShutdownFlags),
}

enum Role {
    Primary,
    Replica(Box<PrimaryLink>),
}

impl Role {
    fn link_mut(&mut self) -> Option<&mut PrimaryLink> {
        match self {
            Self::Primary => None,
            Self::Replica(link) => Some(link),
        }
    }
}

pub struct Replication {
    role: Role,
    replid: ReplicationId,
    pub(crate) backlog: Backlog,
    /// The offset after the latest write. Pings may have followed it.
    last_write_offset: u64,
    /// The offset up to which the stream is in the AOF, and so may be sent.
    sendable_offset: u64,
    /// A server of either role can have replicas.
    pub replicas: ReplicaSet,
    last_replica_seen_ms: i64,
    last_ping_ms: i64,
    is_getack_pending: bool,
    /// Attempts to reach a primary so far.
    connect_attempts: u64,
    waiters: Waiters,
    failover: Option<Failover>,
    shutdown: Option<PendingShutdown>,
    /// Set while a shutdown writes its files, which store it.
    pub(crate) exit_position: Option<Position>,
    local_writes: LocalWrites,
    pub(crate) local_expiry: LocalExpiry,
    /// Set from the failure of a primary's command until its batch has ended.
    stream_error: Option<StreamError>,
    /// The request of the primary's command that is running in slices.
    sliced_request: Vec<u8>,
    is_inconsistent: bool,
    /// Writes wait for a manual failover in the cluster, or for a promotion to be saved.
    pub(crate) is_paused_by_cluster: bool,
    /// Until this time, a primary refuses SYNC and PSYNC.
    pub(crate) first_sync_ms: i64,
}

impl Replication {
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        Self {
            role: Role::Primary,
            replid: ReplicationId::new(rng),
            backlog: Backlog::default(),
            last_write_offset: 0,
            sendable_offset: 0,
            replicas: ReplicaSet::default(),
            last_replica_seen_ms: 0,
            last_ping_ms: 0,
            is_getack_pending: false,
            connect_attempts: 0,
            waiters: Waiters::default(),
            failover: None,
            shutdown: None,
            exit_position: None,
            local_writes: LocalWrites::default(),
            local_expiry: LocalExpiry::default(),
            stream_error: None,
            sliced_request: Vec::new(),
            is_inconsistent: false,
            is_paused_by_cluster: false,
            first_sync_ms: i64::MIN,
        }
    }

    #[inline]
    pub(crate) fn is_replica(&self) -> bool {
        matches!(self.role, Role::Replica(_))
    }

    /// The link to the primary, if this is a replica.
    #[inline]
    pub fn link(&self) -> Option<&PrimaryLink> {
        match &self.role {
            Role::Primary => None,
            Role::Replica(link) => Some(link),
        }
    }

    pub(crate) fn link_mut(&mut self) -> Option<&mut PrimaryLink> {
        self.role.link_mut()
    }

    pub fn replid(&self) -> &ReplicationId {
        &self.replid
    }

    /// Replaces every replication ID, so that no partial resync is possible in either direction.
    pub(crate) fn reset_replid(&mut self, rng: &mut fastrand::Rng) {
        self.replid = ReplicationId::new(rng);
    }

    #[inline]
    pub(crate) fn is_unused(&self) -> bool {
        !self.backlog.is_active()
            && !self.is_replica()
            && self.replicas.is_empty()
            && self.waiters.is_empty()
    }

    /// Whether writes must wait while the replicas catch up, for FAILOVER or SHUTDOWN.
    pub(crate) fn pauses_writes(&self) -> bool {
        self.failover.is_some() || self.shutdown.is_some() || self.is_paused_by_cluster
    }

    /// Moves propagated commands to the backlog, and returns the current replication offset.
    pub(crate) fn flush_to_backlog(&mut self, propagation: &mut PropagationBuffer) -> u64 {
        let ready = propagation.ready_bytes();
        if self.backlog.is_active() && !ready.is_empty() {
            self.backlog.append(ready);
            self.last_write_offset = self.backlog.end();
            propagation.consume(ready.len());
        }
        self.backlog.end()
    }

    /// Becomes a replica of `primary` or, with `None`, a primary.
    pub(crate) fn set_primary(
        &mut self,
        env: &mut Environment<'_>,
        primary: Option<&PrimaryAddress>,
    ) {
        // Inside EXEC, what has been written so far still belongs to the stream that ends here.
        env.propagation.end_unit();
        let offset = self.flush_to_backlog(env.propagation);
        self.detect_local_writes(env.keys);
        // Replicas reconnect immediately, and resync with the new state.
        self.replicas.disconnect_all(env.clients);
        if let Some(link) = self.role.link_mut() {
            link.close_connection(env);
        }
        match primary {
            Some(PrimaryAddress { host, port }) => {
                log::info!("REPLICAOF {}:{port} enabled", host.escape_debug());
                self.role = Role::Replica(Box::new(PrimaryLink::new(self.get_stream_db())));
            }
            None => self.promote(env, offset),
        }
        env.propagation.set_enabled(primary.is_none() && self.backlog.is_active());
    }

    fn promote(&mut self, env: &mut Environment<'_>, offset: u64) {
        log::info!("MASTER MODE enabled");
        self.role = Role::Primary;
        if std::mem::take(&mut self.local_writes.has_diverged) {
            // The other replicas lack our local writes, so they need a full sync.
            self.reset_replid(env.rng);
        } else {
            self.replid.shift(generate_id(env.rng), offset);
        }
        self.is_inconsistent = false;
        self.first_sync_ms = i64::MIN;
        self.local_expiry = LocalExpiry::default();
        self.last_write_offset = offset;
        self.last_replica_seen_ms = env.now_ms;
    }

    /// The database that the stream has selected. A primary emits a SELECT where it matters.
    pub(crate) fn get_stream_db(&self) -> usize {
        self.link().map_or(0, PrimaryLink::db)
    }

    /// Removes the state of client `id`, and returns whether it was a replica.
    pub(crate) fn remove_client(&mut self, id: ClientId) -> bool {
        self.waiters.remove(&id);
        self.replicas.remove(id)
    }

    /// `None` unless the data set is exactly the replication stream's at the current offset.
    pub(crate) fn get_position(&mut self, env: &mut Environment<'_>) -> Option<Position> {
        self.detect_local_writes(env.keys);
        let offset = self.flush_to_backlog(env.propagation);
        if !self.backlog.is_active() || self.local_writes.has_diverged || self.is_inconsistent {
            return None;
        }
        Some(Position { id: self.replid.id.clone(), offset, db: self.get_stream_db() })
    }

    /// Continues the replication stream from `position`, which was loaded with the data set.
    pub(crate) fn restore_position(&mut self, env: &mut Environment<'_>, position: Position) {
        let Position { id, offset, db } = position;
        if db >= env.keys.databases().len() {
            return;
        }
        log::info!("The data set is at offset {offset} of replication ID {id}");
        self.replid.id = id;
        self.backlog.reset(offset, true);
        self.last_write_offset = offset;
        self.sendable_offset = offset;
        self.last_replica_seen_ms = env.now_ms;
        match &mut self.role {
            Role::Replica(link) => link.select_db(db),
            Role::Primary => {
                // An earlier run may have continued this ID past `offset` with other writes.
                self.replid.shift(generate_id(env.rng), offset);
                env.propagation.set_enabled(true);
            }
        }
    }
}
