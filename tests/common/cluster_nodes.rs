//! Cluster nodes as processes, kuai's or Redis's.

use std::collections::BTreeSet;

use super::{REDIS, Server, allocate_port, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Kuai,
    Redis,
}

pub struct ClusterNode {
    pub server: Server,
    pub bus_port: u16,
    pub id: String,
}

impl ClusterNode {
    /// `flags` are separated by spaces, and override the defaults here.
    pub fn start(program: Program, flags: &str) -> Self {
        let bus_port = allocate_port();
        let flags = format!(
            "--cluster-enabled yes --cluster-port {bus_port} --cluster-node-timeout 2000 \
             --cluster-ping-interval 100 --repl-diskless-sync-delay 0 {flags}"
        );
        let flags: Vec<_> = flags.split_whitespace().collect();
        let server = match program {
            Program::Kuai => Server::start_kuai(&flags),
            Program::Redis => Server::start_peer(REDIS, &flags),
        };
        let id = server.connect().run("CLUSTER MYID").to_text();
        Self { server, bus_port, id }
    }

    /// Runs a command on a new connection.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.server.connect().run(line).to_text()
    }

    #[track_caller]
    pub fn expect_ok(&self, line: &str) {
        assert_eq!(self.run(line), "OK", "{line}");
    }

    pub fn meet(&self, other: &Self) {
        self.expect_ok(&format!("CLUSTER MEET 127.0.0.1 {} {}", other.server.port, other.bus_port));
    }

    pub fn is_primary(&self) -> bool {
        self.run("INFO replication").contains("role:master")
    }

    /// Makes this node a replica of `primary`, once it knows that node.
    pub fn replicate(&self, primary: &Self) {
        let request = format!("CLUSTER REPLICATE {}", primary.id);
        wait_until("the node knows its primary", || self.run(&request) == "OK");
    }

    /// Returns each node's ID, flags, primary, link state and slots, as this node sees them.
    fn get_view(&self) -> BTreeSet<String> {
        let describe = |line: &str| {
            let words: Vec<_> = line.split(' ').collect();
            [&words[..1], &words[2..4], &words[7..]].concat().join(" ").replace("myself,", "")
        };
        self.run("CLUSTER NODES").lines().map(describe).collect()
    }
}

/// Waits until every node is up, has the same view of all of them, and follows its primary.
#[track_caller]
pub fn wait_for_agreement(nodes: &[ClusterNode]) {
    wait_until("the nodes agree", || {
        let view = nodes[0].get_view();
        view.len() == nodes.len()
            && nodes.iter().all(|node| {
                node.get_view() == view
                    && node.run("CLUSTER INFO").contains("cluster_state:ok")
                    && !node.run("INFO replication").contains("master_link_status:down")
            })
    });
}

/// Joins `nodes` into a cluster in which node `i` replicates node `i % primary_count`.
pub fn form_cluster(nodes: &[ClusterNode], primary_count: usize) {
    for (index, node) in nodes.iter().enumerate() {
        node.expect_ok(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
        if index < primary_count {
            let [first, end] = [index, index + 1].map(|index| index * 16384 / primary_count);
            node.expect_ok(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
        }
        if index > 0 {
            node.meet(&nodes[0]);
        }
    }
    for (index, node) in nodes.iter().enumerate().skip(primary_count) {
        node.replicate(&nodes[index % primary_count]);
    }
    wait_for_agreement(nodes);
}
