//! Shares the event loop between clients and sliced commands.

use super::{PollLimit, SLICE_NANOS, STEP_COST};
use crate::engine::state::sliced::{WriteFilter, WriteWait};
use crate::engine::{CommandContext, Engine, EventLoopHandle, ServerFlags};
use crate::keyspace::Ticket;

/// Sliced commands get as much time as the clients just had, or this many times as much while a
/// request waits for a lock.
const CONTENDED_SHARE_FACTOR: u64 = 3;
const MAX_NANOS_PER_ITERATION: u64 = 20_000_000;

/// How long a snapshot, a pause or a role change waits for sliced writes that began after it.
const MAX_WRITE_WAIT_MS: i64 = 1000;

impl Engine<'_> {
    /// Advances the sliced commands, and resumes the requests whose locks are free. Returns how many
    /// milliseconds the event loop may sleep. `busy_nanos` is the time just spent serving clients.
    #[inline]
    pub fn run_sliced_commands(
        &mut self,
        busy_nanos: u64,
        event_loop: &mut dyn EventLoopHandle,
    ) -> u64 {
        if !self.state.server_flags.contains(ServerFlags::KEY_LOCKS) || self.state.is_stopping {
            return u64::MAX;
        }
        self.with_context(event_loop, |cx| cx.run_sliced_commands(busy_nanos))
    }
}

impl CommandContext<'_> {
    #[inline(never)]
    fn run_sliced_commands(&mut self, busy_nanos: u64) -> u64 {
        self.refresh_time();
        let is_contended = !self.state.lock_waiters.by_ticket.is_empty();
        let share_nanos = busy_nanos * if is_contended { CONTENDED_SHARE_FACTOR } else { 1 };
        let budget_nanos = match self.state.config.incremental_threshold {
            STEP_COST.. => share_nanos.clamp(SLICE_NANOS, MAX_NANOS_PER_ITERATION),
            _ => 0,
        };
        // Each command that waits for I/O checks its socket once.
        let waiting = self.state.sliced.running.iter().filter(|command| command.io_wait.is_some());
        for ticket in waiting.map(|command| command.ticket).collect::<Vec<_>>() {
            self.run_slice(ticket, PollLimit::OneSlice);
        }
        self.state.stopwatch.clone().run_slice(budget_nanos, || {
            let Some(ticket) = self.select_next_command() else { return false };
            self.run_slice(ticket, PollLimit::OneSlice);
            true
        });
        let has_run_removal = self.run_removal_tasks();
        self.state.broadcast_invalidations();
        self.resume_lock_waiters();
        let (sliced, waiters) = (&self.state.sliced, &self.state.lock_waiters);
        if has_run_removal || !waiters.resumed.is_empty() {
            return 0;
        }
        if sliced.running.is_empty() && waiters.by_ticket.is_empty() {
            self.state.server_flags -= ServerFlags::KEY_LOCKS;
        }
        let waits = sliced.running.iter().map(|command| command.io_wait);
        waits.map(|wait| wait.map_or(0, |wait| wait.get_timeout_ms())).min().unwrap_or(u64::MAX)
    }

    /// Every second slice goes to the oldest command, so that later ones at most double its time.
    /// The others go round robin, so that a short command does not wait for a long one.
    fn select_next_command(&mut self) -> Option<Ticket> {
        let sliced = &mut self.state.sliced;
        sliced.is_oldest_next = !sliced.is_oldest_next;
        let runnable = sliced.running.iter().filter(|command| command.io_wait.is_none());
        let mut tickets = runnable.map(|command| command.ticket);
        if sliced.is_oldest_next { tickets.min() } else { tickets.next() }
    }

    fn list_write_tickets(&self, filter: WriteFilter) -> impl Iterator<Item = Ticket> {
        let writes =
            self.state.sliced.running.iter().filter(move |command| filter.matches_command(command));
        writes.map(|command| command.ticket)
    }

    /// Whether work that would call [`Self::complete_sliced_writes`] should be put off, so that it
    /// stalls no client. A stream of overlapping writes cannot put it off for ever.
    pub(in crate::engine) fn should_wait_for_sliced_writes(&mut self, filter: WriteFilter) -> bool {
        let (Some(first_ticket), Some(last_ticket)) =
            (self.list_write_tickets(filter).min(), self.list_write_tickets(filter).max())
        else {
            return false;
        };
        let now_ms = self.state.monotonic_ms;
        let new_wait = WriteWait { last_ticket, deadline_ms: now_ms + MAX_WRITE_WAIT_MS };
        let wait = self.state.sliced.write_waits[filter as usize].get_or_insert(new_wait);
        first_ticket <= wait.last_ticket || now_ms < wait.deadline_ms
    }

    /// Retries the requests that [`Self::should_wait_for_sliced_writes`] has postponed.
    pub(super) fn resume_write_waiters(&mut self) {
        for filter in WriteFilter::VALUES {
            if self.state.sliced.write_waits[filter as usize].is_some() {
                self.state.clients.resume_postponed();
                if self.list_write_tickets(filter).next().is_none() {
                    self.state.sliced.write_waits[filter as usize] = None;
                }
            }
        }
    }

    /// Runs the sliced writes that match `filter` to their end.
    pub(in crate::engine) fn complete_sliced_writes(&mut self, filter: WriteFilter) {
        while let Some(ticket) = self.list_write_tickets(filter).min() {
            self.run_slice(ticket, PollLimit::Completion);
        }
    }

    /// Runs every sliced command that writes or holds a lock to its end. KEYS does neither, and
    /// must not end here: inside EXEC its reply would show part of the transaction.
    pub(crate) fn complete_all_lock_holders(&mut self) {
        self.complete_lock_holders(|cx| {
            let mut running = cx.state.sliced.running.iter();
            let holder = running.find(|command| command.is_write || !command.locks.is_empty());
            holder.map(|command| command.ticket)
        });
    }

    /// Runs the sliced commands that `find_holder` returns to their end.
    #[cold]
    pub(in crate::engine) fn complete_lock_holders(
        &mut self,
        find_holder: impl Fn(&Self) -> Option<Ticket>,
    ) {
        while let Some(ticket) = find_holder(self) {
            self.run_slice(ticket, PollLimit::Completion);
        }
    }
}
