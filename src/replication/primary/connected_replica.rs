//! One replica, as its primary sees it.

use super::snapshot_transfer::{MAX_UNSENT_SNAPSHOT_BYTES, SnapshotTransfer};
use crate::client::{Client, ClientFlags, ClientId};
use crate::config::{Config, PrimaryAddress};
use crate::persistence::SpillReader;
use crate::replication::backlog::Backlog;
use crate::replication::timeout::LinkTimeout;

/// Unsent snapshot bytes up to this size do not count toward the output buffer limit.
const SNAPSHOT_ALLOWANCE_BYTES: usize = 2 * MAX_UNSENT_SNAPSHOT_BYTES;

/// The part of the data set that a snapshot includes (`REPLCONF rdb-filter-only`).
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum SnapshotFilter {
    #[default]
    All,
    Functions,
    Empty,
}

/// The options that a replica sets with REPLCONF before SYNC or PSYNC.
#[derive(Default)]
pub(crate) struct ReplicaCapabilities {
    /// The replica's listening address. `host` defaults to the connection's peer address.
    pub host: String,
    pub port: u16,
    /// `capa eof`: accepts an RDB that ends with an EOF mark, without a length prefix.
    pub(crate) supports_eof: bool,
    /// `capa psync2`: accepts a new replication ID in +CONTINUE.
    pub(crate) supports_psync2: bool,
    /// `rdb-only`: takes the RDB as a backup, without the stream.
    pub(crate) is_rdb_only: bool,
    pub filter: SnapshotFilter,
}

pub(super) enum ReplicaState {
    /// Waiting for the keyspace's single snapshot cursor.
    WaitingForSnapshot,
    Syncing(SnapshotTransfer),
    /// Its full sync has failed, and its connection is about to be closed.
    Failed,
    /// The replica expects the EOF mark at the end of a read, so nothing follows until its ACK.
    AwaitingFirstAck,
    Online,
}

pub struct Replica {
    pub id: ClientId,
    pub(crate) capabilities: ReplicaCapabilities,
    pub(super) state: ReplicaState,
    /// True after PSYNC. A replica that sent SYNC has no offsets, and sends no ACK.
    pub(super) uses_psync: bool,
    /// The offset of the next byte to send it.
    pub(super) sent_offset: u64,
    /// True from its request for a full sync until it has loaded the snapshot and has been sent the
    /// whole stream.
    pub(super) is_catching_up: bool,
    pub(super) spill_reader: SpillReader,
    /// The offsets that the replica has applied, and that it has fsynced to its AOF.
    pub(crate) ack_offset: u64,
    fsynced_offset: Option<u64>,
    has_acked: bool,
    /// The stream's end offset when another link last announced the same address. This link may be
    /// dead, unless it has acknowledged a later offset.
    pub(super) superseded_at_offset: Option<u64>,
    last_ack_ms: i64,
    pub(super) last_keepalive_ms: i64,
    /// The I/O byte count that shows liveness, and the time of its last change.
    last_activity: (u64, i64),
    timeout: LinkTimeout,
    over_soft_limit_since_ms: Option<i64>,
}

impl Replica {
    /// Creates a replica that waits for a snapshot.
    pub(super) fn new(
        id: ClientId,
        capabilities: ReplicaCapabilities,
        uses_psync: bool,
        now_ms: i64,
    ) -> Self {
        Self {
            id,
            capabilities,
            state: ReplicaState::WaitingForSnapshot,
            uses_psync,
            sent_offset: 0,
            is_catching_up: true,
            spill_reader: SpillReader::default(),
            ack_offset: 0,
            fsynced_offset: None,
            has_acked: false,
            superseded_at_offset: None,
            last_ack_ms: now_ms,
            last_keepalive_ms: now_ms,
            last_activity: (0, now_ms),
            timeout: LinkTimeout::default(),
            over_soft_limit_since_ms: None,
        }
    }

    pub fn address(&self) -> PrimaryAddress {
        PrimaryAddress { host: self.capabilities.host.clone(), port: self.capabilities.port }
    }

    /// Port 0 means that no address was announced.
    pub(super) fn has_same_address(&self, other: &Self) -> bool {
        self.capabilities.port != 0
            && self.capabilities.port == other.capabilities.port
            && self.capabilities.host == other.capabilities.host
    }

    pub(super) fn may_be_superseded(&self) -> bool {
        self.superseded_at_offset.is_some_and(|offset| self.ack_offset <= offset)
    }

    /// False before its first ACK, since it may not have loaded the snapshot.
    pub(crate) fn has_applied(&self, offset: u64) -> bool {
        self.has_acked && self.ack_offset >= offset
    }

    pub(crate) fn is_at_offset(&self, offset: u64) -> bool {
        self.has_acked && self.ack_offset == offset
    }

    pub(crate) fn is_behind(&self, offset: u64) -> bool {
        self.has_acked && self.ack_offset < offset
    }

    pub(crate) fn has_fsynced(&self, offset: u64) -> bool {
        self.fsynced_offset >= Some(offset)
    }

    /// Records the offsets of a REPLCONF ACK.
    pub(crate) fn record_ack(&mut self, ack_offset: u64, fsynced_offset: Option<u64>, now_ms: i64) {
        self.ack_offset = self.ack_offset.max(ack_offset);
        self.fsynced_offset = fsynced_offset;
        self.has_acked = true;
        self.last_ack_ms = now_ms;
        if matches!(self.state, ReplicaState::AwaitingFirstAck) && !self.capabilities.is_rdb_only {
            self.state = ReplicaState::Online;
        }
    }

