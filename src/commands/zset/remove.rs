//! Removing members: by name, by range, or from an end.

use std::cell::OnceCell;
use std::fmt::NumBuffer;

use super::interval::{RangeSpec, RangeType};
use super::{PREFETCH_BATCH_LEN, reply};
use crate::client::BlockSpec;
use crate::commands::multi_pop::MultiPop;
use crate::commands::prelude::*;
use crate::keyspace::{EditGuard, Entry};
use crate::values::zset::{Direction, PrefetchMode};
use crate::values::{ObjectType, Zset};

pub(crate) fn zrem(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let Some(mut edit) = cx.keys.edit::<Zset>(&args[1])? else {
        return Ok(cx.reply.add_integer(0));
    };
    let zset = &mut *edit;
    let mut removed = 0;
    for batch in args[2..].chunks(PREFETCH_BATCH_LEN) {
        zset.prefetch_all(batch.iter());
        removed += batch.iter().filter(|member| zset.remove(member)).count();
    }
    edit.commit(Event::zset("zrem"), removed);
    Ok(cx.reply.add_count(removed))
}

pub(crate) fn remove_range(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    range_type: RangeType,
) -> CommandResult {
    cx.run_task(args, async move |task, args| remove_range_in_steps(task, args, range_type).await)
}

async fn remove_range_in_steps(
    task: &mut Task<'_>,
    args: Args<'_>,
    range_type: RangeType,
) -> CommandResult {
    let interval = RangeSpec::parse(range_type, &args[2], &args[3], Direction::Ascending)?;
    let event = match range_type {
        RangeType::Rank => "zremrangebyrank",
        RangeType::Score => "zremrangebyscore",
        RangeType::Lex => "zremrangebylex",
    };
    // The ranks before the first step.
    let ranks = OnceCell::new();
    let get_ranks =
        |zset: &Zset| ranks.get_or_init(|| interval.resolve_ranks(zset, Direction::Ascending));
    let estimate_cost = |zset: &Zset| match get_ranks(zset).len() {
        count if count == zset.len() => 0,
        count => count * zset.get_removal_cost(),
    };
    let mut removed_count = 0;
    // If every member is removed, the whole set is detached and freed incrementally.
    let mut detached_zset = None;
    task.edit_in_steps(&args[1], estimate_cost, |zset, step| {
        let ranks = get_ranks(zset);
        let mut count = ranks.len() - removed_count;
        if count == zset.len() {
            detached_zset = Some(std::mem::take(&mut **zset));
        } else {
            count = count.min(get_step_count(zset, step.max_cost));
            zset.remove_ranks(ranks.start..ranks.start + count);
        }
        removed_count += count;
        (removed_count == ranks.len())
            .then(|| zset.record_change(Event::zset(event), removed_count))
    })
    .await?;
    let cx = task.context();
    if let Some(detached_zset) = detached_zset {
        cx.keys.free_entry(Entry::with_value(b"", detached_zset, None));
    }
    Ok(cx.reply.add_count(removed_count))
}

/// The number of members that a step of `max_cost` removes.
#[inline]
fn get_step_count(zset: &Zset, max_cost: usize) -> usize {
    max_cost.div_ceil(zset.get_removal_cost())
}

/// How popped members are laid out in a reply.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PopReplyFormat {
    /// `[member, score]`
    Single,
    /// `[key, member, score]`
    SingleWithKey,
    /// `[member, score, ...]`, in pairs if the protocol has them.
    Many(usize),
    /// `[key, [[member, score], ...]]`
    ManyWithKey(usize),
}

/// A pop from one key, and its progress.
struct Pop<'a> {
    key: &'a Key<'a>,
    direction: Direction,
    format: PopReplyFormat,
    popped_count: usize,
}

impl<'a> Pop<'a> {
    #[inline(always)]
    fn new(key: &'a Key<'a>, direction: Direction, format: PopReplyFormat) -> Self {
        Self { key, direction, format, popped_count: 0 }
    }

    #[inline(always)]
    fn get_requested_count(&self) -> usize {
        match self.format {
            PopReplyFormat::Many(count) | PopReplyFormat::ManyWithKey(count) => count,
            PopReplyFormat::Single | PopReplyFormat::SingleWithKey => 1,
        }
    }

    /// Pops a single member, and returns whether the key exists.
    #[inline]
    fn run_once(&mut self, cx: &mut CommandContext<'_>) -> Result<bool, Error> {
        Ok(cx.keys.edit(self.key)?.and_then(|mut zset| self.step(&mut zset, 1, cx.reply)).is_some())
    }

    /// Returns whether the key exists.
    async fn run_in_steps(&mut self, task: &mut Task<'_>) -> Result<bool, Error> {
        let count = self.get_requested_count();
        let estimate_cost = |zset: &Zset| count.min(zset.len()) * zset.get_removal_cost();
        let result = task.edit_in_steps(self.key, estimate_cost, |zset, step| {
            self.step(zset, get_step_count(zset, step.max_cost), step.reply)
        });
        Ok(result.await?.is_some())
    }

