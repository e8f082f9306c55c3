//! DUMP, RESTORE, COPY and MEMORY USAGE, bitmap commands and LCS, in slices.

use fastrand::Rng;

use super::{append_words, assert_slicing_changes_nothing};
use crate::persistence::dump_restore::{dump, restore};
use crate::session::Session;

/// Formats `bytes` as one argument of a command line.
fn quote_bytes(bytes: &[u8]) -> String {
    format!("\"{}\"", String::from_iter(bytes.iter().map(|byte| format!("\\x{byte:02x}"))))
}

fn generate_text(len: usize, alphabet: std::ops::RangeInclusive<char>, seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    (0..len).map(|_| rng.char(alphabet.clone())).collect()
}

fn repeat_words(command: &str, count: usize, format_words: fn(usize) -> String) -> String {
    (0..count).fold(command.to_owned(), |line, index| format!("{line} {}", format_words(index)))
}

/// The lines that create `key` for each type and encoding, and whether the value is large.
fn list_values() -> Vec<(Vec<String>, bool)> {
    let mut values = vec![
        (vec!["SET key 12345".to_owned()], false),
        (vec!["SET key short PX 5000".to_owned()], false),
        (vec![format!("SET key {}", "x".repeat(100))], false),
        (vec!["SETRANGE key 250000 end".to_owned()], true),
        (vec![append_words("SADD key", "", 0..100)], false),
    ];
    for count in [3, 2000] {
        let hash = repeat_words("HSET key", count, |index| format!("field:{index} value:{index}"));
        let mut stream =
            Vec::from_iter((1..=count).map(|id| format!("XADD key {id}-1 field {id}")));
        stream.extend(
            [
                "XGROUP CREATE key group 0",
                "XREADGROUP GROUP group first COUNT 1 STREAMS key >",
                "XREADGROUP GROUP group second STREAMS key >",
                "XGROUP DELCONSUMER key group first",
                "XNACK key group FAIL IDS 1 2-1",
                "XADD key IDMP producer token * field value",
            ]
            .map(String::from),
        );
        let setups = [
            vec![append_words("RPUSH key", "element:", 0..2 * count)],
            vec![append_words("SADD key", "member:", 0..count)],
            vec![repeat_words("ZADD key", count, |index| format!("{} member:{index}", index % 7))],
            vec![hash.clone(), "HPEXPIRE key 9000 FIELDS 1 field:1".to_owned()],
            vec![hash],
            stream,
        ];
        values.extend(setups.map(|setup| (setup, count > 3)));
    }
    values
}

fn start_with(setup: &[String], options: &[&str]) -> Session {
    let mut session = Session::new(options);
    for line in setup {
        session.run(line);
    }
    session
}

#[test]
fn dump_and_restore_have_the_same_effects_in_slices() {
    for (setup, is_large) in list_values() {
        let min_slice_count = if is_large { 2 } else { 0 };
        assert_slicing_changes_nothing(&setup, "DUMP key", min_slice_count);
        let payload = quote_bytes(&dump(&mut start_with(&setup, &[]), "key"));
        let command = format!("RESTORE key 7000 {payload} REPLACE");
        assert_eq!(
            assert_slicing_changes_nothing(&["SET key old"], &command, min_slice_count),
            "OK"
        );
    }
    assert_eq!(assert_slicing_changes_nothing(&["PING"], "DUMP absent", 0), "nil");
}

#[test]
fn copy_has_the_same_effects_in_slices() {
    for (mut setup, is_large) in list_values() {
        setup.push("SET old 1".to_owned());
        for command in ["COPY key old REPLACE", "COPY key key DB 1"] {
            assert_eq!(
                assert_slicing_changes_nothing(&setup, command, 2 * usize::from(is_large)),
                "1"
            );
        }
    }
    let setup = ["SET key 1", "SET old 2"];
    for command in ["COPY key old", "COPY absent new", "COPY key key"] {
        assert_ne!(assert_slicing_changes_nothing(&setup, command, 0), "1");
    }
}

#[test]
fn copied_and_restored_values_equal_their_source() {
    for (setup, _) in list_values() {
        let mut session = start_with(&setup, &["--incremental-threshold", "0"]);
        session.run("PERSIST key");
        let describe = |session: &mut Session, key: &str| {
            let commands =
                ["DEBUG DIGEST-VALUE #", "OBJECT ENCODING #", "XINFO STREAM # FULL COUNT 0"];
            commands.map(|command| session.run(&command.replace('#', key)))
        };
        let expected = describe(&mut session, "key");
        assert_eq!(session.run("COPY key copy"), "1");
        assert_eq!(describe(&mut session, "copy"), expected);
        let payload = dump(&mut session, "key");
        assert_eq!(restore(&mut session, &payload), "OK");
        assert_eq!(describe(&mut session, "copy")[0], expected[0]);
    }
}

