//! Streams and their consumer groups.

mod acknowledge;
mod add;
mod claim;
mod delete;
mod delivery;
mod delivery_steps;
mod groups;
mod idempotence;
mod ids;
mod info;
mod pending;
mod range;
mod read;
mod read_group;
mod trim;

use super::prelude::*;
use crate::command_table::{BeginSearch, FindKeys};

/// A change to a stream's metadata. As in Redis, it neither invalidates a WATCH nor sends a
/// keyspace notification.
const METADATA_EVENT: Event = Event::SILENT.notification_only();

const UPDATE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RW_UPDATE)];
const DELETE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RW_DELETE)];
const SUBCOMMAND_READ_KEY_SPECS: &[KeySpec] = &[KeySpec::at(2, Access::RO_ACCESS)];
const SUBCOMMAND_INSERT_KEY_SPECS: &[KeySpec] = &[KeySpec::at(2, Access::RW_INSERT)];
const SUBCOMMAND_DELETE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(2, Access::RW_DELETE)];

/// The keys are the first half of the arguments after STREAMS.
const fn streams_key_spec(index: isize) -> KeySpec {
    KeySpec {
        begin_search: BeginSearch::Keyword("STREAMS", index),
        find_keys: FindKeys::Range { last: -1, step: 1, limit: 2 },
        access: Access::RO_ACCESS,
    }
}

