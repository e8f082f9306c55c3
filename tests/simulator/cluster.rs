//! The nodes and clients of one run, and the actions on them.

use fastrand::Rng;

use crate::environment::Environment;
use crate::history::ConnectionId;
use crate::network::Socket;
use crate::node::{FIRST_PORT, Node, User};
use crate::plan::{Action, Step};
use crate::request::Request;

/// The clock advances by at most this much before the nodes run again.
pub const TICK_MS: i64 = 100;

/// The iterations that the nodes get before the clock advances, if they have work for that many.
const MAX_ITERATIONS_PER_TICK: usize = 100;

/// Enough for a replica to reconnect, and for `repl-diskless-sync-delay`.
const FULL_SYNC_TIMEOUT_MS: i64 = 2000;

/// A client gives up its connection once this many requests have no reply.
const MAX_OUTSTANDING_REQUESTS: usize = 100;

/// The clients from this index on use a fixed node, whatever its role. The others use the primary.
const FIRST_PINNED_CLIENT: usize = 4;

#[derive(Clone, Copy)]
struct Client {
    /// Its node's index, and its connection.
    connection: Option<(usize, ConnectionId)>,
    is_reading: bool,
}

pub struct Cluster<'a> {
    pub environment: Environment<'a>,
    pub nodes: Vec<Node>,
    clients: Vec<Client>,
    /// The node that clients take for the primary.
    pub primary_index: usize,
    connection_count: usize,
}

impl<'a> Cluster<'a> {
    pub fn new(mut environment: Environment<'a>) -> Self {
        let node_count = environment.settings.node_count;
        let nodes = (0..node_count).map(|index| Node::new(index, &mut environment)).collect();
        let client = Client { connection: None, is_reading: true };
        let clients = vec![client; environment.settings.client_count];
        Self { environment, nodes, clients, primary_index: 0, connection_count: 0 }
    }

    pub fn run_step(&mut self, step: &Step) {
        self.environment.rng = Rng::with_seed(step.seed);
        self.run_action(&step.action);
        for node in &mut self.nodes {
            if node.is_up && node.is_primary() && self.environment.rng.u8(..16) == 0 {
                node.compare_data(&mut self.environment);
            }
        }
    }

    pub fn run_action(&mut self, action: &Action) {
        let environment = &mut self.environment;
        environment.log_event(format!("{action:?}"));
        match *action {
            Action::Send { client, ref requests } => {
                self.send_requests(client, requests);
                self.run_iteration();
            }
            Action::SetReading { client, is_reading } => {
                self.clients[client].is_reading = is_reading;
                if let Some(user) = self.find_user(client) {
                    user.is_reading = is_reading;
                }
            }
            Action::Disconnect { client } => self.disconnect_client(client),
            Action::Sleep { duration_ms } => self.advance_time(duration_ms),
            Action::WaitForFullSync { node } => self.wait_for_full_sync(node),
            Action::Operate { node, ref request } => {
                self.nodes[node.unwrap_or(self.primary_index)].run_operation(request, environment);
            }
            Action::Promote { node } => {
                self.nodes[node].run_operation(&Request::parse("REPLICAOF NO ONE"), environment);
                if self.nodes[node].is_up && self.nodes[node].is_primary() {
                    self.primary_index = node;
                }
            }
            Action::Follow { node, target } => {
                let target = target.unwrap_or(self.primary_index);
                if node != target && node != self.primary_index {
                    let request =
                        Request::parse(&format!("REPLICAOF 127.0.0.1 {}", FIRST_PORT + target));
                    self.nodes[node].run_operation(&request, environment);
                }
            }
            Action::CorruptSnapshot { node } => self.nodes[node].corrupts_snapshot = true,
            Action::SetPartitioned { node, is_partitioned } => {
                self.nodes[node].is_partitioned = is_partitioned;
            }
            Action::SetBandwidth { node, max_read_len } => {
                self.nodes[node].max_read_len = max_read_len;
            }
            Action::SetDisk { node, state } => {
                self.nodes[node].set_disk_state(state, environment.now_ms)
            }
            Action::Crash { node, kind, delay_calls } => {
                self.nodes[node].schedule_crash(kind, delay_calls, environment);
            }
            Action::CrashAfterSync { node, kind } => self.nodes[node].crash_after_sync = Some(kind),
            Action::Start { node } => self.nodes[node].restart(environment),
        }
    }

