//! ACL users that persist across restarts.

use std::fs;

use tempfile::TempDir;

use crate::common::{Server, get_kuai_program};

fn spawn(configuration: &str) -> Server {
    let directory_path = TempDir::new().unwrap();
    fs::write(directory_path.path().join("kuai.conf"), configuration).unwrap();
    Server::spawn(&get_kuai_program(), directory_path, &["kuai.conf"])
}

#[test]
fn config_rewrite_keeps_users_but_not_their_passwords() {
    let mut server = spawn("user ann on >secret +get\nuser gone on\n").wait_until_ready();
    let mut client = server.connect();
    client.call(&["ACL", "SETUSER", "ann", "~\"x", "(+set ~b)"]).unwrap();
    client.run("ACL DELUSER gone");
    assert_eq!(client.run("CONFIG REWRITE").to_text(), "OK");
    assert!(!fs::read_to_string(server.directory().join("kuai.conf")).unwrap().contains("secret"));
    let users = format!("{:?}", client.run("ACL LIST"));
    server.restart();
    assert_eq!(format!("{:?}", server.connect().run("ACL LIST")), users);
}

#[test]
fn invalid_user_fails_start_up_with_its_location_but_not_its_text() {
    let mut server = spawn("\nuser ann on > secret\n");
    assert!(!server.wait_for_exit().success());
    let log = server.read_log();
    assert!(log.contains("line 2: Syntax error") && !log.contains("secret"), "{log}");
}

#[test]
fn unknown_rule_is_named_with_its_user() {
    let mut server = spawn("user ann on >secret allslots\n");
    assert!(!server.wait_for_exit().success());
    let log = server.read_log();
    assert!(log.contains("'allslots': Syntax error, for user 'ann'"), "{log}");
}

#[test]
fn file_that_valkey_rewrote_loads_and_keeps_its_database_rules() {
    let mut server = spawn(
        "cluster-databases 1\nimport-mode no\nrdma-port 0\nlua-enable-insecure-api no\n\
         shutdown-on-sigterm nosave failover\nrepl-diskless-load flush-before-load\n\
         user ann on nopass sanitize-payload ~* resetchannels db=1 +@all -commandlog\n\
         user default on nopass sanitize-payload ~* &* alldbs +@all\n",
    )
    .wait_until_ready();
    assert_eq!(server.connect().run("CONFIG REWRITE").to_text(), "OK");
    server.restart();
    let mut client = server.connect();
    client.run("AUTH ann x");
    assert_eq!(client.run("GET k").to_text(), "NOPERM No permissions to access database");
}

#[test]
fn leftover_temporary_file_does_not_block_a_rewrite() {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("kuai.conf"), "aclfile users.acl\n").unwrap();
    fs::write(directory.path().join("users.acl"), "").unwrap();
    let server = Server::spawn(&get_kuai_program(), directory, &["kuai.conf"]).wait_until_ready();
    for (name, command) in [("kuai.conf", "CONFIG REWRITE"), ("users.acl", "ACL SAVE")] {
        fs::write(server.directory().join(format!("{name}.{}.tmp", server.pid())), "").unwrap();
        assert_eq!(server.connect().run(command).to_text(), "OK");
    }
}
