//! Under default settings, no client degrades service for the others.

use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::common::{Client, Server, encode_request, get_kuai_program, wait_until};

/// Uses the fastest of three attempts, to tolerate one scheduling pause on a busy machine.
fn assert_responsive(other_client: &mut Client) {
    let time = |_| {
        let started = Instant::now();
        assert_eq!(other_client.run("PING").to_text(), "PONG");
        started.elapsed()
    };
    assert!((0..3).map(time).min().unwrap() < Duration::from_millis(200));
}

fn get_used_memory(client: &mut Client) -> usize {
    client.get_info_number("used_memory")
}

#[test]
fn declaring_huge_lengths_allocates_nothing() {
    let server = Server::start_kuai(&["--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru"]);
    let mut other_client = server.connect();
    other_client.run("SET kept 1");
    let mut idle_clients: Vec<Client> = (0..200).map(|_| server.connect()).collect();
    for idle_client in &mut idle_clients {
        idle_client.write(b"PING\r\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$536870912\r\nx").unwrap();
        idle_client.read().unwrap();
    }
    assert_responsive(&mut other_client);
    assert!(get_used_memory(&mut other_client) < 4 << 20);
    assert_eq!(other_client.run("APPEND kept 1").to_text(), "2");
}

#[test]
fn replies_that_are_never_read_are_bounded() {
    let server = Server::start_kuai(&[]);
    let mut other_client = server.connect();
    let mut non_reader = server.connect();
    other_client.run(&format!("RPUSH list {}", format!("{} ", "x".repeat(1000)).repeat(1000)));
    non_reader.write(&b"LRANGE list 0 -1\r\n".repeat(2000)).unwrap();
    non_reader.read().unwrap();
    assert_responsive(&mut other_client);
    let mut count_new_commands = || {
        let previous = other_client.get_info_number("total_commands_processed");
        other_client.get_info_number("total_commands_processed") - previous
    };
    wait_until("only INFO runs", || count_new_commands() == 1);
    assert!(get_used_memory(&mut other_client) < 80 << 20);
}

#[test]
fn client_may_write_its_whole_pipeline_before_it_reads() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    let message = "x".repeat(100_000);
    client.write(&encode_request(&["ECHO", &message]).repeat(1000)).unwrap();
    assert_responsive(&mut server.connect());
    assert!((0..1000).all(|_| client.read().unwrap().to_text() == message));
}

#[test]
fn subscriber_that_does_not_read_is_disconnected() {
    let server = Server::start_kuai(&[]);
    let mut publisher = server.connect();
    let mut non_reader = server.connect();
    non_reader.run("SUBSCRIBE news");
    let message = "x".repeat(1 << 20);
    assert!(
        (0..100).any(|_| publisher.call(&["PUBLISH", "news", &message]).unwrap().to_text() == "0")
    );
    assert_responsive(&mut publisher);
}

#[test]
fn huge_counts_and_patterns_are_handled_promptly() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    for (fill, pick) in [
        ("SADD s a", "SRANDMEMBER s"),
        ("HSET h a 1", "HRANDFIELD h"),
        ("ZADD z 1 a", "ZRANDMEMBER z"),
    ] {
        client.run(fill);
        assert!(client.run(&format!("{pick} -2305843009213693952")).head.starts_with(b"-ERR"));
    }
    client.run(&format!("SET {} 1", "a".repeat(60_000)));
    assert!(client.run(&format!("KEYS *{}b*", "a".repeat(30_000))).head.starts_with(b"*0"));
    assert_responsive(&mut server.connect());
}

#[test]
fn naming_one_large_value_many_times_is_rejected() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    client.call(&["HSET", "h", "f", &"x".repeat(1 << 20)]).unwrap();
    assert!(
        client
            .run(&format!("HMGET h {}", "f ".repeat(100_000)))
            .head
            .starts_with(b"-ERR the reply would be")
    );
    assert_responsive(&mut client);
}

#[test]
fn length_with_no_line_end_is_rejected() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    client.write(format!("*1\r\n${}", "1".repeat(65_536)).as_bytes()).unwrap();
    assert_eq!(
        client.read_to_end().unwrap(),
        b"-ERR Protocol error: too big bulk count string\r\n"
    );
    assert_responsive(&mut server.connect());
}

