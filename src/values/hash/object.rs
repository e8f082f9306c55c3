//! The `DynValue` implementation for hashes.

use super::{Hash, rdb};
use crate::os::prefetch_bytes;
use crate::rdb::Slice;
use crate::structures::dict::Key;
use crate::text::{IntBuffer, IntOrBytes};
use crate::values::{DynValue, ObjectType, StoredValue, records};

impl StoredValue for Hash {
    const TYPE: ObjectType = ObjectType::Hash;
}

impl DynValue for Hash {
    #[inline]
    fn len(&self) -> usize {
        self.len()
    }

    fn encoding(&self) -> &'static str {
        match self {
            Self::Listpack(_) => "listpack",
            Self::ListpackEx(_) => "listpackex",
            Self::HashTable(_) => "hashtable",
        }
    }

    fn memory_usage(&self, _: usize) -> usize {
        match self {
            Self::Listpack(pairs) => pairs.list().memory_usage(),
            Self::ListpackEx(triples) => triples.list().memory_usage(),
            Self::HashTable(table) => records::memory_usage(&table.records),
        }
    }

    fn as_single_block(&self) -> Option<&[u8]> {
        let Self::Listpack(pairs) = self else { return None };
        Some(pairs.list().as_bytes())
    }

    #[inline]
    fn prefetch(&self, name: Option<&Key>, depth: usize) -> bool {
        prefetch_bytes(match self {
            Self::Listpack(pairs) => pairs.list().as_bytes(),
            Self::ListpackEx(triples) => triples.list().as_bytes(),
            Self::HashTable(table) => return table.records.prefetch_stage(name, depth),
        });
        false
    }

    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool {
        rdb::save(self, slice)
    }

    fn digest(&self, now_ms: i64, visit: &mut dyn FnMut(&[IntOrBytes<'_>])) {
        for field in self.iter() {
            let expire_ms = field.expire_ms.unwrap_or(i64::MAX);
            if expire_ms >= now_ms {
                visit(&[field.name, field.value, IntOrBytes::Int(expire_ms)]);
            }
        }
    }

    fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        if let Self::HashTable(table) = self {
            table.records.free_incrementally(budget)
        } else {
            true
        }
    }

    fn defrag_step(&mut self, cursor: u64) -> u64 {
        match self {
            Self::Listpack(pairs) => pairs.defrag_step(),
            Self::ListpackEx(triples) => triples.defrag_step(),
            Self::HashTable(table) => return records::defrag_step(&mut table.records, cursor),
        }
        0
    }

    #[inline]
    fn next_expire_ms(&self) -> Option<i64> {
        match self {
            Self::Listpack(_) => None,
            Self::ListpackEx(triples) => triples.iter().next()?.expire_ms,
            Self::HashTable(table) => table.next_expire_ms(),
        }
    }

    fn expire_fields(&mut self, now_ms: i64, budget: usize, on_expired: &mut dyn FnMut(&[u8])) {
        let report_expired =
            |name: IntOrBytes<'_>| on_expired(name.to_bytes(&mut IntBuffer::new()));
        match self {
            Self::Listpack(_) => {}
            Self::ListpackEx(triples) => triples.expire_fields(now_ms, budget, report_expired),
            Self::HashTable(table) => table.expire_fields(now_ms, budget, report_expired),
        }
    }
}
