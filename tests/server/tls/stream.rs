//! Records, partial reads and writes, and the ways in which a connection ends.

use std::io::Write;
use std::net::Shutdown;
use std::time::Duration;

use openssl::ssl::SslVersion;
use socket2::SockRef;

use super::certificate::Identity;
use super::fixture::{TlsClient, TlsServer, create_ssl, pin_version};
use crate::common::{encode_request, wait_until};

fn start_and_connect() -> (TlsServer, TlsClient) {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &[]);
    let client = server.connect(&ca.issue("client"));
    (server, client)
}

fn encrypt_request(client: &mut TlsClient, words: &[&str]) -> Vec<u8> {
    client.capture_records(|stream| stream.write_all(&encode_request(words)).unwrap())
}

#[test]
fn write_followed_by_a_reset_is_executed() {
    let (server, mut client) = start_and_connect();
    let records = encrypt_request(&mut client, &["SET", "k", "v"]);
    SockRef::from(&client.transport().socket).set_linger(Some(Duration::ZERO)).unwrap();
    // The server finds the request and the reset together when it continues.
    server.process.send_signal("STOP");
    client.send_raw(&records);
    drop(client);
    server.process.send_signal("CONT");
    wait_until("the SET is executed", || server.run("GET k") == "v");
}

#[test]
fn write_followed_by_a_corrupt_record_is_executed() {
    let (server, mut client) = start_and_connect();
    let mut records = encrypt_request(&mut client, &["SET", "k", "v"]);
    records.extend(encrypt_request(&mut client, &["SET", "k", "corrupt"]));
    *records.last_mut().unwrap() ^= 1;
    client.send_raw(&records);
    wait_until("the connection is closed", || {
        server.process.connect().get_info_field("connected_clients") == "1"
    });
    assert_eq!(server.run("GET k"), "v");
}

#[test]
fn blpop_with_close_notify_in_one_segment_pops_nothing() {
    let (server, mut client) = start_and_connect();
    let mut admin = server.process.connect();
    let mut records = encrypt_request(&mut client, &["SET", "started", "yes"]);
    records.extend(encrypt_request(&mut client, &["BLPOP", "list", "0"]));
    records.extend(client.capture_records(|stream| _ = stream.shutdown().unwrap()));
    // The TCP connection stays open, so only the record says that the client has disconnected.
    client.send_raw(&records);
    wait_until("BLPOP is executed", || admin.run("GET started").to_text() == "yes");
    admin.run("RPUSH list element");
    assert_eq!(admin.run("LLEN list").to_text(), "1");
}

#[test]
fn push_in_the_same_turn_as_close_notify_is_not_popped() {
    for is_already_blocked in [false, true] {
        let (server, mut client) = start_and_connect();
        let mut admin = server.process.connect();
        let mut records = encrypt_request(&mut client, &["BLPOP", "list", "0"]);
        if is_already_blocked {
            client.send_raw(&std::mem::take(&mut records));
        }
        let blocked_count = u8::from(is_already_blocked).to_string();
        wait_until("the client is blocked", || {
            admin.get_info_field("blocked_clients") == blocked_count
        });
        records.extend(client.capture_records(|stream| _ = stream.shutdown().unwrap()));
        server.process.send_signal("STOP");
        client.send_raw(&records);
        admin.send("RPUSH list element");
        server.process.send_signal("CONT");
        admin.read().unwrap();
        assert_eq!(
            admin.run("LLEN list").to_text(),
            "1",
            "is_already_blocked: {is_already_blocked}"
        );
    }
}

#[test]
fn half_closed_client_gets_its_replies() {
    for sends_close_notify in [true, false] {
        let (_server, mut client) = start_and_connect();
        client.run("SETRANGE k 1000000 x");
        let mut records = encrypt_request(&mut client, &["GET", "k"]);
        if sends_close_notify {
            records.extend(client.capture_records(|stream| _ = stream.shutdown().unwrap()));
        }
        client.send_raw(&records);
        client.transport().socket.shutdown(Shutdown::Write).unwrap();
        assert_eq!(client.read_reply().unwrap().as_bytes().len(), 1_000_001);
    }
}

