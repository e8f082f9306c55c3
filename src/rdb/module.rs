//! The format of what a Redis module saves.
//!
//! ```text
//! value  id  field*  0
//! id     nine characters of 6 bits, then an encoding version of 10 bits, as a length
//! field  1 signed | 2 unsigned | 3 f32 | 4 f64 | 5 string
//! ```

use super::{Decoder, Encoder, LoadError};

const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const NAME_LEN: usize = 9;
const VERSION_BITS: u32 = 10;

mod opcode {
    pub(crate) const EOF: u64 = 0;
    pub(crate) const SIGNED: u64 = 1;
    pub(crate) const UNSIGNED: u64 = 2;
    pub(crate) const FLOAT: u64 = 3;
    pub(crate) const DOUBLE: u64 = 4;
    pub(crate) const STRING: u64 = 5;
}

/// The name of a module's type, and the version of its encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModuleTypeId(pub u64);

impl ModuleTypeId {
    /// Panics unless `name` is nine of `A-Z a-z 0-9 - _`, and `encoding_version` is below 1024.
    pub const fn new(name: &str, encoding_version: u16) -> Self {
        assert!(name.len() == NAME_LEN, "a module type's name has nine characters");
        assert!(encoding_version < 1 << VERSION_BITS, "an encoding version is below 1024");
        let mut bits = 0;
        let mut index = 0;
        while index < NAME_LEN {
            let mut digit = 0;
            while ALPHABET[digit] != name.as_bytes()[index] {
                digit += 1;
                assert!(digit < ALPHABET.len(), "a module type's name uses only A-Z a-z 0-9 - _");
            }
            bits = bits << 6 | digit as u64;
            index += 1;
        }
        Self(bits << VERSION_BITS | encoding_version as u64)
    }

    pub(crate) fn decode_name(self) -> String {
        let get_digit = |index| (self.0 >> (58 - 6 * index)) as usize % ALPHABET.len();
        (0..NAME_LEN).map(|index| char::from(ALPHABET[get_digit(index)])).collect()
    }

    pub(crate) fn encoding_version(self) -> u16 {
        (self.0 % (1 << VERSION_BITS)) as u16
    }

    pub(crate) fn has_same_name(self, other: Self) -> bool {
        self.0 >> VERSION_BITS == other.0 >> VERSION_BITS
    }
}

impl Encoder {
    pub fn write_module_unsigned(&mut self, number: u64) {
        self.write_length(opcode::UNSIGNED);
        self.write_length(number);
    }

    pub fn write_module_string(&mut self, string: &[u8]) {
        self.write_length(opcode::STRING);
        self.write_string(string);
    }

    pub(crate) fn write_module_eof(&mut self) {
        self.write_length(opcode::EOF);
    }
}

impl Decoder<'_> {
    pub fn read_module_unsigned(&mut self) -> Result<u64, LoadError> {
        self.expect_module_opcode(opcode::UNSIGNED)?;
        self.read_length()
    }

    pub fn read_module_string(&mut self) -> Result<&[u8], LoadError> {
        self.expect_module_opcode(opcode::STRING)?;
        self.read_string()
    }

    pub(crate) fn read_module_eof(&mut self) -> Result<(), LoadError> {
        self.expect_module_opcode(opcode::EOF)
    }

    fn expect_module_opcode(&mut self, expected: u64) -> Result<(), LoadError> {
        LoadError::ensure(
            self.read_length()? == expected,
            "an unexpected kind of field in a module's data",
        )
    }

    /// Skips fields, up to and including the EOF opcode.
    pub(crate) fn skip_module_fields(&mut self) -> Result<(), LoadError> {
        loop {
            match self.read_length()? {
                opcode::EOF => return Ok(()),
                opcode::SIGNED | opcode::UNSIGNED => _ = self.read_length()?,
                opcode::FLOAT => _ = self.input.take(size_of::<f32>())?,
                opcode::DOUBLE => _ = self.input.take(size_of::<f64>())?,
                opcode::STRING => _ = self.read_string()?,
                _ => return Err(LoadError::Corrupt("an unknown kind of field in a module's data")),
            }
        }
    }
}
