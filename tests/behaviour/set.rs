use crate::session::{Session, check_transcript};

#[test]
fn members_are_added_tested_and_removed() {
    check_transcript(
        r#"
        > SADD likes 30 10 20 10
        3
        > SMEMBERS likes
        ["10", "20", "30"]
        > SISMEMBER likes 20
        1
        > SMISMEMBER likes 10 010 ann
        [1, 0, 0]
        > SREM likes 10 20 99
        2
        > SCARD likes
        1
        > SREM likes 30
        1
        > EXISTS likes
        0
        > SMISMEMBER likes 30
        [0]
        "#,
    );
}

#[test]
fn encoding_converts_only_to_larger_forms() {
    Session::new(&["--set-max-listpack-entries", "3"]).run_transcript(
        r#"
        > SADD s 1 2
        2
        > OBJECT ENCODING s
        "intset"
        > SADD s a
        1
        > OBJECT ENCODING s
        "listpack"
        > SADD s b
        1
        > SREM s a b
        2
        > OBJECT ENCODING s
        "hashtable"
        > SUNIONSTORE s s
        2
        > OBJECT ENCODING s
        "intset"
        "#,
    );
}

#[test]
fn algebra_treats_a_missing_key_as_an_empty_set() {
    check_transcript(
        r#"
        > SADD ann bob cy dee
        3
        > SADD eve dee bob fay
        3
        > SINTER ann eve
        ["bob", "dee"]
        > SUNION ann nobody eve
        ["bob", "cy", "dee", "fay"]
        > SDIFF ann nobody eve
        ["cy"]
        > SINTER ann nobody
        []
        > SINTERCARD 2 ann eve
        2
        > SINTERCARD 2 ann eve LIMIT 1
        1
        > SINTERCARD 3 ann eve
        (error) ERR Number of keys can't be greater than number of args
        > SET text x EX 100
        OK
        > SINTER nobody text
        (error) WRONGTYPE ...
        > SINTERSTORE text ann eve
        2
        > TTL text
        -1
        > SDIFFSTORE text ann ann
        0
        > EXISTS text
        0
        > HELLO 3
        {...}
        > SDIFF ann eve
        ~["cy"]
        "#,
    );
}

#[test]
fn smove_changes_nothing_when_it_fails() {
    check_transcript(
        r#"
        > SADD from a
        1
        > SET text x
        OK
        > SMOVE from text a
        (error) WRONGTYPE ...
        > SMOVE nothing text a
        0
        > SMOVE from from a
        1
        > SMOVE from to b
        0
        > SMOVE from to a
        1
        > KEYS [ft][ro]*
        ["to"]
        "#,
    );
}

#[test]
fn negative_count_repeats_members_within_a_limit() {
    check_transcript(
        r#"
        > SADD s a
        1
        > SRANDMEMBER s 3
        ["a"]
        > SRANDMEMBER s -3
        ["a", "a", "a"]
        > SRANDMEMBER s -2305843009213693952
        (error) ERR value is out of range
        > SRANDMEMBER nothing -2305843009213693952
        []
        > SRANDMEMBER nothing
        nil
        > SPOP s -1
        (error) ERR value is out of range, must be positive
        > SPOP s 0
        []
        "#,
    );
}

#[test]
fn spop_is_propagated_as_what_it_removed() {
    let mut session = Session::new(&[]);
    session.run("SADD s a b c d e");
    session.take_propagated();
    let popped = [session.run("SPOP s"), session.run("SPOP s 2")];
    let [one, two] = popped.map(|reply| reply.replace(['[', ']', '"', ','], ""));
    session.run("SPOP s 2");
    assert_eq!(session.take_propagated(), format!("SELECT 0\nSREM s {one}\nSREM s {two}\nDEL s"));
    assert_eq!(session.run("EXISTS s"), "0");
}

#[test]
fn sscan_lists_a_small_set_at_once_and_a_large_one_in_steps() {
    let mut session = Session::new(&[]);
    session.run("SADD small 1 12 2");
    assert_eq!(session.run("SSCAN small 0 MATCH 1* COUNT 1"), r#"["0", ["1", "12"]]"#);

    session
        .run(&(0..300).fold("SADD large".to_owned(), |line, number| format!("{line} m{number}")));
    let mut cursor = "0".to_owned();
    let mut calls = 0;
    let mut members = 0;
    while calls == 0 || cursor != "0" {
        let reply = session.run(&format!("SSCAN large {cursor}"));
        cursor = reply.split('"').nth(1).unwrap().to_owned();
        calls += 1;
        members += reply.matches('m').count();
    }
    assert!(calls > 10);
    assert_eq!(members, 300);
}
