//! Compression in place of eviction, and during a load.

use super::*;

const LIMIT_BYTES: usize = 6 << 20;
/// Twice what fits in the limit when plain.
const KEY_COUNT: usize = 12_000;

fn list_limit_options(policy: &str) -> Vec<&str> {
    [&DEFAULT_OPTIONS[..], &["--maxmemory", "6mb", "--maxmemory-policy", policy]].concat()
}

#[track_caller]
fn assert_complete_and_within_limit(session: &mut Session) {
    assert_eq!(session.run("DBSIZE"), KEY_COUNT.to_string());
    assert_eq!(get_info_field(session, "evicted_keys"), 0);
    assert!(get_info_field(session, "used_memory") < LIMIT_BYTES + (1 << 20));
    assert_record(session, "record", 1, KEY_COUNT / 2);
}

#[test]
fn values_are_compressed_before_any_is_evicted_or_rejected() {
    for policy in ["noeviction", "allkeys-lru", "allkeys-lfu", "volatile-lru"] {
        let mut session = Session::new(&list_limit_options(policy));
        set_records(&mut session, "record", 1, KEY_COUNT);
        // Neither reads nor writes that make values plain cause an eviction.
        for index in (0..KEY_COUNT).step_by(8) {
            (0..4).for_each(|_| _ = session.run(&format!("STRLEN record:{index}")));
            assert_eq!(session.run(&format!("APPEND record:{} x", index + 1)), "1001");
        }
        assert!(get_info_field(&mut session, "compression_promotions") > 0);
        assert_complete_and_within_limit(&mut session);
    }
}

#[test]
fn reads_never_take_a_full_server_over_the_limit() {
    let mut session = start_with_cold_records(&[]);
    let limit = get_info_field(&mut session, "used_memory").max(4 << 20) + (100 << 10);
    session.run(&format!("CONFIG SET maxmemory {limit} maxmemory-policy allkeys-lru"));
    for index in 0..RECORD_COUNT {
        (0..4).for_each(|_| _ = session.run(&format!("STRLEN record:{index}")));
    }
    assert_eq!(get_info_field(&mut session, "evicted_keys"), 0);
    assert!(get_info_field(&mut session, "used_memory") < limit + (16 << 10));
}

#[test]
fn reads_cause_no_eviction_or_rejection_when_hot_values_are_compressed_again() {
    for policy in ["allkeys-lru", "noeviction"] {
        let mut session = start_session(&[]);
        set_records(&mut session, "record", 1, 2 * KEY_COUNT);
        advance_seconds(&mut session, 35);
        let limit = get_info_field(&mut session, "used_memory") + (1200 << 10);
        session.run(&format!("CONFIG SET maxmemory {limit} maxmemory-policy {policy}"));
        for index in 0..RECORD_COUNT {
            (0..5).for_each(|_| _ = session.run(&format!("STRLEN record:{index}")));
            if index % 500 == 0 {
                advance_seconds(&mut session, 1);
                assert_eq!(session.run("SET probe 1"), "OK");
            }
        }
        assert!(get_info_field(&mut session, "compression_promotions") > 0);
        assert_eq!(get_info_field(&mut session, "evicted_keys"), 0);
    }
}

#[test]
fn nodes_after_incompressible_ones_are_compressed() {
    let mut session = Session::new(&list_limit_options("noeviction"));
    for index in 0..KEY_COUNT {
        let element =
            if index < 200 { create_random_value(index) } else { create_record(1, index).into() };
        assert_eq!(session.send(1, &[&b"RPUSH"[..], b"list", &element]), (index + 1).to_string());
    }
}

#[test]
fn a_script_does_not_accumulate_plain_copies() {
    let mut session = start_session(&[]);
    for index in 0..RECORD_COUNT {
        session.send(1, &["RPUSH", "list", &create_record(1, index)]);
    }
    advance_seconds(&mut session, 35);
    let limit = get_info_field(&mut session, "used_memory");
    session.run(&format!("CONFIG SET maxmemory {limit}"));
    let script = "for _ = 1, 10 do redis.call('LRANGE', 'list', 0, -1) end \
        return tonumber(redis.call('INFO', 'memory'):match('used_memory:(%d+)'))";
    let used_bytes: usize = session.send(1, &["EVAL", script, "0"]).parse().unwrap();
    // The script's buffer of replies holds the list too.
    assert!(used_bytes < limit + 4 * RECORD_COUNT * RECORD_LEN, "{used_bytes}");
}

#[test]
fn incompressible_values_are_still_rejected_or_evicted_with_few_attempts() {
    let mut session = Session::new(&list_limit_options("noeviction"));
    let stored_count = set_values(&mut session, "random", 0..7000, create_random_value);
    assert!((4000..6000).contains(&stored_count), "{stored_count}");

    session.run("CONFIG SET maxmemory-policy allkeys-lru");
    session.run("CONFIG RESETSTAT");
    assert_eq!(set_values(&mut session, "more", 0..20_000, create_random_value), 20_000);
    assert!(get_info_field(&mut session, "compression_attempts") < 1000);
}

#[test]
fn a_load_of_data_that_was_plain_compresses_nothing() {
    let mut session = start_session(&[]);
    set_records(&mut session, "record", 1, RECORD_COUNT);
    assert_eq!(session.run("DEBUG RELOAD"), "OK");
    assert_eq!(get_info_field(&mut session, "compression_attempts"), 0);
    advance_seconds(&mut session, 35);
    assert_eq!(get_info_field(&mut session, "compressed_blocks"), RECORD_COUNT);
}
