//! The bytes of a snapshot between the write barrier and a file or a replica.
//!
//! They are cut into chunks, which wait in queues. A [`ChunkStore`] keeps the memory of all of one
//! snapshot's chunks within a limit, by moving those that are needed last to a spill file. A
//! [`StreamSpill`] uses the same kind of file for the replication stream during a full sync.

mod bytes;
mod queue;
mod spill_file;
mod store;
mod stream_spill;

pub use bytes::ChunkBytes;
pub(crate) use bytes::ChunkTotals;
pub(crate) use queue::ChunkQueue;
pub(crate) use spill_file::SpillDirectory;
pub use store::Chunk;
pub(crate) use store::{ChunkStore, SpillFallback};
pub(crate) use stream_spill::{SpillReader, StreamSpill};
