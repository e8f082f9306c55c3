//! A replica converges with its primary, for each pair of servers, despite repeated disconnects.

use std::process::Command;

use fastrand::Rng;
use tempfile::TempDir;

use crate::common::{
    Client, REDIS, Server, VALKEY, Value, allocate_port, encode_request, get_kuai_program,
    get_peer_directory, wait_until,
};

const FLAGS: &[&str] = &[
    "--enable-debug-command",
    "yes",
    "--repl-diskless-sync-delay",
    "0",
    "--repl-backlog-size",
    "256kb",
];

/// `@` becomes one of a few digits, and `#` any number. Many of these would do something else if a
/// replica simply ran them.
const WRITES: &[&str] = &[
    "SET text@ #",
    "SET brief@ # PX 2@",
    "SET text@ # EX 9999#",
    "APPEND text@ #",
    "GETEX text@ EX 9999#",
    "INCRBYFLOAT float@ 0.#",
    "SADD set@ # # m# m#",
    "SPOP set@ 2",
    "EXPIRE set@ 9999#",
    "RPUSH list@ # #",
    "RPUSH list0 #;BLMOVE list0 list@ LEFT RIGHT 0",
    "ZADD zset@ # m# 0.# m#",
    "ZPOPMIN zset@",
    "HSET hash@ f@ #",
    "HINCRBYFLOAT hash@ float 0.#",
    "HPEXPIRE hash@ 2@ FIELDS 1 f@",
    "XADD stream@ MAXLEN ~ 20 * field #",
    "PFADD count@ # #",
    "EVAL return(redis.call('SET',KEYS[1],redis.call('TIME')[2])) 1 text@",
    "MULTI;INCR sum@;SELECT @;SPOP set@;INCR sum@;EXEC",
    "SELECT @",
    "DEL list@ zset@",
    "RENAME text@ text@",
];

fn write_randomly(client: &mut Client, rng: &mut Rng, count: usize) {
    let mut commands = Vec::new();
    for _ in 0..count {
        let filled = rng.choice(WRITES).unwrap().chars().map(|letter| match letter {
            '@' => rng.u8(..3).to_string(),
            '#' => rng.u16(..1000).to_string(),
            other => other.into(),
        });
        let line: String = filled.collect();
        commands
            .extend(line.split(';').map(|one| encode_request(&one.split(' ').collect::<Vec<_>>())));
    }
    client.write(&commands.concat()).unwrap();
    for _ in commands.iter() {
        _ = client.read().unwrap();
    }
}

/// Values by digest, which says only whether a key has an expire time, and then the expire times.
fn read_contents(server: &Server) -> Vec<Value> {
    let mut client = server.connect();
    let mut contents = vec![client.run("DEBUG DIGEST")];
    for db in 0..3 {
        client.run(&format!("SELECT {db}"));
        let keys = ["text0", "text1", "text2", "set0", "set1", "set2"];
        contents.extend(keys.map(|key| client.run(&format!("PEXPIRETIME {key}"))));
    }
    contents
}

fn wait_until_equal(primary: &Server, replica: &Server) {
    let offset = |server: &Server| server.connect().get_info_field("master_repl_offset");
    wait_until("the replica equals the primary", || {
        replica.connect().get_info_field("master_link_status") == "up"
            && offset(primary) == offset(replica)
            && read_contents(primary) == read_contents(replica)
    });
    assert_eq!(
        replica.connect().get_info_field("unexpected_error_replies"),
        "0",
        "{}",
        replica.read_log()
    );
}

