//! Commands on keys of any type.

mod expire;
mod find;
mod object;
mod transfer;

pub(super) use expire::{remove_expire, set_expire_if};

use super::expiry::TimeFormat::{Milliseconds, Seconds, UnixMilliseconds, UnixSeconds};
use super::prelude::*;

const FAST_READ_FLAGS: Flags = READONLY.union(FAST);
const FAST_WRITE_FLAGS: Flags = WRITE.union(FAST);

const DELETE_KEY_SPECS: &[KeySpec] = &[KeySpec::range(1, -1, 1, Access::RM_DELETE)];
const EXISTS_KEY_SPECS: &[KeySpec] = &[KeySpec::range(1, -1, 1, Access::RO)];
const EXPIRE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RW_UPDATE)];
const OBJECT_KEY_SPECS: &[KeySpec] = &[KeySpec::at(2, Access::RO)];
const RENAME_SOURCE_KEY_SPEC: KeySpec = KeySpec::at(1, Access::RW_ACCESS_DELETE);

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "generic",
    acl: Acl::KEYSPACE,
    commands: &[
        Command::new("del", -2, del)
            .flags(WRITE)
            .keys(DELETE_KEY_SPECS)
            .doc("key [key ...]", "Deletes keys. A large value is freed incrementally."),
        Command::new("unlink", -2, del)
            .flags(FAST_WRITE_FLAGS)
            .keys(DELETE_KEY_SPECS)
            .doc("key [key ...]", "The same as DEL."),
        Command::new("exists", -2, |cx, args| {
            count_matching_keys(cx, args, |cx, key| cx.keys.lookup_no_touch(key).is_some())
        })
        .flags(FAST_READ_FLAGS)
        .keys(EXISTS_KEY_SPECS)
        .doc("key [key ...]", "Counts how many of these keys exist."),
        Command::new("touch", -2, touch)
            .flags(FAST_READ_FLAGS)
            .keys(EXISTS_KEY_SPECS)
            .doc("key [key ...]", "Updates the access time of keys."),
        Command::new("type", 2, object::type_name)
            .flags(FAST_READ_FLAGS)
            .keys(&[KeySpec::at(1, Access::RO)])
            .doc("key", "Returns a key's type."),
        Command::new("expire", -3, |cx, args| expire::expire(cx, args, Seconds))
            .flags(FAST_WRITE_FLAGS)
            .keys(EXPIRE_KEY_SPECS)
            .doc("key seconds [NX|XX|GT|LT]", "Makes a key expire after some seconds."),
        Command::new("pexpire", -3, |cx, args| expire::expire(cx, args, Milliseconds))
            .flags(FAST_WRITE_FLAGS)
            .keys(EXPIRE_KEY_SPECS)
            .doc("key milliseconds [NX|XX|GT|LT]", "Makes a key expire after some milliseconds."),
        Command::new("expireat", -3, |cx, args| expire::expire(cx, args, UnixSeconds))
            .flags(FAST_WRITE_FLAGS)
            .keys(EXPIRE_KEY_SPECS)
            .doc("key unix-time-seconds [NX|XX|GT|LT]", "Makes a key expire at a Unix time."),
        Command::new("pexpireat", -3, |cx, args| expire::expire(cx, args, UnixMilliseconds))
            .flags(FAST_WRITE_FLAGS)
            .keys(EXPIRE_KEY_SPECS)
            .doc(
                "key unix-time-milliseconds [NX|XX|GT|LT]",
                "Makes a key expire at a Unix time in milliseconds.",
            ),
        Command::new("persist", 2, expire::persist_command)
            .flags(FAST_WRITE_FLAGS)
            .keys(EXPIRE_KEY_SPECS)
            .doc("key", "Removes a key's expire time."),
        Command::new("ttl", 2, |cx, args| expire::ttl(cx, args, Seconds))
            .flags(FAST_READ_FLAGS)
            .keys(READ_KEY_SPECS)
            .doc("key", "Returns a key's TTL in seconds."),
        Command::new("pttl", 2, |cx, args| expire::ttl(cx, args, Milliseconds))
            .flags(FAST_READ_FLAGS)
            .keys(READ_KEY_SPECS)
            .doc("key", "Returns a key's TTL in milliseconds."),
        Command::new("expiretime", 2, |cx, args| expire::ttl(cx, args, UnixSeconds))
            .flags(FAST_READ_FLAGS)
            .keys(READ_KEY_SPECS)
            .doc("key", "Returns the Unix time at which a key expires."),
        Command::new("pexpiretime", 2, |cx, args| expire::ttl(cx, args, UnixMilliseconds))
            .flags(FAST_READ_FLAGS)
            .keys(READ_KEY_SPECS)
            .doc("key", "Returns the Unix time in milliseconds at which a key expires."),
        Command::new("rename", 3, |cx, args| transfer::rename(cx, args, true))
            .flags(WRITE)
            .keys(&[RENAME_SOURCE_KEY_SPEC, KeySpec::at(2, Access::OW_UPDATE)])
            .doc("key newkey", "Renames a key, replacing any other of that name."),
        Command::new("renamenx", 3, |cx, args| transfer::rename(cx, args, false))
            .flags(FAST_WRITE_FLAGS)
            .keys(&[RENAME_SOURCE_KEY_SPEC, KeySpec::at(2, Access::OW_INSERT)])
            .doc("key newkey", "Renames a key unless the new name is taken."),
        Command::new("move", 3, transfer::move_key)
            .flags(FAST_WRITE_FLAGS)
            .keys(&[KeySpec::at(1, Access::RW_ACCESS_UPDATE)])
            .databases(DatabaseArgs::At(2))
            .doc("key db", "Moves a key to another database."),
        Command::new("copy", -3, |cx, args| cx.run_task(args, transfer::copy))
            .flags(WRITE.union(DENYOOM))
            .keys(&[KeySpec::at(1, Access::RO_ACCESS), KeySpec::at(2, Access::OW_UPDATE)])
            .databases(DatabaseArgs::AfterKeyword { first: 3, keyword: "db" })
            .doc("source destination [DB destination-db] [REPLACE]", "Copies a key."),
        Command::new("keys", 2, |cx, args| cx.run_task(args, find::keys))
            .flags(READONLY)
            .acl(Acl::DANGEROUS)
            .doc("pattern", "Lists every key that matches a pattern."),
        Command::new("scan", -2, |cx, args| cx.run_task(args, find::scan))
            .flags(READONLY)
            .pattern_finder(find::find_scan_pattern)
            .doc(
                "cursor [MATCH pattern] [COUNT count] [TYPE type]",
                "Scans the keys with a cursor.",
            ),
        Command::new("randomkey", 1, find::randomkey)
            .flags(READONLY)
            .doc("", "Returns a random key."),
        Command::container("object", "Asks how a value is stored and used."),
        Command::new("object|encoding", 3, object::encoding)
            .flags(READONLY)
            .keys(OBJECT_KEY_SPECS)
            .doc("key", "Returns how a value is stored."),
        Command::new("object|idletime", 3, object::idletime)
            .flags(READONLY)
            .keys(OBJECT_KEY_SPECS)
            .doc("key", "Returns the seconds since a key was used."),
        Command::new("object|freq", 3, object::freq)
            .flags(READONLY)
            .keys(OBJECT_KEY_SPECS)
            .doc("key", "Returns a key's logarithmic LFU counter."),
        Command::new("object|refcount", 3, object::refcount)
            .flags(READONLY)
            .keys(OBJECT_KEY_SPECS)
            .doc("key", "Returns 1: keys never share a value."),
    ],
};

/// Replies with the number of keys for which `predicate` returns true.
#[inline(always)]
fn count_matching_keys(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    predicate: impl Fn(&mut CommandContext<'_>, &Key) -> bool,
) -> CommandResult {
    let keys = &args[1..];
    let mut match_count = 0;
    for (index, key) in keys.iter().enumerate() {
        cx.keys.prefetch_ahead(&keys[index..], index, 1);
        match_count += usize::from(predicate(cx, key));
    }
    Ok(cx.reply.add_count(match_count))
}

fn del(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    count_matching_keys(cx, args, |cx, key| cx.keys.delete(key))
}

/// Updates the access time even under CLIENT NO-TOUCH.
fn touch(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let saved_no_touch = cx.keys.set_no_touch(false);
    let result = count_matching_keys(cx, args, |cx, key| cx.keys.lookup_read(key).is_some());
    cx.keys.set_no_touch(saved_no_touch);
    result
}
