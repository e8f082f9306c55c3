//! Reads a long string in steps, straight into the block that will hold it.

use super::format::prefix;
use super::{Decoder, Input, LoadError, lzf};
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::structures::Blob;

/// The bytes that are read between two checkpoints. A string of up to this length is not long.
const STEP_LEN: usize = 16 << 10;

/// Decompressing costs about this many times as much as copying.
const DECOMPRESS_COST_FACTOR: usize = 4;

/// A prefix and two lengths of nine bytes.
const MAX_HEADER_LEN: u64 = 19;

struct StringHeader {
    len: usize,
    /// The number of bytes that follow, if they are compressed.
    compressed_len: Option<usize>,
}

impl StringHeader {
    /// Reads the header of a string of more than [`STEP_LEN`] bytes. Consumes nothing of any other.
    fn read_if_long(input: &mut Input<'_>) -> Result<Option<Self>, LoadError> {
        let bytes = input.peek(input.remaining().min(MAX_HEADER_LEN) as usize)?;
        let is_compressed = match bytes.first() {
            Some(&(prefix::LENGTH_32 | prefix::LENGTH_64)) => false,
            // The first length, or the second, has more than 14 bits.
            Some(&prefix::LZF) if has_long_length(&bytes[1..]) => true,
            _ => return Ok(None),
        };
        let mut header = Input::new(bytes, bytes.len() as u64);
        let mut compressed_len = None;
        if is_compressed {
            header.read_byte()?;
            compressed_len = Some(read_string_length(&mut header)?);
        }
        let len = read_string_length(&mut header)?;
        let header_len = header.offset() as usize;
        drop(header);
        if len <= STEP_LEN {
            return Ok(None);
        }
        input.take(header_len)?;
        Ok(Some(Self { len, compressed_len }))
    }
}

/// Whether one of the two lengths at the start of `bytes` takes more than two bytes.
fn has_long_length(bytes: &[u8]) -> bool {
    match *bytes {
        [..prefix::LENGTH_14, second, ..] | [..prefix::LENGTH_32, _, second, ..] => {
            second >= prefix::LENGTH_32
        }
        _ => true,
    }
}

fn read_string_length(input: &mut Input<'_>) -> Result<usize, LoadError> {
    super::decoder::decode_string_length(input.read_byte()?, input)
}

impl Decoder<'_> {
    /// Reads the next string if it is long, and otherwise nothing.
    pub(crate) async fn read_long_string(
        &mut self,
        budget: &Budget,
    ) -> Result<Option<Blob>, LoadError> {
        let input = &mut self.input;
        let Some(StringHeader { len, compressed_len }) = StringHeader::read_if_long(input)? else {
            return Ok(None);
        };
        let mut unread_len = compressed_len.unwrap_or(len);
        if unread_len as u64 > input.remaining() {
            return Err(LoadError::Truncated);
        }
        if !lzf::may_expand_to(unread_len, len) {
            return Err(LoadError::BAD_LZF);
        }
        let cost_factor = compressed_len.map_or(1, |_| DECOMPRESS_COST_FACTOR);
        budget.expect_cost(len / BYTES_PER_COST_UNIT * cost_factor).await;
        let mut string = budget.wrap_temporary(Blob::with_capacity(len), Blob::free_incrementally);
        let mut decompressor = lzf::Decompressor::default();
        while unread_len > 0 {
            let step_len = unread_len.min(STEP_LEN);
            let mut bytes = input.peek(step_len)?;
            let part = match compressed_len {
                Some(_) => {
                    decompressor.decompress_part(&mut bytes, step_len == unread_len, STEP_LEN)
                }
                None => Some(std::mem::take(&mut bytes)),
            };
            let part =
                part.filter(|part| string.len() + part.len() <= len).ok_or(LoadError::BAD_LZF)?;
            string.extend_from_slice(part);
            let (cost, read_len) =
                (part.len() / BYTES_PER_COST_UNIT * cost_factor, step_len - bytes.len());
            input.take(read_len)?;
            unread_len -= read_len;
            budget.checkpoint(cost).await;
        }
        if string.len() != len {
            return Err(LoadError::BAD_LZF);
        }
        Ok(Some(string.into_inner()))
    }
}
