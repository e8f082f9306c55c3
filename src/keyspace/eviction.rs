//! Selection of the keys to evict when `maxmemory` is reached.
//!
//! An exact LRU list would cost two pointers per key. Instead a cursor cycles through the table, a
//! few buckets at a time, and the highest-scoring tenth of the sampled keys are evicted. That
//! approximates the exact order, and reads memory in batches that can be prefetched.

use std::ops::Range;

use super::key_store::SampleRequest;
use super::{AccessClock, Database, EntryRef, Event, Keyspace, Lock, LockMode};
use crate::config::EvictionPolicy;
use crate::structures::dict::Key;

/// Keys selected each time the pool is populated.
const VICTIMS_PER_BATCH: usize = 12;

struct Victim {
    db: usize,
    key: Range<usize>,
    /// If either has changed, the key has been accessed since it was selected.
    clock: u32,
    expire_ms: Option<i64>,
    /// Whether it was selected in spite of a lock on the key itself.
    had_key_holder: bool,
}

/// The result of [`Keyspace::evict_step`].
pub(crate) enum EvictionStep {
    Progress,
    /// The policy allows no key to be evicted.
    NoVictim,
    /// The best victim is pinned, and its eviction needs this lock.
    Locked(Lock<'static>),
}

#[derive(Default)]
pub(super) struct EvictionPool {
    /// The last is evicted first.
    victims: Vec<Victim>,
    keys: Vec<u8>,
    cursors: Vec<usize>,
}

/// Keys with a higher score are evicted first.
fn compute_score(
    policy: EvictionPolicy,
    access: &AccessClock,
    clock: u32,
    entry: EntryRef<'_>,
    rng: &mut fastrand::Rng,
) -> u64 {
    use EvictionPolicy::{AllkeysRandom, VolatileRandom, VolatileTtl};
    match policy {
        AllkeysRandom | VolatileRandom => rng.u64(..),
        VolatileTtl => entry.expire_ms().map_or(0, |expire_ms| i64::MAX.abs_diff(expire_ms)),
        _ if policy.is_lfu() => u64::from(u8::MAX - access.frequency(clock)),
        _ => access.idle_seconds(clock).into(),
    }
}

impl Database {
    fn evictable_count(&self, policy: EvictionPolicy) -> usize {
        match policy {
            EvictionPolicy::NoEviction => 0,
            _ if policy.is_volatile() => self.key_stats.volatile_count,
            _ => self.store.len(),
        }
    }
}

impl Keyspace {
    /// Evicts a key, or populates the pool if it is empty.
    pub(crate) fn evict_step(
        &mut self,
        policy: EvictionPolicy,
        samples: usize,
        rng: &mut fastrand::Rng,
    ) -> EvictionStep {
        let Some(victim) = self.eviction_pool.victims.pop() else {
            return self.populate_eviction_pool(policy, samples, rng);
        };
        let (db, key) = (victim.db, &self.eviction_pool.keys[victim.key.clone()]);
        let Database { store, key_stats, .. } = &mut self.databases[db];
        if let Some(slot) = store.entry(&Key::new(key)).into_occupied()
            && (slot.get().clock(), slot.get().expire_ms()) == (victim.clock, victim.expire_ms)
        {
            if !self.barrier.locks.is_pinned(db, key) {
                self.barrier.counters.evicted_keys += 1;
                self.barrier.dispose_entry(db, key_stats, slot.remove(), Event::EVICTED);
            } else if victim.had_key_holder || !self.barrier.locks.has_key_holder(db, key) {
                // A key that a command has named since its selection is dropped, as after any access.
                self.eviction_pool.victims.push(victim);
                return EvictionStep::Locked(
                    Lock::on_key(db, key, LockMode::Exclusive).into_owned(),
                );
            }
        }
        EvictionStep::Progress
    }

    /// Discards the selected keys, which a configuration change may have made invalid.
    pub(crate) fn clear_eviction_pool(&mut self) {
        self.eviction_pool.victims.clear();
    }

    fn populate_eviction_pool(
        &mut self,
        policy: EvictionPolicy,
        samples: usize,
        rng: &mut fastrand::Rng,
    ) -> EvictionStep {
        let total: usize =
            self.databases.iter().map(|database| database.evictable_count(policy)).sum();
        if total == 0 {
            return EvictionStep::NoVictim;
        }
        let EvictionPool { victims, keys, cursors } = &mut self.eviction_pool;
        cursors.resize(self.databases.len(), 0);
        let is_random =
            matches!(policy, EvictionPolicy::AllkeysRandom | EvictionPolicy::VolatileRandom);
        let samples_per_victim = if is_random { 4 } else { 2 * samples };
        let mut candidates = Vec::with_capacity(VICTIMS_PER_BATCH * samples_per_victim + 32);
        for (db, database) in self.databases.iter_mut().enumerate() {
            let evictable_count = database.evictable_count(policy);
            if evictable_count == 0 {
                continue;
            }
            let sample_count = (VICTIMS_PER_BATCH * samples_per_victim * evictable_count)
                .div_ceil(total)
                .min(evictable_count);
            let request = SampleRequest {
                sample_count,
                evictable_count,
                includes_next_to_expire: policy == EvictionPolicy::VolatileTtl,
            };
            database
                .store
                .sample(request, &mut cursors[db], rng, |entry| candidates.push((0, db, entry)));
        }
        // The first read of the entries. The loop is short so that their cache misses overlap.
        for (score, _, entry) in &mut candidates {
            *score = entry.clock().into();
        }
        let locks = &self.barrier.locks;
        candidates.retain_mut(|(score, db, entry)| {
            *score = compute_score(policy, &self.barrier.access_clock, *score as u32, *entry, rng);
            // The lowest bit makes a locked key lose a tie, and a random policy has only ties. A
            // pattern lock has no such effect, since it would divert all evictions to other keys.
            if locks.is_empty() || !locks.has_key_holder(*db, entry.key()) {
                *score = *score << 1 | 1;
            } else {
                *score = if is_random { 0 } else { *score << 1 };
            }
            !policy.is_volatile() || entry.expire_ms().is_some()
        });
        let count = (candidates.len() / samples_per_victim).max(1).min(candidates.len());
        if count > 0 {
            let first = candidates.len() - count;
            candidates.select_nth_unstable_by_key(first, |&(score, ..)| score);
            candidates[first..].sort_unstable_by_key(|&(score, ..)| score);
        }
        keys.clear();
        keys.shrink_to(4096);
        victims.extend(candidates[candidates.len() - count..].iter().map(|&(score, db, entry)| {
            // The next value stored is likely to reuse this block.
            if let Some(value) = entry.as_dyn_value() {
                value.prefetch(None, 0);
            }
            keys.extend_from_slice(entry.key());
            let key = keys.len() - entry.key().len()..keys.len();
            Victim {
                db,
                key,
                clock: entry.clock(),
                expire_ms: entry.expire_ms(),
                had_key_holder: score & 1 == 0,
            }
        }));
        EvictionStep::Progress
    }

    /// Sets low-memory mode on each table that cannot double within `available_bytes`. Its load
    /// factor rises instead, so that a resize never causes mass eviction.
    pub(crate) fn limit_table_growth(&mut self, available_bytes: usize) {
        for database in &mut self.databases {
            database.store.limit_growth(available_bytes);
        }
    }

    /// Bytes of tables that are counted as used but, in the middle of a rehash, are not resident.
    pub(crate) fn non_resident_bytes(&self) -> usize {
        self.databases.iter().map(|database| database.store.non_resident_bytes()).sum()
    }
}
