//! What clients and operators see of primaries and replicas.

use super::{assert_reply_prefix, start, start_replica, wait_for_info, wait_for_reply};
use crate::common::{Client, wait_until};

fn get_counts(client: &mut Client, command: &str) -> Vec<String> {
    client.run(command).items.iter().map(|item| item.to_text()).collect()
}

#[test]
fn replica_rejects_writes_and_hides_expired_keys() {
    let primary = start(&[]);
    let replica = start_replica(&primary, &[]);
    let mut writer = primary.connect();
    let mut reader = replica.connect();
    assert_reply_prefix(&mut reader, "SET a 1", "READONLY");
    assert_reply_prefix(&mut reader, "EVAL return(redis.call('set','a',1)) 0", "READONLY");
    assert_reply_prefix(&mut reader, "WAIT 0 0", "ERR WAIT cannot be used with replica");
    // The end of a pause must not make it remove keys.
    reader.run("CLIENT PAUSE 1 WRITE");
    writer.run("DEBUG SET-ACTIVE-EXPIRE 0");
    writer.run("SET brief 1 PX 30");
    assert_reply_prefix(&mut writer, "WAIT 1 0", "1");
    wait_for_reply(&mut reader, "EXISTS brief", "0");
    assert_reply_prefix(&mut reader, "DBSIZE", "1");
    writer.run("GET brief");
    wait_for_reply(&mut reader, "DBSIZE", "0");

    reader.run("CONFIG SET replica-serve-stale-data no");
    drop(primary);
    wait_for_info(&mut reader, "master_link_status", "down");
    assert_reply_prefix(&mut reader, "GET a", "MASTERDOWN");
    reader.run("REPLICAOF NO ONE");
    assert_reply_prefix(&mut reader, "SET a 1", "OK");
}

#[test]
fn replica_chain_survives_loss_of_its_primary_without_a_full_sync() {
    let head = start(&[]);
    let middle = start_replica(&head, &[]);
    let mut writer = head.connect();
    writer.run("SELECT 5");
    writer.run("INCR n");
    writer.run("WAIT 1 0");
    // It joins a stream whose SELECT has already been sent.
    let tail = start_replica(&middle, &[]);
    writer.run("INCR n");
    let mut promoted = middle.connect();
    let mut reader = tail.connect();
    reader.run("SELECT 5");
    wait_for_reply(&mut reader, "GET n", "2");

    promoted.run("REPLICAOF NO ONE");
    promoted.run("SELECT 5");
    promoted.run("INCR n");
    writer.run(&format!("REPLICAOF 127.0.0.1 {}", middle.port));
    assert_reply_prefix(&mut promoted, "WAIT 2 0", "2");
    assert_reply_prefix(&mut reader, "GET n", "3");
    assert_reply_prefix(&mut writer, "GET n", "3");
    assert_eq!(promoted.get_info_field("sync_full"), "1");
}

#[test]
fn wait_and_waitaof_count_replicas_and_aofs() {
    let logged = ["--appendonly", "yes", "--appendfsync", "always"];
    let primary = start(&logged);
    let _with_log = start_replica(&primary, &logged);
    let without = start_replica(&primary, &[]);
    let mut client = primary.connect();
    client.run("SET a 1");
    assert_reply_prefix(&mut client, "WAIT 2 0", "2");
    assert_eq!(get_counts(&mut client, "WAITAOF 1 1 0"), ["1", "1"]);
    assert_eq!(get_counts(&mut client, "WAITAOF 1 2 30"), ["1", "1"]);

    without.connect().run("CLIENT PAUSE 60000 WRITE");
    client.run("CONFIG SET appendfsync no");
    client.run("SET a 2");
    assert_eq!(get_counts(&mut client, "WAITAOF 0 1 0"), ["0", "1"]);
    assert_reply_prefix(&mut client, "WAIT 2 30", "1");
}

#[test]
fn writes_need_enough_replicas() {
    let primary = start(&["--min-replicas-to-write", "1"]);
    let mut client = primary.connect();
    assert_reply_prefix(&mut client, "SET a 1", "NOREPLICAS");
    let replica = start_replica(&primary, &[]);
    assert_reply_prefix(&mut client, "SET a 1", "OK");
    drop(replica);
    wait_for_info(&mut client, "connected_slaves", "0");
    assert_reply_prefix(&mut client, "SET a 2", "NOREPLICAS");
    assert_reply_prefix(&mut client, "GET a", "1");
}

