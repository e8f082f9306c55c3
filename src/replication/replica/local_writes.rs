//! Detects changes to a replica's data set that did not come from its primary.

use crate::keyspace::Keyspace;

#[derive(Default)]
pub(crate) struct LocalWrites {
    /// Set until the next full sync or promotion: the offset does not describe the data set.
    pub(crate) has_diverged: bool,
    /// The keyspace's counters at the last check.
    write_count: u64,
    eviction_count: u64,
}

impl LocalWrites {
    /// Accounts for the changes since the last call as the local clients'. Unless `is_writable`,
    /// only an eviction is one.
    pub(crate) fn detect(&mut self, keys: &Keyspace, is_writable: bool) {
        self.has_diverged |= is_writable && count_writes(keys) != self.write_count;
        self.has_diverged |= keys.counters().evicted_keys > self.eviction_count;
        self.skip(keys);
    }

    /// Accounts for the changes since the last call as part of the replication stream.
    pub fn skip(&mut self, keys: &Keyspace) {
        self.write_count = count_writes(keys);
        self.eviction_count = keys.counters().evicted_keys;
    }
}

/// A write that finds an expired key removes it, even if it then changes nothing.
fn count_writes(keys: &Keyspace) -> u64 {
    keys.dirty_count() + keys.counters().expired_keys
}
