//! Strings as numbers. Integers are stored in binary, so INCR does no parsing or formatting.

use crate::commands::prelude::*;
use crate::keyspace::WriteGuard;
use crate::text::{LongDouble, LongDoubleBuffer};

pub(crate) const INCRBY_EVENT: Event = Event::string("incrby");
pub(crate) const INCRBYFLOAT_EVENT: Event = Event::string("incrbyfloat");

#[inline(always)]
pub(crate) fn read_integer(write: &WriteGuard<'_>) -> Result<i64, Error> {
    write
        .get_string()?
        .map_or(Some(0), |text| text.to_int_or_bytes().to_integer())
        .ok_or(Error::NOT_INTEGER)
}

pub(crate) fn read_float(write: &WriteGuard<'_>) -> Result<LongDouble, Error> {
    let mut buffer = IntBuffer::new();
    LongDouble::parse(write.get_string()?.map_or(b"0", |text| text.to_bytes(&mut buffer)))
        .ok_or(Error::NOT_FLOAT)
}

pub(crate) fn increment_by(
    cx: &mut CommandContext<'_>,
    key: &Key,
    increment: i64,
) -> CommandResult {
    let mut write = cx.keys.lookup_write(key);
    let sum = read_integer(&write)?.checked_add(increment).ok_or(Error::OVERFLOW)?;
    write.update_string(IntOrBytes::Int(sum), write.expire_ms());
    write.commit(INCRBY_EVENT);
    Ok(cx.reply.add_integer(sum))
}

pub(crate) fn decrby(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    increment_by(
        cx,
        &args[1],
        args[2].parse_integer()?.checked_neg().ok_or(Error::new("ERR decrement would overflow"))?,
    )
}

pub(crate) fn incrbyfloat(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut write = cx.keys.lookup_write(&args[1]);
    let sum = read_float(&write)? + LongDouble::parse(&args[2]).ok_or(Error::NOT_FLOAT)?;
    if !sum.is_finite() {
        return Err(Error::NOT_FINITE);
    }
    let mut buffer = LongDoubleBuffer::new();
    let text = sum.format(&mut buffer);
    write.update_string(IntOrBytes::Bytes(text), write.expire_ms());
    write.commit(INCRBYFLOAT_EVENT);
    // Propagate the result, because a replica might round differently.
    cx.state.propagator.propagate_as(&[b"SET", &args[1], text, b"KEEPTTL"]);
    Ok(cx.reply.add_bulk(text))
}
