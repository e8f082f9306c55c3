//! The event loop: one thread that waits on every socket at once.
//!
//! ```text
//!   ┌─> poll ──> for each ready connection: read, run its commands ─> write ─> cron ─┐
//!   └────────────────────────────────────────────────────────────────────────────────┘
//! ```
//!
//! No call here blocks, except the poll. That is why one thread is enough, and with one thread no
//! structure needs a lock and every command is atomic. A connection with more work than fits in one
//! iteration goes to the back of the ready queue.

mod accept;
mod bus;
mod connection;
mod connector;
mod listener;
mod stream;
mod tls;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook_mio::v1_0::Signals;
use slab::Slab;

use crate::config::{Config, ResolvedAddress, ShutdownFlags};
use crate::engine::{Engine, EventLoopHandle, FlushScope, Readiness};
use crate::os::Waker;
use crate::tls::TlsContext;
use accept::Acceptor;
use bus::BusSockets;
use connection::Connection;
use connector::PrimaryConnector;

/// Any other token is a connection's index in the slab, or a link of the cluster bus.
const LISTENERS: Token = Token(usize::MAX - 1);
const SIGNALS: Token = Token(usize::MAX - 2);
const OUTGOING: Token = Token(usize::MAX - 3);
const WAKER: Token = Token(usize::MAX - 4);

/// A read stops at TCP's urgent mark, so the poll is asked to report one where it can.
const REPORTS_URGENT_DATA: bool = cfg!(target_os = "linux");
#[cfg(target_os = "linux")]
const READ_INTEREST: Interest = Interest::READABLE.add(Interest::PRIORITY);
#[cfg(not(target_os = "linux"))]
const READ_INTEREST: Interest = Interest::READABLE;

const EVENTS_PER_POLL: usize = 1024;

/// Lets another thread stop the server.
#[derive(Clone, Debug)]
pub(crate) struct StopHandle {
    is_requested: Arc<AtomicBool>,
    waker: Waker,
}

impl StopHandle {
    pub(crate) fn request_stop(&self) {
        self.is_requested.store(true, Relaxed);
        self.waker.wake();
    }
}

pub(crate) struct Reactor {
    poll: Poll,
    events: Events,
    signals: Option<Signals>,
    waker: Waker,
    is_stop_requested: Arc<AtomicBool>,
    /// Why the data was not saved when a [`StopHandle`] stopped the server.
    stop_error: Option<io::Error>,
    acceptor: Acceptor,
    connector: PrimaryConnector,
    /// Set only in cluster mode.
    bus: Option<Box<BusSockets>>,
    tls_context: Option<TlsContext>,
    connections: Slab<Connection>,
    /// Connections with something to do.
    ready: VecDeque<usize>,
}

