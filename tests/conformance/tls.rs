//! TLS against real Redis, with certificates from the `openssl` program and Redis's own clients.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::common::cluster_nodes::{ClusterNode, Program, form_cluster, wait_for_agreement};
use crate::common::{REDIS, Server, allocate_port, get_peer_directory, wait_until};

const EC_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";

/// A directory of certificates and keys. Each has the files `NAME.crt` and `NAME.key`.
struct Certificates {
    directory: TempDir,
}

impl Certificates {
    /// Creates the CA `ca`, and `member`, which it has signed.
    fn new() -> Self {
        let certificates = Self { directory: TempDir::new().unwrap() };
        certificates.create_self_signed("ca", "");
        certificates.issue("member", "ca", EC_KEY, "");
        certificates
    }

    /// Returns whether `program` succeeded, and all that it printed.
    fn run_program(&self, program: &Path, arguments: &str) -> (bool, String) {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.directory);
        let output = command.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        (output.status.success(), text)
    }

    fn run_openssl(&self, arguments: &str) {
        let (is_success, text) = self.run_program(Path::new("openssl"), arguments);
        assert!(is_success, "{arguments}: {text}");
    }

    fn create_self_signed(&self, name: &str, flags: &str) {
        self.run_openssl(&format!(
            "req -x509 {EC_KEY} -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt {flags}"
        ));
    }

    fn issue(&self, name: &str, issuer: &str, key_flags: &str, signing_flags: &str) {
        self.run_openssl(&format!(
            "req -new {key_flags} -nodes -subj /CN={name} -keyout {name}.key -out {name}.csr"
        ));
        self.run_openssl(&format!(
            "x509 -req -in {name}.csr -CA {issuer}.crt -CAkey {issuer}.key -out {name}.crt \
             {signing_flags}"
        ));
    }

    fn format_path(&self, name: &str) -> String {
        self.directory.path().join(name).display().to_string()
    }

    fn concatenate_files(&self, target: &str, sources: &[&str]) {
        let contents = sources.iter().flat_map(|name| fs::read(self.format_path(name)).unwrap());
        fs::write(self.format_path(target), contents.collect::<Vec<u8>>()).unwrap();
    }

    /// Starts kuai and Redis, in that order, and returns each with its TLS port.
    fn start_servers(&self, extra_flags: &str) -> [(Server, u16); 2] {
        [true, false].map(|is_kuai| {
            let port = allocate_port();
            let [cert, key, ca] =
                ["member.crt", "member.key", "ca.crt"].map(|name| self.format_path(name));
            let flags = format!(
                "--tls-port {port} --tls-cert-file {cert} --tls-key-file {key} \
                 --tls-ca-cert-file {ca} {extra_flags}"
            );
            let flags: Vec<&str> = flags.split_whitespace().collect();
            (
                if is_kuai {
                    Server::start_kuai(&flags)
                } else {
                    Server::start_peer(REDIS, &flags)
                },
                port,
            )
        })
    }

    /// Runs one of Redis's clients, which presents the certificate `name`.
    fn run_client(&self, program: &str, port: u16, name: &str, arguments: &str) -> String {
        let flags = format!("-p {port} --tls --cacert ca.crt --cert {name}.crt --key {name}.key");
        self.run_program(&get_peer_directory(REDIS).join(program), &format!("{flags} {arguments}"))
            .1
    }
}

#[test]
fn redis_cli_and_redis_benchmark_work_over_tls() {
    let certificates = Certificates::new();
    let [(_server, port), _] = certificates.start_servers("");
    let run = |program, arguments| certificates.run_client(program, port, "member", arguments);
    assert_eq!(run("redis-cli", "SETRANGE k 3000000 x"), "3000001\n");
    assert_eq!(run("redis-cli", "GET k").len(), 3_000_002);
    let report = run("redis-benchmark", "-q -t set,get -n 2000 -c 4 -P 16 -d 20000");
    assert_eq!(report.matches("requests per second").count(), 2, "{report}");
}

#[test]
fn same_client_certificates_are_accepted_as_by_redis() {
    let certificates = Certificates::new();
    for (name, extension) in
        [("ca.ext", "basicConstraints=CA:TRUE"), ("server.ext", "extendedKeyUsage=serverAuth")]
    {
        fs::write(certificates.format_path(name), extension).unwrap();
    }
    certificates.create_self_signed("stranger", "");
    certificates.create_self_signed("non-ca", "-addext basicConstraints=critical,CA:FALSE");
    certificates.create_self_signed("old-ca", "");
    certificates.run_openssl("x509 -in old-ca.crt -key old-ca.key -days -1 -out expired-ca.crt");
    certificates.concatenate_files("expired-ca.key", &["old-ca.key"]);
    certificates.concatenate_files("trusted.crt", &["ca.crt", "non-ca.crt", "expired-ca.crt"]);
    certificates.issue("intermediate", "ca", EC_KEY, "-extfile ca.ext");
    let cases = [
        ("p521", "ca", "-newkey ec -pkeyopt ec_paramgen_curve:P-521", "", true),
        ("rsa", "ca", "-newkey rsa:2048", "", true),
        ("rsa-pss", "ca", "-newkey rsa-pss", "", true),
        ("ed25519", "ca", "-newkey ed25519", "", true),
        ("with-chain", "intermediate", EC_KEY, "", true),
        ("without-chain", "intermediate", EC_KEY, "", false),
        ("expired", "ca", EC_KEY, "-days -1", false),
        ("server-only", "ca", EC_KEY, "-extfile server.ext", false),
        ("of-stranger", "stranger", EC_KEY, "", false),
        ("of-non-ca", "non-ca", EC_KEY, "", false),
        ("of-expired-ca", "expired-ca", EC_KEY, "", false),
    ];
    let mut expected = vec![("member", true), ("ca", true), ("non-ca", true), ("stranger", false)];
    for (name, issuer, key_flags, signing_flags, is_accepted) in cases {
        certificates.issue(name, issuer, key_flags, signing_flags);
        expected.push((name, is_accepted));
    }
    certificates.concatenate_files("with-chain.crt", &["with-chain.crt", "intermediate.crt"]);

    let flags = format!("--tls-ca-cert-file {}", certificates.format_path("trusted.crt"));
    for (server, port) in certificates.start_servers(&flags) {
        for &(name, is_accepted) in &expected {
            let reply = certificates.run_client("redis-cli", port, name, "PING");
            assert_eq!(reply == "PONG\n", is_accepted, "{name}: {reply}\n{}", server.read_log());
        }
    }
}

