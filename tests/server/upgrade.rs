//! Data directories that the last release wrote open with all their data.

use std::path::Path;

use crate::common::{Server, Value, copy_directory, get_kuai_program};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/0.1.0");

/// Commands and their replies, with an array's items joined by spaces.
const EXPECTED: [(&str, &str); 15] = [
    ("GET string", "hello"),
    ("PEXPIRETIME string", "4000000000000"),
    ("GET counter", "2"),
    ("LRANGE list 0 -1", "a b c"),
    ("SMEMBERS set", "member"),
    ("SMEMBERS integers", "1 2"),
    ("ZRANGE zset 0 -1 WITHSCORES", "a 1.5 b 2"),
    ("HMGET hash kept expiring", "1 2"),
    ("HPEXPIRETIME hash FIELDS 2 kept expiring", "-1 4000000000001"),
    ("XRANGE stream - +", "1-1 field one 1-2 field two"),
    ("XPENDING stream readers", "1 1-1 1-1 ann 1"),
    ("PFCOUNT visitors", "3"),
    ("FCALL one 0", "1"),
    ("SELECT 3", "OK"),
    ("GET elsewhere", "3"),
];

fn flatten_reply(reply: &Value) -> String {
    if reply.items.is_empty() {
        return reply.to_text();
    }
    reply.items.iter().map(flatten_reply).collect::<Vec<_>>().join(" ")
}

#[test]
fn directories_of_the_last_release_load_fully_and_restart() {
    for (fixture, flags) in [
        ("aof-killed", &[][..]),
        ("aof-killed", &["--appendonly", "yes"]),
        ("aof-stopped", &[]),
        ("aof-stopped", &["--appendonly", "no"]),
        ("aof-rewritten-killed", &[]),
        ("aof-only-killed", &["--appendonly", "yes"]),
        ("aof-only-killed", &["--appendonly", "no"]),
        ("rdb-killed", &["--appendonly", "no"]),
        ("rdb-stopped", &["--appendonly", "no"]),
        ("rdb-stopped", &[]),
        ("dbfilename-killed", &["--dbfilename", "shop.rdb"]),
        ("dbfilename-stopped", &["--dbfilename", "shop.rdb"]),
    ] {
        let directory = copy_directory(&Path::new(FIXTURES).join(fixture));
        let flags = [&["--save", "3600 1"], flags].concat();
        let mut server = Server::spawn(&get_kuai_program(), directory, &flags).wait_until_ready();
        for start_count in 1..=2 {
            let mut client = server.connect();
            for (command, expected) in EXPECTED {
                let reply = flatten_reply(&client.run(command));
                assert_eq!(reply, expected, "{fixture} {flags:?}, start {start_count}: {command}");
            }
            client.run("INCR starts");
            client.run("SAVE");
            server.restart();
        }
    }
}
