//! The borrows of the engine that are passed to command handlers and to the event loop.

use std::os::fd::RawFd;

use mio::Interest;

use super::State;
use crate::client::{ClientFlags, ClientId};
use crate::config::{Config, ResolvedAddress};
use crate::keyspace::Keyspace;
use crate::resp::Reply;
use crate::tls::TlsContext;

/// A borrow of an [`OwnedEngine`](crate::engine::OwnedEngine). A long command lends one back to the event loop, through
/// [`EventLoopHandle::process_events`].
pub struct Engine<'a> {
    pub(in crate::engine) keys: &'a mut Keyspace,
    pub(in crate::engine) state: &'a mut State,
}

/// The engine's interface to the event loop, implemented by the reactor and by tests.
pub trait EventLoopHandle {
    /// Runs one non-blocking event loop iteration, for all clients except those already running.
    fn process_events(&mut self, engine: &mut Engine<'_>);

    /// Listens on the ports of `config`, at `addresses`. On error, the old listeners stay open.
    fn listen(&mut self, config: &Config, addresses: &[ResolvedAddress]) -> Result<(), String>;

    /// Replaces the context for new TLS connections.
    fn set_tls_context(&mut self, _context: Option<TlsContext>) {}

    /// Makes the event loop run another iteration once a sliced command's socket is ready.
    fn watch_socket(&mut self, _descriptor: RawFd, _interest: Interest) {}

    /// Returns the context for new TLS connections, if any option enables TLS.
    fn get_tls_context(&self) -> Option<&TlsContext> {
        None
    }
}

/// Where a command came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    Exec,
    Script,
    Aof,
    Primary,
}

impl Origin {
    /// Whether the command was already executed, here or on the primary, and is being replayed.
    #[inline]
    pub(crate) fn is_replay(self) -> bool {
        matches!(self, Self::Aof | Self::Primary)
    }
}

/// Separate borrows, so that a handler can hold a value and write a reply without copying either.
/// For the same reason no method here returns a borrow, which would lock all of them.
pub struct CommandContext<'a> {
    pub keys: &'a mut Keyspace,
    pub reply: &'a mut Reply,
    pub state: &'a mut State,
    pub event_loop: &'a mut dyn EventLoopHandle,
    pub client: ClientId,
    pub origin: Origin,
}

impl CommandContext<'_> {
    /// Runs `action` as client `id`: with its database selected, and its output as the reply.
    #[inline]
    pub(crate) fn with_client<R>(
        keys: &mut Keyspace,
        state: &mut State,
        event_loop: &mut dyn EventLoopHandle,
        id: ClientId,
        action: impl FnOnce(&mut CommandContext<'_>) -> R,
    ) -> R {
        let client = &mut state.clients[id];
        let placeholder = Reply::new(client.reply.protocol);
        let mut reply = std::mem::replace(&mut client.reply, placeholder);
        let outer = (keys.selected(), keys.access_clock().no_touch);
        keys.select(client.db);
        keys.set_no_touch(client.flags.contains(ClientFlags::NO_TOUCH));

        let result = action(&mut CommandContext {
            keys,
            reply: &mut reply,
            state,
            event_loop,
            client: id,
            origin: Origin::Client,
        });

        let client = &mut state.clients[id];
        client.db = keys.selected();
        if !client.reply.is_empty() {
            reply.append(&mut client.reply);
        }
        client.reply = reply;
        keys.select(outer.0);
        keys.set_no_touch(outer.1);
        result
    }

    /// [`Self::with_client`], from within another client's command.
    pub fn run_as_client<R>(
        &mut self,
        id: ClientId,
        action: impl FnOnce(&mut CommandContext<'_>) -> R,
    ) -> R {
        Self::with_client(self.keys, self.state, self.event_loop, id, action)
    }

    /// Runs `action` with its replies written to `reply`, as for a script's commands.
    #[inline]
    pub(crate) fn with_reply<R>(
        &mut self,
        reply: &mut Reply,
        action: impl FnOnce(&mut CommandContext<'_>) -> R,
    ) -> R {
        let Self { client, origin, .. } = *self;
        action(&mut CommandContext {
            keys: self.keys,
            reply,
            state: self.state,
            event_loop: self.event_loop,
            client,
            origin,
        })
    }

    /// Serves other clients during a long command, so that they get a BUSY or LOADING error. Set
    /// that server flag first. Cron does not run, and the keyspace's time does not advance.
    pub(crate) fn process_events_while_blocked(&mut self) {
        let outer = std::mem::replace(&mut self.state.in_nested_event_loop, true);
        self.state.refresh_monotonic_time();
        self.event_loop.process_events(&mut Engine { keys: self.keys, state: self.state });
        self.state.in_nested_event_loop = outer;
    }

    /// The maximum length of an argument or a string value. `proto-max-bulk-len` does not restrict
    /// commands from the primary or the AOF.
    #[inline]
    pub fn max_bulk_len(&self) -> usize {
        let min_limit = if self.origin.is_replay() { u32::MAX as usize } else { 0 };
        self.state.config.proto_max_bulk_len.max(min_limit)
    }

    /// Updates the keyspace's time of day and [`State::monotonic_ms`].
    #[inline]
    pub(crate) fn refresh_time(&mut self) {
        if self.state.in_nested_event_loop {
            return;
        }
        // Most calls are in the same millisecond as the last one, and so read only one clock.
        let now_ms = self.state.clock.unix_time_ms();
        if now_ms != self.keys.now_ms() {
            self.keys.set_time(now_ms);
            self.state.refresh_monotonic_time();
        }
    }
}
