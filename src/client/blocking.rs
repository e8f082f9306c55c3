//! Clients that are blocked on keys.
//!
//! Blocking stops the client, not the server: its command is stored and its input is not processed.
//! When one of its keys is written, the stored command is executed again. That happens right after
//! the write and before any other client's command, in the order in which the clients blocked.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{
    BlockReason, BlockSpec, BlockedState, Client, ClientFlags, ClientId, KeyMap, QueuedCommands,
};
use crate::os::client_memory::TrackedBytes;
use crate::structures::dict::Key;

/// A client in the queue of a key.
pub(crate) struct KeyWaiter {
    pub client: ClientId,
    /// Orders the clients by when they blocked.
    pub sequence: u64,
    /// Whether any client in the queue has `unblock_on_nokey`.
    pub(crate) has_nokey_waiters: bool,
}

#[derive(Default)]
struct WaiterQueue {
    waiters: BTreeMap<u64, ClientId>,
    /// The number of waiters with `unblock_on_nokey`.
    nokey_waiter_count: usize,
    is_ready: bool,
}

#[derive(Default)]
pub(crate) struct Blocking {
    queues: KeyMap<WaiterQueue>,
    /// The queues count as client memory, so they evict no keys.
    client_memory: TrackedBytes,
    ready_keys: VecDeque<(usize, Box<[u8]>)>,
    timers: BTreeSet<(i64, ClientId)>,
    next_sequence: u64,
    /// Whether `serve_blocked_clients` is already on the stack.
    pub(crate) is_serving: bool,
}

impl Blocking {
    #[inline]
    pub(crate) fn has_ready_keys(&self) -> bool {
        !self.ready_keys.is_empty()
    }

    /// Adds `key` to `ready_keys` if it has waiters. Called by `apply_changes` for each modified
    /// key.
    pub(crate) fn signal_key_as_ready(&mut self, db: usize, key: &[u8]) {
        if let Some(queue) = self.queues.get_mut(db, key)
            && !queue.is_ready
        {
            queue.is_ready = true;
            self.ready_keys.push_back((db, key.into()));
        }
    }

    /// Signals every key with waiters in `db`, after it was flushed or swapped.
    pub(crate) fn signal_database(&mut self, db: usize) {
        let keys: Vec<Box<[u8]>> =
            self.queues.iter_database_mut(db).map(|(key, _)| key.into()).collect();
        for key in &keys {
            self.signal_key_as_ready(db, key);
        }
    }

    /// The number of keys that have a waiter with `unblock_on_nokey`.
    pub(crate) fn nokey_key_count(&self) -> usize {
        self.queues.values().filter(|queue| queue.nokey_waiter_count > 0).count()
    }

    /// The number of keys that have a waiter.
    pub(crate) fn key_count(&self) -> usize {
        self.queues.len()
    }

