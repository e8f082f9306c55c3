//! Cursors over a [`SlotStore`]: partitions in the order of their slots, and each with a dict's cursor.
//!
//! A dict's cursor depends only on hashes, so after a split it is valid in both halves. The scan
//! continues in the lower one, and starts the upper one anew.

use std::ops::Range;

use super::SlotStore;
use crate::keyspace::slot::{SLOT_COUNT, Slot, compute_slot};
use crate::keyspace::{Entry, EntryRef};
use crate::structures::dict::{Dict, hash};

const SLOT_BITS: u32 = SLOT_COUNT.ilog2();

/// `[dict cursor: 36][slot count - 1: 14][first slot: 14]`
struct Cursor {
    /// The slots that have been scanned up to `dict_cursor`.
    slots: Range<Slot>,
    dict_cursor: u64,
}

impl Cursor {
    fn decode(cursor: u64) -> Self {
        let get_field = |shift: u32| ((cursor >> shift) % SLOT_COUNT as u64) as Slot;
        let slots = get_field(0)..get_field(0) + get_field(SLOT_BITS) + 1;
        Self { slots, dict_cursor: cursor >> (2 * SLOT_BITS) }
    }

    fn encode(&self) -> u64 {
        let slot_fields = (self.slots.len() as u64 - 1) << SLOT_BITS | u64::from(self.slots.start);
        self.dict_cursor << (2 * SLOT_BITS) | slot_fields
    }
}

/// The position of `key` in the order of [`SlotStore::scan_in_order`].
pub(in crate::keyspace) fn get_listing_position(key: &[u8]) -> u64 {
    u64::from(compute_slot(key)) << (u64::BITS - SLOT_BITS) | hash(key).reverse_bits() >> SLOT_BITS
}

impl SlotStore {
    /// Returns the index of the partition that `cursor` is in, and the cursor in its dict.
    fn locate_cursor(&self, cursor: u64) -> (usize, u64) {
        let Cursor { slots, dict_cursor } = Cursor::decode(cursor);
        let index = self.get_partition_index(slots.start);
        // After a reload, the partition may have slots that the cursor has not covered.
        let is_covered = self.partitions[index].slots.end <= slots.end;
        (index, if is_covered { dict_cursor } else { 0 })
    }

    /// The cursor that follows a step in partition `index`, which returned `dict_cursor`.
    fn get_next_cursor(&self, index: usize, dict_cursor: u64) -> u64 {
        let slots = self.partitions[index].slots.clone();
        if dict_cursor == 0 {
            return u64::from(slots.end) % SLOT_COUNT as u64;
        }
        Cursor { slots, dict_cursor }.encode()
    }

    /// [`Dict::scan`]. A split can cause duplicates too.
    pub fn scan<'a>(&'a self, cursor: u64, visit: impl FnMut(EntryRef<'a>)) -> u64 {
        let (index, dict_cursor) = self.locate_cursor(cursor);
        self.get_next_cursor(index, self.partitions[index].dict.scan(dict_cursor, visit))
    }

    /// [`Self::scan`] with any `step`, which takes a dict's cursor and returns the next.
    pub fn scan_with(
        &mut self,
        cursor: u64,
        step: impl FnOnce(&mut Dict<Entry>, u64) -> u64,
    ) -> u64 {
        self.update_totals();
        let (index, dict_cursor) = self.locate_cursor(cursor);
        let dict_cursor = self.change_dict(index, |dict| step(dict, dict_cursor));
        self.get_next_cursor(index, dict_cursor)
    }

    /// [`Self::scan`] of only the partition of `slot`.
    pub fn scan_partition<'a>(
        &'a self,
        slot: Slot,
        cursor: u64,
        visit: impl FnMut(EntryRef<'a>),
    ) -> u64 {
        let Cursor { slots, dict_cursor } = Cursor::decode(cursor);
        let dict_cursor = if slots.contains(&slot) { dict_cursor } else { 0 };
        match self.get_partition(slot).dict.scan(dict_cursor, visit) {
            0 => 0,
            dict_cursor => Cursor { slots: slot..slot + 1, dict_cursor }.encode(),
        }
    }

    /// A scan whose bit-reversed cursor is a position as in [`get_listing_position`]. It visits a
    /// shared partition in one step, so that no split can change the order. With `only_slot`, it
    /// skips the other partitions.
    pub fn scan_in_order<'a>(
        &'a self,
        cursor: u64,
        only_slot: Option<Slot>,
        mut visit: impl FnMut(EntryRef<'a>),
    ) -> u64 {
        let start = cursor.reverse_bits();
        let slot = only_slot.unwrap_or((start >> (u64::BITS - SLOT_BITS)) as Slot);
        let encode_slot = |slot: Slot| (u64::from(slot) << (u64::BITS - SLOT_BITS)).reverse_bits();
        let partition = self.get_partition(slot);
        if partition.is_shared() {
            partition.dict.iter().for_each(visit);
        } else {
            let dict_cursor = partition.dict.scan_once(cursor >> SLOT_BITS, &mut visit);
            if dict_cursor != 0 {
                return dict_cursor << SLOT_BITS | encode_slot(slot);
            }
        }
        if only_slot.is_some() { 0 } else { encode_slot(partition.slots.end) }
    }
}
