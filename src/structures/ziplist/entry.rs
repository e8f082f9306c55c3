//! One entry of a ziplist: a header, the text if it is not an integer, and a backlen.
//!
//! ```text
//! 0xxxxxxx                    integer, 0 to 127
//! 10xxxxxx  text              text of up to 63 bytes
//! 110xxxxx  xxxxxxxx          integer, 13 bits
//! 1110xxxx  xxxxxxxx  text    text of up to 4,095 bytes
//! 11110000  4 bytes   text    longer text
//! 11110001 to 11110100        integer in the next 2, 3, 4 or 8 bytes, lowest first
//! ```
//!
//! The header and the text are the entry's *body*. The backlen holds the length of the body, seven
//! bits to a byte, and is read from right to left: a set top bit means that another byte precedes.

use crate::os::copy_slice;
use crate::text::{IntOrBytes, bytes_equal};

const STR_6: u8 = 0x80;
const INT_13: u8 = 0xC0;
const STR_12: u8 = 0xE0;
const STR_32: u8 = 0xF0;
const INT_16: u8 = 0xF1;
const INT_24: u8 = 0xF2;
const INT_32: u8 = 0xF3;
const INT_64: u8 = 0xF4;

/// The size of a whole entry by its first byte, or 0 where that byte does not determine it. A table
/// has no branch to mispredict when numbers and texts of different sizes are mixed.
const ENTRY_SIZES: [u8; 256] = {
    let mut sizes = [0; 256];
    let mut tag = 0;
    while tag <= INT_64 {
        sizes[tag as usize] = match tag {
            ..STR_6 => 2,
            STR_6..INT_13 => tag - STR_6 + 2,
            INT_13..STR_12 => 3,
            STR_12..=STR_32 => 0,
            INT_16..=INT_32 => tag - INT_16 + 4,
            _ => 10,
        };
        tag += 1;
    }
    sizes
};

/// A value in its canonical encoding, so equal values have equal bytes.
pub(super) struct EncodedEntry<'a> {
    tag: u8,
    /// The rest of the header, lowest byte first.
    number: u64,
    header_len: usize,
    text: &'a [u8],
}

impl<'a> EncodedEntry<'a> {
    #[inline(always)]
    pub fn new(value: IntOrBytes<'a>) -> Self {
        match (value.to_integer(), value) {
            (None, IntOrBytes::Bytes(text)) => Self::from_text(text),
            (Some(number), _) | (_, IntOrBytes::Int(number)) => Self::from_integer(number),
        }
    }

    #[inline(always)]
    fn from_integer(number: i64) -> Self {
        let (tag, header_len) = match number {
            0..128 => (number as u8, 1),
            -0x1000..0x1000 => (INT_13 | ((number >> 8) as u8 & 0x1F), 2),
            -0x8000..0x8000 => (INT_16, 3),
            -0x80_0000..0x80_0000 => (INT_24, 4),
            -0x8000_0000..0x8000_0000 => (INT_32, 5),
            _ => (INT_64, 9),
        };
        Self { tag, number: number as u64, header_len, text: &[] }
    }

    #[inline(always)]
    fn from_text(text: &'a [u8]) -> Self {
        let (tag, header_len) = match text.len() {
            len @ ..64 => (STR_6 | len as u8, 1),
            len @ ..4096 => (STR_12 | (len >> 8) as u8, 2),
            _ => (STR_32, 5),
        };
        Self { tag, number: text.len() as u64, header_len, text }
    }

    #[inline]
    pub(crate) fn body_len(&self) -> usize {
        self.header_len + self.text.len()
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        size_with_backlen(self.body_len())
    }

    /// One byte of the body.
    #[inline(always)]
    pub(crate) fn byte_at(&self, index: usize) -> u8 {
        match index {
            0 => self.tag,
            _ if index < self.header_len => (self.number >> (8 * (index - 1))) as u8,
            _ => self.text[index - self.header_len],
        }
    }

    /// Whether the bytes at `at` are this body. There must be `body_len` of them.
    #[inline(always)]
    pub(crate) fn matches_at(&self, bytes: &[u8], at: usize) -> bool {
        let (header, text) = bytes[at..at + self.body_len()].split_at(self.header_len);
        header.iter().enumerate().all(|(index, &byte)| byte == self.byte_at(index))
            && bytes_equal(text, self.text)
    }

    /// Fills the first `size` bytes of `out`, and returns the rest.
    #[inline(always)]
    pub fn write<'r>(&self, out: &'r mut [u8]) -> &'r mut [u8] {
        let (entry, rest) = out.split_at_mut(self.size());
        let (body, backlen) = entry.split_at_mut(self.body_len());
        body[0] = self.tag;
        let mut number = self.number;
        for byte in &mut body[1..self.header_len] {
            *byte = number as u8;
            number >>= 8;
        }
        copy_slice(self.text, &mut body[self.header_len..]);
        write_backlen(body.len(), backlen);
        rest
    }
}

