//! The cluster bus and `nodes.conf`, through real sockets and files. The simulator covers faults.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use kuai::cluster::message::{Body, Header, Heartbeat, HeartbeatKind, Message};
use kuai::cluster::{NodeId, decode_message, encode_message};
use tempfile::TempDir;

use crate::common::cluster_nodes::{ClusterNode, Program, form_cluster, wait_for_agreement};
use crate::common::{Client, Server, allocate_port, encode_request, get_kuai_program, wait_until};

fn start_cluster<const N: usize>(primary_count: usize, flags: &str) -> [ClusterNode; N] {
    let nodes = [(); N].map(|()| ClusterNode::start(Program::Kuai, flags));
    form_cluster(&nodes, primary_count);
    nodes
}

fn connect_to_bus(node: &ClusterNode) -> TcpStream {
    Client::connect(node.bus_port).unwrap().socket().try_clone().unwrap()
}

/// Returns a PING from a node that no cluster knows.
fn encode_ping() -> Vec<u8> {
    let header = Header {
        sender: NodeId::parse(&[b'a'; 40]).unwrap(),
        address: Default::default(),
        node_flags: Default::default(),
        flags: Default::default(),
        current_epoch: 0,
        config_epoch: 0,
        slots: Default::default(),
        primary: None,
        replication_offset: 0,
        is_cluster_up: false,
    };
    let ping = Heartbeat { kind: HeartbeatKind::Ping, gossip: Vec::new(), extensions: Vec::new() };
    encode_message(&Message { header, body: Body::Heartbeat(ping) })
}

/// Returns the ID of the node that answers a PING.
pub fn ping_bus(link: &mut (impl Read + Write)) -> std::io::Result<String> {
    link.write_all(&encode_ping())?;
    let mut bytes = vec![0; 8];
    link.read_exact(&mut bytes)?;
    bytes.resize(u32::from_be_bytes(bytes[4..].try_into().unwrap()) as usize, 0);
    link.read_exact(&mut bytes[8..])?;
    Ok(decode_message(&bytes).unwrap().header.sender.to_string())
}

#[test]
fn replica_replaces_a_killed_primary_which_restarts_as_its_replica() {
    let mut nodes: [_; 4] = start_cluster(3, "--appendonly yes");
    let mut client = nodes[0].server.connect();
    assert_eq!(client.run("SET b 1").to_text(), "OK");
    assert_eq!(client.run("WAIT 1 0").to_integer(), Some(1));
    nodes[0].server.kill();
    wait_until("the replica serves the key", || nodes[3].run("GET b") == "1");
    nodes[3].expect_ok("SET b 2");
    nodes[0].server.restart();
    wait_for_agreement(&nodes);
    assert_eq!(nodes[0].run("CLUSTER MYID"), nodes[0].id);
    assert!(!nodes[0].is_primary());
    nodes[0].expect_ok("CLUSTER FAILOVER");
    wait_until("the old primary serves the key", || nodes[0].run("GET b") == "2");
}

#[test]
fn published_message_reaches_each_subscriber_once() {
    let nodes: [_; 3] = start_cluster(2, "");
    let long_payload = "x".repeat(3 << 20);
    for (subscribe, publish, indexes) in
        [("SUBSCRIBE", "PUBLISH", &[0, 1, 2][..]), ("SSUBSCRIBE", "SPUBLISH", &[0, 2])]
    {
        let mut subscribers: Vec<_> =
            indexes.iter().map(|index| nodes[*index].server.connect()).collect();
        for subscriber in &mut subscribers {
            assert!(!subscriber.run(&format!("{subscribe} b")).is_error());
        }
        let payloads = ["first", &long_payload, "last"];
        for payload in payloads {
            assert_eq!(nodes[0].run(&format!("{publish} b {payload}")), "1");
        }
        for subscriber in &mut subscribers {
            for payload in payloads {
                assert!(subscriber.read().unwrap().items[2].to_text() == payload);
            }
        }
    }
    assert!(!nodes[1].run("CLUSTER INFO").contains("publishshard"));
}