    pub(crate) fn is_online(&self) -> bool {
        matches!(self.state, ReplicaState::AwaitingFirstAck | ReplicaState::Online)
    }

    pub(super) fn is_waiting_for_snapshot(&self) -> bool {
        matches!(self.state, ReplicaState::WaitingForSnapshot)
    }

    /// Its transfer, if the running scan is for that.
    pub(super) fn get_incomplete_transfer(&self) -> Option<&SnapshotTransfer> {
        match &self.state {
            ReplicaState::Syncing(transfer) if !transfer.is_complete => Some(transfer),
            _ => None,
        }
    }

    pub(super) fn is_snapshot_sink(&self) -> bool {
        self.get_incomplete_transfer().is_some()
    }

    /// The state's name in INFO.
    pub fn get_state_name(&self) -> &'static str {
        match &self.state {
            ReplicaState::Syncing(transfer) if transfer.is_complete => "send_bulk",
            ReplicaState::WaitingForSnapshot | ReplicaState::Syncing(_) | ReplicaState::Failed => {
                "wait_bgsave"
            }
            ReplicaState::AwaitingFirstAck | ReplicaState::Online => "online",
        }
    }

    pub(crate) fn lag_seconds(&self, now_ms: i64) -> u64 {
        (now_ms - self.last_ack_ms).max(0) as u64 / 1000
    }

    pub(super) fn format_address(&self) -> String {
        format!("{}:{}", self.capabilities.host.escape_debug(), self.capabilities.port)
    }

    pub(super) fn needs_backlog(&self) -> bool {
        !self.is_waiting_for_snapshot() && !self.capabilities.is_rdb_only
    }

    pub(super) fn may_spill(&self) -> bool {
        self.is_catching_up && self.needs_backlog()
    }

    /// Ends the catch-up if the replica is streaming and has been sent all before `target_offset`.
    pub(super) fn update_catch_up(&mut self, target_offset: u64) {
        let has_loaded = self.has_acked || !self.uses_psync;
        if matches!(self.state, ReplicaState::Online)
            && has_loaded
            && self.sent_offset >= target_offset
        {
            self.is_catching_up = false;
        }
    }

    /// The offset from which `backlog` must keep the stream in memory for this replica.
    pub(super) fn get_resident_offset(&self, backlog: &Backlog) -> u64 {
        match &backlog.spill {
            Some(spill) if self.may_spill() => self.sent_offset.max(spill.end()),
            _ => self.sent_offset,
        }
    }

    /// Called when the whole snapshot is in the replica's output buffer.
    pub(super) fn finish_snapshot(&mut self, next: ReplicaState, client: &mut Client, now_ms: i64) {
        log::info!("Full resync: RDB queued for replica {}", self.format_address());
        self.state = next;
        self.last_ack_ms = now_ms;
        if self.capabilities.is_rdb_only {
            self.state = ReplicaState::AwaitingFirstAck;
            client.flags |= ClientFlags::CLOSING;
        }
    }

    /// Returns why the replica must be disconnected, if it must.
    pub(super) fn check_limits(
        &mut self,
        client: &mut Client,
        config: &Config,
        backlog: &Backlog,
        now_ms: i64,
    ) -> Option<&'static str> {
        let limit = config.client_output_buffer_limit.replica;
        let mut pending_bytes = client.reply.len().saturating_sub(SNAPSHOT_ALLOWANCE_BYTES);
        if self.needs_backlog() {
            pending_bytes += (backlog.end() - self.get_resident_offset(backlog)) as usize;
        }
        let exceeds = |limit_bytes| is_over_limit(pending_bytes as u64, limit_bytes, config);
        let since_ms = self.over_soft_limit_since_ms.unwrap_or(now_ms);
        self.over_soft_limit_since_ms = exceeds(limit.soft_bytes).then_some(since_ms);
        let has_soft_limit_expired =
            exceeds(limit.soft_bytes) && now_ms.abs_diff(since_ms) / 1000 > limit.soft_seconds;
        if exceeds(limit.hard_bytes) || has_soft_limit_expired {
            client.output_state.has_overflowed = true;
            return Some("output buffer limit exceeded (client-output-buffer-limit)");
        }
        let idle_ms = self.update_idle_ms(client, now_ms);
        if self.timeout.check(idle_ms, config) {
            return Some("connection timed out (repl-timeout)");
        }
        None
    }

    /// Returns the time since the replica last read output or, once it is streaming, sent input.
    fn update_idle_ms(&mut self, client: &Client, now_ms: i64) -> i64 {
        let must_ack = self.is_online() && self.uses_psync;
        let is_streaming = matches!(self.state, ReplicaState::Online) && client.reply.is_empty();
        let io_bytes = client.stats.bytes_in
            + if must_ack && is_streaming { 0 } else { client.stats.bytes_out };
        if io_bytes != self.last_activity.0 || !must_ack && client.reply.is_empty() {
            self.last_activity = (io_bytes, now_ms);
        }
        now_ms - self.last_activity.1
    }
}

/// Whether `pending_bytes` of output exceed a `client-output-buffer-limit` of `limit_bytes`. Bytes
/// within `repl-backlog-size` use no extra memory, so they never do.
pub(super) fn is_over_limit(pending_bytes: u64, limit_bytes: usize, config: &Config) -> bool {
    limit_bytes > 0 && pending_bytes > limit_bytes.max(config.repl_backlog_size) as u64
}
