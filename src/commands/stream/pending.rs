//! XPENDING.

use super::groups::no_key_or_group_error;
use super::ids::{add_deferred_array, add_id, parse_range_end, parse_range_start};
use crate::commands::prelude::*;
use crate::values::Stream;
use crate::values::stream::{Delivery, Group, StreamId};

struct XpendingRange<'a> {
    min_idle_ms: i64,
    start: StreamId,
    end: StreamId,
    count: usize,
    consumer: Option<&'a Key<'a>>,
}

impl<'a> XpendingRange<'a> {
    fn parse(options: Args<'a>) -> Result<Self, Error> {
        let (min_idle_ms, rest) = match options {
            _ if !(3..=6).contains(&options.len()) => return Err(Error::SYNTAX),
            [name, value, rest @ ..] if name.matches_keyword("idle") => {
                (value.parse_integer()?, rest)
            }
            _ => (0, options),
        };
        let [start, end, count, rest @ ..] = rest else { return Err(Error::SYNTAX) };
        let count = count.parse_integer()?.max(0) as usize;
        Ok(Self {
            min_idle_ms,
            count,
            start: parse_range_start(start)?,
            end: parse_range_end(end)?,
            consumer: rest.first(),
        })
    }

    async fn write_reply(
        &self,
        task: &Task<'_>,
        group: &Group,
        pending: impl Iterator<Item = (StreamId, Delivery)>,
        now_ms: i64,
    ) -> Replied {
        let in_range = pending.take_while(|&(id, _)| id <= self.end);
        add_deferred_array(task, in_range, self.count, |reply, (id, delivery)| {
            if delivery.claimable_at_ms(self.min_idle_ms) > now_ms {
                return Replied;
            }
            reply.add_array_len(4);
            add_id(reply, id);
            reply.add_bulk(group.owner_name(delivery));
            reply.add_integer(if delivery.owner.is_some() {
                delivery.idle_ms(now_ms).max(0)
            } else {
                -1
            });
            reply.add_integer(delivery.count)
        })
        .await
    }
}

pub(crate) async fn xpending(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let range = (args.len() > 3).then(|| XpendingRange::parse(&args[3..])).transpose()?;
    let now_ms = task.context().keys.now_ms();
    let group = task.get::<Stream>(&args[1])?.and_then(|stream| stream.groups.get(&args[2]));
    let group = group.ok_or_else(|| no_key_or_group_error(&args[1], &args[2], ""))?;
    let Some(range) = range else { return Ok(add_summary(task, group).await) };
    Ok(match range.consumer.map(|name| group.find_consumer(name)) {
        None => range.write_reply(task, group, group.pending_from(range.start), now_ms).await,
        Some(Some(id)) => {
            let pending = group.pending_for_consumer(group.consumer(id), range.start);
            range.write_reply(task, group, pending, now_ms).await
        }
        Some(None) => task.reply().add_array_len(0),
    })
}

async fn add_summary(task: &Task<'_>, group: &Group) -> Replied {
    {
        let reply = &mut *task.reply();
        reply.add_array_len(4);
        reply.add_count(group.pending_count());
        let (Some((first, _)), Some(last)) =
            (group.pending_from(StreamId::MIN).next(), group.last_pending())
        else {
            reply.add_null();
            reply.add_null();
            return reply.add_null_array();
        };
        add_id(reply, first);
        add_id(reply, last);
    }
    add_deferred_array(task, group.consumers(), usize::MAX, |reply, consumer| {
        if consumer.pending_count() == 0 {
            return Replied;
        }
        reply.add_array_len(2);
        reply.add_bulk(consumer.name());
        reply.add_bulk_value(IntOrBytes::Int(consumer.pending_count() as i64))
    })
    .await
}
