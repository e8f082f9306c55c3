//! The wait of eviction and active expiry for a pinned key.
//!
//! Overlapping commands could pin a key for ever. So the task queues an exclusive lock on it, which
//! later commands cannot overtake, and runs as soon as the holders have completed.

use super::SLICE_NANOS;
use crate::engine::state::sliced::{RemovalLock, RemovalTask};
use crate::engine::{CommandContext, cron};
use crate::keyspace::{Lock, Ticket};

/// A task keeps its lock for up to this many slices, since the next holder of a pattern lock may
/// pin all of its other keys too.
const MAX_SLICES_PER_LOCK: usize = 64;

impl CommandContext<'_> {
    fn has_lock_holder(&self, removal: &RemovalLock) -> bool {
        self.keys.locks().find_conflict(&removal.lock, Ticket::HOLDERS).is_some()
    }

    /// Queues `lock` for `task`, unless that still waits for an earlier one.
    #[cold]
    pub(in crate::engine) fn queue_removal_lock(&mut self, task: RemovalTask, lock: Lock<'static>) {
        let queued = &self.state.lock_waiters.removal_locks[task as usize];
        if queued.as_ref().is_some_and(|removal| self.has_lock_holder(removal)) {
            return;
        }
        let ticket = self.keys.locks_mut().create_waiter_ticket();
        self.keys.locks_mut().insert(ticket, std::slice::from_ref(&lock));
        let removal = RemovalLock { ticket, lock, slice_count: 0 };
        if let Some(previous) =
            self.state.lock_waiters.removal_locks[task as usize].replace(removal)
        {
            self.release_key_locks(previous.ticket, &[previous.lock]);
        }
    }

    /// Runs one slice of each task whose lock has no holder left. Returns whether one ran.
    pub(super) fn run_removal_tasks(&mut self) -> bool {
        let mut has_run = false;
        for task in RemovalTask::VALUES {
            let queued = &self.state.lock_waiters.removal_locks[task as usize];
            if queued.as_ref().is_some_and(|removal| !self.has_lock_holder(removal)) {
                self.run_removal_slice(task);
                has_run = true;
            }
        }
        has_run
    }

    fn run_removal_slice(&mut self, task: RemovalTask) {
        let Some(mut removal) = self.state.lock_waiters.removal_locks[task as usize].take() else {
            return;
        };
        let slice = self.state.stopwatch.clone().run_slice(SLICE_NANOS, || match task {
            RemovalTask::Expiry => cron::active_expire_step(self),
            RemovalTask::Eviction => self.evict_step(),
        });
        removal.slice_count += 1;
        // Another pinned key may have stopped the task.
        let queued = &mut self.state.lock_waiters.removal_locks[task as usize];
        if slice.has_more && removal.slice_count < MAX_SLICES_PER_LOCK && queued.is_none() {
            *queued = Some(removal);
        } else {
            self.release_key_locks(removal.ticket, &[removal.lock]);
        }
        if let RemovalTask::Eviction = task {
            self.state.clients.resume_postponed();
        }
    }
}
