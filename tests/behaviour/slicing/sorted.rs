//! Sorted set, geo and SORT commands give the same result whether or not they are sliced.

use super::{append_words, assert_slicing_changes_nothing, check_sliced_transcript};
use crate::session::Session;

/// More members than the incremental sort takes in one step.
const LARGE_LEN: usize = 1300;

fn format_zadd(key: &str, numbers: std::ops::Range<usize>, score_count: usize) -> String {
    let pairs = numbers.map(|number| format!(" {} m{number}", number * 7919 % score_count));
    format!("ZADD {key}{}", String::from_iter(pairs))
}

fn create_zsets() -> Vec<String> {
    vec![
        format_zadd("scored", 0..300, 100),
        format_zadd("lex", 150..450, 1),
        format_zadd("packed", 130..170, 10),
        append_words("SADD plain", "m", 100..300),
        "SET text x".into(),
    ]
}

/// Checks each command, which takes at least the given number of slices.
#[track_caller]
fn check_commands(setup: &[String], commands: &[(&str, usize)]) {
    for &(command, min_slice_count) in commands {
        assert_slicing_changes_nothing(setup, command, min_slice_count);
    }
}

#[test]
fn zrange_family() {
    let commands = [
        ("ZRANGE scored 0 -1 WITHSCORES", 300),
        ("ZREVRANGE packed 0 -1 WITHSCORES", 40),
        ("ZRANGEBYSCORE scored -inf +inf LIMIT 250 20", 20),
        ("ZREVRANGEBYLEX lex + (m3", 149),
        ("ZRANGE none 0 -1", 0),
        ("ZRANGE text 0 -1", 0),
        ("ZRANGESTORE text scored 0 -1 REV", 10),
        ("ZRANGESTORE scored scored 10 20 BYSCORE", 2),
        ("ZRANGESTORE scored none 0 -1", 0),
    ];
    check_commands(&create_zsets(), &commands);
}

#[test]
fn zset_algebra() {
    for keys in ["2 scored lex", "4 plain packed none lex", "2 packed scored", "2 scored text"] {
        let min_slice_count = usize::from(keys == "2 scored lex") * 10;
        for name in ["ZUNION", "ZINTER", "ZDIFF"] {
            let commands =
                [format!("{name} {keys} WITHSCORES"), format!("{name}STORE scored {keys}")];
            for command in commands {
                assert_slicing_changes_nothing(&create_zsets(), &command, min_slice_count);
            }
        }
    }
    for (command, expected) in
        [("ZINTERCARD 2 scored lex", "150"), ("ZINTERCARD 2 scored lex LIMIT 70", "70")]
    {
        assert_eq!(assert_slicing_changes_nothing(&create_zsets(), command, 3), expected);
    }
}

#[test]
fn large_union_is_sorted_like_a_set_built_by_insertion() {
    let mut session = Session::new(&["--incremental-threshold", "0"]);
    for (key, numbers) in [("first", 0..LARGE_LEN), ("second", LARGE_LEN..2 * LARGE_LEN)] {
        session.run(&format_zadd(key, numbers.clone(), 50));
        session.run(&format_zadd("both", numbers, 50));
    }
    let expected = session.run("ZRANGE both 0 -1 WITHSCORES");
    assert_eq!(session.run("ZUNION 2 first second WITHSCORES"), expected);
    assert_eq!(session.run("ZUNIONSTORE result 2 first second"), (2 * LARGE_LEN).to_string());
    assert_eq!(session.run("ZRANGE result 0 -1 WITHSCORES"), expected);
}

