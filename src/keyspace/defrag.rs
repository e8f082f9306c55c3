//! Active defragmentation.
//!
//! Deleting nine keys in ten leaves every page a tenth full, and none that can be released. So when
//! fragmentation is high, a cursor scans the keyspace and moves blocks to fuller pages.

use super::{EntryRef, Keyspace};
use crate::structures::arena;
use crate::structures::dict::{Item, Key};

/// Less fragmentation than this does not start a scan.
const MIN_FRAGMENTED_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct DefragState {
    /// The database being scanned, and the cursor in it.
    scan: Option<(usize, u64)>,
    /// Values too large for one step: their database, key and cursor.
    large_values: Vec<(usize, Vec<u8>, u64)>,
    /// The estimated fragmentation that another scan would not remove.
    residual_bytes: usize,
}

impl Keyspace {
    pub(crate) fn is_defragging(&self) -> bool {
        self.defrag.scan.is_some() || !self.defrag.large_values.is_empty()
    }

    /// Forgets the estimate of unremovable fragmentation, which a pass of compression inflates.
    pub(crate) fn reset_residual_fragmentation(&mut self) {
        self.defrag.residual_bytes = 0;
    }

    /// Starts a scan if the removable fragmentation exceeds `threshold_bytes`.
    pub(crate) fn start_defrag_if_fragmented(&mut self, threshold_bytes: usize) {
        let fragmented_bytes = arena::get_fragmentation().fragmented_bytes;
        self.defrag.residual_bytes = self.defrag.residual_bytes.min(fragmented_bytes);
        if !self.is_defragging()
            && fragmented_bytes - self.defrag.residual_bytes
                > MIN_FRAGMENTED_BYTES.max(threshold_bytes)
        {
            self.defrag.scan = Some((0, 0));
        }
    }

    /// Starts a scan if the sparse pages of small size classes hold more than `threshold_bytes`.
    /// No scan may be running.
    pub(crate) fn start_defrag_of_sparse_pages(&mut self, threshold_bytes: usize) {
        if arena::evacuate_sparse_pages() > threshold_bytes {
            self.defrag.scan = Some((0, 0));
        } else {
            arena::finish_defrag();
        }
    }

    /// Moves a few dozen blocks. Returns whether more remain.
    pub fn defrag_step(&mut self) -> bool {
        // Defragmentation may resize a value's table, which would make the snapshot's scan of it
        // repeat members. So it skips the values that the snapshot may be in the middle of.
        let snapshot = &self.barrier.snapshot;
        let locks = &self.barrier.locks;
        let may_move = |db, entry: EntryRef<'_>| {
            !snapshot.is_queued(entry) && !locks.is_pinned(db, entry.key())
        };
        let DefragState { scan, large_values, .. } = &mut self.defrag;
        if let Some((db, key, cursor)) = large_values.last_mut() {
            let slot = self.databases[*db].store.entry(&Key::new(key)).into_occupied();
            let next = slot.filter(|slot| may_move(*db, slot.get())).and_then(|mut slot| {
                slot.update(|entry| Some(entry.as_dyn_value_mut()?.defrag_step(*cursor)))
            });
            *cursor = next.unwrap_or(0);
            large_values.pop_if(|(_, _, cursor)| *cursor == 0);
        } else if let Some((db, cursor)) = *scan {
            let next = self.databases[db].store.defrag_step_with(cursor, |entry| {
                if !may_move(db, entry.view()) {
                    return;
                }
                entry.defrag_step();
                if let Some(cursor @ 1..) =
                    entry.as_dyn_value_mut().map(|value| value.defrag_step(0))
                {
                    large_values.push((db, entry.view().key().to_vec(), cursor));
                }
            });
            let next_db = if next == 0 { db + 1 } else { db };
            *scan = (next_db < self.databases.len()).then_some((next_db, next));
        } else {
            return false;
        }
        if !self.is_defragging() {
            arena::finish_defrag();
            // The remaining fragmentation may be new or unremovable. Each scan moves the estimate a
            // quarter of the way towards it.
            let fragmented_bytes = arena::get_fragmentation().fragmented_bytes;
            self.defrag.residual_bytes +=
                fragmented_bytes.saturating_sub(self.defrag.residual_bytes) / 4;
        }
        self.is_defragging()
    }
}
