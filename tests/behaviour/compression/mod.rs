//! Compression of cold values.

mod long_lists;
mod maxmemory;
mod scan;
mod secrecy;
mod transparency;

use std::ops::Range;

use fastrand::Rng;
use kuai::resp::encode_request;

use crate::session::Session;

/// Records that take 5 MB, which is enough for compression to start.
const RECORD_COUNT: usize = 5000;
const RECORD_LEN: usize = 1000;

/// The options that an environment variable could otherwise change.
const DEFAULT_OPTIONS: [&str; 2] = ["--compression-idle-seconds", "10"];

fn start_session(options: &[&str]) -> Session {
    Session::new(&[&DEFAULT_OPTIONS, options].concat())
}

/// A record that has little repetition within itself, and much in common with its `schema`'s others.
fn create_record(schema: u64, index: usize) -> String {
    let mut schema_rng = Rng::with_seed(schema);
    let mut value_rng = Rng::with_seed(1000 + index as u64);
    let mut record = String::new();
    while record.len() < RECORD_LEN {
        record.extend((0..92).map(|_| schema_rng.alphanumeric()));
        record.extend((0..8).map(|_| value_rng.alphanumeric()));
    }
    record
}

fn create_random_value(index: usize) -> Vec<u8> {
    let mut value = vec![0; RECORD_LEN];
    Rng::with_seed(index as u64).fill(&mut value);
    value
}

/// Sets the keys `prefix:index`, and returns how many SETs succeeded.
fn set_values<V: AsRef<[u8]>>(
    session: &mut Session,
    prefix: &str,
    indexes: Range<usize>,
    create_value: impl Fn(usize) -> V,
) -> usize {
    let is_stored = |&index: &usize| {
        let mut request = Vec::new();
        let key = format!("{prefix}:{index}");
        encode_request(&mut request, &[b"SET", key.as_bytes(), create_value(index).as_ref()]);
        session.exchange(1, &request) == b"+OK\r\n"
    };
    indexes.filter(is_stored).count()
}

fn set_records(session: &mut Session, prefix: &str, schema: u64, count: usize) {
    assert_eq!(set_values(session, prefix, 0..count, |index| create_record(schema, index)), count);
}

#[track_caller]
fn assert_record(session: &mut Session, prefix: &str, schema: u64, index: usize) {
    let expected = format!("\"{}\"", create_record(schema, index));
    assert_eq!(session.run(&format!("GET {prefix}:{index}")), expected);
}

/// Lets `seconds` pass, and runs cron until it has no pass to continue.
fn advance_seconds(session: &mut Session, seconds: usize) {
    for _ in 0..seconds {
        session.advance_time(1000);
        // Cron's share is measured in real time, so a slow machine needs more ticks for a pass.
        while get_info_field(session, "compression_in_progress") == 1 {
            session.advance_time(100);
        }
    }
}

fn get_info_field(session: &mut Session, name: &str) -> usize {
    let info = session.exchange(7, b"INFO compression memory stats\r\n");
    let info = String::from_utf8(info).unwrap();
    let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap_or_else(|| panic!("INFO has no {name}")).parse().unwrap()
}

fn is_compressed(session: &mut Session, key: &str) -> bool {
    session.run(&format!("EXPLAIN KEY {key}")).contains("compressed blocks=")
}

/// A server whose keys `record:index`, of schema 1, are compressed.
fn start_with_cold_records(options: &[&str]) -> Session {
    let mut session = start_session(options);
    set_records(&mut session, "record", 1, RECORD_COUNT);
    advance_seconds(&mut session, 35);
    assert_eq!(get_info_field(&mut session, "compressed_blocks"), RECORD_COUNT);
    session
}
