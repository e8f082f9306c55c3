//! The names of one database's big keys, by size class.
//!
//! A class is a type and a power of two of the length, so a key is touched here only when its
//! length crosses one. Each class counts all its keys and stores a bounded number of names.

use std::collections::{BTreeMap, BTreeSet};

use crate::values::ObjectType;

/// The least length of a big key. Both are powers of two.
const MIN_STRING_BYTES: usize = 64 << 10;
const MIN_ELEMENT_COUNT: usize = 1024;

const MAX_NAMES_PER_CLASS: usize = 1024;
const MAX_NAME_BYTES_PER_CLASS: usize = 256 << 10;

/// Classes are ordered by `rank`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SizeClass {
    /// How many times the length has doubled since the type's minimum.
    rank: u8,
    type_index: u8,
}

impl SizeClass {
    /// `size_bin` is the bit width of a length. Returns `None` unless that is a big key's.
    #[inline(always)]
    pub fn new(value_type: ObjectType, size_bin: u8) -> Option<Self> {
        let min_len = match value_type {
            ObjectType::String => MIN_STRING_BYTES,
            _ => MIN_ELEMENT_COUNT,
        };
        let rank = size_bin.checked_sub(min_len.bit_width() as u8)?;
        Some(Self { rank, type_index: value_type as u8 })
    }
}

#[derive(Default)]
pub(super) struct ClassKeys {
    /// Includes the keys for which `names` had no capacity.
    key_count: usize,
    pub names: BTreeSet<Box<[u8]>>,
    name_bytes: usize,
}

impl ClassKeys {
    pub fn is_complete(&self) -> bool {
        self.names.len() == self.key_count
    }

    fn has_capacity(&self) -> bool {
        self.names.len() < MAX_NAMES_PER_CLASS && self.name_bytes < MAX_NAME_BYTES_PER_CLASS
    }

    fn insert_name(&mut self, key: &[u8]) {
        if self.has_capacity()
            && key.len() <= MAX_NAME_BYTES_PER_CLASS
            && self.names.insert(key.into())
        {
            self.name_bytes += key.len();
        }
    }
}

#[derive(Default)]
pub(super) struct BigKeyIndex {
    pub classes: BTreeMap<SizeClass, ClassKeys>,
    /// The cursor of a background scan for keys whose class was full when they entered it.
    pub refill_cursor: Option<u64>,
}

impl BigKeyIndex {
    /// Records a change of `key`'s class. `None` stands for a small or missing key.
    #[inline(always)]
    pub fn move_key(&mut self, key: &[u8], from: Option<SizeClass>, to: Option<SizeClass>) {
        if from == to {
            return;
        }
        if let Some(class) = from {
            self.remove_key(class, key);
        }
        if let Some(class) = to {
            self.add_key(class, key);
        }
    }

    #[cold]
    fn add_key(&mut self, class: SizeClass, key: &[u8]) {
        let keys = self.classes.entry(class).or_default();
        keys.key_count += 1;
        keys.insert_name(key);
    }

    #[cold]
    fn remove_key(&mut self, class: SizeClass, key: &[u8]) {
        let Some(keys) = self.classes.get_mut(&class) else { return };
        keys.key_count -= 1;
        if keys.key_count == 0 {
            self.classes.remove(&class);
        } else if keys.names.remove(key) {
            keys.name_bytes -= key.len();
        }
    }

    /// Whether a class lacks names for which it now has capacity.
    pub fn needs_refill(&self) -> bool {
        self.classes.values().any(|keys| !keys.is_complete() && keys.has_capacity())
    }

    /// Stores the name of a key that is already counted.
    pub fn refill_name(&mut self, class: SizeClass, key: &[u8]) {
        if let Some(keys) = self.classes.get_mut(&class) {
            keys.insert_name(key);
        }
    }
}
