//! Incremental commands: one `async` handler, run in one of three ways.
//!
//! ```text
//!   run_task ── polled on the stack ── completes                  no allocation, lock or clock
//!                  │ over incremental-threshold
//!                  v
//!               restarted in a box ── completes in its first slice                    no lock
//!                  │ yields
//!                  v
//!               sliced: holds its key locks, and the event loop polls it (schedule.rs)
//! ```
//!
//! A future cannot move once it has been polled, which is why it is restarted. So a handler has no
//! effect before its last checkpoint, except through `Task::edit_in_steps`. Inside EXEC or a script
//! it runs to its end on the stack.

mod completion;
mod removal;
mod schedule;
mod transaction;

use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

use super::state::sliced::{BoxedTask, OwnedRequest, SlicedCommand, SlicedReply};
use super::state::task::TaskState;
use super::{CommandContext, Origin, ServerFlags, Task};
use crate::client::ClientFlags;
use crate::keyspace::Lock;
use crate::os::client_memory::{self, TrackedBytes};
use crate::os::outgoing::IoWait;
use crate::resp::{Args, CommandResult, Error, ReplyPosition};
use crate::stats::used_memory;

/// The cost between two readings of the clock. With an `incremental-threshold` below this, a slice
/// is a single step of that cost.
const STEP_COST: usize = 1024;

const SLICE_NANOS: u64 = 250_000;

/// What the handler of a suspended command returns. No client sees it.
const SUSPENDED: Error = Error::new("ERR the command is running in slices");

/// When [`CommandContext::poll_task`] returns.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PollLimit {
    OneSlice,
    Completion,
}

/// The memory that is not a client's buffer.
fn get_data_memory() -> isize {
    used_memory() as isize - client_memory::used_bytes() as isize
}

