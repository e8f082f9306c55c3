//! Every decision about a connection: whether to read from it, whether its requests may run, and
//! when to close it. The bytes move through a [`Transport`].

mod close;
mod input;
mod large_input;
mod output;

use std::io::{self, IoSlice};

use crate::structures::Blob;

pub(crate) use input::MAX_READ_AHEAD_CONNECTIONS;
pub use output::{FlushScope, NextStep};

/// A non-blocking byte stream: a socket, or a simulation of one. After `WouldBlock` or a short
/// read, the engine does not try again until it is given a new [`Readiness`].
pub trait Transport {
    /// Returns 0 at the end of input.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;

    /// Reads as [`Blob::read_from`] does. Returns `None` if the transport cannot, as with TLS.
    fn read_into_blob(
        &mut self,
        _blob: &mut Blob,
        _max_len: usize,
        _rest: &mut [u8],
    ) -> Option<io::Result<usize>> {
        None
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize>;

    /// Whether the end of input, or an error, arrived with the bytes already read. The poll does
    /// not report a TLS close_notify.
    fn is_input_ended(&self) -> bool {
        false
    }

    /// Whether the transport has buffered output. The next write sends it first.
    fn has_unsent(&self) -> bool {
        false
    }
}

/// An edge-triggered event on a connection.
#[derive(Clone, Copy, Debug, Default)]
pub struct Readiness {
    pub is_readable: bool,
    pub is_writable: bool,
    /// The peer has stopped sending, or the connection has failed.
    pub is_read_closed: bool,
    /// From now on a read may stop short of what has arrived, as it does at TCP's urgent mark.
    pub has_short_reads: bool,
}
