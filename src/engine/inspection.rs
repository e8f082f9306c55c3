//! Views of the engine for the simulator. Unlike commands, they change no data and are never
//! refused.

use super::Engine;
use crate::client::ClientFlags;
use crate::command_table::CommandEntry;
use crate::persistence::recovery::compute_digest;

impl Engine<'_> {
    pub fn get_command_entries(&self) -> Vec<&'static CommandEntry> {
        self.state.table.entries().collect()
    }

    /// The bytes that have been read from a connection and not executed.
    pub fn get_input_len(&self, token: usize) -> usize {
        self.state.clients[self.get_client_id(token)].stats.input_len
    }

    /// The replies of a connection that have not been written to it.
    pub fn peek_output(&self, token: usize) -> impl Iterator<Item = std::io::IoSlice<'_>> {
        self.state.clients[self.get_client_id(token)].reply.io_slices()
    }

    /// Removes the replies of a connection, even those that wait for the AOF.
    pub fn clear_output(&mut self, token: usize) {
        let id = self.get_client_id(token);
        self.state.clients[id].reply.clear();
    }

    /// Whether a connection is to be closed without its replies.
    pub fn is_killed(&self, token: usize) -> bool {
        self.state.clients[self.get_client_id(token)].flags.contains(ClientFlags::KILLED)
    }

    /// A number for each command that is running in slices, or with a `token` for that connection's.
    pub fn list_sliced_ids(&self, token: Option<usize>) -> Vec<u64> {
        let client = token.map(|token| self.get_client_id(token));
        let commands = self.state.sliced.running.iter();
        commands
            .filter(|command| client.is_none_or(|id| id == command.reply.client))
            .map(|command| command.ticket.to_number())
            .collect()
    }

    /// The replication offset at the end of the backlog.
    pub fn get_backlog_end_offset(&self) -> u64 {
        self.state.replication.backlog.end()
    }

    pub fn get_dirty_count(&self) -> u64 {
        self.keys.dirty_count()
    }

    /// A digest of the data set, without the keys and fields that have expired by `now_ms`.
    pub fn compute_digest(&mut self, now_ms: i64) -> u128 {
        let previous_ms = self.keys.now_ms();
        self.keys.set_time(now_ms);
        let libraries = self.state.scripts.iter().flat_map(|scripts| scripts.library_sources());
        let digest = compute_digest(self.keys, libraries);
        self.keys.set_time(previous_ms);
        digest
    }
}