    /// Pops at most `max_count` members into `reply`. Returns `Some` once the pop is complete.
    #[inline]
    fn step(
        &mut self,
        edit: &mut EditGuard<'_, Zset>,
        max_count: usize,
        reply: &mut Reply,
    ) -> Option<()> {
        let (zset, direction) = (&mut **edit, self.direction);
        let remaining_count = (self.get_requested_count() - self.popped_count).min(zset.len());
        if self.popped_count == 0 {
            self.add_header(remaining_count, reply);
        }
        let ranks = direction.select_range(0..zset.len(), 0, remaining_count.min(max_count));
        for item in zset.iter_range(ranks.clone(), direction, PrefetchMode::Members) {
            match self.format {
                PopReplyFormat::Many(_) => reply.add_pair_header(),
                PopReplyFormat::ManyWithKey(_) => _ = reply.add_array_len(2),
                PopReplyFormat::Single | PopReplyFormat::SingleWithKey => {}
            }
            reply::add_member_and_score(reply, item);
        }
        self.popped_count += ranks.len();
        zset.remove_ranks(ranks);
        if remaining_count > max_count {
            return None;
        }
        zset.prefetch_pops(direction);
        let event = if direction == Direction::Ascending { "zpopmin" } else { "zpopmax" };
        edit.record_change(Event::zset(event), self.popped_count);
        Some(())
    }

    #[inline]
    fn add_header(&self, count: usize, reply: &mut Reply) -> Replied {
        match self.format {
            PopReplyFormat::Single => reply.add_array_len(2),
            PopReplyFormat::SingleWithKey => {
                reply.add_array_len(3);
                reply.add_bulk(self.key)
            }
            PopReplyFormat::Many(_) => reply.add_pairs_len(count),
            PopReplyFormat::ManyWithKey(_) => {
                reply.add_array_len(2);
                reply.add_bulk(self.key);
                reply.add_array_len(count)
            }
        }
    }

    /// Propagates a plain pop, because a replica must neither block nor choose a key.
    fn propagate(&self, cx: &mut CommandContext<'_>) -> Replied {
        let name = if self.direction == Direction::Ascending { b"ZPOPMIN" } else { b"ZPOPMAX" };
        match self.format {
            PopReplyFormat::SingleWithKey => cx.state.propagator.propagate_as(&[name, self.key]),
            _ => cx.state.propagator.propagate_as(&[
                name,
                self.key,
                self.popped_count.format_into(&mut NumBuffer::new()).as_bytes(),
            ]),
        }
        Replied
    }
}

pub fn pop(cx: &mut CommandContext<'_>, args: Args<'_>, direction: Direction) -> CommandResult {
    let count = match args {
        [_, key] => {
            let has_key = Pop::new(key, direction, PopReplyFormat::Single).run_once(cx)?;
            return Ok(if has_key { Replied } else { cx.reply.add_array_len(0) });
        }
        [_, _, count] => count.parse_count(0, Error::NOT_POSITIVE)?,
        _ => return Err(Error::SYNTAX),
    };
    cx.run_task(args, async move |task, args| {
        let mut pop = Pop::new(&args[1], direction, PopReplyFormat::Many(count));
        Ok(if pop.run_in_steps(task).await? { Replied } else { task.reply().add_array_len(0) })
    })
}

pub(crate) fn blocking_pop(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    direction: Direction,
) -> CommandResult {
    let keys = &args[1..args.len() - 1];
    let timeout = &args[args.len() - 1];
    let deadline_ms = cx.parse_timeout_seconds(timeout)?;
    for key in keys {
        let mut pop = Pop::new(key, direction, PopReplyFormat::SingleWithKey);
        if pop.run_once(cx)? {
            return Ok(pop.propagate(cx));
        }
    }
    cx.block(args, keys, BlockSpec::new(ObjectType::Zset, deadline_ms))
}

pub(crate) fn multi_pop(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    is_blocking: bool,
) -> CommandResult {
    cx.run_task(args, async move |task, args| {
        let request = MultiPop::parse(task.context(), args, is_blocking, |end| match end {
            _ if end.matches_keyword("MIN") => Ok(Direction::Ascending),
            _ if end.matches_keyword("MAX") => Ok(Direction::Descending),
            _ => Err(Error::SYNTAX),
        })?;
        for key in request.keys {
            let mut pop = Pop::new(key, request.end, PopReplyFormat::ManyWithKey(request.count));
            if pop.run_in_steps(task).await? {
                return Ok(pop.propagate(task.context()));
            }
        }
        // A missing key has no checkpoint, so a command that blocks has never been suspended.
        request.block_or_reply_null(task.context(), ObjectType::Zset)
    })
}
