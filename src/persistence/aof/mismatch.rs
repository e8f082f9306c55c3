//! Decides why a batch does not match its checksum.
//!
//! A crash, Redis and `redis-check-aof` only ever truncate a file, and a server then appends after
//! its last whole record. So a batch that is not corrupt consists of well-formed records, up to the
//! end of the file or up to the first write of a later process.

use memchr::memmem;

use super::checksum::{self, BatchHeader, HeaderParseResult, parse_batch_header};
use super::record::{self, AofParseError};

/// How another write begins: with a header or, if it is Redis's first, with one of the others.
const WRITE_PREFIXES: [&[u8]; 4] = [
    checksum::MARKER,
    b"#TS:",
    b"*2\r\n$6\r\nSELECT\r\n",
    b"*1\r\n$5\r\nMULTI\r\n*2\r\n$6\r\nSELECT\r\n",
];
/// Longer than a header, and than each of [`WRITE_PREFIXES`].
pub(super) const LOOKAHEAD_LEN: usize = 64;

pub(super) enum MismatchCause {
    /// The file ends within the batch.
    Torn,
    /// The file was truncated within the batch, and then appended to.
    Continued,
    Corrupt,
}

/// `header` is a line of `line_len` bytes at `offset` of the file. `bytes` follow it, up to
/// [`LOOKAHEAD_LEN`] bytes past the batch or more, or up to the end of the file less its zeros.
pub(super) fn classify_mismatch(
    header: BatchHeader,
    line_len: usize,
    offset: u64,
    bytes: &[u8],
) -> MismatchCause {
    let mut words = Vec::new();
    let (mut start, mut has_later_write, mut parse_error) = (0, false, None);
    while start < header.batch_len {
        if let HeaderParseResult::Valid(next, _) = parse_batch_header(&bytes[start..]) {
            // A header that was appended here states this offset. One that has moved here does not.
            let shift = next.compute_shift(offset + (line_len + start) as u64);
            let is_appended = shift == 0 || shift == header.compute_shift(offset);
            return if is_appended { MismatchCause::Continued } else { MismatchCause::Corrupt };
        }
        has_later_write |= is_start_of_write(&bytes[start..]);
        words.clear();
        match record::parse(bytes, start, &mut words) {
            Ok(end) => start = end,
            Err(error) => {
                parse_error = Some(error);
                break;
            }
        }
    }
    let bytes = &bytes[..bytes.len().min(header.batch_len + LOOKAHEAD_LEN)];
    if contains_later_batch(header, line_len, bytes) {
        return MismatchCause::Corrupt;
    }
    // A write that ends in this way is unlikely to be torn.
    let ends_with_crlf = bytes.len() < header.batch_len + LOOKAHEAD_LEN && bytes.ends_with(b"\r\n");
    match (bytes.get(header.batch_len..), parse_error) {
        (None, Some(AofParseError::Malformed)) if ends_with_crlf => MismatchCause::Corrupt,
        (None, _) => MismatchCause::Torn,
        (Some(_), Some(AofParseError::Malformed)) => MismatchCause::Corrupt,
        (Some(_), Some(AofParseError::Incomplete)) if ends_with_crlf => MismatchCause::Corrupt,
        (Some(rest), _) if has_later_write && !is_start_of_write(rest) => MismatchCause::Continued,
        (Some(_), _) => MismatchCause::Corrupt,
    }
}

/// Whether `bytes` contain a header that was written after all of the batch of `header`. A value may
/// hold headers too, so only the next one counts, or a later one whose batch ends the file.
fn contains_later_batch(header: BatchHeader, line_len: usize, bytes: &[u8]) -> bool {
    let end_offset = header.offset.wrapping_add((line_len + header.batch_len) as u16);
    memmem::find_iter(bytes, checksum::MARKER).any(|start| {
        let HeaderParseResult::Valid(next, next_line_len) = parse_batch_header(&bytes[start..])
        else {
            return false;
        };
        let distance = next.offset.wrapping_sub(end_offset).cast_signed();
        let ends_file = start + next_line_len + next.batch_len == bytes.len();
        distance == 0 || distance > 0 && ends_file
    })
}

/// Whether `bytes` begin as a write does, even a torn or an empty one.
fn is_start_of_write(bytes: &[u8]) -> bool {
    WRITE_PREFIXES.iter().any(|prefix| bytes.starts_with(prefix) || prefix.starts_with(bytes))
}
