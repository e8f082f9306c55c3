//! The nodes, their disks and the network, advancing in steps of simulated time.

use std::fmt::Write;

use fastrand::Rng;
use kuai::cluster::{Node, NodeFlags, NodeId, SLOT_COUNT};

use super::host::{Host, get_port};
use super::invariants::Invariants;
use super::network::{Network, SocketId};
use crate::disk::Disk;
use crate::value::Value;

pub const START_MS: i64 = 1_800_000_000_000;
const STEP_MS: i64 = 50;
/// How long a condition may take once nothing prevents it.
const WAIT_TIMEOUT_MS: i64 = 180_000;

/// How the disk treats saves of `nodes.conf`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum DiskState {
    Healthy,
    Slow,
    Frozen,
    Failing,
}

pub struct Machine {
    pub host: Option<Host>,
    pub disk: Disk,
    pub disk_state: DiskState,
    /// Whether the process is stopped, as by SIGSTOP.
    pub is_suspended: bool,
}

pub struct World {
    pub machines: Vec<Machine>,
    pub network: Network,
    pub invariants: Invariants,
    pub rng: Rng,
    pub now_ms: i64,
    options: String,
}

impl World {
    /// Starts `node_count` nodes that do not know each other.
    pub fn new(seed: u64, node_count: usize, options: &str) -> Self {
        let create_machine = |_| Machine {
            host: None,
            disk: Disk::default(),
            disk_state: DiskState::Healthy,
            is_suspended: false,
        };
        let mut world = Self {
            machines: (0..node_count).map(create_machine).collect(),
            // The last index is the operator's.
            network: Network::new(node_count + 1),
            invariants: Invariants::default(),
            rng: Rng::with_seed(seed),
            now_ms: START_MS,
            options: options.into(),
        };
        for node in 0..node_count {
            world.start(node);
        }
        world
    }

