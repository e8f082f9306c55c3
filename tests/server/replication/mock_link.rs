//! One end of a replication link, driven by the test.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use crate::common::{Client, Server, Value, encode_request};

pub const REPLICATION_ID: &str = "0123456789012345678901234567890123456789";

pub struct ReplicationLink(pub BufReader<TcpStream>);

impl ReplicationLink {
    pub fn new(socket: TcpStream) -> Self {
        socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        Self(BufReader::new(socket))
    }

    pub fn connect(server: &Server) -> Self {
        Self::new(TcpStream::connect((Ipv4Addr::LOCALHOST, server.port)).unwrap())
    }

    /// Accepts a replica's connection, and also returns its PSYNC request.
    pub fn accept_replica(listener: &TcpListener) -> (Self, String) {
        let mut link = Self::new(listener.accept().unwrap().0);
        loop {
            match link.read_command() {
                psync if psync.starts_with("PSYNC") => return (link, psync),
                _ => link.send(b"+OK\r\n"),
            }
        }
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    pub fn read_command(&mut self) -> String {
        let words = Value::read(&mut self.0).unwrap().items;
        words.iter().map(Value::to_text).collect::<Vec<_>>().join(" ")
    }

    /// Requests a snapshot with SYNC.
    pub fn request_sync(&mut self) -> Vec<u8> {
        self.send("SYNC\r\n");
        let header = self.0.by_ref().lines().map(Result::unwrap).find(|line| !line.is_empty());
        let mut snapshot = vec![0; header.unwrap()[1..].parse().unwrap()];
        self.0.read_exact(&mut snapshot).unwrap();
        snapshot
    }
}

pub fn encode_stream(commands: &[&str]) -> Vec<u8> {
    commands.iter().flat_map(|line| encode_request(&line.split(' ').collect::<Vec<_>>())).collect()
}

/// A mock primary driven by the test.
pub struct MockPrimary(TcpListener);

impl MockPrimary {
    /// Makes the server behind `client` its replica.
    pub fn attach(client: &mut Client) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        client.run(&format!("REPLICAOF 127.0.0.1 {}", listener.local_addr().unwrap().port()));
        Self(listener)
    }

    /// Accepts the replica's next connection and sends `snapshot` for offset 100. Also returns the
    /// PSYNC request.
    pub fn send_snapshot(&self, snapshot: &[u8]) -> (ReplicationLink, String) {
        let (mut link, psync) = ReplicationLink::accept_replica(&self.0);
        link.send(format!("+FULLRESYNC {REPLICATION_ID} 100\r\n${}\r\n", snapshot.len()));
        link.send(snapshot);
        (link, psync)
    }
}

/// An RDB file of the data set that `commands` produce.
pub fn make_snapshot(commands: &[&str]) -> Vec<u8> {
    let source = super::start(&["--databases", "32"]);
    let mut client = source.connect();
    for command in commands {
        assert!(!client.run(command).is_error(), "{command}");
    }
    ReplicationLink::connect(&source).request_sync()
}
