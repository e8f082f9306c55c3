//! Requests to a cluster node. It starts from a `nodes.conf`, and its peers never connect.

mod keys;
mod lost_slots;
mod migration;
mod redirects;

use crate::disk::Disk;
use crate::session::Session;

/// This node has slots 0 to 8191, with the keys `b` (3300) and `f` (3168).
const MY_ID: &str = "1111111111111111111111111111111111111111";
/// The other primary, on port 7002, has the rest, with the key `a` (15495).
const PEER_ID: &str = "2222222222222222222222222222222222222222";

const MOVED_A: &str = "(error) MOVED 15495 127.0.0.1:7002";
const CROSS_SLOT: &str = "(error) CROSSSLOT Keys in request don't hash to the same slot";

const CLUSTER_OPTIONS: &[&str] =
    &["--cluster-enabled", "yes", "--cluster-node-timeout", "1000000000"];

/// This node's line has `role` after its address and `slots` at its end.
fn write_nodes_file(disk: &Disk, role: &str, slots: &str) {
    let nodes = format!(
        "{MY_ID} 127.0.0.1:7001@17001 myself,{role} 0 0 1 connected {slots}\n\
         {PEER_ID} 127.0.0.1:7002@17002 master - 0 0 2 connected 8192-16383\n\
         vars currentEpoch 2 lastVoteEpoch 0\n"
    );
    disk.write_file("/nodes.conf", nodes.as_bytes());
}

fn start_with_role(disk: Disk, role: &str, slots: &str, options: &[&str]) -> Session {
    write_nodes_file(&disk, role, slots);
    skip_start_delay(Session::start(disk, &[CLUSTER_OPTIONS, options].concat()).unwrap())
}

/// Starts a primary whose AOF is frozen except during [`Session::thaw_disk`].
fn start_frozen_node(disk: Disk, slots: &str) -> Session {
    write_nodes_file(&disk, "master -", slots);
    skip_start_delay(Session::start_frozen(disk, CLUSTER_OPTIONS))
}

/// A restarted primary waits two seconds before it serves keys.
fn skip_start_delay(mut session: Session) -> Session {
    for _ in 0..30 {
        session.advance_time(100);
    }
    session
}

fn start_node(options: &[&str]) -> Session {
    start_with_role(Disk::default(), "master -", "0-8191", options)
}

#[track_caller]
fn check_node_transcript(text: &str) {
    start_node(&[]).run_transcript(text);
}