impl Reactor {
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let poll_waker = mio::Waker::new(poll.registry(), WAKER)?;
        // If this fails, the poll still ends at the next cron tick.
        let waker = Waker::new(move || drop(poll_waker.wake()));
        Ok(Self {
            poll,
            events: Events::with_capacity(EVENTS_PER_POLL),
            signals: None,
            stop_error: None,
            acceptor: Acceptor::default(),
            connector: PrimaryConnector::new(waker.clone()),
            waker,
            is_stop_requested: Arc::default(),
            bus: None,
            tls_context: None,
            connections: Slab::new(),
            ready: VecDeque::new(),
        })
    }

    /// Makes SIGINT and SIGTERM shut the server down.
    pub(crate) fn listen_for_signals(&mut self) -> io::Result<()> {
        let signals = self.signals.insert(Signals::new([SIGINT, SIGTERM])?);
        self.poll.registry().register(signals, SIGNALS, Interest::READABLE)
    }

    pub(crate) fn get_waker(&self) -> Waker {
        self.waker.clone()
    }

    pub(crate) fn get_stop_handle(&self) -> StopHandle {
        StopHandle { is_requested: Arc::clone(&self.is_stop_requested), waker: self.get_waker() }
    }

    /// Serves until the server is told to stop.
    pub fn run(&mut self, engine: &mut Engine<'_>) -> io::Result<()> {
        let mut timeout_ms = 0;
        while !engine.is_stopping() {
            let busy_nanos = self.poll_and_serve(engine, Duration::from_millis(timeout_ms))?;
            // Cron and the flush after it collect all that background threads have done so far.
            self.waker.take_notification();
            timeout_ms = engine.run_sliced_commands(busy_nanos, self);
            timeout_ms = timeout_ms.min(engine.run_cron(busy_nanos, self));
            self.poll_primary_connect(engine);
            self.serve_bus(engine);
            self.flush(engine, FlushScope::All);
        }
        let connections = self.connections.iter_mut();
        engine.log_requests_dropped_at_exit(
            connections.map(|(token, connection)| (token, &mut connection.stream)),
        );
        self.stop_error.take().map_or(Ok(()), Err)
    }

    /// Polls, serves each ready connection once, and returns the nanoseconds spent serving.
    fn poll_and_serve(&mut self, engine: &mut Engine<'_>, timeout: Duration) -> io::Result<u64> {
        let has_work = !self.ready.is_empty()
            || self.bus.as_ref().is_some_and(|bus| bus.has_work())
            || self.is_stop_requested.load(Relaxed)
            || self.acceptor.is_ready(engine.monotonic_ms());
        let may_sleep = !has_work && !timeout.is_zero() && self.waker.begin_sleep();
        let timeout = if may_sleep { timeout } else { Duration::ZERO };
        let poll_start = engine.stopwatch().now();
        if let Err(error) = self.poll.poll(&mut self.events, Some(timeout))
            && error.kind() != ErrorKind::Interrupted
        {
            return Err(error);
        }
        let started = engine.stopwatch().now();
        // Cron collects the results of background jobs, and does not follow a nested iteration.
        if !engine.is_nested() {
            self.waker.take_notification();
        }
        let has_signal = self.record_events(engine);
        engine.record_poll(poll_start, started, self.ready.len());
        if self.is_stop_requested.load(Relaxed) {
            self.is_stop_requested.store(false, Relaxed);
            self.force_stop(engine);
        } else if has_signal {
            self.handle_signals(engine);
        }
        if self.acceptor.is_ready(engine.monotonic_ms()) {
            self.accept_connections(engine);
        }
        // Before the clients and the timers, which must not act on what a message has outdated.
        self.serve_bus(engine);
        let mut last_flush = started;
        let mut read_ahead = 0;
        for _ in 0..self.ready.len() {
            if read_ahead == 0 && self.ready.len() > 1 {
                read_ahead = self.read_ahead(engine);
            }
            read_ahead = read_ahead.saturating_sub(1);
            let Some(token) = self.ready.pop_front() else { break };
            if engine.is_stopping() {
                break;
            }
            self.serve_connection(token, engine);
            if engine.should_flush(last_flush) {
                self.flush(engine, FlushScope::Replies);
                last_flush = engine.stopwatch().now();
            }
        }
        self.flush(engine, FlushScope::All);
        Ok(engine.record_serving_time(started))
    }

    /// Queues the connections that the poll reported, and returns whether a signal has arrived.
    fn record_events(&mut self, engine: &mut Engine<'_>) -> bool {
        let mut has_signal = false;
        for event in &self.events {
            match event.token() {
                SIGNALS => has_signal = true,
                WAKER => {}
                // This only wakes the poll. The socket's owner checks it in each iteration.
                OUTGOING => {}
                LISTENERS => {
                    for listener in &mut self.acceptor.listeners {
                        listener.is_ready = true;
                    }
                }
                Token(token) => {
                    let Some(connection) = self.connections.get_mut(token) else {
                        if let Some(bus) = &mut self.bus {
                            bus.record_event(event);
                        }
                        continue;
                    };
                    let readiness = Readiness {
                        is_readable: event.is_readable(),
                        is_writable: event.is_writable() || event.is_write_closed(),
                        is_read_closed: event.is_read_closed() || event.is_error(),
                        has_short_reads: event.is_priority() || !REPORTS_URGENT_DATA,
                    };
                    engine.record_readiness(token, readiness);
                    if !std::mem::replace(&mut connection.is_queued, true) {
                        self.ready.push_back(token);
                    }
                }
            }
        }
        has_signal
    }

    fn enqueue(&mut self, token: usize) {
        if !std::mem::replace(&mut self.connections[token].is_queued, true) {
            self.ready.push_back(token);
        }
    }

    /// Sends the output of every client that has some.
    fn flush(&mut self, engine: &mut Engine<'_>, scope: FlushScope) {
        engine.begin_flush(scope);
        while let Some(token) = engine.pop_scheduled() {
            self.flush_connection(token, engine);
        }
    }

    /// Shuts down even if a script is running or the data cannot be saved.
    fn force_stop(&mut self, engine: &mut Engine<'_>) {
        if let Err(error) = engine.shut_down(ShutdownFlags::NOW, self) {
            let config = engine.config();
            if config.appendonly || !config.save.is_empty() {
                self.stop_error = Some(io::Error::other(format!("no final save: {error}")));
            }
            let flags = ShutdownFlags::NOW | ShutdownFlags::NOSAVE | ShutdownFlags::FORCE;
            _ = engine.shut_down(flags, self);
        }
    }

    fn handle_signals(&mut self, engine: &mut Engine<'_>) {
        let Some(signal) = self.signals.as_mut().and_then(|signals| signals.pending().last())
        else {
            return;
        };
        let (name, flags) = match signal {
            SIGINT => ("SIGINT", engine.config().shutdown_on_sigint),
            _ => ("SIGTERM", engine.config().shutdown_on_sigterm),
        };
        log::info!("Received {name}");
        if let Err(error) = engine.shut_down(flags, self) {
            log::warn!("Not exiting: {error}");
        }
    }
}

impl EventLoopHandle for Reactor {
    fn process_events(&mut self, engine: &mut Engine<'_>) {
        // A poll that fails will fail again in the main loop, which can report it.
        _ = self.poll_and_serve(engine, Duration::ZERO);
    }

    fn listen(&mut self, config: &Config, addresses: &[ResolvedAddress]) -> Result<(), String> {
        self.open_listeners(config, addresses)
    }

    fn set_tls_context(&mut self, context: Option<TlsContext>) {
        self.tls_context = context;
    }

    fn watch_socket(&mut self, descriptor: RawFd, interest: Interest) {
        let (registry, mut source) = (self.poll.registry(), SourceFd(&descriptor));
        // Closing the socket deregisters it. If both calls fail, the wait ends at its deadline.
        _ = registry
            .reregister(&mut source, OUTGOING, interest)
            .or_else(|_| registry.register(&mut source, OUTGOING, interest));
    }

    fn get_tls_context(&self) -> Option<&TlsContext> {
        self.tls_context.as_ref()
    }
}
