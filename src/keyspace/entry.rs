//! A key and its value, in one block.
//!
//! ```text
//! [kind, flags: 1][key length: 1][value length: 1][access clock: 3][key][expire time: 8]?[value]
//!
//! int      the value is 2, 4 or 8 bytes of integer
//! embstr   the value is the string itself, up to 44 bytes
//! others   the value is the type's Rust struct, aligned, which points to the rest
//! ```
//!
//! So GET of a short string reads one bucket and one block, and SET overwrites it in place. A key
//! of 255 bytes or more is preceded by its length in four more bytes.
//!
//! A compressed value has a kind of its own, so it fails the type test that every access makes.
//! `compressed.rs` handles that case: a reader gets a plain copy, and a writer no pointer at all.

#![allow(unsafe_code)]

mod compressed;

use std::any::{Any, TypeId};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::slice;

use super::kind::{Kind, with_type};
use crate::os::budget::Budget;
use crate::os::copy_bytes;
use crate::resp::Error;
use crate::structures::dict::{Item, Occupied, Ref};
use crate::structures::{Blob, arena};
use crate::text::{IntBuffer, IntOrBytes};
use crate::values::{
    CompressedValue, Duplicate, DynExtension, DynValue, ExtensionValue, MAX_EMBSTR_LEN, ObjectType,
    RawString, StoredValue, StringRef,
};

const HEADER_LEN: usize = 6;
const LONG_KEY_MARKER: u8 = 255;
const KIND_MASK: u8 = 0x0f;
const HAS_EXPIRE: u8 = 0x10;
/// Whether the running snapshot has saved this entry: see `snapshot.rs`.
const PARITY: u8 = 0x20;
/// The compression scan sets this, and any access clears it.
const UNREFERENCED: u8 = 0x40;
/// The compression scan has done what it can for this value. A write clears it.
const SETTLED: u8 = 0x80;

pub struct Entry(NonNull<u8>);

pub type EntryRef<'a> = Ref<'a, Entry>;

/// The offsets of an entry's parts. The expire time, if any, is at `key_end`.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub(crate) key_offset: usize,
    pub(crate) key_end: usize,
    pub(crate) value_offset: usize,
    pub size: usize,
}

impl Layout {
    #[inline(always)]
    fn new(kind: Kind, key_len: usize, has_expire: bool, value_len: usize) -> Self {
        let key = if key_len < usize::from(LONG_KEY_MARKER) { HEADER_LEN } else { HEADER_LEN + 4 };
        let head_end = key + key_len + 8 * usize::from(has_expire);
        let value = if kind.is_aligned() { head_end.next_multiple_of(8) } else { head_end };
        Self {
            key_offset: key,
            key_end: key + key_len,
            value_offset: value,
            size: value + value_len,
        }
    }
}

impl<'a> Ref<'a, Entry> {
    /// # Safety
    /// `T` is an integer, and that many bytes at `offset` are inside the entry and are not padding.
    #[inline(always)]
    unsafe fn read<T: Copy>(self, offset: usize) -> T {
        // SAFETY: guaranteed by the caller.
        unsafe { self.address().add(offset).cast().read_unaligned() }
    }

