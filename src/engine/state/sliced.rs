//! The commands that are running in slices, and the requests that wait for their locks.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::rc::Rc;

use super::Origin;
use super::large_args::{LargeArgIndex, MIN_LARGE_ARG_LEN};
use super::task::TaskState;
use crate::client::{ClientId, QueuedCommands};
use crate::command_table::{CommandEntry, EditTarget, Flags};
use crate::keyspace::{Lock, LockTable, Ticket};
use crate::os::budget::FreeStep;
use crate::os::client_memory::TrackedBytes;
use crate::os::outgoing::IoWait;
use crate::resp::{Args, CommandResult, Reply};
use crate::structures::Blob;
use crate::structures::compression::scratch::Scratch;
use crate::structures::dict::Key;
use crate::structures::shared::SharedRef;

/// A handler's future, and what it shares with the code that polls it.
pub(in crate::engine) struct BoxedTask {
    pub future: Pin<Box<dyn Future<Output = CommandResult>>>,
    pub state: Rc<TaskState>,
    pub request: Rc<OwnedRequest>,
    /// The decompressed copies that `future` borrows. It is dropped after `future`.
    pub scratch: Scratch,
}

/// The arguments of a boxed task. Those that were read into blocks of their own are not copied.
pub(in crate::engine) struct OwnedRequest {
    /// It has an empty argument for each block.
    copied: QueuedCommands,
    /// Each with its index in the request.
    blocks: Vec<(usize, SharedRef<Blob>)>,
}

impl OwnedRequest {
    pub fn new(entry: &'static CommandEntry, args: Args<'_>, large_args: &LargeArgIndex) -> Self {
        let mut request = Self { copied: QueuedCommands::default(), blocks: Vec::new() };
        let mut copied_args = Cow::Borrowed(args);
        for (index, arg) in
            args.iter().enumerate().filter(|(_, arg)| arg.len() >= MIN_LARGE_ARG_LEN)
        {
            if let Some(block) = large_args.get_string_ref(arg) {
                request.blocks.push((index, block));
                copied_args.to_mut()[index] = Key::default();
            }
        }
        request.copied.push(entry, &copied_args, &[]);
        request
    }

    pub fn args(&self) -> Vec<Key<'_>> {
        let mut args = self.copied.args();
        for (index, block) in &self.blocks {
            args[*index] = Key::new(block);
        }
        args
    }

    /// Returns what frees the blocks incrementally, once the request has been dropped.
    pub fn list_free_steps(&self) -> Vec<FreeStep> {
        let blocks = self.blocks.iter().map(|(_, block)| block.clone());
        blocks
            .map(|mut block| {
                Box::new(move |count: &mut usize| block.free_incrementally(count)) as FreeStep
            })
            .collect()
    }
}

pub(in crate::engine) struct SlicedCommand {
    pub task: BoxedTask,
    pub entry: &'static CommandEntry,
    pub ticket: Ticket,
    pub locks: Vec<Lock<'static>>,
    /// A write always completes. Any other command ends with its client.
    pub is_write: bool,
    pub origin: Origin,
    pub db: usize,
    /// The time of day at its start, which is its time throughout.
    pub now_ms: i64,
    pub reply: SlicedReply,
    /// The bytes of `reply` that are in sealed blocks, or were discarded.
    pub sealed_bytes: usize,
    pub cpu_nanos: u64,
    /// The net size of its temporaries and its unfinished result.
    pub allocated_bytes: isize,
    /// Counts `allocated_bytes` as client memory, so that it evicts no keys.
    pub client_memory: TrackedBytes,
    pub io_wait: Option<IoWait>,
}

/// The reply of a sliced command, which its client gets once it is complete.
pub(in crate::engine) struct SlicedReply {
    /// [`ClientId::SERVER`] once the client has disconnected.
    pub client: ClientId,
    pub buffer: Reply,
    pub is_suppressed: bool,
}

/// Selects the sliced writes that must complete first.
#[derive(Clone, Copy)]
pub(in crate::engine) enum WriteFilter {
    /// For a pause, a role change or a shutdown.
    All,
    /// For a snapshot: those that may have made a part of their change.
    Partial,
}

