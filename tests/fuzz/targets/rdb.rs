//! RDB, as a snapshot and as RESTORE's payload. The checksum is left as zero, which is not checked.

use fastrand::Rng;
use kuai::keyspace::EntryRef;
use kuai::persistence::rdb_file::Payload;
use kuai::rdb::Encoder;
use kuai::resp::encode_request;
use kuai::structures::Ziplist;

use super::commands::is_complete_resp;
use super::contents::Contents;
use super::disk::Disk;
use super::engine::{self, Encodings};
use super::session::Session;
use super::{Target, ziplist};

pub const RESTORE: Target =
    Target { name: "restore", run: restore, seeds: build_payloads, mutate: Some(mutate_input) };
pub const SNAPSHOT: Target =
    Target { name: "rdb", run: load, seeds: build_snapshots, mutate: Some(mutate_input) };

const FILE: &str = "/dump.rdb";
const NO_CHECKSUM: [u8; 8] = [0; 8];

/// What the seeds hold beyond the usual keys.
const EXTRA_SETUP_COMMANDS: &[&str] = &[
    "SET repeats abcabcabcabcabcabcabcabcabcabcabcabcabcabcabcabcabcabc",
    "PFADD visitors a b c d e f",
    "HSET plain a 1 b 2 c 3",
    "XADD stream IDMP ann first * a 1 b 2",
    "XADD stream * a 2 b 3",
    "XREADGROUP GROUP a c STREAMS stream >",
    "XNACK stream a FAIL IDS 1 2-1",
    "XDEL stream 1-1",
    r##"FUNCTION LOAD "#!lua name=one\nredis.register_function('one', function() return 1 end)""##,
];

/// Values in the layouts that only older servers and Valkey write, each before its version.
const LEGACY_PAYLOADS: &[&[u8]] = &[
    b"\x01\x02\x01a\xc0\x07\x09\0",
    b"\x03\x02\x01a\x031.5\x01b\xfe\x09\0",
    b"\x09\x07\x01\x01a\x01\0b\xff\x09\0",
    b"\x0a\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf3\xff\x09\0",
    b"\x0c\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf3\xff\x09\0",
    b"\x0d\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf3\xff\x09\0",
    b"\x0e\x01\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf3\xff\x09\0",
    b"\x0f\0\0\x05\x01\x01\x01g\x02\0\0\0\x09\0",
    b"\x16\x01\x01a\x01b\0\0\0\0\0\x10\0\0\x50\0",
];

/// Returns the commands that an accepted value of `type_name` must support.
fn get_commands_for_type(type_name: &str) -> &'static str {
    match type_name {
        "string" => "PFCOUNT k;PFMERGE m k;PFADD k a;PFDEBUG DECODE k;PFDEBUG TODENSE k;APPEND k a",
        "list" => "LRANGE k 0 -1;LINSERT k AFTER a b;LSET k 1 x;LREM k -1 1;RPOP k;LPUSH k a",
        "set" => "SMEMBERS k;SADD k 1 a;SREM k 2 b;SUNIONSTORE m k k;SPOP k",
        "zset" => "ZRANGE k 0 -1 REV WITHSCORES;ZINCRBY k 1 a;ZUNIONSTORE m 2 k k;ZPOPMIN k",
        "hash" => "HGETALL k;HTTL k FIELDS 2 a b;HINCRBY k a 1;HEXPIRE k 9 FIELDS 1 c;HDEL k b",
        _ => {
            "XINFO STREAM k FULL;XINFO GROUPS k;XINFO CONSUMERS k a;XREVRANGE k + -;XPENDING k a;\
             XPENDING k a IDLE 1 - + 9;XREADGROUP GROUP a b STREAMS k 0;XADD k * a 1;\
             XADD k IDMP ann first * a 1;XREADGROUP GROUP a b CLAIM 0 STREAMS k >;\
             XAUTOCLAIM k a c 0 0;XCLAIM k a b 0 2-1;XDEL k 2-1;XTRIM k MAXLEN 1;XINFO GROUPS k"
        }
    }
}

