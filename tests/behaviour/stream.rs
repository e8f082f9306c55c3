use crate::session::{Session, check_transcript};

/// A stream `s` with the entries 1-0 to `count`-0, in nodes of three.
pub fn start_with_entries(count: usize) -> Session {
    let mut session = Session::new(&["--stream-node-max-entries", "3"]);
    for number in 1..=count {
        assert_eq!(session.run(&format!("XADD s {number} n {number}")), format!("\"{number}-0\""));
    }
    session
}

#[test]
fn ids_follow_the_clock_and_only_grow() {
    check_transcript(
        r#"
        > XADD s * a 1
        "1800000000000-0"
        > XADD s * a 2
        "1800000000000-1"
        +5ms
        > XADD s * a 3
        "1800000000005-0"
        > XADD s 1800000000005-* a 4
        "1800000000005-1"
        > XADD s 1800000000005-1 a 5
        (error) ERR The ID specified in XADD is equal or smaller than the target stream top item
        > XADD s 1900000000000-18446744073709551615 a 6
        "1900000000000-18446744073709551615"
        > XADD s * a 7
        "1900000000001-0"
        > XSETID s 18446744073709551615-18446744073709551615
        OK
        > XADD s * a 8
        (error) ERR The stream has exhausted the last possible ID, unable to add more items
        > XADD other 0-0 a 1
        (error) ERR The ID specified in XADD must be greater than 0-0
        > XADD other NOMKSTREAM * a 1
        nil
        > EXISTS other
        0
        "#,
    );
}

#[test]
fn ranges_run_both_ways_and_skip_deleted_entries() {
    start_with_entries(7).run_transcript(
        r#"
        > XDEL s 3 4 99
        2
        > XDEL s 5 nonsense
        (error) ERR Invalid stream ID specified as stream command argument
        > XRANGE s (1 + COUNT 2
        [["2-0", ["n", "2"]], ["5-0", ["n", "5"]]]
        > XREVRANGE s 5 (1
        [["5-0", ["n", "5"]], ["2-0", ["n", "2"]]]
        > XRANGE s 6 5
        []
        > XRANGE s - + COUNT 0
        nil[]
        > XTRIM s MAXLEN 0
        5
        > TYPE s
        stream
        "#,
    );
}

#[test]
fn approximate_trimming_takes_whole_nodes_and_is_propagated_exactly() {
    let mut session = start_with_entries(10);
    session.take_propagated();
    session.run_transcript(
        r#"
        > XTRIM s MAXLEN ~ 8
        0
        > XTRIM s MAXLEN ~ 0 LIMIT 5
        3
        > XADD s MINID ~ 9 * a b
        "1800000000000-0"
        > XLEN s
        5
        "#,
    );
    assert_eq!(
        session.take_propagated(),
        "SELECT 0\nXTRIM s MAXLEN = 7\nXADD s MAXLEN = 5 1800000000000-0 a b"
    );
}

#[test]
fn every_blocked_reader_gets_entries_added_after_it_blocked() {
    start_with_entries(1).run_transcript(
        r#"
        2> XREAD BLOCK 0 STREAMS other s $ $
        3> HELLO 3
        {...}
        3> XREAD BLOCK 0 STREAMS s 1
        4> XREAD BLOCK 100 STREAMS s 5
        > XADD s 2 n 2
        "2-0"
        2< [["s", [["2-0", ["n", "2"]]]]]
        3< {"s": [["2-0", ["n", "2"]]]}
        4<
        +101ms
        4< nil[]
        > XREAD STREAMS s +
        [["s", [["2-0", ["n", "2"]]]]]
        "#,
    );
}

#[test]
fn repeated_message_is_added_once_until_its_token_expires() {
    check_transcript(
        r#"
        > XADD s IDMP till receipt-1 * total 5
        "1800000000000-0"
        > XADD s IDMPAUTO till * a 1 b 2
        "1800000000000-1"
        +99999ms
        > XADD s IDMP till receipt-1 * total 5
        "1800000000000-0"
        > XADD s IDMPAUTO till * b 2 a 1
        "1800000000000-1"
        > XINFO STREAM s
        ["length", 2, ..."pids-tracked", 1, "iids-tracked", 2, "iids-added", 2, "iids-duplicates", 2, ...
        +1ms
        > XADD s IDMP till receipt-1 * total 5
        "1800000100000-0"
        > XCFGSET s IDMP-MAXSIZE 1
        OK
        > XIDMPRECORD s till a 1800000100000-0
        OK
        > XADD s IDMP till a * total 5
        "1800000100000-0"
        > XADD s IDMP till b * total 5
        "1800000100000-1"
        > XADD s IDMP till a * total 5
        "1800000100000-2"
        "#,
    );
}