impl WriteFilter {
    pub const VALUES: [Self; 2] = [Self::All, Self::Partial];

    pub fn matches_command(self, command: &SlicedCommand) -> bool {
        match self {
            Self::All => command.is_write,
            Self::Partial => {
                command.is_write && !command.entry.flags.contains(Flags::WRITES_AT_END)
            }
        }
    }
}

/// The wait of a snapshot, a pause or a role change for sliced writes to complete.
pub(in crate::engine) struct WriteWait {
    /// The writes up to this one are awaited for as long as they take.
    pub last_ticket: Ticket,
    /// Later ones are awaited until this time.
    pub deadline_ms: i64,
}

/// What the queued commands of the primary's transaction edit.
pub(crate) struct TransactionPlan {
    pub(in crate::engine) db: usize,
    /// Without duplicates.
    pub(in crate::engine) targets: Vec<EditTarget<Box<[u8]>>>,
    /// Compared with `incremental-threshold`.
    pub(in crate::engine) cost: usize,
}

impl TransactionPlan {
    pub(in crate::engine) fn new(db: usize) -> Self {
        Self { db, targets: Vec::new(), cost: 0 }
    }
}

#[derive(Default)]
pub(crate) struct SlicedCommands {
    /// `None` once the primary has queued a command that rules out slices.
    pub(in crate::engine) transaction_plan: Option<TransactionPlan>,
    /// In round-robin order, and without the one whose slice is running.
    pub(in crate::engine) running: VecDeque<Box<SlicedCommand>>,
    /// Indexed by [`WriteFilter`].
    pub(in crate::engine) write_waits: [Option<WriteWait>; WriteFilter::VALUES.len()],
    /// Whether the next slice goes to the oldest command.
    pub(in crate::engine) is_oldest_next: bool,
    /// Set from the suspension of a command until its handler has returned.
    pub(in crate::engine) is_suspending: bool,
    /// Whether the running command is part of EXEC or a script, or serves a blocked client.
    pub(in crate::engine) is_nested: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum WaiterState {
    Waiting,
    /// Its client has been scheduled, and keeps its position for one event loop iteration.
    Resumed,
    /// Its request has run. The client's next requests in this iteration have the same priority.
    Served,
}

pub(in crate::engine) struct LockWaiter {
    pub client: ClientId,
    /// Empty once it is served.
    pub locks: Vec<Lock<'static>>,
    pub state: WaiterState,
    /// Whether its command has [`Flags::AWAITS_PEER`].
    pub awaits_peer: bool,
    /// Whether its locks are in [`LockWaiters::parked_locks`] instead of the keyspace's table.
    pub is_parked: bool,
}

/// A task of the server's own that removes keys, and so may have to wait for a lock.
#[derive(Clone, Copy)]
pub(in crate::engine) enum RemovalTask {
    Expiry,
    Eviction,
}

impl RemovalTask {
    pub const VALUES: [Self; 2] = [Self::Expiry, Self::Eviction];
}

/// The position of a [`RemovalTask`] in the queue of the key that has stopped it.
pub(in crate::engine) struct RemovalLock {
    pub ticket: Ticket,
    pub lock: Lock<'static>,
    /// The slices that the task has run since the key's holders completed.
    pub slice_count: usize,
}

#[derive(Default)]
pub(crate) struct LockWaiters {
    /// Indexed by [`RemovalTask`].
    pub(in crate::engine) removal_locks: [Option<RemovalLock>; RemovalTask::VALUES.len()],
    pub(in crate::engine) by_ticket: BTreeMap<Ticket, LockWaiter>,
    pub(in crate::engine) tickets: BTreeMap<ClientId, Ticket>,
    /// The locks of the waiters that wait, directly or not, for another server.
    pub(in crate::engine) parked_locks: LockTable,
    /// The tickets that were resumed in the last iteration.
    pub(in crate::engine) resumed: Vec<Ticket>,
    /// Whether a lock has been released since the waiters were last checked.
    pub(in crate::engine) has_release: bool,
}
