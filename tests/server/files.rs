//! Persistence in a real process: files, locks, signals and resource limits.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::common::{Client, Server, encode_request, get_kuai_program, wait_until};

const SAVE_FLAGS: [&str; 2] = ["--save", "3600 1"];

fn spawn_in(directory: &Path, flags: &[&str]) -> Server {
    let flags = [&["--dir", directory.to_str().unwrap()], flags].concat();
    Server::spawn(&get_kuai_program(), TempDir::new().unwrap(), &flags)
}

fn list_paths(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| [list_paths(&path), vec![path]].concat()).collect()
}

#[test]
fn second_server_on_the_same_files_is_rejected() {
    let first = Server::start_kuai(&SAVE_FLAGS);
    for flags in [&["--save", "3600 1", "--appendonly", "no"][..], &["--appendonly", "yes"]] {
        let mut second = spawn_in(first.directory(), flags);
        assert_eq!(second.wait_for_exit().code(), Some(1));
        assert!(second.read_log().contains("in use by another server"), "{}", second.read_log());
    }
}

#[test]
fn servers_that_persist_nothing_share_a_directory_but_cannot_overwrite_its_data() {
    let owner = Server::start_kuai(&SAVE_FLAGS);
    owner.connect().run("SET mine 1");
    let caches = [(); 2].map(|()| spawn_in(owner.directory(), &[]).wait_until_ready());
    assert!(caches[0].connect().run("GET mine").is_null());
    assert!(caches[1].connect().run("SAVE").is_error());
}

