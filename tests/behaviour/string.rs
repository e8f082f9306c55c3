use crate::session::{Session, check_transcript};

#[test]
fn string_is_int_embstr_or_raw_by_its_content() {
    let mut session = Session::new(&[]);
    let short = "x".repeat(44);
    let long = "x".repeat(45);
    for (value, encoding) in [
        ("-9223372036854775808", "int"),
        ("9223372036854775808", "embstr"),
        ("007", "embstr"),
        (&short, "embstr"),
        (&long, "raw"),
        ("70000", "int"),
    ] {
        for key in ["k".to_owned(), "k".repeat(300)] {
            session.send(1, &["SET", &key, value]);
            assert_eq!(session.send(1, &["OBJECT", "ENCODING", &key]), format!("\"{encoding}\""));
            assert_eq!(session.send(1, &["GET", &key]), format!("\"{value}\""));
        }
    }
}

#[test]
fn set_obeys_its_conditions() {
    check_transcript(
        r#"
        > SET lock mine NX PX 100
        OK
        > SET lock yours NX GET
        "mine"
        > SET lock yours IFEQ theirs
        nil
        > SET lock yours IFEQ mine KEEPTTL
        OK
        > PTTL lock
        100
        > DELEX lock IFNE yours
        0
        > DELIFEQ lock yours
        1
        > SET lock x NX XX
        (error) ERR syntax error
        > SET lock x EX 9223372036854775807
        (error) ERR invalid expire time in 'set' command
        "#,
    );
}

#[test]
fn counters_keep_their_expire_time_and_reject_to_overflow() {
    check_transcript(
        r#"
        > SET n 32767 EX 10
        OK
        > INCR n
        32768
        > INCRBY n 9223372036854775807
        (error) ERR increment or decrement would overflow
        > TTL n
        10
        > INCREX n BYINT 5 UBOUND 32770 SATURATE
        [32770, 2]
        > INCREX n UBOUND 32770
        [32770, 0]
        > INCRBYFLOAT f 0.1
        "0.1"
        > INCRBYFLOAT f 0.2
        "0.3"
        "#,
    );
}

#[test]
fn parts_of_a_string_are_read_and_written() {
    check_transcript(
        r#"
        > SETRANGE s 2 ab
        4
        > APPEND s cd
        6
        > GETRANGE s 1 -2
        "\x00abc"
        > GETRANGE s -1 -5
        ""
        > SETRANGE s 536870912 x
        (error) ERR string exceeds maximum allowed size (proto-max-bulk-len)
        > MSET a ohmytext b mynewtext
        OK
        > LCS a b IDX
        ["matches", [[[4, 7], [5, 8]], [[2, 3], [0, 1]]], "len", 6]
        "#,
    );
}

#[test]
fn reply_keeps_its_reference_to_a_large_value() {
    let mut session = Session::new(&[]);
    let value = "a".repeat(20_000);
    session.send(1, &["SET", "k", &value]);
    let output = session.exchange(1, b"GET k\r\nSETRANGE k 0 b\r\nGETRANGE k 0 1\r\n");
    assert!(output == format!("$20000\r\n{value}\r\n:20000\r\n$2\r\nba\r\n").as_bytes());
}

#[test]
fn relative_times_and_float_sums_are_propagated_as_absolutes() {
    let mut session = Session::new(&[]);
    session.take_propagated();
    for line in ["SETEX a 1 x", "EXPIRE a 2", "GETEX a PERSIST", "INCRBYFLOAT f 1.5", "EXPIRE f -1"]
    {
        session.run(line);
    }
    assert_eq!(
        session.take_propagated(),
        "SELECT 0\nSET a x PXAT 1800000001000\nPEXPIREAT a 1800000002000\nPERSIST a\nSET f 1.5 KEEPTTL\nDEL f"
    );
}
