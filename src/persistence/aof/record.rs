//! The grammar of one AOF record: a command as a client would send it, or a `#` annotation.
//!
//! It is stricter than the parser for clients, as anything else in an AOF is corruption.

use std::ops::Range;

pub(super) const MAX_DIGITS: usize = 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AofParseError {
    /// A valid prefix of a record.
    Incomplete,
    Malformed,
}

/// Parses the record at `start`, appends its argument ranges to `words`, and returns its end.
#[inline]
pub fn parse(
    bytes: &[u8],
    start: usize,
    words: &mut Vec<Range<usize>>,
) -> Result<usize, AofParseError> {
    if bytes.get(start) == Some(&b'#') {
        let length = memchr::memchr(b'\n', &bytes[start..]).ok_or(AofParseError::Incomplete)?;
        return Ok(start + length + 1);
    }
    let (count, mut position) = parse_header(bytes, start, b'*')?;
    if count == 0 {
        return Err(AofParseError::Malformed);
    }
    for _ in 0..count {
        let (length, word_start) = parse_header(bytes, position, b'$')?;
        position = expect_crlf(bytes, word_start + length)?;
        words.push(word_start..word_start + length);
    }
    Ok(position)
}

/// A line such as `$5`: its number, and where the next line starts.
#[inline]
fn parse_header(bytes: &[u8], start: usize, marker: u8) -> Result<(usize, usize), AofParseError> {
    let (number, end) = parse_number(bytes, expect_byte(bytes, start, marker)?)?;
    Ok((number, expect_crlf(bytes, end)?))
}

/// The decimal number at `start`, and where it ends.
#[inline]
pub(super) fn parse_number(bytes: &[u8], start: usize) -> Result<(usize, usize), AofParseError> {
    let mut position = start;
    let mut number = 0;
    while let Some(digit @ b'0'..=b'9') = bytes.get(position) {
        if position - start >= MAX_DIGITS {
            return Err(AofParseError::Malformed);
        }
        number = number * 10 + usize::from(digit - b'0');
        position += 1;
    }
    if position > start {
        return Ok((number, position));
    }
    Err(if start < bytes.len() { AofParseError::Malformed } else { AofParseError::Incomplete })
}

#[inline]
pub(super) fn expect_crlf(bytes: &[u8], position: usize) -> Result<usize, AofParseError> {
    expect_byte(bytes, expect_byte(bytes, position, b'\r')?, b'\n')
}

#[inline]
pub(super) fn expect_byte(
    bytes: &[u8],
    position: usize,
    expected: u8,
) -> Result<usize, AofParseError> {
    match bytes.get(position) {
        Some(&byte) if byte == expected => Ok(position + 1),
        Some(_) => Err(AofParseError::Malformed),
        None => Err(AofParseError::Incomplete),
    }
}
