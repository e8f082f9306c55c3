//! What cron compresses, and when a value becomes plain again.

use super::*;

#[test]
fn cold_records_shrink_under_every_kind_of_policy() {
    for policy in ["noeviction", "allkeys-lfu", "allkeys-lrm"] {
        let mut session = start_session(&["--maxmemory-policy", policy]);
        set_records(&mut session, "record", 1, RECORD_COUNT);
        advance_seconds(&mut session, 1);
        assert_eq!(get_info_field(&mut session, "compressed_blocks"), 0);
        let plain_bytes = get_info_field(&mut session, "used_memory");
        session.send(2, &["CLIENT", "NO-TOUCH", "ON"]);
        for _ in 0..7 {
            session.run("GET record:0");
            session.send(2, &["GET", "record:1"]);
            advance_seconds(&mut session, 5);
        }
        assert!(
            !is_compressed(&mut session, "record:0") && is_compressed(&mut session, "record:1")
        );
        assert!(get_info_field(&mut session, "used_memory") < plain_bytes / 3);
        assert!(get_info_field(&mut session, "compression_saved_bytes") > plain_bytes / 2);
        assert_eq!(get_info_field(&mut session, "compression_dictionaries"), 1);
        (0..RECORD_COUNT)
            .step_by(7)
            .for_each(|index| assert_record(&mut session, "record", 1, index));
    }
}

#[test]
fn a_read_decompresses_once_and_only_frequent_reads_make_a_value_plain() {
    let mut session = start_with_cold_records(&[]);
    session.run("CONFIG RESETSTAT");
    for _ in 0..10 {
        assert_record(&mut session, "record", 1, 0);
        advance_seconds(&mut session, 2);
    }
    // Metadata and overwrites need no decompression.
    for command in ["TYPE", "OBJECT ENCODING", "TTL", "EXISTS", "MEMORY USAGE", "DEL"] {
        session.run(&format!("{command} record:1"));
    }
    session.run("SET record:2 value");
    assert_eq!(get_info_field(&mut session, "compression_decompressions"), 10);
    assert_eq!(get_info_field(&mut session, "compression_attempts"), 0);

    (0..4).for_each(|_| assert_record(&mut session, "record", 1, 3));
    assert!(!is_compressed(&mut session, "record:3"));
    assert_eq!(get_info_field(&mut session, "compression_promotions"), 1);
    assert_eq!(session.run("APPEND record:4 x"), (RECORD_LEN + 1).to_string());
    assert!(!is_compressed(&mut session, "record:4"));
    advance_seconds(&mut session, 25);
    assert!(is_compressed(&mut session, "record:3") && is_compressed(&mut session, "record:4"));
}

#[test]
fn incompressible_values_are_tried_once_and_an_idle_server_stops_scanning() {
    let mut session = start_session(&[]);
    set_values(&mut session, "random", 0..RECORD_COUNT, create_random_value);
    advance_seconds(&mut session, 25);
    assert_eq!(get_info_field(&mut session, "compression_rejections"), RECORD_COUNT);
    assert_eq!(get_info_field(&mut session, "compression_dictionaries"), 0);
    session.run("SET other value");
    advance_seconds(&mut session, 25);
    assert_eq!(get_info_field(&mut session, "compression_attempts"), RECORD_COUNT);
    session.run("CONFIG RESETSTAT");
    advance_seconds(&mut session, 600);
    assert_eq!(get_info_field(&mut session, "compression_cron_milliseconds"), 0);
}

#[test]
fn dictionaries_follow_the_data_and_old_ones_are_released() {
    let mut session = start_with_cold_records(&[]);
    set_records(&mut session, "newer", 2, RECORD_COUNT);
    advance_seconds(&mut session, 45);
    assert_eq!(get_info_field(&mut session, "compression_dictionaries"), 2);
    let plain_bytes = get_info_field(&mut session, "compression_plain_bytes");
    assert!(get_info_field(&mut session, "compression_stored_bytes") < plain_bytes / 4);

    for index in 10..RECORD_COUNT {
        session.run(&format!("DEL record:{index}"));
    }
    advance_seconds(&mut session, 15);
    assert_eq!(get_info_field(&mut session, "compression_dictionaries"), 1);
    assert_record(&mut session, "record", 1, 0);
    assert_record(&mut session, "newer", 2, 0);
}

#[test]
fn the_nodes_of_a_long_list_and_stream_are_compressed_while_they_grow() {
    let mut session = start_session(&[]);
    for index in 0..RECORD_COUNT / 2 {
        let record = create_record(1, index);
        session.send(1, &["RPUSH", "list", &record]);
        session.send(1, &["XADD", "stream", &format!("1-{index}"), "field", &record]);
    }
    let get_sizes = |session: &mut Session| {
        ["list", "stream"].map(|key| {
            session.run(&format!("MEMORY USAGE {key} SAMPLES 0")).parse::<usize>().unwrap()
        })
    };
    let plain_sizes = get_sizes(&mut session);
    for _ in 0..25 {
        session.run("RPUSH list element");
        session.run("XADD stream * field value");
        advance_seconds(&mut session, 1);
    }
    let sizes = get_sizes(&mut session);
    assert!(sizes[0] < plain_sizes[0] / 3 && sizes[1] < plain_sizes[1] / 3, "{sizes:?}");

    // A node that is read often keeps a plain copy, until it is no longer read.
    session.run("CONFIG RESETSTAT");
    for _ in 0..20 {
        assert_eq!(session.run("LINDEX list 1000"), format!("\"{}\"", create_record(1, 1000)));
        assert!(session.run("XRANGE stream 1-1000 + COUNT 1").contains(&create_record(1, 1000)));
    }
    assert_eq!(get_info_field(&mut session, "compression_decompressions"), 8);
    let hot_sizes = get_sizes(&mut session);
    assert!(hot_sizes[0] > sizes[0] && hot_sizes[1] > sizes[1]);
    advance_seconds(&mut session, 45);
    let cold_sizes = get_sizes(&mut session);
    assert!(cold_sizes[0] <= sizes[0] && cold_sizes[1] <= sizes[1]);
}

#[test]
fn one_option_turns_it_off() {
    let mut session = start_session(&["--compression", "no"]);
    set_records(&mut session, "record", 1, RECORD_COUNT);
    advance_seconds(&mut session, 35);
    session.run("CONFIG SET maxmemory 4500kb");
    assert!(session.run("SET key value").starts_with("(error) OOM"));
    assert_eq!(get_info_field(&mut session, "compression_attempts"), 0);
    session.run("CONFIG SET compression yes");
    assert_eq!(session.run("SET key value"), "OK");
}
