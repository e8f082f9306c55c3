//! A sliced command's later slices, and its end: completion, or cancellation with its client.

use std::task::Poll;

use super::{PollLimit, get_data_memory};
use crate::client::{ClientFlags, ClientId};
use crate::command_table::Access;
use crate::engine::completion::complete_reply;
use crate::engine::dispatch::REPLY_TOO_LONG;
use crate::engine::state::sliced::{SlicedCommand, SlicedReply};
use crate::engine::{CommandContext, Origin};
use crate::keyspace::propagation::CommandState;
use crate::keyspace::{ExpireMode, Ticket};
use crate::resp::{CommandResult, Reply};

impl CommandContext<'_> {
    fn take_sliced_command(&mut self, ticket: Ticket) -> Option<Box<SlicedCommand>> {
        let running = &mut self.state.sliced.running;
        running.remove(running.iter().position(|command| command.ticket == ticket)?)
    }

    /// Resumes the command with `ticket`, unless another has completed it meanwhile.
    pub(super) fn run_slice(&mut self, ticket: Ticket, limit: PollLimit) {
        let Some(mut command) = self.take_sliced_command(ticket) else { return };
        let is_unit_open = self.state.sliced.is_nested || self.state.in_nested_event_loop;
        let (is_write, origin) = (command.is_write, command.origin);
        // The command that this slice may interrupt could have changed keys already.
        self.keys.unwritten_keys_mut().keep_uncommitted();
        let scope = self.state.begin_output_scope(self.keys, command.reply.client);
        let is_complete = self.run_as_client(command.reply.client, |cx| {
            let is_complete = cx.with_command_state(&mut command, |cx, command| {
                let Poll::Ready(result) = cx.poll_sliced_command(command, limit) else {
                    return false;
                };
                cx.commit_sliced_command(command, result);
                true
            });
            if is_complete {
                cx.deliver_sliced_reply(command.reply);
            } else {
                cx.state.sliced.running.push_back(command);
            }
            is_complete
        });
        self.keys.unwritten_keys_mut().discard_uncommitted();
        self.state.end_output_scope(self.keys, scope);
        if is_complete && origin == Origin::Primary {
            self.finish_sliced_stream_command();
        }
        if is_complete && is_write {
            self.resume_write_waiters();
        }
        if !is_unit_open {
            self.finish_execution_unit();
        }
    }

    /// Runs `action` with the database, time, origin and reply of `command`, and with none of the
    /// state of the command that it may have interrupted.
    fn with_command_state<R>(
        &mut self,
        command: &mut SlicedCommand,
        action: impl FnOnce(&mut CommandContext<'_>, &mut SlicedCommand) -> R,
    ) -> R {
        self.origin = command.origin;
        let expire_mode = match command.origin {
            Origin::Primary => ExpireMode::Ignore,
            _ => self.get_client_expire_mode(),
        };
        if command.origin == Origin::Primary {
            self.state.replication.detect_local_writes(self.keys);
        }
        let (outer_db, outer_now_ms) = (self.keys.selected(), self.keys.now_ms());
        let outer_expire_mode = self.keys.set_expire_mode(expire_mode);
        let outer_is_dirty = self.keys.set_command_dirty(false);
        let propagation = CommandState { db: command.db, is_suppressed: [false; 2] };
        let outer_propagation = self.state.propagator.replace_command_state(propagation);
        self.keys.select(command.db);
        self.keys.set_time(command.now_ms);
        self.keys.locks_mut().running_ticket = Some(command.ticket);

        let result = action(self, command);

        self.keys.locks_mut().running_ticket = None;
        self.keys.set_time(outer_now_ms);
        self.keys.select(outer_db);
        self.state.propagator.replace_command_state(outer_propagation);
        self.keys.set_command_dirty(outer_is_dirty);
        self.keys.set_expire_mode(outer_expire_mode);
        result
    }

    fn poll_sliced_command(
        &mut self,
        command: &mut SlicedCommand,
        limit: PollLimit,
    ) -> Poll<CommandResult> {
        let started = self.state.stopwatch.now();
        let memory_before = get_data_memory();
        let poll =
            self.with_reply(&mut command.reply.buffer, |cx| cx.poll_task(&mut command.task, limit));
        command.allocated_bytes += get_data_memory() - memory_before;
        if poll.is_pending() {
            self.record_yield(command);
        }
        command.cpu_nanos += self.state.stopwatch.nanos_since(started);
        if poll.is_pending() && !command.reply.is_suppressed {
            let client = &mut self.state.clients[self.client];
            if self.state.output_limiter.is_over_hard_limit(client, command.reply.buffer.len()) {
                self.state.output_limiter.close_if_limited(client);
                self.state.clients.schedule_client(self.client);
            }
        }
        let sealed_bytes = command.sealed_bytes;
        let retained_bytes = if command.reply.is_suppressed { 0 } else { sealed_bytes };
        if poll.is_pending()
            && !command.is_write
            && Reply::is_over_size_limit(sealed_bytes, retained_bytes)
        {
            self.drop_future(command);
            return Poll::Ready(Err(REPLY_TOO_LONG));
        }
        poll
    }

    /// Cancels the handler of a command that has changed nothing.
    fn drop_future(&mut self, command: &mut SlicedCommand) {
        command.task.future = Box::pin(std::future::pending());
        self.keys.free_temporaries(command.task.state.budget.take_garbage());
    }

    /// Does what follows any handler: side effects, propagation, observers and statistics.
    fn commit_sliced_command(&mut self, command: &mut SlicedCommand, mut result: CommandResult) {
        self.release_key_locks(command.ticket, &command.locks);
        self.keys.free_temporaries(command.task.request.list_free_steps());
        let args = command.task.request.args();
        // It may have passed the write barrier in an earlier slice.
        command.entry.find_keys(&args, |index, access| {
            if !access.contains(Access::RO) {
                self.keys.record_key_write(&args[index]);
            }
        });
        let started =
            self.state.stopwatch.subtract_nanos(self.state.stopwatch.now(), command.cpu_nanos);
        let buffer = &mut command.reply.buffer;
        let mut body = std::mem::replace(buffer, Reply::new(buffer.protocol));
        if body.is_truncated {
            result = Err(REPLY_TOO_LONG);
        }
        self.with_reply(buffer, |cx| {
            let (_, succeeded) = cx.call_handler(command.entry, &args, &[], started, |cx, _| {
                cx.reply.append_blocks(&mut body);
                result
            });
            if !succeeded {
                cx.stop_stream_on_error(&args);
            }
        });
    }

    /// Moves `reply` to the output of its client, which is the running one, and resumes that client.
    fn deliver_sliced_reply(&mut self, mut reply: SlicedReply) {
        if self.client == ClientId::SERVER {
            return;
        }
        let mark = self.reply.position();
        self.reply.append_blocks(&mut reply.buffer);
        let client = &mut self.state.clients[self.client];
        complete_reply(self.reply, client, mark, reply.is_suppressed);
        client.flags -= ClientFlags::SLICED;
        client.stats.last_interaction_ms = self.state.monotonic_ms;
        // The limits apply to the client's own buffer.
        std::mem::swap(self.reply, &mut client.reply);
        self.state.output_limiter.check_limits(client);
        std::mem::swap(self.reply, &mut client.reply);
        self.state.clients.schedule_client(self.client);
    }

    /// Called when client `id` disconnects. Its sliced write goes on, and its sliced read ends.
    pub(in crate::engine) fn detach_sliced_command(&mut self, id: ClientId) {
        let running = &mut self.state.sliced.running;
        let Some(index) = running.iter().position(|command| command.reply.client == id) else {
            return;
        };
        if running[index].is_write {
            running[index].reply.client = ClientId::SERVER;
            running[index].reply.is_suppressed = true;
        } else if let Some(mut command) = running.remove(index) {
            self.drop_future(&mut command);
            self.release_key_locks(command.ticket, &command.locks);
        }
    }
}
