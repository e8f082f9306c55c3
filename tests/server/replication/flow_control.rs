//! A full sync to a replica that reads slowly, over a real socket and with real files.

use std::io::{BufRead, Read};

use super::mock_link::ReplicationLink;
use super::{start, wait_for_info};
use crate::common::Server;

const EOF_MARK_LEN: usize = 40;

/// Starts a server with 30 MB of data, which is more than a socket's buffers hold.
fn start_primary(flags: &[&str]) -> Server {
    let primary = start(&[&["--rdbcompression", "no"], flags].concat());
    primary.connect().run("DEBUG POPULATE 3000 key 10000");
    primary
}

/// Requests a diskless sync, and reads up to the start of the snapshot. Returns its EOF mark too.
fn begin_sync(primary: &Server) -> (ReplicationLink, String) {
    let mut link = ReplicationLink::connect(primary);
    link.send("REPLCONF capa eof\r\nPSYNC ? -1\r\n");
    let mut lines = link.0.by_ref().lines().map(Result::unwrap);
    let eof_mark = lines.find_map(|line| line.strip_prefix("$EOF:").map(str::to_owned)).unwrap();
    (link, eof_mark)
}

fn read_snapshot(link: &mut ReplicationLink, eof_mark: &str) -> Vec<u8> {
    let mut snapshot = Vec::new();
    let mut buffer = vec![0; 64 << 10];
    while !snapshot.ends_with(eof_mark.as_bytes()) {
        let len = link.0.read(&mut buffer).unwrap();
        assert_ne!(len, 0, "the primary closed the connection");
        snapshot.extend_from_slice(&buffer[..len]);
    }
    snapshot.truncate(snapshot.len() - EOF_MARK_LEN);
    snapshot
}

#[test]
fn snapshot_does_not_count_towards_the_replica_output_limit() {
    let limit = ["--client-output-buffer-limit", "replica 64kb 0 0", "--repl-backlog-size", "16kb"];
    let primary = start_primary(&limit);
    let (mut link, eof_mark) = begin_sync(&primary);
    let mut client = primary.connect();
    // The limit is checked whenever the replica sends something, such as a keepalive newline.
    for _ in 0..200 {
        link.send("\n");
        client.run("PING");
    }
    wait_for_info(&mut client, "connected_slaves", "1");
    assert!(read_snapshot(&mut link, &eof_mark).len() > 30_000_000);
}

#[test]
fn partial_resync_that_would_exceed_the_output_limit_is_refused() {
    let limit = ["--client-output-buffer-limit", "replica 16kb 0 0", "--repl-backlog-size", "16kb"];
    let primary = start(&limit);
    ReplicationLink::connect(&primary).request_sync();
    let mut client = primary.connect();
    // The backlog is trimmed in blocks of 64 KB, so it keeps all of this.
    client.call(&["SET", "key", &"x".repeat(40_000)]).unwrap();
    let replid = client.get_info_field("master_replid");
    for (offset, expected) in [(1, "+FULLRESYNC"), (30_000, "+CONTINUE")] {
        let mut link = ReplicationLink::connect(&primary);
        link.send(format!("PSYNC {replid} {offset}\r\n"));
        let reply = link.0.lines().map(Result::unwrap).find(|line| !line.is_empty()).unwrap();
        assert!(reply.starts_with(expected), "offset {offset}: {reply}");
    }
}
