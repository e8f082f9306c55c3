//! Bringing the reference engine to a node's data: when the node becomes a primary, and after a
//! step that the reference engine cannot repeat.

use super::Node;
use crate::command_generator::KEYS;
use crate::environment::Environment;
use crate::history::Operation;
use crate::reference::SearchResult;
use crate::removal::{Removal, encode_field_lookup};
use crate::request::encode_words;
use crate::settings::DATABASE_COUNT;
use crate::violation::violate;

impl Node {
    /// Continues the history from the instant that a new primary held before `evictions`, which it
    /// made between its promotion and the INFO that showed the new role.
    pub(super) fn begin_history_branch(
        &mut self,
        evictions: &[Removal],
        environment: &mut Environment<'_>,
    ) {
        self.disconnect_all_users();
        let digest = self.server.process.compute_digest(environment.now_ms);
        let candidates = self.durability.get_instants_from(self.current_index);
        let (history, now_ms) = (&environment.history, environment.now_ms);
        match self.reference.search_with_removals(history, candidates, evictions, digest, now_ms) {
            SearchResult::Found(_) => {
                self.apply_operation(Operation::DisconnectAll, environment);
                self.mark_last_instant(false, environment);
                for eviction in evictions {
                    self.apply_operation(eviction.to_operation(), environment);
                }
                self.remove_expired_fields(environment);
            }
            SearchResult::Unknown(_) => self.copy_data_to_reference(environment),
            SearchResult::NotFound => {
                violate!(Replication, "node {} was promoted with data of no instant", self.index)
            }
        }
    }

    /// Continues the history with the node's own data, after a step that cannot be repeated.
    pub(super) fn copy_data_to_reference(&mut self, environment: &mut Environment<'_>) {
        environment.log_event(format!("node {} is copied to its reference engine", self.index));
        self.disconnect_all_users();
        self.apply_operation(Operation::DisconnectAll, environment);
        let process = &mut self.server.process;
        let libraries = process.call(&["FUNCTION", "DUMP"]);
        let mut requests = vec![
            encode_words(&["FLUSHALL"]),
            encode_words(&[b"FUNCTION", &b"RESTORE"[..], libraries.as_bytes(), b"FLUSH"]),
        ];
        for db in 0..DATABASE_COUNT {
            let select = ["SELECT", &db.to_string()];
            process.call(&select);
            requests.push(encode_words(&select));
            for key in process.call(&["KEYS", "*"]).items {
                let key = key.as_bytes();
                let expire_ms = process.call(&[b"PEXPIRETIME", key]).to_integer().unwrap();
                let payload = process.call(&[b"DUMP", key]);
                if !payload.is_null() {
                    let expire_ms = expire_ms.max(0).to_string();
                    let words =
                        [b"RESTORE", key, expire_ms.as_bytes(), payload.as_bytes(), b"ABSTTL"];
                    requests.push(encode_words(&words));
                }
            }
        }
        // A key is alive in the millisecond of its expire time, but RESTORE would drop it then.
        environment.now_ms -= 1;
        self.apply_operation(Operation::Internal(requests), environment);
        environment.now_ms += 1;
        self.mark_last_instant(true, environment);
        self.remove_expired_fields(environment);
    }

    /// Loading drops expired hash fields, so the node and the reference engine may differ in which
    /// ones they still count. This removes them from both.
    fn remove_expired_fields(&mut self, environment: &mut Environment<'_>) {
        let mut requests = Vec::new();
        for db in 0..DATABASE_COUNT {
            let select = encode_words(&["SELECT", &db.to_string()]);
            self.server.process.call_encoded(&select);
            self.reference.process.call_encoded(&select);
            requests.push(select);
            for key in KEYS {
                if self.server.process.call(&["TYPE", key]).as_bytes() == b"hash" {
                    self.server.process.call_encoded(&encode_field_lookup(key.as_bytes()));
                }
                if self.reference.process.call(&["TYPE", key]).as_bytes() == b"hash" {
                    requests.push(encode_field_lookup(key.as_bytes()));
                }
            }
        }
        self.apply_operation(Operation::Internal(requests), environment);
    }

    /// Records the reference engine's instant as one that the node has held, even if no write
    /// led to it.
    fn mark_last_instant(&mut self, is_compound: bool, environment: &mut Environment<'_>) {
        let entry = &mut environment.history.entries[self.reference.instant];
        entry.is_compound = is_compound;
        if !std::mem::replace(&mut entry.is_write, true) {
            self.durability.push_instant(self.reference.instant);
            self.current_index = self.durability.get_last_index();
        }
    }
}
