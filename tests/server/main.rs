//! The whole server, as a process, through real sockets.

#[path = "../common/mod.rs"]
mod common;

mod busy_script;
mod configuration;
mod connections;
mod crashes;
mod files;
mod host;
mod limits;
mod local_cluster;
mod membership;
mod migrate;
mod output_limits;
mod process;
mod replication;
mod script_storage;
mod service;
mod start_up;
mod tls;
mod upgrade;
mod use_cases;
mod users;
