//! Removing entries by id: XDEL, XDELEX and XACKDEL.

use super::METADATA_EVENT;
use super::ids::parse_strict_ids;
use super::trim::parse_delete_policy;
use crate::commands::prelude::*;
use crate::values::Stream;
use crate::values::stream::DeleteStrategy;

const XDEL_EVENT: Event = Event::stream("xdel");

/// The reply of XDELEX and XACKDEL for each ID.
enum DeleteStatus {
    NotFound = -1,
    Deleted = 1,
    StillReferenced = 2,
}

pub(crate) fn xdel(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let Some(mut stream) = cx.keys.edit::<Stream>(&args[1])? else {
        return Ok(cx.reply.add_count(0));
    };
    let deleted_count =
        parse_strict_ids(&args[2..])?.filter(|&id| stream.entries.delete(id)).count();
    stream.commit(XDEL_EVENT, deleted_count);
    Ok(cx.reply.add_count(deleted_count))
}

pub(crate) fn xdelex(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    delete_entries(cx, &args[1], None, &args[2..])
}

pub(crate) fn xackdel(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    delete_entries(cx, &args[1], Some(&args[2]), &args[3..])
}

/// With a `group`, affects only the entries in its PEL, and acknowledges them first.
fn delete_entries(
    cx: &mut CommandContext<'_>,
    key: &Key,
    group: Option<&Key>,
    options: Args<'_>,
) -> CommandResult {
    let stream = match group {
        Some(_) => cx.keys.edit_as_read::<Stream>(key)?,
        None => cx.keys.edit::<Stream>(key)?,
    };
    let (policy, ids) = parse_options(options)?;
    cx.reply.add_array_len(ids.len());
    let stream = stream.filter(|stream| group.is_none_or(|name| stream.groups.get(name).is_some()));
    let Some(mut stream) = stream else {
        for _ in ids {
            cx.reply.add_integer(DeleteStatus::NotFound as i64);
        }
        return Ok(Replied);
    };
    let mut deleted_count = 0;
    let mut ack_only_count = 0;
    for id in parse_strict_ids(ids)? {
        let acknowledged =
            group.and_then(|name| stream.groups.get_mut(name)).map(|group| group.acknowledge(id));
        if acknowledged == Some(false) {
            cx.reply.add_integer(DeleteStatus::NotFound as i64);
            continue;
        }
        let is_removed_from_pel = acknowledged.is_some()
            || (policy == DeleteStrategy::DelRef && stream.groups.is_pending(id));
        let may_delete = stream.groups.prepare_delete(id, policy);
        let was_deleted = may_delete && stream.entries.delete(id);
        deleted_count += usize::from(was_deleted);
        ack_only_count += usize::from(is_removed_from_pel && !was_deleted);
        let status = if !may_delete {
            DeleteStatus::StillReferenced
        } else if was_deleted || acknowledged.is_some() {
            DeleteStatus::Deleted
        } else {
            DeleteStatus::NotFound
        };
        cx.reply.add_integer(status as i64);
    }
    stream.record_change(METADATA_EVENT, ack_only_count);
    stream.commit(XDEL_EVENT, deleted_count);
    Ok(Replied)
}

fn parse_options(args: Args<'_>) -> Result<(DeleteStrategy, Args<'_>), Error> {
    let mut policy = None;
    let mut ids = None;
    let mut cursor = ArgCursor::new(args);
    while !cursor.is_empty() {
        if let Some(count) = cursor.take_option("ids") {
            let count =
                count.parse_count(1, Error::new("ERR Number of IDs must be a positive integer"))?;
            let missing_error =
                Error::new("ERR The `numids` parameter must match the number of arguments");
            ids = Some(cursor.next_args(count).ok_or(missing_error)?);
        } else if policy.is_none() {
            policy = Some(parse_delete_policy(cursor.next_value()?).ok_or(Error::SYNTAX)?);
        } else {
            return Err(Error::SYNTAX);
        }
    }
    Ok((policy.unwrap_or_default(), ids.ok_or(Error::SYNTAX)?))
}
