//! Large strings and list elements that move between a socket and their key without a copy.
//!
//! Keys own such a value. A reply that sends it, or the request that received it, only refers to it.
//! While no key owns it, because it has yet to be stored or was overwritten, deleted or evicted, it
//! is client memory.

use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;

use super::Blob;
use crate::os::client_memory::TrackedBytes;

/// From this length, sharing a value with a reply is cheaper than copying it.
pub(crate) const MIN_SHARED_LEN: usize = 8 << 10;

/// A block that holds one bulk string.
pub trait SharedValue: 'static {
    fn get_bytes(&self) -> &[u8];

    fn get_allocated_bytes(&self) -> usize;
}

impl SharedValue for Blob {
    #[inline]
    fn get_bytes(&self) -> &[u8] {
        self
    }

    fn get_allocated_bytes(&self) -> usize {
        self.memory_usage()
    }
}

/// A part of a reply.
impl SharedValue for Vec<u8> {
    fn get_bytes(&self) -> &[u8] {
        self
    }

    fn get_allocated_bytes(&self) -> usize {
        self.capacity()
    }
}

struct Allocation<T: ?Sized> {
    owner_count: Cell<u32>,
    /// Zero while it has an owner.
    client_memory: TrackedBytes,
    value: T,
}

/// A key's reference to a value. COPY makes a second one.
pub struct Shared<T: SharedValue>(Rc<Allocation<T>>);

/// A client's reference to a value.
pub struct SharedRef<T: ?Sized>(Rc<Allocation<T>>);

pub type SharedBlob = Shared<Blob>;

/// A reply's reference to a string or a list element.
pub type BlobRef = SharedRef<dyn SharedValue>;

impl<T: SharedValue> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Rc::new(Allocation {
            owner_count: Cell::new(1),
            client_memory: TrackedBytes::default(),
            value,
        }))
    }

    #[inline]
    pub(crate) fn to_blob_ref(&self) -> BlobRef {
        SharedRef(Rc::<Allocation<T>>::clone(&self.0))
    }

    /// Whether no client and no other key refers to the value.
    #[inline]
    pub(crate) fn is_unique(&self) -> bool {
        Rc::strong_count(&self.0) == 1
    }

    /// The value, unless a client or another key refers to it.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        Rc::get_mut(&mut self.0).map(|allocation| &mut allocation.value)
    }

    /// The value, copied first if a client or another key refers to it.
    pub(crate) fn make_mut(&mut self) -> &mut T
    where
        T: Clone,
    {
        if self.get_mut().is_none() {
            *self = Self::new(self.0.value.clone());
        }
        self.get_mut().expect("a new copy has one reference")
    }
}

impl<T: SharedValue> Clone for Shared<T> {
    fn clone(&self) -> Self {
        SharedRef(Rc::clone(&self.0)).into_owner()
    }
}

impl<T: SharedValue> Drop for Shared<T> {
    fn drop(&mut self) {
        self.0.owner_count.update(|count| count - 1);
        if self.0.owner_count.get() == 0 {
            let bytes = self.0.value.get_allocated_bytes() + size_of::<Allocation<T>>();
            self.0.client_memory.set_bytes(bytes);
        }
    }
}

impl<T: SharedValue> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: SharedValue> SharedRef<T> {
    /// A value that no key owns yet.
    pub(crate) fn new(value: T) -> Self {
        Self(Rc::clone(&Shared::new(value).0))
    }

    pub(crate) fn into_owner(self) -> Shared<T> {
        self.0.owner_count.update(|count| count + 1);
        self.0.client_memory.set_bytes(0);
        Shared(self.0)
    }
}

impl SharedRef<Blob> {
    /// [`Blob::free_incrementally`], unless there is another reference.
    pub(crate) fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        Rc::get_mut(&mut self.0)
            .is_none_or(|allocation| allocation.value.free_incrementally(budget))
    }
}

impl<T: ?Sized> Clone for SharedRef<T> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

/// A copy that no key owns, such as a published message.
impl From<&[u8]> for BlobRef {
    fn from(bytes: &[u8]) -> Self {
        Shared::new(Blob::from(bytes)).to_blob_ref()
    }
}

impl<T: SharedValue + ?Sized> Deref for SharedRef<T> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.value.get_bytes()
    }
}
