//! The event loop makes no file call, so a frozen volume stops only the clients that need it.

use std::fs;
use std::io::ErrorKind;
use std::net::Shutdown;
use std::os::unix::fs::symlink;

use super::spawn_with_library;
use crate::common::file_workload::{FILE_FLAGS, create_server_directory, run_file_workload};
use crate::common::{Client, Server, wait_until};

const NO_AOF: &[&str] = &["--appendonly", "no"];

/// Starts a server with save points, and with `file_calls.c` preloaded.
fn start(flags: &[&str]) -> Server {
    let defaults = FILE_FLAGS.split(' ').chain(["--save", "3600 1"]);
    let flags: Vec<_> = defaults.chain(flags.iter().copied()).collect();
    spawn_with_library("file_calls.c", create_server_directory(), &[], &flags).wait_until_ready()
}

/// Makes calls on `path`, which is relative to the server's working directory, wait.
fn freeze(server: &Server, path: &str) {
    let directory = server.directory().canonicalize().unwrap();
    symlink(directory.join(path), directory.join("frozen")).unwrap();
}

fn wait_for_frozen_call(server: &Server) {
    wait_until("a file call waits", || server.directory().join("waiting").exists());
}

fn thaw(server: &Server) {
    fs::remove_file(server.directory().join("frozen")).unwrap();
}

fn read_file(server: &Server, path: &str) -> String {
    String::from_utf8_lossy(&fs::read(server.directory().join(path)).unwrap()).into_owned()
}

#[track_caller]
fn assert_reply(client: &mut Client, command: &str, expected: &str) {
    assert_eq!(client.run(command).to_text(), expected, "{command}");
}

/// Sends `command` on a new connection, and waits until it has blocked.
fn send_blocking(server: &Server, command: &str) -> Client {
    let (mut client, mut observer) = (server.connect(), server.connect());
    let blocked_count = observer.get_info_number("blocked_clients");
    client.send(command);
    wait_until(command, || observer.get_info_number("blocked_clients") > blocked_count);
    client
}

#[test]
fn event_loop_makes_no_file_call() {
    let servers = [start(&[]), start(&[])];
    for server in &servers {
        fs::write(server.directory().join("trace"), "").unwrap();
    }
    run_file_workload(&servers[0], &servers[1]);
    for server in &servers {
        assert_eq!(read_file(server, "trace"), "");
    }
    // DEBUG may block, which shows that the trace works.
    assert_reply(&mut servers[0].connect(), "DEBUG RELOAD", "OK");
    assert!(read_file(&servers[0], "trace").contains("other.rdb"));
}

#[test]
fn frozen_volume_stops_no_client_as_a_snapshot_starts_without_the_aof() {
    let mut server = start(NO_AOF);
    let (mut writer, mut reader) = (server.connect(), server.connect());
    assert_reply(&mut writer, "MSET read 1 written 1", "OK");
    freeze(&server, "data");
    assert_reply(&mut writer, "BGSAVE", "Background saving started");
    wait_for_frozen_call(&server);
    assert_reply(&mut writer, "SET written 2", "OK");
    assert_reply(&mut reader, "GET read", "1");
    assert_eq!(reader.get_info_field("rdb_bgsave_in_progress"), "1");
    thaw(&server);
    wait_until("the snapshot ends", || reader.get_info_field("rdb_bgsave_in_progress") == "0");
    server.restart();
    assert_reply(&mut server.connect(), "GET written", "1");
}

