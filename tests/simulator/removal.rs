//! What a server removes by itself, as its keyspace notifications report it.

use crate::command_generator::{BOUNDARY_VALUES, COMMON_VALUES};
use crate::history::Operation;
use crate::request::encode_words;
use crate::value::Value;

pub const SUBSCRIBE_COMMAND: [&str; 3] =
    ["PSUBSCRIBE", "__keyevent@*:evicted", "__keyevent@*:*expired"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Eviction,
    KeyExpiry,
    FieldExpiry,
}

pub struct Removal {
    db: String,
    pub key: Vec<u8>,
    pub cause: Cause,
}

/// A read of every field that the workload can give an expire time. It removes the expired ones.
pub fn encode_field_lookup(key: &[u8]) -> Vec<u8> {
    let mut words = vec![b"HMGET", key];
    words.extend(COMMON_VALUES.iter().chain(BOUNDARY_VALUES).map(|name| name.as_bytes()));
    encode_words(&words)
}

impl Removal {
    pub fn from_message(message: &Value) -> Self {
        let channel = message.items[2].to_text();
        let (db, event) = channel.trim_prefix("__keyevent@").split_once("__:").unwrap();
        let cause = match event {
            "evicted" => Cause::Eviction,
            "expired" => Cause::KeyExpiry,
            _ => Cause::FieldExpiry,
        };
        Self { db: db.into(), key: message.items[3].as_bytes().to_vec(), cause }
    }

    pub fn to_operation(&self) -> Operation {
        Operation::Internal(self.encode_requests())
    }

    /// A lookup removes only what has expired, so a premature expiry shows as a difference.
    pub fn encode_requests(&self) -> Vec<Vec<u8>> {
        let request = match self.cause {
            Cause::Eviction => encode_words(&[b"DEL", &self.key[..]]),
            Cause::KeyExpiry => encode_words(&[b"EXISTS", &self.key[..]]),
            Cause::FieldExpiry => encode_field_lookup(&self.key),
        };
        vec![encode_words(&["SELECT", &self.db]), request]
    }
}