/// Fills `backlen`, which has the size that `body_len` needs.
#[inline(always)]
pub(super) fn write_backlen(mut body_len: usize, backlen: &mut [u8]) {
    for byte in backlen[1..].iter_mut().rev() {
        *byte = body_len as u8 | 0x80;
        body_len >>= 7;
    }
    backlen[0] = body_len as u8;
}

pub(super) const LONG_HEADER_LEN: usize = 5;

/// The header of a text of 4,096 bytes or more.
pub(super) fn encode_long_header(text_len: usize) -> [u8; LONG_HEADER_LEN] {
    let mut header = [STR_32; LONG_HEADER_LEN];
    header[1..].copy_from_slice(&(text_len as u32).to_le_bytes());
    header
}

/// The size of an entry whose body has `body_len` bytes.
#[inline]
pub(super) fn size_with_backlen(body_len: usize) -> usize {
    body_len + if body_len < 128 { 1 } else { body_len.ilog2() as usize / 7 + 1 }
}

/// Returns the lengths of the header and of the text at `at`, or `None` if the header is truncated
/// or invalid.
#[inline]
pub(super) fn decode_lengths(bytes: &[u8], at: usize) -> Option<(usize, usize)> {
    let (&tag, rest) = bytes.get(at..)?.split_first()?;
    Some(match tag {
        STR_6..INT_13 => (1, usize::from(tag - STR_6)),
        STR_12..STR_32 => (2, usize::from(tag & 0x0F) << 8 | usize::from(*rest.first()?)),
        STR_32 => (5, u32::from_le_bytes(*rest.first_chunk()?) as usize),
        ..=INT_64 => (usize::from(ENTRY_SIZES[usize::from(tag)]) - 1, 0),
        _ => return None,
    })
}

/// The name of the encoding that starts with `tag`.
pub(super) fn encoding_name(tag: u8) -> &'static str {
    match tag {
        ..STR_6 => "uint7",
        STR_6..INT_13 => "str6",
        INT_13..STR_12 => "int13",
        STR_12..STR_32 => "str12",
        STR_32 => "str32",
        INT_16 => "int16",
        INT_24 => "int24",
        INT_32 => "int32",
        _ => "int64",
    }
}

/// The text of an entry whose length takes more than its first byte, and the entry's end offset.
#[inline]
fn read_long_string(bytes: &[u8], at: usize) -> (&[u8], usize) {
    let (header_len, text_len) =
        decode_lengths(bytes, at).expect("a position is the start of an entry");
    (&bytes[at + header_len..][..text_len], at + size_with_backlen(header_len + text_len))
}

/// Returns the value at `at` and the entry's end offset.
#[inline(always)]
pub(super) fn read_entry(bytes: &[u8], at: usize) -> (IntOrBytes<'_>, usize) {
    #[inline(always)]
    fn read_array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
        *bytes[at..].first_chunk().expect("the entry is not truncated")
    }
    let tag = bytes[at];
    let (number, size) = match tag {
        STR_6..INT_13 => {
            let end = at + 1 + usize::from(tag - STR_6);
            return (IntOrBytes::Bytes(&bytes[at + 1..end]), end + 1);
        }
        ..STR_6 => (i64::from(tag), 2),
        // Shifting to the top of the word and back extends the sign.
        INT_13..STR_12 => (i64::from(i16::from_be_bytes(read_array(bytes, at)) << 3 >> 3), 3),
        INT_16 => (i64::from(i16::from_le_bytes(read_array(bytes, at + 1))), 4),
        INT_24 => (i64::from(i32::from_le_bytes(read_array(bytes, at)) >> 8), 5),
        INT_32 => (i64::from(i32::from_le_bytes(read_array(bytes, at + 1))), 6),
        INT_64 => (i64::from_le_bytes(read_array(bytes, at + 1)), 10),
        _ => {
            let (text, end) = read_long_string(bytes, at);
            return (IntOrBytes::Bytes(text), end);
        }
    };
    (IntOrBytes::Int(number), at + size)
}

/// Whether all entries that start with `tag` have the same size.
#[inline(always)]
pub(super) fn has_fixed_size(tag: u8) -> bool {
    ENTRY_SIZES[usize::from(tag)] != 0
}

/// The end offset of the entry that starts at `at`.
#[inline(always)]
pub(super) fn next_position(bytes: &[u8], at: usize) -> usize {
    match ENTRY_SIZES[usize::from(bytes[at])] {
        0 => read_long_string(bytes, at).1,
        size => at + usize::from(size),
    }
}

/// The start offset of the entry that ends at `end`.
#[inline(always)]
pub(super) fn previous_position(bytes: &[u8], end: usize) -> usize {
    let mut at = end - 1;
    if bytes[at] < 0x80 {
        return at - usize::from(bytes[at]);
    }
    let (mut body_len, mut shift) = (0, 0);
    loop {
        body_len |= usize::from(bytes[at] & 0x7F) << shift;
        if bytes[at] < 0x80 {
            return at - body_len;
        }
        shift += 7;
        at -= 1;
    }
}
