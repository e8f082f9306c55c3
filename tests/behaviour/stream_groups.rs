use kuai::engine::Origin;
use kuai::resp::encode_request;

use crate::session::Session;
use crate::stream::start_with_entries;

/// Entries 1 to 5, of which the group `g` has given 1 and 2 to Ann.
fn start_with_group() -> Session {
    let mut session = start_with_entries(5);
    session.run_transcript(
        r#"
        > XGROUP CREATE s g 0
        OK
        > XREADGROUP GROUP g ann COUNT 2 STREAMS s >
        [["s", [["1-0", ["n", "1"]], ["2-0", ["n", "2"]]]]]
        "#,
    );
    session
}

#[test]
fn entry_is_pending_until_it_is_acknowledged() {
    start_with_group().run_transcript(
        r#"
        > XREADGROUP GROUP g bob COUNT 1 STREAMS s >
        [["s", [["3-0", ["n", "3"]]]]]
        > XPENDING s g
        [3, "1-0", "3-0", [["ann", "2"], ["bob", "1"]]]
        +40ms
        > XDEL s 2
        1
        > XREADGROUP GROUP g ann STREAMS s 0
        [["s", [["1-0", ["n", "1"]], ["2-0", nil[]]]]]
        > XACK s g 2 2 9
        1
        > XPENDING s g - + 10
        [["1-0", "ann", 0, 2], ["3-0", "bob", 40, 1]]
        > XGROUP DELCONSUMER s g bob
        1
        > XINFO CONSUMERS s g
        [["name", "ann", "pending", 1, "idle", 0, "inactive", 40]]
        "#,
    );
}

#[test]
fn lag_is_unknown_while_a_tombstone_follows_the_last_delivered_id() {
    start_with_group().run_transcript(
        r#"
        > XINFO GROUPS s
        [[..."last-delivered-id", "2-0", "entries-read", 2, "lag", 3]]
        > XDEL s 4
        1
        > XINFO GROUPS s
        [[..."entries-read", 2, "lag", nil]]
        > XREADGROUP GROUP g ann NOACK STREAMS s >
        [["s", [["3-0", ["n", "3"]], ["5-0", ["n", "5"]]]]]
        > XINFO GROUPS s
        [[..."pending", 2, "last-delivered-id", "5-0", "entries-read", 5, "lag", 0]]
        "#,
    );
}

#[test]
fn only_idle_or_released_entries_are_claimed() {
    start_with_group().run_transcript(
        r#"
        > XCLAIM s g bob 100 1
        []
        > XNACK s g SILENT IDS 1 2
        1
        > XPENDING s g - + 10
        [["1-0", "ann", 0, 1], ["2-0", "", -1, 0]]
        > XCLAIM s g bob 100 1 2
        [["2-0", ["n", "2"]]]
        +100ms
        > XDEL s 1
        1
        > XAUTOCLAIM s g cat 100 0 COUNT 1
        ["2-0", [], ["1-0"]]
        > XREADGROUP GROUP g cat COUNT 2 CLAIM 100 STREAMS s >
        [["s", [["2-0", ["n", "2"], 100, 1], ["3-0", ["n", "3"], 0, 0]]]]
        "#,
    );
}

#[test]
fn blocked_claim_wakes_when_an_entry_has_been_idle_long_enough() {
    start_with_group().run_transcript(
        r#"
        > XGROUP SETID s g $
        OK
        2> XREADGROUP GROUP g bob COUNT 1 BLOCK 1000 CLAIM 300 STREAMS s >
        3> XREADGROUP GROUP g cat BLOCK 2000 CLAIM 5000 STREAMS s >
        4> XREADGROUP GROUP g dan BLOCK 2000 CLAIM 5000 STREAMS s >
        +299ms
        2<
        +2ms
        2< [["s", [["1-0", ["n", "1"], 301, 1]]]]
        > XNACK s g FAIL IDS 1 2
        1
        3< [["s", [["2-0", ["n", "2"], ..., 1]]]]
        +1700ms
        4< nil[]
        "#,
    );
}

#[test]
fn blocked_claim_stays_blocked_during_a_write_pause() {
    start_with_group().run_transcript(
        r#"
        > XGROUP SETID s g $
        OK
        2> XREADGROUP GROUP g bob COUNT 1 BLOCK 0 CLAIM 300 STREAMS s >
        > CLIENT PAUSE 500 WRITE
        OK
        +400ms
        2<
        +101ms
        2< [["s", [["1-0", ["n", "1"], 501, 1]]]]
        "#,
    );
}

#[test]
fn blocked_consumers_are_served_in_order_and_unblocked_by_group_deletion() {
    start_with_entries(0).run_transcript(
        r#"
        > XGROUP CREATE s g $ MKSTREAM
        OK
        2> XREADGROUP GROUP g ann BLOCK 0 STREAMS s >
        3> XREADGROUP GROUP g bob BLOCK 0 STREAMS s >
        > XADD s 1 n 1
        "1-0"
        2< [["s", [["1-0", ["n", "1"]]]]]
        3<
        > XGROUP DESTROY s g
        1
        3< (error) NOGROUP No such key 's' or consumer group 'g' in XREADGROUP with GROUP option
        "#,
    );
}

