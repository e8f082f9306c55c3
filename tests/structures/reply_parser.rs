//! The reply parser, on seeded random replies and on malformed ones.

use std::io::{BufReader, ErrorKind};

use fastrand::Rng;
use kuai::resp::{ReplyKind, ReplyParseError, ReplyScanner, ReplyValue, read_reply_bytes};

/// Each token's kind and bytes, in the order of the input.
type Tokens = Vec<(ReplyKind, Vec<u8>)>;

fn generate_reply(rng: &mut Rng, depth: usize, output: &mut Vec<u8>, tokens: &mut Tokens) {
    use ReplyKind::*;

    let len = rng.usize(..if depth < 3 { 4 } else { 1 });
    let string_len = rng.usize(4..20);
    let mut choices = vec![
        (Status, "+OK".to_owned(), 0),
        (Error, "-ERR $1".into(), 0),
        (Integer, format!(":{}", rng.i64(..)), 0),
        (Double, ",-1.5".into(), 0),
        (BigNumber, format!("({}", rng.u128(..)), 0),
        (Boolean, "#t".into(), 0),
        (Null, "_".into(), 0),
        (NullBulk, "$-1".into(), 0),
        (NullArray, "*-1".into(), 0),
        (Bulk, format!("${string_len}"), 0),
        (BulkError, format!("!{string_len}"), 0),
        (Verbatim, format!("={string_len}"), 0),
        (Array, format!("*{len}"), len),
        (Set, format!("~{len}"), len),
        (Push, format!(">{len}"), len),
        (Map, format!("%{len}"), 2 * len),
        (Attribute, format!("|{len}"), 2 * len + 1),
    ];
    let (kind, line, item_count) = choices.swap_remove(rng.usize(..choices.len()));
    output.extend(line.bytes().chain(*b"\r\n"));
    let mut bytes = line.as_bytes()[1..].to_vec();
    if matches!(kind, Bulk | BulkError | Verbatim) {
        bytes = (0..string_len).map(|_| rng.choice(*b"\r\n*$-1\0\xff").unwrap()).collect();
        output.extend(bytes.iter().chain(b"\r\n"));
    }
    tokens.push((kind, bytes));
    for _ in 0..item_count {
        generate_reply(rng, depth + 1, output, tokens);
    }
}

fn flatten_reply(value: &ReplyValue<'_>) -> Tokens {
    let mut tokens = vec![(value.token.kind, value.token.bytes.to_vec())];
    tokens.extend(value.items.iter().flat_map(flatten_reply));
    tokens
}

#[test]
fn random_reply_is_complete_exactly_at_its_last_byte() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let (mut input, mut expected) = (Vec::new(), Vec::new());
        generate_reply(rng, 0, &mut input, &mut expected);
        let len = input.len();
        input.extend(b"+NEXT\r\n");

        let mut rest = &input[..];
        assert_eq!(flatten_reply(&ReplyValue::parse(&mut rest).unwrap()), expected, "seed {seed}");
        assert_eq!(rest, b"+NEXT\r\n", "seed {seed}");
        for prefix_len in 0..len {
            let mut prefix = &input[..prefix_len];
            assert_eq!(ReplyValue::parse(&mut prefix), Err(ReplyParseError::Incomplete));
            assert_eq!(prefix.len(), prefix_len, "seed {seed}");
        }
        for chunk_len in [1, rng.usize(2..20), input.len()] {
            let mut reader = BufReader::with_capacity(chunk_len, &input[..]);
            assert_eq!(read_reply_bytes(&mut reader, u64::MAX).unwrap(), input[..len]);
            assert_eq!(read_reply_bytes(&mut reader, u64::MAX).unwrap(), b"+NEXT\r\n");
        }
    }
}

#[test]
fn scanner_reports_the_first_error_even_inside_an_array() {
    let mut scanner = ReplyScanner::new(2);
    scanner.scan(b"*2\r\n$2\r\n-E\r\n-WRONGTYPE no\r\n-ERR later\r\n").unwrap();
    assert!(scanner.is_complete());
    assert_eq!(scanner.first_error(), Some("WRONGTYPE no"));
}

#[test]
fn malformed_replies_are_rejected() {
    let too_deep = "*1\r\n".repeat(ReplyValue::MAX_DEPTH + 1);
    for (input, expected) in [
        ("HTTP", ReplyParseError::UnknownType(b'H')),
        ("+OK\n", ReplyParseError::InvalidLineEnd),
        ("$1\r\nab\r\n", ReplyParseError::InvalidLineEnd),
        ("$\r\n", ReplyParseError::InvalidLength),
        ("%-1\r\n", ReplyParseError::InvalidLength),
        ("*99999999999999999999\r\n", ReplyParseError::InvalidLength),
        ("|999999999999999999\r\n", ReplyParseError::Incomplete),
        (&too_deep, ReplyParseError::TooDeep),
    ] {
        assert_eq!(ReplyValue::parse(&mut input.as_bytes()), Err(expected), "{input}");
    }
}

#[test]
fn reply_past_the_length_limit_is_not_read() {
    assert!(read_reply_bytes(&mut &b"+OK\r\n"[..], 5).is_ok());
    let error = read_reply_bytes(&mut &b"+OK\r\n"[..], 4).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
}
