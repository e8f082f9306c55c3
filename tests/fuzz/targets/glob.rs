//! Glob patterns, against an exhaustive matcher. An input is a pattern, a newline and a string.

use kuai::text::glob_match;

use super::Target;

pub const TARGET: Target = Target { name: "glob", run, seeds: build_seeds, mutate: None };

/// The model takes time in proportion to the product of the lengths.
const MAX_PATTERN_LEN: usize = 200;

/// Consumes one single-byte matcher from `pattern`. Returns its ranges and whether they are
/// negated. Bytes are signed, as in Redis.
fn take_class(pattern: &mut &[u8]) -> (Vec<(i8, i8)>, bool) {
    let range = |from: u8, to: u8| ((from as i8).min(to as i8), (from as i8).max(to as i8));
    match *pattern.split_off_first().unwrap() {
        b'?' => return (vec![], true),
        b'[' => {}
        b'\\' => {
            let byte = *pattern.split_off_first().unwrap_or(&b'\\');
            return (vec![range(byte, byte)], false);
        }
        byte => return (vec![range(byte, byte)], false),
    }
    let is_negated = pattern.starts_with(b"^");
    let mut ranges = Vec::new();
    let mut rest = &pattern[usize::from(is_negated)..];
    loop {
        let (from, to, length) = match *rest {
            [] | [b']', ..] => break,
            [b'\\', byte, ..] => (byte, byte, 2),
            [from, b'-', to, ..] => (from, to, 3),
            [byte, ..] => (byte, byte, 1),
        };
        ranges.push(range(from, to));
        rest = &rest[length..];
    }
    *pattern = rest.get(1..).unwrap_or_default();
    (ranges, is_negated)
}

fn match_with_model(mut pattern: &[u8], text: &[u8], ignore_case: bool) -> bool {
    if text.is_empty() {
        return pattern.is_empty() || pattern == b"*";
    }
    let fold = |byte: i8| if ignore_case { (byte as u8).to_ascii_lowercase() as i8 } else { byte };
    // Each length of text that the pattern so far can match.
    let mut reached = vec![0];
    while !pattern.is_empty() && !reached.is_empty() {
        if let [b'*', rest @ ..] = pattern {
            reached = (reached[0]..=text.len()).collect();
            pattern = rest;
            continue;
        }
        let (ranges, is_negated) = take_class(&mut pattern);
        let accepts = |&byte: &u8| {
            let has = |&(low, high)| (fold(low)..=fold(high)).contains(&fold(byte as i8));
            ranges.iter().any(has) != is_negated
        };
        reached.retain(|&at| text.get(at).is_some_and(accepts));
        for at in reached.iter_mut() {
            *at += 1;
        }
    }
    reached.contains(&text.len())
}

fn run(input: &[u8]) -> bool {
    let Some(end) = input.iter().take(MAX_PATTERN_LEN).position(|&byte| byte == b'\n') else {
        return false;
    };
    let pattern = &input[..end];
    let text = &input[end + 1..];
    let matches = [false, true].map(|ignore_case| glob_match(pattern, text, ignore_case));
    assert_eq!(
        matches,
        [false, true].map(|ignore_case| match_with_model(pattern, text, ignore_case))
    );
    matches.contains(&true)
}

fn build_seeds() -> Vec<Vec<u8>> {
    let long = |run: &str, text: &str| format!("*{run}*\n{}{text}z", "abc".repeat(400));
    let seeds = [
        "user:*:[a-f0-9]?\nuser:17:B4".into(),
        "[^\\]x]\\**[c-a\n!*b".into(),
        long(&"abcd".repeat(8), &"abcd".repeat(8)),
        long(&"?[b-d]".repeat(20), &"ad".repeat(20)),
        long(&"a?".repeat(40), &"ab".repeat(40)),
    ];
    seeds.map(String::into_bytes).into()
}
