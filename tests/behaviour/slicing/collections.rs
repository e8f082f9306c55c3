//! Incremental commands on hashes, sets and lists.

use std::collections::HashSet;

use kuai::client::ClientFlags;

use super::{append_words, assert_slicing_changes_nothing, start_sliced};
use crate::session::{Session, format_replies};

/// Runs `command`, which must be sliced, to its end. Returns the strings of its flat reply.
#[track_caller]
fn run_sliced(session: &mut Session, command: &str) -> Vec<String> {
    session.are_slices_stopped = true;
    session.send(1, &Vec::from_iter(command.split(' ')));
    assert!(session.get_flags(1).contains(ClientFlags::SLICED), "{command} is not sliced");
    session.are_slices_stopped = false;
    session.run_slices(usize::MAX);
    let reply = format_replies(&session.exchange(1, b""));
    reply.split('"').skip(1).step_by(2).map(str::to_owned).collect()
}

#[test]
fn hash_reads_have_the_same_effects_in_slices() {
    for len in [20, 600] {
        let setup = [append_words("HSET hash", "f", 0..2 * len), "SET string x".to_owned()];
        let with_ttl = [&setup[0], "HEXPIRE hash 100 FIELDS 1 f0"];
        for name in ["HGETALL", "HKEYS", "HVALS"] {
            assert_slicing_changes_nothing(&setup, &format!("{name} hash"), len);
            assert_slicing_changes_nothing(&with_ttl, &format!("{name} hash"), len);
            assert_slicing_changes_nothing(&setup, &format!("{name} missing"), 0);
            assert_slicing_changes_nothing(&setup, &format!("{name} string"), 0);
        }
    }
}

#[test]
fn scans_have_the_same_effects_in_slices() {
    let setup = [append_words("HSET hash", "f", 0..1200), append_words("SADD set", "m", 0..600)];
    for command in [
        "HSCAN hash 0 COUNT 100000",
        "HSCAN hash 0 COUNT 300 NOVALUES",
        "HSCAN hash 0 COUNT 100000 MATCH absent*",
        "SSCAN set 0 COUNT 100000 MATCH m1*",
        "SSCAN set 0 COUNT 300",
    ] {
        assert_slicing_changes_nothing(&setup, command, 5);
    }
}

#[test]
fn random_samples_are_sliced() {
    let mut session = start_sliced(&[]);
    session.are_slices_stopped = false;
    session.run(&append_words("SADD set", "m", 0..5000));
    session.run(&append_words("HSET hash", "m", 0..10_000));
    for command in ["SRANDMEMBER set", "HRANDFIELD hash"] {
        for count in [100, 3000, 6000] {
            let sample = run_sliced(&mut session, &format!("{command} {count}"));
            assert_eq!(sample.len(), count.min(5000));
            assert_eq!(HashSet::<_>::from_iter(&sample).len(), sample.len());
            assert_eq!(run_sliced(&mut session, &format!("{command} -{count}")).len(), count);
        }
    }
}

#[test]
fn expired_fields_are_skipped_and_removed_in_slices() {
    let mut session = Session::new(&["--incremental-threshold", "100"]);
    session.run("DEBUG SET-ACTIVE-EXPIRE 0");
    let pairs = (0..3000).map(|index| format!(" f{index} v"));
    session.run(&format!("HSETEX hash PX 10 FIELDS 3000{}", String::from_iter(pairs)));
    session.run("HSET hash live v");
    session.run("CONFIG SET incremental-threshold 0");
    session.advance_time(100);
    session.take_propagated();
    assert_eq!(run_sliced(&mut session, "HKEYS hash"), ["live"]);
    assert_eq!(session.run("HLEN hash"), "3001");
    assert_eq!(run_sliced(&mut session, "HRANDFIELD hash -2"), ["live", "live"]);
    assert_eq!(session.run("HLEN hash"), "1");
    assert_eq!(session.take_propagated().matches("HDEL").count(), 3000);
}

#[test]
fn spop_propagates_its_members_once_it_is_complete() {
    let mut session = Session::new(&["--incremental-threshold", "0"]);
    session.run(&append_words("SADD set", "m", 0..3000));
    session.take_propagated();
    session.are_slices_stopped = true;
    session.send(1, &["SPOP", "set", "2500"]);
    session.run_slices(2000);
    assert_eq!(session.take_propagated(), "");
    session.are_slices_stopped = false;
    session.run_slices(usize::MAX);
    let reply = format_replies(&session.exchange(1, b""));
    let popped = Vec::from_iter(reply.split('"').skip(1).step_by(2));
    let propagated = session.take_propagated();
    let removed = propagated.lines().filter_map(|line| line.strip_prefix("SREM set "));
    assert_eq!(Vec::from_iter(removed.flat_map(|members| members.split(' '))), popped);
    assert_eq!(HashSet::<_>::from_iter(&popped).len(), 2500);
    assert_eq!(session.run("SCARD set"), "500");
}

#[test]
fn spop_of_a_whole_set_has_the_same_effects_in_slices() {
    for prefix in ["", "m"] {
        assert_slicing_changes_nothing(
            &[append_words("SADD set", prefix, 0..300)],
            "SPOP set 300",
            300,
        );
    }
}

#[test]
fn list_commands_have_the_same_effects_in_slices() {
    for (node_limit, min_slice_count) in [(8, 5), (-2, 0)] {
        let setup = [
            format!("CONFIG SET list-max-listpack-size {node_limit}"),
            append_words("RPUSH list", "e", 0..100),
            append_words("RPUSH list", "e", 0..100),
            format!("RPUSH equal{}", " e".repeat(100)),
            "SET string x".to_owned(),
        ];
        for command in [
            "LRANGE list 3 -4",
            "LPOS list e99",
            "LPOS list e5 RANK -2",
            "LPOS list e5 COUNT 0 MAXLEN 150",
            "LPOS list absent",
            "LPOS equal e RANK 20 COUNT 50",
            "LINSERT list BEFORE e90 new",
            "LINSERT list AFTER absent new",
            "LREM list 0 e50",
            "LREM list -1 e5",
            "LREM equal 0 e",
            "LREM equal -97 e",
            "LPOP list 198",
            "RPOP list 1000",
            "LMPOP 2 missing list RIGHT COUNT 150",
            "BLMPOP 0 2 missing list LEFT COUNT 150",
        ] {
            assert_slicing_changes_nothing(&setup, command, min_slice_count);
        }
        for command in ["LPOP list 0", "LREM missing 0 e", "LMPOP 2 string list LEFT COUNT 9"] {
            assert_slicing_changes_nothing(&setup, command, 0);
        }
    }
}

#[test]
fn scan_with_a_large_count_runs_in_slices_and_delays_only_writers() {
    let setup = [append_words("MSET", "key:", 0..1000)];
    assert_slicing_changes_nothing(&setup, "SCAN 0 COUNT 100000 MATCH key:76 TYPE string", 50);
    let mut session = super::start_sliced(&[]);
    session.run(&append_words("MSET", "key:", 0..200));
    session.run_transcript(
        r#"
        > SCAN 0 COUNT 100000 MATCH l*
        2> SCAN 0 COUNT 1000 MATCH l*
        ["0", ["list"]]
        2> RENAME list later
        slices resume
        1< ["0", ["list"]]
        2< OK
        "#,
    );
}
