//! The connection over which MIGRATE sends keys to another server.
//!
//! The socket never blocks. Where it would, the command yields, for at most its timeout each time.
//! The keys stay locked meanwhile, so no client sees one on both servers, or on neither.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::Interest;
use mio::net::TcpStream;
use openssl::ssl::{ErrorCode, Ssl, SslStream};

use crate::os::Waker;
use crate::os::background_thread::{BackgroundThread, Task};
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::os::outgoing::{IoWait, connect_nonblocking};
use crate::resp::{ReplyKind, ReplyParseError, ReplyToken};
use crate::tls::describe_failure;

const IDLE_TIMEOUT_MS: i64 = 10_000;
const MAX_CACHED_CONNECTIONS: usize = 64;
const MAX_REPLY_LEN: usize = 4096;
const MAX_WRITE_LEN: usize = 64 << 10;
const LOOKUP_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The cost of a system call, besides its bytes.
const SYSTEM_CALL_COST: usize = 256;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct MigrateTarget {
    pub host: String,
    pub port: u16,
    pub is_tls: bool,
}

pub(crate) enum Addresses {
    Literal(SocketAddr),
    Lookup(Task<io::Result<Vec<SocketAddr>>>),
}

enum Stream {
    Tcp(TcpStream),
    Tls(SslStream<TcpStream>),
}

/// Why an operation on a [`Stream`] did not complete.
enum StreamError {
    WouldBlock(Interest),
    Failed(io::Error),
}

impl StreamError {
    fn from_tcp(error: io::Error, interest: Interest) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::Interrupted => Self::WouldBlock(interest),
            _ => Self::Failed(error),
        }
    }

    fn from_tls(error: openssl::ssl::Error, stream: &SslStream<TcpStream>) -> Self {
        match error.code() {
            ErrorCode::WANT_READ => Self::WouldBlock(Interest::READABLE),
            ErrorCode::WANT_WRITE => Self::WouldBlock(Interest::WRITABLE),
            _ => Self::Failed(io::Error::other(describe_failure(stream.ssl(), &error))),
        }
    }
}

impl Stream {
    fn get_socket(&self) -> &TcpStream {
        match self {
            Self::Tcp(socket) => socket,
            Self::Tls(stream) => stream.get_ref(),
        }
    }

    fn check_connected(&mut self) -> Result<(), StreamError> {
        match self.get_socket().take_error() {
            Ok(Some(error)) | Err(error) => Err(StreamError::Failed(error)),
            Ok(None) if self.get_socket().peer_addr().is_ok() => Ok(()),
            Ok(None) => Err(StreamError::WouldBlock(Interest::WRITABLE)),
        }
    }

