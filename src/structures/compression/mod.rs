//! Compressed strings and ziplists.
//!
//! ```text
//! CompressedBlock ──> LZ4 frame
//!        │ └────────> Dictionary ──> Codec        shared; freed with the last block that uses it
//!        └ a read ──> Scratch                     the decompressed copy, until the command ends
//! ```
//!
//! A short record compresses poorly by itself, but records resemble one another. A dictionary holds
//! what they have in common, so that a frame holds little more than the differences.
//!
//! The cost is a decompression for each read, of about 0.3 microseconds for a kilobyte.

mod block;
mod codec;
mod node;
pub(crate) mod scratch;

pub use block::{BlockCompressor, CompressedBlock, CompressedSizes, MAX_PLAIN_LEN};
pub use codec::{Codec, CompressionCounters, Dictionary, Effort, Samples, TrainedDictionary};
pub use node::{CompressedNode, CompressibleZiplist};
