//! Finding the biggest keys in the databases' indexes, and refilling an index that has overflowed.

use std::cmp::Reverse;

use super::key_stats::EntryStats;
use super::{Database, EntryRef, Keyspace};
use crate::structures::dict::Key;

/// The most names that one query looks up.
const MAX_CANDIDATES: usize = 4096;
const REFILL_BUCKETS_PER_STEP: usize = 8;

pub(crate) struct BigKeys<'a> {
    /// Each entry with the number of its database.
    pub entries: Vec<(usize, EntryRef<'a>)>,
    /// Whether every big key was considered.
    pub is_complete: bool,
}

impl Keyspace {
    /// Returns the big keys of the highest size classes for which `is_visible(db, key)` is true.
    pub(crate) fn find_big_keys(&self, is_visible: impl Fn(usize, &[u8]) -> bool) -> BigKeys<'_> {
        let mut classes = Vec::new();
        for (db, database) in self.databases.iter().enumerate() {
            for (&class, keys) in &database.key_stats.big_keys.classes {
                classes.push((class, db, keys));
            }
        }
        classes.sort_by_key(|&(class, ..)| Reverse(class));
        let mut names =
            classes.iter().flat_map(|&(_, db, keys)| keys.names.iter().map(move |name| (db, name)));
        let mut entries = Vec::new();
        for (db, name) in names.by_ref().take(MAX_CANDIDATES) {
            if is_visible(db, name)
                && let Some(entry) = self.databases[db].store.get(&Key::new(name))
                && !self.has_expired(entry)
            {
                entries.push((db, entry));
            }
        }
        let is_complete =
            names.next().is_none() && classes.iter().all(|(.., keys)| keys.is_complete());
        BigKeys { entries, is_complete }
    }

    /// Has cron scan each database whose index lacks names for which it has capacity.
    pub(crate) fn start_big_key_refill(&mut self) {
        for database in &mut self.databases {
            let index = &mut database.key_stats.big_keys;
            if index.needs_refill() {
                index.refill_cursor.get_or_insert(0);
            }
        }
    }

    /// Scans a few buckets for [`Self::start_big_key_refill`]. Returns whether more may remain.
    pub(crate) fn refill_big_keys_step(&mut self) -> bool {
        self.databases.iter_mut().any(Database::refill_big_keys_step)
    }
}

impl Database {
    /// Returns whether a refill was running.
    fn refill_big_keys_step(&mut self) -> bool {
        let index = &mut self.key_stats.big_keys;
        if index.refill_cursor.is_none() {
            return false;
        }
        for _ in 0..REFILL_BUCKETS_PER_STEP {
            let Some(cursor) = index.refill_cursor else { break };
            let next_cursor = self.store.scan(cursor, |entry| {
                if let Some(class) = EntryStats::from_entry(entry).get_big_key_class() {
                    index.refill_name(class, entry.key());
                }
            });
            index.refill_cursor = (next_cursor != 0 && index.needs_refill()).then_some(next_cursor);
        }
        true
    }
}
