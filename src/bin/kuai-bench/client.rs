//! A blocking client, for setup commands and queries.

use std::io::{BufReader, Error, Read, Result, Write};
use std::net::{Ipv4Addr, TcpStream};

use kuai::resp::{ReplyKind, ReplyScanner, ReplyValue, encode_request, read_reply_bytes};

use crate::os::{self, TIMEOUT};

pub enum Value {
    Null,
    /// A status, an integer or a bulk string.
    String(String),
    Array(Vec<Value>),
}

pub struct Client {
    stream: BufReader<TcpStream>,
    queued: Vec<u8>,
}

/// Every connection is opened here, so all benchmark traffic stays on loopback.
pub fn connect_loopback(port: u16) -> Result<TcpStream> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    Ok(stream)
}

impl Client {
    pub fn connect(port: u16) -> Result<Self> {
        Ok(Self { stream: BufReader::new(connect_loopback(port)?), queued: Vec::new() })
    }

    /// Returns the socket. Every reply must have been read.
    pub fn into_stream(self) -> TcpStream {
        self.stream.into_inner()
    }

    /// Buffers `command`, whose arguments are separated by spaces. `read_reply` sends the buffer.
    pub fn queue_command(&mut self, command: &str) -> Result<()> {
        write!(self.queued, "*{}\r\n", command.split(' ').count())?;
        command.split(' ').try_for_each(|arg| write!(self.queued, "${}\r\n{arg}\r\n", arg.len()))
    }

    /// Buffers a command whose arguments may contain any bytes.
    pub fn queue_args(&mut self, args: &[&[u8]]) {
        encode_request(&mut self.queued, args);
    }

    /// Sends the queued commands and reads `reply_count` replies. An error reply is `Err`.
    pub fn discard_replies(&mut self, reply_count: usize) -> Result<()> {
        (0..reply_count).try_for_each(|_| self.read_reply().map(drop))
    }

    /// Sends the queued commands and reads the next reply. An error reply is returned as `Err`.
    pub fn read_reply(&mut self) -> Result<Value> {
        Value::from_reply(&ReplyValue::parse(&mut &self.read_raw_reply()?[..])?)
    }

    /// The same, without parsing the reply.
    pub fn read_raw_reply(&mut self) -> Result<Vec<u8>> {
        os::check_interrupt()?;
        self.stream.get_mut().write_all(&self.queued)?;
        self.queued.clear();
        read_reply_bytes(&mut self.stream, u64::MAX)
    }

    /// Sends an encoded request and reads its reply at the least cost. An error reply is `Err`.
    pub fn call_and_discard(&mut self, request: &[u8]) -> Result<()> {
        let mut input = vec![0; 256 << 10];
        let mut scanner = ReplyScanner::new(1);
        self.stream.get_mut().write_all(request)?;
        while !scanner.is_complete() {
            match self.stream.read(&mut input)? {
                0 => return Err(Error::other("the connection was closed")),
                len => scanner.scan(&input[..len])?,
            };
        }
        scanner.first_error().map_or(Ok(()), |error| Err(Error::other(error)))
    }

    pub fn call(&mut self, command: &str) -> Result<Value> {
        self.queue_command(command)?;
        self.read_reply()
    }

    pub fn call_for_integer(&mut self, command: &str) -> Result<u64> {
        self.call(command)?.to_text().parse().map_err(Error::other)
    }

    /// Returns `field` of the INFO section `section`, if the server reports it.
    pub fn get_info_field(&mut self, section: &str, field: &str) -> Result<Option<String>> {
        let reply = self.call(&format!("INFO {section}"))?;
        let mut fields = reply.to_text().lines().filter_map(|line| line.split_once(':'));
        Ok(fields.find(|(name, _)| *name == field).map(|(_, value)| value.into()))
    }

    pub fn get_info_number(&mut self, section: &str, field: &str) -> Result<Option<f64>> {
        Ok(self.get_info_field(section, field)?.and_then(|value| value.parse().ok()))
    }
}

impl Value {
    fn from_reply(reply: &ReplyValue<'_>) -> Result<Self> {
        let text = String::from_utf8_lossy(reply.token.bytes);
        match reply.token.kind {
            ReplyKind::Status | ReplyKind::Integer | ReplyKind::Bulk => {
                Ok(Self::String(text.into()))
            }
            ReplyKind::NullBulk | ReplyKind::NullArray => Ok(Self::Null),
            ReplyKind::Array => {
                reply.items.iter().map(Self::from_reply).collect::<Result<_>>().map(Self::Array)
            }
            _ => Err(Error::other(text)),
        }
    }

    pub fn to_text(&self) -> &str {
        if let Self::String(text) = self { text } else { "" }
    }

    pub fn as_array(&self) -> &[Value] {
        if let Self::Array(items) = self { items } else { &[] }
    }
}
