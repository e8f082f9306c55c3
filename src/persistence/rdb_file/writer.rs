//! Turns the entries of a keyspace into a snapshot, in whatever order they come.
//!
//! It is an RDB file or, for an AOF's base, commands. Neither format has a way to interrupt a
//! value, so only one large value at a time is written in slices to the main segment. Meanwhile:
//!
//! ```text
//!   main segment    [ ... | a huge value, in slices ... ] <─┐ appended when that value ends
//!   deferred        [ entries from the write barrier ] <──┬─┘
//!   side segments   [ a large value that a writer awaits ]┘ appended when it ends
//! ```
//!
//! So no writer waits for a value other than its own. All segments share one [`ChunkStore`].

use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;
use std::time::SystemTime;

use super::commands::{ValueCommands, write_select};
use super::value::save_value;
use crate::config::{Config, EvictionPolicy};
use crate::keyspace::{AccessClock, EntryRef, Keyspace, Slot, SnapshotSink, ValueId, compute_slot};
use crate::persistence::aof::encode_batch_header;
use crate::persistence::{ChunkQueue, ChunkStore, LoadLimit, Sink};
use crate::rdb::crc64::{CRC, Checksum};
use crate::rdb::format::opcode;
use crate::rdb::{Encoder, Header, SaveProgress, Slice};
use crate::resp::encode_request;
use crate::text::IntOrBytes;
use crate::values::Stream;
use crate::values::stream::Retention;

const SLICE_BYTES: usize = 16 << 10;

/// A sequence of encoded entries, and the database that is selected at its end.
struct Segment {
    chunks: ChunkQueue,
    /// The bytes that follow `chunks`.
    encoder: Encoder,
    db: Option<usize>,
}

impl Segment {
    fn new(encoder: Encoder) -> Self {
        Self { chunks: ChunkQueue::default(), encoder, db: None }
    }

    #[inline]
    fn cut_full_chunk(&mut self, store: &Rc<ChunkStore>) {
        if self.encoder.bytes.len() >= store.get_chunk_len() {
            let next_buffer = Vec::with_capacity(store.get_chunk_len() + SLICE_BYTES);
            let bytes = std::mem::replace(&mut self.encoder.bytes, next_buffer);
            self.chunks.push(store.create_chunk(bytes));
        }
    }

    /// Moves all of `other` to the end. Only `other` may be in the middle of a value.
    fn append(&mut self, other: &mut Self, store: &Rc<ChunkStore>) {
        if !other.chunks.is_empty() && !self.encoder.bytes.is_empty() {
            self.chunks.push(store.create_chunk(self.encoder.bytes.clone()));
            self.encoder.bytes.clear();
        }
        self.chunks.append(&mut other.chunks);
        self.encoder.bytes.append(&mut other.encoder.bytes);
        self.db = other.db.take().or(self.db);
        self.cut_full_chunk(store);
    }
}

/// A large value that is partly written.
struct OpenValue {
    id: ValueId,
    writer: ValueWriter,
}

pub(crate) struct SnapshotWriter {
    store: Rc<ChunkStore>,
    main: Segment,
    deferred: Segment,
    /// The value that `main` is in the middle of.
    main_value: Option<OpenValue>,
    side_values: Vec<(OpenValue, Segment)>,
    is_compressed: bool,
    /// The cluster slots whose keys were deleted before the snapshot, but are still in memory.
    omitted_slots: BTreeSet<Slot>,
    format: Format,
    checksum: Checksum,
    /// Only counted for commands.
    sent_len: u64,
    pub(crate) keys_written: usize,
    pub(crate) keys_total: usize,
}

enum Format {
    Rdb(KeyMetadataWriter),
    Commands { default_retention: Retention },
}

enum ValueWriter {
    Rdb(SaveProgress),
    Commands(ValueCommands),
}

impl Format {
    /// Writes what precedes the value of `entry`.
    #[inline]
    fn begin_entry(
        &mut self,
        db: usize,
        entry: EntryRef<'_>,
        segment: &mut Segment,
    ) -> ValueWriter {
        match self {
            Self::Rdb(metadata_writer) => {
                metadata_writer.write(db, entry, segment);
                ValueWriter::Rdb(SaveProgress::default())
            }
            Self::Commands { default_retention } => {
                if segment.db.replace(db) != Some(db) {
                    write_select(&mut segment.encoder.bytes, db);
                }
                ValueWriter::Commands(ValueCommands::new(*default_retention))
            }
        }
    }
}

impl ValueWriter {
    /// Writes until `encoder` holds about `limit` bytes, and returns whether the value is finished.
    #[inline]
    fn write(&mut self, entry: EntryRef<'_>, encoder: &mut Encoder, limit: usize) -> bool {
        match self {
            Self::Rdb(progress) => {
                save_value(entry, &mut Slice { encoder, key: Some(entry.key()), limit, progress })
            }
            Self::Commands(commands) => commands.write(entry, &mut encoder.bytes, limit),
        }
    }
}

