//! `repl-timeout`, for either end of a link.

use crate::config::Config;

#[derive(Default)]
pub(crate) struct LinkTimeout {
    was_overdue: bool,
}

impl LinkTimeout {
    /// Whether `idle_ms` has exceeded the timeout in two consecutive checks. After a slow command
    /// the peer's input is still in the socket, and the poll between the checks reads it.
    pub fn check(&mut self, idle_ms: i64, config: &Config) -> bool {
        let is_overdue = idle_ms / 1000 > config.repl_timeout as i64;
        let was_overdue = std::mem::replace(&mut self.was_overdue, is_overdue);
        is_overdue && was_overdue
    }
}
