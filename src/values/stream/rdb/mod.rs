//! A stream in a snapshot. Each version of the layout added to the one before.
//!
//! ```text
//! stream    nodes  length  last-id  ²(first-id  max-deleted-id  entries-added)  groups  ⁴tokens
//! node      base (a 16-byte string)  listpack
//! group     name  last-id  ²entries-read  pending  consumers  ⁵(released raw-ids)
//! pending   raw-id  time  count
//! consumer  name  seen-time  ³active-time  raw-ids
//! tokens    duration  size  producers (name  (token  id)*)  added  duplicates
//! ```
//!
//! Every list starts with its length. An id is two lengths, a raw id 16 bytes, highest first.

mod load;
mod save;

pub use load::load;
pub use save::save;
