//! The side effects of key changes. This is the only consumer of the keyspace's change records.

use super::{CommandContext, State};
use crate::keyspace::{Change, Event};

impl CommandContext<'_> {
    /// Tells the keyspace which changes to record. With no listener, all side effects cost a write
    /// one branch. Call it when the set of listeners may have changed.
    pub(crate) fn update_listeners(&mut self) {
        let state = &*self.state;
        self.keys.set_has_key_listeners(
            state.watches.key_count() > 0
                || state.blocking.key_count() > 0
                || state.tracking.is_active()
                || state.replication.local_expiry.is_enabled,
        );
        self.keys.set_notified_classes(
            state.pubsub.get_notified_classes(state.config.notify_keyspace_events),
        );
    }

    /// Processes the changes recorded since the last call. With `as_separate_units`, each
    /// server-initiated removal is propagated as its own execution unit.
    #[inline(always)]
    pub(crate) fn apply_changes(&mut self, as_separate_units: bool) {
        if !self.keys.changes().records.is_empty() {
            self.apply_records(as_separate_units);
        }
    }

    #[inline(never)]
    fn apply_records(&mut self, as_separate_units: bool) {
        let mut records = std::mem::take(self.keys.change_records_mut());
        let notified_classes = self.keys.changes().notified_classes;
        let holds_messages = self.state.output_limiter.holds_messages;
        for change in records.iter() {
            self.state.output_limiter.holds_messages = holds_messages
                || self.state.propagator.aof.is_enabled() && change.event != Event::MISS;
            if change.event == Event::EVICTED {
                self.keys.unwritten_keys_mut().record_eviction(change.db, change.key);
            }
            if change.event.is_server_initiated && self.state.propagator.is_enabled() {
                self.propagate_removal(&change, as_separate_units);
            }
            if change.event.modifies_key {
                self.state.watches.touch_key(&mut self.state.clients, &change);
                self.state.blocking.signal_key_as_ready(change.db, change.key);
                if self.state.tracking.is_active() {
                    let State { tracking, clients, output_limiter, .. } = self.state;
                    tracking.invalidate_key(clients, output_limiter, &change, self.client);
                }
                if self.state.replication.local_expiry.is_enabled && !self.origin.is_replay() {
                    self.index_local_key(change.db, change.key);
                }
            }
            if notified_classes.intersects(change.event.class) {
                let State { pubsub, clients, output_limiter, .. } = self.state;
                pubsub.notify_keyspace_event(clients, output_limiter, &change, notified_classes);
            }
        }
        self.state.output_limiter.holds_messages = holds_messages;
        records.clear();
        *self.keys.change_records_mut() = records;
    }

    /// Replicas and AOF replay never expire keys themselves, since their clocks differ from ours.
    fn propagate_removal(&mut self, change: &Change<'_>, as_separate_units: bool) {
        let mut propagate = |command: &[&[u8]]| {
            self.state.propagator.add_server_initiated(change.db, command);
            if as_separate_units {
                self.state.propagator.end_unit();
            }
        };
        if change.event == Event::FIELDS_EXPIRED {
            for field in change.fields {
                propagate(&[b"HDEL", change.key, field]);
            }
        } else {
            propagate(&[b"DEL", change.key]);
        }
    }

    /// Propagates the running command, which removed the whole value of `key`, as DEL or UNLINK. A
    /// Redis that replays it then frees the value as `lazyfree-lazy-server-del` specifies.
    pub(crate) fn propagate_as_deletion(&mut self, key: &[u8]) {
        let is_lazy = self.state.config.ignored.lazyfree_lazy_server_del;
        self.state.propagator.propagate_as(&[if is_lazy { b"UNLINK" } else { b"DEL" }, key]);
    }

    /// Empties a database, for FLUSHDB and FLUSHALL.
    pub(crate) fn flush_database(&mut self, db: usize) {
        self.complete_lock_holders(|cx| cx.keys.locks().find_database_holder(db));
        self.state.watches.touch_database(&mut self.state.clients, self.keys, db, None);
        self.state.blocking.signal_database(db);
        self.state.tracking.record_flush();
        self.state.output_limiter.holds_messages |= self.state.propagator.aof.is_enabled();
        self.state.replication.local_expiry.clear_database(db);
        if db == 0 {
            self.clear_lost_slots();
        }
        let removed = self.keys.flush(db);
        self.keys.add_dirty(removed);
        // The command is propagated even if the database was empty.
        self.keys.set_command_dirty(true);
    }

    pub(crate) fn swap_databases(&mut self, first: usize, second: usize) {
        if first != second {
            for (db, other) in [(first, second), (second, first)] {
                self.state.watches.touch_database(
                    &mut self.state.clients,
                    self.keys,
                    db,
                    Some(other),
                );
                self.state.blocking.signal_database(db);
            }
        }
        self.state.replication.local_expiry.swap_databases(first, second);
        self.keys.swap(first, second);
        self.keys.add_dirty(1);
    }
}
