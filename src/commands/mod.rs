//! The commands, with one file or directory per command group: its entries and their handlers.

mod acl;
mod admin;
mod bitmap;
mod cluster;
mod connection;
mod database;
mod expiry;
mod explain;
mod geo;
mod hash;
mod hyperloglog;
mod keys;
mod list;
mod multi_pop;
mod persistence;
pub mod prelude;
mod pubsub;
mod random_member;
mod replication;
mod scan;
mod scripting;
mod set;
mod sort;
mod stream;
mod string;
mod string_write;
mod tracking;
mod transaction;
mod zset;

pub(crate) use connection::REDIS_VERSION;

use crate::engine::CommandGroup;

#[rustfmt::skip]
pub const COMMAND_GROUPS: &[&CommandGroup] = &[
    &acl::COMMAND_GROUP,
    &admin::client::COMMAND_GROUP,
    &admin::command::COMMAND_GROUP,
    &admin::config::COMMAND_GROUP,
    &admin::debug::COMMAND_GROUP,
    &admin::hot_keys::COMMAND_GROUP,
    &admin::info::COMMAND_GROUP,
    &admin::latency::COMMAND_GROUP,
    &admin::memory::COMMAND_GROUP,
    &admin::server::COMMAND_GROUP,
    &admin::slow_log::COMMAND_GROUP,
    &admin::standalone::SERVER,
    &bitmap::COMMAND_GROUP,
    &cluster::slot_stats::COMMAND_GROUP,
    &cluster::keys::TRIM_COMMAND_GROUP,
    &cluster::assignment::COMMAND_GROUP,
    &cluster::inspection::COMMAND_GROUP,
    &cluster::keys::COMMAND_GROUP,
    &cluster::membership::COMMAND_GROUP,
    &connection::COMMAND_GROUP,
    &database::COMMAND_GROUP,
    &explain::COMMAND_GROUP,
    &geo::COMMAND_GROUP,
    &hyperloglog::COMMAND_GROUP,
    &hash::COMMAND_GROUP,
    &keys::COMMAND_GROUP,
    &pubsub::COMMAND_GROUP,
    &set::COMMAND_GROUP,
    &list::COMMAND_GROUP,
    &persistence::SAVE_COMMANDS,
    &persistence::DUMP_COMMANDS,
    &replication::COMMAND_GROUP,
    &replication::WAIT_COMMANDS,
    &scripting::COMMAND_GROUP,
    &sort::COMMAND_GROUP,
    &stream::COMMAND_GROUP,
    &string::COMMAND_GROUP,
    &tracking::COMMAND_GROUP,
    &transaction::COMMAND_GROUP,
    &zset::COMMAND_GROUP,
];
