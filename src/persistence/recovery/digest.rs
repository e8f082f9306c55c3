//! A digest of a data set, by which start-up finds out whether two files hold the same data.
//!
//! It is the sum of one hash per element, so neither encodings nor iteration order affect it. Unlike
//! DEBUG DIGEST, it includes expiry times, consumer groups and function libraries. It leaves out
//! what replaying an AOF does not reproduce: expired keys and fields, and consumers' idle times.

use xxhash_rust::xxh3::xxh3_128;

use crate::keyspace::{EntryRef, Keyspace};
use crate::text::{IntBuffer, IntOrBytes};

#[derive(Default)]
struct Digest {
    sum: u128,
    /// The hash of the current key's database, name, type and expiry time.
    key_hash: u128,
    buffer: Vec<u8>,
}

/// `libraries` are the sources of the function libraries.
pub fn compute_digest<'a>(keys: &Keyspace, libraries: impl IntoIterator<Item = &'a [u8]>) -> u128 {
    let mut digest = Digest::default();
    for source in libraries {
        digest.add_element(&[IntOrBytes::Bytes(source)]);
    }
    for (db, database) in keys.databases().iter().enumerate() {
        for entry in database.key_store().iter() {
            if entry.expire_ms().is_none_or(|expire_ms| expire_ms >= keys.now_ms()) {
                entry.read_scoped(|entry| digest.add_key(db, entry, keys.now_ms()));
            }
        }
    }
    digest.sum
}

impl Digest {
    fn hash_parts(&mut self, seed: u128, parts: &[IntOrBytes<'_>]) -> u128 {
        self.buffer.clear();
        self.buffer.extend_from_slice(&seed.to_le_bytes());
        for part in parts {
            let part_hash = xxh3_128(part.to_bytes(&mut IntBuffer::new()));
            self.buffer.extend_from_slice(&part_hash.to_le_bytes());
        }
        xxh3_128(&self.buffer)
    }

    fn add_element(&mut self, parts: &[IntOrBytes<'_>]) {
        self.sum = self.sum.wrapping_add(self.hash_parts(self.key_hash, parts));
    }

    fn add_key(&mut self, db: usize, entry: EntryRef<'_>, now_ms: i64) {
        let key_parts = [
            IntOrBytes::Int(db as i64),
            IntOrBytes::Bytes(entry.key()),
            IntOrBytes::Bytes(entry.type_name().as_bytes()),
            IntOrBytes::Int(entry.expire_ms().unwrap_or(-1)),
        ];
        self.key_hash = self.hash_parts(0, &key_parts);
        if let Some(value) = entry.as_dyn_value() {
            value.digest(now_ms, &mut |parts| self.add_element(parts));
        } else if let Ok(string) = entry.as_string() {
            self.add_element(&[string.to_int_or_bytes()]);
        }
    }
}