#[test]
fn range_removals_and_pops() {
    let commands = [
        ("ZREMRANGEBYRANK scored 1 -2", 298),
        ("ZREMRANGEBYRANK scored 0 -1", 0),
        ("ZREMRANGEBYSCORE scored 200 300", 0),
        ("ZREMRANGEBYSCORE packed 2 6", 20),
        ("ZREMRANGEBYLEX lex [m2 (m3", 100),
        ("ZREMRANGEBYRANK text 0 1", 0),
        ("ZPOPMIN scored 200", 200),
        ("ZPOPMAX scored 1000", 300),
        ("ZPOPMAX packed 30", 30),
        ("ZPOPMIN scored 0", 0),
        ("ZPOPMIN none 5", 0),
        ("ZMPOP 3 none lex scored MAX COUNT 1000", 300),
        ("ZMPOP 2 none text MIN COUNT 5", 0),
        ("BZMPOP 0 2 none scored MIN COUNT 100", 100),
    ];
    check_commands(&create_zsets(), &commands);
}

#[test]
fn reader_waits_for_a_sliced_pop() {
    check_sliced_transcript(
        r#"
        > ZADD scores 1 a 2 b 3 c 4 d
        4
        > ZPOPMIN scores 3
        slices 2
        2> ZCARD scores
        3> PING
        PONG
        slices resume
        1< ["a", "1", "b", "2", "c", "3"]
        2< 1
        "#,
    );
}

#[test]
fn sort_with_patterns() {
    let weights = (0..100).map(|number| format!(" w{number} {}", number * 37 % 11));
    let setup = [
        append_words("RPUSH list", "", 0..120),
        append_words("SADD integers", "", 0..120),
        append_words("SADD words", "w", 0..200),
        format_zadd("scored", 0..200, 100),
        format!("MSET{}", String::from_iter(weights)),
        "HSET h7 field seven".into(),
    ];
    let commands = [
        ("SORT list DESC", 240),
        ("SORT_RO list BY w* LIMIT 10 50 GET # GET h*->field", 240),
        ("SORT integers BY w* GET w* STORE integers", 240),
        ("SORT words BY nosort LIMIT 150 10", 160),
        ("SORT words BY nosort STORE result", 400),
        ("SORT scored BY nosort DESC LIMIT 5 20", 20),
        ("SORT scored ALPHA STORE list", 400),
        ("SORT words", 200),
        ("SORT none STORE list", 0),
        ("SORT w1", 0),
    ];
    check_commands(&setup, &commands);
}

#[test]
fn sort_orders_long_elements_across_arena_chunks() {
    let mut session = Session::new(&[]);
    let padding = "x".repeat(500);
    let format_rpush = |key: &str, stride: usize| {
        let elements =
            (0..LARGE_LEN).map(|index| format!(" {:04}{padding}", index * stride % LARGE_LEN));
        format!("RPUSH {key}{}", String::from_iter(elements))
    };
    session.run(&format_rpush("sorted", 1));
    session.run(&format_rpush("shuffled", 7919));
    assert_eq!(session.run("SORT shuffled ALPHA"), session.run("LRANGE sorted 0 -1"));
    assert_eq!(
        session.run("SORT shuffled ALPHA LIMIT 700 5"),
        session.run("LRANGE sorted 700 704")
    );
}

#[test]
fn geo_searches() {
    // The points at one position fill a cell that cannot be subdivided.
    let points = (0..LARGE_LEN).map(|number| match number {
        0..200 => format!(" 13.5 52.5 p{number}"),
        _ => format!(" 13.{:03} 52.{:03} p{number}", number * 7919 % 1000, number * 31 % 1000),
    });
    let setup = [format!("GEOADD points{}", String::from_iter(points)), "SET text x".into()];
    let commands = [
        ("GEOSEARCH points FROMLONLAT 13.5 52.5 BYRADIUS 100 km DESC WITHDIST", LARGE_LEN),
        ("GEOSEARCH points FROMMEMBER p0 BYBOX 30 30 km COUNT 150 ANY", 150),
        ("GEORADIUSBYMEMBER_RO points p500 100 km COUNT 10", 20),
        ("GEOSEARCHSTORE points points FROMMEMBER p0 BYRADIUS 30 km STOREDIST", 20),
        ("GEORADIUS points 13.5 52.5 100 km STORE text", 50),
        ("GEORADIUS none 13.5 52.5 100 km STORE text", 0),
        ("GEORADIUS text 13.5 52.5 100 km", 0),
    ];
    check_commands(&setup, &commands);
}
