//! On a full disk a write is refused before it runs, or gets its true reply.

use super::{AOF_OPTIONS, INCR_FILE};
use crate::disk::Disk;
use crate::session::{Session, format_replies};

fn start(supports_reserve: bool, volume_bytes: Option<usize>, options: &[&str]) -> Session {
    let disk = Disk::default();
    disk.state().supports_reserve = supports_reserve;
    disk.state().volume_bytes = volume_bytes;
    Session::start_frozen(disk, options)
}

impl Session {
    fn run_cron_tick(&mut self, milliseconds: i64) {
        self.clock.advance(milliseconds);
        self.thaw_disk();
    }
}

#[test]
fn each_popped_element_is_returned_or_stays() {
    const COUNT: usize = 400;
    for supports_reserve in [true, false] {
        let mut session = start(supports_reserve, None, &[]);
        // The AOF gets the key with each pop, so this fills the reserve in about a hundred.
        let key = "k".repeat(1000);
        let elements = Vec::from_iter((0..COUNT).map(|index| index.to_string())).join(" ");
        session.run_thawed(&format!("RPUSH {key} {elements}"));
        session.run_thawed("PFADD visitors a b");
        session.disk.state().free_bytes = Some(5000);

        let mut replies = String::new();
        for _ in 0..COUNT / 10 {
            replies += &format_replies(
                &session.exchange(2, format!("LPOP {key}\r\n").repeat(10).as_bytes()),
            );
            session.thaw_disk();
        }
        replies += &session.receive(2);
        let early_count = replies.matches('"').count() / 2 + replies.matches("MISCONF").count();
        assert_eq!(early_count == COUNT, supports_reserve, "only a write without a reserve waits");
        assert_eq!(session.get_info_field("aof_last_write_status"), "err");
        session.run_transcript("> PFCOUNT visitors\n2\n> GET other\nnil\n> PING\nPONG");

        session.disk.state().free_bytes = None;
        session.run_cron_tick(100);
        replies += &session.receive(2);
        let popped: Vec<usize> =
            replies.split('"').skip(1).step_by(2).map(|text| text.parse().unwrap()).collect();
        assert!(popped.iter().copied().eq(0..popped.len()));
        assert!((1..COUNT).contains(&popped.len()));
        assert_eq!(popped.len() + replies.matches("MISCONF").count(), COUNT);
        let expected_len = (COUNT - popped.len()).to_string();
        assert_eq!(session.restart(AOF_OPTIONS).run(&format!("LLEN {key}")), expected_len);
        assert_eq!(session.run_thawed("SET key 1"), "OK");
    }
}

#[test]
fn value_that_cannot_fit_is_refused_and_smaller_ones_are_accepted() {
    let mut session = start(true, Some(1 << 20), &[]);
    let reply = session.send(1, &["SET", "large", &"x".repeat(2 << 20)]);
    assert!(
        reply.starts_with("(error) MISCONF Errors writing to the AOF file: No space"),
        "{reply}"
    );
    assert_eq!(session.run("EXISTS large"), "0");
    assert_eq!(session.run_thawed("SET small 1"), "OK");
}

/// Overwrites one key with five times the volume's size. Returns how many writes were refused.
fn overwrite_small_volume(supports_reserve: bool, options: &[&str]) -> (Session, usize) {
    const VOLUME_BYTES: usize = 4 << 20;
    let mut session = start(supports_reserve, Some(VOLUME_BYTES), options);
    session.thaw_disk();
    let value = "x".repeat(20_000);
    let mut refused_count = 0;
    for _ in 0..5 * VOLUME_BYTES / value.len() {
        let reply = session.send(1, &["SET", "key", &value]);
        session.thaw_disk();
        refused_count += usize::from(reply + &session.receive(1) != "OK");
    }
    (session, refused_count)
}