#[test]
fn http_request_is_disconnected_before_its_body() {
    let server = Server::start_kuai(&[]);
    let mut browser = server.connect();
    browser.write(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET planted 1\r\n").unwrap();
    assert_eq!(browser.read_to_end().unwrap(), b"");
    assert_eq!(server.connect().run("DBSIZE").to_text(), "0");
}

#[test]
fn descriptor_exhaustion_is_logged_once_and_recovers() {
    // Descriptors that the server inherits use up those that it keeps in reserve.
    let inherited: String = (3..40).map(|number| format!(" {number}</dev/null")).collect();
    let script = format!("ulimit -n 64; exec '{}' \"$@\"{inherited}", get_kuai_program().display());
    let server =
        Server::spawn(Path::new("bash"), TempDir::new().unwrap(), &["-c", &script, "bash"])
            .wait_until_ready();
    let mut other_client = server.connect();
    assert_responsive(&mut other_client);
    let connections: Vec<Client> = (0..28).map(|_| server.connect()).collect();
    wait_until("it is out of descriptors", || server.read_log().contains("Error accepting"));
    assert_responsive(&mut other_client);
    drop(connections);
    assert_responsive(&mut server.connect());
    assert_eq!(server.read_log().matches("Error accepting").count(), 1);
}

#[test]
fn idle_clients_time_out_unless_blocked() {
    let server = Server::start_kuai(&["--timeout", "1"]);
    let mut blocked_client = server.connect();
    let mut idle_client = server.connect();
    blocked_client.send("BLPOP jobs 0");
    assert_eq!(idle_client.read_to_end().unwrap(), b"");
    server.connect().run("RPUSH jobs a");
    assert!(blocked_client.read().unwrap().head.starts_with(b"*2"));
}

#[test]
fn maxmemory_clients_evicts_the_largest_client() {
    let server = Server::start_kuai(&["--maxmemory-clients", "1mb"]);
    let mut other_client = server.connect();
    let mut largest_client = server.connect();
    _ = largest_client
        .write(format!("*2\r\n$4\r\nECHO\r\n$9000000\r\n{}", "x".repeat(2 << 20)).as_bytes());
    wait_until("it is evicted", || other_client.get_info_field("evicted_clients") == "1");
    assert_responsive(&mut other_client);
}

#[test]
fn resident_memory_stays_within_the_limit_when_values_are_of_every_size() {
    const LIMIT: usize = 64 << 20;
    let flags = ["--maxmemory", &LIMIT.to_string(), "--maxmemory-policy", "allkeys-lru"];
    let server = Server::start_kuai(&flags);
    let mut client = server.connect();
    let mut rng = fastrand::Rng::with_seed(1);
    let resident =
        |client: &mut Client| client.get_info_field("used_memory_rss").parse::<usize>().unwrap();
    let idle = resident(&mut client);
    let filler = "x".repeat(256 << 10);
    for key in 0..12_000 {
        let scale = filler.len() >> rng.u32(..6);
        client.call(&["SET", &key.to_string(), &filler[..rng.usize(..scale)]]).unwrap();
        if key % 500 == 0 {
            let growth = resident(&mut client) - idle;
            assert!(growth < LIMIT + LIMIT / 4, "{growth} bytes after {key} keys");
        }
    }
}

#[test]
fn resident_memory_stays_within_the_limit_when_large_values_replace_small_ones() {
    const LIMIT: usize = 24 << 20;
    let flags = ["--maxmemory", &LIMIT.to_string(), "--maxmemory-policy", "allkeys-lru"];
    let server = Server::start_kuai(&flags);
    let mut client = server.connect();
    let idle_rss = client.get_info_number("used_memory_rss");
    let mut keys = (0..).map(|index: u32| format!("{index:020} small"));
    while client.get_info_field("evicted_keys") == "0" {
        client.run(&format!("MSET {}", keys.by_ref().take(5000).collect::<Vec<_>>().join(" ")));
    }
    let value = "x".repeat(1 << 20);
    for index in 0..60 {
        assert_eq!(
            client.call(&["SET", &format!("large:{index}"), &value]).unwrap().to_text(),
            "OK"
        );
        let growth = client.get_info_number("used_memory_rss") - idle_rss;
        assert!(growth < LIMIT + LIMIT * 3 / 4, "{growth} bytes after {index} large values");
    }
}

#[test]
fn large_write_leaves_no_second_copy() {
    const LEN: usize = 32 << 20;
    let server = Server::start_kuai(&["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"]);
    let mut client = server.connect();
    client.call(&["SET", "large", &"x".repeat(LEN)]).unwrap();
    wait_until("only the value is allocated", || get_used_memory(&mut client) < LEN + LEN / 4);
}

#[test]
fn reply_to_dump_of_a_large_string_is_one_more_copy() {
    const LEN: usize = 24 << 20;
    let server = Server::start_kuai(&["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"]);
    let mut client = server.connect();
    let mut value = vec![0; LEN];
    fastrand::Rng::with_seed(1).fill(&mut value);
    client.call(&[&b"SET"[..], b"large", &value]).unwrap();
    wait_until("only the value is allocated", || get_used_memory(&mut client) < LEN + LEN / 4);
    // INFO runs while the reply of DUMP is still in the buffer.
    client.write(b"MULTI\r\nDUMP large\r\nECHO after\r\nINFO memory\r\nEXEC\r\n").unwrap();
    let replies = [(); 5].map(|()| client.read().unwrap());
    assert!(replies[4].items[0].body.len() > LEN);
    let info = replies[4].items[2].to_text();
    let used = info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap();
    assert!(used.parse::<usize>().unwrap() < 2 * LEN + LEN / 4, "{used}");
}
