//! The request parser, which must read the same requests however they are split.

#[path = "../../common/chunked_input.rs"]
mod chunked_input;

use kuai::resp::{Limits, encode_request};

use super::Target;
use chunked_input::parse_in_chunks;

pub const TARGET: Target = Target { name: "resp", run, seeds: build_seeds, mutate: None };

fn run(input: &[u8]) -> bool {
    let Some((&choices, input)) = input.split_first() else { return false };
    let limits = Limits { max_bulk_len: 1 << 20, authenticated: choices & 1 == 1 };
    let whole = parse_in_chunks(input, limits, || input.len());
    assert_eq!(parse_in_chunks(input, limits, || 1 + usize::from(choices >> 1)), whole);

    let (requests, error) = whole;
    let mut encoded = Vec::new();
    for request in requests.iter() {
        encode_request(&mut encoded, request);
    }
    let limits = Limits { authenticated: true, ..limits };
    assert_eq!(parse_in_chunks(&encoded, limits, || encoded.len()), (requests, None));
    error.is_none()
}

fn build_seeds() -> Vec<Vec<u8>> {
    let mut pipeline = vec![1];
    encode_request(&mut pipeline, &["SET", "key", &"value".repeat(30)]);
    encode_request(&mut pipeline, &["DEL"; 12]);
    let inline = b"\x04PING\r\n*0\r\n*-1\r\nSET \"a\\x41\\n\" 'b\\'c'\n\r\n*1\r\n$0\r\n\r\n";
    vec![pipeline, inline.into()]
}
