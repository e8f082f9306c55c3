//! Removing fields and changing their expire times. An expire time in the past removes the field,
//! so five commands share one loop, with different actions and replies.

use std::fmt::NumBuffer;

use super::expire::expire_fields;
use super::options::{
    ExpireOptions, FieldCommandKind, FieldExpireOption, GetSetExOptions, parse_fields,
    prefer_type_error,
};
use super::read::{NO_FIELD, NO_TTL, add_value_or_null, read_fields};
use crate::commands::expiry::{ExpireCondition, TimeFormat};
use crate::commands::prelude::*;
use crate::keyspace::Keyspace;
use crate::keyspace::propagation::Propagator;
use crate::structures::dict::PREFETCH_BATCH_LEN;
use crate::values::Hash;
use crate::values::hash::Field;

pub(crate) const HDEL_EVENT: Event = Event::hash("hdel");
pub(crate) const HEXPIRE_EVENT: Event = Event::hash("hexpire");
const HPERSIST_EVENT: Event = Event::hash("hpersist");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FieldAction {
    Remove,
    Expire(i64),
    Persist,
}

impl FieldAction {
    fn from_expire_time(expire_ms: i64, keys: &Keyspace) -> Self {
        if keys.is_already_expired(expire_ms) { Self::Remove } else { Self::Expire(expire_ms) }
    }

    /// Propagates this action on the fields `names` instead of the current command.
    pub(crate) fn propagate<'a>(
        self,
        propagator: &mut Propagator,
        key: &'a [u8],
        condition: Option<ExpireCondition>,
        names: impl ExactSizeIterator<Item = &'a [u8]>,
    ) {
        if !propagator.is_enabled() {
            return;
        }
        let mut time = NumBuffer::new();
        let mut count = NumBuffer::new();
        let mut command: Vec<&[u8]> = Vec::with_capacity(6 + names.len());
        match self {
            Self::Remove => {
                for name in names {
                    propagator.propagate_as(&[b"HDEL", key, name]);
                }
                return;
            }
            Self::Expire(expire_ms) => {
                command.extend([b"HPEXPIREAT", key, expire_ms.format_into(&mut time).as_bytes()]);
                command.extend(condition.map(|condition| condition.name().as_bytes()));
            }
            Self::Persist => command.extend([b"HPERSIST", key]),
        }
        command.extend([b"FIELDS", names.len().format_into(&mut count).as_bytes()]);
        for name in names {
            command.push(name);
        }
        propagator.propagate_as(&command);
    }
}

/// One action to apply to some fields of a hash.
struct FieldChange<'a> {
    key: &'a Key<'a>,
    names: Args<'a>,
    action: FieldAction,
    /// Whether to collect the names of the changed fields in addition to counting them.
    collects_names: bool,
    /// In Redis, a command that can set an expire time converts a listpack to a listpackex even if
    /// it sets none. OBJECT ENCODING shows this.
    enables_field_expiry: bool,
}

impl<'a> FieldChange<'a> {
    fn new(key: &'a Key<'a>, names: Args<'a>, action: FieldAction) -> Self {
        Self { key, names, action, collects_names: false, enables_field_expiry: false }
    }

    /// Calls `should_change` with each field's current state; it writes the field's reply and
    /// returns whether to apply the action. Returns the number of changed fields, and their names
    /// if they are collected.
    #[inline(always)]
    fn apply(
        self,
        cx: &mut CommandContext<'_>,
        mut should_change: impl FnMut(&mut Reply, Option<Field<'_>>) -> bool,
    ) -> Result<(usize, Vec<&'a [u8]>), Error> {
        let collects_names = self.collects_names || !cx.keys.changes().notified_classes.is_empty();
        let mut count = 0;
        let mut changed = Vec::new();
        let Some(mut edit) = cx.keys.edit::<Hash>(self.key)? else {
            for _ in self.names {
                should_change(cx.reply, None);
            }
            return Ok((count, changed));
        };
        let hash = &mut *edit;
        if self.enables_field_expiry {
            hash.convert_to_listpack_ex();
        }
        let (event, expire_ms) = match self.action {
            FieldAction::Remove => (HDEL_EVENT, None),
            FieldAction::Expire(expire_ms) => (HEXPIRE_EVENT, Some(expire_ms)),
            FieldAction::Persist => (HPERSIST_EVENT, None),
        };
        for batch in self.names.chunks(PREFETCH_BATCH_LEN) {
            hash.prefetch_all(batch.iter());
            for name in batch {
                let mut found = false;
                let predicate = |field: Field<'_>| {
                    found = true;
                    should_change(cx.reply, Some(field))
                };
                let was_changed = match self.action {
                    FieldAction::Remove => hash.remove_if(name, predicate),
                    FieldAction::Expire(_) | FieldAction::Persist => {
                        hash.set_expire_if(name, expire_ms, predicate)
                    }
                };
                if !found {
                    should_change(cx.reply, None);
                } else if was_changed {
                    count += 1;
                    changed.extend(collects_names.then_some(name.bytes()));
                }
            }
        }
        edit.record_field_changes(event, count, &changed);
        Ok((count, changed))
    }
}

