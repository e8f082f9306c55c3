//! What the handler of an incremental command may use between its checkpoints.
//!
//! Other clients run at a checkpoint, so a borrow of the engine must not live across one. The
//! exception is a value that the command has looked up, which its key lock pins. Three rules make that
//! safe:
//!
//! - [`Task::context`] borrows the task mutably, so the compiler rejects a checkpoint or a pinned
//!   value while the context is in use.
//! - [`Task::reply`] and [`Task::state`] return a `RefMut`. Clippy rejects one that is held across
//!   an `await`, and [`TaskState::poll`] panics on it.
//! - Nothing changes, moves or frees an entry for which `LockTable::is_pinned` is true.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell, RefMut};
use std::pin::Pin;
use std::task::Poll;

use super::{CommandContext, State};
use crate::config::Config;
use crate::keyspace::{EditGuard, EntryRef, Keyspace};
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget, Checkpoint, Temporary, poll_once};
use crate::resp::{Error, Replied, Reply, ReplyPosition};
use crate::structures::compression::scratch::{self, Scratch};
use crate::structures::dict::Key;
use crate::values::{StoredValue, StringRef};

/// [`Task::reply_for_each`] charges for decompression each time that it has spent this much.
const MAX_REPLY_BATCH_COST: usize = 1024;

/// The state that a handler's future shares with the code that polls it.
pub(in crate::engine) struct TaskState {
    pub budget: Budget,
    /// The argument of the running [`Self::poll`], and otherwise null.
    context: Cell<*mut CommandContext<'static>>,
    reply_borrow: RefCell<()>,
    state_borrow: RefCell<()>,
    /// Where the command's reply starts in the context's buffer.
    pub reply_start: Cell<ReplyPosition>,
    /// The latest result of [`Task::get_reply_position`].
    pub last_position: Cell<ReplyPosition>,
    /// Whether a suppressed reply was discarded at a yield, which invalidates its positions.
    pub is_reply_discarded: Cell<bool>,
}

impl TaskState {
    #[inline(always)]
    pub fn new(cost: usize, reply_start: ReplyPosition) -> Self {
        Self {
            budget: Budget::new(cost),
            context: Cell::new(std::ptr::null_mut()),
            reply_borrow: RefCell::new(()),
            state_borrow: RefCell::new(()),
            reply_start: Cell::new(reply_start),
            last_position: Cell::default(),
            is_reply_discarded: Cell::new(false),
        }
    }

    /// Runs `future`, which owns the only [`Task`] of this state, until it completes or yields. After
    /// a yield, the caller must lock the command's keys before anything else can change them.
    #[inline(always)]
    pub fn poll<F: Future + ?Sized>(
        &self,
        future: Pin<&mut F>,
        cx: &mut CommandContext<'_>,
    ) -> Poll<F::Output> {
        self.context.set(std::ptr::from_mut(cx).cast());
        let poll = poll_once(future);
        self.context.set(std::ptr::null_mut());
        if poll.is_pending() {
            assert!(
                self.reply_borrow.try_borrow().is_ok() && self.state_borrow.try_borrow().is_ok(),
                "a handler holds Task::reply or Task::state across a checkpoint"
            );
        }
        poll
    }

    /// [`Self::poll`] for a future that may be suspended. `scratch` keeps the decompressed copies
    /// that it borrows, and the caller drops it no earlier than the future.
    pub fn poll_with_scratch<F: Future + ?Sized>(
        &self,
        future: Pin<&mut F>,
        scratch: &mut Scratch,
        cx: &mut CommandContext<'_>,
    ) -> Poll<F::Output> {
        cx.keys.release_scratch();
        // SAFETY: the previous list has just been released.
        unsafe { scratch::replace(std::mem::take(scratch)) };
        let poll = self.poll(future, cx);
        if poll.is_pending() {
            // SAFETY: the caller keeps the result for as long as the future borrows from it.
            *scratch = unsafe { scratch::replace(Scratch::default()) };
        }
        poll
    }
}

/// The first parameter of an incremental command's handler. See [`CommandContext::run_task`].
pub struct Task<'a>(&'a TaskState);

/// A position in the command's own reply, which stays valid across checkpoints.
#[derive(Clone, Copy)]
pub struct TaskReplyPosition(ReplyPosition);

