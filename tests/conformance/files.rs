//! Snapshots, AOFs and DUMP payloads, exchanged with real servers.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::common::{
    Client, REDIS, Server, VALKEY, Value, copy_directory, get_kuai_program, get_peer_directory,
    wait_until,
};

const WRITERS: [&str; 4] = ["redis-6.2.6", "redis-7.2.11", REDIS, VALKEY];
const FAR_FUTURE_MS: i64 = 4_000_000_000_000;

fn supports_field_expiry(peer: &str) -> bool {
    [REDIS, VALKEY].contains(&peer)
}

/// Every type, on both sides of its thresholds, with integers of every width and text that does
/// and does not compress.
fn fill(client: &mut Client, prefix: &str, has_field_expiry: bool) {
    let mut rng = fastrand::Rng::with_seed(prefix.len() as u64);
    let mut run =
        |words: Vec<String>| assert!(!client.call(&words).unwrap().is_error(), "{words:?}");
    let line = |line: String| line.split(' ').map(str::to_owned).collect::<Vec<_>>();
    for (database, count) in [(0, 1), (0, 20), (5, 300), (0, 3000)] {
        run(line(format!("SELECT {database}")));
        for style in 0..4 {
            let mut word = || match style {
                0 => (rng.i64(..) >> rng.u32(..64)).to_string(),
                1 => (0..rng.usize(..20)).map(|_| rng.alphanumeric()).collect(),
                2 => rng.u32(..).to_string().repeat(rng.usize(1..30)),
                _ => (0..rng.usize(..if count < 50 { 20_000 } else { 9 }))
                    .map(|_| rng.char(..))
                    .collect(),
            };
            let words: Vec<String> = (0..count).map(|_| word()).collect();
            let key = |kind| format!("{prefix}:{kind}:{count}:{style}");
            let score = |index: usize| ["0.1", "-inf", "7", "1e300", "-2.5"][index % 5].to_owned();
            let scored =
                words.iter().enumerate().flat_map(|(index, word)| [score(index), word.clone()]);
            let pairs: Vec<_> =
                words.iter().flat_map(|word| [word.clone(), word.repeat(2)]).collect();
            for (command, kind, items) in [
                ("SET", "string", words[..1].to_vec()),
                ("RPUSH", "list", words.clone()),
                ("SADD", "set", words.clone()),
                ("ZADD", "zset", scored.collect()),
                ("HSET", "hash", pairs.clone()),
                ("HSET", "expiring", pairs),
            ] {
                run([vec![command.into(), key(kind)], items].concat());
            }
            let stream = key("stream");
            for (index, word) in words.iter().take(250).enumerate() {
                run([
                    line(format!("XADD {stream} 7-{index} field{}", index % 3)),
                    vec![word.clone()],
                ]
                .concat());
            }
            run(line(format!("XGROUP CREATE {stream} readers 0")));
            run(line(format!("XREADGROUP GROUP readers ann COUNT 5 STREAMS {stream} >")));
            run(line(format!("XDEL {stream} 7-9")));
            run(line(format!("PEXPIREAT {} {FAR_FUTURE_MS}", key("list"))));
            for (index, field) in
                words.iter().step_by(3).take(5).enumerate().filter(|_| has_field_expiry)
            {
                let key = key("expiring");
                let expire_time = FAR_FUTURE_MS + index as i64;
                run([
                    line(format!("HPEXPIREAT {key} {expire_time} FIELDS 1")),
                    vec![field.clone()],
                ]
                .concat());
            }
        }
    }
}

