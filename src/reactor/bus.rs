//! The sockets of the cluster bus. The engine decides when each is opened, written and closed.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Token};

use super::Reactor;
use super::stream::Stream;
use super::tls::TlsStream;
use crate::engine::{BusRequest, Engine, LinkId, Transport};
use crate::os::Waker;
use crate::os::background_thread::{BackgroundThread, Task};
use crate::os::outgoing::connect_nonblocking;

/// A link's token is this plus its ID, which is above every client's.
const FIRST_TOKEN: usize = usize::MAX / 2;
const INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE);

/// A connected link. With TLS, it carries nothing until the peer has shown a trusted certificate.
struct BusStream(Stream);

impl Transport for BusStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        match &self.0 {
            // A session from a client port without `tls-auth-clients` can be resumed here.
            Stream::Tls(stream) if !stream.has_trusted_peer() => {
                Err(ErrorKind::PermissionDenied.into())
            }
            _ => Ok(len),
        }
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        if matches!(&self.0, Stream::Tls(stream) if stream.is_handshaking()) {
            self.0.write_vectored(&[])?;
            return Err(ErrorKind::WouldBlock.into());
        }
        self.0.write_vectored(slices)
    }

    fn has_unsent(&self) -> bool {
        self.0.has_unsent()
    }
}

struct Lookup {
    link: LinkId,
    host: String,
    task: Task<io::Result<Vec<SocketAddr>>>,
}

struct Connecting {
    socket: TcpStream,
    host: String,
    /// The host's other addresses, the next one last.
    addresses: Vec<SocketAddr>,
}

pub(super) struct BusSockets {
    /// The port that the bus listens on. It does not follow a later change of `port`.
    pub port: u16,
    streams: BTreeMap<LinkId, BusStream>,
    connecting: BTreeMap<LinkId, Connecting>,
    lookups: Vec<Lookup>,
    resolver: BackgroundThread,
    /// The links that have had an event, or have more to transfer.
    ready: Vec<LinkId>,
}

impl BusSockets {
    pub fn new(port: u16, waker: Waker) -> Self {
        Self {
            port,
            streams: BTreeMap::new(),
            connecting: BTreeMap::new(),
            lookups: Vec::new(),
            resolver: BackgroundThread::new(waker),
            ready: Vec::new(),
        }
    }

    pub fn has_work(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn record_event(&mut self, event: &Event) {
        if let Some(id) = event.token().0.checked_sub(FIRST_TOKEN) {
            self.ready.push(LinkId(id as u64));
        }
    }
}

fn get_token(link: LinkId) -> Token {
    Token(FIRST_TOKEN + link.0 as usize)
}

impl Reactor {
    pub(super) fn register_bus_link(
        &mut self,
        mut stream: Stream,
        remote: Option<SocketAddr>,
        engine: &mut Engine<'_>,
    ) {
        if let Some(bus) = &mut self.bus
            && let Ok(peer) = stream.make_peer(0, remote)
            && let Some((remote, local)) = peer.addresses
            && let Some(link) = engine.accept_bus_link(remote.ip(), local.ip())
        {
            match self.poll.registry().register(stream.source(), get_token(link), INTEREST) {
                Ok(()) => _ = bus.streams.insert(link, BusStream(stream)),
                Err(_) => engine.close_bus_link(link),
            }
        }
    }

    /// Serves the links that are ready, and then carries out the engine's requests.
    #[inline]
    pub(super) fn serve_bus(&mut self, engine: &mut Engine<'_>) {
        // Serving a link runs no command, so nothing uses the field while it is taken.
        if let Some(mut bus) = self.bus.take() {
            self.serve_ready_links(&mut bus, engine);
            self.run_bus_requests(&mut bus, engine);
            self.bus = Some(bus);
        }
    }

