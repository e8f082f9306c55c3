use crate::session::{Session, check_transcript};

#[test]
fn repeats_are_not_counted_and_a_merge_counts_the_union() {
    check_transcript(
        r#"
        > PFADD monday a b c
        1
        > PFADD monday b
        0
        > PFDEBUG DECODE monday
        "Z:8436 v:1,1 Z:4274 v:2,1 Z:3068 v:1,1 Z:603"
        > PFADD tuesday c d
        1
        > PFCOUNT monday tuesday missing
        4
        > PFMERGE week monday tuesday
        OK
        > PFCOUNT week
        4
        > PFSELFTEST
        OK
        "#,
    );
}

#[test]
fn growing_hyperloglog_becomes_dense_and_stays_accurate() {
    let mut session = Session::new(&[]);
    for thousands in 1..=20 {
        let elements = (0..1000).map(|number| format!(" {thousands}:{number}"));
        session.run(&format!("PFADD visitors{}", elements.collect::<String>()));
        let count: u32 = session.run("PFCOUNT visitors").parse().unwrap();
        assert!(count.abs_diff(thousands * 1000) < thousands * 30, "{count}");
        let encoding = if thousands == 1 { "sparse" } else { "dense" };
        assert_eq!(session.run("PFDEBUG ENCODING visitors"), encoding);
    }
}

#[test]
fn other_strings_and_corrupt_hyperloglogs_are_rejected() {
    check_transcript(
        r#"
        > SETBIT text 200 1
        0
        > PFADD text a
        (error) WRONGTYPE Key is not a valid HyperLogLog string value.
        > PFADD damaged a
        1
        > SETBIT damaged 400 1
        0
        > PFCOUNT damaged
        (error) INVALIDOBJ Corrupted HLL object detected
        > PFMERGE copy damaged
        (error) INVALIDOBJ Corrupted HLL object detected
        > DBSIZE
        2
        "#,
    );
}

#[test]
fn filling_the_cache_is_propagated_once() {
    let mut session = Session::new(&[]);
    session.run("PFADD visitors a");
    session.take_propagated();
    session.run("PFCOUNT visitors");
    session.run("PFCOUNT visitors");
    assert_eq!(session.take_propagated(), "SELECT 0\nPFCOUNT visitors");
}
