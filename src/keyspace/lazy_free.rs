//! Lazy free: values that were removed from the keyspace and are too large to free in one step.

use std::collections::VecDeque;

use super::{Entry, KeyStore};
use crate::os::budget::FreeStep;

/// The number of blocks that a command frees synchronously, which takes a few microseconds.
const LAZY_FREE_THRESHOLD: usize = 128;

#[derive(Default)]
pub struct LazyFreeQueue {
    entries: VecDeque<Entry>,
    stores: Vec<KeyStore>,
    /// Those of incremental commands.
    pub(super) temporaries: Vec<FreeStep>,
    /// The number of values that were freed incrementally.
    pub(crate) freed_count: u64,
}

fn free_incrementally(entry: &mut Entry, budget: &mut usize) -> bool {
    entry.as_dyn_value_mut().is_none_or(|value| value.free_incrementally(budget))
}

impl LazyFreeQueue {
    #[inline]
    pub(crate) fn free_entry(&mut self, mut entry: Entry) {
        if !free_incrementally(&mut entry, &mut { LAZY_FREE_THRESHOLD }) {
            self.entries.push_back(entry);
        }
    }

    pub(crate) fn free_store(&mut self, store: KeyStore) {
        self.stores.push(store);
        self.free_step(LAZY_FREE_THRESHOLD);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.stores.is_empty() && self.temporaries.is_empty()
    }

    /// Values waiting to be freed.
    pub fn pending_count(&self) -> usize {
        self.entries.len() + self.stores.iter().map(KeyStore::len).sum::<usize>()
    }

    /// Frees about `budget` blocks. Returns whether more remain.
    pub(crate) fn free_step(&mut self, mut budget: usize) -> bool {
        while budget > 0 {
            if let Some(entry) = self.entries.front_mut() {
                if free_incrementally(entry, &mut budget) {
                    self.entries.pop_front();
                    self.freed_count += 1;
                }
                budget = budget.saturating_sub(1);
            } else if let Some(store) = self.stores.last_mut() {
                // Freeing the values uses the same budget, so drain only a few keys at a time.
                let len_before = store.len();
                let is_drained = store.drain(&mut 16, |mut entry| {
                    if !free_incrementally(&mut entry, &mut budget) {
                        self.entries.push_back(entry);
                    }
                });
                budget = budget.saturating_sub(16.max(len_before - store.len()));
                if is_drained {
                    self.stores.pop();
                }
            } else if let Some(free_step) = self.temporaries.last_mut() {
                if free_step(&mut budget) {
                    self.temporaries.pop();
                }
                budget = budget.saturating_sub(1);
            } else {
                break;
            }
        }
        !self.is_empty()
    }
}
