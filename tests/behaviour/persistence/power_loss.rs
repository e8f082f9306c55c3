//! Injects a power loss or a failed file system call at every point of a scenario.

use super::{AOF_OPTIONS, INCR_FILE};
use crate::disk::Disk;
use crate::session::Session;

/// Steps that are not commands: one second passes, or a transaction increments two keys.
const SECOND: &str = "second";
const COUNT: &str = "count";

#[rustfmt::skip]
const SCENARIO: &[&str] = &[
    COUNT, SECOND, COUNT, "BGREWRITEAOF", COUNT, "", COUNT, "", COUNT, SECOND, COUNT,
    "BGSAVE", COUNT, "", COUNT, SECOND, "SAVE", COUNT, SECOND,
];

/// A directory in which the first start has to create an AOF and keep an older one.
fn create_existing_disk() -> Disk {
    let mut session = Session::start_with_aof();
    session.run("MSET left 1 right 1");
    session.run("CONFIG SET appendonly no");
    session.wait_for_disk(1000);
    session.run("MSET left 5 right 5");
    session.run("SAVE");
    session.disk.image().after_power_loss(&mut fastrand::Rng::with_seed(0))
}

/// Runs `step`, and returns the count if it was acknowledged.
fn run_step(session: &mut Session, step: &str) -> Option<i64> {
    match step {
        SECOND => session.wait_for_disk(1000),
        "" => session.advance_time(1),
        COUNT => {
            let replies = session.exchange(1, b"MULTI\r\nINCR left\r\nINCR right\r\nEXEC\r\n");
            return str::from_utf8(&replies).unwrap().trim_end().rsplit_once("\n:")?.1.parse().ok();
        }
        command => _ = session.run(command),
    }
    None
}

/// Returns the count that a server without `appendonly` loads from `disk`. The server must also be
/// able to continue from that state.
#[track_caller]
fn recover_count(disk: Disk) -> i64 {
    let mut session = Session::start(disk, &["--save", "3600 1"]).unwrap();
    let count = session.run("INCR left");
    assert_eq!(session.run("INCR right"), count, "a transaction was split");
    assert!(session.disk.read_all_files().keys().all(|name| !name.contains("temp-")));
    assert_eq!(session.restart(AOF_OPTIONS).run("INCRBY right 0"), count);
    count.parse::<i64>().unwrap() - 1
}

fn check_power_loss_at_every_call(policy: &str, disk: Disk, first_count: i64) {
    disk.state().history = Some(Vec::new());
    let calls = || disk.state().history.as_ref().unwrap().len();
    let mut session =
        Session::start(disk.clone(), &["--appendonly", "yes", "--appendfsync", policy]).unwrap();
    // The call index from which each count is acknowledged, and from which it must be durable.
    let mut acknowledged = vec![(0, first_count)];
    let mut durable = vec![(0, first_count)];
    for &step in SCENARIO {
        acknowledged.extend(run_step(&mut session, step).map(|count| (calls(), count)));
        if policy == "always" || step == SECOND {
            durable.push((calls(), acknowledged.last().unwrap().1));
        }
    }
    let mut history = disk.state().history.take().unwrap();
    history.push(disk.image());
    let mut rng = fastrand::Rng::with_seed(1);
    for (call, image) in history
        .iter()
        .enumerate()
        .filter(|(call, image)| *call == 0 || **image != history[call - 1])
    {
        // The image stays the same until the next call that changes it.
        let until = call + history[call..].iter().take_while(|later| *later == image).count();
        let minimum =
            |counts: &[(usize, i64)]| counts.iter().rfind(|(from, _)| *from < until).unwrap().1;
        assert!(recover_count(image.after_kill()) >= minimum(&acknowledged), "kill at call {call}");
        for _ in 0..2 {
            assert!(
                recover_count(image.after_power_loss(&mut rng)) >= minimum(&durable),
                "cut at call {call}"
            );
        }
    }
}