/// What is needed to write the opcodes before an entry.
struct KeyMetadataWriter {
    /// Each database's key count and volatile key count, until RESIZE_DB has been written.
    sizes: Vec<Option<[usize; 2]>>,
    /// LRU or LFU data is saved only if eviction is enabled. The flag is true for LFU.
    clocks: Option<(AccessClock, bool)>,
}

impl KeyMetadataWriter {
    #[inline]
    fn write(&mut self, db: usize, entry: EntryRef<'_>, segment: &mut Segment) {
        let encoder = &mut segment.encoder;
        if segment.db.replace(db) != Some(db) {
            encoder.write_byte(opcode::SELECT_DB);
            encoder.write_length(db as u64);
            if let Some(sizes) = self.sizes[db].take() {
                encoder.write_byte(opcode::RESIZE_DB);
                for size in sizes {
                    encoder.write_length(size as u64);
                }
            }
        }
        if let Some(expire_ms) = entry.expire_ms() {
            encoder.write_byte(opcode::EXPIRETIME_MS);
            encoder.write_time_ms(expire_ms);
        }
        match &self.clocks {
            Some((access, true)) => {
                encoder.write_raw(&[opcode::FREQUENCY, access.frequency(entry.clock())])
            }
            Some((access, false)) => {
                encoder.write_byte(opcode::IDLE);
                encoder.write_length(access.idle_seconds(entry.clock()).into());
            }
            None => {}
        }
    }
}

impl SnapshotWriter {
    /// A snapshot of `keys` as they are now. `aux_fields` go into the header, and `libraries` are
    /// the sources of the function libraries.
    pub fn new<'a>(
        keys: &Keyspace,
        config: &Config,
        aux_fields: &[(&str, IntOrBytes<'_>)],
        libraries: impl IntoIterator<Item = &'a [u8]>,
    ) -> Self {
        let mut encoder = Encoder::new(config.rdbcompression);
        Header::write(&mut encoder, keys.now_ms() / 1000, aux_fields);
        for source in libraries {
            encoder.write_byte(opcode::FUNCTION);
            encoder.write_string(source);
        }
        let databases = keys.databases().iter();
        let policy = config.maxmemory_policy;
        let metadata_writer = KeyMetadataWriter {
            sizes: databases
                .map(|db| Some([db.key_store().len(), db.key_stats().volatile_count]))
                .collect(),
            clocks: (policy != EvictionPolicy::NoEviction)
                .then(|| (keys.access_clock().clone(), policy.is_lfu())),
        };
        Self::with_format(keys, config, encoder, Format::Rdb(metadata_writer))
    }

    /// Like [`Self::new`], but writes the commands that recreate the data set.
    pub(crate) fn new_for_commands<'a>(
        keys: &Keyspace,
        config: &Config,
        load_limit: LoadLimit,
        libraries: impl IntoIterator<Item = &'a [u8]>,
    ) -> Self {
        let mut encoder = Encoder::default();
        if load_limit.is_stated() {
            encoder.write_raw(load_limit.to_annotation().as_bytes());
        }
        for source in libraries {
            encode_request(&mut encoder.bytes, &[&b"FUNCTION"[..], b"LOAD", source]);
        }
        let default_retention = Stream::new(config).producers.retention();
        Self::with_format(keys, config, encoder, Format::Commands { default_retention })
    }

    /// `encoder` holds what precedes the entries.
    fn with_format(keys: &Keyspace, config: &Config, encoder: Encoder, format: Format) -> Self {
        Self {
            store: Rc::default(),
            main: Segment::new(encoder),
            deferred: Segment::new(Encoder::new(config.rdbcompression)),
            main_value: None,
            side_values: Vec::new(),
            is_compressed: config.rdbcompression,
            omitted_slots: BTreeSet::new(),
            format,
            checksum: CRC.digest(),
            sent_len: 0,
            keys_written: 0,
            keys_total: keys.databases().iter().map(|db| db.key_store().len()).sum(),
        }
    }

    /// Sets the store for a snapshot that is written in the background.
    pub fn with_store(self, store: Rc<ChunkStore>) -> Self {
        Self { store, ..self }
    }

    pub(crate) fn without_slots(self, omitted_slots: BTreeSet<Slot>) -> Self {
        Self { omitted_slots, ..self }
    }

    #[inline]
    fn is_omitted(&self, entry: EntryRef<'_>) -> bool {
        !self.omitted_slots.is_empty() && self.omitted_slots.contains(&compute_slot(entry.key()))
    }

    pub fn store(&self) -> &ChunkStore {
        &self.store
    }

    /// The length of the main segment after its last chunk.
    pub fn pending_len(&self) -> usize {
        self.main.encoder.bytes.len()
    }

    /// Whether [`Self::send_chunk`] has a chunk, in memory or spilled.
    pub fn has_unsent_chunk(&self) -> bool {
        !self.main.chunks.is_empty()
    }

    /// Passes the next chunk to `sink`. Returns false if there is none in memory.
    pub fn send_chunk(&mut self, sink: &mut dyn Sink) -> io::Result<bool> {
        let Some(chunk) = self.main.chunks.pop()? else { return Ok(false) };
        let bytes = chunk.get_bytes();
        match self.format {
            Format::Rdb(_) => self.checksum.update(bytes.as_slice()),
            Format::Commands { .. } => {
                let header = encode_batch_header(bytes.as_slice(), self.sent_len);
                self.sent_len += (header.len() + bytes.as_slice().len()) as u64;
                sink.accept_chunk(self.store.create_chunk(header));
            }
        }
        sink.accept_chunk(chunk);
        Ok(true)
    }

