//! A replica never acknowledges a command that it did not apply.

use std::io::Read;

use super::mock_link::{
    MockPrimary, REPLICATION_ID, ReplicationLink, encode_stream, make_snapshot,
};
use super::{
    AOF, RDB, assert_converges, assert_reply_prefix, restart_cleanly, start, start_replica,
    wait_for_info, wait_for_reply,
};
use crate::common::{Server, wait_until};

/// Sends `failing` between two good commands, and checks that the replica stops exactly before it.
fn assert_stream_stops(flags: &[&str], failing: &[u8], name: Option<&str>) -> Server {
    let replica = start(flags);
    let mut client = replica.connect();
    let primary = MockPrimary::attach(&mut client);
    let (mut link, _) = primary.send_snapshot(&make_snapshot(&["SET text old"]));
    wait_for_info(&mut client, "master_link_status", "up");
    let sub_replica = start_replica(&replica, &[]);

    let applied = encode_stream(&["SELECT 0", "MULTI", "SET before 1", "EXEC"]);
    link.send(
        [&applied[..], failing, &encode_stream(&["SET after 1", "REPLCONF GETACK *"])].concat(),
    );
    wait_for_info(&mut client, "master_link_status", "down");
    wait_for_info(&mut client, "loading", "0");
    let offset = 100 + applied.len();
    assert_eq!(client.get_info_field("slave_repl_offset"), offset.to_string());
    let mut acks = Vec::new();
    link.0.read_to_end(&mut acks).unwrap();
    let acks = String::from_utf8(acks).unwrap();
    let mut acked_offsets = acks.lines().filter_map(|line| line.parse::<usize>().ok());
    assert!(acked_offsets.all(|acked| acked <= offset), "{acks}");
    wait_for_info(&mut sub_replica.connect(), "slave_repl_offset", &offset.to_string());
    assert_reply_prefix(&mut sub_replica.connect(), "DBSIZE", "2");

    assert_eq!(client.get_info_field("unexpected_error_replies"), "1");
    let reason = client.get_info_field("master_link_down_reason");
    replica.wait_for_log(&reason);
    assert!(!reason.contains("secret"), "{reason}");
    if let Some(name) = name {
        assert_eq!(client.get_info_field("master_last_failed_command"), name);
        assert!(reason.contains(name), "{reason}");
    }
    replica
}

#[track_caller]
fn assert_nothing_half_applied(replica: &Server) {
    let values = replica.connect().run("MGET before half after text").items;
    assert_eq!(
        values.iter().map(|value| value.to_text()).collect::<Vec<_>>(),
        ["1", "", "", "old"]
    );
}

#[test]
fn failed_command_takes_the_link_down() {
    for (command, name) in [
        ("json.set key secret", "JSON.SET"),
        ("XGROUP NOSUCH key", "XGROUP NOSUCH"),
        ("SET half", "SET"),
        ("SET half 1 NEWOPTION", "SET"),
        ("LPUSH text 1", "LPUSH"),
        ("SELECT 20", "SELECT"),
    ] {
        assert_nothing_half_applied(&assert_stream_stops(
            &[],
            &encode_stream(&[command]),
            Some(name),
        ));
    }
    assert_nothing_half_applied(&assert_stream_stops(&[], b"*1\r\n:5\r\n", None));
}

#[test]
fn transaction_with_an_invalid_command_is_not_started() {
    for (command, name) in [("NOSUCH a", "NOSUCH"), ("SET half", "SET"), ("SELECT 20", "SELECT")] {
        let transaction = encode_stream(&["MULTI", "SET half 1", command, "EXEC"]);
        assert_nothing_half_applied(&assert_stream_stops(&[], &transaction, Some(name)));
    }
}

#[test]
fn transaction_that_fails_midway_is_rolled_back_from_the_aof() {
    let transaction = encode_stream(&["MULTI", "SET half 1", "LPUSH text 1", "DEL text", "EXEC"]);
    let mut replica = assert_stream_stops(AOF, &transaction, Some("LPUSH"));
    assert_nothing_half_applied(&replica);
    replica.restart();
    assert_nothing_half_applied(&replica);
}

#[test]
fn without_the_aof_half_a_transaction_is_not_served() {
    let transaction = encode_stream(&["MULTI", "SET half 1", "LPUSH text 1", "EXEC"]);
    let replica = assert_stream_stops(&[], &transaction, Some("LPUSH"));
    let mut client = replica.connect();
    assert_reply_prefix(&mut client, "GET half", "MASTERDOWN");
    let primary = start(&[]);
    client.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    wait_for_info(&mut client, "master_link_status", "up");
    assert_reply_prefix(&mut client, "EXISTS half", "0");
}

#[test]
fn half_a_transaction_is_not_saved() {
    let transaction = encode_stream(&["MULTI", "SET half 1", "LPUSH text 1", "EXEC"]);
    let mut replica = assert_stream_stops(RDB, &transaction, Some("LPUSH"));
    let mut client = replica.connect();
    client.call(&["CONFIG", "SET", "save", "1 0", "appendonly", "yes"]).unwrap();
    assert_reply_prefix(&mut client, "DEBUG RELOAD", "ERR");
    assert_reply_prefix(&mut client, "SHUTDOWN SAVE", "ERR");
    wait_until("the save point has passed", || client.get_info_number("uptime_in_seconds") >= 3);
    restart_cleanly(&mut replica);
    let mut client = replica.connect();
    assert_reply_prefix(&mut client, "EXISTS half", "0");
    assert_reply_prefix(&mut client, "GET text", "old");
}

