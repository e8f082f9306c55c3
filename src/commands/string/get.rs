//! Reading whole strings.

use super::options::{ExpireOption, SetCommandKind, SetOptions};
use crate::commands::keys::{remove_expire, set_expire_if};
use crate::commands::prelude::*;
use crate::values::StringRef;

#[inline(always)]
pub(crate) fn add_string_or_null(reply: &mut Reply, value: Option<StringRef<'_>>) -> Replied {
    match value {
        Some(value) => value.add_to_reply(reply),
        None => reply.add_null(),
    }
}

pub fn get(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(add_string_or_null(cx.reply, cx.keys.get_string(&args[1])?))
}

pub(crate) fn mget(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let keys = &args[1..];
    cx.reply.add_array_len(keys.len());
    for (index, key) in keys.iter().enumerate() {
        cx.keys.prefetch_ahead(&keys[index..], index, 1);
        add_string_or_null(cx.reply, cx.keys.get_string(key).unwrap_or(None));
        cx.keys.release_scratch();
    }
    Ok(Replied)
}

pub(crate) fn strlen(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_count(
        cx.keys.get_string(&args[1])?.map_or(0, |value| value.to_int_or_bytes().text_len()),
    ))
}

pub(crate) fn getdel(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut write = cx.keys.lookup_write(&args[1]);
    write.count_read();
    add_string_or_null(cx.reply, write.get_string()?);
    if write.delete() {
        cx.state.propagator.propagate_as(&[b"DEL", &args[1]]);
    }
    Ok(Replied)
}

pub(crate) fn getex(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let key = &args[1];
    let options = SetOptions::parse(&args[2..], SetCommandKind::Getex)?;
    let Some(value) = cx.keys.get_string(key)? else { return Ok(cx.reply.add_null()) };
    value.add_to_reply(cx.reply);
    if let Some(expire_ms) = options.parse_expire_ms(cx, b"getex")? {
        set_expire_if(cx, key, expire_ms, |_| true);
    } else if matches!(options.expire_option, Some(ExpireOption::Persist)) && remove_expire(cx, key)
    {
        cx.state.propagator.propagate_as(&[b"PERSIST", key]);
    }
    Ok(Replied)
}
