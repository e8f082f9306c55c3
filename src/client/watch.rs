//! The keys that clients watch.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::{Client, ClientId, Clients, KeyMap};
use crate::keyspace::{Change, Event, Keyspace};
use crate::os::client_memory::TrackedBytes;
use crate::structures::dict::Key;

/// For each watched key, its watchers, and whether it had already expired at their WATCH.
#[derive(Default)]
pub(crate) struct WatchedKeys {
    watchers: KeyMap<BTreeMap<ClientId, bool>>,
    client_memory: TrackedBytes,
}

impl WatchedKeys {
    pub(crate) fn key_count(&self) -> usize {
        self.watchers.len()
    }

    /// Makes `client` watch `key` in the selected database.
    pub(crate) fn watch(&mut self, client: &mut Client, keys: &Keyspace, key: &Key) {
        let db = keys.selected();
        let is_expired = is_key_expired(keys, db, key);
        client.transaction.watch_bytes += self.client_memory.track_allocations(|| {
            if let Entry::Vacant(vacant) = self.watchers.get_or_default(db, key).entry(client.id) {
                vacant.insert(is_expired);
                client.transaction.watched_keys.push((db, key.bytes().into()));
            }
        });
    }

    /// Removes all watches of `client`. Returns whether it had any.
    #[inline]
    pub(crate) fn unwatch(&mut self, client: &mut Client) -> bool {
        client.transaction.dirty_cas = false;
        if client.transaction.watched_keys.is_empty() {
            return false;
        }
        client.transaction.watch_bytes = 0;
        self.client_memory.track_allocations(|| {
            for (db, key) in std::mem::take(&mut client.transaction.watched_keys) {
                self.watchers.retain(db, &key, |watchers| {
                    watchers.remove(&client.id);
                    !watchers.is_empty()
                });
            }
        });
        true
    }

    /// Whether a key that `client` watches has changed, or has expired without being removed yet.
    pub(crate) fn is_dirty(&mut self, client: &Client, keys: &Keyspace) -> bool {
        let has_expired_since_watch = |(db, key): &(usize, Box<[u8]>)| {
            is_key_expired(keys, *db, &Key::new(key))
                && self.watchers.get_mut(*db, key).is_some_and(|watchers| !watchers[&client.id])
        };
        client.transaction.dirty_cas
            || client.transaction.watched_keys.iter().any(has_expired_since_watch)
    }

    pub(crate) fn touch_key(&mut self, clients: &mut Clients, change: &Change<'_>) {
        for (&id, was_expired) in self.watchers.get_mut(change.db, change.key).into_iter().flatten()
        {
            // Removing a key that had expired before the WATCH is not an observable change.
            let is_invisible = std::mem::take(was_expired) && change.event == Event::EXPIRED;
            clients[id].transaction.dirty_cas |= !is_invisible;
        }
    }

    /// Invalidates the watches on keys that exist in `db`, or in its `replacement`.
    pub(crate) fn touch_database(
        &mut self,
        clients: &mut Clients,
        keys: &Keyspace,
        db: usize,
        replacement: Option<usize>,
    ) {
        for (key, watchers) in self.watchers.iter_database_mut(db) {
            let find = |db: usize| keys.databases()[db].key_store().get(&Key::new(key));
            let old = find(db);
            let new = replacement.and_then(find);
            let is_new_expired = new.is_some_and(|entry| keys.has_expired(entry));
            for (&id, was_expired) in watchers {
                let was_visible = old.is_some() && !*was_expired;
                clients[id].transaction.dirty_cas |=
                    was_visible || new.is_some() && !is_new_expired;
                *was_expired = is_new_expired;
            }
        }
    }
}

fn is_key_expired(keys: &Keyspace, db: usize, key: &Key) -> bool {
    keys.databases()[db].key_store().get(key).is_some_and(|entry| keys.has_expired(entry))
}
