//! DEBUG REHASH: pauses, single-steps or finishes the selected database's rehash.

use crate::commands::admin::subcommand_error;
use crate::commands::prelude::*;

pub fn rehash(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let buckets = match &args[2..] {
        [action] if action.matches_keyword("hold") || action.matches_keyword("resume") => {
            cx.keys.set_rehash_paused(action.matches_keyword("hold"));
            return Ok(cx.reply.add_ok());
        }
        [action] if action.matches_keyword("finish") => usize::MAX,
        [action] if action.matches_keyword("step") => 1,
        [action, count] if action.matches_keyword("step") => {
            count.parse_count(0, Error::NOT_POSITIVE)?
        }
        _ => return Err(subcommand_error(args)),
    };
    Ok(cx.reply.add_count(cx.keys.advance_rehash(buckets)))
}