    /// Blocks `client` for `reason`, with a timer for `deadline_ms`.
    pub(crate) fn block_client<'a>(
        &mut self,
        client: &'a mut Client,
        reason: BlockReason,
        deadline_ms: Option<i64>,
    ) -> &'a mut BlockedState {
        let blocked = BlockedState {
            reason,
            deadline_ms,
            command: QueuedCommands::default(),
            keys: Vec::new(),
            db: 0,
            sequence: self.next_sequence,
            queue_bytes: 0,
            is_reply_suppressed: false,
        };
        self.next_sequence += 1;
        self.timers.extend(blocked.next_timer_ms().map(|timer_ms| (timer_ms, client.id)));
        client.flags |= ClientFlags::BLOCKED;
        client.blocked.insert(Box::new(blocked))
    }

    /// Blocks `client` on `keys` of `db`, and stores `args` for its running command.
    pub(crate) fn block_on_keys<A: AsRef<[u8]>>(
        &mut self,
        client: &mut Client,
        args: &[A],
        db: usize,
        keys: &[Key],
        spec: BlockSpec,
    ) {
        let id = client.id;
        // A re-executed command that blocks again keeps its queue position and its deadline.
        if let Some(blocked) = &mut client.blocked {
            client.flags |= ClientFlags::BLOCKED;
            return self.set_retry(id, blocked, spec.retry_ms);
        }
        let entry = client.last_command.expect("a command is running");
        let blocked = self.block_client(client, BlockReason::Keys(spec), spec.deadline_ms);
        let args: Vec<Key> = args.iter().map(|arg| Key::new(arg.as_ref())).collect();
        blocked.command.push(entry, &args, &[]);
        blocked.db = db;
        blocked.queue_bytes = self.client_memory.track_allocations(|| {
            blocked.keys = keys.iter().map(|key| key.bytes().into()).collect();
            for key in keys {
                let queue = self.queues.get_or_default(db, key);
                let is_added = queue.waiters.insert(blocked.sequence, id).is_none();
                queue.nokey_waiter_count += usize::from(is_added && spec.unblock_on_nokey);
            }
        });
    }

    /// Removes `client` from the queues and timers, and returns its blocked state.
    pub(crate) fn unblock_client(&mut self, client: &mut Client) -> Option<Box<BlockedState>> {
        let mut blocked = client.blocked.take()?;
        client.flags -= ClientFlags::BLOCKED;
        if let Some(timer_ms) = blocked.next_timer_ms() {
            self.timers.remove(&(timer_ms, client.id));
        }
        self.client_memory.track_allocations(|| {
            for key in std::mem::take(&mut blocked.keys) {
                self.queues.retain(blocked.db, &key, |queue| {
                    let is_removed = queue.waiters.remove(&blocked.sequence).is_some();
                    queue.nokey_waiter_count -=
                        usize::from(is_removed && blocked.unblocks_on_nokey());
                    !queue.waiters.is_empty()
                });
            }
        });
        Some(blocked)
    }

    /// Removes and returns the next signalled database and key.
    pub(crate) fn pop_ready_key(&mut self) -> Option<(usize, Box<[u8]>)> {
        let (db, key) = self.ready_keys.pop_front()?;
        if let Some(queue) = self.queues.get_mut(db, &key) {
            queue.is_ready = false;
        }
        Some((db, key))
    }

    /// The first waiter on `key` whose sequence number is at least `min_sequence`.
    pub(crate) fn find_waiter(
        &mut self,
        db: usize,
        key: &[u8],
        min_sequence: u64,
    ) -> Option<KeyWaiter> {
        let queue = self.queues.get_mut(db, key)?;
        let (&sequence, &client) = queue.waiters.range(min_sequence..).next()?;
        Some(KeyWaiter { client, sequence, has_nokey_waiters: queue.nokey_waiter_count > 0 })
    }

    /// The clients that are blocked on `key`, in order.
    pub(crate) fn iter_waiters(&self, db: usize, key: &[u8]) -> impl Iterator<Item = ClientId> {
        self.queues.get(db, key).into_iter().flat_map(|queue| queue.waiters.values().copied())
    }

    /// The time and the client of the earliest timer, if that time is before `now_ms`.
    pub(crate) fn find_expired_timer(&self, now_ms: i64) -> Option<(i64, ClientId)> {
        self.timers.first().copied().filter(|&(timer_ms, _)| timer_ms < now_ms)
    }

    /// Sets the time at which the command of client `id` is run again without a write to its keys.
    pub(crate) fn set_retry(
        &mut self,
        id: ClientId,
        blocked: &mut BlockedState,
        retry_ms: Option<i64>,
    ) {
        if let Some(timer_ms) = blocked.next_timer_ms() {
            self.timers.remove(&(timer_ms, id));
        }
        if let BlockReason::Keys(spec) = &mut blocked.reason {
            spec.retry_ms = retry_ms;
        }
        self.timers.extend(blocked.next_timer_ms().map(|timer_ms| (timer_ms, id)));
    }

    #[inline]
    pub(crate) fn next_timer_ms(&self) -> Option<i64> {
        self.timers.first().map(|&(deadline, _)| deadline)
    }
}
