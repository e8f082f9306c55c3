//! Sliced commands neither starve eviction and expiry nor keep a reply that no client will get.

use kuai::client::ClientFlags;
use kuai::stats::used_memory;

use super::{append_words, start_sliced};
use crate::session::Session;

const PATTERN_READ: &str = "SORT_RO list BY cache:* ALPHA LIMIT 0 1";

/// Runs slices until the command of client 1 has completed.
fn complete_first_command(session: &mut Session) {
    while session.get_flags(1).contains(ClientFlags::SLICED) {
        session.run_slices(1);
    }
}

#[test]
fn eviction_waits_in_lock_order_for_victims_under_a_pattern_lock() {
    for policy in ["volatile-lru", "allkeys-lru"] {
        let mut session = start_sliced(&["--compression", "no"]);
        let value = "x".repeat(10_000);
        for index in 100..600 {
            session.run(&format!("SET cache:{index} {value} EX 1000"));
        }
        session.advance_time(5000);
        session.run("TOUCH big other list");
        session.run(PATTERN_READ);
        let limit = used_memory() - (1 << 20);
        session.run_transcript(&format!(
            "2> CONFIG SET maxmemory-policy {policy} maxmemory {limit}\nOK\n2> DBSIZE\n503"
        ));
        session.run_transcript(&format!("3> {PATTERN_READ}"));
        assert!(session.get_flags(3).contains(ClientFlags::AWAITS_LOCK), "{policy}");
        complete_first_command(&mut session);
        session.run_transcript("slices resume\n2> EXISTS big other list\n3");
        assert!(session.send(2, &["DBSIZE"]).parse::<usize>().unwrap() < 503, "{policy}");
    }
}

#[test]
fn a_write_that_waits_for_eviction_completes_before_the_next_pattern_read() {
    let mut session = start_sliced(&["--compression", "no"]);
    let value = "x".repeat(100_000);
    for index in 100..200 {
        session.run(&format!("SET cache:{index} {value} EX 1000"));
    }
    let limit = used_memory() + (512 << 10);
    session.run(&format!("CONFIG SET maxmemory-policy volatile-lru maxmemory {limit}"));
    session.run(PATTERN_READ);
    let mut write_count = 0;
    while session.send(2, &["SET", &format!("session:{write_count}"), &value]) == "OK" {
        write_count += 1;
        assert!(write_count < 40, "no write was postponed");
    }
    session.run_transcript(&format!("2<\n3> {PATTERN_READ}"));
    complete_first_command(&mut session);
    session.run_slices(1);
    session.run_transcript("2< OK\n3<");
}

#[test]
fn eviction_prefers_an_equally_good_victim_to_a_locked_key() {
    for policy in ["allkeys-lru", "allkeys-random"] {
        let mut session = start_sliced(&[]);
        session.run_transcript(&format!(
            "> SMEMBERS big\n2> CONFIG SET maxmemory-policy {policy} maxmemory 1\nOK\n+200ms\n2> DBSIZE\n1"
        ));
        assert!(session.get_flags(1).contains(ClientFlags::SLICED));
    }
}

#[test]
fn active_expiry_runs_between_two_holders_of_a_pattern_lock() {
    let mut session = start_sliced(&[]);
    session.run("SET cache:unread x PX 100");
    session.run_transcript(&format!("> {PATTERN_READ}\n+200ms\n2> {PATTERN_READ}\n3> DBSIZE\n4"));
    complete_first_command(&mut session);
    session.run_transcript("3> DBSIZE\n3");
}

/// Runs the sliced commands to their end, and checks that memory grows by less than 1 MB meanwhile.
#[track_caller]
fn assert_reply_is_discarded(session: &mut Session) {
    let limit = used_memory() + (1 << 20);
    let mut slice_count = 0;
    while session.run_slices(1) {
        assert!(used_memory() < limit, "slice {slice_count}");
        slice_count += 1;
    }
    assert!(slice_count > 100);
}

#[test]
fn a_suppressed_reply_is_discarded_at_each_yield() {
    let mut session = start_sliced(&[]);
    session.run(&format!("SADD long {}", "m".repeat(10_000)));
    session.run_transcript("> CLIENT REPLY OFF\n> SRANDMEMBER long -500");
    assert_reply_is_discarded(&mut session);
    // These replies have a deferred length.
    session.run_transcript(
        "slices resume\n> SINTER big other\n> SSCAN big 0\n> LPOS list 9 COUNT 0\n> CLIENT REPLY ON\nOK",
    );
}

#[test]
fn the_reply_of_a_write_without_a_client_is_discarded_at_each_yield() {
    let mut session = start_sliced(&[]);
    session.run(&append_words("RPUSH long", &"m".repeat(10_000), 0..500));
    session.run_transcript("> LPOP long 499\n1 leaves");
    assert_reply_is_discarded(&mut session);
    session.run_transcript("2> LLEN long\n1");
}