/// What one step of [`Task::edit_in_steps`] may use.
pub struct EditStep<'a> {
    /// The step returns `None` once it has spent about this much.
    pub max_cost: usize,
    pub reply: &'a mut Reply,
    pub state: &'a mut State,
}

impl<'a> Task<'a> {
    #[inline(always)]
    pub(in crate::engine) fn new(state: &'a TaskState) -> Self {
        Self(state)
    }

    #[inline(always)]
    fn get_context_pointer(&self) -> *mut CommandContext<'static> {
        let context = self.0.context.get();
        assert!(!context.is_null(), "a task is used only while it is polled");
        context
    }

    /// The whole context, for work between two checkpoints that needs no pinned value.
    #[inline(always)]
    pub fn context(&mut self) -> &mut CommandContext<'_> {
        // SAFETY: `poll` has lent the context. Every other access to it, and every checkpoint,
        // borrows `self`, so the reference is exclusive and ends before `poll` returns.
        unsafe { &mut *self.get_context_pointer().cast() }
    }

    #[inline(always)]
    pub fn reply(&self) -> RefMut<'_, Reply> {
        // SAFETY: `poll` has lent the context. `reply_borrow` makes this the only reference to that
        // field, and `poll` checks that it has ended.
        RefMut::map(self.0.reply_borrow.borrow_mut(), |()| unsafe {
            &mut *(*self.get_context_pointer()).reply
        })
    }

    #[inline(always)]
    pub fn state(&self) -> RefMut<'_, State> {
        // SAFETY: as in `reply`, with `state_borrow`.
        RefMut::map(self.0.state_borrow.borrow_mut(), |()| unsafe {
            &mut *(*self.get_context_pointer()).state
        })
    }

    #[inline(always)]
    pub fn config(&self) -> RefMut<'_, Config> {
        RefMut::map(self.state(), |state| &mut state.config)
    }

    /// Runs a lookup that changes no entry which an earlier one has returned. Lazy expiry cannot,
    /// since the command's time is frozen.
    #[inline(always)]
    fn pin_entry<'t>(
        &'t self,
        lookup: impl FnOnce(&'t mut Keyspace) -> Option<EntryRef<'t>>,
    ) -> Option<EntryRef<'t>> {
        // SAFETY: `poll` has lent the context, and only the entry's address outlives the call. The
        // entry is a separate block. This command cannot change it while `self` is borrowed, and
        // other commands run only while its key is locked.
        lookup(unsafe { &mut *(*self.get_context_pointer()).keys })
    }

    /// [`Keyspace::lookup_read`]. The command's key specs must include `key`, here and in the next
    /// four methods. The entry may then be used across checkpoints.
    #[inline(always)]
    pub fn lookup_read(&self, key: &Key) -> Option<EntryRef<'_>> {
        self.pin_entry(|keys| keys.lookup_read(key))
    }

    /// [`Keyspace::lookup_no_touch`].
    #[inline(always)]
    pub fn lookup_no_touch(&self, key: &Key) -> Option<EntryRef<'_>> {
        self.pin_entry(|keys| keys.lookup_no_touch(key))
    }

    /// [`Keyspace::peek`].
    #[inline(always)]
    pub fn peek(&self, key: &Key) -> Option<EntryRef<'_>> {
        self.pin_entry(|keys| keys.peek(key))
    }

    /// [`Keyspace::get`].
    #[inline(always)]
    pub fn get<T: StoredValue>(&self, key: &Key) -> Result<Option<&T>, Error> {
        self.lookup_read(key).map(EntryRef::value).transpose()
    }

    /// [`Keyspace::get_string`].
    #[inline(always)]
    pub fn get_string(&self, key: &Key) -> Result<Option<StringRef<'_>>, Error> {
        self.lookup_read(key).map(EntryRef::as_string).transpose()
    }

    /// For the `async` functions of a value type.
    #[inline(always)]
    pub fn budget(&self) -> &Budget {
        &self.0.budget
    }

    /// [`Budget::wrap_temporary`], for a value that is used together with [`Self::context`].
    #[inline(always)]
    pub fn wrap_temporary<T: 'static>(
        &self,
        value: T,
        free_step: fn(&mut T, &mut usize) -> bool,
    ) -> Temporary<'a, T> {
        self.0.budget.wrap_temporary(value, free_step)
    }

    /// [`Budget::checkpoint`].
    #[inline(always)]
    pub fn checkpoint(&self, cost: usize) -> Checkpoint<'_> {
        self.0.budget.checkpoint(cost)
    }

    /// [`Budget::expect_cost`].
    #[inline(always)]
    pub fn expect_cost(&self, cost: usize) -> Checkpoint<'_> {
        self.0.budget.expect_cost(cost)
    }

    /// Calls `write` for each of `items`, with checkpoints by count and by bytes written.
    #[inline(always)]
    pub async fn reply_for_each<T>(
        &self,
        mut items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Reply, T),
    ) -> Replied {
        loop {
            let max_cost = self.0.budget.get_remaining().min(MAX_REPLY_BATCH_COST);
            let cost;
            (items, write, cost) = write_items(&mut self.reply(), items, write, max_cost);
            let is_done = cost <= max_cost;
            let decompression_cost = if is_done { 0 } else { scratch::take_decompression_cost() };
            self.checkpoint(cost + decompression_cost).await;
            if is_done {
                return Replied;
            }
        }
    }

    /// [`Reply::position`].
    #[inline]
    pub fn get_reply_position(&self) -> TaskReplyPosition {
        let position = self.reply().position().relative_to(self.0.reply_start.get());
        self.0.last_position.set(position);
        TaskReplyPosition(position)
    }

    /// [`Reply::set_deferred_len`].
    #[inline]
    pub fn set_deferred_len(
        &self,
        position: TaskReplyPosition,
        header: impl FnOnce(&mut Reply) -> Replied,
    ) -> Replied {
        if self.0.is_reply_discarded.get() {
            return Replied;
        }
        self.reply().set_deferred_len(position.0.offset_by(self.0.reply_start.get()), header)
    }

    /// Modifies the value of `key` in place, by calling `step` until it returns a result. Returns
    /// `None` if the key does not exist.
    ///
    /// `estimate_cost` gives an upper bound for the whole edit, and a cheap one is a single step.
    /// Only the last step records the change, and no other may leave the value empty.
    #[inline(always)]
    pub async fn edit_in_steps<T: StoredValue, R>(
        &mut self,
        key: &Key<'_>,
        estimate_cost: impl Fn(&T) -> usize,
        mut step: impl FnMut(&mut EditGuard<'_, T>, EditStep<'_>) -> Option<R>,
    ) -> Result<Option<R>, Error> {
        let mut has_yielded = false;
        loop {
            let remaining_cost = self.0.budget.get_remaining();
            let cx = self.context();
            let lookup = if has_yielded { Keyspace::resume_edit } else { Keyspace::edit::<T> };
            let Some(mut value) = lookup(cx.keys, key)? else { return Ok(None) };
            // Before the first yield the command may yet be restarted, so it is all or nothing.
            if has_yielded || estimate_cost(&value) <= remaining_cost {
                let max_cost = if has_yielded { remaining_cost.max(1) } else { usize::MAX };
                let parameters = EditStep { max_cost, reply: cx.reply, state: cx.state };
                if let Some(result) = step(&mut value, parameters) {
                    return Ok(Some(result));
                }
            }
            drop(value);
            cx.keys.release_scratch();
            self.0.budget.yield_now().await;
            has_yielded = true;
        }
    }
}

/// Writes `items` until they end or their cost exceeds `max_cost`. Returns that cost last.
///
/// `items` and `write` are moved out of the future and back, so that they stay in registers meanwhile.
#[inline(always)]
fn write_items<I: Iterator, W: FnMut(&mut Reply, I::Item)>(
    reply: &mut Reply,
    mut items: I,
    mut write: W,
    max_cost: usize,
) -> (I, W, usize) {
    let start_len = reply.buffer_len();
    // An item is charged as `BYTES_PER_COST_UNIT` further bytes, so one comparison checks both.
    let max_charged_len =
        max_cost.saturating_add(1).saturating_mul(BYTES_PER_COST_UNIT).saturating_add(start_len);
    let mut surcharge = 0;
    while reply.buffer_len() + surcharge < max_charged_len {
        let Some(item) = items.next() else { break };
        write(reply, item);
        surcharge += BYTES_PER_COST_UNIT;
    }
    (items, write, (reply.buffer_len() - start_len + surcharge) / BYTES_PER_COST_UNIT)
}
