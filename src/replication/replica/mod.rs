//! The replica's side: the link to the primary, the snapshot that it sends, and its stream.

mod handshake;
mod link;
mod local_expiry;
mod local_writes;
mod snapshot_buffer;
mod snapshot_decoder;
mod stream;
mod stream_error;
mod transfer;

pub(crate) use handshake::LinkInput;
pub(crate) use link::{LinkConditions, LinkProgress, PrimaryLink};
pub(crate) use local_expiry::LocalExpiry;
pub(crate) use local_writes::LocalWrites;
pub(crate) use snapshot_buffer::SnapshotBuffer;
pub(crate) use snapshot_decoder::{DecodeProgress, SnapshotDecoder, get_stream_db};
pub(crate) use stream_error::StreamError;
pub(crate) use transfer::{StagingProgress, Transfer};

use super::{AofProgress, Environment, Position, Replication, ReplicationAction};
use crate::keyspace::Keyspace;
use link::LinkState;

impl Replication {
    /// The link, in code that only a replica runs.
    pub(crate) fn expect_link(&mut self) -> &mut PrimaryLink {
        self.link_mut().expect("only a replica receives a snapshot or a stream")
    }

    /// Whether this is a replica that may be missing some of its primary's writes.
    pub(crate) fn is_link_down(&self) -> bool {
        self.link().is_some_and(|link| !link.is_up())
    }

    /// Whether the data set is one that the primary never had. It is neither served nor saved.
    pub(crate) fn is_inconsistent(&self) -> bool {
        self.is_inconsistent
    }

    /// Records whether a failure that changed the data set has been rolled back.
    pub(crate) fn record_rollback(&mut self, is_restored: bool) {
        self.is_inconsistent = !is_restored;
    }

    /// Memory that holds a primary's snapshot until it has replaced the data set.
    pub(crate) fn get_sync_memory(&self) -> usize {
        self.link().and_then(PrimaryLink::get_transfer).map_or(0, Transfer::get_memory_usage)
    }

    /// The ID of the connection attempt to `replicaof` that the reactor is to make, if any.
    #[inline]
    pub(crate) fn get_pending_connect_id(&self) -> Option<u64> {
        matches!(self.link()?.state, LinkState::Connecting).then_some(self.connect_attempts)
    }

    /// Accounts for the changes to `keys` since the last call or the last batch of the stream.
    pub(crate) fn detect_local_writes(&mut self, keys: &Keyspace) {
        if self.is_replica() {
            self.local_writes.detect(keys, self.local_expiry.is_enabled);
        } else {
            self.local_writes.skip(keys);
        }
    }

    /// Advances the link's timers.
    pub(crate) fn poll_link(
        &mut self,
        env: &Environment<'_>,
        conditions: LinkConditions,
    ) -> LinkProgress {
        let Some(link) = self.role.link_mut() else { return LinkProgress::Idle };
        if link.try_begin_connect(conditions, env.now_ms) {
            self.connect_attempts += 1;
        }
        link.poll(env, conditions)
    }

    pub(crate) fn send_ack_if_needed(&mut self, env: &mut Environment<'_>, aof: AofProgress) {
        if let Some(link) = self.role.link_mut()
            && link.is_up()
        {
            link.send_ack_if_needed(env, self.backlog.end(), aof);
        }
    }

    /// Closes the link, which reconnects after a delay. `needs_full_sync` makes that longer.
    pub(crate) fn drop_link(
        &mut self,
        env: &mut Environment<'_>,
        reason: String,
        needs_full_sync: bool,
    ) -> Option<ReplicationAction> {
        let link = self.role.link_mut()?;
        link.take_down(env, reason, needs_full_sync || link.is_syncing());
        let abort = ReplicationAction::AbortFailover("the target did not accept PSYNC FAILOVER");
        self.is_failing_over().then_some(abort)
    }

    /// Called before a snapshot replaces the data set, to which the sub-replicas, the replication
    /// ID and the backlog belong.
    pub(crate) fn discard_history(&mut self, env: &mut Environment<'_>) {
        self.replicas.disconnect_all(env.clients);
        self.reset_replid(env.rng);
        self.backlog.reset(0, false);
        self.expect_link().clear_fsynced_offset();
    }

    /// Called when `keys` is the primary's snapshot.
    pub(crate) fn record_snapshot_loaded(&mut self, keys: &Keyspace) {
        self.is_inconsistent = false;
        self.local_writes.skip(keys);
        self.local_writes.has_diverged = false;
    }

    /// Continues from the position of `transfer`, in database `db`. `needs_aof` says that the AOF
    /// lacks its data.
    pub(crate) fn adopt_position(
        &mut self,
        env: &mut Environment<'_>,
        transfer: &Transfer,
        db: usize,
        needs_aof: bool,
    ) {
        self.restore_position(env, Position { db, ..transfer.position.clone() });
        self.last_write_offset = 0;
        self.expect_link().needs_aof = needs_aof;
    }
}
