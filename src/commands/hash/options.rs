//! The arguments of the commands that name their fields with `FIELDS numfields ...`.
//!
//! Redis has three parsers for these, and each has its own error messages.

use crate::commands::expiry::{ExpireCondition, TimeFormat};
use crate::commands::prelude::*;
use crate::keyspace::Keyspace;
use crate::values::Hash;
use crate::values::hash::MAX_EXPIRE_MS;

const MISSING_FIELDS_ERROR: Error = Error::new("ERR missing FIELDS argument");
const DUPLICATE_FIELDS_ERROR: Error = Error::new("ERR FIELDS keyword specified multiple times");

/// Unlike a key's expire time, a field's may be zero and has an upper limit.
fn parse_expire_ms(
    format: TimeFormat,
    time: &Key,
    cx: &CommandContext<'_>,
    command: &[u8],
) -> Result<i64, Error> {
    let time = time.parse_integer()?;
    if time < 0 {
        return Err(Error::new("ERR invalid expire time, must be >= 0"));
    }
    match format.to_expire_ms(time, cx.keys.now_ms()) {
        // A ziplist stores 0 for no expire time; 1 is equally in the past.
        Some(expire_ms @ ..=MAX_EXPIRE_MS) => Ok(expire_ms.max(1)),
        // Valkey accepts later times. The limit is in the year 4199, so the data stays the same.
        Some(_) if cx.origin.is_replay() => Ok(MAX_EXPIRE_MS),
        _ => Err(Error::invalid_expire_time(command)),
    }
}

/// Returns `parsed`, but replaces a parse error with WRONGTYPE if `key` is not a hash. Most of
/// these commands check the type before their arguments.
#[inline]
pub(crate) fn prefer_type_error<T>(
    keys: &Keyspace,
    key: &Key,
    parsed: Result<T, Error>,
) -> Result<T, Error> {
    parsed.or_else(|error| {
        keys.peek(key).map(|entry| entry.value::<Hash>()).transpose()?;
        Err(error)
    })
}

/// Parses the fields of a command that has no other options.
pub(crate) fn parse_fields(args: Args<'_>) -> Result<Args<'_>, Error> {
    if !args[2].matches_keyword("FIELDS") {
        return Err(Error::new(
            "ERR Mandatory argument FIELDS is missing or not at the right position",
        ));
    }
    let count =
        args[3].parse_count(1, Error::new("ERR Number of fields must be a positive integer"))?;
    if count != args.len() - 4 {
        return Err(Error::new("ERR The `numfields` parameter must match the number of arguments"));
    }
    Ok(&args[4..])
}

/// Consumes `count` fields, of `args_per_field` arguments each, from the front of `rest`.
fn take_fields<'a>(
    count: &Key,
    args_per_field: usize,
    rest: &mut ArgCursor<'a>,
    count_error: Error,
) -> Result<Args<'a>, Error> {
    let count = count.parse_count(1, count_error.clone())?;
    if i32::try_from(count).is_err() {
        return Err(count_error);
    }
    rest.next_args(count * args_per_field).ok_or(Error::new("ERR wrong number of arguments"))
}

fn unknown_argument_error(option: &Key) -> Error {
    Error::from_parts(&[b"ERR unknown argument: ", option.truncate_for_error(usize::MAX)])
}

/// The arguments of HEXPIRE and its variants.
pub(crate) struct ExpireOptions<'a> {
    pub expire_ms: i64,
    pub condition: Option<ExpireCondition>,
    pub names: Args<'a>,
}

