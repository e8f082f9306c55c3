//! Fast encoders for headers and bulk strings, which make up nearly all of RESP.
//!
//! A reply of twenty elements has sixty small parts. Appending each to a `Vec` would check capacity
//! and call `memcpy` every time, so these check once per element and use a few fixed-size stores.

#![allow(unsafe_code)]

use std::alloc::Allocator;
use std::fmt::NumBuffer;

use crate::os::copy_bytes;

/// A type prefix, a sign, nineteen digits and CRLF, rounded up.
const MAX_HEADER_LEN: usize = 24;

/// Headers of small numbers: a zero byte for the prefix, the digits, CRLF and, last, the length.
static HEADERS: [u64; 1000] = {
    let mut headers = [0; 1000];
    let mut number = 0;
    while number < 1000 {
        let digits = 1 + (number >= 10) as usize + (number >= 100) as usize;
        let (mut bytes, mut rest, mut index) = ([0; 8], number, digits);
        while index > 0 {
            bytes[index] = b'0' + (rest % 10) as u8;
            rest /= 10;
            index -= 1;
        }
        bytes[digits + 1] = b'\r';
        bytes[digits + 2] = b'\n';
        bytes[7] = digits as u8 + 3;
        headers[number] = u64::from_le_bytes(bytes);
        number += 1;
    }
    headers
};

/// A write position in the unused capacity of a buffer.
struct Cursor(*mut u8);

impl Cursor {
    /// # Safety
    /// The remaining capacity is at least `bytes.len()`.
    #[inline(always)]
    unsafe fn write_bytes(&mut self, bytes: &[u8]) {
        // SAFETY: guaranteed by the caller.
        unsafe {
            copy_bytes(bytes, self.0);
            self.0 = self.0.add(bytes.len());
        }
    }

    /// # Safety
    /// The remaining capacity is at least [`MAX_HEADER_LEN`] bytes.
    #[inline(always)]
    unsafe fn write_header(&mut self, prefix: u8, number: i64) {
        // SAFETY: guaranteed by the caller.
        unsafe {
            let Some(header) = HEADERS.get(number as usize) else {
                return *self = Self(self.0).write_long_header(prefix, number);
            };
            self.0.cast::<[u8; 8]>().write((header | u64::from(prefix)).to_le_bytes());
            self.0 = self.0.add((header >> 56) as usize);
        }
    }

    /// # Safety
    /// As for [`Self::write_header`].
    #[inline(never)]
    unsafe fn write_long_header(mut self, prefix: u8, number: i64) -> Self {
        // SAFETY: guaranteed by the caller.
        unsafe {
            self.write_bytes(&[prefix]);
            self.write_bytes(number.format_into(&mut NumBuffer::new()).as_bytes());
            self.write_bytes(b"\r\n");
        }
        self
    }
}

/// Reserves `additional` bytes and a margin. A huge string would otherwise fill its buffer exactly,
/// and the few bytes after it would double that buffer.
#[cold]
#[inline(never)]
fn grow(out: &mut Vec<u8, impl Allocator>, additional: usize) {
    out.reserve(additional + additional / 64);
}

#[inline(always)]
fn append(out: &mut Vec<u8, impl Allocator>, additional: usize, fill: impl FnOnce(&mut Cursor)) {
    if out.capacity() - out.len() < additional {
        grow(out, additional);
    }
    // SAFETY: `fill` writes every byte that it moves the cursor over, within the reserved capacity.
    unsafe {
        let start = out.as_mut_ptr();
        let mut cursor = Cursor(start.add(out.len()));
        fill(&mut cursor);
        out.set_len(cursor.0.offset_from_unsigned(start));
    }
}

/// The length of a line such as `*3`, with its CRLF.
#[inline]
pub(crate) fn get_header_len(number: usize) -> usize {
    match HEADERS.get(number) {
        Some(header) => (header >> 56) as usize,
        None => number.ilog10() as usize + 4,
    }
}

/// A line such as `*3` or `:-1`.
#[inline]
pub(crate) fn write_header(out: &mut Vec<u8, impl Allocator>, prefix: u8, number: i64) {
    // SAFETY: `append` reserves that capacity.
    append(out, MAX_HEADER_LEN, |cursor| unsafe { cursor.write_header(prefix, number) });
}

