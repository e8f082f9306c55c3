//! XADD, and XSETID, which sets the ID that the next entry must exceed.

use super::METADATA_EVENT;
use super::idempotence::IdempotencyOption;
use super::ids::{INVALID_ID, parse_strict_id};
use super::trim::{TrimArgBuffers, TrimOptions, XTRIM_EVENT};
use crate::commands::prelude::*;
use crate::config::Config;
use crate::engine::EditStep;
use crate::keyspace::EditGuard;
use crate::values::Stream;
use crate::values::stream::{EntryList, StreamId, StreamIdBuffer, TrimCursor, TrimSpec};

/// The ID argument of XADD: `*`, `ms-*` or an explicit ID.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IdSpec {
    Automatic,
    AutoSequence(u64),
    Exact(StreamId),
}

impl IdSpec {
    #[inline]
    fn parse(text: &[u8]) -> Result<Self, Error> {
        match text.strip_suffix(b"-*") {
            Some(ms) if ms.contains(&b'-') => Err(INVALID_ID),
            Some(ms) => Ok(Self::AutoSequence(parse_strict_id(ms)?.ms)),
            None => parse_strict_id(text).map(Self::Exact),
        }
    }

    /// Returns an ID greater than `last`, even if the clock has gone backwards.
    #[inline]
    fn resolve_after(self, last: StreamId, now_ms: i64) -> Result<StreamId, Error> {
        let Some(next) = last.next() else {
            return Err(Error::new(
                "ERR The stream has exhausted the last possible ID, unable to add more items",
            ));
        };
        match self {
            Self::Automatic => Ok(next.max(StreamId::new(now_ms as u64, 0))),
            Self::AutoSequence(ms) if ms >= next.ms => Ok(next.max(StreamId::new(ms, 0))),
            Self::Exact(id) if id >= next => Ok(id),
            _ => Err(Error::new(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            )),
        }
    }
}

struct XaddArgs<'a> {
    may_create: bool,
    idempotency: Option<IdempotencyOption<'a>>,
    trim: Option<TrimSpec>,
    id: IdSpec,
    fields: Args<'a>,
    now_ms: i64,
    is_replay: bool,
}

/// The state of XADD between its steps.
#[derive(Default)]
struct XaddProgress {
    /// Set once the entry is appended.
    id: Option<StreamId>,
    trim_cursor: TrimCursor,
}

