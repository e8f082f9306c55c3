use crate::session::{Session, check_transcript};

#[track_caller]
pub fn check_both_encodings(text: &str) {
    check_transcript(text);
    Session::new(&["--zset-max-listpack-entries", "0"]).run_transcript(text);
}

#[test]
fn leaderboard_ranks_by_score_and_then_by_name() {
    check_both_encodings(
        r#"
        > ZADD board 10 ann 30 bob 10 cy 2.5 dee
        4
        > ZINCRBY board 25 ann
        "35"
        > ZREVRANGE board 0 1 WITHSCORES
        ["ann", "35", "bob", "30"]
        > ZINCRBY board 7.5 dee
        "10"
        > ZRANGE board 0 -1
        ["cy", "dee", "bob", "ann"]
        > ZREVRANK board bob
        1
        > ZRANK board dee WITHSCORE
        [1, "10"]
        > ZRANK board nobody WITHSCORE
        nil[]
        > ZMSCORE board cy nobody
        ["10", nil]
        > ZREM board cy cy nobody
        1
        > ZCARD board
        3
        "#,
    );
}

#[test]
fn zadd_options_decide_which_members_are_written() {
    check_both_encodings(
        r#"
        > ZADD z XX 1 a
        0
        > EXISTS z
        0
        > ZADD z 5 a 5 b
        2
        > ZADD z NX 9 a 9 c
        1
        > ZADD z GT CH 4 a 6 b 1 d
        2
        > ZADD z LT INCR 1 a
        nil
        > ZADD z XX INCR -1.5 a
        "3.5"
        > ZRANGE z 0 -1 WITHSCORES
        ["d", "1", "a", "3.5", "b", "6", "c", "9"]
        > ZADD z NX XX 1 a
        (error) ERR XX and NX options at the same time are not compatible
        > ZADD z GT LT 1 a
        (error) ERR GT, LT, and/or NX options at the same time are not compatible
        > ZADD z INCR 1 a 2 b
        (error) ERR INCR option supports a single increment-element pair
        "#,
    );
}

#[test]
fn bad_score_changes_nothing() {
    check_both_encodings(
        r#"
        > ZADD z 1 a nan b
        (error) ERR value is not a valid float
        > EXISTS z
        0
        > ZADD z inf a
        1
        > ZINCRBY z -inf a
        (error) ERR resulting score is not a number (NaN)
        > ZSCORE z a
        "inf"
        "#,
    );
}