#[test]
fn promotion_with_half_a_transaction_must_be_forced() {
    let transaction = encode_stream(&["MULTI", "SET half 1", "LPUSH text 1", "EXEC"]);
    let replica = assert_stream_stops(&[], &transaction, Some("LPUSH"));
    let mut client = replica.connect();
    assert_eq!(client.get_info_field("slave_priority"), "0");
    assert_reply_prefix(&mut client, "REPLICAOF NO ONE", "ERR The data set is incomplete");
    assert_reply_prefix(&mut client, "GET half", "MASTERDOWN");
    assert_reply_prefix(&mut client, "FAILOVER FORCE", "OK");
    assert_reply_prefix(&mut client, "INCR half", "2");
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn aof_write_error_takes_the_link_down_until_it_is_resolved() {
    let primary = start(&[]);
    let flags = ["--replica-serve-stale-data", "no", "--auto-aof-rewrite-percentage", "0"];
    let replica = start_replica(&primary, &[AOF, &flags].concat());
    let set_max_file_bytes = |bytes| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: `limit` outlives the call, and the old limit is not requested.
        let status = unsafe {
            libc::prlimit(replica.pid() as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut())
        };
        assert_eq!(status, 0);
    };
    set_max_file_bytes(50_000);
    let mut writer = primary.connect();
    writer.run(&format!("SET padding {}", "x".repeat(100_000)));
    let mut client = replica.connect();
    wait_for_info(&mut client, "master_link_status", "down");
    writer.run("SET key new");
    assert!(client.get_info_field("master_link_down_reason").contains("cannot write to the AOF"));
    assert_reply_prefix(&mut client, "GET key", "MASTERDOWN");
    wait_for_info(&mut writer, "connected_slaves", "0");
    set_max_file_bytes(libc::RLIM_INFINITY);
    assert_converges(&primary, &replica);
    assert_eq!(writer.get_info_field("sync_full"), "1");
}

#[test]
fn transaction_split_across_reads_is_not_acknowledged_and_backoff_grows() {
    let replica = start(&[]);
    let mut client = replica.connect();
    let primary = MockPrimary::attach(&mut client);
    let snapshot = make_snapshot(&[]);
    for delay_ms in [1000, 2000] {
        let (mut link, psync): (ReplicationLink, _) = primary.send_snapshot(&snapshot);
        assert!(!psync.contains(REPLICATION_ID), "{psync}");
        let opening = encode_stream(&["MULTI", "SET half 1"]);
        link.send(&opening);
        wait_for_info(&mut client, "master_link_status", "up");
        wait_for_info(&mut client, "slave_read_repl_offset", &(100 + opening.len()).to_string());
        link.send(encode_stream(&["PING", "NOSUCH", "EXEC"]));
        let line = format!("Retrying in {delay_ms} ms");
        wait_until(&line, || replica.read_log().contains(&line));
        assert_eq!(client.get_info_field("slave_repl_offset"), "100");
    }
}

#[test]
fn wait_and_failover_do_not_count_a_replica_that_lacks_a_write() {
    let primary = start(&[]);
    // The error repeats in the snapshot, so the replica cannot catch up.
    let replica = start_replica(&primary, &["--databases", "4"]);
    let mut client = primary.connect();
    for command in ["MULTI", "SET a 1", "SELECT 9", "SET b 1", "EXEC"] {
        client.run(command);
    }
    assert_reply_prefix(&mut client, "WAIT 1 100", "0");
    wait_for_info(&mut client, "connected_slaves", "0");
    assert_reply_prefix(&mut client, "FAILOVER", "ERR");
    client.run("FLUSHDB");
    assert_converges(&primary, &replica);
}

#[test]
fn redis_rewrite_of_a_repeated_msetex_option_is_applied() {
    let replica = start(&[]);
    let mut client = replica.connect();
    let (mut link, _) = MockPrimary::attach(&mut client).send_snapshot(&make_snapshot(&[]));
    link.send(encode_stream(&["MSETEX 1 a 1 EX 100 PXAT 4000000000000"]));
    wait_for_reply(&mut client, "PEXPIRETIME a", "4000000000000");
}

#[test]
fn command_that_is_disabled_on_the_replica_does_not_take_the_link_down() {
    let primary = start(&[]);
    let disabled = ["PUBLISH", "PFCOUNT", "REPLCONF"].map(|name| ["--rename-command", name, ""]);
    let replica = start_replica(&primary, disabled.as_flattened());
    let mut client = primary.connect();
    for command in ["PUBLISH channel message", "PFADD visitors a", "PFCOUNT visitors"] {
        client.run(command);
    }
    assert_reply_prefix(&mut client, "WAIT 1 0", "1");
    assert_eq!(replica.connect().get_info_field("unexpected_error_replies"), "0");
}

#[test]
fn propagation_error_behavior_can_stop_the_replica() {
    let primary = start(&[]);
    let mut replica = start_replica(&primary, &["--propagation-error-behavior", "panic"]);
    primary.connect().run("DEBUG REPLICATE NOSUCH");
    assert!(!replica.wait_for_exit().success());
    replica.wait_for_log("cannot apply NOSUCH");
}
