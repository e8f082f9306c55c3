//! `kuai cluster`, and MIGRATE between the nodes that it starts.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::common::{Client, Server, get_kuai_program};

/// A cluster's directory. Its nodes are stopped on drop.
struct LocalCluster {
    directory: TempDir,
    first_port: u16,
}

impl LocalCluster {
    /// Chooses four ports that, like their bus ports, are free and below the ephemeral range.
    fn new() -> Self {
        let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        let first_port = std::iter::repeat_with(|| fastrand::u16(12_000..22_000))
            .find(|&first| (first..first + 4).all(|port| is_free(port) && is_free(port + 10_000)));
        let directory = TempDir::with_prefix("kuai's cluster").unwrap();
        Self { directory, first_port: first_port.unwrap() }
    }

    fn run(&self, arguments: &str) -> Output {
        let mut command = Command::new(get_kuai_program());
        command.arg("cluster").args(arguments.split(' ')).arg("--dir").arg(self.directory.path());
        command.output().unwrap()
    }

    #[track_caller]
    fn expect_success(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn expect_error(&self, arguments: &str, expected: &str) {
        let output = self.run(arguments);
        assert!(!output.status.success(), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected), "{output:?}");
    }

    fn connect(&self, index: u16) -> Client {
        Client::connect(self.first_port + index).unwrap()
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        self.run("stop");
    }
}

#[test]
fn a_cluster_keeps_its_data_and_roles_across_restarts() {
    let cluster = LocalCluster::new();
    let port = cluster.first_port;
    let config = "bind 127.0.0.1\nrequirepass secret\nmasterauth secret\n";
    fs::write(cluster.directory.path().join("kuai.conf"), config).unwrap();
    let output = cluster.expect_success(&format!("start --port {port} --primaries 2 --replicas 1"));
    assert!(output.contains(&format!("redis-cli -c -h 127.0.0.1 -p {port}")), "{output}");
    let mut client = cluster.connect(0);
    client.run("AUTH secret");
    assert_eq!(client.run("SET b kept").to_text(), "OK");
    assert_eq!(client.run("GET a").to_text(), format!("MOVED 15495 127.0.0.1:{}", port + 1));

    cluster.expect_error("start --primaries 3", "--primaries 2 --replicas 1");
    cluster.expect_success("stop");
    cluster.expect_error("status", "4 of 4 nodes are stopped");
    cluster.expect_success("start");
    let status = cluster.expect_success("status");
    assert_eq!([status.matches("primary").count(), status.matches("replica").count()], [2, 2]);
    let mut client = cluster.connect(0);
    client.run("AUTH secret");
    assert_eq!(client.run("GET b").to_text(), "kept");
}

#[test]
fn a_write_that_meets_the_migration_of_its_key_is_kept() {
    let cluster = LocalCluster::new();
    cluster.expect_success(&format!("start --port {} --primaries 2", cluster.first_port));
    let [mut source, mut writer, mut target] = [0, 0, 1].map(|index| cluster.connect(index));
    let [source_id, target_id] =
        [&mut source, &mut target].map(|node| node.run("CLUSTER MYID").to_text());
    source.run("RPUSH b first");
    target.run(&format!("CLUSTER SETSLOT 3300 IMPORTING {source_id}"));
    source.run(&format!("CLUSTER SETSLOT 3300 MIGRATING {target_id}"));

    target.run("CLIENT PAUSE 30000 WRITE");
    let target_port = cluster.first_port + 1;
    source.send(&format!("MIGRATE 127.0.0.1 {target_port} b 0 30000"));
    crate::common::wait_until("RESTORE-ASKING is postponed", || {
        target.run("CLIENT LIST").to_text().contains("cmd=restore-asking")
    });
    assert_eq!(writer.run("SET f other").to_text(), "OK");
    writer.send("RPUSH b second");
    target.run("CLIENT UNPAUSE");
    assert_eq!(source.read().unwrap().to_text(), "OK");
    assert_eq!(writer.read().unwrap().to_text(), format!("ASK 3300 127.0.0.1:{target_port}"));
    target.run("ASKING");
    assert_eq!(target.run("RPUSH b second").to_text(), "2");
    assert_eq!(source.run("CLUSTER COUNTKEYSINSLOT 3300").to_text(), "0");
}

