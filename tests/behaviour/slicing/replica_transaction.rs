//! A replica applies in slices the transaction that replaces a large SPOP or XREADGROUP.

use super::replica::{PRIMARY, assert_offset, send_stream, start_replica};
use super::{BIG, append_words, start_sliced};
use crate::session::{Session, format_replies};

const AOF_OPTIONS: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];
const REMOVALS: &[&str] =
    &["MULTI", "SELECT 0", "SREM big a", "SREM big b", "SREM big c", "SREM big d", "EXEC"];
const REMAINING_MEMBERS: &str = r#"["e", "f"]"#;

/// Returns a replica that has applied a part of [`REMOVALS`], and their length in the stream.
fn start_removals(options: &[&str]) -> (Session, usize) {
    let mut replica = start_replica(options);
    let len = send_stream(&mut replica, REMOVALS);
    replica.run_slices(2);
    assert_offset(&mut replica, 0);
    (replica, len)
}

#[track_caller]
fn assert_info_contains(replica: &mut Session, expected: &str) {
    let info = replica.send(8, &["INFO"]);
    assert!(info.contains(&format!("{expected}\\r")), "{info}");
}

/// Returns the commands in the replica's incremental AOF files.
fn read_aof(replica: &mut Session) -> String {
    replica.wait_for_disk(1000);
    let files = replica.disk.read_all_files();
    let incr_files = files.iter().filter(|(path, _)| path.ends_with(".incr.aof"));
    let text: String = incr_files.map(|(_, bytes)| String::from_utf8_lossy(bytes)).collect();
    let lines = text.split_inclusive("\r\n").filter(|line| !line.starts_with('#'));
    format_replies(lines.collect::<String>().as_bytes())
}

#[test]
fn a_bystander_is_answered_and_a_reader_of_the_key_waits() {
    let (mut replica, len) = start_removals(&[]);
    assert_info_contains(&mut replica, &format!("slave_read_repl_offset:{len}"));
    let next_len = send_stream(&mut replica, &["SREM big e"]);
    replica.run_transcript("> SCARD other\n6\n2> SCARD big\nslices 1\n2<\n> DBSIZE\n3");
    assert_offset(&mut replica, 0);
    replica.run_transcript("slices resume\n2< 2\n> SCARD big\n1");
    assert_offset(&mut replica, len + next_len);
}

#[test]
fn a_transaction_that_arrives_in_parts_is_counted_whole() {
    let mut replica = start_replica(&[]);
    let first_len = send_stream(&mut replica, &["SET a 1"]);
    let len = send_stream(&mut replica, &REMOVALS[..3]) + send_stream(&mut replica, &REMOVALS[3..]);
    assert_offset(&mut replica, first_len);
    replica.run_slices(usize::MAX);
    assert_offset(&mut replica, first_len + len);
}

#[test]
fn the_stream_continues_in_the_database_that_the_transaction_selected() {
    let mut replica = start_replica(&[]);
    send_stream(&mut replica, &["SELECT 1", "SADD big x y z", "SELECT 0"]);
    send_stream(&mut replica, &["MULTI", "SELECT 1", "SREM big x", "SREM big y", "EXEC"]);
    send_stream(&mut replica, &["SADD big w"]);
    replica.run_transcript("2> SCARD big\n6\n> SELECT 1\nOK\n> SCARD big");
    replica.run_transcript("slices resume\n1< 1\n> SCARD big\n2\n2> SCARD big\n6");
}

#[test]
fn the_aof_and_subscribers_get_it_once_it_is_complete() {
    let mut replica = start_replica(&[AOF_OPTIONS, &["--notify-keyspace-events", "Es"]].concat());
    replica.send(2, &["SUBSCRIBE", "__keyevent@0__:srem"]);
    send_stream(&mut replica, REMOVALS);
    replica.run_slices(3);
    assert_eq!(read_aof(&mut replica), "");
    replica.run_transcript("2<\nslices resume");
    let expected = REMOVALS.iter().map(|line| format!("{:?}", Vec::from_iter(line.split(' '))));
    assert_eq!(read_aof(&mut replica), Vec::from_iter(expected).join(" "));
    assert_eq!(format_replies(&replica.exchange(2, b"")).matches("big").count(), 4);
    assert_info_contains(&mut replica, "rdb_changes_since_last_save:4");
}

#[test]
fn it_outlasts_its_link() {
    let (mut replica, len) = start_removals(&[]);
    replica.run_transcript("9 leaves\nslices 1\n+2000ms");
    replica.attach_primary(PRIMARY);
    assert_offset(&mut replica, len);
    assert_eq!(replica.run("SCARD big"), "2");
}

#[test]
fn a_promotion_waits_for_it() {
    let (mut replica, len) = start_removals(&[]);
    replica.run_transcript("> REPLICAOF NO ONE\nslices resume\n1< OK\n> SCARD big\n2");
    assert_offset(&mut replica, len);
}

