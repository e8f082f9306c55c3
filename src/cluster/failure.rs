//! Failure detection, and the cluster's state as this node sees it.
//!
//! A node that does not answer within the node timeout is PFAIL, which is only this node's opinion.
//! It becomes FAIL once a majority of the primaries report the same, and that is broadcast.

use super::Cluster;
use super::message::Body;
use super::node::{NEVER, NodeFlags, NodeId, NodeIndex};
use super::slot_set::SLOT_COUNT;

/// In node timeouts: how long a failure report counts, and how long a primary with slots stays FAIL
/// after it has returned, so that an election in progress can end.
const REPORT_VALIDITY_TIMEOUTS: i64 = 2;
const MIN_FAIL_TIMEOUTS: i64 = 2;

/// How long a primary that has just started, or rejoined the majority, waits to learn whether it
/// has been replaced. The second delay is the node timeout, within these bounds.
const STARTUP_DELAY_MS: i64 = 2000;
const MIN_REJOIN_DELAY_MS: i64 = 500;
const MAX_REJOIN_DELAY_MS: i64 = 5000;

#[derive(Default)]
pub(super) struct Health {
    is_up: bool,
    /// When this node began to take part in the protocol.
    pub started_ms: i64,
    /// Whether `nodes.conf` named other nodes.
    pub was_member_at_start: bool,
    /// When it last found itself without a majority of the primaries.
    in_minority_ms: i64,
}

impl Cluster {
    /// Whether `cluster_state` is `ok`.
    #[inline]
    pub fn is_up(&self) -> bool {
        self.health.is_up
    }

    /// Returns the number of primaries that serve a slot.
    pub fn count_voters(&self) -> usize {
        self.topology.iter().filter(|node| node.is_voter()).count()
    }

    pub(super) fn get_quorum(&self) -> usize {
        self.count_voters() / 2 + 1
    }

    pub(super) fn record_pong(&mut self, index: NodeIndex) {
        let node = &mut self.topology[index];
        node.pong_received_ms = self.now_ms;
        node.ping_sent_ms = NEVER;
        let failed_for_ms = self.now_ms - node.failed_ms;
        let may_be_replaced =
            node.is_voter() && failed_for_ms <= MIN_FAIL_TIMEOUTS * self.options.node_timeout_ms;
        if node.flags.contains(NodeFlags::PFAIL) || node.is_failed() && !may_be_replaced {
            if node.is_failed() {
                log::info!("Clear FAIL state for node {node}: it is reachable again");
            }
            node.flags -= NodeFlags::FAILING;
            self.mark_changed();
        }
    }

    /// Marks the node PFAIL if it has sent nothing for a node timeout since an unanswered ping.
    pub(super) fn check_timeout(&mut self, index: NodeIndex) {
        let node = &mut self.topology[index];
        let silent_since_ms = node.ping_sent_ms.max(node.data_received_ms);
        if node.ping_sent_ms != NEVER
            && self.now_ms - silent_since_ms > self.options.node_timeout_ms
            && !node.flags.intersects(NodeFlags::FAILING)
        {
            log::debug!("Node {node} is possibly failing");
            node.flags |= NodeFlags::PFAIL;
            self.fail_if_agreed(index);
        }
    }

    pub(super) fn record_failure_report(
        &mut self,
        index: NodeIndex,
        reporter: NodeIndex,
        is_failing: bool,
    ) {
        let is_failing = is_failing && self.topology[reporter].is_primary();
        let reports = &mut self.topology[index].failure_reports;
        let old_count = reports.len();
        reports.retain(|report| report.0 != reporter);
        if !is_failing {
            return;
        }
        reports.push((reporter, self.now_ms));
        if reports.len() > old_count {
            let (reporter, node) = (&self.topology[reporter], &self.topology[index]);
            log::debug!("Node {reporter} reported node {node} as not reachable.");
        }
        self.fail_if_agreed(index);
    }

    /// Discards the expired reports about a node, and counts the rest.
    pub fn count_failure_reports(&mut self, index: NodeIndex) -> usize {
        let oldest_ms = self.now_ms - REPORT_VALIDITY_TIMEOUTS * self.options.node_timeout_ms;
        let reports = &mut self.topology[index].failure_reports;
        reports.retain(|(_, reported_ms)| *reported_ms >= oldest_ms);
        reports.len()
    }

    fn fail_if_agreed(&mut self, index: NodeIndex) {
        if !self.topology[index].flags.contains(NodeFlags::PFAIL) {
            return;
        }
        let my_report_count = usize::from(self.topology.myself().is_primary());
        if self.count_failure_reports(index) + my_report_count >= self.get_quorum() {
            log::info!("Marking node {} as failing (quorum reached)", self.topology[index]);
            self.mark_failed(index);
            self.broadcast(Body::Fail(self.topology[index].id));
        }
    }

    pub(super) fn handle_fail_message(&mut self, sender: NodeIndex, id: &NodeId) {
        let Some(index) = self.topology.find_node(id) else { return };
        let node = &self.topology[index];
        if !node.is_myself() && !node.is_failed() {
            log::info!("FAIL message received from {} about {node}", self.topology[sender]);
            self.mark_failed(index);
        }
    }

    fn mark_failed(&mut self, index: NodeIndex) {
        let node = &mut self.topology[index];
        node.flags = (node.flags - NodeFlags::PFAIL) | NodeFlags::FAIL;
        node.failed_ms = self.now_ms;
        self.mark_changed();
    }

    /// Recomputes the cluster's state.
    pub fn update_health(&mut self) {
        let mut served_slot_count = 0;
        let mut reachable_voter_count = 0;
        for node in self.topology.iter() {
            if !node.is_failed() {
                served_slot_count += node.slot_count;
            }
            if node.is_voter() && !node.flags.intersects(NodeFlags::FAILING) {
                reachable_voter_count += 1;
            }
        }
        let mut is_up = served_slot_count == SLOT_COUNT || !self.options.requires_full_coverage;
        let is_primary = self.topology.myself().is_primary();
        let started_ms = self.health.started_ms;
        let is_starting = started_ms == NEVER || self.now_ms - started_ms < STARTUP_DELAY_MS;
        // A node that knows no other cannot have been replaced.
        if is_primary && is_starting && !self.is_up() && self.health.was_member_at_start {
            return;
        }
        if reachable_voter_count < self.get_quorum() {
            is_up = false;
            // A node that knows of no slot is not partitioned from any.
            if self.count_voters() > 0 {
                self.health.in_minority_ms = self.now_ms;
            }
        }
        let rejoin_delay_ms =
            self.options.node_timeout_ms.clamp(MIN_REJOIN_DELAY_MS, MAX_REJOIN_DELAY_MS);
        let is_rejoining = is_primary && self.now_ms - self.health.in_minority_ms < rejoin_delay_ms;
        if is_up == self.is_up() || is_up && is_rejoining {
            return;
        }
        if is_up {
            log::info!("Cluster state changed: ok");
        } else {
            log::warn!("Cluster state changed: fail");
        }
        self.health.is_up = is_up;
        self.effects.is_routing_changed = true;
    }
}
