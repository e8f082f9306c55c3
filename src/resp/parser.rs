//! An incremental parser for requests.
//!
//! ```text
//! *2\r\n$3\r\nGET\r\n$1\r\nk\r\n      what client libraries send
//! GET k\r\n                           inline, as typed into telnet
//! ```
//!
//! Nothing is copied: an argument is a slice of the input. Nothing is reserved for a declared length
//! either, so a request costs only the bytes that have really arrived.

use super::Error;
use crate::structures::dict::Key;
use crate::text::{parse_integer, split_args};

/// The maximum length of an inline request or a header line.
const MAX_INLINE_LEN: usize = 64 << 10;
const MAX_UNAUTHENTICATED_ARGS: i64 = 10;
const MAX_UNAUTHENTICATED_BULK_LEN: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_bulk_len: usize,
    /// A client that has yet to authenticate may send only small requests.
    pub authenticated: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ParseResult {
    /// A request of this many bytes. It has no arguments if it was an empty line.
    Request(usize),
    /// An inline request with quotes, whose words are therefore not slices of the input.
    Quoted(usize, Vec<Vec<u8>>),
    Incomplete,
}

/// The progress through an incomplete request, so that one that arrives in many reads is not parsed
/// from its start each time.
#[derive(Clone, Copy, Default)]
pub struct Parser {
    /// The offset of the first incomplete argument.
    offset: usize,
    remaining_args: usize,
    /// Parsing cannot progress until the input has this length.
    min_request_len: usize,
}

/// The argument in which an incomplete request ends.
pub(crate) struct PartialArg<'a> {
    pub command_name: &'a [u8],
    /// Its index in the request.
    pub index: usize,
    /// The offset of its header in the input.
    pub offset: usize,
    /// Its declared length, which is greater than that of `received`.
    pub len: usize,
    pub received: &'a [u8],
}

fn protocol_error(cause: &str) -> Error {
    format!("ERR Protocol error: {cause}").into()
}

#[cold]
fn line_end_error() -> Error {
    protocol_error("invalid CRLF in request")
}

/// How many whole requests `input` starts with.
pub(crate) fn count_requests(mut input: &[u8]) -> usize {
    let limits = Limits { max_bulk_len: usize::MAX, authenticated: true };
    let mut args = Vec::new();
    let mut request_count = 0;
    loop {
        args.clear();
        let (len, arg_count) = match Parser::default().parse(input, limits, &mut args) {
            Ok(ParseResult::Request(len)) => (len, args.len()),
            Ok(ParseResult::Quoted(len, words)) => (len, words.len()),
            Ok(ParseResult::Incomplete) | Err(_) => return request_count,
        };
        request_count += usize::from(arg_count > 0);
        input = &input[len..];
    }
}

impl Parser {
    /// A lower bound on the length of the incomplete request.
    pub(crate) fn min_request_len(&self) -> usize {
        self.min_request_len
    }

    /// Returns the partial argument of `input`, for which [`Self::parse`] has just returned
    /// `Incomplete`. The command's name is never one.
    pub(crate) fn get_partial_arg<'a>(&self, input: &'a [u8]) -> Option<PartialArg<'a>> {
        if self.remaining_args == 0 {
            return None;
        }
        let read_header = |offset: usize| {
            let (number, len) = parse_header(&input[offset..], "bulk").ok()??;
            Some((usize::try_from(number?).ok()?, offset + len))
        };
        let (len, start) = read_header(self.offset)?;
        let (arg_count, name_offset) = read_header(0)?;
        let (name_len, name_start) = read_header(name_offset)?;
        let (index, received) = (arg_count - self.remaining_args, &input[start..]);
        if index == 0 || received.len() >= len {
            return None;
        }
        let command_name = &input[name_start..name_start + name_len];
        Some(PartialArg { command_name, index, offset: self.offset, len, received })
    }

    /// Forgets the length of the partial argument, whose header the caller has replaced.
    pub(crate) fn restart_partial_arg(&mut self) {
        self.min_request_len = self.offset + 1;
    }

    /// Reads the request at the start of `input` onto the end of `args`. After `Incomplete`, call
    /// again with the same bytes and more.
    #[inline(always)]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
        args: &mut Vec<Key<'a>>,
    ) -> Result<ParseResult, Error> {
        match input.first() {
            Some(b'*') => {}
            Some(_) => return self.parse_inline(input, args),
            None => return Ok(ParseResult::Incomplete),
        }
        if self.min_request_len > 0 && !self.resume(input, limits)? {
            return Ok(ParseResult::Incomplete);
        }
        let (count, start) = match parse_short_header(input, b'*') {
            Some((count, start)) if limits.authenticated => (count, start),
            _ => match parse_multibulk_header(input, limits)? {
                Some(header) => header,
                None => return Ok(ParseResult::Incomplete),
            },
        };
        let first = args.len();
        let end = self.parse_arguments(input, start, count, limits, |arg| args.push(Key::new(arg)));
        if let Ok(Some(end)) = end {
            return Ok(ParseResult::Request(end));
        }
        args.truncate(first);
        end.map(|_| ParseResult::Incomplete)
    }

    /// Continues parsing an incomplete request, and returns whether it is now complete.
    #[cold]
    fn resume(&mut self, input: &[u8], limits: Limits) -> Result<bool, Error> {
        let is_complete = input.len() >= self.min_request_len
            && self
                .parse_arguments(input, self.offset, self.remaining_args, limits, |_| {})?
                .is_some();
        if is_complete {
            *self = Self::default();
        }
        Ok(is_complete)
    }

    /// Reads `count` arguments from `offset`, and returns where they end if they are all there.
    #[inline(always)]
    fn parse_arguments<'a>(
        &mut self,
        input: &'a [u8],
        offset: usize,
        count: usize,
        limits: Limits,
        mut found: impl FnMut(&'a [u8]),
    ) -> Result<Option<usize>, Error> {
        let mut rest = &input[offset..];
        for remaining_args in (1..count + 1).rev() {
            let header = match parse_short_header(rest, b'$') {
                None => parse_bulk_header(rest, limits)?,
                short => short,
            };
            let size = header.map_or(rest.len() + 1, |(len, start)| start + len + 2);
            let (Some((_, start)), Some((bulk, after))) = (header, rest.split_at_checked(size))
            else {
                let offset = input.len() - rest.len();
                *self = Self { offset, remaining_args, min_request_len: offset + size };
                return Ok(None);
            };
            // Otherwise the declared length is wrong, and the argument would be stored truncated.
            let Some(argument) = bulk[start..].strip_suffix(b"\r\n") else {
                return Err(line_end_error());
            };
            found(argument);
            rest = after;
        }
        Ok(Some(input.len() - rest.len()))
    }

    #[inline(never)]
    fn parse_inline<'a>(
        &mut self,
        input: &'a [u8],
        args: &mut Vec<Key<'a>>,
    ) -> Result<ParseResult, Error> {
        let window = &input[self.offset..input.len().min(MAX_INLINE_LEN + 1)];
        let Some(end) = memchr::memchr(b'\n', window).map(|found| self.offset + found) else {
            if input.len() > MAX_INLINE_LEN {
                return Err(protocol_error("too big inline request"));
            }
            self.offset = input.len();
            return Ok(ParseResult::Incomplete);
        };
        *self = Self::default();
        let line = input[..end].trim_suffix(b"\r");
        if line.iter().any(|&byte| matches!(byte, b'"' | b'\'' | ..b' ')) {
            let words =
                split_args(line).map_err(|_| protocol_error("unbalanced quotes in request"))?;
            return Ok(ParseResult::Quoted(end + 1, words));
        }
        args.extend(line.split(|&byte| byte == b' ').filter(|word| !word.is_empty()).map(Key::new));
        Ok(ParseResult::Request(end + 1))
    }
}

