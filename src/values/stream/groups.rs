//! A stream's consumer groups, and their effect on deleting an entry.

use std::collections::BTreeMap;

use super::{DeleteStrategy, Group, StreamBounds, StreamId};

/// In order of name. The groups are boxed because a B-tree node allocates eleven values.
#[derive(Clone, Default)]
pub struct Groups(BTreeMap<Box<[u8]>, Box<Group>>);

impl Groups {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &[u8]) -> Option<&Group> {
        self.0.get(name).map(Box::as_ref)
    }

    #[inline]
    pub fn get_mut(&mut self, name: &[u8]) -> Option<&mut Group> {
        self.0.get_mut(name).map(Box::as_mut)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Group)> {
        self.0.iter().map(|(name, group)| (&**name, &**group))
    }

    /// Called after XSETID, which may have lowered `entries_added` below a group's count.
    pub(crate) fn correct_entries_read(&mut self, extent: &StreamBounds) {
        for group in self.0.values_mut() {
            group.progress.correct_entries_read(extent);
        }
    }

    /// Adds `group` unless `name` exists, and returns whether it did.
    pub fn add(&mut self, name: &[u8], group: Group) -> bool {
        !self.0.contains_key(name) && self.0.insert(name.into(), Box::new(group)).is_none()
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<Group> {
        self.0.remove(name).map(|group| *group)
    }

    pub(super) fn is_undelivered(&self, id: StreamId) -> bool {
        self.0.values().any(|group| group.progress.last_id < id)
    }

    pub(crate) fn is_pending(&self, id: StreamId) -> bool {
        self.0.values().any(|group| group.get_delivery(id).is_some())
    }

    /// Prepares for the deletion of `id`, and returns whether it is allowed.
    #[inline]
    pub(crate) fn prepare_delete(&mut self, id: StreamId, strategy: DeleteStrategy) -> bool {
        match strategy {
            DeleteStrategy::KeepRef => true,
            DeleteStrategy::Acked => !self.is_undelivered(id) && !self.is_pending(id),
            DeleteStrategy::DelRef => {
                for group in self.0.values_mut() {
                    group.acknowledge(id);
                }
                true
            }
        }
    }

    pub(super) fn memory_usage(&self) -> usize {
        let fixed = size_of::<(Box<[u8]>, Box<Group>)>() + size_of::<Group>();
        self.iter().map(|(name, group)| fixed + name.len() + group.memory_usage()).sum()
    }

    pub(super) fn free_incrementally(&mut self, budget: &mut usize) {
        while let Some(mut last) = self.0.last_entry() {
            last.get_mut().free_incrementally(budget);
            let Some(rest) = budget.checked_sub(1) else { return };
            *budget = rest;
            last.remove();
        }
    }
}
