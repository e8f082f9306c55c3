//! Whether a server loads the snapshot or the AOF at start-up.

use super::{AOF_OPTIONS, INCR_FILE, SNAPSHOT, get_start_error};
use crate::disk::Disk;
use crate::session::Session;

const SNAPSHOTS_ONLY: &[&str] = &["--save", "3600 1", "--appendonly", "no"];
/// Save points, and no `appendonly`.
const DEFAULTS: &[&str] = &["--save", "3600 1"];
const COVERAGE: &str = "/appendonlydir/appendonly.aof.covers";
const MANIFEST: &str = "/appendonlydir/appendonly.aof.manifest";

/// A snapshot in which `source` is `name`, taken when `session` has run for `milliseconds`.
fn create_snapshot(name: &str, milliseconds: i64) -> Vec<u8> {
    let mut session = Session::new(&[]);
    session.advance_time(milliseconds);
    session.run(&format!("SET source {name}"));
    session.run("SAVE");
    session.disk.read_all_files().remove(SNAPSHOT).unwrap()
}

/// An AOF that was last written after ten seconds, with a snapshot put beside it after a minute.
fn create_aof_with_snapshot(snapshot: &[u8]) -> Disk {
    let mut session = Session::start_with_aof();
    session.wait_for_disk(10_000);
    session.run("SET source log");
    session.wait_for_disk(50_000);
    session.disk.write_file(SNAPSHOT, snapshot);
    session.get_disk_after_kill()
}

fn get_loaded_source(disk: &Disk, options: &[&str]) -> String {
    Session::start(disk.clone(), options).unwrap().run("GET source").replace('"', "")
}

#[test]
fn turning_the_aof_on_starts_from_the_snapshot() {
    let disk = Disk::default();
    disk.write_file(SNAPSHOT, &create_snapshot("snapshot", 0));
    let mut session = Session::start(disk, AOF_OPTIONS).unwrap();
    session.run("SET later 1");
    assert_eq!(session.restart(AOF_OPTIONS).run("MGET source later"), "[\"snapshot\", \"1\"]");
}

#[test]
fn crash_during_a_rewrite_with_the_aof_off_starts_from_the_snapshot() {
    let mut session = Session::start(Disk::default(), SNAPSHOTS_ONLY).unwrap();
    session.run("SET source snapshot");
    session.run("SAVE");
    session.disk.state().history = Some(Vec::new());
    for value in ["first", "second"] {
        session.run(&format!("SET source {value}"));
        session.run("BGREWRITEAOF");
        session.wait_for_disk(1);
    }
    assert_eq!(session.get_info_field("aof_rewrites"), "2");
    let history = session.disk.state().history.take().unwrap();
    for image in history {
        assert_eq!(get_loaded_source(&image.after_kill(), SNAPSHOTS_ONLY), "snapshot");
    }
}

#[test]
fn key_expired_in_the_base_is_not_revived_by_later_writes() {
    let mut session = Session::new(&[]);
    session.run("SET counter 10 PX 100");
    session.run("SAVE");
    session.advance_time(1000);
    let mut session = session.restart(AOF_OPTIONS);
    assert_eq!(session.run("INCR counter"), "1");
    assert_eq!(session.restart(AOF_OPTIONS).run("GET counter"), "\"1\"");
}

/// The contents of the files that have been kept from being overwritten.
fn read_kept_files(disk: &Disk) -> Vec<Vec<u8>> {
    let kept = disk.read_all_files().into_iter().filter(|(name, _)| name.contains(".kept-"));
    kept.map(|(_, bytes)| bytes).collect()
}

fn run_commands(options: &[&str], commands: &[&str]) -> Session {
    let mut session = Session::new(&[options, &["--enable-protected-configs", "yes"]].concat());
    for command in commands {
        assert!(!session.run(command).starts_with("(error)"), "{command}");
        session.wait_for_disk(0);
    }
    session
}

/// Waits for the disk thread, and returns the files that the server leaves.
fn stop(session: Session) -> Disk {
    let disk = session.disk.clone();
    drop(session);
    disk
}

