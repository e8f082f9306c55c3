//! The server states that restrict commands.

use bitflags::bitflags;

use crate::resp::Error;

bitflags! {
    /// Server states in which some commands are rejected or postponed. While none is set, the check
    /// is a single test.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct ServerFlags: u32 {
        const LOADING = 1;
        const MAXMEMORY = 1 << 1;
        /// A command is running in slices, or a request waits for a key lock.
        const KEY_LOCKS = 1 << 2;
        /// It is a cluster node, which routes each request by its slot.
        const CLUSTER = 1 << 7;
        const DISK_ERROR = 1 << 8;
        /// A snapshot is running, which may postpone a write.
        const SNAPSHOT = 1 << 9;
        /// The AOF is behind or short of space, which may postpone or reject a write. It is
        /// derived anew for each time slice.
        const AOF_BACKPRESSURE = 1 << 10;
        /// CLIENT PAUSE sets the first of these, or both.
        const CLIENT_PAUSE_WRITE = 1 << 12;
        const CLIENT_PAUSE_ALL = 1 << 13;
        /// Set only in the nested event loop of a script or function that has run too long.
        const BUSY_SCRIPT = 1 << 14;
        const BUSY_FUNCTION = 1 << 15;
        /// A read-only replica, and one whose link is down and that must not serve stale data.
        const READ_ONLY = 1 << 16;
        const STALE = 1 << 17;
        const TOO_FEW_REPLICAS = 1 << 18;
        /// Writes wait while the replicas catch up, for FAILOVER or SHUTDOWN.
        const FAILOVER_OR_SHUTDOWN = 1 << 19;
        const ROLE = Self::READ_ONLY.bits() | Self::STALE.bits() | Self::TOO_FEW_REPLICAS.bits();
        const WRITES_PAUSED = Self::CLIENT_PAUSE_WRITE.bits() | Self::FAILOVER_OR_SHUTDOWN.bits();
        const BUSY = Self::BUSY_SCRIPT.bits() | Self::BUSY_FUNCTION.bits();
    }
}

impl ServerFlags {
    pub(crate) fn busy_error(self) -> Error {
        let kind = if self.contains(Self::BUSY_FUNCTION) { "FUNCTION" } else { "SCRIPT" };
        let advice = format!("You can only call {kind} KILL or SHUTDOWN NOSAVE.");
        format!("BUSY Redis is busy running a script. {advice}").into()
    }
}