#[test]
fn ranges_by_rank_and_score_go_both_ways() {
    check_both_encodings(
        r#"
        > ZADD z 1 a 2 b 3 c 4 d 5 e
        5
        > ZRANGE z -2 100
        ["d", "e"]
        > ZRANGE z 3 1
        []
        > ZRANGE z -9223372036854775808 9223372036854775807 REV
        ["e", "d", "c", "b", "a"]
        > ZRANGEBYSCORE z (1 4 LIMIT 1 5
        ["c", "d"]
        > ZRANGE z +inf (2 BYSCORE REV LIMIT 1 -1 WITHSCORES
        ["d", "4", "c", "3"]
        > ZRANGEBYSCORE z -inf +inf LIMIT -1 2
        []
        > ZCOUNT z (2 (2
        0
        > ZCOUNT z 2 1e999
        4
        > ZCOUNT z low 2
        (error) ERR min or max is not a float
        > ZRANGE z 0 1 LIMIT 0 1
        (error) ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX
        > ZRANGESTORE top z 0 1 REV
        2
        > ZRANGE top 0 -1
        ["d", "e"]
        > ZRANGESTORE top z 7 9 BYSCORE
        0
        > EXISTS top
        0
        "#,
    );
}

#[test]
fn lex_ranges_compare_integers_as_strings() {
    check_both_encodings(
        r#"
        > ZADD z 0 10 0 9 0 ab 0 abc 0 b
        5
        > ZRANGEBYLEX z - (ab
        ["10", "9"]
        > ZREVRANGEBYLEX z + [ab LIMIT 1 2
        ["abc", "ab"]
        > ZLEXCOUNT z (ab [b
        2
        > ZLEXCOUNT z + -
        0
        > ZLEXCOUNT z a b
        (error) ERR min or max not valid string range item
        > ZREMRANGEBYLEX z [9 (b
        3
        > ZRANGE z 0 -1
        ["10", "b"]
        "#,
    );
}

#[test]
fn removing_the_last_member_removes_the_key() {
    check_both_encodings(
        r#"
        > ZADD z 1 a 2 b 3 c 4 d 5 e 6 f
        6
        > ZREMRANGEBYRANK z -1 -1
        1
        > ZPOPMIN z
        ["a", "1"]
        > ZPOPMAX z 0
        []
        > ZMPOP 2 missing z MAX COUNT 2
        ["z", [["e", "5"], ["d", "4"]]]
        > ZREMRANGEBYSCORE z -inf +inf
        2
        > EXISTS z
        0
        > ZPOPMIN z
        []
        > ZMPOP 1 z MIN
        nil[]
        "#,
    );
}

#[test]
fn resp3_nests_pairs_and_has_doubles() {
    check_both_encodings(
        r#"
        > HELLO 3
        {...}
        > ZADD z 1.5 a 2 b inf c
        3
        > ZRANGE z 0 -1 WITHSCORES
        [["a", 1.5d], ["b", 2d], ["c", infd]]
        > ZPOPMIN z
        ["a", 1.5d]
        > ZPOPMIN z 1
        [["b", 2d]]
        > ZRANDMEMBER z -2 WITHSCORES
        [["c", infd], ["c", infd]]
        "#,
    );
}

#[test]
fn unions_and_intersections_apply_weights_and_accept_sets() {
    check_both_encodings(
        r#"
        > ZADD monday 3 rust 1 go 2 7
        3
        > ZADD tuesday 4 rust 5 zig
        2
        > SADD liked rust zig 7
        3
        > ZUNIONSTORE week 2 monday tuesday WEIGHTS 1 2
        4
        > ZREVRANGE week 0 -1 WITHSCORES
        ["rust", "11", "zig", "10", "7", "2", "go", "1"]
        > ZINTER 2 monday liked AGGREGATE MAX WITHSCORES
        ["7", "2", "rust", "3"]
        > ZUNION 3 monday tuesday liked AGGREGATE COUNT WITHSCORES
        ["go", "1", "7", "2", "zig", "2", "rust", "3"]
        > ZUNION 2 monday monday WEIGHTS inf -inf WITHSCORES
        ["7", "0", "go", "0", "rust", "0"]
        > ZINTERCARD 2 week liked LIMIT 2
        2
        > ZDIFF 2 week liked WITHSCORES
        ["go", "1"]
        > ZINTERSTORE week 2 monday missing
        0
        > EXISTS week
        0
        > SET text x
        OK
        > ZUNION 2 missing text
        (error) WRONGTYPE Operation against a key holding the wrong kind of value
        > ZUNION 0 monday
        (error) ERR at least 1 input key is needed for 'zunion' command
        "#,
    );
}

#[test]
fn encoding_changes_at_either_threshold() {
    check_transcript(
        r#"
        > CONFIG SET zset-max-listpack-entries 2
        OK
        > ZADD z 1 a 2 b
        2
        > OBJECT ENCODING z
        "listpack"
        > ZADD z 3 c
        1
        > OBJECT ENCODING z
        "skiplist"
        > ZRANGESTORE small z 0 1
        2
        > OBJECT ENCODING small
        "listpack"
        > ZADD long 1 xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
        1
        > OBJECT ENCODING long
        "skiplist"
        "#,
    );
}

#[test]
fn huge_negative_count_is_rejected_at_once() {
    check_both_encodings(
        r#"
        > ZADD z 1 a
        1
        > ZRANDMEMBER z -2305843009213693952
        (error) ERR value is out of range
        > ZRANDMEMBER z 2305843009213693952
        ["a"]
        "#,
    );
}

#[test]
fn zscan_prints_a_skiplists_scores_with_17_digits_as_redis_does() {
    check_transcript(
        r#"
        > ZADD z 1.1 a 1e-7 b 1e18 c -250 d 0.5 e
        5
        > ZSCAN z 0 MATCH [ab]
        ["0", ["b", "1e-7", "a", "1.1"]]
        > CONFIG SET zset-max-listpack-entries 0
        OK
        > ZADD z -inf f
        1
        > ZSCAN z 0 MATCH a
        ["0", ["a", "1.1000000000000001"]]
        > ZSCAN z 0 MATCH b
        ["0", ["b", "9.9999999999999995e-08"]]
        > ZSCAN z 0 MATCH c
        ["0", ["c", "1e+18"]]
        > ZSCAN z 0 MATCH d
        ["0", ["d", "-250"]]
        > ZSCAN z 0 MATCH e
        ["0", ["e", "0.5"]]
        > ZSCAN z 0 MATCH f
        ["0", ["f", "-inf"]]
        "#,
    );
}

#[test]
fn blocked_clients_are_served_in_order_and_propagated_as_plain_pops() {
    let mut session = Session::new(&[]);
    session.take_propagated();
    session.run_transcript(
        r#"
        2> BZPOPMIN other jobs 0
        3> BZMPOP 0 1 jobs MAX COUNT 5
        4> BZPOPMAX jobs 1.5
        > ZADD jobs 1 a 2 b 3 c
        3
        2< ["jobs", "a", "1"]
        3< ["jobs", [["c", "3"], ["b", "2"]]]
        4<
        +1501ms
        4< nil[]
        "#,
    );
    let propagated = session.take_propagated();
    assert!(
        propagated.ends_with("ZADD jobs 1 a 2 b 3 c\nZPOPMIN jobs\nZPOPMAX jobs 2"),
        "{propagated}"
    );
}

#[test]
fn algebra_agrees_with_arithmetic_across_many_batches() {
    let mut session = Session::new(&[]);
    for factor in [2, 3, 50, 70] {
        let pairs: String = (0..1_000).step_by(factor).map(|n| format!(" {n} {n}")).collect();
        session.run(&format!("ZADD of{factor}{pairs}"));
    }
    let listed = |keep: fn(&usize) -> bool| {
        format!("{:?}", (0..1_000).filter(keep).map(|n| n.to_string()).collect::<Vec<_>>())
    };
    assert_eq!(session.run("ZINTER 2 of2 of3"), listed(|n| n % 6 == 0));
    assert_eq!(session.run("ZUNION 2 of2 of3 AGGREGATE MIN"), listed(|n| n % 2 == 0 || n % 3 == 0));
    let difference = listed(|n| n % 2 == 0 && n % 3 != 0 && n % 50 != 0 && n % 70 != 0);
    assert_eq!(session.run("ZDIFF 4 of2 of50 of3 of70"), difference);
}

#[test]
fn random_members_of_a_large_set_are_distinct_and_come_with_their_scores() {
    let mut session = Session::new(&[]);
    let pairs: String = (0..400).map(|n| format!(" {n} {n}")).collect();
    session.run(&format!("ZADD z{pairs}"));
    for count in [1, 60, 300] {
        let reply = session.run(&format!("ZRANDMEMBER z {count} WITHSCORES"));
        let words: Vec<_> = reply.trim_matches(['[', ']']).split(", ").collect();
        assert!(words.chunks(2).all(|pair| pair[0] == pair[1]));
        assert_eq!(std::collections::HashSet::<_>::from_iter(words).len(), count);
    }
}

#[test]
fn lex_ranges_over_mixed_scores_depend_only_on_the_members() {
    for (seed, len) in [(1, 20), (2, 128), (3, 129), (4, 600)] {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut pairs: Vec<_> =
            (0..len).map(|score| format!("{score} {}{score}", rng.lowercase())).collect();
        let outcomes = ["1000", "0", "0"].map(|max_entries| {
            let mut session = Session::new(&["--zset-max-listpack-entries", max_entries]);
            // The order of insertion decides where the skiplist's nodes are split.
            rng.shuffle(&mut pairs);
            session.run(&format!("ZADD source {}", pairs.join(" ")));
            let mut replies = Vec::new();
            for letter in 'a'..='z' {
                replies.push(session.run(&format!("ZLEXCOUNT source - [{letter}")));
                replies.push(session.run(&format!("ZRANGESTORE copy source ({letter} + BYLEX")));
            }
            replies.push(session.run("ZREMRANGEBYLEX source - [x"));
            replies.push(session.run("ZRANGE source 0 -1"));
            replies
        });
        assert_eq!(outcomes[0], outcomes[1], "{len} members");
        assert_eq!(outcomes[0], outcomes[2], "{len} members");
    }
}

#[test]
fn lex_ranges_are_exact_if_the_scores_follow_the_order_of_the_members() {
    let pairs: String = (100..700).map(|number| format!(" {number} m{number}")).collect();
    check_both_encodings(&format!(
        "> ZADD set{pairs}\n600\n> ZLEXCOUNT set [m150 (m650\n500\n> ZLEXCOUNT set (m399 [m400\n1"
    ));
}