#[test]
fn small_volume_is_rewritten_before_it_fills() {
    for supports_reserve in [true, false] {
        let (mut session, refused_count) = overwrite_small_volume(supports_reserve, &[]);
        assert_eq!(refused_count, 0);
        let rewrite_count: usize = session.get_info_field("aof_rewrites").parse().unwrap();
        assert!((5..20).contains(&rewrite_count), "{rewrite_count}");
        assert_eq!(session.restart(AOF_OPTIONS).run("STRLEN key"), "20000");
    }
}

#[test]
fn percentage_of_zero_disables_the_rewrite_for_space_too() {
    let (mut session, refused_count) =
        overwrite_small_volume(true, &["--auto-aof-rewrite-percentage", "0"]);
    assert!(refused_count > 0);
    assert_eq!(session.get_info_field("aof_rewrites"), "0");
}

#[test]
fn writers_wait_rather_than_take_the_space_that_a_rewrite_needs() {
    let mut session = start(true, Some(4 << 20), &["--rdb-key-save-delay", "1000000"]);
    session.run_thawed("DEBUG POPULATE 20 key 10000");
    session.run_thawed("BGREWRITEAOF");
    let value = "x".repeat(20_000);
    let mut replies = String::new();
    for _ in 0..150 {
        replies += &session.send(2, &["SET", "key", &value]);
        session.thaw_disk();
    }
    assert!(session.get_flags(2).contains(kuai::client::ClientFlags::POSTPONED));
    session.run("CONFIG SET rdb-key-save-delay 0");
    for _ in 0..10 {
        session.thaw_disk();
        replies += &session.receive(2);
    }
    assert_eq!(replies.matches("OK").count(), 150, "{replies}");
    assert_eq!(session.get_info_field("aof_last_bgrewrite_status"), "ok");
}

#[test]
fn write_whose_fsync_failed_is_answered_after_the_rewrite() {
    let mut session = start(true, None, &["--appendfsync", "always"]);
    let calls = session.disk.state().calls;
    session.disk.state().failing_call = Some(calls + 2);
    session.thaw_disk();
    assert_eq!(session.run_thawed("INCR count"), "");
    session.run_transcript("2> INCR count\n(error) MISCONF ...");
    session.run_cron_tick(100);
    session.run_transcript("< 1");
    assert!(!session.disk.read_all_files().contains_key(INCR_FILE));
    let disk = session.disk.image().after_power_loss(&mut fastrand::Rng::with_seed(1));
    assert_eq!(Session::start(disk, AOF_OPTIONS).unwrap().run("GET count"), "\"1\"");
    assert_eq!(session.run_thawed("INCR count"), "2");
}

#[test]
fn writes_are_durable_after_a_kill_between_a_failed_fsync_and_the_rewrite() {
    let options = ["--appendfsync", "always"];
    let mut session = start(true, None, &options);
    let calls = session.disk.state().calls;
    session.disk.state().failing_call = Some(calls + 2);
    session.thaw_disk();
    assert_eq!(session.run_thawed("INCR count"), "");
    let disk = session.disk.image().after_kill();
    let mut session = Session::start(disk, &[AOF_OPTIONS, &options].concat()).unwrap();
    assert_eq!(session.run("INCR count"), "2");
    for seed in 0..8 {
        let disk = session.disk.image().after_power_loss(&mut fastrand::Rng::with_seed(seed));
        assert_eq!(Session::start(disk, AOF_OPTIONS).unwrap().run("GET count"), "\"2\"");
    }
}

#[test]
fn start_up_overwrites_the_incr_file_only_after_an_unclean_stop() {
    for shutdown in ["SHUTDOWN NOSAVE", "SHUTDOWN SAVE"] {
        let mut session = Session::start_with_aof();
        session.run("INCR count");
        session.run(shutdown);
        let mut session = Session::start(session.disk.image().after_kill(), AOF_OPTIONS).unwrap();
        assert_eq!(session.disk.state().mark_dirty_count, 0);
        assert_eq!(session.run("INCR count"), "2");
        assert_eq!(session.restart(AOF_OPTIONS).disk.state().mark_dirty_count, 1);
    }
}