#[test]
fn with_always_a_power_loss_at_any_point_loses_nothing() {
    check_power_loss_at_every_call("always", create_existing_disk(), 5);
}

#[test]
fn with_everysec_a_power_loss_at_any_point_loses_only_the_last_second() {
    check_power_loss_at_every_call("everysec", Disk::default(), 0);
}

#[test]
fn crash_at_any_point_of_toggling_the_aof_or_of_shutdown_needs_no_decision() {
    let mut session = Session::new(&["--save", "3600 1"]);
    session.disk.state().history = Some(Vec::new());
    #[rustfmt::skip]
    let steps = [
        COUNT, "SAVE", COUNT, "CONFIG SET appendonly no", COUNT, "SAVE", COUNT, "BGSAVE",
        "CONFIG SET appendonly yes", COUNT, SECOND, COUNT, "BGREWRITEAOF", "SAVE", SECOND, "SHUTDOWN",
    ];
    for step in steps {
        _ = run_step(&mut session, step);
    }
    let mut history = session.disk.state().history.take().unwrap();
    history.dedup();
    let mut rng = fastrand::Rng::with_seed(3);
    let mut previous_count = 0;
    for image in history {
        let count = recover_count(image.after_kill());
        assert!(count >= std::mem::replace(&mut previous_count, count));
        assert!(recover_count(image.after_power_loss(&mut rng)) <= count);
    }
    assert_eq!(previous_count, 6);
}

#[test]
fn whichever_call_fails_nothing_acknowledged_is_lost_and_writes_resume() {
    let mut rng = fastrand::Rng::with_seed(2);
    for failing_call in 1.. {
        let policy = ["always", "everysec"][failing_call % 2];
        let disk = create_existing_disk();
        disk.state().failing_call = Some(failing_call);
        let Ok(mut session) =
            Session::start(disk.clone(), &["--appendonly", "yes", "--appendfsync", policy])
        else {
            assert_eq!(
                recover_count(disk.image().after_power_loss(&mut rng)),
                5,
                "call {failing_call}"
            );
            continue;
        };
        let acknowledged =
            SCENARIO.iter().filter_map(|step| run_step(&mut session, step)).max().unwrap();
        disk.state().failing_call = None;
        if disk.state().calls < failing_call {
            return assert!(failing_call > 100, "a life makes more calls than that");
        }
        let image = disk.image();
        let found =
            if policy == "always" { image.after_power_loss(&mut rng) } else { image.after_kill() };
        assert!(recover_count(found) >= acknowledged, "call {failing_call}");

        for _ in 0..2 {
            session.wait_for_disk(5000);
        }
        let count = run_step(&mut session, COUNT)
            .unwrap_or_else(|| panic!("stuck after call {failing_call}"));
        session.wait_for_disk(1000);
        assert_eq!(
            recover_count(disk.image().after_power_loss(&mut rng)),
            count,
            "call {failing_call}"
        );
    }
}