    /// # Safety
    /// `offset..end` is inside the entry, and has no padding.
    #[inline(always)]
    unsafe fn slice(self, offset: usize, end: usize) -> &'a [u8] {
        // SAFETY: guaranteed by the caller.
        unsafe { slice::from_raw_parts(self.address().add(offset).as_ptr(), end - offset) }
    }

    #[inline(always)]
    fn flags(self) -> u8 {
        // SAFETY: every entry starts with the header.
        unsafe { self.read(0) }
    }

    #[inline(always)]
    pub(super) fn kind(self) -> Kind {
        // SAFETY: only `write_metadata` sets these bits, and it takes them from a `Kind`.
        unsafe { std::mem::transmute::<u8, Kind>(self.flags() & KIND_MASK) }
    }

    #[inline(always)]
    pub fn layout(self) -> Layout {
        // SAFETY: every entry starts with the header, which a long key's length follows.
        let key_len = unsafe {
            match self.read::<u8>(1) {
                LONG_KEY_MARKER => self.read::<u32>(HEADER_LEN) as usize,
                short_len => usize::from(short_len),
            }
        };
        // SAFETY: every entry starts with the header.
        let value_len = unsafe { self.read::<u8>(2) };
        Layout::new(self.kind(), key_len, self.flags() & HAS_EXPIRE != 0, value_len.into())
    }

    /// Everything before the value's padding; for an int or embstr, the whole entry.
    pub(crate) fn unpadded_bytes(self) -> &'a [u8] {
        let layout = self.layout();
        let head_end = layout.key_end + self.expire_ms().map_or(0, |_| 8);
        // SAFETY: padding comes only before a value that is not inline.
        unsafe { self.slice(0, if self.kind().is_inline() { layout.size } else { head_end }) }
    }

    /// When the key expires, in Unix milliseconds.
    #[inline(always)]
    pub fn expire_ms(self) -> Option<i64> {
        // SAFETY: `HAS_EXPIRE` means that an expire time follows the key.
        (self.flags() & HAS_EXPIRE != 0).then(|| unsafe { self.read(self.layout().key_end) })
    }

    /// The 24-bit LRU clock or LFU counter.
    #[inline(always)]
    pub fn clock(self) -> u32 {
        // SAFETY: every entry starts with the header.
        u32::from_le(unsafe { self.read(2) }) >> 8
    }

    #[inline(always)]
    pub(super) fn parity(self) -> bool {
        self.flags() & PARITY != 0
    }

    #[inline(always)]
    pub fn value_type(self) -> ObjectType {
        self.kind().value_type()
    }

    /// The name that TYPE returns.
    pub fn type_name(self) -> &'static str {
        self.as_extension().map_or(self.value_type().name(), |value| value.descriptor().name)
    }

    /// The value, unless it is of a core type.
    pub(crate) fn as_extension(self) -> Option<&'a dyn DynExtension> {
        self.as_plain_value::<ExtensionValue>().map(|value| &*value.0)
    }

    /// The value, if it is a string.
    #[inline(always)]
    pub fn as_string(self) -> Result<StringRef<'a>, Error> {
        match self.as_plain_string() {
            Some(string) => Ok(string),
            None => self.get_decompressed_copy().map(StringRef::RawString),
        }
    }

    /// The value, if it is a string that is not compressed.
    #[inline(always)]
    pub(super) fn as_plain_string(self) -> Option<StringRef<'a>> {
        if !self.kind().is_inline() {
            return self.as_plain_value().map(StringRef::RawString);
        }
        let Layout { value_offset: value, size, .. } = self.layout();
        // SAFETY: an inline value fills `value..size`, and an int has 2, 4 or 8 bytes.
        Some(unsafe {
            match (self.kind(), size - value) {
                (Kind::Embstr, _) => StringRef::Embstr(self.slice(value, size)),
                (_, 2) => StringRef::Int(self.read::<i16>(value).into()),
                (_, 4) => StringRef::Int(self.read::<i32>(value).into()),
                _ => StringRef::Int(self.read(value)),
            }
        })
    }

    /// The address of the value, if it is a plain `T`. The branch depends only on `T`.
    #[inline(always)]
    pub(super) fn value_pointer<T: StoredValue>(self) -> Option<NonNull<T>> {
        if T::TYPE != ObjectType::Extension || TypeId::of::<T>() == TypeId::of::<ExtensionValue>() {
            return self.struct_pointer();
        }
        let extension = self.struct_pointer::<ExtensionValue>()?.as_ptr();
        // SAFETY: the entry holds an `ExtensionValue` there. The result is not derived from a shared
        // reference, so the entry's owner may write through it.
        unsafe {
            let boxed = &raw mut *(*extension).0;
            if (&*boxed as &dyn Any).is::<T>() { NonNull::new(boxed.cast()) } else { None }
        }
    }

    /// The address of the struct inside the entry, if it is a `T`.
    #[inline(always)]
    fn struct_pointer<T: StoredValue>(self) -> Option<NonNull<T>> {
        // SAFETY: the offset is inside the block.
        (self.kind() == Kind::of::<T>())
            .then(|| unsafe { self.address().add(self.layout().value_offset).cast() })
    }

    /// The value, if it is a `T`.
    #[inline(always)]
    pub fn value<T: StoredValue>(self) -> Result<&'a T, Error> {
        match self.as_plain_value() {
            Some(value) => Ok(value),
            None => self.get_decompressed_copy(),
        }
    }

    /// The value, if it is a `T` that is not compressed.
    #[inline(always)]
    pub(super) fn as_plain_value<T: StoredValue>(self) -> Option<&'a T> {
        // SAFETY: the kind says that a `T` was written there, aligned, and the entry is borrowed.
        self.value_pointer().map(|value| unsafe { value.as_ref() })
    }

    /// The value, unless it is an int or embstr.
    #[inline(always)]
    pub(crate) fn as_dyn_value(self) -> Option<&'a dyn DynValue> {
        with_type!(self.kind(), T => self.as_plain_value::<T>().map(|value| value as &dyn DynValue), None,
            self.as_compressed().map(|value| value as &dyn DynValue))
    }

    pub fn encoding(self) -> &'static str {
        let inline = if self.kind() == Kind::Int { "int" } else { "embstr" };
        self.as_dyn_value().map_or(inline, DynValue::encoding)
    }

    /// Elements; for a string, bytes.
    #[inline(always)]
    pub fn value_len(self) -> usize {
        with_type!(self.kind(), T => self.as_plain_value::<T>().map_or(0, T::len),
            self.as_plain_string().map_or(0, |string| string.to_int_or_bytes().text_len()),
            self.as_compressed().map_or(0, CompressedValue::len))
    }

    /// Bytes used by the entry and its value, as if nothing were compressed. See
    /// [`DynValue::memory_usage`].
    pub fn memory_usage(self, samples: usize) -> usize {
        arena::block_size(self.layout().size)
            + self.as_dyn_value().map_or(0, |value| value.memory_usage(samples))
    }

    /// A deep copy under another key.
    pub(crate) async fn duplicate(self, key: &[u8], budget: &Budget) -> Entry {
        // SAFETY: it is called only for an inline value, which owns nothing.
        let copy_inline = || unsafe { self.shallow_copy(key, self.expire_ms()) };
        with_type!(self.kind(), T => {
            let copy = self.value::<T>().expect("the kind matched").duplicate(budget).await;
            Entry::with_value(key, copy, self.expire_ms())
        }, copy_inline(), {
            let copy = self.as_compressed().expect("the kind matched").clone();
            Entry::with_compressed(key, copy, self.expire_ms())
        })
    }

    /// Copies the value's bytes.
    ///
    /// # Safety
    /// Unless the value is inline, only one of the two entries is dropped or used afterwards.
    unsafe fn shallow_copy(self, key: &[u8], expire_ms: Option<i64>) -> Entry {
        let Layout { value_offset: value, size, .. } = self.layout();
        // SAFETY: both blocks have that many bytes of a value of this kind.
        let mut copy = unsafe {
            let (copy, target) = Entry::allocate(self.kind(), key, expire_ms, size - value);
            target.copy_from_nonoverlapping(self.address().add(value), size - value);
            copy
        };
        copy.set_clock_and_parity(self.clock(), self.parity());
        copy
    }
}

