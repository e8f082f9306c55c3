//! The line that describes a node, in CLUSTER NODES and in `nodes.conf`:
//!
//! ```text
//!   id ip:port@bus-port[,hostname[,name=value...]] flags primary ping pong epoch link slots...
//! ```

use std::fmt::Write;

use super::Cluster;
use super::node::{Node, NodeFlags};

pub(super) const FLAG_NAMES: [(NodeFlags, &str); 8] = [
    (NodeFlags::MYSELF, "myself"),
    (NodeFlags::PRIMARY, "master"),
    (NodeFlags::REPLICA, "slave"),
    (NodeFlags::PFAIL, "fail?"),
    (NodeFlags::FAIL, "fail"),
    (NodeFlags::HANDSHAKE, "handshake"),
    (NodeFlags::NO_ADDRESS, "noaddr"),
    (NodeFlags::NO_FAILOVER, "nofailover"),
];

impl Cluster {
    /// Formats a node for a client, with the client port that matches the client's own connection.
    pub fn describe_node(&self, node: &Node, is_tls: bool) -> String {
        let mut address = format_address(node, is_tls);
        if !node.hostname.is_empty() {
            _ = write!(address, ",{}", node.hostname);
        }
        self.format_line(node, &address)
    }

    /// Returns the contents of `nodes.conf`.
    pub fn format_nodes_file(&self) -> String {
        let is_tls = self.options.is_bus_tls;
        let mut text = String::new();
        for node in self.topology.iter().filter(|node| !node.is_in_handshake()) {
            let mut address = format_address(node, is_tls);
            let other_port_name = if is_tls { "tcp-port" } else { "tls-port" };
            let other_port = node.ports.get_client_port(!is_tls);
            _ = write!(address, ",{},{other_port_name}={other_port}", node.hostname);
            if !node.human_name.is_empty() {
                _ = write!(address, ",nodename={}", node.human_name);
            }
            // Redis refuses a file in which a replica and its primary name different shards.
            _ = write!(address, ",shard-id={}", self.get_shard_id(node));
            _ = writeln!(text, "{}", self.format_line(node, &address));
        }
        _ = writeln!(
            text,
            "vars currentEpoch {} lastVoteEpoch {}",
            self.current_epoch, self.last_vote_epoch
        );
        text
    }

    fn format_line(&self, node: &Node, address: &str) -> String {
        let names = FLAG_NAMES.iter().filter(|(flag, _)| node.flags.contains(*flag));
        let mut flags = names.map(|(_, name)| *name).collect::<Vec<_>>().join(",");
        if flags.is_empty() {
            flags.push_str("noflags");
        }
        let is_connected = node.is_myself() || self.is_connected_to(node.index);
        let mut line = format!(
            "{} {address} {flags} {} {} {} {} {}",
            node.id,
            node.primary.map_or("-", |primary| self.topology[primary].id.as_str()),
            self.to_unix_ms(node.ping_sent_ms),
            self.to_unix_ms(node.pong_received_ms),
            self.topology.get_shard_primary(node.index).config_epoch,
            if is_connected { "connected" } else { "disconnected" },
        );
        for range in node.get_slot_ranges() {
            _ = write!(line, " {}", range.start());
            if range.end() != range.start() {
                _ = write!(line, "-{}", range.end());
            }
        }
        if node.is_myself() {
            for (slot, target) in &self.topology.migrating {
                _ = write!(line, " [{slot}->-{}]", self.topology[*target].id);
            }
            for (slot, source) in &self.topology.importing {
                _ = write!(line, " [{slot}-<-{}]", self.topology[*source].id);
            }
        }
        line
    }
}

fn format_address(node: &Node, is_tls: bool) -> String {
    format!("{}:{}@{}", node.ip, node.ports.get_client_port(is_tls), node.ports.bus)
}
