//! COMMAND: the command table, as clients see it.

mod docs;
mod info;
mod syntax;
mod tips;

use super::{LOADING_STALE_FLAGS, MapWriter};
use crate::command_table::{CommandEntry, CommandTable};
use crate::commands::prelude::*;
use crate::text::glob_match;

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::CONNECTION,
    commands: &[
        Command::new("command", -1, info)
            .flags(LOADING_STALE_FLAGS)
            .doc("", "Describes every command."),
        Command::new("command|count", 2, count)
            .flags(LOADING_STALE_FLAGS)
            .doc("", "Returns the number of commands."),
        Command::new("command|list", -2, list).flags(LOADING_STALE_FLAGS).doc(
            "[FILTERBY <MODULE module | ACLCAT category | PATTERN pattern>]",
            "Returns the names of commands and subcommands.",
        ),
        Command::new("command|info", -2, info)
            .flags(LOADING_STALE_FLAGS)
            .doc("[name [name ...]]", "Returns the arity, flags and key positions of commands."),
        Command::new("command|docs", -2, docs)
            .flags(LOADING_STALE_FLAGS)
            .doc("[name [name ...]]", "Returns the summary and arguments of commands."),
        Command::new("command|getkeys", -3, |cx, args| get_keys(cx, &args[2..], false))
            .flags(LOADING_STALE_FLAGS)
            .doc("command [arg [arg ...]]", "Returns the keys among a command's arguments."),
        Command::new("command|getkeysandflags", -3, |cx, args| get_keys(cx, &args[2..], true))
            .flags(LOADING_STALE_FLAGS)
            .doc("command [arg [arg ...]]", "Returns a command's keys, and what it does to each."),
    ],
};

/// Looks up the commands named in `args[2..]`, or returns all top-level commands if it is empty.
fn lookup_commands(
    table: &CommandTable,
    args: Args<'_>,
) -> Result<Vec<Option<&'static CommandEntry>>, Error> {
    // A short name can ask for kilobytes of reply, and can be repeated.
    const MAX_COMMAND_NAMES: usize = 10_000;
    match args.get(2..).unwrap_or_default() {
        [] => Ok(table.commands().iter().map(Some).collect()),
        names if names.len() <= MAX_COMMAND_NAMES => {
            Ok(names.iter().map(|name| table.find_by_full_name(name)).collect())
        }
        _ => Err(format!("ERR too many command names: the limit is {MAX_COMMAND_NAMES}").into()),
    }
}

fn count(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_count(cx.state.table.commands().len()))
}

fn list(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut entries: Vec<&CommandEntry> = cx.state.table.entries().collect();
    match &args[2..] {
        [] => {}
        [keyword, filter, value] if keyword.matches_keyword("filterby") => {
            match &filter.to_ascii_lowercase()[..] {
                b"module" => entries.clear(),
                b"aclcat" => entries.retain(|entry| {
                    entry.acl.iter_names().any(|(name, _)| value.matches_keyword(name))
                }),
                b"pattern" => {
                    entries.retain(|entry| glob_match(value, entry.name.as_bytes(), true))
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        _ => return Err(Error::SYNTAX),
    }
    cx.reply.add_array_len(entries.len());
    for entry in entries {
        cx.reply.add_bulk_str(entry.name);
    }
    Ok(Replied)
}

fn info(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let entries = lookup_commands(&cx.state.table, args)?;
    cx.reply.add_array_len(entries.len());
    for entry in entries {
        match entry {
            Some(entry) => info::write_command_info(cx.reply, entry),
            None => _ = cx.reply.add_null(),
        }
    }
    Ok(Replied)
}

fn docs(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let entries = lookup_commands(&cx.state.table, args)?;
    Ok(MapWriter::write(cx.reply, |fields| {
        for entry in entries.into_iter().flatten() {
            docs::write_command_docs(fields, entry);
        }
    }))
}

fn get_keys(cx: &mut CommandContext<'_>, request: Args<'_>, with_access: bool) -> CommandResult {
    let entry = cx.state.table.find(request).ok_or(Error::new("ERR Invalid command specified"))?;
    if entry.keys.iter().all(|spec| spec.access.contains(Access::NOT_KEY)) {
        return Err(Error::new("ERR The command has no key arguments"));
    }
    if !entry.accepts_arg_count(request.len()) {
        return Err(Error::new("ERR Invalid number of arguments specified for command"));
    }
    let mut key_positions = Vec::new();
    if !entry.find_keys(request, |index, access| key_positions.push((index, access))) {
        key_positions.clear();
    }
    if key_positions.is_empty() && !entry.flags.contains(NO_MANDATORY_KEYS) {
        return Err(Error::new("ERR Invalid arguments specified for command"));
    }
    cx.reply.add_array_len(key_positions.len());
    for (index, access) in key_positions {
        if with_access {
            cx.reply.add_array_len(2);
            cx.reply.add_bulk(&request[index]);
            info::write_key_flags(cx.reply, access - Access::INCOMPLETE - Access::VARIABLE_FLAGS);
        } else {
            cx.reply.add_bulk(&request[index]);
        }
    }
    Ok(Replied)
}
