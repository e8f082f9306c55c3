//! Hash slots: the units in which a cluster divides its keys among its nodes.

use crc::{CRC_16_XMODEM, Crc, Table};

use crate::structures::dict::Key;

pub type Slot = u16;

pub const SLOT_COUNT: usize = 16384;

static CRC16: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);

/// The text between the first `{` and the next `}`, unless that is empty.
#[inline]
fn find_hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[memchr::memchr(b'{', key)? + 1..];
    let tag = &rest[..memchr::memchr(b'}', rest)?];
    if tag.is_empty() { None } else { Some(tag) }
}

/// The slot of a key: the CRC16 of its hash tag, or else of the whole key.
pub fn compute_slot(key: &[u8]) -> Slot {
    CRC16.checksum(find_hash_tag(key).unwrap_or(key)) % SLOT_COUNT as Slot
}

/// [`compute_slot`], cached in `key`: prefetching, routing and the lookup all need it.
#[inline(always)]
pub fn get_key_slot(key: &Key) -> Slot {
    key.get_or_compute_partition(compute_slot)
}

/// The slot of every key that starts with `prefix`, if that has a hash tag.
pub fn find_prefix_slot(prefix: &[u8]) -> Option<Slot> {
    find_hash_tag(prefix).map(|_| compute_slot(prefix))
}

/// The slot of every key that matches the glob `pattern`, if they all have the same.
pub fn find_pattern_slot(pattern: &[u8]) -> Option<Slot> {
    match pattern.iter().position(|byte| b"*?[\\".contains(byte)) {
        Some(wildcard_index) => find_prefix_slot(&pattern[..wildcard_index]),
        None => Some(compute_slot(pattern)),
    }
}
