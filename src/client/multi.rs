//! A client's state for MULTI and WATCH.
//!
//! With one thread a transaction needs no locks: its commands are queued, and then executed
//! consecutively.

use super::QueuedCommands;
use crate::command_table::{CommandEntry, Flags};
use crate::resp::Args;

#[derive(Default)]
pub struct Transaction {
    pub(crate) queue: QueuedCommands,
    /// The union of the queued commands' flags, and the union of their complements.
    command_flags: u32,
    inverted_command_flags: u32,
    /// The number of queued commands that may write.
    pub(crate) write_count: usize,
    /// A command was rejected instead of queued, so EXEC will fail.
    pub(crate) dirty_exec: bool,
    /// ASKING came before MULTI, so it applies to the whole transaction.
    pub(crate) is_asking: bool,
    /// A watched key has changed, so EXEC will do nothing.
    pub dirty_cas: bool,
    /// The database of the last queued SELECT, against which ACLs check later commands.
    pub(crate) selected_db: Option<usize>,
    pub(crate) watched_keys: Vec<(usize, Box<[u8]>)>,
    /// The memory that its WATCH commands allocated.
    pub(super) watch_bytes: usize,
}

impl Transaction {
    /// Queues a command whose effective flags are `flags`. See [`QueuedCommands::push`].
    #[inline]
    pub fn queue_command(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
        request: &[u8],
        flags: Flags,
    ) {
        self.write_count += usize::from(flags.contains(Flags::WRITE));
        self.command_flags |= flags.bits();
        self.inverted_command_flags |= !flags.bits();
        // A transaction that will be aborted need not store its commands.
        if !self.dirty_exec && !self.dirty_cas {
            self.queue.push(entry, args, request);
        }
    }

    /// Discards the queued commands and what was recorded about them.
    pub(crate) fn clear_queue(&mut self) {
        self.queue.clear();
        self.selected_db = None;
        self.write_count = 0;
        self.command_flags = 0;
        self.inverted_command_flags = 0;
        self.dirty_exec = false;
    }

    pub fn memory_usage(&self) -> usize {
        self.queue.memory_usage() + self.watch_bytes
    }

    /// The flags by which EXEC is checked: it writes if any of its commands does, and may run
    /// during loading only if all may.
    pub(crate) fn exec_flags(&self, own_flags: Flags) -> Flags {
        let inherited = Flags::from_bits_retain(self.command_flags)
            & (Flags::WRITE | Flags::DENYOOM | Flags::MAY_REPLICATE);
        (own_flags | inherited)
            - (Flags::from_bits_retain(self.inverted_command_flags)
                & (Flags::LOADING | Flags::STALE))
    }
}
