//! XREADGROUP: new entries, idle entries claimed from other consumers, or the consumer's own PEL.

use super::delivery::DeliveryContext;
use super::delivery_steps::{DeliveryStep, DeliverySteps, get_max_step_count, peek_group};
use super::groups::no_key_or_group_error;
use super::ids::{add_entry, add_id, parse_strict_id};
use super::read::XreadArgs;
use crate::client::BlockSpec;
use crate::commands::prelude::*;
use crate::values::Stream;
use crate::values::stream::{Delivery, Entry, EntryList, GroupProgress, IdleCursor, StreamId};

const NO_GROUP_ERROR_SUFFIX: &str = " in XREADGROUP with GROUP option";

pub(crate) async fn xreadgroup(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let request = XreadArgs::parse(task.context(), args, true)?;
    let (group, consumer) =
        request.group_and_consumer.ok_or(Error::new("ERR Missing GROUP option for XREADGROUP"))?;
    let no_group_error = |key: &Key| no_key_or_group_error(key, group, NO_GROUP_ERROR_SUFFIX);
    // Every error must be found before a stream is changed, and a missing group before a bad ID.
    if request.keys.len() > 1 || parse_history_start(&request.ids[0]).is_err() {
        for (key, id) in request.keys.iter().zip(request.ids) {
            task.get::<Stream>(key)?
                .and_then(|stream| stream.groups.get(group))
                .ok_or_else(|| no_group_error(key))?;
            parse_history_start(id)?;
        }
    }
    let now_ms = task.context().keys.now_ms();
    if let Some(min_idle_ms) = request.claim_idle_ms {
        prepare_idle_indexes(task, &request, group, min_idle_ms, now_ms).await;
    }
    let entry_count = estimate_entry_count(task, &request, group, consumer, now_ms);
    let mut steps = DeliverySteps::begin(task, group, consumer, entry_count).await;
    let mut claim = ClaimState { min_idle_ms: request.claim_idle_ms, next_claim_ms: None };
    let is_served = request
        .serve_streams(task, async |task, key, id| {
            let mut read = GroupRead { max_count: request.count, entry_count: 0 };
            let no_group_error = || no_group_error(key);
            if let Some(mut start) = parse_history_start(id)? {
                // As in Redis, this switches CLAIM off for the streams that follow too.
                claim.min_idle_ms = None;
                steps
                    .deliver_from(task, key, no_group_error, |step| {
                        read.redeliver_pending(step, &mut start)
                    })
                    .await?;
                return Ok(Some(read.entry_count));
            }
            let (mut progress, mut idle_cursor) = (None, None);
            steps
                .deliver_from(task, key, no_group_error, |mut step| {
                    if progress.is_none() {
                        claim.claim_idle_entries(&mut step, &mut read, &mut idle_cursor)?;
                    }
                    let progress = progress.get_or_insert(step.context.group.progress);
                    read.deliver_new_entries(
                        step,
                        progress,
                        claim.min_idle_ms.is_some(),
                        request.needs_ack,
                    )
                })
                .await?;
            Ok((read.entry_count > 0).then_some(read.entry_count))
        })
        .await?;
    let cx = task.context();
    steps.commit(cx);
    // Delivery times are Unix times, and timers use the monotonic clock.
    let clock_offset_ms = cx.state.monotonic_ms - cx.keys.now_ms();
    let retry_ms = claim.next_claim_ms.map(|claim_ms| claim_ms.saturating_add(clock_offset_ms));
    match request.block_spec {
        _ if is_served => Ok(Replied),
        // The estimate was 0, so the command has not been suspended.
        Some(block_spec) => cx.block(
            args,
            request.keys,
            BlockSpec { unblock_on_nokey: true, retry_ms, ..block_spec },
        ),
        None => Ok(cx.reply.add_null_array()),
    }
}

