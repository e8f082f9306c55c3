//! Distinguishes a truncated tail from corruption, where there is no checksum to tell.
//!
//! A crash can truncate the last write, or leave zeros in its place. Dropping that loses no durable
//! write. But a corrupt length in mid-file also makes a record appear to extend past the end, and
//! dropping the rest would lose data. Corruption is detected by the valid records that follow it.

use super::record::{self, AofParseError};

/// Whether `rest`, which runs from a record that cannot be read to the end of the file, is only a
/// truncated tail.
pub(crate) fn is_truncated_tail(rest: &[u8]) -> bool {
    let rest = trim_zeros(rest);
    let mut words = Vec::new();
    let is_incomplete = record::parse(rest, 0, &mut words) == Err(AofParseError::Incomplete);

    // Complete arguments are data, even if they resemble records.
    let complete_args_end =
        if is_incomplete { words.last().map_or(0, |word| word.end + 2) } else { 0 };
    let mut from = complete_args_end + 1;
    while let Some(found) = rest.get(from..).and_then(|bytes| memchr::memchr(b'*', bytes)) {
        let start = from + found;
        let (end, parse_error) = skip_valid_records(rest, start);
        from = end + 1;
        if end == start {
            continue;
        }
        if !is_incomplete {
            return false;
        }
        // A truncated value may contain commands, so those count only if they continue to the end
        // of the file, and only if the value's terminator can precede them.
        if parse_error == AofParseError::Incomplete {
            return memchr::memchr_iter(b'\n', &rest[complete_args_end..start]).count() == 1
                && complete_args_end > 0;
        }
    }
    true
}

/// Removes the zeros at the end of `bytes`.
pub(super) fn trim_zeros(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// Returns the end offset of the valid records from `start`, and the error that follows them.
fn skip_valid_records(bytes: &[u8], mut start: usize) -> (usize, AofParseError) {
    let mut words = Vec::new();
    loop {
        words.clear();
        match record::parse(bytes, start, &mut words) {
            Ok(end) => start = end,
            Err(parse_error) => return (start, parse_error),
        }
    }
}
