//! A request's arguments, and reading them as keywords and numbers.

use std::ops::RangeInclusive;

use super::Error;
use crate::structures::dict::Key;
use crate::text::{parse_double, parse_integer};

/// The command's name and then its arguments, each a slice of the buffer that it was read into.
pub type Args<'a> = &'a [Key<'a>];

pub trait Arg: AsRef<[u8]> {
    /// Whether this is `keyword`, in any letter case.
    #[inline]
    fn matches_keyword(&self, keyword: &str) -> bool {
        self.as_ref().eq_ignore_ascii_case(keyword.as_bytes())
    }

    #[inline]
    fn parse_integer(&self) -> Result<i64, Error> {
        parse_integer(self.as_ref()).ok_or(Error::NOT_INTEGER)
    }

    fn parse_integer_in_range(&self, range: RangeInclusive<i64>) -> Result<i64, Error> {
        let (number, (min, max)) = (self.parse_integer()?, (range.start(), range.end()));
        if !range.contains(&number) {
            return Err(
                format!("ERR value is out of range, value must between {min} and {max}").into()
            );
        }
        Ok(number)
    }

    /// Parses an integer of at least `min`. Returns `error` for any invalid input.
    #[inline]
    fn parse_count(&self, min: usize, error: Error) -> Result<usize, Error> {
        let count = parse_integer(self.as_ref()).and_then(|number| usize::try_from(number).ok());
        count.filter(|&count| count >= min).ok_or(error)
    }

    #[inline]
    fn parse_double(&self) -> Result<f64, Error> {
        parse_double(self.as_ref()).ok_or(Error::NOT_FLOAT)
    }

    /// Returns the prefix that Redis quotes in an error: up to the first NUL, at most `max` bytes.
    fn truncate_for_error(&self, max: usize) -> &[u8] {
        let bytes = &self.as_ref()[..self.as_ref().len().min(max)];
        &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
    }
}

impl Arg for Key<'_> {}
impl Arg for [u8] {}