#[test]
fn a_snapshot_and_a_shutdown_save_all_of_it() {
    for command in ["SAVE", "SHUTDOWN SAVE"] {
        let (mut replica, _) = start_removals(&[]);
        replica.run(command);
        replica.run_slices(usize::MAX);
        replica.exchange(1, b"");
        replica.wait_for_disk(1000);
        let mut restarted = Session::start(replica.disk.clone(), &[]).unwrap();
        assert_eq!(restarted.run("SMEMBERS big"), REMAINING_MEMBERS, "{command}");
    }
}

#[test]
fn a_script_that_reads_an_undeclared_key_completes_it() {
    let (mut replica, len) = start_removals(&[]);
    assert_eq!(replica.send(1, &["EVAL_RO", "return redis.call('SCARD', 'big')", "0"]), "2");
    assert_offset(&mut replica, len);
}

#[test]
fn a_keyless_read_never_sees_a_part() {
    let mut replica = start_replica(&[]);
    let lines = ["SREM big a", "SREM big b c d e f", "SREM other d", "SREM other e f g h i"];
    send_stream(&mut replica, &[&["MULTI"], &lines[..], &["EXEC"]].concat());
    assert_eq!(replica.run("DBSIZE"), "3");
    replica.run_slices(1);
    assert_eq!(replica.run("DBSIZE"), "1");
}

#[test]
fn a_transaction_with_any_other_command_runs_in_one_step() {
    for line in ["SET new 1", "SELECT 1"] {
        let mut replica = start_replica(&[]);
        let len = send_stream(&mut replica, &["MULTI", "SREM big a", line, "SREM big b", "EXEC"]);
        assert_offset(&mut replica, len);
    }
}

#[test]
fn a_transaction_that_will_fail_runs_in_one_step_and_is_rolled_back() {
    for line in [
        "SREM list 1",
        "XCLAIM stream missing c 0 1-0 TIME 1 FORCE JUSTID",
        "XCLAIM missing group c 0 1-0 TIME 1 FORCE JUSTID",
        "XCLAIM stream group c 0 1-0 TIME 1 FORCE JUSTID UNKNOWN",
        "XACK stream group invalid",
        "XGROUP SETID stream group invalid",
        "XGROUP SETID stream group 1-0 ENTRIESREAD -2",
        "XGROUP CREATECONSUMER stream missing c",
    ] {
        let mut replica = start_replica(AOF_OPTIONS);
        send_stream(&mut replica, &["XGROUP CREATE stream group 0 MKSTREAM"]);
        send_stream(&mut replica, &["MULTI", "SREM big a", line, "EXEC"]);
        assert_info_contains(&mut replica, "total_sliced_commands:0");
        assert_info_contains(&mut replica, "master_link_status:down");
        replica.are_slices_stopped = false;
        assert_eq!(replica.run("SMEMBERS big"), BIG, "{line}");
    }
}

#[test]
fn a_blocked_reader_of_the_stream_does_not_complete_it() {
    let mut replica = start_replica(&[]);
    let setup_len = send_stream(&mut replica, &["XADD s 1-0 f v", "XGROUP CREATE s g 0"]);
    replica.run_transcript("2> XREAD BLOCK 0 STREAMS s $");
    let claim = "XCLAIM s g c 0 1-0 TIME 1 RETRYCOUNT 1 FORCE JUSTID LASTID 1-0";
    send_stream(&mut replica, &["MULTI", claim, claim, claim, "EXEC"]);
    replica.run_slices(1);
    assert_offset(&mut replica, setup_len);
    replica.run_transcript("slices resume\n2<");
    send_stream(&mut replica, &["XADD s 2-0 f v"]);
    replica.run_transcript("2< ...2-0...");
}

#[test]
fn what_a_primary_propagates_is_sliced_and_gives_the_same_data() {
    let mut primary = start_sliced(&[]);
    let mut replica = start_replica(&[]);
    primary.are_slices_stopped = false;
    primary.take_propagated();
    primary.run(&append_words("SADD large", "member", 0..3000));
    for index in 1..=300 {
        primary.run(&format!("XADD s {index}-0 f v"));
    }
    for line in ["XADD t 1-0 f v", "XGROUP CREATE s g 0", "XGROUP CREATE t g 0"] {
        primary.run(line);
    }
    for (line, is_sliced) in [
        ("PING", false),
        ("SPOP large 2500", true),
        ("XREADGROUP GROUP g first STREAMS s t > >", true),
        ("XDEL s 7-0", false),
        ("XAUTOCLAIM s g second 0 0 COUNT 200", true),
    ] {
        primary.run(line);
        send_stream(&mut replica, &Vec::from_iter(primary.take_propagated().lines()));
        assert_eq!(replica.run_slices(1), is_sliced, "{line}");
        replica.run_slices(usize::MAX);
    }
    replica.are_slices_stopped = false;
    for line in ["SORT_RO large ALPHA", "XPENDING s g", "XINFO GROUPS s", "XINFO GROUPS t"] {
        assert_eq!(replica.run(line), primary.run(line), "{line}");
    }
}
