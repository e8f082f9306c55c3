//! The item of every hash, set and sorted set that is too large for a ziplist.
//!
//! ```text
//! short:  [key length: 1][value length << 1 | has expire: 1]       [key][value][expire: 8]?
//! long:   [255][has expire: 1][key length: 4][value length: 4]     [key][value][expire: 8]?
//! ```

use std::ptr::NonNull;
use std::slice;

use super::{Item, Ref};
use crate::os::copy_bytes;
use crate::structures::arena;

const LONG_MARKER: u8 = 255;
const SHORT_HEADER_LEN: usize = 2;
const LONG_HEADER_LEN: usize = 10;

/// A key, a value and an optional expire time in one block. Key and value are each under 4 GB.
pub struct Record(NonNull<u8>);

#[derive(Clone, Copy, PartialEq)]
struct Layout {
    header_len: usize,
    key_len: usize,
    value_len: usize,
    has_expire: bool,
}

impl Layout {
    #[inline(always)]
    fn size(self) -> usize {
        self.header_len + self.key_len + self.value_len + 8 * usize::from(self.has_expire)
    }
}

impl<'a> Ref<'a, Record> {
    #[inline(always)]
    fn layout(self) -> Layout {
        let start = self.address();
        // SAFETY: `Record::with_expire` wrote a header of the form that its first byte specifies.
        unsafe {
            let [first, second] = start.cast::<[u8; 2]>().read();
            let has_expire = second & 1 == 1;
            if first != LONG_MARKER {
                let (key, value) = (usize::from(first), usize::from(second >> 1));
                return Layout {
                    header_len: SHORT_HEADER_LEN,
                    key_len: key,
                    value_len: value,
                    has_expire,
                };
            }
            let [key, value] = start.add(2).cast::<[u32; 2]>().read_unaligned();
            Layout {
                header_len: LONG_HEADER_LEN,
                key_len: key as usize,
                value_len: value as usize,
                has_expire,
            }
        }
    }

    /// # Safety
    /// The range is inside the record.
    #[inline(always)]
    unsafe fn slice(self, offset: usize, len: usize) -> &'a [u8] {
        // SAFETY: the caller guarantees the range, and every byte of a record is written.
        unsafe { slice::from_raw_parts(self.address().add(offset).as_ptr(), len) }
    }

    #[inline]
    pub fn value(self) -> &'a [u8] {
        let layout = self.layout();
        // SAFETY: the range is from the record's layout.
        unsafe { self.slice(layout.header_len + layout.key_len, layout.value_len) }
    }

    #[inline]
    pub fn expire_ms(self) -> Option<i64> {
        let layout = self.layout();
        // SAFETY: the range is from the record's layout.
        let bytes = layout.has_expire.then(|| unsafe { self.slice(layout.size() - 8, 8) })?;
        bytes.first_chunk().map(|bytes| i64::from_ne_bytes(*bytes))
    }

    /// The size of the block.
    #[inline]
    pub fn memory_usage(self) -> usize {
        arena::block_size(self.layout().size())
    }

    pub(crate) fn to_record(self) -> Record {
        Record::with_expire(self.key(), self.value(), self.expire_ms())
    }
}

impl Record {
    #[inline]
    pub fn new(key: &[u8], value: &[u8]) -> Self {
        Self::with_expire(key, value, None)
    }

    #[inline]
    pub fn with_expire(key: &[u8], value: &[u8], expire_ms: Option<i64>) -> Self {
        let is_short = key.len() < usize::from(LONG_MARKER) && value.len() < 128;
        let header = if is_short { SHORT_HEADER_LEN } else { LONG_HEADER_LEN };
        let has_expire = expire_ms.is_some();
        let layout =
            Layout { header_len: header, key_len: key.len(), value_len: value.len(), has_expire };
        let start = arena::allocate(layout.size());
        let mut end = start;
        // SAFETY: the parts written below add up to the size of the block.
        let mut write = |bytes: &[u8]| unsafe {
            copy_bytes(bytes, end.as_ptr());
            end = end.add(bytes.len());
        };
        if is_short {
            write(&[key.len() as u8, (value.len() as u8) << 1 | u8::from(has_expire)]);
        } else {
            write(&[LONG_MARKER, u8::from(has_expire)]);
            for len in [key.len(), value.len()] {
                write(&u32::try_from(len).expect("arguments are under 4 GB").to_ne_bytes());
            }
        }
        write(key);
        write(value);
        if let Some(expire_ms) = expire_ms {
            write(&expire_ms.to_ne_bytes());
        }
        Self(start)
    }

    /// # Safety
    /// The range is inside the record, and after its header.
    #[inline]
    unsafe fn slice_mut(&mut self, offset: usize, len: usize) -> &mut [u8] {
        // SAFETY: the caller guarantees the range, and the block is this record's alone.
        unsafe { slice::from_raw_parts_mut(self.0.add(offset).as_ptr(), len) }
    }

    /// The record keeps its address if the new value is as long as the old.
    #[inline]
    pub fn set_value(&mut self, value: &[u8]) {
        let (old, layout) = (self.view(), self.view().layout());
        if layout.value_len == value.len() {
            // SAFETY: the range is from the record's layout.
            unsafe { self.slice_mut(layout.header_len + layout.key_len, layout.value_len) }
                .copy_from_slice(value);
        } else {
            *self = Self::with_expire(old.key(), value, old.expire_ms());
        }
    }

    pub fn set_expire(&mut self, expire_ms: Option<i64>) {
        let (old, layout) = (self.view(), self.view().layout());
        match (layout.has_expire, expire_ms) {
            (true, Some(at)) => {
                // SAFETY: the range is from the record's layout.
                unsafe { self.slice_mut(layout.size() - 8, 8) }.copy_from_slice(&at.to_ne_bytes())
            }
            (false, None) => {}
            _ => *self = Self::with_expire(old.key(), old.value(), expire_ms),
        }
    }

    /// Moves the record out of a sparse page.
    pub fn defrag_step(&mut self) {
        // SAFETY: the block has this size, and the record owns it.
        self.0 = unsafe { arena::relocate(self.0, self.view().layout().size()) };
    }
}

// SAFETY: a record is its address.
unsafe impl Item for Record {
    #[inline(always)]
    fn address(&self) -> NonNull<u8> {
        self.0
    }

    #[inline(always)]
    unsafe fn from_address(address: NonNull<u8>) -> Self {
        Self(address)
    }

    #[inline(always)]
    fn key_of(record: Ref<'_, Self>) -> &[u8] {
        let layout = record.layout();
        // SAFETY: the range is from the record's layout.
        unsafe { record.slice(layout.header_len, layout.key_len) }
    }

    #[inline(always)]
    fn expire_ms_of(record: Ref<'_, Self>) -> Option<i64> {
        record.expire_ms()
    }

    #[inline(always)]
    fn get_counted_bytes(record: Ref<'_, Self>) -> usize {
        record.memory_usage()
    }
}

impl Drop for Record {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the block has this size, and the record owns it.
        unsafe { arena::free(self.0, self.view().layout().size()) }
    }
}