    /// Forms one cluster, in which node `i` replicates node `i % primary_count`.
    pub fn form_cluster(&mut self, primary_count: usize) {
        let node_count = self.machines.len();
        for node in 0..node_count {
            self.expect_ok(node, &format!("CLUSTER SET-CONFIG-EPOCH {}", node + 1));
            if node < primary_count {
                let [first, end] = [node, node + 1].map(|index| index * SLOT_COUNT / primary_count);
                self.expect_ok(node, &format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
            }
            if node > 0 {
                let port = get_port(self.rng.usize(..node));
                self.expect_ok(node, &format!("CLUSTER MEET 127.0.0.1 {port}"));
            }
        }
        self.wait_for_agreement();
        for node in primary_count..node_count {
            let primary = self.get_id(node % primary_count);
            self.expect_ok(node, &format!("CLUSTER REPLICATE {primary}"));
        }
        self.wait_for_agreement();
    }

    pub fn get_host(&self, node: usize) -> &Host {
        self.machines[node].host.as_ref().expect("the node is running")
    }

    /// Returns a node's view of itself.
    pub fn get_myself(&self, node: usize) -> &Node {
        self.get_host(node).cluster().topology.myself()
    }

    pub fn get_id(&self, node: usize) -> NodeId {
        self.get_myself(node).id
    }

    pub fn is_responsive(&self, node: usize) -> bool {
        self.machines[node].host.is_some() && !self.machines[node].is_suspended
    }

    pub fn start(&mut self, node: usize) {
        let machine = &mut self.machines[node];
        if machine.host.is_none() {
            let unix_ms = self.now_ms + self.rng.i64(-300..300);
            let seed = self.rng.u64(..);
            machine.host = Some(Host::start(node, &self.options, &machine.disk, unix_ms, seed));
        }
    }

    /// Cuts the power, at a random call of a save that is in progress.
    pub fn crash(&mut self, node: usize) {
        let machine = &mut self.machines[node];
        let Some(host) = machine.host.take() else { return };
        let mut state = machine.disk.state();
        state.captured_call = Some(state.calls + self.rng.usize(..8));
        drop(state);
        host.cluster_thread.run_next_job();
        let captured_image = machine.disk.state().captured_image.take();
        let image = captured_image.unwrap_or_else(|| machine.disk.image());
        machine.disk = image.after_power_loss(&mut self.rng);
        machine.is_suspended = false;
        self.network.close_all(node);
    }

    pub fn advance(&mut self, duration_ms: i64) {
        for _ in 0..duration_ms / STEP_MS {
            self.step();
        }
    }

    fn step(&mut self) {
        self.now_ms += STEP_MS;
        for host in self.machines.iter().filter_map(|machine| machine.host.as_ref()) {
            host.clock.advance(STEP_MS);
        }
        for id in self.network.deliver(&mut self.rng) {
            if let Some(machine) = self.machines.get_mut(self.network.get_socket(id).node) {
                machine.host.as_mut().expect("an open socket has a process").ready.insert(id);
            }
        }
        for node in 0..self.machines.len() {
            if self.is_responsive(node) {
                self.complete_connects(node);
                self.run_node(node);
            }
        }
    }

    fn run_node(&mut self, node: usize) {
        let Machine { host, disk, disk_state, .. } = &mut self.machines[node];
        let host = host.as_mut().unwrap();
        host.run_iteration(&mut self.network);
        for id in std::mem::take(&mut host.written) {
            let socket = self.network.get_socket(id);
            self.invariants.check_messages(
                node,
                &socket.buffers.output[socket.checked_len..],
                disk,
            );
            socket.checked_len = socket.buffers.output.len();
        }
        match disk_state {
            DiskState::Frozen => {}
            DiskState::Slow if self.rng.usize(..10) != 0 => {}
            DiskState::Healthy | DiskState::Slow => {
                disk.free_if_replaced("/nodes.conf", || _ = host.cluster_thread.run_next_job());
            }
            DiskState::Failing => {
                let call = disk.state().calls + self.rng.usize(..4);
                disk.state().failing_call = Some(call);
                host.cluster_thread.run_next_job();
                disk.state().failing_call = None;
            }
        }
    }

    /// Returns `None` while the attempt hangs, and `Some(None)` if it is refused.
    fn connect(
        &mut self,
        source: usize,
        target: usize,
        accept: fn(&mut Host, SocketId, &mut Network),
    ) -> Option<Option<SocketId>> {
        if !self.network.can_reach(source, target)
            || !self.network.can_reach(target, source)
            || self.machines[target].is_suspended
        {
            return None;
        }
        let Some(host) = &mut self.machines[target].host else { return Some(None) };
        let (connecting_end, accepting_end) = self.network.connect(source, target);
        accept(host, accepting_end, &mut self.network);
        Some(Some(connecting_end))
    }

    fn complete_connects(&mut self, node: usize) {
        for (link, target) in self.get_host(node).connecting.clone() {
            if let Some(socket) = self.connect(node, target, Host::accept_bus_link) {
                let host = self.machines[node].host.as_mut().unwrap();
                host.finish_bus_connect(link, socket, &mut self.network);
            }
        }
        if let Some(target) = self.machines[node].host.as_mut().unwrap().get_primary_to_connect()
            && let Some(socket) = self.connect(node, target, Host::accept_client)
        {
            let host = self.machines[node].host.as_mut().unwrap();
            host.finish_primary_connect(socket, &mut self.network);
        }
    }

    /// Sends a command on a new connection, and returns the operator's end of that.
    pub fn send(&mut self, node: usize, line: &str) -> SocketId {
        let (operator_end, id) = self.network.connect(self.machines.len(), node);
        self.network.get_socket(id).buffers.input = format!("{line}\r\n").into();
        let host = self.machines[node].host.as_mut().unwrap();
        host.accept_client(id, &mut self.network);
        host.ready.insert(id);
        operator_end
    }

    /// Runs a command in no time. Returns `None` if it has to wait, or the node cannot answer.
    pub fn call(&mut self, node: usize, line: &str) -> Option<String> {
        if !self.is_responsive(node) {
            return None;
        }
        let operator_end = self.send(node, line);
        let mut reply = None;
        for _ in 0..5 {
            self.run_node(node);
            let output = &self.network.get_socket(operator_end ^ 1).buffers.output;
            if !output.is_empty() {
                reply = Some(Value::read(&mut &output[..]).unwrap().to_text());
                break;
            }
        }
        self.network.close(operator_end);
        reply
    }

    #[track_caller]
    pub fn expect_ok(&mut self, node: usize, line: &str) {
        assert_eq!(self.call(node, line).as_deref(), Some("OK"), "{line} on node {node}");
    }

    /// Ends every fault, and starts the nodes that are down.
    pub fn stop_faults(&mut self) {
        self.network.heal();
        for node in 0..self.machines.len() {
            self.machines[node].disk_state = DiskState::Healthy;
            self.machines[node].is_suspended = false;
            self.start(node);
        }
    }

    #[track_caller]
    pub fn wait_until(&mut self, description: &str, condition: impl Fn(&Self) -> bool) {
        let deadline_ms = self.now_ms + WAIT_TIMEOUT_MS;
        while !condition(self) {
            assert!(
                self.now_ms < deadline_ms,
                "timed out until {description}:\n{}",
                self.describe()
            );
            self.advance(4 * STEP_MS);
        }
    }

    #[track_caller]
    pub fn wait_for_agreement(&mut self) {
        self.wait_until("all nodes agree", Self::is_agreed);
    }

    /// Whether every node is up, sees every node as that sees itself, and replicates a primary.
    pub fn is_agreed(&self) -> bool {
        let nodes = 0..self.machines.len();
        let is_settled = |node| {
            let host = self.get_host(node);
            let primary = host.cluster().topology.get_my_primary();
            host.cluster().is_up()
                && primary
                    .is_none_or(|primary| primary.is_primary() && host.is_replication_link_up())
        };
        nodes.clone().all(|node| self.is_responsive(node))
            && nodes.clone().all(is_settled)
            && nodes
                .clone()
                .all(|observer| nodes.clone().all(|node| self.has_true_view(observer, node)))
    }

    fn has_true_view(&self, observer: usize, node: usize) -> bool {
        let [view, truth] = [observer, node].map(|node| &self.get_host(node).cluster().topology);
        let actual = truth.myself();
        let Some(index) = view.find_node(&actual.id) else { return false };
        let seen = &view[index];
        !seen.flags.intersects(NodeFlags::FAILING)
            && seen.is_primary() == actual.is_primary()
            && seen.slots == actual.slots
            && seen.shard_id == actual.shard_id
            && seen.primary.map(|index| view[index].id)
                == truth.get_my_primary().map(|node| node.id)
            && (actual.is_replica() || seen.config_epoch == actual.config_epoch)
    }

    /// Returns each running node's own line, and the lines of its view that are wrong.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        let running = (0..self.machines.len()).filter(|node| self.machines[*node].host.is_some());
        for observer in running.clone() {
            let host = self.get_host(observer);
            let cluster = host.cluster();
            let (is_up, is_link_up) = (cluster.is_up(), host.is_replication_link_up());
            _ = writeln!(text, "node {observer}: is_up={is_up} is_link_up={is_link_up}");
            for node in running.clone() {
                if node == observer || !self.has_true_view(observer, node) {
                    let index = cluster.topology.find_node(&self.get_id(node));
                    let line =
                        index.map(|index| cluster.describe_node(&cluster.topology[index], false));
                    _ = writeln!(text, "    {}", line.unwrap_or(format!("node {node} is unknown")));
                }
            }
        }
        text
    }
}
