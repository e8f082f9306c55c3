//! The AOF thread beside the disk thread, and on a replica. Each test runs one engine, and decides
//! when its background jobs run.

use crate::disk::Disk;
use crate::info::Info;
use crate::process::{Process, START_MS, Token};
use crate::request::encode_words;

fn start_process(options: &str, disk: &Disk) -> Process {
    let options = format!("--dir / --appendonly yes --save  {options}");
    let options: Vec<_> = options.trim_end().split(' ').map(str::to_owned).collect();
    Process::start(&options, disk, START_MS, 5_000, 1).unwrap()
}

fn get_info(process: &mut Process) -> Info {
    Info(process.call(&["INFO", "persistence", "replication"]).to_text())
}

/// Serves `token` until nothing is left to do, with the background jobs unless `is_disk_frozen`.
fn run_until_idle(process: &mut Process, token: Token, is_disk_frozen: bool) {
    loop {
        let mut has_worked = process.serve(token);
        process.write_output();
        has_worked |= process.run_cron() == 0;
        process.write_output();
        has_worked |= !is_disk_frozen && process.run_background_job();
        if !has_worked && !process.is_ready(token) {
            return;
        }
    }
}

/// Returns a replica that has synced with an empty primary, and its link.
fn start_replica(options: &str, disk: &Disk) -> (Process, Token) {
    let primary_disk = Disk::default();
    start_process("", &primary_disk).call(&["SAVE"]);
    let snapshot = &primary_disk.read_all_files()["/dump.rdb"];
    let mut replica = start_process(&format!("--replicaof 127.0.0.1 7000 {options}"), disk);
    replica.run_cron();
    let link = replica.attach_primary();
    let id = "7".repeat(40);
    let opening = format!("+PONG\r\n+OK\r\n+OK\r\n+FULLRESYNC {id} 0\r\n${}\r\n", snapshot.len());
    replica.deliver_input(link, &[opening.as_bytes(), snapshot].concat());
    run_until_idle(&mut replica, link, false);
    assert!(get_info(&mut replica).is_set("master_link_status"));
    (replica, link)
}

#[test]
fn periodic_fsync_does_not_delay_writes() {
    let mut process = start_process("", &Disk::default());
    process.call(&["SET", "unsynced", "1"]);
    process.write_output();
    process.set_time(START_MS + 1000);
    process.run_cron();
    let writer = process.connect_socket();
    process.execute(writer, &encode_words(&["SET", "key", "1"]));
    process.write_output();
    // The AOF thread's jobs run first, so the fsync stays queued on the disk thread.
    while process.take_output(writer, usize::MAX).is_empty() {
        assert!(process.run_background_job());
        process.write_output();
    }
    assert!(get_info(&mut process).is_set("aof_pending_bio_fsync"));
}

#[test]
fn replica_postpones_its_stream_while_its_disk_is_frozen() {
    let (mut replica, link) = start_replica("", &Disk::default());
    let request = encode_words(&["SET", "large", &"x".repeat(1 << 20)]);
    for _ in 0..24 {
        replica.deliver_input(link, &request);
    }
    run_until_idle(&mut replica, link, true);
    let unwritten_bytes = get_info(&mut replica).get_number("aof_buffer_length");
    assert!((16 << 20..18 << 20).contains(&unwritten_bytes), "{unwritten_bytes}");
    assert!(replica.is_reply_held(&["STRLEN", "large"]));
    assert!(!replica.is_reply_held(&["GET", "other"]));
    run_until_idle(&mut replica, link, false);
    assert_eq!(get_info(&mut replica).get_offset(), 24 * request.len() as u64);
}

#[test]
fn replica_that_ignores_disk_errors_goes_on_and_repairs_its_aof() {
    let disk = Disk::default();
    let (mut replica, link) = start_replica("--replica-ignore-disk-write-errors yes", &disk);
    disk.state().free_bytes = Some(0);
    let value = "x".repeat(1 << 20);
    for _ in 0..20 {
        replica.deliver_input(link, &encode_words(&["SET", "large", &value]));
    }
    replica.deliver_input(link, &encode_words(&["SET", "last", "1"]));
    run_until_idle(&mut replica, link, false);
    assert!(!replica.is_reply_held(&["GET", "last"]));
    assert_eq!(replica.call(&["GET", "last"]).to_text(), "1");

    disk.state().free_bytes = None;
    replica.set_time(START_MS + 5000);
    run_until_idle(&mut replica, link, false);
    assert!(get_info(&mut replica).is_set("aof_last_write_status"));
    let mut restarted = start_process("", &disk.image().after_kill());
    assert_eq!(restarted.call(&["GET", "last"]).to_text(), "1");
}
