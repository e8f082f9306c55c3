//! Changing the options of a running server.

use std::fs;
use std::net::TcpListener;

use tempfile::TempDir;

use crate::common::{Client, Server, allocate_port, get_kuai_program};

#[test]
fn config_set_port_rebinds_or_changes_nothing() {
    let server = Server::start_kuai(&["--save", ""]);
    let mut client = server.connect();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let rejection =
        client.run(&format!("CONFIG SET timeout 99 port {}", taken.local_addr().unwrap().port()));
    assert!(rejection.to_text().contains("Unable to listen on this port"), "{rejection:?}");
    assert_eq!(server.connect().run("CONFIG GET timeout").items[1].to_text(), "0");

    let port = allocate_port();
    assert_eq!(client.run(&format!("CONFIG SET port {port}")).to_text(), "OK");
    assert_eq!(Client::connect(port).unwrap().get_info_field("tcp_port"), port.to_string());
}

#[test]
fn killed_client_is_disconnected() {
    let server = Server::start_kuai(&["--save", ""]);
    let mut killed_client = server.connect();
    let mut operator = server.connect();
    assert_eq!(killed_client.run("PING").to_text(), "PONG");
    let address = killed_client.socket().local_addr().unwrap();
    assert_eq!(operator.run(&format!("CLIENT KILL {address}")).to_text(), "OK");
    assert_eq!(killed_client.read_to_end().unwrap(), b"");
}

#[test]
fn log_names_ignored_options_that_are_set() {
    let server = Server::start_kuai(&["--io-threads", "4", "--dynamic-hz", "yes", "--hz", "20"]);
    assert!(server.read_log().contains("no effect in kuai: io-threads\n"), "{}", server.read_log());
    server.connect().run("CONFIG SET activedefrag yes");
    server.wait_for_log("no effect in kuai: activedefrag\n");
}

#[test]
fn hide_user_data_from_log_hides_keys() {
    let server =
        Server::start_kuai(&["--hide-user-data-from-log", "yes", "--enable-debug-command", "yes"]);
    let mut client = server.connect();
    client.run("RPUSH ann@example.com x");
    client.run("DEBUG LISTPACK ann@example.com");
    assert!(!server.wait_for_log("*redacted*").contains("ann@"));
    client.run("CONFIG SET hide-user-data-from-log no");
    client.run("DEBUG LISTPACK ann@example.com");
    server.wait_for_log("ann@example.com");
}

#[test]
fn servers_with_one_hash_seed_scan_in_one_order() {
    let scan_keys = |seed| {
        let server = Server::start_kuai(&["--hash-seed", seed, "--enable-debug-command", "yes"]);
        let mut client = server.connect();
        client.run("DEBUG POPULATE 500");
        format!("{:?}", client.run("SCAN 0 COUNT 50"))
    };
    assert_eq!(scan_keys("one"), scan_keys("one"));
    assert_ne!(scan_keys("one"), scan_keys("two"));
}

#[test]
fn debug_object_shows_the_serialized_length() {
    let server = Server::start_kuai(&["--enable-debug-command", "yes"]);
    let mut client = server.connect();
    client.run("SET k hello");
    assert!(
        client.run("DEBUG OBJECT k").to_text().contains("encoding:embstr serializedlength:6 lru:")
    );
}

#[test]
fn errorstats_keeps_codes_apart_that_are_not_utf8() {
    let server = Server::start_kuai(&["--enable-debug-command", "yes"]);
    let mut client = server.connect();
    for error in [b"E\xfe x", b"E\xff x"] {
        client.call(&[&b"DEBUG"[..], b"ERROR", error]).unwrap();
    }
    let report = client.run("INFO errorstats").to_text();
    assert!(report.contains("errorstat_E\\xfe:count=1\r\nerrorstat_E\\xff:count=1"), "{report}");
}

#[test]
fn hide_user_data_from_log_hides_the_key_of_a_value_that_does_not_load() {
    let directory = TempDir::new().unwrap();
    // A string whose length runs past the end of the file.
    fs::write(directory.path().join("dump.rdb"), b"REDIS0011\x00\x05ann@x\x3fshort").unwrap();
    let flags = ["--hide-user-data-from-log", "yes"];
    let mut server = Server::spawn(&get_kuai_program(), directory, &flags);
    assert!(!server.wait_for_exit().success());
    let log = server.read_log();
    assert!(log.contains("at the key *redacted*") && !log.contains("ann@"), "{log}");
}
