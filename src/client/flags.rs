//! The modes and states of a client.

use bitflags::bitflags;

bitflags! {
    /// A client with none of these set takes the fast path in `check_command`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ClientFlags: u32 {
        const UNAUTHENTICATED = 1;
        /// Its commands are being queued.
        const MULTI = 1 << 1;
        /// It is waiting in a blocking command.
        const BLOCKED = 1 << 2;
        /// Its next request is postponed, and stays in the input until
        /// `Clients::resume_postponed`.
        const POSTPONED = 1 << 3;
        /// It runs no more commands, and is closed once its output is sent.
        const CLOSING = 1 << 4;
        /// It is closed immediately, and its output is discarded.
        const KILLED = 1 << 5;
        /// Its commands get no replies (CLIENT REPLY OFF).
        const REPLY_OFF = 1 << 6;
        /// The running command gets no reply, or the next one gets none (CLIENT REPLY SKIP).
        const REPLY_SKIP = 1 << 7;
        const REPLY_SKIP_NEXT = 1 << 8;
        const NO_TOUCH = 1 << 9;
        /// It was idle for `timeout`. Its pending requests run without replies, then it is closed.
        const TIMED_OUT = 1 << 10;
        /// Its command is running in slices.
        const SLICED = 1 << 11;
        /// Its next request waits for a key lock, and stays in the input.
        const AWAITS_LOCK = 1 << 12;
        /// It is subscribed to a channel or a pattern.
        const SUBSCRIBED = 1 << 16;
        /// Its ACL user lacks some permission.
        const RESTRICTED = 1 << 17;
        /// It reads from a replica in a cluster (READONLY).
        const READONLY = 1 << 19;
        const NO_EVICT = 1 << 20;
        /// It is sent every command that the server runs.
        const MONITOR = 1 << 21;
        /// It is a replica of this server, or this server's primary.
        const REPLICA = 1 << 24;
        const PRIMARY = 1 << 25;
    }
}

impl ClientFlags {
    /// With either of these, the client is sent nothing more.
    pub(crate) const CLOSING_OR_KILLED: Self = Self::CLOSING.union(Self::KILLED);

    /// Any of these suppresses the reply to the running command.
    pub(crate) const REPLY_SUPPRESSED: Self =
        Self::REPLY_OFF.union(Self::REPLY_SKIP).union(Self::REPLY_SKIP_NEXT);

    /// With any of these, the client waits for the server, whatever other clients do.
    pub(crate) const DEFERRED: Self = Self::POSTPONED.union(Self::SLICED).union(Self::AWAITS_LOCK);

    /// Any of these stops the client's requests from being run.
    pub const STOPPED: Self = Self::BLOCKED.union(Self::DEFERRED).union(Self::CLOSING_OR_KILLED);
}