#[test]
fn error_in_one_stream_leaves_the_others_unread() {
    start_with_group().run_transcript(
        r#"
        > XREADGROUP GROUP g bob STREAMS s missing > >
        (error) NOGROUP No such key 'missing'...
        > XINFO GROUPS s
        [["name", "g", "consumers", 1, "pending", 2, ...]]
        > COMMAND GETKEYS XREADGROUP COUNT 1 GROUP streams bob STREAMS s >
        ["s"]
        "#,
    );
}

#[test]
fn deletions_keep_drop_or_respect_references() {
    start_with_group().run_transcript(
        r#"
        > XDELEX s ACKED IDS 2 1 3
        [2, 2]
        > XACKDEL s g ACKED IDS 2 2 3
        [1, -1]
        > XTRIM s MAXLEN 0 ACKED
        0
        > XDELEX s IDS 1 1
        [1]
        > XPENDING s g
        [1, "1-0", "1-0", [["ann", "1"]]]
        > XDELEX s DELREF IDS 1 1
        [-1]
        > XPENDING s g
        [0, nil, nil, nil[]]
        "#,
    );
}

#[test]
fn later_replay_with_other_node_sizes_gives_the_same_stream() {
    let mut primary = start_with_entries(0);
    primary.take_propagated();
    let mut rng = fastrand::Rng::with_seed(3);
    primary.run("XGROUP CREATE s g 0 MKSTREAM");
    for _ in 0..600 {
        let (who, id, references) =
            (rng.u8(..3), rng.u8(..150), rng.choice(["KEEPREF", "DELREF", "ACKED"]).unwrap());
        let line = match rng.u8(..14) {
            0..3 => "XADD s 1-* a 1".to_string(),
            3 => format!("XADD s {references} MAXLEN ~ 40 LIMIT 6 1-* a 1"),
            4 => format!("XADD other IDMP p{who} {} * a 1", id % 8),
            5..7 => format!("XREADGROUP GROUP g c{who} COUNT 2 STREAMS s >"),
            7 => format!("XREADGROUP GROUP g c{who} COUNT 1 CLAIM 50000 NOACK STREAMS s >"),
            8 => format!("XREADGROUP GROUP g c{who} COUNT 1 STREAMS s 1-{id}"),
            9 => format!("XCLAIM s g c{id} 9000 1-{id} LASTID 1-{}", id / 9),
            10 => format!("XAUTOCLAIM s g c{who} 9000 1-{id} COUNT 2"),
            11 => format!("XNACK s g SILENT IDS 1 1-{id} FORCE"),
            12 => format!("XACKDEL s g {references} IDS 1 1-{id}"),
            _ => format!("XDELEX s {references} IDS 1 1-{id}"),
        };
        assert!(!primary.run(&line).starts_with("(error)"), "{line}");
        primary.advance_time(1000);
    }
    let mut replica = Session::new(&[]);
    replica.advance_time(600_000);
    replica.with_context(|cx| {
        cx.origin = Origin::Primary;
        for line in primary.take_propagated().lines() {
            let mut request = Vec::new();
            encode_request(&mut request, &line.split(' ').collect::<Vec<_>>());
            assert_eq!(cx.process_input(&request).consumed, request.len());
        }
    });
    for query in ["XRANGE s - +", "XRANGE other - +", "XINFO GROUPS s", "XPENDING s g - + 999"] {
        assert_eq!(replica.run(query), primary.run(query));
    }
    let tokens = |info: String| info.split_once("pids-tracked").unwrap().1.to_string();
    assert_eq!(
        tokens(replica.run("XINFO STREAM other")),
        tokens(primary.run("XINFO STREAM other"))
    );
}

/// Returns the end of XINFO GROUPS's reply, from `entries-read` on.
fn get_progress(session: &mut Session) -> String {
    let reply = session.run("XINFO GROUPS s");
    reply[reply.find("entries-read").unwrap()..].replace(['"', ',', ']'], "")
}

#[test]
fn lowering_entries_added_leaves_the_lag_right() {
    let mut session = start_with_group();
    session.run("XREADGROUP GROUP g ann STREAMS s >");
    session.run("XTRIM s MAXLEN 3");
    session.run("XSETID s 5 ENTRIESADDED 3");
    assert_eq!(get_progress(&mut session), "entries-read 3 lag 0");
    session.run("XADD s 6 n 6");
    assert_eq!(get_progress(&mut session), "entries-read 3 lag 1");
}

#[test]
fn entries_read_that_is_too_high_gives_no_negative_lag() {
    let mut session = start_with_group();
    session.run("XGROUP SETID s g 2 ENTRIESREAD 5");
    session.run("XREADGROUP GROUP g ann STREAMS s >");
    assert_eq!(get_progress(&mut session), "entries-read 5 lag 0");
}

#[test]
fn group_commands_count_keyspace_hits_and_misses() {
    let mut session = start_with_group();
    session.run("CONFIG RESETSTAT");
    for key in ["s", "missing"] {
        session.run(&format!("XREADGROUP GROUP g ann STREAMS {key} >"));
        session.run(&format!("XACK {key} g 1"));
        session.run(&format!("XACKDEL {key} g IDS 1 2"));
        session.run(&format!("XCLAIM {key} g bob 0 3"));
        session.run(&format!("XAUTOCLAIM {key} g bob 0 0"));
    }
    let stats = session.run("INFO stats");
    assert!(
        stats.contains(r"keyspace_hits:5\r") && stats.contains(r"keyspace_misses:5\r"),
        "{stats}"
    );
}
