//! Parsing stream IDs, and writing IDs and entries to replies.

use crate::commands::prelude::*;
use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::values::stream::{Entry, StreamId, StreamIdBuffer};

pub(crate) const INVALID_ID: Error =
    Error::new("ERR Invalid stream ID specified as stream command argument");

/// Parses a numeric ID. An omitted sequence number is 0.
#[inline]
pub(crate) fn parse_strict_id(text: &[u8]) -> Result<StreamId, Error> {
    StreamId::parse(text, 0).ok_or(INVALID_ID)
}

/// Validates every ID before any is used, so that an invalid one changes nothing.
#[inline]
pub(crate) fn parse_strict_ids(args: Args<'_>) -> Result<impl Iterator<Item = StreamId>, Error> {
    let (first, rest) = args.split_first().ok_or(Error::SYNTAX)?;
    let first = parse_strict_id(first)?;
    for text in rest {
        parse_strict_id(text)?;
    }
    Ok(std::iter::once(first).chain(rest.iter().filter_map(|text| StreamId::parse(text, 0))))
}

/// Parses an ID, or `-` or `+` for the minimum or the maximum.
#[inline]
pub(crate) fn parse_id_or_min_max(text: &[u8], default_sequence: u64) -> Result<StreamId, Error> {
    match text {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => StreamId::parse(text, default_sequence).ok_or(INVALID_ID),
    }
}

/// Parses the first ID of a range. The prefix `(` makes it exclusive.
#[inline]
pub(crate) fn parse_range_start(text: &[u8]) -> Result<StreamId, Error> {
    match text.strip_prefix(b"(") {
        Some(text) => {
            parse_strict_id(text)?.next().ok_or(Error::new("ERR invalid start ID for the interval"))
        }
        None => parse_id_or_min_max(text, 0),
    }
}

/// Parses the last ID of a range. An ID with no sequence number includes its whole millisecond.
#[inline]
pub(crate) fn parse_range_end(text: &[u8]) -> Result<StreamId, Error> {
    match text.strip_prefix(b"(") {
        Some(text) => {
            let id = StreamId::parse(text, u64::MAX).ok_or(INVALID_ID)?;
            id.previous().ok_or(Error::new("ERR invalid end ID for the interval"))
        }
        None => parse_id_or_min_max(text, u64::MAX),
    }
}

#[inline]
pub(crate) fn add_id(reply: &mut Reply, id: StreamId) -> Replied {
    reply.add_bulk(id.format_into(&mut StreamIdBuffer::default()))
}

/// Writes an entry's ID and fields from its node, in an array with `extra_count` more elements.
#[inline]
pub(crate) fn add_entry(reply: &mut Reply, entry: Entry<'_>, extra_count: usize) -> Replied {
    reply.add_array_len(2 + extra_count);
    add_id(reply, entry.id);
    reply.add_array_len(2 * entry.field_count());
    for [name, value] in entry.fields() {
        reply.add_bulk_value(name);
        reply.add_bulk_value(value);
    }
    Replied
}

/// Calls `write` for each of `items`, with checkpoints, until it has written `max_count` elements.
/// Returns their number. `write` omits an item by writing nothing.
#[inline(always)]
pub(crate) async fn add_items<T>(
    task: &Task<'_>,
    mut items: impl Iterator<Item = T>,
    max_count: usize,
    mut write: impl FnMut(&mut Reply, T) -> Replied,
) -> usize {
    const ITEM_COST: usize = 3;
    let mut count = 0;
    while count < max_count
        && let Some(item) = items.next()
    {
        let item_bytes = {
            let mut reply = task.reply();
            let start_len = reply.len();
            write(&mut reply, item);
            reply.len() - start_len
        };
        count += usize::from(item_bytes > 0);
        // An item consists of many short strings, which cost more than one copy of its size.
        task.checkpoint(ITEM_COST + 4 * item_bytes / BYTES_PER_COST_UNIT).await;
    }
    count
}

/// [`add_items`], as an array whose length is not known in advance.
#[inline(always)]
pub(crate) async fn add_deferred_array<T>(
    task: &Task<'_>,
    items: impl Iterator<Item = T>,
    max_count: usize,
    write: impl FnMut(&mut Reply, T) -> Replied,
) -> Replied {
    let position = task.get_reply_position();
    let count = add_items(task, items, max_count, write).await;
    task.set_deferred_len(position, |reply| reply.add_array_len(count))
}

/// [`add_items`], as an array of the first `len` items.
pub(crate) async fn add_array<T>(
    task: &Task<'_>,
    items: impl Iterator<Item = T>,
    len: usize,
    write: impl FnMut(&mut Reply, T) -> Replied,
) -> Replied {
    task.reply().add_array_len(len);
    add_items(task, items, len, write).await;
    Replied
}

#[inline(always)]
pub(crate) fn add_plain_entry(reply: &mut Reply, entry: Entry<'_>) -> Replied {
    add_entry(reply, entry, 0)
}
