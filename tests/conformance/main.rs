//! Compares kuai with real servers. `make conformance` runs this; `cargo test` does not.

#[path = "../common/mod.rs"]
mod common;

mod access;
mod aof_checksums;
mod command_groups;
mod configuration;
mod differential;
mod files;
mod messages;
mod mixed_cluster;
mod protocol;
mod replication;
mod scripting;
mod system_calls;
mod tables;
mod tls;
mod tools;
