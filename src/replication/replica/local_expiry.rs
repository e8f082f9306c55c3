//! Expiry of keys that clients write on a writable replica.
//!
//! A replica removes an expired key when its primary sends DEL, which never happens for a key that
//! the primary does not have. So the keys that local clients leave with an expire time are indexed
//! here, and cron removes those.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::keyspace::{Entry, Keyspace, Lock, LockMode};
use crate::structures::dict::{Item, Key};

#[derive(Clone, Copy)]
struct ExpireTimes {
    /// The key's expire time. If it changes without a local write, the primary owns the key again.
    key_ms: Option<i64>,
    /// The earlier of `key_ms` and the first expire time of a hash field.
    earliest_ms: i64,
}

#[derive(Default)]
struct DatabaseIndex {
    by_key: BTreeMap<Rc<[u8]>, ExpireTimes>,
    by_time: BTreeSet<(i64, Rc<[u8]>)>,
}

impl DatabaseIndex {
    fn remove(&mut self, key: &[u8]) -> Option<ExpireTimes> {
        let (key, expire_times) = self.by_key.remove_entry(key)?;
        self.by_time.remove(&(expire_times.earliest_ms, key));
        Some(expire_times)
    }

    fn pop_expired(&mut self, now_ms: i64) -> Option<(Rc<[u8]>, ExpireTimes)> {
        let (_, key) = self.by_time.first().filter(|(time_ms, _)| *time_ms < now_ms)?.clone();
        self.remove(&key).map(|expire_times| (key, expire_times))
    }
}

#[derive(Default)]
pub(crate) struct LocalExpiry {
    /// Whether this is a writable replica.
    pub(crate) is_enabled: bool,
    databases: BTreeMap<usize, DatabaseIndex>,
}

impl LocalExpiry {
    pub(crate) fn clear_database(&mut self, db: usize) {
        self.databases.remove(&db);
    }

    pub(crate) fn swap_databases(&mut self, first: usize, second: usize) {
        let moved =
            [(second, self.databases.remove(&first)), (first, self.databases.remove(&second))];
        for (db, index) in moved {
            if let Some(index) = index {
                self.databases.insert(db, index);
            }
        }
    }

    /// Updates the index for a key that a local client has changed.
    pub(crate) fn index_key(&mut self, keys: &Keyspace, db: usize, key: &[u8]) {
        let index = self.databases.entry(db).or_default();
        index.remove(key);
        if let Some(entry) = keys.databases()[db].key_store().get(&Key::new(key))
            && let Some(earliest_ms) = Entry::expire_ms_of(entry)
        {
            let key: Rc<[u8]> = key.into();
            index.by_time.insert((earliest_ms, Rc::clone(&key)));
            index.by_key.insert(key, ExpireTimes { key_ms: entry.expire_ms(), earliest_ms });
        }
    }

    /// Expires the key of one index entry whose time has passed. Returns whether there was one.
    /// If it is pinned, `needed_lock` is set to the lock that its removal needs.
    pub(crate) fn expire_next_key(
        &mut self,
        keys: &mut Keyspace,
        needed_lock: &mut Option<Lock<'static>>,
    ) -> bool {
        let now_ms = keys.now_ms();
        let mut databases = self.databases.iter_mut();
        let Some((db, (key, expire_times))) =
            databases.find_map(|(&db, index)| Some((db, index.pop_expired(now_ms)?)))
        else {
            return false;
        };
        let entry = keys.databases()[db].key_store().get(&Key::new(&key));
        if entry.is_some_and(|entry| entry.expire_ms() == expire_times.key_ms) {
            if keys.locks().is_pinned(db, &key) {
                *needed_lock = Some(Lock::on_key(db, &key, LockMode::Exclusive).into_owned());
            }
            keys.expire_key(db, &Key::new(&key));
            self.index_key(keys, db, &key);
        }
        true
    }
}
