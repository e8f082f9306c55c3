//! The commands that walk keys, on a store that is partitioned by slot.

use std::collections::BTreeSet;

use kuai::os::heap;
use kuai::structures::arena;

use super::{PEER_ID, check_node_transcript, start_with_role};
use crate::disk::Disk;
use crate::session::Session;

/// A node whose slots include those of the tags `b` and `f`, and which stores any key.
fn start_populated(options: &[&str]) -> Session {
    let mut session = start_with_role(Disk::default(), "master -", "0-8191", options);
    session.run_transcript("> DEBUG POPULATE 5000 key\nOK\n> DEBUG POPULATE 3000 {b}\nOK");
    session
}

fn parse_strings(reply: &str) -> Vec<String> {
    reply.split('"').skip(1).step_by(2).map(String::from).collect()
}

/// Returns the keys of a whole SCAN, and the number of calls. `after_call` runs between them.
fn scan_all(
    session: &mut Session,
    options: &str,
    mut after_call: impl FnMut(&mut Session, usize),
) -> (BTreeSet<String>, usize) {
    let (mut keys, mut cursor) = (BTreeSet::new(), "0".to_owned());
    for call_count in 1.. {
        let mut strings =
            parse_strings(&session.run(&format!("SCAN {cursor} COUNT 100 {options}")));
        cursor = strings.remove(0);
        keys.extend(strings);
        if cursor == "0" {
            return (keys, call_count);
        }
        after_call(session, call_count);
    }
    unreachable!()
}

#[test]
fn slots_are_counted_and_listed() {
    check_node_transcript(
        r#"
        > CLUSTER KEYSLOT {b}anything
        3300
        > MSET b 1 {b}x 2
        OK
        > SET f 1
        OK
        > CLUSTER COUNTKEYSINSLOT 3300
        2
        > CLUSTER GETKEYSINSLOT 3168 10
        ["f"]
        > CLUSTER GETKEYSINSLOT 3300 0
        []
        > CLUSTER COUNTKEYSINSLOT 16384
        (error) ERR Invalid slot
        > CLUSTER GETKEYSINSLOT 0 -1
        (error) ERR Invalid slot or number of keys
        "#,
    );
}

#[test]
fn slot_stats_report_the_enabled_metrics() {
    check_node_transcript(
        r#"
        > CLUSTER SLOT-STATS ORDERBY network-bytes-in
        (error) ERR Unrecognized sort metric for ORDERBY.
        > CONFIG SET cluster-slot-stats-enabled net
        OK
        > SET b 1
        OK
        > GET f
        nil
        > CLUSTER SLOT-STATS SLOTSRANGE 3300 3300
        [[3300, ["key-count", 1, "network-bytes-in", 27, "network-bytes-out", 5]]]
        > CLUSTER SLOT-STATS ORDERBY network-bytes-in LIMIT 3
        [[3300, ...], [3168, ...], [0, ...]]
        > CLUSTER SLOT-STATS SLOTSRANGE 8192 16383
        []
        > CONFIG RESETSTAT
        OK
        > CLUSTER SLOT-STATS ORDERBY key-count LIMIT 1
        [[3300, ["key-count", 1, "network-bytes-in", 0, "network-bytes-out", 0]]]
        "#,
    );
}

#[test]
fn a_slot_is_emptied_by_listing_and_deleting() {
    let mut session = start_populated(&[]);
    let mut deleted_count = 0;
    while let keys = parse_strings(&session.run("CLUSTER GETKEYSINSLOT 3300 50"))
        && !keys.is_empty()
    {
        assert_eq!(session.run(&format!("DEL {}", keys.join(" "))), keys.len().to_string());
        deleted_count += keys.iter().filter(|key| key.starts_with("{b}")).count();
    }
    assert_eq!(deleted_count, 3000);
    session.keys.key_store().check_invariants();
}

#[test]
fn scan_misses_no_key_across_splits_and_reloads() {
    let mut session = start_populated(&[]);
    let expected = BTreeSet::from_iter(parse_strings(&session.run("KEYS *")));
    assert_eq!(expected.len(), 8000);
    let (keys, _) = scan_all(&mut session, "", |session, call_count| match call_count {
        3 => _ = session.run("DEBUG POPULATE 5000 more"),
        10 | 40 => assert_eq!(session.run("DEBUG RELOAD"), "OK"),
        _ => {}
    });
    assert!(keys.is_superset(&expected));
}

