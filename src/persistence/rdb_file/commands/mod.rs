//! Writes values as the commands that recreate them, a slice at a time. That is the AOF's base with
//! `aof-use-rdb-preamble no`, and the one format that both Redis and Valkey load.

mod stream;

use std::fmt::NumBuffer;

use super::payload::Payload;
use crate::keyspace::EntryRef;
use crate::resp::{encode, encode_request};
use crate::text::{DoubleBuffer, IntBuffer, IntOrBytes, format_double};
use crate::values::stream::Retention;
use crate::values::zset::{Direction, PrefetchMode};
use crate::values::{DynValue, End, Hash, List, ObjectType, Set, Zset};

/// A variadic command ends at either limit, so that loading it takes little memory.
const MAX_BATCH_ARGUMENTS: usize = 128;
const MAX_BATCH_BYTES: usize = 64 << 10;

/// The progress of writing one value. The value must not change between slices.
pub(crate) struct ValueCommands {
    /// Bytes or elements written, or a scan cursor.
    cursor: u64,
    stream: stream::StreamCommands,
}

impl ValueCommands {
    /// A stream whose idempotency settings are `default_retention` needs no XCFGSET.
    pub fn new(default_retention: Retention) -> Self {
        Self { cursor: 0, stream: stream::StreamCommands::new(default_retention) }
    }

    /// Writes until `output` holds about `limit` bytes, and returns whether the value is finished.
    pub fn write(&mut self, entry: EntryRef<'_>, output: &mut Vec<u8>, limit: usize) -> bool {
        const TYPE_MISMATCH: &str = "the value matches the entry's type tag";
        let slice = &mut Slice { output, key: entry.key(), limit };
        let is_done = match entry.value_type() {
            ObjectType::String => {
                self.write_string(entry.as_string().expect(TYPE_MISMATCH).to_int_or_bytes(), slice)
            }
            ObjectType::List => self.write_list(entry.value().expect(TYPE_MISMATCH), slice),
            ObjectType::Set => self.write_set(entry.value().expect(TYPE_MISMATCH), slice),
            ObjectType::Zset => self.write_zset(entry.value().expect(TYPE_MISMATCH), slice),
            ObjectType::Hash => self.write_hash(entry.value().expect(TYPE_MISMATCH), slice),
            ObjectType::Extension => self.write_extension(entry, slice),
            ObjectType::Stream => self.stream.write(entry.value().expect(TYPE_MISMATCH), slice),
        };
        if is_done && let Some(deadline_ms) = entry.expire_ms() {
            slice.write_command("PEXPIREAT", &[IntOrBytes::Int(deadline_ms)]);
        }
        is_done
    }

    /// A long string takes several SETRANGEs, since a chunk must end with a whole command for its
    /// checksum line to be an annotation.
    fn write_string(&mut self, string: IntOrBytes<'_>, slice: &mut Slice<'_>) -> bool {
        let mut digits = IntBuffer::new();
        let bytes = string.to_bytes(&mut digits);
        let capacity = slice.limit.saturating_sub(slice.output.len()).max(MAX_BATCH_BYTES);
        let start = self.cursor as usize;
        if start == 0 && bytes.len() <= capacity {
            slice.write_command("SET", &[IntOrBytes::Bytes(bytes)]);
            return true;
        }
        let mut write_range = |start: usize, end: usize| {
            let arguments = [IntOrBytes::Int(start as i64), IntOrBytes::Bytes(&bytes[start..end])];
            slice.write_command("SETRANGE", &arguments);
        };
        if start == 0 {
            // The last byte comes first, so that loading allocates the exact size once.
            write_range(bytes.len() - 1, bytes.len());
        }
        let end = bytes.len().min(start.saturating_add(capacity));
        write_range(start, end);
        self.cursor = end as u64;
        end == bytes.len()
    }

    fn write_list(&mut self, list: &List, slice: &mut Slice<'_>) -> bool {
        let elements = list.iter_from(End::Head, self.cursor as usize);
        self.write_sequence("RPUSH", elements, slice, |element, batch, slice| {
            batch.add(&[element], slice)
        });
        self.cursor as usize == list.len()
    }

    fn write_set(&mut self, set: &Set, slice: &mut Slice<'_>) -> bool {
        self.write_scan("SADD", slice, |cursor, batch, slice| {
            set.scan(cursor, |member| batch.add(&[member], slice))
        })
    }

    fn write_zset(&mut self, zset: &Zset, slice: &mut Slice<'_>) -> bool {
        let ranks = self.cursor as usize..zset.len();
        let members = zset.iter_range(ranks, Direction::Ascending, PrefetchMode::Members);
        self.write_sequence("ZADD", members, slice, |scored, batch, slice| {
            let mut digits = DoubleBuffer::new();
            let score = IntOrBytes::Bytes(format_double(scored.score(), &mut digits));
            batch.add(&[score, scored.member()], slice);
        });
        self.cursor as usize == zset.len()
    }