#[test]
fn replica_retries_until_it_has_the_password() {
    let primary = start(&["--requirepass", "secret"]);
    let replica = start(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    wait_until("it is refused", || replica.read_log().contains("NOAUTH"));
    replica.connect().run("CONFIG SET masterauth secret");
    wait_for_info(&mut replica.connect(), "master_link_status", "up");
}

#[test]
fn replica_restarts_its_aof_from_the_new_data() {
    let primary = start(&[]);
    let mut replica = start(&["--appendonly", "yes"]);
    let mut writer = primary.connect();
    let mut reader = replica.connect();
    reader.run("SET old 1");
    writer.run("SET early 1");
    let mut blocked_client = replica.connect();
    blocked_client.send("BLPOP jobs 0");
    wait_for_info(&mut reader, "blocked_clients", "1");
    reader.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    assert!(blocked_client.read().unwrap().to_text().starts_with("UNBLOCKED"));
    wait_for_info(&mut reader, "master_link_status", "up");
    writer.run("SET late 1");
    assert_eq!(get_counts(&mut writer, "WAITAOF 0 1 0"), ["0", "1"]);
    replica.restart();
    assert_eq!(get_counts(&mut replica.connect(), "MGET old early late"), ["", "1", "1"]);
}

#[test]
fn failover_postpones_writes_until_it_ends() {
    let primary = start(&[]);
    let mut operator = primary.connect();
    assert_reply_prefix(&mut operator, "FAILOVER", "ERR FAILOVER requires connected replicas.");
    let replica = start_replica(&primary, &[]);
    let mut writer = primary.connect();
    let mut successor = replica.connect();
    successor.run("CLIENT PAUSE 60000 WRITE");
    writer.run("INCR n");
    assert_reply_prefix(&mut operator, "FAILOVER TIMEOUT 50", "OK");
    assert_reply_prefix(&mut writer, "INCR n", "2");
    assert_eq!(operator.get_info_field("master_failover_state"), "no-failover");

    assert_reply_prefix(&mut operator, &format!("FAILOVER TO 127.0.0.1 {}", replica.port), "OK");
    writer.send("INCR n");
    assert_eq!(operator.get_info_field("master_failover_state"), "waiting-for-sync");
    successor.run("CLIENT UNPAUSE");
    assert!(writer.read().unwrap().to_text().starts_with("READONLY"));
    assert_reply_prefix(&mut successor, "INCR n", "3");
    wait_for_reply(&mut operator, "GET n", "3");
    assert_eq!(successor.get_info_field("sync_full"), "0");
}

#[test]
fn slow_command_does_not_time_out_a_healthy_link() {
    let flags = ["--repl-ping-replica-period", "1", "--enable-debug-command", "yes"];
    let primary = start(&flags);
    let replica = start_replica(&primary, &flags);
    for server in [&primary, &replica] {
        let mut client = server.connect();
        client.run("CONFIG SET repl-timeout 2");
        assert_reply_prefix(&mut client, "DEBUG SLEEP 3.2", "OK");
        assert_reply_prefix(&mut client, "PING", "PONG");
        client.run("CONFIG SET repl-timeout 60");
        assert!(!server.read_log().contains("timed out"), "{}", server.read_log());
    }
}

#[test]
fn shutdown_waits_for_a_lagging_replica() {
    let mut primary = start(&[]);
    let replica = start_replica(&primary, &[]);
    let (mut client, mut other, mut reader) =
        (primary.connect(), primary.connect(), replica.connect());
    client.run("WAIT 1 0");
    reader.run("CLIENT PAUSE 60000 WRITE");
    client.run("SET last 1");
    let client_id = client.run("CLIENT ID").to_text();
    client.send("SHUTDOWN");
    wait_for_info(&mut other, "blocked_clients", "1");
    assert_reply_prefix(&mut other, &format!("CLIENT UNBLOCK {client_id}"), "0");
    assert!((1..=10_000).contains(&other.get_info_number("shutdown_in_milliseconds")));
    assert_reply_prefix(&mut other, "SHUTDOWN ABORT", "OK");
    assert!(!other.run("INFO server").to_text().contains("shutdown_in_milliseconds"));
    assert!(client.read().unwrap().is_error());

    client.send("SHUTDOWN");
    wait_for_info(&mut other, "blocked_clients", "1");
    reader.run("CLIENT UNPAUSE");
    assert!(primary.wait_for_exit().success());
    assert_reply_prefix(&mut reader, "GET last", "1");
}

#[test]
fn replica_applies_a_command_that_is_renamed_for_its_clients() {
    let primary = start(&[]);
    let replica = start_replica(&primary, &["--rename-command", "DEL", ""]);
    let mut writer = primary.connect();
    for line in ["MSET a 1 b 2", "DEL a", "WAIT 1 0"] {
        writer.run(line);
    }
    assert_reply_prefix(&mut replica.connect(), "DBSIZE", "1");
}

/// Other systems have only one loopback address.
#[cfg(target_os = "linux")]
#[test]
fn outgoing_connections_come_from_the_source_address() {
    let target = start(&[]);
    let from = ["--bind-source-addr", "127.0.0.2"];
    let _replica = start_replica(&target, &from);
    let sender = start(&from);
    let mut client = sender.connect();
    client.run("SET a 1");
    assert_reply_prefix(&mut client, &format!("MIGRATE 127.0.0.1 {} a 0 5000", target.port), "OK");
    let clients = target.connect().run("CLIENT LIST").to_text();
    assert_eq!(clients.matches(" addr=127.0.0.2:").count(), 2, "{clients}");
}
