//! kuai and Redis 8.8 in one cluster, administered by `redis-cli --cluster` under a writing client.

mod replies;
mod writer;

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Stdio};

use crate::common::cluster_nodes::Program::{Kuai, Redis};
use crate::common::cluster_nodes::{ClusterNode, form_cluster, wait_for_agreement};
use crate::common::{REDIS, Server, allocate_port, copy_directory, get_peer_directory, wait_until};
use writer::{ClusterClient, Writer};

fn get_address(node: &ClusterNode) -> String {
    format!("127.0.0.1:{}", node.server.port)
}

/// Runs `redis-cli --cluster`, and returns whether it succeeded, and its output.
fn try_cluster_tool(arguments: &str) -> (bool, String) {
    let mut command = Command::new(get_peer_directory(REDIS).join("redis-cli"));
    command.arg("--cluster").args(arguments.split(' ')).arg("--cluster-yes");
    let output = command.env_remove("REDISCLI_AUTH").stdin(Stdio::null()).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.success(), text)
}

#[track_caller]
fn run_cluster_tool(arguments: &str) {
    let (is_success, text) = try_cluster_tool(arguments);
    assert!(is_success, "{arguments}:\n{text}");
}

fn count_keys(node: &ClusterNode) -> usize {
    node.run("DBSIZE").parse().unwrap()
}

#[track_caller]
fn assert_data(nodes: &[ClusterNode], expected: &BTreeMap<String, i64>) {
    let mut client = ClusterClient::new(nodes[0].server.port);
    for (key, count) in expected {
        assert_eq!(client.run(&format!("GET {key}")).to_text(), count.to_string(), "{key}");
    }
    let primaries = nodes.iter().filter(|node| node.is_primary());
    assert_eq!(primaries.map(count_keys).sum::<usize>(), expected.len());
}

