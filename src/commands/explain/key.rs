//! EXPLAIN KEY: from the hash to the bucket, the entry and the value.

use super::{Lines, dict, format_hex, format_quoted, layouts, reasons, reply_with_lines};
use crate::commands::prelude::*;
use crate::keyspace::EntryRef;
use crate::structures::dict::{Dict, DictView, Item, Record};
use crate::values::{ExtensionValue, Hash, List, ObjectType, Set, StringRef, Zset, zset};

/// The elements sampled to estimate a large value's memory.
const MEMORY_SAMPLE_COUNT: usize = 16;

pub(crate) fn explain_key(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if args.len() > 4 {
        return Err(Error::wrong_arity("explain|key"));
    }
    let mut lines =
        vec![describe_position("key", &cx.keys.key_store().inspect_key(&args[2]), &args[2])];
    if let Some(entry) = cx.keys.peek(&args[2]) {
        lines.push(format!(
            "value type={} encoding={} length={} memory={}",
            entry.type_name(),
            entry.encoding(),
            entry.value_len(),
            cx.get_visible_memory_usage(entry, MEMORY_SAMPLE_COUNT),
        ));
        let sizes = entry.measure_compression(MEMORY_SAMPLE_COUNT);
        if sizes.block_count > 0 && cx.may_see_compression() {
            lines.push(format!(
                "compressed blocks={} plain_bytes={} stored_bytes={}",
                sizes.block_count, sizes.plain_bytes, sizes.compressed_bytes,
            ));
        }
        if entry.as_extension().is_none() {
            lines.extend(reasons::explain_encoding(entry, &cx.state.config));
        }
        lines.push(describe_entry_bytes(entry));
        lines.extend(describe_value_layout(entry, args.get(3))?);
    }
    reply_with_lines(cx.reply, &lines)
}

/// Describes the position that `key` has, or would have, in `dict`.
fn describe_position<T: Item>(label: &str, dict: &DictView<'_, T>, key: &Key) -> String {
    let location = dict.locate_key(key);
    format!(
        "{label} name={} hash={:016x} tag={:02x} table={} bucket={} slot={}",
        format_quoted(IntOrBytes::Bytes(key)),
        key.hash(),
        location.tag,
        location.table,
        location.bucket,
        location.position.map_or("none".into(), |position| position.to_string()),
    )
}

fn describe_entry_bytes(entry: EntryRef<'_>) -> String {
    let layout = entry.layout();
    let bytes = entry.unpadded_bytes();
    let expire_end = layout.key_end + entry.expire_ms().map_or(0, |_| size_of::<i64>());
    let parts = [
        ("header", &bytes[..layout.key_offset]),
        ("key", &bytes[layout.key_offset..layout.key_end]),
        ("deadline", &bytes[layout.key_end..expire_end]),
        ("value", &bytes[expire_end..]),
    ];
    let mut line = format!("entry bytes={}", layout.size);
    for (name, part) in parts.into_iter().filter(|(_, part)| !part.is_empty()) {
        line += &format!(" {name}={}", format_hex(part));
    }
    if entry.as_dyn_value().is_some() {
        line += &format!(" struct_bytes={}", layout.size - layout.value_offset);
    }
    line
}

/// Describes the structure that the entry points to.
fn describe_value_layout(entry: EntryRef<'_>, member: Option<&Key>) -> Result<Lines, Error> {
    let describe_table = |records: &Dict<Record>| {
        let records = &records.inspect();
        let member_line = member.map(|member| describe_position("member", records, member));
        member_line.into_iter().chain(dict::describe_dict(records, member)).collect()
    };
    Ok(match entry.value_type() {
        ObjectType::String => match entry.as_string()? {
            StringRef::RawString(raw) => {
                vec![format!("raw bytes={} text={}", raw.blob().len(), format_hex(raw.blob()))]
            }
            _ => Lines::new(),
        },
        ObjectType::List => match entry.value()? {
            List::Listpack(pack) => layouts::describe_ziplist(pack),
            List::Quicklist(list) => layouts::describe_quicklist(list),
        },
        ObjectType::Set => match entry.value()? {
            Set::Intset(integers) => layouts::describe_intset(integers),
            Set::Listpack(list) => layouts::describe_ziplist(list),
            Set::HashTable(records) => describe_table(records),
        },
        ObjectType::Hash => match entry.value()? {
            Hash::Listpack(packed) => layouts::describe_ziplist(packed.list()),
            Hash::ListpackEx(packed) => layouts::describe_ziplist(packed.list()),
            Hash::HashTable(fields) => describe_table(fields.records()),
        },
        ObjectType::Zset => match entry.value::<Zset>()?.layout() {
            zset::Layout::Ziplist(list) => layouts::describe_ziplist(list),
            zset::Layout::Skiplist(list) => {
                let member_line = member
                    .map(|member| describe_position("member", &list.members().inspect(), member));
                member_line.into_iter().chain(layouts::describe_skiplist(list, member)).collect()
            }
        },
        ObjectType::Stream => Lines::new(),
        ObjectType::Extension => entry.value::<ExtensionValue>()?.0.explain(),
    })
}
