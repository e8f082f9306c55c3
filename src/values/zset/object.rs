//! The `DynValue` implementation for sorted sets.

use super::{Encoding, Zset, rdb};
use crate::os::{prefetch_bytes, prefetch_struct};
use crate::rdb::Slice;
use crate::structures::dict::Key;
use crate::structures::skiplist::Skiplist;
use crate::text::IntOrBytes;
use crate::values::{DynValue, ObjectType, StoredValue};

/// Each defrag step of a skiplist moves a bucket of records or one node.
const DEFRAG_STEPS: usize = 8;

impl DynValue for Zset {
    #[inline]
    fn len(&self) -> usize {
        self.len()
    }

    fn encoding(&self) -> &'static str {
        match &self.0 {
            Encoding::Listpack(_) => "listpack",
            Encoding::Skiplist(_) => "skiplist",
        }
    }

    fn memory_usage(&self, _: usize) -> usize {
        match &self.0 {
            Encoding::Listpack(packed) => packed.pairs.memory_usage(),
            Encoding::Skiplist(list) => size_of::<Skiplist>() + list.memory_usage(),
        }
    }

    fn as_single_block(&self) -> Option<&[u8]> {
        let Encoding::Listpack(packed) = &self.0 else { return None };
        Some(packed.pairs.as_bytes())
    }

    #[inline]
    fn prefetch(&self, member: Option<&Key>, depth: usize) -> bool {
        match &self.0 {
            Encoding::Listpack(packed) => prefetch_bytes(packed.pairs.as_bytes()),
            Encoding::Skiplist(list) if depth == 0 => prefetch_struct::<Skiplist>(list),
            Encoding::Skiplist(list) => return list.members().prefetch_stage(member, depth),
        }
        member.is_some() && matches!(self.0, Encoding::Skiplist(_))
    }

    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool {
        rdb::save(self, slice)
    }

    fn digest(&self, _: i64, visit: &mut dyn FnMut(&[IntOrBytes<'_>])) {
        for scored in self.iter() {
            // Adding 0 turns -0, which only some encodings keep, into 0.
            let score = (scored.score() + 0.0).to_le_bytes();
            visit(&[scored.member(), IntOrBytes::Bytes(&score)]);
        }
    }

    fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        match &mut self.0 {
            Encoding::Listpack(_) => true,
            Encoding::Skiplist(list) => list.free_incrementally(budget),
        }
    }

    fn defrag_step(&mut self, cursor: u64) -> u64 {
        match &mut self.0 {
            Encoding::Listpack(packed) => {
                packed.pairs.defrag_step();
                0
            }
            Encoding::Skiplist(list) => (0..DEFRAG_STEPS)
                .try_fold(cursor, |cursor, _| {
                    Some(list.defrag_step(cursor)).filter(|&next| next != 0)
                })
                .unwrap_or(0),
        }
    }
}

impl StoredValue for Zset {
    const TYPE: ObjectType = ObjectType::Zset;
}
