//! An entry's id: a time in milliseconds and a sequence number, written `1526919030474-55`.

use std::fmt::NumBuffer;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub ms: u64,
    pub sequence: u64,
}

/// A stack buffer for formatting an id: two numbers of up to 20 digits and a dash.
pub struct StreamIdBuffer([u8; 41]);

impl Default for StreamIdBuffer {
    #[inline]
    fn default() -> Self {
        Self([0; 41])
    }
}

impl StreamId {
    /// Never the id of an entry.
    pub const MIN: Self = Self::new(0, 0);
    pub const MAX: Self = Self::new(u64::MAX, u64::MAX);

    pub const fn new(ms: u64, sequence: u64) -> Self {
        Self { ms, sequence }
    }

    /// Parses `ms-sequence`, or `ms` alone, which gets `missing_sequence`.
    #[inline]
    pub fn parse(text: &[u8], missing_sequence: u64) -> Option<Self> {
        const MAX_LEN: usize = 127;
        if text.len() > MAX_LEN {
            return None;
        }
        match text.iter().position(|&byte| byte == b'-') {
            Some(dash) => {
                Some(Self::new(parse_part(&text[..dash])?, parse_part(&text[dash + 1..])?))
            }
            None => Some(Self::new(parse_part(text)?, missing_sequence)),
        }
    }

    #[inline]
    pub fn format_into(self, buffer: &mut StreamIdBuffer) -> &[u8] {
        let mut digits = NumBuffer::new();
        let ms = self.ms.format_into(&mut digits).as_bytes();
        let dash = ms.len();
        buffer.0[..dash].copy_from_slice(ms);
        buffer.0[dash] = b'-';
        let sequence = self.sequence.format_into(&mut digits).as_bytes();
        let end = dash + 1 + sequence.len();
        buffer.0[dash + 1..end].copy_from_slice(sequence);
        &buffer.0[..end]
    }

    #[inline]
    pub fn next(self) -> Option<Self> {
        u128::from(self).checked_add(1).map(Self::from)
    }

    pub fn previous(self) -> Option<Self> {
        u128::from(self).checked_sub(1).map(Self::from)
    }
}

impl From<u128> for StreamId {
    fn from(number: u128) -> Self {
        Self::new((number >> 64) as u64, number as u64)
    }
}

impl From<StreamId> for u128 {
    fn from(id: StreamId) -> Self {
        u128::from(id.ms) << 64 | u128::from(id.sequence)
    }
}

#[inline]
fn parse_part(text: &[u8]) -> Option<u64> {
    // Nineteen digits cannot overflow.
    if (1..=19).contains(&text.len()) && text.iter().all(u8::is_ascii_digit) {
        return Some(text.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0')));
    }
    parse_part_slow_path(text)
}

/// Redis falls back on C's `strtoull`, so leading white space, a plus sign and `-0` are accepted.
#[cold]
fn parse_part_slow_path(text: &[u8]) -> Option<u64> {
    match str::from_utf8(text.trim_ascii_start()).ok()? {
        "-0" => Some(0),
        number => number.parse().ok(),
    }
}
