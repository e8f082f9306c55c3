//! Pointers in 48 bits, which is all that a user-space address uses.

use std::ptr::{self, NonNull};

pub(crate) const ADDRESS_BITS: u32 = 48;

/// An address in little-endian order.
pub(crate) type Address = [u8; 6];

/// Returns the address of `pointer` in the low bits of a word, whose other bits are zero.
#[inline(always)]
pub(crate) fn pack_word(pointer: NonNull<u8>) -> u64 {
    let word = pointer.as_ptr().expose_provenance() as u64;
    assert!(word >> ADDRESS_BITS == 0);
    word
}

/// Reverses [`pack_word`], ignoring the bits above the address.
#[inline(always)]
pub(crate) fn unpack_word(word: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut((word % (1 << ADDRESS_BITS)) as usize)
}

#[inline(always)]
pub(crate) fn pack_bytes(pointer: NonNull<u8>) -> Address {
    let [address @ .., _, _] = pack_word(pointer).to_le_bytes();
    address
}

#[inline(always)]
pub(crate) fn unpack_bytes([a, b, c, d, e, f]: Address) -> *mut u8 {
    unpack_word(u64::from_le_bytes([a, b, c, d, e, f, 0, 0]))
}
