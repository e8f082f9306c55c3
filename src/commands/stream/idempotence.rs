//! Adding a message at most once: XADD's IDMP options, XCFGSET and XIDMPRECORD.

use super::METADATA_EVENT;
use super::ids::parse_strict_id;
use crate::commands::prelude::*;
use crate::values::Stream;
use crate::values::stream::{Producers, Retention, StreamId};

/// XADD's IDMP or IDMPAUTO option, which identifies the producer of a message.
pub(crate) struct IdempotencyOption<'a> {
    /// `IDMP producer idempotent-id` or `IDMPAUTO producer`.
    pub(crate) option_args: Args<'a>,
}

impl<'a> IdempotencyOption<'a> {
    /// Consumes IDMP or IDMPAUTO if `cursor` is at one, and returns whether it did.
    #[inline]
    pub fn parse(parsed: &mut Option<Self>, cursor: &mut ArgCursor<'a>) -> Result<bool, Error> {
        let args = cursor.remaining();
        let (option, option_args) = if cursor.take_option("idmpauto").is_some() {
            ("IDMPAUTO", &args[..2])
        } else if cursor.take_option_values::<2>("idmp").is_some() {
            ("IDMP", &args[..3])
        } else {
            return Ok(false);
        };
        if parsed.replace(Self { option_args }).is_some() {
            return Err(Error::new("ERR syntax error, IDMP/IDMPAUTO specified multiple times"));
        }
        match option_args[1..]
            .iter()
            .zip(["producer", "idempotent"])
            .find(|(arg, _)| arg.is_empty())
        {
            Some((_, id_kind)) => {
                Err(format!("ERR syntax error, {option} requires a non-empty {id_kind} ID").into())
            }
            None => Ok(true),
        }
    }

    pub(crate) fn find_entry_id(
        &self,
        producers: &Producers,
        fields: Args<'_>,
        now_ms: i64,
    ) -> Option<StreamId> {
        self.with_idempotent_id(fields, |idempotent_id| {
            producers.find(&self.option_args[1], idempotent_id, now_ms)
        })
    }

    pub(crate) fn record_entry_id(
        &self,
        producers: &mut Producers,
        fields: Args<'_>,
        id: StreamId,
        now_ms: i64,
    ) {
        self.with_idempotent_id(fields, |idempotent_id| {
            producers.record(&self.option_args[1], idempotent_id, id, now_ms)
        });
    }

    fn with_idempotent_id<R>(&self, fields: Args<'_>, action: impl FnOnce(&[u8]) -> R) -> R {
        match self.option_args.get(2) {
            Some(idempotent_id) => action(idempotent_id),
            None => action(&Producers::compute_token(fields)),
        }
    }
}

pub(crate) fn xcfgset(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut stream = cx.keys.edit::<Stream>(&args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    if args.len() == 2 {
        return Err(Error::new("ERR At least one parameter must be specified"));
    }
    let mut duration_seconds = None;
    let mut max_size = None;
    let mut cursor = ArgCursor::new(&args[2..]);
    while let Some(name) = cursor.next_arg() {
        let value = cursor.next_value()?;
        let (name, setting, range, unit) = if name.matches_keyword("idmp-duration") {
            ("IDMP-DURATION", &mut duration_seconds, Retention::DURATION_RANGE, "seconds")
        } else if name.matches_keyword("idmp-maxsize") {
            ("IDMP-MAXSIZE", &mut max_size, Retention::MAX_TOKENS_RANGE, "entries")
        } else {
            return Err(Error::SYNTAX);
        };
        if setting.is_some() {
            return Err(format!("ERR {name} specified multiple times").into());
        }
        if !range.contains(setting.insert(value.parse_integer()? as u64)) {
            return Err(format!(
                "ERR {name} must be between {} and {} {unit}",
                range.start(),
                range.end()
            )
            .into());
        }
    }
    let old = stream.producers.retention();
    let new = Retention {
        duration_seconds: duration_seconds.unwrap_or(old.duration_seconds),
        max_tokens: max_size.unwrap_or(old.max_tokens),
    };
    if new != old {
        let mut old_tokens = stream.producers.set_retention(new);
        stream.commit(METADATA_EVENT, 1);
        cx.keys.free_temporaries(vec![Box::new(move |block_count| {
            old_tokens.free_incrementally(block_count)
        })]);
    }
    Ok(cx.reply.add_ok())
}

pub(crate) fn xidmprecord(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let producer = &args[2];
    let idempotent_id = &args[3];
    let id = parse_strict_id(&args[4])?;
    if producer.is_empty() {
        return Err(Error::new("ERR producer ID must be non-empty"));
    }
    if idempotent_id.is_empty() {
        return Err(Error::new("ERR idempotent ID must be non-empty"));
    }
    let now_ms = cx.keys.now_ms();
    let mut stream = cx.keys.edit::<Stream>(&args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    stream.entries.get(id).ok_or(Error::new("ERR No such message in stream"))?;
    match stream.producers.find(producer, idempotent_id, now_ms) {
        Some(existing_id) if existing_id == id => {}
        Some(_) => {
            return Err(Error::new(
                "ERR IID already exists for this producer with a different stream ID",
            ));
        }
        None => {
            stream.producers.record(producer, idempotent_id, id, now_ms);
            stream.commit(METADATA_EVENT, 1);
        }
    }
    Ok(cx.reply.add_ok())
}
