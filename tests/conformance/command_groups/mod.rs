//! What to send, one file for each command group. The notation is in `differential/grammar.rs`.

mod bitmap;
mod expiry;
mod geo;
mod hash;
mod hash_expiry;
mod hyperloglog;
mod keyspace;
mod list;
mod scan;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod transaction;
