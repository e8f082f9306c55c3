//! `kill -9` at random moments. `KUAI_KILLS` sets how many; `make kills` runs 200.

use std::time::Duration;
use std::{env, thread};

use crate::common::{Client, Server, encode_request};

const WRITER_COUNT: usize = 3;

/// Runs transactions that keep two counters and a list in step, until the server dies. Returns the
/// last count that was acknowledged.
fn write_until_killed(mut client: Client, writer: usize, mut acknowledged: i64) -> i64 {
    let [left, right, list] = ["left", "right", "list"].map(|name| format!("{name}:{writer}"));
    let transaction = [
        encode_request(&["MULTI"]),
        encode_request(&["INCR", &left]),
        encode_request(&["SET", "padding", &"x".repeat(writer * 5000)]),
        encode_request(&["RPUSH", &list, "item"]),
        encode_request(&["INCR", &right]),
        encode_request(&["EXEC"]),
    ];
    while client.write(&transaction.concat().repeat(1 + writer)).is_ok() {
        for _ in 0..transaction.len() * (1 + writer) {
            let Ok(reply) = client.read() else { return acknowledged };
            assert!(!reply.is_error(), "{reply:?}");
            if let Some(count) = reply.items.first() {
                acknowledged = count.to_integer().unwrap();
            }
        }
    }
    acknowledged
}

fn check_recovery_after_kills(policy: &str, seed: u64) {
    let kills: usize = env::var("KUAI_KILLS").map_or(10, |kills| kills.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut server = Server::start_kuai(&[
        "--save",
        "3600 1",
        "--appendfsync",
        policy,
        "--auto-aof-rewrite-min-size",
        "200kb",
    ]);
    let mut client = server.connect();
    for key in 0..2000 {
        _ = client.run(&format!("SET ballast:{key} {key}"));
    }
    let mut counts = [0; WRITER_COUNT];

    for kill in 0..kills / 2 {
        let writers: [_; WRITER_COUNT] = std::array::from_fn(|writer| {
            let client = server.connect();
            let count = counts[writer];
            thread::spawn(move || write_until_killed(client, writer, count))
        });
        thread::sleep(Duration::from_millis(rng.u64(..60)));
        server.connect().run(["BGSAVE SCHEDULE", "BGREWRITEAOF", "PING"][kill % 3]);
        thread::sleep(Duration::from_micros(1 << rng.u32(6..17)));
        server.kill();
        let acknowledged = writers.map(|writer| writer.join().unwrap());

        server.restart();
        let mut client = server.connect();
        for writer in 0..WRITER_COUNT {
            let mut number = |line: String| client.run(&line).to_text().parse::<i64>().unwrap();
            counts[writer] = number(format!("LLEN list:{writer}"));
            assert!(counts[writer] >= acknowledged[writer], "kill {kill} lost a write");
            for name in ["left", "right"] {
                let count = number(format!("INCRBY {name}:{writer} 0"));
                assert_eq!(count, counts[writer], "kill {kill} split a transaction");
            }
        }
        assert_eq!(client.run("KEYS ballast:*").items.len(), 2000);
    }
    assert!(counts.iter().all(|&count| count > 0), "every writer got something done");
}

#[test]
fn kills_lose_nothing_acknowledged_with_everysec() {
    check_recovery_after_kills("everysec", 1);
}

#[test]
fn kills_lose_nothing_acknowledged_with_always() {
    check_recovery_after_kills("always", 2);
}
