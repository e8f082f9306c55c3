//! XINFO.

use super::groups::no_group_error;
use super::ids::{add_array, add_id, add_plain_entry};
use crate::commands::admin::subcommand_error;
use crate::commands::prelude::*;
use crate::values::Stream;
use crate::values::stream::{Consumer, Delivery, Group, StreamBounds, StreamId};

/// The cost of writing the fixed fields of a group or a consumer.
const MAP_COST: usize = 8;

/// Writes a map key, and returns `reply` so that the caller can write its value.
fn add_field_name<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    reply.add_bulk_str(name);
    reply
}

pub(crate) async fn xinfo_stream(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    const DEFAULT_COUNT: usize = 10;
    let now_ms = task.context().keys.now_ms();
    let stream = task.get::<Stream>(&args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    let count = match &args[3..] {
        [] => return Ok(add_stream_summary(task, stream, now_ms).await),
        [full] if full.matches_keyword("full") => DEFAULT_COUNT,
        [full, name, value] if full.matches_keyword("full") && name.matches_keyword("count") => {
            match value.parse_integer()? {
                ..0 => DEFAULT_COUNT,
                0 => usize::MAX,
                count => count as usize,
            }
        }
        _ => return Err(subcommand_error(args)),
    };
    add_common_fields(task, stream, now_ms, 2).await;
    add_field_name(&mut task.reply(), "entries");
    let entries = stream.entries.iter_from(StreamId::MIN);
    add_array(task, entries, count.min(stream.entries.len()), add_plain_entry).await;
    let extent = stream.entries.get_bounds();
    add_field_name(&mut task.reply(), "groups").add_array_len(stream.groups.len());
    for (name, group) in stream.groups.iter() {
        add_full_group(task, name, group, &extent, count).await;
        task.checkpoint(MAP_COST).await;
    }
    Ok(Replied)
}

async fn add_stream_summary(task: &Task<'_>, stream: &Stream, now_ms: i64) -> Replied {
    add_common_fields(task, stream, now_ms, 3).await;
    let reply = &mut *task.reply();
    add_field_name(reply, "groups").add_count(stream.groups.len());
    let ends = [stream.entries.iter_from(StreamId::MIN).next(), stream.entries.last_entry()];
    for (name, entry) in ["first-entry", "last-entry"].into_iter().zip(ends) {
        match entry {
            Some(entry) => add_plain_entry(add_field_name(reply, name), entry),
            None => add_field_name(reply, name).add_null(),
        };
    }
    Replied
}

/// Begins a map that has `extra_field_count` fields after these.
async fn add_common_fields(
    task: &Task<'_>,
    stream: &Stream,
    now_ms: i64,
    extra_field_count: usize,
) {
    let entries = &stream.entries;
    let producers = &stream.producers;
    let (mut producer_count, mut token_count) = (0, 0);
    for (_, tokens) in producers.iter(now_ms) {
        let count = tokens.into_iter().count();
        producer_count += 1;
        token_count += count;
        task.checkpoint(1 + count).await;
    }
    let reply = &mut *task.reply();
    reply.add_map_len(13 + extra_field_count);
    add_field_name(reply, "length").add_count(entries.len());
    // Redis indexes its nodes with a radix tree. This index has a root and its chunks.
    add_field_name(reply, "radix-tree-keys").add_count(entries.nodes().len());
    add_field_name(reply, "radix-tree-nodes").add_count(1 + entries.nodes().chunk_count());
    add_id(add_field_name(reply, "last-generated-id"), entries.last_id);
    add_id(add_field_name(reply, "max-deleted-entry-id"), entries.max_deleted_id);
    add_field_name(reply, "entries-added").add_integer(entries.entries_added as i64);
    add_id(add_field_name(reply, "recorded-first-entry-id"), entries.first_id());
    add_field_name(reply, "idmp-duration")
        .add_integer(producers.retention().duration_seconds as i64);
    add_field_name(reply, "idmp-maxsize").add_integer(producers.retention().max_tokens as i64);
    add_field_name(reply, "pids-tracked").add_count(producer_count);
    add_field_name(reply, "iids-tracked").add_count(token_count);
    add_field_name(reply, "iids-added").add_integer(producers.added_count as i64);
    add_field_name(reply, "iids-duplicates").add_integer(producers.duplicate_count as i64);
}

fn add_group_position(reply: &mut Reply, group: &Group, extent: &StreamBounds) -> Replied {
    add_id(add_field_name(reply, "last-delivered-id"), group.progress.last_id);
    for (name, number) in
        [("entries-read", group.progress.entries_read), ("lag", group.progress.lag(extent))]
    {
        match number {
            Some(number) => add_field_name(reply, name).add_integer(number),
            None => add_field_name(reply, name).add_null(),
        };
    }
    Replied
}

async fn add_full_group(
    task: &Task<'_>,
    name: &[u8],
    group: &Group,
    extent: &StreamBounds,
    count: usize,
) {
    let mut released_count = 0;
    for _ in group.iter_released() {
        released_count += 1;
        task.checkpoint(1).await;
    }
    {
        let reply = &mut *task.reply();
        reply.add_map_len(8);
        add_field_name(reply, "name").add_bulk(name);
        add_group_position(reply, group, extent);
        add_field_name(reply, "pel-count").add_count(group.pending_count());
        add_field_name(reply, "nacked-count").add_count(released_count);
        add_field_name(reply, "pending");
    }
    let pending = group.pending_from(StreamId::MIN);
    add_array(task, pending, count.min(group.pending_count()), |reply, (id, delivery)| {
        add_pending_entry(reply, id, Some(group.owner_name(delivery)), delivery)
    })
    .await;
    add_field_name(&mut task.reply(), "consumers").add_array_len(group.consumer_count());
    for consumer in group.consumers() {
        add_full_consumer(task, group, consumer, count).await;
        task.checkpoint(MAP_COST).await;
    }
}

async fn add_full_consumer(task: &Task<'_>, group: &Group, consumer: &Consumer, count: usize) {
    {
        let reply = &mut *task.reply();
        reply.add_map_len(5);
        add_field_name(reply, "name").add_bulk(consumer.name());
        add_field_name(reply, "seen-time").add_integer(consumer.seen_ms);
        add_field_name(reply, "active-time").add_integer(consumer.active_ms.unwrap_or(-1));
        add_field_name(reply, "pel-count").add_count(consumer.pending_count());
        add_field_name(reply, "pending");
    }
    let pending = group.pending_for_consumer(consumer, StreamId::MIN);
    add_array(task, pending, count.min(consumer.pending_count()), |reply, (id, delivery)| {
        add_pending_entry(reply, id, None, delivery)
    })
    .await;
}

fn add_pending_entry(
    reply: &mut Reply,
    id: StreamId,
    owner: Option<&[u8]>,
    delivery: Delivery,
) -> Replied {
    reply.add_array_len(3 + usize::from(owner.is_some()));
    add_id(reply, id);
    if let Some(name) = owner {
        reply.add_bulk(name);
    }
    reply.add_integer(delivery.time_ms);
    reply.add_integer(delivery.count)
}

pub(crate) async fn xinfo_groups(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let stream = task.get::<Stream>(&args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    let extent = stream.entries.get_bounds();
    add_array(task, stream.groups.iter(), stream.groups.len(), |reply, (name, group)| {
        reply.add_map_len(6);
        add_field_name(reply, "name").add_bulk(name);
        add_field_name(reply, "consumers").add_count(group.consumer_count());
        add_field_name(reply, "pending").add_count(group.pending_count());
        add_group_position(reply, group, &extent)
    })
    .await;
    Ok(Replied)
}

pub(crate) async fn xinfo_consumers(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let now_ms = task.context().keys.now_ms();
    let stream = task.get::<Stream>(&args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    let group = stream.groups.get(&args[3]).ok_or_else(|| no_group_error(args))?;
    let elapsed_ms = |time_ms: i64| now_ms.saturating_sub(time_ms).max(0);
    add_array(task, group.consumers(), group.consumer_count(), |reply, consumer| {
        reply.add_map_len(4);
        add_field_name(reply, "name").add_bulk(consumer.name());
        add_field_name(reply, "pending").add_count(consumer.pending_count());
        add_field_name(reply, "idle").add_integer(elapsed_ms(consumer.seen_ms));
        add_field_name(reply, "inactive").add_integer(consumer.active_ms.map_or(-1, elapsed_ms))
    })
    .await;
    Ok(Replied)
}
