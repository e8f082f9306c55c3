//! Writes by a replica's own clients, with `replica-read-only no`.

use super::{
    assert_converges, assert_reply_prefix, start, start_replica, wait_for_info, wait_for_reply,
};

const WRITABLE: &[&str] = &["--replica-read-only", "no"];

#[test]
fn local_keys_expire_and_replicated_keys_expire_only_on_the_primary() {
    let primary = start(&[]);
    let replica = start_replica(&primary, WRITABLE);
    let mut writer = primary.connect();
    let mut client = replica.connect();
    writer.run("DEBUG SET-ACTIVE-EXPIRE 0");
    client.run("DEBUG SET-ACTIVE-EXPIRE 0");
    client.run("SET overwritten local PX 1");
    for command in ["SET remote 1 PX 1", "SET overwritten remote PX 5", "WAIT 1 0"] {
        writer.run(command);
    }
    for command in [
        "MULTI",
        "SET k 1 PX 20",
        "SET persisted 1 PX 20",
        "PERSIST persisted",
        "SET moved 1 PX 20",
        "RENAME moved renamed",
        "HSETEX hash PX 20 FIELDS 1 a 1",
        "HSETEX hash PX 60 FIELDS 1 b 1",
        "SELECT 1",
        "SET swapped 1 PX 20",
        "SWAPDB 1 2",
        "SELECT 0",
        "EXEC",
        "DEBUG SET-ACTIVE-EXPIRE 1",
    ] {
        client.run(command);
    }
    wait_for_reply(&mut client, "DBSIZE", "3");
    assert_eq!(client.get_info_field("expired_keys"), "3");
    assert_reply_prefix(&mut client, "GET persisted", "1");
    client.run("SELECT 2");
    assert_reply_prefix(&mut client, "DBSIZE", "0");
}

#[test]
fn promoting_a_replica_with_local_writes_resynchronizes_the_others() {
    let primary = start(&[]);
    let promoted = start_replica(&primary, WRITABLE);
    let other = start_replica(&primary, &[]);
    promoted.connect().run("SET local 1");
    promoted.connect().run("REPLICAOF NO ONE");
    other.connect().run(&format!("REPLICAOF 127.0.0.1 {}", promoted.port));
    assert_converges(&promoted, &other);
}

#[test]
fn snapshot_with_local_writes_is_continued_only_by_its_sender() {
    let primary = start(&[]);
    let middle = start_replica(&primary, WRITABLE);
    middle.connect().run("SET local 1");
    let sub_replica = start_replica(&middle, &[]);
    let mut client = sub_replica.connect();
    client.run("CLIENT KILL TYPE master");
    wait_for_info(&mut middle.connect(), "sync_partial_ok", "1");
    primary.connect().run("SET remote 1");
    wait_for_reply(&mut client, "EXISTS local remote", "2");
    client.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    assert_converges(&primary, &sub_replica);
}
