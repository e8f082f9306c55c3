//! Scripts and functions: the command entries, and what the two have in common.

mod function;
mod script;

use super::prelude::*;
use crate::engine::Handler;
use crate::scripting::{Invocation, ProgramKind, Scripting};

const RUN_FLAGS: Flags = NOSCRIPT.union(STALE).union(SKIP_MONITOR).union(NO_MANDATORY_KEYS);
const LOAD_FLAGS: Flags = WRITE.union(DENYOOM).union(NOSCRIPT);

/// A script may do anything to its keys, so the entry declares every kind of access.
const fn create_write_entry(name: &'static str, handler: Handler) -> Command {
    Command::new(name, -3, handler)
        .flags(RUN_FLAGS.union(MAY_REPLICATE))
        .keys(const { &[KeySpec::counted(2, Access::RW_ACCESS_UPDATE)] })
}

const fn create_read_only_entry(name: &'static str, handler: Handler) -> Command {
    Command::new(name, -3, handler)
        .flags(RUN_FLAGS.union(READONLY))
        .keys(const { &[KeySpec::counted(2, Access::RO_ACCESS)] })
}

const EVAL: &str = "script numkeys [key [key ...]] [arg [arg ...]]";
const EVALSHA: &str = "sha1 numkeys [key [key ...]] [arg [arg ...]]";
const FCALL: &str = "function numkeys [key [key ...]] [arg [arg ...]]";

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "scripting",
    acl: Acl::SCRIPTING,
    commands: &[
        create_write_entry("eval", |cx, args| script::eval(cx, args, false))
            .adjust_flags(script::eval_flags)
            .doc(EVAL, "Runs a Lua script, and caches it for EVALSHA."),
        create_read_only_entry("eval_ro", |cx, args| script::eval(cx, args, true))
            .adjust_flags(script::eval_flags)
            .doc(EVAL, "Runs a Lua script that may not write."),
        create_write_entry("evalsha", |cx, args| script::evalsha(cx, args, false))
            .adjust_flags(script::evalsha_flags)
            .doc(EVALSHA, "Runs the cached script with this SHA-1."),
        create_read_only_entry("evalsha_ro", |cx, args| script::evalsha(cx, args, true))
            .adjust_flags(script::evalsha_flags)
            .doc(EVALSHA, "Runs the cached script with this SHA-1, which may not write."),
        create_write_entry("fcall", |cx, args| function::fcall(cx, args, false))
            .adjust_flags(function::fcall_flags)
            .doc(FCALL, "Calls a function of a loaded library."),
        create_read_only_entry("fcall_ro", |cx, args| function::fcall(cx, args, true))
            .adjust_flags(function::fcall_flags)
            .doc(FCALL, "Calls a function that is declared not to write."),
        Command::container("script", "Manages the kept scripts."),
        Command::new("script|debug", 3, script::debug)
            .flags(NOSCRIPT)
            .doc("YES|SYNC|NO", "Accepts only NO, since there is no debugger."),
        Command::new("script|exists", -3, script::exists)
            .flags(NOSCRIPT)
            .doc("sha1 [sha1 ...]", "Says which of these scripts are cached."),
        Command::new("script|flush", -2, script::flush)
            .flags(NOSCRIPT)
            .flags(REPLAYABLE)
            .doc("[ASYNC|SYNC]", "Empties the script cache."),
        Command::new("script|kill", 2, |cx, _| kill(cx, ProgramKind::Script))
            .flags(NOSCRIPT.union(ALLOW_BUSY))
            .doc("", "Stops the busy script, unless it has written."),
        Command::new("script|load", 3, script::load)
            .flags(NOSCRIPT.union(STALE))
            .flags(REPLAYABLE)
            .doc("script", "Caches a script without running it, and returns its SHA-1."),
        Command::container("function", "Manages the libraries of functions."),
        Command::new("function|delete", 3, function::delete)
            .flags(WRITE.union(NOSCRIPT))
            .doc("library-name", "Removes a library and its functions."),
        Command::new("function|dump", 2, function::dump)
            .flags(NOSCRIPT)
            .doc("", "Returns every library as a payload for FUNCTION RESTORE."),
        Command::new("function|flush", -2, function::flush)
            .flags(WRITE.union(NOSCRIPT))
            .doc("[ASYNC|SYNC]", "Removes every library."),
        Command::new("function|kill", 2, |cx, _| kill(cx, ProgramKind::Function))
            .flags(NOSCRIPT.union(ALLOW_BUSY))
            .doc("", "Stops the busy function, unless it has written."),
        Command::new("function|list", -2, function::list)
            .flags(NOSCRIPT)
            .doc("[LIBRARYNAME pattern] [WITHCODE]", "Describes the libraries."),
        Command::new("function|load", -3, function::load)
            .flags(LOAD_FLAGS)
            .doc("[REPLACE] function-code", "Loads a library, and returns its name."),
        Command::new("function|restore", -3, function::restore)
            .flags(LOAD_FLAGS)
            .doc("payload [FLUSH|APPEND|REPLACE]", "Loads what FUNCTION DUMP returned."),
        Command::new("function|stats", 2, function::stats)
            .flags(NOSCRIPT.union(ALLOW_BUSY))
            .doc("", "Shows the busy function, and how many are loaded."),
    ],
};

#[inline]
fn parse_invocation(
    args: Args<'_>,
    key_count: i64,
    is_read_only: bool,
) -> Result<Invocation<'_>, Error> {
    let Ok(key_count) = usize::try_from(key_count) else {
        return Err(Error::new("ERR Number of keys can't be negative"));
    };
    let Some((keys, arguments)) = args[3..].split_at_checked(key_count) else {
        return Err(Error::new("ERR Number of keys can't be greater than number of args"));
    };
    Ok(Invocation { request: args, keys, arguments, is_read_only })
}

/// Both options mean the same: the interpreter is closed at once.
fn is_flush_option(options: Args<'_>) -> bool {
    match options {
        [] => true,
        [option] => option.matches_keyword("sync") || option.matches_keyword("async"),
        _ => false,
    }
}

fn kill(cx: &mut CommandContext<'_>, kind: ProgramKind) -> CommandResult {
    let Some(busy) = &mut Scripting::from_state(cx.state).busy else {
        return Err(Error::new("NOTBUSY No scripts in execution right now."));
    };
    if busy.has_written {
        return Err(Error::new(
            "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.",
        ));
    }
    if busy.kind != kind {
        return Err(cx.state.server_flags.busy_error());
    }
    busy.is_killed = true;
    Ok(cx.reply.add_ok())
}
