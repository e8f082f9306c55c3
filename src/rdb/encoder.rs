//! Writes the format's lengths, numbers and strings.

use std::fmt::NumBuffer;

use super::format::prefix;
use super::lzf::Compressor;
use crate::text::IntOrBytes;

/// A shorter string seldom shrinks, and trying would double the cost of saving it.
const MIN_COMPRESS_LEN: usize = 48;

#[derive(Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    compressor: Option<Compressor>,
}

impl Encoder {
    pub fn new(compress: bool) -> Self {
        Self { compressor: compress.then(Compressor::default), ..Self::default() }
    }

    #[inline]
    pub(crate) fn write_byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    #[inline]
    pub(crate) fn write_raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub fn write_length(&mut self, length: u64) {
        match length {
            ..0x40 => self.write_byte(length as u8),
            0x40..0x4000 => {
                self.write_raw(&[prefix::LENGTH_14 | (length >> 8) as u8, length as u8])
            }
            0x4000..=0xFFFF_FFFF => {
                self.write_tagged(prefix::LENGTH_32, &(length as u32).to_be_bytes())
            }
            _ => self.write_tagged(prefix::LENGTH_64, &length.to_be_bytes()),
        }
    }

    #[inline]
    pub fn write_time_ms(&mut self, time_ms: i64) {
        self.write_raw(&time_ms.to_le_bytes());
    }

    #[inline]
    pub fn write_string(&mut self, string: &[u8]) {
        if string.len() < MIN_COMPRESS_LEN || !self.try_write_compressed(string) {
            self.write_length(string.len() as u64);
            self.write_raw(string);
        }
    }

    #[inline]
    pub(crate) fn write_int_or_bytes(&mut self, value: IntOrBytes<'_>) {
        match value {
            IntOrBytes::Int(number) => self.write_integer(number),
            IntOrBytes::Bytes(string) => self.write_string(string),
        }
    }

    /// Writes `number` as an integer-encoded string, or in decimal if it exceeds 32 bits.
    pub fn write_integer(&mut self, number: i64) {
        if let Ok(number) = i8::try_from(number) {
            self.write_tagged(prefix::INT_8, &number.to_le_bytes());
        } else if let Ok(number) = i16::try_from(number) {
            self.write_tagged(prefix::INT_16, &number.to_le_bytes());
        } else if let Ok(number) = i32::try_from(number) {
            self.write_tagged(prefix::INT_32, &number.to_le_bytes());
        } else {
            self.write_string(number.format_into(&mut NumBuffer::new()).as_bytes());
        }
    }

    #[inline]
    fn write_tagged(&mut self, tag: u8, bytes: &[u8]) {
        self.write_byte(tag);
        self.write_raw(bytes);
    }

    fn try_write_compressed(&mut self, string: &[u8]) -> bool {
        let Some(compressor) = &mut self.compressor else { return false };
        let start = self.bytes.len();
        compressor.compress(string, &mut self.bytes);
        let end = self.bytes.len();
        // The header comes first, but is known only now. A second buffer would be a second copy.
        if !self.try_write_lzf_header(end - start, string.len()) {
            self.bytes.truncate(start);
            return false;
        }
        let header_len = self.bytes.len() - end;
        self.bytes[start..].rotate_right(header_len);
        true
    }

    /// Appends `bytes` in LZF form, with no header.
    pub(crate) fn append_compressed(&mut self, bytes: &[u8]) {
        self.compressor.get_or_insert_default().compress(bytes, &mut self.bytes);
    }

    /// Writes the header of a compressed string, unless the plain one would be as short.
    pub(crate) fn try_write_lzf_header(&mut self, compressed_len: usize, len: usize) -> bool {
        // Allow 4 bytes for the prefix and the second length.
        if compressed_len + 4 > len {
            return false;
        }
        self.write_byte(prefix::LZF);
        self.write_length(compressed_len as u64);
        self.write_length(len as u64);
        true
    }
}
