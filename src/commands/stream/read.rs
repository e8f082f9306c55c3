//! XREAD, and the options and the reply format that XREADGROUP shares.

use std::borrow::Cow;

use super::ids::{add_items, add_plain_entry, parse_strict_id};
use crate::client::BlockSpec;
use crate::commands::prelude::*;
use crate::values::stream::{StreamId, StreamIdBuffer};
use crate::values::{ObjectType, Stream};

pub(crate) struct XreadArgs<'a> {
    /// The maximum number of entries from each stream.
    pub count: usize,
    /// Set by BLOCK: how to block if there are no entries.
    pub(crate) block_spec: Option<BlockSpec>,
    /// The names of the group and the consumer.
    pub(crate) group_and_consumer: Option<(&'a [u8], &'a [u8])>,
    pub(crate) claim_idle_ms: Option<i64>,
    pub(crate) needs_ack: bool,
    pub keys: Args<'a>,
    pub ids: Args<'a>,
}

impl<'a> XreadArgs<'a> {
    #[inline]
    pub fn parse(
        cx: &CommandContext<'_>,
        args: Args<'a>,
        is_xreadgroup: bool,
    ) -> Result<Self, Error> {
        let require_xreadgroup = |option: &str| {
            if is_xreadgroup {
                return Ok(());
            }
            Err(format!(
                "ERR The {option} option is only supported by XREADGROUP. You called XREAD instead."
            ))
        };
        let mut count = usize::MAX;
        let mut block_spec = None;
        let mut group_and_consumer = None;
        let mut claim_idle_ms = None;
        let mut needs_ack = true;
        let mut cursor = ArgCursor::new(&args[1..]);
        while !cursor.take_keyword("streams") {
            if let Some(value) = cursor.take_option("count") {
                count = value
                    .parse_integer()
                    .map(|count| if count > 0 { count as usize } else { usize::MAX })?;
            } else if let Some([group, consumer]) = cursor.take_option_values("group") {
                require_xreadgroup("GROUP")?;
                group_and_consumer = Some((group.bytes(), consumer.bytes()));
            } else if let Some(value) = cursor.take_option("block") {
                block_spec = Some(BlockSpec::new(ObjectType::Stream, cx.parse_timeout_ms(value)?));
            } else if let Some(value) = cursor.take_option("claim") {
                require_xreadgroup("CLAIM")?;
                claim_idle_ms = Some(parse_min_idle_ms(value)?);
            } else if cursor.take_keyword("noack") {
                require_xreadgroup("NOACK")?;
                needs_ack = false;
            } else {
                return Err(Error::SYNTAX);
            }
        }
        let streams = cursor.remaining();
        if streams.is_empty() {
            return Err(Error::SYNTAX);
        }
        if streams.len() % 2 == 1 {
            let (command, id) = if is_xreadgroup {
                ("xreadgroup", "ID or '>'")
            } else {
                ("xread", "ID, '+', or '$'")
            };
            let message = format!(
                "ERR Unbalanced '{command}' list of streams: for each stream key an {id} must be specified."
            );
            return Err(message.into());
        }
        let (keys, ids) = streams.split_at(streams.len() / 2);
        Ok(Self { count, block_spec, group_and_consumer, claim_idle_ms, needs_ack, keys, ids })
    }

    /// Calls `serve` with each key and its ID, to write entries and return their number. A stream
    /// for which it returns `None` is omitted from the reply. Returns whether any was served.
    #[inline(always)]
    pub(crate) async fn serve_streams(
        &self,
        task: &mut Task<'_>,
        mut serve: impl AsyncFnMut(
            &mut Task<'_>,
            &'a Key<'a>,
            &'a Key<'a>,
        ) -> Result<Option<usize>, Error>,
    ) -> Result<bool, Error> {
        let add_header = |reply: &mut Reply, streams| {
            if reply.is_resp3() { reply.add_map_len(streams) } else { reply.add_array_len(streams) }
        };
        // With one key, the entries are moved only once, to insert both headers.
        let is_single = self.keys.len() == 1;
        let start = task.get_reply_position();
        let mut served_count = 0;
        for (key, id) in self.keys.iter().zip(self.ids) {
            let position = task.get_reply_position();
            let Some(entry_count) = serve(task, key, id).await? else { continue };
            served_count += 1;
            task.set_deferred_len(position, |reply| {
                if is_single {
                    add_header(reply, 1);
                }
                if !reply.is_resp3() {
                    reply.add_array_len(2);
                }
                reply.add_bulk(key);
                reply.add_array_len(entry_count)
            });
        }
        if served_count > 0 && !is_single {
            task.set_deferred_len(start, |reply| add_header(reply, served_count));
        }
        Ok(served_count > 0)
    }
}

fn parse_min_idle_ms(text: &Key) -> Result<i64, Error> {
    match text.parse_integer() {
        Ok(ms @ 0..) => Ok(ms),
        Ok(_) => Err(Error::new("ERR min-idle-time must be a positive integer")),
        Err(_) => Err(Error::new("ERR min-idle-time is not an integer or out of range")),
    }
}

/// Skips the options, since a group or a consumer may be called STREAMS.
pub fn find_keys(args: Args<'_>, on_key: &mut dyn FnMut(usize, Access)) {
    let mut index = 1;
    while let Some(name) = args.get(index).filter(|name| !name.matches_keyword("streams")) {
        index += if name.matches_keyword("group") {
            3
        } else {
            2 - usize::from(name.matches_keyword("noack"))
        };
    }
    let keys = args.len().saturating_sub(index + 1) / 2;
    for key in index + 1..index + 1 + keys {
        on_key(key, Access::RO_ACCESS);
    }
}

pub(crate) async fn xread(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    const GROUP_ID_ERROR: Error = Error::new(
        "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
         <consumer> option.",
    );
    let request = XreadArgs::parse(task.context(), args, false)?;
    let is_served = request
        .serve_streams(task, async |task, key, id| {
            let entries = task.get::<Stream>(key)?.map(|stream| &stream.entries);
            let start = match &**id {
                b"$" => None,
                b"+" => entries.and_then(|entries| Some(entries.last_entry()?.id)),
                b">" => return Err(GROUP_ID_ERROR),
                _ => parse_strict_id(id)?.next(),
            };
            let entry_count = match (entries, start) {
                (Some(entries), Some(start)) if start <= entries.last_id => {
                    add_items(task, entries.iter_from(start), request.count, add_plain_entry).await
                }
                _ => 0,
            };
            Ok((entry_count > 0).then_some(entry_count))
        })
        .await?;
    match request.block_spec {
        _ if is_served => Ok(Replied),
        // Only an entry is followed by a checkpoint, so the command has not been suspended.
        Some(block_spec) => block_with_resolved_ids(task.context(), args, &request, block_spec),
        None => Ok(task.reply().add_null_array()),
    }
}

/// The command is re-executed when unblocked, so each `$` is resolved to the last ID now.
fn block_with_resolved_ids(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    request: &XreadArgs<'_>,
    block_spec: BlockSpec,
) -> CommandResult {
    let mut command: Vec<Cow<'_, [u8]>> = args.iter().map(|arg| arg.bytes().into()).collect();
    for (key, id) in request.keys.iter().zip(&mut command[args.len() - request.ids.len()..]) {
        if **id == *b"$" {
            let stream = cx.keys.peek(key).map(|entry| entry.value::<Stream>()).transpose()?;
            let last_id = stream.map_or(StreamId::MIN, |stream| stream.entries.last_id);
            *id = last_id.format_into(&mut StreamIdBuffer::default()).to_vec().into();
        }
    }
    cx.block(&command, request.keys, block_spec)
}
