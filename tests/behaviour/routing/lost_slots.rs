//! The deletion of a lost slot's keys reaches the AOF, snapshots and replicas as a whole.

use super::migration::{add_foreign_keys, start_migration};
use super::{MY_ID, PEER_ID, start_frozen_node, start_with_role};
use crate::disk::Disk;
use crate::persistence::full_sync::{encode_primary_output, run_full_sync};
use crate::session::Session;
use crate::slicing::replica::send_stream;

const AOF_OPTIONS: &[&str] = &["--appendonly", "yes"];
/// The slot of `a`.
const TRIM_REQUEST: &str = "TRIMSLOTS RANGES 1 15495 15495";

/// A node with the key `b`, and 300 keys in a slot that it does not own.
fn start_with_foreign_keys(options: &[&str]) -> Session {
    let mut session = start_migration(options);
    add_foreign_keys(&mut session, 300);
    session
}

/// A node that has deleted its foreign keys at start-up, but has not written that to its AOF.
fn start_with_unwritten_trim() -> Session {
    start_frozen_node(start_with_foreign_keys(AOF_OPTIONS).get_disk_after_kill(), "0-8191")
}

/// Loads the files of `session` in standalone mode, which deletes no key at start-up.
fn list_saved_keys(session: &Session, options: &[&str]) -> String {
    Session::start(session.get_disk_after_kill(), options).unwrap().run("KEYS *")
}

/// A replica with the keys `{a}old` and `b`.
fn start_replica(options: &[&str]) -> Session {
    let mut primary = Session::new(&[]);
    primary.run("MSET {a}old 1 b 1");
    let options = [options, &["--cluster-require-full-coverage", "no"]].concat();
    let mut replica = start_with_role(Disk::default(), &format!("slave {PEER_ID}"), "", &options);
    assert!(run_full_sync(&mut replica, &encode_primary_output(&mut primary)));
    replica
}

#[test]
fn the_aof_has_the_whole_deletion_before_cron_starts_it() {
    let mut session = start_with_foreign_keys(AOF_OPTIONS);
    assert_eq!(session.run(TRIM_REQUEST), "OK");
    assert_eq!(session.keys.databases()[0].key_store().len(), 301);
    assert_eq!(list_saved_keys(&session, AOF_OPTIONS), r#"["b"]"#);
    let disk = session.get_disk_after_kill();
    let slots = format!("0-8191 [15495-<-{PEER_ID}]");
    start_with_role(disk, "master -", &slots, AOF_OPTIONS).run_transcript("> DBSIZE\n1");
}

#[test]
fn a_snapshot_omits_the_keys_that_cron_has_yet_to_delete() {
    let commands_options = &["--appendonly", "yes", "--aof-use-rdb-preamble", "no"];
    for (options, request) in
        [(&[][..], "SAVE"), (AOF_OPTIONS, "BGREWRITEAOF"), (commands_options, "BGREWRITEAOF")]
    {
        let mut session = start_migration(options);
        session.run("ASKING");
        session.fill("RPUSH {a}large", &"x".repeat(100), 3000);
        add_foreign_keys(&mut session, 300);
        session.run(TRIM_REQUEST);
        assert!(!session.run(request).starts_with("(error)"));
        session.wait_for_disk(100);
        assert_eq!(list_saved_keys(&session, options), r#"["b"]"#, "{options:?}");
    }
}

#[test]
fn a_replica_deletes_the_keys_in_cron_and_keeps_later_writes() {
    let writes = ["SET {a}new 1", "APPEND {a}old 2"];
    let plain_stream = [&[TRIM_REQUEST][..], &writes].concat();
    let queued_stream = [&[TRIM_REQUEST, "MULTI"][..], &writes, &["EXEC"]].concat();
    let nested_stream = [&["MULTI", TRIM_REQUEST][..], &writes, &["EXEC"]].concat();
    for stream in [plain_stream, queued_stream, nested_stream] {
        let mut replica = start_replica(AOF_OPTIONS);
        send_stream(&mut replica, &stream);
        replica.advance_time(100);
        send_stream(&mut replica, &[]);
        replica.advance_time(100);
        let transcript = "> DBSIZE\n3\n> MGET {a}old {a}new\n[\"2\", \"1\"]";
        replica.run_transcript(&format!("> READONLY\nOK\n{transcript}"));
        Session::start(replica.get_disk_after_kill(), AOF_OPTIONS)
            .unwrap()
            .run_transcript(transcript);
    }
}

#[test]
fn a_promoted_replica_completes_the_deletion() {
    let mut replica = start_replica(&[]);
    send_stream(&mut replica, &[TRIM_REQUEST]);
    assert_eq!(replica.keys.databases()[0].key_store().len(), 2);
    replica.run_transcript("> CLUSTER FAILOVER TAKEOVER\nOK\n> KEYS *\n+100ms\n1< [\"b\"]");
}

#[test]
fn cron_keeps_a_key_that_a_script_writes_to_a_returned_slot() {
    start_with_foreign_keys(&[]).run_transcript(&format!(
        r#"
        > {TRIM_REQUEST}
        OK
        > CLUSTER SETSLOT 15495 NODE {MY_ID}
        OK
        > EVAL "return redis.call('INCR', '{{a}}7')" 0
        1
        +100ms
        > DBSIZE
        2
        "#
    ));
}

#[test]
fn a_lost_slot_returns_only_after_its_deletion_is_in_the_aof() {
    let import_request = format!("CLUSTER SETSLOT 15495 IMPORTING {PEER_ID}");
    let assign_request = format!("CLUSTER SETSLOT 15495 NODE {MY_ID}");
    for request in [&import_request, &assign_request, "CLUSTER ADDSLOTS 15495"] {
        let mut session = start_with_unwritten_trim();
        session.run("CLUSTER DELSLOTS 15495");
        session.finish_file_commands();
        session.run_transcript(&format!("1< OK\n2> {request}\n+100ms\n2<"));
        assert!(!session.run("CLUSTER NODES").contains("15495"), "{request}");
        session.thaw_disk();
        session.advance_time(100);
        let mut reply = session.receive(2);
        session.finish_file_commands();
        reply += &session.receive(2);
        assert_eq!(reply, "OK", "{request}");
        assert!(session.run("CLUSTER NODES").contains("15495"), "{request}");
        assert_eq!(list_saved_keys(&session, AOF_OPTIONS), r#"["b"]"#);
    }
}

#[test]
fn a_failing_aof_delays_no_read_and_keeps_the_slot_away() {
    let mut session = start_with_unwritten_trim();
    session.disk.state().free_bytes = Some(0);
    session.run_transcript(&format!("2> CLUSTER SETSLOT 15495 IMPORTING {PEER_ID}"));
    session.thaw_disk();
    session.run_transcript(
        r#"
        +100ms
        2< (error) ERR Slot 15495 cannot return to this node: ...AOF
        > DBSIZE
        1
        > SCAN 0 COUNT 1000
        ["0", ["b"]]
        "#,
    );
}
