//! A string in the form in which the structures store it.

use std::fmt::NumBuffer;

use super::parse_integer;

/// A stack buffer for formatting an integer.
pub type IntBuffer = NumBuffer<i64>;

/// A byte string that may be stored as the integer that it represents.
///
/// Structures return this type so that an integer is formatted once, directly into the reply.
#[derive(Clone, Copy, Debug)]
pub enum IntOrBytes<'a> {
    Int(i64),
    /// May still be a decimal integer: a hash table does not parse its elements.
    Bytes(&'a [u8]),
}

impl<'a> IntOrBytes<'a> {
    /// Returns `Int` if `bytes` is a canonical integer, and `Bytes` otherwise.
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Self {
        parse_integer(bytes).map_or(Self::Bytes(bytes), Self::Int)
    }

    #[inline(always)]
    pub fn to_bytes<'b>(self, digits: &'b mut IntBuffer) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Int(number) => number.format_into(digits).as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }

    #[inline(always)]
    pub fn to_integer(self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(number),
            Self::Bytes(bytes) => parse_integer(bytes),
        }
    }

    /// The length in bytes of the string form.
    #[inline(always)]
    pub(crate) fn text_len(self) -> usize {
        match self {
            Self::Int(number) => {
                let digits = number.unsigned_abs().checked_ilog10().unwrap_or(0) as usize + 1;
                digits + usize::from(number < 0)
            }
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.to_bytes(&mut IntBuffer::new()).to_vec()
    }
}

/// Two values are equal if their string forms are.
impl PartialEq for IntOrBytes<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Bytes(left), Self::Bytes(right)) => left == right,
            (Self::Int(number), other) | (other, Self::Int(number)) => {
                other.to_integer() == Some(number)
            }
        }
    }
}

impl Eq for IntOrBytes<'_> {}
