//! SLOWLOG.

use super::{LOADING_STALE_FLAGS, subcommand_error};
use crate::commands::prelude::*;

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[
        Command::container("slowlog", "Shows the commands that took too long."),
        Command::new("slowlog|get", -2, get)
            .flags(LOADING_STALE_FLAGS.union(ADMIN))
            .doc("[count]", "Returns the newest entries: ten, or this many, or all for -1."),
        Command::new("slowlog|len", 2, len)
            .flags(LOADING_STALE_FLAGS.union(ADMIN))
            .doc("", "Returns the number of entries."),
        Command::new("slowlog|reset", 2, reset)
            .flags(LOADING_STALE_FLAGS.union(ADMIN))
            .doc("", "Removes all entries."),
    ],
};

fn get(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let count = match &args[2..] {
        [] => 10,
        [count] if count.matches_keyword("-1") => usize::MAX,
        [count] => {
            count.parse_count(0, Error::new("ERR count should be greater than or equal to -1"))?
        }
        _ => return Err(subcommand_error(args)),
    };
    let entries = cx.state.observers.slow_log.entries.iter().take(count);
    cx.reply.add_array_len(entries.len());
    for entry in entries {
        cx.reply.add_array_len(6);
        cx.reply.add_integer(entry.id as i64);
        cx.reply.add_integer(entry.unix_seconds);
        cx.reply.add_integer(entry.micros as i64);
        cx.reply.add_array_len(entry.args.len());
        for arg in &entry.args {
            cx.reply.add_bulk(arg);
        }
        cx.reply.add_bulk_str(&entry.address);
        cx.reply.add_bulk(&entry.client_name);
    }
    Ok(Replied)
}

fn len(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_count(cx.state.observers.slow_log.entries.len()))
}

fn reset(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    cx.state.observers.slow_log.entries.clear();
    Ok(cx.reply.add_ok())
}
