//! DEBUG: switches and views for tests. It is off unless `enable-debug-command` allows it.

mod cluster;
mod digest;
mod inspect;
mod protocol;
mod rehash;

use std::fmt::NumBuffer;
use std::time::Duration;

use super::{ADMIN_FLAGS, check_protected_command, subcommand_error};
use crate::commands::prelude::*;
use crate::commands::{persistence, replication};
use crate::scripting::Scripting;
use crate::text::{parse_double, parse_memory_size, quote_bytes};

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[Command::new("debug", -2, debug).flags(ADMIN_FLAGS).doc(
        "subcommand [arg [arg ...]]",
        "Runs a switch or a view meant for tests. DEBUG HELP lists them.",
    )],
};

/// As in Redis, these are not command table entries: ACLs and statistics see only DEBUG.
const SUBCOMMANDS: &[Command] = &[
    Command::new("digest", 2, digest::digest_dataset)
        .doc("", "Returns a checksum of all the data."),
    Command::new("digest-value", -2, digest::digest_values)
        .doc("[key ...]", "Returns a checksum of each value."),
    Command::new("object", 3, inspect::object).doc("key", "Describes how a value is stored."),
    Command::new("listpack", 3, inspect::listpack)
        .doc("key", "Logs the size of a value that is one ziplist."),
    Command::new("htstats", -3, inspect::htstats).doc("db", "Describes a database's hash table."),
    Command::new("rehash", -3, rehash::rehash).doc(
        "<HOLD | STEP [buckets] | FINISH | RESUME>",
        "Holds this database's rehash, or moves it on and returns the buckets left.",
    ),
    Command::new("populate", -3, populate)
        .doc("count [prefix [size]]", "Creates the missing keys of key:0, key:1..."),
    Command::new("protocol", 3, protocol::protocol)
        .doc("type", "Returns a sample of one of RESP's types."),
    Command::new("error", 3, |_, args| Err(Error::from_parts(&[&args[2]])))
        .doc("text", "Returns this error."),
    Command::new("reload", -2, persistence::debug_reload)
        .doc("[MERGE] [NOFLUSH] [NOSAVE]", "Saves a snapshot, empties the server and loads it."),
    Command::new("loadaof", 2, persistence::debug_loadaof)
        .doc("", "Empties the server and replays the AOF."),
    Command::new("change-repl-id", 2, replication::debug_change_repl_id)
        .doc("", "Renames the stream, so that replicas that reconnect need a snapshot."),
    Command::new("replicate", -3, replication::debug_replicate)
        .doc("command [arg ...]", "Sends a command to the replicas without running it."),
    Command::new("clusterlink", 5, cluster::kill_link)
        .doc("KILL <to|from|all> node-id", "Closes the bus links with a node."),
    Command::new("drop-cluster-packet-filter", 3, cluster::set_packet_filter)
        .doc("packet-type", "Discards the bus messages of one type, or none with -1."),
    Command::new("log", 3, log_message).doc("message", "Writes to the server's log."),
    Command::new("sleep", 3, sleep).doc("seconds", "Stops the whole server for a while."),
    Command::new("set-active-expire", 3, set_active_expire)
        .doc("<0|1>", "Says whether cron removes expired keys."),
    Command::new("pause-cron", 3, pause_cron).doc("<0|1>", "Stops or restarts periodic work."),
    Command::new("set-disable-deny-scripts", 3, set_disable_deny_scripts)
        .doc("<0|1>", "Lets scripts call any command."),
    Command::new("quicklist-packed-threshold", 3, quicklist_packed_threshold)
        .doc("size", "Has no effect: a list keeps an element of any size in a ziplist."),
    Command::new("help", 2, help).doc("", "Lists the subcommands."),
];

fn debug(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    check_protected_command(cx, cx.state.config.enable_debug_command, "debug")?;
    // Its keys are not declared, and it may replace the whole data set.
    cx.complete_all_lock_holders();
    let found = SUBCOMMANDS.iter().find(|command| {
        args[1].matches_keyword(command.name) && command.accepts_arg_count(args.len())
    });
    (found.ok_or_else(|| subcommand_error(args))?.handler)(cx, args)
}

fn help(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    Ok(crate::engine::write_help(
        cx.reply,
        "debug",
        SUBCOMMANDS.iter().map(|command| &command.spec),
    ))
}

fn populate(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let (prefix, size) = match &args[3..] {
        [] => (&b"key"[..], 0),
        [prefix] => (prefix.bytes(), 0),
        [prefix, size] => (prefix.bytes(), size.parse_count(0, Error::NOT_POSITIVE)?),
        _ => return Err(subcommand_error(args)),
    };
    let count = args[2].parse_count(0, Error::NOT_POSITIVE)?;
    if size > cx.state.config.proto_max_bulk_len {
        return Err(Error::STRING_TOO_LONG);
    }
    const MIN_KEY_BYTES: usize = 32;
    if count.saturating_mul(MIN_KEY_BYTES + prefix.len() + size)
        > *crate::os::process::SYSTEM_MEMORY
    {
        return Err(Error::new("OOM that many keys would not fit in this machine's memory"));
    }
    for number in 0..count {
        let name = [prefix, b":", number.format_into(&mut NumBuffer::new()).as_bytes()].concat();
        let mut value = format!("value:{number}").into_bytes();
        if size > 0 {
            value.resize(size, 0);
        }
        let mut guard = cx.keys.lookup_write(&Key::new(&name));
        if guard.get().is_none() {
            guard.set_string(IntOrBytes::Bytes(&value), None);
            guard.commit(Event::SILENT);
            cx.state.propagator.propagate_as(&[b"SET", &name[..], &value]);
        }
    }
    Ok(cx.reply.add_ok())
}

fn log_message(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    log::warn!("DEBUG LOG: {}", quote_bytes(&args[2]));
    Ok(cx.reply.add_ok())
}

fn sleep(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let seconds = parse_double(&args[2]).unwrap_or(0.0);
    std::thread::sleep(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    // The rest of a pipeline sees the new time. Within EXEC, the cached time is frozen.
    if cx.origin == Origin::Client {
        cx.refresh_time();
    }
    Ok(cx.reply.add_ok())
}

fn is_nonzero(argument: &Key) -> bool {
    argument.parse_integer().is_ok_and(|number| number != 0)
}

fn set_active_expire(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    cx.state.cron.is_active_expire_paused = !is_nonzero(&args[2]);
    Ok(cx.reply.add_ok())
}

fn pause_cron(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    cx.state.cron.is_paused = is_nonzero(&args[2]);
    Ok(cx.reply.add_ok())
}

fn set_disable_deny_scripts(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Scripting::from_state(cx.state).allows_every_command = is_nonzero(&args[2]);
    Ok(cx.reply.add_ok())
}

fn quicklist_packed_threshold(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    match parse_memory_size(&args[2]) {
        Some(size) if size < 1 << 32 => Ok(cx.reply.add_ok()),
        _ => Err(Error::new(
            "ERR argument must be a memory value bigger than 1 and smaller than 4gb",
        )),
    }
}
