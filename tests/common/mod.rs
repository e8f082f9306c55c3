//! What the test binaries that use real sockets share: server processes, and a client that keeps
//! the exact bytes of each reply.

#![allow(dead_code, unused_imports, reason = "each test binary uses its own part of this module")]

mod client;
pub mod cluster_nodes;
mod directory;
pub mod file_workload;
mod option_overrides;
mod server;
mod value;

pub use client::{Client, encode_request};
pub use directory::copy_directory;
pub use server::{
    REDIS, Server, VALKEY, allocate_port, get_kuai_program, get_peer_directory, wait_until,
};
pub use value::Value;
