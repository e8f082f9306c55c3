//! Error replies, in Redis's exact words.

use std::borrow::Cow;
use std::fmt;

/// The text of an error reply, starting with its code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Cow<'static, [u8]>);

impl Error {
    pub(crate) const SYNTAX: Self = Self::new("ERR syntax error");
    pub(crate) const WRONG_TYPE: Self =
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub(crate) const NOT_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub(crate) const NOT_FLOAT: Self = Self::new("ERR value is not a valid float");
    pub(crate) const NOT_POSITIVE: Self = Self::new("ERR value is out of range, must be positive");
    pub(crate) const OVERFLOW: Self = Self::new("ERR increment or decrement would overflow");
    pub(crate) const NOT_FINITE: Self = Self::new("ERR increment would produce NaN or Infinity");
    pub(crate) const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub(crate) const INDEX_RANGE: Self = Self::new("ERR index out of range");
    pub(crate) const DATABASE_RANGE: Self = Self::new("ERR DB index is out of range");
    pub(crate) const STRING_TOO_LONG: Self =
        Self::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)");

    pub const fn new(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    /// An error that quotes a client's bytes, which need not be UTF-8.
    pub(crate) fn from_parts(parts: &[&[u8]]) -> Self {
        Self(Cow::Owned(parts.concat()))
    }

    pub(crate) fn wrong_arity(command: &str) -> Self {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }

    pub(crate) fn invalid_expire_time(command: &[u8]) -> Self {
        Self::from_parts(&[
            b"ERR invalid expire time in '",
            &command.to_ascii_lowercase(),
            b"' command",
        ])
    }

    pub fn message(&self) -> &[u8] {
        &self.0
    }

    /// The first word, such as `WRONGTYPE`.
    pub(crate) fn code(&self) -> &[u8] {
        self.0.split(|&byte| byte == b' ').next().unwrap_or_default()
    }
}

impl From<String> for Error {
    fn from(text: String) -> Self {
        Self(Cow::Owned(text.into_bytes()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(formatter)
    }
}
