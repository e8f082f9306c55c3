//! Ciphers, versions, DH parameters and key passphrases.

use openssl::bn::BigNum;
use openssl::dh::Dh;
use openssl::pkey::Id;
use openssl::ssl::SslVersion;
use openssl::symm::Cipher;

use super::certificate::{Identity, generate_rsa_key};
use super::fixture::{TlsServer, create_ssl, pin_version};

const AES_128: &str = "ECDHE-RSA-AES128-GCM-SHA256";
const AES_256: &str = "ECDHE-RSA-AES256-GCM-SHA384";
const CHACHA: &str = "ECDHE-RSA-CHACHA20-POLY1305";
const RSA_KEY_EXCHANGE: &str = "AES128-GCM-SHA256";

fn start_rsa_server() -> TlsServer {
    let ca = Identity::create_ca("ca");
    let identity = ca.issue_for_key(generate_rsa_key(Id::RSA));
    TlsServer::start_with_identity(&ca, &identity, &["--tls-auth-clients", "no"])
}

/// Returns the cipher of a TLS 1.2 connection that offers `ciphers`, or `None` if it is rejected.
fn negotiate_cipher(server: &TlsServer, ciphers: &str) -> Option<&'static str> {
    let mut ssl = pin_version(create_ssl(None), SslVersion::TLS1_2);
    ssl.set_cipher_list(ciphers).unwrap();
    Some(server.try_connect(ssl)?.ssl().current_cipher()?.name())
}

#[test]
fn tls_ciphers_is_an_openssl_cipher_list() {
    let server = start_rsa_server();
    server.set_config("tls-ciphers ECDH+AESGCM");
    assert_eq!(negotiate_cipher(&server, AES_128), Some(AES_128));
    assert_eq!(negotiate_cipher(&server, CHACHA), None);
    server.set_config("tls-ciphers HIGH:!ECDH");
    assert_eq!(negotiate_cipher(&server, AES_128), None);
    assert_eq!(negotiate_cipher(&server, RSA_KEY_EXCHANGE), Some(RSA_KEY_EXCHANGE));
    server.assert_config_refused("tls-ciphers NOSUCH");
    assert_eq!(negotiate_cipher(&server, AES_128), None);
}

#[test]
fn tls_prefer_server_ciphers_uses_the_order_of_tls_ciphers() {
    let server = start_rsa_server();
    let client_order = format!("{AES_256}:{AES_128}");
    server.set_config(&format!("tls-ciphers {AES_128}:{AES_256}"));
    assert_eq!(negotiate_cipher(&server, &client_order), Some(AES_256));
    server.set_config("tls-prefer-server-ciphers yes");
    assert_eq!(negotiate_cipher(&server, &client_order), Some(AES_128));
}

#[test]
fn tls_ciphersuites_and_tls_protocols_restrict_the_handshake() {
    let server = start_rsa_server();
    server.set_config("tls-ciphersuites TLS_CHACHA20_POLY1305_SHA256");
    let client = server.try_connect(create_ssl(None)).unwrap();
    assert_eq!(client.ssl().current_cipher().unwrap().name(), "TLS_CHACHA20_POLY1305_SHA256");
    server.assert_config_refused("tls-ciphersuites NOSUCH");

    for (protocols, expected) in [
        ("TLSv1.2", [true, false]),
        ("tlsv1.3", [false, true]),
        ("TLSv1 TLSv1.1 TLSv1.2 TLSv1.3", [true, true]),
    ] {
        let reply = server.process.connect().call(&["CONFIG", "SET", "tls-protocols", protocols]);
        assert_eq!(reply.unwrap().to_text(), "OK");
        let accepted = [SslVersion::TLS1_2, SslVersion::TLS1_3]
            .map(|version| server.try_connect(pin_version(create_ssl(None), version)).is_some());
        assert_eq!(accepted, expected, "{protocols}");
    }
    server.assert_config_refused("tls-protocols SSLv3");
}

