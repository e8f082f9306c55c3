//! What a full sync does to a replica's old data set and to its files.

use std::fs;

use tempfile::TempDir;

use super::mock_link::{MockPrimary, encode_stream, make_snapshot};
use super::{
    AOF, RDB, assert_converges, assert_reply_prefix, restart_cleanly, start, start_replica,
    wait_for_info, wait_for_reply,
};
use crate::common::{Client, Server, wait_until};

const SWAPDB: &[&str] = &["--repl-diskless-load", "swapdb"];

fn make_library(name: &str) -> String {
    format!("#!lua name={name}\nredis.register_function('{name}', function() return 7 end)")
}

fn write_old_data(client: &mut Client) {
    client.run("SET old 1");
    client.call(&["FUNCTION", "LOAD", &make_library("old")]).unwrap();
}

#[track_caller]
fn assert_has_old_data(server: &Server) {
    let mut client = server.connect();
    assert_reply_prefix(&mut client, "GET old", "1");
    assert_reply_prefix(&mut client, "DBSIZE", "1");
    assert_reply_prefix(&mut client, "FCALL old 0", "7");
}

/// An RDB file with the key `new`, then `records`, and no checksum.
fn build_rdb(records: &[u8]) -> Vec<u8> {
    [b"REDIS0011\xfe\x00\x00\x03new\x011", records, b"\xff\0\0\0\0\0\0\0\0"].concat()
}

fn assert_failed_load_keeps_old_data(flags: &[&str], snapshot: &[u8], cause: &str) {
    let mut replica = start(flags);
    let mut client = replica.connect();
    write_old_data(&mut client);
    client.run("SAVE");
    let primary = MockPrimary::attach(&mut client);
    let _connection = primary.send_snapshot(snapshot);
    wait_until("the load fails", || replica.read_log().contains("REPLICA link is down"));
    assert_reply_prefix(&mut client, "GET old", "1");
    assert!(
        client.get_info_field("master_link_down_reason").contains(cause),
        "{}",
        replica.read_log()
    );
    client.run("REPLICAOF NO ONE");
    assert_has_old_data(&replica);
    replica.restart();
    assert_has_old_data(&replica);
}

#[test]
fn failed_load_keeps_the_old_data_in_memory_and_on_disk() {
    let mut bad_checksum = make_snapshot(&["DEBUG POPULATE 500"]);
    *bad_checksum.last_mut().unwrap() ^= 1;
    let snapshots = [
        (make_snapshot(&["SET new 1", "SELECT 20", "SET far 1"]), "database 20"),
        (build_rdb(b"\x07\x03doc\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x00"), "module"),
        (build_rdb(b"\xf5\x04junk"), "function library"),
        (build_rdb(b"\x00\x03new\x012"), "twice"),
        (bad_checksum, "checksum"),
    ];
    for flags in [AOF, RDB, SWAPDB] {
        for (snapshot, cause) in &snapshots {
            assert_failed_load_keeps_old_data(flags, snapshot, cause);
        }
    }
}

#[test]
fn failed_loads_back_off_exponentially() {
    let primary = start(&["--databases", "32"]);
    let replica = start(&[]);
    let mut writer = primary.connect();
    writer.run("SELECT 20");
    writer.run("SET far 1");
    replica.connect().run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    wait_until("the third attempt has failed", || {
        replica.read_log().matches("is down").count() >= 3
    });
    for (line, delay_ms) in
        replica.read_log().lines().filter(|line| line.contains("is down")).zip([1000, 2000, 4000])
    {
        assert!(line.ends_with(&format!("Retrying in {delay_ms} ms")), "{line}");
    }
}

#[test]
fn snapshot_is_on_disk_before_the_link_is_up() {
    let primary = start(&[]);
    primary.connect().run("DEBUG POPULATE 3000");
    for (flags, expected_key_count) in [(AOF, 3001), (RDB, 3000)] {
        // The delay keeps any background snapshot or rewrite from finishing.
        let mut replica = start(&[flags, &["--rdb-key-save-delay", "100000"]].concat());
        let mut client = replica.connect();
        write_old_data(&mut client);
        client.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        wait_for_info(&mut client, "master_link_status", "up");
        client.run("REPLICAOF NO ONE");
        client.run("SET last 1");
        replica.restart();
        let mut client = replica.connect();
        assert_eq!(client.run("DBSIZE").to_integer(), Some(expected_key_count), "{flags:?}");
        assert_reply_prefix(&mut client, "FCALL old 0", "ERR Function not found");
    }
}

