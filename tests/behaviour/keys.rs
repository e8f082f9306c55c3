use kuai::stats::used_memory;

use crate::session::{Session, check_transcript};

#[test]
fn key_expires_just_after_its_expire_time() {
    check_transcript(
        r#"
        > DEBUG SET-ACTIVE-EXPIRE 0
        OK
        > SET k v PX 100
        OK
        +100ms
        > GET k
        "v"
        +1ms
        > DBSIZE
        1
        > GET k
        nil
        > DBSIZE
        0
        "#,
    );
}

#[test]
fn active_expiry_finds_a_few_expired_keys_among_many() {
    let mut session = Session::new(&[]);
    for number in 0..5000 {
        session.run(&format!(
            "SET key:{number} v PX {}",
            if number % 500 == 0 { 50 } else { 1_000_000 }
        ));
    }
    session.run("PEXPIRE key:1 50");
    session.run("PEXPIRE key:0 1000000");
    session.advance_time(60);
    assert_eq!(session.run("DBSIZE"), "4990");
}

#[test]
fn value_keeps_its_expire_time_when_it_moves() {
    check_transcript(
        r#"
        > RPUSH a x y
        2
        > EXPIRE a 100
        1
        > EXPIRE a 50 GT
        0
        > RENAME a b
        OK
        > COPY b c DB 1
        1
        > MOVE b 1
        1
        > SWAPDB 0 1
        OK
        > RENAMENX b c
        0
        > TTL c
        100
        > LRANGE c 0 -1
        ["x", "y"]
        +100001ms
        > DBSIZE
        0
        "#,
    );
}

#[test]
fn large_value_is_freed_incrementally_on_every_kind_of_removal() {
    for removal in ["DEL big", "SET big x", "FLUSHALL", "RENAME small big", "PEXPIRE big 0"] {
        let mut session = Session::new(&[]);
        let members = (0..5000).map(|number| format!("member:{number}"));
        session.send(
            1,
            &["SADD".into(), "big".into()].into_iter().chain(members).collect::<Vec<String>>(),
        );
        session.run("SET small x");
        let before = used_memory();
        session.run(removal);
        assert!(!session.keys.lazy_free().is_empty(), "{removal}");
        session.advance_time(1);
        assert!(
            session.keys.lazy_free().is_empty() && used_memory() + 50_000 < before,
            "{removal}"
        );
    }
}

#[test]
#[cfg(not(feature = "memcheck"))]
fn pages_are_released_after_most_keys_are_deleted() {
    use kuai::structures::arena;

    let mut session = Session::new(&["--compression", "no"]);
    let value = "v".repeat(400);
    for number in 0..10_000 {
        _ = session.send(1, &["SET", &format!("key:{number}"), &value]);
    }
    (0..10_000)
        .filter(|number| number % 10 != 0)
        .for_each(|number| _ = session.run(&format!("DEL key:{number}")));
    assert!(arena::get_fragmentation().fragmented_bytes > 3 << 20);
    for _ in 0..3 {
        session.advance_time(1000);
    }
    assert!(
        arena::get_fragmentation().fragmented_bytes + arena::get_fragmentation().empty_page_bytes
            < 300 << 10,
        "{:?}",
        arena::get_fragmentation()
    );
    assert_eq!(session.run("GET key:9990"), format!("\"{value}\""));
}
