//! Truncated and corrupt files.

use kuai::os::heap;
use kuai::persistence::Input;
use kuai::persistence::rdb_file::{LoadOptions, Loader};
use kuai::rdb::Decoder;

use super::{AOF_OPTIONS, INCR_FILE, SNAPSHOT, get_start_error};
use crate::disk::Disk;
use crate::session::Session;

/// A disk whose AOF has two commands, a transaction and a last command, after `change` to its text.
/// It has no checksums, like one that Redis wrote.
fn create_modified_aof(change: impl FnOnce(String) -> String) -> Disk {
    let mut session = Session::start_with_aof();
    session.exchange(
        1,
        b"SET a first\r\nSET b second\r\nMULTI\r\nINCR c\r\nINCR d\r\nEXEC\r\nSET e last\r\n",
    );
    let disk = session.get_disk_after_kill();
    let text = String::from_utf8(disk.read_all_files().remove(INCR_FILE).unwrap()).unwrap();
    let text = text.split_inclusive('\n').filter(|line| !line.starts_with("#C:")).collect();
    disk.write_file(INCR_FILE, change(text).as_bytes());
    disk
}

#[test]
fn aof_truncated_inside_a_transaction_keeps_the_writes_that_come_later() {
    let disk = create_modified_aof(|text| text[..text.find("*1\r\n$4\r\nEXEC").unwrap()].into());
    let mut session = Session::start(disk, AOF_OPTIONS).unwrap();
    session.run("SET later 1");
    assert_eq!(session.restart(AOF_OPTIONS).run("MGET b c later"), "[\"second\", nil, \"1\"]");
}

#[test]
fn zero_filled_aof_tail_is_moved_to_a_separate_file() {
    let disk = create_modified_aof(|text| text.replace("ast\r\n", &"\0".repeat(4096)));
    assert!(
        get_start_error(&disk, &["--appendonly", "yes", "--aof-load-truncated", "no"])
            .contains("torn")
    );
    assert_eq!(Session::start(disk.clone(), AOF_OPTIONS).unwrap().run("MGET d e"), "[\"1\", nil]");
    let (_, kept) =
        disk.read_all_files().into_iter().find(|(name, _)| name.contains(".torn-")).unwrap();
    assert!(kept.starts_with(b"*3\r\n$3\r\nSET\r\n$1\r\ne\r\n$4\r\nl\0"));
}

#[test]
fn corruption_inside_the_aof_is_reported_with_file_and_offset() {
    for (intact, corrupted, offset) in [
        ("$6\r\nsecond", "$6000\r\nsecond", 54),
        ("SET\r\n$1\r\nb", "SXT\r\n$1\r\nb", 54),
        ("EXEC", "EXEX", 143),
        ("SELECT\r\n$1\r\n0", "SELECT\r\n$2\r\n99", 0),
    ] {
        let error = get_start_error(
            &create_modified_aof(|text| text.replace(intact, corrupted)),
            AOF_OPTIONS,
        );
        assert!(error.contains(&format!("{INCR_FILE} at byte {offset}:")), "{error}");
        assert!(error.contains("redis-check-aof"), "{error}");
    }
}

fn create_snapshot_of_every_encoding() -> (Session, Vec<u8>) {
    let mut session = Session::new(&[]);
    session.add_every_type(":packed", 3, 0);
    session.run("CONFIG SET hash-max-listpack-entries 0 set-max-listpack-entries 0");
    session.run("CONFIG SET zset-max-listpack-entries 0 list-max-listpack-size 2");
    session.add_every_type(":spread", 3, 16);
    session.run("SAVE");
    let bytes = session.disk.read_all_files().remove(SNAPSHOT).unwrap();
    (session, bytes)
}

#[test]
fn corrupt_snapshot_is_rejected_and_left_unchanged() {
    let (session, mut bytes) = create_snapshot_of_every_encoding();
    let text = bytes.windows(11).position(|word| word == b"text:packed").unwrap();
    for (index, byte, cause) in
        [(text, b'n', "checksum"), (text - 2, 7, "\"text:packed\", its type belongs to a module")]
    {
        let intact = std::mem::replace(&mut bytes[index], byte);
        let disk = session.get_disk_after_kill();
        disk.write_file(SNAPSHOT, &bytes);
        let error = get_start_error(&disk, AOF_OPTIONS);
        assert!(
            error.starts_with("Cannot load /dump.rdb at byte") && error.contains(cause),
            "{error}"
        );
        bytes[index] = intact;
    }
}

#[test]
fn any_one_corrupt_byte_gives_an_error_and_a_bounded_allocation() {
    let (mut session, bytes) = create_snapshot_of_every_encoding();
    let mut rng = fastrand::Rng::with_seed(3);
    // The version is not covered, as an early one has no checksum.
    for index in "REDIS0014".len()..bytes.len() {
        for byte in [bytes[index] ^ 1, 0x80, 0x81, rng.u8(..)]
            .into_iter()
            .filter(|&byte| byte != bytes[index])
        {
            let mut corrupted = bytes.clone();
            corrupted[index] = byte;
            let kuai::engine::OwnedEngine { keys, state, .. } = &mut *session;
            let config = &state.config;
            let before = heap::used_bytes();
            for db in 0..keys.databases().len() {
                _ = keys.flush(db);
            }
            keys.lazy_free_step(usize::MAX);
            let mut decoder = Decoder::new(Input::new(&corrupted[..], corrupted.len() as u64));
            let loaded = Loader::begin(&mut decoder, LoadOptions::default(), config).and_then(
                |mut loader| {
                    while loader.step(&mut decoder, keys, config)? {}
                    Ok(())
                },
            );
            assert!(loaded.is_err(), "{byte} at {index}");
            assert!(heap::used_bytes() < before + (256 << 10), "{byte} at {index}");
        }
    }
}