#[test]
fn full_disk_rejects_writes_serves_reads_and_recovers() {
    let mut session = Session::start_with_aof();
    session.run("SET cart apples");
    session.run("SAVE");
    let before = session.disk.read_all_files();
    session.disk.state().free_bytes = Some(10);

    assert_eq!(session.exchange(2, b"SET a 1\r\nRPUSH b x\r\nLRANGE b 0 -1\r\n"), b"");
    session.run_transcript(
        "
        > SET c 1
        (error) MISCONF ...
        > EVAL \"redis.call('SET', 'c', 1)\" 0
        (error) MISCONF ...
        > MGET cart c
        [\"apples\", nil]
        > SAVE
        (error) ERR ...
        > BGREWRITEAOF
        Background append only file rewriting started
        ",
    );
    session.wait_for_disk(1000);
    assert_eq!(session.get_info_field("aof_last_bgrewrite_status"), "err");
    assert_eq!(session.disk.read_all_files(), before);

    session.disk.state().free_bytes = None;
    session.wait_for_disk(100);
    assert_eq!(session.run("SET c 1"), "OK");
    session.run_transcript(r#"2< OK 1 ["x"]"#);
    assert!(session.restart(AOF_OPTIONS).get_data_digest() == session.get_data_digest());
}

#[test]
fn with_always_a_retried_write_is_synced_when_the_error_clears() {
    let options = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""];
    let mut session = Session::new(&options);
    session.wait_for_disk(1000);
    session.disk.state().free_bytes = Some(0);
    assert_eq!(session.run("SET retried 1"), "");
    session.disk.state().free_bytes = None;
    session.wait_for_disk(100);
    session.run_transcript("< OK");
    assert_eq!(session.get_info_field("aof_last_write_status"), "ok");
    for seed in 0..8 {
        let disk = session.disk.image().after_power_loss(&mut fastrand::Rng::with_seed(seed));
        assert_eq!(Session::start(disk, &options).unwrap().run("EXISTS retried"), "1");
    }
}

#[test]
fn flushall_during_bgsave_replaces_the_snapshot_before_the_save_ends() {
    let mut session = Session::new(&["--appendonly", "yes", "--save", "3600 1"]);
    session.run("SET key old");
    session.run("SAVE");
    let old_snapshot = session.disk.read_all_files()["/dump.rdb"].clone();
    session.exchange(1, b"BGSAVE\r\nFLUSHALL\r\n");
    assert_ne!(session.disk.read_all_files()["/dump.rdb"], old_snapshot);
    assert_eq!(session.get_info_field("rdb_bgsave_in_progress"), "0");
}

#[test]
fn shutdown_on_a_full_disk_syncs_the_acknowledged_writes() {
    let options = ["--appendonly", "yes", "--save", ""];
    let mut session = Session::new(&options);
    assert_eq!(session.run("SET acknowledged 1"), "OK");
    session.disk.state().free_bytes = Some(0);
    session.run_transcript("2> SET unanswered 1");
    assert!(session.run("SET rejected 1").starts_with("(error) MISCONF"));
    assert!(session.run("SHUTDOWN SAVE").starts_with("(error) ERR Errors trying to SHUTDOWN"));
    assert!(!session.run("SHUTDOWN").starts_with("(error)"));
    let disk = session.disk.image().after_power_loss(&mut fastrand::Rng::with_seed(1));
    let mut restarted = Session::start(disk, &options).unwrap();
    assert_eq!(restarted.run("MGET acknowledged unanswered rejected"), r#"["1", nil, nil]"#);
    session.run_transcript("2<");
}

#[test]
fn failing_snapshots_reject_writes_until_one_succeeds() {
    let mut session = Session::new(&["--save", "3600 1", "--appendonly", "no"]);
    session.disk.state().free_bytes = Some(0);
    session.run("BGSAVE");
    session.wait_for_disk(0);
    assert!(session.run("SET a 1").starts_with("(error) MISCONF Redis is configured to save"));
    assert!(session.run("SHUTDOWN").starts_with("(error) ERR Errors trying to SHUTDOWN"));
    session.disk.state().free_bytes = None;
    session.wait_for_disk(5000);
    assert_eq!(session.run("SET a 1"), "OK");
}

#[test]
fn with_always_one_write_and_one_sync_serve_a_whole_pipeline() {
    let mut session = Session::new(&["--appendonly", "yes", "--appendfsync", "always"]);
    let calls = session.disk.state().calls;
    session.exchange(1, &b"INCR n\r\n".repeat(5));
    assert_eq!(
        session.disk.read_all_files()[INCR_FILE].windows(4).filter(|word| word == b"INCR").count(),
        5
    );
    assert!(session.disk.state().calls - calls <= 4, "a slow build may split the pipeline once");
}
