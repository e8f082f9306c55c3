//! A reply as it came over the wire.

use std::fmt;
use std::io::{self, BufRead};

use kuai::resp::{ReplyKind, ReplyValue, read_reply_bytes};

/// One RESP2 or RESP3 value. Two are equal only if their bytes were, so `$-1` is not `*-1` and
/// `:1` is not `,1`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value {
    /// The first line, with its type byte and without its line end.
    pub head: Vec<u8>,
    /// The contents of a bulk or verbatim string.
    pub body: Vec<u8>,
    /// The elements of an aggregate. A map's keys and values alternate.
    pub items: Vec<Value>,
}

impl Value {
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let bytes = read_reply_bytes(input, u64::MAX)?;
        Ok(Self::from_reply(&ReplyValue::parse(&mut &bytes[..])?))
    }

    fn from_reply(ReplyValue { token, items }: &ReplyValue<'_>) -> Self {
        let body = match token.kind {
            ReplyKind::Bulk | ReplyKind::Verbatim | ReplyKind::BulkError => token.bytes.to_vec(),
            _ => Vec::new(),
        };
        Self {
            head: token.line.to_vec(),
            body,
            items: items.iter().map(Self::from_reply).collect(),
        }
    }

    /// The type byte.
    pub fn type_byte(&self) -> u8 {
        self.head.first().copied().unwrap_or_default()
    }

    pub fn is_error(&self) -> bool {
        matches!(self.type_byte(), b'-' | b'!')
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.head[..], b"$-1" | b"*-1" | b"_")
    }

    /// The number after the type byte: an integer's value, or a length.
    pub fn to_integer(&self) -> Option<i64> {
        str::from_utf8(self.head.get(1..)?).ok()?.parse().ok()
    }

    /// The contents of a string, an error or a number.
    pub fn as_bytes(&self) -> &[u8] {
        match self.type_byte() {
            b'$' | b'!' => &self.body,
            b'=' => &self.body["txt:".len()..],
            _ => self.head.get(1..).unwrap_or_default(),
        }
    }

    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(self.as_bytes()).into_owned()
    }
}

/// Shows a value on one line, such as `*2 [$1 "a", :7]`.
impl fmt::Debug for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", String::from_utf8_lossy(&self.head))?;
        if !self.body.is_empty() {
            write!(out, " \"{}\"", self.body.escape_ascii())?;
        }
        if !self.items.is_empty() {
            write!(out, " {:?}", self.items)?;
        }
        Ok(())
    }
}
