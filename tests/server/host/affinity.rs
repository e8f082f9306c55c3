//! The core that the AOF thread runs on.

use std::fs;
use std::path::Path;

use crate::common::{Server, wait_until};

/// Returns `Cpus_allowed_list` of the thread whose directory in /proc is `task_directory`.
fn read_allowed_cores(task_directory: &Path) -> String {
    let status = fs::read_to_string(task_directory.join("status")).unwrap();
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    list.unwrap().trim().to_owned()
}

#[test]
fn the_aof_thread_is_bound_to_one_core_only_while_batches_are_short() {
    let server = Server::start_kuai(&["--appendonly", "yes"]);
    let mut client = server.connect();
    let process_directory = Path::new("/proc").join(server.pid().to_string());
    let all_cores = read_allowed_cores(&process_directory);

    assert_eq!(client.run("SET key short").to_text(), "OK");
    let aof_directory = fs::read_dir(process_directory.join("task"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|task| fs::read_to_string(task.join("comm")).is_ok_and(|name| name == "aof\n"))
        .unwrap();
    let is_bound = || read_allowed_cores(&aof_directory).parse::<usize>().is_ok();
    assert!(is_bound());
    assert_eq!(read_allowed_cores(&process_directory), all_cores);

    client.call(&["SET", "key", &"x".repeat(1 << 20)]).unwrap();
    assert_eq!(read_allowed_cores(&aof_directory), all_cores);

    wait_until("the AOF thread to be bound again", || {
        for _ in 0..20 {
            client.run("SET key short");
        }
        is_bound()
    });
}
