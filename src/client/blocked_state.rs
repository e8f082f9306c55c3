//! Why a client is blocked, and what unblocks it.

use super::QueuedCommands;
use crate::resp::{Replied, Reply};
use crate::values::ObjectType;

/// The conditions that unblock a command.
#[derive(Clone, Copy)]
pub struct BlockSpec {
    /// The command is run again when one of its keys is written and has this type.
    pub value_type: ObjectType,
    /// It is also run again when the key is deleted or has another type.
    pub(crate) unblock_on_nokey: bool,
    /// `None` means no timeout.
    pub deadline_ms: Option<i64>,
    /// The command is also run again at this time, when a minimum idle time will have elapsed.
    pub(crate) retry_ms: Option<i64>,
    /// Writes the reply on timeout.
    pub(crate) timeout_reply: fn(&mut Reply) -> Replied,
}

impl BlockSpec {
    /// The default spec, which replies with a null array on timeout.
    pub fn new(value_type: ObjectType, deadline_ms: Option<i64>) -> Self {
        Self {
            value_type,
            unblock_on_nokey: false,
            deadline_ms,
            retry_ms: None,
            timeout_reply: Reply::add_null_array,
        }
    }
}

/// Why a client's requests are not being executed.
#[derive(Clone, Copy)]
pub(crate) enum BlockReason {
    /// It waits for a key to be written, as in BLPOP.
    Keys(BlockSpec),
    /// It waits for replicas to acknowledge a replication offset (WAIT).
    Replicas,
    /// It waits for an AOF offset to be fsynced, here or on replicas (WAITAOF).
    AofOffset,
    /// It waits for replicas to catch up before the server exits (SHUTDOWN).
    Shutdown,
    /// It waits for its command's file calls, as in CONFIG REWRITE. Nothing else unblocks it.
    File,
    /// Its next request has not started, because of a pause, a snapshot or eviction. The request
    /// stays in the input and is checked again, so the client has no [`BlockedState`].
    Postponed,
    /// As `Postponed`, until a sliced command releases the lock on one of its keys.
    KeyLock,
}

pub(crate) struct BlockedState {
    pub reason: BlockReason,
    /// When it times out. `None` means no timeout.
    pub deadline_ms: Option<i64>,
    pub(crate) command: QueuedCommands,
    pub(super) keys: Vec<Box<[u8]>>,
    pub(super) db: usize,
    /// Its sort key in the queue of each of its keys.
    pub(super) sequence: u64,
    /// The memory that `keys` and its entries in their queues allocated.
    pub(super) queue_bytes: usize,
    /// Whether the command was sent under CLIENT REPLY OFF or SKIP.
    pub(crate) is_reply_suppressed: bool,
}

impl BlockedState {
    pub fn memory_usage(&self) -> usize {
        self.command.memory_usage() + self.queue_bytes
    }

    pub(crate) fn get_key_spec(&self) -> Option<BlockSpec> {
        match self.reason {
            BlockReason::Keys(spec) => Some(spec),
            _ => None,
        }
    }

    pub(super) fn unblocks_on_nokey(&self) -> bool {
        self.get_key_spec().is_some_and(|spec| spec.unblock_on_nokey)
    }

    /// The earlier of its deadline and its retry time.
    pub(super) fn next_timer_ms(&self) -> Option<i64> {
        let retry_ms = self.get_key_spec().and_then(|spec| spec.retry_ms);
        self.deadline_ms.into_iter().chain(retry_ms).min()
    }

    /// Whether its command is being re-executed, during which `command` is empty.
    pub(crate) fn is_resumed(&self) -> bool {
        matches!(self.reason, BlockReason::Keys(_)) && self.command.is_empty()
    }
}
