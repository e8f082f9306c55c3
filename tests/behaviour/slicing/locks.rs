//! Who waits for a sliced command, and in which order.

use fastrand::Rng;
use kuai::client::ClientFlags;
use kuai::commands::prelude::*;
use kuai::extensions::Extension;

use super::{BIG, check_sliced_transcript, start_sliced};
use crate::command_generator::{KEYS, SETUP_COMMANDS, generate_command};
use crate::disk::Disk;
use crate::session::{Session, format_replies};

#[test]
fn readers_share_a_key_and_a_writer_waits() {
    check_sliced_transcript(&format!(
        "
        > SMEMBERS big
        2> SCARD big
        6
        2> SADD other z
        1
        2> SELECT 1
        OK
        2> SADD big z
        1
        3> SADD big z
        4> CLIENT LIST
        ...flags=sU db=0...cmd=smembers...flags=U db=1...flags=blU db=0...cmd=sadd...
        slices resume
        1< {BIG}
        3< 1
        "
    ));
}

#[test]
fn waiters_run_in_order_of_arrival() {
    check_sliced_transcript(
        r#"
        > LTRIM list 0 0
        5> RPUSH list a
        4> LLEN list
        3> RPUSH list b
        2> LRANGE list 0 -1
        slices resume
        1< OK
        5< 2
        4< 2
        3< 3
        2< ["1", "a", "b"]
        "#,
    );
}

#[test]
fn a_later_reader_does_not_overtake_a_waiting_writer() {
    check_sliced_transcript(&format!(
        "
        > SMEMBERS big
        2> DEL big
        3> SMEMBERS big
        slices resume
        1< {BIG}
        2< 1
        3< []
        "
    ));
}

#[test]
fn commands_with_keys_in_opposite_orders_do_not_deadlock() {
    check_sliced_transcript(
        "
        > SUNIONSTORE big big other
        2> SINTERSTORE other other big
        3> SMOVE other big g
        slices resume
        1< 9
        2< 6
        3< 1
        ",
    );
}

#[test]
fn a_pipeline_continues_after_its_sliced_command() {
    let mut session = start_sliced(&[]);
    let pipeline = b"PING\r\nCLIENT REPLY SKIP\r\nSMEMBERS big\r\nSMEMBERS big\r\nDEL big\r\n";
    assert_eq!(format_replies(&session.exchange(1, pipeline)), "PONG");
    session.run_transcript(&format!("slices resume\n1< {BIG} 1"));
}

#[test]
fn a_waiter_that_disconnects_leaves_the_queue() {
    check_sliced_transcript(
        "
        > SMEMBERS big
        2> DEL big
        3> SCARD big
        2 leaves
        slices 1
        3< 6
        ",
    );
}

#[test]
fn exec_waits_for_its_keys_and_is_not_interrupted() {
    check_sliced_transcript(
        r#"
        > LTRIM list 0 0
        2> SELECT 1
        OK
        2> MULTI
        OK
        2> SELECT 0
        QUEUED
        2> LLEN list
        QUEUED
        2> SUNIONSTORE both big other
        QUEUED
        2> EXEC
        3> MULTI
        OK
        3> SINTERCARD 2 big other
        QUEUED
        3> EXEC
        [3]
        slices resume
        2< [OK, 1, 9]
        "#,
    );
}

#[test]
fn a_script_waits_for_a_declared_key() {
    check_sliced_transcript(
        r#"
        > LTRIM list 0 0
        2> EVAL "return redis.call('llen', KEYS[1])" 1 list
        slices resume
        2< 1
        "#,
    );
}

#[test]
fn a_script_completes_the_holder_of_an_undeclared_key() {
    let mut session = start_sliced(&[]);
    session.take_propagated();
    session.run_transcript(&format!(
        r#"
        > LTRIM list 0 1
        2> SMEMBERS big
        slices 3
        3> EVAL "redis.call('DEL', 'big') redis.set_repl(redis.REPL_NONE) return redis.call('llen', 'list')" 0
        2
        slices 1
        1< OK
        2< {BIG}
        "#
    ));
    assert_eq!(session.take_propagated(), "MULTI\nSELECT 0\nDEL big\nLTRIM list 0 1\nEXEC");
}

#[test]
fn sort_waits_for_the_keys_that_its_patterns_may_name() {
    check_sliced_transcript(
        r#"
        > SUNIONSTORE weight_1 big
        5> SORT list BY other_* LIMIT 0 1
        2> SORT list BY weight_* LIMIT 0 1
        3> SORT_RO list GET w*1 LIMIT 0 1
        4> SET weight_2 5
        6> INFO clients
        ...blocked_clients:3...
        slices resume
        5< ["1"]
        2< ["1"]
        3< [nil]
        4< OK
        "#,
    );
}

#[test]
fn a_push_waits_for_the_keys_of_the_client_that_it_unblocks() {
    check_sliced_transcript(
        r#"
        2> BLMOVE queue list LEFT LEFT 0
        > LTRIM list 0 0
        3> RPUSH queue job
        slices resume
        3< 1
        2< "job"
        > LRANGE list 0 -1
        OK ["job", "1"]
        "#,
    );
}

#[test]
fn move_and_copy_wait_for_a_key_of_their_destination_database() {
    check_sliced_transcript(&format!(
        "
        2> SELECT 1
        OK
        3> SELECT 1
        OK
        2> MSET big x source y
        OK
        > SMEMBERS big
        2> MOVE big 0
        3> COPY source big DB 0 REPLACE
        slices resume
        1< {BIG}
        2< 0
        3< 1
        "
    ));
}

/// HOLD reads keys of any type, in two slices.
const HOLD_COMMANDS: CommandGroup = CommandGroup {
    name: "generic",
    acl: Acl::KEYSPACE,
    commands: &[Command::new("hold", -2, |cx, args| {
        cx.run_task(args, async |task, _| {
            task.checkpoint(1).await;
            Ok(task.reply().add_null())
        })
    })
    .flags(READONLY)
    .keys(&[KeySpec::range(1, -1, 1, Access::RO)])],
};

/// The write barrier asserts that no command which passed the lock check writes to a locked key.
#[test]
fn no_command_changes_a_key_that_a_reader_has_locked() {
    let rng = &mut Rng::with_seed(1);
    let options = ["--incremental-threshold", "0"];
    let extension = Extension::new::<crate::extension_types::counter::Counter>(&HOLD_COMMANDS);
    let mut session =
        Session::start_with_extensions(Disk::default(), &options, &[extension]).unwrap();
    let mut entries = Vec::from_iter(session.state.table.entries());
    entries.retain(|entry| !entry.keys.is_empty() && entry.subcommands.is_empty());
    entries.retain(|entry| entry.name != "migrate" && !entry.flags.contains(Flags::UNQUEUED));
    let mut run_count = 0;
    for entry in entries.iter().flat_map(|entry| [entry; 6]) {
        session.run("FLUSHALL");
        SETUP_COMMANDS.iter().for_each(|line| _ = session.run(line));
        session.are_slices_stopped = true;
        session.send(1, &[&["HOLD"][..], &KEYS].concat());
        session.send(2, &generate_command(entry, rng));
        run_count += usize::from(!session.get_flags(2).contains(ClientFlags::AWAITS_LOCK));
        session.are_slices_stopped = false;
        session.run_slices(usize::MAX);
        session.exchange(1, b"");
        session.disconnect(2);
    }
    assert!(run_count > 200, "{run_count}");
}
