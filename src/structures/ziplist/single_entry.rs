//! A ziplist of one long text, written from front to back, so that the text can be read into it
//! from a socket.

use super::entry::{LONG_HEADER_LEN, encode_long_header, size_with_backlen, write_backlen};
use super::{Buffer, EMPTY_BYTES, HEADER_BYTES, TERMINATOR, Ziplist};
use crate::structures::Blob;

/// The length from which a text has the longest entry header.
pub(crate) const MIN_LONG_TEXT_LEN: usize = 4096;

impl<B: Buffer> Ziplist<B> {
    /// Returns the bytes that precede a text of `text_len`, with capacity for the whole ziplist.
    /// Append the text, and pass the result to [`Self::finish_single_entry`].
    pub(crate) fn begin_single_entry(text_len: usize) -> Blob {
        assert!(text_len >= MIN_LONG_TEXT_LEN);
        let total = EMPTY_BYTES + size_with_backlen(LONG_HEADER_LEN + text_len);
        let mut blob = Blob::with_capacity(total);
        blob.extend_from_slice(&(total as u32).to_le_bytes());
        blob.extend_from_slice(&1u16.to_le_bytes());
        blob.extend_from_slice(&encode_long_header(text_len));
        blob
    }

    pub(crate) fn finish_single_entry(mut blob: Blob) -> Self {
        let text_end = blob.len();
        let body_len = text_end - HEADER_BYTES;
        let total = EMPTY_BYTES + size_with_backlen(body_len);
        assert_eq!(blob[..4], (total as u32).to_le_bytes(), "the text has its declared length");
        blob.resize(total, TERMINATOR);
        write_backlen(body_len, &mut blob[text_end..total - 1]);
        Self { bytes: blob.into() }
    }
}
