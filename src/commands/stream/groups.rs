//! XGROUP.

use super::ids::{parse_id_or_min_max, parse_strict_id};
use crate::commands::admin::subcommand_error;
use crate::commands::prelude::*;
use crate::keyspace::{EditGuard, Keyspace};
use crate::values::Stream;
use crate::values::stream::{EntryList, Group, GroupProgress, StreamId, StreamInner};

pub(crate) const CREATE_CONSUMER_EVENT: Event =
    Event::stream("xgroup-createconsumer").notification_only();

const NO_KEY_ERROR: Error = Error::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use \
     the MKSTREAM option to create an empty stream automatically.",
);

#[cold]
pub(crate) fn no_key_or_group_error(key: &[u8], group: &[u8], context: &str) -> Error {
    let [key, group] = [key, group].map(|name| name.truncate_for_error(usize::MAX));
    Error::from_parts(&[
        b"NOGROUP No such key '",
        key,
        b"' or consumer group '",
        group,
        b"'",
        context.as_bytes(),
    ])
}

/// For subcommands, whose key and group are the third and fourth arguments.
pub(crate) fn no_group_error(args: Args<'_>) -> Error {
    let [key, group] = [2, 3].map(|index| args[index].truncate_for_error(usize::MAX));
    Error::from_parts(&[b"NOGROUP No such consumer group '", group, b"' for key name '", key, b"'"])
}

fn edit_existing_stream<'a>(
    keys: &'a mut Keyspace,
    args: Args<'a>,
) -> Result<EditGuard<'a, Stream>, Error> {
    keys.edit(&args[2])?.ok_or(NO_KEY_ERROR)
}

#[derive(Default)]
struct XgroupOptions {
    make_stream: bool,
    entries_read: Option<i64>,
}

impl XgroupOptions {
    fn parse(args: Args<'_>, is_create: bool) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut remaining = ArgCursor::new(&args[5..]);
        while let Some(name) = remaining.next_arg() {
            if is_create && name.matches_keyword("mkstream") {
                options.make_stream = true;
            } else if name.matches_keyword("entriesread")
                && let Some(value) = remaining.next_arg()
            {
                options.entries_read = match value.parse_integer()? {
                    ..-1 => {
                        return Err(Error::new("ERR value for ENTRIESREAD must be positive or -1"));
                    }
                    -1 => None,
                    count => Some(count),
                };
            } else {
                return Err(subcommand_error(args));
            }
        }
        Ok(options)
    }

    /// Returns the group position that the command specifies. An `id` of `None` means `$`.
    fn resolve_position(&self, id: Option<StreamId>, entries: &EntryList) -> GroupProgress {
        let entries_read =
            self.entries_read.map(|read| entries.entries_added.min(read as u64) as i64);
        GroupProgress { last_id: id.unwrap_or(entries.last_id), entries_read }
    }
}

pub(crate) fn xgroup_create(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let options = XgroupOptions::parse(args, true)?;
    let key = cx.keys.lookup_write(&args[2]);
    if key.get().map(|entry| entry.value::<Stream>()).transpose()?.is_none() && !options.make_stream
    {
        return Err(NO_KEY_ERROR);
    }
    if args.len() > 8 {
        return Err(subcommand_error(args));
    }
    let id = (!args[4].matches_keyword("$")).then(|| parse_strict_id(&args[4])).transpose()?;
    let mut stream = key.edit_or_create(|| Stream::new(&cx.state.config))?;
    let group = Group::new(options.resolve_position(id, &stream.entries));
    if !stream.groups.add(&args[3], group) {
        return Err(Error::new("BUSYGROUP Consumer Group name already exists"));
    }
    let event = Event { modifies_key: stream.is_new(), ..Event::stream("xgroup-create") };
    stream.commit(event, 1);
    Ok(cx.reply.add_ok())
}

pub(crate) fn xgroup_setid(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let db = cx.keys.selected();
    let options = XgroupOptions::parse(args, false)?;
    let mut stream = edit_existing_stream(cx.keys, args)?;
    let StreamInner { entries, groups, .. } = &mut **stream;
    let group = groups.get_mut(&args[3]).ok_or_else(|| no_group_error(args))?;
    if args.len() > 7 {
        return Err(subcommand_error(args));
    }
    let id =
        (!args[4].matches_keyword("$")).then(|| parse_id_or_min_max(&args[4], 0)).transpose()?;
    group.progress = options.resolve_position(id, entries);
    stream.commit(Event::stream("xgroup-setid").notification_only(), 1);
    cx.state.blocking.signal_key_as_ready(db, &args[2]);
    Ok(cx.reply.add_ok())
}

pub(crate) fn find_setid_target(args: Args<'_>) -> Option<EditTarget<&[u8]>> {
    let is_valid = args.len() <= 7
        && XgroupOptions::parse(args, false).is_ok()
        && parse_id_or_min_max(&args[4], 0).is_ok();
    is_valid.then(|| EditTarget::Group { key: args[2].bytes(), group: args[3].bytes() })
}

pub(crate) async fn xgroup_destroy(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let cx = task.context();
    let db = cx.keys.selected();
    let mut stream = edit_existing_stream(cx.keys, args)?;
    let group = stream.groups.remove(&args[3]);
    let existed = group.is_some();
    stream.commit(Event::stream("xgroup-destroy").notification_only(), existed.into());
    // Blocked consumers retry their command and receive the error.
    cx.state.blocking.signal_key_as_ready(db, &args[2]);
    if let Some(group) = group {
        drop(task.budget().wrap_temporary(group, Group::free_incrementally));
    }
    Ok(task.reply().add_flag(existed))
}

pub(crate) fn xgroup_createconsumer(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let now_ms = cx.keys.now_ms();
    let mut stream = edit_existing_stream(cx.keys, args)?;
    let group = stream.groups.get_mut(&args[3]).ok_or_else(|| no_group_error(args))?;
    let is_new = group.find_consumer(&args[4]).is_none();
    if is_new {
        group.add_consumer(&args[4], now_ms);
        stream.commit(CREATE_CONSUMER_EVENT, 1);
    }
    Ok(cx.reply.add_flag(is_new))
}

pub(crate) async fn xgroup_delconsumer(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    /// Removing one pending entry from the group's indexes.
    const ENTRY_COST: usize = 4;
    let estimate_cost = |stream: &Stream| {
        let group = stream.groups.get(&args[3]);
        group.map_or(0, |group| group.count_consumer_pending(&args[4]) * ENTRY_COST)
    };
    let mut initial_count = None;
    let edit = task.edit_in_steps(&args[2], estimate_cost, |stream, step| {
        let Some(group) = stream.groups.get_mut(&args[3]) else {
            return Some(Err(no_group_error(args)));
        };
        let Some(consumer) = group.find_consumer(&args[4]) else { return Some(Ok(0)) };
        let pending_count = *initial_count.get_or_insert(group.consumer(consumer).pending_count());
        if !group.remove_consumer(consumer, step.max_cost.div_ceil(ENTRY_COST)) {
            return None;
        }
        stream.record_change(Event::stream("xgroup-delconsumer").notification_only(), 1);
        Some(Ok(pending_count))
    });
    let pending_count = edit.await?.ok_or(NO_KEY_ERROR)??;
    Ok(task.reply().add_count(pending_count))
}
