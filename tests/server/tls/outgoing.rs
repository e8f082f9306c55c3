//! The connections that the server makes: MIGRATE and replication.

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};

use super::certificate::Identity;
use super::fixture::{TlsServer, write_identity};
use crate::common::wait_until;

#[test]
fn migrate_with_tls_cluster_sends_no_plaintext() {
    let source = TlsServer::start(&Identity::create_ca("ca"), &["--tls-cluster", "yes"]);
    let target = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = target.local_addr().unwrap().port();
    source.run("SET k v");
    let reply = source.run(&format!("MIGRATE 127.0.0.1 {port} k 0 100 AUTH sesame"));
    assert!(reply.starts_with("IOERR"), "{reply}");
    let mut received = Vec::new();
    target.accept().unwrap().0.read_to_end(&mut received).unwrap();
    assert!(received.starts_with(b"\x16\x03"), "not a handshake: {}", received.escape_ascii());
    assert!(!received.escape_ascii().to_string().contains("sesame"));
    assert_eq!(source.run("GET k"), "v");
}

#[test]
fn migrate_follows_tls_cluster_and_verifies_the_target() {
    let ca = Identity::create_ca("ca");
    let source = TlsServer::start(&ca, &[]);
    let mut target = TlsServer::start(&ca, &[]);
    let migrate = |port: u16| {
        source.run("SETRANGE k 1000000 x");
        source.run(&format!("MIGRATE localhost {port} k 0 5000 REPLACE"))
    };
    assert_eq!(migrate(target.process.port), "OK");
    source.set_config("tls-cluster yes");
    // The cached plaintext connection to this port must not be reused.
    source.run("SET k v");
    let reply = source.run(&format!("MIGRATE localhost {} k 0 100 REPLACE", target.process.port));
    assert!(reply.starts_with("IOERR"), "{reply}");

    assert_eq!(migrate(target.tls_port), "OK");
    let mut observer = target.process.connect();
    let connection_count = observer.get_info_field("total_connections_received");
    assert_eq!(migrate(target.tls_port), "OK");
    assert_eq!(observer.get_info_field("total_connections_received"), connection_count);
    assert_eq!(observer.run("STRLEN k").to_text(), "1000001");
    target.process.restart();
    assert_eq!(migrate(target.tls_port), "OK");

    let untrusted = TlsServer::start(&Identity::create_ca("other"), &["--tls-auth-clients", "no"]);
    assert!(migrate(untrusted.tls_port).starts_with("IOERR"));
    assert_eq!([source.run("EXISTS k"), untrusted.run("EXISTS k")], ["1", "0"]);
}

#[test]
fn replica_presents_its_client_certificate_and_verifies_the_primary() {
    let primary_ca = Identity::create_ca("first");
    let replica_ca = Identity::create_ca("second");
    let primary = TlsServer::start(&primary_ca, &["--repl-diskless-sync-delay", "0"]);
    let replica = TlsServer::start(&replica_ca, &["--tls-replication", "yes"]);
    write_identity(replica.process.directory(), "client", &primary_ca.issue("replica"));
    replica.set_config("tls-client-cert-file client.crt tls-client-key-file client.key");
    primary.run("SETRANGE k 1000000 x");
    replica.run(&format!("REPLICAOF 127.0.0.1 {}", primary.tls_port));
    wait_until("the replica refuses the primary", || {
        replica.process.read_log().contains("certificate verify failed")
    });
    assert_eq!(replica.run("DBSIZE"), "0");

    replica.write_file("ca.crt", primary_ca.encode_certificate());
    replica.set_config("tls-ca-cert-file ca.crt");
    wait_until("the full sync ends", || replica.run("STRLEN k") == "1000001");
    primary.run("APPEND k y");
    wait_until("the write is replicated", || replica.run("STRLEN k") == "1000002");
}
