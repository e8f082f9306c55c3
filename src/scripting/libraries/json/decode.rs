//! JSON to Lua values, as leniently as Redis reads it.

use super::{ARRAY_METAFIELD, check_one_argument, settings};
use crate::resp::Arg;
use crate::scripting::lua::Stack;
use crate::text::{parse_double, parse_integer};

/// Scanning a token that is a whole value also pushes that value.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// With the name that error messages give it.
    Pushed(&'static str),
    Punctuation(u8),
    End,
    Invalid(&'static str),
}

const STRING: Token = Token::Pushed("T_STRING");

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::Pushed(name) | Self::Invalid(name) => name,
            Self::End => "T_END",
            Self::Punctuation(b'{') => "T_OBJ_BEGIN",
            Self::Punctuation(b'}') => "T_OBJ_END",
            Self::Punctuation(b'[') => "T_ARR_BEGIN",
            Self::Punctuation(b']') => "T_ARR_END",
            Self::Punctuation(b':') => "T_COLON",
            Self::Punctuation(_) => "T_COMMA",
        }
    }
}

struct Decoder<'a, 's> {
    stack: &'s mut Stack<'a>,
    text: &'a [u8],
    position: usize,
    /// Where the last token began, or went wrong.
    error_position: usize,
    max_depth: usize,
    /// Whether to accept `+1`, `01`, `0x1f`, `inf` and `nan`.
    allows_invalid_numbers: bool,
    /// Whether arrays get a metatable, so that an empty one is encoded as an array again.
    marks_arrays: bool,
    unescaped: &'a mut Vec<u8>,
}

pub fn decode(stack: &mut Stack<'_>) {
    check_one_argument(stack);
    let text = stack.check_string(1);
    if matches!(text, [0, _, ..] | [_, 0, ..]) {
        stack.raise_message("JSON parser does not support UTF-16 or UTF-32");
    }
    let mut decoder = Decoder {
        text: text.truncate_for_error(usize::MAX),
        position: 0,
        error_position: 0,
        max_depth: settings::DECODE_MAX_DEPTH.get(stack),
        allows_invalid_numbers: settings::DECODE_INVALID_NUMBERS.get(stack) == settings::ON,
        marks_arrays: settings::DECODE_ARRAY_METATABLE.get(stack) == settings::ON,
        unescaped: stack.take_buffer(),
        stack,
    };
    let first = decoder.scan();
    decoder.decode_value(first, 0);
    decoder.expect(Token::End, "the end");
}

impl Decoder<'_, '_> {
    /// Pushes the value that starts with `token`.
    #[inline]
    fn decode_value(&mut self, token: Token, depth: usize) {
        match token {
            Token::Pushed(_) => {}
            Token::Punctuation(b'{') => self.decode_table(true, depth + 1),
            Token::Punctuation(b'[') => self.decode_table(false, depth + 1),
            _ => self.reject(token, "value"),
        }
    }

    fn decode_table(&mut self, is_object: bool, depth: usize) {
        if depth > self.max_depth {
            let at = self.position;
            let cause = "Found too many nested data structures";
            self.stack.raise_message(format_args!("{cause} ({depth}) at character {at}"));
        }
        self.stack.check_depth();
        let (close, expected) =
            if is_object { (b'}', "comma or object end") } else { (b']', "comma or array end") };
        let table = self.stack.push_table(0);
        if self.marks_arrays && !is_object {
            let metatable = self.stack.push_table(0);
            self.stack.set_field(metatable, ARRAY_METAFIELD, |stack| stack.push_boolean(true));
            self.stack.set_metatable(table);
        }
        let mut token = self.scan();
        if token == Token::Punctuation(close) {
            return;
        }
        for index in 1.. {
            if is_object {
                self.decode_member(token, depth);
                self.stack.set_pair(table);
            } else {
                self.decode_value(token, depth);
                self.stack.set_item(table, index);
            }
            match self.scan() {
                Token::Punctuation(b',') => token = self.scan(),
                Token::Punctuation(byte) if byte == close => break,
                other => self.reject(other, expected),
            }
        }
    }

    fn decode_member(&mut self, key: Token, depth: usize) {
        if key != STRING {
            self.reject(key, "object key string");
        }
        self.expect(Token::Punctuation(b':'), "colon");
        let token = self.scan();
        self.decode_value(token, depth);
    }

    #[inline]
    fn expect(&mut self, expected: Token, description: &str) {
        let token = self.scan();
        if token != expected {
            self.reject(token, description);
        }
    }

    fn reject(&self, token: Token, expected: &str) -> ! {
        let (found, at) = (token.name(), self.error_position + 1);
        self.stack
            .raise_message(format_args!("Expected {expected} but found {found} at character {at}"))
    }

