//! A transaction or script fits one serial order with the sliced commands.

use super::{check_sliced_transcript, start_sliced};

#[test]
fn exec_waits_for_a_sliced_write_to_a_watched_key() {
    check_sliced_transcript(
        r#"
        2> WATCH list
        OK
        > LTRIM list 0 0
        slices 3
        2> SELECT 1
        OK
        2> MULTI
        OK
        2> EVAL "redis.call('select', 0) return redis.call('del', 'list')" 0
        QUEUED
        2> EXEC
        slices resume
        1< OK
        2< nil[]
        > LLEN list
        1
        "#,
    );
}

#[test]
fn exec_does_not_wait_for_a_sliced_read_of_a_watched_key() {
    check_sliced_transcript("2> WATCH big\nOK\n> SMEMBERS big\n2> MULTI\nOK\n2> EXEC\n[]");
}

#[test]
fn a_keyless_read_in_a_script_follows_the_sliced_writes() {
    for (call, reply) in [
        ("'dbsize'", "4"),
        ("'keys', 'copy'", r#"["copy"]"#),
        ("'scan', 0, 'match', 'copy'", r#"["0", ["copy"]]"#),
        ("'randomkey'", "..."),
    ] {
        check_sliced_transcript(&format!(
            "> SUNIONSTORE copy big\n2> EVAL \"return redis.call({call})\" 0\n{reply}\n1< 6"
        ));
    }
}

#[test]
fn a_keyless_read_in_a_transaction_waits_for_the_sliced_writes() {
    check_sliced_transcript(
        "
        > SUNIONSTORE copy big
        2> DBSIZE
        3
        2> MULTI
        OK
        2> DBSIZE
        QUEUED
        2> EXEC
        slices resume
        1< 6
        2< [4]
        ",
    );
}

#[test]
fn a_sliced_write_precedes_a_script_write_to_a_key_that_it_has_yet_to_read() {
    let mut session = start_sliced(&[]);
    session.take_propagated();
    session.run_transcript(
        r#"
        > SORT list GET name_* STORE copy
        2> EVAL "redis.call('set', 'x', 1) redis.call('set', 'name_9', 'new')" 0
        nil
        1< 9
        slices resume
        > LINDEX copy 8
        ""
        "#,
    );
    let propagated = session.take_propagated();
    assert!(propagated.find("copy").unwrap() < propagated.find("name_9").unwrap());
}

#[test]
fn keys_sees_no_part_of_a_transaction_that_runs_debug() {
    for subcommand in ["SLEEP 0", "RELOAD", "RELOAD NOFLUSH MERGE", "POPULATE 1"] {
        check_sliced_transcript(&format!(
            r#"
            > KEYS new:*
            2> MULTI
            OK
            2> SET new:temporary 1
            QUEUED
            2> DEBUG {subcommand}
            QUEUED
            2> RENAME new:temporary new:final
            QUEUED
            2> EXEC
            [OK, ..., OK]
            slices resume
            1< ["new:final"]
            "#
        ));
    }
}
