//! The primary's side of a full sync: sending replicas an RDB.
//!
//! It uses the keyspace scan of BGSAVE, and all waiting replicas share one scan. That runs at the
//! rate of the fastest of them, unless something is waiting for it to end. What a slower replica
//! has yet to read is spilled to a file. Concurrent writes accumulate in the backlog, whose
//! older part is spilled too (`catch_up.rs`).

use std::io;
use std::rc::Rc;

use super::connected_replica::{Replica, ReplicaState, SnapshotFilter};
use super::replica_set::ReplicaSet;
use super::snapshot_transfer::{Framing, SnapshotTransfer};
use crate::client::{ClientId, Clients};
use crate::persistence::{Chunk, ChunkStore, Sink};
use crate::replication::{Environment, Replication, ReplicationAction, generate_id};
use crate::resp::Reply;

/// The interval between keepalive newlines to a replica that is waiting for its snapshot.
const KEEPALIVE_INTERVAL_MS: i64 = 1000;

/// The form in which a replica needs its snapshot.
pub(crate) enum SnapshotFormat {
    /// No keys, which is small enough to generate synchronously.
    WithoutKeys {
        has_functions: bool,
    },
    WithKeys,
}

/// What the caller provides for each [`SnapshotFormat`], in the same order.
pub(crate) enum SnapshotOutput {
    Complete(Vec<u8>),
    /// The store of the scan that is about to begin.
    Scan(Rc<ChunkStore>),
}

/// Passes the snapshot to every replica for which it is being generated.
struct ReplicaSink<'a> {
    replicas: &'a mut [Replica],
    clients: &'a mut Clients,
    bytes_out: &'a mut u64,
}

impl ReplicaSink<'_> {
    fn iter_transfers(&self) -> impl Iterator<Item = &SnapshotTransfer> {
        self.replicas.iter().filter_map(Replica::get_incomplete_transfer)
    }
}

impl Sink for ReplicaSink<'_> {
    fn has_capacity(&mut self) -> io::Result<bool> {
        if self.iter_transfers().next().is_none() {
            return Err(io::Error::other("no replica is waiting for the snapshot"));
        }
        Ok(self.iter_transfers().any(SnapshotTransfer::has_capacity))
    }

    fn is_starved(&self) -> bool {
        self.iter_transfers().all(SnapshotTransfer::is_starved)
    }

    fn accept_chunk(&mut self, chunk: Chunk) {
        for replica in &mut *self.replicas {
            if let ReplicaState::Syncing(transfer) = &mut replica.state
                && !transfer.is_complete
            {
                transfer.push(chunk.clone());
                *self.bytes_out += send_chunks(self.clients, replica) as u64;
            }
        }
    }
}

fn send_to_replica(clients: &mut Clients, replica: &Replica, bytes: &[u8]) {
    if let Some(client) = clients.schedule_client(replica.id) {
        client.reply.add_raw(bytes);
    }
}

/// Refills the output buffer of a replica that is syncing, and returns the length added.
fn send_chunks(clients: &mut Clients, replica: &mut Replica) -> usize {
    let ReplicaState::Syncing(transfer) = &mut replica.state else { return 0 };
    match transfer.fill_reply(&mut clients[replica.id].reply) {
        Ok(0) => 0,
        Ok(len) => {
            clients.schedule_client(replica.id);
            len
        }
        Err(error) => {
            abort_full_sync(clients, replica, &error);
            0
        }
    }
}

pub(super) fn abort_full_sync(clients: &mut Clients, replica: &mut Replica, error: &io::Error) {
    log::warn!("Full resync of replica {} failed: {error}", replica.format_address());
    replica.state = ReplicaState::Failed;
    clients.kill(replica.id);
}

/// Ends the full sync of a replica whose output buffer has the last chunk.
fn finish_transfer(env: &mut Environment<'_>, replica: &mut Replica) {
    let ReplicaState::Syncing(transfer) = &replica.state else { return };
    if !transfer.is_sent() {
        return;
    }
    let mut next_state = ReplicaState::Online;
    if let Framing::EofMark(eof_mark) = &transfer.framing {
        send_to_replica(env.clients, replica, eof_mark.as_bytes());
        next_state = ReplicaState::AwaitingFirstAck;
    }
    replica.finish_snapshot(next_state, &mut env.clients[replica.id], env.now_ms);
    env.clients.schedule_client(replica.id);
}

