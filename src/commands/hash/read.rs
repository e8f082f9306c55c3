//! Reading fields.

use super::expire::{expire_all_fields, expire_fields, get_expire_cutoff_ms};
use super::options::{parse_fields, prefer_type_error};
use crate::commands::expiry::TimeFormat;
use crate::commands::prelude::*;
use crate::commands::random_member::RandomMemberArgs;
use crate::commands::scan::{self, ScanOptions};
use crate::structures::dict::PREFETCH_BATCH_LEN;
use crate::values::hash::{Field, Fields};
use crate::values::{Hash, ObjectType};

/// The reply of HTTL, HEXPIRE and HPERSIST for a field that does not exist.
pub(crate) const NO_FIELD: i64 = -2;
pub(crate) const NO_TTL: i64 = -1;

/// Calls `write_reply` for each field in `names`, with `None` if it is missing or expired.
#[inline(always)]
pub(crate) fn read_fields(
    cx: &mut CommandContext<'_>,
    key: &Key,
    names: Args<'_>,
    write_reply: impl Fn(&mut Reply, Option<Field<'_>>) -> Replied,
) -> CommandResult {
    expire_fields(cx.keys, key, names);
    let cutoff_ms = get_expire_cutoff_ms(cx.keys);
    let hash = cx.keys.get::<Hash>(key)?;
    for batch in names.chunks(PREFETCH_BATCH_LEN) {
        hash.inspect(|hash| hash.prefetch_all(batch.iter()));
        for name in batch {
            let field = hash.and_then(|hash| hash.get(name));
            write_reply(cx.reply, field.filter(|field| !field.is_expired(cutoff_ms)));
        }
    }
    Ok(Replied)
}

#[inline]
pub(crate) fn add_value_or_null(reply: &mut Reply, field: Option<Field<'_>>) -> Replied {
    reply.add_bulk_value_or_null(field.map(|field| field.value))
}

pub(crate) fn hget(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    read_fields(cx, &args[1], &args[2..3], add_value_or_null)
}

pub(crate) fn hmget(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    cx.reply.add_array_len(args.len() - 2);
    read_fields(cx, &args[1], &args[2..], add_value_or_null)
}

pub(crate) fn hexists(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    read_fields(cx, &args[1], &args[2..3], |reply, field| reply.add_flag(field.is_some()))
}

pub(crate) fn hstrlen(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    read_fields(cx, &args[1], &args[2..3], |reply, field| {
        reply.add_count(field.map_or(0, |field| field.value.text_len()))
    })
}

pub(crate) fn httl(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    format: TimeFormat,
) -> CommandResult {
    let names = prefer_type_error(cx.keys, &args[1], parse_fields(args))?;
    let now_ms = cx.keys.now_ms();
    // A key's TTL is rounded to the nearest second, but a field's is rounded up.
    let round_up_ms = if format.is_in_seconds() { 499 } else { 0 };
    cx.reply.add_array_len(names.len());
    read_fields(cx, &args[1], names, |reply, field| {
        reply.add_integer(match field.map(|field| field.expire_ms) {
            None => NO_FIELD,
            Some(None) => NO_TTL,
            Some(Some(expire_ms)) => format.convert_expire_ms(expire_ms + round_up_ms, now_ms),
        })
    })
}

/// As in Redis, this includes expired fields that are not yet removed, so that it is O(1).
pub(crate) fn hlen(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_count(cx.keys.get::<Hash>(&args[1])?.map_or(0, Hash::len)))
}

/// HGETALL, HKEYS and HVALS.
pub(crate) async fn list_fields<const WITH_NAMES: bool, const WITH_VALUES: bool>(
    task: &mut Task<'_>,
    args: Args<'_>,
) -> CommandResult {
    let add_header =
        if WITH_NAMES && WITH_VALUES { Reply::add_map_len } else { Reply::add_array_len };
    let cutoff_ms = get_expire_cutoff_ms(task.context().keys);
    let Some(hash) = task.get::<Hash>(&args[1])? else {
        return Ok(add_header(&mut task.reply(), 0));
    };
    task.expect_cost(hash.len()).await;
    let len = hash.count_unexpired(cutoff_ms, task.budget()).await;
    add_header(&mut task.reply(), len);
    let add = add_field::<WITH_NAMES, WITH_VALUES>;
    Ok(match hash.iter() {
        // The most common encoding has its own loop, with no test of the encoding or of expiry.
        Fields::Listpack(pairs) => {
            task.reply_for_each(
                pairs,
                #[inline(always)]
                move |reply, pair| add(reply, Field::from(pair)),
            )
            .await
        }
        fields => {
            let add_if_unexpired = |reply: &mut Reply, field: Field<'_>| {
                if !field.is_expired(cutoff_ms) {
                    add(reply, field);
                }
            };
            task.reply_for_each(fields, add_if_unexpired).await
        }
    })
}

#[inline(always)]
fn add_field<const WITH_NAME: bool, const WITH_VALUE: bool>(reply: &mut Reply, field: Field<'_>) {
    if WITH_NAME {
        reply.add_bulk_value(field.name);
    }
    if WITH_VALUE {
        reply.add_bulk_value(field.value);
    }
}

pub(crate) async fn hrandfield(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let options = RandomMemberArgs::parse(&args[2..], Some("WITHVALUES"))?;
    expire_all_fields(task, &args[1]).await;
    let cutoff_ms = get_expire_cutoff_ms(task.context().keys);
    let hash = task.get::<Hash>(&args[1])?;
    let len = match hash {
        Some(hash) => hash.count_unexpired(cutoff_ms, task.budget()).await,
        None => 0,
    };
    let result = options
        .write_reply(task, len, async |writer, rng| {
            let Some(hash) = hash else { return };
            let add = |field: Field<'_>| {
                writer.add_item(field.name, |reply| reply.add_bulk_value(field.value))
            };
            hash.sample_fields(options.sample_spec, cutoff_ms, rng, task.budget(), add).await;
        })
        .await;
    result.inspect_err(|_| task.context().handle_oversized_reply())
}

pub(crate) async fn hscan(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let cursor = scan::parse_cursor(&args[2])?;
    let cutoff_ms = get_expire_cutoff_ms(task.context().keys);
    let Some(hash) = task.get::<Hash>(&args[1])? else {
        return Ok(scan::add_header(&mut task.reply(), 0, 0));
    };
    let scan = ScanOptions::parse(cursor, &args[3..], Some(ObjectType::Hash))?;
    let replied = scan.reply_with_items(task, |cursor, reply, counts| {
        hash.scan(cursor, |field| {
            counts.visited_count += 1;
            if !field.is_expired(cutoff_ms) && scan.matches(field.name) {
                reply.add_bulk_value(field.name);
                counts.element_count += 1;
                if !scan.no_values {
                    reply.add_bulk_value(field.value);
                    counts.element_count += 1;
                }
            }
        })
    });
    Ok(replied.await)
}
