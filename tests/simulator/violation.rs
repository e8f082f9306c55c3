//! The invariants, and how a violation ends a run.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invariant {
    /// After a crash the data is that of some instant, with every write that was promised.
    Durability,
    /// Each request has one reply, in order. A refused command changed nothing.
    Replies,
    /// Every reply fits one serial order of commands. A snapshot equals the data at its instant.
    Isolation,
    /// At equal offsets the data is equal. An acknowledged offset was applied.
    Replication,
    /// Each buffer stays within its limit. Keys are evicted only for other keys.
    Memory,
    /// Once faults stop, every client is answered, every job ends and every replica catches up.
    Progress,
    /// No code panics.
    Panic,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub invariant: Invariant,
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.invariant, self.message)
    }
}

/// Unwinds the run's thread with a [`Violation`] of the named invariant.
macro_rules! violate {
    ($invariant:ident, $($message:tt)+) => {
        std::panic::resume_unwind(Box::new($crate::violation::Violation {
            invariant: $crate::violation::Invariant::$invariant,
            message: format!($($message)+),
        }))
    };
}

pub(crate) use violate;