fn begin_full_sync(
    env: &mut Environment<'_>,
    replica: &mut Replica,
    replid: &str,
    output: SnapshotOutput,
) {
    let mut preamble = Reply::default();
    if replica.uses_psync {
        preamble.add_status(format!("FULLRESYNC {replid} {}", replica.sent_offset));
    }
    match output {
        SnapshotOutput::Complete(snapshot) => {
            preamble.add_raw(format!("${}\r\n", snapshot.len()).as_bytes());
            preamble.add_raw(&snapshot);
            let client = &mut env.clients[replica.id];
            replica.finish_snapshot(ReplicaState::AwaitingFirstAck, client, env.now_ms);
        }
        SnapshotOutput::Scan(store) => {
            let mut framing = Framing::Length(0);
            if replica.capabilities.supports_eof {
                let eof_mark = generate_id(env.rng);
                preamble.add_raw(format!("$EOF:{eof_mark}\r\n").as_bytes());
                framing = Framing::EofMark(eof_mark);
            }
            replica.state = ReplicaState::Syncing(SnapshotTransfer::new(store, framing));
        }
    }
    send_to_replica(env.clients, replica, preamble.flatten());
}

impl ReplicaSet {
    pub(crate) fn has_full_sync(&self) -> bool {
        !self.iter().all(Replica::is_online)
    }

    pub(crate) fn has_waiting_replica(&self) -> bool {
        self.iter().any(Replica::is_waiting_for_snapshot)
    }

    /// The replicas that are waiting for a snapshot.
    pub(crate) fn list_waiting(&self) -> Vec<(ClientId, SnapshotFormat)> {
        let get_format = |replica: &Replica| match replica.capabilities.filter {
            SnapshotFilter::Empty => SnapshotFormat::WithoutKeys { has_functions: false },
            SnapshotFilter::Functions => SnapshotFormat::WithoutKeys { has_functions: true },
            SnapshotFilter::All => SnapshotFormat::WithKeys,
        };
        let waiting = self.iter().filter(|replica| replica.is_waiting_for_snapshot());
        waiting.map(|replica| (replica.id, get_format(replica))).collect()
    }

    /// The sink for the snapshot that follows [`Replication::begin_full_syncs`]. It fails once no
    /// replica is left to receive it.
    pub(crate) fn get_snapshot_sink<'a>(
        &'a mut self,
        clients: &'a mut Clients,
        bytes_out: &'a mut u64,
    ) -> impl Sink {
        ReplicaSink { replicas: &mut self.connected, clients, bytes_out }
    }

    /// Called when the sink has the whole snapshot, or the snapshot has failed.
    pub(crate) fn finish_snapshot(&mut self, env: &mut Environment<'_>, error: Option<&io::Error>) {
        for replica in self.connected.iter_mut().filter(|replica| replica.is_snapshot_sink()) {
            if let Some(error) = error {
                abort_full_sync(env.clients, replica, error);
            } else if let ReplicaState::Syncing(transfer) = &mut replica.state {
                transfer.mark_complete(&mut env.clients[replica.id].reply);
            }
        }
    }

    /// Refills the output buffers of replicas that are syncing, and sends keepalive newlines to
    /// those that wait. Returns whether any got a part of its snapshot.
    pub(crate) fn advance_full_syncs(&mut self, env: &mut Environment<'_>) -> bool {
        let mut sent_bytes = 0;
        for replica in &mut self.connected {
            sent_bytes += send_chunks(env.clients, replica);
            finish_transfer(env, replica);
            let mut needs_keepalive = replica.is_waiting_for_snapshot();
            if let ReplicaState::Syncing(transfer) = &replica.state {
                transfer.poll_spill();
                needs_keepalive = transfer.is_waiting_for_length();
            }
            if needs_keepalive && env.now_ms - replica.last_keepalive_ms >= KEEPALIVE_INTERVAL_MS {
                replica.last_keepalive_ms = env.now_ms;
                send_to_replica(env.clients, replica, b"\n");
            }
        }
        env.stats.replication_bytes_out += sent_bytes as u64;
        sent_bytes > 0
    }
}

impl Replication {
    pub(crate) fn poll_full_syncs(&self) -> Option<ReplicationAction> {
        let has_waiting = self.replicas.has_waiting_replica();
        (has_waiting && !self.is_inconsistent).then_some(ReplicationAction::StartSnapshot)
    }

    /// Starts the full sync of each replica in `outputs` at the current offset. Returns whether
    /// any needs a snapshot of the keyspace, which must then begin before the next write.
    pub(crate) fn begin_full_syncs(
        &mut self,
        env: &mut Environment<'_>,
        outputs: Vec<(ClientId, SnapshotOutput)>,
    ) -> bool {
        let offset = self.flush_to_backlog(env.propagation);
        self.detect_local_writes(env.keys);
        let replid = if self.local_writes.has_diverged {
            self.replid.add_alias(env.rng)
        } else {
            self.replid.id.clone()
        };
        let mut needs_snapshot = false;
        for (id, output) in outputs {
            let Some(replica) = self.replicas.get_mut(id) else { continue };
            replica.sent_offset = offset;
            begin_full_sync(env, replica, &replid, output);
            needs_snapshot |= replica.is_snapshot_sink();
        }
        if needs_snapshot {
            // A primary emits a SELECT first. A replica cannot add to the stream.
            env.propagation.reset_selected_db();
        }
        needs_snapshot
    }
}
