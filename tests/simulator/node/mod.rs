//! One simulated machine: a disk, a server process, its connections, and the checks on them.

mod branch;
mod event_loop;
mod memory;
mod persistence;
mod replication;
mod revealed_writes;
mod serial_order;
mod sliced;
mod user;

pub use user::User;

use revealed_writes::KeyWrites;
use sliced::SlicedRequest;

use crate::disk::Disk;
use crate::durability::Durability;
use crate::environment::Environment;
use crate::history::{ConnectionId, Operation};
use crate::info::Info;
use crate::network::Socket;
use crate::plan::{CrashKind, DiskState};
use crate::process::{Process, Token};
use crate::reference::Reference;
use crate::removal::SUBSCRIBE_COMMAND;
use crate::replies::format_reply;
use crate::request::Request;
use crate::violation::violate;

/// Node `n` listens on this port plus `n`.
pub const FIRST_PORT: usize = 7000;

/// A connection to the node's primary, or from one of its replicas.
struct Link {
    token: Token,
    socket: Socket,
    is_to_primary: bool,
}

/// What lasts across restarts is here, and the rest in [`Server`].
pub struct Node {
    pub index: usize,
    pub server: Server,
    pub is_up: bool,
    pub is_partitioned: bool,
    /// The most that it reads from another node in one iteration.
    pub max_read_len: usize,
    /// Whether the next snapshot from its primary is to arrive with a wrong byte.
    pub corrupts_snapshot: bool,
    pub crash_after_sync: Option<CrashKind>,
    disk: Disk,
    disk_state: DiskState,
    healthy_since_ms: i64,
    /// The kind of the crash that is scheduled, or that has happened.
    crash_kind: CrashKind,
    durability: Durability,
    /// The index in `durability` of the earliest instant that memory may hold now.
    current_index: usize,
    /// On a primary it holds the same data. On a replica it is moved as the checks need.
    reference: Reference,
}

pub struct Server {
    pub process: Process,
    /// As of the last change.
    pub info: Info,
    pub users: Vec<User>,
    links: Vec<Link>,
    /// The client that is sent the events of evictions and expirations.
    subscriber: Token,
    /// The index in `durability` at which a BGSAVE was accepted, until it ends.
    bgsave_index: Option<usize>,
    /// The replication ID and offset that a replica was last seen at.
    position: (String, u64),
    /// Its replication offset after each of the last two iterations, the older one first.
    recent_offsets: [u64; 2],
    key_writes: KeyWrites,
    /// In the order of their start.
    pub sliced: Vec<SlicedRequest>,
}

impl Server {
    fn start(
        index: usize,
        disk: &Disk,
        primary_port: &str,
        environment: &mut Environment<'_>,
    ) -> Self {
        let mut options = environment.settings.get_node_options();
        options.extend(["--port".into(), (FIRST_PORT + index).to_string()]);
        if !primary_port.is_empty() {
            options.extend(["--replicaof", "127.0.0.1", primary_port].map(String::from));
        }
        let step_nanos = environment.settings.stopwatch_step_nanos;
        let seed = environment.rng.u64(..);
        let mut process = Process::start(&options, disk, environment.now_ms, step_nanos, seed)
            .unwrap_or_else(|error| violate!(Durability, "node {index} does not start: {error}"));
        let subscriber = process.connect();
        // The loaded data may exceed `maxmemory`, and no eviction may precede the subscription.
        let reply = process.call_without_maxmemory(subscriber, &SUBSCRIBE_COMMAND).unwrap();
        assert!(!reply.is_error(), "PSUBSCRIBE replied {reply:?}");
        Self {
            process,
            info: Info::default(),
            users: Vec::new(),
            links: Vec::new(),
            subscriber,
            bgsave_index: None,
            position: Default::default(),
            recent_offsets: [0; 2],
            key_writes: KeyWrites::default(),
            sliced: Vec::new(),
        }
    }
}

impl Node {
    /// Node 0 starts as the primary of the others.
    pub fn new(index: usize, environment: &mut Environment<'_>) -> Self {
        let disk = Disk::default();
        let primary_port = if index == 0 { String::new() } else { FIRST_PORT.to_string() };
        let mut node = Self {
            index,
            server: Server::start(index, &disk, &primary_port, environment),
            is_up: true,
            is_partitioned: false,
            max_read_len: usize::MAX,
            corrupts_snapshot: false,
            crash_after_sync: None,
            disk,
            disk_state: DiskState::Healthy,
            healthy_since_ms: environment.now_ms,
            crash_kind: CrashKind::Kill,
            durability: Durability::new(),
            current_index: 0,
            reference: Reference::new(&environment.settings),
        };
        node.observe(environment);
        node
    }