/// Returns the inline encoding of `value`, or `None` if it is too long.
#[inline(always)]
fn encode_inline<'a>(
    value: IntOrBytes<'a>,
    int_buffer: &'a mut [u8; 8],
) -> Option<(Kind, &'a [u8])> {
    match value {
        IntOrBytes::Bytes(bytes) => {
            (bytes.len() <= MAX_EMBSTR_LEN).then_some((Kind::Embstr, bytes))
        }
        IntOrBytes::Int(number) => {
            const { assert!(cfg!(target_endian = "little")) };
            *int_buffer = number.to_le_bytes();
            let len = if i16::try_from(number).is_ok() {
                2
            } else if i32::try_from(number).is_ok() {
                4
            } else {
                8
            };
            Some((Kind::Int, &int_buffer[..len]))
        }
    }
}

impl Entry {
    /// Allocates an entry and writes everything but its value. Also returns the value's address.
    ///
    /// # Safety
    /// The caller writes a value of this kind and length there before the entry is used or dropped.
    #[inline(always)]
    unsafe fn allocate(
        kind: Kind,
        key: &[u8],
        expire_ms: Option<i64>,
        value_len: usize,
    ) -> (Self, NonNull<u8>) {
        let key_len = u32::try_from(key.len()).expect("arguments are under 4 GB");
        let layout = Layout::new(kind, key.len(), expire_ms.is_some(), value_len);
        let mut entry = Self(arena::allocate(layout.size));
        // SAFETY: the block was sized for the layout, and its metadata is written before returning.
        unsafe {
            entry.write(0, &[0, key.len().min(LONG_KEY_MARKER.into()) as u8, 0, 0, 0, 0]);
            if layout.key_offset > HEADER_LEN {
                entry.write(HEADER_LEN, &key_len.to_ne_bytes());
            }
            entry.write(layout.key_offset, key);
            entry.write_metadata(kind, layout, expire_ms);
            let value = entry.0.add(layout.value_offset);
            (entry, value)
        }
    }

