//! While the disk is frozen, output waits if and only if it could reveal an unwritten change.

use kuai::client::ClientFlags;

use super::AOF_OPTIONS;
use crate::disk::Disk;
use crate::session::Session;

/// Client 1 runs `setup` with the disk thawed.
fn start(options: &[&str], setup: &[&str]) -> Session {
    let mut session = Session::start_frozen(Disk::default(), options);
    for line in setup {
        let reply = session.run_thawed(line);
        assert!(!reply.is_empty() && !reply.starts_with("(error)"), "{line}: {reply}");
    }
    session
}

/// Runs `write` on a frozen disk, and then each read on a connection of its own. A `held` read is
/// answered only after the thaw, and an `answered` one at once.
#[track_caller]
fn check_reads(setup: &[&str], write: &str, held: &[&str], answered: &[&str]) {
    let mut session = start(&[], setup);
    assert_eq!(session.run(write), "", "{write}");
    for (index, read) in held.iter().chain(answered).enumerate() {
        let lines: Vec<_> = read.split("; ").collect();
        let mut reply = Vec::new();
        for line in lines {
            reply = session.exchange(2 + index, format!("{line}\r\n").as_bytes());
        }
        assert_eq!(reply.is_empty(), index < held.len(), "{read} after {write}");
    }
    session.thaw_disk();
    for number in 1..2 + held.len() {
        let reply = session.receive(number);
        assert!(!reply.is_empty() && !reply.contains("(error)"), "client {number}: {reply}");
    }
}

#[test]
fn read_waits_only_for_its_own_keys() {
    check_reads(
        &["MSET changed old other old"],
        "SET changed new",
        &[
            "GET changed",
            "MGET other changed",
            "TTL changed",
            "SETNX changed x",
            "MEMORY USAGE changed",
        ],
        &[
            "GET other",
            "MGET other missing",
            "SELECT 1; GET changed",
            "SETNX other x",
            "DEL missing",
        ],
    );
}

#[test]
fn keyless_read_waits_for_any_write() {
    check_reads(
        &[],
        "SET key 1",
        &["DBSIZE", "KEYS *", "SCAN 0", "RANDOMKEY", "DEBUG DIGEST"],
        &["PING", "INFO", "TIME", "LOLWUT", "SUBSCRIBE news", "PUBLISH news x", "WATCH key"],
    );
}

#[test]
fn deleted_key_is_not_seen_missing_before_its_deletion_is_written() {
    check_reads(&["SET key 1"], "DEL key", &["EXISTS key", "DEL key", "FLUSHDB"], &[]);
}

#[test]
fn write_to_a_whole_database_holds_only_its_readers() {
    let setup = ["SET key 1"];
    check_reads(&setup, "FLUSHDB", &["GET key"], &["SELECT 1; GET key"]);
    check_reads(&setup, "FLUSHALL", &["GET key"], &["PING"]);
    check_reads(&setup, "SWAPDB 0 1", &["GET key", "SELECT 1; GET key"], &["SELECT 2; GET key"]);
}

#[test]
fn write_to_two_keys_holds_the_readers_of_both() {
    let setup = ["SET key 1", "SELECT 2", "SET key 2", "SELECT 0"];
    // The last of these fails because of the unwritten key in its destination.
    let held = ["GET key", "SELECT 1; GET key", "SELECT 2; MOVE key 1"];
    check_reads(&setup, "MOVE key 1", &held, &["SELECT 2; GET key"]);
    check_reads(&setup, "RENAME key new", &["GET key", "GET new"], &["GET other"]);
    check_reads(&setup, "COPY key new", &["GET new"], &["GET other"]);
}

#[test]
fn keys_that_a_command_does_not_declare_are_tracked() {
    let setup = ["RPUSH ids 1 2", "MSET weight:1 1 weight:2 2"];
    let held = [
        "SORT_RO ids BY weight:*",
        "SORT ids GET weight:*",
        "EVAL \"return redis.call('GET', 'weight:1')\" 0",
        "MULTI; GET weight:1; EXEC",
    ];
    let answered = [
        "SORT ids",
        "SORT_RO ids BY other:*",
        "EVAL \"return redis.call('GET', 'weight:2')\" 1 weight:1",
        "MULTI; GET weight:2; EXEC",
    ];
    check_reads(&setup, "EVAL \"return redis.call('SET', 'weight:1', 3)\" 0", &held, &answered);
}

#[test]
fn function_library_holds_only_scripting_commands() {
    let load = r#"FUNCTION LOAD "#.to_owned()
        + r#""\x23!lua name=lib\nredis.register_function('one', function() return 1 end)""#;
    check_reads(&[], &load, &["FUNCTION LIST", "FCALL one 0"], &["GET key"]);
}