    /// Returns the end of the snapshot. Every chunk must have been sent.
    pub fn into_last_bytes(self) -> Vec<u8> {
        assert!(!self.has_unsent_chunk());
        match self.format {
            Format::Rdb(_) => append_trailer(self.main.encoder, self.checksum),
            Format::Commands { .. } if self.main.encoder.bytes.is_empty() => Vec::new(),
            Format::Commands { .. } => {
                let batch = self.main.encoder.bytes;
                [encode_batch_header(&batch, self.sent_len), batch].concat()
            }
        }
    }

    /// Passes [`Self::into_last_bytes`] to `sink`.
    pub fn finish(self, sink: &mut dyn Sink) {
        let store = Rc::clone(&self.store);
        sink.accept_chunk(store.create_chunk(self.into_last_bytes()));
    }

    fn find_side_value(&self, id: ValueId) -> Option<usize> {
        self.side_values.iter().position(|(value, _)| value.id == id)
    }

    fn save_main_slice(&mut self, db: usize, entry: EntryRef<'_>, id: ValueId) -> bool {
        if self.main_value.is_none()
            && let Some(index) = self.find_side_value(id)
        {
            let (value, mut segment) = self.side_values.swap_remove(index);
            self.main.append(&mut segment, &self.store);
            self.main_value = Some(value);
        }
        let value = self.main_value.get_or_insert_with(|| OpenValue {
            id,
            writer: self.format.begin_entry(db, entry, &mut self.main),
        });
        let is_done = write_slice(value, entry, &mut self.main, &self.store);
        if is_done {
            self.main_value = None;
            self.main.append(&mut self.deferred, &self.store);
        }
        is_done
    }

    fn save_side_slice(&mut self, db: usize, entry: EntryRef<'_>, id: ValueId) -> bool {
        let index = self.find_side_value(id).unwrap_or_else(|| {
            let mut segment = Segment::new(Encoder::new(self.is_compressed));
            let writer = self.format.begin_entry(db, entry, &mut segment);
            self.side_values.push((OpenValue { id, writer }, segment));
            self.side_values.len() - 1
        });
        let (value, segment) = &mut self.side_values[index];
        let is_done = write_slice(value, entry, segment, &self.store);
        if is_done {
            self.deferred.append(segment, &self.store);
            self.side_values.swap_remove(index);
        }
        is_done
    }
}

/// Returns whether `value` is finished.
fn write_slice(
    value: &mut OpenValue,
    entry: EntryRef<'_>,
    segment: &mut Segment,
    store: &Rc<ChunkStore>,
) -> bool {
    let limit = segment.encoder.bytes.len() + SLICE_BYTES;
    let is_done = value.writer.write(entry, &mut segment.encoder, limit);
    segment.cut_full_chunk(store);
    is_done
}

impl SnapshotSink for SnapshotWriter {
    #[inline]
    fn save(&mut self, db: usize, entry: EntryRef<'_>) {
        self.keys_written += 1;
        if self.is_omitted(entry) {
            return;
        }
        let segment = if self.main_value.is_some() { &mut self.deferred } else { &mut self.main };
        self.format.begin_entry(db, entry, segment).write(entry, &mut segment.encoder, usize::MAX);
        segment.cut_full_chunk(&self.store);
    }

    fn save_slice(&mut self, db: usize, entry: EntryRef<'_>, id: ValueId) -> bool {
        let is_done = if self.is_omitted(entry) {
            true
        } else if self.get_main_value().is_none_or(|main_id| main_id == id) {
            self.save_main_slice(db, entry, id)
        } else {
            self.save_side_slice(db, entry, id)
        };
        self.keys_written += usize::from(is_done);
        is_done
    }

    fn get_main_value(&self) -> Option<ValueId> {
        self.main_value.as_ref().map(|value| value.id)
    }

    fn is_full(&self) -> bool {
        self.store.is_full()
    }

    fn memory_usage(&self) -> usize {
        let side_segments = self.side_values.iter().map(|(_, segment)| segment);
        let segments = [&self.main, &self.deferred].into_iter().chain(side_segments);
        segments.map(|segment| segment.encoder.bytes.capacity()).sum()
    }
}

/// Ends a snapshot whose last bytes are in `encoder`, and whose earlier ones are in `checksum`.
fn append_trailer(mut encoder: Encoder, mut checksum: Checksum) -> Vec<u8> {
    encoder.write_byte(opcode::EOF);
    checksum.update(&encoder.bytes);
    encoder.write_raw(&checksum.finalize().to_le_bytes());
    encoder.bytes
}

pub(crate) fn create_empty_snapshot(now: SystemTime) -> Vec<u8> {
    let seconds = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let mut encoder = Encoder::default();
    Header::write(&mut encoder, seconds as i64, &[]);
    append_trailer(encoder, CRC.digest())
}
