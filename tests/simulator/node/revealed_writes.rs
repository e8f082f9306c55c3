//! Durability of reads: a write that a client has read must survive a crash, like one that its own
//! client saw acknowledged. This tracks the commands whose first argument is their only key.

use std::collections::BTreeMap;

use crate::request::Request;
use crate::value::Value;

const WRITE_COMMANDS: &[&str] =
    &["set", "incr", "append", "lpush", "rpush", "hset", "sadd", "zadd", "xadd", "expire"];

#[rustfmt::skip]
const READ_COMMANDS: &[&str] = &[
    "get", "strlen", "getrange", "type", "exists", "ttl", "pttl", "dump", "llen", "lrange", "lindex",
    "hget", "hgetall", "hlen", "smembers", "sismember", "scard", "zrange", "zscore", "zcard", "xlen",
    "xrange",
];

const KEYLESS_READ_COMMANDS: &[&str] = &["dbsize", "keys", "scan", "randomkey"];

/// By database and key, the durability index of a primary's last write.
#[derive(Default)]
pub struct KeyWrites(BTreeMap<(usize, String), usize>);

impl KeyWrites {
    /// Records `request` if it made the write at `write_index`. If it is a read, returns the index
    /// of the last write that `reply` reveals.
    pub fn record_reply(
        &mut self,
        db: usize,
        request: &Request,
        reply: &Value,
        write_index: Option<usize>,
    ) -> Option<usize> {
        let is_one_of = |names: &[&str]| names.iter().any(|name| request.has_name(name));
        if reply.is_error() || reply.head.starts_with(b"+QUEUED") {
            return None;
        }
        if is_one_of(KEYLESS_READ_COMMANDS) {
            return self.0.values().copied().max();
        }
        let key = (db, request.words.get(1)?.clone());
        if let Some(index) = write_index.filter(|_| is_one_of(WRITE_COMMANDS)) {
            self.0.insert(key, index);
            return None;
        }
        self.0.get(&key).copied().filter(|_| is_one_of(READ_COMMANDS))
    }
}