#[test]
fn only_the_owner_can_read_the_data() {
    let directory = TempDir::new().unwrap();
    let server = spawn_in(directory.path(), &SAVE_FLAGS).wait_until_ready();
    server.connect().run("SAVE");
    let paths = list_paths(directory.path());
    assert!(paths.len() >= 5, "{paths:?}");
    for path in paths {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn sigterm_saves_a_snapshot() {
    let mut server = Server::start_kuai(&["--save", "3600 1", "--appendonly", "no"]);
    server.connect().run("SET cart apples");
    server.send_signal("TERM");
    assert!(server.wait_for_exit().success());
    server.restart();
    assert_eq!(server.connect().run("GET cart").to_text(), "apples");
}

#[test]
fn long_load_replies_with_loading_error() {
    let writer = Server::start_kuai(&[]);
    let mut client = writer.connect();
    for key in 0..100 {
        _ = client.run(&format!("SET {key} value"));
    }
    client.run("SAVE");

    let reader = spawn_in(writer.directory(), &["--key-load-delay", "10000"]);
    wait_until("it listens", || Client::connect(reader.port).is_ok());
    let mut client = reader.connect();
    assert_eq!(client.run("GET 1").to_text(), "LOADING Redis is loading the dataset in memory");
    assert_eq!(client.get_info_field("loading"), "1");
    wait_until("it has loaded", || client.run("DBSIZE").to_integer() == Some(100));
}

#[cfg(target_os = "linux")]
#[test]
fn space_that_the_aof_reserves_is_not_part_of_it_and_is_freed_at_shutdown() {
    use std::os::unix::fs::MetadataExt;

    let mut server = Server::start_kuai(&["--appendonly", "yes"]);
    let mut client = server.connect();
    client.run("SET key value");
    let path = server.directory().join("appendonlydir/appendonly.aof.1.incr.aof");
    let get_sizes = || path.metadata().map(|file| (file.len(), file.blocks() * 512)).unwrap();
    let (length, allocated_bytes) = get_sizes();
    assert!(length < 200 && allocated_bytes <= 256 << 10, "{length} {allocated_bytes}");
    client.send("SHUTDOWN");
    assert!(server.wait_for_exit().success());
    assert!(get_sizes().1 <= 64 << 10, "{:?}", get_sizes());
}

fn start_with_file_size_limit(flags: &[&str]) -> Server {
    let program = get_kuai_program();
    let limited = ["-c", "ulimit -f 512; exec \"$0\" \"$@\"", program.to_str().unwrap()];
    let arguments = [&limited[..], &SAVE_FLAGS, flags].concat();
    Server::spawn(Path::new("/bin/sh"), TempDir::new().unwrap(), &arguments).wait_until_ready()
}

#[test]
fn aof_is_rewritten_at_the_file_size_limit() {
    let mut server = start_with_file_size_limit(&[]);
    let mut client = server.connect();
    // The AOF gets the key with each command, and passes the limit once.
    let key = "k".repeat(10_000);
    for _ in 0..35 {
        wait_until("the write is accepted", || !client.call(&["INCR", &key]).unwrap().is_error());
    }
    assert!(client.get_info_number("aof_rewrites") > 0);
    server.restart();
    assert_eq!(server.connect().call(&["GET", &key]).unwrap().to_text(), "35");
}

#[test]
fn write_that_the_disk_rejects_is_not_acknowledged() {
    let mut server = start_with_file_size_limit(&["--auto-aof-rewrite-percentage", "0"]);
    let mut client = server.connect();
    let mut acknowledged = 0;
    for _ in 0..100 {
        client.write(&encode_request(&["RPUSH", "list", &"x".repeat(2000)]).repeat(3)).unwrap();
        for reply in [(); 3].map(|()| client.read().unwrap()) {
            assert!(!reply.is_error() || reply.to_text().starts_with("MISCONF"), "{reply:?}");
            acknowledged += i64::from(!reply.is_error());
        }
    }
    assert!((1..300).contains(&acknowledged));
    assert_eq!(client.run("LINDEX list 0").to_text(), "x".repeat(2000));
    assert_eq!(client.get_info_field("aof_last_write_status"), "err");
    server.restart();
    assert_eq!(server.connect().run("LLEN list").to_integer(), Some(acknowledged));
}

#[test]
fn migrate_quotes_a_reply_that_is_not_resp() {
    let server = Server::start_kuai(&[]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut client = server.connect();
    client.run("SET key 1");
    client.send(&format!("MIGRATE 127.0.0.1 {port} key 0 5000"));
    let (mut target, _) = listener.accept().unwrap();
    target.write_all(b"HTTP/1.1 400 Bad\r\n\r\n").unwrap();
    let reply = client.read().unwrap().to_text();
    assert_eq!(reply, "ERR Target instance replied with error: HTTP/1.1 400 Bad");
    assert_eq!(client.run("GET key").to_text(), "1");
}

#[test]
fn migrate_moves_copies_and_replaces() {
    let source = Server::start_kuai(&[]);
    let target = Server::start_kuai(&["--requirepass", "secret"]);
    let mut here = source.connect();
    let mut there = target.connect();
    there.run("AUTH secret");
    there.run("SELECT 3");
    here.run("SET text one EX 100");
    here.run("RPUSH list a b");
    let mut migrate =
        |rest: &str| here.run(&format!("MIGRATE 127.0.0.1 {} {rest}", target.port)).to_text();

    assert!(migrate("text 3 5000").starts_with("ERR Target instance replied with error: NOAUTH"));
    assert_eq!(migrate("text 3 5000 COPY AUTH secret"), "OK");
    assert!(migrate(" 3 5000 AUTH secret KEYS text list missing").contains("BUSYKEY"));
    assert_eq!(migrate("list 3 5000"), "NOKEY");
    assert_eq!(migrate("text 3 5000 REPLACE AUTH2 default secret"), "OK");

    assert_eq!(here.run("DBSIZE").to_integer(), Some(0));
    assert_eq!(there.run("LLEN list").to_integer(), Some(2));
    assert!((90..=100).contains(&there.run("TTL text").to_integer().unwrap()));
}

#[test]
fn aof_follows_a_change_of_dir_unless_another_server_is_there() {
    let directory = TempDir::new().unwrap();
    let other = Server::start_kuai(&["--appendonly", "yes"]);
    let mut server =
        Server::start_kuai(&["--appendonly", "yes", "--enable-protected-configs", "yes"]);
    for (directory, is_free) in [(other.directory(), false), (directory.path(), true)] {
        let mut client = server.connect();
        let reply = client.call(&["CONFIG", "SET", "dir", directory.to_str().unwrap()]).unwrap();
        assert_eq!(reply.is_error(), !is_free);
        wait_until("the AOF is rewritten", || {
            ["aof_rewrite_scheduled", "aof_rewrite_in_progress"]
                .map(|field| client.get_info_field(field))
                == ["0", "0"]
        });
        client.run("INCR visits");
        if !is_free {
            server.restart();
        }
    }
    drop(server);
    let moved = spawn_in(directory.path(), &["--appendonly", "yes"]).wait_until_ready();
    assert_eq!(moved.connect().run("GET visits").to_text(), "2");
}

#[test]
fn directory_that_cannot_be_written_is_rejected_with_the_remedy() {
    let directory = TempDir::new().unwrap();
    // Permissions do not apply to root, but a directory at the lock file's path fails for every
    // user.
    fs::create_dir(directory.path().join(".dump.rdb.lock")).unwrap();
    let mut server = spawn_in(directory.path(), &SAVE_FLAGS);
    assert_eq!(server.wait_for_exit().code(), Some(1));
    assert!(server.read_log().contains("a --dir that it can write to"), "{}", server.read_log());
}