fn restore(input: &[u8]) -> bool {
    let (encodings, payload) = Encodings::split_off(input);
    let mut session = engine::start(&Disk::default(), encodings, &[]).unwrap();
    let payload = [payload, &NO_CHECKSUM].concat();
    if session.send(1, &[&b"RESTORE"[..], b"k", b"0", &payload]) != "OK" {
        assert_eq!(session.run("DBSIZE"), "0");
        return false;
    }
    Contents::from_session(&session);
    for line in get_commands_for_type(&session.run("TYPE k")).split(';') {
        let mut request = Vec::new();
        encode_request(&mut request, &line.split(' ').collect::<Vec<_>>());
        assert!(is_complete_resp(&session.exchange(1, &request)), "{line}");
    }
    session.advance_time(200_000);
    Contents::from_session(&session);
    true
}

fn load(input: &[u8]) -> bool {
    let (encodings, snapshot) = Encodings::split_off(input);
    let disk = Disk::default();
    disk.write_file(FILE, &[snapshot, &NO_CHECKSUM].concat());
    let Ok(mut session) = engine::start(&disk, encodings, &[]) else { return false };
    let contents = Contents::from_session(&session);
    assert_eq!(session.run("SAVE"), "OK");
    drop(session);
    contents.assert_preserved_by(&engine::start(&disk, encodings, &[]).unwrap());
    true
}

fn start_example(encodings: Encodings) -> Session {
    let mut session = engine::start_populated(encodings, &[]);
    for line in EXTRA_SETUP_COMMANDS.iter() {
        assert!(!session.run(line).starts_with("(error)"), "{line}");
    }
    session
}

fn strip_checksum(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len() - NO_CHECKSUM.len()]
}

fn build_payloads() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for encodings in Encodings::BOTH {
        let session = start_example(encodings);
        let dump = |entry: EntryRef<'_>| Payload::serialize_entry(entry, &session.state.config);
        let dumps = session.keys.databases()[0].key_store().iter().map(dump);
        seeds.extend(dumps.map(|dump| encodings.prepend_to(strip_checksum(&dump))));
        seeds.extend(LEGACY_PAYLOADS.iter().map(|payload| encodings.prepend_to(payload)));
    }
    seeds.sort();
    seeds
}

fn build_snapshots() -> Vec<Vec<u8>> {
    let whole = Encodings::BOTH.map(|encodings| {
        let mut session = start_example(encodings);
        session.run("SAVE");
        encodings.prepend_to(strip_checksum(&session.disk.read_all_files()[FILE]))
    });
    let of_one_key = build_payloads().into_iter().map(|seed| {
        let [encodings, kind, value @ .., version, _] = &seed[..] else { unreachable!() };
        let magic: &[u8] = if *version == 80 { b"VALKEY080" } else { b"REDIS0014" };
        [&[*encodings], magic, b"\xfe\x01\xf8\x05", &[*kind], b"\x01k", value, b"\xff"].concat()
    });
    of_one_key.chain(whole).collect()
}

fn mutate_input(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    if rng.bool() { mutate_number(input, rng) } else { mutate_ziplist(input, rng) }
}

/// Puts an extreme number where a short length, or a time, may be.
fn mutate_number(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let edge = rng.choice([0, 1 << 31, 1 << 32, 1 << 46, 1 << 63])?;
    let number = u64::wrapping_add_signed(edge, rng.i64(-2..=1));
    let mut encoder = Encoder::new(false);
    let at = rng.choice(0..input.len())?;
    let replaced = rng.choice([1, size_of::<i64>()])?;
    match replaced {
        1 => encoder.write_length(number),
        _ => encoder.write_time_ms(number as i64),
    }
    Some([&input[..at], &encoder.bytes, input.get(at + replaced..)?].concat())
}

/// Edits the entries of a ziplist somewhere in `input`, and updates its length prefix.
fn mutate_ziplist(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let as_string = |ziplist: &Ziplist| {
        let mut encoder = Encoder::new(false);
        encoder.write_string(ziplist.as_bytes());
        encoder.bytes
    };
    let found = (2..input.len()).filter_map(|at| {
        let end = at + u32::from_le_bytes(*input[at..].first_chunk()?) as usize;
        let ziplist = Ziplist::from_bytes(input.get(at..end)?)?;
        Some((input[..end].strip_suffix(&as_string(&ziplist)[..])?, ziplist, &input[end..]))
    });
    let (before, mut ziplist, after) = rng.choice(found.collect::<Vec<_>>())?;
    ziplist::apply_random_edit(&mut ziplist, rng);
    Some([before, &as_string(&ziplist), after].concat())
}
