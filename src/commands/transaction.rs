//! MULTI, EXEC and WATCH.

use super::prelude::*;
use crate::client::{ClientFlags, Transaction};
use crate::engine::{prefetch_commands, recycle_args};

const BASE_FLAGS: Flags = NOSCRIPT.union(LOADING).union(STALE);
const FAST_FLAGS: Flags = BASE_FLAGS.union(FAST).union(ALLOW_BUSY);

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "transactions",
    acl: Acl::TRANSACTION,
    commands: &[
        Command::new("multi", 1, multi)
            .flags(FAST_FLAGS.union(UNQUEUED))
            .flags(REPLAYABLE)
            .doc("", "Starts queueing commands for EXEC."),
        Command::new("exec", 1, exec)
            .flags(BASE_FLAGS.union(SKIP_SLOWLOG).union(UNQUEUED))
            .flags(REPLAYABLE)
            .flags(RUNS_TRANSACTION)
            .doc("", "Runs the queued commands with nothing in between."),
        Command::new("discard", 1, discard)
            .flags(FAST_FLAGS.union(UNQUEUED))
            .doc("", "Discards the queued commands."),
        Command::new("watch", -2, watch)
            .flags(FAST_FLAGS.union(UNQUEUED))
            .keys(&[KeySpec::range(1, -1, 1, Access::RO)])
            .doc(
                "key [key ...]",
                "Makes the next EXEC do nothing if one of these keys changes first.",
            ),
        Command::new("unwatch", 1, unwatch).flags(FAST_FLAGS).doc("", "Stops watching every key."),
    ],
};

fn is_in_multi(cx: &CommandContext<'_>) -> bool {
    cx.state.clients[cx.client].flags.contains(ClientFlags::MULTI)
}

fn multi(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    if is_in_multi(cx) {
        return Err(Error::new("ERR MULTI calls can not be nested"));
    }
    let client = &mut cx.state.clients[cx.client];
    client.transaction.is_asking = client.is_asking();
    client.flags |= ClientFlags::MULTI;
    Ok(cx.reply.add_ok())
}

fn exec(cx: &mut CommandContext<'_>, exec_args: Args<'_>) -> CommandResult {
    if !is_in_multi(cx) {
        return Err(Error::new("ERR EXEC without MULTI"));
    }
    let Transaction { dirty_exec, write_count, .. } = cx.state.clients[cx.client].transaction;
    let dirty_cas = cx.is_watch_dirty();
    let mut queue = std::mem::take(&mut cx.state.clients[cx.client].transaction.queue);
    cx.end_transaction();
    if dirty_exec {
        return Err(Error::new("EXECABORT Transaction discarded because of previous errors."));
    }
    if dirty_cas {
        // The reply reveals a change to a watched key, which may still be unwritten.
        cx.keys.unwritten_keys_mut().record_read_of_all();
        return Ok(cx.reply.add_null_array());
    }
    if cx.origin == Origin::Primary
        && !queue.is_empty()
        && let Some(plan) = cx.take_transaction_plan()
    {
        return cx.run_sliced_transaction(exec_args, queue, &plan);
    }
    cx.reply.add_array_len(queue.len());
    if write_count > 1 {
        cx.state.propagator.expect_several_commands();
    }
    let mut args = recycle_args(std::mem::take(&mut cx.state.exec_args));
    queue.collect_args(&mut args);
    let mut requests = queue.requests(&args);
    let changes_before = cx.keys.dirty_count();
    for (index, request) in queue.encoded_requests().enumerate() {
        // The first few were prefetched as they were queued.
        if index % 32 == 0 && queue.len() > 8 {
            prefetch_commands(cx.keys, requests.clone().take(32));
        }
        let Some((entry, args)) = requests.next() else { break };
        if !cx.call_nested_request(entry, args, request, Origin::Exec)
            && cx.origin == Origin::Primary
        {
            cx.abort_primary_transaction(args, changes_before);
            break;
        }
    }
    drop(requests);
    cx.state.exec_args = recycle_args(args);
    queue.clear();
    cx.state.clients[cx.client].transaction.queue = queue;
    Ok(Replied)
}

fn discard(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    if !is_in_multi(cx) {
        return Err(Error::new("ERR DISCARD without MULTI"));
    }
    cx.end_transaction();
    Ok(cx.reply.add_ok())
}

fn watch(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if is_in_multi(cx) {
        return Err(Error::new("ERR WATCH inside MULTI is not allowed"));
    }
    for key in &args[1..] {
        cx.watch(key);
    }
    Ok(cx.reply.add_ok())
}

fn unwatch(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    cx.unwatch();
    Ok(cx.reply.add_ok())
}
