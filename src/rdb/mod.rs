//! The building blocks of RDB, the format of snapshots and of DUMP payloads. It knows no value type:
//! each type has its own codec, and `persistence::rdb_file` puts whole files together.

pub(crate) mod crc64;
mod decoder;
mod encoder;
pub mod format;
mod header;
mod input;
pub mod legacy_encodings;
mod load_error;
mod long_string;
pub mod lzf;
mod module;
mod slice;
mod string_batch;

pub use decoder::Decoder;
pub use encoder::Encoder;
pub use format::Dialect;
pub(crate) use format::has_magic;
pub use header::Header;
pub use input::Input;
pub use load_error::LoadError;
pub use module::ModuleTypeId;
pub use slice::{SaveProgress, Slice};
pub(crate) use string_batch::{StringBatch, read_in_batches};
