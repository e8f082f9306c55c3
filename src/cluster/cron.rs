//! The timers: connecting, pinging, and closing the links that are stuck.

use super::Cluster;
use super::link::Link;
use super::message::HeartbeatKind;
use super::node::{LinkId, NEVER, NodeFlags, NodeIndex};

const TICK_MS: i64 = 100;
/// Once in this many ticks, the stalest of a few random nodes is pinged, so that gossip flows even
/// with a long node timeout.
const RANDOM_PING_TICKS: u64 = 10;
const RANDOM_PING_SAMPLE_COUNT: usize = 5;
const MIN_HANDSHAKE_TIMEOUT_MS: i64 = 1000;
/// An inbound link from an unknown peer is closed after this, or two node timeouts, without input.
const MIN_IDLE_TIMEOUT_MS: i64 = 60_000;
/// An inbound link carries only replies, so this much means that its peer does not read them.
const MAX_UNREAD_REPLY_BYTES: usize = 8 << 20;

impl Cluster {
    /// Runs the timers, and what follows from the last messages and commands. Returns the
    /// milliseconds until it must be called again.
    pub fn advance(&mut self) -> u64 {
        if self.health.started_ms == NEVER {
            self.health.started_ms = self.now_ms;
        }
        let is_tick = self.now_ms >= self.next_tick_ms;
        if is_tick {
            self.next_tick_ms = self.now_ms + TICK_MS;
            self.run_tick();
        }
        if is_tick || self.effects.is_routing_changed {
            self.shorten_replication_chain();
            self.update_health();
        }
        self.advance_manual_failover();
        self.advance_election();
        (self.next_tick_ms - self.now_ms) as u64
    }

    fn run_tick(&mut self) {
        self.tick_count += 1;
        self.blacklist.retain(|_, expiry_ms| *expiry_ms > self.now_ms);
        self.close_stuck_links();
        for index in self.topology.list_peers() {
            self.tick_node(index);
        }
        if self.tick_count.is_multiple_of(RANDOM_PING_TICKS) {
            self.ping_random_node();
        }
        self.migrate_if_needed();
    }

    fn tick_node(&mut self, index: NodeIndex) {
        let node = &self.topology[index];
        let handshake_timeout_ms = self.options.node_timeout_ms.max(MIN_HANDSHAKE_TIMEOUT_MS);
        if node.is_in_handshake() && self.now_ms - node.created_ms > handshake_timeout_ms {
            log::debug!("Handshake with {}:{} timed out", node.ip, node.ports.bus);
            return self.remove_node(index);
        }
        if node.flags.contains(NodeFlags::NO_ADDRESS) {
            // It cannot be pinged, so it must time out for its replica to take over.
            if node.ping_sent_ms == NEVER {
                self.topology[index].ping_sent_ms = self.now_ms;
            }
        } else if node.outbound_link.is_none() {
            self.open_link(index);
        } else if self.is_connected_to(index) && !node.is_in_handshake() {
            let is_ping_due = node.ping_sent_ms == NEVER
                && self.now_ms - node.pong_received_ms > self.options.ping_interval_ms;
            if is_ping_due || self.get_manual_failover_replica() == Some(index) {
                self.send_heartbeat(index, HeartbeatKind::Ping);
            }
        }
        if !self.topology[index].is_in_handshake() {
            self.count_failure_reports(index);
            self.check_timeout(index);
        }
    }

    fn ping_random_node(&mut self) {
        let mut candidates = self.topology.list_peers();
        candidates.retain(|index| {
            self.topology[*index].ping_sent_ms == NEVER && self.is_connected_to(*index)
        });
        self.rng.shuffle(&mut candidates);
        candidates.truncate(RANDOM_PING_SAMPLE_COUNT);
        let stalest = candidates.iter().min_by_key(|index| self.topology[**index].pong_received_ms);
        if let Some(&index) = stalest {
            self.send_heartbeat(index, HeartbeatKind::Ping);
        }
    }

    fn close_stuck_links(&mut self) {
        let mut stuck_links: Vec<LinkId> = Vec::new();
        for (&id, link) in &self.links {
            let max_bytes = self.options.max_unsent_bytes;
            if max_bytes != 0 && link.unsent_bytes() > max_bytes {
                log::warn!(
                    "Closing a bus link with {} unsent bytes (cluster-link-sendbuf-limit)",
                    link.unsent_bytes()
                );
                self.stats.overflow_count += 1;
                stuck_links.push(id);
            } else if self.is_link_stuck(link) {
                stuck_links.push(id);
            }
        }
        for id in stuck_links {
            self.close_link(id);
        }
    }

    fn is_link_stuck(&self, link: &Link) -> bool {
        let timeout_ms = self.options.node_timeout_ms;
        if link.is_inbound() && link.unsent_bytes() > MAX_UNREAD_REPLY_BYTES {
            return true;
        }
        let Some(index) = link.node else {
            return self.now_ms - link.received_ms > MIN_IDLE_TIMEOUT_MS.max(2 * timeout_ms);
        };
        let node = &self.topology[index];
        if link.is_inbound() || node.ping_sent_ms == NEVER {
            return false;
        }
        // Reconnect before the node is suspected, in case only the connection is broken. Output
        // that waits for a frozen disk is dropped too, so that it does not accumulate.
        let is_silent = self.now_ms - node.data_received_ms > timeout_ms / 2;
        self.now_ms - link.created_ms > timeout_ms
            && self.now_ms - node.ping_sent_ms > timeout_ms / 2
            && (is_silent || !link.is_connected() || link.is_held(self.versions.saved))
    }
}
