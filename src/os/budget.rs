//! The work that a long computation may do before it yields.
//!
//! Such a computation is an `async fn`, used only as a state machine that the compiler writes: there
//! is no runtime and no waker. It calls [`Budget::checkpoint`] in its loops, which is a subtraction
//! and a branch. Whoever polls it decides what happens once the budget is spent.
//!
//! A unit of cost is the work on one element, about 10 to 50 ns, or [`BYTES_PER_COST_UNIT`] copied.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use super::outgoing::IoWait;

pub const BYTES_PER_COST_UNIT: usize = 256;

/// The number of blocks that dropping a [`Temporary`] frees synchronously.
const MAX_SYNC_FREE_BLOCKS: usize = 128;

/// Frees about as many blocks as its argument allows, and subtracts them from it. Returns whether
/// nothing large remains.
pub(crate) type FreeStep = Box<dyn FnMut(&mut usize) -> bool>;

pub struct Budget {
    remaining: Cell<usize>,
    /// Set if the computation last yielded to wait for I/O.
    io_wait: Cell<Option<IoWait>>,
    /// Temporaries that were too large to free in one step.
    garbage: Cell<Vec<FreeStep>>,
}

/// A future that yields at most once.
#[must_use = "a checkpoint does nothing unless it is awaited"]
pub struct Checkpoint<'a> {
    should_yield: bool,
    /// No mutable borrow of the budget's owner can live across the `await`.
    budget: PhantomData<&'a Budget>,
}

impl Future for Checkpoint<'_> {
    type Output = ();

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        if self.should_yield {
            std::hint::cold_path();
            self.should_yield = false;
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}

/// Runs `future` until it completes or yields.
#[inline(always)]
pub(crate) fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

impl Budget {
    #[inline(always)]
    pub(crate) fn new(cost: usize) -> Self {
        Self { remaining: Cell::new(cost), io_wait: Cell::new(None), garbage: Cell::default() }
    }

    /// Runs `computation` without interruption, for a caller that is not a command.
    pub fn run_to_end<R>(computation: impl AsyncFnOnce(&Self) -> R) -> R {
        Self::run_in_steps(usize::MAX, computation)
    }

    /// [`Self::run_to_end`], resuming it after each `step_cost`, so that tests cover its yields.
    pub fn run_in_steps<R>(step_cost: usize, computation: impl AsyncFnOnce(&Self) -> R) -> R {
        let budget = Self::new(step_cost);
        let mut future = pin!(computation(&budget));
        loop {
            if let Poll::Ready(result) = poll_once(future.as_mut()) {
                return result;
            }
            budget.block_on_io();
            budget.refill(step_cost);
        }
    }

    /// Charges `cost` for work that has been done, and yields if the budget is overdrawn.
    #[inline(always)]
    pub fn checkpoint(&self, cost: usize) -> Checkpoint<'_> {
        // Whoever polls refills the budget after a yield, so a wrapped value is never used.
        let (remaining, should_yield) = self.remaining.get().overflowing_sub(cost);
        self.remaining.set(remaining);
        Checkpoint { should_yield, budget: PhantomData }
    }

    /// Yields if work of about `cost`, which is about to begin, exceeds the budget. A command that
    /// will be sliced then loses no work when it is restarted. Nothing is charged.
    #[inline(always)]
    pub fn expect_cost(&self, cost: usize) -> Checkpoint<'_> {
        Checkpoint { should_yield: cost > self.remaining.get(), budget: PhantomData }
    }

    /// The cost that may be spent before the next yield.
    #[inline(always)]
    pub fn get_remaining(&self) -> usize {
        self.remaining.get()
    }

    /// Yields until `wait` is over. It may also resume earlier.
    pub(crate) fn wait_for_io(&self, wait: IoWait) -> Checkpoint<'_> {
        self.io_wait.set(Some(wait));
        self.yield_now()
    }

    pub(crate) fn yield_now(&self) -> Checkpoint<'_> {
        Checkpoint { should_yield: true, budget: PhantomData }
    }

    /// Wraps `value` so that dropping it does not stall, even if the computation is cancelled.
    /// `free_step` is the value's `free_incrementally`.
    pub fn wrap_temporary<T: 'static>(
        &self,
        value: T,
        free_step: fn(&mut T, &mut usize) -> bool,
    ) -> Temporary<'_, T> {
        Temporary { value: Some(value), free_step, budget: self }
    }

    #[inline(always)]
    pub(crate) fn refill(&self, cost: usize) {
        self.remaining.set(cost);
    }

    pub(crate) fn is_waiting_for_io(&self) -> bool {
        self.io_wait.get().is_some()
    }

    pub(crate) fn take_io_wait(&self) -> Option<IoWait> {
        self.io_wait.take()
    }

    /// Blocks the thread for the I/O that the computation yielded for, if there is any.
    pub(crate) fn block_on_io(&self) {
        if let Some(wait) = self.take_io_wait() {
            wait.block();
        }
    }

    #[inline(always)]
    pub(crate) fn take_garbage(&self) -> Vec<FreeStep> {
        self.garbage.take()
    }
}

/// A value with many blocks, which goes to the lazy free queue when it is dropped.
pub struct Temporary<'a, T: 'static> {
    /// `None` only once it has been moved out.
    value: Option<T>,
    free_step: fn(&mut T, &mut usize) -> bool,
    budget: &'a Budget,
}

impl<T> Temporary<'_, T> {
    pub fn into_inner(mut self) -> T {
        self.value.take().expect("the value is moved out once")
    }
}

impl<T> Deref for Temporary<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.value.as_ref().expect("the value has not been moved out")
    }
}

impl<T> DerefMut for Temporary<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("the value has not been moved out")
    }
}

impl<T> Drop for Temporary<'_, T> {
    fn drop(&mut self) {
        let free_step = self.free_step;
        if let Some(mut value) = self.value.take()
            && !free_step(&mut value, &mut { MAX_SYNC_FREE_BLOCKS })
        {
            let mut garbage = self.budget.garbage.take();
            garbage.push(Box::new(move |block_count| free_step(&mut value, block_count)));
            self.budget.garbage.set(garbage);
        }
    }
}
