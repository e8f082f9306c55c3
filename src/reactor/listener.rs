//! Listening sockets.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mio::event::Source;
use mio::net::{TcpListener, UnixListener};
use socket2::{Domain, SockAddr, SockRef, Socket, TcpKeepalive, Type};

use super::stream::Stream;
use super::tls::TlsStream;
use crate::config::{Config, ResolvedAddress};
use crate::os::process::find_group_id;
use crate::tls::TlsContext;

/// An address to listen on.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum ListenAddress {
    Tcp(SocketAddr),
    Tls(SocketAddr),
    Unix(PathBuf),
    ClusterBus(SocketAddr),
}

impl std::fmt::Display for ListenAddress {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(formatter),
            Self::Tls(address) => write!(formatter, "{address} (TLS)"),
            Self::ClusterBus(address) => write!(formatter, "{address} (cluster bus)"),
            Self::Unix(path) => path.display().fmt(formatter),
        }
    }
}

/// Returns the addresses to listen on, each with whether it is optional.
pub(crate) fn list_listen_addresses(
    config: &Config,
    bind_addresses: &[ResolvedAddress],
    bus_port: Option<u16>,
) -> Vec<(ListenAddress, bool)> {
    let mut listen_addresses = Vec::new();
    for (port, listen_address) in [
        (config.port, ListenAddress::Tcp as fn(_) -> _),
        (config.tls_port, ListenAddress::Tls),
        (bus_port.unwrap_or(0), ListenAddress::ClusterBus),
    ] {
        if port == 0 {
            continue;
        }
        for &ResolvedAddress { mut address, is_optional } in bind_addresses {
            address.set_port(port);
            listen_addresses.push((listen_address(address), is_optional));
        }
    }
    if let Some(path) = &config.unixsocket {
        listen_addresses.push((ListenAddress::Unix(config.dir.join(path)), false));
    }
    listen_addresses
}

/// Whether the server runs without a listener that failed with `error`. As in Redis, it does if the
/// kernel lacks the protocol, or if the machine lacks an optional address.
pub(crate) fn can_skip(error: &io::Error, is_optional: bool) -> bool {
    use libc::{EAFNOSUPPORT, ENOPROTOOPT, EPFNOSUPPORT, EPROTONOSUPPORT, ESOCKTNOSUPPORT};
    match error.raw_os_error() {
        Some(EAFNOSUPPORT | ENOPROTOOPT | EPFNOSUPPORT | EPROTONOSUPPORT | ESOCKTNOSUPPORT) => true,
        _ => is_optional && error.kind() == ErrorKind::AddrNotAvailable,
    }
}

enum ListenerSocket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

pub(crate) struct Listener {
    pub(crate) listen_address: ListenAddress,
    socket: ListenerSocket,
    /// Whether connections may be waiting.
    pub is_ready: bool,
}

impl Listener {
    pub fn bind(mut listen_address: ListenAddress, config: &Config) -> io::Result<Self> {
        let address = match &listen_address {
            ListenAddress::Tcp(address)
            | ListenAddress::Tls(address)
            | ListenAddress::ClusterBus(address) => SockAddr::from(*address),
            ListenAddress::Unix(path) => {
                remove_stale_socket(path);
                SockAddr::unix(path)?
            }
        };
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        if address.domain() == Domain::IPV6 {
            socket.set_only_v6(true)?;
        }
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address)?;
        if let ListenAddress::Unix(path) = &listen_address {
            set_socket_access(path, config).inspect_err(|_| _ = fs::remove_file(path))?;
        }
        if let ListenAddress::Tcp(address) = &mut listen_address
            && let Some(bound) = socket.local_addr()?.as_socket()
        {
            // It differs if the requested port was 0.
            address.set_port(bound.port());
        }
        socket.listen(config.tcp_backlog)?;
        let socket = match listen_address {
            ListenAddress::Tcp(_) | ListenAddress::Tls(_) | ListenAddress::ClusterBus(_) => {
                ListenerSocket::Tcp(TcpListener::from_std(socket.into()))
            }
            ListenAddress::Unix(_) => ListenerSocket::Unix(UnixListener::from_std(socket.into())),
        };
        Ok(Self { listen_address, socket, is_ready: true })
    }

    pub fn source(&mut self) -> &mut dyn Source {
        match &mut self.socket {
            ListenerSocket::Tcp(listener) => listener,
            ListenerSocket::Unix(listener) => listener,
        }
    }

    /// Returns a new connection and, for TCP, its remote address.
    pub fn accept(
        &self,
        config: &Config,
        tls: Option<&TlsContext>,
    ) -> io::Result<(Stream, Option<SocketAddr>)> {
        match &self.socket {
            ListenerSocket::Unix(listener) => Ok((Stream::Unix(listener.accept()?.0), None)),
            ListenerSocket::Tcp(listener) => {
                let (stream, remote) = listener.accept()?;
                // These fail only on a connection that is already gone, which the first read shows.
                _ = stream.set_nodelay(true);
                if config.tcp_keepalive > 0 {
                    let idle = Duration::from_secs(config.tcp_keepalive);
                    let interval = (idle / 3).max(Duration::from_secs(1));
                    let keepalive =
                        TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(3);
                    _ = SockRef::from(&stream).set_tcp_keepalive(&keepalive);
                }
                let context = tls.ok_or(ErrorKind::ConnectionAborted);
                let ssl = match self.listen_address {
                    ListenAddress::Tls(_) => context?.create_incoming()?,
                    ListenAddress::ClusterBus(_) if config.tls_cluster => {
                        context?.create_incoming_bus()?
                    }
                    _ => return Ok((Stream::Tcp(stream), Some(remote))),
                };
                Ok((Stream::Tls(Box::new(TlsStream::new(stream, ssl)?)), Some(remote)))
            }
        }
    }
}

/// Applies `unixsocketperm` and `unixsocketgroup` to the socket file.
fn set_socket_access(path: &Path, config: &Config) -> io::Result<()> {
    if config.unixsocketperm != 0 {
        fs::set_permissions(path, Permissions::from_mode(config.unixsocketperm))?;
    }
    if let Some(group) = &config.unixsocketgroup {
        find_group_id(group)
            .and_then(|group_id| chown(path, None, Some(group_id)))
            .map_err(|error| io::Error::other(format!("unixsocketgroup {group}: {error}")))?;
    }
    Ok(())
}

/// Removes the socket file of a server that died. That of a live one stays, and so does any other
/// kind of file.
fn remove_stale_socket(path: &Path) {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    let is_refused = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(is_refused) {
        _ = fs::remove_file(path);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let ListenAddress::Unix(path) = &self.listen_address {
            _ = fs::remove_file(path);
        }
    }
}
