//! KEYS in slices, while other clients change the keys.

use std::collections::BTreeSet;

use fastrand::Rng;
use kuai::client::ClientFlags;
use kuai::resp::encode_request;

use super::assert_slicing_changes_nothing;
use crate::persistence::full_sync::{encode_primary_output, run_full_sync};
use crate::session::{Session, format_replies};

const RUNNER: usize = 2;
/// The client that `run_full_sync` attaches.
const PRIMARY: usize = 9;

fn format_mset(prefix: &str, numbers: std::ops::Range<usize>) -> String {
    numbers.fold("MSET".to_owned(), |line, number| format!("{line} {prefix}{number} 1"))
}

fn start_with_keys(threshold: usize, prefix: &str, key_count: usize) -> Session {
    let mut session = Session::new(&["--incremental-threshold", &threshold.to_string()]);
    session.run(&format_mset(prefix, 0..key_count));
    session.are_slices_stopped = true;
    session
}

fn send_as_primary(session: &mut Session, args: &[&str]) {
    let mut request = Vec::new();
    encode_request(&mut request, args);
    session.exchange(PRIMARY, &request);
}

#[track_caller]
fn parse_keys(reply: &str) -> BTreeSet<&str> {
    let keys = Vec::from_iter(reply.split('"').skip(1).step_by(2));
    let distinct_keys = BTreeSet::from_iter(keys.iter().copied());
    assert_eq!(keys.len(), distinct_keys.len(), "a key is listed twice");
    distinct_keys
}

/// Runs `KEYS pattern` as each of `clients`, with a call of `change_keys` before each slice. Asserts
/// that each reply equals that of an uninterrupted KEYS at its end. Returns the number of slices.
#[track_caller]
fn check_keys_replies(
    session: &mut Session,
    clients: &[(usize, &str)],
    mut change_keys: impl FnMut(&mut Session, usize),
) -> usize {
    let mut running = clients.to_vec();
    for &(client, pattern) in clients {
        assert_eq!(session.send(client, &["KEYS", pattern]), "");
    }
    let mut slice_count = 0;
    while !running.is_empty() {
        assert!(slice_count < 20_000, "KEYS does not complete");
        change_keys(session, slice_count);
        session.run_slices(1);
        slice_count += 1;
        running.retain(|&(client, pattern)| {
            if session.get_flags(client).contains(ClientFlags::SLICED) {
                return true;
            }
            let actual = format_replies(&session.exchange(client, b""));
            session.run("MULTI");
            session.send(1, &["KEYS", pattern]);
            let expected = session.run("EXEC");
            assert_eq!(parse_keys(&actual), parse_keys(&expected), "KEYS {pattern}");
            false
        });
    }
    slice_count
}

#[test]
fn keys_has_the_same_effects_in_slices() {
    let setup = [format_mset("key:", 0..3000)];
    assert_eq!(parse_keys(&assert_slicing_changes_nothing(&setup, "KEYS *", 100)).len(), 3000);
    let reply = assert_slicing_changes_nothing(&setup, "KEYS key:7?", 100);
    assert_eq!(parse_keys(&reply).len(), 10);
    assert_eq!(assert_slicing_changes_nothing(&setup, "KEYS absent*", 100), "[]");
    assert_eq!(assert_slicing_changes_nothing(&["PING"], "KEYS *", 0), "[]");
}

#[test]
fn concurrent_keys_commands_reply_with_the_keys_at_their_end() {
    // The names are long, so that a listing has several segments.
    let prefix = "k".repeat(100);
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let mut session = start_with_keys(rng.usize(..40), &prefix, 800);
        let clients = [(2, "*"), (3, "*1*"), (4, "*")];
        let slice_count = check_keys_replies(&mut session, &clients, |session, _| {
            for _ in 0..4 {
                let [key, other] = [(); 2].map(|()| format!("{prefix}{}", rng.usize(..1200)));
                session.run(&match rng.u32(..900) {
                    0 => "SWAPDB 0 1".to_owned(),
                    1 if seed % 3 == 0 => "FLUSHDB".to_owned(),
                    number => match number % 9 {
                        0 => format!("DEL {key}"),
                        1 => format!("SET {key} value PX 100000"),
                        2 => format!("RENAME {key} {other}"),
                        3 => format!("MOVE {key} 1"),
                        4 => format!("LPUSH {key} element"),
                        5 => format!("LPOP {key}"),
                        6 => format!("PEXPIRE {key} -1"),
                        7 => format!("APPEND {key} text"),
                        _ => format!("GETDEL {key}"),
                    },
                });
            }
        });
        assert!(slice_count > 5, "seed {seed}: {slice_count} slices");
    }
}

