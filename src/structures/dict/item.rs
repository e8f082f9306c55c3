//! The items of a dict: blocks that contain their own key.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use crate::os::{CACHE_LINE, prefetch};

/// An owning pointer to one block. A bucket stores only the address.
///
/// # Safety
/// The item consists of its address only: `from_address(item.address())` is the same item.
pub unsafe trait Item: Sized {
    fn address(&self) -> NonNull<u8>;

    /// # Safety
    /// `address` is that of an item that was leaked, and is reclaimed only once.
    unsafe fn from_address(address: NonNull<u8>) -> Self;

    fn key_of(item: Ref<'_, Self>) -> &[u8];

    /// The time at which [`Dict::expire_step`](super::Dict::expire_step) should next visit the
    /// item.
    fn expire_ms_of(item: Ref<'_, Self>) -> Option<i64>;

    /// What the item adds to [`Dict::item_bytes`](super::Dict::item_bytes).
    #[inline(always)]
    fn get_counted_bytes(_item: Ref<'_, Self>) -> usize {
        0
    }

    #[inline(always)]
    fn view(&self) -> Ref<'_, Self> {
        Ref { address: self.address(), item: PhantomData }
    }
}

#[inline(always)]
pub(super) fn into_address<T: Item>(item: T) -> NonNull<u8> {
    ManuallyDrop::new(item).address()
}

/// A borrowed item. It replaces `&T`, which a bucket of six-byte addresses cannot provide.
pub struct Ref<'a, T> {
    address: NonNull<u8>,
    item: PhantomData<&'a T>,
}

impl<'a, T: Item> Ref<'a, T> {
    /// # Safety
    /// `address` is that of an item that stays alive and unchanged for `'a`.
    #[inline(always)]
    pub(crate) unsafe fn from_address(address: NonNull<u8>) -> Self {
        Self { address, item: PhantomData }
    }

    #[inline(always)]
    pub fn address(self) -> NonNull<u8> {
        self.address
    }

    #[inline(always)]
    pub fn key(self) -> &'a [u8] {
        T::key_of(self)
    }

    /// Prefetches the item. Blocks are packed tightly, so a small one often spans two lines.
    #[inline(always)]
    pub(crate) fn prefetch(self) {
        prefetch(self.address.as_ptr());
        prefetch(self.address.as_ptr().wrapping_add(CACHE_LINE - 1));
    }

    /// [`Self::prefetch`], for an item that has this key, which may be long.
    #[inline(always)]
    pub(crate) fn prefetch_for(self, key: &[u8]) {
        self.prefetch();
        for line in 0..((key.len() + CACHE_LINE / 2) / CACHE_LINE).min(3) {
            prefetch(self.address.as_ptr().wrapping_add((line + 2) * CACHE_LINE - 1));
        }
    }
}

impl<T> Clone for Ref<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ref<'_, T> {}
