//! Strings.

mod condition;
mod counter;
mod get;
mod increx;
mod lcs;
mod options;
mod range;
mod set;

use super::expiry::TimeFormat;
use super::prelude::*;
use super::string_write::Preparation;

const FAST_READ_FLAGS: Flags = READONLY.union(FAST);
const DENYOOM_WRITE_FLAGS: Flags = WRITE.union(DENYOOM);
const FAST_DENYOOM_WRITE_FLAGS: Flags = DENYOOM_WRITE_FLAGS.union(FAST);

const UPDATE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RW_ACCESS_UPDATE)];
const OVERWRITE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::OW_UPDATE)];
const DELETE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RW_ACCESS_DELETE)];

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "string",
    acl: Acl::STRING,
    commands: &[
        Command::new("get", 2, get::get).flags(FAST_READ_FLAGS).keys(READ_KEY_SPECS).doc("key", "Returns a string."),
        Command::new("mget", -2, get::mget)
            .flags(FAST_READ_FLAGS)
            .keys(&[KeySpec::range(1, -1, 1, Access::RO_ACCESS)])
            .doc("key [key ...]", "Returns several strings."),
        Command::new("getdel", 2, get::getdel).flags(WRITE.union(FAST)).keys(DELETE_KEY_SPECS).doc("key", "Returns a string and deletes it."),
        Command::new("getex", -2, get::getex).flags(WRITE.union(FAST)).keys(UPDATE_KEY_SPECS).doc(
            "key [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|PERSIST]",
            "Returns a string and changes when it expires.",
        ),
        Command::new("strlen", 2, get::strlen)
            .flags(FAST_READ_FLAGS)
            .keys(&[KeySpec::at(1, Access::RO)])
            .doc("key", "Returns a string's length."),
        Command::new("set", -3, set::set)
            .flags(DENYOOM_WRITE_FLAGS)
            .keys(&[KeySpec::at(1, Access::RW_ACCESS_UPDATE.union(Access::VARIABLE_FLAGS))])
            .key_finder(set::find_key)
            .doc(
                "key value [NX|XX|IFEQ ifeq-value|IFNE ifne-value|IFDEQ ifdeq-digest|IFDNE ifdne-digest] [GET] \
                 [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|KEEPTTL]",
                "Makes a key hold a string, whatever it held.",
            ),
        Command::new("setnx", 3, set::setnx)
            .flags(FAST_DENYOOM_WRITE_FLAGS)
            .keys(&[KeySpec::at(1, Access::OW_INSERT)])
            .doc("key value", "Sets a key that does not exist."),
        Command::new("setex", 4, |cx, args| set::setex(cx, args, TimeFormat::Seconds))
            .flags(DENYOOM_WRITE_FLAGS)
            .keys(OVERWRITE_KEY_SPECS)
            .doc("key seconds value", "Sets a key that expires after some seconds."),
        Command::new("psetex", 4, |cx, args| set::setex(cx, args, TimeFormat::Milliseconds))
            .flags(DENYOOM_WRITE_FLAGS)
            .keys(OVERWRITE_KEY_SPECS)
            .doc("key milliseconds value", "Sets a key that expires after some milliseconds."),
        Command::new("getset", 3, set::getset).flags(FAST_DENYOOM_WRITE_FLAGS).keys(UPDATE_KEY_SPECS).doc("key value", "Sets a key and returns its old string."),
        Command::new("mset", -3, set::mset)
            .flags(DENYOOM_WRITE_FLAGS)
            .keys(&[KeySpec::range(1, -1, 2, Access::OW_UPDATE)])
            .doc("key value [key value ...]", "Sets several keys."),
        Command::new("msetnx", -3, set::msetnx)
            .flags(DENYOOM_WRITE_FLAGS)
            .keys(&[KeySpec::range(1, -1, 2, Access::OW_INSERT)])
            .doc("key value [key value ...]", "Sets several keys if none of them exists."),
        Command::new("msetex", -4, set::msetex)
            .flags(DENYOOM_WRITE_FLAGS)
            .keys(&[KeySpec { find_keys: crate::command_table::FindKeys::KeyNum { step: 2 }, ..KeySpec::counted(1, Access::OW_UPDATE) }])
            .doc(
                "numkeys key value [key value ...] [NX|XX] \
                 [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|KEEPTTL]",
                "Sets several keys with one expire time.",
            ),
        Command::new("digest", 2, |cx, args| cx.run_task(args, condition::digest)).flags(FAST_READ_FLAGS).keys(READ_KEY_SPECS).doc("key", "Returns a string's XXH3 hash."),
        Command::new("delex", -2, condition::delex)
            .flags(WRITE.union(FAST))
            .keys(&[KeySpec::at(1, Access::RW_DELETE.union(Access::VARIABLE_FLAGS))])
            .key_finder(|args, found| found(1, if args.len() > 2 { Access::RW_DELETE } else { Access::RM_DELETE }))
            .doc(
                "key [IFEQ ifeq-value|IFNE ifne-value|IFDEQ ifdeq-digest|IFDNE ifdne-digest]",
                "Deletes a key if its string meets a condition.",
            ),
        Command::new("delifeq", 3, condition::delifeq)
            .flags(WRITE.union(FAST))
            .keys(DELETE_KEY_SPECS)
            .doc("key value", "Deletes a key if it holds this string."),
        Command::new("incr", 2, |cx, args| counter::increment_by(cx, &args[1], 1)).flags(FAST_DENYOOM_WRITE_FLAGS).keys(UPDATE_KEY_SPECS).doc("key", "Adds one to an integer."),
        Command::new("decr", 2, |cx, args| counter::increment_by(cx, &args[1], -1)).flags(FAST_DENYOOM_WRITE_FLAGS).keys(UPDATE_KEY_SPECS).doc("key", "Subtracts one from an integer."),
        Command::new("incrby", 3, |cx, args| counter::increment_by(cx, &args[1], args[2].parse_integer()?))
            .flags(FAST_DENYOOM_WRITE_FLAGS)
            .keys(UPDATE_KEY_SPECS)
            .doc("key increment", "Adds to an integer."),
        Command::new("decrby", 3, counter::decrby).flags(FAST_DENYOOM_WRITE_FLAGS).keys(UPDATE_KEY_SPECS).doc("key decrement", "Subtracts from an integer."),
        Command::new("incrbyfloat", 3, counter::incrbyfloat).flags(FAST_DENYOOM_WRITE_FLAGS).keys(UPDATE_KEY_SPECS).doc("key increment", "Adds to a decimal number."),
        Command::new("increx", -2, increx::increx).flags(FAST_DENYOOM_WRITE_FLAGS).keys(UPDATE_KEY_SPECS).doc(
            "key [BYFLOAT float|BYINT integer] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] \
             [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|PERSIST] [ENX]",
            "Adds to a number within bounds, and sets when it expires.",
        ),
        Command::new("append", 3, |cx, args| range::append(cx, args, Preparation::Pending))
            .flags(FAST_DENYOOM_WRITE_FLAGS)
            .keys(&[KeySpec::at(1, Access::RW_INSERT)])
            .doc("key value", "Adds to the end of a string."),
        Command::new("getrange", 4, |cx, args| cx.run_task(args, range::getrange)).flags(READONLY).keys(READ_KEY_SPECS).doc("key start end", "Returns part of a string."),
        Command::new("substr", 4, |cx, args| cx.run_task(args, range::getrange)).flags(READONLY).keys(READ_KEY_SPECS).doc("key start end", "The old name of GETRANGE."),
        Command::new("setrange", 4, |cx, args| range::setrange(cx, args, Preparation::Pending))
            .flags(DENYOOM_WRITE_FLAGS)
            .keys(&[KeySpec::at(1, Access::RW_UPDATE)])
            .doc("key offset value", "Overwrites part of a string, padding it with zeros."),
        Command::new("lcs", -3, |cx, args| cx.run_task(args, lcs::lcs))
            .flags(READONLY)
            .keys(&[KeySpec::range(1, 1, 1, Access::RO_ACCESS)])
            .doc(
                "key1 key2 [LEN] [IDX] [MINMATCHLEN min-match-len] [WITHMATCHLEN]",
                "Finds the longest subsequence that two strings share.",
            ),
    ],
};
