//! XTRIM, and the trimming options that XADD shares.

use std::fmt::NumBuffer;

use super::ids::parse_strict_id;
use crate::commands::prelude::*;
use crate::values::Stream;
use crate::values::stream::{
    DeleteStrategy, StreamIdBuffer, TrimCursor, TrimResult, TrimSpec, TrimStrategy,
};

pub(crate) const XTRIM_EVENT: Event = Event::stream("xtrim");

pub(crate) fn parse_delete_policy(option: &Key) -> Option<DeleteStrategy> {
    let all = [DeleteStrategy::KeepRef, DeleteStrategy::DelRef, DeleteStrategy::Acked];
    all.into_iter().find(|&delete_policy| option.matches_keyword(policy_keyword(delete_policy)))
}

fn policy_keyword(delete_policy: DeleteStrategy) -> &'static str {
    match delete_policy {
        DeleteStrategy::KeepRef => "KEEPREF",
        DeleteStrategy::DelRef => "DELREF",
        DeleteStrategy::Acked => "ACKED",
    }
}

#[derive(Default)]
pub(crate) struct TrimOptions {
    strategy: Option<TrimStrategy>,
    approximate: bool,
    limit: Option<usize>,
    delete_policy: Option<DeleteStrategy>,
}

impl TrimOptions {
    /// Consumes a trim option if `cursor` is at one, and returns whether it did.
    #[inline]
    pub(crate) fn parse_option(&mut self, cursor: &mut ArgCursor<'_>) -> Result<bool, Error> {
        if let Some(value) = cursor.take_option("maxlen") {
            let threshold = self.parse_threshold(value, cursor)?;
            let max_len = parse_non_negative(threshold, "ERR The MAXLEN argument must be >= 0.")?;
            self.strategy = Some(TrimStrategy::MaxLen(max_len));
        } else if let Some(value) = cursor.take_option("minid") {
            let threshold = self.parse_threshold(value, cursor)?;
            self.strategy = Some(TrimStrategy::MinId(parse_strict_id(threshold)?));
        } else if let Some(value) = cursor.take_option("limit") {
            self.limit = Some(parse_non_negative(value, "ERR The LIMIT argument must be >= 0.")?);
        } else if self.delete_policy.is_none()
            && let Some(delete_policy) = cursor.peek().and_then(parse_delete_policy)
        {
            cursor.next_arg();
            self.delete_policy = Some(delete_policy);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Returns the threshold of MAXLEN or MINID: `value`, or the next argument after `~` or `=`.
    #[inline]
    fn parse_threshold<'a>(
        &mut self,
        value: &'a Key<'a>,
        cursor: &mut ArgCursor<'a>,
    ) -> Result<&'a Key<'a>, Error> {
        if self.strategy.is_some() {
            return Err(Error::new(
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
            ));
        }
        if matches!(value.bytes(), b"~" | b"=")
            && let Some(threshold) = cursor.next_arg()
        {
            self.approximate = value.bytes() == b"~";
            return Ok(threshold);
        }
        Ok(value)
    }

    /// Validates the options and returns the trim. `is_required` is set by XTRIM.
    #[inline]
    pub(crate) fn build(
        self,
        cx: &CommandContext<'_>,
        is_required: bool,
    ) -> Result<Option<TrimSpec>, Error> {
        let fail = |text| Err(Error::new(text));
        let limit = match (self.strategy, self.limit) {
            (None, Some(1..)) => {
                return fail(
                    "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
                );
            }
            (None, _) if is_required => {
                return fail("ERR syntax error, XTRIM must be called with a trimming strategy");
            }
            // Redis propagates the LIMIT along with the exact result that it led to.
            _ if cx.origin.is_replay() => usize::MAX,
            (_, Some(_)) if !self.approximate => {
                return fail("ERR syntax error, LIMIT cannot be used without the special ~ option");
            }
            (_, Some(limit @ 1..)) => limit,
            (_, None) if self.approximate => default_limit(cx.state.config.stream_node_max_entries),
            _ => usize::MAX,
        };
        let delete_policy = self.delete_policy.unwrap_or_default();
        let approximate = self.approximate;
        Ok(self.strategy.map(|keep| TrimSpec {
            strategy: keep,
            delete_strategy: delete_policy,
            approximate,
            limit,
        }))
    }
}

/// The entries of about 100 nodes, so that one command does not stall the server.
fn default_limit(node_entries: usize) -> usize {
    if node_entries == 0 { 10_000 } else { node_entries.saturating_mul(100).min(1_000_000) }
}

#[inline]
fn parse_non_negative(text: &Key, error: &'static str) -> Result<usize, Error> {
    usize::try_from(text.parse_integer()?).map_err(|_| Error::new(error))
}

/// Buffers for the numeric arguments of a propagated trim.
pub(crate) struct TrimArgBuffers {
    length: NumBuffer<usize>,
    id: StreamIdBuffer,
}

impl Default for TrimArgBuffers {
    fn default() -> Self {
        Self { length: NumBuffer::new(), id: StreamIdBuffer::default() }
    }
}

impl TrimArgBuffers {
    /// Returns options that reproduce a trim exactly. The effect of `~` depends on node boundaries,
    /// which may differ on a replica, so it is replaced with the resulting exact bound.
    pub(crate) fn format_exact_args(
        &mut self,
        trim: &TrimSpec,
        trimmed: &TrimResult,
        remaining_len: usize,
    ) -> impl Iterator<Item = &[u8]> {
        let keep = match trim.delete_strategy {
            _ if !trim.approximate => trim.strategy,
            DeleteStrategy::Acked => TrimStrategy::MinId(trimmed.stopped_at),
            _ => TrimStrategy::MaxLen(remaining_len),
        };
        let bound: [&[u8]; 3] = match keep {
            TrimStrategy::MaxLen(count) => {
                [b"MAXLEN", b"=", count.format_into(&mut self.length).as_bytes()]
            }
            TrimStrategy::MinId(id) => [b"MINID", b"=", id.format_into(&mut self.id)],
        };
        let delete_policy = (trim.delete_strategy != DeleteStrategy::KeepRef)
            .then(|| policy_keyword(trim.delete_strategy).as_bytes());
        bound.into_iter().chain(delete_policy)
    }
}

pub(crate) async fn xtrim(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let mut options = TrimOptions::default();
    let mut cursor = ArgCursor::new(&args[2..]);
    while !cursor.is_empty() {
        if !options.parse_option(&mut cursor)? {
            return Err(Error::SYNTAX);
        }
    }
    let Some(trim) = options.build(task.context(), true)? else {
        return Ok(task.reply().add_count(0));
    };
    let max_cost = task.budget().get_remaining();
    let estimate_cost =
        |stream: &Stream| if stream.is_trim_long(&trim, max_cost) { usize::MAX } else { 0 };
    let mut trim_cursor = TrimCursor::default();
    let edit = task.edit_in_steps(&args[1], estimate_cost, |stream, step| {
        let trimmed = stream.trim(&trim, &mut trim_cursor, step.max_cost)?;
        if trimmed.removed > 0 && trim.approximate {
            let mut buffers = TrimArgBuffers::default();
            let mut command = vec![&*args[0], &args[1]];
            command.extend(buffers.format_exact_args(&trim, &trimmed, stream.entries.len()));
            step.state.propagator.propagate_as(&command);
        }
        stream.record_change(XTRIM_EVENT, trimmed.removed);
        Some(trimmed.removed)
    });
    let removed_count = edit.await?.unwrap_or(0);
    Ok(task.reply().add_count(removed_count))
}
