//! The state of a replica's link to its primary.
//!
//! ```text
//!   Backoff ─> Connecting ─> Handshake ─> AwaitingPsyncReply ──── +CONTINUE ────> Streaming
//!      ^                                    │ +FULLRESYNC                            ^
//!      └── from any state, on error         v                                        │
//!                           AwaitingSnapshot ─> Receiving ─> TransferComplete ─> Loading
//! ```

use super::transfer::Transfer;
use crate::client::{ClientId, Clients};
use crate::replication::timeout::LinkTimeout;
use crate::replication::{AofProgress, Environment, Position, ReplicationAction};
use crate::resp::encode_request;

/// The delay before reconnecting doubles from the first of these to the second.
const MIN_CONNECT_DELAY_MS: i64 = 50;
const MAX_CONNECT_DELAY_MS: i64 = 1000;
/// The same after a failure that costs the primary another snapshot. This delay is reset once the
/// link has stayed up for the maximum.
const MIN_SYNC_DELAY_MS: i64 = 1000;
const MAX_SYNC_DELAY_MS: i64 = 60_000;
const ACK_INTERVAL_MS: u64 = 1000;

pub(super) enum LinkState {
    Backoff {
        until_ms: i64,
    },
    /// The reactor is resolving the host name and connecting.
    Connecting,
    Handshake {
        replies_left: usize,
    },
    /// PSYNC has been sent.
    AwaitingPsyncReply,
    /// +FULLRESYNC has been received.
    AwaitingSnapshot(Position),
    Receiving(Box<Transfer>),
    /// The whole snapshot has been received, and is being decoded while the old data is served.
    TransferComplete(Box<Transfer>),
    Loading,
    Streaming,
}

/// What the rest of the server allows the link to do.
#[derive(Clone, Copy)]
pub(crate) struct LinkConditions {
    /// Neither the stream nor a snapshot may be applied now.
    pub must_pause: bool,
    /// The AOF is enabled and required, and a rewrite has yet to open it.
    pub(crate) is_aof_missing: bool,
}

pub struct PrimaryLink {
    pub(super) state: LinkState,
    pub(super) client: Option<ClientId>,
    /// The database that the stream has selected. It is kept across reconnections.
    db: usize,
    /// The received part of an incomplete transaction. It is added to the offset once applied.
    pub(super) open_transaction: Vec<u8>,
    pub(crate) last_io_ms: i64,
    timeout: LinkTimeout,
    /// When the link went down, if it was ever up.
    pub(crate) down_since_ms: Option<i64>,
    up_since_ms: i64,
    connect_delay_ms: i64,
    sync_delay_ms: i64,
    /// Why it last went down.
    pub(crate) down_reason: Option<String>,
    /// The name of the last command from the primary that could not be applied.
    pub(crate) failed_command: Option<String>,
    /// The snapshot has been loaded, but could not be written to the AOF.
    pub(super) needs_aof: bool,
    /// Whether reading from the primary is paused.
    is_paused: bool,
    is_ack_pending: bool,
    last_ack_ms: i64,
    /// The offset fsynced to the AOF, and a later offset with its AOF position.
    fsynced_offset: Option<u64>,
    pending_fsync: Option<(u64, u64)>,
}

impl PrimaryLink {
    pub fn new(db: usize) -> Self {
        Self {
            state: LinkState::Backoff { until_ms: 0 },
            client: None,
            db,
            open_transaction: Vec::new(),
            last_io_ms: 0,
            timeout: LinkTimeout::default(),
            down_since_ms: None,
            up_since_ms: 0,
            connect_delay_ms: MIN_CONNECT_DELAY_MS,
            sync_delay_ms: MIN_SYNC_DELAY_MS,
            down_reason: None,
            failed_command: None,
            needs_aof: false,
            is_paused: false,
            is_ack_pending: false,
            last_ack_ms: 0,
            fsynced_offset: None,
            pending_fsync: None,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.state, LinkState::Streaming)
    }

