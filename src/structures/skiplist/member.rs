//! A pointer from the levels to a record that the dict owns.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use crate::structures::address::{Address, pack_bytes, unpack_bytes};
use crate::structures::dict::{Record, Ref};

/// A member that has not been read yet. Passing it around costs no cache miss.
#[derive(Clone, Copy)]
pub struct Member<'a>(pub(super) Ref<'a, Record>);

impl<'a> Member<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0.key()
    }

    #[inline]
    pub(crate) fn prefetch(self) {
        self.0.prefetch();
    }

    #[inline]
    pub(super) fn address(self) -> Address {
        pack_bytes(self.0.address())
    }

    /// # Safety
    /// `address` is that of a record which is neither moved nor freed while the result is used.
    #[inline]
    pub(super) unsafe fn from_address(address: Address) -> Self {
        // SAFETY: guaranteed by the caller.
        Self(unsafe { Ref::from_address(NonNull::new_unchecked(unpack_bytes(address))) })
    }
}
