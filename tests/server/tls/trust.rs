//! Which certificates are accepted, and for how long.

use std::thread;
use std::time::Duration;

use openssl::nid::Nid;
use openssl::pkey::Id;
use openssl::ssl::{SslContext, SslMethod, SslSession, SslVersion};

use super::certificate::{Identity, Profile, Template, generate_ec_key, generate_rsa_key};
use super::fixture::{TlsServer, create_ssl, create_ssl_in, pin_version, write_identity};
use crate::common::wait_until;

#[test]
fn config_set_with_the_same_path_reloads_the_certificate() {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &[]);
    let client = ca.issue("client");
    let mut open_connection = server.connect(&client);
    let renewed = ca.issue("renewed");
    write_identity(server.process.directory(), "server", &renewed);
    server.set_config("tls-cert-file server.crt");
    assert_eq!(server.connect(&client).ssl().peer_certificate().unwrap(), renewed.certificate);
    assert_eq!(open_connection.run("PING"), "PONG");
}

#[test]
fn tls_auto_reload_interval_picks_up_a_renewed_certificate() {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &["--tls-auto-reload-interval", "1"]);
    let client = ca.issue("client");
    let renewed = ca.issue("renewed");
    write_identity(server.process.directory(), "server", &renewed);
    wait_until("the new certificate is served", || {
        server.connect(&client).ssl().peer_certificate().unwrap() == renewed.certificate
    });
}

#[test]
fn config_set_with_the_same_path_drops_a_removed_ca() {
    let ca = Identity::create_ca("ca");
    let removed_ca = Identity::create_ca("removed");
    let server = TlsServer::start(&ca, &[]);
    let client = removed_ca.issue("client");
    server.write_file("all.crt", [&ca, &removed_ca].map(Identity::encode_certificate).concat());
    server.set_config("tls-ca-cert-file all.crt");
    assert!(server.accepts(&client));
    server.write_file("all.crt", ca.encode_certificate());
    server.set_config("tls-ca-cert-file all.crt");
    assert!(!server.accepts(&client));
    assert!(server.accepts(&ca.issue("client")));
}

#[test]
fn failed_reload_keeps_the_old_context() {
    let ca = Identity::create_ca("ca");
    let identity = ca.issue("server");
    let server = TlsServer::start_with_identity(&ca, &identity, &[]);
    // The second does not match the key.
    for contents in [b"not PEM".to_vec(), ca.issue("other").encode_certificate()] {
        server.write_file("server.crt", contents);
        server.assert_config_refused("tls-cert-file server.crt");
        let client = server.connect(&ca.issue("client"));
        assert_eq!(client.ssl().peer_certificate().unwrap(), identity.certificate);
    }
}

#[test]
fn client_of_an_expired_ca_or_of_a_non_ca_is_rejected() {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &[]);
    let expired_ca = Template { is_expired: true, ..Template::new("old", Profile::Ca) }.sign(None);
    let non_ca = Template::new("leaf", Profile::EndEntity).sign(None);
    let trusted = [&ca, &expired_ca, &non_ca].map(Identity::encode_certificate).concat();
    server.write_file("all.crt", trusted);
    server.set_config("tls-ca-cert-file all.crt");
    assert!(server.accepts(&ca.issue("client")));
    assert_eq!([&expired_ca, &non_ca].map(|ca| server.accepts(&ca.issue("client"))), [false; 2]);
}

#[test]
fn ca_directory_is_searched_by_hashed_name_only() {
    let server = TlsServer::start(&Identity::create_ca("ca"), &[]);
    let hashed = Identity::create_ca("hashed");
    let unhashed = Identity::create_ca("unhashed");
    server.write_file(&format!("cas/{}", hashed.format_hashed_name()), hashed.encode_certificate());
    server.write_file("cas/unhashed.crt", unhashed.encode_certificate());
    server.set_config("tls-ca-cert-dir cas");
    assert!(server.accepts(&hashed.issue("client")));
    assert!(!server.accepts(&unhashed.issue("client")));
}

/// Java rejects a handshake message of over 32 KB, which a list of the system's CAs can exceed.
#[test]
fn handshake_does_not_list_the_trusted_cas() {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &[]);
    for index in 0..100 {
        let other = Identity::create_ca(&format!("{index:064}"));
        let name = format!("cas/{}", other.format_hashed_name());
        server.write_file(&name, other.encode_certificate());
    }
    server.set_config("tls-ca-cert-dir cas");
    let received_len = server.connect(&ca.issue("client")).transport().received_len;
    assert!(received_len < 100 * 64, "{received_len} bytes");
}

/// Checks that `identity` works both as the server's certificate and as a client's.
#[track_caller]
fn assert_identity_works(ca: &Identity, identity: &Identity) {
    let server = TlsServer::start_with_identity(ca, identity, &[]);
    assert_eq!(server.connect(identity).run("PING"), "PONG");
}