#[test]
fn malformed_or_oversized_message_closes_only_its_link() {
    let node = ClusterNode::start(Program::Kuai, "");
    let mut healthy_link = connect_to_bus(&node);
    let patch = |offset: usize, bytes: &[u8]| {
        let mut message = encode_ping();
        message[offset..offset + bytes.len()].copy_from_slice(bytes);
        message
    };
    for message in [
        b"PING\r\n".to_vec(),
        patch(4, &[0xff; 4]),
        patch(4, &[0; 4]),
        patch(14, &[0xff; 2]),
        patch(40, b"\n"),
        patch(2168, b"a b"),
    ] {
        let mut link = Client::connect(node.bus_port).unwrap();
        link.write(&message).unwrap();
        assert_eq!(link.read_to_end().unwrap(), b"");
        assert_eq!(ping_bus(&mut healthy_link).unwrap(), node.id);
    }
    assert!(node.run("CLUSTER INFO").contains("cluster_known_nodes:1\r"));
}

#[test]
fn bus_answers_during_a_busy_script() {
    let node = ClusterNode::start(Program::Kuai, "--busy-reply-threshold 10");
    let mut owner = node.server.connect();
    owner.write(&encode_request(&["EVAL", "while true do end", "0"])).unwrap();
    wait_until("the server is busy", || node.run("PING").starts_with("BUSY"));
    assert_eq!(ping_bus(&mut connect_to_bus(&node)).unwrap(), node.id);
    node.expect_ok("SCRIPT KILL");
}

#[test]
fn bus_answers_during_a_load() {
    let node = ClusterNode::start(Program::Kuai, "--enable-debug-command yes --rdbcompression no");
    node.expect_ok("DEBUG POPULATE 2000 key 10000");
    node.expect_ok("CONFIG SET key-load-delay 10000");
    let mut owner = node.server.connect();
    owner.send("DEBUG RELOAD");
    let is_loading = || node.run("DBSIZE").starts_with("LOADING");
    wait_until("the server is loading", is_loading);
    assert_eq!(ping_bus(&mut connect_to_bus(&node)).unwrap(), node.id);
    assert!(is_loading());
}

#[test]
fn bus_links_count_against_maxclients() {
    let nodes: [_; 2] = start_cluster(2, "");
    let mut client = nodes[0].server.connect();
    assert_eq!(client.run("CONFIG SET maxclients 3").to_text(), "OK");
    wait_until("only one client is left", || client.get_info_number("connected_clients") == 1);
    let refusal = nodes[0].server.connect().read().unwrap().to_text();
    assert_eq!(refusal, "ERR max number of clients + cluster connections reached");
}

#[test]
fn bus_listens_only_where_bind_says_and_only_in_cluster_mode() {
    let node = ClusterNode::start(Program::Kuai, "");
    let (port, bus_port) = (node.server.port, node.bus_port);
    node.server.wait_for_log(&format!("on 127.0.0.1:{port}, 127.0.0.1:{bus_port} (cluster bus)\n"));
    let server = Server::start_kuai(&[]);
    server.wait_for_log(&format!("listening on 127.0.0.1:{}\n", server.port));
    assert!(!server.directory().join("nodes.conf").exists());
}

#[test]
fn link_to_a_stopped_node_is_closed_at_the_buffer_limit() {
    let nodes: [_; 2] =
        start_cluster(1, "--cluster-link-sendbuf-limit 1mb --cluster-node-timeout 60000");
    nodes[1].server.send_signal("STOP");
    nodes[0].run(&format!("PUBLISH news {}", "x".repeat(32 << 20)));
    wait_until("the link is closed", || nodes[0].run("CLUSTER INFO").contains("limit_exceeded:1"));
    assert!(nodes[0].server.connect().get_info_number("mem_cluster_links") < 1 << 20);
}

#[test]
fn node_that_announces_a_host_name_is_reached_by_it() {
    let nodes: [_; 2] = start_cluster(1, "--cluster-announce-ip localhost");
    let expected = format!("MOVED 3300 localhost:{}", nodes[0].server.port);
    wait_until("the redirect has the name", || nodes[1].run("GET b") == expected);
    wait_for_agreement(&nodes);
}

