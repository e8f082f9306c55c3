//! The accesses to cold values that the compressor acts on after the command.

use std::collections::VecDeque;

use super::entry::{Entry, clear_slot_marks};
use crate::structures::dict::Occupied;

const MAX_HOT_KEYS: usize = 64;
const MAX_EDITED_KEYS: usize = 1024;

/// Each key is stored with the number of its database.
#[derive(Default)]
pub(super) struct ColdAccesses {
    /// Compressed values that have been read often enough to become plain.
    pub hot_keys: Vec<(usize, Vec<u8>)>,
    /// The latest values that a write has made plain, oldest first. They are compressed again
    /// before any key is evicted.
    pub edited_keys: VecDeque<(usize, Vec<u8>)>,
    pub has_memory_limit: bool,
    /// Whether a value may have become hot since the scan last started.
    pub has_read: bool,
}

impl ColdAccesses {
    /// Records a read of an entry that is compressed or unreferenced.
    #[inline(never)]
    pub(super) fn record_read(&mut self, db: usize, slot: &mut Occupied<'_, Entry>) {
        let entry = slot.get();
        if let Some(value) = entry.as_compressed() {
            if value.block().count_read() && self.hot_keys.len() < MAX_HOT_KEYS {
                self.hot_keys.push((db, entry.key().to_vec()));
            }
            return;
        }
        // A read may leave a plain copy of a node, which the scan has to drop later.
        let has_nodes =
            entry.as_dyn_value().is_some_and(|value| value.count_compressible_nodes() > 0);
        clear_slot_marks(slot, has_nodes);
        self.has_read = true;
    }

    pub(super) fn record_edit(&mut self, db: usize, key: &[u8]) {
        if self.has_memory_limit {
            if self.edited_keys.len() == MAX_EDITED_KEYS {
                self.edited_keys.pop_front();
            }
            self.edited_keys.push_back((db, key.to_vec()));
        }
    }
}
