//! A consumer group's position and lag, counted in entries.
//!
//! Ids do not determine how many entries lie between them, so a group counts the entries that it
//! reads. A deletion ahead of the group invalidates the count until the group reaches an entry
//! whose ordinal is known: the first or the last.

use super::{EntryList, StreamId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupProgress {
    /// The greatest id delivered.
    pub last_id: StreamId,
    /// How many of all the entries ever added the group has passed, if that is known.
    pub entries_read: Option<i64>,
}

/// The ids and counters of a stream that lag tracking needs, looked up once for a whole read.
#[derive(Clone, Copy)]
pub struct StreamBounds {
    first_id: StreamId,
    last_id: StreamId,
    max_deleted_id: StreamId,
    len: i64,
    entries_added: i64,
}

impl EntryList {
    #[inline]
    pub(crate) fn get_bounds(&self) -> StreamBounds {
        StreamBounds {
            first_id: self.first_id(),
            last_id: self.last_id,
            max_deleted_id: self.max_deleted_id,
            len: self.len as i64,
            entries_added: self.entries_added as i64,
        }
    }
}

impl StreamBounds {
    /// How many entries were ever added up to and including `id`, if that can be determined.
    pub(crate) fn count_entries_up_to(&self, id: StreamId) -> Option<i64> {
        let removed_count = self.entries_added.wrapping_sub(self.len);
        if self.entries_added == 0 || (self.len == 0 && id <= self.last_id) {
            Some(self.entries_added)
        } else if id != StreamId::MIN && id < self.max_deleted_id {
            None
        } else if id >= self.last_id {
            (id == self.last_id).then_some(self.entries_added)
        } else if id <= self.first_id && self.has_no_tombstones() {
            Some(removed_count.wrapping_add((id == self.first_id).into()))
        } else {
            None
        }
    }

    /// Whether nothing has been deleted after the first entry.
    fn has_no_tombstones(&self) -> bool {
        self.max_deleted_id < self.first_id
    }

    fn has_tombstones_from(&self, id: StreamId) -> bool {
        self.max_deleted_id != StreamId::MIN && id <= self.max_deleted_id
    }
}

impl GroupProgress {
    /// Advances to `id`, the next entry.
    #[inline]
    pub fn advance(&mut self, id: StreamId, bounds: &StreamBounds) {
        self.entries_read = match self.entries_read {
            Some(read)
                if read < bounds.entries_added
                    && self.last_id >= bounds.first_id
                    && !bounds.has_tombstones_from(self.last_id) =>
            {
                Some(read + 1)
            }
            _ => bounds.count_entries_up_to(id),
        };
        self.last_id = id;
    }

    /// Recomputes a count that exceeds `entries_added`, as it can after XSETID has lowered that.
    pub(crate) fn correct_entries_read(&mut self, bounds: &StreamBounds) {
        if self.entries_read.is_some_and(|read| read > bounds.entries_added) {
            self.entries_read = bounds.count_entries_up_to(self.last_id);
        }
    }

    /// How many entries remain to be delivered, if that is known.
    pub fn lag(&self, bounds: &StreamBounds) -> Option<i64> {
        if bounds.entries_added == 0 || bounds.len == 0 {
            return Some(0);
        }
        if self.last_id < bounds.first_id && bounds.has_no_tombstones() {
            return Some(bounds.len);
        }
        // A file from Redis may hold a count that exceeds `entries_added`.
        let counted = self.entries_read.filter(|&read| {
            read <= bounds.entries_added && !bounds.has_tombstones_from(self.last_id)
        });
        let read = counted.or_else(|| bounds.count_entries_up_to(self.last_id))?;
        Some(bounds.entries_added.wrapping_sub(read))
    }
}
