//! Integers of any width at any bit offset of a string, for BITFIELD.

use std::ops::Range;

use super::required_len;

/// The behaviour when a value does not fit its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

/// A big-endian integer: 1 to 64 bits if signed, 1 to 63 if not, so its value fits an `i64`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BitField {
    pub offset: u64,
    pub width: u32,
    pub(crate) signed: bool,
}

impl BitField {
    /// The bytes that the field touches: nine at most.
    #[inline]
    pub(crate) fn byte_range(self) -> Range<usize> {
        (self.offset / 8) as usize..required_len(self.offset + u64::from(self.width) - 1)
    }

    /// Returns the bytes of `byte_range` as one integer, and the field's shift within it.
    #[inline]
    fn read_window(self, bytes: &[u8]) -> (u128, u32) {
        let byte = |at| u128::from(bytes.get(at).copied().unwrap_or(0));
        let shift = self.byte_range().end as u64 * 8 - self.offset - u64::from(self.width);
        (self.byte_range().fold(0, |window, at| window << 8 | byte(at)), shift as u32)
    }

    /// The low `width` bits of `number`, as this field reads them.
    #[inline]
    fn wrap_to_width(self, number: u64) -> i64 {
        let unused = 64 - self.width;
        if self.signed {
            (number << unused) as i64 >> unused
        } else {
            (number << unused >> unused) as i64
        }
    }

    /// Bits past the end of the string are clear.
    #[inline]
    pub fn get(self, bytes: &[u8]) -> i64 {
        let (window, shift) = self.read_window(bytes);
        self.wrap_to_width((window >> shift) as u64)
    }

    /// The field must lie within the string.
    #[inline]
    pub fn set(self, bytes: &mut [u8], value: i64) {
        let (window, shift) = self.read_window(bytes);
        let mask = ((1 << self.width) - 1) << shift;
        let mut window = window & !mask | (value as u128) << shift & mask;
        for byte in bytes[self.byte_range()].iter_mut().rev() {
            *byte = window as u8;
            window >>= 8;
        }
    }

    /// The value to store for `requested` under `overflow`, or `None` if the operation fails.
    #[inline]
    pub(crate) fn apply_overflow(self, requested: i128, overflow: Overflow) -> Option<i64> {
        let max = (1 << (self.width - u32::from(self.signed))) - 1;
        let clamped = requested.clamp(if self.signed { -max - 1 } else { 0 }, max);
        match overflow {
            Overflow::Wrap => Some(self.wrap_to_width(requested as u64)),
            Overflow::Fail if clamped != requested => None,
            _ => Some(clamped as i64),
        }
    }
}
