//! What DUMP returns and RESTORE takes: a body in the snapshot's format, a version and a checksum.

use super::payload_writer::{PAYLOAD_BYTES_PER_COST_UNIT, PayloadChunks, STEP_LEN, append_trailer};
use super::value::ValueLoader;
use crate::config::Config;
use crate::keyspace::{Entry, EntryRef};
use crate::os::budget::Budget;
use crate::rdb::crc64::CRC;
use crate::rdb::format::opcode;
use crate::rdb::{Decoder, Dialect, Encoder, Input};
use crate::values::{LoadContext, ValueTypeRegistry};

/// A payload whose version is known and whose checksum is right.
pub struct Payload<'a> {
    pub body: Decoder<'a>,
    dialect: Dialect,
}

impl<'a> Payload<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        Budget::run_to_end(async |budget| Self::parse_in_steps(bytes, budget).await)
    }

    pub(crate) async fn parse_in_steps(bytes: &'a [u8], budget: &Budget) -> Option<Self> {
        let (checked, checksum) = bytes.split_last_chunk()?;
        let (body, version) = checked.split_last_chunk()?;
        let dialect = Dialect::from_version(u16::from_le_bytes(*version))?;
        budget.expect_cost(bytes.len() / PAYLOAD_BYTES_PER_COST_UNIT).await;
        // Zero stands for a checksum that the writer left out.
        if let expected @ 1.. = u64::from_le_bytes(*checksum) {
            let mut actual = CRC.digest();
            for chunk in checked.chunks(STEP_LEN) {
                actual.update(chunk);
                budget.checkpoint(chunk.len() / PAYLOAD_BYTES_PER_COST_UNIT / 2).await;
            }
            if actual.finalize() != expected {
                return None;
            }
        }
        Some(Self { body: Decoder::new(Input::new(body, body.len() as u64)), dialect })
    }

    /// The payload of an entry's value.
    pub fn serialize_entry(entry: EntryRef<'_>, config: &Config) -> Vec<u8> {
        Self::serialize_value(entry, config.rdbcompression)
    }

    /// [`Self::serialize_entry`], with strings compressed if `compress` is true.
    pub(crate) fn serialize_value(entry: EntryRef<'_>, compress: bool) -> Vec<u8> {
        let payload = Budget::run_to_end(async |budget| {
            PayloadChunks::serialize(entry, compress, budget).await
        });
        let mut bytes = Vec::with_capacity(payload.count_bytes());
        payload.into_chunks().for_each(|chunk| bytes.extend_from_slice(&chunk));
        bytes
    }

    /// The payload of FUNCTION DUMP.
    pub(crate) fn serialize_libraries(
        sources: impl Iterator<Item = &'a [u8]>,
        compress: bool,
    ) -> Vec<u8> {
        let mut encoder = Encoder::new(compress);
        for source in sources {
            encoder.write_byte(opcode::FUNCTION);
            encoder.write_string(source);
        }
        append_trailer(&mut encoder.bytes, CRC.digest());
        encoder.bytes
    }

    /// The source of each function library, unless the payload holds anything else.
    pub(crate) fn into_libraries(mut self) -> Option<Vec<Vec<u8>>> {
        let mut sources = Vec::new();
        while self.body.input.remaining() > 0 {
            self.body.input.read_byte().ok().filter(|&byte| byte == opcode::FUNCTION)?;
            sources.push(self.body.read_string().ok()?.to_vec());
        }
        Some(sources)
    }

    /// An entry for the value, unless that is corrupt, empty or of a type that we cannot hold.
    pub async fn into_entry(
        mut self,
        key: &[u8],
        expire_ms: Option<i64>,
        value_types: &ValueTypeRegistry,
        context: &impl LoadContext,
    ) -> Option<Entry> {
        let kind = self.body.input.read_byte().ok()?;
        let loader = ValueLoader { key, expire_ms, dialect: self.dialect, value_types };
        loader.read_in_steps(kind, &mut self.body, context).await.ok()?
    }
}
