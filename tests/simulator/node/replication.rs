//! Replication: a replica's data is its primary's at the same offset, and it acknowledges only
//! what it has applied.

use super::Node;
use crate::environment::Environment;
use crate::history::Instant;
use crate::reference::SearchResult;
use crate::replies::{format_reply, parse_replies};
use crate::value::Value;
use crate::violation::violate;

/// A replica's data is compared at one in this many of the offsets that it is seen at.
const COMPARISON_INTERVAL: u32 = 4;

impl Node {
    /// Records the instant that a primary's offset stands for.
    pub(super) fn record_offset(&mut self, environment: &mut Environment<'_>) {
        let info = &self.server.info;
        if info.is_set("repl_backlog_active") {
            let replid = info.get_text("master_replid");
            let previous_end = info.get_number("second_repl_offset");
            environment.history.inherit_offsets(
                replid,
                info.get_text("master_replid2"),
                previous_end,
            );
            environment.history.record_offset(replid, info.get_offset(), self.reference.instant);
        }
    }

    /// The earliest and the latest instant that a replica's `offset` may stand for.
    fn find_offset(
        &self,
        offset: u64,
        environment: &Environment<'_>,
    ) -> Option<(Instant, Instant)> {
        let info = &self.server.info;
        let replid = info.get_text("master_replid");
        if !info.is_set("repl_backlog_active") || !environment.history.has_stream(replid) {
            return None;
        }
        let range = environment.history.find_offset(replid, offset);
        if range.is_none() {
            violate!(
                Replication,
                "node {} is at offset {offset}, ahead of its primary",
                self.index
            );
        }
        range
    }

    pub(super) fn observe_replica(&mut self, environment: &mut Environment<'_>) {
        let info = &self.server.info;
        let position = (info.get_text("master_replid").to_owned(), info.get_offset());
        let Some((first, last)) = self.find_offset(position.1, environment) else {
            if position != self.server.position {
                self.server.position = position;
                self.compare_data(environment);
            }
            return;
        };
        let applied = &mut environment.applied_instants[self.index];
        *applied = last.max(*applied);
        if position == self.server.position {
            return;
        }
        environment.log_event(format!("node {} is at offset {}", self.index, position.1));
        self.server.position = position;

        let history = &environment.history;
        let previous = self.durability.get_instants_from(self.durability.get_last_index())[0];
        let new_instants = match history.get_writes(previous, last) {
            Some(writes) => writes[1..].to_vec(),
            None => self.get_candidates(first, last, environment),
        };
        for instant in new_instants {
            self.durability.push_instant(instant);
        }
        self.current_index = self.find_index(first);
        if environment.rng.u32(..COMPARISON_INTERVAL) == 0 {
            self.compare_data(environment);
        }
    }

    fn get_candidates(
        &self,
        first: Instant,
        last: Instant,
        environment: &Environment<'_>,
    ) -> Vec<Instant> {
        environment.history.get_writes(first, last).unwrap_or_else(|| {
            violate!(Replication, "node {} follows a stream that has two histories", self.index)
        })
    }

    /// The index in `durability` of the last write up to `instant`.
    fn find_index(&self, instant: Instant) -> usize {
        self.durability.get_instants_from(0).iter().rposition(|&held| held <= instant).unwrap()
    }

    /// Compares the node's data with the history: at a replica's offset, or at a primary's end.
    pub fn compare_data(&mut self, environment: &mut Environment<'_>) {
        // The digest ignores locks, so it could include a half-done write.
        if !self.server.process.list_sliced_ids().is_empty() {
            return;
        }
        let (index, offset, now_ms) =
            (self.index, self.server.info.get_offset(), environment.now_ms);
        let digest = self.server.process.compute_digest(now_ms);
        if self.is_primary() {
            if digest != self.reference.process.compute_digest(now_ms) {
                violate!(Isolation, "the data of node {index} is not what its replies imply");
            }
        } else if let Some((first, last)) = self.find_offset(offset, environment) {
            let candidates = self.get_candidates(first, last, environment);
            let result = self.reference.search(&environment.history, &candidates, digest, now_ms);
            if matches!(result, SearchResult::NotFound) {
                violate!(Replication, "node {index} differs from its primary at offset {offset}");
            }
        } else {
            let candidates = self.durability.get_instants_from(self.current_index);
            let result = self.reference.search(&environment.history, candidates, digest, now_ms);
            if matches!(result, SearchResult::NotFound) {
                violate!(Replication, "node {index} changed its data without a completed sync");
            }
        }
    }

    /// Checks each `REPLCONF ACK offset [FACK offset]` in a replica's `output` to its primary.
    pub(super) fn check_acknowledgements(
        &mut self,
        output: &[u8],
        environment: &mut Environment<'_>,
    ) {
        for request in parse_replies(output.trim_ascii_start()).0 {
            for pair in request.items.windows(2) {
                let Ok(offset) = pair[1].to_text().parse::<u64>() else { continue };
                let name = pair[0].as_bytes();
                if name == b"ACK" && offset > self.server.info.get_offset() {
                    violate!(Replication, "node {} acknowledged offset {offset} early", self.index);
                }
                if name == b"ACK"
                    && self.server.info.is_set("master_link_status")
                    && self.server.info.is_set("aof_last_write_status")
                    && let Some((first, _)) = self.find_offset(offset, environment)
                {
                    let index = self.find_index(first).min(self.current_index);
                    self.durability.acknowledge(
                        index,
                        environment.settings.aof,
                        environment.now_ms,
                    );
                }
                if name == b"FACK"
                    && self.server.info.is_set("master_link_status")
                    && let Some((first, _)) = self.find_offset(offset, environment)
                {
                    self.durability.promise_synced(self.find_index(first).min(self.current_index));
                }
            }
        }
    }

    /// Checks the reply of WAIT or WAITAOF, from a client whose last write was `last_write`.
    pub(super) fn check_wait_reply(
        &mut self,
        last_write: Option<(Instant, usize)>,
        reply: &Value,
        environment: &Environment<'_>,
    ) {
        let Some((instant, index)) = last_write else { return };
        let mut replica_count = reply.to_integer();
        if let [local, replicas] = &reply.items[..] {
            replica_count = replicas.to_integer();
            if local.to_integer() == Some(1) && !self.has_crashed() {
                self.durability.promise_synced(index);
            }
        }
        let applied_count =
            environment.applied_instants.iter().filter(|&&applied| applied >= instant).count();
        if replica_count > Some(applied_count as i64) {
            let reply = format_reply(reply);
            violate!(
                Replication,
                "a wait returned {reply}, but {applied_count} replicas have the write"
            );
        }
    }
}
