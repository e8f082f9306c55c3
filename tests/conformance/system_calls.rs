//! The event loop's system calls, as strace sees them. Unlike the shim in `tests/server/host`, it
//! also sees the calls that the C library makes for itself.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;

use crate::common::file_workload::{FILE_FLAGS, create_server_directory, run_file_workload};
use crate::common::{Server, get_kuai_program};

/// Without `-f`, strace follows only the main thread, which runs the event loop. It shows the path
/// of each descriptor (`-y`) and no data (`-s 0`), and leaves the server as our child (`-D`).
const STRACE_FLAGS: &str = "-D -y -s 0 -o trace -e trace=%file,%desc -e signal=none";

fn start_traced_server() -> Server {
    let program = get_kuai_program();
    let mut arguments: Vec<_> = STRACE_FLAGS.split(' ').collect();
    arguments.push(program.to_str().unwrap());
    arguments.extend(FILE_FLAGS.split(' ').chain(["--save", "3600 1"]));
    Server::spawn(Path::new("strace"), create_server_directory(), &arguments).wait_until_ready()
}

fn read_trace(server: &Server) -> String {
    fs::read_to_string(server.directory().join("trace")).unwrap()
}

/// Whether a line has a path, or a descriptor of something that has one.
fn is_file_call(line: &&str) -> bool {
    let is_address = line.contains("sa_family=AF_INET");
    line.contains("</") || line.replace("\"\"", "").contains('"') && !is_address
}

#[test]
fn strace_shows_no_file_call_on_the_event_loop() {
    let servers = [start_traced_server(), start_traced_server()];
    let start_up_traces = servers.each_ref().map(read_trace);
    run_file_workload(&servers[0], &servers[1]);
    for (server, start_up_trace) in servers.iter().zip(start_up_traces) {
        assert!(start_up_trace.lines().filter(is_file_call).any(|line| line.contains("users.acl")));
        let trace = read_trace(server);
        let trace = &trace[start_up_trace.len()..];
        assert!(trace.contains("<socket:"), "{trace}");
        let file_calls: Vec<_> = trace.lines().filter(is_file_call).take(50).collect();
        assert!(file_calls.is_empty(), "{}", file_calls.join("\n"));
    }
}
