//! MEMORY BIGKEYS.

use std::cmp::Reverse;

use crate::persistence::full_sync::{encode_primary_output, run_full_sync};
use crate::session::Session;
use crate::slicing::append_words;

const MIN_STRING_BYTES: usize = 64 << 10;
const MIN_ELEMENT_COUNT: usize = 1024;
const DATABASE_COUNT: usize = 3;
/// Compression would change sizes between two queries.
const NO_COMPRESSION: [&str; 2] = ["--compression", "no"];

fn set_string(session: &mut Session, key: &str, len: usize) {
    assert_eq!(session.run(&format!("SETRANGE {key} {} x", len - 1)), len.to_string());
}

fn extract_names(reply: &str) -> Vec<&str> {
    reply.split(r#""key", ""#).skip(1).map(|rest| rest.split('"').next().unwrap()).collect()
}

fn is_complete(reply: &str) -> bool {
    reply.ends_with(r#""complete", 1]"#)
}

/// Returns the reply that a full scan predicts, and the number of keys in it.
fn scan_big_keys(session: &mut Session) -> (String, usize) {
    let mut rows = Vec::new();
    for db in 0..DATABASE_COUNT {
        session.run(&format!("SELECT {db}"));
        for key in session.run("KEYS *").split('"').skip(1).step_by(2) {
            let value_type = session.run(&format!("TYPE {key}"));
            let (command, min_len) = match &*value_type {
                "string" => ("STRLEN", MIN_STRING_BYTES),
                "list" => ("LLEN", MIN_ELEMENT_COUNT),
                "set" => ("SCARD", MIN_ELEMENT_COUNT),
                "zset" => ("ZCARD", MIN_ELEMENT_COUNT),
                "hash" => ("HLEN", MIN_ELEMENT_COUNT),
                _ => ("XLEN", MIN_ELEMENT_COUNT),
            };
            let len: usize = session.run(&format!("{command} {key}")).parse().unwrap();
            if len >= min_len {
                let bytes: usize = session.run(&format!("MEMORY USAGE {key}")).parse().unwrap();
                rows.push((Reverse(bytes), db, key.to_owned(), value_type, len));
            }
        }
    }
    rows.sort();
    let mut maps = Vec::new();
    for (Reverse(bytes), db, key, value_type, len) in rows {
        maps.push(format!(
            r#"["db", {db}, "key", "{key}", "type", "{value_type}", "length", {len}, "bytes", {bytes}]"#
        ));
    }
    (format!(r#"["keys", [{}], "complete", 1]"#, maps.join(", ")), maps.len())
}

/// Returns the number of big keys.
#[track_caller]
fn assert_matches_scan(session: &mut Session, context: &str) -> usize {
    let actual = session.run("MEMORY BIGKEYS COUNT 1000");
    let (expected, key_count) = scan_big_keys(session);
    assert_eq!(actual, expected, "{context}");
    key_count
}

fn generate_command(rng: &mut fastrand::Rng) -> String {
    let [key, other] = [(); 2].map(|()| format!("key{}", rng.usize(..6)));
    let db = rng.usize(..DATABASE_COUNT);
    let count = [1, 600, 1023, 1024, 2048][rng.usize(..5)];
    let add =
        |command: &str, prefix: &str| append_words(&format!("{command} {key}"), prefix, 0..count);
    match rng.usize(..27) {
        0 | 1 => format!("SETRANGE {key} {} x", count * 64 - 1),
        2 => format!("SET {key} {}", "x".repeat(count * 64)),
        3 => format!("APPEND {key} {}", "x".repeat(count * 64)),
        4 | 5 => add("RPUSH", ""),
        6 => add("SADD", "m"),
        7 => add("ZADD", "1 m"),
        8 => append_words(&format!("HSET {key} first"), "value f", 0..count) + " value",
        9 => format!("LTRIM {key} {count} -1"),
        10 => format!("SPOP {key} {count}"),
        11 => format!("ZREMRANGEBYRANK {key} 0 {count}"),
        12 => format!("HPEXPIRE {key} 20 FIELDS 2 f0 f1"),
        13 => format!("DEL {key}"),
        14 => format!("PEXPIRE {key} {}", rng.usize(..40)),
        15 => format!("PERSIST {key}"),
        16 | 17 => format!("RENAME {key} {other}"),
        18 => format!("MOVE {key} {db}"),
        19 | 20 => format!("COPY {key} {other} DB {db} REPLACE"),
        21 => format!("SUNIONSTORE {other} {key}"),
        22 => format!("SWAPDB 0 {db}"),
        23 => format!("SET {key} 1"),
        24 if rng.usize(..3) == 0 => "FLUSHDB".into(),
        25 if rng.usize(..6) == 0 => "FLUSHALL".into(),
        26 if rng.usize(..3) == 0 => "DEBUG RELOAD".into(),
        _ => format!("LPOP {key}"),
    }
}

#[test]
fn big_keys_match_a_full_scan_after_random_writes() {
    let mut listed_count = 0;
    for seed in 0..2 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let threshold = if seed == 0 { "100" } else { "1000000" };
        let mut session =
            Session::new(&[NO_COMPRESSION, ["--incremental-threshold", threshold]].concat());
        for step in 0..250 {
            session.run(&format!("SELECT {}", rng.usize(..DATABASE_COUNT)));
            let command = generate_command(rng);
            session.run(&command);
            session.advance_time(rng.i64(0..8));
            let context = format!("seed {seed}, step {step}: {command:.40}");
            listed_count += assert_matches_scan(&mut session, &context);
        }
    }
    assert!(listed_count > 300, "{listed_count}");
}

#[test]
fn big_keys_follow_eviction_restart_and_full_sync() {
    let mut primary =
        Session::new(&[NO_COMPRESSION, ["--maxmemory-policy", "allkeys-random"]].concat());
    for index in 0..20 {
        set_string(&mut primary, &format!("string{index}"), (1 << 20) + index);
    }
    for _ in 0..MIN_ELEMENT_COUNT {
        primary.run("XADD stream * field value");
    }
    let output = encode_primary_output(&mut primary);
    let mut restarted = Session::start(primary.disk.image().after_kill(), &NO_COMPRESSION).unwrap();
    assert_eq!(assert_matches_scan(&mut restarted, "restart"), 21);

    for mode in ["disabled", "swapdb"] {
        let mut replica = Session::new(
            &[&NO_COMPRESSION[..], &["--appendonly", "no", "--repl-diskless-load", mode]].concat(),
        );
        set_string(&mut replica, "old", 1 << 20);
        replica.run("REPLICAOF primary 6379");
        assert!(run_full_sync(&mut replica, &output));
        assert_eq!(assert_matches_scan(&mut replica, mode), 21);
    }

    let info = primary.run("INFO memory");
    let used = info.split("used_memory:").nth(1).unwrap().split('\\').next().unwrap();
    primary.run(&format!("CONFIG SET maxmemory {}", used.parse::<usize>().unwrap() - (5 << 20)));
    primary.advance_time(1000);
    primary.run("CONFIG SET maxmemory 0");
    assert!((1..21).contains(&assert_matches_scan(&mut primary, "eviction")));
}

#[test]
fn big_keys_are_limited_by_count() {
    let mut session = Session::new(&[]);
    assert_eq!(session.run("MEMORY BIGKEYS"), r#"["keys", [], "complete", 1]"#);
    for index in 1..=12 {
        set_string(&mut session, &format!("key{index}"), index * MIN_STRING_BYTES);
    }
    assert_eq!(extract_names(&session.run("MEMORY BIGKEYS")).len(), 10);
    set_string(&mut session, "first", 8 << 20);
    set_string(&mut session, "second", 4 << 20);
    assert_eq!(extract_names(&session.run("memory bigkeys count 2")), ["first", "second"]);
    for (options, expected) in [
        ("COUNT 0", "ERR COUNT must be greater than 0"),
        ("COUNT -1", "ERR COUNT must be greater than 0"),
        ("COUNT x", "ERR value is not an integer or out of range"),
        ("COUNT", "ERR syntax error"),
        ("5", "ERR syntax error"),
    ] {
        assert_eq!(
            session.run(&format!("MEMORY BIGKEYS {options}")),
            format!("(error) {expected}")
        );
    }
    assert!(session.run("MEMORY HELP").contains("BIGKEYS [COUNT count]"));
}

#[test]
fn big_keys_omit_what_the_acl_hides() {
    let mut session = Session::new(&[]);
    for (db, key, megabytes) in [(1, "app:1", 4), (0, "secret", 2), (0, "app:0", 1)] {
        session.run(&format!("SELECT {db}"));
        set_string(&mut session, key, megabytes << 20);
    }
    for (rules, expected) in [
        ("+@all ~*", &["app:1", "secret"][..]),
        ("+@all ~app:*", &["app:1", "app:0"]),
        ("+@all %R~app:* %W~secret", &["app:1", "app:0"]),
        ("+@all ~* db=0", &["secret", "app:0"]),
        ("+@all ~app:0 (+set ~*)", &["app:0"]),
        ("+@all", &[]),
    ] {
        assert_eq!(session.run(&format!("ACL SETUSER user reset on nopass {rules}")), "OK");
        assert_eq!(session.send(2, &["AUTH", "user", "any"]), "OK");
        let reply = session.send(2, &["MEMORY", "BIGKEYS", "COUNT", "2"]);
        assert!(is_complete(&reply), "{reply}");
        assert_eq!(extract_names(&reply), expected, "{rules}");
    }
}

/// Adds `count` lists of the minimum length to the selected database.
fn add_lists(session: &mut Session, prefix: &str, count: usize) {
    session.run(&append_words(&format!("RPUSH {prefix}0"), "", 0..MIN_ELEMENT_COUNT));
    for index in 1..count {
        assert_eq!(session.run(&format!("COPY {prefix}0 {prefix}{index}")), "1");
    }
}

#[test]
fn big_keys_of_an_overflowed_class_are_found_again_once_it_shrinks() {
    let mut session = Session::new(&[]);
    add_lists(&mut session, "list", 1100);
    session.run(&append_words("RPUSH biggest", "", 0..5000));
    let reply = session.run("MEMORY BIGKEYS COUNT 5000");
    let names = extract_names(&reply);
    assert_eq!((names[0], names.len(), is_complete(&reply)), ("biggest", 1025, false));

    session.run(&append_words("DEL", "list", 0..1050));
    assert!(!is_complete(&session.run("MEMORY BIGKEYS")));
    session.advance_time(1000);
    assert_eq!(assert_matches_scan(&mut session, "refill"), 51);
}

#[test]
fn big_keys_bound_the_names_that_are_stored_and_examined() {
    let mut session = Session::new(&[]);
    add_lists(&mut session, &"x".repeat(64 << 10), 10);
    let reply = session.run("MEMORY BIGKEYS");
    assert_eq!((extract_names(&reply).len(), is_complete(&reply)), (4, false));

    session.run("FLUSHALL");
    for db in 0..5 {
        session.run(&format!("SELECT {db}"));
        add_lists(&mut session, "list", 1000);
    }
    set_string(&mut session, "biggest", 1 << 20);
    let reply = session.run("MEMORY BIGKEYS COUNT 9999");
    let names = extract_names(&reply);
    assert_eq!((names[0], names.len(), is_complete(&reply)), ("biggest", 4096, false));
}
