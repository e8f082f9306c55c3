//! A replica applies a long write in slices.

use kuai::resp::encode_request;

use super::{BIG, start_sliced};
use crate::persistence::full_sync::{encode_primary_output, run_full_sync};
use crate::session::Session;

/// The client that `run_full_sync` attaches.
pub(super) const PRIMARY: usize = 9;

pub(super) fn start_replica(options: &[&str]) -> Session {
    let snapshot = encode_primary_output(&mut start_sliced(&[]));
    let mut replica = Session::new(&[&["--incremental-threshold", "0"], options].concat());
    replica.run("REPLICAOF primary 6379");
    assert!(run_full_sync(&mut replica, &snapshot));
    replica.are_slices_stopped = true;
    replica
}

/// Returns the number of bytes sent.
pub fn send_stream(replica: &mut Session, lines: &[&str]) -> usize {
    let mut stream = Vec::new();
    for line in lines {
        encode_request(&mut stream, &Vec::from_iter(line.split(' ')));
    }
    replica.exchange(PRIMARY, &stream);
    stream.len()
}

#[track_caller]
pub(super) fn assert_offset(replica: &mut Session, expected: usize) {
    let info = replica.send(8, &["INFO", "replication"]);
    assert!(info.contains(&format!("master_repl_offset:{expected}\\r")), "{info}");
}

#[test]
fn the_offset_counts_a_sliced_write_once_it_is_complete() {
    let mut replica = start_replica(&[]);
    let first_len = send_stream(&mut replica, &["SET a 1"]);
    let rest_len = send_stream(&mut replica, &["LTRIM list 0 0", "SET a 2"]);
    replica.run_transcript("slices 3\n> GET a\n\"1\"\n2> LLEN list");
    assert_offset(&mut replica, first_len);
    replica.run_transcript("slices resume\n2< 1\n> GET a\n\"2\"");
    assert_offset(&mut replica, first_len + rest_len);
}

#[test]
fn the_stream_waits_for_a_reader() {
    let mut replica = start_replica(&[]);
    replica.run("SMEMBERS big");
    let len = send_stream(&mut replica, &["MULTI", "SET a 1", "DEL big", "EXEC"]);
    assert_offset(&mut replica, 0);
    replica.run_transcript(&format!("slices resume\n1< {BIG}\n> EXISTS a big\n1"));
    assert_offset(&mut replica, len);
}

#[test]
fn a_write_outlasts_its_link_and_precedes_the_next_handshake() {
    let mut replica = start_replica(&[]);
    let len = send_stream(&mut replica, &["LTRIM list 0 0"]);
    replica.run_transcript("slices 3\n9 leaves\n+2000ms");
    replica.attach_primary(PRIMARY);
    assert_offset(&mut replica, len);
    assert_eq!(replica.run("LLEN list"), "1");
}
