//! WATCH, and the end of a transaction.

use super::CommandContext;
use crate::client::ClientFlags;
use crate::structures::dict::Key;

impl CommandContext<'_> {
    pub(crate) fn watch(&mut self, key: &Key) {
        self.state.watches.watch(&mut self.state.clients[self.client], self.keys, key);
        self.update_listeners();
    }

    /// Whether a watched key has changed or expired.
    pub(crate) fn is_watch_dirty(&mut self) -> bool {
        self.state.watches.is_dirty(&self.state.clients[self.client], self.keys)
    }

    pub(crate) fn unwatch(&mut self) {
        if self.state.watches.unwatch(&mut self.state.clients[self.client]) {
            self.update_listeners();
        }
    }

    /// Ends MULTI, clearing the queue and the watches.
    pub(crate) fn end_transaction(&mut self) {
        self.unwatch();
        let client = &mut self.state.clients[self.client];
        client.flags -= ClientFlags::MULTI;
        client.transaction.clear_queue();
    }
}
