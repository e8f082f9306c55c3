//! Argument splitting and quoting, for inline commands and configuration files.

use std::fmt::{self, Write};

/// A quote is unterminated, or is closed in the middle of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnbalancedQuotes;

impl fmt::Display for UnbalancedQuotes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("unbalanced quotes")
    }
}

impl std::error::Error for UnbalancedQuotes {}

/// Splits `line` at white space, as Redis's `sdssplitargs` does. Double quotes enclose one argument
/// and allow `\n`, `\x41` and the like; single quotes allow only `\'`. A zero byte ends the line,
/// as it does in C.
pub fn split_args(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut rest = &line[..memchr::memchr(0, line).unwrap_or(line.len())];
    let mut args = Vec::new();
    while let Some(start) = rest.iter().position(|&byte| !is_space(byte)) {
        rest = &rest[start..];
        let unquoted_len = rest.iter().take_while(|byte| !b" \n\r\t\"'".contains(byte)).count();
        let mut arg = rest[..unquoted_len].to_vec();
        rest = match &rest[unquoted_len..] {
            [quote_char @ (b'"' | b'\''), quoted @ ..] => {
                parse_quoted(*quote_char, quoted, &mut arg)?
            }
            rest => rest,
        };
        args.push(arg);
    }
    Ok(args)
}

/// Appends `text` up to the closing `quote_char` to `arg`, and returns the rest.
fn parse_quoted<'a>(
    quote_char: u8,
    mut text: &'a [u8],
    arg: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    loop {
        let (byte, rest) = match (quote_char, text) {
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if let (Some(high), Some(low)) =
                    (parse_hex_digit(*high), parse_hex_digit(*low)) =>
            {
                (high << 4 | low, rest)
            }
            (b'"', [b'\\', letter, rest @ ..]) => {
                let escape = ESCAPES.iter().find(|(_, entry)| entry == letter);
                (escape.map_or(*letter, |(byte, _)| *byte), rest)
            }
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte != quote_char => (*byte, rest),
            (_, [_, rest @ ..]) if rest.first().is_none_or(|&next| is_space(next)) => {
                return Ok(rest);
            }
            _ => return Err(UnbalancedQuotes),
        };
        arg.push(byte);
        text = rest;
    }
}

/// Each byte that is written as a backslash and a letter, with that letter.
const ESCAPES: [(u8, u8); 7] = [
    (b'\n', b'n'),
    (b'\r', b'r'),
    (b'\t', b't'),
    (7, b'a'),
    (8, b'b'),
    (b'"', b'"'),
    (b'\\', b'\\'),
];

/// Escapes `bytes` as one double-quoted argument of printable ASCII, which [`split_args`] parses.
pub fn quote_bytes(bytes: &[u8]) -> String {
    let mut quoted = String::with_capacity(bytes.len() + 2);
    quoted.push('"');
    for &byte in bytes {
        match ESCAPES.iter().find(|(entry, _)| *entry == byte) {
            Some((_, letter)) => quoted.extend(['\\', char::from(*letter)]),
            None if matches!(byte, b' '..=b'~') => quoted.push(char::from(byte)),
            None => _ = write!(quoted, "\\x{byte:02x}"),
        }
    }
    quoted.push('"');
    quoted
}

fn parse_hex_digit(byte: u8) -> Option<u8> {
    char::from(byte).to_digit(16).map(|digit| digit as u8)
}

/// C's white space, which unlike Rust's includes the vertical tab.
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}
