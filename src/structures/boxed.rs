//! A `Box` that needs no alignment.
//!
//! An enum with a `Box` in one variant takes a multiple of eight bytes, and pads the key before it.
//! That is 5% of the memory that a small hash or set needs.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::os::heap;

#[repr(C, packed)]
pub struct Boxed<T>(NonNull<T>);

impl<T> Boxed<T> {
    pub fn new(value: T) -> Self {
        heap::charge_global_bytes(size_of::<T>() as isize);
        Self(NonNull::from(Box::leak(Box::new(value))))
    }
}

impl<T> Drop for Boxed<T> {
    fn drop(&mut self) {
        heap::charge_global_bytes(-(size_of::<T>() as isize));
        // SAFETY: the pointer came from a box, and has no other owner.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl<T> Deref for Boxed<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the value lives as long as `self`, and is borrowed with it.
        unsafe { &*self.0.as_ptr() }
    }
}

impl<T> DerefMut for Boxed<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.0.as_ptr() }
    }
}

impl<T: Clone> Clone for Boxed<T> {
    fn clone(&self) -> Self {
        Self::new(T::clone(self))
    }
}
