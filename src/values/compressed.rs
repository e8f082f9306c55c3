//! A string or a small collection whose one block is compressed.

use std::any::Any;

use super::hash::PackedHash;
use super::{DynValue, Hash, List, ObjectType, RawString, Set, Zset};
use crate::rdb::Slice;
use crate::structures::compression::{CompressedBlock, CompressedSizes};
use crate::structures::dict::Key;
use crate::structures::{Blob, Ziplist};
use crate::text::IntOrBytes;

/// What a [`CompressedValue`] decompresses to.
pub(crate) enum PlainValue {
    String(RawString),
    List(List),
    Set(Set),
    Zset(Zset),
    Hash(Hash),
}

impl PlainValue {
    fn new(value_type: ObjectType, bytes: Blob) -> Self {
        match value_type {
            ObjectType::String => Self::String(bytes.into()),
            ObjectType::List => Self::List(List::Listpack(Ziplist::from_valid_blob(bytes))),
            ObjectType::Set => Self::Set(Set::Listpack(Ziplist::from_valid_blob(bytes))),
            ObjectType::Zset => Self::Zset(Zset::from_valid_pairs(Ziplist::from_valid_blob(bytes))),
            ObjectType::Hash => Self::Hash(Hash::Listpack(PackedHash::from_valid_ziplist(
                Ziplist::from_valid_blob(bytes),
            ))),
            ObjectType::Stream | ObjectType::Extension => unreachable!("it has no single block"),
        }
    }

    fn as_dyn_value(&self) -> &dyn DynValue {
        match self {
            Self::String(value) => value,
            Self::List(value) => value,
            Self::Set(value) => value,
            Self::Zset(value) => value,
            Self::Hash(value) => value,
        }
    }
}

/// The value's metadata is available without a decompression.
#[derive(Clone)]
pub(crate) struct CompressedValue(CompressedBlock);

impl CompressedValue {
    /// `block` holds [`DynValue::as_single_block`] of a value whose length is `len`.
    pub(crate) fn new(mut block: CompressedBlock, value_type: ObjectType, len: usize) -> Self {
        block.type_tag = value_type as u8;
        if value_type != ObjectType::String {
            block.element_count = len.try_into().expect("an entry takes at least two bytes");
        }
        Self(block)
    }

    pub(crate) fn value_type(&self) -> ObjectType {
        use ObjectType::{Hash, List, Set, String, Zset};
        [String, List, Set, Zset, Hash][usize::from(self.0.type_tag)]
    }

    pub(crate) fn block(&self) -> &CompressedBlock {
        &self.0
    }

    pub(crate) fn decompress(&self) -> PlainValue {
        PlainValue::new(self.value_type(), self.0.decompress())
    }

    /// A decompressed copy, which lasts until the command ends.
    fn get_copy(&self) -> &dyn DynValue {
        self.0.get_copy(|bytes| PlainValue::new(self.value_type(), bytes)).as_dyn_value()
    }

    /// [`Self::get_copy`], if the value is a `T`.
    #[inline]
    pub(crate) fn get_typed_copy<T: Any>(&self) -> Option<&T> {
        (self.get_copy() as &dyn Any).downcast_ref()
    }
}

impl DynValue for CompressedValue {
    fn len(&self) -> usize {
        match self.value_type() {
            ObjectType::String => self.0.plain_len(),
            _ => self.0.element_count.into(),
        }
    }

    fn encoding(&self) -> &'static str {
        if self.value_type() == ObjectType::String { "raw" } else { "listpack" }
    }

    fn memory_usage(&self, _: usize) -> usize {
        self.0.get_sizes().plain_bytes
    }

    fn measure_compression(&self, _: usize) -> CompressedSizes {
        self.0.get_sizes()
    }

    #[inline]
    fn prefetch(&self, _: Option<&Key>, _: usize) -> bool {
        self.0.prefetch();
        false
    }

    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool {
        self.get_copy().save_rdb(slice)
    }

    fn digest(&self, now_ms: i64, visit: &mut dyn FnMut(&[IntOrBytes<'_>])) {
        self.get_copy().digest(now_ms, visit);
    }

    fn free_incrementally(&mut self, _: &mut usize) -> bool {
        true
    }

    fn defrag_step(&mut self, _: u64) -> u64 {
        self.0.defrag_step();
        0
    }
}