    /// The state's name in ROLE.
    pub fn get_state_name(&self) -> &'static str {
        match self.state {
            LinkState::Backoff { .. } => "connect",
            LinkState::Connecting => "connecting",
            LinkState::Handshake { .. } | LinkState::AwaitingPsyncReply => "handshake",
            LinkState::AwaitingSnapshot(_)
            | LinkState::Receiving(_)
            | LinkState::TransferComplete(_)
            | LinkState::Loading => "sync",
            LinkState::Streaming => "connected",
        }
    }

    /// How much of a snapshot has arrived, while one is arriving.
    pub(crate) fn received_bytes(&self) -> Option<u64> {
        let LinkState::Receiving(transfer) = &self.state else { return None };
        Some(transfer.buffer.length())
    }

    pub(super) fn get_transfer(&self) -> Option<&Transfer> {
        match &self.state {
            LinkState::Receiving(transfer) | LinkState::TransferComplete(transfer) => {
                Some(transfer)
            }
            _ => None,
        }
    }

    /// Whether a snapshot is being loaded beside the data set (`repl-diskless-load swapdb`).
    pub(crate) fn is_loading_async(&self) -> bool {
        self.get_transfer().is_some_and(Transfer::is_loading_async)
    }

    pub(crate) fn is_waiting_for_disk(&self) -> bool {
        self.get_transfer().is_some_and(Transfer::is_waiting_for_disk)
    }

    /// The time of the next attempt to connect, while waiting for it.
    pub(crate) fn get_retry_time_ms(&self) -> Option<i64> {
        let LinkState::Backoff { until_ms } = self.state else { return None };
        Some(until_ms)
    }

    /// Bytes that have been read and not yet applied.
    pub(crate) fn unapplied_bytes(&self) -> u64 {
        self.open_transaction.len() as u64
    }

    pub(super) fn mark_connected(&mut self, now_ms: i64) {
        self.state = LinkState::Streaming;
        self.up_since_ms = now_ms;
        self.connect_delay_ms = MIN_CONNECT_DELAY_MS;
        self.is_ack_pending = true;
        self.needs_aof = false;
    }

    pub(super) fn clear_fsynced_offset(&mut self) {
        self.fsynced_offset = None;
        self.pending_fsync = None;
    }

    pub fn db(&self) -> usize {
        self.db
    }

    pub(crate) fn select_db(&mut self, db: usize) {
        self.db = db;
    }

    pub(crate) fn is_connected_by(&self, id: ClientId) -> bool {
        self.client == Some(id)
    }

    /// Whether a snapshot has been announced, and is not yet loaded.
    pub fn is_syncing(&self) -> bool {
        matches!(self.state, LinkState::AwaitingSnapshot(_) | LinkState::Loading)
            || self.get_transfer().is_some()
    }

    /// Handles REPLCONF GETACK.
    pub(crate) fn request_ack(&mut self) {
        self.is_ack_pending = true;
    }

    pub(crate) fn begin_transfer(&mut self, transfer: Transfer) {
        self.state = LinkState::Receiving(Box::new(transfer));
    }

    pub(super) fn finish_transfer(&mut self) {
        self.state = match std::mem::replace(&mut self.state, LinkState::Loading) {
            LinkState::Receiving(transfer) => LinkState::TransferComplete(transfer),
            other => other,
        };
    }

    /// Hands over the snapshot that has been received whole, for one step of its load. End the
    /// step with [`Self::continue_load`] or [`Self::finish_load`].
    pub(crate) fn begin_load(&mut self) -> Option<Box<Transfer>> {
        match std::mem::replace(&mut self.state, LinkState::Loading) {
            LinkState::TransferComplete(transfer) => Some(transfer),
            other => {
                self.state = other;
                None
            }
        }
    }

    pub(crate) fn continue_load(&mut self, transfer: Box<Transfer>) {
        self.state = LinkState::TransferComplete(transfer);
    }

    /// Brings the link up, unless the connection was closed during the load.
    pub(crate) fn finish_load(&mut self, now_ms: i64) {
        self.last_io_ms = now_ms;
        if self.client.is_some() {
            self.mark_connected(now_ms);
        }
    }

    /// Whether the link must stay down until a rewrite has put the loaded snapshot in the AOF.
    pub(crate) fn is_waiting_for_aof(&self, conditions: LinkConditions) -> bool {
        self.needs_aof && conditions.is_aof_missing
    }

    /// Stops reading the socket, so that further data is buffered by the primary.
    pub(super) fn pause(&mut self, clients: &mut Clients) {
        self.is_paused = true;
        if let Some(id) = self.client {
            clients.postpone(id);
        }
    }

    /// Resumes reading the socket, unless a snapshot is being loaded.
    pub(crate) fn resume(&mut self, clients: &mut Clients) {
        let is_loading = matches!(self.state, LinkState::TransferComplete(_));
        if !is_loading && std::mem::take(&mut self.is_paused) {
            clients.resume_postponed();
        }
    }

    /// Leaves [`LinkState::Backoff`] if its delay has passed, and returns whether it did.
    pub(super) fn try_begin_connect(&mut self, conditions: LinkConditions, now_ms: i64) -> bool {
        let Some(until_ms) = self.get_retry_time_ms() else { return false };
        if now_ms < until_ms || self.is_waiting_for_aof(conditions) {
            return false;
        }
        self.state = LinkState::Connecting;
        self.last_io_ms = now_ms;
        true
    }

    /// Checks the timeout and the progress of a transfer's disk writes.
    pub(super) fn poll(
        &mut self,
        env: &Environment<'_>,
        conditions: LinkConditions,
    ) -> LinkProgress {
        if self.is_paused {
            self.last_io_ms = env.now_ms;
        }
        let has_timed_out = self.timeout.check(env.now_ms - self.last_io_ms, env.config);
        let is_disk_ready = match &mut self.state {
            LinkState::Backoff { .. } => Ok(true),
            LinkState::TransferComplete(transfer) => transfer.buffer.is_written(),
            _ if has_timed_out => Err(std::io::Error::other("connection timed out (repl-timeout)")),
            LinkState::Receiving(transfer) => transfer.buffer.has_capacity(),
            _ => Ok(true),
        };
        let is_received = matches!(self.state, LinkState::TransferComplete(_));
        match is_disk_ready {
            Err(error) => LinkProgress::Needs(ReplicationAction::DropLink(error.to_string())),
            Ok(false) => LinkProgress::WaitingForDisk,
            Ok(true) if is_received && !conditions.must_pause => {
                LinkProgress::Needs(ReplicationAction::LoadSnapshot)
            }
            Ok(true) => LinkProgress::Idle,
        }
    }

    /// Closes the connection, and reconnects after a delay. The delay is longer after a failure
    /// that only another full sync can repair.
    pub(super) fn take_down(
        &mut self,
        env: &mut Environment<'_>,
        reason: String,
        is_sync_failure: bool,
    ) {
        let now_ms = env.now_ms;
        if self.is_up() {
            self.down_since_ms = Some(now_ms);
            if now_ms - self.up_since_ms >= MAX_SYNC_DELAY_MS {
                self.sync_delay_ms = MIN_SYNC_DELAY_MS;
            }
        }
        // An unreachable primary is logged once, not at every attempt.
        let is_repeated =
            !is_sync_failure && self.client.is_none() && self.down_reason.as_ref() == Some(&reason);
        let (next_delay_ms, max_delay_ms) = if is_sync_failure {
            (&mut self.sync_delay_ms, MAX_SYNC_DELAY_MS)
        } else {
            (&mut self.connect_delay_ms, MAX_CONNECT_DELAY_MS)
        };
        let delay_ms = *next_delay_ms;
        *next_delay_ms = max_delay_ms.min(2 * delay_ms);
        let level = if is_repeated { log::Level::Debug } else { log::Level::Warn };
        log::log!(level, "MASTER <-> REPLICA link is down: {reason}. Retrying in {delay_ms} ms");
        self.down_reason = Some(reason);
        self.close_connection(env);
        self.state = LinkState::Backoff { until_ms: now_ms + delay_ms };
    }

    /// Closes the connection, and discards what was received and not applied.
    pub(crate) fn close_connection(&mut self, env: &mut Environment<'_>) {
        self.open_transaction = Vec::new();
        if let Some(id) = self.client.take() {
            env.clients.kill(id);
        }
        let old_state = std::mem::replace(&mut self.state, LinkState::Backoff { until_ms: 0 });
        if let LinkState::TransferComplete(mut transfer) = old_state {
            transfer.discard_staging(env.keys);
        }
    }

    pub(super) fn send_command<A: AsRef<[u8]>>(&self, clients: &mut Clients, request: &[A]) {
        let mut bytes = Vec::new();
        encode_request(&mut bytes, request);
        self.send_bytes(clients, &bytes);
    }

    fn send_bytes(&self, clients: &mut Clients, bytes: &[u8]) {
        if let Some(client) = self.client.and_then(|id| clients.schedule_client(id)) {
            client.reply.add_raw(bytes);
        }
    }

    /// Sends a newline during a load, so that the primary does not time out this replica.
    pub(crate) fn send_keepalive_newline(&mut self, clients: &mut Clients, now_ms: i64) {
        if matches!(self.state, LinkState::Loading | LinkState::Streaming)
            && now_ms.abs_diff(self.last_ack_ms) >= ACK_INTERVAL_MS
        {
            self.last_ack_ms = now_ms;
            self.send_bytes(clients, b"\n");
        }
    }

    /// Sends REPLCONF ACK for `offset` after GETACK, after an AOF fsync, and once per second.
    pub(super) fn send_ack_if_needed(
        &mut self,
        env: &mut Environment<'_>,
        offset: u64,
        aof: AofProgress,
    ) {
        let old_fsynced_offset = self.fsynced_offset;
        self.update_fsynced_offset(offset, aof);
        let should_ack = std::mem::take(&mut self.is_ack_pending)
            || self.fsynced_offset != old_fsynced_offset
            || env.now_ms.abs_diff(self.last_ack_ms) >= ACK_INTERVAL_MS;
        if should_ack {
            self.last_ack_ms = env.now_ms;
            let mut request = vec!["REPLCONF".into(), "ACK".into(), offset.to_string()];
            if let Some(fsynced_offset) = self.fsynced_offset {
                request.extend(["FACK".into(), fsynced_offset.to_string()]);
            }
            self.send_command(env.clients, &request);
        }
    }

    fn update_fsynced_offset(&mut self, offset: u64, aof: AofProgress) {
        if let Some((pending_offset, position)) = self.pending_fsync
            && aof.has_synced(position)
        {
            self.fsynced_offset = Some(pending_offset);
            self.pending_fsync = None;
        }
        if aof.has_synced(aof.position) {
            self.fsynced_offset = Some(offset);
        } else if self.pending_fsync.is_none() {
            self.pending_fsync = Some((offset, aof.position));
        }
        if !aof.is_open {
            self.fsynced_offset = None;
        }
    }
}

pub(crate) enum LinkProgress {
    Idle,
    /// The disk thread is writing the snapshot, so the link must be polled again soon.
    WaitingForDisk,
    Needs(ReplicationAction),
}
