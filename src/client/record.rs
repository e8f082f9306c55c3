//! The state of one client.

use std::rc::Rc;

use super::{
    BlockReason, BlockedState, ClientFlags, ClientId, ClientOutputState, ClientTracking, Peer,
    QueuedCommands, SubscriptionKind, Subscriptions, Transaction,
};
use crate::acl::User;
use crate::command_table::CommandEntry;
use crate::resp::{Parser, Reply};

/// The client type, as in CLIENT LIST and CLIENT KILL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientKind {
    Normal,
    Subscriber,
    Replica,
    Primary,
}

/// Statistics for CLIENT LIST.
#[derive(Clone, Copy, Default)]
pub struct ClientStats {
    pub(crate) created_ms: i64,
    pub(crate) last_interaction_ms: i64,
    pub commands: u64,
    pub(crate) bytes_in: u64,
    pub(crate) bytes_out: u64,
    /// Bytes of input received and not yet executed.
    pub(crate) input_len: usize,
    /// Its last contribution to the total that `maxmemory-clients` limits.
    pub(crate) accounted_bytes: usize,
}

pub struct Client {
    pub id: ClientId,
    pub peer: Peer,
    pub flags: ClientFlags,
    /// `None` for internal clients.
    pub user: Option<Rc<User>>,
    /// Whether it has authenticated, or connected when no password was required.
    pub(crate) is_authenticated: bool,
    pub db: usize,
    /// Pending output. While the client's own command runs, that is in
    /// `CommandContext::reply`, and what is written here follows
    /// the command's reply.
    pub reply: Reply,
    pub stats: ClientStats,
    pub last_command: Option<&'static CommandEntry>,
    pub name: Box<[u8]>,
    pub(crate) library_name: Box<[u8]>,
    pub(crate) library_version: Box<[u8]>,
    pub transaction: Transaction,
    pub(crate) blocked: Option<Box<BlockedState>>,
    pub(crate) subscriptions: Option<Box<Subscriptions>>,
    pub(crate) tracker: Option<Box<ClientTracking>>,
    pub(crate) output_state: ClientOutputState,
    pub(crate) parser: Parser,
    /// Why the server is closing it. Logged if any request is dropped.
    pub(crate) close_reason: Option<&'static str>,
    /// How many keys it was added to in the tracking table. Some may have been invalidated since.
    pub(crate) tracked_key_count: usize,
    /// The value of `stats.commands` during the request that follows ASKING.
    asking_command_number: u64,
    /// Whether it is in `Clients::scheduled`.
    pub(super) is_scheduled: bool,
}

impl Client {
    pub(super) fn new(id: ClientId, peer: Peer, now_ms: i64) -> Self {
        Self {
            id,
            peer,
            flags: ClientFlags::empty(),
            user: None,
            is_authenticated: true,
            db: 0,
            reply: Reply::default(),
            stats: ClientStats {
                created_ms: now_ms,
                last_interaction_ms: now_ms,
                ..ClientStats::default()
            },
            last_command: None,
            name: Box::default(),
            library_name: Box::default(),
            library_version: Box::default(),
            transaction: Transaction::default(),
            blocked: None,
            subscriptions: None,
            tracker: None,
            output_state: ClientOutputState::default(),
            parser: Parser::default(),
            close_reason: None,
            tracked_key_count: 0,
            asking_command_number: u64::MAX,
            is_scheduled: false,
        }
    }

    /// Sets `flags`, which is CLOSING, KILLED or TIMED_OUT. Only the first `reason` is logged.
    pub(crate) fn mark_for_close(&mut self, flags: ClientFlags, reason: &'static str) {
        self.flags |= flags;
        self.close_reason.get_or_insert(reason);
    }

    /// Lets the next request use a slot that this node is importing.
    pub(crate) fn set_asking(&mut self) {
        self.asking_command_number = self.stats.commands + 1;
    }

