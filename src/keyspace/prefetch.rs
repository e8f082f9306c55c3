//! Memory prefetching for a batch of commands.
//!
//! ```text
//!              key 1    key 2    key 3   ...
//! first pass   bucket   bucket   bucket          each pass reads what the last one prefetched,
//! second       entry    entry    entry           so the batch waits for memory once per pass
//! third        value    value    value           instead of once per key and pass
//! ```

use arrayvec::ArrayVec;

use super::{Entry, EntryRef, KeyStore, Keyspace};
use crate::structures::dict::{Dict, Key};

/// A key that a command will look up, and the member that it will access in the value.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub key: &'a Key<'a>,
    pub member: Option<&'a Key<'a>>,
}

/// Collects a batch of lookups. Those beyond its capacity are not prefetched.
pub(crate) struct Prefetcher<'a> {
    store: &'a KeyStore,
    batch: ArrayVec<(Lookup<'a>, Option<EntryRef<'a>>), { Keyspace::PREFETCH_BATCH_LEN }>,
    last_hash: u64,
}

impl<'a> Prefetcher<'a> {
    #[inline(always)]
    pub fn add(&mut self, lookup: Lookup<'a>) {
        if self.batch.is_full() {
            return;
        }
        // Hashing between two prefetches would keep their page walks from overlapping.
        let hash = lookup.key.hash();
        // A run of commands on one key, such as a queue's, needs one prefetch.
        if std::mem::replace(&mut self.last_hash, hash) != hash || lookup.member.is_some() {
            self.batch.push((lookup, None));
        }
    }

    pub fn finish(&mut self) {
        let Self { store, batch, .. } = self;
        // A single lookup has no other cache miss to overlap with.
        if batch.len() < 2 {
            return;
        }
        // Choosing the dict inside the loops would lengthen them, and fewer misses would overlap.
        match store.as_single_dict() {
            Some(dict) => prefetch_entries(batch, |_| dict),
            None => {
                store.prefetch_dicts(batch.iter().map(|(lookup, _)| lookup.key));
                prefetch_entries(batch, |key| store.get_dict(key));
            }
        }
        let mut depth = 0;
        while !batch.is_empty() {
            batch.retain(
                #[inline(always)]
                |(lookup, entry)| {
                    entry
                        .and_then(EntryRef::as_dyn_value)
                        .is_some_and(|value| value.prefetch(lookup.member, depth))
                },
            );
            depth += 1;
        }
    }
}

/// Prefetches the buckets of `batch`, and then its entries, which it stores there.
#[inline(always)]
fn prefetch_entries<'a>(
    batch: &mut [(Lookup<'a>, Option<EntryRef<'a>>)],
    get_dict: impl Fn(&Key) -> &'a Dict<Entry>,
) {
    for (lookup, _) in batch.iter() {
        get_dict(lookup.key).prefetch_bucket(lookup.key);
    }
    for (lookup, entry) in batch.iter_mut() {
        *entry = get_dict(lookup.key).prefetch_item(lookup.key, 1);
    }
    for (lookup, entry) in batch.iter_mut() {
        *entry = entry.or_else(|| get_dict(lookup.key).prefetch_item(lookup.key, 2));
    }
}

impl Keyspace {
    /// With many more lookups, the first would be evicted from the CPU cache before use.
    pub(crate) const PREFETCH_BATCH_LEN: usize = 64;

    #[inline(always)]
    pub(crate) fn prefetcher(&self) -> Prefetcher<'_> {
        Prefetcher { store: self.key_store(), batch: ArrayVec::new(), last_hash: 0 }
    }

    /// Prefetches for a command with many keys. Call it before each key: `rest` is the arguments
    /// from that key on, `processed_count` the number of earlier keys, and `step` the key stride.
    #[inline]
    pub(crate) fn prefetch_ahead(&self, rest: &[Key<'_>], processed_count: usize, step: usize) {
        // The first batch was prefetched along with the other commands.
        if processed_count > 0 && processed_count.is_multiple_of(Self::PREFETCH_BATCH_LEN) {
            let mut batch = self.prefetcher();
            for key in rest.iter().step_by(step).take(Self::PREFETCH_BATCH_LEN) {
                batch.add(Lookup { key, member: None });
            }
            batch.finish();
        }
    }
}
