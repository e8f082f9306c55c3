//! How a value is stored in its entry: a core type as its own struct, with static dispatch, and any
//! [`ValueType`] behind a pointer, as an [`ExtensionValue`].

use std::any::Any;

use super::object::{DynValue, ObjectType};
use super::value_type::{CommandVisitor, RdbTypeId, TypeDescriptor, ValueType};
use crate::rdb::Slice;
use crate::rdb::format::kind;
use crate::structures::dict::Key;
use crate::text::IntOrBytes;

/// A [`DynValue`] as its concrete type, which is what a handler asks the keyspace for.
pub trait StoredValue: DynValue + Clone + 'static {
    const TYPE: ObjectType;
    /// Whether a key is deleted when an edit leaves its value empty.
    const DELETES_WHEN_EMPTY: bool = true;

    /// Boxes a [`ValueType`]. Any other value is returned as the error.
    #[inline(always)]
    fn into_extension(self) -> Result<ExtensionValue, Self> {
        Err(self)
    }
}

/// The part of [`ValueType`] that [`DynValue`] lacks, in a form for dynamic dispatch.
pub trait DynExtension: DynValue + Any {
    fn descriptor(&self) -> TypeDescriptor;
    fn clone_boxed(&self) -> Box<dyn DynExtension>;
    fn explain(&self) -> Vec<String>;
    fn rewrite_aof(&self, cursor: u64, visit: &mut CommandVisitor<'_>) -> Option<u64>;
}

impl<T: ValueType> DynExtension for T {
    fn descriptor(&self) -> TypeDescriptor {
        T::DESCRIPTOR
    }

    fn clone_boxed(&self) -> Box<dyn DynExtension> {
        Box::new(self.clone())
    }

    fn explain(&self) -> Vec<String> {
        ValueType::explain(self)
    }

    fn rewrite_aof(&self, cursor: u64, visit: &mut CommandVisitor<'_>) -> Option<u64> {
        ValueType::rewrite_aof(self, cursor, visit)
    }
}

impl<T: ValueType> StoredValue for T {
    const TYPE: ObjectType = ObjectType::Extension;
    const DELETES_WHEN_EMPTY: bool = T::DESCRIPTOR.deletes_when_empty;

    fn into_extension(self) -> Result<ExtensionValue, Self> {
        Ok(ExtensionValue(Box::new(self)))
    }
}

impl<T: ValueType> DynValue for T {
    fn len(&self) -> usize {
        ValueType::len(self)
    }

    fn encoding(&self) -> &'static str {
        ValueType::encoding(self)
    }

    fn memory_usage(&self, samples: usize) -> usize {
        size_of::<T>() + ValueType::memory_usage(self, samples)
    }

    fn prefetch(&self, _: Option<&Key>, _: usize) -> bool {
        false
    }

    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool {
        let rdb_id = T::DESCRIPTOR.rdb_id;
        if !slice.progress.has_started {
            match rdb_id {
                RdbTypeId::TypeByte(type_byte) => _ = slice.begin_value(type_byte),
                RdbTypeId::Module(id) => slice.begin_value(kind::MODULE).write_length(id.0),
            }
            // The type has yet to write its own header.
            slice.progress.has_started = false;
        }
        let is_finished = ValueType::save_rdb(self, slice);
        slice.progress.has_started = true;
        if is_finished && matches!(rdb_id, RdbTypeId::Module(_)) {
            slice.encoder.write_module_eof();
        }
        is_finished
    }

    fn digest(&self, _: i64, visit: &mut dyn FnMut(&[IntOrBytes<'_>])) {
        ValueType::digest(self, visit);
    }

    fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        ValueType::free_incrementally(self, budget)
    }

    /// The value is not in the arena, so there is nothing to move.
    fn defrag_step(&mut self, _: u64) -> u64 {
        0
    }
}

/// What an entry of `Kind::Extension` holds.
pub struct ExtensionValue(pub Box<dyn DynExtension>);

impl Clone for ExtensionValue {
    fn clone(&self) -> Self {
        Self(self.0.clone_boxed())
    }
}

impl StoredValue for ExtensionValue {
    const TYPE: ObjectType = ObjectType::Extension;
    /// The descriptor of the boxed type decides that.
    const DELETES_WHEN_EMPTY: bool = false;
}

impl DynValue for ExtensionValue {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn encoding(&self) -> &'static str {
        self.0.encoding()
    }

    fn memory_usage(&self, samples: usize) -> usize {
        self.0.memory_usage(samples)
    }

    fn prefetch(&self, member: Option<&Key>, depth: usize) -> bool {
        self.0.prefetch(member, depth)
    }

    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool {
        self.0.save_rdb(slice)
    }

    fn digest(&self, now_ms: i64, visit: &mut dyn FnMut(&[IntOrBytes<'_>])) {
        self.0.digest(now_ms, visit)
    }

    fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        self.0.free_incrementally(budget)
    }

    fn defrag_step(&mut self, cursor: u64) -> u64 {
        self.0.defrag_step(cursor)
    }
}
