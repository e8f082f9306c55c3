//! Reads of long strings, and writes that first copy or pad one.

use super::{assert_slicing_changes_nothing, check_sliced_transcript};
use crate::session::Session;

/// `full` has no spare capacity, `spare` has 350 KB, and `shared` shares its block with `original`.
const SETUP: [&str; 8] = [
    "SETRANGE full 524285 end",
    "SETRANGE spare 700000 x",
    "SETRANGE spare 710000 y",
    "SETRANGE original 400000 end",
    "COPY original shared",
    "PEXPIRE shared 5000",
    "SET number 7 PX 5000",
    "LPUSH list element",
];

#[test]
fn string_reads_have_the_same_effects_in_slices() {
    let expected = format!("\"{}en\"", "\\x00".repeat(524_284));
    assert!(assert_slicing_changes_nothing(&SETUP, "GETRANGE full 1 -2", 5) == expected);
    assert_slicing_changes_nothing(&SETUP, "DIGEST full", 5);
    for command in ["GETRANGE number 0 -1", "GETRANGE list 0 -1", "DIGEST missing"] {
        assert_slicing_changes_nothing(&SETUP, command, 0);
    }
}

#[test]
fn digest_of_a_long_string_equals_its_one_shot_hash() {
    let value = "abcdefg".repeat(30_000);
    let expected = format!("\"{:016x}\"", xxhash_rust::xxh3::xxh3_64(value.as_bytes()));
    assert_eq!(
        assert_slicing_changes_nothing(&[format!("SET key {value}")], "DIGEST key", 3),
        expected
    );
}

#[test]
fn string_writes_have_the_same_effects_in_slices() {
    for (command, expected) in [
        ("APPEND full x", "524289"),
        ("APPEND shared x", "400004"),
        ("SETRANGE shared 5 x", "400003"),
        ("SETRANGE spare 1000000 x", "1000001"),
        ("SETRANGE number 300000 x", "300001"),
        ("SETRANGE missing 300000 x", "300001"),
        ("SETBIT shared 0 0", "0"),
        ("SETBIT missing 4000000 0", "0"),
        ("BITFIELD full SET u8 8000000 5 GET u8 #524285", "[0, 101]"),
    ] {
        assert_eq!(assert_slicing_changes_nothing(&SETUP, command, 4), expected);
    }
    assert_slicing_changes_nothing(&SETUP, "SETBIT list 4000000 1", 0);
}

#[test]
fn padding_keeps_the_content_and_ttl_and_is_propagated() {
    let mut session = Session::new(&["--notify-keyspace-events", "En$"]);
    for line in SETUP {
        session.run(line);
    }
    session.take_propagated();
    session.run_transcript(
        r#"
        > SETBIT shared 8000000 0
        0
        > GETRANGE shared 400000 400003
        "end\x00"
        > PTTL shared
        5000
        > STRLEN original
        400003
        > SETRANGE number 300000 x
        300001
        > GETRANGE number 0 1
        "7\x00"
        > PTTL number
        5000
        "#,
    );
    assert!(session.take_propagated().contains("SETBIT shared 8000000 0"));
    session.run_transcript(
        r#"
        2> SUBSCRIBE __keyevent@0__:new __keyevent@0__:setbit
        ...
        > SETBIT created 8000000 1
        0
        2< ["message", "__keyevent@0__:new", "created"] ["message", "__keyevent@0__:setbit", "created"]
        "#,
    );
}

#[test]
fn a_limit_that_is_lowered_during_padding_does_not_fail_the_write() {
    check_sliced_transcript(
        "
        > SETRANGE key 2000000 x
        2> CONFIG SET proto-max-bulk-len 1mb
        OK
        2> STRLEN key
        slices resume
        1< 2000001
        2< 2000001
        > SETRANGE key 2000001 x
        (error) ERR string exceeds maximum allowed size...
        ",
    );
}

#[test]
fn incrbyfloat_rejects_a_value_of_5120_bytes() {
    let mut session = Session::new(&[]);
    for (len, expected) in [(5119, "\"2\""), (5120, "(error) ERR value is not a valid float")] {
        session.run(&format!("SET key {}1", "0".repeat(len - 1)));
        assert_eq!(session.run("INCRBYFLOAT key 1"), expected);
    }
}