#[test]
fn long_strings_round_trip_with_and_without_compression() {
    for len in [16_384, 16_385, 65_536, 65_537, 200_000] {
        let texts =
            ["x".repeat(len), generate_text(len, 'a'..='c', 1), generate_text(len, '0'..='z', 2)];
        for (text, compression) in texts.iter().flat_map(|text| [(text, "yes"), (text, "no")]) {
            let mut session =
                Session::new(&["--incremental-threshold", "0", "--rdbcompression", compression]);
            session.send(1, &["SET", "key", text]);
            let payload = dump(&mut session, "key");
            let is_compressible = compression == "yes" && text != &texts[2];
            assert_eq!(
                payload.len() < len,
                is_compressible,
                "{len} bytes, compression {compression}"
            );
            assert_eq!(restore(&mut session, &payload), "OK");
            assert_eq!(session.run("GET copy"), session.run("GET key"));
        }
    }
}

#[test]
fn restore_rejects_a_long_corrupt_payload_and_keeps_the_old_value() {
    let mut values = list_values();
    values.push((vec![format!("SET key {}", generate_text(70_000, '0'..='z', 3))], true));
    for (setup, _) in values.into_iter().filter(|(_, is_large)| *is_large) {
        let mut session = start_with(&setup, &["--incremental-threshold", "0"]);
        session.run("SET copy old");
        let mut payload = dump(&mut session, "key");
        // Remove the end of the body, and then the checksum too.
        let checksum_start = payload.len() - 8;
        payload.drain(checksum_start - 22..checksum_start - 2);
        assert!(restore(&mut session, &payload).contains("checksum are wrong"));
        payload[checksum_start - 20..].fill(0);
        assert!(restore(&mut session, &payload).contains("Bad data format"));
        assert_eq!(session.run("GET copy"), "\"old\"");
    }
}

#[test]
fn memory_usage_of_a_hash_table_counts_every_field() {
    let hash = repeat_words("HSET key", 2000, |index| format!("field:{index} value"));
    let mut session = start_with(&[hash], &[]);
    let get_usage = |session: &mut Session| -> usize {
        assert_eq!(session.run("MEMORY USAGE key SAMPLES 0"), session.run("MEMORY USAGE key"));
        session.run("MEMORY USAGE key").parse().unwrap()
    };
    let initial_usage = get_usage(&mut session);
    session.run(&format!("HSET key field:7 {}", "x".repeat(100_000)));
    assert!((99_990..100_020).contains(&(get_usage(&mut session) - initial_usage)));
    session.run("HSET key field:7 value");
    assert_eq!(get_usage(&mut session), initial_usage);
}

#[test]
fn bitmap_commands_have_the_same_effects_in_slices() {
    let ones = format!("SET ones {}", quote_bytes(&vec![0xFF; 150_000]));
    let setup = [&ones, "SETBIT sparse 1100003 1", "SET number 7", "LPUSH list element"];
    for (command, expected, min_slice_count) in [
        ("BITCOUNT ones", "1200000", 4),
        ("BITCOUNT ones 3 -6 BIT", "1199992", 4),
        ("BITCOUNT absent", "0", 0),
        ("BITPOS sparse 1", "1100003", 4),
        ("BITPOS sparse 1 5 1100002 BIT", "-1", 4),
        ("BITPOS ones 0", "1200000", 4),
        ("BITPOS ones 0 0 -1", "-1", 4),
        ("BITOP XOR ones ones sparse number", "150000", 30),
        ("BITOP ONE list ones sparse absent", "150000", 30),
        ("BITOP NOT list absent", "0", 0),
    ] {
        assert_eq!(assert_slicing_changes_nothing(&setup, command, min_slice_count), expected);
    }
    for command in ["BITCOUNT list", "BITPOS list 1", "BITOP OR out ones list"] {
        assert!(assert_slicing_changes_nothing(&setup, command, 0).contains("WRONGTYPE"));
    }
}

#[test]
fn lcs_has_the_same_effects_in_slices() {
    let setup = [
        format!("SET first {}", generate_text(1500, 'a'..='d', 4)),
        format!("SET second {}", generate_text(1100, 'a'..='d', 5)),
    ];
    for options in ["", "LEN", "IDX WITHMATCHLEN MINMATCHLEN 2"] {
        assert_slicing_changes_nothing(&setup, &format!("LCS first second {options}"), 20);
    }
    // A row of the table is longer than a step, and a carry crosses from one step to the next.
    let setup = ["SET short bac".to_owned(), format!("SET long ab{}abac", "-".repeat(140_000))];
    for command in ["LCS short long", "LCS long short"] {
        assert_eq!(assert_slicing_changes_nothing(&setup, command, 100), "\"bac\"");
    }
    assert_eq!(assert_slicing_changes_nothing(&setup, "LCS long absent LEN", 0), "0");
}
