//! The tokenizer of replies.

use std::{fmt, io};

use crate::text::parse_integer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyKind {
    Status,
    Error,
    Integer,
    Double,
    BigNumber,
    Boolean,
    /// RESP3's `_`.
    Null,
    /// RESP2's `$-1`.
    NullBulk,
    /// RESP2's `*-1`.
    NullArray,
    Bulk,
    BulkError,
    /// A string that starts with its format, such as `txt:`.
    Verbatim,
    Array,
    Set,
    Push,
    /// Keys and values alternate.
    Map,
    /// Like a map, followed by one more item: the reply that it annotates.
    Attribute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyParseError {
    /// The input ends inside a reply. Nothing was consumed, so parse again when there is more.
    Incomplete,
    UnknownType(u8),
    InvalidLength,
    InvalidLineEnd,
    TooDeep,
}

impl fmt::Display for ReplyParseError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Incomplete => write!(out, "incomplete reply"),
            Self::UnknownType(byte) => write!(out, "unknown reply type '{}'", byte.escape_ascii()),
            Self::InvalidLength => write!(out, "invalid length in a reply"),
            Self::InvalidLineEnd => write!(out, "expected CRLF in a reply"),
            Self::TooDeep => write!(out, "reply is nested too deeply"),
        }
    }
}

impl std::error::Error for ReplyParseError {}

impl From<ReplyParseError> for io::Error {
    fn from(error: ReplyParseError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyToken<'a> {
    pub kind: ReplyKind,
    /// The first line, with its type byte and without its CRLF.
    pub line: &'a [u8],
    /// The contents of a string, or else the line after its type byte.
    pub bytes: &'a [u8],
    /// The number of values that follow as the items of an aggregate.
    pub item_count: usize,
}

impl<'a> ReplyToken<'a> {
    /// Removes the first token from `input`. After an error, `input` is unchanged.
    #[inline(always)]
    pub fn parse(input: &mut &'a [u8]) -> Result<Self, ReplyParseError> {
        let mut rest = *input;
        let (mut token, string_len) = Self::parse_line(&mut rest)?;
        if let Some(len) = string_len {
            token.bytes = rest.split_off(..len).ok_or(ReplyParseError::Incomplete)?;
            rest = strip_line_end(rest)?;
        }
        *input = rest;
        Ok(token)
    }

    /// Removes only a token's first line. Also returns the length of the string that follows it.
    #[inline(always)]
    pub(super) fn parse_line(
        input: &mut &'a [u8],
    ) -> Result<(Self, Option<usize>), ReplyParseError> {
        use ReplyKind::*;

        let (&type_byte, after_type) = input.split_first().ok_or(ReplyParseError::Incomplete)?;
        let (kind, (len, bytes_len)) = match type_byte {
            b'$' if after_type.starts_with(b"-") => (NullBulk, parse_null_length(after_type)?),
            b'*' if after_type.starts_with(b"-") => (NullArray, parse_null_length(after_type)?),
            b'$' => (Bulk, parse_length(after_type)?),
            b'!' => (BulkError, parse_length(after_type)?),
            b'=' => (Verbatim, parse_length(after_type)?),
            b'*' => (Array, parse_length(after_type)?),
            b'~' => (Set, parse_length(after_type)?),
            b'>' => (Push, parse_length(after_type)?),
            b'%' => (Map, parse_length(after_type)?),
            b'|' => (Attribute, parse_length(after_type)?),
            b'+' => (Status, find_line_end(after_type)?),
            b'-' => (Error, find_line_end(after_type)?),
            b':' => (Integer, find_line_end(after_type)?),
            b',' => (Double, find_line_end(after_type)?),
            b'(' => (BigNumber, find_line_end(after_type)?),
            b'#' => (Boolean, find_line_end(after_type)?),
            b'_' => (Null, find_line_end(after_type)?),
            _ => return Err(ReplyParseError::UnknownType(type_byte)),
        };
        let (bytes, line_end) = after_type.split_at(bytes_len);
        let rest = strip_line_end(line_end)?;
        let string_len = matches!(kind, Bulk | BulkError | Verbatim).then_some(len);
        let item_count = match kind {
            Array | Set | Push => len,
            Map => 2 * len,
            Attribute => 2 * len + 1,
            _ => 0,
        };
        let line = &input[..1 + bytes.len()];
        *input = rest;
        Ok((Self { kind, line, bytes, item_count }, string_len))
    }

    #[inline]
    pub fn to_integer(self) -> Option<i64> {
        parse_integer(self.bytes)
    }
}

#[inline(always)]
fn strip_line_end(input: &[u8]) -> Result<&[u8], ReplyParseError> {
    match input {
        [b'\r', b'\n', rest @ ..] => Ok(rest),
        [] | [b'\r'] => Err(ReplyParseError::Incomplete),
        _ => Err(ReplyParseError::InvalidLineEnd),
    }
}

/// The length that a line states, or 0, and the index of the line's end.
type LineResult = Result<(usize, usize), ReplyParseError>;

#[inline(always)]
fn find_line_end(input: &[u8]) -> LineResult {
    // Most lines are a few bytes long, and over before a vector search would have begun.
    match input.iter().position(|&byte| matches!(byte, b'\r' | b'\n')) {
        Some(end) => Ok((0, end)),
        None => Err(ReplyParseError::Incomplete),
    }
}

/// Accepts at most 18 digits, so that twice the length cannot overflow.
#[inline(always)]
fn parse_length(input: &[u8]) -> LineResult {
    let mut len = 0usize;
    for (index, &byte) in input.iter().enumerate() {
        match byte {
            b'0'..=b'9' => len = len.wrapping_mul(10).wrapping_add(usize::from(byte - b'0')),
            b'\r' if (1..=18).contains(&index) => return Ok((len, index)),
            _ => return Err(ReplyParseError::InvalidLength),
        }
    }
    Err(ReplyParseError::Incomplete)
}

#[inline(always)]
fn parse_null_length(input: &[u8]) -> LineResult {
    match input {
        [b'-', b'1', ..] => Ok((0, 2)),
        [b'-'] => Err(ReplyParseError::Incomplete),
        _ => Err(ReplyParseError::InvalidLength),
    }
}