/// Returns the start-up result with `appendonly` absent, yes and no, and with only `save ""`.
fn get_start_results(disk: &Disk) -> [String; 4] {
    [DEFAULTS, AOF_OPTIONS, SNAPSHOTS_ONLY, &[]].map(|options| {
        let copy = || disk.image().after_kill();
        if Session::start(copy(), options).is_ok() {
            return get_loaded_source(&copy(), options);
        }
        let error = get_start_error(&copy(), options);
        assert!(error.contains("To start from the snapshot, move /appendonlydir away"), "{error}");
        assert!(error.contains("To start from the AOF, move /dump.rdb away"), "{error}");
        "refused".into()
    })
}

#[test]
fn aof_that_contains_the_snapshot_is_never_ignored() {
    let commands = ["SET source snapshot", "BGSAVE", "SET source log"];
    let disk = stop(run_commands(DEFAULTS, &commands));
    assert_eq!(get_start_results(&disk), ["log", "log", "refused", "log"]);
    let disk = stop(run_commands(DEFAULTS, &[&commands[..], &["SHUTDOWN"]].concat()));
    assert_eq!(get_start_results(&disk), ["log"; 4]);
    let disk = stop(run_commands(DEFAULTS, &["SET source log"]));
    assert_eq!(get_start_results(&disk), ["log"; 4]);
}

#[test]
fn flushall_with_the_aof_off_is_not_undone_by_a_restart() {
    for options in [&["--appendonly", "no"][..], &[]] {
        let disk = stop(run_commands(DEFAULTS, &["SET source log"]));
        let mut session = Session::start(disk, options).unwrap().restart(options);
        assert_eq!(session.run("DBSIZE"), "1");
        session.run("FLUSHALL");
        assert_eq!(session.restart(options).run("DBSIZE"), "0");
        assert_eq!(get_loaded_source(&session.get_disk_after_kill(), AOF_OPTIONS), "log");
    }
}

#[test]
fn start_on_a_full_disk_serves_reads_and_retries_the_aof() {
    let snapshot_only = Disk::default();
    snapshot_only.write_file(SNAPSHOT, &create_snapshot("stored", 0));
    let commands = ["CONFIG SET appendonly no", "SET source stored", "SAVE"];
    let superseded_aof = stop(run_commands(DEFAULTS, &commands));
    let truncated_aof = stop(run_commands(DEFAULTS, &["SET source stored"]));
    let increment = truncated_aof.read_all_files().remove(INCR_FILE).unwrap();
    truncated_aof.write_file(INCR_FILE, &[&increment[..], b"*3\r\n$3"].concat());
    for disk in [snapshot_only, superseded_aof, truncated_aof] {
        disk.state().free_bytes = Some(0);
        let mut session = Session::start(disk, AOF_OPTIONS).unwrap();
        for _ in 0..2 {
            assert_eq!(session.run("GET source"), "\"stored\"");
            assert!(session.run("SET later 1").contains("MISCONF"));
            assert_eq!(session.get_info_field("aof_last_write_status"), "err");
            session.wait_for_disk(5000);
        }
        session.disk.state().free_bytes = None;
        session.wait_for_disk(5000);
        assert_eq!(session.run("SET later 1"), "OK");
        assert_eq!(session.restart(AOF_OPTIONS).run("DBSIZE"), "2");
    }
}

#[test]
fn aof_belongs_to_every_dbfilename_that_the_server_has_had() {
    let commands =
        ["SET source log", "CONFIG SET dbfilename b.rdb", "CONFIG SET dbfilename c.rdb", "SAVE"];
    let disk = stop(run_commands(DEFAULTS, &commands));
    for name in ["dump.rdb", "b.rdb", "c.rdb"] {
        let options = [DEFAULTS, &["--dbfilename", name]].concat();
        assert_eq!(get_loaded_source(&disk.image().after_kill(), &options), "log");
    }
}

#[test]
fn aof_that_is_turned_on_at_run_time_contains_the_earlier_snapshot() {
    let commands = ["SET source snapshot", "SAVE", "CONFIG SET appendonly yes", "SET source log"];
    let disk = stop(run_commands(SNAPSHOTS_ONLY, &commands));
    assert_eq!(get_start_results(&disk), ["log", "log", "refused", "log"]);
}

#[test]
fn aof_that_was_turned_off_is_used_only_if_it_is_on_again() {
    let commands = ["SET source snapshot", "SAVE", "SET source log", "CONFIG SET appendonly no"];
    let disk = stop(run_commands(DEFAULTS, &commands));
    assert_eq!(get_start_results(&disk), ["log", "log", "snapshot", "snapshot"]);
    let disk = stop(run_commands(DEFAULTS, &commands[2..]));
    assert_eq!(get_start_results(&disk), ["log", "log", "nil", "nil"]);
}

