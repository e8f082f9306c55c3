//! The AOF. An input is the manifest, a line `--`, and the file that it is to list.

use fastrand::Rng;
use kuai::persistence::aof::Manifest;
use kuai::resp::encode_request;
use memchr::memmem;

use super::Target;
use super::command_generator::generate_command;
use super::contents::Contents;
use super::disk::Disk;
use super::engine::{self, Encodings};
use super::transcripts::COMMAND_ENTRIES;

pub const TARGET: Target =
    Target { name: "aof", run, seeds: build_seeds, mutate: Some(mutate_input) };

const AOF_OPTIONS: &[&str] = &["--appendonly=yes", "--appendfsync=no"];
const MANIFEST: &str = "/appendonlydir/appendonly.aof.manifest";
const INCR_FILE: &str = "/appendonlydir/appendonly.aof.1.incr.aof";
const SEPARATOR: &[u8] = b"--\n";

fn run(input: &[u8]) -> bool {
    let Some(divider) = memmem::find(input, SEPARATOR) else { return false };
    let manifest = &input[..divider];
    let aof = &input[divider + SEPARATOR.len()..];
    if let Ok(manifest) = Manifest::parse(manifest) {
        assert_eq!(Manifest::parse(manifest.to_text().as_bytes()), Ok(manifest));
    }
    let disk = Disk::default();
    disk.write_file("/appendonlydir", b"");
    disk.write_file(MANIFEST, manifest);
    disk.write_file(INCR_FILE, aof);
    let start = || engine::start(&disk, Encodings::Compact, AOF_OPTIONS);
    let Ok(mut session) = start() else {
        let files = disk.read_all_files();
        assert!(files[MANIFEST] == manifest && files[INCR_FILE] == aof, "a refusal changed a file");
        return false;
    };
    // Whatever was truncated or left unterminated, a later write must not be lost.
    assert_eq!(session.run("SET after 1"), "OK");
    let contents = Contents::from_session(&session);
    drop(session);
    contents.assert_preserved_by(&start().unwrap());
    true
}

fn build_seeds() -> Vec<Vec<u8>> {
    let mut session = engine::start_populated(Encodings::Compact, AOF_OPTIONS);
    let files = session.disk.read_all_files();
    for line in ["CONFIG SET aof-timestamp-enabled yes", "SELECT 1", "MULTI", "INCR a", "INCR b"] {
        session.run(line);
    }
    session.run("EXEC");
    let transaction = &session.disk.read_all_files()[INCR_FILE][files[INCR_FILE].len()..];
    let transaction = &remove_checksum_lines(transaction)[..];
    let after_snapshot = [b"REDIS0009\0\x01k\x01v\xff\0\0\0\0\0\0\0\0", transaction].concat();
    let truncated = &transaction[..transaction.len() - 9];
    let manifest = b"file appendonly.aof.1.incr.aof seq 1 type i\nfile \"a b\" seq 1 type h\n";
    let unverified = remove_checksum_lines(&files[INCR_FILE]);
    let aofs = [&files[INCR_FILE], &unverified, transaction, &after_snapshot, truncated];
    aofs.map(|aof| [manifest, SEPARATOR, aof].concat()).into()
}

/// Nearly every mutation of a batch that has a checksum is refused before it is replayed.
fn remove_checksum_lines(aof: &[u8]) -> Vec<u8> {
    let lines = aof.split_inclusive(|&byte| byte == b'\n');
    lines.filter(|line| !line.starts_with(b"#C:")).flatten().copied().collect()
}

/// Puts any command at all between two records.
fn mutate_input(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let starts = memmem::find_iter(input, b"\n*").map(|line_end| line_end + 1);
    let at = rng.choice(starts.chain([input.len()]).collect::<Vec<_>>())?;
    let mut record = Vec::new();
    encode_request(&mut record, &generate_command(rng.choice(&*COMMAND_ENTRIES)?, rng));
    Some([&input[..at], &record, &input[at..]].concat())
}
