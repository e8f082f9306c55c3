//! Replication in the engine: lends it the server's state, and carries out its actions.

mod full_sync;
mod link;
mod role;
mod snapshot_load;
mod stream;
mod wait;

use super::{CommandContext, State};
use crate::client::ClientId;
use crate::replication::{AofProgress, Environment, Replication, ReplicationAction};

/// The interval at which to poll sockets and the disk during a full sync.
const POLL_INTERVAL_MS: u64 = 1;

impl State {
    /// Moves propagated commands to the backlog, and returns the current replication offset.
    pub(crate) fn flush_to_backlog(&mut self) -> u64 {
        self.replication.flush_to_backlog(&mut self.propagator.replicas)
    }

    /// Records that `len` bytes of the stream have been sent to client `id`.
    pub(crate) fn record_stream_sent(&mut self, id: ClientId, len: usize) {
        if self.replication.record_stream_sent(id, len) {
            self.stats.replication_bytes_out += len as u64;
        }
    }

    pub(crate) fn get_replica_memory(&self) -> usize {
        self.replication.get_replica_memory(&self.clients, &self.config)
    }

    fn advance_stream_spill(&mut self) {
        let create_spill = || self.persistence.create_stream_spill(&self.config, &self.run_id);
        self.replication.advance_stream_spill(
            &mut self.clients,
            &self.config,
            self.monotonic_ms,
            create_spill,
        );
    }

    fn get_aof_progress(&self) -> AofProgress {
        let aof = &self.persistence.aof;
        AofProgress {
            is_open: aof.is_open(),
            position: self.get_aof_end_position(),
            synced_position: aof.synced_position(),
        }
    }
}

impl CommandContext<'_> {
    /// Runs `action` on replication, with the parts of the server that it borrows.
    pub(crate) fn with_replication<R>(
        &mut self,
        action: impl FnOnce(&mut Replication, &mut Environment<'_>) -> R,
    ) -> R {
        let now_ms = self.state.monotonic_ms;
        let State { replication, config, clients, stats, propagator, rng, .. } = &mut *self.state;
        let propagation = &mut propagator.replicas;
        let keys = &mut *self.keys;
        action(
            replication,
            &mut Environment { config, keys, clients, stats, propagation, rng, now_ms },
        )
    }

    fn run_replication_action(&mut self, action: Option<ReplicationAction>) {
        let Some(action) = action else { return };
        match action {
            ReplicationAction::StartSnapshot => self.begin_full_syncs(),
            ReplicationAction::LoadSnapshot => self.advance_snapshot_load(),
            ReplicationAction::DropLink(reason) => self.drop_link(reason),
            ReplicationAction::SetPrimary(primary) => self.set_primary(primary),
            ReplicationAction::AbortFailover(reason) => self.abort_failover(reason),
            ReplicationAction::Exit(flags) => {
                if self.save_position_and_exit(flags).is_err() {
                    self.abort_shutdown();
                }
            }
        }
    }

    /// Removes the current client's replication state.
    pub(crate) fn remove_replication_client(&mut self) {
        if self.state.replication.remove_client(self.client) {
            self.update_replication_flags();
        }
        if self.state.replication.link().is_some_and(|link| link.is_connected_by(self.client)) {
            self.drop_link("the connection was closed");
        }
    }

    /// Advances replication once per event loop iteration, so that a replica gets all writes of the
    /// iteration in one system call. Returns the maximum sleep in milliseconds.
    #[inline]
    pub(crate) fn advance_replication(&mut self) -> u64 {
        if self.state.replication.is_unused() {
            return u64::MAX;
        }
        self.state.advance_aof(self.keys);
        self.state.flush_to_backlog();
        let now_ms = self.state.monotonic_ms;
        if !self.state.is_stopping {
            self.run_replication_action(self.state.replication.poll_shutdown(now_ms));
        }
        self.run_replication_action(self.state.replication.poll_failover(now_ms));
        let sleep_ms = self.advance_link().min(self.advance_full_syncs());
        self.unblock_satisfied_waiters();
        // The files hold the final offset, and a replica past it would need a full sync.
        if !self.state.is_stopping {
            self.with_replication(|replication, env| replication.send_getack_and_ping(env));
        }
        self.state.advance_stream_spill();
        let offset = self.state.get_sendable_stream_offset();
        self.with_replication(|replication, env| replication.run_replica_cron(env, offset));
        self.update_replication_flags();
        if self.state.replication.is_stream_spill_busy() {
            return sleep_ms.min(POLL_INTERVAL_MS);
        }
        sleep_ms
    }
}