#[test]
fn snapshot_taken_after_the_aof_was_turned_off_contains_it() {
    let commands = ["SET source log", "CONFIG SET appendonly no", "SET source snapshot", "SAVE"];
    let disk = stop(run_commands(DEFAULTS, &commands));
    assert_eq!(get_start_results(&disk), ["snapshot"; 4]);

    let mut session = Session::start(disk, SNAPSHOTS_ONLY).unwrap();
    session.run("SET source later");
    session.run("SAVE");
    let disk = stop(session);
    assert_eq!(get_start_results(&disk), ["later"; 4]);

    // Redis appends to the AOF, which the snapshot then no longer contains.
    let increment = disk.read_all_files().remove(INCR_FILE).unwrap();
    disk.write_file(INCR_FILE, &[&increment[..], b"*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n"].concat());
    assert_eq!(get_start_results(&disk), ["refused", "log", "later", "refused"]);
}

#[test]
fn restored_snapshot_is_loaded_or_rejected_whatever_its_age() {
    for milliseconds in [0, 30_000] {
        let disk = create_aof_with_snapshot(&create_snapshot("backup", milliseconds));
        assert_eq!(get_start_results(&disk), ["refused", "refused", "backup", "refused"]);
    }
}

#[test]
fn restored_snapshot_that_the_aof_once_contained_is_not_ignored() {
    let commands = [
        "SET source backup",
        "CONFIG SET dbfilename backup.rdb",
        "SAVE",
        "CONFIG SET dbfilename dump.rdb",
        "SET source log",
    ];
    let disk = stop(run_commands(DEFAULTS, &commands));
    disk.write_file(SNAPSHOT, &disk.read_all_files()["/backup.rdb"]);
    assert_eq!(get_start_results(&disk), ["refused", "refused", "backup", "refused"]);

    let disk = stop(run_commands(DEFAULTS, &["SET source backup", "SAVE", "SET source log"]));
    let backup = disk.read_all_files().remove(SNAPSHOT).unwrap();
    disk.delete_file(SNAPSHOT);
    assert_eq!(get_loaded_source(&disk, DEFAULTS), "log");
    disk.write_file(SNAPSHOT, &backup);
    assert_eq!(get_start_results(&disk), ["refused", "refused", "backup", "refused"]);
}

/// Turns a snapshot's `kuai-ver` field into another, and drops its checksum.
fn remove_kuai_version(mut snapshot: Vec<u8>) -> Vec<u8> {
    let index = memchr::memmem::find(&snapshot, b"kuai-ver").unwrap();
    snapshot[index..index + 4].copy_from_slice(b"some");
    snapshot.last_chunk_mut::<8>().unwrap().fill(0);
    snapshot
}

#[test]
fn between_files_from_redis_appendonly_decides_and_the_other_file_is_kept() {
    let snapshot = remove_kuai_version(create_snapshot("snapshot", 0));
    let disk = create_aof_with_snapshot(&snapshot);
    assert_eq!(get_start_results(&disk), ["refused", "refused", "snapshot", "refused"]);
    disk.delete_file(COVERAGE);
    assert_eq!(get_start_results(&disk), ["refused", "log", "snapshot", "refused"]);

    let mut session = Session::start(disk.image().after_kill(), AOF_OPTIONS).unwrap();
    assert_eq!(get_loaded_source(&session.get_disk_after_kill(), DEFAULTS), "log");
    session.run("SAVE");
    assert_eq!(read_kept_files(&session.disk), [snapshot]);

    let increment = disk.read_all_files().remove(INCR_FILE).unwrap();
    let mut session = Session::start(disk, SNAPSHOTS_ONLY).unwrap();
    session.run("CONFIG SET appendonly yes");
    session.wait_for_disk(0);
    assert!(read_kept_files(&session.disk).contains(&increment));
    assert_eq!(get_loaded_source(&session.get_disk_after_kill(), DEFAULTS), "snapshot");
}

