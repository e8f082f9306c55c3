//! The effect of other events on a running command.

use kuai::client::ClientFlags;

use super::{BIG, append_words, check_sliced_transcript, start_sliced};
use crate::session::Session;

#[test]
fn commands_that_remove_or_move_the_key_wait() {
    for (command, reply) in [
        ("DEL big", "1"),
        ("UNLINK big", "1"),
        ("SET big x", "OK"),
        ("PEXPIRE big 0", "1"),
        ("RENAME big new", "OK"),
        ("RENAME other big", "OK"),
        ("MOVE big 1", "1"),
        ("FLUSHDB", "OK"),
        ("FLUSHALL", "OK"),
        ("SWAPDB 1 0", "OK"),
    ] {
        check_sliced_transcript(&format!(
            "> SMEMBERS big\nslices 3\n2> {command}\n3> PING\nPONG\nslices resume\n1< {BIG}\n2< {reply}"
        ));
    }
}

#[test]
fn flushing_another_database_does_not_wait() {
    check_sliced_transcript("> SMEMBERS big\n2> SELECT 1\nOK\n2> FLUSHDB\nOK\n2> SWAPDB 1 2\nOK");
}

#[test]
fn a_flush_or_debug_that_cannot_wait_completes_the_command() {
    for (command, reply) in [("EVAL \"redis.call('flushall')\" 0", "nil"), ("DEBUG RELOAD", "OK")] {
        check_sliced_transcript(&format!(
            "> SMEMBERS big\n3> LTRIM list 0 0\nslices 3\n2> {command}\n{reply}\n1< {BIG}\nslices 1\n3< OK"
        ));
    }
}

#[test]
fn a_key_expires_after_the_command_that_has_locked_it() {
    let mut session = start_sliced(&[]);
    session.run_transcript("> PEXPIRE big 100\n1\n> PEXPIRE list 100\n1");
    session.take_propagated();
    session.run_transcript(
        r#"
        > SUNIONSTORE copy big
        +200ms
        3> SCAN 0 MATCH big
        ["0", []]
        2> SCARD big
        slices resume
        1< 6
        2< 0
        "#,
    );
    let propagated = session.take_propagated().replace("DEL list\n", "");
    assert_eq!(propagated, "SELECT 0\nSUNIONSTORE copy big\nDEL big");
}

#[test]
fn an_edit_outlasts_the_expire_time_of_its_key() {
    let mut session = start_sliced(&[]);
    session.run("PEXPIRE list 100");
    session.take_propagated();
    session.run_transcript("> LTRIM list 0 0\nslices 3\n+200ms\nslices resume\n1< OK\n+200ms");
    assert_eq!(session.take_propagated(), "SELECT 0\nLTRIM list 0 0\nDEL list");
}

#[test]
fn a_key_is_evicted_after_the_command_that_has_locked_it() {
    check_sliced_transcript(&format!(
        "
        > SMEMBERS big
        2> CONFIG SET maxmemory-policy allkeys-lru
        OK
        2> DEL other list
        2
        2> CONFIG SET maxmemory 1
        OK
        2> DBSIZE
        1
        slices resume
        1< {BIG}
        2> DBSIZE
        0
        "
    ));
}

#[test]
fn an_unfinished_result_is_not_counted_against_maxmemory() {
    let mut session = Session::new(&["--incremental-threshold", "1000"]);
    for start in (0..20_000).step_by(500) {
        session.run(&append_words("SADD big", &"m".repeat(100), start..start + 500));
    }
    session.run("SET spare x");
    let limit = kuai::stats::used_memory() + (512 << 10);
    session.run(&format!("CONFIG SET maxmemory-policy allkeys-lru maxmemory {limit}"));
    session.are_slices_stopped = true;
    session.run("SUNIONSTORE copy big");
    let mut has_exceeded_limit = false;
    while session.get_flags(1).contains(ClientFlags::SLICED) {
        has_exceeded_limit |= kuai::stats::used_memory() > limit + (1 << 20);
        assert_eq!(session.send(2, &["EXISTS", "spare"]), "1");
        session.run_slices(1);
    }
    assert!(has_exceeded_limit);
}

#[test]
fn a_write_completes_without_its_client_and_a_read_is_cancelled() {
    let mut session = start_sliced(&[]);
    session.take_propagated();
    session.run_transcript(
        "
        > LTRIM list 0 0
        2> SMEMBERS big
        slices 4
        3> CLIENT KILL TYPE normal
        2
        1 leaves
        2 leaves
        3> DEL big
        1
        3> LLEN list
        slices resume
        3< 1
        ",
    );
    assert_eq!(session.take_propagated(), "SELECT 0\nDEL big\nLTRIM list 0 0");
}

