//! Sockets for the connections that the server itself makes.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::RawFd;
use std::time::Instant;

use mio::net::TcpStream;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use socket2::{Domain, Socket, Type};

/// A socket that can connect to `target`, from the local address `source` if there is one.
fn create_socket(target: SocketAddr, source: Option<&str>) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(target), Type::STREAM, None)?;
    if let Some(source) = source {
        let address: IpAddr = source.parse().map_err(|_| {
            io::Error::new(ErrorKind::InvalidInput, "bind-source-addr is not an IP address")
        })?;
        socket.bind(&SocketAddr::new(address, 0).into())?;
    }
    Ok(socket)
}

/// Starts to connect. The socket becomes writable once that has succeeded or failed.
pub(crate) fn connect_nonblocking(
    address: SocketAddr,
    source: Option<&str>,
) -> io::Result<TcpStream> {
    let socket = create_socket(address, source)?;
    socket.set_nonblocking(true)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(TcpStream::from_std(socket.into())),
    }
}

/// A wait until `socket` is ready or `deadline` has passed.
#[derive(Clone, Copy)]
pub(crate) struct IoWait {
    pub socket: Option<(RawFd, Interest)>,
    pub deadline: Instant,
}

impl IoWait {
    pub(crate) fn get_timeout_ms(self) -> u64 {
        self.deadline.saturating_duration_since(Instant::now()).as_millis() as u64 + 1
    }

    /// Blocks the thread. It may return early, so the caller retries its operation.
    pub(crate) fn block(self) {
        let poll_socket = || {
            let mut poll = Poll::new()?;
            if let Some((descriptor, interest)) = self.socket {
                poll.registry().register(&mut SourceFd(&descriptor), Token(0), interest)?;
            }
            let timeout = self.deadline.saturating_duration_since(Instant::now());
            poll.poll(&mut Events::with_capacity(1), Some(timeout))
        };
        _ = poll_socket();
    }
}