#[test]
fn keys_is_exact_while_the_table_shrinks_and_grows() {
    for first_slice in [3, 37, 101, 203] {
        let mut session = start_with_keys(0, "key:", 3000);
        check_keys_replies(&mut session, &[(RUNNER, "*")], |session, slice_index| {
            if slice_index == first_slice {
                session.run(&super::append_words("DEL", "key:", 100..3000));
                (0..20).for_each(|_| session.advance_time(100));
            } else if slice_index == first_slice + 3 {
                session.run(&format_mset("new:", 0..2000));
            }
        });
    }
}

#[test]
fn keys_omits_what_expires_or_is_evicted_meanwhile() {
    let mut session = start_with_keys(0, "key:", 500);
    for number in 0..200 {
        session.run(&format!("PEXPIRE key:{number} 50"));
    }
    check_keys_replies(&mut session, &[(RUNNER, "*")], |session, slice_index| {
        if slice_index == 30 {
            session.advance_time(200);
            assert_eq!(session.run("DBSIZE"), "300");
        }
    });
    check_keys_replies(&mut session, &[(RUNNER, "*")], |session, slice_index| {
        if slice_index == 30 {
            session.run("CONFIG SET maxmemory-policy allkeys-random maxmemory 1");
            (0..20).for_each(|_| session.advance_time(100));
            session.run("CONFIG SET maxmemory 0");
            assert_eq!(session.run("DBSIZE"), "0");
        }
    });
}

#[test]
fn keys_includes_expired_keys_that_the_primary_renews() {
    let snapshot = encode_primary_output(&mut start_with_keys(0, "key:", 300));
    let mut session = Session::new(&["--incremental-threshold", "0"]);
    session.run("REPLICAOF primary 6379");
    assert!(run_full_sync(&mut session, &snapshot));
    session.are_slices_stopped = true;
    for number in 0..300 {
        send_as_primary(&mut session, &["PEXPIREAT", &format!("key:{number}"), "1"]);
    }
    check_keys_replies(&mut session, &[(RUNNER, "*")], |session, slice_index| {
        if slice_index == 30 {
            for number in 0..100 {
                send_as_primary(session, &["PERSIST", &format!("key:{number}")]);
                send_as_primary(session, &["SET", &format!("key:1{number:02}"), "2"]);
            }
            assert_eq!(session.run("EXISTS key:0 key:100 key:200"), "2");
        }
    });
}

#[test]
fn keys_completes_despite_repeated_swaps_and_bulk_inserts() {
    let mut session = start_with_keys(0, "key:", 300);
    session.run("SWAPDB 0 1");
    session.run(&format_mset("other:", 0..300));
    check_keys_replies(&mut session, &[(RUNNER, "*")], |session, _| _ = session.run("SWAPDB 0 1"));

    // The new keys overfill the only segment, so the scan starts again.
    let mut session = start_with_keys(100, "key:", 300);
    check_keys_replies(&mut session, &[(RUNNER, "*")], |session, slice_index| {
        if slice_index == 1 {
            session.run(&format_mset("new:", 0..20_000));
        }
    });
}

#[test]
fn keys_ends_with_its_client() {
    let mut session = start_with_keys(0, "key:", 300);
    assert_eq!(session.send(RUNNER, &["KEYS", "*"]), "");
    session.run_slices(20);
    session.disconnect(RUNNER);
    assert_eq!(session.run(&super::append_words("DEL", "key:", 0..300)), "300");
    assert!(!session.run_slices(1));
}
