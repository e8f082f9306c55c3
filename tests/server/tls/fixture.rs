//! A server with a TLS port, and a client for it.

use std::fs;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;

use openssl::ssl::{Ssl, SslContext, SslMethod, SslRef, SslStream, SslVersion};
use tempfile::TempDir;

use super::certificate::Identity;
use crate::common::{Client, Server, Value, allocate_port, encode_request, get_kuai_program};

/// Writes `NAME.crt` and `NAME.key`.
pub fn write_identity(directory: &Path, name: &str, identity: &Identity) {
    fs::write(directory.join(format!("{name}.crt")), identity.encode_certificate()).unwrap();
    let key = identity.key.private_key_to_pem_pkcs8().unwrap();
    fs::write(directory.join(format!("{name}.key")), key).unwrap();
}

pub struct TlsServer {
    pub process: Server,
    pub tls_port: u16,
}

impl TlsServer {
    /// Starts a server that trusts `ca` and has a certificate from it.
    pub fn start(ca: &Identity, flags: &[&str]) -> Self {
        Self::start_with_identity(ca, &ca.issue("server"), flags)
    }

    /// The server's directory has `ca.crt`, `server.crt` and `server.key`.
    pub fn start_with_identity(ca: &Identity, identity: &Identity, flags: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        write_identity(directory.path(), "ca", ca);
        write_identity(directory.path(), "server", identity);
        let tls_port = allocate_port();
        let tls_flags = format!(
            "--loglevel verbose --tls-port {tls_port} --tls-ca-cert-file ca.crt \
             --tls-cert-file server.crt --tls-key-file server.key"
        );
        let flags: Vec<&str> = tls_flags.split(' ').chain(flags.iter().copied()).collect();
        Self {
            process: Server::spawn(&get_kuai_program(), directory, &flags).wait_until_ready(),
            tls_port,
        }
    }

    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.process.directory().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Runs a command on the plaintext port.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.process.connect().run(line).to_text()
    }

    #[track_caller]
    pub fn set_config(&self, pairs: &str) {
        assert_eq!(self.run(&format!("CONFIG SET {pairs}")), "OK", "{}", self.process.read_log());
    }

    #[track_caller]
    pub fn assert_config_refused(&self, pairs: &str) {
        let reply = self.run(&format!("CONFIG SET {pairs}"));
        assert!(reply.contains("Unable to update TLS configuration"), "{pairs}: {reply}");
    }

    /// Returns a client that has been answered, or `None` if the server rejected it.
    pub fn try_connect(&self, ssl: Ssl) -> Option<TlsClient> {
        let socket = Client::connect(self.tls_port).unwrap().socket().try_clone().unwrap();
        let transport = Transport { socket, corked: None, received_len: 0 };
        let mut client = TlsClient { stream: BufReader::new(ssl.connect(transport).ok()?) };
        // In TLS 1.3, the client's handshake ends before the server has checked its certificate.
        client.call(&["PING"]).ok()?;
        Some(client)
    }

    #[track_caller]
    pub fn connect(&self, identity: &Identity) -> TlsClient {
        let client = self.try_connect(create_ssl(Some(identity)));
        client.unwrap_or_else(|| panic!("the client was refused:\n{}", self.process.read_log()))
    }

    pub fn accepts(&self, identity: &Identity) -> bool {
        self.try_connect(create_ssl(Some(identity))).is_some()
    }
}

/// Creates the TLS state of a client that accepts any server.
pub fn create_ssl(identity: Option<&Identity>) -> Ssl {
    create_ssl_in(&SslContext::builder(SslMethod::tls_client()).unwrap().build(), identity)
}

pub fn create_ssl_in(context: &SslContext, identity: Option<&Identity>) -> Ssl {
    let mut ssl = Ssl::new(context).unwrap();
    if let Some(identity) = identity {
        ssl.set_certificate(&identity.certificate).unwrap();
        ssl.set_private_key(&identity.key).unwrap();
    }
    ssl
}

pub fn pin_version(mut ssl: Ssl, version: SslVersion) -> Ssl {
    ssl.set_min_proto_version(Some(version)).unwrap();
    ssl.set_max_proto_version(Some(version)).unwrap();
    ssl
}

pub struct Transport {
    pub socket: TcpStream,
    /// While this is set, writes are collected in it.
    corked: Option<Vec<u8>>,
    pub received_len: usize,
}

impl Read for Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.read(buffer).inspect(|len| self.received_len += len)
    }
}

impl Write for Transport {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.corked {
            Some(corked) => corked.write(bytes),
            None => self.socket.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct TlsClient {
    pub stream: BufReader<SslStream<Transport>>,
}

impl TlsClient {
    pub fn ssl(&self) -> &SslRef {
        self.stream.get_ref().ssl()
    }

    pub fn transport(&mut self) -> &mut Transport {
        self.stream.get_mut().get_mut()
    }

    pub fn read_reply(&mut self) -> io::Result<Value> {
        Value::read(&mut self.stream)
    }

    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<Value> {
        self.stream.get_mut().write_all(&encode_request(words))?;
        self.read_reply()
    }

    #[track_caller]
    pub fn run(&mut self, line: &str) -> String {
        self.call(&line.split(' ').collect::<Vec<_>>()).expect(line).to_text()
    }

    /// Returns the records that `write` produces, without sending them.
    pub fn capture_records(&mut self, write: impl FnOnce(&mut SslStream<Transport>)) -> Vec<u8> {
        self.transport().corked = Some(Vec::new());
        write(self.stream.get_mut());
        self.transport().corked.take().unwrap()
    }

    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.transport().socket.write_all(bytes).unwrap();
    }
}
