//! A replica's connection to its primary.

use std::fmt::Display;
use std::io;

use super::POLL_INTERVAL_MS;
use crate::client::{ClientFlags, ClientId, Peer};
use crate::engine::state::sliced::WriteFilter;
use crate::engine::{CommandContext, InputResult, ServerFlags, State};
use crate::replication::{LinkConditions, LinkInput, LinkProgress, ReplicationAction, Transfer};

impl State {
    #[inline]
    pub(crate) fn get_pending_connect_id(&self) -> Option<u64> {
        self.replication.get_pending_connect_id()
    }

    pub(super) fn get_link_conditions(&self) -> LinkConditions {
        LinkConditions {
            must_pause: self.in_nested_event_loop
                || self.server_flags.contains(ServerFlags::CLIENT_PAUSE_WRITE)
                || self.get_blocking_aof_error().is_some(),
            is_aof_missing: self.config.appendonly
                && !self.persistence.aof.is_open()
                && !self.config.replica_ignore_disk_write_errors,
        }
    }

    /// The AOF error that keeps the link down, if any.
    fn get_blocking_aof_error(&self) -> Option<&io::Error> {
        self.persistence.aof.error().filter(|_| !self.config.replica_ignore_disk_write_errors)
    }

    pub(crate) fn send_keepalive_newline(&mut self) {
        self.refresh_monotonic_time();
        if let Some(link) = self.replication.link_mut() {
            link.send_keepalive_newline(&mut self.clients, self.monotonic_ms);
        }
    }
}

impl CommandContext<'_> {
    /// Registers the connection for [`State::get_pending_connect_id`], and starts the handshake.
    pub fn attach_primary(&mut self, peer: Peer) -> ClientId {
        // The offset in PSYNC must count the last link's command.
        self.complete_sliced_writes(WriteFilter::All);
        let id = self.state.clients.add(peer, self.state.monotonic_ms);
        self.state.clients[id].flags = ClientFlags::PRIMARY;
        self.with_replication(|replication, env| replication.begin_handshake(env, id));
        id
    }

    /// [`Self::process_input`], for the primary's connection.
    pub(crate) fn process_primary_input(&mut self, input: &[u8]) -> InputResult {
        self.refresh_time();
        let result = self.try_process_primary_input(input).unwrap_or_else(|error| {
            self.drop_link(error);
            InputResult { consumed: 0, needs_input: true, needed_len: 0 }
        });
        self.state.stats.replication_bytes_in += result.consumed as u64;
        result
    }

    fn try_process_primary_input(
        &mut self,
        input: &[u8],
    ) -> Result<InputResult, Box<dyn std::error::Error>> {
        let conditions = self.state.get_link_conditions();
        let link_input = self.with_replication(|replication, env| {
            replication.process_link_input(env, input, conditions)
        })?;
        let (consumed, needs_input) = match link_input {
            LinkInput::Stream { db } => return Ok(self.apply_stream(db, input)),
            LinkInput::Consumed { len, needs_input } => (len, needs_input),
            LinkInput::SnapshotHeader { len, position, end } => {
                let transfer = Transfer::new(position, end, self.create_snapshot_buffer()?);
                self.state.replication.expect_link().begin_transfer(transfer);
                (len, false)
            }
        };
        self.update_replication_flags();
        Ok(InputResult { consumed, needs_input, needed_len: 0 })
    }

    /// Closes the link, which reconnects after a delay.
    pub(crate) fn drop_link(&mut self, reason: impl Display) {
        self.take_link_down(reason.to_string(), false);
    }

    /// [`Self::drop_link`], after a failure that only another full sync can repair.
    pub(super) fn fail_sync(&mut self, reason: impl Display) {
        self.take_link_down(reason.to_string(), true);
    }

    fn take_link_down(&mut self, reason: String, needs_full_sync: bool) {
        let action = self.with_replication(|replication, env| {
            replication.drop_link(env, reason, needs_full_sync)
        });
        self.run_replication_action(action);
        self.update_replication_flags();
    }

    /// Advances the link. Returns the maximum sleep in milliseconds.
    pub(super) fn advance_link(&mut self) -> u64 {
        if self.state.is_stopping || !self.state.replication.is_replica() {
            return u64::MAX;
        }
        let conditions = self.state.get_link_conditions();
        let mut sleep_ms = u64::MAX;
        match self.with_replication(|replication, env| replication.poll_link(env, conditions)) {
            LinkProgress::Idle => {}
            LinkProgress::WaitingForDisk => return POLL_INTERVAL_MS,
            LinkProgress::Needs(action) => {
                let is_loading = matches!(action, ReplicationAction::LoadSnapshot);
                self.run_replication_action(Some(action));
                // The disk thread wakes the event loop when it has read more.
                let link = self.state.replication.link();
                if is_loading && !link.is_some_and(|link| link.is_waiting_for_disk()) {
                    sleep_ms = 0;
                }
            }
        }
        if !conditions.must_pause
            && let Some(link) = self.state.replication.link_mut()
        {
            link.resume(&mut self.state.clients);
        }
        let aof = self.state.get_aof_progress();
        self.with_replication(|replication, env| replication.send_ack_if_needed(env, aof));
        if let Some(error) = self.state.get_blocking_aof_error()
            && self.state.replication.link().is_some_and(|link| link.get_retry_time_ms().is_none())
        {
            self.drop_link(format!("cannot write to the AOF: {error}"));
        }
        sleep_ms
    }
}
