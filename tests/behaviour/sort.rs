use crate::session::check_transcript;

#[test]
fn elements_sort_as_numbers_or_as_text() {
    check_transcript(
        r#"
        > RPUSH ids 10 -1.5 9 0 -0 inf
        6
        > SORT ids
        ["-1.5", "-0", "0", "9", "10", "inf"]
        > SORT_RO ids ALPHA DESC LIMIT 1 2
        ["9", "10"]
        > SORT ids BY nosort DESC LIMIT 0 2
        ["inf", "-0"]
        > RPUSH ids ten
        7
        > SORT ids
        (error) ERR One or more scores can't be converted into double
        "#,
    );
}

#[test]
fn other_keys_give_the_order_and_the_result() {
    check_transcript(
        r#"
        > RPUSH ids a b c
        3
        # The digits 2 and 1.
        > BITFIELD weight:a SET u8 0 50
        [0]
        > BITFIELD weight:b SET u8 0 49
        [0]
        > SORT ids BY weight:* GET # GET weight:*
        ["c", nil, "b", "1", "a", "2"]
        > SORT ids BY weight:* GET weight:* STORE out
        3
        > LRANGE out 0 -1
        ["", "1", "2"]
        > SORT missing STORE out
        0
        > LLEN out
        0
        > SORT_RO ids STORE out
        (error) ERR syntax error
        "#,
    );
}

#[test]
fn ties_among_set_members_do_not_depend_on_memory_order() {
    check_transcript(
        r#"
        > SADD names c a b
        3
        > SORT names BY missing:* ALPHA STORE sorted
        3
        > LRANGE sorted 0 -1
        ["a", "b", "c"]
        "#,
    );
}
