//! Glob matching, compared with an exhaustive reference matcher.

use std::time::{Duration, Instant};

use kuai::text::glob_match;

/// Each part of a random pattern, with the letters that it accepts. None is a star.
const PARTS: [(&str, Option<&[u8]>); 7] = [
    ("a", Some(b"a")),
    ("b", Some(b"b")),
    ("?", Some(b"abc")),
    ("[b-c]", Some(b"bc")),
    ("[^b]", Some(b"ac")),
    ("\\a", Some(b"a")),
    ("*", None),
];

fn match_with_model(parts: &[usize], text: &[u8]) -> bool {
    let mut reached: Vec<_> = (0..=text.len()).map(|index| index == 0).collect();
    for &part in parts {
        let previous = reached.clone();
        for index in 0..=text.len() {
            reached[index] = match PARTS[part].1 {
                None => previous[index] || index > 0 && reached[index - 1],
                Some(letters) => {
                    index > 0 && previous[index - 1] && letters.contains(&text[index - 1])
                }
            };
        }
    }
    reached[text.len()]
}

fn check_against_model(parts: &[usize], text: &[u8]) -> bool {
    let pattern: String = parts.iter().map(|&part| PARTS[part].0).collect();
    let expected = match_with_model(parts, text);
    assert_eq!(glob_match(pattern.as_bytes(), text, false), expected, "{pattern}");
    assert_eq!(glob_match(pattern.as_bytes(), &text.to_ascii_uppercase(), true), expected);
    expected
}

#[test]
fn short_patterns_match_the_model() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..10_000 {
        let parts: Vec<_> = (0..rng.usize(..7)).map(|_| rng.usize(..9).min(6)).collect();
        check_against_model(
            &parts,
            &(0..rng.usize(1..9)).map(|_| rng.u8(b'a'..=b'c')).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn long_segments_are_found_in_long_texts() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut matches = 0;
    for _ in 0..20 {
        let mut text: Vec<_> = (0..1500).map(|_| rng.u8(b'a'..=b'c')).collect();
        let segment: Vec<_> = (0..rng.usize(20..200)).map(|_| rng.usize(..6)).collect();
        let start = rng.usize(..=text.len() - segment.len());
        for (byte, &part) in text[start..].iter_mut().zip(&segment) {
            *byte = PARTS[part].1.unwrap()[0];
        }
        text[start + rng.usize(..segment.len())] = rng.u8(b'a'..=b'c');
        matches += usize::from(check_against_model(&[&[6], &segment[..], &[6]].concat(), &text));
    }
    assert!((1..20).contains(&matches));
}

#[test]
fn edge_case_patterns_match_as_in_redis() {
    for (pattern, text, expected) in [
        ("[c-a]", "b", true),
        ("[ab", "a", true),
        ("[]", "]", false),
        ("[^]", "x", true),
        ("[\\]]", "]", true),
        ("[a-]", "^", true),
        ("a\\", "a\\", true),
        ("\\*", "a", false),
        ("*", "", true),
        ("**", "", false),
    ] {
        assert_eq!(glob_match(pattern.as_bytes(), text.as_bytes(), false), expected, "{pattern}");
    }
}

#[test]
fn worst_case_patterns_do_not_backtrack() {
    let (text, started) = ("a".repeat(60_000), Instant::now());
    for pattern in [
        format!("*{}b", "a".repeat(30_000)),
        format!("*{}b*", "a".repeat(30_000)),
        format!("*{}b*", "a?".repeat(15_000)),
        format!("*[{}]b*", "a".repeat(30_000)),
        format!("{}b", "a*".repeat(15_000)),
    ] {
        assert!(!glob_match(pattern.as_bytes(), text.as_bytes(), false));
    }
    // A matcher that backtracks needs minutes for these in a debug build.
    assert!(started.elapsed() < Duration::from_secs(20));
}
