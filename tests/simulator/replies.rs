//! Parsing, classifying and comparing replies.

use crate::request::ReplyCheck;
use crate::value::Value;

/// The errors that depend on the server's state, and that the reference engine never returns.
#[rustfmt::skip]
const REFUSAL_PREFIXES: &[&str] = &[
    "OOM ", "MISCONF ", "READONLY ", "NOREPLICAS ", "MASTERDOWN ", "LOADING ", "UNBLOCKED force",
];

/// Parses the whole replies at the start of `bytes`. Returns them, and their total length.
pub fn parse_replies(bytes: &[u8]) -> (Vec<Value>, usize) {
    let mut replies = Vec::new();
    let mut rest = bytes;
    let mut parsed_len = 0;
    while let Ok(reply) = Value::read(&mut rest) {
        replies.push(reply);
        parsed_len = bytes.len() - rest.len();
    }
    (replies, parsed_len)
}

/// Whether the server refused the command, which must then have changed nothing.
pub fn is_refusal(reply: &Value) -> bool {
    if !reply.is_error() {
        return false;
    }
    let text = reply.to_text();
    let cause = text.trim_prefix("EXECABORT Transaction discarded because of: ");
    REFUSAL_PREFIXES.iter().any(|prefix| cause.starts_with(prefix))
}

pub fn is_match(check: ReplyCheck, expected: &Value, actual: &Value) -> bool {
    match check {
        _ if expected == actual => true,
        ReplyCheck::Unordered => sort_elements(expected.clone()) == sort_elements(actual.clone()),
        ReplyCheck::Unchecked => true,
        _ => false,
    }
}

fn sort_elements(mut value: Value) -> Value {
    value.items = value.items.into_iter().map(sort_elements).collect();
    value.items.sort();
    value
}

pub fn format_reply(reply: &Value) -> String {
    format!("{reply:?}").chars().take(400).collect()
}
