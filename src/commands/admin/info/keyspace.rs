//! INFO's sections about the keys. They read running totals, so they cost nothing per key.

use super::InfoWriter;
use crate::engine::CommandContext;
use crate::keyspace::{Database, Keyspace};
use crate::values::ObjectType;

fn iter_nonempty_databases(keys: &Keyspace) -> impl Iterator<Item = (usize, &Database)> {
    keys.databases().iter().enumerate().filter(|(_, database)| !database.key_store().is_empty())
}

pub(crate) fn write_keyspace(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    for (db, database) in iter_nonempty_databases(cx.keys) {
        let keys = database.key_store().len();
        let key_stats = database.key_stats();
        let expires = key_stats.volatile_count;
        let mean_ttl = key_stats.mean_ttl_ms(cx.keys.now_ms());
        let hashes = key_stats.volatile_hash_count;
        report.add_field(
            format_args!("db{db}"),
            format_args!("keys={keys},expires={expires},avg_ttl={mean_ttl},subexpiry={hashes}"),
        );
    }
}

pub(crate) fn write_keysizes(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    for (db, database) in iter_nonempty_databases(cx.keys) {
        for (value_type, name) in [
            (ObjectType::String, "strings_sizes"),
            (ObjectType::List, "lists_items"),
            (ObjectType::Set, "sets_items"),
            (ObjectType::Zset, "zsets_items"),
            (ObjectType::Hash, "hashes_items"),
        ] {
            let bins = database
                .key_stats()
                .size_histogram(value_type)
                .iter()
                .enumerate()
                .filter(|(_, count)| **count > 0);
            let bins: Vec<_> =
                bins.map(|(bin, count)| format!("{}={count}", format_bin_label(bin))).collect();
            if !bins.is_empty() {
                report.add_field(format_args!("db{db}_distrib_{name}"), bins.join(","));
            }
        }
    }
}

/// `0`, `1`, `2`, `4` ... `512`, `1K`, `2K`...
fn format_bin_label(bin: usize) -> String {
    let Some(power) = bin.checked_sub(1) else { return "0".into() };
    format!("{}{}", 1 << (power % 10), ["", "K", "M", "G", "T"][power / 10])
}
