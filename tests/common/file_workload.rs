//! A workload that makes a primary and a replica use every kind of file, for the tests that trace
//! their event loops.

use std::fs;

use tempfile::TempDir;

use super::{Client, Server, wait_until};

/// For a server in a directory from [`create_server_directory`]. Only its data is in `data`.
pub const FILE_FLAGS: &str = "redis.conf --dir data --aclfile ../users.acl --logfile ../kuai.log \
                              --loglevel debug --enable-protected-configs yes \
                              --enable-debug-command yes --repl-diskless-sync-delay 0";

pub fn create_server_directory() -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("redis.conf"), "save 3600 1\n").unwrap();
    fs::write(directory.path().join("users.acl"), "").unwrap();
    for name in ["data", "moved"] {
        fs::create_dir(directory.path().join(name)).unwrap();
    }
    directory
}

#[track_caller]
fn run_all(client: &mut Client, lines: &[&str]) {
    for line in lines {
        let words: Vec<_> = line.split(',').collect();
        let reply = if words.len() > 1 { client.call(&words).unwrap() } else { client.run(line) };
        assert!(!reply.is_error(), "{line}: {}", reply.to_text());
    }
}

/// Writes until no snapshot or rewrite is running or scheduled.
fn write_until_jobs_end(client: &mut Client) {
    wait_until("the jobs end", || {
        run_all(client, &["INCR counter"]);
        let fields = ["rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"];
        fields.iter().all(|field| client.get_info_field(field) == "0")
    });
    assert_eq!(client.get_info_field("rdb_last_bgsave_status"), "ok");
    assert_eq!(client.get_info_field("aof_last_bgrewrite_status"), "ok");
}

fn run_full_sync(primary: &Server, replica: &Server) {
    let (mut writer, mut reader) = (primary.connect(), replica.connect());
    run_all(&mut reader, &[&format!("REPLICAOF localhost {}", primary.port)]);
    wait_until("the link is up", || {
        run_all(&mut writer, &["INCR counter"]);
        reader.get_info_field("master_link_status") == "up"
    });
    wait_until("the data is equal", || reader.run("GET counter") == writer.run("GET counter"));
    assert_eq!(reader.run("DBSIZE"), writer.run("DBSIZE"));
    run_all(&mut reader, &["REPLICAOF NO ONE", "SET diverged 1"]);
    write_until_jobs_end(&mut reader);
}

/// Both servers have [`FILE_FLAGS`], save points and the AOF.
pub fn run_file_workload(primary: &Server, replica: &Server) {
    let mut client = primary.connect();
    run_all(&mut client, &["DEBUG POPULATE 20000 key 200", "MEMORY STATS", "MEMORY DOCTOR"]);
    for lines in [
        &["BGSAVE"][..],
        &["BGREWRITEAOF"],
        &["CONFIG SET appendfsync always", "BGREWRITEAOF", "SET key value", "WAITAOF 1 0 0"],
        &["CONFIG REWRITE", "ACL SETUSER ann on", "ACL SAVE", "ACL LOAD", "DEBUG LOG text"],
        &["CONFIG SET oom-score-adj yes locale-collate C bind localhost maxmemory 1gb"],
        &["CONFIG SET dbfilename other.rdb", "BGSAVE"],
        &["BGREWRITEAOF", "CONFIG SET dir ../moved"],
        &["BGREWRITEAOF", "CONFIG SET appendonly no", "BGSAVE SCHEDULE"],
        &["BGREWRITEAOF"],
        &["CONFIG,SET,save,", "BGSAVE"],
        &["CONFIG,SET,save,3600 1,appendonly,yes"],
    ] {
        run_all(&mut client, lines);
        write_until_jobs_end(&mut client);
    }
    run_full_sync(primary, replica);
    run_all(&mut client, &["CONFIG SET repl-diskless-sync no"]);
    run_all(&mut replica.connect(), &["CONFIG SET appendonly no oom-score-adj yes"]);
    run_full_sync(primary, replica);
    for server in [primary, replica] {
        let mut client = server.connect();
        run_all(&mut client, &["BGSAVE", "FLUSHALL", "FLUSHALL", "FLUSHALL"]);
        write_until_jobs_end(&mut client);
    }
}