fn check_recovery_after_disconnects(primary: Server, replica: Server) {
    let mut client = primary.connect();
    let rng = &mut Rng::with_seed(7);
    client.run("DEBUG POPULATE 3000");
    write_randomly(&mut client, rng, 500);
    replica.connect().run(&format!("REPLICAOF localhost {}", primary.port));
    wait_until("the snapshot has been loaded", || {
        write_randomly(&mut client, rng, 20);
        client.run("WAIT 1 10").to_integer() == Some(1)
    });
    for disconnect_count in 1..=4 {
        write_randomly(&mut client, rng, 300);
        match disconnect_count % 2 {
            0 => client.run("CLIENT KILL TYPE replica"),
            _ => replica.connect().run("CLIENT KILL TYPE master"),
        };
        write_randomly(&mut client, rng, 300);
        wait_until_equal(&primary, &replica);
        assert_eq!(client.get_info_field("sync_partial_ok"), disconnect_count.to_string());
    }
    assert_eq!(client.get_info_field("sync_full"), "1");

    // A disconnect that overflows the backlog.
    replica.send_signal("STOP");
    client.run("CLIENT KILL TYPE replica");
    for _ in 0..100 {
        client.run(&format!("SET filler {}", "x".repeat(10_000)));
    }
    write_randomly(&mut client, rng, 300);
    replica.send_signal("CONT");
    wait_until_equal(&primary, &replica);
    assert_eq!(client.get_info_field("sync_full"), "2");

    // Eviction is the primary's choice too.
    wait_until("keys are evicted", || {
        // The first limits may be met by freeing unused buffers.
        let mut bytes = |field| client.get_info_field(field).parse::<u64>().unwrap();
        let limit = bytes("used_memory") - bytes("mem_not_counted_for_evict") - 100_000;
        client.run(&format!("CONFIG SET maxmemory-policy allkeys-random maxmemory {limit}"));
        client.get_info_field("evicted_keys") != "0"
    });
    client.run("CONFIG SET maxmemory 0");
    wait_until_equal(&primary, &replica);
}

#[test]
fn kuai_replicates_from_kuai() {
    check_recovery_after_disconnects(Server::start_kuai(FLAGS), Server::start_kuai(FLAGS));
}

#[test]
fn redis_replicates_from_kuai() {
    check_recovery_after_disconnects(Server::start_kuai(FLAGS), Server::start_peer(REDIS, FLAGS));
}

#[test]
fn kuai_replicates_from_redis() {
    check_recovery_after_disconnects(Server::start_peer(REDIS, FLAGS), Server::start_kuai(FLAGS));
}

#[test]
fn kuai_replicates_from_valkey_with_either_framing() {
    for diskless in ["yes", "no"] {
        let primary =
            Server::start_peer(VALKEY, &[FLAGS, &["--repl-diskless-sync", diskless]].concat());
        let mut client = primary.connect();
        client.run("HSETEX early PXAT 4000000000000 FIELDS 1 field value");
        let replica = Server::start_kuai(FLAGS);
        let mut reader = replica.connect();
        reader.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        wait_until("the link is up", || reader.get_info_field("master_link_status") == "up");
        let expire_time = "HPEXPIRETIME early FIELDS 1 field";
        assert_eq!(reader.run(expire_time), client.run(expire_time));
        // Valkey's digest of a field's expire time is its own.
        client.run("DEL early");
        write_randomly(&mut client, &mut Rng::with_seed(8), 1500);
        wait_until_equal(&primary, &replica);
    }
}

#[test]
fn failover_moves_a_live_redis_to_kuai_and_back() {
    let redis = Server::start_peer(REDIS, FLAGS);
    let kuai = Server::start_kuai(FLAGS);
    let rng = &mut Rng::with_seed(9);
    kuai.connect().run(&format!("REPLICAOF 127.0.0.1 {}", redis.port));
    for (old, new) in [(&redis, &kuai), (&kuai, &redis)] {
        let mut client = old.connect();
        write_randomly(&mut client, rng, 300);
        wait_until_equal(old, new);
        assert_eq!(client.run("FAILOVER").to_text(), "OK");
        wait_until("they have traded places", || {
            client.get_info_field("master_failover_state") == "no-failover"
        });
        assert_eq!(new.connect().get_info_field("role"), "master");
        wait_until_equal(new, old);
    }
    let full_syncs = [&redis, &kuai].map(|server| server.connect().get_info_field("sync_full"));
    assert_eq!(full_syncs, ["1", "0"]);
}

