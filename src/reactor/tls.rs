//! A non-blocking TLS connection that the event loop can treat like a plain socket.
//!
//! ```text
//!   read  <── OpenSSL <── BufferedSocket <─────────────── socket
//!   write ──> OpenSSL ──> BufferedSocket.unsent ─ flush ─> socket
//! ```
//!
//! OpenSSL writes into a buffer, which never blocks. So no call into it has to be retried with the
//! same bytes, a read never waits for a write, and many records leave in one system call.

use std::io::{self, ErrorKind, IoSlice, Read, Write};

use mio::net::TcpStream;
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::ssl::{ErrorCode, Ssl, SslStream};
use openssl::x509::X509VerifyResult;

use crate::os::client_memory::{Buffer, new_buffer};
use crate::tls::{describe_failure, has_buffered_input};

/// The most plaintext in one TLS record.
const MAX_RECORD_LEN: usize = 16 << 10;
/// The plaintext that one `write` encrypts. It stops at the first record boundary past this.
const MAX_WRITE_LEN: usize = 4 * MAX_RECORD_LEN;
/// Reserved for the headers and tags of the records of one `write`.
const WRITE_OVERHEAD_LEN: usize = 256;
/// Reached only if a peer provokes alerts and never reads them.
const MAX_UNSENT_LEN: usize = 1 << 20;

/// The socket as OpenSSL sees it.
struct BufferedSocket {
    socket: TcpStream,
    /// Ciphertext that the socket has not accepted yet. It has no capacity while it is empty, and
    /// is client memory, so it evicts no keys.
    unsent: Buffer,
    /// Whether the last read from the socket was short, so that another would find nothing.
    is_drained: bool,
    /// How the socket's input ended. OpenSSL is told only that it would block: it takes an end
    /// without close_notify for a fatal error, and would then refuse to encrypt the last replies.
    /// Requests are self-delimiting, so a truncated one is never executed.
    end_of_input: Option<io::Result<()>>,
}

impl Read for BufferedSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.is_drained && self.end_of_input.is_none() {
            match self.socket.read(buffer) {
                Ok(0) => self.end_of_input = Some(Ok(())),
                Ok(len) => {
                    self.is_drained = len < buffer.len();
                    return Ok(len);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => self.end_of_input = Some(Err(error)),
            }
        }
        Err(ErrorKind::WouldBlock.into())
    }
}

impl Write for BufferedSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsent.len() > MAX_UNSENT_LEN {
            return Err(io::Error::other("the peer does not read its TLS messages"));
        }
        self.unsent.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    /// OpenSSL calls this during the handshake. The event loop sends the bytes later.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl BufferedSocket {
    fn send_unsent(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty() {
            let len = self.socket.write(&self.unsent)?;
            self.unsent.copy_within(len.., 0);
            self.unsent.truncate(self.unsent.len() - len);
        }
        self.unsent = new_buffer();
        Ok(())
    }
}

enum Phase {
    /// `queued` is plaintext that was written meanwhile, such as a replica's first command.
    Handshake {
        queued: Vec<u8>,
    },
    Established,
    /// The peer has sent close_notify. It may still read.
    PeerClosed,
    /// OpenSSL has reported a fatal error, and must not be called again.
    Failed,
}

pub(crate) struct TlsStream {
    stream: SslStream<BufferedSocket>,
    phase: Phase,
    /// Set when the handshake completes, until `take_common_name` is called.
    is_newly_established: bool,
}

impl TlsStream {
    pub fn new(socket: TcpStream, ssl: Ssl) -> io::Result<Self> {
        let transport =
            BufferedSocket { socket, unsent: new_buffer(), is_drained: true, end_of_input: None };
        let mut stream = Self {
            stream: SslStream::new(ssl, transport)?,
            phase: Phase::Handshake { queued: Vec::new() },
            is_newly_established: false,
        };
        if !stream.stream.ssl().is_server() {
            // Queues the ClientHello. Nothing is read, since `is_drained` is set.
            let result = stream.continue_handshake();
            result.or_else(|error| stream.handle_error(&error))?;
        }
        Ok(stream)
    }

    pub fn socket(&self) -> &TcpStream {
        &self.stream.get_ref().socket
    }

    pub(crate) fn socket_mut(&mut self) -> &mut TcpStream {
        &mut self.stream.get_mut().socket
    }

