//! Sorted sets.

pub(super) mod add;
mod combine;
mod interval;
pub(super) mod members;
mod range;
mod remove;
mod reply;

use super::multi_pop::{BLOCKING_POP_KEY_SPECS, POP_ACCESS, POP_KEY_SPECS};
use super::prelude::*;
use crate::command_table::Acl;
use crate::values::Zset;
use crate::values::zset::Builder;
use crate::values::zset::Direction::{Ascending, Descending};
use combine::Operation::{Difference, Intersection, Union};
use combine::{Output, combine_zsets};
use interval::RangeType;

/// The number of members that are prefetched together, so that their cache misses overlap.
const PREFETCH_BATCH_LEN: usize = 16;

const DENYOOM_WRITE_FLAGS: Flags = WRITE.union(DENYOOM);
const REMOVE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RW_DELETE)];
const SOURCE_KEY_SPECS: &[KeySpec] = &[KeySpec::counted(1, Access::RO_ACCESS)];
const STORE_KEY_SPECS: &[KeySpec] =
    &[KeySpec::at(1, Access::OW_UPDATE), KeySpec::counted(2, Access::RO_ACCESS)];

const COMBINE_SYNTAX: &str = "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE SUM|MIN|MAX|COUNT] [WITHSCORES]";
const COMBINE_STORE_SYNTAX: &str =
    "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE SUM|MIN|MAX|COUNT]";

