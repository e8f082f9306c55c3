//! EXPLAIN DICT, and the same view of the dict inside a large value.

use std::collections::BTreeSet;

use super::{Lines, format_hex, format_ratio, reply_with_lines};
use crate::commands::prelude::*;
use crate::structures::dict::{DictView, Item, TableSizes};

/// How many buckets of the old table are shown.
const MAX_BUCKETS_SHOWN: usize = 16;

pub(crate) fn explain_dict(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let dict = cx.keys.key_store().inspect();
    let mut lines = describe_dict(&dict, None);
    let moves = format!(
        "moves by_operations={} by_cron={} held={}",
        dict.buckets_rehashed_by_operations(),
        cx.keys.key_store().buckets_rehashed_by_cron(),
        if dict.is_rehash_paused() { "yes" } else { "no" },
    );
    lines.insert(1, moves);
    reply_with_lines(cx.reply, &lines)
}

/// Describes both tables: the buckets around `member`, or else around the rehash index, and the
/// buckets that their items move to. Items are shown by tag, because the caller may lack ACL
/// permission for their names.
pub(crate) fn describe_dict<T: Item>(dict: &DictView<'_, T>, member: Option<&Key>) -> Lines {
    let TableSizes { old_buckets, new_buckets, rehash_index: moved } = dict.table_sizes();
    let items = dict.item_count();
    let mut lines = vec![format!("dict items={items} bytes={}", dict.memory_usage())];
    if dict.is_rehashing() {
        lines.push(format!("rehash moved={moved} of={old_buckets}"));
    }
    let focus_bucket =
        member.map_or(moved, |member| dict.locate_key(member).bucket % old_buckets.max(1));
    let first = focus_bucket - focus_bucket % MAX_BUCKETS_SHOWN;
    let sources = first..old_buckets.min(first + MAX_BUCKETS_SHOWN);
    let targets = (sources.clone())
        .flat_map(|source| (source % new_buckets.max(1)..new_buckets).step_by(old_buckets).take(2))
        .collect::<BTreeSet<_>>();
    let tables = [(old_buckets, sources.collect()), (new_buckets, targets)];
    for (table, (buckets, bucket_indexes)) in
        tables.into_iter().enumerate().filter(|(_, candidate)| candidate.0 > 0)
    {
        let load = format_ratio(items as u64, buckets as u64);
        lines.push(format!("table number={table} buckets={buckets} load={load}"));
        lines.extend(bucket_indexes.into_iter().map(|index| {
            let tags = dict.bucket_tags(table, index);
            format!("bucket index={index} items={} tags={}", tags.len(), format_hex(&tags))
        }));
    }
    lines
}