#[test]
fn command_that_runs_in_slices_holds_its_readers_and_waits_for_its_keys() {
    let mut session = start(&["--incremental-threshold", "1"], &["SADD a 1 2 3 4", "SADD b 3 4 5"]);
    session.run_transcript(
        "
        2> SINTERSTORE both a b
        3> SMEMBERS both
        4> SINTERCARD 2 a b
        2
        ",
    );
    assert!(!session.run("INFO stats").contains("sliced_commands:0"));
    session.thaw_disk();
    session.run_transcript("2< 2\n3< [\"3\", \"4\"]");
}

#[test]
fn pfcount_neither_waits_nor_holds_readers() {
    let mut session = start(&[], &["PFADD visitors a b"]);
    session.run_transcript(
        "
        > PFCOUNT visitors
        2
        2> PFCOUNT visitors
        2
        2> DBSIZE
        1
        ",
    );
}

#[test]
fn read_of_an_expired_key_does_not_wait_for_its_deletion() {
    let mut session = start(&[], &["SET key 1 PX 10"]);
    session.clock.advance(20);
    assert_eq!(session.run("GET key"), "nil");
    assert_ne!(session.get_info_field("aof_buffer_length"), "0");
}

#[test]
fn evicted_key_is_not_seen_missing_before_its_deletion_is_written() {
    let mut session = start(&["--maxmemory-policy", "allkeys-random"], &["SET key 1"]);
    session.run_transcript("> CONFIG SET maxmemory 1\nOK\n> GET other\nnil\n2> GET key");
    session.thaw_disk();
    session.run_transcript("2< nil");
}

#[test]
fn aborted_transaction_waits_for_the_write_that_aborted_it() {
    let mut session = start(&[], &["WATCH key", "MULTI"]);
    session.run_transcript("2> SET key 1\n> EXEC");
    session.thaw_disk();
    session.run_transcript("< nil[]");
}

#[test]
fn unblocked_client_and_messages_wait_for_the_write() {
    let mut session = start(&["--notify-keyspace-events", "Kl"], &["SET cached 1"]);
    session.run_transcript(
        r#"
        2> BLPOP jobs 0
        3> SUBSCRIBE __keyspace@0__:jobs
        [...]
        4> HELLO 3
        {...}
        4> CLIENT TRACKING on
        OK
        4> GET cached
        "1"
        5> SUBSCRIBE news
        [...]
        6> PUBLISH news independent
        1
        > RPUSH jobs a
        > SET cached 2
        > PUBLISH news dependent
        2<
        3<
        4<
        5< ["message", "news", "independent"]
        "#,
    );
    session.thaw_disk();
    session.run_transcript(
        r#"
        < 1 OK 1
        2< ["jobs", "a"]
        3< [..."rpush"] [..."lpop"]
        4< >["invalidate", ["cached"]]
        5< ["message", "news", "dependent"]
        "#,
    );
}

#[test]
fn message_waits_for_the_later_writes_of_its_transaction_or_script() {
    for (request, has_write) in [
        ("MULTI; PUBLISH news text; SET key 1; EXEC", true),
        ("MULTI; SPUBLISH news text; SET key 1; EXEC", true),
        ("EVAL \"redis.call('PUBLISH', 'news', 'text') redis.call('SET', 'key', 1)\" 0", true),
        ("MULTI; PUBLISH news text; GET key; EXEC", false),
        ("EVAL \"redis.call('PUBLISH', 'news', 'text')\" 0", false),
    ] {
        let mut session = start(&[], &[]);
        session.exchange(2, b"SUBSCRIBE news\r\nSSUBSCRIBE news\r\n");
        session.run_transcript("3> SET other 1");
        for line in request.split("; ") {
            session.run(line);
        }
        assert_eq!(session.receive(2).contains("text"), !has_write, "{request}");
        session.thaw_disk();
        assert_eq!(session.receive(2).contains("text"), has_write, "{request}");
    }
}

#[test]
fn output_is_released_batch_by_batch() {
    let mut session = start(&[], &[]);
    let executor = session.executor.clone().unwrap();
    session.run_transcript("> INCR a\n> INCR b\n2> GET a\n3> GET b");
    assert!(executor.run_next_job());
    session.run_transcript("< 1\n2< \"1\"\n3<\n> INCR a");
    assert!(executor.run_next_job());
    session.run_transcript("< 1\n3< \"1\"");
}

#[test]
fn what_a_client_has_read_survives_a_power_loss_under_always() {
    let mut session = start(&["--appendfsync", "always"], &[]);
    let calls_before = session.disk.state().calls;
    for number in 2..12 {
        assert_eq!(session.send(number, &["INCR", "count"]), "");
    }
    assert_eq!(session.run_thawed("GET count"), "\"10\"");
    let call_count = session.disk.state().calls - calls_before;
    assert_eq!(call_count, 4, "the first writer, then one group commit for the other nine");
    for seed in 0..8 {
        let disk = session.disk.image().after_power_loss(&mut fastrand::Rng::with_seed(seed));
        assert_eq!(Session::start(disk, AOF_OPTIONS).unwrap().run("GET count"), "\"10\"");
    }
}