pub const COMMAND_GROUP: CommandGroup =
    CommandGroup { name: "sorted-set", acl: Acl::SORTEDSET, commands: COMMANDS };

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    Command::new("zadd", -4, |cx, args| add::zadd(cx, args, false))
        .flags(DENYOOM_WRITE_FLAGS.union(FAST)).keys(&[KeySpec::at(1, Access::RW_UPDATE)]).member(3)
        .doc("key [NX|XX] [GT|LT] [CH] [INCR] score member [score member ...]", "Adds members, or gives them new scores."),
    Command::new("zincrby", 4, |cx, args| add::zadd(cx, args, true))
        .flags(DENYOOM_WRITE_FLAGS.union(FAST)).keys(&[KeySpec::at(1, Access::RW_ACCESS_UPDATE)]).member(3)
        .doc("key increment member", "Adds to a member's score, which starts at 0."),

    Command::new("zcard", 2, members::zcard)
        .flags(READONLY.union(FAST)).keys(&[KeySpec::at(1, Access::RO)])
        .doc("key", "Counts the members."),
    Command::new("zscore", 3, members::zscore)
        .flags(READONLY.union(FAST)).keys(READ_KEY_SPECS).member(2)
        .doc("key member", "Reads a member's score."),
    Command::new("zmscore", -3, members::zmscore)
        .flags(READONLY.union(FAST)).keys(READ_KEY_SPECS).member(2)
        .doc("key member [member ...]", "Reads the scores of several members."),
    Command::new("zrank", -3, |cx, args| members::zrank(cx, args, Ascending))
        .flags(READONLY.union(FAST)).keys(READ_KEY_SPECS).member(2)
        .doc("key member [WITHSCORE]", "Returns a member's rank, lowest score first."),
    Command::new("zrevrank", -3, |cx, args| members::zrank(cx, args, Descending))
        .flags(READONLY.union(FAST)).keys(READ_KEY_SPECS).member(2)
        .doc("key member [WITHSCORE]", "Returns a member's rank, highest score first."),
    Command::new("zrandmember", -2, |cx, args| cx.run_task(args, members::zrandmember))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key [count [WITHSCORES]]", "Picks members at random. A negative count allows repeats."),
    Command::new("zscan", -3, |cx, args| cx.run_task(args, members::zscan))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key cursor [MATCH pattern] [COUNT count]", "Scans the members and their scores with a cursor."),

    Command::new("zrange", -4, |cx, args| range::zrange(cx, args, None))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count] [WITHSCORES]", "Reads the members between two ranks, two scores or two names."),
    Command::new("zrevrange", -4, |cx, args| range::zrange(cx, args, Some((RangeType::Rank, Descending))))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key start stop [WITHSCORES]", "ZRANGE with REV."),
    Command::new("zrangebyscore", -4, |cx, args| range::zrange(cx, args, Some((RangeType::Score, Ascending))))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key min max [WITHSCORES] [LIMIT offset count]", "ZRANGE with BYSCORE."),
    Command::new("zrevrangebyscore", -4, |cx, args| range::zrange(cx, args, Some((RangeType::Score, Descending))))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key max min [WITHSCORES] [LIMIT offset count]", "ZRANGE with BYSCORE and REV."),
    Command::new("zrangebylex", -4, |cx, args| range::zrange(cx, args, Some((RangeType::Lex, Ascending))))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key min max [LIMIT offset count]", "ZRANGE with BYLEX."),
    Command::new("zrevrangebylex", -4, |cx, args| range::zrange(cx, args, Some((RangeType::Lex, Descending))))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key max min [LIMIT offset count]", "ZRANGE with BYLEX and REV."),
    Command::new("zrangestore", -5, |cx, args| cx.run_task(args, range::zrangestore))
        .flags(DENYOOM_WRITE_FLAGS).keys(&[KeySpec::at(1, Access::OW_UPDATE), KeySpec::at(2, Access::RO_ACCESS)])
        .doc("dst src min max [BYSCORE|BYLEX] [REV] [LIMIT offset count]", "Copies a range into a sorted set of its own."),
    Command::new("zcount", 4, |cx, args| range::count_range(cx, args, RangeType::Score))
        .flags(READONLY.union(FAST)).keys(READ_KEY_SPECS)
        .doc("key min max", "Counts the members between two scores."),
    Command::new("zlexcount", 4, |cx, args| range::count_range(cx, args, RangeType::Lex))
        .flags(READONLY.union(FAST)).keys(READ_KEY_SPECS)
        .doc("key min max", "Counts the members between two names, where all scores are equal."),

    Command::new("zrem", -3, remove::zrem)
        .flags(WRITE.union(FAST)).keys(REMOVE_KEY_SPECS).member(2)
        .doc("key member [member ...]", "Removes members by name."),
    Command::new("zremrangebyrank", 4, |cx, args| remove::remove_range(cx, args, RangeType::Rank))
        .flags(WRITE).keys(REMOVE_KEY_SPECS)
        .doc("key start stop", "Removes the members between two ranks."),
    Command::new("zremrangebyscore", 4, |cx, args| remove::remove_range(cx, args, RangeType::Score))
        .flags(WRITE).keys(REMOVE_KEY_SPECS)
        .doc("key min max", "Removes the members between two scores."),
    Command::new("zremrangebylex", 4, |cx, args| remove::remove_range(cx, args, RangeType::Lex))
        .flags(WRITE).keys(REMOVE_KEY_SPECS)
        .doc("key min max", "Removes the members between two names, where all scores are equal."),
    Command::new("zpopmin", -2, |cx, args| remove::pop(cx, args, Ascending))
        .flags(WRITE.union(FAST)).keys(POP_KEY_SPECS)
        .doc("key [count]", "Pops the members with the lowest scores."),
    Command::new("zpopmax", -2, |cx, args| remove::pop(cx, args, Descending))
        .flags(WRITE.union(FAST)).keys(POP_KEY_SPECS)
        .doc("key [count]", "Pops the members with the highest scores."),
    Command::new("bzpopmin", -3, |cx, args| remove::blocking_pop(cx, args, Ascending))
        .flags(WRITE.union(BLOCKING).union(FAST)).keys(BLOCKING_POP_KEY_SPECS)
        .doc("key [key ...] timeout", "Pops the lowest member of the first sorted set that has one, blocking if none does."),
    Command::new("bzpopmax", -3, |cx, args| remove::blocking_pop(cx, args, Descending))
        .flags(WRITE.union(BLOCKING).union(FAST)).keys(BLOCKING_POP_KEY_SPECS)
        .doc("key [key ...] timeout", "Pops the highest member of the first sorted set that has one, blocking if none does."),
    Command::new("zmpop", -4, |cx, args| remove::multi_pop(cx, args, false))
        .flags(WRITE).keys(&[KeySpec::counted(1, POP_ACCESS)])
        .doc("numkeys key [key ...] MIN|MAX [COUNT count]", "Pops members from one end of the first sorted set that has any."),
    Command::new("bzmpop", -5, |cx, args| remove::multi_pop(cx, args, true))
        .flags(WRITE.union(BLOCKING)).keys(&[KeySpec::counted(2, POP_ACCESS)])
        .doc("timeout numkeys key [key ...] MIN|MAX [COUNT count]", "ZMPOP, blocking if all the sorted sets are empty."),

    Command::new("zunion", -3, |cx, args| combine_zsets(cx, args, Union, Output::Reply))
        .flags(READONLY).keys(SOURCE_KEY_SPECS)
        .doc(COMBINE_SYNTAX, "Lists the members that are in any of the keys, with their scores combined."),
    Command::new("zinter", -3, |cx, args| combine_zsets(cx, args, Intersection, Output::Reply))
        .flags(READONLY).keys(SOURCE_KEY_SPECS)
        .doc(COMBINE_SYNTAX, "Lists the members that are in all of the keys, with their scores combined."),
    Command::new("zdiff", -3, |cx, args| combine_zsets(cx, args, Difference, Output::Reply))
        .flags(READONLY).keys(SOURCE_KEY_SPECS)
        .doc("numkeys key [key ...] [WITHSCORES]", "Lists the members of the first key that are in none of the others."),
    Command::new("zunionstore", -4, |cx, args| combine_zsets(cx, args, Union, Output::Store))
        .flags(DENYOOM_WRITE_FLAGS).keys(STORE_KEY_SPECS)
        .doc(COMBINE_STORE_SYNTAX, "ZUNION into a key."),
    Command::new("zinterstore", -4, |cx, args| combine_zsets(cx, args, Intersection, Output::Store))
        .flags(DENYOOM_WRITE_FLAGS).keys(STORE_KEY_SPECS)
        .doc(COMBINE_STORE_SYNTAX, "ZINTER into a key."),
    Command::new("zdiffstore", -4, |cx, args| combine_zsets(cx, args, Difference, Output::Store))
        .flags(DENYOOM_WRITE_FLAGS).keys(STORE_KEY_SPECS)
        .doc("destination numkeys key [key ...]", "ZDIFF into a key."),
    Command::new("zintercard", -3, |cx, args| combine_zsets(cx, args, Intersection, Output::Count))
        .flags(READONLY).keys(SOURCE_KEY_SPECS)
        .doc("numkeys key [key ...] [LIMIT limit]", "Counts the members that are in all of the keys, stopping at the limit."),
];

/// Stores `members` at `key`, or deletes it if there are none, and replies with their count.
pub(super) async fn store_result(
    task: &mut Task<'_>,
    key: &Key<'_>,
    members: Builder,
    event: Event,
) -> CommandResult {
    let packed = Zset::try_pack(&members, &task.config());
    let zset = match packed {
        Some(zset) => zset,
        None => Zset::build_skiplist(members, task.budget()).await,
    };
    let len = zset.len();
    let cx = task.context();
    cx.keys.store(key, zset, event);
    Ok(cx.reply.add_count(len))
}
