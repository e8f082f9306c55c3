//! Each incremental command gives the same result whether or not it is sliced.

use super::{append_words, assert_slicing_changes_nothing};
use crate::session::Session;

fn create_sets() -> Vec<String> {
    vec![
        append_words("SADD first", "m", 0..600),
        append_words("SADD second", "m", 300..900),
        append_words("SADD small", "m", 280..320),
        append_words("SADD integers", "", 0..200),
        append_words("SADD even", "2", 0..200),
        "SET text x".into(),
    ]
}

#[test]
fn smembers() {
    for (key, min_slice_count) in
        [("first", 600), ("small", 40), ("integers", 200), ("none", 0), ("text", 0)]
    {
        assert_slicing_changes_nothing(&create_sets(), &format!("SMEMBERS {key}"), min_slice_count);
    }
}

#[test]
fn set_algebra() {
    let many_sets = "first second small integers even small small small small small second";
    for keys in ["first second", "first small", "integers even", "first none", many_sets] {
        for operation in ["SUNION", "SINTER", "SDIFF"] {
            let min_slice_count = usize::from((operation, keys) != ("SINTER", "first none"));
            for command in [format!("{operation} {keys}"), format!("{operation}STORE first {keys}")]
            {
                assert_slicing_changes_nothing(&create_sets(), &command, min_slice_count);
            }
        }
    }
    for (command, expected, min_slice_count) in [
        ("SUNIONSTORE text first second", "900", 40),
        ("SINTERCARD 2 first second", "300", 4),
        ("SINTERCARD 2 first second LIMIT 100", "100", 2),
    ] {
        assert_eq!(
            assert_slicing_changes_nothing(&create_sets(), command, min_slice_count),
            expected
        );
    }
    assert_slicing_changes_nothing(&create_sets(), "SUNIONSTORE result first none text", 0);
}

#[test]
fn ltrim() {
    let setup =
        ["CONFIG SET list-max-listpack-size 4".into(), append_words("RPUSH list", "", 0..200)];
    for (range, min_slice_count) in [("50 -51", 100), ("1 0", 200), ("0 0", 199), ("0 -1", 0)] {
        assert_slicing_changes_nothing(&setup, &format!("LTRIM list {range}"), min_slice_count);
    }
}

#[test]
fn a_reply_of_many_blocks_arrives_whole_and_in_order() {
    let mut setup = Vec::new();
    for start in (0..12_000).step_by(400) {
        setup.push(append_words("SADD set", &"m".repeat(40), start..start + 400));
    }
    let get_replies = |threshold| {
        let mut session = Session::new(&["--incremental-threshold", threshold]);
        setup.iter().for_each(|line| _ = session.run(line));
        session.exchange(1, b"PING\r\nSUNION set\r\nSMEMBERS set\r\nPING\r\n")
    };
    assert!(get_replies("1000") == get_replies("1000000000"));
}

#[test]
fn a_small_value_is_not_sliced_by_default() {
    let mut session = Session::new(&["--incremental-threshold", "8192"]);
    session.run(&append_words("SADD set", "m", 0..1000));
    session.run("SMEMBERS set");
    session.run("SUNIONSTORE copy set");
    assert!(session.run("INFO stats").contains("total_sliced_commands:0"));
}
