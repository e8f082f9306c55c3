use kuai::os::{client_memory, heap};
use kuai::structures::arena;

use crate::session::Session;

const CAPACITY_BYTES: usize = 300_000;

fn get_used_memory() -> usize {
    heap::used_bytes() + arena::used_bytes()
}

/// A server with capacity for about a thousand values.
fn start_cache(policy: &str) -> (Session, usize) {
    let mut session = Session::new(&[
        "--maxmemory-policy",
        policy,
        "--lfu-log-factor",
        "0",
        "--compression",
        "no",
    ]);
    session.run("CONFIG GET maxmemory");
    let limit = get_used_memory() + CAPACITY_BYTES;
    assert_eq!(session.run(&format!("CONFIG SET maxmemory {limit}")), "OK");
    (session, limit)
}

fn set_key(session: &mut Session, key: &str, options: &str) -> String {
    session.run(&format!("SET {key} {} {options}", "v".repeat(200)))
}

fn count_remaining_keys(session: &mut Session, prefix: &str) -> usize {
    (0..200).filter(|number| session.run(&format!("EXISTS {prefix}:{number}")) == "1").count()
}

#[test]
fn noeviction_rejects_writes_and_serves_other_commands() {
    let (mut session, _) = start_cache("noeviction");
    let stored = (0..5000)
        .take_while(|number| set_key(&mut session, &format!("k:{number}"), "") == "OK")
        .count();
    assert!((500..2000).contains(&stored), "{stored}");
    session.run_transcript(
        r#"
        > CONFIG SET maxmemory 1
        OK
        > SET another x
        (error) OOM command not allowed when used memory > 'maxmemory'.
        > STRLEN k:0
        200
        > DEL k:0
        1
        "#,
    );
}

#[test]
fn frequently_used_keys_survive_eviction() {
    for policy in ["allkeys-lru", "allkeys-lfu", "volatile-lru", "volatile-lfu"] {
        let (mut session, limit) = start_cache(policy);
        for number in 0..200 {
            _ = set_key(&mut session, &format!("hot:{number}"), "EX 1000");
        }
        for number in 0..4000 {
            if number % 200 == 0 {
                session.advance_time(1000);
                for number in 0..200 {
                    _ = session.run(&format!("STRLEN hot:{number}"));
                }
            }
            assert_eq!(set_key(&mut session, &format!("cold:{number}"), "EX 1000"), "OK");
        }
        session.advance_time(1000);
        assert!(get_used_memory() < limit + 10_000, "{policy}");
        assert!(count_remaining_keys(&mut session, "hot") >= 195, "{policy}");
    }
}

#[test]
fn volatile_policies_skip_keys_without_a_ttl() {
    for policy in ["volatile-random", "volatile-ttl", "volatile-lru", "volatile-lrm"] {
        let (mut session, _) = start_cache(policy);
        for number in 0..900 {
            _ = set_key(&mut session, &format!("kept:{number}"), "");
        }
        (0..2000).for_each(|number| {
            assert_eq!(set_key(&mut session, &format!("brief:{number}"), "EX 1000"), "OK")
        });
        assert_eq!(count_remaining_keys(&mut session, "kept"), 200, "{policy}");
        assert!(
            (0..2000)
                .any(|number| set_key(&mut session, &format!("more:{number}"), "").contains("OOM"))
        );
        assert_eq!(count_remaining_keys(&mut session, "brief"), 0, "{policy}");
    }
}

#[test]
fn volatile_ttl_evicts_what_would_expire_soonest() {
    let (mut session, _) = start_cache("volatile-ttl");
    for number in 0..200 {
        _ = set_key(&mut session, &format!("late:{number}"), "EX 9000");
    }
    for number in 0..3000 {
        _ = set_key(&mut session, &format!("soon:{number}"), "EX 100");
    }
    assert_eq!(count_remaining_keys(&mut session, "late"), 200);
}

#[test]
fn eviction_while_unblocking_many_clients_serves_each_once() {
    const BLOCKED_CLIENT_COUNT: usize = 5000;
    let mut session = Session::new(&["--maxmemory-policy", "volatile-random"]);
    let mut pushes = "MULTI\r\n".to_owned();
    for number in 0..BLOCKED_CLIENT_COUNT {
        session.run(&format!("SET cached:{number} x EX 1000"));
        session.send(2 + number, &["BLPOP", &format!("jobs:{number}"), "0"]);
        pushes += &format!("RPUSH jobs:{number} a\r\n");
    }
    session.exchange(1, format!("{pushes}CONFIG SET maxmemory 1\r\nEXEC\r\n").as_bytes());
    for number in 0..BLOCKED_CLIENT_COUNT {
        session.run_transcript(&format!("{}< [\"jobs:{number}\", \"a\"]", 2 + number));
    }
}

#[test]
fn blocked_and_watched_keys_count_as_client_memory() {
    for name in ["BLPOP", "WATCH"] {
        let mut session = Session::new(&["--maxmemory-policy", "allkeys-lru"]);
        session.run("SET kept 1");
        let client_bytes_before = client_memory::used_bytes();
        session.run(&format!("CONFIG SET maxmemory {}", get_used_memory() + 3 * CAPACITY_BYTES));
        for number in 2..6 {
            let keys = (0..5000).map(|index| format!("queue:{index}"));
            let command: Vec<String> =
                [name.into()].into_iter().chain(keys).chain(["0".into()]).collect();
            session.send(number, &command);
        }
        session.run_transcript("> SET other 1\nOK\n> DBSIZE\n2");
        assert!(client_memory::used_bytes() > client_bytes_before + 4 * CAPACITY_BYTES, "{name}");
        (2..6).for_each(|number| session.disconnect(number));
        assert!(client_memory::used_bytes() < client_bytes_before + 20_000, "{name}");
    }
}