    pub fn find_user(&mut self, client: usize) -> Option<&mut User> {
        let (node, id) = self.clients[client].connection?;
        self.nodes[node].server.users.iter_mut().find(|user| user.id == id)
    }

    fn disconnect_client(&mut self, client: usize) {
        if let Some((node, id)) = self.clients[client].connection.take() {
            self.nodes[node].disconnect_user(id, &mut self.environment);
        }
    }

    fn send_requests(&mut self, client: usize, requests: &[Request]) {
        let node = if client < FIRST_PINNED_CLIENT {
            self.primary_index
        } else {
            client % self.nodes.len()
        };
        if !self.nodes[node].is_up {
            return;
        }
        let has_moved = self.clients[client].connection.is_some_and(|(old, _)| old != node);
        let is_usable = self
            .find_user(client)
            .is_some_and(|user| user.count_outstanding() < MAX_OUTSTANDING_REQUESTS);
        if has_moved || !is_usable {
            self.disconnect_client(client);
            self.connection_count += 1;
            self.nodes[node].connect_user(self.connection_count);
            self.clients[client].connection = Some((node, self.connection_count));
        }
        let is_reading = self.clients[client].is_reading;
        let user = self.find_user(client).unwrap();
        user.is_reading = is_reading;
        for request in requests {
            user.send_request(request.clone());
        }
    }

    /// Runs one event loop iteration of each node. Returns whether any had something to do.
    fn run_iteration(&mut self) -> bool {
        let mut has_worked = false;
        for index in 0..self.nodes.len() {
            let is_partitioned = self.nodes[index].is_partitioned;
            let reachable: Vec<bool> =
                self.nodes.iter().map(|peer| !is_partitioned && !peer.is_partitioned).collect();
            has_worked |= self.nodes[index].run_iteration(&reachable, &mut self.environment);
            if let Some(target) = self.nodes[index].get_connect_target()
                && reachable[target]
            {
                self.connect_replica(index, target);
                has_worked = true;
            }
        }
        // After FAILOVER, clients find the new primary.
        if !self.nodes[self.primary_index].is_primary()
            && let Some(index) = self.nodes.iter().position(|node| node.is_up && node.is_primary())
        {
            self.primary_index = index;
        }
        has_worked
    }

    fn connect_replica(&mut self, replica: usize, primary: usize) {
        if !self.nodes[primary].is_up {
            return self.nodes[replica].refuse_connection(&mut self.environment);
        }
        self.environment.log_event(format!("node {replica} connects to node {primary}"));
        let (replica_socket, primary_socket) = Socket::create_pair(replica, primary);
        self.nodes[replica].add_link(replica_socket, true);
        self.nodes[primary].add_link(primary_socket, false);
    }

    fn wait_for_full_sync(&mut self, node: usize) {
        let deadline_ms = self.environment.now_ms + FULL_SYNC_TIMEOUT_MS;
        while self.environment.now_ms < deadline_ms
            && !self.nodes[node].server.info.is_set("master_sync_in_progress")
        {
            self.advance_time(5);
        }
    }

    pub fn advance_time(&mut self, duration_ms: i64) {
        let end_ms = self.environment.now_ms + duration_ms;
        while self.environment.now_ms < end_ms {
            let now_ms = end_ms.min(self.environment.now_ms + TICK_MS);
            self.environment.now_ms = now_ms;
            self.nodes.iter_mut().for_each(|node| node.set_time(now_ms));
            // A short sleep leaves work unfinished, so that the next commands meet it.
            let max_count = MAX_ITERATIONS_PER_TICK.min(duration_ms as usize);
            if (0..max_count).any(|_| !self.run_iteration()) {
                self.nodes.iter_mut().for_each(|node| node.promise_periodic_fsync(now_ms));
            }
        }
    }
}
