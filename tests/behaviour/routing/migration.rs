//! Routing while a slot is being moved, and after it has been lost.

use super::{MOVED_A, PEER_ID, start_frozen_node, start_node, start_with_role};
use crate::session::Session;

const ASK_B: &str = "(error) ASK 3300 127.0.0.1:7002";
const TRY_AGAIN: &str = "(error) TRYAGAIN Multiple keys request during rehashing of slot";

/// A node that has `b`, is moving its slot out, and is moving the slot of `a` in.
pub(super) fn start_migration(options: &[&str]) -> Session {
    let mut session = start_node(options);
    session.run_transcript(&format!(
        "> SADD b x y z\n3
         > CLUSTER SETSLOT 3300 MIGRATING {PEER_ID}\nOK
         > CLUSTER SETSLOT 15495 IMPORTING {PEER_ID}\nOK"
    ));
    session
}

#[test]
fn the_source_serves_only_the_keys_that_it_still_has() {
    start_migration(&[]).run_transcript(&format!(
        r#"
        > SCARD b
        3
        > SET {{b}}new 1
        {ASK_B}
        > EXISTS b {{b}}new
        {TRY_AGAIN}
        > SPUBLISH {{b}}new hello
        0
        > MIGRATE 127.0.0.1 7002 {{b}}new 0 1000
        NOKEY
        > EVAL "return redis.call('SET', '{{b}}new', 1)" 1 b
        (error) ERR Script attempted to access a non local key in a cluster node...
        > EVAL "redis.call('DEL', KEYS[1]) return redis.call('SET', KEYS[1], 1, 'PX', 100)" 1 b
        OK
        > DEBUG SET-ACTIVE-EXPIRE 0
        OK
        +200ms
        > INCR b
        {ASK_B}
        "#
    ));
}

#[test]
fn asking_applies_to_one_request_or_one_transaction() {
    start_migration(&[]).run_transcript(&format!(
        "> SET a 1\n{MOVED_A}
         > ASKING\nOK\n> SET a 1\nOK\n> GET a\n{MOVED_A}
         > ASKING\nOK\n> PING\nPONG\n> GET a\n{MOVED_A}
         > ASKING\nOK\n> EXISTS a {{a}}new\n{TRY_AGAIN}
         > ASKING\nOK\n> MULTI\nOK\n> INCR a\nQUEUED\n> INCR a\nQUEUED\n> EXEC\n[2, 3]
         > MULTI\nOK\n> GET a\n{MOVED_A}\n> DISCARD\nOK
         > ASKING\nOK\n> EVAL \"return redis.call('INCR', KEYS[1])\" 1 a\n4
         > RESTORE-ASKING a 0 payload\n(error) BUSYKEY..."
    ));
}

#[test]
fn asking_outlasts_a_pause_and_a_blocking_wait() {
    start_migration(&[]).run_transcript(
        r#"
        2> ASKING
        OK
        2> BLPOP a 0
        3> ASKING
        OK
        > CLIENT PAUSE 100 WRITE
        OK
        3> RPUSH a job
        +200ms
        3< 1
        2< ["a", "job"]
        "#,
    );
}

#[test]
fn a_request_that_has_waited_is_routed_again() {
    start_migration(&["--incremental-threshold", "0"]).run_transcript(&format!(
        r#"
        4> MULTI
        OK
        4> SADD b queued
        QUEUED
        slices stop
        > SMEMBERS b
        2> DEL b
        3> SADD b late
        slices resume
        2< 1
        3< {ASK_B}
        4> EXEC
        {ASK_B}
        4> DBSIZE
        0
        "#
    ));
}

#[test]
fn a_locked_key_that_has_expired_is_not_redirected_before_its_lock_is_released() {
    start_migration(&["--incremental-threshold", "0"]).run_transcript(&format!(
        "> PEXPIRE b 100\n1\nslices stop\n> SMEMBERS b\n+200ms\n2> SADD b late\nslices resume\n2< {ASK_B}"
    ));
}

#[test]
fn a_write_whose_eviction_removes_its_own_key_is_redirected() {
    let mut session = start_migration(&["--maxmemory-policy", "allkeys-random"]);
    session
        .run_transcript(&format!("> CONFIG SET maxmemory 1\nOK\n> SREM b x\n{ASK_B}\n> DBSIZE\n0"));
}

#[test]
fn a_redirect_waits_until_the_deletion_of_its_key_is_in_the_aof() {
    let mut session = start_migration(&["--appendonly", "yes"]);
    session.run_transcript("> CLUSTER SETSLOT 3300 STABLE\nOK\n> SET {b}kept 1\nOK");
    let slots = format!("0-8191 [3300->-{PEER_ID}]");
    let mut session = start_frozen_node(session.get_disk_after_kill(), &slots);
    session.run_transcript(&format!(
        r#"
        2> MULTI
        OK
        2> SCARD b
        QUEUED
        > DEL b
        2> EXEC
        3> SADD b new
        4> EXISTS b {{b}}kept
        5> EVAL "return redis.call('SCARD', 'b')" 0
        6> GET {{b}}other
        {ASK_B}
        "#
    ));
    session.thaw_disk();
    session.run_transcript(&format!(
        "1< 1\n2< {ASK_B}\n3< {ASK_B}\n4< {TRY_AGAIN}\n5< (error) ERR Script attempted..."
    ));
}

/// Gives the node `key_count` keys in the slot of `a`, which it does not own.
pub(super) fn add_foreign_keys(session: &mut Session, key_count: usize) {
    for number in 0..key_count {
        session.run_transcript(&format!("> ASKING\nOK\n> SET {{a}}{number} 1\nOK"));
    }
    session.run_transcript("> CLUSTER SETSLOT 15495 STABLE\nOK");
}

#[test]
fn no_client_sees_a_lost_slot_half_deleted() {
    let mut session = start_migration(&[]);
    add_foreign_keys(&mut session, 300);
    session.take_propagated();
    session.run_transcript(&format!(
        r#"
        > TRIMSLOTS RANGES 1 0 16383
        (error) ERR the slot 0 is served by this node
        > TRIMSLOTS RANGES 1 8192 16383
        OK
        > CLUSTER COUNTKEYSINSLOT 15495
        0
        > SCARD b
        3
        2> KEYS *
        > CLUSTER SETSLOT 15495 IMPORTING {PEER_ID}
        OK
        > ASKING
        OK
        > SETNX {{a}}7 new
        +100ms
        2< ["b"]
        1< 1
        "#
    ));
    assert_eq!(
        session.take_propagated(),
        "SELECT 0\nTRIMSLOTS RANGES 1 8192 16383\nSETNX {a}7 new"
    );
}

#[test]
fn a_script_that_would_see_a_lost_slot_deletes_it_first() {
    let mut session = start_migration(&[]);
    add_foreign_keys(&mut session, 300);
    session.run_transcript(
        "> TRIMSLOTS RANGES 1 15495 15495\nOK\n> EVAL \"return redis.call('DBSIZE')\" 0\n1",
    );
}

#[test]
fn a_restarted_node_claims_unassigned_slots_and_drops_those_of_others() {
    let options = ["--appendonly", "yes", "--cluster-require-full-coverage", "no"];
    let mut session = start_migration(&options);
    add_foreign_keys(&mut session, 3);
    let disk = session.disk.image().after_kill();
    start_with_role(disk, "master -", "0-100", &options)
        .run_transcript("> KEYS *\n[\"b\"]\n> SCARD b\n3");
}
