//! The engine's state, apart from the keyspace, and the types that borrow it. This module imports
//! no engine logic: the other engine modules add that, as methods on these types.

pub(super) mod batch_buffers;
mod buffers;
pub(super) mod compression;
pub(super) mod connections;
mod context;
mod cron;
pub(super) mod evictor;
pub(super) mod file_commands;
mod handlers;
mod held_output;
pub(super) mod large_args;
mod routing;
mod server_flags;
pub(super) mod sliced;
pub(super) mod task;

use std::any::Any;
use std::sync::Arc;

use batch_buffers::BatchBuffers;
use buffers::BufferPools;
use compression::CompressionState;
use connections::Connections;
pub use context::{CommandContext, Engine, EventLoopHandle, Origin};
pub(crate) use cron::Cron;
use evictor::Evictor;
use file_commands::FileCommands;
use handlers::Handlers;
pub use handlers::{Command, CommandGroup};
pub(crate) use handlers::{Handler, reply_with_help, write_help};
use held_output::HeldOutput;
use large_args::LargeArgIndex;
use routing::Routing;
pub(crate) use server_flags::ServerFlags;
use sliced::{LockWaiters, SlicedCommands};

use super::Environment;
use crate::acl::AccessControl;
use crate::client::Blocking;
use crate::client::Pause;
use crate::client::WatchedKeys;
use crate::client::{ClientEvictor, IdleScan};
use crate::client::{Clients, OutputLimiter};
use crate::cluster::{Cluster, NodesFile};
use crate::command_table::{CommandTable, Flags};
use crate::config::{self, Config};
use crate::keyspace::propagation::Propagator;
use crate::os::{Clock, ResidentMemory, Stopwatch};
use crate::persistence::Persistence;
use crate::pubsub::{PubSub, Tracking};
use crate::replication::{Replication, generate_id};
use crate::stats::Observers;
use crate::stats::counters::Stats;
use crate::structures::dict::Key;

/// The engine's interface to the Lua interpreter.
pub trait ScriptEngine: Any {
    /// The source of each function library, which is all that a snapshot keeps of it.
    fn library_sources(&self) -> Vec<&[u8]>;
}

pub struct State {
    pub config: Config,
    pub table: CommandTable,
    pub(in crate::engine) handlers: Handlers,
    pub clients: Clients,
    pub acl: AccessControl,
    pub(crate) server_flags: ServerFlags,
    pub propagator: Propagator,
    pub persistence: Persistence,
    pub replication: Replication,
    /// Set only with `cluster-enabled`.
    pub cluster: Option<Box<Cluster>>,
    pub(in crate::engine) routing: Routing,
    pub(in crate::engine) nodes_file: NodesFile,
    pub(crate) watches: WatchedKeys,
    pub(crate) blocking: Blocking,
    pub(in crate::engine) file_commands: FileCommands,
    pub(crate) sliced: SlicedCommands,
    pub(crate) lock_waiters: LockWaiters,
    pub(crate) output_limiter: OutputLimiter,
    pub(in crate::engine) held_output: HeldOutput,
    pub pubsub: PubSub,
    pub tracking: Tracking,
    pub(crate) cron: Cron,
    pub(crate) idle_scan: IdleScan,
    pub(crate) client_evictor: ClientEvictor,
    pub(crate) evictor: Evictor,
    pub(in crate::engine) compression: CompressionState,
    pub stats: Stats,
    pub observers: Observers,
    pub(crate) pause: Pause,
    pub(in crate::engine) connections: Connections,
    pub(in crate::engine) buffer_pools: BufferPools,
    pub clock: Clock,
    /// The monotonic clock's last reading, which every timer uses. It is refreshed before a client
    /// runs, before cron and in a nested event loop.
    pub(crate) monotonic_ms: i64,
    /// For durations under a millisecond.
    pub stopwatch: Stopwatch,
    pub(crate) resident_memory: ResidentMemory,
    pub rng: fastrand::Rng,
    /// On the monotonic clock.
    pub(crate) started_ms: i64,
    /// Forty random hex digits, by which tools detect a restart.
    pub(crate) run_id: String,
    /// The Lua interpreter, whose type the engine does not depend on.
    pub scripts: Option<Box<dyn ScriptEngine>>,
    /// Flags that `check_command` ignores in the running script's commands.
    pub(crate) ignored_command_flags: Flags,
    /// Set once the server may exit, which it does at the end of this event loop iteration.
    pub is_stopping: bool,
    /// Whether the event loop is running inside a handler: see
    /// [`CommandContext::process_events_while_blocked`].
    pub(crate) in_nested_event_loop: bool,
    pub(crate) large_args: LargeArgIndex,
    pub(crate) batch_buffers: BatchBuffers,
    /// An empty vector whose allocation EXEC reuses for the queued commands' arguments.
    pub(crate) exec_args: Vec<Key<'static>>,
}

