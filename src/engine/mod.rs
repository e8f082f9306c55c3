//! Clients, dispatch and the side effects of commands. It has no sockets: the reactor, or a test,
//! drives it through `api.rs`, and supplies the disk, the clocks and the seed in an `Environment`.

mod api;
mod auth;
mod batch;
mod blocking;
mod clients;
mod cluster;
mod completion;
mod connection;
mod cron;
mod dispatch;
mod effects;
mod environment;
mod eviction;
mod file_commands;
mod inspection;
mod key_locks;
mod lifecycle;
mod lost_slots;
mod multi;
mod observers;
mod pause;
pub(crate) mod persistence;
mod precheck;
mod prefetch;
mod pubsub;
mod replication;
mod routing;
mod slicing;
mod state;
mod timeouts;
mod tracking;

pub use crate::cluster::{BusRequest, LinkId};
pub use api::OwnedEngine;
pub(crate) use batch::InputResult;
pub(crate) use connection::MAX_READ_AHEAD_CONNECTIONS;
pub use connection::{FlushScope, NextStep, Readiness, Transport};
pub use environment::Environment;
pub(crate) use persistence::ReloadOptions;
pub(crate) use precheck::Rejection;
pub(crate) use prefetch::prefetch_commands;
pub(crate) use state::batch_buffers::recycle_args;
pub(crate) use state::file_commands::{FileKind, Step, StepResult};
pub use state::task::{EditStep, Task};
pub use state::{Command, CommandContext, CommandGroup, Engine, EventLoopHandle, Origin, State};
pub(crate) use state::{Handler, ScriptEngine, ServerFlags, reply_with_help, write_help};
