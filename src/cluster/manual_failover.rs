//! CLUSTER FAILOVER. Without an option it loses no write:
//!
//! ```text
//!   replica                          primary
//!   MFSTART ───────────────────────> pauses writes
//!   waits for that offset <───────── PING with PAUSED and its final offset
//!   wins an election ──────────────> becomes a replica, and redirects the paused clients
//! ```

use super::Cluster;
use super::election::Election;
use super::message::{Body, HeartbeatKind};
use super::node::NodeIndex;

const TIMEOUT_MS: i64 = 5000;
/// The primary stays paused this much longer, so that it hears of an election won at the deadline.
const PAUSE_MARGIN_MS: i64 = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailoverMode {
    Coordinated,
    /// An election without the primary's cooperation.
    Force,
    /// No election: the replica takes a new epoch by itself.
    Takeover,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// On the primary, until the server confirms that no write is running.
    Pausing {
        replica: NodeIndex,
    },
    Paused {
        replica: NodeIndex,
    },
    /// On the replica.
    AwaitingOffset,
    CatchingUp {
        offset: u64,
    },
    Electing,
}

pub(super) struct ManualFailover {
    phase: Phase,
    deadline_ms: i64,
}

impl Cluster {
    pub fn begin_manual_failover(&mut self, mode: FailoverMode) -> Result<(), &'static str> {
        if self.topology.myself().is_primary() {
            return Err("ERR You should send CLUSTER FAILOVER to a replica");
        }
        let primary = self.topology.get_my_primary();
        let primary = primary.ok_or("ERR I'm a replica but my master is unknown to me")?;
        let phase = match mode {
            FailoverMode::Takeover => {
                log::info!("Taking over the master (user request)");
                self.bump_epoch();
                self.replace_primary();
                return Ok(());
            }
            FailoverMode::Force => Phase::Electing,
            FailoverMode::Coordinated => {
                if primary.is_failed() || primary.outbound_link.is_none() {
                    return Err("ERR Master is down or failed, please use CLUSTER FAILOVER FORCE");
                }
                self.send_to_node(primary.index, self.create_packet(Body::ManualFailoverStart));
                Phase::AwaitingOffset
            }
        };
        log::info!("Manual failover user request accepted");
        self.manual_failover =
            Some(ManualFailover { phase, deadline_ms: self.now_ms + TIMEOUT_MS });
        self.election = Election::Idle;
        Ok(())
    }

    pub(super) fn handle_manual_failover_start(&mut self, replica: NodeIndex) {
        let node = &self.topology[replica];
        if node.primary == Some(NodeIndex::MYSELF) && self.topology.myself().is_primary() {
            log::info!("Manual failover requested by replica {node}");
            let deadline_ms = self.now_ms + TIMEOUT_MS + PAUSE_MARGIN_MS;
            self.manual_failover =
                Some(ManualFailover { phase: Phase::Pausing { replica }, deadline_ms });
        }
    }

    fn get_manual_failover_phase(&self) -> Option<Phase> {
        Some(self.manual_failover.as_ref()?.phase)
    }

    fn set_manual_failover_phase(&mut self, phase: Phase) {
        if let Some(failover) = &mut self.manual_failover {
            failover.phase = phase;
        }
    }

    /// Returns the replica for which this primary pauses writes.
    pub(super) fn get_manual_failover_replica(&self) -> Option<NodeIndex> {
        match self.get_manual_failover_phase()? {
            Phase::Pausing { replica } | Phase::Paused { replica } => Some(replica),
            _ => None,
        }
    }

    pub(super) fn is_paused_for_manual_failover(&self) -> bool {
        matches!(self.get_manual_failover_phase(), Some(Phase::Paused { .. }))
    }

    /// Whether this replica may stand although its primary has not failed.
    pub(super) fn may_force_election(&self) -> bool {
        self.get_manual_failover_phase() == Some(Phase::Electing)
    }

    pub(super) fn forget_manual_failover_of(&mut self, index: NodeIndex) {
        if self.get_manual_failover_replica() == Some(index) {
            self.manual_failover = None;
        }
    }

    pub(super) fn record_paused_offset(&mut self, sender: NodeIndex, offset: u64) {
        if self.topology.myself().primary == Some(sender)
            && self.get_manual_failover_phase() == Some(Phase::AwaitingOffset)
        {
            log::info!("Received replication offset for paused master manual failover: {offset}");
            self.set_manual_failover_phase(Phase::CatchingUp { offset });
        }
    }

    pub(super) fn advance_manual_failover(&mut self) {
        let Some(failover) = &self.manual_failover else { return };
        if self.now_ms > failover.deadline_ms {
            log::warn!("Manual failover timed out");
            self.manual_failover = None;
            return;
        }
        match failover.phase {
            Phase::Pausing { replica } if self.replication.are_writes_paused => {
                self.set_manual_failover_phase(Phase::Paused { replica });
                self.send_heartbeat(replica, HeartbeatKind::Ping);
            }
            // An offset means nothing until the link is up: it may be that of another stream.
            Phase::CatchingUp { offset }
                if self.replication.link_idle_ms.is_some() && self.replication.offset >= offset =>
            {
                log::info!("All master replication stream processed, manual failover can start");
                self.set_manual_failover_phase(Phase::Electing);
            }
            _ => {}
        }
    }
}
