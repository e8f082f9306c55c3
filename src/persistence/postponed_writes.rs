//! Which writes wait for the running snapshot, and when they are retried.

use super::Persistence;
use crate::command_table::{Access, Acl, CommandEntry, Flags};
use crate::keyspace::Keyspace;
use crate::resp::{Arg, Args};

impl Persistence {
    /// Returns whether a write of `commands`, one command or a transaction, must be postponed. It
    /// waits for each large unsaved value that it would change and, if it would add to the
    /// snapshot's buffers while they are full, for their capacity.
    pub(crate) fn postpone_write<'a>(
        &mut self,
        keys: &mut Keyspace,
        commands: impl IntoIterator<Item = (&'a CommandEntry, Args<'a>)>,
    ) -> bool {
        let is_buffer_full = keys.is_snapshot_buffer_full();
        let (mut awaits_value, mut awaits_buffer) = (false, false);
        let mut db = keys.selected();
        for (entry, args) in commands {
            if entry.flags.contains(Flags::SELECTS_DB)
                && let Ok(index) = args[1].parse_integer()
                && (0..keys.databases().len() as i64).contains(&index)
            {
                db = index as usize;
            }
            // A script may write to keys that it does not declare.
            awaits_buffer |= is_buffer_full && entry.acl.contains(Acl::SCRIPTING);
            entry.find_keys(args, |index, access| {
                if access.contains(Access::RO) {
                    return;
                }
                awaits_buffer |= is_buffer_full && keys.is_unsaved(db, &args[index]);
                // The snapshot takes over a large value that is deleted.
                if !access.contains(Access::RM) {
                    awaits_value |= keys.must_wait_for_snapshot(db, &args[index]);
                }
            });
        }
        self.has_buffer_waiter |= awaits_buffer;
        awaits_value || awaits_buffer
    }

    /// Records that a write is postponed until the snapshot's buffers have capacity.
    pub(crate) fn add_buffer_waiter(&mut self) {
        self.has_buffer_waiter = true;
    }

    /// Returns true once for each time that the postponed writes should be retried.
    pub(crate) fn take_postponed_writes(&mut self, keys: &mut Keyspace) -> bool {
        let has_capacity =
            !keys.is_snapshot_buffer_full() && std::mem::take(&mut self.has_buffer_waiter);
        keys.take_released_waiters() || has_capacity
    }
}
