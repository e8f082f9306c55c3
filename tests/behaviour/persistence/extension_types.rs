//! Extension types in DUMP payloads, snapshots, the AOF and a full sync.

use super::dump_restore::{dump, restore};
use super::full_sync::{encode_primary_output, run_full_sync};
use super::{SNAPSHOT, get_start_error};
use crate::disk::Disk;
use crate::extension_types::{start_on_disk, start_with_values};
use crate::session::Session;

const BAD_FORMAT: &str = "(error) ERR Bad data format";

/// Adds a stack of about 200 KB, which a snapshot saves in slices.
fn add_large_stack(session: &mut Session, key: &str) {
    session.fill(&format!("STACK.PUSH {key}"), &format!("#{}", "x".repeat(200)), 1000);
}

#[test]
fn dump_round_trips_only_on_a_server_with_the_type() {
    let mut session = start_with_values(&[]);
    for key in ["stack", "counter"] {
        let payload = dump(&mut session, key);
        assert_eq!(restore(&mut session, &payload), "OK");
        assert_eq!(
            session.run("DEBUG DIGEST-VALUE copy"),
            session.run(&format!("DEBUG DIGEST-VALUE {key}"))
        );
        assert_eq!(restore(&mut Session::new(&[]), &payload), BAD_FORMAT);
    }
}

#[test]
fn module_value_has_the_format_of_redis_and_is_validated() {
    let mut session = start_with_values(&[]);
    let payload = dump(&mut session, "stack");
    let (body, trailer) = payload.split_at(payload.len() - 10);
    // The type byte, a 64-bit length that is "TestStack" in base 64 and version 1, and the fields.
    let header = b"\x07\x81\x4d\xeb\x2d\x4a\xd6\x9c\x90\x01";
    assert_eq!(body, [header, &b"\x02\x03\x05\x01a\x05\x01b\x05\x01c\x00"[..]].concat());

    let mut restore_with_byte = |index: usize, byte: u8| {
        let mut payload = [body, &trailer[..2], &[0; 8]].concat();
        payload[index] = byte;
        restore(&mut session, &payload)
    };
    let (version_index, eof_index) = (header.len() - 1, body.len() - 1);
    assert_eq!(restore_with_byte(version_index, 0), "OK");
    assert_eq!(restore_with_byte(version_index, 2), BAD_FORMAT);
    assert_eq!(restore_with_byte(header.len(), 5), BAD_FORMAT);
    assert_eq!(restore_with_byte(eof_index, 2), BAD_FORMAT);
}

#[test]
fn snapshot_is_saved_in_slices_and_ignores_later_writes() {
    let mut session =
        start_with_values(&["--rdb-key-save-delay", "1000000000", "--rdbcompression", "no"]);
    session.run("COUNTER.ADD zero 0");
    session.run("PEXPIRE stack 100000");
    for key in ["edited", "deleted", "unchanged"] {
        add_large_stack(&mut session, key);
    }
    let digest = session.get_data_digest();
    assert_eq!(session.run("BGSAVE"), "Background saving started");
    session.run_transcript(
        r#"
        > STACK.POP stack
        "c"
        > COUNTER.ADD counter 1
        6
        # A write to a large value is postponed until that has been saved.
        2> STACK.PUSH edited new
        3> DEL deleted
        1
        +0ms
        2< 1001
        "#,
    );
    let mut step_count = 0;
    while session.keys.snapshot_step() {
        step_count += 1;
    }
    // One step per database, and at least a dozen slices for the stack that remained.
    assert!(step_count > session.keys.databases().len() + 12, "{step_count}");
    session.state.config.rdb_key_save_delay = 0;
    session.wait_for_disk(0);
    assert_eq!(start_on_disk(session.get_disk_after_kill(), &[]).get_data_digest(), digest);
}

#[test]
fn aof_is_replayed_before_and_after_a_rewrite() {
    for use_preamble in ["yes", "no"] {
        let options = &["--appendonly", "yes", "--aof-use-rdb-preamble", use_preamble];
        let mut session = start_with_values(options);
        add_large_stack(&mut session, "large");
        session.run("PEXPIRE counter 100000");
        let check_restart = |session: &mut Session| {
            let mut restarted = start_on_disk(session.get_disk_after_kill(), options);
            assert_eq!(restarted.get_data_digest(), session.get_data_digest());
        };
        check_restart(&mut session);

        session.run("BGREWRITEAOF");
        session.run("STACK.POP stack");
        session.wait_for_disk(0);
        assert_eq!(session.get_info_field("aof_rewrites"), "1");
        check_restart(&mut session);
        let files = session.disk.read_all_files();
        let (_, base) = files.iter().find(|(path, _)| path.contains(".2.base.")).unwrap();
        for command in ["RESTORE", "STACK.PUSH"] {
            assert_eq!(String::from_utf8_lossy(base).contains(command), use_preamble == "no");
        }
    }
}

#[test]
fn replica_loads_the_type_in_a_full_sync() {
    let mut primary = start_with_values(&[]);
    let primary_output = encode_primary_output(&mut primary);
    let mut replica = start_on_disk(Disk::default(), &[]);
    replica.run("REPLICAOF primary 6379");
    assert!(run_full_sync(&mut replica, &primary_output));
    assert_eq!(replica.get_data_digest(), primary.get_data_digest());
}

#[test]
fn server_without_the_type_refuses_the_file_and_names_the_type() {
    for (deleted_key, expected) in [
        (
            "counter",
            r#"at the key "stack", its type belongs to a module (TestStack), which kuai does not have"#,
        ),
        ("stack", r#"at the key "counter", its type, number 100, is not one that kuai can hold"#),
    ] {
        let mut session = start_with_values(&[]);
        session.run(&format!("DEL {deleted_key}"));
        assert_eq!(session.run("SAVE"), "OK");
        let error = get_start_error(&session.get_disk_after_kill(), &[]);
        assert!(error.contains(expected) && error.contains(&SNAPSHOT[1..]), "{error}");
    }
}
