//! The compressed form of an entry, and the marks that the compression scan leaves in its header.

use std::ptr::NonNull;

use super::{Entry, EntryRef, SETTLED, UNREFERENCED};
use crate::keyspace::kind::Kind;
use crate::resp::Error;
use crate::structures::compression::{CompressedBlock, CompressedSizes, scratch};
use crate::structures::dict::{Item, Ref};
use crate::values::{CompressedValue, ObjectType, PlainValue, StoredValue};

impl<'a> Ref<'a, Entry> {
    #[inline(always)]
    fn compressed_pointer(self) -> Option<NonNull<CompressedValue>> {
        // SAFETY: the offset is inside the block.
        self.kind()
            .is_compressed()
            .then(|| unsafe { self.address().add(self.layout().value_offset).cast() })
    }

    #[inline(always)]
    pub(in crate::keyspace) fn as_compressed(self) -> Option<&'a CompressedValue> {
        // SAFETY: the kind says that one was written there, aligned, and the entry is borrowed.
        self.compressed_pointer().map(|value| unsafe { value.as_ref() })
    }

    /// The result of [`Self::value`] for a value that is not a plain `T`.
    #[cold]
    #[inline(never)]
    pub(super) fn get_decompressed_copy<T: StoredValue>(self) -> Result<&'a T, Error> {
        let compressed = self.as_compressed().filter(|value| value.value_type() == T::TYPE);
        compressed.and_then(CompressedValue::get_typed_copy).ok_or(Error::WRONG_TYPE)
    }

    /// Runs `read`, and frees the copies that it decompressed. For a reader of many entries.
    #[inline(always)]
    pub(crate) fn read_scoped<R>(self, read: impl FnOnce(EntryRef<'_>) -> R) -> R {
        if !self.kind().is_compressed()
            && !matches!(self.value_type(), ObjectType::List | ObjectType::Stream)
        {
            return read(self);
        }
        // SAFETY: `read` accepts any lifetime, so it cannot return or store a borrow of its
        // argument. No caller reads another entry in it.
        unsafe { scratch::run_scoped(|| read(self)) }
    }

    /// These sizes depend on other keys, through the dictionary. See `CommandContext::may_see_compression`.
    pub(crate) fn measure_compression(self, samples: usize) -> CompressedSizes {
        let value = self.as_dyn_value();
        value.map(|value| value.measure_compression(samples)).unwrap_or_default()
    }

    /// [`Self::memory_usage`], with compressed blocks at their actual size.
    pub(crate) fn stored_memory_usage(self, samples: usize) -> usize {
        self.measure_compression(samples).adjust_memory_usage(self.memory_usage(samples))
    }

    /// Whether the key has not been accessed since the compression scan last visited it.
    #[inline(always)]
    pub(in crate::keyspace) fn is_unreferenced(self) -> bool {
        self.flags() & UNREFERENCED != 0
    }

    pub(in crate::keyspace) fn is_settled(self) -> bool {
        self.flags() & SETTLED != 0
    }
}

impl Entry {
    pub(super) fn with_compressed(
        key: &[u8],
        value: CompressedValue,
        expire_ms: Option<i64>,
    ) -> Self {
        const { assert!(Self::can_hold::<CompressedValue>()) };
        let kind = Kind::of_compressed(value.value_type());
        // SAFETY: the block is allocated for the value, and that kind is aligned.
        unsafe {
            let (entry, target) = Self::allocate(kind, key, expire_ms, size_of_val(&value));
            target.cast().write(value);
            entry
        }
    }

    pub(super) fn as_compressed_mut(&mut self) -> Option<&mut CompressedValue> {
        // SAFETY: as in `as_compressed`, and the entry is borrowed exclusively.
        self.view().compressed_pointer().map(|mut value| unsafe { value.as_mut() })
    }

    /// Replaces the value with `block`, which holds its `DynValue::as_single_block`.
    pub(in crate::keyspace) fn store_compressed(&mut self, block: CompressedBlock) {
        let old = self.view();
        let value = CompressedValue::new(block, old.value_type(), old.value_len());
        self.replace_representation(Self::with_compressed(old.key(), value, old.expire_ms()));
    }

    /// Makes a compressed value plain.
    pub(in crate::keyspace) fn decompress(&mut self) {
        let old = self.view();
        let Some(compressed) = old.as_compressed() else { return };
        let (key, expire_ms) = (old.key(), old.expire_ms());
        self.replace_representation(match compressed.decompress() {
            PlainValue::String(value) => Self::with_value(key, value, expire_ms),
            PlainValue::List(value) => Self::with_value(key, value, expire_ms),
            PlainValue::Set(value) => Self::with_value(key, value, expire_ms),
            PlainValue::Zset(value) => Self::with_value(key, value, expire_ms),
            PlainValue::Hash(value) => Self::with_value(key, value, expire_ms),
        });
    }

    /// This is no write, so the access clock and the snapshot's parity carry over.
    fn replace_representation(&mut self, mut entry: Self) {
        entry.set_clock_and_parity(self.view().clock(), self.view().parity());
        *self = entry;
    }

    #[inline(always)]
    pub(super) fn set_flag(&mut self, flag: u8, is_set: bool) {
        let flags = self.view().flags() & !flag | if is_set { flag } else { 0 };
        // SAFETY: no caller passes a bit that decides the layout.
        unsafe { self.write(0, &[flags]) };
    }

    pub(in crate::keyspace) fn mark_unreferenced(&mut self) {
        self.set_flag(UNREFERENCED, true);
    }

    pub(in crate::keyspace) fn set_settled(&mut self, is_settled: bool) {
        self.set_flag(SETTLED, is_settled);
    }
}
