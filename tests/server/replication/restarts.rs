//! A restart resumes with a partial resync whenever, and only when, the data set allows it.

use super::{
    AOF, RDB, assert_converges, assert_reply_prefix, restart_cleanly, start, start_replica,
    wait_for_reply,
};
use crate::common::{Server, wait_until};

const AOF_AND_RDB: &[&str] = &["--appendonly", "yes", "--save", "3600 1"];

#[track_caller]
fn assert_sync_counts(primary: &Server, full: &str, partial: &str) {
    let mut client = primary.connect();
    assert_eq!(
        [client.get_info_field("sync_full"), client.get_info_field("sync_partial_ok")],
        [full, partial]
    );
}

#[test]
fn replica_resumes_after_a_clean_restart() {
    for flags in [AOF_AND_RDB, AOF, RDB] {
        let primary = start(&[]);
        let mut replica = start_replica(&primary, flags);
        let mut writer = primary.connect();
        writer.run("SELECT 5");
        for partial_count in ["1", "2"] {
            writer.run("INCR n");
            assert_converges(&primary, &replica);
            replica.send_signal("TERM");
            assert!(replica.wait_for_exit().success());
            // The stream does not repeat its SELECT.
            writer.run("INCR n");
            replica.restart();
            assert_converges(&primary, &replica);
            assert_sync_counts(&primary, "1", partial_count);
        }
    }
}

#[test]
fn primary_resumes_after_a_clean_restart_and_deletes_what_expired() {
    for flags in [AOF_AND_RDB, AOF, RDB] {
        let mut primary = start(flags);
        let replica = start_replica(&primary, &[]);
        let mut writer = primary.connect();
        for command in ["DEBUG SET-ACTIVE-EXPIRE 0", "SET brief 1 PX 1", "INCR n"] {
            writer.run(command);
        }
        restart_cleanly(&mut primary);
        primary.connect().run("INCR n");
        wait_for_reply(&mut primary.connect(), "DBSIZE", "1");
        assert_converges(&primary, &replica);
        assert_sync_counts(&primary, "0", "1");
        assert_reply_prefix(&mut replica.connect(), "DBSIZE", "1");
    }
}

#[test]
fn replica_keeps_expired_keys_across_a_restart() {
    let primary = start(&[]);
    let mut replica = start_replica(&primary, RDB);
    let mut writer = primary.connect();
    writer.run("DEBUG SET-ACTIVE-EXPIRE 0");
    writer.run("SET brief 1 PX 1");
    writer.run("WAIT 1 0");
    restart_cleanly(&mut replica);
    assert_converges(&primary, &replica);
    assert_sync_counts(&primary, "1", "1");
    assert_reply_prefix(&mut replica.connect(), "DBSIZE", "1");
}

#[test]
fn stored_position_is_not_used_after_later_writes() {
    let mut primary = start(AOF_AND_RDB);
    let mut replica = start_replica(&primary, AOF_AND_RDB);
    restart_cleanly(&mut replica);
    // A value that looks like the annotation must not be taken for one.
    let mut writer = primary.connect();
    let forged = format!("\r\n#REPL:{}:0:0", writer.get_info_field("master_replid"));
    writer.run("INCR n");
    writer.call(&["SET", "forged", &forged]).unwrap();
    assert_converges(&primary, &replica);
    replica.restart();
    assert_converges(&primary, &replica);
    assert_sync_counts(&primary, "2", "1");

    // The replica stays at the stored position, and the primary moves on without it.
    replica.send_signal("STOP");
    primary.connect().run("CONFIG SET shutdown-timeout 0");
    restart_cleanly(&mut primary);
    primary.connect().run("INCR n");
    primary.restart();
    replica.send_signal("CONT");
    assert_converges(&primary, &replica);
    assert_sync_counts(&primary, "1", "0");
}

#[test]
fn replica_that_is_ahead_of_a_restarted_primary_gets_a_full_sync() {
    let mut primary = start(RDB);
    let replica = start_replica(&primary, &[]);
    restart_cleanly(&mut primary);
    primary.connect().run("SET lost 1");
    assert_converges(&primary, &replica);
    primary.restart();
    primary.connect().run("SET kept 1");
    assert_converges(&primary, &replica);
    assert_sync_counts(&primary, "1", "0");
}

#[test]
fn replica_with_local_writes_gets_a_full_sync() {
    for flags in [AOF, RDB] {
        let primary = start(&[]);
        let mut replica =
            start_replica(&primary, &[flags, &["--replica-read-only", "no"]].concat());
        primary.connect().run("SET a 1");
        assert_converges(&primary, &replica);
        restart_cleanly(&mut replica);
        assert_converges(&primary, &replica);
        assert_sync_counts(&primary, "1", "1");

        replica.connect().run("SET local 1");
        replica.connect().run("CONFIG SET replica-read-only yes");
        restart_cleanly(&mut replica);
        wait_until("the full sync starts", || primary.connect().get_info_field("sync_full") == "2");
        assert_converges(&primary, &replica);
    }
}
