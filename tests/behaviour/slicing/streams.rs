//! Incremental commands on streams.

use super::{append_words, assert_slicing_changes_nothing};
use crate::persistence::dump_restore::{dump, restore};
use crate::session::Session;

/// The streams `s` and `t`, in nodes of five entries. Of the 300 entries of `s`, 200 are pending for
/// `ann` in the group `g`, and ten of those are deleted.
fn build_setup() -> Vec<String> {
    let mut lines = vec!["CONFIG SET stream-node-max-entries 5".to_owned()];
    lines.extend((1..=300).map(|id| format!("XADD s {id} field {id}")));
    lines.extend((1..=20).map(|id| format!("XADD t {id} field {id}")));
    lines.extend(
        [
            "XGROUP CREATE s g 0",
            "XGROUP CREATE s unread 0",
            "XGROUP CREATE t g 0",
            "XREADGROUP GROUP g ann COUNT 200 STREAMS s >",
            "XGROUP SETID s unread 250",
        ]
        .map(str::to_owned),
    );
    lines.push(append_words("XDEL s", "", 150..160));
    lines
}

const DELIVERIES: [&str; 10] = [
    "XREADGROUP GROUP g bob STREAMS s >",
    "XREADGROUP GROUP g bob BLOCK 0 COUNT 15 NOACK STREAMS s t > >",
    "XREADGROUP GROUP g ann STREAMS t s > 20",
    "XREADGROUP GROUP g ann COUNT 30 STREAMS s s > >",
    "XREADGROUP GROUP g bob CLAIM 0 STREAMS s >",
    "XREADGROUP GROUP g bob BLOCK 0 COUNT 170 CLAIM 0 STREAMS s >",
    "XREADGROUP GROUP g bob CLAIM 100000 STREAMS s >",
    "XAUTOCLAIM s g bob 0 0 COUNT 1000",
    "XAUTOCLAIM s g bob 0 100 COUNT 70 JUSTID",
    "XAUTOCLAIM s g bob 100000 0 COUNT 10",
];

#[test]
fn stream_reads_have_the_same_effects_in_slices() {
    let setup = build_setup();
    for command in [
        "XRANGE s - +",
        "XREVRANGE s 250 - COUNT 120",
        "XREAD STREAMS s 0",
        "XREAD BLOCK 0 STREAMS t missing s 5 0 100",
        "XREAD STREAMS s t 0 invalid",
        "XPENDING s g - + 1000",
        "XPENDING s g IDLE 100000 - + 1000 ann",
        "XINFO STREAM s FULL COUNT 0",
    ] {
        assert_slicing_changes_nothing(&setup, command, 100);
    }
}

#[test]
fn stream_removals_have_the_same_effects_in_slices() {
    let setup = build_setup();
    for command in [
        "XTRIM s MAXLEN 12",
        "XTRIM s MINID ~ 283 LIMIT 200",
        "XTRIM s DELREF MINID 283",
        "XTRIM s ACKED MAXLEN 0",
        "XADD s MAXLEN ~ 12 301 field value",
        "XADD s DELREF MAXLEN 0 301 field value",
        "XGROUP DELCONSUMER s g ann",
    ] {
        assert_slicing_changes_nothing(&setup, command, 20);
    }
    for command in ["XADD s MAXLEN 12 5 field value", "XGROUP DESTROY s g"] {
        assert_slicing_changes_nothing(&setup, command, 0);
    }
}

#[test]
fn deliveries_have_the_same_effects_in_slices() {
    let setup = build_setup();
    for command in DELIVERIES {
        assert_slicing_changes_nothing(&setup, command, 20);
    }
}

#[test]
fn the_first_claim_or_release_sorts_the_pending_entries_in_slices() {
    let mut setup = build_setup();
    setup.push("XGROUP SETID s g $".to_owned());
    for (command, min_slice_count) in [
        ("XNACK s g FAIL IDS 1 7-0", 400),
        ("XREADGROUP GROUP g bob COUNT 1 CLAIM 0 STREAMS s >", 400),
        ("XREADGROUP GROUP g bob CLAIM 100000 STREAMS s >", 400),
        // A command that blocks must not have been sliced.
        ("XREADGROUP GROUP g bob BLOCK 0 CLAIM 100000 STREAMS s >", 0),
    ] {
        assert_slicing_changes_nothing(&setup, command, min_slice_count);
    }
}

#[test]
fn many_consumers_and_producers_are_dumped_and_copied_in_slices() {
    let mut setup = vec!["XGROUP CREATE s g 0 MKSTREAM".to_owned()];
    let long_name = "x".repeat(500);
    for index in 0..300 {
        setup.push(format!("XGROUP CREATECONSUMER s g {long_name}{index}"));
        setup.push(format!("XADD s IDMP p{index} {long_name} * field value"));
    }
    let setup = [&["CONFIG SET rdbcompression no".to_owned()], &setup[..]].concat();
    assert_slicing_changes_nothing(&setup, "DUMP s", 10);
    assert_slicing_changes_nothing(&setup, "COPY s copy", 600);
    let mut session = Session::new(&[]);
    for line in setup {
        session.run(&line);
    }
    let expected = session.run("XINFO STREAM s FULL");
    let payload = dump(&mut session, "s");
    assert_eq!(restore(&mut session, &payload), "OK");
    session.run("COPY s duplicate");
    for key in ["copy", "duplicate"] {
        assert!(session.run(&format!("XINFO STREAM {key} FULL")) == expected, "{key}");
    }
}

#[test]
fn propagated_deliveries_reproduce_the_pending_entries() {
    for command in DELIVERIES {
        let [mut primary, mut copy] = [(); 2].map(|()| {
            let mut session = Session::new(&["--incremental-threshold", "0"]);
            for line in build_setup() {
                session.run(&line);
            }
            session
        });
        primary.take_propagated();
        primary.run(command);
        for line in primary.take_propagated().lines() {
            assert!(!copy.run(line).contains("(error)"), "{line}");
        }
        for query in ["XPENDING s g - + 1000", "XPENDING t g - + 1000", "XINFO GROUPS s"] {
            assert_eq!(copy.run(query), primary.run(query), "{command}: {query}");
        }
    }
}
