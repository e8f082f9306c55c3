//! Commands that read many compressed nodes.

use kuai::structures::arena;

use super::*;

/// The key `list` has `RECORD_COUNT` records, of which the nodes between the ends are compressed.
fn start_with_cold_list() -> Session {
    let mut session = start_session(&[]);
    for index in 0..RECORD_COUNT {
        session.run(&format!("RPUSH list {}", create_record(1, index)));
    }
    let digest = session.run("DEBUG DIGEST");
    advance_seconds(&mut session, 35);
    assert!(get_info_field(&mut session, "compression_saved_bytes") > 3 << 20);
    assert_eq!(session.run("DEBUG DIGEST"), digest);
    session
}

#[test]
fn decompression_counts_towards_the_incremental_threshold() {
    let mut session = start_with_cold_list();
    session.run("CONFIG SET incremental-threshold 1000");
    // A node costs about 40 units to search, and 125 to decompress.
    for (max_len, expected_count) in [(20, 0), (100, 1)] {
        session.run(&format!("LPOS list missing MAXLEN {max_len}"));
        assert_eq!(get_info_field(&mut session, "total_sliced_commands"), expected_count);
    }
}

#[test]
fn searching_and_saving_hold_few_plain_nodes() {
    let mut session = start_with_cold_list();
    let last_index = RECORD_COUNT - 1;
    let search = format!("LPOS list {}", create_record(1, last_index));
    for (command, expected) in [(&search[..], &last_index.to_string()[..]), ("SAVE", "OK")] {
        // Pages that were in use meanwhile stay resident until cron purges them.
        while arena::purge_pages(usize::MAX) {}
        assert_eq!(session.run(command), expected);
        assert!(arena::get_fragmentation().empty_page_bytes < 1 << 20);
        assert!(arena::used_bytes() < 2 << 20);
    }
}
