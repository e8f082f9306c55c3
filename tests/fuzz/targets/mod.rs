//! What is fuzzed: each parser, and the engine under random commands.

#[path = "../../behaviour/command_generator.rs"]
mod command_generator;
#[allow(dead_code, reason = "the behaviour tests use the rest")]
#[path = "../../behaviour/disk.rs"]
pub mod disk;
#[allow(dead_code, reason = "the behaviour tests use the rest")]
#[path = "../../behaviour/session.rs"]
mod session;

mod aof;
mod aof_checksum;
mod cluster;
mod commands;
mod config;
mod contents;
mod coverage;
mod engine;
mod glob;
mod lua;
mod rdb;
mod reply;
mod resp;
mod transcripts;
mod ziplist;

use fastrand::Rng;

/// A structure-aware mutation: keeps an input well formed, which a byte mutation rarely does.
type Mutator = fn(&[u8], &mut Rng) -> Option<Vec<u8>>;

pub struct Target {
    pub name: &'static str,
    /// Says whether the input was accepted, and panics if it shows a bug.
    pub run: fn(&[u8]) -> bool,
    /// Inputs that are accepted.
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub mutate: Option<Mutator>,
}

pub const TARGETS: &[Target] = &[
    commands::TARGET,
    rdb::RESTORE,
    rdb::SNAPSHOT,
    aof::TARGET,
    aof_checksum::TARGET,
    coverage::TARGET,
    resp::TARGET,
    reply::TARGET,
    ziplist::TARGET,
    config::TARGET,
    cluster::BUS,
    cluster::NODES_FILE,
    glob::TARGET,
    lua::JSON,
    lua::MESSAGE_PACK,
    lua::SOURCE,
];
