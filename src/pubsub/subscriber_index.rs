//! A map from names (channels, patterns or tracked keys) to their subscribers.
//!
//! ```text
//!   dict ──> [ name │ id id id ... ]      one block per name, the ids in order
//! ```
//!
//! Finding a name's subscribers is one lookup, and their ids are contiguous in memory. The cost is
//! that adding or removing one copies the ids, so a large set is converted to a B-tree, whose index
//! the name's block holds. There can be millions of names, so the map is the keyspace's dict type,
//! which is resized and freed incrementally.

use std::collections::BTreeSet;

use slab::Slab;

use crate::client::ClientId;
use crate::structures::dict::{BucketSlot, Dict, Key, Record};

/// The most ids that are stored in a name's own block.
const MAX_INLINE_IDS: usize = 256;

type Trees = Slab<BTreeSet<ClientId>>;

/// The subscribers of one name, in id order. They are all inline or all in the tree.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subscribers<'a> {
    inline: &'a [[u8; ClientId::SIZE]],
    tree: Option<&'a BTreeSet<ClientId>>,
}

/// The index in [`Trees`] that a record's `value` holds. No list of ids has that length.
#[inline]
fn parse_tree_index(value: &[u8]) -> Option<usize> {
    value.try_into().ok().map(usize::from_ne_bytes)
}

impl<'a> Subscribers<'a> {
    #[inline]
    fn new(value: &'a [u8], trees: &'a Trees) -> Self {
        Self {
            inline: value.as_chunks().0,
            tree: parse_tree_index(value).map(|index| &trees[index]),
        }
    }

    pub fn count(self) -> usize {
        self.tree.map_or(self.inline.len(), BTreeSet::len)
    }

    #[inline]
    pub fn ids(self) -> impl Iterator<Item = ClientId> {
        let inline = self.inline.iter().copied().map(ClientId::from_bytes);
        inline.chain(self.tree.into_iter().flatten().copied())
    }

    fn search_inline(self, id: ClientId) -> Result<usize, usize> {
        self.inline.binary_search_by_key(&id, |&bytes| ClientId::from_bytes(bytes))
    }
}

#[derive(Default)]
pub(crate) struct SubscriberIndex {
    names: Dict<Record>,
    trees: Trees,
    subscription_count: usize,
}

impl SubscriberIndex {
    /// The number of names with a subscriber.
    pub fn len(&self) -> usize {
        self.names.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The total number of subscribers over all names.
    pub(crate) fn subscription_count(&self) -> usize {
        self.subscription_count
    }

    #[inline]
    pub(crate) fn get_subscribers(&self, name: &Key) -> Subscribers<'_> {
        self.names
            .get(name)
            .map(|record| Subscribers::new(record.value(), &self.trees))
            .unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Subscribers<'_>)> {
        self.names
            .iter()
            .map(|record| (record.key(), Subscribers::new(record.value(), &self.trees)))
    }

    pub(crate) fn random_name(&self, rng: &mut fastrand::Rng) -> Option<&[u8]> {
        self.names.random(rng).map(|record| record.key())
    }

    /// Adds `id` to the subscribers of `name`. Returns whether it is new.
    pub(crate) fn add_subscriber(&mut self, name: &Key, id: ClientId) -> bool {
        let mut slot = match self.names.entry(name) {
            BucketSlot::Occupied(slot) => slot,
            BucketSlot::Vacant(slot) => {
                slot.insert(Record::new(name, &id.to_bytes()));
                self.subscription_count += 1;
                return true;
            }
        };
        if let Some(index) = parse_tree_index(slot.get().value()) {
            let is_new = self.trees[index].insert(id);
            self.subscription_count += usize::from(is_new);
            return is_new;
        }
        let subscribers = Subscribers::new(slot.get().value(), &self.trees);
        let Err(index) = subscribers.search_inline(id) else { return false };
        if subscribers.count() < MAX_INLINE_IDS {
            let ids =
                [&subscribers.inline[..index], &[id.to_bytes()], &subscribers.inline[index..]]
                    .concat();
            slot.update(|record| record.set_value(ids.as_flattened()));
        } else {
            let tree = subscribers.ids().chain([id]).collect();
            let tree_index = self.trees.insert(tree);
            slot.update(|record| record.set_value(&tree_index.to_ne_bytes()));
        }
        self.subscription_count += 1;
        true
    }

    pub(crate) fn remove_subscriber(&mut self, name: &Key, id: ClientId) {
        let Some(mut slot) = self.names.entry(name).into_occupied() else { return };
        if let Some(index) = parse_tree_index(slot.get().value()) {
            self.subscription_count -= usize::from(self.trees[index].remove(&id));
            if !self.trees[index].is_empty() {
                return;
            }
            self.trees.remove(index);
        } else {
            let subscribers = Subscribers::new(slot.get().value(), &self.trees);
            let Ok(index) = subscribers.search_inline(id) else { return };
            let ids = [&subscribers.inline[..index], &subscribers.inline[index + 1..]].concat();
            self.subscription_count -= 1;
            if !ids.is_empty() {
                return slot.update(|record| record.set_value(ids.as_flattened()));
            }
        }
        slot.remove();
        self.names.shrink_if_sparse();
    }

    /// Removes `name`, after calling `on_subscriber` for each of its subscribers.
    pub(crate) fn remove_name(&mut self, name: &Key, on_subscriber: impl FnMut(ClientId)) {
        let Some(slot) = self.names.entry(name).into_occupied() else { return };
        let subscribers = Subscribers::new(slot.get().value(), &self.trees);
        self.subscription_count -= subscribers.count();
        subscribers.ids().for_each(on_subscriber);
        if let Some(index) = parse_tree_index(slot.get().value()) {
            self.trees.remove(index);
        }
        slot.remove();
    }

    /// One step of a scan that removes the clients for which `is_closed` holds. It starts at cursor
    /// 0, and is over when it returns 0.
    pub(crate) fn remove_closed(
        &mut self,
        cursor: u64,
        is_closed: impl Fn(ClientId) -> bool,
    ) -> u64 {
        let mut stale = Vec::new();
        let next_cursor = self.names.scan(cursor, |record| {
            let ids = Subscribers::new(record.value(), &self.trees).ids();
            let closed_ids: Vec<ClientId> = ids.filter(|&id| is_closed(id)).collect();
            if !closed_ids.is_empty() {
                stale.push((record.key().to_vec(), closed_ids));
            }
        });
        for (name, closed_ids) in stale {
            let name = Key::new(&name);
            for id in closed_ids {
                self.remove_subscriber(&name, id);
            }
        }
        next_cursor
    }

    /// Frees part of a discarded index. Returns whether it is completely freed.
    pub(crate) fn free_incrementally(&mut self) -> bool {
        self.names.free_incrementally(&mut 256)
    }
}