#[test]
fn config_set_accepts_the_same_tls_values_as_redis() {
    let certificates = Certificates::new();
    certificates.run_openssl("pkey -in member.key -aes256 -passout pass:sesame -out secret.key");
    let servers = certificates.start_servers("");
    for line in [
        "tls-ciphers NOSUCH",
        "tls-ciphers ECDH+AESGCM",
        "tls-ciphers HIGH:!ECDH:@STRENGTH",
        "tls-ciphersuites NOSUCH",
        "tls-ciphersuites TLS_AES_128_CCM_SHA256",
        "tls-protocols TLSv1.1",
        "tls-protocols SSLv3",
        "tls-cert-file DIR/missing",
        "tls-cert-file DIR/ca.crt",
        "tls-key-file DIR/secret.key",
        "tls-key-file DIR/secret.key tls-key-file-pass wrong",
        "tls-key-file DIR/secret.key tls-key-file-pass sesame",
        "tls-client-cert-file DIR/missing",
        "tls-client-key-file DIR/missing",
        "tls-ca-cert-file DIR/member.key",
        "tls-ca-cert-dir DIR/missing",
        "tls-dh-params-file DIR/ca.crt",
        "tls-session-cache-size 0 tls-session-cache-timeout 0",
        "tls-cluster yes",
    ] {
        let line = format!("CONFIG SET {}", line.replace("DIR/", &certificates.format_path("")));
        let [actual, expected] = servers.each_ref().map(|(server, _)| server.connect().run(&line));
        assert_eq!(actual, expected, "{line}");
    }
}

#[test]
fn tls_auth_clients_user_acts_as_in_redis() {
    let certificates = Certificates::new();
    let servers = certificates.start_servers("--tls-auth-clients-user CN");
    let [actual, expected] = servers.map(|(server, port)| {
        let get_user = || certificates.run_client("redis-cli", port, "member", "ACL WHOAMI");
        let mut admin = server.connect();
        let mut users = vec![get_user()];
        for state in ["off", "on"] {
            admin.run(&format!("ACL SETUSER member {state} >secret +@all"));
            users.push(get_user());
        }
        // The count, reason, context, object and user name.
        let entry = admin.run("ACL LOG").items[0].items[..10].to_vec();
        (users, entry, admin.get_info_field("acl_access_denied_tls_cert"))
    });
    assert_eq!(actual, expected);
}

#[test]
fn migrate_with_tls_cluster_works_to_and_from_redis() {
    let certificates = Certificates::new();
    let [(kuai, kuai_port), (redis, redis_port)] = certificates.start_servers("--tls-cluster yes");
    kuai.connect().run("SET k v");
    for (source, target, port) in [(&kuai, &redis, redis_port), (&redis, &kuai, kuai_port)] {
        assert_eq!(
            source.connect().run(&format!("MIGRATE 127.0.0.1 {port} k 0 5000")).to_text(),
            "OK"
        );
        assert_eq!(target.connect().run("GET k").to_text(), "v");
    }
}

#[test]
fn cluster_bus_works_over_tls_with_redis() {
    let certificates = Certificates::new();
    let [cert, key, ca] =
        ["member.crt", "member.key", "ca.crt"].map(|name| certificates.format_path(name));
    let nodes = [Program::Kuai, Program::Redis].map(|program| {
        let flags = format!(
            "--tls-port {} --tls-cert-file {cert} --tls-key-file {key} --tls-ca-cert-file {ca} \
             --tls-cluster yes --tls-replication yes",
            allocate_port()
        );
        ClusterNode::start(program, &flags)
    });
    form_cluster(&nodes, 1);
    nodes[0].expect_ok("SET b 1");
    for (replica, primary) in [(&nodes[1], &nodes[0]), (&nodes[0], &nodes[1])] {
        assert_eq!(replica.run("GET b"), format!("MOVED 3300 127.0.0.1:{}", primary.server.port));
        replica.expect_ok("CLUSTER FAILOVER");
        wait_until("the replica serves the key", || replica.run("GET b") == "1");
        wait_for_agreement(&nodes);
    }
}