    #[inline(never)]
    fn serve_ready_links(&mut self, bus: &mut BusSockets, engine: &mut Engine<'_>) {
        let mut ready = std::mem::take(&mut bus.ready);
        ready.sort_unstable();
        ready.dedup();
        for link in ready {
            let result = self.finish_connect(bus, link, engine);
            close_on_error(result, link, engine);
            let Some(stream) = bus.streams.get_mut(&link) else { continue };
            let has_input = engine.read_bus_input(link, stream, self);
            if engine.write_bus_output(link, stream) || has_input {
                bus.ready.push(link);
            }
        }
        for lookup in std::mem::take(&mut bus.lookups) {
            let Some(resolved) = lookup.task.take_result(false) else {
                bus.lookups.push(lookup);
                continue;
            };
            bus.resolver.transfer_heap_usage();
            let Lookup { link, host, .. } = lookup;
            let result =
                resolved.and_then(|addresses| self.connect(bus, link, host, addresses, engine));
            close_on_error(result, link, engine);
        }
    }

    #[inline(never)]
    fn run_bus_requests(&mut self, bus: &mut BusSockets, engine: &mut Engine<'_>) {
        while let Some(request) = engine.pop_bus_request() {
            match request {
                BusRequest::Connect { link, host, port } => match host.parse::<IpAddr>() {
                    Ok(ip) => {
                        let result = self.connect(bus, link, host, vec![(ip, port).into()], engine);
                        close_on_error(result, link, engine);
                    }
                    Err(_) => {
                        let target = (host.clone(), port);
                        let resolve = move || Ok(target.to_socket_addrs()?.rev().collect());
                        bus.lookups.push(Lookup { link, host, task: bus.resolver.submit(resolve) });
                    }
                },
                BusRequest::Write(link) => {
                    if let Some(stream) = bus.streams.get_mut(&link)
                        && engine.write_bus_output(link, stream)
                    {
                        bus.ready.push(link);
                    }
                }
                // Closing a socket deregisters it.
                BusRequest::Close(link) => {
                    bus.streams.remove(&link);
                    bus.connecting.remove(&link);
                    bus.lookups.retain(|lookup| lookup.link != link);
                }
            }
        }
    }

    /// Starts to connect to the last of `addresses` that does not fail at once.
    fn connect(
        &self,
        bus: &mut BusSockets,
        link: LinkId,
        host: String,
        mut addresses: Vec<SocketAddr>,
        engine: &Engine<'_>,
    ) -> io::Result<()> {
        let mut last_error = io::Error::from(ErrorKind::AddrNotAvailable);
        while let Some(address) = addresses.pop() {
            match connect_nonblocking(address, engine.config().bind_source_addr.as_deref()) {
                Ok(mut socket) => {
                    self.poll.registry().register(&mut socket, get_token(link), INTEREST)?;
                    bus.connecting.insert(link, Connecting { socket, host, addresses });
                    return Ok(());
                }
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }

    /// Does nothing unless `link` was connecting, and that has ended.
    fn finish_connect(
        &self,
        bus: &mut BusSockets,
        link: LinkId,
        engine: &mut Engine<'_>,
    ) -> io::Result<()> {
        let Some(connecting) = bus.connecting.remove(&link) else { return Ok(()) };
        match connecting.socket.take_error()? {
            Some(error) if connecting.addresses.is_empty() => return Err(error),
            Some(_) => {
                return self.connect(bus, link, connecting.host, connecting.addresses, engine);
            }
            None if connecting.socket.peer_addr().is_err() => {
                bus.connecting.insert(link, connecting);
                return Ok(());
            }
            None => {}
        }
        let Connecting { socket, host, .. } = connecting;
        socket.set_nodelay(true)?;
        let stream = if engine.config().tls_cluster {
            let context = self.tls_context.as_ref().ok_or(ErrorKind::NotConnected)?;
            Stream::Tls(Box::new(TlsStream::new(socket, context.create_outgoing(&host)?)?))
        } else {
            Stream::Tcp(socket)
        };
        bus.streams.insert(link, BusStream(stream));
        engine.handle_bus_link_connected(link);
        Ok(())
    }
}

fn close_on_error(result: io::Result<()>, link: LinkId, engine: &mut Engine<'_>) {
    if let Err(error) = result {
        log::trace!("Cannot connect a bus link: {error}");
        engine.close_bus_link(link);
    }
}
