//! The AOF's checksum lines, as real servers and redis-check-aof treat them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::common::{REDIS, Server, VALKEY, get_kuai_program, get_peer_directory, wait_until};

const OPTIONS: [&str; 4] = ["--appendonly", "yes", "--aof-use-rdb-preamble", "no"];

/// Each peer's server and AOF checker.
fn list_peer_programs() -> [(PathBuf, PathBuf); 2] {
    [(REDIS, "redis"), (VALKEY, "valkey")].map(|(peer, name)| {
        let directory = get_peer_directory(peer);
        (directory.join(format!("{name}-server")), directory.join(format!("{name}-check-aof")))
    })
}

fn start_in(program: &Path, directory: &TempDir, options: &[&str]) -> Server {
    let flags = [&["--dir", directory.path().to_str().unwrap()], &OPTIONS[..], options].concat();
    Server::spawn(program, TempDir::new().unwrap(), &flags).wait_until_ready()
}

fn get_incr_path(directory: &TempDir) -> PathBuf {
    directory.path().join("appendonlydir/appendonly.aof.1.incr.aof")
}

/// An AOF that counts to 4, and whose last batch has 3 increments and is torn within the last.
fn create_torn_aof() -> TempDir {
    let directory = TempDir::new().unwrap();
    let server = start_in(&get_kuai_program(), &directory, &[]);
    server.connect().run("INCR n");
    let mut socket = std::net::TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    socket.write_all("INCR n\r\n".repeat(3).as_bytes()).unwrap();
    wait_until("the pipeline has run", || server.connect().run("GET n").to_text() == "4");
    drop(server);
    let aof = fs::read_to_string(get_incr_path(&directory)).unwrap();
    assert_eq!(aof.matches("#C:").count(), 2);
    fs::write(get_incr_path(&directory), &aof[..aof.len() - 5]).unwrap();
    directory
}

#[track_caller]
fn run_checker(checker: &Path, directory: &TempDir, options: &[&str]) {
    let mut child = Command::new(checker)
        .args(options)
        .arg(directory.path().join("appendonlydir/appendonly.aof.manifest"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    // Only --fix asks for confirmation, so the pipe may be closed already.
    _ = child.stdin.take().unwrap().write_all(b"y\n");
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

/// Starts each of `programs` in turn, and has it increment the counter from `count`.
#[track_caller]
fn continue_counting(programs: &[&Path], directory: &TempDir, mut count: i64, options: &[&str]) {
    for program in programs {
        let mut server = start_in(program, directory, options);
        let mut client = server.connect();
        count += 1;
        assert_eq!(client.run("INCR n").to_integer(), Some(count), "{program:?}");
        client.send("SHUTDOWN NOSAVE");
        assert!(server.wait_for_exit().success());
    }
}

#[test]
fn torn_batch_may_be_continued_by_either_server() {
    let kuai = get_kuai_program();
    for (peer, checker) in list_peer_programs() {
        for programs in [[&*peer, &kuai, &peer, &kuai], [&kuai, &peer, &kuai, &kuai]] {
            let directory = create_torn_aof();
            continue_counting(&programs, &directory, 3, &[]);
            run_checker(&checker, &directory, &[]);
        }
    }
}

#[test]
fn aof_repaired_by_the_checker_loads() {
    let kuai = get_kuai_program();
    for (peer, checker) in list_peer_programs() {
        let directory = create_torn_aof();
        run_checker(&checker, &directory, &["--fix"]);
        continue_counting(&[&kuai, &kuai, &peer], &directory, 3, &["--aof-load-truncated", "no"]);
    }
}

#[test]
fn aof_truncated_to_a_timestamp_loads() {
    let kuai = get_kuai_program();
    for (peer, checker) in list_peer_programs() {
        let directory = TempDir::new().unwrap();
        let server = start_in(&kuai, &directory, &["--aof-timestamp-enabled", "yes"]);
        let mut client = server.connect();
        client.run("INCR n");
        let seconds = client.run("TIME").items[0].to_text();
        wait_until("the next second", || client.run("TIME").items[0].to_text() != seconds);
        client.run("FLUSHALL");
        drop(server);
        run_checker(&checker, &directory, &["--truncate-to-timestamp", &seconds]);
        continue_counting(&[&kuai, &kuai, &peer], &directory, 1, &["--aof-load-truncated", "no"]);
    }
}

#[test]
fn base_made_of_commands_passes_the_checker_and_loads() {
    let directory = TempDir::new().unwrap();
    let server = start_in(&get_kuai_program(), &directory, &[]);
    let mut client = server.connect();
    let value: String = (0..400_000).map(|number| number.to_string()).collect();
    client.call(&["SET", "long", &value]).unwrap();
    client.run("BGREWRITEAOF");
    crate::files::wait_for_rewrite(&mut client);
    drop(server);
    let base_path = directory.path().join("appendonlydir/appendonly.aof.2.base.aof");
    assert!(fs::read_to_string(base_path).unwrap().matches("#C:").count() > 1);
    for (peer, checker) in list_peer_programs() {
        run_checker(&checker, &directory, &[]);
        assert!(start_in(&peer, &directory, &[]).connect().run("GET long").to_text() == value);
    }
}
