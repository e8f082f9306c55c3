//! Pushing and popping.

use std::fmt::NumBuffer;

use super::{parse_end, pop_event, push_event};
use crate::client::BlockSpec;
use crate::commands::multi_pop::MultiPop;
use crate::commands::prelude::*;
use crate::config::Config;
use crate::engine::State;
use crate::keyspace::EditGuard;
use crate::values::{DynValue, End, List, ObjectType};

#[inline(always)]
pub fn push(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    end: End,
    may_create: bool,
) -> CommandResult {
    let write = cx.keys.lookup_write(&args[1]);
    if !may_create && write.get().is_none() {
        return Ok(cx.reply.add_integer(0));
    }
    let mut list = write.edit_or_create(List::default)?;
    let elements = args[2..].iter().map(|element| IntOrBytes::Bytes(element));
    let pushed_count = elements.len();
    let len = if cx.state.large_args.is_empty() {
        list.push(end, elements, &cx.state.config)
    } else {
        push_large_args(&mut list, end, &args[2..], cx.state)
    };
    list.commit(push_event(end), pushed_count);
    Ok(cx.reply.add_count(len))
}

/// Pushes `elements`, some of which may have been read into a node. Returns the new length.
#[cold]
fn push_large_args(list: &mut List, end: End, elements: Args<'_>, state: &State) -> usize {
    for element in elements {
        match state.large_args.get_list_element(element) {
            Some(element) => list.push_shared(end, element, &state.config),
            None => _ = list.push(end, std::iter::once(IntOrBytes::Bytes(element)), &state.config),
        }
    }
    list.len()
}

#[inline(always)]
pub fn pop(cx: &mut CommandContext<'_>, args: Args<'_>, end: End) -> CommandResult {
    if args.len() > 2 {
        return pop_with_count(cx, args, end);
    }
    let Some(mut list) = cx.keys.edit(&args[1])? else { return Ok(cx.reply.add_null()) };
    move_to_reply(&mut list, end, 1, cx.reply, &cx.state.config);
    list.commit(pop_event(end), 1);
    Ok(Replied)
}

#[inline(never)]
fn pop_with_count(cx: &mut CommandContext<'_>, args: Args<'_>, end: End) -> CommandResult {
    cx.run_task(args, async move |task, args| {
        let [_, key, count] = args else { return Err(Error::wrong_arity(pop_event(end).name)) };
        let count = count.parse_count(0, Error::NOT_POSITIVE)?;
        match pop_array(task, key, end, count, |_| {}).await? {
            Some(_) => Ok(Replied),
            None => Ok(task.reply().add_null_array()),
        }
    })
}

pub(crate) fn blocking_pop(cx: &mut CommandContext<'_>, args: Args<'_>, end: End) -> CommandResult {
    let keys = &args[1..args.len() - 1];
    let timeout = &args[args.len() - 1];
    let deadline_ms = cx.parse_timeout_seconds(timeout)?;
    for key in keys {
        let Some(mut list) = cx.keys.edit(key)? else { continue };
        add_key_name(cx.reply, key);
        move_to_reply(&mut list, end, 1, cx.reply, &cx.state.config);
        list.commit(pop_event(end), 1);
        cx.state.propagator.propagate_as(&[get_pop_command(end), key]);
        return Ok(Replied);
    }
    cx.block(args, keys, BlockSpec::new(ObjectType::List, deadline_ms))
}

/// LMPOP, and BLMPOP, which has a timeout before the same arguments.
pub(crate) async fn multi_pop<const IS_BLOCKING: bool>(
    task: &mut Task<'_>,
    args: Args<'_>,
) -> CommandResult {
    let request = MultiPop::parse(task.context(), args, IS_BLOCKING, parse_end)?;
    for key in request.keys {
        let add_prefix = |reply: &mut Reply| add_key_name(reply, key);
        if let Some(count) = pop_array(task, key, request.end, request.count, add_prefix).await? {
            task.state().propagator.propagate_as(&[
                get_pop_command(request.end),
                key,
                count.format_into(&mut NumBuffer::new()).as_bytes(),
            ]);
            return Ok(Replied);
        }
    }
    // A missing key reaches no checkpoint, so the command has not been suspended.
    request.block_or_reply_null(task.context(), ObjectType::List)
}

/// Begins the reply of a pop from one of several keys.
fn add_key_name(reply: &mut Reply, key: &Key) {
    reply.add_array_len(2);
    reply.add_bulk(key);
}

/// The command to propagate: a replica or AOF replay must neither block nor choose a key.
fn get_pop_command(end: End) -> &'static [u8] {
    if end == End::Head { b"LPOP" } else { b"RPOP" }
}

/// Pops up to `max_count` elements into an array, after what `add_prefix` writes. Returns their
/// number, or `None` if `key` does not exist.
#[inline(always)]
async fn pop_array(
    task: &mut Task<'_>,
    key: &Key<'_>,
    end: End,
    max_count: usize,
    add_prefix: impl Fn(&mut Reply),
) -> Result<Option<usize>, Error> {
    let estimate_cost = |list: &List| max_count.min(list.len()) * list.estimate_element_cost();
    let mut popped_count = 0;
    task.edit_in_steps(key, estimate_cost, |list, step| {
        let total_count = max_count.min(popped_count + list.len());
        if popped_count == 0 {
            add_prefix(step.reply);
            step.reply.add_array_len(total_count);
        }
        let max_step_count = step.max_cost.div_ceil(list.estimate_element_cost());
        let count = max_step_count.min(total_count - popped_count);
        if count > 0 {
            move_to_reply(list, end, count, step.reply, &step.state.config);
        }
        popped_count += count;
        if popped_count < total_count {
            return None;
        }
        list.record_change(pop_event(end), total_count);
        Some(total_count)
    })
    .await
}

#[inline(always)]
fn move_to_reply(
    edit: &mut EditGuard<'_, List>,
    end: End,
    count: usize,
    reply: &mut Reply,
    config: &Config,
) {
    let list = &mut **edit;
    list.add_to_reply(end, 0, count, reply);
    list.remove_from_end(end, count, config);
}
