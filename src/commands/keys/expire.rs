//! Setting, clearing and reading a key's expire time.

use std::fmt::NumBuffer;

use crate::commands::expiry::{ExpireCondition, TimeFormat};
use crate::commands::prelude::*;

/// Sets the expire time of `key` if `predicate` accepts its current one, and returns whether it
/// did. An `expire_ms` in the past deletes the key.
pub fn set_expire_if(
    cx: &mut CommandContext<'_>,
    key: &Key,
    expire_ms: i64,
    predicate: impl FnOnce(Option<i64>) -> bool,
) -> bool {
    let is_expired = cx.keys.is_already_expired(expire_ms);
    let mut write = cx.keys.lookup_write(key);
    if !write.get().is_some_and(|entry| predicate(entry.expire_ms())) {
        return false;
    }
    if is_expired {
        write.delete();
        cx.state.propagator.propagate_as(&[b"DEL", key]);
    } else {
        write.set_expire(Some(expire_ms.max(0)));
        write.commit(Event::EXPIRE);
        if cx.state.propagator.is_enabled() {
            cx.state.propagator.propagate_as(&[
                b"PEXPIREAT",
                key,
                expire_ms.format_into(&mut NumBuffer::new()).as_bytes(),
            ]);
        }
    }
    true
}

pub(crate) fn expire(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    format: TimeFormat,
) -> CommandResult {
    // Unlike HEXPIRE, EXPIRE accepts several conditions. They are indexed by their discriminants.
    let mut conditions = [None; 4];
    for option in &args[3..] {
        let condition = ExpireCondition::from_option(option).ok_or_else(|| {
            Error::from_parts(&[b"ERR Unsupported option ", option.truncate_for_error(usize::MAX)])
        })?;
        conditions[condition as usize] = Some(condition);
    }
    let [nx, xx, gt, lt] = conditions.map(|condition| condition.is_some());
    if nx && (xx || gt || lt) {
        return Err(Error::new(
            "ERR NX and XX, GT or LT options at the same time are not compatible",
        ));
    }
    if gt && lt {
        return Err(Error::new("ERR GT and LT options at the same time are not compatible"));
    }
    let expire_ms = format
        .to_expire_ms(args[2].parse_integer()?, cx.keys.now_ms())
        .ok_or_else(|| Error::invalid_expire_time(&args[0]))?;
    let changed = set_expire_if(cx, &args[1], expire_ms, |current_ms| {
        conditions.iter().flatten().all(|condition| condition.allows(current_ms, expire_ms))
    });
    Ok(cx.reply.add_flag(changed))
}

/// Removes the expire time of `key`, and returns whether it had one.
pub(crate) fn remove_expire(cx: &mut CommandContext<'_>, key: &Key) -> bool {
    let mut write = cx.keys.lookup_write(key);
    let had_ttl = write.expire_ms().is_some();
    if had_ttl {
        write.set_expire(None);
        write.commit(Event::PERSIST);
    }
    had_ttl
}

pub(crate) fn persist_command(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let had_ttl = remove_expire(cx, &args[1]);
    Ok(cx.reply.add_flag(had_ttl))
}

pub(crate) fn ttl(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    format: TimeFormat,
) -> CommandResult {
    let now_ms = cx.keys.now_ms();
    let time = cx.keys.lookup_no_touch(&args[1]).map_or(-2, |entry| {
        entry.expire_ms().map_or(-1, |expire_ms| format.convert_expire_ms(expire_ms, now_ms))
    });
    Ok(cx.reply.add_integer(time))
}
