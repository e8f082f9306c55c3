//! One key's value: the commands that write it, and the exact reply that reading it must produce.

use std::io::{Error, Result};

use kuai::resp::encode_request;

use crate::client::Client;

pub enum Record {
    String(Vec<u8>),
    /// Alternating fields and values. Small enough for a listpack, which preserves their order.
    Hash(Vec<Vec<u8>>),
    List(Vec<Vec<u8>>),
    Stream(Vec<StreamEntry>),
}

pub struct StreamEntry {
    pub id: String,
    /// Alternating fields and values.
    pub elements: Vec<Vec<u8>>,
}

pub fn format_key(key_number: usize) -> String {
    format!("key:{key_number:010}")
}

impl Record {
    /// Queues the commands that store the record under `key`. Returns their number.
    pub fn queue_write(&self, client: &mut Client, key: &str) -> usize {
        let mut queue_elements = |prefix: &[&str], elements: &[Vec<u8>]| {
            let mut args: Vec<_> = prefix.iter().map(|arg| arg.as_bytes()).collect();
            args.extend(elements.iter().map(Vec::as_slice));
            client.queue_args(&args);
        };
        match self {
            Self::String(value) => queue_elements(&["SET", key], std::slice::from_ref(value)),
            Self::Hash(elements) => queue_elements(&["HSET", key], elements),
            Self::List(elements) => queue_elements(&["RPUSH", key], elements),
            Self::Stream(entries) => {
                for entry in entries {
                    queue_elements(&["XADD", key, &entry.id], &entry.elements);
                }
                return entries.len();
            }
        }
        1
    }

    /// Returns the command that reads the whole record from `key`.
    pub fn format_read_command(&self, key: &str) -> String {
        match self {
            Self::String(_) => format!("GET {key}"),
            Self::Hash(_) => format!("HGETALL {key}"),
            Self::List(_) => format!("LRANGE {key} 0 -1"),
            Self::Stream(_) => format!("XRANGE {key} - +"),
        }
    }

    /// Reads the reply to the read command. Returns false if the key does not exist, and an error
    /// if the reply differs from the record in any byte.
    pub fn read_and_compare(&self, client: &mut Client, key: &str) -> Result<bool> {
        let reply = client.read_raw_reply()?;
        if reply == b"$-1\r\n" || reply == b"*0\r\n" {
            return Ok(false);
        }
        if reply != self.encode_expected_reply() {
            let prefix = reply[..reply.len().min(40)].escape_ascii();
            return Err(Error::other(format!("{key} differs from the value written: {prefix}")));
        }
        Ok(true)
    }

    fn encode_expected_reply(&self) -> Vec<u8> {
        let mut reply = Vec::new();
        match self {
            Self::String(value) => append_bulk(&mut reply, value),
            // An array of bulk strings has the same encoding as a request.
            Self::Hash(elements) | Self::List(elements) => encode_request(&mut reply, elements),
            Self::Stream(entries) => {
                reply.extend_from_slice(format!("*{}\r\n", entries.len()).as_bytes());
                for entry in entries {
                    reply.extend_from_slice(b"*2\r\n");
                    append_bulk(&mut reply, entry.id.as_bytes());
                    encode_request(&mut reply, &entry.elements);
                }
            }
        }
        reply
    }
}

fn append_bulk(reply: &mut Vec<u8>, value: &[u8]) {
    reply.extend_from_slice(format!("${}\r\n", value.len()).as_bytes());
    reply.extend_from_slice(value);
    reply.extend_from_slice(b"\r\n");
}
