//! `tls-cluster` on the cluster bus.

use openssl::ssl::{SslContext, SslMethod, SslVersion};

use super::certificate::Identity;
use super::fixture::{TlsServer, create_ssl, create_ssl_in, pin_version};
use crate::common::{Client, allocate_port, wait_until};
use crate::membership::ping_bus;

/// Returns a node and its bus port.
fn start_node(ca: &Identity) -> (TlsServer, u16) {
    let bus_port = allocate_port();
    let flags = format!(
        "--cluster-enabled yes --cluster-port {bus_port} --tls-cluster yes --tls-replication yes \
         --tls-auth-clients no"
    );
    (TlsServer::start(ca, &flags.split(' ').collect::<Vec<_>>()), bus_port)
}

#[test]
fn nodes_meet_and_replicate_over_tls_and_redirect_to_the_clients_kind_of_port() {
    let ca = Identity::create_ca("ca");
    let [(primary, bus_port), (replica, _)] = [(); 2].map(|()| start_node(&ca));
    primary.run("CLUSTER ADDSLOTSRANGE 0 16383");
    primary.run("SET b 1");
    replica.run(&format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", primary.tls_port));
    let request = format!("CLUSTER REPLICATE {}", primary.run("CLUSTER MYID"));
    wait_until("the replica knows its primary", || replica.run(&request) == "OK");
    wait_until("the replica has the key", || replica.run("DBSIZE") == "1");
    assert_eq!(replica.run("GET b"), format!("MOVED 3300 127.0.0.1:{}", primary.process.port));
    let reply = replica.connect(&ca.issue("client")).run("GET b");
    assert_eq!(reply, format!("MOVED 3300 127.0.0.1:{}", primary.tls_port));

    let mut subscriber = primary.process.connect();
    subscriber.run("SUBSCRIBE news");
    wait_until("the primary knows its replica", || primary.run("CLUSTER NODES").contains("slave"));
    let payload = "x".repeat(1 << 20);
    replica.run(&format!("PUBLISH news {payload}"));
    assert!(subscriber.read().unwrap().items[2].to_text() == payload);
}

#[test]
fn bus_requires_a_trusted_certificate_even_if_clients_need_none() {
    let ca = Identity::create_ca("ca");
    let (node, bus_port) = start_node(&ca);
    let connect = || Client::connect(bus_port).unwrap().socket().try_clone().unwrap();
    let is_answered = |ssl: openssl::ssl::Ssl| {
        ssl.connect(connect()).is_ok_and(|mut link| ping_bus(&mut link).is_ok())
    };
    assert!(is_answered(create_ssl(Some(&ca.issue("member")))));
    assert!(!is_answered(create_ssl(None)));
    assert!(!is_answered(create_ssl(Some(&Identity::create_ca("other").issue("member")))));
    let mut plaintext_link = Client::connect(bus_port).unwrap();
    plaintext_link.write(b"RCmb\0\0\x08\xd0").unwrap();
    assert!(!plaintext_link.read_to_end().unwrap().starts_with(b"RCmb"));

    let context = SslContext::builder(SslMethod::tls_client()).unwrap().build();
    let create_anonymous_ssl = || pin_version(create_ssl_in(&context, None), SslVersion::TLS1_2);
    let client = node.try_connect(create_anonymous_ssl()).unwrap();
    let mut resuming_ssl = create_anonymous_ssl();
    // SAFETY: the session is from a connection with the same context.
    #[allow(unsafe_code)]
    unsafe { resuming_ssl.set_session(client.ssl().session().unwrap()) }.unwrap();
    assert!(!is_answered(resuming_ssl));
}