    /// As on a plain socket, a short read means that no more input is available. All plaintext is
    /// returned before the end of input or an error is: see `is_input_ended`.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled_len = 0;
        self.stream.get_mut().is_drained = false;
        while filled_len < buffer.len() {
            // This saves a call that would allocate a record buffer only to find no input.
            if filled_len > 0
                && self.stream.get_ref().is_drained
                && !has_buffered_input(self.stream.ssl())
            {
                break;
            }
            // OpenSSL classifies a result by this thread's error queue, which must be empty.
            drop(ErrorStack::get());
            let result = match self.phase {
                Phase::Handshake { .. } => self.continue_handshake().map(|()| 0),
                Phase::Established => self.stream.ssl_read(&mut buffer[filled_len..]),
                Phase::PeerClosed | Phase::Failed => break,
            };
            match result {
                Ok(len) => filled_len += len,
                Err(error) => {
                    _ = self.handle_error(&error);
                    // `WouldBlock` has to come from the socket itself, not from a short read.
                    let was_drained = std::mem::take(&mut self.stream.get_mut().is_drained);
                    if filled_len > 0 || !was_drained {
                        break;
                    }
                }
            }
        }
        if filled_len > 0 {
            return Ok(filled_len);
        }
        match (&self.phase, &self.stream.get_ref().end_of_input) {
            (Phase::Failed, _) => Err(ErrorKind::InvalidData.into()),
            (Phase::PeerClosed, _) | (_, Some(Ok(()))) => Ok(0),
            (_, Some(Err(error))) => Err(error.kind().into()),
            (_, None) => Err(ErrorKind::WouldBlock.into()),
        }
    }

    /// Whether the next read returns the end of input or an error. No event announces one that
    /// arrived together with the last plaintext.
    pub(crate) fn is_input_ended(&self) -> bool {
        matches!(self.phase, Phase::PeerClosed | Phase::Failed)
            || self.stream.get_ref().end_of_input.is_some()
    }

    pub(crate) fn is_handshaking(&self) -> bool {
        matches!(self.phase, Phase::Handshake { .. })
    }

    pub(crate) fn has_trusted_peer(&self) -> bool {
        let ssl = self.stream.ssl();
        ssl.peer_certificate().is_some() && ssl.verify_result() == X509VerifyResult::OK
    }

    /// Returns the first CN of a client's verified certificate, once, after the handshake.
    pub(crate) fn take_common_name(&mut self) -> Option<String> {
        if !std::mem::take(&mut self.is_newly_established) || !self.stream.ssl().is_server() {
            return None;
        }
        let certificate = self.stream.ssl().peer_certificate()?;
        let entry = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next()?;
        entry.data().to_string().ok()
    }

    fn continue_handshake(&mut self) -> Result<(), openssl::ssl::Error> {
        self.stream.do_handshake()?;
        self.is_newly_established = true;
        if let Phase::Handshake { queued } = std::mem::replace(&mut self.phase, Phase::Established)
        {
            self.stream.ssl_write(&queued)?;
        }
        Ok(())
    }

    /// Updates the phase after a failed OpenSSL call. Returns an error only if it was fatal.
    fn handle_error(&mut self, error: &openssl::ssl::Error) -> io::Result<()> {
        match error.code() {
            ErrorCode::WANT_READ => Ok(()),
            ErrorCode::ZERO_RETURN if matches!(self.phase, Phase::Established) => {
                self.phase = Phase::PeerClosed;
                Ok(())
            }
            _ => Err(self.fail_connection(error)),
        }
    }

    #[cold]
    fn fail_connection(&mut self, error: &openssl::ssl::Error) -> io::Error {
        self.phase = Phase::Failed;
        let ssl = self.stream.ssl();
        let cause = describe_failure(ssl, error);
        // Anyone can make an incoming handshake fail, so those need `loglevel verbose`.
        let level = if ssl.is_server() { log::Level::Debug } else { log::Level::Warn };
        match self.socket().peer_addr() {
            Ok(address) => log::log!(level, "TLS error on the connection with {address}: {cause}"),
            Err(_) => log::log!(level, "TLS error on a closed connection: {cause}"),
        }
        io::Error::new(ErrorKind::InvalidData, cause)
    }

    /// Whether ciphertext, such as that of the handshake, is waiting for the socket.
    pub(crate) fn has_unsent(&self) -> bool {
        !self.stream.get_ref().unsent.is_empty()
    }

    /// Sends the waiting ciphertext, and then encrypts and sends a prefix of `slices`. Returns the
    /// length of that prefix. What the socket does not accept is sent by the next call.
    pub fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.stream.get_mut().send_unsent()?;
        let total_len: usize = slices.iter().map(|slice| slice.len()).sum();
        match &mut self.phase {
            _ if total_len == 0 => return Ok(0),
            Phase::Failed => return Err(ErrorKind::InvalidData.into()),
            Phase::Handshake { queued } if queued.len() + total_len > MAX_WRITE_LEN => {
                return Err(io::Error::other("too much output before the TLS handshake"));
            }
            Phase::Handshake { queued } => return queued.write_vectored(slices),
            Phase::Established | Phase::PeerClosed => {}
        }
        self.stream.get_mut().unsent.reserve(total_len.min(MAX_WRITE_LEN) + WRITE_OVERHEAD_LEN);
        let encrypted_len = self.encrypt(slices).map_err(|error| self.fail_connection(&error))?;
        match self.stream.get_mut().send_unsent() {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(encrypted_len),
        }
    }

    /// Encrypts a prefix of `slices` and returns its length. Short slices are copied together
    /// first, since each record costs a header, a tag and a cipher set-up.
    fn encrypt(&mut self, slices: &[IoSlice<'_>]) -> Result<usize, openssl::ssl::Error> {
        let mut record = Vec::new();
        let mut encrypted_len = 0;
        for (index, slice) in slices.iter().enumerate() {
            let is_last = index + 1 == slices.len();
            let mut remaining: &[u8] = slice;
            while !remaining.is_empty() {
                let chunk_len = remaining.len().min(MAX_RECORD_LEN - record.len());
                let chunk;
                (chunk, remaining) = remaining.split_at(chunk_len);
                if record.is_empty() && (is_last || chunk_len == MAX_RECORD_LEN) {
                    encrypted_len += self.stream.ssl_write(chunk)?;
                } else {
                    record.extend_from_slice(chunk);
                }
                if record.len() == MAX_RECORD_LEN {
                    encrypted_len += self.stream.ssl_write(&record)?;
                    record.clear();
                }
                if encrypted_len >= MAX_WRITE_LEN {
                    return Ok(encrypted_len);
                }
            }
        }
        Ok(encrypted_len + self.stream.ssl_write(&record)?)
    }
}

impl Drop for TlsStream {
    /// Sends close_notify, or the alert that says why the connection failed, if the socket has space.
    fn drop(&mut self) {
        if matches!(self.phase, Phase::Established | Phase::PeerClosed) {
            _ = self.stream.shutdown();
        }
        _ = self.stream.get_mut().send_unsent();
    }
}
