//! Inserting entries that were loaded from a snapshot. This records no change and no event.

use super::{Entry, Keyspace};
use crate::config::Config;
use crate::structures::dict::Key;

impl Keyspace {
    /// Adds `entry` to the selected database. Returns whether its key was new.
    #[inline]
    pub fn restore(&mut self, key: &Key, entry: Entry, clock: Option<u32>) -> bool {
        let mut write = self.lookup_write(key);
        let is_new = write.insert_without_event(entry);
        if let Some(clock) = clock {
            write.set_clock(clock);
        }
        is_new
    }

    /// An empty keyspace with the same value types, into which a snapshot can be loaded.
    pub(crate) fn create_staged(&self, config: &Config, seed: u64) -> Self {
        let compressor = self.compressor.create_staged(config);
        Self { value_types: self.value_types.clone(), compressor, ..Self::new(config, seed) }
    }

    /// Takes over the databases of `staged`. This keyspace must be empty, with no snapshot running.
    pub(crate) fn install_staged(&mut self, staged: Self) {
        assert!(!self.is_snapshotting() && self.databases.iter().all(|db| db.store.is_empty()));
        self.barrier.snapshot.parity = staged.barrier.snapshot.parity;
        self.databases = staged.databases;
        self.compressor.install_staged(staged.compressor);
        self.barrier.key_listings.move_databases(|_| None);
    }

    /// Frees the keys of `staged` incrementally.
    pub(crate) fn discard_staged(&mut self, staged: Self) {
        for database in staged.databases {
            self.barrier.lazy_free.free_store(database.store);
        }
    }

    /// Frees every key before returning.
    pub(crate) fn free_all(&mut self) {
        for db in 0..self.databases.len() {
            if !self.databases[db].store.is_empty() {
                self.flush(db);
            }
        }
        self.barrier.lazy_free.free_step(usize::MAX);
    }
}
