//! A connected socket of any kind.

use std::io::{self, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};

use mio::event::Source;
use mio::net::{TcpStream, UnixStream};

use super::tls::TlsStream;
use crate::client::Peer;
use crate::engine::Transport;
use crate::structures::Blob;

pub enum Stream {
    Tcp(TcpStream),
    Unix(UnixStream),
    Tls(Box<TlsStream>),
}

impl Stream {
    pub fn source(&mut self) -> &mut dyn Source {
        match self {
            Self::Tcp(stream) => stream,
            Self::Unix(stream) => stream,
            Self::Tls(stream) => stream.socket_mut(),
        }
    }

    /// `remote` is the address that `accept` returned, if it did. A socket that has been reset no
    /// longer reports one, though its requests can still be read.
    pub(crate) fn make_peer(&self, token: usize, remote: Option<SocketAddr>) -> io::Result<Peer> {
        let get_tcp_endpoints = |stream: &TcpStream| {
            let remote = remote.map_or_else(|| stream.peer_addr(), Ok)?;
            io::Result::Ok((Some((remote, stream.local_addr()?)), stream.as_raw_fd()))
        };
        let (addresses, descriptor) = match self {
            Self::Tcp(stream) => get_tcp_endpoints(stream)?,
            Self::Tls(stream) => get_tcp_endpoints(stream.socket())?,
            Self::Unix(stream) => (None, stream.as_raw_fd()),
        };
        Ok(Peer { token: Some(token), addresses, descriptor })
    }

    /// Returns the CN of a TLS client's certificate, once, after the handshake.
    #[inline]
    pub(crate) fn take_common_name(&mut self) -> Option<String> {
        match self {
            Self::Tls(stream) => stream.take_common_name(),
            Self::Tcp(_) | Self::Unix(_) => None,
        }
    }
}

impl Transport for Stream {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.read(buffer),
            Self::Unix(stream) => stream.read(buffer),
            Self::Tls(stream) => stream.read(buffer),
        }
    }

    fn read_into_blob(
        &mut self,
        blob: &mut Blob,
        max_len: usize,
        rest: &mut [u8],
    ) -> Option<io::Result<usize>> {
        match self {
            Self::Tcp(stream) => Some(blob.read_from(stream.as_fd(), max_len, rest)),
            Self::Unix(stream) => Some(blob.read_from(stream.as_fd(), max_len, rest)),
            Self::Tls(_) => None,
        }
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.write(bytes),
            Self::Unix(stream) => stream.write(bytes),
            Self::Tls(stream) => stream.write(&[IoSlice::new(bytes)]),
        }
    }

    #[inline]
    fn is_input_ended(&self) -> bool {
        matches!(self, Self::Tls(stream) if stream.is_input_ended())
    }

    #[inline]
    fn has_unsent(&self) -> bool {
        matches!(self, Self::Tls(stream) if stream.has_unsent())
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.write_vectored(slices),
            Self::Unix(stream) => stream.write_vectored(slices),
            Self::Tls(stream) => stream.write(slices),
        }
    }
}
