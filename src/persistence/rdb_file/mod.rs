//! Whole RDB files and DUMP payloads: the entries of a keyspace, in the codecs of their types.
//! An AOF base without the RDB preamble is the same snapshot, written as commands.

mod commands;
mod loader;
mod payload;
mod payload_writer;
mod value;
mod writer;

pub use loader::{LoadOptions, Loader};
pub use payload::Payload;
pub(crate) use payload_writer::PayloadChunks;
pub(crate) use writer::{SnapshotWriter, create_empty_snapshot};