#[test]
fn pipeline_survives_any_split_into_records_and_segments() {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &[]);
    let identity = ca.issue("client");
    let mut rng = fastrand::Rng::with_seed(1);
    for version in [SslVersion::TLS1_2, SslVersion::TLS1_3] {
        let ssl = pin_version(create_ssl(Some(&identity)), version);
        let mut client = server.try_connect(ssl).unwrap();
        let generate_len = |rng: &mut fastrand::Rng| {
            let max_len = 1 << rng.u32(1..18);
            rng.usize(1..max_len)
        };
        let values: Vec<Vec<u8>> = (0..200)
            .map(|_| {
                let mut value = vec![0; generate_len(&mut rng)];
                rng.fill(&mut value);
                value
            })
            .collect();
        // GET replies refer to long values instead of copying them, so they have many slices.
        let mut requests = Vec::new();
        for value in &values {
            requests.extend(encode_request(&[&b"SET"[..], b"k", value]));
            requests.extend(encode_request(&["GET", "k"]));
        }
        let mut remaining = &requests[..];
        while !remaining.is_empty() {
            let record_len = generate_len(&mut rng).min(remaining.len());
            let plaintext = remaining.split_off(..record_len).unwrap();
            let records = client.capture_records(|stream| stream.write_all(plaintext).unwrap());
            let (first, second) = records.split_at(rng.usize(..records.len()));
            client.send_raw(first);
            client.send_raw(second);
        }
        for value in &values {
            assert_eq!(client.read_reply().unwrap().to_text(), "OK");
            assert!(client.read_reply().unwrap().as_bytes() == value);
        }
    }
}

#[test]
fn reply_larger_than_the_socket_buffers_arrives_whole() {
    let (server, mut client) = start_and_connect();
    let mut value = vec![0; 16 << 20];
    fastrand::Rng::with_seed(2).fill(&mut value);
    client.call(&[&b"SET"[..], b"k", &value]).unwrap();
    let records = encrypt_request(&mut client, &["GET", "k"]);
    client.send_raw(&records);
    wait_until("GET is executed", || server.run("INFO commandstats").contains("cmdstat_get"));
    assert!(client.read_reply().unwrap().as_bytes() == value);
}

#[test]
fn replies_of_a_pipeline_share_records() {
    let (_server, mut client) = start_and_connect();
    let start_len = client.transport().received_len;
    let mut records = Vec::new();
    for _ in 0..100 {
        records.extend(encrypt_request(&mut client, &["PING"]));
    }
    client.send_raw(&records);
    for _ in 0..100 {
        assert_eq!(client.read_reply().unwrap().to_text(), "PONG");
    }
    // A TLS 1.3 record adds 22 bytes. A slow server may need one turn for each batch of requests.
    let overhead_len = client.transport().received_len - start_len - 100 * "+PONG\r\n".len();
    assert!(overhead_len <= 10 * 22, "{overhead_len} bytes");
}

#[test]
fn failed_handshake_does_not_disturb_other_connections() {
    let (server, mut client) = start_and_connect();
    let mut plaintext = crate::common::Client::connect(server.tls_port).unwrap();
    plaintext.send("PING");
    assert!(!plaintext.read_to_end().unwrap().starts_with(b"+PONG"));
    assert!(!server.accepts(&Identity::create_ca("other")));
    assert_eq!([client.run("PING"), client.run("PING")], ["PONG"; 2]);
}

#[test]
fn ciphertext_waiting_for_slow_readers_does_not_count_against_maxmemory() {
    const READER_COUNT: usize = 30;
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &[]);
    let identity = ca.issue("client");
    let mut admin = server.process.connect();
    admin.run("SETRANGE big 1000000 x");
    let mut readers: Vec<_> = (0..READER_COUNT).map(|_| server.connect(&identity)).collect();
    let maxmemory = admin.get_info_number("used_memory") + (512 << 10);
    server.set_config(&format!("maxmemory {maxmemory}"));
    for reader in &mut readers {
        reader.stream.get_mut().write_all(&b"GET big\r\n".repeat(16)).unwrap();
    }
    // Once every socket is full, the server sends nothing but the INFO replies.
    let mut sent_bytes = 0;
    wait_until("the readers' sockets are full", || {
        let previous =
            std::mem::replace(&mut sent_bytes, admin.get_info_number("total_net_output_bytes"));
        sent_bytes > READER_COUNT << 16 && sent_bytes - previous < 32 << 10
    });
    assert_eq!(admin.run("SET key value").to_text(), "OK");
}
