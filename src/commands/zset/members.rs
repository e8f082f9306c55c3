//! Reading members: by name, at random, or with ZSCAN.

use super::{PREFETCH_BATCH_LEN, reply};
use crate::commands::prelude::*;
use crate::commands::random_member::RandomMemberArgs;
use crate::commands::scan::{self, ScanOptions};
use crate::values::zset::{Direction, ScoredMember};
use crate::values::{ObjectType, Zset};

pub(crate) fn zcard(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_count(cx.keys.get(&args[1])?.map_or(0, Zset::len)))
}

pub(crate) fn zscore(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(reply_for_each_member(
        cx.reply,
        cx.keys.get(&args[1])?,
        &args[2..],
        reply::add_score,
        Reply::add_null,
    ))
}

pub(crate) fn zmscore(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let zset = cx.keys.get(&args[1])?;
    cx.reply.add_array_len(args.len() - 2);
    Ok(reply_for_each_member(cx.reply, zset, &args[2..], reply::add_score, Reply::add_null))
}

/// Writes a reply for each of `members`, in order, with `on_found` or `on_missing`.
#[inline]
pub(crate) fn reply_for_each_member(
    out: &mut Reply,
    zset: Option<&Zset>,
    members: &[Key],
    on_found: impl Fn(&mut Reply, ScoredMember<'_>) -> Replied,
    on_missing: impl Fn(&mut Reply) -> Replied,
) -> Replied {
    for batch in members.chunks(PREFETCH_BATCH_LEN) {
        zset.inspect(|zset| zset.prefetch_all(batch.iter()));
        for member in batch {
            match zset.and_then(|zset| zset.get(member)) {
                Some(item) => on_found(out, item),
                None => on_missing(out),
            };
        }
    }
    Replied
}

pub(crate) fn zrank(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    direction: Direction,
) -> CommandResult {
    let with_score = match &args[3..] {
        [] => false,
        [option] if option.matches_keyword("WITHSCORE") => true,
        [_] => return Err(Error::SYNTAX),
        _ => {
            return Err(Error::wrong_arity(if direction == Direction::Ascending {
                "zrank"
            } else {
                "zrevrank"
            }));
        }
    };
    let zset = cx.keys.get::<Zset>(&args[1])?;
    let Some((len, (rank, item))) =
        zset.and_then(|zset| Some((zset.len(), zset.get_rank(&args[2])?)))
    else {
        return Ok(if with_score { cx.reply.add_null_array() } else { cx.reply.add_null() });
    };
    let rank = if direction == Direction::Ascending { rank } else { len - 1 - rank };
    if !with_score {
        return Ok(cx.reply.add_count(rank));
    }
    cx.reply.add_array_len(2);
    cx.reply.add_count(rank);
    Ok(reply::add_score(cx.reply, item))
}

pub(crate) async fn zrandmember(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let options = RandomMemberArgs::parse(&args[2..], Some("WITHSCORES"))?;
    let zset = task.get::<Zset>(&args[1])?;
    let result = options
        .write_reply(task, zset.map_or(0, Zset::len), async |writer, rng| {
            let Some(zset) = zset else { return };
            let add = |item: ScoredMember<'_>| {
                writer.add_item(item.member(), |out| reply::add_score(out, item))
            };
            zset.sample_members(options.sample_spec, rng, task.budget(), add).await;
        })
        .await;
    result.inspect_err(|_| task.context().handle_oversized_reply())
}

pub(crate) async fn zscan(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let cursor = scan::parse_cursor(&args[2])?;
    let Some(zset) = task.get::<Zset>(&args[1])? else {
        return Ok(scan::add_header(&mut task.reply(), 0, 0));
    };
    let scan = ScanOptions::parse(cursor, &args[3..], Some(ObjectType::Zset))?;
    let replied = scan.reply_with_items(task, |cursor, out, counts| {
        zset.scan(cursor, |item| {
            counts.visited_count += 1;
            if scan.matches(item.member()) {
                out.add_bulk_value(item.member());
                reply::add_zscan_score(out, item);
                counts.element_count += 2;
            }
        })
    });
    Ok(replied.await)
}
