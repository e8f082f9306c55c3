//! FCALL and FUNCTION.

use super::{is_flush_option, parse_invocation};
use crate::commands::prelude::*;
use crate::engine::State;
use crate::persistence::rdb_file::Payload;
use crate::scripting::{Library, LibrarySource, ProgramKind, RestorePolicy, Scripting};
use crate::text::glob_match;

pub(crate) fn fcall(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    is_read_only: bool,
) -> CommandResult {
    let functions = &Scripting::from_state(cx.state).functions;
    let Some(program) = functions.find_function(&args[1]) else {
        return Err(functions.describe_missing_function(&args[1]));
    };
    let key_count =
        args[2].parse_integer().map_err(|_| Error::new("ERR Bad number of keys provided"))?;
    program.run(cx, parse_invocation(args, key_count, is_read_only)?)
}

pub(crate) fn fcall_flags(state: &mut State, args: Args<'_>, flags: Flags) -> Flags {
    let program = Scripting::from_state(state).functions.find_function(&args[1]);
    program.and_then(|program| program.flags).map_or(flags, |declared| declared.apply_to(flags))
}

pub fn load(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let (options, source) = (&args[2..args.len() - 1], &args[args.len() - 1]);
    if let Some(option) = options.iter().find(|option| !option.matches_keyword("replace")) {
        return Err(Error::from_parts(&[b"ERR Unknown option given: ", option]));
    }
    let policy = if options.is_empty() { RestorePolicy::Append } else { RestorePolicy::Replace };
    let source = LibrarySource::parse(source)?;
    if policy == RestorePolicy::Append
        && Scripting::from_state(cx.state).functions.has_library(&source.name)
    {
        return Err(Error::from_parts(&[b"ERR Library '", &source.name, b"' already exists"]));
    }
    let done = cx.reply.add_bulk(&source.name);
    install(cx, vec![source], policy).map(|()| done)
}

pub fn restore(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let policy = match &args[3..] {
        [] => RestorePolicy::Append,
        [policy] if policy.matches_keyword("append") => RestorePolicy::Append,
        [policy] if policy.matches_keyword("replace") => RestorePolicy::Replace,
        [policy] if policy.matches_keyword("flush") => RestorePolicy::Flush,
        [_] => {
            return Err(Error::new(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
        _ => return Err(describe_arity_error(args)),
    };
    let payload = Payload::parse(&args[2]);
    let payload = payload.ok_or(Error::new("ERR DUMP payload version or checksum are wrong"))?;
    let sources = payload.into_libraries().ok_or(Error::new("ERR given type is not a function"))?;
    let sources = sources.iter().map(|source| LibrarySource::parse(source));
    install(cx, sources.collect::<Result<_, _>>()?, policy)?;
    Ok(cx.reply.add_ok())
}

fn install(
    cx: &mut CommandContext<'_>,
    sources: Vec<LibrarySource>,
    policy: RestorePolicy,
) -> Result<(), Error> {
    let is_replayed = cx.origin.is_replay();
    let seed = cx.state.rng.u64(..);
    Scripting::from_state(cx.state).functions.load(sources, policy, is_replayed, seed)?;
    cx.keys.add_dirty(1);
    Ok(())
}

pub fn dump(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let compress = cx.state.config.rdbcompression;
    let sources =
        Scripting::from_state(cx.state).functions.libraries().map(|library| &*library.source);
    Ok(cx.reply.add_bulk(&Payload::serialize_libraries(sources, compress)))
}

pub fn delete(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if !Scripting::from_state(cx.state).functions.remove(&args[2]) {
        return Err(Error::new("ERR Library not found"));
    }
    cx.keys.add_dirty(1);
    Ok(cx.reply.add_ok())
}

pub fn flush(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if args.len() > 3 {
        return Err(describe_arity_error(args));
    }
    if !is_flush_option(&args[2..]) {
        return Err(Error::new("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    Scripting::from_state(cx.state).functions = Default::default();
    cx.keys.add_dirty(1);
    Ok(cx.reply.add_ok())
}

fn describe_arity_error(args: Args<'_>) -> Error {
    let lead = b"ERR unknown subcommand or wrong number of arguments for '";
    Error::from_parts(&[lead, &args[1], b"'. Try FUNCTION HELP."])
}

pub fn list(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let (mut pattern, mut with_code) = (None, false);
    let mut options = ArgCursor::new(&args[2..]);
    while let Some(option) = options.next_arg() {
        if option.matches_keyword("withcode") && !with_code {
            with_code = true;
        } else if option.matches_keyword("libraryname") && pattern.is_none() {
            let missing = Error::new("ERR library name argument was not given");
            pattern = Some(options.next_arg().ok_or(missing)?);
        } else {
            return Err(Error::from_parts(&[b"ERR Unknown argument ", option]));
        }
    }
    let matches_pattern =
        |library: &&Library| pattern.is_none_or(|pattern| glob_match(pattern, &library.name, true));
    let libraries: Vec<_> =
        Scripting::from_state(cx.state).functions.libraries().filter(matches_pattern).collect();
    cx.reply.add_array_len(libraries.len());
    libraries.into_iter().for_each(|library| describe_library(cx.reply, library, with_code));
    Ok(Replied)
}

fn describe_library(reply: &mut Reply, library: &Library, with_code: bool) {
    reply.add_map_len(3 + usize::from(with_code));
    reply.add_bulk_str("library_name");
    reply.add_bulk(&library.name);
    reply.add_bulk_str("engine");
    reply.add_bulk_str("LUA");
    reply.add_bulk_str("functions");
    reply.add_array_len(library.functions.len());
    for function in library.functions.values() {
        reply.add_map_len(3);
        reply.add_bulk_str("name");
        reply.add_bulk(&function.program.name);
        reply.add_bulk_str("description");
        reply.add_bulk_value_or_null(function.description.as_deref().map(IntOrBytes::Bytes));
        reply.add_bulk_str("flags");
        let script_flags = function.program.flags.unwrap_or_default();
        reply.add_set_len(script_flags.names().count());
        script_flags.names().for_each(|name| _ = reply.add_status(name));
    }
    if with_code {
        reply.add_bulk_str("library_code");
        reply.add_bulk(&library.source);
    }
}

pub fn stats(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let (reply, restrictions) = (&mut *cx.reply, cx.state.server_flags);
    let Scripting { busy, functions, .. } = Scripting::from_state(cx.state);
    reply.add_map_len(2);
    reply.add_bulk_str("running_script");
    match busy {
        None => reply.add_null(),
        Some(busy) if busy.kind == ProgramKind::Script => return Err(restrictions.busy_error()),
        Some(busy) => {
            reply.add_map_len(3);
            reply.add_bulk_str("name");
            reply.add_bulk(&busy.name);
            reply.add_bulk_str("command");
            reply.add_array_len(busy.request.len());
            busy.request.iter().for_each(|word| _ = reply.add_bulk(word));
            reply.add_bulk_str("duration_ms");
            reply.add_integer(busy.elapsed_ms as i64)
        }
    };
    reply.add_bulk_str("engines");
    reply.add_map_len(1);
    reply.add_bulk_str("LUA");
    reply.add_map_len(2);
    reply.add_bulk_str("libraries_count");
    reply.add_count(functions.libraries().len());
    reply.add_bulk_str("functions_count");
    Ok(reply.add_count(functions.function_count()))
}
