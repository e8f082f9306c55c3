//! XACK, which acknowledges pending entries, and XNACK, which releases them to other consumers.

use super::METADATA_EVENT;
use super::delivery_steps::peek_group;
use super::groups::no_key_or_group_error;
use super::ids::parse_strict_ids;
use crate::commands::prelude::*;
use crate::values::Stream;
use crate::values::stream::{Delivery, StreamInner};

pub(crate) fn xack(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let Some(mut stream) = cx.keys.edit_as_read::<Stream>(&args[1])? else {
        return Ok(cx.reply.add_count(0));
    };
    let Some(group) = stream.groups.get_mut(&args[2]) else { return Ok(cx.reply.add_count(0)) };
    let acknowledged_count =
        parse_strict_ids(&args[3..])?.filter(|&id| group.acknowledge(id)).count();
    stream.commit(METADATA_EVENT, acknowledged_count);
    Ok(cx.reply.add_count(acknowledged_count))
}

pub(crate) fn find_xack_target(args: Args<'_>) -> Option<EditTarget<&[u8]>> {
    let is_valid = parse_strict_ids(&args[3..]).is_ok();
    is_valid.then(|| EditTarget::Group { key: args[1].bytes(), group: args[2].bytes() })
}

/// How XNACK changes an entry's delivery count.
#[derive(Clone, Copy)]
enum DeliveryCountUpdate {
    Decrement(i64),
    Set(i64),
}

struct XnackOptions<'a> {
    count_update: DeliveryCountUpdate,
    ids: Args<'a>,
    /// Entries that are not pending are released too.
    force: bool,
}

impl<'a> XnackOptions<'a> {
    fn parse(mode: &Key, args: Args<'a>) -> Result<Self, Error> {
        let modes = [
            ("silent", DeliveryCountUpdate::Decrement(1)),
            ("fail", DeliveryCountUpdate::Decrement(0)),
            ("fatal", DeliveryCountUpdate::Set(i64::MAX)),
        ];
        let mode = modes.into_iter().find(|(name, _)| mode.matches_keyword(name));
        let (_, mut count_update) =
            mode.ok_or(Error::new("ERR mode must be SILENT, FAIL, or FATAL"))?;
        let mut ids = None;
        let mut force = false;
        let mut cursor = ArgCursor::new(args);
        while let Some(option) = cursor.peek() {
            if let Some(count) = cursor.take_option("ids") {
                let invalid_count_error = Error::new("ERR numids must be a positive integer");
                let count = count
                    .parse_integer_in_range(1..=i32::MAX.into())
                    .or(Err(invalid_count_error))?;
                let missing_error = Error::new("ERR number of IDs doesn't match numids");
                ids = Some(cursor.next_args(count as usize).ok_or(missing_error)?);
            } else if let Some(count) = cursor.take_option("retrycount") {
                let count @ 0.. = count.parse_integer()? else {
                    return Err(Error::new("ERR Invalid RETRYCOUNT value, must be >= 0"));
                };
                count_update = DeliveryCountUpdate::Set(count);
            } else if cursor.take_keyword("force") {
                force = true;
            } else {
                return Err(Error::from_parts(&[
                    b"ERR Unrecognized XNACK option '",
                    option.truncate_for_error(usize::MAX),
                    b"'",
                ]));
            }
        }
        Ok(Self {
            count_update,
            ids: ids.ok_or(Error::new("ERR syntax error, expected IDS keyword"))?,
            force,
        })
    }
}

pub(crate) async fn xnack(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    if let Some((_, group)) = peek_group(task, &args[1], &args[2]) {
        group.prepare_idle_index(task.budget()).await;
    }
    let cx = task.context();
    let db = cx.keys.selected();
    let missing_error = || no_key_or_group_error(&args[1], &args[2], "");
    let mut stream = cx.keys.edit::<Stream>(&args[1])?.ok_or_else(missing_error)?;
    let StreamInner { entries, groups, .. } = &mut **stream;
    let group = groups.get_mut(&args[2]).ok_or_else(missing_error)?;
    let options = XnackOptions::parse(&args[3], &args[4..])?;
    let mut released_count = 0;
    for id in parse_strict_ids(options.ids)? {
        let old_count = match group.get_delivery(id) {
            Some(delivery) => delivery.count,
            None if options.force && entries.get(id).is_some() => 0,
            None => continue,
        };
        let count = match options.count_update {
            DeliveryCountUpdate::Decrement(decrement) => (old_count - decrement).max(0),
            DeliveryCountUpdate::Set(count) => count,
        };
        group.set_pending(id, Delivery { owner: None, time_ms: 0, count });
        released_count += 1;
    }
    stream.commit(METADATA_EVENT, released_count);
    cx.state.blocking.signal_key_as_ready(db, &args[1]);
    Ok(cx.reply.add_count(released_count))
}