    /// Whether ASKING applies to the running request.
    pub(crate) fn is_asking(&self) -> bool {
        self.asking_command_number == self.stats.commands
            || self.flags.contains(ClientFlags::MULTI) && self.transaction.is_asking
    }

    /// Advances CLIENT REPLY SKIP past a command whose reply is suppressed. If that command has
    /// blocked, its later reply is suppressed too.
    pub(crate) fn record_suppressed_reply(&mut self) {
        if let Some(blocked) = &mut self.blocked {
            blocked.is_reply_suppressed = true;
        }
        let skips_next = self.flags.contains(ClientFlags::REPLY_SKIP_NEXT);
        self.flags.set(ClientFlags::REPLY_SKIP, skips_next);
        self.flags -= ClientFlags::REPLY_SKIP_NEXT;
    }

    /// Takes the blocked command to run it again. Until [`Self::restore_blocked_command`], the client
    /// keeps its position in the queues but is not flagged as blocked.
    pub(crate) fn take_blocked_command(&mut self) -> Option<QueuedCommands> {
        let command = std::mem::take(&mut self.blocked.as_mut()?.command);
        self.flags -= ClientFlags::BLOCKED;
        Some(command)
    }

    /// Stores `command` if it has blocked again, and returns whether it has.
    pub(crate) fn restore_blocked_command(&mut self, command: QueuedCommands) -> bool {
        match &mut self.blocked {
            Some(blocked) if self.flags.contains(ClientFlags::BLOCKED) => {
                blocked.command = command;
                true
            }
            _ => false,
        }
    }

    pub(crate) fn subscriptions(
        &self,
        kind: SubscriptionKind,
    ) -> impl ExactSizeIterator<Item = &[u8]> {
        let names = self.subscriptions.as_ref().map(|all| all.0[kind as usize].iter());
        names.unwrap_or_default().map(|name| &**name)
    }

    pub fn kind(&self) -> ClientKind {
        if self.flags.contains(ClientFlags::PRIMARY) {
            ClientKind::Primary
        } else if self.flags.contains(ClientFlags::REPLICA) {
            ClientKind::Replica
        } else if self.flags.contains(ClientFlags::SUBSCRIBED) {
            ClientKind::Subscriber
        } else {
            ClientKind::Normal
        }
    }

    /// The client ID that receives its invalidations: 0 for itself, or -1 if tracking is off.
    pub(crate) fn redirect_id(&self) -> i64 {
        self.tracker
            .as_ref()
            .map_or(-1, |tracker| tracker.redirect.map_or(0, |id| id.serial as i64))
    }

    /// Why its requests are not being executed, if it is blocked.
    pub(crate) fn get_block_reason(&self) -> Option<BlockReason> {
        if self.flags.contains(ClientFlags::POSTPONED) {
            return Some(BlockReason::Postponed);
        }
        if self.flags.contains(ClientFlags::AWAITS_LOCK) {
            return Some(BlockReason::KeyLock);
        }
        let blocked = self.blocked.as_ref().filter(|_| self.flags.contains(ClientFlags::BLOCKED));
        blocked.map(|blocked| blocked.reason)
    }

    pub(crate) fn is_waiting_for_file(&self) -> bool {
        matches!(self.get_block_reason(), Some(BlockReason::File))
    }

    /// Whether it is in a blocking command, or its next request is postponed.
    pub(crate) fn is_blocked_or_postponed(&self) -> bool {
        self.get_block_reason().is_some()
    }

    pub(crate) fn age_seconds(&self, now_ms: i64) -> i64 {
        (now_ms - self.stats.created_ms).max(0) / 1000
    }

    pub fn memory_usage(&self) -> usize {
        size_of::<Self>()
            + self.stats.input_len
            + self.reply.memory_usage()
            + self.transaction.memory_usage()
            + self.blocked.as_ref().map_or(0, |blocked| blocked.memory_usage())
    }
}
