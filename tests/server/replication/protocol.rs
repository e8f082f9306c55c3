//! The test acts as the replica or the primary, so that it can stall or stop at any byte.

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use super::mock_link::{REPLICATION_ID, ReplicationLink, encode_stream};
use super::{assert_reply_prefix, start, wait_for_info, wait_for_reply};
use crate::common::{Server, wait_until};

#[test]
fn sync_sends_a_length_a_snapshot_and_the_writes() {
    let server = start(&[]);
    let mut client = server.connect();
    let mut link = ReplicationLink::connect(&server);
    assert!(link.request_sync().starts_with(b"REDIS"));
    client.run("SADD set only");
    client.run("GET nothing");
    client.run("SPOP set");
    client.run("DEBUG REPLICATE made up");
    let sent = [(); 4].map(|()| link.read_command());
    assert_eq!(sent, ["SELECT 0", "SADD set only", "SREM set only", "made up"]);
}

#[test]
fn replica_that_does_not_read_costs_little_memory_and_is_disconnected() {
    let server = start(&["--rdbcompression", "no"]);
    let mut client = server.connect();
    let mut link = ReplicationLink::connect(&server);
    client.run("DEBUG POPULATE 4000 key 10000");
    link.send("REPLCONF capa eof\r\nPSYNC ? -1\r\n");
    wait_for_info(&mut client, "connected_slaves", "1");
    let mut sent = String::new();
    wait_until("the socket is full", || {
        std::thread::sleep(Duration::from_millis(100));
        std::mem::replace(&mut sent, client.get_info_field("total_net_repl_output_bytes")) == sent
    });
    assert!(client.get_info_field("slave0").contains("state=wait_bgsave"));
    assert!(client.get_info_field("mem_clients_slaves").parse::<u64>().unwrap() < 8 << 20);

    client.call(&["CONFIG", "SET", "client-output-buffer-limit", "replica 2mb 0 0"]).unwrap();
    client.run(&format!("SET large {}", "x".repeat(3 << 20)));
    wait_for_info(&mut client, "connected_slaves", "0");
    assert_reply_prefix(&mut client, "BGSAVE", "Background saving");
    wait_for_info(&mut client, "rdb_changes_since_last_save", "0");
}

#[test]
fn replica_applies_only_complete_snapshots_and_transactions() {
    let source = start(&[]);
    let replica = start(&[]);
    source.connect().run("SET new 1");
    let snapshot = ReplicationLink::connect(&source).request_sync();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let mut client = replica.connect();
    client.run("SET old 1");
    client.run(&format!("REPLICAOF 127.0.0.1 {}", listener.local_addr().unwrap().port()));

    let (mut link, psync) = ReplicationLink::accept_replica(&listener);
    assert_eq!(psync, "PSYNC ? -1");
    link.send(format!("+FULLRESYNC {REPLICATION_ID} 100\r\n\n${}\r\n", snapshot.len()));
    link.send(&snapshot[..snapshot.len() - 1]);
    wait_for_info(&mut client, "master_sync_in_progress", "1");
    drop(link);

    for invalid_data in ["+CONTINUE\r\n", "+FULLRESYNC short 0\r\n", &"x".repeat(5000)] {
        let (mut link, _) = ReplicationLink::accept_replica(&listener);
        link.send(invalid_data);
        assert_eq!(link.0.read(&mut [0]).unwrap_or(0), 0);
    }
    let (mut link, _) = ReplicationLink::accept_replica(&listener);
    link.send(format!("+FULLRESYNC {REPLICATION_ID} 100\r\n$9\r\nREDIS0060"));
    wait_until("the format is refused", || replica.read_log().contains("version 60, is newer"));
    let (mut link, _) = ReplicationLink::accept_replica(&listener);
    assert_reply_prefix(&mut client, "GET old", "1");
    link.send(format!("+FULLRESYNC {REPLICATION_ID} 100\r\n${}\r\n", snapshot.len()));
    let whole = encode_stream(&["SELECT 2", "MULTI", "INCR n", "EXEC"]);
    link.send([snapshot, whole.clone(), encode_stream(&["MULTI", "SELECT 3", "INCR n"])].concat());
    wait_for_reply(&mut client, "EXISTS old new new", "2");
    wait_for_info(&mut client, "slave_repl_offset", &(100 + whole.len()).to_string());
    drop(link);

    let (mut link, psync) = ReplicationLink::accept_replica(&listener);
    assert_eq!(psync, format!("PSYNC {REPLICATION_ID} {}", 101 + whole.len()));
    link.send([b"+CONTINUE\r\n".to_vec(), encode_stream(&["INCR n"])].concat());
    client.run("SELECT 2");
    wait_for_reply(&mut client, "GET n", "2");
}

#[test]
fn disconnected_replica_is_removed_at_any_log_level() {
    let server = Server::start_kuai(&["--loglevel", "nothing"]);
    let mut client = server.connect();
    let mut replica = server.connect();
    replica.send("SYNC");
    wait_for_info(&mut client, "connected_slaves", "1");
    drop(replica);
    wait_for_info(&mut client, "connected_slaves", "0");
}

#[test]
fn replica_with_an_old_and_a_new_link_is_counted_once() {
    let server = start(&["--repl-ping-replica-period", "3600"]);
    let mut client = server.connect();
    let connect_replica = || {
        let mut link = ReplicationLink::connect(&server);
        link.send("REPLCONF listening-port 7000 capa eof\r\nPSYNC ? -1\r\n");
        link
    };
    let acknowledge = |link: &mut ReplicationLink, name: &str, offset: &str| {
        wait_until(&format!("{name} is online at offset {offset}"), || {
            link.send(format!("REPLCONF ACK {offset} FACK {offset}\r\n"));
            let info = server.connect().run("INFO replication").to_text();
            let expected = format!("state=online,offset={offset},");
            info.lines().any(|line| line.starts_with(name) && line.contains(&expected))
        });
    };
    let mut old_link = connect_replica();
    acknowledge(&mut old_link, "slave0", "0");
    client.run("SET a 1");
    let write_offset = client.get_info_field("master_repl_offset");
    acknowledge(&mut old_link, "slave0", &write_offset);

    let mut new_link = connect_replica();
    wait_for_info(&mut client, "connected_slaves", "2");
    wait_until("a PING is sent", || client.get_info_field("master_repl_offset") != write_offset);
    assert_reply_prefix(&mut client, "WAIT 1 0", "1");
    acknowledge(&mut new_link, "slave1", &write_offset);
    // An acknowledgement that was delayed does not show that the old link is alive.
    acknowledge(&mut old_link, "slave0", &write_offset);
    assert_reply_prefix(&mut client, "WAIT 2 10", "1");
    assert_eq!(client.run("WAITAOF 0 2 10").items[1].to_text(), "1");
    client.run("CONFIG SET min-replicas-to-write 2 min-replicas-max-lag 3600");
    wait_for_info(&mut client, "min_slaves_good_slaves", "1");

    // Both links are alive, so they belong to two replicas behind one address.
    acknowledge(&mut old_link, "slave0", &client.get_info_field("master_repl_offset"));
    assert_reply_prefix(&mut client, "WAIT 2 0", "2");
    wait_for_info(&mut client, "min_slaves_good_slaves", "2");
}
