//! Injects a power loss or a failed file system call at every point of a replica's full sync.

use std::time::{Duration, Instant};

use super::SNAPSHOT;
use crate::disk::Disk;
use crate::session::Session;

const CONFIGURATIONS: [&[&str]; 3] = [
    &["--appendonly", "yes", "--appendfsync", "always"],
    &["--appendonly", "yes", "--appendfsync", "always", "--save", "3600 1"],
    &["--appendonly", "no", "--save", "3600 1"],
];
const OLD: &str = r#"["1", nil]"#;
const NEW: &str = r#"[nil, "1"]"#;

fn make_primary_output() -> Vec<u8> {
    let mut primary = Session::new(&[]);
    primary.run("SET new 1");
    encode_primary_output(&mut primary)
}

/// What `primary` sends, from its replies in the handshake to the end of its snapshot.
pub fn encode_primary_output(primary: &mut Session) -> Vec<u8> {
    primary.run("SAVE");
    let snapshot = &primary.disk.read_all_files()[SNAPSHOT];
    let id = "7".repeat(40);
    let opening = format!("+PONG\r\n+OK\r\n+OK\r\n+FULLRESYNC {id} 0\r\n${}\r\n", snapshot.len());
    [opening.as_bytes(), snapshot].concat()
}

fn start_with_old_data(options: &[&str]) -> Session {
    let mut replica = Session::new(options);
    replica.run("SET old 1");
    replica.run("SAVE");
    replica.run("REPLICAOF primary 6379");
    replica
}

/// Returns whether the link came up.
pub fn run_full_sync(replica: &mut Session, mut input: &[u8]) -> bool {
    const PRIMARY: usize = 9;
    replica.attach_primary(PRIMARY);
    let started = Instant::now();
    loop {
        match replica.state.replication.link().unwrap().get_state_name() {
            "connected" => return true,
            "connect" => return false,
            _ if input.is_empty() => replica.advance_time(0),
            _ => _ = replica.exchange(PRIMARY, std::mem::take(&mut input)),
        }
        assert!(started.elapsed() < Duration::from_secs(20), "the full sync never ends");
    }
}

fn read_after_restart(disk: Disk, options: &[&str]) -> String {
    Session::start(disk, options).unwrap().run("MGET old new")
}

#[test]
fn power_loss_leaves_the_old_data_set_or_the_new_and_the_new_once_the_link_is_up() {
    let input = make_primary_output();
    let rng = &mut fastrand::Rng::with_seed(3);
    for options in CONFIGURATIONS {
        let mut replica = start_with_old_data(options);
        replica.disk.state().history = Some(Vec::new());
        assert!(run_full_sync(&mut replica, &input));
        let link_up_call = replica.disk.state().history.as_ref().unwrap().len();
        replica.wait_for_disk(1000);
        let mut history = replica.disk.state().history.take().unwrap();
        history.push(replica.disk.image());
        for (call, image) in history.iter().enumerate() {
            for disk in [image.after_kill(), image.after_power_loss(rng)] {
                let data = read_after_restart(disk, options);
                assert!(data == NEW || data == OLD && call < link_up_call, "call {call}: {data}");
            }
        }
    }
}

#[test]
fn failed_call_leaves_the_old_data_set_or_the_new() {
    let input = make_primary_output();
    for options in CONFIGURATIONS {
        for call in 1.. {
            let mut replica = start_with_old_data(options);
            let failing_call = replica.disk.state().calls + call;
            replica.disk.state().failing_call = Some(failing_call);
            let is_up = run_full_sync(&mut replica, &input);
            if replica.disk.state().calls < failing_call {
                assert!(is_up && call > 5, "a full sync makes more than {call} calls");
                break;
            }
            let in_memory = replica.run("MGET old new");
            assert!(in_memory == NEW || in_memory == OLD && !is_up, "call {call}: {in_memory}");
            let on_disk = read_after_restart(replica.get_disk_after_kill(), options);
            let requires_new = is_up && replica.state.config.appendonly;
            assert!(on_disk == NEW || on_disk == OLD && !requires_new, "call {call}: {on_disk}");
            for _ in 0..2 {
                replica.wait_for_disk(5000);
            }
            assert_eq!(
                read_after_restart(replica.get_disk_after_kill(), options),
                in_memory,
                "call {call}"
            );
        }
    }
}

#[test]
fn promoted_replica_rejects_writes_until_its_aof_is_open() {
    let input = make_primary_output();
    let options = CONFIGURATIONS[0];
    let mut rejection_count = 0;
    for call in 1..=20 {
        let mut replica = start_with_old_data(options);
        let failing_call = replica.disk.state().calls + call;
        replica.disk.state().failing_call = Some(failing_call);
        run_full_sync(&mut replica, &input);
        replica.disk.state().failing_call = None;
        replica.run("REPLICAOF NO ONE");
        if replica.run("SET later 1") != "OK" {
            rejection_count += 1;
            assert_eq!(replica.get_info_field("aof_last_write_status"), "err");
            // No rewrite is scheduled while the snapshot that follows a full sync is running.
            replica.wait_for_disk(0);
            replica.wait_for_disk(5000);
            assert_eq!(replica.run("SET later 1"), "OK", "call {call}");
        }
        assert_eq!(replica.restart(options).run("GET later"), "\"1\"", "call {call}");
    }
    assert_ne!(rejection_count, 0);
}
