//! The AOF's checksums: which changes to a file are refused, truncated or loaded.

use std::cell::Cell;
use std::io::Read;
use std::ops::Range;

use kuai::persistence::Input;
use kuai::persistence::aof::{AofReader, ChecksumError, FileEnd, encode_batch_header};

use crate::aof_reader::{encode_record, encode_set, encode_transaction, read_aof};

/// A file, and where its parts end.
#[derive(Default)]
struct SampleFile {
    bytes: Vec<u8>,
    /// The offset of each batch's header, and the keys before it.
    batches: Vec<(usize, String)>,
    /// The end offset of each unit, and the keys up to it.
    units: Vec<(usize, String)>,
    keys: String,
}

fn append_batch(aof: &mut Vec<u8>, records: &str) {
    aof.extend(encode_batch_header(records.as_bytes(), aof.len() as u64));
    aof.extend(records.bytes());
}

/// The values include commands, a whole checksummed AOF, and zeros.
fn create_sample_file() -> SampleFile {
    let mut nested = Vec::new();
    append_batch(&mut nested, &encode_set("x"));
    append_batch(&mut nested, &encode_set("y"));
    let nested = String::from_utf8(nested).unwrap();
    let set_value = |key, value: &str| (encode_record(&["SET", key, value]), key);
    let batches = [
        vec![set_value("a", "1")],
        vec![
            ("#TS:1\r\n".into(), ""),
            set_value("b", "2"),
            (encode_transaction(&["c", "d"]), "cd"),
        ],
        vec![set_value("e", &format!("text\r\n{nested}"))],
        vec![
            set_value("f", "\0\0\0\0"),
            set_value("g", &format!("\r\n{}", encode_set("z").repeat(3))),
        ],
        vec![("#REPL:1\r\n".into(), "")],
        vec![set_value("h", &format!("1234567890\r\n{nested}"))],
    ];
    let mut file = SampleFile { units: vec![(0, String::new())], ..SampleFile::default() };
    for units in batches {
        file.batches.push((file.bytes.len(), file.keys.clone()));
        let records: String = units.iter().map(|(unit, _)| unit.as_str()).collect();
        append_batch(&mut file.bytes, &records);
        let mut end = file.bytes.len() - records.len();
        for (unit, keys) in units {
            end += unit.len();
            file.keys += keys;
            file.units.push((end, file.keys.clone()));
        }
    }
    file
}

fn create_mismatch(offset: usize, error: ChecksumError) -> FileEnd {
    FileEnd::ChecksumMismatch { valid_len: offset as u64, offset: offset as u64, error }
}

#[test]
fn every_flipped_bit_is_refused_before_its_batch_is_read() {
    let file = create_sample_file();
    assert_eq!(read_aof(&file.bytes), (file.keys.clone(), FileEnd::Complete));
    // What follows is nothing, a torn write, zeros, or Redis's first write.
    let redis_write = encode_record(&["SELECT", "0"]) + &encode_set("r");
    for suffix in ["", "#C:1", "\0\0\0", &redis_write] {
        for bit in 0..file.bytes.len() * 8 {
            let index = bit / 8;
            let mut corrupted = [&file.bytes, suffix.as_bytes()].concat();
            corrupted[index] ^= 1 << (bit % 8);
            let (offset, keys) = file.batches.iter().rfind(|(offset, _)| *offset <= index).unwrap();
            let error = if file.bytes[*offset..index].contains(&b'\n') {
                ChecksumError::CorruptBatch
            } else {
                ChecksumError::CorruptHeader
            };
            let expected = (keys.clone(), create_mismatch(*offset, error));
            assert_eq!(read_aof(&corrupted), expected, "bit {bit}, followed by {suffix:?}");
        }
    }
}

#[test]
fn every_truncation_keeps_the_complete_units() {
    let file = create_sample_file();
    for len in 0..file.bytes.len() {
        let (unit_end, keys) = file.units.iter().rfind(|(end, _)| *end <= len).unwrap();
        for zero_count in [0, 1, file.bytes.len() - len, 5000] {
            let mut aof = file.bytes[..len].to_vec();
            aof.resize(len + zero_count, 0);
            let ends_with_header = file.batches.iter().any(|(offset, _)| offset == unit_end)
                && aof[*unit_end..].split_inclusive(|&byte| byte == b'\n').count() == 1
                && aof.ends_with(b"\n");
            let expected_end = if aof.len() == *unit_end || ends_with_header {
                FileEnd::Complete
            } else {
                FileEnd::Truncated { valid_len: *unit_end as u64 }
            };
            let context = format!("{len} bytes and {zero_count} zeros");
            assert_eq!(read_aof(&aof), (keys.clone(), expected_end), "{context}");
        }
    }
}

