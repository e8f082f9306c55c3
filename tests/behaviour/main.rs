//! What each command does, as transcripts run on the engine with no sockets and a fake clock.

mod clocks;
mod command_generator;
mod disk;
mod session;

mod acl;
mod admin;
mod bitmap;
mod command_groups;
mod command_invariants;
mod compression;
mod connection;
mod eviction;
mod explain;
mod extension_types;
mod geo;
mod hash;
mod hyperloglog;
mod keys;
mod large_args;
mod list;
mod persistence;
mod propagation;
mod pubsub;
mod routing;
mod script;
mod set;
mod slicing;
mod sort;
mod stream;
mod stream_groups;
mod string;
mod tour;
mod tracking;
mod transaction;
mod zset;

#[global_allocator]
static ALLOCATOR: kuai::Allocator = kuai::Allocator;
