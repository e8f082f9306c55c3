use crate::session::{Session, check_transcript};

#[test]
fn bits_are_set_counted_and_found() {
    check_transcript(
        r#"
        > SETBIT seen 9 1
        0
        > SETBIT seen 9 1
        1
        > SETBIT seen 5000 1
        0
        > GETBIT seen 99999
        0
        > BITCOUNT seen
        2
        > BITCOUNT seen 10 -1 BIT
        1
        > BITPOS seen 1 2
        5000
        > BITPOS seen 1 10 4999 BIT
        -1
        > SETBIT seen 4294967296 1
        (error) ERR bit offset is not an integer or out of range
        "#,
    );
}

#[test]
fn clear_bits_follow_a_string_unless_the_range_has_an_end() {
    check_transcript(
        r#"
        > BITFIELD full SET i16 0 -1
        [0]
        > BITPOS full 0
        16
        > BITPOS full 0 0 -1
        -1
        "#,
    );
}

#[test]
fn every_operator_follows_its_truth_table() {
    let mut session = Session::new(&[]);
    for (key, bits) in [("a", 0b1111_0000), ("b", 0b1100_1100), ("c", 0b1010_1010)] {
        session.run(&format!("BITFIELD {key} SET u8 #5000 {bits}"));
    }
    for (operation, bits) in [
        ("AND out a b c", 0b1000_0000),
        ("AND out a missing", 0),
        ("OR out a b c", 0b1111_1110),
        ("XOR out a b c", 0b1001_0110),
        ("NOT out a", 0b0000_1111),
        ("DIFF out a b c", 0b0001_0000),
        ("DIFF1 out a b c", 0b0000_1110),
        ("ANDOR out a b c", 0b1110_0000),
        ("ONE out a b c", 0b0001_0110),
    ] {
        assert_eq!(session.run(&format!("BITOP {operation}")), "5001");
        assert_eq!(session.run("BITFIELD_RO out GET u8 #5000"), format!("[{bits}]"), "{operation}");
    }
}

#[test]
fn fields_wrap_saturate_or_fail() {
    check_transcript(
        r#"
        > BITFIELD n SET u4 3 15 INCRBY u4 3 2 OVERFLOW SAT INCRBY u4 3 99 OVERFLOW FAIL INCRBY u4 3 1
        [0, 1, 15, nil]
        > BITFIELD n SET i64 7 9223372036854775807 INCRBY i64 7 1 GET u4 3
        [0, -9223372036854775808, 15]
        > BITFIELD_RO n SET u1 0 1
        (error) ERR BITFIELD_RO only supports the GET subcommand
        "#,
    );
}

#[test]
fn string_that_only_grew_is_propagated_too() {
    let mut session = Session::new(&[]);
    session.take_propagated();
    assert_eq!(session.run("BITFIELD n OVERFLOW FAIL SET u2 80 9"), "[nil]");
    assert_eq!(session.take_propagated(), "SELECT 0\nBITFIELD n OVERFLOW FAIL SET u2 80 9");
}
