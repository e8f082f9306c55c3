//! Start-up, start-up errors, and shutdown.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::common::{Server, get_kuai_program};

fn spawn_with_config(contents: &str, flags: &[&str]) -> Server {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("redis.conf"), contents).unwrap();
    Server::spawn(&get_kuai_program(), directory, &[&["redis.conf"], flags].concat())
}

#[track_caller]
fn assert_start_fails(mut server: Server, phrases: &[&str]) {
    let status = server.wait_for_exit();
    let log = server.read_log();
    assert_eq!(status.code(), Some(1), "{log}");
    assert!(
        phrases.iter().all(|phrase| log.contains(phrase)),
        "{phrases:?} are not all in:\n{log}"
    );
}

/// What the program prints when `flag` is its only argument.
fn get_output_for_flag(flag: &str) -> String {
    let output = Command::new(get_kuai_program()).arg(flag).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn signals_end_the_server_cleanly() {
    for signal in ["TERM", "INT"] {
        let mut server = Server::start_kuai(&[]);
        let mut client = server.connect();
        client.run("PING");
        server.send_signal(signal);
        assert!(server.wait_for_exit().success(), "{}", server.read_log());
        assert_eq!(client.read_to_end().unwrap(), b"");
    }
}

#[test]
fn sighup_is_ignored() {
    let server = Server::start_kuai(&[]);
    server.send_signal("HUP");
    assert_eq!(server.connect().run("PING").to_text(), "PONG");
}

#[test]
fn shutdown_ends_the_server_without_a_reply() {
    let mut server = Server::start_kuai(&[]);
    let mut client = server.connect();
    client.send("SHUTDOWN");
    assert_eq!(client.read_to_end().unwrap(), b"");
    assert!(server.wait_for_exit().success(), "{}", server.read_log());
}

#[test]
fn restart_gets_the_same_port_at_once() {
    let mut server = Server::start_kuai(&[]);
    let _lingering = server.connect();
    server.restart();
    assert_eq!(server.connect().run("PING").to_text(), "PONG");
}

#[test]
fn port_in_use_is_rejected_by_number() {
    let first = Server::start_kuai(&[]);
    let port = first.port.to_string();
    let second = Server::spawn(&get_kuai_program(), TempDir::new().unwrap(), &["--port", &port]);
    assert_start_fails(second, &[&port, "in use"]);
    assert_eq!(first.connect().run("PING").to_text(), "PONG");
}

#[test]
fn flags_override_the_configuration_file() {
    let server =
        spawn_with_config("maxmemory 1GB\ndatabases 4\n", &["--databases", "8"]).wait_until_ready();
    let setting = |name| server.connect().run(&format!("CONFIG GET {name}")).items[1].to_text();
    assert_eq!(["maxmemory", "databases"].map(setting), ["1073741824", "8"]);
}

#[test]
fn bad_configuration_line_is_reported_with_location_and_cause() {
    let server =
        spawn_with_config(&format!("{}maxmemory plenty\n", "# a comment\n".repeat(136)), &[]);
    assert_start_fails(server, &["redis.conf", "137", "memory value"]);
}

#[test]
fn help_shows_how_to_start_the_server() {
    let help = get_output_for_flag("--help");
    assert!(help.contains("kuai") && help.contains("--port"), "{help}");
}

#[test]
fn version_shows_the_redis_version_and_then_the_release() {
    let version = get_output_for_flag("--version");
    assert_eq!(version, format!("Redis server v=8.8.0 (kuai {})\n", env!("CARGO_PKG_VERSION")));
}
