//! Reading and writing parts of a string.

use crate::commands::prelude::*;
use crate::commands::string_write::{Preparation, StringWrite};
use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::structures::Blob;

/// The bytes that GETRANGE copies between two checkpoints.
const COPY_CHUNK_LEN: usize = 64 << 10;

/// Rejects a `len` above `max_len`, the longest string that a client can send.
fn check_length(max_len: usize, len: usize) -> Result<(), Error> {
    if len > max_len.min(Blob::MAX_LEN) { Err(Error::STRING_TOO_LONG) } else { Ok(()) }
}

pub(crate) fn append(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    preparation: Preparation,
) -> CommandResult {
    const APPEND_EVENT: Event = Event::string("append");
    let max_len = cx.max_bulk_len();
    let mut write = cx.keys.lookup_write(&args[1]);
    let suffix = &args[2];
    let Some(value) = write.get_string()? else {
        write.set_string_arg(suffix, cx.state.large_args.get_string(suffix), None);
        write.commit(APPEND_EVENT);
        return Ok(cx.reply.add_count(suffix.len()));
    };
    let len = value.to_int_or_bytes().text_len() + suffix.len();
    check_length(max_len, len)?;
    let string_write = StringWrite { padded_len: 0, end: len };
    if string_write.needs_preparation(Some(value), preparation) {
        return string_write.prepare_and_run(cx, args, append);
    }
    let mut raw = write.edit_bytes()?;
    raw.blob_mut().extend_from_slice(suffix);
    raw.commit(APPEND_EVENT, 1);
    Ok(cx.reply.add_count(len))
}

pub(crate) async fn getrange(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let start = args[2].parse_integer()?;
    let end = args[3].parse_integer()?;
    let mut buffer = IntBuffer::new();
    let bytes = task.get_string(&args[1])?.map_or(&[][..], |value| value.to_bytes(&mut buffer));
    let index =
        |index: i64| if index < 0 { (bytes.len() as i64 + index).max(0) } else { index } as usize;
    let is_reversed = end < 0 && end < start && start < 0;
    let part =
        if is_reversed { None } else { bytes.get(index(start)..bytes.len().min(index(end) + 1)) };
    let part = part.unwrap_or_default();
    if part.len() <= COPY_CHUNK_LEN || !task.reply().accepts_bulk() {
        return Ok(task.reply().add_bulk(part));
    }
    task.expect_cost(part.len() / BYTES_PER_COST_UNIT).await;
    task.reply().add_bulk_len(part.len());
    task.reply_for_each(part.chunks(COPY_CHUNK_LEN), |reply, chunk| _ = reply.add_raw(chunk)).await;
    Ok(task.reply().add_raw(b"\r\n"))
}

pub(crate) fn setrange(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    preparation: Preparation,
) -> CommandResult {
    let offset = usize::try_from(args[2].parse_integer()?)
        .map_err(|_| Error::new("ERR offset is out of range"))?;
    let max_len = cx.max_bulk_len();
    let write = cx.keys.lookup_write(&args[1]);
    let patch = &args[3];
    let value = write.get_string()?;
    let len = value.map_or(0, |value| value.to_int_or_bytes().text_len());
    if patch.is_empty() {
        return Ok(cx.reply.add_count(len));
    }
    let end = offset + patch.len();
    check_length(max_len, end)?;
    let string_write = StringWrite { padded_len: offset, end };
    if string_write.needs_preparation(value, preparation) {
        return string_write.prepare_and_run(cx, args, setrange);
    }
    let mut raw = write.edit_bytes()?;
    let bytes = raw.blob_mut();
    bytes.resize(len.max(end), 0);
    bytes[offset..end].copy_from_slice(patch);
    raw.commit(Event::string("setrange"), 1);
    Ok(cx.reply.add_count(len.max(end)))
}
