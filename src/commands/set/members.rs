//! Adding, removing, testing and listing the members of a set.

use crate::commands::prelude::*;
use crate::commands::random_member::RandomMemberArgs;
use crate::commands::scan::{self, ScanOptions};
use crate::keyspace::EntryRef;
use crate::keyspace::replacement::Replacement;
use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::structures::Blob;
use crate::structures::dict::PREFETCH_BATCH_LEN;
use crate::values::{ObjectType, Set};

const SADD_EVENT: Event = Event::set("sadd");
const SREM_EVENT: Event = Event::set("srem");
const SPOP_EVENT: Event = Event::set("spop");

/// SPOP is propagated as SREMs of at most this many members, to bound the size of a command.
const MEMBERS_PER_SREM: usize = 1024;

pub(crate) fn sadd(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let added = add_members(cx, &args[1], &args[2..])?;
    Ok(cx.reply.add_count(added))
}

#[inline]
fn add_members(cx: &mut CommandContext<'_>, key: &Key, members: Args<'_>) -> Result<usize, Error> {
    let config = &cx.state.config;
    let mut set =
        cx.keys.edit_or_create(key, || Set::with_capacity(members.len(), &members[0], config))?;
    let added = set.insert_all(members, config);
    set.commit(SADD_EVENT, added);
    Ok(added)
}

pub(crate) fn srem(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let removed = remove_members(cx, &args[1], &args[2..])?;
    Ok(cx.reply.add_count(removed))
}

#[inline]
fn remove_members(
    cx: &mut CommandContext<'_>,
    key: &Key,
    members: Args<'_>,
) -> Result<usize, Error> {
    let Some(mut set) = cx.keys.edit::<Set>(key)? else { return Ok(0) };
    let removed = set.remove_all(members);
    set.commit(SREM_EVENT, removed);
    Ok(removed)
}

pub(crate) fn smove(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let source = &args[1];
    let destination = &args[2];
    let member = &args[3..];
    let Some(is_member) = cx.keys.edit::<Set>(source)?.map(|set| set.contains(&member[0])) else {
        return Ok(cx.reply.add_flag(false));
    };
    // A destination of another type must fail the command before the source has changed.
    cx.keys.edit::<Set>(destination)?;
    if is_member && !source.matches(destination) {
        remove_members(cx, source, member)?;
        add_members(cx, destination, member)?;
    }
    Ok(cx.reply.add_flag(is_member))
}

pub(crate) fn spop(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    match args {
        [_, key] => pop_one(cx, key),
        [_, _, _] => cx.run_task(args, pop_many),
        _ => Err(Error::SYNTAX),
    }
}

fn pop_one(cx: &mut CommandContext<'_>, key: &Key) -> CommandResult {
    let Some(mut set) = cx.keys.edit::<Set>(key)? else { return Ok(cx.reply.add_null()) };
    let member = set.pop(&mut cx.state.rng).expect("a stored set is never empty");
    cx.state.propagator.propagate_as(&[b"SREM", key, &member]);
    set.commit(SPOP_EVENT, 1);
    Ok(cx.reply.add_bulk(&member))
}

async fn pop_many(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    /// A random access and a removal.
    const POP_COST: usize = 16;
    let key = &args[1];
    let count = args[2].parse_count(0, Error::NOT_POSITIVE)?;
    let estimate_cost = |set: &Set| if count < set.len() { count * POP_COST } else { 0 };
    let mut remaining_count = count;
    let mut replacement = Replacement::default();
    let mut batch: Vec<Blob> = Vec::new();
    let edit = task.edit_in_steps(key, estimate_cost, |set, step| {
        if remaining_count == count {
            if count >= set.len() {
                return Some(PopScope::WholeSet);
            }
            step.reply.add_set_len(count);
            replacement = Replacement::new(step.max_cost < usize::MAX);
        }
        let propagator = &mut step.state.propagator;
        let mut cost = 0;
        while remaining_count > 0 {
            if cost >= step.max_cost {
                return None;
            }
            let member = set.pop(&mut step.state.rng).expect("count is less than the length");
            remaining_count -= 1;
            cost += POP_COST + member.len() / BYTES_PER_COST_UNIT;
            step.reply.add_bulk(&member);
            if replacement.is_needed(propagator) {
                batch.push(member);
                if batch.len() == MEMBERS_PER_SREM || remaining_count == 0 {
                    let mut command: Vec<&[u8]> = vec![b"SREM", key];
                    command.extend(batch.iter().map(|member| &**member));
                    replacement.add_command(propagator, &command);
                    batch.clear();
                }
            }
        }
        replacement.commit(propagator);
        set.record_change(SPOP_EVENT, count);
        Some(PopScope::Subset)
    });
    match edit.await? {
        None => Ok(task.reply().add_set_len(0)),
        Some(PopScope::Subset) => Ok(Replied),
        Some(PopScope::WholeSet) => pop_all(task, key).await,
    }
}

