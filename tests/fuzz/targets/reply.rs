//! The reply parser, whose scanner must find the end that the tree does, however input is split.

use kuai::resp::{ReplyParseError, ReplyScanner, ReplyValue};

use super::Target;

pub const TARGET: Target = Target { name: "reply", run, seeds: build_seeds, mutate: None };

fn run(input: &[u8]) -> bool {
    let Some((&chunk_len, input)) = input.split_first() else { return false };
    let mut scanner = ReplyScanner::new(1);
    let scanned_len: Result<usize, _> =
        input.chunks(1 + usize::from(chunk_len)).map(|chunk| scanner.scan(chunk)).sum();
    let mut rest = input;
    let result = ReplyValue::parse(&mut rest);
    match result {
        Ok(_) => {
            assert!(scanner.is_complete());
            assert_eq!(scanned_len, Ok(input.len() - rest.len()));
        }
        Err(ReplyParseError::Incomplete) => assert!(!scanner.is_complete()),
        Err(_) => assert_eq!(rest, input),
    }
    result.is_ok()
}

fn build_seeds() -> Vec<Vec<u8>> {
    vec![
        b"\x00*6\r\n+OK\r\n-ERR no\r\n:-1\r\n$-1\r\n*-1\r\n$4\r\na\r\nb\r\n+NEXT\r\n".into(),
        b"\x03|1\r\n_\r\n#t\r\n%1\r\n~1\r\n,1.5\r\n>3\r\n(12\r\n=5\r\ntxt:a\r\n!1\r\nE\r\n".into(),
    ]
}
