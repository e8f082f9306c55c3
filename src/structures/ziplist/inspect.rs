//! A ziplist as raw bytes: validation of untrusted input, and inspection for EXPLAIN.

use super::entry::{self, EncodedEntry};
use super::{Buffer, EMPTY_BYTES, HEADER_BYTES, Position, TERMINATOR, UNKNOWN_COUNT, Ziplist};
use crate::structures::Blob;
use crate::text::IntOrBytes;

/// One entry, split into its parts.
pub struct EntryBytes<'a> {
    pub position: Position,
    /// `uint7`, `int13`, `int16`, `int24`, `int32`, `int64`, `str6`, `str12` or `str32`.
    pub encoding: &'static str,
    /// The encoding with the length of the text, or with the integer itself.
    pub header: &'a [u8],
    pub text: &'a [u8],
    pub backlen: &'a [u8],
    pub value: IntOrBytes<'a>,
}

impl Ziplist {
    /// Validates and copies an untrusted listpack. Returns `None` if it is corrupt.
    ///
    /// A valid listpack with a non-canonical entry is re-encoded, because `find` matches only the
    /// canonical encoding.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&TERMINATOR, content) = bytes.split_last()? else { return None };
        let &[a, b, c, d, low, high] = content.first_chunk()?;
        if u32::from_le_bytes([a, b, c, d]) as usize != bytes.len() {
            return None;
        }
        let (mut count, mut is_canonical) = (0, true);
        validate_entries(content, |value, entry| {
            let encoded = EncodedEntry::new(value);
            is_canonical &= encoded.byte_at(0) == entry[0] && encoded.size() == entry.len();
            count += 1;
        })?;
        let header_count = usize::from(u16::from_le_bytes([low, high]));
        if is_canonical && header_count == count.min(UNKNOWN_COUNT) {
            return Some(Self { bytes: Blob::from(bytes) });
        }
        if header_count != count && header_count != UNKNOWN_COUNT {
            return None;
        }
        let mut rebuilt = Self::with_capacity(bytes.len() - EMPTY_BYTES);
        validate_entries(content, |value, _| rebuilt.push(value))?;
        Some(rebuilt)
    }
}

/// Visits each entry of a listpack that lacks its terminator, and returns `None` at the first
/// corrupt one.
fn validate_entries(content: &[u8], mut visit: impl FnMut(IntOrBytes<'_>, &[u8])) -> Option<()> {
    let mut at = HEADER_BYTES;
    while at < content.len() {
        let (header_len, text_len) = entry::decode_lengths(content, at)?;
        let body_len = header_len.checked_add(text_len).filter(|&len| len < content.len() - at)?;
        // At a few lengths, older versions of Redis begin the backlen with a redundant zero.
        let end =
            at + entry::size_with_backlen(body_len) + usize::from(content[at + body_len] == 0);
        if !is_valid_backlen(content.get(at + body_len..end)?, body_len) {
            return None;
        }
        visit(entry::read_entry(content, at).0, &content[at..end]);
        at = end;
    }
    Some(())
}

/// Whether decoding `backlen` from the right consumes all of it and gives `body_len`.
fn is_valid_backlen(backlen: &[u8], body_len: usize) -> bool {
    let length = backlen.iter().fold(0, |length, &byte| length << 7 | u64::from(byte & 0x7F));
    backlen[0] < 0x80 && backlen[1..].iter().all(|&byte| byte >= 0x80) && length == body_len as u64
}

impl<B: Buffer> Ziplist<B> {
    /// Iterates over the raw bytes of each entry.
    pub fn iter_entry_bytes(&self) -> impl Iterator<Item = EntryBytes<'_>> {
        self.positions(1).filter_map(|position| {
            let (value, end) = self.read_entry(position);
            let (header_len, text_len) = entry::decode_lengths(&self.bytes, position)?;
            let (header, rest) = self.bytes[position..end].split_at(header_len);
            let (text, backlen) = rest.split_at(text_len);
            let encoding = entry::encoding_name(header[0]);
            Some(EntryBytes { position, encoding, header, text, backlen, value })
        })
    }

    /// Panics unless the bytes are a valid listpack with every entry in its canonical encoding.
    pub fn check_invariants(&self) {
        let copy = Ziplist::from_bytes(&self.bytes).expect("the bytes are a listpack");
        assert!(copy.as_bytes() == self.as_bytes(), "the encoding is canonical");
    }
}
