//! Checksums of the data that do not depend on how it is stored, built as Redis builds them.
//!
//! Parts whose order matters are chained through SHA-1. Parts whose order does not, such as a
//! set's members, are hashed one by one and combined with XOR.

use sha1::{Digest as _, Sha1};

use crate::commands::prelude::*;
use crate::keyspace::EntryRef;
use crate::text::{DoubleBuffer, encode_hex, format_grisu};
use crate::values::stream::StreamId;
use crate::values::{DynValue, ExtensionValue, Hash, List, ObjectType, Set, Stream, Zset};

#[derive(Clone, Copy, Default)]
struct Digest([u8; 20]);

impl Digest {
    fn xor_digest(&mut self, bytes: &[u8]) {
        for (byte, hashed) in self.0.iter_mut().zip(Sha1::digest(bytes)) {
            *byte ^= hashed;
        }
    }

    fn mix_digest(&mut self, bytes: &[u8]) {
        self.xor_digest(bytes);
        self.0 = Sha1::digest(self.0).into();
    }

    fn mix_element(&mut self, element: IntOrBytes<'_>) {
        self.mix_digest(element.to_bytes(&mut IntBuffer::new()));
    }

    fn from_parts(parts: &[IntOrBytes<'_>]) -> Self {
        let mut digest = Self::default();
        parts.iter().for_each(|&part| digest.mix_element(part));
        digest
    }

    fn mix_value(&mut self, entry: EntryRef<'_>) -> Result<(), Error> {
        const REDIS_OBJ_MODULE: u32 = 5;
        const REDIS_OBJ_STREAM: u32 = 6;
        let type_number = match entry.value_type() {
            ObjectType::Extension => REDIS_OBJ_MODULE,
            ObjectType::Stream => REDIS_OBJ_STREAM,
            value_type => value_type as u32,
        };
        self.mix_digest(&type_number.to_be_bytes());
        match entry.value_type() {
            ObjectType::Extension => {
                let mut elements = Self::default();
                entry.value::<ExtensionValue>()?.digest(i64::MIN, &mut |parts| {
                    elements.xor_digest(&Self::from_parts(parts).0);
                });
                self.xor_digest(&elements.0);
            }
            ObjectType::String => self.mix_element(entry.as_string()?.to_int_or_bytes()),
            ObjectType::List => {
                for element in entry.value::<List>()?.iter() {
                    self.mix_element(element);
                }
            }
            ObjectType::Set => entry
                .value::<Set>()?
                .iter()
                .for_each(|member| self.xor_digest(member.to_bytes(&mut IntBuffer::new()))),
            ObjectType::Zset => {
                for scored in entry.value::<Zset>()?.iter() {
                    let mut digits = DoubleBuffer::new();
                    let score = IntOrBytes::Bytes(format_grisu(scored.score(), &mut digits));
                    self.xor_digest(&Self::from_parts(&[scored.member(), score]).0);
                }
            }
            ObjectType::Hash => {
                for field in entry.value::<Hash>()?.iter() {
                    let mut pair = Self::from_parts(&[field.name, field.value]);
                    if field.expire_ms.is_some() {
                        pair.xor_digest(b"!!hexpire!!");
                    }
                    self.xor_digest(&pair.0);
                }
            }
            ObjectType::Stream => {
                for item in
                    entry.value::<Stream>()?.entries.iter_from(StreamId { ms: 0, sequence: 0 })
                {
                    self.mix_digest(format!("{}.{}", item.id.ms, item.id.sequence).as_bytes());
                    for element in item.fields().flatten() {
                        self.mix_element(element);
                    }
                }
            }
        }
        if entry.expire_ms().is_some() {
            self.xor_digest(b"!!expire!!");
        }
        Ok(())
    }

    fn write_reply(self, reply: &mut Reply) -> Replied {
        reply.add_status(encode_hex(&self.0))
    }
}

pub(crate) fn digest_dataset(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    cx.keys.unwritten_keys_mut().record_read_of_all();
    let mut dataset_digest = Digest::default();
    for (db, database) in
        (0u32..).zip(cx.keys.databases()).filter(|(_, database)| !database.key_store().is_empty())
    {
        dataset_digest.mix_digest(&db.to_be_bytes());
        for entry in database.key_store().iter() {
            let mut digest = Digest::default();
            digest.mix_digest(entry.key());
            entry.read_scoped(|entry| digest.mix_value(entry))?;
            dataset_digest.xor_digest(&digest.0);
        }
    }
    Ok(dataset_digest.write_reply(cx.reply))
}

pub(crate) fn digest_values(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    cx.reply.add_array_len(args.len() - 2);
    for key in &args[2..] {
        let mut digest = Digest::default();
        cx.keys.record_key_read(key);
        if let Some(entry) = cx.keys.key_store().get(key) {
            entry.read_scoped(|entry| digest.mix_value(entry))?;
        }
        digest.write_reply(cx.reply);
    }
    Ok(Replied)
}
