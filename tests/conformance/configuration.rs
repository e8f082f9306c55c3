//! The configuration and ACL files that real servers write load, and mean the same.

use std::fs;

use tempfile::TempDir;

use crate::common::{REDIS, Server, VALKEY, get_peer_directory};

const USER: &str = "ACL SETUSER ann on nopass ~* &* +@all -commandlog -script|show db=1,3";

fn start_peer(peer: &str, configuration: &str) -> Server {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("server.conf"), configuration).unwrap();
    fs::write(directory.path().join("users.acl"), "").unwrap();
    Server::spawn(&get_peer_directory(peer).join("redis-server"), directory, &["server.conf"])
        .wait_until_ready()
}

/// Starts kuai on the files of `peer`.
fn start_kuai(peer: &Server) -> Server {
    let path = peer.directory().join("server.conf");
    Server::start_kuai(&[path.to_str().unwrap(), "--dir", peer.directory().to_str().unwrap()])
}

#[test]
fn file_with_every_option_of_a_real_server_loads() {
    for name in [REDIS, VALKEY] {
        let peer = start_peer(name, "enable-debug-command yes\n");
        let mut client = peer.connect();
        assert_eq!(client.run("DEBUG CONFIG-REWRITE-FORCE-ALL").to_text(), "OK");
        let kuai = start_kuai(&peer);
        let mut kuai_client = kuai.connect();
        // An option whose value is empty is not written.
        for [option, _] in client.run("CONFIG GET *").items.as_chunks().0 {
            let command = format!("CONFIG GET {}", option.to_text());
            assert_eq!(kuai_client.run(&command).items.len(), 2, "{command}");
        }
    }
}

#[test]
fn database_rules_that_valkey_saved_allow_what_they_allow_there() {
    for (configuration, save) in [("", "CONFIG REWRITE"), ("aclfile users.acl\n", "ACL SAVE")] {
        let valkey = start_peer(VALKEY, configuration);
        for command in [USER, save] {
            assert_eq!(valkey.connect().run(command).to_text(), "OK");
        }
        let kuai = start_kuai(&valkey);
        let mut expected = valkey.connect();
        let mut actual = kuai.connect();
        let commands = "AUTH ann x; GET k; DBSIZE; WATCH k; EVAL return 0; PING; SPUBLISH c m; \
            MULTI; SELECT 1; SET k v; EXEC; SELECT 0; SELECT 3; MOVE k 0; MOVE k 1; COPY k j DB 0; \
            COPY k j DB 1; SWAPDB 1 0; SWAPDB 1 3; GET k; FLUSHALL; FLUSHDB; MULTI; SELECT 2; EXEC";
        for command in commands.split("; ") {
            let replies = [&mut expected, &mut actual].map(|client| client.run(command));
            assert_eq!(format!("{:?}", replies[1]), format!("{:?}", replies[0]), "{command}");
        }
    }
}
