//! The 80-bit floats of INCRBYFLOAT.
//!
//! Redis adds in C's `long double` and prints 17 decimals, which is why 0.1 + 0.2 is `0.3` there.
//! Rust has no such type, so a library does the arithmetic, with the same result on every
//! processor. Its general conversions from and to text take microseconds. Typical numbers fit in
//! 128 bits, though, where one exact division parses them and one multiplication formats them.
//!
//! ```text
//! | sign | exponent + 16383 (15 bits) | significand (64 bits, the point after the first) |
//! ```

use std::fmt::NumBuffer;
use std::ops::{Add, Neg};

use rustc_apfloat::Float;
use rustc_apfloat::ieee::X87DoubleExtended;

use super::float_literal::parse_slow_path;

/// A number is its significand, read as an integer, times two to the (stored exponent - BIAS).
const BIAS: i32 = 16383 + 63;
const SIGN_BIT: u32 = 79;
const DECIMALS: usize = 17;
const DECIMAL_UNIT: u64 = 10u64.pow(DECIMALS as u32);

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

/// A buffer for formatting a [`LongDouble`]. Only values of 2^64 or more in magnitude use the heap.
pub struct LongDoubleBuffer {
    inline: [u8; 40],
    heap: Vec<u8>,
}

impl LongDoubleBuffer {
    pub fn new() -> Self {
        Self { inline: [0; 40], heap: Vec::new() }
    }
}

impl Default for LongDoubleBuffer {
    fn default() -> Self {
        Self::new()
    }
}

impl LongDouble {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    /// Accepts the same syntax as [`parse_double`](super::parse_double).
    pub fn parse(text: &[u8]) -> Option<Self> {
        /// As in Redis. It is longer than any number that `format` prints.
        const MAX_TEXT_LEN: usize = 5119;
        if text.len() > MAX_TEXT_LEN {
            return None;
        }
        Self::parse_fast_path(text)
            .or_else(|| parse_slow_path(str::from_utf8(text).ok()?).map(Self))
    }

    /// Parses a decimal without an exponent whose digits fit in 128 bits.
    fn parse_fast_path(text: &[u8]) -> Option<Self> {
        let (negative, text) = text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest));
        if text.len() > 38 || !text.first()?.is_ascii_digit() {
            return None;
        }
        let (mut digits, mut decimals) = (0u128, None);
        for (index, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + u128::from(byte - b'0'),
                b'.' if decimals.is_none() => decimals = Some((text.len() - index - 1) as u32),
                _ => return None,
            }
        }
        // Dividing by 10^n is dividing by 5^n and moving the binary point. A divisor below 2^63
        // leaves at least 65 bits of quotient: the significand and the bit that rounds it.
        let decimals = decimals.unwrap_or(0);
        let divisor = 5i64.checked_pow(decimals)? as u128;
        Some(Self::from_ratio(negative, digits, divisor, -(decimals as i32)))
    }

    /// The nearest value to `dividend / divisor * 2^exponent`, ties to even.
    fn from_ratio(negative: bool, dividend: u128, divisor: u128, exponent: i32) -> Self {
        let sign = u128::from(negative) << SIGN_BIT;
        if dividend == 0 {
            return Self(X87DoubleExtended::from_bits(sign));
        }
        let shift = dividend.leading_zeros();
        let quotient = (dividend << shift) / divisor;
        let is_inexact = quotient * divisor != dividend << shift;
        let dropped_bits = 64 - quotient.leading_zeros();
        let significand = shift_right_rounded(quotient, dropped_bits, is_inexact);
        let carry = (significand >> 64) as u32;
        let stored_exponent = BIAS + exponent - shift as i32 + (dropped_bits + carry) as i32;
        let bits = sign | (stored_exponent as u128) << 64 | significand >> carry;
        Self(X87DoubleExtended::from_bits(bits))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// Formats 17 decimals without their trailing zeros, and never an exponent.
    pub fn format(self, digits: &mut LongDoubleBuffer) -> &[u8] {
        let negative = self.0.is_negative();
        if !self.is_finite() {
            return if self.0.is_nan() { b"nan" } else { &b"-inf"[usize::from(!negative)..] };
        }
        let bits = self.0.to_bits();
        let (significand, exponent) = (bits as u64, (bits >> 64 & 0x7fff) as i32 - BIAS);
        if exponent > 0 {
            digits.heap = format_large(negative, significand, exponent as u32);
            return &digits.heap;
        }
        // 64 bits times 10^17 fit in 121, so this is exact until the one rounding.
        let scaled = u128::from(significand) * u128::from(DECIMAL_UNIT);
        let scaled = shift_right_rounded(scaled, exponent.unsigned_abs().min(127), false);
        let integer = (scaled / u128::from(DECIMAL_UNIT)) as u64;
        let fraction = (scaled - u128::from(integer) * u128::from(DECIMAL_UNIT)) as u64;

        let mut len = 0;
        let mut write = |part: &[u8]| {
            digits.inline[len..len + part.len()].copy_from_slice(part);
            len += part.len();
        };
        if negative && scaled != 0 {
            write(b"-");
        }
        write(integer.format_into(&mut NumBuffer::new()).as_bytes());
        if fraction != 0 {
            write(b".");
            // The added unit keeps the fraction's leading zeros.
            write(
                (DECIMAL_UNIT + fraction).format_into(&mut NumBuffer::new())[1..]
                    .trim_end_matches('0')
                    .as_bytes(),
            );
        }
        &digits.inline[..len]
    }
}

impl From<i64> for LongDouble {
    fn from(integer: i64) -> Self {
        Self::from_ratio(integer < 0, integer.unsigned_abs().into(), 1, 0)
    }
}

impl Neg for LongDouble {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

/// `value / 2^shift` to the nearest integer, ties to even. `is_inexact` means that the true value
/// is slightly greater than `value`, so an apparent tie rounds up.
fn shift_right_rounded(value: u128, shift: u32, is_inexact: bool) -> u128 {
    let quotient = value >> shift;
    let twice_remainder = (value - (quotient << shift)) * 2;
    let unit = 1 << shift;
    quotient
        + u128::from(
            twice_remainder > unit || twice_remainder == unit && (is_inexact || quotient & 1 == 1),
        )
}

/// Formats `significand * 2^exponent` by long multiplication, 17 digits to a limb.
#[cold]
fn format_large(negative: bool, significand: u64, mut exponent: u32) -> Vec<u8> {
    let unit = u128::from(DECIMAL_UNIT);
    let mut limbs = vec![significand % DECIMAL_UNIT, significand / DECIMAL_UNIT];
    while exponent > 0 {
        let shift = exponent.min(56);
        exponent -= shift;
        let mut carry = 0;
        for limb in &mut limbs {
            let product = (u128::from(*limb) << shift) + carry;
            *limb = (product % unit) as u64;
            carry = product / unit;
        }
        if carry > 0 {
            limbs.push(carry as u64);
        }
    }
    let digits: String = limbs.iter().rev().map(|limb| format!("{limb:0DECIMALS$}")).collect();
    [if negative { "-" } else { "" }, digits.trim_start_matches('0')].concat().into_bytes()
}