impl<'a> ExpireOptions<'a> {
    pub fn parse(
        args: Args<'a>,
        format: TimeFormat,
        cx: &CommandContext<'_>,
    ) -> Result<Self, Error> {
        let expire_ms = parse_expire_ms(format, &args[2], cx, &args[0])?;
        let mut rest = ArgCursor::new(&args[3..]);
        let mut names = None;
        let mut condition = None;
        let mut has_conflict = false;
        while let Some(option) = rest.next_arg() {
            if !option.matches_keyword("FIELDS") {
                let parsed_condition = ExpireCondition::from_option(option)
                    .ok_or_else(|| unknown_argument_error(option))?;
                has_conflict |= condition
                    .replace(parsed_condition)
                    .is_some_and(|earlier| earlier != parsed_condition);
            } else if names.is_some() {
                return Err(DUPLICATE_FIELDS_ERROR);
            } else if let Some(count) = rest.next_arg()
                && !rest.is_empty()
            {
                let count_error = Error::new("ERR Parameter `numFields` should be greater than 0");
                names = Some(take_fields(count, 1, &mut rest, count_error)?);
            } else {
                return Err(Error::new(
                    "ERR FIELDS requires at least numfields and one field argument",
                ));
            }
        }
        let names = names.ok_or(MISSING_FIELDS_ERROR)?;
        if has_conflict {
            return Err(Error::new("ERR Multiple condition flags specified"));
        }
        Ok(Self { expire_ms, condition, names })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FieldCommandKind {
    Get,
    Set,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FieldExpireOption {
    /// `option` is the index of the option's keyword in the arguments.
    Expire {
        expire_ms: i64,
        option: usize,
    },
    Persist,
    KeepTtl,
}

/// The arguments of HGETEX and HSETEX.
pub(crate) struct GetSetExOptions<'a> {
    pub(crate) expire_option: Option<FieldExpireOption>,
    /// Whether all the fields must exist (FXX), or none of them (FNX).
    pub(crate) must_exist: Option<bool>,
    /// Names, or for HSETEX names and values.
    pub fields: Args<'a>,
}

impl<'a> GetSetExOptions<'a> {
    pub fn parse(
        args: Args<'a>,
        command_kind: FieldCommandKind,
        cx: &CommandContext<'_>,
    ) -> Result<Self, Error> {
        let (command, args_per_field, keyword, keyword_option) = match command_kind {
            FieldCommandKind::Get => ("hgetex", 1, "PERSIST", FieldExpireOption::Persist),
            FieldCommandKind::Set => ("hsetex", 2, "KEEPTTL", FieldExpireOption::KeepTtl),
        };
        let mut rest = ArgCursor::new(&args[2..]);
        let mut fields = None;
        let mut expire_option = None;
        let mut must_exist = None;
        while let Some(option) = rest.next_arg() {
            if option.matches_keyword("FIELDS") {
                if fields.is_some() {
                    return Err(DUPLICATE_FIELDS_ERROR);
                }
                let count = rest.next_arg().ok_or_else(|| Error::wrong_arity(command))?;
                let count_error = Error::new("ERR invalid number of fields");
                fields = Some(take_fields(count, args_per_field, &mut rest, count_error)?);
            } else if command_kind == FieldCommandKind::Set
                && (option.matches_keyword("FXX") || option.matches_keyword("FNX"))
            {
                if must_exist.replace(option.matches_keyword("FXX")).is_some() {
                    return Err(Error::new(
                        "ERR Only one of FXX or FNX arguments can be specified",
                    ));
                }
            } else {
                expire_option = Some(match TimeFormat::from_option(option) {
                    None if !option.matches_keyword(keyword) => {
                        return Err(unknown_argument_error(option));
                    }
                    _ if expire_option.is_some() => {
                        let options = format!("EX, PX, EXAT, PXAT or {keyword}");
                        return Err(format!(
                            "ERR Only one of {options} arguments can be specified"
                        )
                        .into());
                    }
                    None => keyword_option,
                    Some(format) => {
                        let option = args.len() - rest.remaining().len() - 1;
                        let time = rest.next_arg().ok_or(Error::new("ERR missing expire time"))?;
                        FieldExpireOption::Expire {
                            expire_ms: parse_expire_ms(format, time, cx, &args[0])?,
                            option,
                        }
                    }
                });
            }
        }
        Ok(Self { expire_option, must_exist, fields: fields.ok_or(MISSING_FIELDS_ERROR)? })
    }
}
