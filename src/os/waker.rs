//! Lets another thread end the event loop's sleep, with a system call only if the loop is asleep.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const NOTIFIED: u8 = 2;

/// Its clones wake the same event loop. The default one only records the notification, which is
/// enough for an event loop that never sleeps.
#[derive(Clone, Default)]
pub struct Waker(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: AtomicU8,
    interrupt_poll: Option<Box<dyn Fn() + Send + Sync>>,
}

impl Waker {
    pub fn new(interrupt_poll: impl Fn() + Send + Sync + 'static) -> Self {
        let interrupt_poll = Some(Box::new(interrupt_poll) as _);
        Self(Arc::new(Shared { state: AtomicU8::new(AWAKE), interrupt_poll }))
    }

    /// Makes the event loop run one more iteration, which sees all that the caller has done.
    pub fn wake(&self) {
        if self.0.state.swap(NOTIFIED, AcqRel) == ASLEEP
            && let Some(interrupt_poll) = &self.0.interrupt_poll
        {
            interrupt_poll();
        }
    }

    /// Called before a poll that may block. Returns false if the poll must not block.
    pub fn begin_sleep(&self) -> bool {
        self.0.state.compare_exchange(AWAKE, ASLEEP, AcqRel, Acquire).is_ok()
    }

    /// Called after each poll. Returns whether [`Self::wake`] was called since the last call.
    pub fn take_notification(&self) -> bool {
        self.0.state.swap(AWAKE, AcqRel) == NOTIFIED
    }
}

impl fmt::Debug for Waker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Waker").field(&self.0.state).finish()
    }
}
