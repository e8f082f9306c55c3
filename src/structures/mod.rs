//! The data structures. They do not depend on Redis's commands, protocol or configuration.

mod address;
pub mod arena;
mod blob;
mod boxed;
mod chunked_map;
pub mod compression;
pub mod dict;
pub mod intset;
pub mod quicklist;
mod random_sample;
pub mod shared;
pub mod skiplist;
pub mod sort;
pub mod ziplist;

pub use blob::Blob;
pub(crate) use boxed::Boxed;
pub use chunked_map::ChunkedMap;
pub use intset::Intset;
pub use random_sample::SampleSpec;
pub use ziplist::Ziplist;
