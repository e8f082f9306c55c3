//! CLIENT PAUSE: requests are postponed, and the data set does not change.

use super::state::sliced::WriteFilter;
use super::{CommandContext, ServerFlags};
use crate::keyspace::ExpireMode;

impl CommandContext<'_> {
    /// Postpones writes or, with `pause_all`, every command. An active pause is never shortened or
    /// relaxed.
    pub(crate) fn pause_clients(&mut self, until_ms: i64, pause_all: bool) {
        self.complete_sliced_writes(WriteFilter::All);
        self.state.pause.extend(until_ms);
        self.state.server_flags |= ServerFlags::CLIENT_PAUSE_WRITE;
        if pause_all {
            self.state.server_flags |= ServerFlags::CLIENT_PAUSE_ALL;
        }
        self.update_expire_mode();
    }

    /// Whether writes are paused, by CLIENT PAUSE or while replicas catch up.
    pub(crate) fn are_writes_paused(&self) -> bool {
        self.state.server_flags.intersects(ServerFlags::WRITES_PAUSED)
    }

    /// Removing an expired key is a write, which a pause postpones and a replica leaves to its
    /// primary. [`ExpireMode::Ignore`] is not changed: the code that set it resets it.
    pub(crate) fn update_expire_mode(&mut self) {
        if self.keys.expire_mode() != ExpireMode::Ignore {
            self.keys.set_expire_mode(self.get_client_expire_mode());
        }
    }

    /// The mode for commands that are not replayed.
    pub(super) fn get_client_expire_mode(&self) -> ExpireMode {
        if self.are_writes_paused() || self.state.replication.is_replica() {
            ExpireMode::Hide
        } else {
            ExpireMode::Remove
        }
    }

    pub(crate) fn unpause_clients(&mut self) {
        self.state.pause.clear();
        self.state.server_flags -= ServerFlags::CLIENT_PAUSE_WRITE | ServerFlags::CLIENT_PAUSE_ALL;
        self.update_expire_mode();
        self.state.clients.resume_postponed();
    }

    /// Ends the pause if its end time has passed. Returns that time, or `None` if not paused.
    pub(crate) fn check_pause(&mut self) -> Option<i64> {
        let until_ms = self.state.pause.end_ms()?;
        if until_ms <= self.state.monotonic_ms {
            self.unpause_clients();
        }
        Some(until_ms)
    }
}
