//! Errors from loading an RDB file, an AOF or a DUMP payload.

use std::{fmt, io};

#[derive(Debug)]
pub enum LoadError {
    Io(io::Error),
    /// Unexpected end of input.
    Truncated,
    /// The bytes violate the format.
    Corrupt(&'static str),
    /// The bytes may be valid, but this server cannot load them.
    Rejected(String),
}

impl LoadError {
    pub(crate) const BAD_LZF: Self = Self::Corrupt("invalid LZF compressed string");
    pub(crate) const BAD_ENCODING: Self = Self::Corrupt("a packed value is malformed");

    /// Returns `Corrupt(description)` unless `is_valid`.
    #[inline]
    pub(crate) fn ensure(is_valid: bool, description: &'static str) -> Result<(), Self> {
        if is_valid { Ok(()) } else { Err(Self::Corrupt(description)) }
    }
}

impl From<io::Error> for LoadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(formatter),
            Self::Truncated => formatter.write_str("unexpected end of file, or a corrupt length"),
            Self::Corrupt(description) => write!(formatter, "it is corrupt ({description})"),
            Self::Rejected(reason) => formatter.write_str(reason),
        }
    }
}

impl std::error::Error for LoadError {}
