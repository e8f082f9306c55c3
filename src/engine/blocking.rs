//! Blocking a client, and unblocking it when its key is written, on timeout or by a command.

use super::completion::complete_reply;
use super::{CommandContext, Origin};
use crate::client::{BlockReason, BlockSpec, BlockedState, ClientFlags, ClientId};
use crate::resp::{CommandResult, Error, Replied};
use crate::structures::dict::Key;

impl CommandContext<'_> {
    /// False inside EXEC or a script, where no other client can run and write the key.
    pub(crate) fn may_block(&self) -> bool {
        self.origin == Origin::Client
    }

    /// Blocks the client on `keys`, to run `command` (normally the handler's own arguments) again
    /// later. If it may not block, it gets the timeout reply immediately.
    pub fn block<A: AsRef<[u8]>>(
        &mut self,
        command: &[A],
        keys: &[Key],
        spec: BlockSpec,
    ) -> CommandResult {
        if !self.may_block() {
            return Ok((spec.timeout_reply)(self.reply));
        }
        let client = &mut self.state.clients[self.client];
        self.state.blocking.block_on_keys(client, command, self.keys.selected(), keys, spec);
        self.update_listeners();
        Ok(Replied)
    }

    /// Blocks the client for `reason`, until `deadline_ms` or until the server unblocks it. The
    /// caller has checked [`Self::may_block`].
    pub(crate) fn block_for(
        &mut self,
        reason: BlockReason,
        deadline_ms: Option<i64>,
    ) -> CommandResult {
        self.state.blocking.block_client(&mut self.state.clients[self.client], reason, deadline_ms);
        Ok(Replied)
    }

    /// Unblocks client `id` without a reply, and returns its blocked state.
    pub(crate) fn clear_blocked_state(&mut self, id: ClientId) -> Option<Box<BlockedState>> {
        let client = self.state.clients.get_mut(id)?;
        let blocked = self.state.blocking.unblock_client(client)?;
        client.stats.last_interaction_ms = self.state.monotonic_ms;
        self.state.clients.schedule_client(id);
        self.update_listeners();
        Some(blocked)
    }

    /// Unblocks client `id` with `error`, or else as on timeout. Returns whether it was blocked.
    pub(crate) fn unblock(&mut self, id: ClientId, error: Option<Error>) -> bool {
        let Some(blocked) = self.clear_blocked_state(id) else { return false };
        let ack_counts = self.state.finish_wait(id);
        self.reply_to_blocked_client(id, blocked.is_reply_suppressed, |cx| {
            match (&error, ack_counts, blocked.reason) {
                (Some(error), ..) => cx.reply.add_error(error),
                (None, Some(ack_counts), _) => ack_counts.add_reply(cx.reply),
                (None, None, BlockReason::Keys(spec)) => (spec.timeout_reply)(cx.reply),
                (None, None, _) => cx.reply.add_null_array(),
            };
        });
        if let Some(entry) = self.state.clients[id].last_command {
            self.state.stats.count_call(entry, 0, error.as_ref());
        }
        true
    }

    /// Unblocks the clients whose deadline has passed, and retries those whose retry time has.
    pub(crate) fn handle_blocked_timeouts(&mut self) {
        while let Some((timer_ms, id)) =
            self.state.blocking.find_expired_timer(self.state.monotonic_ms)
        {
            let pause_end_ms =
                self.check_pause().filter(|&end_ms| end_ms > self.state.monotonic_ms);
            let client = &mut self.state.clients[id];
            match &mut client.blocked {
                Some(blocked)
                    if blocked.deadline_ms != Some(timer_ms)
                        && !client.flags.intersects(ClientFlags::CLOSING_OR_KILLED) =>
                {
                    // The command may write, so it waits for a pause to end.
                    self.state.blocking.set_retry(id, blocked, pause_end_ms);
                    if pause_end_ms.is_none() {
                        self.retry_blocked_command(id);
                    }
                }
                _ => _ = self.unblock(id, None),
            }
        }
    }

    /// Re-executes the commands blocked on the signalled keys. Those may signal more keys, as BLMOVE
    /// does, which are served in the same loop.
    #[inline(never)]
    pub(crate) fn serve_blocked_clients(&mut self) {
        // An unblocked command may evict keys, and each eviction calls this function.
        if std::mem::replace(&mut self.state.blocking.is_serving, true) {
            return;
        }
        // The cached time did not advance during the command that wrote the keys.
        self.refresh_time();
        while let Some((db, key)) = self.state.blocking.pop_ready_key() {
            self.serve_clients_blocked_on_key(db, &key);
        }
        self.state.blocking.is_serving = false;
    }

    fn serve_clients_blocked_on_key(&mut self, db: usize, key: &[u8]) {
        let mut min_sequence = 0;
        while let Some(waiter) = self.state.blocking.find_waiter(db, key, min_sequence) {
            min_sequence = waiter.sequence + 1;
            let value_type = self.keys.with_database(db, |keys| {
                keys.peek(&Key::new(key)).map(|entry| entry.value_type())
            });
            let client = &self.state.clients[waiter.client];
            let Some(spec) = client.blocked.as_deref().and_then(BlockedState::get_key_spec) else {
                continue;
            };
            if client.flags.intersects(ClientFlags::CLOSING_OR_KILLED) {
                continue;
            }
            if value_type == Some(spec.value_type) || spec.unblock_on_nokey {
                self.retry_blocked_command(waiter.client);
            } else if value_type.is_none() && !waiter.has_nokey_waiters {
                // The key no longer exists, so the remaining waiters cannot be served.
                break;
            }
        }
    }

    fn retry_blocked_command(&mut self, id: ClientId) {
        let client = &mut self.state.clients[id];
        let Some(command) = client.take_blocked_command() else { return };
        let is_suppressed =
            client.blocked.as_ref().is_some_and(|blocked| blocked.is_reply_suppressed);
        let scope = self.state.begin_output_scope(self.keys, id);
        self.reply_to_blocked_client(id, is_suppressed, |cx| {
            let args = command.args();
            for (entry, args) in command.requests(&args) {
                cx.call_unblocked_command(entry, args);
            }
        });
        self.state.end_output_scope(self.keys, scope);
        if !self.state.clients[id].restore_blocked_command(command) {
            self.clear_blocked_state(id);
        }
    }

    /// Runs `write_reply` as client `id`, and completes the reply as for any other command.
    pub(super) fn reply_to_blocked_client(
        &mut self,
        id: ClientId,
        is_suppressed: bool,
        write_reply: impl FnOnce(&mut CommandContext<'_>),
    ) {
        self.run_as_client(id, |cx| {
            let mark = cx.reply.position();
            write_reply(cx);
            complete_reply(cx.reply, &mut cx.state.clients[id], mark, is_suppressed);
        });
    }
}
