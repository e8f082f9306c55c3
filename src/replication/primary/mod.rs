//! The primary's side: answering SYNC and PSYNC, and sending the stream. A replica with
//! sub-replicas runs this too.

mod catch_up;
mod connected_replica;
mod full_sync;
mod replica_set;
mod snapshot_transfer;

use std::io::IoSlice;

pub(crate) use connected_replica::{Replica, ReplicaCapabilities, SnapshotFilter};
pub(crate) use full_sync::{SnapshotFormat, SnapshotOutput};
pub(crate) use replica_set::ReplicaSet;

use super::{Environment, Replication};
use crate::client::{ClientFlags, ClientId, Clients};
use crate::config::Config;
use connected_replica::{ReplicaState, is_over_limit};

const PING: &[u8] = b"*1\r\n$4\r\nping\r\n";
const GETACK: &[u8] = b"*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n";

impl Replication {
    /// Makes client `id` a replica. `position` is the replication ID and offset of PSYNC.
    pub(crate) fn add_replica(
        &mut self,
        env: &mut Environment<'_>,
        id: ClientId,
        position: Option<(&[u8], Option<u64>)>,
    ) {
        let end_offset = self.flush_to_backlog(env.propagation);
        let client = &mut env.clients[id];
        client.flags |= ClientFlags::REPLICA | ClientFlags::REPLY_OFF;
        let mut capabilities = self.replicas.pending_capabilities.remove(&id).unwrap_or_default();
        capabilities.is_rdb_only |= capabilities.filter != SnapshotFilter::All;
        if capabilities.host.is_empty()
            && let Some((remote, _)) = client.peer.addresses
        {
            capabilities.host = remote.ip().to_canonical().to_string();
        }
        let mut replica = Replica::new(id, capabilities, position.is_some(), env.now_ms);
        let hard_limit_bytes = env.config.client_output_buffer_limit.replica.hard_bytes;
        if let Some((requested_id, Some(offset))) = position
            && !replica.capabilities.is_rdb_only
            && self.backlog.contains_offset(offset)
            // The backlog may hold more than its size. A replica that far behind would be
            // disconnected at once, and would then repeat the same request.
            && !is_over_limit(end_offset - offset, hard_limit_bytes, env.config)
            && let Some(replid) = self.replid.find_continuation(requested_id, offset)
        {
            log::info!(
                "Partial resynchronization request from {} accepted, sending {} bytes of backlog",
                replica.format_address(),
                end_offset - offset
            );
            env.stats.partial_syncs += 1;
            replica.state = ReplicaState::Online;
            replica.sent_offset = offset;
            replica.is_catching_up = false;
            if replica.capabilities.supports_psync2 {
                client.reply.add_status(format!("CONTINUE {replid}"));
            } else {
                client.reply.add_status("CONTINUE");
            }
        } else {
            log::info!("Full resync requested by replica {}", replica.format_address());
            env.stats.full_syncs += 1;
            env.stats.partial_syncs_refused +=
                u64::from(position.is_some_and(|(id, _)| id != b"?"));
        }
        if !self.backlog.is_active() && !replica.capabilities.is_rdb_only {
            // Writes have not advanced the offset, so the old ID no longer identifies this data
            // set.
            self.reset_replid(env.rng);
            self.backlog.reset(end_offset, true);
            env.propagation.set_enabled(true);
        }
        if self.replicas.is_empty() {
            self.last_ping_ms = env.now_ms;
        }
        if self.replicas.add(replica, end_offset) {
            // A PING now gives the older link a later offset to acknowledge, if it is alive.
            self.last_ping_ms = i64::MIN;
        }
    }

    /// The part of the stream that is to follow a replica's other output.
    pub(crate) fn get_unsent_slices(&self, id: ClientId) -> impl Iterator<Item = IoSlice<'_>> {
        let online =
            self.replicas.get(id).filter(|replica| matches!(replica.state, ReplicaState::Online));
        online.into_iter().flat_map(|replica| {
            let offset = replica.sent_offset;
            let is_spilled = offset < self.backlog.start();
            let spilled = is_spilled.then(|| replica.spill_reader.get_io_slices(offset));
            let resident =
                (!is_spilled).then(|| self.backlog.get_io_slices(offset, self.sendable_offset));
            spilled.into_iter().flatten().chain(resident.into_iter().flatten())
        })
    }

    /// Records that the first `len` bytes of [`Self::get_unsent_slices`] have been sent. Returns
    /// whether client `id` is a replica.
    pub(crate) fn record_stream_sent(&mut self, id: ClientId, len: usize) -> bool {
        let Some(replica) = self.replicas.get_mut(id) else { return false };
        replica.sent_offset += len as u64;
        true
    }

    /// Memory that is held only because replicas are behind.
    pub(crate) fn get_replica_memory(&self, clients: &Clients, config: &Config) -> usize {
        let outputs = self.replicas.iter().map(|replica| clients[replica.id].reply.memory_usage());
        self.backlog.memory_usage().saturating_sub(config.repl_backlog_size)
            + outputs.sum::<usize>()
    }

    /// Appends REPLCONF GETACK and the periodic PING to the stream.
    pub(crate) fn send_getack_and_ping(&mut self, env: &Environment<'_>) {
        // In a manual failover, a Redis replica waits to be at exactly the announced offset.
        if self.is_paused_by_cluster {
            return;
        }
        let is_getack_pending = std::mem::take(&mut self.is_getack_pending);
        if self.is_replica() || !self.replicas.iter().any(Replica::needs_backlog) {
            return;
        }
        if is_getack_pending {
            self.backlog.append(GETACK);
        }
        // A failover waits for a replica to reach the end offset, so no PING may advance it.
        if env.now_ms.abs_diff(self.last_ping_ms) / 1000 >= env.config.repl_ping_replica_period
            && self.failover.is_none()
        {
            self.last_ping_ms = env.now_ms;
            self.backlog.append(PING);
        }
    }

    /// Schedules output to replicas, trims the backlog, and enforces timeouts and limits. The
    /// stream is sent up to `sendable_offset`.
    pub(crate) fn run_replica_cron(&mut self, env: &mut Environment<'_>, sendable_offset: u64) {
        let end_offset = self.backlog.end();
        self.sendable_offset = sendable_offset;
        let mut min_needed_offset = end_offset.saturating_sub(env.config.repl_backlog_size as u64);
        for replica in self.replicas.iter().filter(|replica| replica.needs_backlog()) {
            min_needed_offset = min_needed_offset.min(replica.get_resident_offset(&self.backlog));
            if replica.sent_offset < self.sendable_offset {
                env.clients.schedule_client(replica.id);
            }
        }
        self.backlog.trim(min_needed_offset);
        self.replicas.disconnect_stalled(env, &self.backlog);
        self.expire_backlog(env);
    }

    fn expire_backlog(&mut self, env: &mut Environment<'_>) {
        if !self.replicas.is_empty() || self.is_replica() {
            self.last_replica_seen_ms = env.now_ms;
            return;
        }
        let ttl = env.config.repl_backlog_ttl;
        let unused_seconds = env.now_ms.abs_diff(self.last_replica_seen_ms) / 1000;
        if self.backlog.is_active() && ttl > 0 && unused_seconds >= ttl {
            log::info!("Replication backlog freed after {ttl} seconds without connected replicas");
            self.backlog.reset(self.backlog.end(), false);
            self.reset_replid(env.rng);
            env.propagation.set_enabled(false);
        }
    }
}
