//! The AOF's checksums, from a write to the next start-up.

use memchr::memmem;

use super::{AOF_OPTIONS, INCR_FILE, SNAPSHOT, get_start_error};
use crate::disk::Disk;
use crate::session::Session;

/// Flips a bit of `text` in the file `path`. Returns the offset of its batch's header.
fn corrupt_text(disk: &Disk, path: &str, text: &str) -> usize {
    let mut bytes = disk.read_all_files().remove(path).unwrap();
    let index = memmem::find(&bytes, text.as_bytes()).unwrap();
    bytes[index] ^= 1;
    disk.write_file(path, &bytes);
    memmem::rfind(&bytes[..index], b"#C:").unwrap()
}

/// Replaces the line at `offset` of `aof` with `#EDITED`.
fn mark_as_edited(aof: &[u8], offset: usize) -> Vec<u8> {
    let line_end = offset + memmem::find(&aof[offset..], b"\r\n").unwrap();
    [&aof[..offset], b"#EDITED", &aof[line_end..]].concat()
}

fn create_disk_with_three_batches() -> Disk {
    let mut session = Session::start_with_aof();
    for line in ["SET a first", "SET b second", "SET c third"] {
        session.run(line);
    }
    session.get_disk_after_kill()
}

#[test]
fn corrupt_value_is_refused_and_each_suggested_recovery_works() {
    let disk = create_disk_with_three_batches();
    let offset = corrupt_text(&disk, INCR_FILE, "second");
    let error = get_start_error(&disk, AOF_OPTIONS);
    assert!(error.contains(&format!("{INCR_FILE} at byte {offset}: a batch")), "{error}");
    assert!(error.contains("truncate the file") && error.contains("#EDITED"), "{error}");

    let bytes = disk.read_all_files().remove(INCR_FILE).unwrap();
    for (repaired, expected) in [
        (bytes[..offset].to_vec(), r#"["first", nil, nil, "1"]"#),
        (mark_as_edited(&bytes, offset), r#"["first", "recond", "third", "1"]"#),
    ] {
        let disk = create_disk_with_three_batches();
        disk.write_file(INCR_FILE, &repaired);
        let mut session = Session::start(disk, AOF_OPTIONS).unwrap();
        session.run("SET later 1");
        assert_eq!(session.restart(AOF_OPTIONS).run("MGET a b c later"), expected);
    }
}

#[test]
fn corrupt_last_batch_is_dropped_only_within_the_corrupt_tail_size() {
    let disk = create_disk_with_three_batches();
    corrupt_text(&disk, INCR_FILE, "third");
    assert!(get_start_error(&disk, AOF_OPTIONS).contains("checksum"));
    let options = [AOF_OPTIONS, &["--aof-load-corrupt-tail-max-size", "100"]].concat();
    assert_eq!(Session::start(disk, &options).unwrap().run("MGET b c"), r#"["second", nil]"#);
}

#[test]
fn flushall_may_be_deleted_by_hand() {
    for later_write in ["", "SET c 3\r\n"] {
        let options = ["--appendonly", "yes", "--save", "3600 1"];
        let mut session = Session::new(&options);
        session.run("SET a 1");
        session.exchange(1, b"SET b 2\r\nFLUSHALL\r\n");
        session.exchange(1, later_write.as_bytes());
        session.wait_for_disk(1000);
        let disk = session.get_disk_after_kill();
        let aof = String::from_utf8(disk.read_all_files().remove(INCR_FILE).unwrap()).unwrap();
        let (before, after) = aof.split_once("*1\r\n$8\r\nFLUSHALL\r\n").unwrap();
        let (edited, offset) = ([before, after].concat(), before.rfind("#C:").unwrap());
        disk.write_file(INCR_FILE, edited.as_bytes());
        // FLUSHALL has saved the empty data set.
        kuai::os::files::FileSystem::remove(&disk, SNAPSHOT.as_ref()).unwrap();
        if !later_write.is_empty() {
            let error = get_start_error(&disk, &options);
            assert!(error.contains(&format!("at byte {offset}: a batch")), "{error}");
        }
        disk.write_file(INCR_FILE, &mark_as_edited(edited.as_bytes(), offset));
        let mut session = Session::start(disk, &options).unwrap();
        session.run("SET later 1");
        assert_eq!(session.restart(&options).run("MGET a b later"), r#"["1", "2", "1"]"#);
    }
}

#[test]
fn base_made_of_commands_has_checksums() {
    const BASE_FILE: &str = "/appendonlydir/appendonly.aof.2.base.aof";
    let options = [AOF_OPTIONS, &["--aof-use-rdb-preamble", "no"]].concat();
    let mut session = Session::new(&options);
    let value: String = (0..200_000).map(|number| number.to_string()).collect();
    session.send(1, &["SET", "long", &value]);
    session.run("SET short value");
    session.run("BGREWRITEAOF");
    session.wait_for_disk(0);
    assert!(session.restart(&options).run("GET long") == format!("\"{value}\""));
    for text in ["value", "100000100001", "199999"] {
        let disk = session.get_disk_after_kill();
        let offset = corrupt_text(&disk, BASE_FILE, text);
        let error = get_start_error(&disk, &options);
        assert!(error.contains(&format!("{BASE_FILE} at byte {offset}: a batch")), "{error}");
    }
}
