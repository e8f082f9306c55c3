//! An AOF base made of commands, and irregularities in files from other servers.

use kuai::resp::encode_request;

use super::{AOF_OPTIONS, INCR_FILE, SNAPSHOT};
use crate::disk::Disk;
use crate::session::Session;

const WITHOUT_PREAMBLE: &[&str] = &["--appendonly", "yes", "--aof-use-rdb-preamble", "no"];

fn read_base(session: &Session) -> Vec<u8> {
    let mut files = session.disk.read_all_files().into_iter();
    files.find(|(name, _)| name.ends_with(".base.aof")).expect("a base of commands").1
}

#[test]
fn base_of_commands_is_a_point_in_time_copy_of_every_type() {
    let mut session = Session::new(WITHOUT_PREAMBLE);
    session.run(r##"FUNCTION LOAD "#!lua name=shop\nredis.register_function('one', function() return 1 end)""##);
    session.add_every_type("small", 3, 0);
    session.run("SET empty \"\"");
    session.run("SELECT 4");
    session.add_every_type("large", 1500, 100);
    session.run("BGREWRITEAOF");
    session.run("SELECT 0");
    let mut turn_count = 0;
    while session.keys.is_snapshotting() {
        session.with_context(|cx| cx.run_cron(0));
        session.run("RPUSH listsmall more");
        turn_count += 1;
    }
    assert!(turn_count > 10, "the rewrite is incremental");
    session.wait_for_disk(0);
    let base = read_base(&session);
    let (_, after_checksum) = base.split_at(base.iter().position(|&byte| byte == b'\n').unwrap());
    assert!(after_checksum.starts_with(b"\n*3\r\n$8\r\nFUNCTION"));
    let mut restarted = session.restart(WITHOUT_PREAMBLE);
    assert!(restarted.get_data_digest() == session.get_data_digest());
    assert_eq!(restarted.run("FCALL one 0"), "1");
}

#[test]
fn base_of_commands_keeps_the_state_of_streams() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut session = Session::new(WITHOUT_PREAMBLE);
        session.run("XADD s MAXLEN 0 1-0 a b");
        for sequence in 1..=rng.usize(..40) {
            let group = rng.u8(..2);
            let id = rng.usize(1..=sequence);
            session.run(&match rng.u8(..11) {
                0..4 => format!("XADD s 1-{sequence} field {sequence}"),
                4 => format!("XGROUP CREATE s g{group} 0"),
                5 | 6 => format!("XREADGROUP GROUP g{group} c{} COUNT 3 STREAMS s >", rng.u8(..3)),
                7 => format!("XDEL s 1-{id}"),
                8 => format!("XTRIM s MINID 1-{id}"),
                9 => format!("XNACK s g{group} FAIL IDS 1 1-{id}"),
                _ => format!("XCFGSET s IDMP-MAXSIZE {id}"),
            });
        }
        session.run("BGREWRITEAOF");
        session.wait_for_disk(0);
        let mut restarted = session.restart(WITHOUT_PREAMBLE);
        for command in
            ["XINFO GROUPS s", "XPENDING s g0 - + 99", "XPENDING s g1 - + 99", "XINFO STREAM s"]
        {
            // The layout of the nodes may differ.
            let [expected, actual] = [&mut session, &mut restarted].map(|session| {
                let reply = session.run(command);
                reply.split_once("last-generated-id").map_or(reply.clone(), |(_, rest)| rest.into())
            });
            assert_eq!(actual, expected, "seed {seed}: {command}");
        }
        assert!(restarted.get_data_digest() == session.get_data_digest(), "seed {seed}");
    }
}

#[test]
fn start_without_the_preamble_rewrites_a_base_that_is_a_snapshot() {
    let mut session = Session::start_with_aof();
    session.run("SET a 1");
    let mut session = session.restart(WITHOUT_PREAMBLE);
    session.wait_for_disk(0);
    assert!(read_base(&session).ends_with(b"SET\r\n$1\r\na\r\n$1\r\n1\r\n"));
}

#[test]
fn aof_with_field_expiry_times_past_the_limit_loads() {
    let mut commands = Vec::new();
    for line in [
        "HSETEX h PXAT 9000000000000000 FIELDS 2 a 1 b 2",
        "HPEXPIREAT h 90000000000000 FIELDS 1 b",
    ] {
        encode_request(&mut commands, &line.split(' ').collect::<Vec<_>>());
    }
    let disk = Session::start_with_aof().get_disk_after_kill();
    disk.write_file(INCR_FILE, &commands);
    Session::start(disk, AOF_OPTIONS).unwrap().run_transcript(
        "
        > HPEXPIRETIME h FIELDS 2 a b
        [70368744177663, 70368744177663]
        > HPEXPIREAT h 90000000000000 FIELDS 1 b
        (error) ERR invalid expire time in 'hpexpireat' command
        ",
    );
}

/// Starts from a snapshot of version 9 with one key, `k`, and no checksum.
fn load_old_value(kind: u8, value: &[u8]) -> Session {
    let disk = Disk::default();
    disk.write_file(
        SNAPSHOT,
        &[&b"REDIS0009"[..], &[kind], b"\x01k", value, b"\xff", &[0; 8]].concat(),
    );
    Session::start(disk, &[]).unwrap()
}

#[test]
fn score_of_negative_zero_in_an_old_ziplist_keeps_its_sign() {
    // The second score is not in the shortest form, so the ziplist has to be rebuilt.
    let ziplist = b"\x1a\x1a\0\0\0\x14\0\0\0\x04\0\0\x01a\x03\x02-0\x04\x01b\x03\x031.0\xff";
    load_old_value(12, ziplist).run_transcript(
        r#"
        > DEBUG RELOAD
        OK
        > ZRANGE k 0 -1 WITHSCORES
        ["a", "-0", "b", "1"]
        "#,
    );
}

#[test]
fn old_stream_with_a_wrong_length_loads_with_the_right_one() {
    // No nodes, a length of 5, the last id 7-0, and no groups.
    load_old_value(15, b"\0\x05\x07\0\0").run_transcript("> XLEN k\n0\n> XADD k 7-* a b\n\"7-1\"");
}

#[test]
fn snapshot_of_the_maximum_number_of_databases_follows_swapdb() {
    let options = ["--databases", "65536"];
    let mut session = Session::new(&options);
    for line in ["SELECT 65535", "SET last 1", "BGSAVE"] {
        session.run(line);
    }
    session.with_context(|cx| cx.run_cron(0));
    session.run("SWAPDB 0 65535");
    session.wait_for_disk(0);
    session.restart(&options).run_transcript("> SELECT 65535\nOK\n> GET last\n\"1\"");
}
