//! FAILOVER: writes are paused until a replica has caught up, and then the two swap roles.

use super::{Replica, Replication, ReplicationAction};
use crate::config::PrimaryAddress;

pub struct Failover {
    /// If `None`, the first replica to catch up is promoted.
    pub target: Option<PrimaryAddress>,
    pub deadline_ms: Option<i64>,
    /// At the deadline the target is promoted, whether it has caught up or not.
    pub(crate) is_forced: bool,
}

impl Replication {
    pub(crate) fn is_failing_over(&self) -> bool {
        self.failover.is_some()
    }

    pub(crate) fn begin_failover(&mut self, failover: Failover) {
        log::info!("FAILOVER requested");
        self.failover = Some(failover);
        self.is_getack_pending = true;
    }

    /// Remains the primary or, if already demoted, asks to become the primary again.
    pub(crate) fn abort_failover(&mut self, reason: &str) -> Option<ReplicationAction> {
        log::warn!("FAILOVER aborted: {reason}");
        self.failover = None;
        self.is_replica().then_some(ReplicationAction::SetPrimary(None))
    }

    pub(crate) fn poll_failover(&self, now_ms: i64) -> Option<ReplicationAction> {
        let failover = self.failover.as_ref()?;
        // Once demoted, this server promotes the target with PSYNC FAILOVER.
        if self.is_replica() || self.is_getack_pending {
            return None;
        }
        let caught_up = (self.replicas.iter())
            .filter(|replica| replica.is_at_offset(self.backlog.end()))
            .map(Replica::address)
            .find(|address| failover.target.as_ref().is_none_or(|target| target == address));
        if caught_up.is_some() {
            return Some(ReplicationAction::SetPrimary(caught_up));
        }
        if now_ms < failover.deadline_ms? {
            return None;
        }
        if failover.is_forced && failover.target.is_some() {
            return Some(ReplicationAction::SetPrimary(failover.target.clone()));
        }
        Some(ReplicationAction::AbortFailover("no replica caught up in time"))
    }
}
