//! Interactions of persistence with configuration changes, blocked clients and shutdown.

use std::path::Path;

use super::{AOF_OPTIONS, SNAPSHOT};
use crate::session::Session;

const RENAMEABLE: &[&str] =
    &["--appendonly", "yes", "--save", "3600 1", "--enable-protected-configs", "yes"];

#[test]
fn transaction_that_switches_the_aof_off_leaves_nothing_for_the_next_aof() {
    let mut session = Session::start_with_aof();
    session.exchange(1, b"MULTI\r\nINCR n\r\nCONFIG SET appendonly no\r\nEXEC\r\n");
    session.run("CONFIG SET appendonly yes");
    session.wait_for_disk(0);
    session.run("SET other 1");
    assert_eq!(session.restart(AOF_OPTIONS).run("MGET n other"), r#"["1", "1"]"#);
}

#[test]
fn snapshot_keeps_the_name_that_it_began_with() {
    let mut session = Session::new(RENAMEABLE);
    for line in
        ["SET a 1", "CONFIG SET dbfilename backup.rdb", "BGSAVE", "CONFIG SET dbfilename dump.rdb"]
    {
        assert!(!session.run(line).starts_with("(error)"), "{line}");
    }
    session.wait_for_disk(0);
    assert_eq!(session.get_info_field("rdb_last_bgsave_status"), "ok");
    let files = session.disk.read_all_files();
    assert!(files.contains_key("/backup.rdb") && !files.contains_key(SNAPSHOT));
    super::wait_until(|| session.disk.state().locks.contains(Path::new("/.dump.rdb.lock")));
    let second = Session::start(session.disk.clone(), &["--save", "60 1", "--appendonly", "no"]);
    assert!(second.is_err_and(|error| error.to_string().contains("dump.rdb is in use")));
}

#[test]
fn backup_under_another_name_causes_no_aof_snapshot_conflict() {
    let mut session = Session::new(RENAMEABLE);
    for line in ["SET a 1", "SAVE", "SET b 2", "CONFIG SET dbfilename backup.rdb", "SAVE"] {
        assert_eq!(session.run(line), "OK");
    }
    session.run("CONFIG SET dbfilename dump.rdb");
    session.advance_time(5000);
    session.run("SET c 3");
    assert_eq!(session.restart(AOF_OPTIONS).run("DBSIZE"), "3");
}

#[test]
fn no_job_begins_once_the_server_is_stopping() {
    let mut session = Session::new(&["--save", "1 1", "--appendonly", "no"]);
    session.run("SET a 1");
    session.run("SHUTDOWN NOSAVE");
    session.wait_for_disk(2000);
    assert!(!session.disk.read_all_files().contains_key(SNAPSHOT));
}

#[test]
fn unblocked_client_gets_no_reply_before_the_aof_has_its_write() {
    let mut session = Session::start_with_aof();
    session.run_transcript("2> BLMOVE jobs taken LEFT LEFT 0");
    session.disk.state().free_bytes = Some(0);
    session.run_transcript(
        "
        > RPUSH jobs a
        2<
        ",
    );
    session.disk.state().free_bytes = None;
    session.wait_for_disk(100);
    session.run_transcript("< 1\n2< \"a\"");
}

#[test]
fn aof_loads_regardless_of_the_current_string_length_limit() {
    let mut session = Session::start_with_aof();
    for line in ["SETRANGE a 2000000 x", "APPEND a y", "SETBIT b 20000000 1"] {
        assert!(!session.run(line).starts_with("(error)"), "{line}");
    }
    let options = [AOF_OPTIONS, &["--proto-max-bulk-len", "1mb"]].concat();
    assert!(session.restart(&options).get_data_digest() == session.get_data_digest());
}

#[test]
fn aof_may_contain_commands_that_are_renamed_for_clients() {
    let removed = ["DEL", "SREM", "SELECT", "PEXPIREAT"].map(|name| ["--rename-command", name, ""]);
    let options = [AOF_OPTIONS, removed.as_flattened()].concat();
    let mut session = Session::new(&options);
    for line in ["SET brief 1 PX 5", "SADD set a b", "SPOP set", "EXPIRE set 100"] {
        assert!(!session.run(line).starts_with("(error)"), "{line}");
    }
    session.advance_time(100);
    session.run("PING");
    let mut restarted = session.restart(&options);
    assert!(restarted.get_data_digest() == session.get_data_digest());
    assert!(restarted.run("DEL set").starts_with("(error) ERR unknown command"));
}

#[test]
fn key_that_expires_in_an_unpropagated_script_is_deleted_in_the_aof() {
    let mut session = Session::start_with_aof();
    session.run_transcript(
        r#"
        > DEBUG SET-ACTIVE-EXPIRE 0
        OK
        > SET cart old PX 5
        OK
        +100ms
        > EVAL "redis.set_repl(redis.REPL_NONE) return redis.call('get', 'cart')" 0
        nil
        > RPUSH cart apples
        1
        "#,
    );
    assert_eq!(session.restart(AOF_OPTIONS).run("LLEN cart"), "1");
}
