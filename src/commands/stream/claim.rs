//! XCLAIM and XAUTOCLAIM, which transfer pending entries from another consumer.

use super::delivery::{ConsumerNames, DeliveryContext, DeliveryState};
use super::delivery_steps::{DeliveryStep, DeliverySteps, get_max_step_count, peek_group};
use super::groups::no_key_or_group_error;
use super::ids::{add_array, add_entry, add_id, parse_range_start, parse_strict_id};
use crate::commands::prelude::*;
use crate::keyspace::replacement::Replacement;
use crate::text::parse_integer;
use crate::values::Stream;
use crate::values::stream::{EntryList, GroupProgress, StreamId, StreamInner};

/// The conditions of a claim, and the delivery time and count to record.
#[derive(Default)]
struct ClaimOptions {
    min_idle_ms: i64,
    time_ms: Option<i64>,
    retry_count: Option<i64>,
    /// Entries that are not pending are claimed too.
    force: bool,
    /// The reply has only IDs, and the claim does not count as a delivery.
    just_ids: bool,
}

enum ClaimResult {
    Claimed,
    /// The entry was pending but has been deleted.
    EntryDeleted,
    Skipped,
}

impl ClaimOptions {
    /// Replies with the entry if it is claimed.
    fn try_claim(
        &self,
        id: StreamId,
        entries: &EntryList,
        context: &mut DeliveryContext<'_>,
        reply: &mut Reply,
    ) -> ClaimResult {
        let Some(entry) = entries.get(id) else {
            return if context.remove_deleted_entry(id) {
                ClaimResult::EntryDeleted
            } else {
                ClaimResult::Skipped
            };
        };
        let old_count = match context.group.get_delivery(id) {
            Some(delivery) if delivery.claimable_at_ms(self.min_idle_ms) <= context.now_ms => {
                delivery.count
            }
            None if self.force => 1,
            _ => return ClaimResult::Skipped,
        };
        let count = self.retry_count.unwrap_or(old_count.saturating_add((!self.just_ids).into()));
        context.deliver(id, self.time_ms.unwrap_or(context.now_ms), count);
        if self.just_ids {
            add_id(reply, id)
        } else {
            add_entry(reply, entry, 0)
        };
        ClaimResult::Claimed
    }

    /// Parses XCLAIM's options, and returns the LASTID.
    fn parse_options(&mut self, options: Args<'_>, now_ms: i64) -> Result<StreamId, Error> {
        let mut options = ArgCursor::new(options);
        let mut last_id = StreamId::MIN;
        while let Some(name) = options.next_arg() {
            let unknown_option_error = || {
                Error::from_parts(&[
                    b"ERR Unrecognized XCLAIM option '",
                    name.truncate_for_error(usize::MAX),
                    b"'",
                ])
            };
            let mut next_value = || options.next_arg().ok_or_else(unknown_option_error);
            if name.matches_keyword("force") {
                self.force = true;
            } else if name.matches_keyword("justid") {
                self.just_ids = true;
            } else if name.matches_keyword("idle") {
                self.time_ms = Some(now_ms.saturating_sub(parse_integer_arg(
                    next_value()?,
                    "IDLE option",
                    "XCLAIM",
                )?));
            } else if name.matches_keyword("time") {
                self.time_ms = Some(parse_integer_arg(next_value()?, "TIME option", "XCLAIM")?);
            } else if name.matches_keyword("retrycount") {
                self.retry_count =
                    Some(parse_integer_arg(next_value()?, "RETRYCOUNT option", "XCLAIM")?)
                        .filter(|&count| count >= 0);
            } else if name.matches_keyword("lastid") {
                last_id = parse_strict_id(next_value()?)?;
            } else {
                return Err(unknown_option_error());
            }
        }
        // The client's clock may be ahead, so an out-of-range time is ignored and not rejected.
        self.time_ms = self.time_ms.filter(|time_ms| (0..=now_ms).contains(time_ms));
        Ok(last_id)
    }
}

fn parse_integer_arg(text: &Key, arg_name: &str, command: &str) -> Result<i64, Error> {
    parse_integer(text)
        .ok_or_else(|| format!("ERR Invalid {arg_name} argument for {command}").into())
}

