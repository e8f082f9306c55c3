//! TYPE and OBJECT, which inspect a key without updating its LRU or LFU data.

use crate::commands::prelude::*;

const POLICY_NOTE: &str = "Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust.";

pub fn type_name(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(cx
        .reply
        .add_status(cx.keys.lookup_no_touch(&args[1]).map_or("none", |entry| entry.type_name())))
}

pub fn encoding(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let encoding = cx
        .keys
        .lookup_no_touch(&args[2])
        .map(|entry| IntOrBytes::Bytes(entry.encoding().as_bytes()));
    Ok(cx.reply.add_bulk_value_or_null(encoding))
}

pub(crate) fn refcount(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(if cx.keys.lookup_no_touch(&args[2]).is_some() {
        cx.reply.add_integer(1)
    } else {
        cx.reply.add_null()
    })
}

pub(crate) fn idletime(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let Some(clock) = cx.keys.lookup_no_touch(&args[2]).map(|entry| entry.clock()) else {
        return Ok(cx.reply.add_null());
    };
    if cx.state.config.maxmemory_policy.is_lfu() {
        return Err(format!(
            "ERR An LFU maxmemory policy is selected, idle time not tracked. {POLICY_NOTE}"
        )
        .into());
    }
    Ok(cx.reply.add_integer(cx.keys.access_clock().idle_seconds(clock).into()))
}

pub(crate) fn freq(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let Some(clock) = cx.keys.lookup_no_touch(&args[2]).map(|entry| entry.clock()) else {
        return Ok(cx.reply.add_null());
    };
    if !cx.state.config.maxmemory_policy.is_lfu() {
        return Err(format!("ERR An LFU maxmemory policy is not selected, access frequency not tracked. {POLICY_NOTE}").into());
    }
    Ok(cx.reply.add_integer(cx.keys.access_clock().frequency(clock).into()))
}