    fn write_hash(&mut self, hash: &Hash, slice: &mut Slice<'_>) -> bool {
        self.write_scan("HSET", slice, |cursor, batch, slice| {
            hash.scan(cursor, |field| {
                batch.add(&[field.name, field.value], slice);
                if let Some(deadline_ms) = field.expire_ms {
                    batch.flush(slice);
                    let arguments = [
                        IntOrBytes::Int(deadline_ms),
                        IntOrBytes::Bytes(b"FIELDS"),
                        IntOrBytes::Int(1),
                        field.name,
                    ];
                    slice.write_command("HPEXPIREAT", &arguments);
                }
            })
        })
    }

    fn write_extension(&mut self, entry: EntryRef<'_>, slice: &mut Slice<'_>) -> bool {
        let value = entry.as_extension().expect("the entry's type is `Extension`");
        while let Some(cursor) = value.rewrite_aof(self.cursor, &mut |command, arguments| {
            slice.write_command(command, arguments)
        }) {
            self.cursor = cursor;
            if cursor == 0 || slice.is_full() {
                return cursor == 0;
            }
        }
        let payload = Payload::serialize_value(entry, false);
        slice.write_command("RESTORE", &[IntOrBytes::Int(0), IntOrBytes::Bytes(&payload)]);
        true
    }

    /// Writes `items` until the slice is full, and counts them in the cursor.
    fn write_sequence<T>(
        &mut self,
        command: &'static str,
        items: impl Iterator<Item = T>,
        slice: &mut Slice<'_>,
        add_item: impl Fn(T, &mut Batch, &mut Slice<'_>),
    ) {
        let mut batch = Batch::new(command);
        for item in items {
            add_item(item, &mut batch, slice);
            self.cursor += 1;
            if slice.is_full() {
                break;
            }
        }
        batch.flush(slice);
    }

    /// `scan_bucket` takes a cursor and returns the next one.
    fn write_scan(
        &mut self,
        command: &'static str,
        slice: &mut Slice<'_>,
        mut scan_bucket: impl FnMut(u64, &mut Batch, &mut Slice<'_>) -> u64,
    ) -> bool {
        let mut batch = Batch::new(command);
        loop {
            self.cursor = scan_bucket(self.cursor, &mut batch, slice);
            if self.cursor == 0 || slice.is_full() {
                batch.flush(slice);
                return self.cursor == 0;
            }
        }
    }
}

pub(crate) fn write_select(output: &mut Vec<u8>, db: usize) {
    encode_request(output, &["SELECT", db.format_into(&mut NumBuffer::new())]);
}

/// Where the commands for one key go, and the size of `output` at which to pause.
struct Slice<'a> {
    output: &'a mut Vec<u8>,
    key: &'a [u8],
    limit: usize,
}

impl Slice<'_> {
    fn is_full(&self) -> bool {
        self.output.len() >= self.limit
    }

    /// Writes `command`, which may include a subcommand, and the key. `argument_count` more
    /// arguments must follow.
    fn begin_command(&mut self, command: &str, argument_count: usize) {
        write_header(self.output, b'*', command.split(' ').count() + 1 + argument_count);
        for word in command.split(' ') {
            write_argument(self.output, IntOrBytes::Bytes(word.as_bytes()));
        }
        write_argument(self.output, IntOrBytes::Bytes(self.key));
    }

    fn write_command(&mut self, command: &str, arguments: &[IntOrBytes<'_>]) {
        self.begin_command(command, arguments.len());
        arguments.iter().for_each(|&argument| write_argument(self.output, argument));
    }
}

/// The encoded arguments of a variadic command, held until their count is known.
struct Batch {
    command: &'static str,
    arguments: Vec<u8>,
    argument_count: usize,
}

impl Batch {
    fn new(command: &'static str) -> Self {
        Self { command, arguments: Vec::new(), argument_count: 0 }
    }

    fn add(&mut self, arguments: &[IntOrBytes<'_>], slice: &mut Slice<'_>) {
        arguments.iter().for_each(|&argument| write_argument(&mut self.arguments, argument));
        self.argument_count += arguments.len();
        if self.argument_count >= MAX_BATCH_ARGUMENTS || self.arguments.len() >= MAX_BATCH_BYTES {
            self.flush(slice);
        }
    }

    fn flush(&mut self, slice: &mut Slice<'_>) {
        if self.argument_count > 0 {
            slice.begin_command(self.command, std::mem::take(&mut self.argument_count));
            slice.output.append(&mut self.arguments);
        }
    }
}

fn write_header(output: &mut Vec<u8>, marker: u8, length: usize) {
    encode::write_header(output, marker, length as i64);
}

fn write_argument(output: &mut Vec<u8>, argument: IntOrBytes<'_>) {
    encode::write_bulk(output, argument.to_bytes(&mut IntBuffer::new()));
}
