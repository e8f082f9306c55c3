//! A map by database and key, outside the keyspace, for watching and blocked clients.

use std::collections::HashMap;

/// The capacity that a database keeps when its last key is removed.
const MAX_IDLE_CAPACITY: usize = 64;

pub(crate) struct KeyMap<V> {
    /// Extends only to the highest database in use.
    databases: Vec<HashMap<Box<[u8]>, V>>,
    len: usize,
}

impl<V> Default for KeyMap<V> {
    fn default() -> Self {
        Self { databases: Vec::new(), len: 0 }
    }
}

impl<V: Default> KeyMap<V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, db: usize, key: &[u8]) -> Option<&V> {
        self.databases.get(db).filter(|keys| !keys.is_empty())?.get(key)
    }

    #[inline]
    pub fn get_mut(&mut self, db: usize, key: &[u8]) -> Option<&mut V> {
        self.databases.get_mut(db).filter(|keys| !keys.is_empty())?.get_mut(key)
    }

    pub(crate) fn get_or_default(&mut self, db: usize, key: &[u8]) -> &mut V {
        if self.databases.len() <= db {
            self.databases.resize_with(db + 1, HashMap::new);
        }
        self.databases[db].entry(key.into()).or_insert_with(|| {
            self.len += 1;
            V::default()
        })
    }

    /// Calls `keep` on the value of `key`, and removes the key if it returns false.
    pub fn retain(&mut self, db: usize, key: &[u8], keep: impl FnOnce(&mut V) -> bool) {
        if self.get_mut(db, key).is_some_and(|value| !keep(value)) {
            self.databases[db].remove(key);
            self.len -= 1;
            if self.databases[db].is_empty() {
                self.databases[db].shrink_to(MAX_IDLE_CAPACITY);
            }
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.databases.iter().flat_map(HashMap::values)
    }

    pub(crate) fn iter_database_mut(&mut self, db: usize) -> impl Iterator<Item = (&[u8], &mut V)> {
        self.databases.get_mut(db).into_iter().flatten().map(|(key, value)| (&**key, value))
    }
}
