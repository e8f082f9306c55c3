//! The stream that a replica has yet to receive, from the start of its full sync until it has
//! caught up.
//!
//! Dropping such a replica only starts another full sync under the same load. So the older part of
//! its stream is spilled, and `client-output-buffer-limit` counts the rest.

use super::connected_replica::{Replica, ReplicaState};
use super::full_sync::abort_full_sync;
use crate::client::Clients;
use crate::config::Config;
use crate::persistence::{SpillReader, StreamSpill};
use crate::replication::Replication;

/// This much of the stream is never spilled. So a short sync needs no disk, and a lower
/// `client-output-buffer-limit` drops a replica where Redis does.
const MIN_RESIDENT_BYTES: usize = 16 << 20;

impl Replication {
    /// Writes the spill and reads it back. `create_spill` is called when one is first needed.
    pub(crate) fn advance_stream_spill(
        &mut self,
        clients: &mut Clients,
        config: &Config,
        now_ms: i64,
        create_spill: impl FnOnce() -> StreamSpill,
    ) {
        for replica in &mut self.replicas.connected {
            replica.update_catch_up(self.sendable_offset.max(self.backlog.start()));
            if replica.sent_offset >= self.backlog.start() {
                replica.spill_reader = SpillReader::default();
            }
        }
        let spilling = self.replicas.iter().filter(|replica| replica.may_spill());
        let Some(from) = spilling.map(|replica| replica.sent_offset).min() else {
            self.backlog.spill = None;
            return;
        };
        let to = self.backlog.end().saturating_sub(get_resident_bytes(config));
        let to = to.min(self.sendable_offset);
        let Some(mut spill) = self.backlog.spill.take().or_else(|| (from < to).then(create_spill))
        else {
            return;
        };
        spill.advance(from, to, now_ms, |start, end| self.backlog.get_io_slices(start, end));
        for replica in &mut self.replicas.connected {
            if replica.is_reading_spill(self.backlog.start())
                && let Err(error) = replica.spill_reader.advance(&spill, replica.sent_offset)
            {
                abort_full_sync(clients, replica, &error);
            }
        }
        self.backlog.spill = Some(spill);
    }

    /// Whether [`Self::advance_stream_spill`] must be called again soon.
    pub(crate) fn is_stream_spill_busy(&self) -> bool {
        self.backlog.spill.as_ref().is_some_and(|spill| {
            spill.has_pending_writes()
                || self
                    .replicas
                    .iter()
                    .any(|replica| replica.is_reading_spill(self.backlog.start()))
        })
    }
}

impl Replica {
    fn is_reading_spill(&self, backlog_start: u64) -> bool {
        matches!(self.state, ReplicaState::Online) && self.sent_offset < backlog_start
    }
}

/// The length of the stream's newest part, which is not spilled.
fn get_resident_bytes(config: &Config) -> u64 {
    let limit = config.client_output_buffer_limit.replica;
    if limit.hard_bytes == 0 && limit.soft_bytes == 0 {
        return u64::MAX;
    }
    // A limit takes effect only past `repl-backlog-size`, and spilling must begin well before that.
    MIN_RESIDENT_BYTES.max(config.repl_backlog_size / 2) as u64
}
