//! Parsing and formatting of numbers, and glob matching, compatible with Redis.

mod compare;
mod double;
mod float_literal;
mod glob;
mod grisu;
mod hex;
mod int_or_bytes;
mod integer;
mod long_double;
mod memory_size;
mod quoting;
mod redaction;

pub(crate) use compare::bytes_equal;
pub use double::{DoubleBuffer, format_double, parse_double};
pub(crate) use double::{as_exact_integer, format_grisu};
pub use glob::glob_match;
pub use hex::encode_hex;
pub(crate) use hex::encode_hex_array;
pub use int_or_bytes::{IntBuffer, IntOrBytes};
pub use integer::parse_integer;
pub use long_double::{LongDouble, LongDoubleBuffer};
pub use memory_size::{format_memory_exact, format_memory_human, parse_memory_size};
pub use quoting::{quote_bytes, split_args};
pub(crate) use redaction::{quote_user_data, set_hide_user_data};
