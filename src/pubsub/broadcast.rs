//! Tracking by prefix (BCAST): reads are not recorded, and every change under a prefix is reported.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::client::ClientId;

/// The changed keys, each with its writer if only one client changed it.
pub(crate) type ChangedKeys = BTreeMap<Box<[u8]>, Option<ClientId>>;

#[derive(Default)]
pub(crate) struct PrefixTable {
    subscribers: BTreeMap<Box<[u8]>, BTreeSet<ClientId>>,
    /// By prefix. A pipeline's changes accumulate here, and are sent as one message.
    pending: BTreeMap<Box<[u8]>, ChangedKeys>,
}

impl PrefixTable {
    pub fn count(&self) -> usize {
        self.subscribers.len()
    }

    pub(crate) fn add_subscriber(&mut self, prefix: &[u8], id: ClientId) {
        self.subscribers.entry(prefix.into()).or_default().insert(id);
    }

    pub(crate) fn remove_subscriber(&mut self, prefix: &[u8], id: ClientId) {
        if self.subscribers.get_mut(prefix).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            self.subscribers.remove(prefix);
        }
    }

    pub fn subscribers(&self, prefix: &[u8]) -> impl Iterator<Item = ClientId> {
        self.subscribers.get(prefix).into_iter().flatten().copied()
    }

    /// Records a change under each prefix of `key`, without testing every prefix: a key's prefixes
    /// sort before it, and none is longer than its common prefix with its nearest predecessor.
    pub fn record_change(&mut self, key: &[u8], writer: Option<ClientId>) {
        let mut end = Bound::Included(key);
        while let Some((prefix, _)) =
            self.subscribers.range::<[u8], _>((Bound::Unbounded, end)).next_back()
        {
            let common_len =
                prefix.iter().zip(key).take_while(|(left, right)| left == right).count();
            if common_len < prefix.len() {
                end = Bound::Included(&key[..common_len]);
                continue;
            }
            end = Bound::Excluded(&key[..common_len]);
            let changed = self.pending.entry(prefix.clone()).or_default();
            let earlier = changed.entry(key.into()).or_insert(writer);
            if *earlier != writer {
                *earlier = None;
            }
        }
    }

    #[inline]
    pub(crate) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub(crate) fn take_pending(&mut self) -> BTreeMap<Box<[u8]>, ChangedKeys> {
        std::mem::take(&mut self.pending)
    }
}