#[test]
fn a_reply_over_the_output_limit_closes_the_client_before_it_is_complete() {
    let mut session = start_sliced(&["--client-output-buffer-limit", "normal 20kb 0 0"]);
    session.run(&append_words("SADD big", &"m".repeat(1000), 0..100));
    session.run("SMEMBERS big");
    session.run_slices(50);
    assert!(session.get_flags(1).contains(ClientFlags::KILLED | ClientFlags::SLICED));
    session.run_transcript("1 leaves\n2> DEL big\n1");
}

#[test]
fn the_idle_timeout_spares_a_running_command_and_its_waiters() {
    start_sliced(&["--timeout", "1"]).run_transcript(&format!(
        "> SMEMBERS big\n2> DEL big\n+5000ms\nslices resume\n1< {BIG}\n2< 1"
    ));
}

#[test]
fn a_pause_begins_after_a_running_write() {
    check_sliced_transcript(
        "
        > LTRIM list 0 0
        2> CLIENT PAUSE 1000 WRITE
        slices resume
        1< OK
        2< OK
        ",
    );
    check_sliced_transcript(
        "
        > LTRIM list 0 0
        2> MULTI
        OK
        2> CLIENT PAUSE 1000 WRITE
        QUEUED
        2> EXEC
        [OK]
        2> LLEN list
        1
        ",
    );
}

#[test]
fn a_role_change_follows_a_running_write() {
    check_sliced_transcript(
        "> LTRIM list 0 0\n2> REPLICAOF primary 6379\nslices resume\n1< OK\n2< OK\n> LLEN list\n1",
    );
}

fn get_list_len_after_restart(session: &Session, options: &[&str]) -> String {
    Session::start(session.disk.image().after_kill(), options).unwrap().run("LLEN list")
}

#[test]
fn a_snapshot_begins_after_a_running_write() {
    for (command, options) in [("BGSAVE", &[][..]), ("BGREWRITEAOF", &["--appendonly", "yes"])] {
        let mut session = start_sliced(options);
        session.run_transcript(&format!(
            "> LTRIM list 2 -3\nslices 2\n2> {command}\nslices resume\n2< Background ... started"
        ));
        session.wait_for_disk(0);
        assert_eq!(get_list_len_after_restart(&session, options), "5");
    }
}

#[test]
fn a_write_that_begins_during_a_snapshot_is_not_in_it() {
    let mut session = start_sliced(&[]);
    session.run_transcript("2> BGSAVE\nBackground saving started\n> LTRIM list 2 -3\nslices 2");
    session.wait_for_disk(0);
    assert_eq!(get_list_len_after_restart(&session, &[]), "9");
    session.run_transcript("slices resume\n1< OK\n> LLEN list\n5");
}

#[test]
fn overlapping_writes_delay_a_snapshot_for_a_limited_time() {
    let mut session = start_sliced(&[]);
    session.run(&append_words("RPUSH medium", "", 0..20));
    session.run(&append_words("RPUSH long", "", 0..500));
    session.run_transcript(
        "
        > LTRIM list 0 6
        2> BGSAVE
        3> LTRIM medium 0 0
        4> LTRIM long 0 0
        slices 12
        1< OK
        2<
        +1100ms
        slices 60
        3< OK
        2< Background saving started
        4< OK
        ",
    );
}

#[test]
fn shutdown_saves_a_running_write_whole() {
    let mut session = start_sliced(&["--save", "3600 1"]);
    session.run_transcript("> LTRIM list 2 -3\n3> SMEMBERS big\nslices 3\n2> SHUTDOWN");
    assert!(session.state.is_stopping);
    assert_eq!(get_list_len_after_restart(&session, &[]), "5");
}

#[test]
fn observers_see_a_sliced_command_once() {
    start_sliced(&["--slowlog-log-slower-than", "0"]).run_transcript(&format!(
        r#"
        2> MONITOR
        OK
        > HELLO 3
        ...
        > CLIENT TRACKING ON
        OK
        2< ...
        3> SLOWLOG RESET
        OK
        > SMEMBERS big
        slices 3
        2<
        3> SLOWLOG LEN
        1
        slices resume
        1< ~{BIG}
        2< ... "SMEMBERS" "big"
        3> SLOWLOG LEN
        3
        3> DEL big
        1
        1< >["invalidate", ["big"]]
        3> INFO commandstats
        ...cmdstat_smembers:calls=1,...
        "#
    ));
}