#[test]
fn held_client_is_closed_neither_by_timeout_nor_by_its_output_limit() {
    let options = ["--timeout", "1", "--client-output-buffer-limit", "normal 100000 0 0"];
    let mut session = start(&options, &["SETRANGE large 60000 x"]);
    session.run_transcript("> SET key 1\n> GET large\n> GET large\n> QUIT\n+5000ms\n<");
    assert_eq!(session.get_flags(1), ClientFlags::empty());
    session.thaw_disk();
    let mut output = session.exchange(1, b"");
    output.extend(session.exchange(1, b""));
    assert!(output.starts_with(b"+OK\r\n$60001\r\n"));
}

#[test]
fn writers_are_postponed_past_the_limit_and_readers_are_not() {
    let mut session = start(&["--maxmemory", "12mb"], &["SET other 1", "SET expiring 1 PX 50"]);
    let value = "x".repeat(1 << 20);
    for _ in 0..20 {
        assert_eq!(session.send(2, &["SET", "large", &value]), "");
    }
    assert!(session.get_flags(2).contains(ClientFlags::POSTPONED));
    let unwritten_bytes: usize = session.get_info_field("aof_buffer_length").parse().unwrap();
    assert!((16 << 20..=17 << 20).contains(&unwritten_bytes), "{unwritten_bytes}");
    session.run_transcript(
        r#"
        3> SET small 1
        > GET small
        nil
        > PUBLISH news text
        0
        +200ms
        > GET other
        "1"
        > INFO stats
        "...expired_keys:0...evicted_keys:0..."
        "#,
    );
    session.thaw_disk();
    let first_replies = session.receive(2);
    session.run_transcript("3<");
    session.thaw_disk();
    session.run_transcript("3< OK");
    assert_eq!((first_replies + &session.receive(2)).matches("OK").count(), 20);
}

#[test]
fn many_unwritten_keys_hold_no_reader_of_another() {
    let mut session = start(&[], &[]);
    for batch in 0..40 {
        let pairs = (0..2500).flat_map(|index| [format!("{batch}:{index}"), "1".into()]);
        assert_eq!(
            session.send(2, &["MSET".to_owned()].into_iter().chain(pairs).collect::<Vec<_>>()),
            ""
        );
    }
    let other_keys = (0..20_000).map(|index| format!("other:{index}"));
    let request: Vec<_> = ["EXISTS".to_owned()].into_iter().chain(other_keys).collect();
    assert_eq!(session.send(1, &request), "0");
    session.run_transcript("3> GET 0:0\n4> GET 20:7\n5> GET 39:2499");
}

#[test]
fn waitaof_waits_only_for_the_clients_own_write() {
    let mut session = start(&[], &["SET own 1"]);
    session.clock.advance(1000);
    session.thaw_disk();
    session.run_transcript("2> SET other 1\n> WAITAOF 1 0 0\n[1, 0]\n2> WAITAOF 1 0 0");
    session.thaw_disk();
    session.run_transcript("2< OK");
    session.clock.advance(1000);
    session.thaw_disk();
    session.run_transcript("2< [1, 0]");
}

#[test]
fn info_shows_the_fsync_that_waits() {
    let mut session = start(&[], &["SET key 1"]);
    session.advance_time(1000);
    assert_eq!(session.get_info_field("aof_pending_bio_fsync"), "1");
    session.advance_time(1000);
    assert_eq!(session.get_info_field("aof_delayed_fsync"), "1");
    session.thaw_disk();
    assert_eq!(session.get_info_field("aof_pending_bio_fsync"), "0");
}

#[test]
fn replica_is_sent_neither_a_snapshot_nor_a_stream_with_an_unwritten_change() {
    let mut session = start(&["--repl-diskless-sync-delay", "0"], &[]);
    let receive_text = |session: &mut Session| {
        session.advance_time(0);
        String::from_utf8_lossy(&session.exchange(2, b"")).into_owned()
    };
    session.run("SET first 1");
    session.exchange(2, b"REPLCONF capa eof\r\nPSYNC ? -1\r\n");
    assert_eq!(receive_text(&mut session), "");
    session.thaw_disk();
    assert!(receive_text(&mut session).contains("first"));
    session.exchange(2, b"REPLCONF ACK 0\r\n");
    session.run("SET second 1");
    assert_eq!(receive_text(&mut session), "");
    session.thaw_disk();
    assert!(receive_text(&mut session).contains("second"));
}

#[test]
fn shutdown_writes_what_is_pending_and_answers_its_clients() {
    let mut session = start(&[], &[]);
    session.run_transcript("2> SET a 1\n2> SET b 2\n> SHUTDOWN\n2< OK OK");
    let disk = session.disk.image().after_power_loss(&mut fastrand::Rng::with_seed(1));
    assert_eq!(Session::start(disk, AOF_OPTIONS).unwrap().run("MGET a b"), r#"["1", "2"]"#);
}
