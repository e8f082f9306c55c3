//! A blocking RESP client that sends bytes unmodified.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use super::Value;

/// Socket timeout. A server that exceeds it is considered hung.
const IO_TIMEOUT: Duration = Duration::from_secs(20);

/// The bytes of one request.
pub fn encode_request(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        bytes.extend_from_slice(format!("${}\r\n", word.len()).as_bytes());
        bytes.extend_from_slice(word);
        bytes.extend_from_slice(b"\r\n");
    }
    bytes
}

pub struct Client {
    input: BufReader<TcpStream>,
}

impl Client {
    pub fn connect(port: u16) -> io::Result<Self> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(IO_TIMEOUT))?;
        socket.set_write_timeout(Some(IO_TIMEOUT))?;
        Ok(Self { input: BufReader::new(socket) })
    }

    pub fn socket(&self) -> &TcpStream {
        self.input.get_ref()
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket().write_all(bytes)
    }

    pub fn read(&mut self) -> io::Result<Value> {
        Value::read(&mut self.input)
    }

    /// Everything that arrives until the server closes the connection.
    pub fn read_to_end(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.input.read_to_end(&mut bytes) {
            // Closing a socket with input still unread resets it.
            Err(error) if error.kind() != io::ErrorKind::ConnectionReset => Err(error),
            _ => Ok(bytes),
        }
    }

    /// Sends a command written as words between spaces, and does not wait for its reply.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        self.write(&encode_request(&line.split(' ').collect::<Vec<_>>())).expect(line);
    }

    /// Runs a command written as words between spaces.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Value {
        self.send(line);
        self.read().expect(line)
    }

    /// Runs a command whose words may hold any bytes.
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<Value> {
        self.write(&encode_request(words))?;
        self.read()
    }

    /// One field of INFO that is a count or a size.
    #[track_caller]
    pub fn get_info_number(&mut self, field: &str) -> usize {
        self.get_info_field(field).parse().expect(field)
    }

    /// One field of INFO.
    #[track_caller]
    pub fn get_info_field(&mut self, field: &str) -> String {
        let info = self.run("INFO everything").to_text();
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap_or_else(|| panic!("INFO has no {field}:\n{info}")).to_owned()
    }
}