/// A command that blocks must not have been suspended, so with BLOCK an index is built in steps only
/// if its stream will be served.
async fn prepare_idle_indexes(
    task: &Task<'_>,
    request: &XreadArgs<'_>,
    group_name: &[u8],
    min_idle_ms: i64,
    now_ms: i64,
) {
    for key in request.keys {
        let Some((entries, group)) = peek_group(task, key, group_name) else { continue };
        let is_claimable = |(id, delivery): (StreamId, Delivery)| {
            delivery.claimable_at_ms(min_idle_ms) <= now_ms && entries.get(id).is_some()
        };
        if request.block_spec.is_none()
            || iter_new_entries(entries, group.progress.last_id).next().is_some()
            || group.pending_from(StreamId::MIN).next().is_some_and(is_claimable)
        {
            group.prepare_idle_index(task.budget()).await;
        }
    }
}

/// Returns the number of entries to deliver. The result exceeds that of one step only if some stream
/// will be served.
#[inline]
fn estimate_entry_count(
    task: &Task<'_>,
    request: &XreadArgs<'_>,
    group_name: &[u8],
    consumer_name: &[u8],
    now_ms: i64,
) -> usize {
    let max_step_count = get_max_step_count(task);
    let max_count = request.count.saturating_mul(request.keys.len());
    if max_count <= max_step_count {
        return max_count;
    }
    let mut entry_count = 0;
    for (key, id) in request.keys.iter().zip(request.ids) {
        let Some((entries, group)) = peek_group(task, key, group_name) else { continue };
        if let Ok(Some(_)) = parse_history_start(id) {
            entry_count += request.count.min(group.count_consumer_pending(consumer_name));
        } else {
            let limit = request.count.min(max_step_count + 1);
            entry_count += iter_new_entries(entries, group.progress.last_id).take(limit).count();
            if let Some(min_idle_ms) = request.claim_idle_ms {
                let claimable = group
                    .iter_by_idle()
                    .take_while(|(_, delivery)| delivery.claimable_at_ms(min_idle_ms) <= now_ms);
                entry_count +=
                    claimable.take(limit).skip_while(|&(id, _)| entries.get(id).is_none()).count();
            }
        }
        if entry_count > max_step_count {
            break;
        }
    }
    entry_count
}

#[inline]
fn iter_new_entries(entries: &EntryList, last_id: StreamId) -> impl Iterator<Item = Entry<'_>> {
    let start = last_id.next().filter(|&start| start <= entries.last_id);
    start.into_iter().flat_map(|start| entries.iter_from(start))
}

/// Returns the start ID in the consumer's PEL, or `None` for `>`, which requests new entries.
#[inline]
fn parse_history_start(id: &[u8]) -> Result<Option<StreamId>, Error> {
    match id {
        b">" => Ok(None),
        [sign @ (b'$' | b'+')] => Err(format!(
            "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the history of \
             this consumer by specifying a proper ID, or use the > ID to get new messages. The {0} ID \
             would just return an empty result set.",
            char::from(*sign)
        )
        .into()),
        // The maximum ID has no successor. Redis treats it as `>`.
        _ => Ok(parse_strict_id(id)?.next()),
    }
}

/// The progress of a read from one stream. Its steps return the number of changes once it is complete.
struct GroupRead {
    max_count: usize,
    /// The number of entries in the reply.
    entry_count: usize,
}

