//! Holds each reply and message until the AOF has the writes that it could reveal.
//!
//! | Output | Waits for |
//! | --- | --- |
//! | The replies of a time slice that wrote, and the messages that it caused | All writes so far |
//! | A message that EXEC or a script publishes, even before it writes | What its own reply waits for |
//! | The replies of a time slice that read an unwritten key | That key's last change |
//! | Those of a keyless read, such as SCAN | The last change to any key |
//! | Notifications, invalidations and the replication stream | All writes so far |
//! | The values that MIGRATE sends | Their keys' last changes |
//!
//! Nothing else waits. Output is sent in order, so what follows held output waits with it.

use crate::client::ClientId;
use crate::command_table::{Acl, CommandEntry, Flags};
use crate::engine::{CommandContext, State};
use crate::keyspace::{Keyspace, ReplyScope};
use crate::resp::Args;
use crate::structures::dict::Key;

/// What [`State::end_output_scope`] needs from the start of the scope.
pub(in crate::engine) struct OutputScope {
    client: ClientId,
    output_len: usize,
    outer: ReplyScope,
    outer_holds_messages: bool,
    outer_deferred_count: usize,
}

impl State {
    /// The AOF position after everything that has been propagated.
    #[inline]
    pub(crate) fn get_aof_end_position(&self) -> u64 {
        self.persistence.aof.position() + self.propagator.aof.len() as u64
    }

    /// The position up to which output may be sent. A position that was promised to bytes which
    /// were then discarded is never reached, so with nothing unwritten there is no limit.
    pub(in crate::engine) fn get_release_position(&self) -> u64 {
        let written_position = self.persistence.aof.get_written_position();
        if written_position == self.get_aof_end_position() { u64::MAX } else { written_position }
    }

    /// Call it before running commands for client `id`, while its reply is not borrowed.
    #[inline]
    pub(in crate::engine) fn begin_output_scope(
        &mut self,
        keys: &mut Keyspace,
        id: ClientId,
    ) -> OutputScope {
        OutputScope {
            client: id,
            output_len: self.clients[id].reply.len(),
            outer: keys.unwritten_keys_mut().begin_scope(),
            outer_holds_messages: std::mem::take(&mut self.output_limiter.holds_messages),
            outer_deferred_count: self.output_limiter.get_deferred_count(),
        }
    }

    /// Holds the output of the scope's commands, if it depends on an unwritten change.
    #[inline]
    pub(in crate::engine) fn end_output_scope(&mut self, keys: &mut Keyspace, scope: OutputScope) {
        let (unwritten_keys, end_position) =
            (keys.unwritten_keys_mut(), self.get_aof_end_position());
        let dependency = unwritten_keys.find_dependency(end_position);
        if let Some(position) = dependency {
            if unwritten_keys.has_scope_written() {
                self.clients[scope.client].output_state.last_write_position = position;
            }
            self.hold_output(scope.client, scope.output_len, position);
        }
        while self.output_limiter.get_deferred_count() > scope.outer_deferred_count {
            let (id, start) = self.output_limiter.pop_deferred_message(&mut self.clients);
            if let Some(position) = dependency {
                self.hold_output(id, start, position);
            }
        }
        unwritten_keys.end_scope(scope.outer);
        self.output_limiter.holds_messages = scope.outer_holds_messages;
    }

    /// Makes the output of client `id` from offset `start` wait for `position`.
    fn hold_output(&mut self, id: ClientId, start: usize, position: u64) {
        if position <= self.get_release_position() {
            return;
        }
        let Some(client) = self.clients.get_mut(id) else { return };
        if client.output_state.holds.is_empty() {
            self.held_output.clients.push(id);
        }
        client.output_state.holds.add(start as u64, position);
    }

    /// Runs `action`, and holds the messages that it sends until all writes so far are written.
    #[inline]
    pub(in crate::engine) fn with_held_messages(&mut self, action: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.output_limiter.holds_messages, true);
        action(self);
        self.output_limiter.holds_messages = outer;
    }

    /// Holds what replica `id` is sent from now on, since its snapshot is about to begin.
    pub(in crate::engine) fn hold_snapshot_output(&mut self, id: ClientId) {
        self.hold_output(id, self.clients[id].reply.len(), self.get_aof_end_position());
    }

    /// Returns the offset up to which the replication stream is in the AOF.
    pub(in crate::engine) fn get_sendable_stream_offset(&mut self) -> u64 {
        let (end_offset, end_position) =
            (self.replication.backlog.end(), self.get_aof_end_position());
        let release_position = self.get_release_position();
        let held_output = &mut self.held_output;
        let old_end_offset = std::mem::replace(&mut held_output.stream_end_offset, end_offset);
        if old_end_offset != end_offset {
            held_output.stream_holds.add(old_end_offset.min(end_offset), end_position);
        }
        held_output.stream_holds.release(release_position);
        held_output.stream_holds.get_start().unwrap_or(end_offset)
    }

    /// Holds the new messages that must wait, and schedules the clients whose wait has ended.
    #[inline]
    pub(in crate::engine) fn update_held_output(&mut self, keys: &mut Keyspace) {
        while let Some((id, start)) = self.output_limiter.pop_message_to_hold(&mut self.clients) {
            self.hold_output(id, start, self.get_aof_end_position());
        }
        if self.held_output.clients.is_empty() && !keys.unwritten_keys().is_active() {
            return;
        }
        let release_position = self.get_release_position();
        keys.unwritten_keys_mut().release_batches(release_position);
        let Self { held_output, clients, .. } = self;
        let last_position = std::mem::replace(&mut held_output.release_position, release_position);
        if release_position == last_position && release_position != u64::MAX {
            return;
        }
        held_output.clients.retain(|&id| {
            let Some(client) = clients.get_mut(id) else { return false };
            let has_released = client.output_state.holds.release(release_position);
            let is_held = !client.output_state.holds.is_empty();
            if has_released {
                clients.schedule_client(id);
            }
            is_held
        });
    }
}

