//! Commands on sets.

mod algebra;
mod members;

use super::prelude::*;
use crate::values::set::SetOperation::{Difference, Intersection, Union};
use algebra::{combine_and_store, combine_sets, sintercard};
use members::{
    sadd, scard, sismember, smembers, smismember, smove, spop, srandmember, srem, sscan,
};

const SOURCE_KEY_SPECS: &[KeySpec] = &[KeySpec::range(1, -1, 1, Access::RO_ACCESS)];
const STORE_KEY_SPECS: &[KeySpec] =
    &[KeySpec::at(1, Access::OW_UPDATE), KeySpec::range(2, -1, 1, Access::RO_ACCESS)];

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "set",
    acl: Acl::SET,
    commands: &[
        Command::new("sadd", -3, sadd)
            .flags(WRITE.union(DENYOOM).union(FAST))
            .keys(&[KeySpec::at(1, Access::RW_INSERT)])
            .member(2)
            .doc("key member [member ...]", "Adds members, and counts those that were new."),
        Command::new("srem", -3, srem)
            .flags(WRITE.union(FAST))
            .edit_target_finder(|args| Some(EditTarget::Set { key: &args[1] }))
            .keys(&[KeySpec::at(1, Access::RW_DELETE)])
            .member(2)
            .doc("key member [member ...]", "Removes members, and counts those that were there."),
        Command::new("smove", 4, smove)
            .flags(WRITE.union(FAST))
            .keys(&[KeySpec::at(1, Access::RW_ACCESS_DELETE), KeySpec::at(2, Access::RW_INSERT)])
            .member(3)
            .doc("source destination member", "Moves a member from one set to another."),
        Command::new("spop", -2, spop)
            .flags(WRITE.union(FAST))
            .keys(&[KeySpec::at(1, Access::RW_ACCESS_DELETE)])
            .doc("key [count]", "Removes and returns random members."),
        Command::new("scard", 2, scard)
            .flags(READONLY.union(FAST))
            .keys(&[KeySpec::at(1, Access::RO)])
            .doc("key", "Counts the members."),
        Command::new("sismember", 3, sismember)
            .flags(READONLY.union(FAST))
            .keys(&[KeySpec::at(1, Access::RO)])
            .member(2)
            .doc("key member", "Says whether the set has this member."),
        Command::new("smismember", -3, smismember)
            .flags(READONLY.union(FAST))
            .keys(READ_KEY_SPECS)
            .member(2)
            .doc("key member [member ...]", "Says which of these members the set has."),
        Command::new("smembers", 2, |cx, args| cx.run_task(args, smembers))
            .flags(READONLY)
            .keys(READ_KEY_SPECS)
            .doc("key", "Lists every member."),
        Command::new("srandmember", -2, srandmember)
            .flags(READONLY)
            .keys(READ_KEY_SPECS)
            .doc("key [count]", "Picks random members; a negative count allows repeats."),
        Command::new("sscan", -3, |cx, args| cx.run_task(args, sscan))
            .flags(READONLY)
            .keys(READ_KEY_SPECS)
            .doc("key cursor [MATCH pattern] [COUNT count]", "Scans the members with a cursor."),
        Command::new("sinter", -2, |cx, args| combine_sets(cx, args, Intersection))
            .flags(READONLY)
            .keys(SOURCE_KEY_SPECS)
            .doc("key [key ...]", "Lists the members that are in all the sets."),
        Command::new("sunion", -2, |cx, args| combine_sets(cx, args, Union))
            .flags(READONLY)
            .keys(SOURCE_KEY_SPECS)
            .doc("key [key ...]", "Lists the members that are in any of the sets."),
        Command::new("sdiff", -2, |cx, args| combine_sets(cx, args, Difference))
            .flags(READONLY)
            .keys(SOURCE_KEY_SPECS)
            .doc("key [key ...]", "Lists the members that only the first set has."),
        Command::new("sinterstore", -3, |cx, args| combine_and_store(cx, args, Intersection))
            .flags(WRITE.union(DENYOOM))
            .keys(STORE_KEY_SPECS)
            .doc("destination key [key ...]", "SINTER into a key."),
        Command::new("sunionstore", -3, |cx, args| combine_and_store(cx, args, Union))
            .flags(WRITE.union(DENYOOM))
            .keys(STORE_KEY_SPECS)
            .doc("destination key [key ...]", "SUNION into a key."),
        Command::new("sdiffstore", -3, |cx, args| combine_and_store(cx, args, Difference))
            .flags(WRITE.union(DENYOOM))
            .keys(STORE_KEY_SPECS)
            .doc("destination key [key ...]", "SDIFF into a key."),
        Command::new("sintercard", -3, |cx, args| cx.run_task(args, sintercard))
            .flags(READONLY)
            .keys(&[KeySpec::counted(1, Access::RO_ACCESS)])
            .doc(
                "numkeys key [key ...] [LIMIT limit]",
                "Counts the members that are in all the sets.",
            ),
    ],
};