    /// # Safety
    /// The range is inside the block, and the header matches the block when it is next read.
    #[inline(always)]
    unsafe fn write(&mut self, offset: usize, bytes: &[u8]) {
        // SAFETY: guaranteed by the caller.
        unsafe { copy_bytes(bytes, self.0.add(offset).as_ptr()) }
    }

    /// # Safety
    /// `layout` is for this key, `kind` and `expire_ms`, and has this block's size. The block holds
    /// such a value when it is next read.
    #[inline(always)]
    unsafe fn write_metadata(&mut self, kind: Kind, layout: Layout, expire_ms: Option<i64>) {
        let flags = self.view().flags() & PARITY | expire_ms.map_or(0, |_| HAS_EXPIRE);
        // SAFETY: guaranteed by the caller.
        unsafe {
            self.write(0, &[kind as u8 | flags]);
            self.write(2, &[(layout.size - layout.value_offset) as u8]);
            if let Some(expire_ms) = expire_ms {
                self.write(layout.key_end, &expire_ms.to_ne_bytes());
            }
        }
    }

    /// A string entry. `IntOrBytes::Int` is stored as an int; bytes as embstr or raw, by length.
    #[inline]
    pub fn with_string(key: &[u8], value: IntOrBytes<'_>, expire_ms: Option<i64>) -> Self {
        let mut int_buffer = [0; 8];
        let Some((kind, bytes)) = encode_inline(value, &mut int_buffer) else {
            return Self::with_value(
                key,
                RawString::from(Blob::from(value.to_bytes(&mut IntBuffer::new()))),
                expire_ms,
            );
        };
        // SAFETY: the block is allocated for these bytes, which are a value of this kind.
        unsafe {
            let (entry, target) = Self::allocate(kind, key, expire_ms, bytes.len());
            copy_bytes(bytes, target.as_ptr());
            entry
        }
    }

    #[inline]
    pub(crate) fn with_value<T: StoredValue>(key: &[u8], value: T, expire_ms: Option<i64>) -> Self {
        match value.into_extension() {
            Ok(extension) => Self::with_struct(key, extension, expire_ms),
            Err(value) => Self::with_struct(key, value, expire_ms),
        }
    }