impl State {
    pub(in crate::engine) fn new(
        config: Config,
        groups: &[&CommandGroup],
        environment: Environment,
    ) -> Result<Self, config::Error> {
        let table = CommandTable::new(groups, &config.renamed_commands)?;
        let mut rng = fastrand::Rng::with_seed(environment.derive_seed("commands"));
        let bus_port = config.get_bus_port().map_err(|cause| config::Error {
            location: config::ConfigLocation::CommandLine,
            cause,
        })?;
        let cluster = bus_port
            .map(|port| Box::new(Cluster::new(&config, port, environment.derive_seed("cluster"))));
        let Environment {
            files,
            aof_thread,
            disk_thread,
            clock,
            stopwatch,
            config_thread,
            cluster_thread,
            mut resident_memory,
            ..
        } = environment;
        let nodes_path = config.dir.join(&config.cluster_config_file);
        let nodes_file = NodesFile::new(nodes_path, Arc::clone(&files), cluster_thread);
        let monotonic_ms = clock.monotonic_ms();
        Ok(Self {
            clients: Clients::new(),
            acl: AccessControl::new(&table, &config)?,
            server_flags: if config.cluster_enabled {
                ServerFlags::CLUSTER
            } else {
                ServerFlags::empty()
            },
            propagator: Propagator::default(),
            persistence: Persistence::new(files, disk_thread, aof_thread, &config, &clock),
            routing: Routing::default(),
            watches: WatchedKeys::default(),
            blocking: Blocking::default(),
            sliced: SlicedCommands::default(),
            lock_waiters: LockWaiters::default(),
            output_limiter: OutputLimiter::default(),
            held_output: HeldOutput::default(),
            pubsub: PubSub::default(),
            tracking: Tracking::default(),
            cron: Cron::default(),
            idle_scan: IdleScan::default(),
            client_evictor: ClientEvictor::default(),
            evictor: Evictor::new(resident_memory.get_latest_bytes()),
            compression: CompressionState::default(),
            resident_memory,
            file_commands: FileCommands::new(config_thread),
            stats: Stats::new(table.entry_count(), config.latency_tracking),
            connections: Connections::default(),
            buffer_pools: BufferPools::default(),
            monotonic_ms,
            clock,
            stopwatch,
            run_id: generate_id(&mut rng),
            replication: Replication::new(&mut rng),
            cluster,
            nodes_file,
            rng,
            observers: Observers::new(),
            pause: Pause::default(),
            started_ms: monotonic_ms,
            scripts: None,
            ignored_command_flags: Flags::empty(),
            is_stopping: false,
            in_nested_event_loop: false,
            batch_buffers: BatchBuffers::default(),
            exec_args: Vec::new(),
            large_args: LargeArgIndex::default(),
            handlers: Handlers::new(groups, &table),
            table,
            config,
        })
    }

    pub(crate) fn refresh_monotonic_time(&mut self) {
        self.monotonic_ms = self.clock.monotonic_ms();
    }
}
