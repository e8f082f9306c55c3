//! A snapshot is a point-in-time copy, regardless of concurrent writes.

use crate::session::{START_MS, Session};

/// With these options, cron advances the snapshot only for a postponed client, and the test runs
/// the other steps itself.
const DELAYED_SAVE_OPTIONS: &[&str] = &["--rdb-key-save-delay", "1000000000"];

fn start_with_large_values() -> Session {
    let mut session = Session::new(DELAYED_SAVE_OPTIONS);
    session.add_every_type(":large", 700, 250);
    session
}

fn generate_write(rng: &mut fastrand::Rng) -> String {
    let mut key = || match rng.u32(..4) {
        0 => format!("key:{}", rng.u32(..400)),
        _ => {
            let kind = rng
                .choice(["list", "integers", "set", "zset", "hash", "timed", "text", "stream"])
                .unwrap();
            format!("{kind}:{}", rng.choice(["large", "0", "1", "2"]).unwrap())
        }
    };
    let (key, other, db, number) = (key(), key(), rng.u32(..3), rng.u32(..700));
    match rng.u32(..60) {
        0 => format!("FLUSH{}", rng.choice(["ALL", "DB", "DB"]).unwrap()),
        1..3 => format!("SWAPDB {db} {}", rng.u32(..3)),
        3 => format!("DEBUG POPULATE {number} grown:{number}"),
        4 => "EVAL \"for _, key in ipairs(redis.call('KEYS', '[gk]*[0-8]')) do redis.call('DEL', key) end\" 0".into(),
        5..10 => format!("SELECT {db}"),
        10..13 => format!("RENAME {key} {other}"),
        13..16 => format!("MOVE {key} {db}"),
        16..18 => format!("COPY {key} {other} REPLACE"),
        18..20 => format!("DEL {key}"),
        20..23 => format!("PEXPIRE {key} {}", number % 20),
        23..25 => format!("SET {key} {number}"),
        25..30 => format!("APPEND {key} more"),
        30..36 => format!("LPOP {key}"),
        36..42 => format!("SPOP {key} 3"),
        42..45 => format!("XADD {key} MAXLEN 3 * field new"),
        45..48 => format!("ZADD {key} {number} new"),
        48..54 => format!("HSET {key} field:{number} new"),
        54..57 => format!("HPEXPIRE {key} 1 FIELDS 1 field:{number}"),
        _ => format!("SUNIONSTORE {key} {other}"),
    }
}

#[test]
fn snapshot_under_random_writes_equals_the_data_at_its_start() {
    for seed in 0..std::env::var("KUAI_SEEDS").map_or(4, |seeds| seeds.parse().unwrap()) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut session = start_with_large_values();
        for db in [2, 1, 0] {
            session.run(&format!("SELECT {db}"));
            session.run("DEBUG POPULATE 300");
            (0..3).for_each(|number| {
                session.add_every_type(&format!(":{number}"), 3 + number * 70, 1)
            });
        }
        let frozen = session.get_data_digest();
        assert_eq!(session.run("BGSAVE"), "Background saving started");
        let steps_per_write = [0.1, 0.5, 2.0][seed as usize % 3];
        for _ in 0..500 {
            let line = generate_write(&mut rng);
            // A script that does not declare its keys cannot be postponed, so it hits the write
            // barrier.
            let undeclared = rng.u32(..4) == 0 && !line.starts_with(['E', 'D', 'S']);
            let script = "EVAL \"return redis.pcall(unpack(ARGV))\" 0";
            session.run(&if undeclared { format!("{script} {line}") } else { line });
            while rng.f64() < steps_per_write / (1.0 + steps_per_write) {
                session.keys.snapshot_step();
            }
            if rng.u32(..8) == 0 {
                session.advance_time(rng.i64(0..8));
            }
        }
        session.state.config.rdb_key_save_delay = 0;
        session.wait_for_disk(0);

        let disk = session.get_disk_after_kill();
        disk.set_clock(START_MS as u64);
        assert!(Session::start(disk, &[]).unwrap().get_data_digest() == frozen, "seed {seed}");
    }
}

#[test]
fn write_to_a_large_value_is_postponed_while_other_clients_run() {
    let mut session = start_with_large_values();
    session.run_transcript(
        "
        > BGSAVE
        Background saving started
        > SADD set:large new
        2> MULTI
        OK
        2> HDEL hash:large field:1
        QUEUED
        2> EXEC
        3> SCARD set:large
        700
        3> SADD small a
        1
        +0ms
        1< 1
        2< [1]
        ",
    );
    assert_eq!(session.get_info_field("rdb_bgsave_in_progress"), "1");
}

#[test]
fn cancelled_snapshot_does_not_affect_the_next() {
    let mut session = start_with_large_values();
    session.run("DEBUG POPULATE 2000");
    session.run("CONFIG SET appendonly yes");
    session.advance_time(0);
    for _ in 0..100 {
        _ = session.keys.snapshot_step();
    }
    session.run("CONFIG SET appendonly no rdb-key-save-delay 0");
    session.run("SET key:1 changed");
    assert_eq!(session.run("BGSAVE"), "Background saving scheduled");
    session.wait_for_disk(0);
    session.wait_for_disk(0);
    assert!(session.restart(&[]).get_data_digest() == session.get_data_digest());
}
