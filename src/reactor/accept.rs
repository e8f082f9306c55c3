//! Opening listeners and accepting connections.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};

use mio::{Interest, Token};

use super::bus::BusSockets;
use super::connection::Connection;
use super::listener::{self, ListenAddress, Listener};
use super::stream::Stream;
use super::{LISTENERS, READ_INTEREST, Reactor};
use crate::config::{Config, ResolvedAddress};
use crate::engine::{Engine, Transport};
use crate::tls::TlsContext;

/// Limits the accepts per iteration, so that a burst of connections does not starve clients.
const MAX_ACCEPTS_PER_CALL: usize = 32;

/// How long accepting is suspended when the process has run out of file descriptors.
const ACCEPT_BACKOFF_MS: i64 = 100;
const ERROR_LOG_INTERVAL_MS: i64 = 60_000;

#[derive(Default)]
pub(crate) struct Acceptor {
    pub listeners: Vec<Listener>,
    backoff_until_ms: i64,
    next_error_log_ms: i64,
}

impl Acceptor {
    pub fn is_ready(&self, now_ms: i64) -> bool {
        self.listeners.iter().any(|listener| listener.is_ready) && now_ms >= self.backoff_until_ms
    }
}

impl Reactor {
    /// Loads the certificates and opens the listeners, at start-up.
    pub(crate) fn start_listening(&mut self, config: &Config) -> Result<(), String> {
        let addresses = config.resolve_bind()?;
        self.tls_context =
            TlsContext::load(config).map_err(|error| format!("cannot set up TLS: {error}"))?;
        let bus_port = config.get_bus_port()?;
        self.bus = bus_port.map(|port| Box::new(BusSockets::new(port, self.get_waker())));
        self.open_listeners(config, &addresses)
    }

    /// Makes the listeners those that `config` and `addresses` name, keeping any that already are.
    pub(super) fn open_listeners(
        &mut self,
        config: &Config,
        addresses: &[ResolvedAddress],
    ) -> Result<(), String> {
        let bus_port = self.bus.as_ref().map(|bus| bus.port);
        let requested = listener::list_listen_addresses(config, addresses, bus_port);
        let previous: Vec<(ListenAddress, bool)> = self
            .acceptor
            .listeners
            .iter()
            .map(|open| (open.listen_address.clone(), true))
            .collect();
        self.replace_listeners(requested, config)
            .inspect_err(|_| _ = self.replace_listeners(previous, config))
    }

    fn replace_listeners(
        &mut self,
        requested: Vec<(ListenAddress, bool)>,
        config: &Config,
    ) -> Result<(), String> {
        let listeners = &mut self.acceptor.listeners;
        listeners
            .retain(|open| requested.iter().any(|(address, _)| *address == open.listen_address));
        for (address, is_optional) in requested {
            if listeners.iter().any(|open| open.listen_address == address) {
                continue;
            }
            let opened = Listener::bind(address.clone(), config).and_then(|mut listener| {
                self.poll.registry().register(listener.source(), LISTENERS, Interest::READABLE)?;
                Ok(listener)
            });
            match opened {
                Ok(listener) => listeners.push(listener),
                Err(error) if listener::can_skip(&error, is_optional) => {
                    if !is_optional {
                        log::warn!("Not listening on {address}: {error}");
                    }
                }
                Err(error) => return Err(format!("cannot listen on {address}: {error}")),
            }
        }
        Ok(())
    }

    /// Listens on a loopback port that the system chooses, and returns the port.
    pub(crate) fn listen_on_free_port(&mut self, config: &Config) -> io::Result<u16> {
        let mut listener =
            Listener::bind(ListenAddress::Tcp((Ipv4Addr::LOCALHOST, 0).into()), config)?;
        self.poll.registry().register(listener.source(), LISTENERS, Interest::READABLE)?;
        self.acceptor.listeners = vec![listener];
        Ok(self.get_tcp_address().expect("the listener is a TCP one").port())
    }

    /// Returns the address of the first plaintext TCP listener.
    pub(crate) fn get_tcp_address(&self) -> Option<SocketAddr> {
        self.acceptor.listeners.iter().find_map(|listener| match listener.listen_address {
            ListenAddress::Tcp(address) => Some(address),
            ListenAddress::Tls(_) | ListenAddress::Unix(_) | ListenAddress::ClusterBus(_) => None,
        })
    }

    /// Returns the listening addresses, formatted for the log.
    pub(crate) fn format_listen_addresses(&self) -> Vec<String> {
        self.acceptor.listeners.iter().map(|listener| listener.listen_address.to_string()).collect()
    }

    pub(super) fn accept_connections(&mut self, engine: &mut Engine<'_>) {
        for _ in 0..MAX_ACCEPTS_PER_CALL {
            let Some(listener) =
                self.acceptor.listeners.iter_mut().find(|listener| listener.is_ready)
            else {
                return;
            };
            let is_bus = matches!(listener.listen_address, ListenAddress::ClusterBus(_));
            match listener.accept(engine.config(), self.tls_context.as_ref()) {
                Ok((stream, remote)) if is_bus => self.register_bus_link(stream, remote, engine),
                Ok((stream, remote)) => _ = self.register_connection(stream, remote, engine),
                Err(error) if error.kind() == ErrorKind::WouldBlock => listener.is_ready = false,
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::ConnectionAborted | ErrorKind::Interrupted
                    ) => {}
                Err(error) => {
                    let now_ms = engine.monotonic_ms();
                    self.acceptor.backoff_until_ms = now_ms + ACCEPT_BACKOFF_MS;
                    if now_ms >= self.acceptor.next_error_log_ms {
                        self.acceptor.next_error_log_ms = now_ms + ERROR_LOG_INTERVAL_MS;
                        log::warn!("Error accepting a client connection: {error}");
                    }
                    return;
                }
            }
        }
    }

    fn register_connection(
        &mut self,
        mut stream: Stream,
        remote: Option<SocketAddr>,
        engine: &mut Engine<'_>,
    ) -> io::Result<()> {
        let token = self.connections.vacant_key();
        let peer = stream.make_peer(token, remote)?;
        self.poll.registry().register(stream.source(), Token(token), READ_INTEREST)?;
        match engine.connect(peer, self) {
            Ok(_) => _ = self.connections.insert(Connection::new(stream)),
            Err(rejection) => _ = stream.write(&rejection)?,
        }
        Ok(())
    }
}