enum PopScope {
    Subset,
    WholeSet,
}

/// Replies with the set at `key`, which exists, and deletes the key.
async fn pop_all(task: &mut Task<'_>, key: &Key<'_>) -> CommandResult {
    let set = task.peek(key).map(EntryRef::value::<Set>).ok_or(Error::NO_SUCH_KEY)??;
    let len = set.len();
    let replied = reply_with_members(task, set).await;
    let cx = task.context();
    cx.keys.resume_edit::<Set>(key)?.ok_or(Error::NO_SUCH_KEY)?.commit(SPOP_EVENT, len);
    cx.keys.delete(key);
    cx.propagate_as_deletion(key);
    Ok(replied)
}

pub(crate) fn scard(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_count(cx.keys.get::<Set>(&args[1])?.map_or(0, Set::len)))
}

pub(crate) fn sismember(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_flag(cx.keys.get::<Set>(&args[1])?.is_some_and(|set| set.contains(&args[2]))))
}

pub(crate) fn smismember(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let set = cx.keys.get::<Set>(&args[1])?;
    let members = &args[2..];
    let replied = cx.reply.add_array_len(members.len());
    for batch in members.chunks(PREFETCH_BATCH_LEN) {
        set.inspect(|set| set.prefetch_all(batch));
        for member in batch {
            cx.reply.add_flag(set.is_some_and(|set| set.contains(member)));
        }
    }
    Ok(replied)
}

pub(crate) async fn smembers(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let Some(set) = task.get::<Set>(&args[1])? else { return Ok(task.reply().add_set_len(0)) };
    Ok(reply_with_members(task, set).await)
}

#[inline(always)]
async fn reply_with_members(task: &Task<'_>, set: &Set) -> Replied {
    task.expect_cost(set.len()).await;
    task.reply().add_set_len(set.len());
    task.reply_for_each(set.iter(), |reply, member| _ = reply.add_bulk_value(member)).await
}

pub(crate) fn srandmember(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if args.len() > 2 {
        return cx.run_task(args, sample_members);
    }
    let set = cx.keys.get::<Set>(&args[1])?;
    let member = set.and_then(|set| set.get_random_member(&mut cx.state.rng));
    Ok(cx.reply.add_bulk_value_or_null(member))
}

async fn sample_members(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let options = RandomMemberArgs::parse(&args[2..], None)?;
    let set = task.get::<Set>(&args[1])?;
    let result = options
        .write_reply(task, set.map_or(0, Set::len), async |writer, rng| {
            let Some(set) = set else { return };
            let add = |member| writer.add_item(member, |_| Replied);
            set.sample_members(options.sample_spec, rng, task.budget(), add).await;
        })
        .await;
    result.inspect_err(|_| task.context().handle_oversized_reply())
}

pub(crate) async fn sscan(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let cursor = scan::parse_cursor(&args[2])?;
    let Some(set) = task.get::<Set>(&args[1])? else {
        return Ok(scan::add_header(&mut task.reply(), 0, 0));
    };
    let scan = ScanOptions::parse(cursor, &args[3..], Some(ObjectType::Set))?;
    let replied = scan.reply_with_items(task, |cursor, reply, counts| {
        set.scan(cursor, |member| {
            counts.visited_count += 1;
            if scan.matches(member) {
                reply.add_bulk_value(member);
                counts.element_count += 1;
            }
        })
    });
    Ok(replied.await)
}