    fn scan(&mut self) -> Token {
        while matches!(self.text.get(self.position), Some(b' ' | b'\t' | b'\n' | b'\r')) {
            self.position += 1;
        }
        self.error_position = self.position;
        let (token, len) = match &self.text[self.position..] {
            [] => (Token::End, 0),
            [byte @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => {
                (Token::Punctuation(*byte), 1)
            }
            [b'"', ..] => return self.scan_string(),
            [b't', b'r', b'u', b'e', ..] => (self.scan_boolean(true), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (self.scan_boolean(false), 5),
            [b'n', b'u', b'l', b'l', ..] => {
                self.stack.push_null();
                (Token::Pushed("T_NULL"), 4)
            }
            rest => self.scan_number(rest),
        };
        self.position += len;
        token
    }

    fn scan_boolean(&mut self, value: bool) -> Token {
        self.stack.push_boolean(value);
        Token::Pushed("T_BOOLEAN")
    }

    fn scan_number(&mut self, text: &[u8]) -> (Token, usize) {
        let looks_numeric = matches!(text[0], b'-' | b'0'..=b'9');
        let is_allowed = match is_invalid_number(text) {
            true => self.allows_invalid_numbers,
            false => looks_numeric,
        };
        match read_number(text).filter(|_| is_allowed) {
            Some((number, len)) => {
                self.stack.push_number(number);
                (Token::Pushed("T_NUMBER"), len)
            }
            None if looks_numeric || is_allowed => (Token::Invalid("invalid number"), 0),
            None => (Token::Invalid("invalid token"), 0),
        }
    }

    fn scan_string(&mut self) -> Token {
        self.position += 1;
        self.unescaped.clear();
        loop {
            let rest = &self.text[self.position..];
            let Some(len) = memchr::memchr2(b'"', b'\\', rest) else {
                self.error_position = self.text.len();
                return Token::Invalid("unexpected end of string");
            };
            self.position += len;
            if rest[len] == b'"' {
                self.position += 1;
                // Text without escapes goes to Lua straight from the input.
                if self.unescaped.is_empty() {
                    self.stack.push_bytes(&rest[..len]);
                } else {
                    self.unescaped.extend_from_slice(&rest[..len]);
                    self.stack.push_bytes(self.unescaped);
                }
                return STRING;
            }
            self.unescaped.extend_from_slice(&rest[..len]);
            match read_escape(&rest[len..]) {
                Ok((character, len)) => {
                    self.unescaped.extend(character.encode_utf8(&mut [0; 4]).bytes());
                    self.position += len;
                }
                Err(cause) => {
                    self.error_position = self.position;
                    return Token::Invalid(cause);
                }
            }
        }
    }
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
fn read_escape(text: &[u8]) -> Result<(char, usize), &'static str> {
    let character = match text.get(1) {
        Some(&byte @ (b'"' | b'\\' | b'/')) => byte.into(),
        Some(b'b') => '\x08',
        Some(b'f') => '\x0c',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        Some(b'u') => {
            let units = text.as_chunks::<6>().0.iter().map_while(|escape| {
                let mut digits = escape.strip_prefix(b"\\u")?.iter();
                digits.try_fold(0, |unit, &digit| {
                    Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
                })
            });
            return match char::decode_utf16(units).next() {
                Some(Ok(character)) => Ok((character, 6 * character.len_utf16())),
                _ => Err("invalid unicode escape code"),
            };
        }
        _ => return Err("invalid escape code"),
    };
    Ok((character, 2))
}

fn starts_with_word(text: &[u8], word: &str) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether `text` starts with a number that C would read but JSON forbids.
fn is_invalid_number(text: &[u8]) -> bool {
    match text.trim_prefix(b"-") {
        [b'0', b'x' | b'X' | b'0'..=b'9', ..] => true,
        [b'0'..=b'9', ..] => false,
        word => text[0] == b'+' || starts_with_word(word, "inf") || starts_with_word(word, "nan"),
    }
}

/// The longest number at the start of `text`, as C's `strtod` reads it, and its length.
fn read_number(text: &[u8]) -> Option<(f64, usize)> {
    let is_sign = |at: usize| usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let skip = |at: usize, is_digit: fn(&u8) -> bool| {
        at + text[at..].iter().take_while(|byte| is_digit(byte)).count()
    };
    let mut end = is_sign(0);
    let is_hexadecimal = starts_with_word(&text[end..], "0x")
        && text.get(end + 2).is_some_and(u8::is_ascii_hexdigit);
    let (is_digit, exponent_mark): (fn(&u8) -> bool, _) = if is_hexadecimal {
        end += 2;
        (u8::is_ascii_hexdigit, "p")
    } else {
        (u8::is_ascii_digit, "e")
    };
    let mut words = ["infinity", "inf", "nan"].into_iter();
    if let Some(word) = words.find(|word| starts_with_word(&text[end..], word)) {
        end += word.len();
    } else {
        end = skip(end, is_digit);
        if text.get(end) == Some(&b'.') {
            end = skip(end + 1, is_digit);
        }
        if starts_with_word(&text[end..], exponent_mark) {
            let exponent = end + 1 + is_sign(end + 1);
            if text.get(exponent).is_some_and(u8::is_ascii_digit) {
                end = skip(exponent, u8::is_ascii_digit);
            }
        }
    }
    let number = match parse_integer(&text[..end]) {
        Some(whole) => whole as f64,
        None if is_hexadecimal => parse_double(&text[..end])?,
        None => str::from_utf8(&text[..end]).ok()?.parse().ok()?,
    };
    Some((number, end))
}