    #[inline]
    fn with_struct<T: StoredValue>(key: &[u8], value: T, expire_ms: Option<i64>) -> Self {
        // Of the extension types, `Kind::of` accepts only `ExtensionValue`.
        const {
            assert!(Self::can_hold::<ExtensionValue>());
            assert!(Self::can_hold::<T>() || matches!(T::TYPE, ObjectType::Extension));
        }
        // SAFETY: the block is allocated for a `T`. Its size and the offset are multiples of the
        // alignment, so the address is too.
        unsafe {
            let (entry, target) = Self::allocate(Kind::of::<T>(), key, expire_ms, size_of::<T>());
            target.cast().write(value);
            entry
        }
    }

    const fn can_hold<T>() -> bool {
        size_of::<T>() <= 32 && matches!(align_of::<T>(), 1 | 8)
    }

    /// Overwrites the string with `value` if it fits the existing blocks. Returns whether it did.
    /// The entry's address never changes.
    #[inline(always)]
    fn overwrite(&mut self, value: IntOrBytes<'_>, expire_ms: Option<i64>) -> bool {
        let mut int_buffer = [0; 8];
        if let Some((kind, bytes)) = encode_inline(value, &mut int_buffer) {
            if !self.view().kind().is_inline() {
                return false;
            }
            let old = self.view().layout();
            let new =
                Layout::new(kind, old.key_end - old.key_offset, expire_ms.is_some(), bytes.len());
            let fits =
                new.size == old.size || arena::block_size(new.size) == arena::block_size(old.size);
            if fits {
                // SAFETY: the new layout has the old one's key and block size.
                unsafe {
                    self.write_metadata(kind, new, expire_ms);
                    self.write(new.value_offset, bytes);
                }
            }
            return fits;
        }
        let old = self.view().layout();
        let has_same_layout = self.view().expire_ms().is_some() == expire_ms.is_some();
        let (Some(raw), IntOrBytes::Bytes(bytes)) = (self.value_mut::<RawString>(), value) else {
            return false;
        };
        let fits = has_same_layout && raw.try_overwrite(bytes);
        if fits {
            // SAFETY: neither the kind nor the layout changes.
            unsafe { self.write_metadata(Kind::RawString, old, expire_ms) };
        }
        fits
    }

    #[inline]
    pub fn set_expire(&mut self, expire_ms: Option<i64>) {
        match (self.view().expire_ms(), expire_ms) {
            (Some(_), Some(expire_ms)) => {
                // SAFETY: the old expire time is at that offset.
                unsafe { self.write(self.view().layout().key_end, &expire_ms.to_ne_bytes()) }
            }
            (None, None) => {}
            _ => self.reallocate(None, expire_ms),
        }
    }

    /// Gives the entry another key. The value is not copied.
    pub fn rename(&mut self, key: &[u8]) {
        self.reallocate(Some(key), self.view().expire_ms());
    }

    /// Moves the value to a new block with `expire_ms`, and with `new_key` if given.
    fn reallocate(&mut self, new_key: Option<&[u8]>, expire_ms: Option<i64>) {
        // SAFETY: the old entry's block is freed, and its value is not dropped.
        unsafe {
            let copy = self.view().shallow_copy(new_key.unwrap_or(self.view().key()), expire_ms);
            ManuallyDrop::new(std::mem::replace(self, copy)).free_block();
        }
    }

    /// # Safety
    /// The entry is neither used nor dropped afterwards.
    #[inline(always)]
    unsafe fn free_block(&mut self) {
        // SAFETY: the block has this size, and the caller does not use it again.
        unsafe { arena::free(self.0, self.view().layout().size) }
    }

    #[inline(always)]
    pub fn set_clock(&mut self, clock: u32) {
        // SAFETY: the clock is the last three bytes of the header.
        unsafe { self.write(3, &clock.to_le_bytes()[..3]) };
    }

