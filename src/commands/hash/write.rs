//! Writing the values of fields.

use std::convert::Infallible;

use super::change::{FieldAction, HDEL_EVENT, HEXPIRE_EVENT};
use super::expire::expire_fields;
use super::options::{FieldCommandKind, FieldExpireOption, GetSetExOptions};
use crate::commands::prelude::*;
use crate::config::Config;
use crate::structures::dict::PREFETCH_BATCH_LEN;
use crate::text::{LongDouble, LongDoubleBuffer};
use crate::values::Hash;
use crate::values::hash::Field;

const HSET_EVENT: Event = Event::hash("hset");

fn iter_names<'a>(pairs: Args<'a>) -> impl ExactSizeIterator<Item = &'a Key<'a>> + Clone {
    pairs.iter().step_by(2)
}

/// Writes field-value `pairs`. `expire_ms` maps each old field to its new expire time. Returns the
/// number of fields added.
#[inline(always)]
fn write_pairs(
    hash: &mut Hash,
    pairs: Args<'_>,
    config: &Config,
    expire_ms: impl Fn(Option<Field<'_>>) -> Option<i64>,
) -> usize {
    hash.convert_for_len(pairs.len() / 2, config);
    let mut added = 0;
    for batch in pairs.chunks(2 * PREFETCH_BATCH_LEN) {
        hash.prefetch_all(iter_names(batch));
        for [name, value] in batch.as_chunks().0 {
            let Ok(is_new) = hash.update(name, config, |old| {
                Ok::<_, Infallible>((IntOrBytes::Bytes(value), expire_ms(old)))
            });
            added += usize::from(is_new);
        }
    }
    added
}

pub(crate) fn hset(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let added = hset_generic(cx, args, "hset")?;
    Ok(cx.reply.add_count(added))
}

pub(crate) fn hmset(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    hset_generic(cx, args, "hmset")?;
    Ok(cx.reply.add_ok())
}

#[inline]
fn hset_generic(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    command: &str,
) -> Result<usize, Error> {
    let pairs = &args[2..];
    if !pairs.len().is_multiple_of(2) {
        return Err(Error::wrong_arity(command));
    }
    let mut hash = cx.keys.edit_or_create(&args[1], || Hash::with_capacity_for(pairs))?;
    let added = write_pairs(&mut hash, pairs, &cx.state.config, |_| None);
    hash.record_field_changes(HSET_EVENT, pairs.len() / 2, iter_names(pairs));
    Ok(added)
}

pub(crate) fn hsetnx(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let key = &args[1];
    let name = &args[2];
    let value = IntOrBytes::Bytes(&args[3]);
    expire_fields(cx.keys, key, [name]);
    let mut hash = cx.keys.edit_or_create(key, Hash::default)?;
    let added = hash
        .update(name, &cx.state.config, |old| old.map_or(Ok((value, None)), |_| Err(())))
        .is_ok();
    hash.record_field_changes(HSET_EVENT, usize::from(added), [name]);
    Ok(cx.reply.add_flag(added))
}

pub(crate) fn hsetex(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let GetSetExOptions { expire_option, must_exist, fields: pairs } =
        GetSetExOptions::parse(args, FieldCommandKind::Set, cx)?;
    let key = &args[1];
    let count = pairs.len() / 2;
    let config = &cx.state.config;
    let is_expired = matches!(expire_option, Some(FieldExpireOption::Expire { expire_ms, .. }) if cx.keys.is_already_expired(expire_ms));
    expire_fields(cx.keys, key, iter_names(pairs));
    let mut hash = cx.keys.edit_or_create(key, Hash::default)?;
    if must_exist.is_some_and(|must_exist| {
        iter_names(pairs).any(|name| hash.get(name).is_some() != must_exist)
    }) {
        return Ok(cx.reply.add_flag(false));
    }
    write_pairs(&mut hash, pairs, config, |old| match expire_option? {
        FieldExpireOption::Expire { expire_ms, .. } => Some(expire_ms),
        FieldExpireOption::KeepTtl => old?.expire_ms,
        FieldExpireOption::Persist => None,
    });
    hash.record_field_changes(HSET_EVENT, count, iter_names(pairs));

    if is_expired {
        let removed = iter_names(pairs).filter(|name| hash.remove_if(name, |_| true)).count();
        hash.record_field_changes(HDEL_EVENT, removed, iter_names(pairs));
        FieldAction::Remove.propagate(
            &mut cx.state.propagator,
            key,
            None,
            iter_names(pairs).map(Key::bytes),
        );
    } else if let Some(FieldExpireOption::Expire { expire_ms, option }) = expire_option {
        hash.record_field_changes(HEXPIRE_EVENT, count, iter_names(pairs));
        if cx.state.propagator.is_enabled() {
            let mut command = Vec::from_iter(args.iter().map(Key::bytes));
            let mut buffer = IntBuffer::new();
            command[option] = b"PXAT";
            command[option + 1] = expire_ms.format_into(&mut buffer).as_bytes();
            cx.state.propagator.propagate_as(&command);
        }
    }
    Ok(cx.reply.add_flag(true))
}

pub(crate) fn hincrby(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let key = &args[1];
    let name = &args[2];
    let mut sum = args[3].parse_integer()?;
    expire_fields(cx.keys, key, [name]);
    let mut hash = cx.keys.edit_or_create(key, Hash::default)?;
    hash.update(name, &cx.state.config, |old| {
        let Some(old) = old else { return Ok((IntOrBytes::Int(sum), None)) };
        let Some(number) = old.value.to_integer() else {
            return Err(Error::new("ERR hash value is not an integer"));
        };
        let Some(total) = number.checked_add(sum) else { return Err(Error::OVERFLOW) };
        sum = total;
        Ok((IntOrBytes::Int(sum), old.expire_ms))
    })?;
    hash.record_field_changes(Event::hash("hincrby"), 1, [name]);
    Ok(cx.reply.add_integer(sum))
}

pub(crate) fn hincrbyfloat(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let key = &args[1];
    let name = &args[2];
    let increment = LongDouble::parse(&args[3]).ok_or(Error::NOT_FLOAT)?;
    if !increment.is_finite() {
        return Err(Error::new("ERR value is NaN or Infinity"));
    }
    expire_fields(cx.keys, key, [name]);
    let mut hash = cx.keys.edit_or_create(key, Hash::default)?;
    let buffer = &mut LongDoubleBuffer::new();
    let mut text = &[][..];
    hash.update(name, &cx.state.config, |old| {
        let number = old.map_or(Some(LongDouble::ZERO), |old| {
            LongDouble::parse(old.value.to_bytes(&mut IntBuffer::new()))
        });
        let sum = number.ok_or(Error::new("ERR hash value is not a float"))? + increment;
        if !sum.is_finite() {
            return Err(Error::NOT_FINITE);
        }
        text = sum.format(buffer);
        Ok((IntOrBytes::Bytes(text), old.and_then(|old| old.expire_ms)))
    })?;
    hash.record_field_changes(Event::hash("hincrbyfloat"), 1, [name]);
    // Propagate the result, because a replica might round differently.
    cx.state.propagator.propagate_as(&[b"HSETEX", key, b"KEEPTTL", b"FIELDS", b"1", name, text]);
    Ok(cx.reply.add_bulk(text))
}