#[test]
fn unrelated_files_start_only_if_they_hold_the_same_data() {
    let library = r##"FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() end)""##;
    for (last_command, is_equal) in [
        ("PING", true),
        ("SET expired 1 PX 1", true),
        ("PEXPIRE text 5000", false),
        ("HPEXPIRE hash 5000 FIELDS 1 field:1", false),
        ("LMOVE list list LEFT RIGHT", false),
        ("XACK stream readers 1-1", false),
        ("MOVE set 1", false),
        (library, false),
    ] {
        let mut session = Session::start_with_aof();
        session.add_every_type("", 200, 1);
        session.run("SAVE");
        assert!(!session.run(last_command).starts_with("(error)"), "{last_command}");
        let disk = session.get_disk_after_kill();
        disk.delete_file(COVERAGE);
        disk.set_clock(session.clock.unix_time_ms() as u64 + 10);
        assert_eq!(Session::start(disk, DEFAULTS).is_ok(), is_equal, "{last_command}");
    }
}

#[test]
fn aof_that_was_truncated_no_longer_contains_the_snapshot() {
    let mut session = run_commands(DEFAULTS, &["SET source log"]);
    let increment = session.disk.read_all_files().remove(INCR_FILE).unwrap();
    session.run("SET source snapshot");
    session.run("SHUTDOWN");
    let disk = stop(session);
    disk.write_file(INCR_FILE, &increment);
    assert_eq!(get_start_results(&disk), ["refused", "log", "snapshot", "refused"]);
}

#[test]
fn snapshot_that_was_not_loaded_is_kept_when_another_replaces_it() {
    let backup = create_snapshot("backup", 0);
    let mut session = run_commands(DEFAULTS, &["SET source log", "SAVE", "BGREWRITEAOF", "SAVE"]);
    assert!(read_kept_files(&session.disk).is_empty());
    session.disk.write_file(SNAPSHOT, &backup);
    session.run("BGREWRITEAOF");
    session.wait_for_disk(0);
    assert!(
        get_start_error(&session.get_disk_after_kill(), DEFAULTS).contains("hold different data")
    );
    session.run("SHUTDOWN");
    assert_eq!(read_kept_files(&session.disk), [backup]);
}

#[test]
fn after_config_set_dbfilename_the_aof_belongs_to_the_old_name_or_the_new() {
    let commands = ["SAVE", "CONFIG SET dbfilename new.rdb", "SET source log"];
    let start = |disk: &Disk, name: &str| {
        Session::start(disk.image().after_kill(), &[DEFAULTS, &["--dbfilename", name]].concat())
    };
    for last_command in ["PING", "SHUTDOWN"] {
        let disk = stop(run_commands(DEFAULTS, &[&commands[..], &[last_command]].concat()));
        assert!(start(&disk, "other.rdb").is_err());
        assert_eq!(start(&disk, "dump.rdb").unwrap().run("GET source"), "\"log\"");
        let mut session = start(&disk, "new.rdb").unwrap();
        assert_eq!(session.run("GET source"), "\"log\"");
        assert!(
            get_start_error(&session.get_disk_after_kill(), DEFAULTS)
                .contains("belongs to dbfilename")
        );
    }
}

#[test]
fn aof_follows_a_snapshot_that_is_renamed() {
    let disk = stop(run_commands(DEFAULTS, &["SAVE", "SET source log"]));
    disk.write_file("/new.rdb", &disk.read_all_files()[SNAPSHOT]);
    let options = [DEFAULTS, &["--dbfilename", "new.rdb"]].concat();
    assert!(get_start_error(&disk, &options).contains("belongs to dbfilename"));
    disk.delete_file(SNAPSHOT);
    assert_eq!(get_loaded_source(&disk, &options), "log");
}

#[test]
fn aof_of_another_dbfilename_cannot_be_replaced_at_run_time() {
    let disk = stop(run_commands(DEFAULTS, &["SET source log"]));
    let mut session = Session::start(disk, &["--dbfilename", "other.rdb"]).unwrap();
    assert_eq!(session.run("DBSIZE"), "0");
    let files_before = session.disk.read_all_files();
    assert!(session.run("CONFIG SET appendonly yes").contains("belongs to dbfilename"));
    session.run("BGREWRITEAOF");
    session.wait_for_disk(0);
    assert_eq!(session.get_info_field("aof_last_bgrewrite_status"), "err");
    assert_eq!(session.disk.read_all_files(), files_before);
}

#[test]
fn manifest_and_coverage_saved_on_windows_read_the_same() {
    let disk = stop(run_commands(DEFAULTS, &["SAVE", "SET source log"]));
    for path in [MANIFEST, COVERAGE] {
        let text = String::from_utf8(disk.read_all_files().remove(path).unwrap()).unwrap();
        disk.write_file(path, format!("\u{feff}{}", text.replace('\n', "\r\n \r\n")).as_bytes());
    }
    assert_eq!(get_loaded_source(&disk, DEFAULTS), "log");
}