/// No DHE handshake is made, since a system's OpenSSL may have those ciphers disabled.
#[test]
fn tls_dh_params_file_is_loaded_and_checked() {
    let server = TlsServer::start(&Identity::create_ca("ca"), &[]);
    let write_parameters = |prime: BigNum| {
        let parameters = Dh::from_pqg(prime, None, BigNum::from_u32(2).unwrap()).unwrap();
        server.write_file("dh.pem", parameters.params_to_pem().unwrap());
    };
    write_parameters(BigNum::get_rfc3526_prime_3072().unwrap());
    server.set_config("tls-dh-params-file dh.pem");
    // Too small for the context's security level.
    write_parameters(BigNum::get_rfc2409_prime_768().unwrap());
    server.assert_config_refused("tls-dh-params-file dh.pem");
    server.assert_config_refused("tls-dh-params-file server.crt");
}

#[test]
fn tls_dh_params_file_in_x9_42_format_is_refused() {
    let server = TlsServer::start(&Identity::create_ca("ca"), &[]);
    // X9.42 encodes the integers p, g and q as a DER sequence.
    let group = Dh::get_2048_256().unwrap();
    let mut der = Vec::new();
    for integer in [group.prime_p(), group.generator(), group.prime_q().unwrap()] {
        let bytes = integer.to_vec_padded(integer.num_bits() / 8 + 1).unwrap();
        der.extend(encode_der(0x02, &bytes));
    }
    let body = openssl::base64::encode_block(&encode_der(0x30, &der));
    let pem =
        format!("-----BEGIN X9.42 DH PARAMETERS-----\n{body}\n-----END X9.42 DH PARAMETERS-----\n");
    assert!(Dh::params_from_pem(pem.as_bytes()).is_ok());
    server.write_file("dhx.pem", pem);
    server.assert_config_refused("tls-dh-params-file dhx.pem");
    server.process.wait_for_log("no PKCS #3");
}

fn encode_der(tag: u8, contents: &[u8]) -> Vec<u8> {
    match (contents.len() as u16).to_be_bytes() {
        [0, len @ ..128] => [&[tag, len], contents].concat(),
        [high, low] => [&[tag, 0x82, high, low], contents].concat(),
    }
}

#[test]
fn encrypted_key_needs_its_passphrase_which_is_never_logged() {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &["--slowlog-log-slower-than", "0"]);
    let identity = ca.issue("encrypted");
    let key = identity.key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), b"sesame");
    server.write_file("new.key", key.unwrap());
    server.write_file("new.crt", identity.encode_certificate());
    for prefix in ["tls", "tls-client"] {
        let files = format!("{prefix}-cert-file new.crt {prefix}-key-file new.key");
        server.assert_config_refused(&files);
        server.assert_config_refused(&format!("{files} {prefix}-key-file-pass not-sesame"));
        server.set_config(&format!("{files} {prefix}-key-file-pass sesame"));
    }
    let client = server.connect(&ca.issue("client"));
    assert_eq!(client.ssl().peer_certificate().unwrap(), identity.certificate);
    let slow_log = format!("{:?}", server.process.connect().run("SLOWLOG GET -1"));
    assert!(slow_log.contains("tls-key-file-pass") && !slow_log.contains("sesame"), "{slow_log}");
    assert!(!server.process.read_log().contains("sesame"));
}

#[test]
fn value_that_is_not_a_c_string_is_rejected() {
    let ca = Identity::create_ca("ca");
    let server = TlsServer::start(&ca, &[]);
    let mut admin = server.process.connect();
    for option in ["cert-file", "key-file-pass", "ca-cert-dir", "ciphers", "ciphersuites"] {
        let reply = admin.call(&["CONFIG", "SET", &format!("tls-{option}"), "a\0b"]).unwrap();
        assert!(reply.is_error(), "{option}");
    }
    let reply = admin.call(&[&b"CONFIG"[..], b"SET", b"tls-ca-cert-dir", b"\xff"]).unwrap();
    assert!(reply.is_error());
    assert!(server.accepts(&ca.issue("client")));
}
