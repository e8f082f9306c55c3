//! Reading a range: ZRANGE, ZRANGESTORE, their five older variants, and the two that only count.

use super::interval::{RangeSpec, RangeType};
use super::reply::MemberListFormat;
use super::store_result;
use crate::commands::prelude::*;
use crate::values::Zset;
use crate::values::zset::{Builder, Direction, PrefetchMode, RangeIter, algebra};

/// The range type and direction that a command's name implies. `None` for ZRANGE.
pub(crate) type ImpliedOptions = Option<(RangeType, Direction)>;

struct RangeQuery<'a> {
    interval: RangeSpec<'a>,
    direction: Direction,
    skip_count: usize,
    limit: usize,
    with_scores: bool,
}

impl<'a> RangeQuery<'a> {
    /// `args` starts with the two ends of the range.
    #[inline]
    fn parse(args: Args<'a>, implied: ImpliedOptions, is_store: bool) -> Result<Self, Error> {
        let (mut range_type, mut direction) = implied.unzip();
        let mut with_scores = false;
        let mut offset = 0;
        let mut limit = -1;
        let mut cursor = ArgCursor::new(&args[2..]);
        while !cursor.is_empty() {
            if !is_store && cursor.take_keyword("WITHSCORES") {
                with_scores = true;
            } else if let Some([first, second]) = cursor.take_option_values("LIMIT") {
                offset = first.parse_integer()?;
                limit = second.parse_integer()?;
            } else if direction.is_none() && cursor.take_keyword("REV") {
                direction = Some(Direction::Descending);
            } else if range_type.is_none() && cursor.take_keyword("BYSCORE") {
                range_type = Some(RangeType::Score);
            } else if range_type.is_none() && cursor.take_keyword("BYLEX") {
                range_type = Some(RangeType::Lex);
            } else {
                return Err(Error::SYNTAX);
            }
        }
        let range_type = range_type.unwrap_or(RangeType::Rank);
        let direction = direction.unwrap_or(Direction::Ascending);
        match range_type {
            RangeType::Rank if limit != -1 => {
                return Err(Error::new(
                    "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
                ));
            }
            RangeType::Lex if with_scores => {
                return Err(Error::new(
                    "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
                ));
            }
            RangeType::Rank => offset = 0,
            RangeType::Score | RangeType::Lex => {}
        }
        // A negative offset skips everything, and a negative limit means no limit.
        let [skip_count, limit] =
            [offset, limit].map(|number| number.try_into().unwrap_or(usize::MAX));
        let interval = RangeSpec::parse(range_type, &args[0], &args[1], direction)?;
        Ok(Self { interval, direction, skip_count, limit, with_scores })
    }

    /// Returns the number of members in the range and an iterator over them. LIMIT's offset is
    /// O(1): it is arithmetic on ranks.
    #[inline]
    fn execute<'z>(&self, zset: &'z Zset) -> (usize, RangeIter<'z>) {
        let ranks = self.interval.resolve_ranks(zset, self.direction);
        let ranks = self.direction.select_range(ranks, self.skip_count, self.limit);
        (ranks.len(), zset.iter_range(ranks, self.direction, PrefetchMode::Members))
    }
}

pub(crate) fn zrange(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    implied: ImpliedOptions,
) -> CommandResult {
    cx.run_task(args, async move |task, args| {
        let query = RangeQuery::parse(&args[2..], implied, false)?;
        let Some(zset) = task.get(&args[1])? else { return Ok(task.reply().add_array_len(0)) };
        let (len, items) = query.execute(zset);
        Ok(MemberListFormat { with_scores: query.with_scores }.add_all(task, len, items).await)
    })
}

pub(crate) async fn zrangestore(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let query = RangeQuery::parse(&args[3..], None, true)?;
    let members = match task.get(&args[2])? {
        Some(zset) => {
            let (len, items) = query.execute(zset);
            let members = items.map(|item| (item.member(), item.score()));
            algebra::collect_distinct(len, members, task.budget()).await
        }
        None => Builder::default(),
    };
    store_result(task, &args[1], members, Event::zset("zrangestore")).await
}

pub(crate) fn count_range(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    range_type: RangeType,
) -> CommandResult {
    let interval = RangeSpec::parse(range_type, &args[2], &args[3], Direction::Ascending)?;
    let ranks =
        cx.keys.get(&args[1])?.map(|zset| interval.resolve_ranks(zset, Direction::Ascending));
    Ok(cx.reply.add_count(ranks.map_or(0, |ranks| ranks.len())))
}