#[test]
fn redis_cli_makes_backups_that_load() {
    let server = Server::start_kuai(FLAGS);
    let mut client = server.connect();
    client.run("DEBUG POPULATE 20000");
    let library = "#!lua name=kept\nredis.register_function('seven', function() return 7 end)";
    client.call(&["FUNCTION", "LOAD", library]).unwrap();
    for (option, keys) in [("--rdb", 20_000), ("--functions-rdb", 0)] {
        for program in [get_kuai_program(), get_peer_directory(REDIS).join("redis-server")] {
            let directory_path = TempDir::new().unwrap();
            let output = Command::new(get_peer_directory(REDIS).join("redis-cli"))
                .args(["-h", "127.0.0.1", "-p", &server.port.to_string(), option, "dump.rdb"])
                .current_dir(&directory_path)
                .output();
            assert!(output.as_ref().unwrap().status.success(), "{output:?}");
            let restored = Server::spawn(&program, directory_path, FLAGS).wait_until_ready();
            assert_eq!(restored.connect().run("DBSIZE").to_integer(), Some(keys));
            assert_eq!(restored.connect().run("FCALL seven 0").to_integer(), Some(7));
            assert!(keys == 0 || read_contents(&restored) == read_contents(&server));
        }
    }
    assert_eq!(client.get_info_field("repl_backlog_active"), "0");
}

