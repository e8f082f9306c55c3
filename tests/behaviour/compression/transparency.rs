//! Clients cannot tell whether a value is compressed.

use super::*;

const SETUP: &[&str] = &[
    "SET string aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
    "HSET hash b 2 a 1 c text",
    "SADD set c a b",
    "ZADD zset 2 b 1 a",
    "RPUSH short a b",
    "RPUSH long 3 1 2 9 8 7 6 5 4",
    "XADD stream 1-1 a 1",
    "XADD stream 1-2 a 2",
    "XADD stream 1-3 b 3",
];
const KEYS: [&str; 7] = ["string", "hash", "set", "zset", "short", "long", "stream"];

fn start_with_every_type(options: &[&str]) -> Session {
    let node_options = ["--list-max-listpack-size", "3", "--stream-node-max-entries", "2"];
    let mut session = Session::new(&[&node_options, options].concat());
    SETUP.iter().for_each(|line| _ = session.run(line));
    session
}

#[test]
fn replies_are_those_of_a_server_without_compression() {
    let mut plain = start_with_every_type(&["--compression", "no"]);
    let mut compressed = start_with_every_type(&["--compression-idle-seconds", "0"]);
    assert!(KEYS.iter().all(|key| is_compressed(&mut compressed, key)));
    #[rustfmt::skip]
    let commands = [
        "TYPE _", "OBJECT ENCODING _", "DUMP _", "GET _", "MGET _ _", "GETRANGE _ 1 3", "HGETALL _",
        "SMEMBERS _", "SINTER _ _", "ZRANGE _ 0 -1 WITHSCORES", "ZUNION 2 _ set", "LRANGE _ 0 -1",
        "XRANGE _ - +", "SORT set BY nosort GET string GET _->a", "COPY _ copy REPLACE", "DUMP copy",
        "RENAME copy renamed", "MOVE renamed 1", "SWAPDB 0 1", "SWAPDB 0 1", "EXPIRE _ 100",
        "APPEND _ x", "SETBIT _ 1 0", "HINCRBY _ a 1", "HPEXPIRE _ 50 FIELDS 1 b", "SREM _ a",
        "ZINCRBY _ 5 a", "LSET _ 1 x", "LREM _ 0 8", "LINSERT _ BEFORE 7 y", "LPOP _ 4", "XDEL _ 1-2",
        "XTRIM _ MAXLEN 1", "DEBUG RELOAD", "OBJECT ENCODING _", "DEBUG DIGEST",
    ];
    for key in KEYS {
        for command in commands {
            let line = command.replace('_', key);
            assert_eq!(compressed.run(&line), plain.run(&line), "{line}");
            plain.advance_time(100);
            compressed.advance_time(100);
        }
    }
}

#[test]
fn compression_and_promotion_are_not_writes() {
    let mut session = start_session(&["--notify-keyspace-events", "KEAno"]);
    set_records(&mut session, "record", 1, RECORD_COUNT);
    let started_ms = session.clock.unix_time_ms();
    session.take_propagated();
    session.run_transcript(
        r#"
        2> PSUBSCRIBE *
        ["psubscribe", "*", 1]
        3> HELLO 3
        ...
        3> CLIENT TRACKING ON BCAST
        OK
        4> WATCH record:1
        OK
        "#,
    );
    let dirty_count = session.keys.dirty_count();
    advance_seconds(&mut session, 35);
    assert!(is_compressed(&mut session, "record:1"));
    let idle_seconds = session.clock.unix_time_ms() / 1000 - started_ms / 1000;
    assert_eq!(session.run("OBJECT IDLETIME record:1"), idle_seconds.to_string());
    (0..4).for_each(|_| assert_record(&mut session, "record", 1, 1));
    assert!(!is_compressed(&mut session, "record:1"));
    assert_eq!(session.keys.dirty_count(), dirty_count);
    assert_eq!(session.take_propagated(), "");
    assert!(session.exchange(2, b"").is_empty() && session.exchange(3, b"").is_empty());
    session.send(4, &["MULTI"]);
    assert_eq!(session.send(4, &["EXEC"]), "[]");
}

#[test]
fn a_sliced_read_keeps_its_copies_while_other_commands_run() {
    let mut session =
        start_with_every_type(&["--compression-idle-seconds", "0", "--incremental-threshold", "0"]);
    for command in [&["LRANGE", "long", "0", "-1"][..], &["HGETALL", "hash"], &["SORT", "long"]] {
        let expected = session.send(2, command);
        session.are_slices_stopped = true;
        assert_eq!(session.send(2, command), "");
        while session.run_slices(1) {
            session.run("STRLEN string");
            session.run("LINDEX long 4");
            session.run("HGET hash a");
            session.advance_time(100);
        }
        session.are_slices_stopped = false;
        assert_eq!(crate::session::format_replies(&session.exchange(2, b"")), expected);
    }
}

#[test]
fn a_script_that_reads_many_cold_values_holds_one_copy_at_a_time() {
    let mut session = start_with_cold_records(&[]);
    let script = "local function get_used_memory()
            return string.match(redis.call('INFO', 'memory'), 'used_memory:(%d+)')
        end
        local before = get_used_memory()
        for index = 0, 4999 do redis.call('STRLEN', 'record:' .. index) end
        return get_used_memory() - before";
    let growth_bytes: i64 = session.send(1, &["EVAL", script, "0"]).parse().unwrap();
    assert!(growth_bytes < 500 << 10, "{growth_bytes}");
}
