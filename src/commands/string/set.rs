//! Writing whole strings.

use std::fmt::NumBuffer;

use super::get::add_string_or_null;
use super::options::{ExpireOption, SetCommandKind, SetOptions};
use crate::commands::expiry::TimeFormat;
use crate::commands::prelude::*;

const SET_EVENT: Event = Event::string("set");

/// SET returns the old value only with GET, so only then does it need ACL read permission.
pub(crate) fn find_key(args: Args<'_>, on_key: &mut dyn FnMut(usize, Access)) {
    let options = SetOptions::parse(&args[3..], SetCommandKind::Set).unwrap_or_default();
    let has_condition = options.condition.is_some();
    // As in Redis, even a misplaced GET needs read permission.
    on_key(
        1,
        if args[3..].iter().any(|arg| arg.matches_keyword("get")) {
            Access::RW_ACCESS_UPDATE
        } else if has_condition {
            Access::RW_UPDATE
        } else {
            Access::OW_UPDATE
        },
    );
}

/// Implements SET, SETNX, SETEX, PSETEX and GETSET. Writes a reply only for the GET option. Returns
/// whether the key was set.
#[inline(always)]
fn set_generic(
    cx: &mut CommandContext<'_>,
    command: &[u8],
    key: &Key,
    value: &[u8],
    options: SetOptions<'_>,
) -> Result<bool, Error> {
    let expire_ms = options.parse_expire_ms(cx, command)?;
    let is_expired = expire_ms.is_some_and(|expire_ms| cx.keys.is_already_expired(expire_ms));
    let mut write = cx.keys.lookup_write(key);
    if options.get {
        write.count_read();
        add_string_or_null(cx.reply, write.get_string()?);
    }
    if options.must_exist.is_some_and(|must_exist| must_exist != write.get().is_some()) {
        return Ok(false);
    }
    if let Some(condition) = options.condition
        && !condition.evaluate(write.get_string()?)?
    {
        return Ok(false);
    }
    if is_expired {
        if write.delete() {
            cx.state.propagator.propagate_as(&[b"DEL", key]);
        }
        return Ok(true);
    }
    write.set_string_arg(
        value,
        cx.state.large_args.get_string(value),
        if options.keeps_ttl() { write.expire_ms() } else { expire_ms },
    );
    write.commit(SET_EVENT);
    let reads_old_value = options.get || options.condition.is_some();
    if let Some(expire_ms) = expire_ms {
        write.record_event(Event::EXPIRE);
        let is_absolute = matches!(
            options.expire_option,
            Some(ExpireOption::Expire(TimeFormat::UnixMilliseconds, _))
        );
        if cx.state.propagator.is_enabled() && (reads_old_value || !is_absolute) {
            cx.state.propagator.propagate_as(&[
                b"SET",
                key,
                value,
                b"PXAT",
                expire_ms.format_into(&mut NumBuffer::new()).as_bytes(),
            ]);
        }
    } else if reads_old_value {
        let command: [&[u8]; 4] = [b"SET", key, value, b"KEEPTTL"];
        cx.state.propagator.propagate_as(&command[..3 + usize::from(options.keeps_ttl())]);
    }
    Ok(true)
}

pub fn set(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let options = SetOptions::parse(&args[3..], SetCommandKind::Set)?;
    Ok(match set_generic(cx, b"set", &args[1], &args[2], options)? {
        _ if options.get => Replied,
        true => cx.reply.add_ok(),
        false => cx.reply.add_null(),
    })
}

pub(crate) fn setnx(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let was_set = set_generic(
        cx,
        b"setnx",
        &args[1],
        &args[2],
        SetOptions { must_exist: Some(false), ..SetOptions::default() },
    )?;
    Ok(cx.reply.add_flag(was_set))
}

pub(crate) fn setex(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    format: TimeFormat,
) -> CommandResult {
    let options = SetOptions {
        expire_option: Some(ExpireOption::Expire(format, &args[2])),
        ..SetOptions::default()
    };
    set_generic(cx, &args[0], &args[1], &args[3], options)?;
    Ok(cx.reply.add_ok())
}

pub(crate) fn getset(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    set_generic(
        cx,
        b"getset",
        &args[1],
        &args[2],
        SetOptions { get: true, ..SetOptions::default() },
    )
    .map(|_| Replied)
}

/// Sets all `pairs`, or none if a key fails NX or XX. Returns whether they were set.
fn mset_generic(
    cx: &mut CommandContext<'_>,
    command: &str,
    pairs: Args<'_>,
    options: SetOptions<'_>,
) -> Result<bool, Error> {
    if !pairs.len().is_multiple_of(2) {
        return Err(Error::wrong_arity(command));
    }
    let expire_ms = options.parse_expire_ms(cx, command.as_bytes())?;
    if let Some(must_exist) = options.must_exist
        && pairs
            .iter()
            .step_by(2)
            .any(|key| cx.keys.lookup_write(key).get().is_some() != must_exist)
    {
        return Ok(false);
    }
    for (index, pair) in pairs.as_chunks::<2>().0.iter().enumerate() {
        cx.keys.prefetch_ahead(&pairs[2 * index..], index, 2);
        let mut write = cx.keys.lookup_write(&pair[0]);
        write.set_string_arg(
            &pair[1],
            cx.state.large_args.get_string(&pair[1]),
            if options.keeps_ttl() { write.expire_ms() } else { expire_ms },
        );
        if expire_ms.is_some() {
            write.record_event(Event::EXPIRE);
        }
        write.commit(SET_EVENT);
    }
    if let Some(expire_ms) = expire_ms
        && cx.state.propagator.is_enabled()
    {
        let count = (pairs.len() / 2).to_string();
        let expire_ms = expire_ms.to_string();
        let head: [&[u8]; 2] = [b"MSETEX", count.as_bytes()];
        let command = head
            .into_iter()
            .chain(pairs.iter().map(Key::bytes))
            .chain([b"PXAT", expire_ms.as_bytes()]);
        cx.state.propagator.propagate_as(&command.collect::<Vec<_>>());
    }
    Ok(true)
}

pub(crate) fn mset(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    mset_generic(cx, "mset", &args[1..], SetOptions::default())?;
    Ok(cx.reply.add_ok())
}

pub(crate) fn msetnx(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let was_set = mset_generic(
        cx,
        "msetnx",
        &args[1..],
        SetOptions { must_exist: Some(false), ..SetOptions::default() },
    )?;
    Ok(cx.reply.add_flag(was_set))
}

pub(crate) fn msetex(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let count = args[1]
        .parse_integer_in_range(1..=i32::MAX.into())
        .map_err(|_| Error::new("ERR invalid numkeys value"))?;
    let (pairs, options) = args[2..]
        .split_at_checked(2 * count as usize)
        .ok_or(Error::new("ERR wrong number of key-value pairs"))?;
    let kind =
        if cx.origin.is_replay() { SetCommandKind::ReplayedMsetex } else { SetCommandKind::Msetex };
    let was_set = mset_generic(cx, "msetex", pairs, SetOptions::parse(options, kind)?)?;
    Ok(cx.reply.add_flag(was_set))
}