#[test]
fn writes_are_durable_after_a_forced_shutdown_whose_fsync_failed() {
    let mut overwrite_count = 0;
    // Each call of the shutdown fails in turn. The rewrite finds no space.
    for call_index in 1..8 {
        let options = [AOF_OPTIONS, &["--appendfsync", "no"]].concat();
        let mut session = Session::new(&options);
        for index in 0..300 {
            session.run(&format!("SET key:{index} value"));
        }
        session.wait_for_disk(0);
        let calls = session.disk.state().calls;
        session.disk.state().failing_call = Some(calls + call_index);
        let used_bytes: usize = session.disk.read_all_files().values().map(Vec::len).sum();
        session.disk.state().volume_bytes = Some(used_bytes + 1000);
        session.run("SHUTDOWN NOSAVE FORCE");
        let has_record = session.disk.read_all_files().iter().any(|(path, bytes)| {
            path.ends_with(".covers") && String::from_utf8_lossy(bytes).contains("shutdown")
        });
        let session = Session::start(session.disk.image().after_kill(), AOF_OPTIONS).unwrap();
        if has_record {
            overwrite_count += session.disk.state().mark_dirty_count;
        }
        let disk = session.disk.image().after_power_loss(&mut fastrand::Rng::with_seed(1));
        assert_eq!(Session::start(disk, AOF_OPTIONS).unwrap().run("DBSIZE"), "300");
    }
    assert_eq!(overwrite_count, 1);
}

#[test]
fn loaded_aof_is_synced_at_start_up() {
    let mut session = start(true, None, &["--appendfsync", "no"]);
    assert_eq!(session.run_thawed("INCR count"), "1");
    let session = Session::start(session.disk.image().after_kill(), AOF_OPTIONS).unwrap();
    for seed in 0..8 {
        let disk = session.disk.image().after_power_loss(&mut fastrand::Rng::with_seed(seed));
        assert_eq!(Session::start(disk, AOF_OPTIONS).unwrap().run("GET count"), "\"1\"");
    }
}

#[test]
fn script_whose_writes_exceed_the_free_space_is_answered_after_a_rewrite() {
    let script = "for i = 1, 200 do redis.call('SET', 'key', string.rep('x', 10000)) end return 1";
    for supports_reserve in [true, false] {
        let mut session = start(supports_reserve, Some(1 << 20), &[]);
        session.run_cron_tick(1000);
        assert_eq!(session.run_thawed(&format!("EVAL \"{script}\" 0")), "1");
        assert_eq!(session.get_info_field("aof_rewrites"), "1");
        assert_eq!(session.restart(AOF_OPTIONS).run("STRLEN key"), "10000");
    }
}

/// Returns a server whose disk is full, and on which client 2 waits for the reply to a SET.
fn start_with_failed_write() -> Session {
    let mut session = start(false, None, &[]);
    session.thaw_disk();
    session.disk.state().free_bytes = Some(0);
    session.run_transcript("2> SET key 1");
    session.thaw_disk();
    session.run_transcript("2<");
    session
}

#[test]
fn rewrite_after_a_failed_write_has_a_backoff() {
    let mut session = start_with_failed_write();
    for _ in 0..100 {
        session.run_cron_tick(100);
    }
    // They start after about 1, 2, 4 and 8 seconds.
    assert_eq!(session.get_info_field("aof_rewrites_consecutive_failures"), "4");
    session.disk.state().free_bytes = None;
    session.run_cron_tick(100);
    session.run_transcript("2< OK");
}

#[test]
fn turning_the_aof_off_releases_the_replies_that_wait_for_it() {
    let mut session = start_with_failed_write();
    assert_eq!(session.run_thawed("CONFIG SET appendonly no"), "OK");
    session.thaw_disk();
    session.run_transcript("2< OK\n> GET key\n\"1\"");
}