#[inline(always)]
pub(crate) fn write_bulk(out: &mut Vec<u8, impl Allocator>, bytes: &[u8]) {
    // SAFETY: `append` reserves that capacity.
    append(
        out,
        MAX_HEADER_LEN + bytes.len() + 2,
        #[inline(always)]
        |cursor| unsafe {
            cursor.write_header(b'$', bytes.len() as i64);
            cursor.write_bytes(bytes);
            cursor.write_bytes(b"\r\n");
        },
    );
}

/// An integer as a bulk string. Collections of ids and timestamps are mostly this, so it is printed
/// eight digits at a time in a register, instead of digit by digit and then copied.
#[inline(always)]
pub(crate) fn write_bulk_integer(out: &mut Vec<u8, impl Allocator>, number: i64) {
    const GROUP: u64 = 100_000_000;
    let unsigned = number as u64;
    if unsigned < GROUP {
        write_bulk_digits(out, count_digits(unsigned), unsigned, []);
    } else if unsigned < GROUP * GROUP {
        write_bulk_digits(out, count_digits(unsigned), unsigned / GROUP, [unsigned % GROUP]);
    } else {
        write_long_bulk_integer(out, number);
    }
}

/// The next element's address depends on this, so it is found without waiting for the digits.
#[inline(always)]
fn count_digits(number: u64) -> usize {
    /// For each bit width, the fewest digits that such a number has, and the first that has more.
    static WIDTHS: [(u64, u64); 64] = {
        let mut widths = [(0, 0); 64];
        let mut index = 0;
        while index < 64 {
            let digit_count = (1u64 << index).ilog10() + 1;
            widths[index] = (digit_count as u64, 10u64.pow(digit_count));
            index += 1;
        }
        widths
    };
    let (digit_count, limit) = WIDTHS[(number | 1).ilog2() as usize];
    digit_count as usize + usize::from(number >= limit)
}

/// A bulk string of `first`, without leading zeros, and then eight digits for each of `groups`.
#[inline(always)]
fn write_bulk_digits<const COUNT: usize>(
    out: &mut Vec<u8, impl Allocator>,
    digit_count: usize,
    first: u64,
    groups: [u64; COUNT],
) {
    const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
    let leading_zeros = 8 + 8 * COUNT - digit_count;
    // The bytes after the digits are overwritten.
    let text = match HEADERS.get(first as usize) {
        Some(header) => header >> 8,
        None => (split_eight_digits(first) | ZEROS) >> (8 * leading_zeros),
    };
    // SAFETY: `append` reserves that capacity, and the cursor moves back only over written bytes.
    append(
        out,
        MAX_HEADER_LEN + 8 + 8 * COUNT + 2,
        #[inline(always)]
        |cursor| unsafe {
            let start = cursor.0;
            cursor.write_bytes(&(HEADERS[digit_count] | u64::from(b'$')).to_le_bytes());
            cursor.0 = start.add(4 + usize::from(COUNT > 0 && digit_count > 9));
            cursor.write_bytes(&text.to_le_bytes());
            cursor.0 = cursor.0.sub(leading_zeros);
            for group in groups {
                cursor.write_bytes(&(split_eight_digits(group) | ZEROS).to_le_bytes());
            }
            cursor.write_bytes(b"\r\n");
        },
    );
}

#[inline(never)]
fn write_long_bulk_integer(out: &mut Vec<u8, impl Allocator>, number: i64) {
    write_bulk(out, number.format_into(&mut NumBuffer::new()).as_bytes());
}

/// One digit in each byte, the most significant lowest. The number is split in two halves, those in
/// four pairs and those in eight digits, each time dividing all the parts with one multiplication.
#[inline(always)]
fn split_eight_digits(number: u64) -> u64 {
    let halves = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((halves * 10_486) >> 20) & 0x7F_0000_007F;
    let pairs = hundreds | (halves - hundreds * 100) << 16;
    let tens = ((pairs * 103) >> 10) & 0xF_000F_000F_000F;
    tens | (pairs - tens * 10) << 8
}

/// A command as a client would send it.
#[inline]
pub fn encode_request<A: AsRef<[u8]>>(out: &mut Vec<u8, impl Allocator>, args: &[A]) {
    write_header(out, b'*', args.len() as i64);
    for arg in args {
        write_bulk(out, arg.as_ref());
    }
}

/// Appends a command that is already encoded.
#[inline]
pub(crate) fn append_request(out: &mut Vec<u8, impl Allocator>, request: &[u8]) {
    if out.capacity() - out.len() < request.len() {
        grow(out, request.len());
    }
    out.extend_from_slice(request);
}
