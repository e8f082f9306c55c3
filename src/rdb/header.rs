//! The RDB header: the magic string, then the aux fields.

use super::format::{self, Dialect, opcode};
use super::{Decoder, Encoder, LoadError};
use crate::text::IntOrBytes;

pub struct Header {
    pub(crate) dialect: Dialect,
    pub version: u16,
    aux_fields: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Header {
    pub fn read(decoder: &mut Decoder<'_>) -> Result<Self, LoadError> {
        /// Servers write about ten. Any more are skipped along with the entries.
        const MAX_AUX_FIELDS: usize = 64;
        let (dialect, version) = format::parse_magic(&decoder.input.read_array()?)?;
        let mut aux_fields = Vec::new();
        while aux_fields.len() < MAX_AUX_FIELDS && decoder.input.peek(1)? == [opcode::AUX] {
            decoder.input.read_byte()?;
            aux_fields.push((decoder.read_string()?.to_vec(), decoder.read_string()?.to_vec()));
        }
        Ok(Self { dialect, version, aux_fields })
    }

    pub fn write(encoder: &mut Encoder, now_seconds: i64, aux_fields: &[(&str, IntOrBytes<'_>)]) {
        encoder.write_raw(format::MAGIC);
        let standard = [
            ("redis-ver", IntOrBytes::Bytes(b"8.8.0")),
            ("redis-bits", IntOrBytes::Int(usize::BITS.into())),
            ("kuai-ver", IntOrBytes::Bytes(env!("CARGO_PKG_VERSION").as_bytes())),
            ("ctime", IntOrBytes::Int(now_seconds)),
        ];
        for &(name, value) in standard.iter().chain(aux_fields) {
            encoder.write_byte(opcode::AUX);
            encoder.write_string(name.as_bytes());
            encoder.write_int_or_bytes(value);
        }
    }

    pub(crate) fn get_aux_field(&self, name: &str) -> Option<&[u8]> {
        self.aux_fields.iter().find(|field| field.0 == name.as_bytes()).map(|field| &field.1[..])
    }

    /// When the snapshot was begun, in seconds since 1970.
    pub(crate) fn get_ctime(&self) -> Option<u32> {
        str::from_utf8(self.get_aux_field("ctime")?).ok()?.parse().ok()
    }
}