    fn continue_handshake(&mut self) -> Result<(), StreamError> {
        let Self::Tls(stream) = self else { return Ok(()) };
        stream.do_handshake().map_err(|error| StreamError::from_tls(error, stream))
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, StreamError> {
        match self {
            Self::Tcp(socket) => io::Read::read(socket, buffer)
                .map_err(|error| StreamError::from_tcp(error, Interest::READABLE)),
            Self::Tls(stream) => {
                stream.ssl_read(buffer).map_err(|error| StreamError::from_tls(error, stream))
            }
        }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize, StreamError> {
        match self {
            Self::Tcp(socket) => io::Write::write(socket, bytes)
                .map_err(|error| StreamError::from_tcp(error, Interest::WRITABLE)),
            Self::Tls(stream) => {
                stream.ssl_write(bytes).map_err(|error| StreamError::from_tls(error, stream))
            }
        }
    }

    /// Repeats `operation` until it completes, and yields while it would block.
    async fn retry<T>(
        &mut self,
        timeout: Duration,
        budget: &Budget,
        mut operation: impl FnMut(&mut Self) -> Result<T, StreamError>,
    ) -> io::Result<T> {
        let deadline = Instant::now() + timeout;
        loop {
            // OpenSSL classifies a result by this thread's error queue, which must be empty.
            drop(openssl::error::ErrorStack::get());
            match operation(self) {
                Ok(result) => return Ok(result),
                Err(StreamError::Failed(error)) => return Err(error),
                Err(_) if Instant::now() >= deadline => return Err(ErrorKind::TimedOut.into()),
                Err(StreamError::WouldBlock(interest)) => {
                    let socket = Some((self.get_socket().as_raw_fd(), interest));
                    budget.wait_for_io(IoWait { socket, deadline }).await;
                }
            }
        }
    }
}

impl Addresses {
    async fn resolve(self, timeout: Duration, budget: &Budget) -> io::Result<Vec<SocketAddr>> {
        let lookup = match self {
            Self::Literal(address) => return Ok(vec![address]),
            Self::Lookup(lookup) => lookup,
        };
        let started = Instant::now();
        loop {
            if let Some(addresses) = lookup.take_result(false) {
                return addresses;
            }
            if started.elapsed() >= timeout {
                return Err(ErrorKind::TimedOut.into());
            }
            let deadline = Instant::now() + LOOKUP_POLL_INTERVAL;
            budget.wait_for_io(IoWait { socket: None, deadline }).await;
        }
    }
}

pub(crate) struct MigrateConnection {
    target: MigrateTarget,
    stream: Stream,
    /// Bytes that have been read and not parsed.
    input: Vec<u8>,
    timeout: Duration,
}

impl MigrateConnection {
    /// `source` is the local address to connect from. With a `tls_session`, the connection is TLS.
    pub async fn connect(
        target: MigrateTarget,
        addresses: Addresses,
        source: Option<String>,
        tls_session: Option<Ssl>,
        timeout: Duration,
        budget: &Budget,
    ) -> io::Result<Self> {
        for address in addresses.resolve(timeout, budget).await? {
            let Ok(socket) = connect_nonblocking(address, source.as_deref()) else { continue };
            let mut stream = Stream::Tcp(socket);
            if stream.retry(timeout, budget, Stream::check_connected).await.is_err() {
                continue;
            }
            stream.get_socket().set_nodelay(true)?;
            stream = match (stream, tls_session) {
                (Stream::Tcp(socket), Some(session)) => {
                    Stream::Tls(SslStream::new(session, socket)?)
                }
                (stream, _) => stream,
            };
            if let Err(cause) = stream.retry(timeout, budget, Stream::continue_handshake).await {
                let MigrateTarget { host, port, .. } = target;
                log::warn!("MIGRATE: TLS handshake with {host}:{port} failed: {cause}");
                return Err(cause);
            }
            return Ok(Self { target, stream, input: Vec::new(), timeout });
        }
        Err(ErrorKind::NotConnected.into())
    }

    /// Whether the peer has neither closed the connection nor sent unexpected data.
    fn is_reusable(&mut self) -> bool {
        self.input.is_empty()
            && matches!(self.stream.read(&mut [0]), Err(StreamError::WouldBlock(_)))
    }

    pub async fn send(&mut self, mut bytes: &[u8], budget: &Budget) -> io::Result<()> {
        while !bytes.is_empty() {
            let chunk = &bytes[..bytes.len().min(MAX_WRITE_LEN)];
            let len = self.stream.retry(self.timeout, budget, |stream| stream.write(chunk)).await?;
            bytes = &bytes[len..];
            budget.checkpoint(SYSTEM_CALL_COST + len / BYTES_PER_COST_UNIT * 4).await;
        }
        Ok(())
    }

    /// Reads the next reply, and returns its text unless it is `+OK`.
    pub(crate) async fn read_error_reply(&mut self, budget: &Budget) -> io::Result<Option<String>> {
        loop {
            if !matches!(self.input.first(), None | Some(b'+' | b'-')) {
                // Not a Redis server. The input stays unread, so the connection is not reused.
                return Ok(String::from_utf8_lossy(&self.input).lines().next().map(str::to_owned));
            }
            let mut rest = &self.input[..];
            match ReplyToken::parse(&mut rest) {
                Err(ReplyParseError::Incomplete) if self.input.len() < MAX_REPLY_LEN => {}
                Err(error) => return Err(error.into()),
                Ok(token) => {
                    let text = match token.kind {
                        ReplyKind::Status if token.bytes == b"OK" => None,
                        ReplyKind::Error => Some(token.bytes),
                        _ => Some(token.line),
                    };
                    let text = text.map(|text| String::from_utf8_lossy(text).into_owned());
                    self.input.drain(..self.input.len() - rest.len());
                    return Ok(text);
                }
            }
            let mut buffer = vec![0; MAX_REPLY_LEN];
            match self.stream.retry(self.timeout, budget, |stream| stream.read(&mut buffer)).await?
            {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                len => self.input.extend_from_slice(&buffer[..len]),
            }
        }
    }
}

/// Keeps idle connections for `IDLE_TIMEOUT_MS`, since keys are often migrated in sequence.
pub(crate) struct MigrateConnectionCache {
    /// Each with the time of its last use, the oldest first.
    idle: Vec<(MigrateConnection, i64)>,
    resolver: BackgroundThread,
}

impl Default for MigrateConnectionCache {
    fn default() -> Self {
        // A lookup is polled, since inside EXEC or a script there is no event loop to wake.
        Self { idle: Vec::new(), resolver: BackgroundThread::new(Waker::default()) }
    }
}

impl MigrateConnectionCache {
    /// Removes and returns an idle connection to `target`.
    pub fn take(&mut self, target: &MigrateTarget, timeout: Duration) -> Option<MigrateConnection> {
        let index = self.idle.iter().rposition(|(connection, _)| connection.target == *target)?;
        let (mut connection, _) = self.idle.remove(index);
        connection.timeout = timeout;
        connection.is_reusable().then_some(connection)
    }

    /// Starts to resolve the host of `target`, unless it is an IP address.
    pub fn start_lookup(&self, target: &MigrateTarget) -> Addresses {
        let (host, port) = (target.host.clone(), target.port);
        match host.parse::<IpAddr>() {
            Ok(address) => Addresses::Literal((address, port).into()),
            Err(_) => Addresses::Lookup(
                self.resolver.submit(move || Ok((host, port).to_socket_addrs()?.collect())),
            ),
        }
    }

    /// Caches `connection`, on which every reply must have been read.
    pub fn store(&mut self, connection: MigrateConnection, now_ms: i64) {
        if self.idle.len() == MAX_CACHED_CONNECTIONS {
            self.idle.remove(0);
        }
        self.idle.push((connection, now_ms));
    }

    pub(crate) fn close_if_idle(&mut self, now_ms: i64) {
        self.resolver.transfer_heap_usage();
        self.idle.retain(|(_, since_ms)| now_ms - since_ms <= IDLE_TIMEOUT_MS);
    }

    pub fn connection_count(&self) -> usize {
        self.idle.len()
    }
}
