//! SHUTDOWN: writes are paused until the replicas have caught up, so none is lost.

use super::{Replication, ReplicationAction};
use crate::client::ClientId;
use crate::config::ShutdownFlags;

pub(super) struct PendingShutdown {
    flags: ShutdownFlags,
    deadline_ms: i64,
    /// The clients that sent SHUTDOWN, which get a reply only if it fails.
    clients: Vec<ClientId>,
}

impl Replication {
    /// Whether a replica has yet to acknowledge a write in the backlog.
    pub(crate) fn has_lagging_replica(&self) -> bool {
        self.replicas.iter().any(|replica| replica.is_behind(self.last_write_offset))
    }

    /// Starts to wait for the replicas. A shutdown that is already waiting keeps its deadline.
    pub(crate) fn begin_shutdown(
        &mut self,
        flags: ShutdownFlags,
        deadline_ms: i64,
        client: Option<ClientId>,
    ) {
        log::info!("Waiting for replicas before shutting down");
        self.is_getack_pending = true;
        let shutdown = self.shutdown.get_or_insert(PendingShutdown {
            flags,
            deadline_ms,
            clients: Vec::new(),
        });
        shutdown.flags = flags;
        shutdown.clients.extend(client);
    }

    /// Aborts the pending shutdown, if any, and returns the clients that wait for it.
    pub(crate) fn abort_shutdown(&mut self) -> Option<Vec<ClientId>> {
        let shutdown = self.shutdown.take()?;
        log::warn!("Shutdown aborted");
        Some(shutdown.clients)
    }

    /// When a pending shutdown stops waiting for the replicas, on the monotonic clock.
    pub(crate) fn get_shutdown_deadline_ms(&self) -> Option<i64> {
        self.shutdown.as_ref().map(|shutdown| shutdown.deadline_ms)
    }

    pub(crate) fn poll_shutdown(&self, now_ms: i64) -> Option<ReplicationAction> {
        let shutdown = self.shutdown.as_ref()?;
        let is_ready = now_ms >= shutdown.deadline_ms || !self.has_lagging_replica();
        is_ready.then_some(ReplicationAction::Exit(shutdown.flags))
    }
}
