//! Command flags and ACL categories.

use bitflags::bitflags;

bitflags! {
    /// COMMAND INFO lists these in this order, in lower case, up to `MAY_REPLICATE`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        /// It can use more memory, so it is rejected when `maxmemory` is reached.
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        /// It may run while the data is being loaded.
        const LOADING = 1 << 7;
        /// It may run on a replica that has lost its primary.
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const ASKING = 1 << 11;
        const FAST = 1 << 12;
        const NO_AUTH = 1 << 13;
        const NO_MANDATORY_KEYS = 1 << 14;
        const NO_ASYNC_LOADING = 1 << 15;
        const NO_MULTI = 1 << 16;
        /// It may run while a script is busy.
        const ALLOW_BUSY = 1 << 17;
        /// It is not a write, but may be propagated.
        const MAY_REPLICATE = 1 << 18;
        /// Inside MULTI it runs at once instead of being queued.
        const UNQUEUED = 1 << 19;
        /// A RESP2 client may send it while subscribed.
        const WHILE_SUBSCRIBED = 1 << 20;
        /// Its arguments may hold a password, and must not be shown.
        const SENSITIVE = 1 << 21;
        /// It is not a write, but a primary may send it and an AOF may hold it.
        const REPLAYABLE = 1 << 22;
        /// It is a write that is always propagated as other commands.
        const NO_REPLAY = 1 << 23;
        /// It runs the queued commands, so it is checked by their flags.
        const RUNS_TRANSACTION = 1 << 24;
        /// Its first argument becomes the selected database.
        const SELECTS_DB = 1 << 25;
        /// It does not end the effect of CLIENT CACHING. Subcommands inherit this flag.
        const KEEPS_CACHING = 1 << 26;
        /// No write may complete after it, so it is postponed while a sliced write runs.
        const AWAITS_WRITES = 1 << 27;
        /// It needs the data set of one instant, so it is postponed while a sliced write that
        /// lacks `WRITES_AT_END` runs.
        const STARTS_SNAPSHOT = 1 << 28;
        /// If it runs in slices, only the last one changes data.
        const WRITES_AT_END = 1 << 29;
        /// It holds its key locks while it waits for another server, so the requests that wait for
        /// it are parked.
        const AWAITS_PEER = 1 << 30;
        /// It moves keys to another node, so it is not redirected while their slot is being moved.
        const MOVES_KEYS = 1 << 31;
    }
}

macro_rules! export {
    ($($name:ident)*) => {$(pub const $name: Flags = Flags::$name;)*};
}

export!(WRITE READONLY DENYOOM ADMIN PUBSUB NOSCRIPT BLOCKING LOADING STALE SKIP_MONITOR SKIP_SLOWLOG);
export!(ASKING FAST NO_AUTH NO_MANDATORY_KEYS NO_ASYNC_LOADING NO_MULTI ALLOW_BUSY MAY_REPLICATE);
export!(UNQUEUED WHILE_SUBSCRIBED SENSITIVE);
export!(REPLAYABLE NO_REPLAY RUNS_TRANSACTION SELECTS_DB KEEPS_CACHING AWAITS_WRITES);
export!(STARTS_SNAPSHOT WRITES_AT_END AWAITS_PEER MOVES_KEYS);

bitflags! {
    /// ACL categories. Those that follow from [`Flags`] are added by the table.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Acl: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const ARRAY = 1 << 8;
        const BITMAP = 1 << 9;
        const HYPERLOGLOG = 1 << 10;
        const GEO = 1 << 11;
        const STREAM = 1 << 12;
        const PUBSUB = 1 << 13;
        const ADMIN = 1 << 14;
        const FAST = 1 << 15;
        const SLOW = 1 << 16;
        const BLOCKING = 1 << 17;
        const DANGEROUS = 1 << 18;
        const CONNECTION = 1 << 19;
        const TRANSACTION = 1 << 20;
        const SCRIPTING = 1 << 21;
    }
}

impl Acl {
    pub(crate) fn with_implied(mut self, flags: Flags) -> Self {
        for (flag, category) in [
            (WRITE, Self::WRITE),
            (ADMIN, Self::ADMIN | Self::DANGEROUS),
            (PUBSUB, Self::PUBSUB),
            (FAST, Self::FAST),
            (BLOCKING, Self::BLOCKING),
        ] {
            if flags.contains(flag) {
                self |= category;
            }
        }
        if flags.contains(READONLY) && !self.contains(Self::SCRIPTING) {
            self |= Self::READ;
        }
        if self.contains(Self::FAST) { self } else { self | Self::SLOW }
    }
}
