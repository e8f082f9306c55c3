//! The append-only file (AOF), in Redis's multi-part layout: a base, incr files and a manifest.

mod appender;
mod checksum;
mod directory;
mod incr_file;
mod manifest;
mod mismatch;
mod reader;
mod record;
mod tail;
mod thread;
mod verifier;
mod writer;

pub(crate) use appender::{MAX_UNWRITTEN_BYTES, WritePolicy};
pub use checksum::encode_batch_header;
pub(crate) use directory::{AofDirectory, AofStatus, CloseReason, Relation};
pub use directory::{AofState, Coverage};
pub use manifest::Manifest;
pub use reader::{AofReader, FileEnd};
pub use verifier::ChecksumError;
pub(crate) use writer::AofWriter;
