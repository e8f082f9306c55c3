//! EVAL, EVALSHA and SCRIPT.

use std::rc::Rc;

use super::{is_flush_option, parse_invocation};
use crate::commands::prelude::*;
use crate::engine::State;
use crate::scripting::libraries::DIGEST_LEN;
use crate::scripting::{Program, Scripting, parse_shebang};

const NO_SCRIPT: Error = Error::new("NOSCRIPT No matching script. Please use EVAL.");

pub(crate) fn eval(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    is_read_only: bool,
) -> CommandResult {
    let invocation = parse_invocation(args, args[2].parse_integer()?, is_read_only)?;
    get_or_compile(cx.state, &args[1])?.run(cx, invocation)
}

#[inline]
fn get_or_compile(state: &mut State, source: &[u8]) -> Result<Rc<Program>, Error> {
    if let Some(program) = Scripting::from_state(state).scripts.find_by_source(source) {
        return Ok(program);
    }
    let seed = state.rng.u64(..);
    let scripts = &mut Scripting::from_state(state).scripts;
    let program = scripts.add(source, seed)?;
    state.stats.evicted_scripts += scripts.evict();
    Ok(program)
}

pub(crate) fn eval_flags(_: &mut State, args: Args<'_>, flags: Flags) -> Flags {
    let script_flags = parse_shebang(&args[1]).ok().and_then(|(flags, _)| flags);
    script_flags.map_or(flags, |declared| declared.apply_to(flags))
}

pub(crate) fn evalsha(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    is_read_only: bool,
) -> CommandResult {
    if args[1].len() != DIGEST_LEN {
        return Err(NO_SCRIPT);
    }
    let invocation = parse_invocation(args, args[2].parse_integer()?, is_read_only)?;
    Scripting::from_state(cx.state)
        .scripts
        .find_by_digest(&args[1])
        .ok_or(NO_SCRIPT)?
        .run(cx, invocation)
}

pub(crate) fn evalsha_flags(state: &mut State, args: Args<'_>, flags: Flags) -> Flags {
    let program = Scripting::from_state(state).scripts.find_by_digest(&args[1]);
    program.and_then(|program| program.flags).map_or(flags, |declared| declared.apply_to(flags))
}

pub fn load(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let seed = cx.state.rng.u64(..);
    let program = Scripting::from_state(cx.state).scripts.load(&args[2], seed)?;
    Ok(cx.reply.add_bulk(&program.name))
}

pub fn exists(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let scripts = &Scripting::from_state(cx.state).scripts;
    cx.reply.add_array_len(args.len() - 2);
    for digest in &args[2..] {
        cx.reply.add_flag(scripts.find_by_digest(digest).is_some());
    }
    Ok(Replied)
}

pub fn flush(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if !is_flush_option(&args[2..]) {
        return Err(Error::new("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    Scripting::from_state(cx.state).scripts = Default::default();
    Ok(cx.reply.add_ok())
}

pub(crate) fn debug(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    match &args[2] {
        mode if mode.matches_keyword("no") => Ok(cx.reply.add_ok()),
        mode if mode.matches_keyword("yes") || mode.matches_keyword("sync") => {
            Err(Error::new("ERR kuai has no Lua debugger"))
        }
        _ => Err(Error::new("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    }
}
