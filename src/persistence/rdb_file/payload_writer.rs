//! Serializes a value for DUMP and MIGRATE, in steps, into chunks that are never reallocated.

use super::value::save_value;
use crate::keyspace::EntryRef;
use crate::os::budget::{Budget, Temporary};
use crate::rdb::crc64::{CRC, Checksum};
use crate::rdb::format::{VERSION, kind};
use crate::rdb::{Encoder, SaveProgress, Slice};
use crate::text::IntOrBytes;

/// The bytes that are encoded or decoded, and checksummed, for one unit of cost.
pub(super) const PAYLOAD_BYTES_PER_COST_UNIT: usize = 32;

/// The bytes that are written between two checkpoints.
pub(super) const STEP_LEN: usize = 8 << 10;

const MIN_CHUNK_LEN: usize = 64 << 10;
const CHUNK_CAPACITY: usize = MIN_CHUNK_LEN + 2 * STEP_LEN;

/// A string is taken to be incompressible if this many parts at its start are.
const TRIAL_PART_COUNT: usize = 4;

/// The consecutive parts of a payload.
pub(crate) struct PayloadChunks {
    full_chunks: Vec<Vec<u8>>,
    /// Its buffer is the last chunk.
    encoder: Encoder,
}

impl PayloadChunks {
    /// Serializes the value of `entry`, with strings compressed if `compress` is true.
    pub(crate) async fn serialize(entry: EntryRef<'_>, compress: bool, budget: &Budget) -> Self {
        let mut writer = PayloadWriter::new(compress, budget);
        match entry.as_string().map(|text| text.to_int_or_bytes()) {
            Ok(IntOrBytes::Bytes(string)) if string.len() > MIN_CHUNK_LEN => {
                budget.expect_cost(string.len() / PAYLOAD_BYTES_PER_COST_UNIT).await;
                if !compress || !writer.try_write_compressed(string).await {
                    writer = PayloadWriter::new(false, budget);
                    writer.write_value(entry, STEP_LEN).await;
                }
            }
            Ok(string) => {
                // LZF adds a byte to every 32 that do not compress.
                writer.chunks.encoder.bytes.reserve_exact(string.text_len() * 33 / 32 + 32);
                writer.write_value(entry, 2 * MIN_CHUNK_LEN).await;
            }
            Err(_) => {
                budget.expect_cost(entry.value_len()).await;
                writer.chunks.encoder.bytes.reserve_exact(512);
                writer.write_value(entry, STEP_LEN).await;
            }
        }
        writer.finish().await
    }

    pub(crate) fn count_bytes(&self) -> usize {
        self.full_chunks.iter().map(Vec::len).sum::<usize>() + self.encoder.bytes.len()
    }

    pub(crate) fn into_chunks(self) -> impl Iterator<Item = Vec<u8>> {
        self.full_chunks.into_iter().chain([self.encoder.bytes])
    }

    fn seal_chunk_if_full(&mut self) {
        if self.encoder.bytes.len() + STEP_LEN >= CHUNK_CAPACITY {
            let next_chunk = Vec::with_capacity(CHUNK_CAPACITY);
            self.full_chunks.push(std::mem::replace(&mut self.encoder.bytes, next_chunk));
        }
    }

    fn free_incrementally(&mut self, block_count: &mut usize) -> bool {
        while *block_count > 0
            && let Some(chunk) = self.full_chunks.pop()
        {
            *block_count = block_count.saturating_sub(chunk.len().div_ceil(4096));
        }
        self.full_chunks.is_empty()
    }
}

struct PayloadWriter<'a> {
    chunks: Temporary<'a, PayloadChunks>,
    budget: &'a Budget,
}

impl<'a> PayloadWriter<'a> {
    fn new(compress: bool, budget: &'a Budget) -> Self {
        let chunks = PayloadChunks { full_chunks: Vec::new(), encoder: Encoder::new(compress) };
        Self { chunks: budget.wrap_temporary(chunks, PayloadChunks::free_incrementally), budget }
    }

    /// Writes about `step_len` bytes between checkpoints. A longer string is not compressed.
    async fn write_value(&mut self, entry: EntryRef<'_>, step_len: usize) {
        let progress = &mut SaveProgress::default();
        loop {
            let encoder = &mut self.chunks.encoder;
            let limit = encoder.bytes.len() + step_len;
            if save_value(entry, &mut Slice { encoder, key: None, limit, progress }) {
                return;
            }
            self.chunks.seal_chunk_if_full();
            self.budget.checkpoint(step_len / PAYLOAD_BYTES_PER_COST_UNIT).await;
        }
    }

    /// Writes a string value with LZF, and returns whether that made it shorter. Parts that are
    /// compressed separately form one valid LZF stream.
    async fn try_write_compressed(&mut self, string: &[u8]) -> bool {
        for (index, part) in string.chunks(MIN_CHUNK_LEN).enumerate() {
            if index == TRIAL_PART_COUNT && self.chunks.count_bytes() >= index * MIN_CHUNK_LEN {
                return false;
            }
            self.chunks.encoder.append_compressed(part);
            self.chunks.seal_chunk_if_full();
            self.budget.checkpoint(part.len() / PAYLOAD_BYTES_PER_COST_UNIT).await;
        }
        let mut header = Encoder::default();
        header.write_byte(kind::STRING);
        let is_shorter = header.try_write_lzf_header(self.chunks.count_bytes(), string.len());
        self.chunks.full_chunks.insert(0, header.bytes);
        is_shorter
    }

    /// Appends the RDB version and the checksum.
    async fn finish(mut self) -> PayloadChunks {
        let mut checksum = CRC.digest();
        for chunk in self.chunks.full_chunks.iter() {
            checksum.update(chunk);
            self.budget.checkpoint(chunk.len() / PAYLOAD_BYTES_PER_COST_UNIT / 2).await;
        }
        append_trailer(&mut self.chunks.encoder.bytes, checksum);
        self.chunks.into_inner()
    }
}

/// Appends the RDB version and the checksum to `bytes`. `checksum` covers what precedes `bytes`.
pub(super) fn append_trailer(bytes: &mut Vec<u8>, mut checksum: Checksum) {
    // Growing by the usual doubling would copy a large element for the sake of ten bytes.
    bytes.reserve_exact(size_of_val(&VERSION) + size_of::<u64>());
    bytes.extend_from_slice(&VERSION.to_le_bytes());
    checksum.update(bytes);
    bytes.extend_from_slice(&checksum.finalize().to_le_bytes());
}