pub(crate) fn hdel(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let (removed, _) =
        FieldChange::new(&args[1], &args[2..], FieldAction::Remove).apply(cx, |_, _| true)?;
    Ok(cx.reply.add_count(removed))
}

pub(crate) fn hgetdel(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let names = prefer_type_error(cx.keys, &args[1], parse_fields(args))?;
    expire_fields(cx.keys, &args[1], names);
    let replied = cx.reply.add_array_len(names.len());
    let (removed, _) =
        FieldChange::new(&args[1], names, FieldAction::Remove).apply(cx, |reply, field| {
            add_value_or_null(reply, field);
            true
        })?;
    if removed > 0 && cx.state.propagator.is_enabled() {
        let command = [b"HDEL", args[1].bytes()].into_iter().chain(names.iter().map(Key::bytes));
        cx.state.propagator.propagate_as(&Vec::from_iter(command));
    }
    Ok(replied)
}

pub(crate) fn hgetex(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let key = &args[1];
    let options = GetSetExOptions::parse(args, FieldCommandKind::Get, cx);
    let GetSetExOptions { expire_option, fields: names, .. } =
        prefer_type_error(cx.keys, key, options)?;
    let replied = cx.reply.add_array_len(names.len());
    let action = match expire_option {
        Some(FieldExpireOption::Expire { expire_ms, .. }) => {
            FieldAction::from_expire_time(expire_ms, cx.keys)
        }
        Some(FieldExpireOption::Persist) => FieldAction::Persist,
        Some(FieldExpireOption::KeepTtl) | None => {
            return read_fields(cx, key, names, add_value_or_null);
        }
    };
    expire_fields(cx.keys, key, names);
    let change = FieldChange {
        enables_field_expiry: true,
        collects_names: action == FieldAction::Remove,
        ..FieldChange::new(key, names, action)
    };
    let (count, changed) = change.apply(cx, |reply, field| {
        add_value_or_null(reply, field);
        action != FieldAction::Persist || field.is_some_and(|field| field.expire_ms.is_some())
    })?;
    if action == FieldAction::Remove {
        action.propagate(&mut cx.state.propagator, key, None, changed.into_iter());
    } else if count > 0 {
        action.propagate(&mut cx.state.propagator, key, None, names.iter().map(Key::bytes));
    }
    Ok(replied)
}

pub(crate) fn hexpire(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    format: TimeFormat,
) -> CommandResult {
    const CONDITION_NOT_MET: i64 = 0;
    const EXPIRE_TIME_SET: i64 = 1;
    const FIELD_DELETED: i64 = 2;

    let key = &args[1];
    let options = ExpireOptions::parse(args, format, cx);
    let ExpireOptions { expire_ms, condition, names } = prefer_type_error(cx.keys, key, options)?;
    let action = FieldAction::from_expire_time(expire_ms, cx.keys);
    expire_fields(cx.keys, key, names);
    let replied = cx.reply.add_array_len(names.len());
    let change = FieldChange {
        enables_field_expiry: true,
        collects_names: cx.state.propagator.is_enabled(),
        ..FieldChange::new(key, names, action)
    };
    let (count, changed) = change.apply(cx, |reply, field| {
        let meets_condition = |field: Field<'_>| {
            condition.is_none_or(|condition| condition.allows(field.expire_ms, expire_ms))
        };
        let status = match field.map(meets_condition) {
            None => NO_FIELD,
            Some(false) => CONDITION_NOT_MET,
            Some(true) if action == FieldAction::Remove => FIELD_DELETED,
            Some(true) => EXPIRE_TIME_SET,
        };
        reply.add_integer(status);
        status > CONDITION_NOT_MET
    })?;
    if count > 0 {
        action.propagate(&mut cx.state.propagator, key, condition, changed.into_iter());
    }
    Ok(replied)
}

pub(crate) fn hpersist(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let key = &args[1];
    let names = prefer_type_error(cx.keys, &args[1], parse_fields(args))?;
    expire_fields(cx.keys, key, names);
    let replied = cx.reply.add_array_len(names.len());
    FieldChange::new(key, names, FieldAction::Persist).apply(cx, |reply, field| {
        let status = field.map_or(NO_FIELD, |field| field.expire_ms.map_or(NO_TTL, |_| 1));
        reply.add_integer(status);
        status == 1
    })?;
    Ok(replied)
}
