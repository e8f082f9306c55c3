use crate::session::{Session, check_transcript};

#[test]
fn list_works_as_stack_or_queue_and_is_deleted_when_empty() {
    check_transcript(
        r#"
        > LPUSHX jobs a
        0
        > LPUSH jobs b a
        2
        > RPUSHX jobs c 4 e
        5
        > LPOP jobs
        "a"
        > RPOP jobs 2
        ["e", "4"]
        > LPOP jobs 0
        []
        > LMPOP 2 none jobs LEFT COUNT 9
        ["jobs", ["b", "c"]]
        > DBSIZE
        0
        > LPOP jobs
        nil
        > LPOP jobs 1
        nil[]
        "#,
    );
}

#[test]
fn indexes_and_searches_work_the_same_in_one_node_or_many() {
    for size in ["-2", "2"] {
        Session::new(&["--list-max-listpack-size", size]).run_transcript(
            r#"
            > RPUSH feed a 1 b 1 c 1 d
            7
            > LRANGE feed -3 100
            ["c", "1", "d"]
            > LRANGE feed -100 -8
            []
            > LINDEX feed -5
            "b"
            > LPOS feed 1 RANK -1 COUNT 2
            [5, 3]
            > LPOS feed 1 RANK 2 MAXLEN 3
            nil
            > LINSERT feed AFTER b x
            8
            > LINSERT feed BEFORE nothing x
            -1
            > LSET feed -1 z
            OK
            > LSET feed 8 z
            (error) ERR index out of range
            > LREM feed -2 1
            2
            > LTRIM feed 1 -1
            OK
            > LRANGE feed 0 -1
            ["1", "b", "x", "c", "z"]
            "#,
        );
    }
}

#[test]
fn move_that_cannot_push_loses_nothing() {
    check_transcript(
        r#"
        > RPUSH jobs a b
        2
        > SETBIT text 0 1
        0
        > LMOVE jobs text LEFT LEFT
        (error) WRONGTYPE ...
        > LMOVE jobs jobs LEFT RIGHT
        "a"
        > RPOPLPUSH jobs working
        "a"
        > LRANGE jobs 0 -1
        ["b"]
        "#,
    );
}

#[test]
fn blocked_clients_are_served_in_order_and_disconnected_ones_pop_nothing() {
    check_transcript(
        r#"
        2> BLPOP jobs 0
        3> BRPOP other jobs 0
        4> BLMOVE jobs working LEFT LEFT 0
        5> BLMPOP 0 1 working LEFT COUNT 5
        2 leaves
        > RPUSH jobs a b c
        3
        3< ["jobs", "c"]
        4< "a"
        5< ["working", ["a"]]
        > LRANGE jobs 0 -1
        ["b"]
        "#,
    );
}

#[test]
fn blocking_pop_times_out_or_returns_at_once_in_a_transaction() {
    check_transcript(
        r#"
        2> BRPOPLPUSH jobs working 1.5
        +1400ms
        2<
        +200ms
        2< nil[]
        > MULTI
        OK
        > BLPOP jobs 0
        QUEUED
        > BRPOPLPUSH jobs working 0
        QUEUED
        > EXEC
        [nil[], nil]
        "#,
    );
}

#[test]
fn blocking_and_multi_key_pops_propagate_as_plain_commands() {
    let mut session = Session::new(&[]);
    session.run("RPUSH a 1 2 3 4 5");
    session.take_propagated();
    for line in [
        "BLPOP x a 0",
        "BLMOVE a b LEFT RIGHT 0",
        "BRPOPLPUSH a b 0",
        "LMPOP 2 x a RIGHT COUNT 9",
        "LPOP a",
    ] {
        session.run(line);
    }
    assert_eq!(
        session.take_propagated(),
        "SELECT 0\nLPOP a\nLMOVE a b LEFT RIGHT\nRPOPLPUSH a b\nRPOP a 2"
    );
}

#[test]
fn integers_of_every_length_round_trip() {
    let mut session = Session::new(&[]);
    for power in (0..19).map(|exponent| 10i64.pow(exponent)) {
        for number in [power - 1, power, power + 1, power / 81, power / 81 * 80, -power] {
            session.run(&format!("RPUSH ids {number}"));
            assert_eq!(session.run("LPOP ids"), format!("\"{number}\""));
        }
    }
}

#[test]
fn blocked_client_is_not_given_an_element_that_has_expired() {
    check_transcript(
        r#"
        > SELECT 1
        OK
        > RPUSH jobs a
        1
        > PEXPIRE jobs 10
        1
        2> BLPOP jobs 0
        +20ms
        > SWAPDB 0 1
        OK
        2<
        > RPUSH jobs b
        1
        > SWAPDB 0 1
        OK
        2< ["jobs", "b"]
        "#,
    );
}
