//! Data that fits in memory only when compressed survives a restart and a full sync.

use super::*;

const LIMIT: &[&str] = &["--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru"];
const MAX_PEAK_BYTES: usize = 16 << 20;
const KEY_COUNT: usize = 6000;

fn start_full_primary(flags: &[&str]) -> Server {
    let primary = start(&[LIMIT, flags].concat());
    store_records(&primary);
    primary
}

/// A server with compressed data and no `maxmemory`. A temporary limit saves the wait for cron.
fn start_unlimited_primary(flags: &[&str]) -> Server {
    let primary = start(flags);
    primary.connect().run("CONFIG SET maxmemory 8mb");
    store_records(&primary);
    primary.connect().run("CONFIG SET maxmemory 0");
    primary
}

/// Stores 24 MB.
fn store_records(primary: &Server) {
    let mut client = primary.connect();
    let mut rng = fastrand::Rng::with_seed(1);
    let template = String::from_iter((0..4000).map(|_| rng.alphanumeric()));
    for index in 0..KEY_COUNT {
        client.call(&["SET", &format!("key:{index}"), &format!("{index}{template}")]).unwrap();
    }
    assert_fits(primary);
}

#[track_caller]
fn assert_fits(server: &Server) {
    let mut client = server.connect();
    assert_eq!(client.run("DBSIZE").to_text(), KEY_COUNT.to_string());
    assert_eq!(client.get_info_number("evicted_keys"), 0);
    let peak_bytes = client.get_info_number("used_memory_peak");
    assert!(peak_bytes < MAX_PEAK_BYTES, "{peak_bytes}");
}

#[test]
fn a_restart_compresses_while_it_loads() {
    for flags in [AOF, RDB] {
        let mut server = start_full_primary(flags);
        let digest = server.connect().run("DEBUG DIGEST");
        restart_cleanly(&mut server);
        assert_fits(&server);
        assert_eq!(server.connect().run("DEBUG DIGEST"), digest);
    }
}

#[test]
fn a_full_sync_compresses_while_it_loads() {
    let primary = start_full_primary(&["--appendonly", "no", "--repl-diskless-sync-delay", "0"]);
    for mode in ["disabled", "swapdb"] {
        let replica = start_replica(&primary, &[LIMIT, &["--repl-diskless-load", mode]].concat());
        assert!(replica.connect().get_info_number("compression_saved_bytes") > 16 << 20);
        assert_converges(&primary, &replica);
    }
}

#[test]
fn a_restart_without_maxmemory_stays_near_the_earlier_memory() {
    let commands_base = &[AOF, &["--aof-use-rdb-preamble", "no"]].concat()[..];
    for (flags, should_rewrite) in [(RDB, false), (AOF, false), (commands_base, true)] {
        let mut server = start_unlimited_primary(flags);
        let mut client = server.connect();
        let digest = client.run("DEBUG DIGEST");
        if should_rewrite {
            client.run("BGREWRITEAOF");
            wait_until("the rewrite has ended", || {
                client.get_info_number("aof_rewrite_in_progress") == 0
            });
        }
        restart_cleanly(&mut server);
        assert_fits(&server);
        assert!(server.connect().get_info_number("compression_saved_bytes") > 12 << 20);
        assert_eq!(server.connect().run("DEBUG DIGEST"), digest);
    }
}

#[test]
fn a_full_sync_without_maxmemory_stays_near_the_primarys_memory() {
    let primary =
        start_unlimited_primary(&["--appendonly", "no", "--repl-diskless-sync-delay", "0"]);
    for mode in ["disabled", "swapdb"] {
        let replica = start_replica(&primary, &["--repl-diskless-load", mode]);
        assert!(replica.connect().get_info_number("compression_saved_bytes") > 12 << 20);
        assert_converges(&primary, &replica);
    }
}