pub(crate) fn xclaim(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let db = cx.keys.selected();
    let now_ms = cx.keys.now_ms();
    let no_group_error = || no_key_or_group_error(&args[1], &args[2], "");
    let mut stream = cx.keys.edit_as_read::<Stream>(&args[1])?.ok_or_else(no_group_error)?;
    let StreamInner { entries, groups, .. } = &mut **stream;
    let group = groups.get_mut(&args[2]).ok_or_else(no_group_error)?;
    let mut claim_options = ClaimOptions {
        min_idle_ms: parse_integer_arg(&args[4], "min-idle-time", "XCLAIM")?,
        ..ClaimOptions::default()
    };
    let ids = args[5..].iter().map_while(|text| StreamId::parse(text, 0));
    let last_id = claim_options.parse_options(&args[5 + ids.clone().count()..], now_ms)?;

    let names = ConsumerNames { key: &args[1], group: &args[2], consumer: &args[3] };
    let (mut state, mut replacement) = (DeliveryState::default(), Replacement::default());
    let propagator = &mut cx.state.propagator;
    let mut context =
        DeliveryContext::begin(group, names, &mut state, &mut replacement, propagator, now_ms);
    let mark = cx.reply.position();
    let mut claimed_count = 0;
    let mut change_count = 0;
    if last_id > context.group.progress.last_id {
        context.set_group_position(GroupProgress { last_id, ..context.group.progress });
        change_count += 1;
    }
    for id in ids {
        match claim_options.try_claim(id, entries, &mut context, cx.reply) {
            ClaimResult::Claimed => claimed_count += 1,
            ClaimResult::EntryDeleted => change_count += 1,
            ClaimResult::Skipped => {}
        }
    }
    context.finish(claimed_count + change_count).commit(stream);
    // An entry that now has an earlier delivery time may unblock an XREADGROUP with CLAIM.
    cx.state.blocking.signal_key_as_ready(db, &args[1]);
    Ok(cx.reply.set_deferred_len(mark, |reply| reply.add_array_len(claimed_count)))
}

/// Accepts only the form that a primary propagates, whose result does not depend on the clock.
pub(crate) fn find_xclaim_target(args: Args<'_>) -> Option<EditTarget<&[u8]>> {
    let id_count = args[5..].iter().map_while(|text| StreamId::parse(text, 0)).count();
    let mut options = ClaimOptions::default();
    options.parse_options(&args[5 + id_count..], i64::MAX).ok()?;
    let is_propagated_form =
        args[4].bytes() == b"0" && options.just_ids && options.time_ms.is_some();
    is_propagated_form.then(|| EditTarget::Group { key: args[1].bytes(), group: args[2].bytes() })
}

pub(crate) async fn xautoclaim(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    /// Bounds the work when few entries are idle enough.
    const ATTEMPTS_FACTOR: usize = 10;
    const INVALID_COUNT_ERROR: Error = Error::new("ERR COUNT must be > 0");
    let mut claim_options = ClaimOptions {
        min_idle_ms: parse_integer_arg(&args[4], "min-idle-time", "XAUTOCLAIM")?,
        ..ClaimOptions::default()
    };
    let start = parse_range_start(&args[5])?;
    let mut count = 100;
    let mut options = ArgCursor::new(&args[6..]);
    while let Some(name) = options.next_arg() {
        if name.matches_keyword("justid") {
            claim_options.just_ids = true;
        } else if name.matches_keyword("count")
            && let Some(arg) = options.next_arg()
        {
            count = arg.parse_integer_in_range(1..=i64::MAX / 16).or(Err(INVALID_COUNT_ERROR))?
                as usize;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    let (key, group) = (&args[1], &args[2]);
    let mut remaining_attempts = count * ATTEMPTS_FACTOR;
    let mut entry_count = remaining_attempts;
    if entry_count > get_max_step_count(task) {
        let pending_count =
            peek_group(task, key, group).map_or(0, |(_, group)| group.pending_count());
        entry_count = entry_count.min(pending_count);
    }
    let mut steps = DeliverySteps::begin(task, group, &args[3], entry_count).await;

    let position = task.get_reply_position();
    let (mut claimed_count, mut deleted_count) = (0, 0);
    // One vector for each step, so that no long one is reallocated.
    let mut deleted_ids = Vec::new();
    let mut cursor = Some(start);
    let no_group_error = || no_key_or_group_error(key, group, "");
    let delivery = steps.deliver_from(task, key, no_group_error, |step| {
        let DeliveryStep { entries, context, reply, max_count } = step;
        let mut step_deleted_ids = Vec::new();
        let mut change_count = None;
        for _ in 0..max_count {
            cursor = cursor.and_then(|id| Some(context.group.pending_from(id).next()?.0));
            let has_capacity = remaining_attempts > 0 && claimed_count + deleted_count < count;
            let Some(id) = cursor.filter(|_| has_capacity) else {
                change_count = Some(claimed_count + deleted_count);
                break;
            };
            match claim_options.try_claim(id, entries, context, reply) {
                ClaimResult::Claimed => claimed_count += 1,
                ClaimResult::EntryDeleted => {
                    step_deleted_ids.push(id);
                    deleted_count += 1;
                }
                ClaimResult::Skipped => {}
            }
            remaining_attempts -= 1;
            cursor = id.next();
        }
        if !step_deleted_ids.is_empty() {
            deleted_ids.push(step_deleted_ids);
        }
        change_count
    });
    delivery.await?;
    task.set_deferred_len(position, |reply| {
        reply.add_array_len(3);
        add_id(reply, cursor.unwrap_or(StreamId::MIN));
        reply.add_array_len(claimed_count)
    });
    // This cannot restart the command, which has either yielded or recorded these deletions.
    add_array(task, deleted_ids.into_iter().flatten(), deleted_count, add_id).await;
    steps.commit(task.context());
    Ok(Replied)
}
