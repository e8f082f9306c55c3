//! ZUNION, ZINTER and ZDIFF, which reply with their result, store it, or only count it.

use super::reply::MemberListFormat;
use super::store_result;
use crate::commands::prelude::*;
use crate::keyspace::EntryRef;
use crate::text::parse_double;
use crate::values::zset::ScoredMember;
use crate::values::zset::algebra::{self, Aggregate, Members, Source};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Output {
    Reply,
    Store,
    Count,
}

struct CombineOptions {
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

pub(crate) fn combine_zsets(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    operation: Operation,
    output: Output,
) -> CommandResult {
    cx.run_task(args, async move |task, args| combine(task, args, operation, output).await)
}

async fn combine(
    task: &mut Task<'_>,
    args: Args<'_>,
    operation: Operation,
    output: Output,
) -> CommandResult {
    let rest = &args[if output == Output::Store { 2 } else { 1 }..];
    let key_count = match rest[0].parse_integer()? {
        count @ 1.. => count as usize,
        _ => {
            let name = args[0].to_ascii_lowercase();
            return Err(Error::from_parts(&[
                b"ERR at least 1 input key is needed for '",
                &name,
                b"' command",
            ]));
        }
    };
    let (keys, options) = rest[1..].split_at_checked(key_count).ok_or(Error::SYNTAX)?;
    let mut sources = lookup_sources(task, keys)?;
    let options = parse_options(options, operation, output, &mut sources)?;
    let (aggregate, budget) = (options.aggregate, task.budget());
    if output == Output::Count {
        let len = algebra::intersection_len(&mut sources, options.limit, budget).await;
        return Ok(task.reply().add_count(len));
    }
    let members = {
        let result = match operation {
            Operation::Union => algebra::union(&mut sources, aggregate, budget).await,
            Operation::Intersection => algebra::intersection(&mut sources, aggregate, budget).await,
            Operation::Difference => algebra::difference(&mut sources, budget).await,
        };
        if output == Output::Reply {
            let entries = result.sort_entries(budget).await;
            let items = entries.iter().copied().map(ScoredMember::Skiplist);
            let format = MemberListFormat { with_scores: options.with_scores };
            return Ok(format.add_all(task, entries.len(), items).await);
        }
        result.into_inner()
    };
    let event = match operation {
        Operation::Union => "zunionstore",
        Operation::Intersection => "zinterstore",
        Operation::Difference => "zdiffstore",
    };
    store_result(task, &args[1], members, Event::zset(event)).await
}

fn lookup_sources<'t>(task: &'t Task<'_>, keys: &[Key]) -> Result<Vec<Source<'t>>, Error> {
    keys.iter().map(|key| source_from_entry(task.lookup_read(key))).collect()
}

fn source_from_entry(entry: Option<EntryRef<'_>>) -> Result<Source<'_>, Error> {
    let members = match entry {
        Some(entry) => {
            entry.value().map(Members::Zset).or_else(|_| entry.value().map(Members::Set))?
        }
        None => Members::Missing,
    };
    Ok(Source { members, weight: 1.0 })
}

/// WEIGHTS are stored directly in `sources`.
fn parse_options(
    args: Args<'_>,
    operation: Operation,
    output: Output,
    sources: &mut [Source<'_>],
) -> Result<CombineOptions, Error> {
    let mut options =
        CombineOptions { aggregate: Aggregate::Sum, with_scores: false, limit: usize::MAX };
    let combines_scores = operation != Operation::Difference && output != Output::Count;
    let mut cursor = ArgCursor::new(args);
    while !cursor.is_empty() {
        if combines_scores && cursor.take_keyword("WEIGHTS") {
            let weights = cursor.next_args(sources.len()).ok_or(Error::SYNTAX)?;
            for (source, weight) in sources.iter_mut().zip(weights) {
                source.weight =
                    parse_double(weight).ok_or(Error::new("ERR weight value is not a float"))?;
            }
        } else if combines_scores && let Some(name) = cursor.take_option("AGGREGATE") {
            options.aggregate = parse_aggregate(name)?;
        } else if output == Output::Count
            && let Some(limit) = cursor.take_option("LIMIT")
        {
            let limit = limit.parse_count(0, Error::new("ERR LIMIT can't be negative"))?;
            options.limit = if limit == 0 { usize::MAX } else { limit };
        } else if output == Output::Reply && cursor.take_keyword("WITHSCORES") {
            options.with_scores = true;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    Ok(options)
}

fn parse_aggregate(name: &Key) -> Result<Aggregate, Error> {
    match name {
        _ if name.matches_keyword("SUM") => Ok(Aggregate::Sum),
        _ if name.matches_keyword("MIN") => Ok(Aggregate::Min),
        _ if name.matches_keyword("MAX") => Ok(Aggregate::Max),
        _ if name.matches_keyword("COUNT") => Ok(Aggregate::Count),
        _ => Err(Error::SYNTAX),
    }
}