#[test]
fn link_can_have_tls_and_a_user() {
    let directory_path = TempDir::new().unwrap();
    let openssl = |line: &str| {
        let mut command = Command::new("openssl");
        let output = command.args(line.split(' ')).current_dir(&directory_path).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    for authority in ["ca", "other"] {
        openssl(&format!(
            "{request} -subj /CN={authority} -keyout {authority}.key -out {authority}"
        ));
    }
    let signed = "-CA ca -CAkey ca.key -addext basicConstraints=critical,CA:FALSE";
    openssl(&format!("{request} -subj /CN=member -keyout key -out cert {signed}"));
    let path = |name: &str| directory_path.path().join(name).display().to_string();
    let start = |is_kuai: bool, authority: &str| {
        let port = allocate_port();
        let flags = format!(
            "--tls-port {port} --tls-cert-file {} --tls-key-file {} --tls-ca-cert-file {} \
             --tls-replication yes --masteruser copier --masterauth secret",
            path("cert"),
            path("key"),
            path(authority),
        );
        let flags = [FLAGS, &flags.split(' ').collect::<Vec<_>>()].concat();
        (if is_kuai { Server::start_kuai(&flags) } else { Server::start_peer(REDIS, &flags) }, port)
    };
    for primary_is_kuai in [true, false] {
        let ((primary, port), (replica, _)) =
            (start(primary_is_kuai, "ca"), start(!primary_is_kuai, "ca"));
        let mut client = primary.connect();
        client.run("ACL SETUSER copier on >secret +psync +replconf +ping");
        client.run("DEBUG POPULATE 5000 key 100");
        replica.connect().run(&format!("REPLICAOF 127.0.0.1 {port}"));
        wait_until_equal(&primary, &replica);
        write_randomly(&mut client, &mut Rng::with_seed(10), 500);
        wait_until_equal(&primary, &replica);
        assert!(client.run("CLIENT LIST TYPE replica").to_text().contains("user=copier"));

        let (waiting_client, _) = start(true, "other");
        waiting_client.connect().run(&format!("REPLICAOF 127.0.0.1 {port}"));
        wait_until("it gives up", || waiting_client.read_log().contains("REPLICA link is down"));
        assert_eq!(waiting_client.connect().run("DBSIZE").to_integer(), Some(0));
    }
}

#[test]
fn clean_restart_of_kuai_resumes_with_redis_on_the_other_side() {
    for appendonly in ["yes", "no"] {
        let flags = [FLAGS, &["--appendonly", appendonly, "--save", "3600 1"]].concat();
        let redis = Server::start_peer(REDIS, FLAGS);
        let rng = &mut Rng::with_seed(11);
        let port = redis.port.to_string();
        let mut kuai =
            Server::start_kuai(&[&flags[..], &["--replicaof", "127.0.0.1", &port]].concat());
        let mut client = redis.connect();
        wait_until_equal(&redis, &kuai);
        write_randomly(&mut client, rng, 300);
        stop(&mut kuai);
        write_randomly(&mut client, rng, 300);
        kuai.restart();
        wait_until_equal(&redis, &kuai);
        assert_eq!(
            [client.get_info_field("sync_full"), client.get_info_field("sync_partial_ok")],
            ["1", "1"]
        );

        let mut kuai = Server::start_kuai(&flags);
        client.run(&format!("REPLICAOF 127.0.0.1 {}", kuai.port));
        wait_until_equal(&kuai, &redis);
        write_randomly(&mut kuai.connect(), rng, 300);
        stop(&mut kuai);
        kuai.restart();
        let mut client = kuai.connect();
        write_randomly(&mut client, rng, 300);
        wait_until_equal(&kuai, &redis);
        assert_eq!(
            [client.get_info_field("sync_full"), client.get_info_field("sync_partial_ok")],
            ["0", "1"]
        );
    }
}

fn stop(server: &mut Server) {
    // Redis rejects to exit while it writes its first AOF.
    wait_until("no rewrite is running", || {
        server.connect().get_info_field("aof_rewrite_in_progress") == "0"
    });
    server.send_signal("TERM");
    assert!(server.wait_for_exit().success(), "{}", server.read_log());
}

/// Redis reads kuai's aux fields and skips its AOF annotation, and kuai reads Redis's aux fields.
#[test]
fn stopped_replicas_files_can_be_taken_over_by_the_other_server() {
    let redis = get_peer_directory(REDIS).join("redis-server");
    for (first, second, appendonly, expected_full_syncs) in [
        (&get_kuai_program(), &redis, "no", "1"),
        (&redis, &get_kuai_program(), "no", "1"),
        (&get_kuai_program(), &redis, "yes", "2"),
    ] {
        let primary = Server::start_peer(REDIS, FLAGS);
        let directory = TempDir::new().unwrap();
        let port = primary.port.to_string();
        let path = directory.path().to_str().unwrap();
        let files = ["--dir", path, "--save", "3600 1", "--appendonly", appendonly];
        let flags = [FLAGS, &files, &["--replicaof", "127.0.0.1", &port]].concat();
        let mut client = primary.connect();
        let rng = &mut Rng::with_seed(12);
        for program in [first, second] {
            let mut replica =
                Server::spawn(program, TempDir::new().unwrap(), &flags).wait_until_ready();
            wait_until_equal(&primary, &replica);
            write_randomly(&mut client, rng, 300);
            wait_until_equal(&primary, &replica);
            stop(&mut replica);
        }
        assert_eq!(client.get_info_field("sync_full"), expected_full_syncs);
    }
}

#[test]
fn command_that_only_redis_has_takes_the_link_down() {
    let redis = Server::start_peer(REDIS, FLAGS);
    let kuai = Server::start_kuai(FLAGS);
    let mut writer = redis.connect();
    let mut reader = kuai.connect();
    writer.run("SET old 1");
    reader.run(&format!("REPLICAOF 127.0.0.1 {}", redis.port));
    wait_until_equal(&redis, &kuai);
    for command in ["MULTI", "SET half 1", "VADD vectors VALUES 2 1 0 member", "EXEC"] {
        assert!(!writer.run(command).is_error(), "{command}");
    }
    wait_until("the next full sync fails too", || kuai.read_log().contains("cannot load"));
    assert_eq!(writer.run("WAIT 1 50").to_integer(), Some(0));
    assert_eq!(reader.get_info_field("master_link_status"), "down");
    assert_eq!(reader.get_info_field("master_last_failed_command"), "VADD");
    assert_eq!(reader.run("KEYS *").items.len(), 1);

    writer.run("DEL vectors");
    wait_until("the replica has caught up", || reader.run("GET half").to_text() == "1");
}