#[test]
fn a_pattern_with_a_hash_tag_scans_only_its_partition() {
    let mut session = start_populated(&[]);
    session.run("MSET {f}1 x {f}2 x");
    let (keys, call_count) = scan_all(&mut session, "MATCH {f}*", |_, _| {});
    assert_eq!(Vec::from_iter(keys), ["{f}1", "{f}2"]);
    assert!(call_count <= 21, "{call_count}");
    assert_eq!(scan_all(&mut session, "MATCH {b}*", |_, _| {}).0.len(), 3000);
    assert_eq!(parse_strings(&session.run("KEYS {b}*")).len(), 3000);
}

#[test]
fn sliced_keys_lists_the_data_set_at_its_end() {
    let mut session = start_populated(&["--incremental-threshold", "0"]);
    session.are_slices_stopped = true;
    assert_eq!(session.run("KEYS *"), "");
    let mut step_count = 0;
    let reply = loop {
        step_count += 1;
        // These split a partition, and change keys on both sides of the cursor.
        let pairs: Vec<_> = (0..20).map(|number| format!("{{f}}{step_count}:{number} x")).collect();
        session.run_transcript(&format!("2> MSET {}\nOK", pairs.join(" ")));
        session.run_transcript(&format!("2> DEL {{b}}:{step_count}\n1"));
        session.run_slices(2);
        let reply = crate::session::format_replies(&session.exchange(1, b""));
        if !reply.is_empty() {
            break reply;
        }
    };
    assert!(step_count > 20, "{step_count}");
    let mut listed = parse_strings(&reply);
    let stored =
        session.keys.key_store().iter().map(|entry| entry.key().escape_ascii().to_string());
    let mut expected: Vec<_> = stored.collect();
    listed.sort();
    expected.sort();
    assert_eq!(listed, expected);
}

#[test]
fn a_snapshot_has_one_instant_while_partitions_split() {
    let mut session = start_populated(&[]);
    let digest = session.run("DEBUG DIGEST");
    session.run_transcript("> BGSAVE\nBackground saving started");
    for round in 0..10 {
        for _ in 0..50 {
            session.keys.snapshot_step();
        }
        session.run(&format!("DEBUG POPULATE 1000 more{round}"));
    }
    assert!(session.keys.is_snapshotting());
    while session.run("INFO persistence").contains("rdb_bgsave_in_progress:1") {
        session.advance_time(1);
    }
    session.run_transcript(&format!("> DEBUG RELOAD NOSAVE\nOK\n> DEBUG DIGEST\n{digest}"));
}

#[test]
fn eviction_compares_keys_across_slots() {
    let mut session = start_populated(&["--maxmemory-policy", "allkeys-lru"]);
    session.advance_time(10_000);
    for number in 0..3000 {
        session.run(&format!("GET {{b}}:{number}"));
    }
    let limit = heap::used_bytes() + arena::used_bytes() - 60_000;
    session.run(&format!("CONFIG SET maxmemory {limit}"));
    session.advance_time(100);
    let recent_count: usize = session.run("CLUSTER COUNTKEYSINSLOT 3300").parse().unwrap();
    let key_count: usize = session.run("DBSIZE").parse().unwrap();
    assert!(key_count < 7000 && recent_count > 2950, "{recent_count} of {key_count}");
}

#[test]
fn a_snapshot_with_other_databases_is_refused() {
    let mut standalone = Session::new(&[]);
    standalone.run_transcript("> SELECT 1\nOK\n> SET b 1\nOK\n> SAVE\nOK");
    let options = ["--cluster-enabled", "yes"];
    let error = Session::start(standalone.disk.image().after_kill(), &options).err().unwrap();
    assert!(error.to_string().contains("a cluster node has only database 0"), "{error}");
}

#[test]
fn a_replica_loads_expired_keys() {
    let mut standalone = Session::new(&[]);
    standalone.run_transcript("> SET a 1 PX 100\nOK\n> SAVE\nOK\n+200ms");
    let disk = standalone.disk.image().after_kill();
    start_with_role(disk, &format!("slave {PEER_ID}"), "", &[]).run_transcript("> DBSIZE\n1");
}