#[test]
fn frozen_aof_holds_the_writer_and_its_readers_and_no_other() {
    let mut server = start(&[]);
    let (mut writer, mut reader, mut bystander) =
        (server.connect(), server.connect(), server.connect());
    assert_reply(&mut bystander, "SET other 1", "OK");
    freeze(&server, "data");
    writer.send("INCR key");
    writer.socket().shutdown(Shutdown::Write).unwrap();
    wait_for_frozen_call(&server);
    wait_until("the write runs", || bystander.get_info_number("aof_buffer_length") > 0);
    reader.write(b"GET key\r\nQUIT\r\n").unwrap();
    wait_until("the read runs", || bystander.get_info_number("keyspace_hits") > 0);
    assert_reply(&mut bystander, "GET other", "1");
    for client in [&writer, &reader] {
        client.socket().set_nonblocking(true).unwrap();
        assert_eq!(client.socket().peek(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        client.socket().set_nonblocking(false).unwrap();
    }
    thaw(&server);
    assert_eq!(reader.read_to_end().unwrap(), b"$1\r\n1\r\n+OK\r\n");
    assert_eq!(writer.read_to_end().unwrap(), b":1\r\n");
    server.restart();
    assert_reply(&mut server.connect(), "GET key", "1");
}

#[test]
fn migrate_sends_only_values_that_are_in_the_aof() {
    let (server, target) = (start(&[]), Server::start_kuai(&[]));
    let [mut writer, mut migrator, mut bystander] = [(); 3].map(|()| server.connect());
    let mut reader = target.connect();
    let format_migrate =
        |key, timeout_ms| format!("MIGRATE 127.0.0.1 {} {key} 0 {timeout_ms} COPY", target.port);
    assert_reply(&mut writer, "MSET changed 1 other 1", "OK");
    freeze(&server, "data");
    writer.send("SET changed 2");
    wait_until("the write runs", || bystander.get_info_number("aof_buffer_length") > 0);

    let mut transaction = server.connect();
    assert_reply(&mut transaction, "MULTI", "OK");
    assert_reply(&mut transaction, &format_migrate("changed", 20), "QUEUED");
    transaction.send("EXEC");
    wait_until("EXEC runs", || bystander.run("INFO commandstats").to_text().contains("_exec:"));
    migrator.send(&format_migrate("changed", 60_000));
    wait_until("MIGRATE waits", || bystander.get_info_number("total_sliced_commands") > 0);
    assert_reply(&mut bystander, &format_migrate("other", 60_000), "OK");
    assert!(reader.run("GET changed").is_null());

    thaw(&server);
    assert!(transaction.read().unwrap().items[0].to_text().starts_with("IOERR timeout waiting"));
    assert_eq!(migrator.read().unwrap().to_text(), "OK");
    assert_reply(&mut reader, "GET changed", "2");
}

#[test]
fn frozen_data_volume_delays_only_the_commands_that_need_it() {
    let server = start(&[]);
    let mut client = server.connect();
    assert_reply(&mut client, "SET key value", "OK");
    freeze(&server, "data");
    let mut blocked = send_blocking(&server, "CONFIG SET dbfilename other.rdb hz 20");
    wait_for_frozen_call(&server);
    for command in ["CONFIG SET timeout 500 bind localhost", "ACL SAVE", "DEBUG LOG written"] {
        assert_reply(&mut client, command, "OK");
    }
    assert_reply(&mut client, "GET key", "value");
    wait_until("the log is written", || read_file(&server, "kuai.log").contains("written"));
    thaw(&server);
    assert_eq!(blocked.read().unwrap().to_text(), "OK");
    for (option, value) in [("dbfilename", "other.rdb"), ("hz", "20"), ("timeout", "500")] {
        assert_eq!(client.run(&format!("CONFIG GET {option}")).items[1].to_text(), value);
    }
}

#[test]
fn flushall_replies_once_the_snapshot_is_replaced() {
    let mut server = start(NO_AOF);
    let mut client = server.connect();
    assert_reply(&mut client, "SET old 1", "OK");
    assert_reply(&mut client, "SAVE", "OK");
    freeze(&server, "data");
    let mut blocked = send_blocking(&server, "FLUSHALL");
    assert_reply(&mut client, "EXISTS old", "0");
    assert_reply(&mut client, "SET new 1", "OK");
    thaw(&server);
    assert_eq!(blocked.read().unwrap().to_text(), "OK");
    server.restart();
    assert_reply(&mut server.connect(), "EXISTS old", "0");
}

#[test]
fn file_commands_run_in_order_and_outlive_their_clients() {
    let server = start(&[]);
    let mut client = server.connect();
    fs::write(server.directory().join("users.acl"), "user ann on\n").unwrap();
    freeze(&server, "redis.conf");
    let mut first = send_blocking(&server, "CONFIG REWRITE");
    let _killed = send_blocking(&server, "ACL LOAD");
    let killed_id = (server.connect().run("CLIENT LIST").to_text().lines())
        .find(|line| line.contains("cmd=acl|load"))
        .map(|line| line.split([' ', '=']).nth(1).unwrap().to_owned())
        .unwrap();
    let mut half_closed = send_blocking(&server, "ACL SAVE");
    half_closed.send("PING");
    half_closed.socket().shutdown(Shutdown::Write).unwrap();
    assert_reply(&mut client, &format!("CLIENT UNBLOCK {killed_id}"), "0");
    assert_reply(&mut client, &format!("CLIENT KILL ID {killed_id}"), "1");
    assert_eq!(client.run("ACL USERS").items.len(), 1);
    thaw(&server);
    assert_eq!(first.read().unwrap().to_text(), "OK");
    assert_eq!(half_closed.read_to_end().unwrap(), b"+OK\r\n+PONG\r\n");
    let text = read_file(&server, "users.acl");
    assert!(text.contains("user ann on") && text.contains("user default on"), "{text}");
}

#[test]
fn file_commands_in_a_transaction_have_their_true_replies() {
    let server = start(&[]);
    let mut client = server.connect();
    for command in ["MULTI", "CONFIG SET hz 20", "CONFIG REWRITE", "CONFIG SET dir missing"] {
        client.run(command);
    }
    let replies = client.run("EXEC").items;
    assert_eq!(replies[1].to_text(), "OK");
    assert!(replies[2].to_text().contains("No such file or directory"));
    assert!(read_file(&server, "redis.conf").contains("hz 20"));
}

#[test]
fn failed_file_command_is_counted_once() {
    let server = start(&[]);
    let mut client = server.connect();
    assert!(client.run("CONFIG SET dir missing").is_error());
    let statistics = client.get_info_field("cmdstat_config|set");
    assert!(statistics.starts_with("calls=1,") && statistics.contains("failed_calls=1"));
    assert_eq!(client.get_info_field("total_error_replies"), "1");
}

#[test]
fn shutdown_finishes_the_accepted_file_commands() {
    let mut server = start(&[]);
    freeze(&server, "redis.conf");
    let clients = ["CONFIG REWRITE", "ACL SAVE"].map(|command| send_blocking(&server, command));
    server.send_signal("TERM");
    wait_until("it is received", || read_file(&server, "kuai.log").contains("Received SIGTERM"));
    thaw(&server);
    assert!(server.wait_for_exit().success());
    for mut client in clients {
        assert_eq!(client.read_to_end().unwrap(), b"+OK\r\n");
    }
    assert!(read_file(&server, "users.acl").contains("user default on"));
}

#[test]
fn replica_serves_its_old_data_while_its_volume_is_frozen() {
    let (primary, replica) = (start(NO_AOF), start(NO_AOF));
    assert_reply(&mut primary.connect(), "DEBUG POPULATE 20000 key 200", "OK");
    let mut client = replica.connect();
    assert_reply(&mut client, "SET old 1", "OK");
    freeze(&replica, "data");
    // The name is resolved by another thread than the frozen one.
    assert_reply(&mut client, "BGSAVE", "Background saving started");
    wait_for_frozen_call(&replica);
    assert_reply(&mut client, &format!("REPLICAOF localhost {}", primary.port), "OK");
    wait_until("the sync starts", || client.get_info_field("master_sync_in_progress") == "1");
    assert_reply(&mut client, "GET old", "1");
    thaw(&replica);
    wait_until("the link is up", || client.get_info_field("master_link_status") == "up");
    assert_reply(&mut client, "DBSIZE", "20000");
}

#[test]
fn frozen_log_keeps_the_order_of_lines_and_counts_those_it_drops() {
    const LINE_COUNT: usize = 100;
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let server = start(&["--logfile", path.to_str().unwrap(), "--loglevel", "warning"]);
    let mut client = server.connect();
    freeze(&server, path.to_str().unwrap());
    assert_reply(&mut client, "DEBUG LOG first", "OK");
    wait_for_frozen_call(&server);
    let script = "redis.log(redis.LOG_WARNING, 'line ' .. ARGV[1] .. ' ' .. ('x'):rep(100000))";
    for index in 0..LINE_COUNT {
        assert!(!client.call(&["EVAL", script, "0", &index.to_string()]).unwrap().is_error());
    }
    thaw(&server);
    wait_until("the gap is logged", || fs::read_to_string(&path).unwrap().contains("too slow"));
    let log = fs::read_to_string(&path).unwrap();
    let lines: Vec<_> = log.lines().skip_while(|line| !line.contains("first")).skip(1).collect();
    let (notice, kept) = lines.split_last().unwrap();
    for (index, line) in kept.iter().enumerate() {
        assert!(line.contains(&format!("line {index} x")), "{index}");
    }
    assert!(notice.contains(&format!("Dropped {} log lines", LINE_COUNT - kept.len())), "{notice}");
}