#[rustfmt::skip]
pub const COMMAND_GROUP: CommandGroup = CommandGroup { name: "stream", acl: Acl::STREAM, commands: &[
    Command::new("xadd", -5, add::xadd).flags(WRITE.union(DENYOOM).union(FAST)).keys(UPDATE_KEY_SPECS)
        .doc("key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [IDMPAUTO producer|IDMP producer token] \
              [<MAXLEN|MINID> [=|~] threshold [LIMIT count]] <*|id> field value [field value ...]",
             "Appends an entry, and can trim the oldest."),
    Command::new("xtrim", -4, |cx, args| cx.run_task(args, trim::xtrim)).flags(WRITE).keys(DELETE_KEY_SPECS)
        .doc("key <MAXLEN|MINID> [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]",
             "Removes the oldest entries."),
    Command::new("xdel", -3, delete::xdel).flags(WRITE.union(FAST)).keys(DELETE_KEY_SPECS)
        .doc("key id [id ...]", "Removes entries by id."),
    Command::new("xdelex", -5, delete::xdelex).flags(WRITE.union(FAST)).keys(DELETE_KEY_SPECS)
        .doc("key [KEEPREF|DELREF|ACKED] IDS numids id [id ...]",
             "Removes entries, with a rule for those that groups still refer to."),
    Command::new("xsetid", -3, add::xsetid).flags(WRITE.union(DENYOOM).union(FAST)).keys(UPDATE_KEY_SPECS)
        .doc("key last-id [ENTRIESADDED count] [MAXDELETEDID id]", "Sets a stream's last id and counters."),
    Command::new("xcfgset", -2, idempotence::xcfgset).flags(WRITE.union(FAST)).keys(UPDATE_KEY_SPECS)
        .doc("key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]",
             "Sets how long and how many of a producer's messages are remembered."),
    Command::new("xidmprecord", 5, idempotence::xidmprecord)
        .flags(WRITE.union(DENYOOM).union(FAST)).keys(UPDATE_KEY_SPECS)
        .doc("key producer token id", "Records which producer's message an entry is."),

    Command::new("xlen", 2, range::xlen).flags(READONLY.union(FAST)).keys(&[KeySpec::at(1, Access::RO)])
        .doc("key", "Counts a stream's entries."),
    Command::new("xrange", -4, |cx, args| cx.run_task(args, range::xrange::<false>)).flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key start end [COUNT count]", "Returns the entries between two ids."),
    Command::new("xrevrange", -4, |cx, args| cx.run_task(args, range::xrange::<true>)).flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key end start [COUNT count]", "Returns the entries between two ids, newest first."),
    Command::new("xread", -4, |cx, args| cx.run_task(args, read::xread)).flags(READONLY.union(BLOCKING))
        .keys(&[streams_key_spec(1)]).key_finder(read::find_keys)
        .doc("[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]",
             "Returns the entries after the given ids, and can wait for some."),

    Command::new("xreadgroup", -7, |cx, args| cx.run_task(args, read_group::xreadgroup)).flags(WRITE.union(BLOCKING))
        .keys(&[streams_key_spec(4)]).key_finder(read::find_keys)
        .doc("GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] [NOACK] \
              STREAMS key [key ...] id [id ...]",
             "Delivers new entries to a consumer, or repeats its pending ones."),
    Command::new("xack", -4, acknowledge::xack).flags(WRITE.union(FAST)).keys(UPDATE_KEY_SPECS)
        .edit_target_finder(acknowledge::find_xack_target)
        .doc("key group id [id ...]", "Acknowledges pending entries."),
    Command::new("xackdel", -6, delete::xackdel).flags(WRITE.union(FAST))
        .keys(&[KeySpec::at(1, Access::RW_UPDATE.union(Access::DELETE))])
        .doc("key group [KEEPREF|DELREF|ACKED] IDS numids id [id ...]",
             "Acknowledges pending entries and removes them."),
    Command::new("xnack", -7, |cx, args| cx.run_task(args, acknowledge::xnack)).flags(WRITE.union(FAST)).keys(UPDATE_KEY_SPECS)
        .doc("key group <SILENT|FAIL|FATAL> IDS numids id [id ...] [RETRYCOUNT count] [FORCE]",
             "Releases pending entries for any consumer to claim at once."),
    Command::new("xclaim", -6, claim::xclaim).flags(WRITE.union(FAST)).keys(UPDATE_KEY_SPECS)
        .edit_target_finder(claim::find_xclaim_target)
        .doc("key group consumer min-idle-time id [id ...] [IDLE milliseconds] [TIME unix-milliseconds] \
              [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
             "Hands pending entries to another consumer."),
    Command::new("xautoclaim", -6, |cx, args| cx.run_task(args, claim::xautoclaim)).flags(WRITE.union(FAST)).keys(DELETE_KEY_SPECS)
        .doc("key group consumer min-idle-time start [COUNT count] [JUSTID]",
             "Scans for idle pending entries and hands them to a consumer."),
    Command::new("xpending", -3, |cx, args| cx.run_task(args, pending::xpending)).flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key group [[IDLE min-idle-time] start end count [consumer]]",
             "Sums up or lists a group's pending entries."),

    Command::container("xgroup", "Manages consumer groups and their consumers."),
    Command::new("xgroup|create", -5, groups::xgroup_create).flags(WRITE.union(DENYOOM)).keys(SUBCOMMAND_INSERT_KEY_SPECS)
        .doc("key group <id|$> [MKSTREAM] [ENTRIESREAD count]", "Adds a group that reads on from an id."),
    Command::new("xgroup|setid", -5, groups::xgroup_setid).flags(WRITE).keys(&[KeySpec::at(2, Access::RW_UPDATE)])
        .edit_target_finder(groups::find_setid_target)
        .doc("key group <id|$> [ENTRIESREAD count]", "Moves a group to another id."),
    Command::new("xgroup|destroy", 4, |cx, args| cx.run_task(args, groups::xgroup_destroy)).flags(WRITE).keys(SUBCOMMAND_DELETE_KEY_SPECS)
        .doc("key group", "Removes a group with its consumers and pending entries."),
    Command::new("xgroup|createconsumer", 5, groups::xgroup_createconsumer)
        .edit_target_finder(|args| Some(EditTarget::Group { key: &args[2], group: &args[3] }))
        .flags(WRITE.union(DENYOOM)).keys(SUBCOMMAND_INSERT_KEY_SPECS)
        .doc("key group consumer", "Adds a consumer to a group."),
    Command::new("xgroup|delconsumer", 5, |cx, args| cx.run_task(args, groups::xgroup_delconsumer)).flags(WRITE).keys(SUBCOMMAND_DELETE_KEY_SPECS)
        .doc("key group consumer", "Removes a consumer and its pending entries."),

    Command::container("xinfo", "Describes streams, groups and consumers."),
    Command::new("xinfo|stream", -3, |cx, args| cx.run_task(args, info::xinfo_stream)).flags(READONLY).keys(SUBCOMMAND_READ_KEY_SPECS)
        .doc("key [FULL [COUNT count]]", "Describes a stream."),
    Command::new("xinfo|groups", 3, |cx, args| cx.run_task(args, info::xinfo_groups)).flags(READONLY).keys(SUBCOMMAND_READ_KEY_SPECS)
        .doc("key", "Describes a stream's groups."),
    Command::new("xinfo|consumers", 4, |cx, args| cx.run_task(args, info::xinfo_consumers)).flags(READONLY).keys(SUBCOMMAND_READ_KEY_SPECS)
        .doc("key group", "Describes a group's consumers."),
]};