/// Every key's contents, in a form that all versions agree on.
fn read_contents(server: &Server, has_field_expiry: bool) -> BTreeMap<String, Vec<String>> {
    let mut client = server.connect();
    let mut contents = BTreeMap::new();
    for database in [0, 5] {
        client.run(&format!("SELECT {database}"));
        for key in client.run("KEYS *").items.iter().map(Value::to_text) {
            let mut ask = |line: &str| client.run(&line.replace("KEY", &key));
            let texts = |reply: Value| reply.items.iter().map(Value::to_text).collect::<Vec<_>>();
            let kind = ask("TYPE KEY").to_text();
            let mut items = match kind.as_str() {
                "string" => vec![ask("GET KEY").to_text()],
                "list" => texts(ask("LRANGE KEY 0 -1")),
                "stream" => ["XRANGE KEY - +", "XPENDING KEY readers"]
                    .map(|line| format!("{:?}", ask(line)))
                    .into(),
                "set" => texts(ask("SMEMBERS KEY")),
                "hash" => texts(ask("HGETALL KEY")).chunks(2).map(|pair| pair.join("=")).collect(),
                _ => (texts(ask("ZRANGE KEY 0 -1 WITHSCORES")).chunks(2))
                    .map(|pair| format!("{}={}", pair[0], pair[1].parse::<f64>().unwrap()))
                    .collect(),
            };
            let expires = ask("TTL KEY").to_integer() > Some(0);
            if kind == "hash" && has_field_expiry {
                let fields = texts(ask("HKEYS KEY"));
                let head =
                    ["HPEXPIRETIME", &key, "FIELDS", &fields.len().to_string()].map(String::from);
                let expire_times = texts(client.call(&[&head[..], &fields].concat()).unwrap());
                items.extend(
                    fields.iter().zip(expire_times).map(|(field, at)| format!("{field}@{at}")),
                );
            }
            if kind == "set" || kind == "hash" {
                items.sort();
            }
            contents.insert(format!("{database} {key} {kind} {expires}"), items);
        }
    }
    contents
}

#[track_caller]
fn assert_same(expected: &BTreeMap<String, Vec<String>>, server: &Server, has_field_expiry: bool) {
    let actual = read_contents(server, has_field_expiry);
    assert!(!expected.is_empty());
    assert_eq!(expected.keys().collect::<Vec<_>>(), actual.keys().collect::<Vec<_>>());
    for (key, items) in expected.iter() {
        assert!(actual[key] == *items, "{key} differs");
    }
}

fn start_on(program: &Path, writer: &Server, appendonly: &str) -> Server {
    let flags = ["--dir", writer.directory().to_str().unwrap(), "--appendonly", appendonly];
    Server::spawn(program, TempDir::new().unwrap(), &flags).wait_until_ready()
}

pub fn wait_for_rewrite(client: &mut Client) {
    wait_until("the rewrite ends", || {
        client.get_info_field("aof_rewrite_in_progress") == "0"
            && client.get_info_field("aof_rewrite_scheduled") == "0"
    });
}

/// Leaves a snapshot, or an AOF with a base and commands after it, and returns what they hold.
fn write_files(
    server: &mut Server,
    uses_aof: bool,
    has_field_expiry: bool,
) -> BTreeMap<String, Vec<String>> {
    let mut client = server.connect();
    fill(&mut client, "base", has_field_expiry);
    client.run(if uses_aof { "BGREWRITEAOF" } else { "SAVE" });
    if uses_aof {
        wait_for_rewrite(&mut client);
        fill(&mut client, "increment", has_field_expiry);
    }
    let expected = read_contents(server, has_field_expiry);
    client.send("SHUTDOWN NOSAVE");
    assert!(server.wait_for_exit().success());
    expected
}

#[test]
fn peer_files_load_in_kuai_and_then_in_redis() {
    for (peer, appendonly) in WRITERS.into_iter().flat_map(|peer| [(peer, "no"), (peer, "yes")]) {
        println!("{peer}, appendonly {appendonly}");
        let has_field_expiry = supports_field_expiry(peer);
        let mut writer = Server::start_peer(peer, &["--appendonly", appendonly]);
        let expected = write_files(&mut writer, appendonly == "yes", has_field_expiry);

        let kuai = start_on(&get_kuai_program(), &writer, "yes");
        assert_same(&expected, &kuai, has_field_expiry);
        wait_for_rewrite(&mut kuai.connect());
        drop(kuai);
        let redis = start_on(&get_peer_directory(REDIS).join("redis-server"), &writer, "yes");
        assert_same(&expected, &redis, has_field_expiry);
    }
}

