//! Redis's own command-line tools work against kuai.

use std::fs;
use std::io::{BufRead, BufReader, Seek, Write};
use std::process::{Command, Stdio};

use crate::common::{REDIS, Server, encode_request, get_peer_directory};

fn build_tool_command(program: &str, server: &Server, arguments: &str) -> Command {
    let mut command = Command::new(get_peer_directory(REDIS).join(program));
    command
        .args(["-h", "127.0.0.1", "-p", &server.port.to_string()])
        .args(arguments.split_whitespace());
    command.current_dir(server.directory()).env_remove("REDISCLI_AUTH");
    command
}

/// Runs a tool that must succeed without warnings, and returns its output.
fn get_output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let has_warning = ["ERR", "Error", "WARNING", "Warning"].iter().any(|word| text.contains(word));
    assert!(output.status.success() && !has_warning, "{command:?}:\n{text}");
    text
}

fn run_cli(server: &Server, arguments: &str) -> String {
    get_output(&mut build_tool_command("redis-cli", server, arguments))
}

#[track_caller]
fn assert_contains_all(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

/// A server with 100 small strings and one large key of each type.
fn start_populated_server() -> Server {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    for n in 0..100 {
        client.run(&format!("SET small:{n} {n}"));
        for grow in ["APPEND text", "RPUSH list", "SADD set", "ZADD zset 1"] {
            client.run(&format!("{grow} item-{n:03}"));
        }
        client.run(&format!("HSET hash {n} value"));
    }
    server
}

#[test]
fn benchmark_runs_every_default_test() {
    for variant in ["-P 1", "-P 16", "-r 1000000"] {
        let server = Server::start_kuai(&[]);
        let report = get_output(&mut build_tool_command(
            "redis-benchmark",
            &server,
            &format!("-n 1600 --csv {variant}"),
        ));
        assert_contains_all(
            &report,
            &["PING_INLINE", "SPOP", "ZPOPMIN", "LRANGE_600", "MSET", "XADD"],
        );
        assert_eq!(server.connect().get_info_field("total_error_replies"), "0");
    }
}

#[test]
fn cli_scans() {
    let listing = run_cli(&start_populated_server(), "--scan --pattern small:1*");
    let mut keys: Vec<_> = listing.lines().collect();
    keys.sort_unstable();
    let expected: Vec<_> = [1].into_iter().chain(10..20).map(|n| format!("small:{n}")).collect();
    assert_eq!(keys, expected);
}

#[test]
fn cli_finds_the_largest_keys() {
    let server = start_populated_server();
    let by_length = ["\"text\" has 800 bytes", "\"list\" has 100 items", "\"hash\" has 100 fields"];
    assert_contains_all(&run_cli(&server, "--bigkeys"), &by_length);
    assert_contains_all(
        &run_cli(&server, "--memkeys"),
        &["Sampled 105 keys", "found \"text\" has"],
    );
    assert_contains_all(&run_cli(&server, "--keystats"), &["Keys sampled: 105", "\"zset\""]);
}

#[test]
fn cli_shows_rolling_statistics() {
    let server = start_populated_server();
    // It runs until it is stopped, and a short interval soon fills its output buffer.
    let mut stat = build_tool_command("redis-cli", &server, "--stat -i 0.01")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let row = BufReader::new(stat.stdout.take().unwrap()).lines().nth(2);
    stat.kill().unwrap();
    stat.wait().unwrap();
    assert!(row.as_ref().is_some_and(|row| row.as_ref().unwrap().starts_with("105 ")), "{row:?}");
}

#[test]
fn cli_pipes_a_file() {
    let server = Server::start_kuai(&[]);
    let mut file = tempfile::tempfile().unwrap();
    for n in 0..5000 {
        file.write_all(&encode_request(&["SET", &format!("key:{n}"), "value"])).unwrap();
    }
    file.rewind().unwrap();
    let report = get_output(build_tool_command("redis-cli", &server, "--pipe").stdin(file));
    assert_contains_all(&report, &["errors: 0, replies: 5000"]);
    assert_eq!(run_cli(&server, "DBSIZE"), "5000\n");
}

#[test]
fn cli_evaluates_a_script() {
    let server = Server::start_kuai(&[]);
    fs::write(server.directory().join("add.lua"), "return redis.call('INCRBY', KEYS[1], ARGV[1])")
        .unwrap();
    assert_eq!(run_cli(&server, "--eval add.lua total , 42"), "42\n");
}

#[test]
fn cli_speaks_resp3() {
    let server = Server::start_kuai(&[]);
    run_cli(&server, "HSET cart apples 3");
    assert_eq!(run_cli(&server, "-3 --no-raw HGETALL cart"), "1# \"apples\" => \"3\"\n");
}

#[test]
fn cli_gives_help() {
    let server = Server::start_kuai(&[]);
    assert_contains_all(
        &run_cli(&server, "help LPOP"),
        &["LPOP", "key [count]", "summary:", "list"],
    );
    assert_contains_all(&run_cli(&server, "help @hash"), &["HSET", "HGETALL"]);
}
