use crate::session::{Session, check_transcript};

#[test]
fn fields_are_written_read_and_removed() {
    check_transcript(
        r#"
        > HSET cart apples 3 pears many apples 4
        2
        > HSETNX cart pears few
        0
        > HMGET cart apples plums
        ["4", nil]
        > HSTRLEN cart pears
        4
        > HGETALL cart
        ["apples", "4", "pears", "many"]
        > HSCAN cart 0 MATCH p* NOVALUES
        ["0", ["pears"]]
        > HSET cart plums 1 figs
        (error) ERR wrong number of arguments for 'hset' command
        > HELLO 3
        {...}
        > HGETALL cart
        {"apples": "4", "pears": "many"}
        > HDEL cart apples plums
        1
        > HRANDFIELD cart -2 WITHVALUES
        [["pears", "many"], ["pears", "many"]]
        > HRANDFIELD cart -2305843009213693952
        (error) ERR value is out of range
        > HGETDEL cart FIELDS 2 pears pears
        ["many", nil]
        > EXISTS cart
        0
        "#,
    );
}

#[test]
fn counters_reject_what_is_not_a_number_or_would_overflow() {
    check_transcript(
        r#"
        > HINCRBY h n 9223372036854775807
        9223372036854775807
        > HINCRBY h n 1
        (error) ERR increment or decrement would overflow
        > HINCRBYFLOAT h x 0.1
        "0.1"
        > HINCRBYFLOAT h x 0.2
        "0.3"
        > HINCRBY h x 1
        (error) ERR hash value is not an integer
        > HINCRBYFLOAT nothing x inf
        (error) ERR value is NaN or Infinity
        > EXISTS nothing
        0
        "#,
    );
}

/// Checks a transcript on a ziplist and on a table.
fn check_both_encodings(text: &str) {
    for entries in ["512", "0"] {
        Session::new(&["--hash-max-listpack-entries", entries]).run_transcript(text);
    }
}

#[test]
fn fields_expire_and_the_key_is_deleted_with_the_last() {
    check_both_encodings(
        r#"
        > HSET h a 1 b 2
        2
        > HPEXPIRE h 1500 FIELDS 2 a nothing
        [1, -2]
        > HTTL h FIELDS 3 a b nothing
        [2, -1, -2]
        +1501ms
        > HLEN h
        1
        > HEXPIRE h 10 FIELDS 1 b
        [1]
        +10001ms
        > DBSIZE
        0
        "#,
    );
}

#[test]
fn conditions_compare_with_the_present_expire_time() {
    check_both_encodings(
        r#"
        > HSET h timed 1 endless 2
        2
        > HEXPIRE h 100 FIELDS 1 timed NX
        [1]
        > HEXPIRE h 200 GT FIELDS 2 timed endless
        [1, 0]
        > HEXPIRE h 300 LT FIELDS 2 timed endless
        [0, 1]
        > HPERSIST h FIELDS 3 endless endless nothing
        [1, -1, -2]
        > HEXPIRE h 0 XX FIELDS 2 timed endless
        [2, 0]
        > HEXPIRE h 1 NX XX FIELDS 1 endless
        (error) ERR Multiple condition flags specified
        > HPEXPIREAT h 70368744177664 FIELDS 1 endless
        (error) ERR invalid expire time in 'hpexpireat' command
        "#,
    );
}

#[test]
fn hincrby_keeps_a_field_ttl_and_hset_clears_it() {
    check_both_encodings(
        r#"
        > HSETEX h FXX EX 50 FIELDS 1 a 1
        0
        > HSETEX h FNX EX 50 FIELDS 4 a 1 b 2 c 3 d 4
        1
        > HINCRBY h a 1000
        1001
        > HSET h b 5
        0
        > HSETEX h KEEPTTL FIELDS 1 c 6
        1
        > HGETEX h PERSIST FIELDS 1 d
        ["4"]
        > HTTL h FIELDS 4 a b c d
        [50, -1, 50, -1]
        "#,
    );
}

#[test]
fn expired_field_is_invisible_before_active_expiry() {
    check_both_encodings(
        r#"
        > DEBUG SET-ACTIVE-EXPIRE 0
        OK
        > HSETEX h PX 10 FIELDS 4 a 1 b 2 c 3 d 4
        1
        +11ms
        > HGETALL h
        []
        > HSCAN h 0
        ["0", []]
        > HGET h a
        nil
        > HLEN h
        3
        > HINCRBY h b 7
        7
        > HRANDFIELD h 5
        ["b"]
        > HLEN h
        1
        "#,
    );
}

#[test]
fn field_expiry_propagates_as_absolute_times_and_hdel() {
    let mut session = Session::new(&[]);
    session.run("HSET h a 1 b 2 c 3");
    session.take_propagated();
    for (command, propagated) in [
        ("HEXPIRE h 1 FIELDS 2 a z", "SELECT 0\nHPEXPIREAT h 1800000001000 FIELDS 1 a"),
        ("HEXPIRE h 1 NX FIELDS 1 a", ""),
        ("HGETEX h EX 9 FIELDS 1 b", "HPEXPIREAT h 1800000009000 FIELDS 1 b"),
        ("HGETEX h PERSIST FIELDS 1 b", "HPERSIST h FIELDS 1 b"),
        ("HSETEX h FIELDS 1 d 4 EX 9", "HSETEX h FIELDS 1 d 4 PXAT 1800000009000"),
        ("HINCRBYFLOAT h d 0.5", "HSETEX h KEEPTTL FIELDS 1 d 4.5"),
        ("HSETEX h EXAT 1 FIELDS 1 d 4", "HDEL h d"),
        ("HGETEX h PX 0 FIELDS 2 z b", "HDEL h b"),
        ("HGETDEL h FIELDS 2 c z", "HDEL h c z"),
        ("HSETEX h PX 0 FIELDS 2 x 1 y 2", "MULTI\nHDEL h x\nHDEL h y\nEXEC"),
    ] {
        session.run(command);
        assert_eq!(session.take_propagated(), propagated, "{command}");
    }
    session.advance_time(1001);
    assert_eq!(session.take_propagated(), "HDEL h a");
}

/// Replaying the HDEL deletes the key and its expire time, so the same must happen here.
#[test]
fn hash_whose_last_field_expired_is_recreated() {
    let mut session = Session::new(&[]);
    for command in ["DEBUG SET-ACTIVE-EXPIRE 0", "HSETEX h PX 10 FIELDS 1 a 5", "EXPIRE h 100"] {
        session.run(command);
    }
    session.advance_time(11);
    session.take_propagated();
    assert_eq!([session.run("HINCRBY h a 1"), session.run("TTL h")], ["1", "-1"]);
    assert_eq!(session.take_propagated(), "MULTI\nSELECT 0\nHDEL h a\nHINCRBY h a 1\nEXEC");
}

#[test]
fn each_expired_field_is_propagated_on_its_own() {
    let mut session = Session::new(&[]);
    session.run("HSETEX h PX 10 FIELDS 1 a 1");
    session.run("HSETEX h PX 20 FIELDS 1 b 1");
    session.take_propagated();
    session.advance_time(21);
    assert_eq!(session.take_propagated(), "SELECT 0\nHDEL h a\nHDEL h b");
}
