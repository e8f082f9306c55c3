//! When the AOF is rewritten automatically.

use crate::disk::Disk;
use crate::session::Session;

/// Writes `count` values of 1 MB, with a cron tick of `tick_ms` after each. Returns the number of
/// rewrites so far.
fn write_values(session: &mut Session, count: usize, key_count: usize, tick_ms: i64) -> usize {
    let value = "x".repeat(1 << 20);
    for index in 0..count {
        session.send(1, &["SET", &(index % key_count).to_string(), &value]);
        session.clock.advance(tick_ms);
        session.thaw_disk();
        assert_eq!(session.receive(1), "OK");
    }
    session.get_info_field("aof_rewrites").parse().unwrap()
}

fn start(options: &[&str]) -> Session {
    let options = [&["--rdbcompression", "no", "--hz", "500"], options].concat();
    let mut session = Session::start_frozen(Disk::default(), &options);
    session.thaw_disk();
    session
}

#[test]
fn neither_growth_nor_a_later_flushall_causes_a_rewrite() {
    let mut session = start(&[]);
    assert_eq!(write_values(&mut session, 70, 70, 1000), 0);
    session.run_thawed("FLUSHALL SYNC");
    assert_eq!(write_values(&mut session, 5, 1, 1000), 0);
}

#[test]
fn options_that_restate_the_defaults_do_not_change_the_timing() {
    let options = ["--auto-aof-rewrite-percentage", "100", "--auto-aof-rewrite-min-size", "64mb"];
    assert_eq!(write_values(&mut start(&options), 70, 70, 1000), 0);
}

#[test]
fn option_that_is_changed_has_its_documented_meaning() {
    let mut session = start(&[]);
    assert_eq!(session.run("CONFIG SET auto-aof-rewrite-min-size 4mb"), "OK");
    assert_eq!(write_values(&mut session, 16, 16, 2), 2);
}

#[test]
fn slow_overwrites_are_rewritten_at_the_minimum_size() {
    assert_eq!(write_values(&mut start(&[]), 66, 10, 1000), 1);
}

#[test]
fn fast_overwrites_are_rewritten_at_eight_times_the_base() {
    let mut session = start(&[]);
    session.run_thawed("BGREWRITEAOF");
    assert_eq!(write_values(&mut session, 75, 10, 2), 1);
    assert_eq!(write_values(&mut session, 35, 10, 2), 2);
}
