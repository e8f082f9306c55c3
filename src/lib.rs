//! kuai, a Redis server. [`Server`] runs one inside another program.
//!
//! Each module imports only those listed before it; `docs/architecture.md`
//! says what each one does and what it does not know. The modules are not part of the API: an item
//! in them is `pub` only if the tests or the tools use it.

#[doc(hidden)]
pub mod text;

#[doc(hidden)]
pub mod os;

#[doc(hidden)]
pub mod config;

#[doc(hidden)]
pub mod tls;

#[doc(hidden)]
pub mod structures;

#[doc(hidden)]
pub mod resp;

#[doc(hidden)]
pub mod rdb;

#[doc(hidden)]
pub mod values;

#[doc(hidden)]
pub mod keyspace;

#[doc(hidden)]
pub mod command_table;

#[doc(hidden)]
pub mod acl;

#[doc(hidden)]
pub mod client;

#[doc(hidden)]
pub mod pubsub;

#[doc(hidden)]
pub mod stats;

#[doc(hidden)]
pub mod persistence;

#[doc(hidden)]
pub mod replication;

#[doc(hidden)]
pub mod cluster;

#[doc(hidden)]
pub mod engine;

#[doc(hidden)]
pub mod scripting;

#[doc(hidden)]
pub mod commands;

#[doc(hidden)]
pub mod extensions;

#[doc(hidden)]
pub mod reactor;

#[doc(hidden)]
pub mod server;

pub use os::heap::Allocator;
pub use server::{Server, ServerBuilder};