#[test]
fn kill_during_a_full_sync_leaves_the_old_data_set_or_the_new() {
    let primary = start(&[]);
    primary.connect().run("DEBUG POPULATE 3000");
    for flags in [&["--appendonly", "yes", "--save", "3600 1"], RDB] {
        for poll_count in (0..120).step_by(12) {
            let mut replica = start(flags);
            let mut client = replica.connect();
            client.run("SET old 1");
            client.run("SAVE");
            client.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
            let was_up =
                (0..poll_count).any(|_| client.get_info_field("master_link_status") == "up");
            replica.restart();
            let key_count = replica.connect().run("DBSIZE").to_integer().unwrap();
            assert!(key_count == 3000 || key_count == 1 && !was_up, "{key_count} keys");
        }
    }
}

#[test]
fn link_stays_down_until_the_aof_has_the_snapshot() {
    let primary = start(&[]);
    let mut replica = start(AOF);
    primary.connect().run("SET new 1");
    // A directory in the way of the temporary base file makes every rewrite fail.
    let blocking_path = replica.directory().join("appendonlydir/temp-appendonly.aof.base");
    fs::create_dir(&blocking_path).unwrap();
    let mut client = replica.connect();
    client.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    wait_for_info(&mut client, "aof_last_bgrewrite_status", "err");
    assert_eq!(client.get_info_field("master_link_status"), "down");
    fs::remove_dir(&blocking_path).unwrap();
    assert_converges(&primary, &replica);
    assert_eq!(primary.connect().get_info_field("sync_full"), "1");
    replica.restart();
    assert_reply_prefix(&mut replica.connect(), "GET new", "1");
}

#[test]
fn diskless_load_needs_no_writable_directory() {
    let primary = start(&[]);
    let mut writer = primary.connect();
    writer.run("DEBUG POPULATE 3000 key 100");
    writer.call(&["FUNCTION", "LOAD", &make_library("new")]).unwrap();
    for mode in ["swapdb", "flushdb", "on-empty-db"] {
        // Permissions do not stop root, but nobody can create a file in a removed directory.
        let directory = TempDir::new().unwrap();
        let path = directory.path().to_str().unwrap();
        let replica = start(&["--repl-diskless-load", mode, "--dir", path]);
        let mut client = replica.connect();
        if mode != "on-empty-db" {
            write_old_data(&mut client);
            // Flips the snapshot parity, which the new keys must not depend on.
            client.run("BGSAVE");
            wait_for_info(&mut client, "rdb_bgsave_in_progress", "0");
        }
        directory.close().unwrap();
        client.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        assert_converges(&primary, &replica);
        assert_converges(&replica, &start_replica(&replica, &[]));
        client.run("REPLICAOF NO ONE");
        assert_reply_prefix(&mut client, "FCALL new 0", "7");
        assert_reply_prefix(&mut client, "FCALL old 0", "ERR Function not found");
    }
}

#[test]
fn replica_without_persistence_writes_no_rdb_file() {
    let primary = start(&[]);
    for (save_points, expects_file) in [("3600 1", true), ("", false)] {
        let mut replica = start_replica(&primary, &["--appendonly", "no", "--save", save_points]);
        restart_cleanly(&mut replica);
        assert_converges(&primary, &replica);
        assert_eq!(replica.directory().join("dump.rdb").exists(), expects_file);
    }
}

#[test]
fn full_sync_does_not_hold_two_data_sets() {
    let populate = "DEBUG POPULATE 2000 key 10000";
    let replica = start(&[]);
    let mut client = replica.connect();
    client.run(populate);
    let get_bytes =
        |client: &mut Client, field| client.get_info_field(field).parse::<u64>().unwrap();
    let limit = get_bytes(&mut client, "used_memory") + (8 << 20);
    let primary = MockPrimary::attach(&mut client);
    let (mut link, _) = primary.send_snapshot(&make_snapshot(&[populate]));
    link.send(encode_stream(&["SET done 1"]));
    wait_until("the link is up", || {
        assert!(get_bytes(&mut client, "used_memory") < limit);
        client.get_info_field("master_link_status") == "up"
    });
    wait_for_reply(&mut client, "DBSIZE", "2001");
}

#[test]
fn staged_snapshot_evicts_nothing() {
    let limits = "--maxmemory 12mb --maxmemory-policy allkeys-random --replica-ignore-maxmemory no";
    let replica =
        start(&[SWAPDB, &["--compression", "no"], &limits.split(' ').collect::<Vec<_>>()].concat());
    let primary = start(&["--rdbcompression", "no"]);
    let mut client = replica.connect();
    client.run("DEBUG POPULATE 6000 old 1000");
    primary.connect().run("DEBUG POPULATE 6000 new 1000");
    client.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    assert_converges(&primary, &replica);
    assert_eq!(client.get_info_field("evicted_keys"), "0");
}