#[test]
fn file_cut_after_any_unit_may_be_continued_by_either_server() {
    let file = create_sample_file();
    let header_ends = file.batches.iter().map(|(offset, keys)| {
        let line_len = file.bytes[*offset..].iter().position(|&byte| byte == b'\n').unwrap() + 1;
        (offset + line_len, keys.clone())
    });
    for (len, keys) in header_ends.chain(file.units.clone()) {
        for redis_write_count in [0, 1, 20] {
            let mut aof = file.bytes[..len].to_vec();
            let mut keys = keys.clone();
            if redis_write_count > 0 {
                aof.extend(encode_record(&["SELECT", "0"]).bytes());
                aof.extend(encode_set("r").repeat(redis_write_count).bytes());
                keys = keys + "0" + &"r".repeat(redis_write_count);
            }
            assert_eq!(read_aof(&aof), (keys.clone(), FileEnd::Complete), "cut at {len}");
            let offset = aof.len();
            append_batch(&mut aof, &encode_set("k"));
            assert_eq!(read_aof(&aof), (keys.clone() + "k", FileEnd::Complete), "cut at {len}");
            let last_value_byte = aof.len() - 3;
            aof[last_value_byte] ^= 1;
            assert_eq!(
                read_aof(&aof),
                (keys, create_mismatch(offset, ChecksumError::CorruptBatch))
            );
        }
    }
}

/// Replaces the line at `offset` with `#EDITED`.
fn mark_as_edited(aof: &mut Vec<u8>, offset: usize) {
    let line_len = aof[offset..].iter().position(|&byte| byte == b'\n').unwrap();
    aof.splice(offset..offset + line_len, *b"#EDITED");
}

#[test]
fn deleted_unit_is_refused_until_its_batch_is_marked_as_edited() {
    let mut file = create_sample_file();
    append_batch(&mut file.bytes, &encode_set("k"));
    for pair in file.units.windows(2) {
        let [(previous_end, previous_keys), (end, keys)] = pair else { unreachable!() };
        let mut start = *previous_end;
        let (offset, _) = *file.batches.iter().rfind(|(offset, _)| *offset <= start).unwrap();
        if start == offset {
            start += file.bytes[start..].iter().position(|&byte| byte == b'\n').unwrap() + 1;
        }
        let mut aof = [&file.bytes[..start], &file.bytes[*end..]].concat();
        assert_eq!(read_aof(&aof).1, create_mismatch(offset, ChecksumError::CorruptBatch));
        mark_as_edited(&mut aof, offset);
        append_batch(&mut aof, &encode_set("l"));
        let expected_keys = format!("{previous_keys}{}kl", &file.keys[keys.len()..]);
        assert_eq!(read_aof(&aof), (expected_keys, FileEnd::Complete), "unit at {start}");
    }
}

/// Returns a file, and the offset of its last batch. Some batches have a SELECT, as Redis's first
/// write does.
fn create_plain_file() -> (Vec<u8>, usize) {
    let select = encode_record(&["SELECT", "0"]);
    let (mut aof, mut last_offset) = (Vec::new(), 0);
    for (annotation, records) in [
        ("", select.clone() + &encode_set("a")),
        ("", encode_set("b") + &encode_transaction(&["c"])),
        ("#TS:1767225600\r\n", encode_record(&["SET", "d", &"v".repeat(150)])),
        ("", encode_set("e") + &select + &encode_set("f")),
        ("", encode_set("g")),
        ("", select.clone() + &encode_set("h")),
    ] {
        aof.extend(annotation.bytes());
        last_offset = aof.len();
        append_batch(&mut aof, &records);
    }
    (aof, last_offset)
}

fn is_refused(aof: &[u8]) -> bool {
    matches!(read_aof(aof).1, FileEnd::Corrupt { .. } | FileEnd::ChecksumMismatch { .. })
}

/// Returns each non-empty range within `0..len`.
fn list_ranges(len: usize) -> Vec<Range<usize>> {
    (0..len).flat_map(|start| (start + 1..=len).map(move |end| start..end)).collect()
}

