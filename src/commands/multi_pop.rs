//! Shared by list and sorted set pops: their key specs, and the arguments of LMPOP and ZMPOP.

use super::prelude::*;
use crate::client::BlockSpec;
use crate::values::ObjectType;

pub(crate) const POP_ACCESS: Access = Access::RW_ACCESS_DELETE;
pub(crate) const POP_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, POP_ACCESS)];
/// Every argument but the timeout.
pub(crate) const BLOCKING_POP_KEY_SPECS: &[KeySpec] = &[KeySpec::range(1, -2, 1, POP_ACCESS)];

/// `[timeout] numkeys key [key ...] end [COUNT count]`
pub(crate) struct MultiPop<'a, End> {
    args: Args<'a>,
    pub keys: Args<'a>,
    pub end: End,
    pub count: usize,
    /// `Some` if the command blocks. The inner value is `None` if there is no timeout.
    deadline_ms: Option<Option<i64>>,
}

impl<'a, End> MultiPop<'a, End> {
    pub fn parse(
        cx: &CommandContext<'_>,
        args: Args<'a>,
        is_blocking: bool,
        parse_end: fn(&Key) -> Result<End, Error>,
    ) -> Result<Self, Error> {
        let rest = &args[1 + usize::from(is_blocking)..];
        let key_count =
            rest[0].parse_count(1, Error::new("ERR numkeys should be greater than 0"))?;
        let Some((keys, [end, options @ ..])) = rest[1..].split_at_checked(key_count) else {
            return Err(Error::SYNTAX);
        };
        let end = parse_end(end)?;
        let (count, extra_args) = match options {
            [keyword, count, extra_args @ ..] if keyword.matches_keyword("COUNT") => (
                count.parse_count(1, Error::new("ERR count should be greater than 0"))?,
                extra_args,
            ),
            _ => (1, options),
        };
        if !extra_args.is_empty() {
            return Err(Error::SYNTAX);
        }
        let deadline_ms = is_blocking.then(|| cx.parse_timeout_seconds(&args[1])).transpose()?;
        Ok(Self { args, keys, end, count, deadline_ms })
    }

    /// Called when none of the keys exists. Blocks the client, or replies with a null array.
    pub(crate) fn block_or_reply_null(
        &self,
        cx: &mut CommandContext<'_>,
        object_type: ObjectType,
    ) -> CommandResult {
        match self.deadline_ms {
            Some(deadline_ms) => {
                cx.block(self.args, self.keys, BlockSpec::new(object_type, deadline_ms))
            }
            None => Ok(cx.reply.add_null_array()),
        }
    }
}
