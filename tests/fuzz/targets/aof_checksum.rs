//! The AOF's checksums. An input is a position of two bytes and a mask, then the values to write.
//!
//! The fuzzer cannot guess a checksum, so this target writes a valid file and then changes it.

use kuai::persistence::Input;
use kuai::persistence::aof::{AofReader, FileEnd, encode_batch_header};
use kuai::resp::encode_request;

use super::Target;

pub const TARGET: Target = Target { name: "aof_checksum", run, seeds: build_seeds, mutate: None };

const BATCH_SEPARATOR: u8 = b'|';
const VALUE_SEPARATOR: u8 = b',';

fn run(input: &[u8]) -> bool {
    let Some((&[low, high, mask], text)) = input.split_first_chunk() else { return false };
    let mut aof = Vec::new();
    let mut batch_offsets = Vec::new();
    let mut command_ends = Vec::new();
    for values in text.split(|&byte| byte == BATCH_SEPARATOR) {
        let mut batch = Vec::new();
        let mut ends = Vec::new();
        for value in values.split(|&byte| byte == VALUE_SEPARATOR) {
            encode_request(&mut batch, &[b"SET", &b"key"[..], value]);
            ends.push(batch.len());
        }
        batch_offsets.push(aof.len());
        aof.extend(encode_batch_header(&batch, aof.len() as u64));
        command_ends.extend(ends.iter().map(|end| aof.len() + end));
        aof.extend(batch);
    }
    let count_commands_before = |offset| command_ends.partition_point(|&end| end <= offset);
    assert_eq!(read_aof(&aof), (command_ends.len(), FileEnd::Complete));

    let index = usize::from(u16::from_le_bytes([low, high])) % aof.len();
    let mut torn = aof[..index].to_vec();
    torn.resize(index + usize::from(mask), 0);
    let (command_count, file_end) = read_aof(&torn);
    assert!(matches!(file_end, FileEnd::Complete | FileEnd::Truncated { .. }), "{file_end:?}");
    assert_eq!(command_count, count_commands_before(index));

    aof[index] ^= 1 << (mask % 8);
    let batch_offset = *batch_offsets.iter().rfind(|&&offset| offset <= index).unwrap();
    let (command_count, file_end) = read_aof(&aof);
    // One corrupt header in 65,536 has a valid hash. Its batch is intact, and may be read.
    if aof[batch_offset..index].contains(&b'\n') {
        let FileEnd::ChecksumMismatch { offset, .. } = file_end else { panic!("{file_end:?}") };
        assert_eq!(offset, batch_offset as u64);
        assert_eq!(command_count, count_commands_before(batch_offset));
    }
    true
}

/// Returns the number of commands, and how the file ends.
fn read_aof(aof: &[u8]) -> (usize, FileEnd) {
    let mut reader = AofReader::new(Input::new(aof, aof.len() as u64));
    let mut command_count = 0;
    loop {
        match reader.advance(|_| true).unwrap() {
            Some(file_end) => return (command_count, file_end),
            None => command_count += reader.commands().count(),
        }
    }
}

fn build_seeds() -> Vec<Vec<u8>> {
    let command = b"*1\r\n$4\r\nPING\r\n";
    let nested = [b"\x60\0\0a|b\r\n", &encode_batch_header(command, 0)[..], command].concat();
    vec![b"\x40\0\x09a,b|c|\0\0,d".to_vec(), nested]
}