#[test]
fn replica_keeps_its_role_out_of_the_configuration_file_and_is_emptied_by_reset() {
    let directory = TempDir::new().unwrap();
    let bus_port = allocate_port();
    let text = format!("cluster-enabled yes\ncluster-port {bus_port}\nappendonly yes\n");
    fs::write(directory.path().join("kuai.conf"), text).unwrap();
    let server = Server::spawn(&get_kuai_program(), directory, &["kuai.conf"]).wait_until_ready();
    let id = server.connect().run("CLUSTER MYID").to_text();
    let mut nodes = [ClusterNode::start(Program::Kuai, ""), ClusterNode { server, bus_port, id }];
    form_cluster(&nodes, 1);
    nodes[0].expect_ok("SET b 1");
    wait_until("the replica has the key", || nodes[1].run("DBSIZE") == "1");
    nodes[1].expect_ok("CONFIG REWRITE");
    nodes[1].server.restart();
    wait_for_agreement(&nodes);
    assert!(!nodes[1].is_primary());
    nodes[1].expect_ok("CLUSTER RESET");
    nodes[1].server.restart();
    assert!(nodes[1].is_primary());
    assert_eq!(nodes[1].run("DBSIZE"), "0");
}

#[test]
fn restarted_primary_claims_an_unassigned_slot_that_has_keys() {
    let [mut node] = start_cluster(1, "--appendonly yes");
    node.expect_ok("SET b 1");
    node.expect_ok("CLUSTER DELSLOTS 3300 3301");
    node.server.restart();
    assert!(node.run("CLUSTER NODES").ends_with(" 0-3300 3302-16383\n"));
}

#[test]
fn failover_does_not_restore_the_keys_of_a_lost_slot() {
    let nodes: [_; 3] = start_cluster(2, "--appendonly yes");
    let [primary, peer, replica] = &nodes;
    let mut client = primary.server.connect();
    client.run("SET f kept");
    let pairs = String::from_iter((0..2000).map(|index| format!(" {{b}}{index} old")));
    assert_eq!(client.run(&format!("MSET{pairs}")).to_text(), "OK");
    // The pause outlasts the failover, so no deletion may depend on the primary's writes.
    primary.expect_ok("CLIENT PAUSE 60000 WRITE");
    peer.expect_ok(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", primary.id));
    peer.expect_ok(&format!("CLUSTER SETSLOT 3300 NODE {}", peer.id));
    wait_until("the slot is lost", || primary.run("GET b").starts_with("MOVED"));
    replica.expect_ok("CLUSTER FAILOVER");
    wait_until("the replica is promoted", || replica.is_primary());
    assert_eq!([replica.run("DBSIZE"), primary.run("DBSIZE")], ["1", "1"]);
}

#[test]
fn atomic_slot_migration_is_refused_with_the_alternative() {
    let node = ClusterNode::start(Program::Kuai, "");
    for request in ["CLUSTER MIGRATION IMPORT 0 1", "CLUSTER SYNCSLOTS SYNC"] {
        assert!(node.run(request).contains("Use redis-cli --cluster reshard"), "{request}");
    }
}

#[test]
fn start_up_fails_with_the_cause() {
    let running = ClusterNode::start(Program::Kuai, "");
    let in_use = format!("--dir {}", running.server.directory().display());
    for (flags, cause) in [
        (in_use.as_str(), "nodes.conf is in use by another node"),
        ("--cluster-config-file corrupt.conf", "corrupt.conf: line 1: it has 2 fields"),
        (&format!("--replicaof 127.0.0.1 {}", running.server.port), "not allowed in cluster mode"),
        ("--cluster-port 0 --port 60000", "port must be between 1 and 55535"),
    ] {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("corrupt.conf"), "two words\n").unwrap();
        let flags = format!("--cluster-enabled yes --cluster-port {} {flags}", allocate_port());
        let flags: Vec<_> = flags.split(' ').collect();
        let mut server = Server::spawn(&get_kuai_program(), directory, &flags);
        assert!(!server.wait_for_exit().success());
        assert!(server.read_log().contains(cause), "{}", server.read_log());
    }
}