impl GroupRead {
    /// Delivers the entries after `progress`, which becomes the group's in the last step.
    #[inline]
    fn deliver_new_entries(
        &mut self,
        DeliveryStep { entries, context, reply, max_count }: DeliveryStep<'_, '_>,
        progress: &mut GroupProgress,
        with_delivery_info: bool,
        needs_ack: bool,
    ) -> Option<usize> {
        let step_end = self.max_count.min(self.entry_count.saturating_add(max_count));
        let mut extent = None;
        for entry in iter_new_entries(entries, progress.last_id).take(step_end - self.entry_count) {
            if with_delivery_info {
                add_entry_with_delivery_info(reply, entry, 0, 0)
            } else {
                add_entry(reply, entry, 0)
            };
            if needs_ack {
                context.deliver(entry.id, context.now_ms, 1);
            }
            progress.advance(entry.id, extent.get_or_insert_with(|| entries.get_bounds()));
            self.entry_count += 1;
        }
        if self.entry_count == step_end && step_end < self.max_count {
            return None;
        }
        if progress.last_id != context.group.progress.last_id {
            context.set_group_position(*progress);
        }
        Some(self.entry_count.min(1))
    }

    /// Delivers the consumer's pending entries again, and advances `start` past them.
    fn redeliver_pending(
        &mut self,
        DeliveryStep { entries, context, reply, max_count }: DeliveryStep<'_, '_>,
        start: &mut StreamId,
    ) -> Option<usize> {
        let pending: Vec<_> = context
            .group
            .pending_for_consumer(context.group.consumer(context.consumer), *start)
            .take(max_count.min(self.max_count - self.entry_count))
            .collect();
        self.entry_count += pending.len();
        for &(id, delivery) in &pending {
            if let Some(entry) = entries.get(id) {
                context.redeliver(id, context.now_ms, delivery.count.saturating_add(1));
                add_entry(reply, entry, 0);
            } else {
                reply.add_array_len(2);
                add_id(reply, id);
                reply.add_null_array();
            }
        }
        match pending.last().and_then(|(id, _)| id.next()) {
            Some(next_id) if pending.len() == max_count => {
                *start = next_id;
                None
            }
            _ => Some(0),
        }
    }
}

struct ClaimState {
    /// The argument of CLAIM.
    min_idle_ms: Option<i64>,
    /// The earliest time at which another entry becomes claimable.
    next_claim_ms: Option<i64>,
}

impl ClaimState {
    /// Claims idle entries for `read`, longest idle first. Returns `None` if another step must
    /// continue from `cursor`.
    #[inline]
    fn claim_idle_entries(
        &mut self,
        step: &mut DeliveryStep<'_, '_>,
        read: &mut GroupRead,
        cursor: &mut Option<IdleCursor>,
    ) -> Option<()> {
        let Some(min_idle_ms) = self.min_idle_ms else { return Some(()) };
        let context: &mut DeliveryContext<'_> = step.context;
        let start = cursor.take().unwrap_or_else(|| context.group.create_idle_cursor());
        let mut claimed = Vec::new();
        for (index, (position, id, delivery)) in context.group.iter_by_idle_from(start).enumerate()
        {
            let claimable_at_ms = delivery.claimable_at_ms(min_idle_ms);
            if read.entry_count == read.max_count || claimable_at_ms > context.now_ms {
                self.next_claim_ms =
                    Some(claimable_at_ms.min(self.next_claim_ms.unwrap_or(i64::MAX)));
                break;
            }
            if index == step.max_count {
                *cursor = Some(position);
                break;
            }
            if !position.is_redelivered()
                && let Some(entry) = step.entries.get(id)
            {
                let idle_ms = delivery.idle_ms(context.now_ms);
                add_entry_with_delivery_info(step.reply, entry, idle_ms, delivery.count);
                claimed.push((id, delivery.count));
                read.entry_count += 1;
            }
        }
        for &(id, delivery_count) in &claimed {
            context.deliver(id, context.now_ms, delivery_count.saturating_add(1));
        }
        cursor.is_none().then_some(())
    }
}

/// With CLAIM, each entry is followed by its idle time and its previous delivery count.
fn add_entry_with_delivery_info(
    reply: &mut Reply,
    entry: Entry<'_>,
    idle_ms: i64,
    delivery_count: i64,
) -> Replied {
    add_entry(reply, entry, 2);
    reply.add_integer(idle_ms);
    reply.add_integer(delivery_count)
}