impl CommandContext<'_> {
    /// Records what the command that has just run wrote or read.
    #[inline(always)]
    pub(in crate::engine) fn record_key_access(
        &mut self,
        entry: &CommandEntry,
        args: Args<'_>,
        is_dirty: bool,
    ) {
        let unwritten_keys = self.keys.unwritten_keys_mut();
        // What a read-only command changes is a cache, such as PFCOUNT's.
        if is_dirty && unwritten_keys.is_enabled && !entry.flags.contains(Flags::READONLY) {
            unwritten_keys.commit();
            self.state.output_limiter.holds_messages = true;
        } else if unwritten_keys.is_active() {
            unwritten_keys.discard_uncommitted();
            if unwritten_keys.tracks_reads() {
                self.record_reads(entry, args);
            }
        }
    }

    #[inline(never)]
    fn record_reads(&mut self, entry: &CommandEntry, args: Args<'_>) {
        if entry.acl.contains(Acl::SCRIPTING) {
            // A script's own commands record the keys that it reads.
            return self.keys.unwritten_keys_mut().record_keyless_data_read();
        }
        if !entry.flags.intersects(Flags::READONLY | Flags::WRITE) {
            return;
        }
        if entry.has_one_leading_key {
            self.keys.record_key_read(&args[1]);
        } else if entry.keys.is_empty() && entry.acl.contains(Acl::KEYSPACE) {
            self.keys.unwritten_keys_mut().record_read_of_all();
        } else {
            entry.find_keys(args, |index, _| self.keys.record_key_read(&args[index]));
        }
    }

    /// Runs `publish`, and holds its messages if the running client's own output is held: they may
    /// announce its write, or quote what it has read. Inside EXEC or a script that write may be yet
    /// to come, so the decision is deferred to the end of the scope.
    pub(crate) fn with_published_messages<R>(
        &mut self,
        publish: impl FnOnce(&mut State) -> R,
    ) -> R {
        let client = &self.state.clients[self.client];
        let end_position = self.state.get_aof_end_position();
        self.state.output_limiter.holds_messages |= !client.output_state.holds.is_empty()
            || self.keys.unwritten_keys_mut().find_dependency(end_position).is_some();
        self.state.output_limiter.defers_messages =
            self.state.sliced.is_nested && self.state.propagator.aof.is_enabled();
        let result = publish(self.state);
        self.state.output_limiter.defers_messages = false;
        result
    }

    /// Returns the AOF position after the last change to any of `keys`, if that may be unwritten.
    pub(crate) fn find_unwritten_position(&mut self, keys: &[&Key<'_>]) -> Option<u64> {
        let outer = self.keys.unwritten_keys_mut().begin_scope();
        for key in keys {
            self.keys.record_key_read(key);
        }
        let unwritten_keys = self.keys.unwritten_keys_mut();
        let position = unwritten_keys.find_dependency(self.state.get_aof_end_position());
        unwritten_keys.end_scope(outer);
        position
    }

    /// Submits what precedes `position` to the AOF thread, and returns whether it is written. The
    /// writes of an open execution unit are excluded, since they are submitted only after its end.
    pub(crate) fn poll_aof_position(&mut self, position: u64) -> bool {
        if self.state.persistence.aof.position() < position {
            self.state.flush_aof(self.keys.now_ms());
        }
        self.state.poll_aof();
        let aof = &self.state.persistence.aof;
        aof.get_written_position() >= position.min(aof.position())
    }

    /// The AOF position after the running client's last write.
    pub(crate) fn get_last_write_position(&self) -> u64 {
        let end_position = self.state.get_aof_end_position();
        if self.keys.unwritten_keys().has_scope_written() {
            return end_position;
        }
        self.state.clients[self.client].output_state.last_write_position.min(end_position)
    }
}
