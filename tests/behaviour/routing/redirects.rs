//! Routing while no slot is being moved.

use super::{CROSS_SLOT, MOVED_A, PEER_ID, check_node_transcript, start_node, start_with_role};
use crate::disk::Disk;
use crate::session::check_transcript;

#[test]
fn keys_of_other_nodes_are_redirected() {
    check_node_transcript(&format!(
        r#"
        > MSET b 1 {{b}}x 2
        OK
        > GET a
        {MOVED_A}
        > MGET a {{a}}x
        {MOVED_A}
        > WATCH a
        {MOVED_A}
        > MGET b f
        {CROSS_SLOT}
        > SORT b STORE f
        {CROSS_SLOT}
        > XREAD STREAMS b f 0 0
        {CROSS_SLOT}
        > CONFIG SET cluster-preferred-endpoint-type unknown-endpoint
        OK
        > GET a
        (error) MOVED 15495 :7002
        "#
    ));
}

#[test]
fn a_transaction_has_one_slot() {
    check_node_transcript(&format!(
        "> MULTI\nOK\n> SET b 1\nQUEUED\n> SET f 1\nQUEUED\n> EXEC\n{CROSS_SLOT}
         > MULTI\nOK\n> SET b 1\nQUEUED\n> SET a 1\n{MOVED_A}\n> EXEC\n(error) EXECABORT...
         > DBSIZE\n0
         > MULTI\nOK\n> INCR b\nQUEUED\n> PING\nQUEUED\n> INCR {{b}}x\nQUEUED\n> EXEC\n[1, PONG, 1]"
    ));
}

#[test]
fn a_cluster_that_is_down_serves_what_the_options_allow() {
    let mut session = start_with_role(Disk::default(), "master -", "3200-8191", &[]);
    session.run_transcript(
        r#"
        > GET f
        (error) CLUSTERDOWN Hash slot not served
        > GET b
        (error) CLUSTERDOWN The cluster is down
        > EVAL "return redis.call('GET', 'b')" 0
        (error) ERR Script attempted to access a key while the cluster is down...
        > SPUBLISH b hello
        0
        > CONFIG SET cluster-allow-reads-when-down yes cluster-allow-pubsubshard-when-down no
        OK
        > GET b
        nil
        > SET b 1
        (error) CLUSTERDOWN The cluster is down and only accepts read commands
        > SPUBLISH b hello
        (error) CLUSTERDOWN The cluster is down
        "#,
    );
}

#[test]
fn a_replica_serves_reads_after_readonly() {
    let options = ["--cluster-require-full-coverage", "no"];
    let mut session = start_with_role(Disk::default(), &format!("slave {PEER_ID}"), "", &options);
    session.run_transcript(&format!(
        r#"
        > GET a
        {MOVED_A}
        > SPUBLISH a hello
        0
        > READONLY
        OK
        > GET a
        nil
        > SET a 1
        {MOVED_A}
        > EVAL "return redis.call('GET', KEYS[1])" 1 a
        nil
        > EVAL "return redis.call('SET', KEYS[1], 1)" 1 a
        (error) READONLY...
        > EVAL "\x23!lua\nreturn 1" 1 a
        {MOVED_A}
        > CLIENT INFO
        "...flags=rU ..."
        > READWRITE
        OK
        > GET a
        {MOVED_A}
        "#
    ));
}

#[test]
fn scripts_use_only_local_keys_and_with_flags_only_one_slot() {
    check_node_transcript(&format!(
        r##"
        > EVAL "return 1" 1 a
        {MOVED_A}
        > EVAL "return redis.call('GET', 'a')" 0
        (error) ERR Script attempted to access a non local key in a cluster node...
        > EVAL "return redis.call('MGET', 'b', 'f')" 0
        (error) ERR Command 'mget' in script attempted to access keys that don't hash to the same slot...
        > EVAL "return redis.call('INCR', 'f')" 1 b
        1
        > EVAL "#!lua\nreturn redis.call('INCR', 'f')" 1 b
        (error) ERR Script attempted to access keys that do not hash to the same slot...
        > EVAL "#!lua flags=allow-cross-slot-keys\nreturn redis.call('INCR', 'f')" 1 b
        2
        > EVAL "#!lua flags=no-cluster\nreturn 1" 0
        (error) ERR Can not run script on cluster, 'no-cluster' flag is set.
        "##
    ));
}

#[test]
fn a_node_has_one_database_and_sort_stays_in_its_slot() {
    check_node_transcript(
        r##"
        > SELECT 0
        OK
        > SELECT 1
        (error) ERR SELECT is not allowed in cluster mode
        > MOVE b 1
        (error) ERR MOVE is not allowed in cluster mode
        > SWAPDB 0 0
        (error) ERR SWAPDB is not allowed in cluster mode
        > COPY b {b}x DB 1
        (error) ERR DB index is out of range
        > RPUSH b 1 2
        2
        > MSET {b}1 9 {b}2 8
        OK
        > SORT b BY {b}* GET # GET {b}*
        ["2", "8", "1", "9"]
        > SORT b BY {f}*
        (error) ERR BY option of SORT denied in Cluster mode...
        > SORT b BY nosort GET {b*}
        (error) ERR GET option of SORT denied in Cluster mode...
        "##,
    );
}

#[test]
fn a_standalone_server_has_no_slots() {
    for command in ["ASKING", "READONLY", "CLUSTER KEYSLOT a", "CLUSTER SLOT-STATS SLOTSRANGE 0 1"]
    {
        check_transcript(&format!(
            "> {command}\n(error) ERR This instance has cluster support disabled"
        ));
    }
    check_transcript(
        r##"> EVAL "#!lua flags=no-cluster,allow-cross-slot-keys\nreturn 1" 0
        1"##,
    );
}

#[test]
fn losing_a_slot_redirects_blocked_clients_and_unsubscribes_shard_channels() {
    start_node(&[]).run_transcript(&format!(
        r#"
        2> BLPOP b 0
        3> BLPOP f 0
        4> SSUBSCRIBE b
        ["ssubscribe", "b", 1]
        4> SSUBSCRIBE f
        ["ssubscribe", "f", 2]
        > SSUBSCRIBE a
        {MOVED_A}
        > SSUBSCRIBE b f
        {CROSS_SLOT}
        > CLUSTER SETSLOT 3300 NODE {PEER_ID}
        OK
        2< (error) MOVED 3300 127.0.0.1:7002
        3<
        4< ["sunsubscribe", "b", 1]
        > CLUSTER DELSLOTS 0
        OK
        +100ms
        3< (error) CLUSTERDOWN The cluster is down
        "#
    ));
}

#[test]
fn sunsubscribe_is_not_routed() {
    start_node(&[]).run_transcript(
        r#"
        > SUNSUBSCRIBE a b
        ["sunsubscribe", "a", 0] ["sunsubscribe", "b", 0]
        > MULTI
        OK
        > SUNSUBSCRIBE a
        QUEUED
        > GET b
        QUEUED
        > EXEC
        [["sunsubscribe", "a", 0], nil]
        "#,
    );
}