#[test]
fn inserted_bytes_are_refused() {
    let (aof, last_offset) = create_plain_file();
    let mut undetected = Vec::new();
    for inserted in ["x", "1", "#", "*", "\0", "\n", "\r\n", "#comment\r\n", &encode_set("x")] {
        // A whole record looks like another file at the start, and like Redis's in the last batch.
        let is_record = inserted.len() > 2;
        for index in if is_record { 1..last_offset + 1 } else { 0..aof.len() - 2 } {
            if !is_refused(&[&aof[..index], inserted.as_bytes(), &aof[index..]].concat()) {
                undetected.push((inserted.to_owned(), index));
            }
        }
    }
    assert_eq!(undetected, []);
}

#[test]
fn removed_bytes_are_refused() {
    let (aof, last_offset) = create_plain_file();
    let mut ranges = list_ranges(last_offset);
    // A shorter last argument cannot be told from a torn one.
    let last_argument_offset = aof.len() - "$5\r\nvalue\r\n".len();
    ranges.extend((last_offset..last_argument_offset).map(|index| index..index + 1));
    ranges.retain(|range| !is_refused(&[&aof[..range.start], &aof[range.end..]].concat()));
    assert_eq!(ranges, []);
}

#[test]
fn zeroed_bytes_are_refused() {
    let (aof, last_offset) = create_plain_file();
    let mut ranges = list_ranges(last_offset);
    ranges.retain(|range| {
        let mut corrupted = aof.clone();
        corrupted[range.clone()].fill(0);
        !is_refused(&corrupted)
    });
    assert_eq!(ranges, []);
}

#[test]
fn removed_or_repeated_batch_is_refused_until_the_reported_line_is_replaced() {
    let file = create_sample_file();
    for pair in file.batches.windows(2) {
        let (start, end) = (pair[0].0, pair[1].0);
        let removed = [&file.bytes[..start], &file.bytes[end..]].concat();
        let repeated = [&file.bytes[..end], &file.bytes[start..]].concat();
        for (mut aof, offset) in [(removed, start), (repeated, end)] {
            assert_eq!(read_aof(&aof).1, create_mismatch(offset, ChecksumError::OutOfSequence));
            mark_as_edited(&mut aof, offset);
            assert_eq!(read_aof(&aof).1, FileEnd::Complete);
        }
    }
}

#[test]
fn two_files_may_be_concatenated() {
    let file = create_sample_file();
    let mut aof = Vec::new();
    append_batch(&mut aof, &encode_set("k"));
    aof.extend(&file.bytes);
    assert_eq!(read_aof(&aof), (format!("k{}", file.keys), FileEnd::Complete));
}

/// Returns a few bytes per read, and counts them.
struct ShortReader<'a> {
    bytes: &'a [u8],
    rng: fastrand::Rng,
    total_len: &'a Cell<usize>,
}

impl Read for ShortReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let max_len = buffer.len().min(self.rng.usize(1..200));
        let len = self.bytes.read(&mut buffer[..max_len])?;
        self.total_len.set(self.total_len.get() + len);
        Ok(len)
    }
}

#[test]
fn corrupt_length_is_reported_without_reading_the_rest_of_the_file() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut aof = Vec::new();
    let mut offsets = Vec::new();
    let mut command_counts = vec![0];
    for _ in 0..200 {
        let count = rng.usize(1..20);
        offsets.push(aof.len());
        command_counts.push(command_counts.last().unwrap() + count);
        append_batch(&mut aof, &encode_record(&["SET", "key", &"v".repeat(100)]).repeat(count));
    }
    for index in [0, 1, 77, 198] {
        let mut corrupted = aof.clone();
        let offset = offsets[index];
        let length_index = offset + memchr::memmem::find(&aof[offset..], b"$100").unwrap();
        corrupted[length_index + 1] = b'9';
        let total_len = Cell::new(0);
        let source = ShortReader { bytes: &corrupted, rng: rng.fork(), total_len: &total_len };
        let mut reader = AofReader::new(Input::new(source, corrupted.len() as u64));
        let mut command_count = 0;
        let file_end = loop {
            match reader.advance(|_| true).unwrap() {
                Some(file_end) => break file_end,
                None => command_count += reader.commands().count(),
            }
        };
        assert_eq!(file_end, create_mismatch(offset, ChecksumError::CorruptBatch));
        assert_eq!(command_count, command_counts[index]);
        assert!(total_len.get() < offsets[index + 1] + 300);
    }
}
