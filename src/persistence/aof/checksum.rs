//! The line that precedes each batch of the AOF. It is an annotation, so Redis skips it.
//!
//! ```text
//! #C:54:01f4 9c2e77b0 5d1a\r\n       (written without the spaces)
//!    │  │    │        └ hash of the other three fields
//!    │  │    └ hash of the batch
//!    │  └ offset of this line in its file, modulo 65,536
//!    └ length of the batch, in decimal
//! ```
//!
//! Each hash is the low bits of XXH3. The line comes first and has a hash of its own, so that its
//! length can be trusted: a file that ends before it is torn, and a batch that has it is not.

use std::io::Write;

use xxhash_rust::xxh3::xxh3_64;

use super::record::{self, AofParseError};

pub(super) const MARKER: &[u8] = b"#C:";
const HEX_DIGIT_COUNT: usize = 16;
pub(super) const MAX_HEADER_LEN: usize =
    MARKER.len() + record::MAX_DIGITS + 1 + HEX_DIGIT_COUNT + 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct BatchHeader {
    pub batch_len: usize,
    pub offset: u16,
    batch_hash: u32,
}

pub(super) enum HeaderParseResult {
    /// The header, and the length of its line.
    Valid(BatchHeader, usize),
    /// The input ends after a valid prefix of a header.
    Incomplete,
    Corrupt,
    NotHeader,
}

/// Returns the line that is to precede `batch`, which holds whole records, at `offset` of a file.
pub fn encode_batch_header(batch: &[u8], offset: u64) -> Vec<u8> {
    let header = BatchHeader {
        batch_len: batch.len(),
        offset: offset as u16,
        batch_hash: xxh3_64(batch) as u32,
    };
    let mut line = Vec::with_capacity(MAX_HEADER_LEN);
    line.extend_from_slice(MARKER);
    write!(line, "{}:{:016x}\r\n", header.batch_len, header.pack()).expect("a Vec accepts writes");
    line
}

/// Parses the header at the start of `bytes`.
#[inline]
pub(super) fn parse_batch_header(bytes: &[u8]) -> HeaderParseResult {
    match (bytes.starts_with(MARKER), parse_fields(bytes)) {
        (true, Ok((header, line_len))) => HeaderParseResult::Valid(header, line_len),
        (true, Err(AofParseError::Incomplete)) => HeaderParseResult::Incomplete,
        // Valid fields after another marker mean that the marker is corrupt.
        (true, Err(AofParseError::Malformed)) | (false, Ok(_)) => HeaderParseResult::Corrupt,
        (false, Err(_)) => HeaderParseResult::NotHeader,
    }
}

#[inline]
fn parse_fields(bytes: &[u8]) -> Result<(BatchHeader, usize), AofParseError> {
    let (batch_len, colon) = record::parse_number(bytes, MARKER.len())?;
    let hex_start = record::expect_byte(bytes, colon, b':')?;
    let mut packed = 0;
    // The digits are random, so this loop has no branch that depends on them.
    let mut all_digits = 0;
    for &byte in bytes[hex_start..].iter().take(HEX_DIGIT_COUNT) {
        let digit = HEX_VALUES[usize::from(byte)];
        all_digits |= digit;
        packed = packed << 4 | u64::from(digit);
    }
    if all_digits > 0xf {
        return Err(AofParseError::Malformed);
    }
    let line_len = record::expect_crlf(bytes, hex_start + HEX_DIGIT_COUNT)?;
    let header =
        BatchHeader { batch_len, offset: (packed >> 48) as u16, batch_hash: (packed >> 16) as u32 };
    if header.pack() == packed { Ok((header, line_len)) } else { Err(AofParseError::Malformed) }
}

/// The value of each lowercase hexadecimal digit, and 0xff for any other byte.
static HEX_VALUES: [u8; 256] = {
    let mut values = [0xff; 256];
    let mut value = 0;
    while value < 16 {
        values[b"0123456789abcdef"[value] as usize] = value as u8;
        value += 1;
    }
    values
};

/// Whether `line`, an annotation without its line ending, ends as a header does.
pub(super) fn has_header_suffix(line: &[u8]) -> bool {
    line.last_chunk::<{ HEX_DIGIT_COUNT + 1 }>().is_some_and(|[colon, digits @ ..]| {
        *colon == b':' && digits.iter().all(u8::is_ascii_hexdigit)
    })
}

impl BatchHeader {
    /// By how many bytes, modulo 65,536, this header has moved if it is now at `offset`.
    #[inline]
    pub fn compute_shift(self, offset: u64) -> u16 {
        (offset as u16).wrapping_sub(self.offset)
    }

    #[inline]
    pub fn matches_batch(self, batch: &[u8]) -> bool {
        xxh3_64(batch) as u32 == self.batch_hash
    }

    /// The three hexadecimal fields, as one number.
    #[inline]
    fn pack(self) -> u64 {
        let fields = u64::from(self.offset) << 48 | u64::from(self.batch_hash) << 16;
        let hashed = (self.batch_len as u128) << 64 | u128::from(fields);
        fields | xxh3_64(&hashed.to_le_bytes()) & 0xffff
    }
}
