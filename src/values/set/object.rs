//! The `DynValue` implementation for sets.

use super::{Set, rdb};
use crate::os::prefetch_bytes;
use crate::rdb::Slice;
use crate::structures::dict::Key;
use crate::text::IntOrBytes;
use crate::values::{DynValue, ObjectType, StoredValue, records};

impl StoredValue for Set {
    const TYPE: ObjectType = ObjectType::Set;
}

impl DynValue for Set {
    #[inline]
    fn len(&self) -> usize {
        self.len()
    }

    fn encoding(&self) -> &'static str {
        match self {
            Self::Intset(_) => "intset",
            Self::Listpack(_) => "listpack",
            Self::HashTable(_) => "hashtable",
        }
    }

    fn memory_usage(&self, _: usize) -> usize {
        match self {
            Self::Intset(integers) => integers.memory_usage(),
            Self::Listpack(list) => list.memory_usage(),
            Self::HashTable(table) => records::memory_usage(table),
        }
    }

    fn as_single_block(&self) -> Option<&[u8]> {
        let Self::Listpack(list) = self else { return None };
        Some(list.as_bytes())
    }

    #[inline]
    fn prefetch(&self, member: Option<&Key>, depth: usize) -> bool {
        prefetch_bytes(match self {
            Self::Intset(integers) => integers.as_bytes(),
            Self::Listpack(list) => list.as_bytes(),
            Self::HashTable(table) => return table.prefetch_stage(member, depth),
        });
        false
    }

    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool {
        rdb::save(self, slice)
    }

    fn digest(&self, _: i64, visit: &mut dyn FnMut(&[IntOrBytes<'_>])) {
        self.iter().for_each(|member| visit(&[member]));
    }

    fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        if let Self::HashTable(table) = self { table.free_incrementally(budget) } else { true }
    }

    fn defrag_step(&mut self, cursor: u64) -> u64 {
        match self {
            Self::Intset(integers) => integers.defrag_step(),
            Self::Listpack(list) => list.defrag_step(),
            Self::HashTable(table) => return records::defrag_step(table, cursor),
        }
        0
    }
}
