//! Reading and changing a list by index or by value.

use std::ops::{ControlFlow, Range};

use super::parse_side;
use crate::commands::prelude::*;
use crate::values::list::SearchCursor;
use crate::values::{DynValue, End, List};

/// The integers that can be negated without overflow.
const NEGATABLE_RANGE: std::ops::RangeInclusive<i64> = -i64::MAX..=i64::MAX;

/// The indexes from `start` through `stop` that exist. Negative ones count from the tail.
fn resolve_range(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let [start, stop] = [start, stop].map(|index| if index < 0 { index + len } else { index });
    let start = start.max(0);
    let end = stop.min(len - 1) + 1;
    if start < end { start as usize..end as usize } else { 0..0 }
}

/// The end that a signed count or rank starts from.
fn end_by_sign(number: i64) -> End {
    if number < 0 { End::Tail } else { End::Head }
}

pub(crate) fn llen(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_count(cx.keys.get(&args[1])?.map_or(0, List::len)))
}

pub(crate) fn lindex(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let Some(list) = cx.keys.get::<List>(&args[1])? else { return Ok(cx.reply.add_null()) };
    let Some(index) = list.resolve_index(args[2].parse_integer()?) else {
        return Ok(cx.reply.add_null());
    };
    list.add_to_reply(End::Head, index, 1, cx.reply);
    Ok(Replied)
}

pub(crate) async fn lrange(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let start = args[2].parse_integer()?;
    let stop = args[3].parse_integer()?;
    let Some(list) = task.get::<List>(&args[1])? else { return Ok(task.reply().add_array_len(0)) };
    let indexes = resolve_range(start, stop, list.len());
    task.expect_cost(indexes.len()).await;
    task.reply().add_array_len(indexes.len());
    let mut elements = list.iter_from(End::Head, indexes.start);
    Ok(task
        .reply_for_each(indexes, move |reply, _| list.add_next_to_reply(&mut elements, reply))
        .await)
}

pub(crate) async fn lpos(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let zero_as_unlimited = |limit| if limit == 0 { usize::MAX } else { limit };
    let mut rank = 1;
    let mut count = None;
    let mut max_len = 0;
    let mut cursor = ArgCursor::new(&args[3..]);
    while !cursor.is_empty() {
        if let Some(value) = cursor.take_option("RANK") {
            rank = parse_rank(value)?;
        } else if let Some(value) = cursor.take_option("COUNT") {
            count = Some(value.parse_count(0, Error::new("ERR COUNT can't be negative"))?);
        } else if let Some(value) = cursor.take_option("MAXLEN") {
            max_len = value.parse_count(0, Error::new("ERR MAXLEN can't be negative"))?;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    let list = task.get::<List>(&args[1])?;
    let max_count = count.map_or(1, zero_as_unlimited);
    let mut skip_count = rank.unsigned_abs() - 1;
    let mut match_count = 0;
    let position = task.get_reply_position();
    let add_match = |index| {
        if skip_count > 0 {
            skip_count -= 1;
            return ControlFlow::Continue(());
        }
        task.reply().add_count(index);
        match_count += 1;
        if match_count == max_count { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    if let Some(list) = list {
        let element = IntOrBytes::parse(&args[2]);
        for cost in list.find_indexes_by_node(
            element,
            end_by_sign(rank),
            zero_as_unlimited(max_len),
            add_match,
        ) {
            task.checkpoint(cost).await;
        }
    }
    Ok(match (count, match_count) {
        (Some(_), _) => task.set_deferred_len(position, |reply| reply.add_array_len(match_count)),
        (None, 0) => task.reply().add_null(),
        (None, _) => Replied,
    })
}

fn parse_rank(arg: &Key) -> Result<i64, Error> {
    match arg.parse_integer_in_range(NEGATABLE_RANGE)? {
        0 => Err(Error::new(
            "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
             or use negative to start from the end of the list",
        )),
        rank => Ok(rank),
    }
}

pub(crate) fn lset(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut list = cx.keys.edit::<List>(&args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    let index = args[2].parse_integer()?;
    let was_set = match cx.state.large_args.get_list_element(&args[3]) {
        Some(element) => list.set_shared(index, element, &cx.state.config),
        None => list.set(index, IntOrBytes::Bytes(&args[3]), &cx.state.config),
    };
    if !was_set {
        return Err(Error::INDEX_RANGE);
    }
    list.commit(Event::list("lset"), 1);
    Ok(cx.reply.add_ok())
}

fn estimate_search_cost(list: &List) -> usize {
    list.len() * list.estimate_element_cost()
}

pub(crate) async fn linsert(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let side = parse_side(&args[2], ["BEFORE", "AFTER"])?;
    let (pivot, element) = (IntOrBytes::parse(&args[3]), IntOrBytes::Bytes(&args[4]));
    let mut cursor = SearchCursor::default();
    let edit = task.edit_in_steps(&args[1], estimate_search_cost, |list, step| {
        if !list.insert(pivot, side, element, &mut cursor, step.max_cost, &step.state.config)? {
            return Some(-1);
        }
        list.record_change(Event::list("linsert"), 1);
        Some(list.len() as i64)
    });
    let len = edit.await?.unwrap_or(0);
    Ok(task.reply().add_integer(len))
}

pub(crate) async fn lrem(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let count = args[2].parse_integer_in_range(NEGATABLE_RANGE)?;
    let limit = if count == 0 { usize::MAX } else { count.unsigned_abs() as usize };
    let (element, from) = (IntOrBytes::parse(&args[3]), end_by_sign(count));
    let mut cursor = SearchCursor::default();
    let edit = task.edit_in_steps(&args[1], estimate_search_cost, |list, step| {
        let removed_count =
            list.remove(element, from, limit, &mut cursor, step.max_cost, &step.state.config)?;
        list.record_change(Event::list("lrem"), removed_count);
        Some(removed_count)
    });
    let removed_count = edit.await?.unwrap_or(0);
    Ok(task.reply().add_count(removed_count))
}

pub(crate) async fn ltrim(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    const LTRIM_EVENT: Event = Event::list("ltrim");
    let start = args[2].parse_integer()?;
    let stop = args[3].parse_integer()?;
    let estimate_cost = |list: &List| {
        let removed_count = list.len() - resolve_range(start, stop, list.len()).len();
        removed_count.div_ceil(get_trimmed_per_cost_unit(list))
    };
    // The indexes to keep, and the length before the first step.
    let mut progress = None;
    task.edit_in_steps(&args[1], estimate_cost, |list, step| {
        let (kept, old_len) =
            progress.get_or_insert_with(|| (resolve_range(start, stop, list.len()), list.len()));
        let max_count = step.max_cost.saturating_mul(get_trimmed_per_cost_unit(list));
        let tail_count = (list.len() - kept.end).min(max_count);
        let head_count = kept.start.min(max_count - tail_count);
        let step_range = head_count..list.len() - tail_count;
        list.trim(step_range, &step.state.config);
        *kept = kept.start - head_count..kept.end - head_count;
        if list.len() > kept.len() {
            return None;
        }
        match *old_len - list.len() {
            // Redis sends the keyspace event even if nothing was removed.
            0 => list.record_event(LTRIM_EVENT),
            removed_count => list.record_change(LTRIM_EVENT, removed_count),
        }
        Some(())
    })
    .await?;
    Ok(task.reply().add_ok())
}

/// Whole nodes are freed, each at a cost of about eight units.
fn get_trimmed_per_cost_unit(list: &List) -> usize {
    match list.node_count() {
        1 => 1,
        node_count => (list.len() / node_count / 8).max(1),
    }
}