#[test]
fn redis_cli_administers_a_mixed_cluster_and_no_write_is_lost() {
    // Under load, no node may be suspected.
    let start_node = |program| ClusterNode::start(program, "--cluster-node-timeout 15000");
    let mut nodes = Vec::from([Kuai, Redis, Kuai].map(start_node));
    let entry = get_address(&nodes[0]);
    let addresses: Vec<_> = nodes.iter().map(get_address).collect();
    run_cluster_tool(&format!("create {}", addresses.join(" ")));
    wait_for_agreement(&nodes);
    let writer = Writer::start(nodes[0].server.port);
    writer.wait_for_writes(300);

    for (source, target) in [(0, 1), (1, 2)] {
        let target_key_count = count_keys(&nodes[target]);
        let (from, to) = (&nodes[source].id, &nodes[target].id);
        run_cluster_tool(&format!(
            "reshard {entry} --cluster-from {from} --cluster-to {to} --cluster-slots 10"
        ));
        assert!(count_keys(&nodes[target]) > target_key_count);
        wait_for_agreement(&nodes);
    }

    // A move that was abandoned half way, from kuai to Redis.
    let slot = (10..40)
        .find(|slot| nodes[0].run(&format!("CLUSTER COUNTKEYSINSLOT {slot}")) != "0")
        .unwrap();
    nodes[1].expect_ok(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", nodes[0].id));
    nodes[0].expect_ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", nodes[1].id));
    assert!(!try_cluster_tool(&format!("check {entry}")).0);
    run_cluster_tool(&format!("fix {entry}"));
    wait_for_agreement(&nodes);

    for program in [Kuai, Redis] {
        nodes.push(start_node(program));
        run_cluster_tool(&format!("add-node {} {entry}", get_address(&nodes[3])));
        wait_for_agreement(&nodes);
        for weight in [0.003, 0.0] {
            run_cluster_tool(&format!(
                "rebalance {entry} --cluster-use-empty-masters --cluster-weight {}={weight}",
                nodes[3].id
            ));
            wait_for_agreement(&nodes);
            assert_eq!(nodes[3].is_primary(), weight > 0.0);
        }
        run_cluster_tool(&format!("del-node {entry} {}", nodes[3].id));
        // The writer may still hold a connection to it, but is never redirected there again.
        nodes.pop();
        wait_for_agreement(&nodes);
    }

    writer.wait_for_writes(300);
    let expected = writer.stop();
    for node in &nodes {
        run_cluster_tool(&format!("check {}", get_address(node)));
    }
    assert_data(&nodes, &expected);
}

#[test]
fn each_program_replaces_the_other_by_manual_and_by_automatic_failover() {
    let mut nodes = [Kuai, Redis, Kuai, Redis].map(|program| ClusterNode::start(program, ""));
    form_cluster(&nodes, 3);
    let writer = Writer::start(nodes[1].server.port);
    for replica in [3, 0] {
        writer.wait_for_writes(300);
        // A Redis primary votes for a shard only once in two node timeouts.
        wait_until("the replica is promoted", || {
            nodes[replica].run("CLUSTER FAILOVER");
            std::thread::sleep(std::time::Duration::from_millis(300));
            nodes[replica].is_primary()
        });
        wait_for_agreement(&nodes);
    }
    writer.wait_for_writes(300);
    let expected = writer.stop();

    for (primary, replica) in [(0, 3), (3, 0)] {
        wait_until("the replica has every write", || {
            let get_offset =
                |index: usize| nodes[index].server.connect().get_info_field("master_repl_offset");
            get_offset(primary) == get_offset(replica)
        });
        nodes[primary].server.kill();
        wait_until("the replica is promoted", || nodes[replica].is_primary());
        nodes[primary].server.restart();
        wait_for_agreement(&nodes);
        assert_data(&nodes, &expected);
    }
}

#[test]
fn names_messages_and_forgotten_nodes_cross_the_bus_in_both_directions() {
    let nodes = [Kuai, Redis, Kuai, Redis].map(|program| ClusterNode::start(program, ""));
    form_cluster(&nodes, 1);
    for (sender, receiver, forgotten) in [(0, 1, 3), (1, 0, 2)] {
        let (sender, receiver) = (&nodes[sender], &nodes[receiver]);
        let hostname = format!("host-{}.example", sender.server.port);
        sender.expect_ok(&format!("CONFIG SET cluster-announce-hostname {hostname}"));
        wait_until("the host name arrives", || receiver.run("CLUSTER NODES").contains(&hostname));
        assert_eq!(sender.run("CLUSTER MYSHARDID"), receiver.run("CLUSTER MYSHARDID"));
        let mut subscriber = receiver.server.connect();
        subscriber.run("SUBSCRIBE news");
        sender.run("PUBLISH news hello");
        assert_eq!(subscriber.read().unwrap().items[2].to_text(), "hello");
        let id = &nodes[forgotten].id;
        sender.expect_ok(&format!("CLUSTER FORGET {id}"));
        wait_until("the node is forgotten", || !receiver.run("CLUSTER NODES").contains(id));
    }
    let mut subscriber = nodes[1].server.connect();
    subscriber.run("SSUBSCRIBE b");
    nodes[0].run("SPUBLISH b hello");
    assert_eq!(subscriber.read().unwrap().items[2].to_text(), "hello");
}

#[test]
fn each_program_starts_from_the_others_nodes_file() {
    for (writer, reader) in [(Kuai, Redis), (Redis, Kuai)] {
        let flags = "--cluster-announce-hostname a.example --cluster-announce-human-nodename a";
        let nodes = [(); 3].map(|()| ClusterNode::start(writer, flags));
        form_cluster(&nodes, 2);
        nodes[0].expect_ok(&format!("CLUSTER SETSLOT 5 MIGRATING {}", nodes[1].id));
        nodes[0].expect_ok(&format!("CLUSTER SETSLOT 9000 IMPORTING {}", nodes[1].id));
        nodes[0].expect_ok("CLUSTER SAVECONFIG");
        let path = nodes[0].server.directory().join("nodes.conf");
        for node in &nodes {
            node.server.send_signal("STOP");
        }
        // The ports of the node itself and the times differ.
        let read_fields = |path| {
            let text = fs::read_to_string(path).unwrap();
            let select_fields = |line: &str| {
                let mut words: Vec<_> = line.split(' ').collect();
                if words[0] != "vars" {
                    words[1] = words[1].split_once(',').unwrap().1;
                    words.remove(7);
                    words.drain(4..6);
                }
                words.join(" ")
            };
            let mut lines: Vec<_> = text.lines().map(select_fields).collect();
            lines.sort();
            lines
        };
        let expected = read_fields(&path);
        let flags = format!("{flags} --cluster-node-timeout 60000 --cluster-config-file");
        let copy = nodes[0].server.directory().join("copy.conf");
        fs::copy(&path, &copy).unwrap();
        let successor = ClusterNode::start(reader, &format!("{flags} {}", copy.display()));
        successor.expect_ok("CLUSTER SAVECONFIG");
        assert_eq!(read_fields(&copy), expected, "{reader:?} reading {writer:?}");
    }
}

#[test]
fn redis_applies_the_deletion_of_a_lost_slot_from_the_stream_and_from_the_aof() {
    let nodes = [Kuai, Kuai, Redis].map(|program| ClusterNode::start(program, "--appendonly yes"));
    form_cluster(&nodes, 2);
    let [primary, peer, replica] = &nodes;
    primary.expect_ok("MSET b old {b}2 old");
    primary.expect_ok("SET f kept");
    wait_until("the replica has the keys", || count_keys(replica) == 3);
    peer.expect_ok(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", primary.id));
    peer.expect_ok(&format!("CLUSTER SETSLOT 3300 NODE {}", peer.id));
    wait_until("the replica has deleted the keys", || count_keys(replica) == 1);
    assert_eq!(primary.server.connect().get_info_number("sync_full"), 1);

    // A node without `nodes.conf` claims the slots of all the keys that it loads.
    let directory = copy_directory(primary.server.directory());
    fs::remove_file(directory.path().join("nodes.conf")).unwrap();
    let bus_port = allocate_port().to_string();
    let flags = ["--cluster-enabled", "yes", "--cluster-port", &bus_port, "--appendonly", "yes"];
    let program = get_peer_directory(REDIS).join("redis-server");
    let loaded = Server::spawn(&program, directory, &flags).wait_until_ready();
    assert_eq!(loaded.connect().run("DBSIZE").to_text(), "1");
}
