//! Commands on hashes.

mod change;
pub(super) mod expire;
mod options;
mod read;
mod write;

use super::expiry::TimeFormat::{Milliseconds, Seconds, UnixMilliseconds, UnixSeconds};
use super::prelude::*;
use change::{hdel, hexpire, hgetdel, hgetex, hpersist};
use read::{hexists, hget, hlen, hmget, hrandfield, hscan, hstrlen, httl, list_fields};
use write::{hincrby, hincrbyfloat, hmset, hset, hsetex, hsetnx};

const METADATA_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RO)];
const UPDATE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RW_UPDATE)];
const READ_UPDATE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RW_ACCESS_UPDATE)];

const FAST_READ_FLAGS: Flags = READONLY.union(FAST);
const FAST_WRITE_FLAGS: Flags = WRITE.union(FAST);
const FAST_DENYOOM_WRITE_FLAGS: Flags = FAST_WRITE_FLAGS.union(DENYOOM);

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "hash",
    acl: Acl::HASH,
    commands: &[
        Command::new("hset", -4, hset)
            .flags(FAST_DENYOOM_WRITE_FLAGS)
            .keys(UPDATE_KEY_SPECS)
            .member(2)
            .doc(
                "key field value [field value ...]",
                "Writes fields, and counts those that were new.",
            ),
        Command::new("hmset", -4, hmset)
            .flags(FAST_DENYOOM_WRITE_FLAGS)
            .keys(UPDATE_KEY_SPECS)
            .member(2)
            .doc("key field value [field value ...]", "The older HSET, which answers OK."),
        Command::new("hsetnx", 4, hsetnx)
            .flags(FAST_DENYOOM_WRITE_FLAGS)
            .keys(&[KeySpec::at(1, Access::RW_INSERT)])
            .member(2)
            .doc("key field value", "Writes a field unless it is there."),
        Command::new("hsetex", -6, hsetex)
            .flags(FAST_DENYOOM_WRITE_FLAGS)
            .keys(UPDATE_KEY_SPECS)
            .doc(
                "key [FNX|FXX] [EX seconds|PX milliseconds|EXAT unix-time-seconds|\
             PXAT unix-time-milliseconds|KEEPTTL] FIELDS numfields field value [field value ...]",
                "Writes fields together with their expire time, all of them or none.",
            ),
        Command::new("hincrby", 4, hincrby)
            .flags(FAST_DENYOOM_WRITE_FLAGS)
            .keys(READ_UPDATE_KEY_SPECS)
            .member(2)
            .doc("key field increment", "Adds an integer to a field."),
        Command::new("hincrbyfloat", 4, hincrbyfloat)
            .flags(FAST_DENYOOM_WRITE_FLAGS)
            .keys(READ_UPDATE_KEY_SPECS)
            .member(2)
            .doc("key field increment", "Adds a decimal number to a field."),
        Command::new("hdel", -3, hdel)
            .flags(FAST_WRITE_FLAGS)
            .keys(&[KeySpec::at(1, Access::RW_DELETE)])
            .member(2)
            .doc("key field [field ...]", "Removes fields, and counts those that were there."),
        Command::new("hgetdel", -5, hgetdel)
            .flags(FAST_WRITE_FLAGS)
            .keys(&[KeySpec::at(1, Access::RW_ACCESS_DELETE)])
            .member(4)
            .doc(
                "key FIELDS numfields field [field ...]",
                "Removes fields and returns their values.",
            ),
        Command::new("hgetex", -5, hgetex).flags(FAST_WRITE_FLAGS).keys(READ_UPDATE_KEY_SPECS).doc(
            "key [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|\
             PERSIST] FIELDS numfields field [field ...]",
            "Reads fields and changes their expire time.",
        ),
        Command::new("hget", 3, hget)
            .flags(FAST_READ_FLAGS)
            .keys(READ_KEY_SPECS)
            .member(2)
            .doc("key field", "Reads a field."),
        Command::new("hmget", -3, hmget)
            .flags(FAST_READ_FLAGS)
            .keys(READ_KEY_SPECS)
            .member(2)
            .doc("key field [field ...]", "Reads several fields."),
        Command::new("hexists", 3, hexists)
            .flags(FAST_READ_FLAGS)
            .keys(METADATA_KEY_SPECS)
            .member(2)
            .doc("key field", "Says whether the hash has this field."),
        Command::new("hstrlen", 3, hstrlen)
            .flags(FAST_READ_FLAGS)
            .keys(METADATA_KEY_SPECS)
            .member(2)
            .doc("key field", "Counts the bytes of a field's value."),
        Command::new("hlen", 2, hlen)
            .flags(FAST_READ_FLAGS)
            .keys(METADATA_KEY_SPECS)
            .doc("key", "Counts the fields."),
        Command::new("hgetall", 2, |cx, args| cx.run_task(args, list_fields::<true, true>))
            .flags(READONLY)
            .keys(READ_KEY_SPECS)
            .doc("key", "Lists every field with its value."),
        Command::new("hkeys", 2, |cx, args| cx.run_task(args, list_fields::<true, false>))
            .flags(READONLY)
            .keys(READ_KEY_SPECS)
            .doc("key", "Lists the names of the fields."),
        Command::new("hvals", 2, |cx, args| cx.run_task(args, list_fields::<false, true>))
            .flags(READONLY)
            .keys(READ_KEY_SPECS)
            .doc("key", "Lists the values of the fields."),
        Command::new("hrandfield", -2, |cx, args| cx.run_task(args, hrandfield))
            .flags(READONLY)
            .keys(READ_KEY_SPECS)
            .doc(
                "key [count [WITHVALUES]]",
                "Picks random fields; a negative count allows repeats.",
            ),
        Command::new("hscan", -3, |cx, args| cx.run_task(args, hscan))
            .flags(READONLY)
            .keys(READ_KEY_SPECS)
            .doc(
                "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
                "Scans the fields with a cursor.",
            ),
        Command::new("hexpire", -6, |cx, args| hexpire(cx, args, Seconds))
            .flags(FAST_WRITE_FLAGS)
            .keys(UPDATE_KEY_SPECS)
            .member(5)
            .doc(
                "key seconds [NX|XX|GT|LT] FIELDS numfields field [field ...]",
                "Makes fields expire after some seconds.",
            ),
        Command::new("hpexpire", -6, |cx, args| hexpire(cx, args, Milliseconds))
            .flags(FAST_WRITE_FLAGS)
            .keys(UPDATE_KEY_SPECS)
            .member(5)
            .doc(
                "key milliseconds [NX|XX|GT|LT] FIELDS numfields field [field ...]",
                "Makes fields expire after some milliseconds.",
            ),
        Command::new("hexpireat", -6, |cx, args| hexpire(cx, args, UnixSeconds))
            .flags(FAST_WRITE_FLAGS)
            .keys(UPDATE_KEY_SPECS)
            .member(5)
            .doc(
                "key unix-time-seconds [NX|XX|GT|LT] FIELDS numfields field [field ...]",
                "Makes fields expire at a Unix time.",
            ),
        Command::new("hpexpireat", -6, |cx, args| hexpire(cx, args, UnixMilliseconds))
            .flags(FAST_WRITE_FLAGS)
            .keys(UPDATE_KEY_SPECS)
            .member(5)
            .doc(
                "key unix-time-milliseconds [NX|XX|GT|LT] FIELDS numfields field [field ...]",
                "Makes fields expire at a Unix time in milliseconds.",
            ),
        Command::new("hpersist", -5, hpersist)
            .flags(FAST_WRITE_FLAGS)
            .keys(UPDATE_KEY_SPECS)
            .member(4)
            .doc(FIELDS_SYNTAX, "Removes the expire time of fields."),
        Command::new("httl", -5, |cx, args| httl(cx, args, Seconds))
            .flags(FAST_READ_FLAGS)
            .keys(READ_KEY_SPECS)
            .member(4)
            .doc(FIELDS_SYNTAX, "Returns the TTLs of fields in seconds."),
        Command::new("hpttl", -5, |cx, args| httl(cx, args, Milliseconds))
            .flags(FAST_READ_FLAGS)
            .keys(READ_KEY_SPECS)
            .member(4)
            .doc(FIELDS_SYNTAX, "Returns the TTLs of fields in milliseconds."),
        Command::new("hexpiretime", -5, |cx, args| httl(cx, args, UnixSeconds))
            .flags(FAST_READ_FLAGS)
            .keys(READ_KEY_SPECS)
            .member(4)
            .doc(FIELDS_SYNTAX, "Returns the expire times of fields, in Unix seconds."),
        Command::new("hpexpiretime", -5, |cx, args| httl(cx, args, UnixMilliseconds))
            .flags(FAST_READ_FLAGS)
            .keys(READ_KEY_SPECS)
            .member(4)
            .doc(FIELDS_SYNTAX, "Returns the expire times of fields, in Unix milliseconds."),
    ],
};

const FIELDS_SYNTAX: &str = "key FIELDS numfields field [field ...]";