#[test]
fn start_skips_a_removed_node_and_prints_a_valid_stop_command() {
    let cluster = LocalCluster::new();
    let port = cluster.first_port;
    cluster.expect_success(&format!("start --port {port} --primaries 1 --replicas 1"));
    let [mut primary, mut replica] = [0, 1].map(|index| cluster.connect(index));
    let replica_id = replica.run("CLUSTER MYID").to_text();
    assert_eq!(primary.run(&format!("CLUSTER FORGET {replica_id}")).to_text(), "OK");
    assert_eq!(replica.run("CLUSTER RESET SOFT").to_text(), "OK");
    cluster.expect_success("stop");
    let output = cluster.expect_success("start");
    assert!(output.contains(&format!("{}  not in the cluster", port + 1)), "{output}");

    let (_, arguments) = output.split_once("To stop it: kuai").unwrap();
    let script = format!("\"$0\"{arguments}");
    let stop = Command::new("sh").args(["-c", &script]).arg(get_kuai_program()).output().unwrap();
    assert!(stop.status.success(), "{stop:?}");
    cluster.expect_error("status", "2 of 2 nodes are stopped");
}

#[test]
fn status_prints_the_error_of_a_node_on_its_row() {
    let cluster = LocalCluster::new();
    cluster.expect_success(&format!("start --port {} --primaries 2", cluster.first_port));
    let mut client = cluster.connect(0);
    client.run("CONFIG SET requirepass secret");
    let output = cluster.run("status");
    let text = String::from_utf8_lossy(&output.stdout);
    let rows = Vec::from_iter(text.lines());
    assert!(rows[0].contains("NOAUTH") && rows[1].contains("primary"), "{text}");
    cluster.expect_error("status", "1 of 2 nodes gave no status");
}

#[test]
fn bad_options_and_busy_ports_create_no_cluster() {
    let cluster = LocalCluster::new();
    cluster.expect_error("start --primaries 0", "from 1 to 1000 nodes");
    cluster.expect_error("start --replicas two", "--replicas takes a number");
    cluster.expect_error("start --port 60000", "--port must be from 1 to");
    cluster.expect_error("start --maxmemory 1gb", "unknown option --maxmemory");
    cluster.expect_error("restart", "unknown action restart");
    let port = cluster.first_port;
    let _listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port + 1)).unwrap();
    cluster.expect_error(&format!("start --port {port}"), &format!("cannot use port {}", port + 1));
    cluster.expect_error("status", "no cluster in");
}

#[test]
fn stop_does_not_signal_the_process_in_a_stale_pid_file() {
    let (cluster, other_server) = (LocalCluster::new(), Server::start_kuai(&[]));
    let (directory, port) = (cluster.directory.path(), cluster.first_port);
    fs::write(directory.join("layout"), format!("--port {port} --primaries 1")).unwrap();
    fs::write(directory.join("kuai.conf"), "").unwrap();
    fs::create_dir(directory.join(port.to_string())).unwrap();
    fs::write(directory.join(format!("{port}/kuai.pid")), other_server.pid().to_string()).unwrap();
    cluster.expect_success("stop");
    assert_eq!(other_server.connect().run("PING").to_text(), "PONG");
}

#[test]
fn a_configuration_file_may_be_named_cluster() {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("cluster"), "maxmemory 123456789\n").unwrap();
    let server = Server::spawn(&get_kuai_program(), directory, &["cluster"]).wait_until_ready();
    assert_eq!(server.connect().get_info_number("maxmemory"), 123_456_789);
}
