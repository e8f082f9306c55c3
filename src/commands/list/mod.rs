//! Lists.

mod index;
mod moves;
mod push_pop;

use super::multi_pop::{BLOCKING_POP_KEY_SPECS, POP_ACCESS, POP_KEY_SPECS};
use super::prelude::*;
use crate::command_table::Acl;
use crate::values::End::{self, Head, Tail};

const PUSH_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RW_INSERT)];
const MOVE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, POP_ACCESS), KeySpec::at(2, Access::RW_INSERT)];
const DENYOOM_WRITE_FLAGS: Flags = WRITE.union(DENYOOM);

pub const COMMAND_GROUP: CommandGroup =
    CommandGroup { name: "list", acl: Acl::LIST, commands: COMMANDS };

const COMMANDS: &[Command] = &[
    Command::new("lpush", -3, |cx, args| push_pop::push(cx, args, Head, true))
        .flags(DENYOOM_WRITE_FLAGS.union(FAST)).keys(PUSH_KEY_SPECS)
        .doc("key element [element ...]", "Adds elements at the head of a list, one after another."),
    Command::new("rpush", -3, |cx, args| push_pop::push(cx, args, Tail, true))
        .flags(DENYOOM_WRITE_FLAGS.union(FAST)).keys(PUSH_KEY_SPECS)
        .doc("key element [element ...]", "Adds elements at the tail of a list."),
    Command::new("lpushx", -3, |cx, args| push_pop::push(cx, args, Head, false))
        .flags(DENYOOM_WRITE_FLAGS.union(FAST)).keys(PUSH_KEY_SPECS)
        .doc("key element [element ...]", "LPUSH, but only if the list is already there."),
    Command::new("rpushx", -3, |cx, args| push_pop::push(cx, args, Tail, false))
        .flags(DENYOOM_WRITE_FLAGS.union(FAST)).keys(PUSH_KEY_SPECS)
        .doc("key element [element ...]", "RPUSH, but only if the list is already there."),
    Command::new("lpop", -2, |cx, args| push_pop::pop(cx, args, Head))
        .flags(WRITE.union(FAST)).keys(POP_KEY_SPECS)
        .doc("key [count]", "Pops elements from the head of a list."),
    Command::new("rpop", -2, |cx, args| push_pop::pop(cx, args, Tail))
        .flags(WRITE.union(FAST)).keys(POP_KEY_SPECS)
        .doc("key [count]", "Pops elements from the tail of a list."),
    Command::new("blpop", -3, |cx, args| push_pop::blocking_pop(cx, args, Head))
        .flags(WRITE.union(BLOCKING)).keys(BLOCKING_POP_KEY_SPECS)
        .doc("key [key ...] timeout", "Pops the head of the first list that has one, blocking if none does."),
    Command::new("brpop", -3, |cx, args| push_pop::blocking_pop(cx, args, Tail))
        .flags(WRITE.union(BLOCKING)).keys(BLOCKING_POP_KEY_SPECS)
        .doc("key [key ...] timeout", "Pops the tail of the first list that has one, blocking if none does."),
    Command::new("lmpop", -4, |cx, args| cx.run_task(args, push_pop::multi_pop::<false>))
        .flags(WRITE).keys(&[KeySpec::counted(1, POP_ACCESS)])
        .doc("numkeys key [key ...] LEFT|RIGHT [COUNT count]", "Pops elements from the first list that has any."),
    Command::new("blmpop", -5, |cx, args| cx.run_task(args, push_pop::multi_pop::<true>))
        .flags(WRITE.union(BLOCKING)).keys(&[KeySpec::counted(2, POP_ACCESS)])
        .doc("timeout numkeys key [key ...] LEFT|RIGHT [COUNT count]", "LMPOP, blocking if all the lists are empty."),
    Command::new("lmove", 5, moves::lmove)
        .flags(DENYOOM_WRITE_FLAGS).keys(MOVE_KEY_SPECS)
        .doc("source destination LEFT|RIGHT LEFT|RIGHT", "Moves an element from an end of one list to an end of another."),
    Command::new("blmove", 6, moves::lmove)
        .flags(DENYOOM_WRITE_FLAGS.union(BLOCKING)).keys(MOVE_KEY_SPECS)
        .doc("source destination LEFT|RIGHT LEFT|RIGHT timeout", "LMOVE, blocking if the source is empty."),
    Command::new("rpoplpush", 3, moves::rpoplpush)
        .flags(DENYOOM_WRITE_FLAGS).keys(MOVE_KEY_SPECS)
        .doc("source destination", "Moves the tail of one list to the head of another."),
    Command::new("brpoplpush", 4, moves::rpoplpush)
        .flags(DENYOOM_WRITE_FLAGS.union(BLOCKING)).keys(MOVE_KEY_SPECS)
        .doc("source destination timeout", "RPOPLPUSH, blocking if the source is empty."),
    Command::new("llen", 2, index::llen)
        .flags(READONLY.union(FAST)).keys(&[KeySpec::at(1, Access::RO)])
        .doc("key", "Counts the elements of a list."),
    Command::new("lindex", 3, index::lindex)
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key index", "Reads one element. A negative index counts from the tail."),
    Command::new("lrange", 4, |cx, args| cx.run_task(args, index::lrange))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key start stop", "Reads the elements from one index to another, both included."),
    Command::new("lpos", -3, |cx, args| cx.run_task(args, index::lpos))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key element [RANK rank] [COUNT num-matches] [MAXLEN len]", "Finds the indexes at which a list holds an element."),
    Command::new("lset", 4, index::lset)
        .flags(DENYOOM_WRITE_FLAGS).keys(&[KeySpec::at(1, Access::RW_UPDATE)])
        .doc("key index element", "Overwrites the element at an index."),
    Command::new("linsert", 5, |cx, args| cx.run_task(args, index::linsert))
        .flags(DENYOOM_WRITE_FLAGS).keys(PUSH_KEY_SPECS)
        .doc("key BEFORE|AFTER pivot element", "Adds an element beside the first occurrence of another."),
    Command::new("lrem", 4, |cx, args| cx.run_task(args, index::lrem))
        .flags(WRITE).keys(&[KeySpec::at(1, Access::RW_DELETE)])
        .doc("key count element", "Removes occurrences of an element: from the head, from the tail if the count is negative, or all if it is 0."),
    Command::new("ltrim", 4, |cx, args| cx.run_task(args, index::ltrim))
        .flags(WRITE).keys(&[KeySpec::at(1, Access::RW_DELETE)])
        .doc("key start stop", "Keeps only the elements from one index to another."),
];

/// Parses one of two keywords, which stand for the head and the tail.
fn parse_side(arg: &Key, [head, tail]: [&str; 2]) -> Result<End, Error> {
    match arg {
        _ if arg.matches_keyword(head) => Ok(Head),
        _ if arg.matches_keyword(tail) => Ok(Tail),
        _ => Err(Error::SYNTAX),
    }
}

fn parse_end(arg: &Key) -> Result<End, Error> {
    parse_side(arg, ["LEFT", "RIGHT"])
}

fn push_event(end: End) -> Event {
    Event::list(if end == Head { "lpush" } else { "rpush" })
}

/// Its name is also that of the command that pops from this end.
fn pop_event(end: End) -> Event {
    Event::list(if end == Head { "lpop" } else { "rpop" })
}
