//! Doubles: scores, coordinates and timeouts.

use std::fmt::NumBuffer;

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;

use super::float_literal::{is_in_range, parse_slow_path};
use super::grisu::{Decimal, to_decimal};
use super::parse_integer;

/// Integral values up to this magnitude are formatted as integers.
const MAX_INTEGER_FORM: u64 = 1 << 62;

/// Parses a double in the syntax of C's `strtod`, including hexadecimal and `inf`. Rejects NaN,
/// surrounding white space, and a number that overflows to infinity or underflows to zero.
#[inline]
pub fn parse_double(text: &[u8]) -> Option<f64> {
    match parse_integer(text) {
        Some(integer) => Some(integer as f64),
        None => parse_non_integer(text),
    }
}

fn parse_non_integer(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    match text.parse::<f64>() {
        Ok(value) if value.is_normal() => Some(value),
        Ok(value) if value.is_nan() => None,
        Ok(value) => is_in_range(text, value == 0.0, value.is_infinite()).then_some(value),
        Err(_) => {
            parse_slow_path::<Double>(text).map(|value| f64::from_bits(value.to_bits() as u64))
        }
    }
}

/// A stack buffer for [`format_double`].
pub struct DoubleBuffer {
    integer: NumBuffer<i64>,
    formatted: [u8; 32],
}

impl DoubleBuffer {
    #[inline]
    pub fn new() -> Self {
        Self { integer: NumBuffer::new(), formatted: [0; 32] }
    }
}

impl Default for DoubleBuffer {
    fn default() -> Self {
        Self::new()
    }
}

/// Formats `value` so that it round-trips, exactly as Redis does: `3`, `0.25`, `1e+30`, `1.5e-9`,
/// `-0`, `inf`.
#[inline]
pub fn format_double(value: f64, digits: &mut DoubleBuffer) -> &[u8] {
    match as_exact_integer(value) {
        Some(integer) => integer.format_into(&mut digits.integer).as_bytes(),
        None => format_grisu(value, digits),
    }
}

/// Returns `value` as an integer, if it is formatted as one.
#[inline(always)]
pub(crate) fn as_exact_integer(value: f64) -> Option<i64> {
    let integer = value as i64;
    // Comparing bits rather than values excludes negative zero.
    let is_exact = (integer as f64).to_bits() == value.to_bits();
    (is_exact && integer.unsigned_abs() <= MAX_INTEGER_FORM).then_some(integer)
}

/// [`format_double`] without its case for whole numbers, so 10^17 is `1e+17`, as in DEBUG DIGEST.
pub(crate) fn format_grisu(value: f64, digits: &mut DoubleBuffer) -> &[u8] {
    match value {
        f64::INFINITY => return b"inf",
        f64::NEG_INFINITY => return b"-inf",
        0.0 if value.is_sign_positive() => return b"0",
        0.0 => return b"-0",
        _ if value.is_nan() => return b"nan",
        _ => {}
    }
    let len = to_decimal(value.abs()).write_to(value < 0.0, &mut digits.formatted);
    &digits.formatted[..len]
}

impl Decimal {
    /// Writes the number into `out` and returns its length.
    fn write_to(&self, negative: bool, out: &mut [u8]) -> usize {
        const ZEROS: &[u8] = b"00000000";
        let mut buffer = NumBuffer::new();
        let digits = self.digits.format_into(&mut buffer).as_bytes();
        let digits_before_point = digits.len() as i32 + self.exponent;
        let scientific_exponent = digits_before_point - 1;

        let mut len = 0;
        let mut write = |parts: &[&[u8]]| {
            for part in parts {
                out[len..len + part.len()].copy_from_slice(part);
                len += part.len();
            }
        };
        if negative {
            write(&[b"-"]);
        }
        let is_plain_fraction =
            self.exponent < 0 && (self.exponent > -7 || scientific_exponent.abs() < 4);
        if (0..8).contains(&self.exponent) {
            write(&[digits, &ZEROS[..self.exponent as usize]]);
        } else if is_plain_fraction && digits_before_point <= 0 {
            write(&[b"0.", &ZEROS[..-digits_before_point as usize], digits]);
        } else if is_plain_fraction {
            let (integer, fraction) = digits.split_at(digits_before_point as usize);
            write(&[integer, b".", fraction]);
        } else {
            let point: &[u8] = if digits.len() > 1 { b"." } else { b"" };
            write(&[
                &digits[..1],
                point,
                &digits[1..],
                if scientific_exponent < 0 { b"e-" } else { b"e+" },
            ]);
            write(&[scientific_exponent.abs().format_into(&mut NumBuffer::new()).as_bytes()]);
        }
        len
    }
}
