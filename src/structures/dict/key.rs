//! Keys and their hash.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Deref;

use sha2::{Digest, Sha256};
use siphasher::sip::SipHasher13;

use crate::text::bytes_equal;

thread_local! {
    /// One secret for the whole thread, so a member hashed for one set can be looked up in another.
    /// SCAN shows clients the order of the buckets; SipHash prevents them from deriving the secret
    /// from it and sending keys that all collide.
    static HASH_KEY: Cell<[u8; 16]> = const { Cell::new([0; 16]) };
    static GUARD_COUNT: Cell<usize> = const { Cell::new(0) };
}

/// Keeps this thread's hash key from changing. It must outlive the dicts that use the key.
pub(crate) struct HashKeyGuard(PhantomData<*const ()>);

impl HashKeyGuard {
    /// Derives the hash key from `seed`, unless another guard exists on this thread.
    pub(crate) fn acquire(seed: &[u8]) -> Self {
        if GUARD_COUNT.replace(GUARD_COUNT.get() + 1) == 0 {
            HASH_KEY.set(*Sha256::digest(seed).first_chunk().expect("a digest has 32 bytes"));
        }
        Self(PhantomData)
    }
}

impl Drop for HashKeyGuard {
    fn drop(&mut self) {
        GUARD_COUNT.set(GUARD_COUNT.get() - 1);
    }
}

/// The bits that are zero in every hash: above any bucket index, and below the tag. A [`Key`] keeps
/// its partition number there, plus one.
const PARTITION_MASK: u64 = 0x7fff << PARTITION_SHIFT;
const PARTITION_SHIFT: u32 = 41;

#[inline]
pub fn hash(bytes: &[u8]) -> u64 {
    SipHasher13::new_with_key(&HASH_KEY.get()).hash(bytes) & !PARTITION_MASK
}

/// Bytes with a cached hash, so that a key that is prefetched and then used is hashed once, and
/// bytes that are never looked up in a dict are not hashed at all.
#[derive(Clone, Debug, Default)]
pub struct Key<'a> {
    bytes: &'a [u8],
    /// Zero until it is computed.
    hash: Cell<u64>,
}

impl<'a> Key<'a> {
    #[inline]
    pub const fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, hash: Cell::new(0) }
    }

    /// The bytes, with lifetime `'a` rather than that of the key.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn hash(&self) -> u64 {
        if self.hash.get() == 0 {
            self.hash.set(hash(self.bytes));
        }
        self.hash.get() & !PARTITION_MASK
    }

    /// Caches a number below 32,767 that `compute` derives from the bytes, such as a hash slot.
    #[inline(always)]
    pub(crate) fn get_or_compute_partition(&self, compute: impl FnOnce(&[u8]) -> u16) -> u16 {
        if self.hash.get() & PARTITION_MASK == 0 {
            self.hash.set(self.hash() | (u64::from(compute(self.bytes)) + 1) << PARTITION_SHIFT);
        }
        ((self.hash.get() & PARTITION_MASK) >> PARTITION_SHIFT) as u16 - 1
    }

    /// Takes the cached hash of the first of `keys` that is equal to this one, if any is.
    #[inline]
    pub(crate) fn copy_hash_from(&self, keys: &[Key<'_>]) {
        if let Some(equal) = keys.iter().find(|key| key.matches(self.bytes)) {
            self.hash.set(equal.hash.get());
        }
    }

    #[inline]
    pub(crate) fn detach(&self) -> DetachedKey {
        DetachedKey { len: self.bytes.len(), hash: self.hash.get() }
    }

    #[inline(always)]
    pub fn matches(&self, other: &[u8]) -> bool {
        bytes_equal(self.bytes, other)
    }
}

/// A [`Key`] without its bytes, for a key that is copied and used later.
pub(crate) struct DetachedKey {
    pub len: usize,
    hash: u64,
}

impl DetachedKey {
    /// Returns the key whose copy is at the start of `bytes`.
    #[inline]
    pub fn attach<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        Key { bytes: &bytes[..self.len], hash: Cell::new(self.hash) }
    }
}

impl Deref for Key<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl AsRef<[u8]> for Key<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.bytes
    }
}
