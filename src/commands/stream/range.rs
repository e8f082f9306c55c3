//! XLEN, XRANGE and XREVRANGE.

use super::ids::{add_deferred_array, add_plain_entry, parse_range_end, parse_range_start};
use crate::commands::prelude::*;
use crate::values::Stream;

pub(crate) fn xlen(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let stream = cx.keys.get::<Stream>(&args[1])?;
    Ok(cx.reply.add_count(stream.map_or(0, |stream| stream.entries.len())))
}

pub(crate) async fn xrange<const REVERSE: bool>(
    task: &mut Task<'_>,
    args: Args<'_>,
) -> CommandResult {
    let (start, end) = if REVERSE { (&args[3], &args[2]) } else { (&args[2], &args[3]) };
    let start = parse_range_start(start)?;
    let end = parse_range_end(end)?;
    let mut count = usize::MAX;
    let mut cursor = ArgCursor::new(&args[4..]);
    while !cursor.is_empty() {
        let value = cursor.take_option("count").ok_or(Error::SYNTAX)?;
        count = value.parse_integer()?.max(0) as usize;
    }
    let Some(stream) = task.get::<Stream>(&args[1])? else {
        return Ok(task.reply().add_array_len(0));
    };
    if count == 0 {
        Ok(task.reply().add_null_array())
    } else if REVERSE {
        let entries = stream.entries.iter_rev_from(end).take_while(|entry| entry.id >= start);
        Ok(add_deferred_array(task, entries, count, add_plain_entry).await)
    } else {
        let entries = stream.entries.iter_from(start).take_while(|entry| entry.id <= end);
        Ok(add_deferred_array(task, entries, count, add_plain_entry).await)
    }
}