    #[inline(always)]
    pub(super) fn set_clock_and_parity(&mut self, clock: u32, parity: bool) {
        // SAFETY: the bits that decide the layout stay as they are.
        unsafe {
            self.write(0, &[self.view().flags() & !PARITY | if parity { PARITY } else { 0 }])
        };
        self.set_clock(clock);
    }

    #[inline(always)]
    pub(crate) fn value_mut<T: StoredValue>(&mut self) -> Option<&mut T> {
        // SAFETY: as in `value`, and the entry is borrowed exclusively.
        self.view().value_pointer().map(|mut value| unsafe { value.as_mut() })
    }

    #[inline]
    pub(crate) fn as_dyn_value_mut(&mut self) -> Option<&mut dyn DynValue> {
        with_type!(self.view().kind(), T => self.value_mut::<T>().map(|value| value as &mut dyn DynValue), None,
            self.as_compressed_mut().map(|value| value as &mut dyn DynValue))
    }

    /// Moves the entry's own block out of a sparse page.
    pub(super) fn defrag_step(&mut self) {
        // SAFETY: the block has this size, and a Rust value may be moved by copying its bytes.
        self.0 = unsafe { arena::relocate(self.0, self.view().layout().size) };
    }
}

// SAFETY: an entry is its address.
unsafe impl Item for Entry {
    #[inline(always)]
    fn address(&self) -> NonNull<u8> {
        self.0
    }

    #[inline(always)]
    unsafe fn from_address(address: NonNull<u8>) -> Self {
        Self(address)
    }

    #[inline(always)]
    fn key_of(entry: EntryRef<'_>) -> &[u8] {
        let layout = entry.layout();
        // SAFETY: the range is from the entry's layout.
        unsafe { entry.slice(layout.key_offset, layout.key_end) }
    }

    /// The key's expire time, or that of a hash field if it is earlier.
    #[inline(always)]
    fn expire_ms_of(entry: EntryRef<'_>) -> Option<i64> {
        match (entry.expire_ms(), entry.next_field_expire_ms()) {
            (Some(key_expire_ms), Some(field_expire_ms)) => {
                Some(key_expire_ms.min(field_expire_ms))
            }
            (key_expire_ms, field_expire_ms) => key_expire_ms.or(field_expire_ms),
        }
    }
}

impl Ref<'_, Entry> {
    /// A lower bound on the expire times of a hash's fields.
    #[inline(always)]
    pub(crate) fn next_field_expire_ms(self) -> Option<i64> {
        if self.value_type() == ObjectType::Hash {
            self.as_dyn_value()?.next_expire_ms()
        } else {
            None
        }
    }
}

/// Sets the access clock of the entry in `slot`. The dict needs no update.
#[inline(always)]
pub(super) fn set_slot_clock(slot: &mut Occupied<'_, Entry>, clock: u32) {
    ManuallyDrop::new(Entry(slot.get().address())).set_clock(clock);
}

/// Records a write, or a read, of the entry in `slot` for the compression scan.
#[inline(always)]
pub(super) fn clear_slot_marks(slot: &mut Occupied<'_, Entry>, is_write: bool) {
    let marks = if is_write { UNREFERENCED | SETTLED } else { UNREFERENCED };
    ManuallyDrop::new(Entry(slot.get().address())).set_flag(marks, false);
}

/// [`Entry::overwrite`] for the entry in `slot`. The dict needs no update.
#[inline(always)]
pub(super) fn overwrite_slot(
    slot: &mut Occupied<'_, Entry>,
    value: IntOrBytes<'_>,
    expire_ms: Option<i64>,
) -> bool {
    ManuallyDrop::new(Entry(slot.get().address())).overwrite(value, expire_ms)
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        if let Some(value) = self.as_dyn_value_mut() {
            // SAFETY: the value is not used again.
            unsafe { std::ptr::drop_in_place(value) };
        }
        // SAFETY: the entry is being dropped.
        unsafe { self.free_block() };
    }
}
