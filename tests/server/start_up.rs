//! Which data a restart finds, with real files that users copy, restore and share.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::common::{Client, Server, copy_directory, encode_request, get_kuai_program, wait_until};

/// With save points and no `appendonly`, as when no flags are given.
fn spawn_in(directory: &Path, flags: &[&str]) -> Server {
    let flags = [&["--dir", directory.to_str().unwrap(), "--save", "3600 1"], flags].concat();
    Server::spawn(&get_kuai_program(), TempDir::new().unwrap(), &flags)
}

/// Runs `commands`, ends the server with `signal`, and returns the last reply.
#[track_caller]
fn run_server(directory: &Path, flags: &[&str], commands: &[&str], signal: &str) -> String {
    let mut server = spawn_in(directory, flags).wait_until_ready();
    let mut client = server.connect();
    let mut replies: Vec<_> = commands.iter().map(|command| client.run(command)).collect();
    assert!(replies.iter().all(|reply| !reply.is_error()), "{replies:?}");
    server.send_signal(signal);
    server.wait_for_exit();
    replies.pop().unwrap().to_text()
}

#[track_caller]
fn get_start_error(directory: &Path, flags: &[&str]) -> String {
    let mut server = spawn_in(directory, flags);
    assert_eq!(server.wait_for_exit().code(), Some(1));
    server.read_log()
}

#[test]
fn snapshot_that_is_copied_back_is_not_ignored() {
    let directory = TempDir::new().unwrap();
    let path = directory.path();
    let snapshot = directory.path().join("dump.rdb");
    run_server(path, &[], &["SET balance 100", "SAVE", "SET balance 0"], "KILL");
    let backup = fs::read(&snapshot).unwrap();
    fs::write(&snapshot, &backup).unwrap();
    let rejection = get_start_error(path, &["--appendonly", "no"]);
    assert!(rejection.contains("To start from the snapshot, move"), "{rejection}");
    assert!(rejection.contains("To start from the AOF, move"), "{rejection}");

    assert_eq!(run_server(path, &[], &["GET balance"], "TERM"), "0");
    fs::write(&snapshot, &backup).unwrap();
    for flags in [&[][..], &["--appendonly", "yes"]] {
        assert!(get_start_error(path, flags).contains("hold different data"));
    }
    assert_eq!(run_server(path, &["--appendonly", "no"], &["GET balance"], "TERM"), "100");
}

#[test]
fn copy_of_the_directory_starts_from_the_same_file() {
    let directory = TempDir::new().unwrap();
    let commands = ["SET source aof", "CONFIG SET appendonly no", "SET source snapshot"];
    run_server(directory.path(), &[], &commands, "TERM");
    for flags in [&[][..], &["--appendonly", "no"], &["--appendonly", "yes"]] {
        let copy = copy_directory(directory.path());
        let snapshot = fs::File::open(copy.path().join("dump.rdb")).unwrap();
        snapshot.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(run_server(copy.path(), flags, &["GET source"], "KILL"), "snapshot");
    }
}

#[test]
fn aof_belongs_to_one_dbfilename() {
    for signal in ["TERM", "KILL"] {
        let directory = TempDir::new().unwrap();
        let path = directory.path();
        run_server(path, &["--dbfilename", "a.rdb"], &["SET owner a"], signal);
        let rejection = get_start_error(path, &["--dbfilename", "b.rdb"]);
        assert!(rejection.contains("belongs to dbfilename \"a.rdb\""), "{rejection}");
        for flags in [["--appendonly", "no"], ["--appendfilename", "b.aof"]] {
            let flags = [&flags[..], &["--dbfilename", "b.rdb"]].concat();
            assert_eq!(run_server(path, &flags, &["FLUSHDB", "FLUSHALL", "DBSIZE"], signal), "0");
        }
        assert_eq!(run_server(path, &["--dbfilename", "a.rdb"], &["GET owner"], signal), "a");
    }
}

