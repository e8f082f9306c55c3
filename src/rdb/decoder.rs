//! Reads the format's lengths, numbers and strings.

use super::format::{kind, prefix};
use super::{Input, LoadError, legacy_encodings, lzf};
use crate::structures::Ziplist;
use crate::text::{IntBuffer, IntOrBytes};

pub struct Decoder<'a> {
    pub input: Input<'a>,
    decompressed: Vec<u8>,
    digits: IntBuffer,
}

impl<'a> Decoder<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self { input, decompressed: Vec::new(), digits: IntBuffer::new() }
    }

    #[inline]
    pub fn read_length(&mut self) -> Result<u64, LoadError> {
        let first = self.input.read_byte()?;
        decode_length(first, &mut self.input)
    }

    /// The number of items that follow. Each takes at least a byte, so there cannot be more of
    /// them than there are bytes left.
    pub(crate) fn read_count(&mut self) -> Result<usize, LoadError> {
        let count = self.read_length()?;
        if count > self.input.remaining() { Err(LoadError::Truncated) } else { Ok(count as usize) }
    }

    /// Limits `count` for preallocation. A corrupt count must not reserve much more memory than the
    /// input has bytes.
    pub(crate) fn clamp_capacity(&self, count: u64) -> usize {
        count.min(4096 + self.input.remaining() / 8) as usize
    }

    pub(crate) fn read_time_ms(&mut self) -> Result<i64, LoadError> {
        self.input.read_array().map(i64::from_le_bytes)
    }

    /// A string, left as a number if it was stored as one.
    #[inline]
    pub(crate) fn read_int_or_bytes(&mut self) -> Result<IntOrBytes<'_>, LoadError> {
        decode_int_or_bytes(&mut self.input, &mut self.decompressed)
    }

    #[inline]
    pub fn read_string(&mut self) -> Result<&[u8], LoadError> {
        Ok(decode_int_or_bytes(&mut self.input, &mut self.decompressed)?.to_bytes(&mut self.digits))
    }

    /// The next string, which holds the entries of a packed value of type `kind`, or of one node of
    /// a list.
    pub(crate) fn read_packed(&mut self, kind: u8) -> Result<Ziplist, LoadError> {
        let bytes = self.read_string()?;
        let list = match kind {
            kind::HASH_ZIPMAP => legacy_encodings::parse_zipmap(bytes).map(Ziplist::from_iter),
            kind::LIST_ZIPLIST | kind::LIST_QUICKLIST | kind::ZSET_ZIPLIST | kind::HASH_ZIPLIST => {
                legacy_encodings::parse_ziplist(bytes).map(Ziplist::from_iter)
            }
            _ => Ziplist::from_bytes(bytes),
        };
        list.ok_or(LoadError::BAD_ENCODING)
    }

    /// Copies a string out of the window, for when it is needed together with what follows it.
    #[inline]
    pub(crate) fn read_string_into(&mut self, buffer: &mut Vec<u8>) -> Result<(), LoadError> {
        buffer.clear();
        buffer.extend_from_slice(self.read_string()?);
        Ok(())
    }
}

#[inline]
fn decode_length(first: u8, input: &mut Input<'_>) -> Result<u64, LoadError> {
    Ok(match first {
        ..prefix::LENGTH_14 => first.into(),
        prefix::LENGTH_14..prefix::LENGTH_32 => {
            u16::from_be_bytes([first - prefix::LENGTH_14, input.read_byte()?]).into()
        }
        prefix::LENGTH_32 => u32::from_be_bytes(input.read_array()?).into(),
        prefix::LENGTH_64 => u64::from_be_bytes(input.read_array()?),
        _ => return Err(LoadError::Corrupt("an unknown kind of length")),
    })
}

#[inline]
pub(super) fn decode_string_length(first: u8, input: &mut Input<'_>) -> Result<usize, LoadError> {
    /// Structures count bytes in 32 bits, and need some for their own headers.
    const MAX_STRING_LEN: u64 = u32::MAX as u64 - 1024;
    let length = decode_length(first, input)?;
    LoadError::ensure(length <= MAX_STRING_LEN, "a string of 4 GB or more")
        .map(|()| length as usize)
}

#[inline]
fn decode_int_or_bytes<'b>(
    input: &'b mut Input<'_>,
    decompressed: &'b mut Vec<u8>,
) -> Result<IntOrBytes<'b>, LoadError> {
    Ok(match input.read_byte()? {
        prefix::INT_8 => IntOrBytes::Int(i8::from_le_bytes(input.read_array()?).into()),
        prefix::INT_16 => IntOrBytes::Int(i16::from_le_bytes(input.read_array()?).into()),
        prefix::INT_32 => IntOrBytes::Int(i32::from_le_bytes(input.read_array()?).into()),
        prefix::LZF => {
            let compressed_length = decode_string_length(input.read_byte()?, input)?;
            let length = decode_string_length(input.read_byte()?, input)?;
            lzf::decompress(input.take(compressed_length)?, length, decompressed)
                .ok_or(LoadError::BAD_LZF)?;
            IntOrBytes::Bytes(decompressed)
        }
        first => {
            let length = decode_string_length(first, input)?;
            IntOrBytes::Bytes(input.take(length)?)
        }
    })
}
