//! Strings. Short ones and integers are embedded in their key's entry; the others are `raw`.

pub mod rdb;

use super::{DynValue, ObjectType, StoredValue};
use crate::os::prefetch_bytes;
use crate::rdb::Slice;
use crate::resp::{Replied, Reply, SharedBlob};
use crate::structures::Blob;
use crate::structures::dict::Key;
use crate::structures::shared::MIN_SHARED_LEN;
use crate::text::{IntBuffer, IntOrBytes};

/// The maximum length of a string that is embedded in its entry.
pub(crate) const MAX_EMBSTR_LEN: usize = 44;

/// A string in a block of its own: one that is long, or has been changed in place.
#[derive(Clone)]
pub enum RawString {
    Owned(Blob),
    /// Replies that are still being sent may hold this too, and then a write copies it first.
    Shared(SharedBlob),
}

impl RawString {
    #[inline]
    pub fn blob(&self) -> &Blob {
        match self {
            Self::Owned(blob) => blob,
            Self::Shared(blob) => blob,
        }
    }

    #[inline]
    pub(crate) fn blob_mut(&mut self) -> &mut Blob {
        if let Self::Owned(blob) = self
            && blob.len() >= MIN_SHARED_LEN
        {
            *self = std::mem::take(blob).into();
        }
        match self {
            Self::Owned(blob) => blob,
            Self::Shared(blob) => blob.make_mut(),
        }
    }

    /// Whether writing up to offset `end` first copies the string to another block.
    #[inline]
    pub(crate) fn needs_copy(&self, end: usize) -> bool {
        end > self.blob().capacity() || matches!(self, Self::Shared(blob) if !blob.is_unique())
    }

    /// The block, unless a reply is still using it.
    #[inline]
    fn unique_blob_mut(&mut self) -> Option<&mut Blob> {
        match self {
            Self::Owned(blob) => Some(blob),
            Self::Shared(blob) => blob.get_mut(),
        }
    }

    /// Overwrites the string in place if its block is unshared and its capacity fits `bytes`.
    /// Returns whether it did.
    #[inline]
    pub(crate) fn try_overwrite(&mut self, bytes: &[u8]) -> bool {
        let fits = |blob: &&mut Blob| {
            (bytes.len()..=bytes.len() + bytes.len() / 8).contains(&blob.capacity())
        };
        let Some(blob) = self.unique_blob_mut().filter(fits) else { return false };
        blob.assign(bytes);
        true
    }
}

impl From<Blob> for RawString {
    #[inline]
    fn from(blob: Blob) -> Self {
        if blob.len() >= MIN_SHARED_LEN {
            Self::Shared(SharedBlob::new(blob))
        } else {
            Self::Owned(blob)
        }
    }
}

impl DynValue for RawString {
    #[inline]
    fn len(&self) -> usize {
        self.blob().len()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn memory_usage(&self, _: usize) -> usize {
        self.blob().memory_usage()
    }

    fn as_single_block(&self) -> Option<&[u8]> {
        Some(self.blob())
    }

    #[inline]
    fn prefetch(&self, _: Option<&Key>, _: usize) -> bool {
        match self {
            Self::Owned(blob) => prefetch_bytes(blob),
            Self::Shared(blob) => crate::os::prefetch(std::ptr::from_ref::<Blob>(blob)),
        }
        false
    }

    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool {
        rdb::save(IntOrBytes::Bytes(self.blob()), slice)
    }

    fn digest(&self, _: i64, visit: &mut dyn FnMut(&[IntOrBytes<'_>])) {
        visit(&[IntOrBytes::Bytes(self.blob())]);
    }

    fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        self.unique_blob_mut().is_none_or(|blob| blob.free_incrementally(budget))
    }

    fn defrag_step(&mut self, _: u64) -> u64 {
        if let Some(blob) = self.unique_blob_mut() {
            blob.defrag_step();
        }
        0
    }
}

impl StoredValue for RawString {
    const TYPE: ObjectType = ObjectType::String;
    const DELETES_WHEN_EMPTY: bool = false;
}

/// A string value, borrowed, in any of its three encodings.
#[derive(Clone, Copy)]
pub enum StringRef<'a> {
    Int(i64),
    Embstr(&'a [u8]),
    RawString(&'a RawString),
}

impl<'a> StringRef<'a> {
    #[inline(always)]
    pub fn to_int_or_bytes(self) -> IntOrBytes<'a> {
        match self {
            Self::Int(number) => IntOrBytes::Int(number),
            Self::Embstr(bytes) => IntOrBytes::Bytes(bytes),
            Self::RawString(raw) => IntOrBytes::Bytes(raw.blob()),
        }
    }

    #[inline]
    pub fn to_bytes<'b>(self, buffer: &'b mut IntBuffer) -> &'b [u8]
    where
        'a: 'b,
    {
        self.to_int_or_bytes().to_bytes(buffer)
    }

    #[inline(always)]
    pub(crate) fn add_to_reply(self, reply: &mut Reply) -> Replied {
        match self {
            Self::RawString(RawString::Shared(blob)) => reply.add_shared_bulk(blob.to_blob_ref()),
            _ => reply.add_bulk_value(self.to_int_or_bytes()),
        }
    }
}
