//! MEMORY BIGKEYS.

use std::cmp::Reverse;

use super::MapWriter;
use crate::commands::prelude::*;

const DEFAULT_COUNT: usize = 10;

/// The elements sampled for a size, unless MEMORY USAGE is given SAMPLES.
pub(super) const DEFAULT_SAMPLES: usize = 5;

pub(super) fn list_big_keys(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut count = DEFAULT_COUNT;
    let mut cursor = ArgCursor::new(&args[2..]);
    while !cursor.is_empty() {
        let value = cursor.take_option("count").ok_or(Error::SYNTAX)?;
        count = match value.parse_integer()? {
            ..=0 => return Err(Error::new("ERR COUNT must be greater than 0")),
            positive => positive as usize,
        };
    }
    cx.keys.start_big_key_refill();
    let big_keys = cx.keys.find_big_keys(|db, key| cx.may_read_key(args, db, key));
    let mut rows = Vec::new();
    for &(db, entry) in &big_keys.entries {
        // As in MEMORY USAGE, a key also takes a pointer in its bucket.
        rows.push((
            cx.get_visible_memory_usage(entry, DEFAULT_SAMPLES) + size_of::<usize>(),
            db,
            entry,
        ));
    }
    rows.sort_unstable_by_key(|&(bytes, db, entry)| (Reverse(bytes), db, entry.key()));
    rows.truncate(count);
    Ok(MapWriter::write(cx.reply, |fields| {
        let reply = fields.add_key("keys");
        reply.add_array_len(rows.len());
        for (bytes, db, entry) in rows {
            MapWriter::write(reply, |row| {
                row.add_key("db").add_count(db);
                row.add_key("key").add_bulk(entry.key());
                row.add_key("type").add_bulk_str(entry.type_name());
                row.add_key("length").add_count(entry.value_len());
                row.add_key("bytes").add_count(bytes);
            });
        }
        fields.add_key("complete").add_flag(big_keys.is_complete);
    }))
}