#[test]
fn kuai_files_pass_the_checkers_and_load_in_redis() {
    for (appendonly, checker, file) in [
        ("no", "redis-check-rdb", "dump.rdb"),
        ("yes", "redis-check-aof", "appendonlydir/appendonly.aof.manifest"),
    ] {
        let mut writer =
            Server::start_kuai(&["--appendonly", appendonly, "--aof-timestamp-enabled", "yes"]);
        let expected = write_files(&mut writer, appendonly == "yes", true);
        let checked = Command::new(get_peer_directory(REDIS).join(checker))
            .arg(writer.directory().join(file))
            .output();
        assert!(checked.as_ref().unwrap().status.success(), "{checked:?}");
        let redis = start_on(&get_peer_directory(REDIS).join("redis-server"), &writer, appendonly);
        assert_same(&expected, &redis, true);
    }
}

#[test]
fn migrate_moves_every_type_to_kuai_and_on_to_redis() {
    for peer in WRITERS {
        let has_field_expiry = supports_field_expiry(peer);
        let servers = [
            Server::start_peer(peer, &[]),
            Server::start_kuai(&[]),
            Server::start_peer(REDIS, &[]),
        ];
        fill(&mut servers[0].connect(), "key", has_field_expiry);
        let expected = read_contents(&servers[0], has_field_expiry);
        for step_index in servers.windows(2) {
            let mut client = step_index[0].connect();
            for database in [0, 5] {
                client.run(&format!("SELECT {database}"));
                let keys: Vec<_> = client.run("KEYS *").items.iter().map(Value::to_text).collect();
                let port = step_index[1].port;
                let keys = keys.join(" ");
                let reply =
                    client.run(&format!("MIGRATE 127.0.0.1 {port}  {database} 20000 KEYS {keys}"));
                assert_eq!(reply.to_text(), "OK", "{peer}");
            }
            assert_same(&expected, &step_index[1], has_field_expiry);
        }
    }
}

#[test]
fn unsupported_type_is_rejected_with_its_key() {
    let writer = Server::start_peer(REDIS, &[]);
    assert!(!writer.connect().run("ARSET shelf 0 book").is_error());
    writer.connect().run("SAVE");
    let flags = ["--dir", writer.directory().to_str().unwrap()];
    let mut kuai = Server::spawn(&get_kuai_program(), TempDir::new().unwrap(), &flags);
    assert_eq!(kuai.wait_for_exit().code(), Some(1));
    assert!(kuai.read_log().contains("\"shelf\""), "{}", kuai.read_log());
}

#[test]
fn directory_round_trips_through_redis() {
    let home = Server::start_kuai(&[]);
    let programs = [get_kuai_program(), get_peer_directory(REDIS).join("redis-server")];
    for (visit, appendonly) in ["yes", "yes", "yes", "no", "no", "no", "no"].iter().enumerate() {
        let mut server = start_on(&programs[visit % 2], &home, appendonly);
        let mut client = server.connect();
        assert_eq!(client.run("INCR visits").to_integer(), Some(visit as i64 + 1));
        client.send("SHUTDOWN SAVE");
        assert!(server.wait_for_exit().success());
    }
}

#[test]
fn stale_aof_from_redis_is_not_loaded_with_appendonly_no() {
    let mut redis = Server::start_peer(REDIS, &["--appendonly", "yes", "--save", "3600 1"]);
    let mut client = redis.connect();
    for command in ["SET first 1", "CONFIG SET appendonly no", "SET second 2"] {
        client.run(command);
    }
    redis.send_signal("TERM");
    assert!(redis.wait_for_exit().success());
    let spawn_on_copy = |flags: &[&str]| {
        let copy = copy_directory(redis.directory());
        let snapshot = std::fs::File::open(copy.path().join("dump.rdb")).unwrap();
        snapshot.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
        Server::spawn(&get_kuai_program(), copy, flags)
    };
    let kuai = spawn_on_copy(&["--appendonly", "no"]).wait_until_ready();
    assert_eq!(kuai.connect().run("DBSIZE").to_integer(), Some(2));
    assert_eq!(spawn_on_copy(&["--save", "3600 1"]).wait_for_exit().code(), Some(1));
}

