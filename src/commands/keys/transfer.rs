//! Renaming, moving and copying keys.

use crate::commands::connection::{check_standalone, parse_db_index};
use crate::commands::prelude::*;
use crate::keyspace::{Entry, Keyspace};
use crate::structures::dict::Item;

const SAME_KEY_ERROR: Error = Error::new("ERR source and destination objects are the same");

fn key_exists(keys: &mut Keyspace, key: &Key) -> bool {
    keys.record_key_read(key);
    keys.lookup_write(key).get().is_some()
}

/// Stores `entry` at `key`, replacing any value. The entry keeps its expire time and LRU/LFU clock.
fn insert_entry(
    keys: &mut Keyspace,
    key: &Key,
    entry: Entry,
    record_events: impl FnOnce(&mut Keyspace),
) {
    let mut write = keys.lookup_write(key);
    let clock = entry.view().clock();
    let replaced_type = write.get().map(|old| old.value_type());
    write.remove();
    write.put(entry);
    write.set_clock(clock);
    record_events(keys);
    keys.add_dirty(1);
    if replaced_type.is_some() {
        keys.lookup_write(key).record_overwrite(replaced_type);
    }
}

fn record_event(keys: &mut Keyspace, db: usize, key: &Key, event: &'static str) {
    keys.record_event(db, key, Event::generic(event));
}

pub fn rename(cx: &mut CommandContext<'_>, args: Args<'_>, replace: bool) -> CommandResult {
    let source = &args[1];
    let destination = &args[2];
    let db = cx.keys.selected();
    if !key_exists(cx.keys, source) {
        return Err(Error::NO_SUCH_KEY);
    }
    let should_rename = **source != **destination && (replace || !key_exists(cx.keys, destination));
    if should_rename && let Some(mut entry) = cx.keys.lookup_write(source).take() {
        entry.rename(destination);
        insert_entry(cx.keys, destination, entry, |keys| {
            record_event(keys, db, source, "rename_from");
            record_event(keys, db, destination, "rename_to");
        });
    }
    Ok(if replace { cx.reply.add_ok() } else { cx.reply.add_flag(should_rename) })
}

pub(crate) fn move_key(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    check_standalone(cx, "MOVE")?;
    let key = &args[1];
    let source = cx.keys.selected();
    let destination = parse_db_index(cx, &args[2])?;
    if source == destination {
        return Err(SAME_KEY_ERROR);
    }
    let should_move = key_exists(cx.keys, key)
        && !cx.keys.with_database(destination, |keys| key_exists(keys, key));
    if should_move && let Some(entry) = cx.keys.lookup_write(key).take() {
        cx.keys.with_database(destination, |keys| {
            insert_entry(keys, key, entry, |keys| {
                record_event(keys, source, key, "move_from");
                record_event(keys, destination, key, "move_to");
            })
        });
    }
    Ok(cx.reply.add_flag(should_move))
}

pub async fn copy(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let cx = task.context();
    let source = &args[1];
    let destination = &args[2];
    let mut options = ArgCursor::new(&args[3..]);
    let mut db = cx.keys.selected();
    let mut replace = false;
    while let Some(option) = options.next_arg() {
        match option {
            _ if option.matches_keyword("replace") => replace = true,
            _ if option.matches_keyword("db") => db = parse_db_index(cx, options.next_value()?)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if db == cx.keys.selected() && **source == **destination {
        return Err(SAME_KEY_ERROR);
    }
    let should_copy = cx.keys.lookup_read(source).is_some()
        && (replace || !cx.keys.with_database(db, |keys| key_exists(keys, destination)));
    let Some(source) = task.peek(source).filter(|_| should_copy) else {
        return Ok(task.reply().add_flag(false));
    };
    let mut entry = source.duplicate(destination, task.budget()).await;
    let cx = task.context();
    entry.set_clock(cx.keys.access_clock().initial_clock());
    cx.keys.with_database(db, |keys| {
        insert_entry(keys, destination, entry, |keys| {
            record_event(keys, db, destination, "copy_to")
        })
    });
    Ok(cx.reply.add_flag(true))
}