    pub fn is_primary(&self) -> bool {
        self.server.info.is_primary()
    }

    /// Reads INFO, and makes the checks that depend on it.
    fn observe(&mut self, environment: &mut Environment<'_>) {
        if self.server.process.is_stopping() {
            // SHUTDOWN may evict keys like any command, and the files include those evictions.
            self.check_replies(environment, None);
            if !self.is_primary() {
                // SHUTDOWN completes a sliced command of the stream, which advances the offset.
                self.server.info.set_offset(self.server.process.get_backlog_end_offset());
                self.observe_replica(environment);
            }
            return;
        }
        let was_primary = self.is_primary();
        let info =
            Info(self.server.process.call(&["INFO", "replication", "persistence"]).to_text());
        // Any command may evict keys, and INFO's offset includes those evictions.
        let early_evictions = if was_primary { Vec::new() } else { self.take_evictions() };
        self.check_replies(environment, None);
        let is_same_stream =
            info.get_text("master_replid") == self.server.info.get_text("master_replid");
        let spill_mb = info.get_number("snapshot_spill_bytes") >> 20;
        if spill_mb != self.server.info.get_number("snapshot_spill_bytes") >> 20 {
            environment.log_event(format!("node {} has {spill_mb} MB of spill files", self.index));
        }
        self.server.info = info;
        if was_primary && !self.is_primary() && is_same_stream {
            // The command that demoted it may have evicted keys first.
            self.record_offset(environment);
        }
        if self.is_primary() != was_primary {
            let role = self.server.info.get_text("role");
            environment.log_event(format!("node {} has the role {role}", self.index));
            self.server.bgsave_index = None;
            self.server.position = Default::default();
            self.server.key_writes = KeyWrites::default();
        }
        if !self.is_primary() {
            self.observe_replica(environment);
        } else if !was_primary {
            self.begin_history_branch(&early_evictions, environment);
            // Its commands may have evicted keys.
            self.observe(environment);
        } else {
            self.record_offset(environment);
        }
        self.check_finished_bgsave(environment);
    }

    /// Losing the link to its target aborts a FAILOVER, which makes the node a primary again.
    fn observe_lost_link(&mut self, environment: &mut Environment<'_>) {
        if self.server.info.get_text("master_failover_state") == "failover-in-progress" {
            self.observe(environment);
        }
    }

    /// Runs an operator's command, on a connection of its own since SHUTDOWN may block.
    pub fn run_operation(&mut self, request: &Request, environment: &mut Environment<'_>) {
        // A replica's new ID would name a stream that no primary has written.
        if !self.is_up || request.has_name("debug") && !self.is_primary() {
            return;
        }
        let token = self.server.process.connect();
        let index = self.current_index;
        let reply = self.server.process.call_as(token, &request.words);
        let reply = reply.or_else(|| self.wait_for_sliced_writes(token, environment));
        if request.has_name("shutdown") {
            // It cancels a snapshot even if it then fails.
            self.server.bgsave_index = None;
        }
        if let Some(reply) = reply {
            environment.log_event(format!("node {}: {}", self.index, format_reply(&reply)));
            self.server.process.disconnect(token);
            let is_save = request.has_name("bgsave") || request.has_name("save");
            if is_save && !reply.is_error() && self.is_primary() {
                self.server.bgsave_index = Some(index);
            }
        }
        self.observe(environment);
        self.stop_if_ended(environment);
    }

    pub fn connect_user(&mut self, id: ConnectionId) {
        let token = self.server.process.connect_socket();
        self.server.users.push(User::new(id, token));
    }

    pub fn disconnect_user(&mut self, id: ConnectionId, environment: &mut Environment<'_>) {
        let Some(index) = self.server.users.iter().position(|user| user.id == id) else { return };
        let user = self.server.users.remove(index);
        self.server.process.disconnect(user.token);
        if self.server.sliced.iter().any(|sliced| sliced.connection == id) {
            // A read has been cancelled. The reference engine keeps the connection until a write ends.
            self.check_replies(environment, None);
        } else if self.is_primary() {
            self.apply_operation(Operation::Disconnect(id), environment);
        }
    }

    fn disconnect_all_users(&mut self) {
        for user in self.server.users.drain(..) {
            self.server.process.disconnect(user.token);
        }
        while self.server.process.run_sliced_commands() {}
        self.server.sliced.clear();
    }
}