#[test]
fn corrupt_manifest_does_not_stop_a_start_with_appendonly_no() {
    let disk = create_aof_with_snapshot(&create_snapshot("snapshot", 0));
    disk.write_file(MANIFEST, b"damaged");
    assert_eq!(get_loaded_source(&disk, SNAPSHOTS_ONLY), "snapshot");
}

#[test]
fn single_file_of_redis_6_becomes_the_base() {
    let disk = Disk::default();
    let commands = b"*3\r\n$6\r\nAPPEND\r\n$6\r\nsource\r\n$4\r\n+log\r\n";
    disk.write_file("/appendonly.aof", &[&create_snapshot("preamble", 0)[..], commands].concat());
    assert_eq!(
        [get_loaded_source(&disk, AOF_OPTIONS), get_loaded_source(&disk, AOF_OPTIONS)],
        ["preamble+log", "preamble+log"]
    );
    assert!(!disk.read_all_files().contains_key("/appendonly.aof"));
}

#[test]
fn aof_without_its_manifest_is_not_recreated() {
    let mut session = Session::start_with_aof();
    session.run("SET source log");
    let disk = session.get_disk_after_kill();
    disk.delete_file("/appendonlydir/appendonly.aof.manifest");
    assert!(get_start_error(&disk, AOF_OPTIONS).contains("may hold data"));
}

#[test]
fn temporary_files_of_a_crash_are_removed() {
    for job in ["BGSAVE", "BGREWRITEAOF"] {
        let mut session = Session::start_with_aof();
        session.run(job);
        let temporaries = |disk: &Disk| {
            disk.read_all_files().keys().filter(|name| name.contains("temp-")).count()
        };
        super::wait_until(|| temporaries(&session.get_disk_after_kill()) > 0);
        assert_eq!(temporaries(&session.restart(&[]).disk), 0);
    }
}

#[test]
fn aof_cannot_be_enabled_over_that_of_another_server() {
    let owner = Session::start_with_aof();
    let mut other = Session::start(owner.disk.clone(), &[]).unwrap();
    assert!(other.run("CONFIG SET appendonly yes").contains("in use by another server"));
    assert_eq!(other.get_info_field("aof_enabled"), "0");
}

/// An AOF of one file, which sets `source`, with a hand-written manifest.
fn create_single_file_aof(name: &str, listing: &str) -> Disk {
    let disk = Disk::default();
    let manifest = format!("file {name} {listing}\n");
    disk.write_file("/appendonlydir", b"");
    disk.write_file("/appendonlydir/appendonly.aof.manifest", manifest.as_bytes());
    disk.write_file(
        &format!("/appendonlydir/{name}"),
        b"*3\r\n$3\r\nSET\r\n$6\r\nsource\r\n$3\r\nlog\r\n",
    );
    disk
}

#[test]
fn new_file_of_the_aof_never_takes_the_name_of_a_listed_one() {
    for (name, listing) in [
        ("appendonly.aof.1.incr.aof", "seq 1 type b"),
        ("appendonly.aof.1.base.aof", "seq 0 type b"),
    ] {
        let mut session =
            Session::start(create_single_file_aof(name, listing), AOF_OPTIONS).unwrap();
        session.run("SET after 1");
        session.restart(AOF_OPTIONS).run_transcript("> MGET source after\n[\"log\", \"1\"]");
    }
}

#[test]
fn manifest_that_lists_a_temporary_file_is_rejected() {
    let disk = create_single_file_aof("temp-appendonly.aof.incr", "seq 1 type i");
    assert!(get_start_error(&disk, AOF_OPTIONS).contains("a temporary name"));
}

#[test]
fn aof_with_no_sequence_number_left_is_not_replaced() {
    let mut session =
        Session::start(create_single_file_aof("last", "seq 4294967295 type i"), AOF_OPTIONS)
            .unwrap();
    session.run("BGREWRITEAOF");
    session.wait_for_disk(1);
    assert_eq!(session.get_info_field("aof_last_bgrewrite_status"), "err");
    session.run("SET after 1");
    session.restart(AOF_OPTIONS).run_transcript("> MGET source after\n[\"log\", \"1\"]");
}