impl<'a> XaddArgs<'a> {
    #[inline]
    fn parse(cx: &CommandContext<'_>, args: Args<'a>) -> Result<Self, Error> {
        let mut may_create = true;
        let mut idempotency = None;
        let mut options = TrimOptions::default();
        let mut cursor = ArgCursor::new(&args[2..]);
        let id = loop {
            if cursor.is_empty() || cursor.take_keyword("*") {
                break IdSpec::Automatic;
            } else if cursor.take_keyword("nomkstream") {
                may_create = false;
            } else if !options.parse_option(&mut cursor)?
                && !IdempotencyOption::parse(&mut idempotency, &mut cursor)?
            {
                break IdSpec::parse(cursor.next_value()?)?;
            }
        };
        let fields = cursor.remaining();
        if idempotency.is_some() && id != IdSpec::Automatic && !cx.origin.is_replay() {
            return Err(Error::new(
                "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        let trim = options.build(cx, false)?;
        if fields.is_empty() || fields.len() % 2 == 1 {
            return Err(Error::wrong_arity("xadd"));
        }
        if id == IdSpec::Exact(StreamId::MIN) {
            return Err(Error::new("ERR The ID specified in XADD must be greater than 0-0"));
        }
        if fields.iter().map(|field| field.len()).sum::<usize>() > EntryList::MAX_ENTRY_BYTES {
            return Err(Error::new("ERR Elements are too large to be stored"));
        }
        let (now_ms, is_replay) = (cx.keys.now_ms(), cx.origin.is_replay());
        Ok(Self { may_create, idempotency, trim, id, fields, now_ms, is_replay })
    }

    /// If this message is a duplicate, returns the ID of the original entry.
    fn find_duplicate(&self, stream: &Stream) -> Option<StreamId> {
        let idempotency = self.idempotency.as_ref()?;
        // During replay the idempotent ID may have expired, so the entry ID is used instead: a new
        // entry has a new ID, and a duplicate has its original's or, from Redis, none.
        match self.id {
            _ if !self.is_replay => {
                idempotency.find_entry_id(&stream.producers, self.fields, self.now_ms)
            }
            IdSpec::Exact(id) => (id <= stream.entries.last_id).then_some(id),
            _ => Some(stream.entries.last_id),
        }
    }

    /// Returns the command to propagate, with the resolved `id` and `trim` as its trim options.
    fn build_propagated_command<'b>(
        &'b self,
        args: Args<'b>,
        trim: impl Iterator<Item = &'b [u8]>,
        id: &'b [u8],
    ) -> Vec<&'b [u8]> {
        let mut command = Vec::with_capacity(args.len() + 2);
        command.extend([&*args[0], &args[1]].into_iter().chain(trim));
        command.extend(
            self.idempotency.iter().flat_map(|idempotency| idempotency.option_args).map(Key::bytes),
        );
        command.push(id);
        command.extend(self.fields.iter().map(Key::bytes));
        command
    }

    /// Appends the entry, trims and replies. Returns `None` if the trim needs another step.
    #[inline(always)]
    fn run_step(
        &self,
        args: Args<'_>,
        stream: &mut EditGuard<'_, Stream>,
        progress: &mut XaddProgress,
        step: EditStep<'_>,
    ) -> Option<CommandResult> {
        let mut trimmed = None;
        let id = if progress.id.is_none()
            && let Some(original_id) = self.find_duplicate(stream)
        {
            stream.producers.duplicate_count = stream.producers.duplicate_count.wrapping_add(1);
            stream.record_change(METADATA_EVENT, 1);
            original_id
        } else {
            let id = match progress.id {
                Some(id) => id,
                None => match self.append_entry(stream, &step.state.config) {
                    Ok(id) => *progress.id.insert(id),
                    Err(error) => return Some(Err(error)),
                },
            };
            if let Some(trim) = &self.trim {
                let result = stream.trim(trim, &mut progress.trim_cursor, step.max_cost)?;
                trimmed = (result.removed > 0).then_some((trim, result));
            }
            stream.record_change(Event::stream("xadd"), 1);
            stream.record_change(XTRIM_EVENT, trimmed.is_some().into());
            id
        };
        let mut buffer = StreamIdBuffer::default();
        let id = id.format_into(&mut buffer);
        if step.state.propagator.is_enabled() {
            let mut buffers = TrimArgBuffers::default();
            let trim = trimmed.as_ref().map(|(trim, result)| {
                buffers.format_exact_args(trim, result, stream.entries.len())
            });
            let command = self.build_propagated_command(args, trim.into_iter().flatten(), id);
            step.state.propagator.propagate_as(&command);
        }
        Some(Ok(step.reply.add_bulk(id)))
    }

    #[inline(always)]
    fn append_entry(&self, stream: &mut Stream, config: &Config) -> Result<StreamId, Error> {
        let id = self.id.resolve_after(stream.entries.last_id, self.now_ms)?;
        stream.entries.append(id, self.fields, config);
        if let Some(idempotency) = &self.idempotency {
            idempotency.record_entry_id(&mut stream.producers, self.fields, id, self.now_ms);
        }
        Ok(id)
    }
}

pub(crate) fn xadd(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let request = XaddArgs::parse(cx, args)?;
    let config = &cx.state.config;
    let key = cx.keys.lookup_write(&args[1]);
    if !request.may_create && key.get().is_none() {
        return Ok(cx.reply.add_null());
    }
    let mut stream = key.edit_or_create(|| Stream::new(config))?;
    if let Some(trim) = &request.trim
        && stream.is_trim_long(trim, config.incremental_threshold)
    {
        drop(stream);
        return xadd_with_long_trim(cx, args);
    }
    let step = EditStep { max_cost: usize::MAX, reply: cx.reply, state: cx.state };
    let result = request.run_step(args, &mut stream, &mut XaddProgress::default(), step);
    result.expect("a step with no maximum cost is the last")
}

#[cold]
fn xadd_with_long_trim(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    cx.run_task(args, async |task, args| {
        let request = XaddArgs::parse(task.context(), args)?;
        let mut progress = XaddProgress::default();
        let edit = task.edit_in_steps(
            &args[1],
            |_| usize::MAX,
            |stream, step| request.run_step(args, stream, &mut progress, step),
        );
        edit.await?.expect("a stream with a long trim exists")
    })
}

pub(crate) fn xsetid(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let last_id = parse_strict_id(&args[2])?;
    let too_small_error = |bound_description: &str| {
        Err(format!("ERR The ID specified in XSETID is smaller than {bound_description}").into())
    };
    let mut entries_added = None;
    let mut max_deleted_id = StreamId::MIN;
    let mut cursor = ArgCursor::new(&args[3..]);
    while !cursor.is_empty() {
        if let Some(value) = cursor.take_option("entriesadded") {
            let count = u64::try_from(value.parse_integer()?);
            entries_added = Some(count.or(Err(Error::new("ERR entries_added must be positive")))?);
        } else if let Some(value) = cursor.take_option("maxdeletedid") {
            max_deleted_id = parse_strict_id(value)?;
            if last_id < max_deleted_id {
                return too_small_error("the provided max_deleted_entry_id");
            }
        } else {
            return Err(Error::SYNTAX);
        }
    }
    let mut stream = cx.keys.edit::<Stream>(&args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    let entries = &mut stream.entries;
    if last_id < entries.max_deleted_id {
        return too_small_error("current max_deleted_entry_id");
    }
    if entries.last_entry().is_some_and(|last| last_id < last.id) {
        return too_small_error("the target stream top item");
    }
    if entries_added.is_some_and(|count| count < entries.len() as u64) {
        return Err(Error::new(
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }
    entries.last_id = last_id;
    entries.entries_added = entries_added.unwrap_or(entries.entries_added);
    if max_deleted_id != StreamId::MIN {
        entries.max_deleted_id = max_deleted_id;
    }
    let extent = entries.get_bounds();
    stream.groups.correct_entries_read(&extent);
    stream.commit(Event::stream("xsetid").notification_only(), 1);
    Ok(cx.reply.add_ok())
}
