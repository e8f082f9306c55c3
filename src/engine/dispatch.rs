//! Command dispatch: every command is checked, called, and then has its side effects applied.

use super::precheck::Rejection;
use super::{CommandContext, Origin, ServerFlags};
use crate::client::ClientFlags;
use crate::cluster::Redirect;
use crate::command_table::{CommandEntry, Flags};
use crate::os::Instant;
use crate::resp::{Args, CommandResult, Error};

pub(super) const REPLY_TOO_LONG: Error =
    Error::new("ERR the reply would be over 256 MB and many times the size of all the data");

impl CommandContext<'_> {
    /// Processes one request from a client, the AOF or the primary. `request` is `args` as RESP, or
    /// empty if they did not arrive in that form. `started` is the end time of the previous request.
    /// Returns this one's end time, or `None` if it was postponed.
    #[inline(always)]
    pub(crate) fn process_command(
        &mut self,
        entry: Option<&'static CommandEntry>,
        args: Args<'_>,
        request: &[u8],
        started: Instant,
    ) -> Option<Instant> {
        let client = &mut self.state.clients[self.client];
        client.last_command = entry;
        let client_flags = client.flags;
        let Some(entry) = entry else {
            self.process_unknown_command(args, started);
            return Some(started);
        };
        match self.check_command(entry, args, client_flags) {
            Ok(())
                if client_flags.contains(ClientFlags::MULTI)
                    && !entry.flags.contains(Flags::UNQUEUED) =>
            {
                self.queue_command(entry, args, request)
            }
            Ok(()) => {
                let (ended, succeeded) = self.call_command(entry, args, request, started);
                if !succeeded {
                    self.stop_stream_on_error(args);
                }
                self.finish_execution_unit();
                return Some(ended);
            }
            Err(Rejection::Error(error)) => self.reject_command(Some(entry), args, error),
            Err(Rejection::Postpone) => {
                self.state.clients.postpone(self.client);
                return None;
            }
            Err(Rejection::Locked) => {
                self.wait_for_key_locks(entry, args);
                return None;
            }
        }
        Some(started)
    }

    /// Runs a command inside EXEC or a script. Returns whether it succeeded. Its reply or error is
    /// written to `self.reply`, and its writes join the open execution unit.
    #[inline]
    pub(crate) fn call_nested(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
        origin: Origin,
    ) -> bool {
        self.call_nested_request(entry, args, &[], origin)
    }

    /// [`Self::call_nested`], with `request` as in [`Self::process_command`].
    #[inline]
    pub(crate) fn call_nested_request(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
        request: &[u8],
        origin: Origin,
    ) -> bool {
        // Commands from the AOF or the primary keep their origin inside a transaction.
        let outer = self.origin;
        self.origin = if outer.is_replay() { outer } else { origin };
        let outer_is_nested = std::mem::replace(&mut self.state.sliced.is_nested, true);
        if self.state.server_flags.contains(ServerFlags::KEY_LOCKS) {
            self.complete_lock_holders(|cx| cx.find_lock_holder(entry, args));
        }
        let succeeded = match self.check_command(entry, args, self.state.clients[self.client].flags)
        {
            Err(Rejection::Error(error)) => {
                self.state.stats.count_rejection(Some(entry), &error);
                self.reply.add_error(&error);
                false
            }
            _ => self.call_command(entry, args, request, self.state.stopwatch.now()).1,
        };
        self.state.sliced.is_nested = outer_is_nested;
        self.origin = outer;
        succeeded
    }

    /// Re-executes a blocked client's command, as its own execution unit.
    pub(crate) fn call_unblocked_command(&mut self, entry: &'static CommandEntry, args: Args<'_>) {
        self.call_nested(entry, args, Origin::Client);
        self.state.propagator.end_unit();
    }

    /// Executes a command that passed `check_command`. Returns its end time and whether it
    /// succeeded.
    #[inline(always)]
    fn call_command(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
        request: &[u8],
        started: Instant,
    ) -> (Instant, bool) {
        let handler = self.state.handlers.get_handler(entry);
        self.call_handler(entry, args, request, started, handler)
    }

    /// [`Self::call_command`] with any `handler`, such as the last step of a sliced command.
    #[inline(always)]
    pub(super) fn call_handler(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
        request: &[u8],
        started: Instant,
        handler: impl FnOnce(&mut CommandContext<'_>, Args<'_>) -> CommandResult,
    ) -> (Instant, bool) {
        let mark = self.reply.position();
        let db = self.keys.selected();
        self.state.propagator.begin_command(db);
        let mut error = handler(self, args).err();
        if self.reply.is_truncated {
            self.reply.is_truncated = false;
            error = Some(REPLY_TOO_LONG);
        }
        let ended = self.state.stopwatch.now();
        if let Some(error) = &error {
            if std::mem::take(&mut self.state.sliced.is_suspending) {
                return (ended, true);
            }
            self.reply.truncate_to(mark);
            self.reply.add_error(error);
        }
        let is_dirty = self.keys.set_command_dirty(false);
        // First, so that keys which the command found expired are propagated before it.
        self.apply_changes(false);
        if self.state.tracking.is_active() {
            self.track_command_keys(entry, args);
        }
        if self.state.propagator.is_enabled() {
            self.state.propagator.propagate_command(db, args, request, is_dirty);
            self.record_key_access(entry, args, is_dirty);
        }
        if self.keys.has_compression_work() {
            self.finish_compressed_access(entry, args);
        }
        let nanos = self.state.stopwatch.nanos_between(started, ended);
        if self.state.observers.should_observe(nanos) {
            self.observe_command(entry, args, nanos, mark);
        }
        // A command that has blocked is counted when it completes.
        if !entry.flags.contains(Flags::BLOCKING)
            || !self.state.clients[self.client].flags.contains(ClientFlags::BLOCKED)
        {
            self.state.stats.count_call(entry, nanos, error.as_ref());
        }
        (ended, error.is_none())
    }

    /// Ends a request or a cron step: closes the execution unit, and serves blocked clients.
    #[inline(always)]
    pub(crate) fn finish_execution_unit(&mut self) {
        // In the nested event loop of a busy script, the script's unit is still open.
        if self.state.in_nested_event_loop {
            return;
        }
        if self.state.propagator.is_enabled() {
            self.state.propagator.end_unit();
        }
        if self.state.blocking.has_ready_keys() {
            self.serve_blocked_clients();
        }
    }

    fn queue_command(&mut self, entry: &'static CommandEntry, args: Args<'_>, request: &[u8]) {
        if self.origin == Origin::Primary {
            if let Err(error) = self.check_queued_command(entry, args) {
                return self.reject_command(Some(entry), args, error);
            }
            self.plan_queued_command(entry, args);
        }
        let adjuster = self.state.handlers.get_flag_adjuster(entry);
        let flags = adjuster.map_or(entry.flags, |adjust| adjust(self.state, args, entry.flags));
        self.state.clients[self.client].transaction.queue_command(entry, args, request, flags);
        self.reply.add_raw(b"+QUEUED\r\n");
    }

    #[cold]
    #[inline(never)]
    fn process_unknown_command(&mut self, args: Args<'_>, started: Instant) {
        if self.origin.is_replay()
            && let Some(entry) = self.state.table.find_replayed(args)
        {
            self.process_command(Some(entry), args, &[], started);
            return;
        }
        // A web page can make a browser send these to a port on the user's own machine, with
        // commands in the body.
        if [&b"post"[..], b"host:"].iter().any(|name| args[0].eq_ignore_ascii_case(name)) {
            log::warn!(
                "Possible cross protocol scripting attack: closed a client that sent POST or Host:"
            );
            return self.state.clients.kill(self.client);
        }
        self.reject_command(None, args, self.state.table.unknown_command_error(args));
    }

    #[cold]
    fn reject_command(
        &mut self,
        entry: Option<&'static CommandEntry>,
        args: Args<'_>,
        mut error: Error,
    ) {
        let client = &mut self.state.clients[self.client];
        client.transaction.dirty_exec |= client.flags.contains(ClientFlags::MULTI);
        if entry.is_some_and(|entry| entry.flags.contains(Flags::RUNS_TRANSACTION)) {
            self.end_transaction();
            // A cluster client follows a redirect by sending the whole transaction again.
            if !Redirect::is_redirect_error(&error) {
                let cause = error.message().trim_prefix(b"ERR ");
                error =
                    Error::from_parts(&[b"EXECABORT Transaction discarded because of: ", cause]);
            }
        }
        self.reset_caching_override();
        self.state.stats.count_rejection(entry, &error);
        self.reply.add_error(&error);
        self.stop_stream_on_error(args);
    }
}
