//! The interface that an event loop drives: the reactor, a test or the simulator.
//!
//! ```text
//!   OwnedEngine::new, load_data, and then until is_stopping:
//!
//!     for each event:             connect, or record_readiness
//!     for each ready connection:  read_input, process_input
//!     flush
//!     run_sliced_commands and run_cron, which return how long the loop may sleep
//!     get_primary_connect_id, and then attach_primary or fail_primary_connect
//!     flush
//!
//!   flush:  begin_flush, and for each token from pop_scheduled: write_output, whose result says
//!           whether to wait, to serve the connection again or to disconnect it
//! ```
//!
//! A connection is named by its token: a small integer that the event loop chooses. The methods for
//! one connection are in `connection/`, and those for the cluster bus in `cluster/bus.rs`.

use std::io;
use std::sync::LazyLock;

use super::{CommandContext, CommandGroup, Engine, Environment, EventLoopHandle, State};
use crate::client::{ClientId, Peer};
use crate::config::{self, Config, ShutdownFlags};
use crate::keyspace::Keyspace;
use crate::os::{Instant, Stopwatch, process};
use crate::resp::{Error, Reply};
use crate::structures::dict::HashKeyGuard;

/// One server's data and state. It stays on the thread that created it.
pub struct OwnedEngine {
    /// First, since a sliced command may borrow values from `keys`.
    pub state: State,
    pub keys: Keyspace,
    /// Last, so that it outlives every dict.
    _hash_key: HashKeyGuard,
}

impl OwnedEngine {
    /// Does no file I/O: that begins with [`Engine::load_data`].
    pub fn new(
        config: Config,
        groups: &[&CommandGroup],
        mut environment: Environment,
    ) -> Result<Self, config::Error> {
        let hash_seed = config.hash_seed.as_deref().unwrap_or(&environment.seed);
        let hash_key = HashKeyGuard::acquire(hash_seed);
        let mut keys = Keyspace::new(&config, environment.derive_seed("keyspace"));
        keys.set_training_thread(environment.training_thread.take());
        Ok(Self { _hash_key: hash_key, keys, state: State::new(config, groups, environment)? })
    }

    pub fn as_engine(&mut self) -> Engine<'_> {
        Engine { keys: &mut self.keys, state: &mut self.state }
    }
}

impl Engine<'_> {
    /// Runs `action` as the internal client.
    #[inline]
    pub fn with_context<R>(
        &mut self,
        event_loop: &mut dyn EventLoopHandle,
        action: impl FnOnce(&mut CommandContext<'_>) -> R,
    ) -> R {
        CommandContext::with_client(self.keys, self.state, event_loop, ClientId::SERVER, action)
    }

    pub fn config(&self) -> &Config {
        &self.state.config
    }

    #[inline]
    pub fn stopwatch(&self) -> &Stopwatch {
        &self.state.stopwatch
    }

    /// See [`State::monotonic_ms`].
    #[inline]
    pub(crate) fn monotonic_ms(&self) -> i64 {
        self.state.monotonic_ms
    }

    /// Whether the event loop is to exit at the end of this iteration.
    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.state.is_stopping
    }

    /// Whether the event loop is running inside a handler.
    #[inline]
    pub(crate) fn is_nested(&self) -> bool {
        self.state.in_nested_event_loop
    }

    /// Applies the configuration, and loads the AOF or the RDB file. Call it once, first.
    pub fn load_data(&mut self, event_loop: &mut dyn EventLoopHandle) -> io::Result<()> {
        // INFO must not be the first to use it, since that is a file call.
        LazyLock::force(&process::EXECUTABLE);
        self.with_context(event_loop, |cx| {
            cx.refresh_time();
            cx.configure();
            cx.start_cluster()?;
            cx.load_data_from_disk()?;
            cx.finish_cluster_start()
        })?;
        log::info!("{}", self.state.format_persistence_summary());
        Ok(())
    }

    /// Creates a client for a new connection, or returns the bytes to send before closing it.
    pub fn connect(
        &mut self,
        peer: Peer,
        event_loop: &mut dyn EventLoopHandle,
    ) -> Result<ClientId, Vec<u8>> {
        match self.with_context(event_loop, |cx| cx.connect(peer)) {
            Ok(id) => Ok(self.add_connection(id)),
            Err(error) => {
                let mut reply = Reply::default();
                reply.add_error(&error);
                Err(reply.flatten().to_vec())
            }
        }
    }

    fn add_connection(&mut self, id: ClientId) -> ClientId {
        let token = self.state.clients[id].peer.token.expect("a connection has a token");
        self.state.connections.insert(token, id);
        id
    }

    /// Returns an id while the engine needs a connection to `config().replicaof`. A different id
    /// cancels the attempt in progress.
    #[inline]
    pub fn get_primary_connect_id(&self) -> Option<u64> {
        self.state.get_pending_connect_id()
    }

    /// Completes the connection attempt. The connection is then served like any other.
    pub fn attach_primary(&mut self, peer: Peer, event_loop: &mut dyn EventLoopHandle) -> ClientId {
        let id = self.with_context(event_loop, |cx| cx.attach_primary(peer));
        self.add_connection(id)
    }

    /// Ends the connection attempt. The engine asks for another after a backoff.
    pub fn fail_primary_connect(&mut self, error: io::Error, event_loop: &mut dyn EventLoopHandle) {
        self.with_context(event_loop, |cx| cx.drop_link(error));
    }

    /// Runs pending work, and returns how many milliseconds the event loop may sleep. `busy_nanos`
    /// is the time just spent serving clients.
    #[inline]
    pub fn run_cron(&mut self, busy_nanos: u64, event_loop: &mut dyn EventLoopHandle) -> u64 {
        self.with_context(event_loop, |cx| cx.run_cron(busy_nanos))
    }

    /// Begins to shut down, as SHUTDOWN does. On error the server keeps running.
    pub(crate) fn shut_down(
        &mut self,
        flags: ShutdownFlags,
        event_loop: &mut dyn EventLoopHandle,
    ) -> Result<(), Error> {
        self.with_context(event_loop, |cx| cx.shut_down(flags)).map(drop)
    }

    /// Adds one poll to the statistics.
    #[inline]
    pub(crate) fn record_poll(&mut self, started: Instant, ended: Instant, ready_count: usize) {
        self.state.stats.event_loop_cycles += 1;
        self.state.stats.polling_nanos += self.state.stopwatch.nanos_between(started, ended);
        self.state.stats.ready_connections += ready_count as u64;
    }

    /// Adds the time since `started` to the time spent serving, and returns it in nanoseconds.
    #[inline]
    pub(crate) fn record_serving_time(&mut self, started: Instant) -> u64 {
        let busy_nanos = self.state.stopwatch.nanos_since(started);
        self.state.stats.serving_nanos += busy_nanos;
        busy_nanos
    }
}