#[test]
fn write_just_after_a_snapshot_by_redis_is_loaded_with_appendonly_yes() {
    for has_kuai_run_before in [false, true] {
        let home = Server::start_kuai(&[]);
        if has_kuai_run_before {
            let mut kuai = start_on(&get_kuai_program(), &home, "yes");
            kuai.connect().send("SHUTDOWN SAVE");
            assert!(kuai.wait_for_exit().success());
        }
        let mut redis = start_on(&get_peer_directory(REDIS).join("redis-server"), &home, "yes");
        let mut client = redis.connect();
        for command in ["CONFIG SET appendfsync always", "BGSAVE", "SET last 1"] {
            client.run(command);
        }
        wait_until("the snapshot ends", || client.get_info_field("rdb_bgsave_in_progress") == "0");
        redis.kill();
        let kuai = start_on(&get_kuai_program(), &home, "yes");
        assert_eq!(kuai.connect().run("GET last").to_text(), "1");
    }
}

#[test]
fn aof_without_the_preamble_loads_in_valkey_and_redis() {
    let mut writer = Server::start_kuai(&["--appendonly", "yes", "--aof-use-rdb-preamble", "no"]);
    let library = "#!lua name=shop\nredis.register_function('one', function() return 1 end)";
    let mut client = writer.connect();
    client.call(&["FUNCTION", "LOAD", library]).unwrap();
    for command in [
        "XADD gaps 1-1 a b",
        "XADD gaps 1-2 a b",
        "XADD gaps 1-3 a b",
        "XGROUP CREATE gaps readers 0",
        "XREADGROUP GROUP readers ann STREAMS gaps >",
        "XTRIM gaps MAXLEN 2",
        "XDEL gaps 1-3",
        "XGROUP CREATE empty readers $ MKSTREAM",
    ] {
        assert!(!client.run(command).is_error(), "{command}");
    }
    let expected = write_files(&mut writer, true, true);
    for (peer, program) in [(VALKEY, "valkey-server"), (REDIS, "redis-server")] {
        let directory = copy_directory(writer.directory());
        let program = get_peer_directory(peer).join(program);
        let reader =
            Server::spawn(&program, directory, &["--appendonly", "yes"]).wait_until_ready();
        assert_same(&expected, &reader, true);
        assert_eq!(reader.connect().run("FCALL one 0").to_integer(), Some(1));
    }
}

#[test]
fn aof_that_valkey_wrote_as_commands_loads() {
    let mut writer =
        Server::start_peer(VALKEY, &["--appendonly", "yes", "--aof-use-rdb-preamble", "no"]);
    let expected = write_files(&mut writer, true, true);
    assert_same(&expected, &start_on(&get_kuai_program(), &writer, "yes"), true);
}

#[test]
fn aof_with_the_commands_that_only_valkey_accepts_loads() {
    let mut writer = Server::start_peer(VALKEY, &["--appendonly", "yes"]);
    let mut client = writer.connect();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut draw_point = |scale: f64| {
        format!("{} {}", (rng.f64() - 0.4) * 280.0 * scale, (rng.f64() - 0.4) * 130.0 * scale)
    };
    let scales = [1.0, 0.3, 0.01, 0.0001];
    let mut commands: Vec<String> = [
        "HSETEX hash PXAT 4000000000000 FIELDS 2 a 1 b 2",
        "HSETEX hash XX FXX KEEPTTL FIELDS 1 a 3",
        "HINCRBYFLOAT hash b 0.5",
        "MSETEX 2 first 1 second 2 NX EX 100000",
        "SET first 3 IFEQ 1 GET",
        "DELIFEQ second 2",
    ]
    .map(String::from)
    .into();
    for index in 0..400 {
        commands.push(format!("GEOADD points {} {index}", draw_point(scales[index % 4])));
    }
    for index in 0..120 {
        let vertex_count = 3 + index % 5;
        let vertices: Vec<_> = (0..vertex_count).map(|_| draw_point(scales[index % 4])).collect();
        let (vertices, options) =
            (vertices.join(" "), ["", " COUNT 5", " DESC COUNT 3"][index % 3]);
        commands.push(format!(
            "GEOSEARCHSTORE inside:{index} points BYPOLYGON {vertex_count} {vertices}{options}"
        ));
    }
    for command in commands {
        assert!(!client.run(&command).is_error(), "{command}");
    }
    let expected = read_contents(&writer, true);
    client.send("SHUTDOWN NOSAVE");
    assert!(writer.wait_for_exit().success());
    assert_same(&expected, &start_on(&get_kuai_program(), &writer, "yes"), true);
}