#[test]
fn version_1_certificate_works() {
    let ca = Identity::create_ca("ca");
    assert_identity_works(&ca, &Template::new("member", Profile::Version1).sign(Some(&ca)));
}

#[test]
fn self_signed_ca_certificate_works_as_an_end_entity() {
    let ca = Identity::create_ca("ca");
    assert_identity_works(&ca, &ca);
}

#[test]
fn p521_key_works() {
    let ca = Identity::create_ca("ca");
    assert_identity_works(&ca, &ca.issue_for_key(generate_ec_key(Nid::SECP521R1)));
}

#[test]
fn rsa_pss_key_works() {
    let ca = Identity::create_ca("ca");
    assert_identity_works(&ca, &ca.issue_for_key(generate_rsa_key(Id::RSA_PSS)));
}

#[test]
fn tls_auth_clients_decides_who_needs_a_certificate() {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &[]);
    let trusted = ca.issue("client");
    let untrusted = Identity::create_ca("other").issue("client");
    for (mode, expected) in
        [("yes", [true, false, false]), ("optional", [true, false, true]), ("no", [true; 3])]
    {
        server.set_config(&format!("tls-auth-clients {mode}"));
        let accepted = [Some(&trusted), Some(&untrusted), None]
            .map(|identity| server.try_connect(create_ssl(identity)).is_some());
        assert_eq!(accepted, expected, "tls-auth-clients {mode}");
    }
}

#[test]
fn tls_auth_clients_user_authenticates_the_common_name() {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &["--tls-auth-clients-user", "CN"]);
    let mut admin = server.process.connect();
    admin.run("ACL SETUSER 爱丽丝 on >secret +@all");
    admin.run("ACL SETUSER disabled off +@all");
    admin.run("CONFIG SET requirepass secret");
    assert_eq!(server.connect(&ca.issue("爱丽丝")).run("ACL WHOAMI"), "爱丽丝");
    for name in ["disabled", "unknown", "爱丽丝\0suffix"] {
        assert!(server.connect(&ca.issue(name)).run("ACL WHOAMI").starts_with("NOAUTH"), "{name}");
    }
    assert_eq!(admin.get_info_field("acl_access_denied_tls_cert"), "3");
    admin.run("CONFIG SET tls-auth-clients-user off");
    assert!(server.connect(&ca.issue("爱丽丝")).run("ACL WHOAMI").starts_with("NOAUTH"));
}

/// A session of a client whose certificate has expired since the session began.
struct SavedSession {
    context: SslContext,
    session: SslSession,
    version: SslVersion,
    expired: Identity,
}

impl SavedSession {
    fn create(server: &TlsServer, ca: &Identity, version: SslVersion) -> Self {
        let context = SslContext::builder(SslMethod::tls_client()).unwrap().build();
        let ssl = pin_version(create_ssl_in(&context, Some(&ca.issue("client"))), version);
        let mut client = server.try_connect(ssl).unwrap();
        client.stream.get_mut().shutdown().unwrap();
        let session = client.ssl().session().unwrap().to_owned();
        let expired = Template { is_expired: true, ..Template::new("client", Profile::EndEntity) };
        Self { context, session, version, expired: expired.sign(Some(ca)) }
    }

    /// A full handshake fails, so the client is served only if the session is resumed.
    #[allow(unsafe_code)]
    fn try_resume(self, server: &TlsServer) -> bool {
        let mut ssl = pin_version(create_ssl_in(&self.context, Some(&self.expired)), self.version);
        // SAFETY: the session was created in the context that `ssl` belongs to.
        unsafe { ssl.set_session(&self.session).unwrap() };
        server.try_connect(ssl).is_some()
    }
}

fn save_sessions(server: &TlsServer, ca: &Identity) -> [SavedSession; 2] {
    [SslVersion::TLS1_2, SslVersion::TLS1_3]
        .map(|version| SavedSession::create(server, ca, version))
}

#[test]
fn session_is_not_resumed_after_its_timeout() {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &[]);
    assert_eq!(save_sessions(&server, &ca).map(|saved| saved.try_resume(&server)), [true; 2]);
    server.set_config("tls-session-cache-timeout 1");
    let sessions = save_sessions(&server, &ca);
    // OpenSSL 3.0 counts whole seconds.
    thread::sleep(Duration::from_millis(2100));
    assert_eq!(sessions.map(|saved| saved.try_resume(&server)), [false; 2]);
}

#[test]
fn session_is_not_resumed_after_a_reload_or_without_caching() {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &[]);
    let sessions = save_sessions(&server, &ca);
    server.set_config("tls-ca-cert-file ca.crt");
    assert_eq!(sessions.map(|saved| saved.try_resume(&server)), [false; 2]);
    server.set_config("tls-session-caching no");
    assert_eq!(save_sessions(&server, &ca).map(|saved| saved.try_resume(&server)), [false; 2]);
}