/// The number on a header line, and the length of the line.
type Header = (usize, usize);

/// Reads a header of up to four digits, as nearly all are. Any limit allows such a number.
#[inline(always)]
fn parse_short_header(input: &[u8], prefix: u8) -> Option<Header> {
    let line = input.first_chunk::<7>()?;
    let [first, digits @ ..] = line;
    // A one-digit header differs from that of zero only in its second byte, by the digit's value.
    let word = u32::from_le_bytes(*line.first_chunk()?);
    let zero_header = u32::from_le_bytes([prefix, b'0', b'\r', b'\n']);
    if let number @ 0..10 = word.wrapping_sub(zero_header).rotate_right(8) {
        return Some((number as usize, 4));
    }
    let digit = |index: usize| {
        Some(usize::from(digits[index].wrapping_sub(b'0'))).filter(|&digit| digit < 10)
    };
    let mut number = digit(0).filter(|&digit| digit > 0 && *first == prefix)?;
    for index in 1..digits.len() - 2 {
        number = number * 10 + digit(index)?;
        if digits[index + 1..].first_chunk() == Some(b"\r\n") {
            return Some((number, index + 4));
        }
    }
    None
}

/// The number, if it is one, on the header line at the start of `input`, once the line is whole.
fn parse_header(input: &[u8], kind: &str) -> Result<Option<(Option<i64>, usize)>, Error> {
    match memchr::memchr(b'\r', &input[..input.len().min(MAX_INLINE_LEN + 1)]) {
        Some(end) if end + 2 <= input.len() && input[end + 1] != b'\n' => Err(line_end_error()),
        Some(end) if end + 2 <= input.len() => {
            Ok(Some((input.get(1..end).and_then(parse_integer), end + 2)))
        }
        None if input.len() > MAX_INLINE_LEN => {
            Err(protocol_error(&format!("too big {kind} count string")))
        }
        _ => Ok(None),
    }
}

#[inline(never)]
fn parse_multibulk_header(input: &[u8], limits: Limits) -> Result<Option<Header>, Error> {
    let Some((count, start)) = parse_header(input, "mbulk")? else { return Ok(None) };
    match count.filter(|&count| count <= i32::MAX.into()) {
        None => Err(protocol_error("invalid multibulk length")),
        Some(count) if count > MAX_UNAUTHENTICATED_ARGS && !limits.authenticated => {
            Err(protocol_error("unauthenticated multibulk length"))
        }
        Some(count) => Ok(Some((count.max(0) as usize, start))),
    }
}

#[inline(never)]
fn parse_bulk_header(input: &[u8], limits: Limits) -> Result<Option<Header>, Error> {
    let Some((len, start)) = parse_header(input, "bulk")? else { return Ok(None) };
    if input[0] != b'$' {
        return Err(Error::from_parts(&[
            b"ERR Protocol error: expected '$', got '",
            &input[..1],
            b"'",
        ]));
    }
    // Lengths are stored in 32 bits, and must leave space for a structure's header.
    let max_len = limits.max_bulk_len.min(u32::MAX as usize - 1024);
    match len.and_then(|len| usize::try_from(len).ok()).filter(|&len| len <= max_len) {
        None => Err(protocol_error("invalid bulk length")),
        Some(len) if len > MAX_UNAUTHENTICATED_BULK_LEN && !limits.authenticated => {
            Err(protocol_error("unauthenticated bulk length"))
        }
        Some(len) => Ok(Some((len, start))),
    }
}