#[test]
fn start_in_the_directory_before_config_set_dir_names_the_new_one() {
    let directories = [(); 2].map(|()| TempDir::new().unwrap());
    let [old, new] = directories.each_ref().map(|directory| directory.path());
    let set_dir = format!("CONFIG SET dir {}", new.display());
    let flags = ["--enable-protected-configs", "yes"];
    run_server(old, &flags, &["SET a 1", &set_dir, "SET b 1"], "TERM");
    let rejection = get_start_error(old, &[]);
    assert!(rejection.contains(new.file_name().unwrap().to_str().unwrap()), "{rejection}");
    assert_eq!(run_server(new, &[], &["DBSIZE"], "KILL"), "2");
    fs::remove_file(old.join("appendonlydir/appendonly.aof.moved")).unwrap();
    assert_eq!(run_server(old, &[], &["DBSIZE"], "KILL"), "1");
}

fn run_backup(client: &mut Client) {
    let previous = client.run("LASTSAVE").to_integer();
    assert!(!client.run("BGSAVE").is_error());
    wait_until("LASTSAVE changes", || client.run("LASTSAVE").to_integer() != previous);
}

#[test]
fn backup_during_an_automatic_snapshot_holds_every_earlier_write() {
    let server = Server::start_kuai(&["--save", "1 1", "--rdb-key-save-delay", "600000"]);
    let mut client = server.connect();
    client.run("SET first 1");
    wait_until("a snapshot is running", || client.get_info_field("current_save_keys_total") == "1");
    client.run("SET second 2");
    run_backup(&mut client);
    let backup = TempDir::new().unwrap();
    fs::copy(server.directory().join("dump.rdb"), backup.path().join("dump.rdb")).unwrap();
    assert_eq!(run_server(backup.path(), &[], &["DBSIZE"], "KILL"), "2");
}

#[test]
fn transaction_interrupted_by_shutdown_gets_no_reply() {
    let mut server = Server::start_kuai(&["--busy-reply-threshold", "10", "--appendonly", "yes"]);
    let [mut owner, mut blocked_client, mut other] = [(); 3].map(|()| server.connect());
    blocked_client.send("BLPOP jobs 0");
    wait_until("the client is blocked", || other.get_info_field("blocked_clients") == "1");
    for command in ["MULTI", "SET a 1", "RPUSH jobs job"] {
        owner.run(command);
    }
    owner.call(&["EVAL", "while true do end", "0"]).unwrap();
    owner.write(&encode_request(&["EXEC"])).unwrap();
    wait_until("the server is busy", || other.run("PING").to_text().starts_with("BUSY"));
    other.send("SHUTDOWN NOSAVE");
    assert!(server.wait_for_exit().success());
    for mut client in [owner, blocked_client] {
        let reply = client.read();
        assert!(reply.is_err(), "{reply:?}");
    }
    server.restart();
    assert_eq!(server.connect().run("DBSIZE").to_integer(), Some(0));
}

#[test]
fn discarded_module_data_is_logged_with_the_name_of_its_module() {
    let directory = TempDir::new().unwrap();
    // A module's auxiliary data: the id of ReJSON-RL, version 3, and no fields but "when".
    let snapshot = b"REDIS0009\xf7\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x02\x02\x00\xff";
    fs::write(directory.path().join("dump.rdb"), [&snapshot[..], &[0; 8]].concat()).unwrap();
    let server = spawn_in(directory.path(), &[]).wait_until_ready();
    assert!(server.read_log().contains("the module ReJSON-RL"), "{}", server.read_log());
}

/// Makes every `fsync`, which the server calls only on directories, or every `flock` fail.
#[cfg(target_os = "linux")]
#[test]
fn file_system_without_directory_syncs_or_locks_is_usable() {
    for (function, error) in [("fsync(int fd)", "EINVAL"), ("flock(int fd, int how)", "ENOLCK")] {
        let directory = TempDir::new().unwrap();
        let source =
            format!("#include <errno.h>\nint {function} {{ errno = {error}; return -1; }}");
        fs::write(directory.path().join("stub.c"), source).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-o", "stub.so", "stub.c"]).current_dir(&directory);
        assert!(compiler.status().unwrap().success());
        let program = get_kuai_program();
        let arguments = ["LD_PRELOAD=./stub.so", program.to_str().unwrap(), "--appendonly", "yes"];
        let mut server =
            Server::spawn(Path::new("/usr/bin/env"), directory, &arguments).wait_until_ready();
        for command in ["SET a 1", "SAVE", "SET b 2"] {
            assert_eq!(server.connect().run(command).to_text(), "OK", "{error}");
        }
        server.restart();
        assert_eq!(server.connect().run("DBSIZE").to_integer(), Some(2));
    }
}
