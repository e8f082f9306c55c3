//! Scheduling of snapshots and AOF rewrites, and the replies of their commands.

use super::{AOF_OPTIONS, INCR_FILE, SNAPSHOT};
use crate::session::{Session, check_transcript};

#[test]
fn one_job_runs_at_a_time() {
    check_transcript(
        "
        > BGREWRITEAOF
        Background append only file rewriting started
        > BGREWRITEAOF
        (error) ERR Background append only file rewriting already in progress
        > BGSAVE
        (error) ERR Another child process is active (AOF?): ...
        > BGSAVE SCHEDULE
        Background saving scheduled
        > SAVE
        OK
        ",
    );
    check_transcript(
        "
        > BGSAVE
        Background saving started
        > SAVE
        (error) ERR Background save already in progress
        > BGREWRITEAOF
        Background append only file rewriting scheduled
        ",
    );
}

#[test]
fn snapshot_requested_in_a_transaction_contains_all_of_it() {
    let mut session = Session::new(&[]);
    session.exchange(1, b"MULTI\r\nSET a 1\r\nBGSAVE\r\nSET b 2\r\nEXEC\r\n");
    session.wait_for_disk(0);
    assert_eq!(session.restart(&[]).run("DBSIZE"), "2");
}

#[test]
fn bgsave_changes_lastsave_even_within_the_second_of_the_last_snapshot() {
    let mut session = Session::new(&[]);
    session.run("BGSAVE");
    session.wait_for_disk(0);
    session.run_transcript("> LASTSAVE\n1800000000\n+1000ms\n> LASTSAVE\n1800000001");
    session.run_transcript("+5000ms\n> LASTSAVE\n1800000001");
}

#[test]
fn save_point_needs_both_its_time_and_its_changes() {
    let mut session = Session::new(&["--save", "10 2", "--appendonly", "no"]);
    session.run("MSET a 1 b 2");
    session.wait_for_disk(9000);
    assert_eq!(session.get_info_field("rdb_saves"), "0");
    session.wait_for_disk(1000);
    assert_eq!(session.run("LASTSAVE"), "1800000010");
    session.run("SET c 3");
    session.wait_for_disk(60_000);
    assert_eq!(
        [
            session.get_info_field("rdb_saves"),
            session.get_info_field("rdb_changes_since_last_save")
        ],
        ["1", "1"]
    );
}

#[test]
fn aof_that_has_doubled_is_rewritten_and_old_files_are_deleted() {
    let mut session = Session::new(&["--appendonly", "yes", "--auto-aof-rewrite-min-size", "2kb"]);
    session.run("SELECT 3");
    session.exchange(1, &b"INCR n\r\n".repeat(200));
    session.wait_for_disk(100);
    session.run("INCR n");
    assert!(session.get_info_field("aof_current_size").parse::<u32>().unwrap() < 200);
    assert!(!session.disk.read_all_files().contains_key(INCR_FILE));
    assert!(session.restart(AOF_OPTIONS).get_data_digest() == session.get_data_digest());
}

#[test]
fn flushall_and_shutdown_replace_the_snapshot_only_with_save_points() {
    for (points, command, keys) in [
        ("", "FLUSHALL", "1"),
        ("60 9", "FLUSHALL", "0"),
        ("", "SHUTDOWN", "1"),
        ("60 9", "SHUTDOWN", "2"),
        ("60 9", "SHUTDOWN NOSAVE", "1"),
        ("", "SHUTDOWN SAVE", "2"),
    ] {
        let mut session = Session::new(&["--save", points, "--appendonly", "no"]);
        for line in ["SET a 1", "SAVE", "SET b 2", command] {
            session.run(line);
        }
        assert_eq!(session.restart(&[]).run("DBSIZE"), keys, "{command} with {points:?}");
    }
}

#[test]
fn aof_that_was_just_enabled_is_completed_at_shutdown() {
    let mut session = Session::new(&[]);
    for line in ["SET a 1", "CONFIG SET appendonly yes", "SET b 2", "SHUTDOWN"] {
        session.run(line);
    }
    assert!(!session.disk.read_all_files().contains_key(SNAPSHOT));
    assert_eq!(session.restart(AOF_OPTIONS).run("DBSIZE"), "2");
}

#[test]
fn reloading_either_file_changes_nothing() {
    let mut session = Session::start_with_aof();
    session.add_every_type("", 200, 1);
    session.run(r##"FUNCTION LOAD "#!lua name=shop\nredis.register_function('one', function() return 1 end)""##);
    let before = session.get_data_digest();
    for command in ["DEBUG RELOAD", "DEBUG LOADAOF", "BGREWRITEAOF", "DEBUG LOADAOF"] {
        assert!(!session.run(command).starts_with("(error)"), "{command}");
        session.wait_for_disk(0);
        assert!(session.get_data_digest() == before, "{command}");
        assert_eq!(session.run("FCALL one 0"), "1");
    }
}

#[test]
fn keys_that_expired_while_the_server_was_down_are_not_loaded() {
    let mut session = Session::new(&[]);
    for line in ["SET due 1 PX 100", "SET later 1 PX 9000", "SAVE"] {
        session.run(line);
    }
    session.advance_time(1000);
    let mut session = session.restart(&[]);
    assert_eq!([session.run("DBSIZE"), session.run("PTTL later")], ["1", "8000"]);
    assert_eq!(session.get_info_field("rdb_last_load_keys_expired"), "1");
}