impl CommandContext<'_> {
    /// Runs `handler` as the rest of the current command, in slices if it is long. The caller must
    /// return the result unchanged.
    #[inline(always)]
    pub fn run_task<H>(&mut self, args: Args<'_>, handler: H) -> CommandResult
    where
        H: AsyncFn(&mut Task<'_>, Args<'_>) -> CommandResult + Copy + 'static,
    {
        let reply_start = self.reply.position();
        let lookups_before = self.keys.get_lookup_counts();
        {
            let state = TaskState::new(self.state.config.incremental_threshold, reply_start);
            let mut task = Task::new(&state);
            let mut future = pin!(handler(&mut task, args));
            loop {
                if let Poll::Ready(result) = state.poll(future.as_mut(), self) {
                    self.keys.free_temporaries(state.budget.take_garbage());
                    return result;
                }
                if self.may_suspend() {
                    break;
                }
                state.budget.block_on_io();
                state.budget.refill(usize::MAX);
            }
        }
        self.reply.truncate_to(reply_start);
        self.keys.undo_lookup_counts(lookups_before);
        self.restart_in_box(args, reply_start, handler)
    }

    /// A command that has recorded a change runs to its end, so that no client sees it half done.
    #[cold]
    fn may_suspend(&self) -> bool {
        matches!(self.origin, Origin::Client | Origin::Primary)
            && !self.state.sliced.is_nested
            && !self.state.in_nested_event_loop
            && !self.keys.changes().is_command_dirty
    }

    #[cold]
    #[inline(never)]
    fn restart_in_box<H>(
        &mut self,
        args: Args<'_>,
        reply_start: ReplyPosition,
        handler: H,
    ) -> CommandResult
    where
        H: AsyncFn(&mut Task<'_>, Args<'_>) -> CommandResult + 'static,
    {
        let task = self.box_task(args, reply_start, handler);
        self.run_first_slice(task, args, Vec::new())
    }

    fn box_task<H>(&self, args: Args<'_>, reply_start: ReplyPosition, handler: H) -> BoxedTask
    where
        H: AsyncFnOnce(&mut Task<'_>, Args<'_>) -> CommandResult + 'static,
    {
        let entry = self.state.clients[self.client].last_command.expect("a command is running");
        let request = Rc::new(OwnedRequest::new(entry, args, &self.state.large_args));
        let state = Rc::new(TaskState::new(0, reply_start));
        let (own_state, own_request) = (Rc::clone(&state), Rc::clone(&request));
        let future =
            Box::pin(async move { handler(&mut Task::new(&own_state), &own_request.args()).await });
        BoxedTask { future, state, request, scratch: Default::default() }
    }

    /// If `task` yields, it holds `extra_locks` besides those that its command declares.
    fn run_first_slice(
        &mut self,
        mut task: BoxedTask,
        args: Args<'_>,
        extra_locks: Vec<Lock<'static>>,
    ) -> CommandResult {
        let started = self.state.stopwatch.now();
        let memory_before = get_data_memory();
        // The first attempt has updated the access clocks of the first step's lookups.
        self.keys.set_no_touch(true);
        let poll = self.poll_task(&mut task, PollLimit::OneSlice);
        if let Poll::Ready(result) = poll {
            return result;
        }
        let allocated_bytes = get_data_memory() - memory_before;
        let client = &mut self.state.clients[self.client];
        let entry = client.last_command.expect("a command is running");
        let is_suppressed =
            client.flags.intersects(ClientFlags::REPLY_SUPPRESSED | ClientFlags::PRIMARY);
        client.flags |= ClientFlags::SLICED;
        let buffer = self.reply.split_off(task.state.reply_start.take());
        let (mut locks, is_write) = self.list_held_locks(entry, args);
        locks.extend(extra_locks);
        let ticket = self.keys.locks_mut().create_holder_ticket();
        self.keys.locks_mut().insert(ticket, &locks);
        let mut command = Box::new(SlicedCommand {
            task,
            entry,
            ticket,
            locks,
            is_write: is_write || self.origin == Origin::Primary,
            origin: self.origin,
            db: self.keys.selected(),
            now_ms: self.keys.now_ms(),
            reply: SlicedReply { client: self.client, buffer, is_suppressed },
            sealed_bytes: 0,
            cpu_nanos: self.state.stopwatch.nanos_since(started),
            allocated_bytes,
            client_memory: TrackedBytes::default(),
            io_wait: None,
        });
        self.record_yield(&mut command);
        self.state.sliced.running.push_back(command);
        self.state.server_flags |= ServerFlags::KEY_LOCKS;
        self.state.stats.sliced_commands += 1;
        self.state.sliced.is_suspending = true;
        Err(SUSPENDED)
    }

    fn poll_task(&mut self, task: &mut BoxedTask, limit: PollLimit) -> Poll<CommandResult> {
        let step_cost = self.state.config.incremental_threshold.min(STEP_COST);
        let deadline = self.state.stopwatch.add_nanos(self.state.stopwatch.now(), SLICE_NANOS);
        let no_touch = self.state.clients[self.client].flags.contains(ClientFlags::NO_TOUCH);
        let budget = &task.state.budget;
        loop {
            budget.refill(if limit == PollLimit::OneSlice { step_cost } else { usize::MAX });
            let poll = task.state.poll_with_scratch(task.future.as_mut(), &mut task.scratch, self);
            self.keys.set_no_touch(no_touch);
            self.keys.free_temporaries(budget.take_garbage());
            if poll.is_ready() {
                return poll;
            }
            if limit == PollLimit::Completion || self.keys.changes().is_command_dirty {
                budget.block_on_io();
            } else if step_cost < STEP_COST
                || budget.is_waiting_for_io()
                || self.state.stopwatch.now() > deadline
            {
                return Poll::Pending;
            }
        }
    }

    /// Prepares for other clients to run, after a slice of `command` that did not complete it.
    fn record_yield(&mut self, command: &mut SlicedCommand) {
        let state = &command.task.state;
        let buffer = &mut command.reply.buffer;
        if command.reply.is_suppressed {
            command.sealed_bytes += buffer.buffer_len();
            buffer.truncate_to(ReplyPosition::default());
            state.is_reply_discarded.set(true);
        } else {
            command.sealed_bytes += buffer.seal_block_after(state.last_position.get());
        }
        command.client_memory.set_bytes(command.allocated_bytes.max(0) as usize);
        command.io_wait = state.budget.take_io_wait();
        if let Some(IoWait { socket: Some((descriptor, interest)), .. }) = command.io_wait {
            self.event_loop.watch_socket(descriptor, interest);
        }
        // Lookups may have expired keys.
        self.apply_changes(false);
    }
}
