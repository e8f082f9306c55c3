//! The reference engine: one without faults, limits, persistence or replicas, which runs the
//! operations of the history one at a time. It gives the expected replies and data sets.

use std::collections::BTreeMap;

use crate::disk::Disk;
use crate::history::{ConnectionId, History, Instant, Operation};
use crate::process::{Process, START_MS, Token};
use crate::removal::Removal;
use crate::settings::Settings;
use crate::value::Value;

struct Connection {
    token: Token,
    /// What CLIENT ID returns.
    serial: String,
    is_blocked: bool,
}

pub struct Reference {
    pub process: Process,
    pub instant: Instant,
    settings: Settings,
    connections: BTreeMap<ConnectionId, Connection>,
}

pub enum SearchResult {
    Found(Instant),
    /// The data set may be one that existed in the middle of a compound entry. The value is the
    /// index of the candidate that precedes the first such entry.
    Unknown(usize),
    NotFound,
}

impl Reference {
    pub fn new(settings: &Settings) -> Self {
        let options = settings.get_reference_options();
        let mut process = Process::start(&options, &Disk::default(), START_MS, 0, 1).unwrap();
        process.call(&["DEBUG", "SET-ACTIVE-EXPIRE", "0"]);
        let connections = BTreeMap::new();
        Self { process, instant: History::ROOT, settings: settings.clone(), connections }
    }

    /// Runs the operation of `instant`, which is a child of the current one. Returns the replies.
    pub fn apply(&mut self, history: &History, instant: Instant) -> Vec<(ConnectionId, Value)> {
        let entry = &history.entries[instant];
        self.instant = instant;
        let process = &mut self.process;
        process.set_time(entry.now_ms);
        match &entry.operation {
            Operation::Execute(id, request) => {
                let connection = self.connections.entry(*id).or_insert_with(|| {
                    let token = process.connect();
                    let serial = process.call_as(token, &["CLIENT", "ID"]).unwrap().to_text();
                    Connection { token, serial, is_blocked: false }
                });
                connection.is_blocked = true;
                process.execute(connection.token, request);
            }
            Operation::Unblock(id) => {
                process.call(&["CLIENT", "UNBLOCK", &self.connections[id].serial]);
            }
            Operation::Disconnect(id) => {
                if let Some(connection) = self.connections.remove(id) {
                    process.disconnect(connection.token);
                }
            }
            Operation::DisconnectAll => {
                for connection in std::mem::take(&mut self.connections).into_values() {
                    process.disconnect(connection.token);
                }
            }
            Operation::RunCron => _ = process.run_cron(),
            Operation::Internal(requests) => {
                for request in requests {
                    let reply = process.call_encoded(request);
                    assert!(!reply.is_error(), "the reference engine replied {reply:?}");
                }
            }
        }
        let mut replies = Vec::new();
        for (&id, connection) in &mut self.connections {
            if connection.is_blocked {
                for reply in process.take_replies(connection.token) {
                    connection.is_blocked = false;
                    replies.push((id, reply));
                }
            }
        }
        replies
    }

    /// Moves to `instant`, from the root if it does not follow the current one.
    pub fn seek(&mut self, history: &History, instant: Instant) {
        let path = history.get_path(self.instant, instant).unwrap_or_else(|| {
            *self = Self::new(&self.settings);
            history.get_path(History::ROOT, instant).unwrap()
        });
        for instant in path {
            self.apply(history, instant);
        }
    }

    /// Finds the first of `candidates` that has `digest`, leaving out what has expired by `now_ms`.
    pub fn search(
        &mut self,
        history: &History,
        candidates: &[Instant],
        digest: u128,
        now_ms: i64,
    ) -> SearchResult {
        self.search_with_removals(history, candidates, &[], digest, now_ms)
    }

    /// The digest of the current instant's data set after `removals`, which are applied to a copy.
    fn compute_digest(&mut self, history: &History, removals: &[Removal], now_ms: i64) -> u128 {
        if removals.is_empty() {
            return self.process.compute_digest(now_ms);
        }
        let mut copy = Self::new(&self.settings);
        copy.seek(history, self.instant);
        for request in removals.iter().flat_map(Removal::encode_requests) {
            copy.process.call_encoded(&request);
        }
        copy.process.compute_digest(now_ms)
    }

    /// Like [`Self::search`], for a `digest` that was computed after `removals`.
    pub fn search_with_removals(
        &mut self,
        history: &History,
        candidates: &[Instant],
        removals: &[Removal],
        digest: u128,
        now_ms: i64,
    ) -> SearchResult {
        for &instant in candidates {
            self.seek(history, instant);
            if self.compute_digest(history, removals, now_ms) == digest {
                return SearchResult::Found(instant);
            }
        }
        match candidates.iter().skip(1).position(|&instant| history.entries[instant].is_compound) {
            Some(index) => SearchResult::Unknown(index),
            None => SearchResult::NotFound,
        }
    }
}
