//! Non-blocking connection to the primary. Once established, it is served like any other.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use super::connection::Connection;
use super::stream::Stream;
use super::tls::TlsStream;
use super::{OUTGOING, Reactor};
use crate::config::PrimaryAddress;
use crate::engine::Engine;
use crate::os::Waker;
use crate::os::background_thread::{BackgroundThread, Task};
use crate::os::outgoing::connect_nonblocking;

pub(crate) struct PrimaryConnector {
    /// The id of the connection attempt that the other fields belong to.
    connect_id: Option<u64>,
    /// A separate thread, so that a blocked DNS lookup does not delay AOF writes.
    resolver: BackgroundThread,
    lookup: Option<Task<io::Result<Vec<SocketAddr>>>>,
    /// The addresses yet to be tried, the last first.
    addresses: Vec<SocketAddr>,
    socket: Option<TcpStream>,
}

impl PrimaryConnector {
    pub(super) fn new(waker: Waker) -> Self {
        let resolver = BackgroundThread::new(waker);
        Self { connect_id: None, resolver, lookup: None, addresses: Vec::new(), socket: None }
    }

    fn start_connect(&mut self, PrimaryAddress { host, port }: PrimaryAddress) {
        match host.parse::<IpAddr>() {
            Ok(address) => self.addresses = vec![(address, port).into()],
            Err(_) => {
                let resolve = move || Ok((host, port).to_socket_addrs()?.rev().collect());
                self.lookup = Some(self.resolver.submit(resolve));
            }
        }
    }

    /// Returns the socket once it is connected.
    fn poll_connect(
        &mut self,
        registry: &Registry,
        source: Option<&str>,
    ) -> io::Result<Option<TcpStream>> {
        if let Some(lookup) = &self.lookup {
            let Some(resolved) = lookup.take_result(false) else { return Ok(None) };
            self.lookup = None;
            self.resolver.transfer_heap_usage();
            self.addresses = resolved?;
        }
        let mut last_error = io::Error::from(ErrorKind::AddrNotAvailable);
        loop {
            if let Some(socket) = &self.socket {
                match socket.take_error()? {
                    Some(error) => {
                        self.socket = None;
                        last_error = error;
                    }
                    None => return Ok(self.socket.take_if(|socket| socket.peer_addr().is_ok())),
                }
            }
            let Some(address) = self.addresses.pop() else { return Err(last_error) };
            match connect_nonblocking(address, source) {
                Ok(socket) => {
                    registry.register(self.socket.insert(socket), OUTGOING, Interest::WRITABLE)?;
                }
                Err(error) => last_error = error,
            }
        }
    }
}

impl Reactor {
    /// Advances the pending connection attempt, if there is one.
    #[inline]
    pub(super) fn poll_primary_connect(&mut self, engine: &mut Engine<'_>) {
        let connector = &mut self.connector;
        let connect_id = engine.get_primary_connect_id();
        if std::mem::replace(&mut connector.connect_id, connect_id) != connect_id {
            connector.lookup = None;
            connector.socket = None;
            if let Some(primary) = connect_id.and(engine.config().replicaof.clone()) {
                connector.start_connect(primary);
            }
        }
        if connect_id.is_some()
            && let Err(error) = self.finish_primary_connect(engine)
        {
            engine.fail_primary_connect(error, self);
        }
    }

    fn finish_primary_connect(&mut self, engine: &mut Engine<'_>) -> io::Result<()> {
        let source = engine.config().bind_source_addr.as_deref();
        let Some(socket) = self.connector.poll_connect(self.poll.registry(), source)? else {
            return Ok(());
        };
        socket.set_nodelay(true)?;
        let mut stream = if engine.config().tls_replication {
            let primary = engine.config().replicaof.as_ref().ok_or(ErrorKind::NotConnected)?;
            let context = self.tls_context.as_ref().ok_or(ErrorKind::NotConnected)?;
            Stream::Tls(Box::new(TlsStream::new(socket, context.create_outgoing(&primary.host)?)?))
        } else {
            Stream::Tcp(socket)
        };
        let token = self.connections.vacant_key();
        let peer = stream.make_peer(token, None)?;
        self.poll.registry().reregister(stream.source(), Token(token), Interest::READABLE)?;
        engine.attach_primary(peer, self);
        self.connections.insert(Connection::new(stream));
        Ok(())
    }
}
