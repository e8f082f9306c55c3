//! Feeds the request parser in chunks, for its model test and its fuzz target.

use kuai::resp::{Limits, ParseResult, Parser};

type Request = Vec<Vec<u8>>;

/// Parses `input` in chunks of `next_chunk_len()` bytes. Returns the requests and the
/// terminating error.
pub fn parse_in_chunks(
    input: &[u8],
    limits: Limits,
    mut next_chunk_len: impl FnMut() -> usize,
) -> (Vec<Request>, Option<String>) {
    let mut parser = Parser::default();
    let mut requests = Vec::new();
    let mut start = 0;
    let mut end = 0;
    loop {
        let mut args = Vec::new();
        let (len, request) = match parser.parse(&input[start..end], limits, &mut args) {
            Ok(ParseResult::Request(len)) => (len, args.iter().map(|arg| arg.to_vec()).collect()),
            Ok(ParseResult::Quoted(len, words)) => (len, words),
            Ok(ParseResult::Incomplete) if end == input.len() => return (requests, None),
            Ok(ParseResult::Incomplete) => {
                end = input.len().min(end + next_chunk_len());
                continue;
            }
            Err(error) => return (requests, Some(error.to_string())),
        };
        assert!(len > 0 && start + len <= end);
        start += len;
        requests.push(request);
    }
}
