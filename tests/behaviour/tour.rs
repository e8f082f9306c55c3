//! The lessons in docs/tour, run as they are written.

use std::fs;
use std::path::{Path, PathBuf};

use crate::session::Session;

/// As on a server started with no flags, which a session is not.
const OPTIONS: &[&str] = &["--appendonly", "yes"];

fn get_lesson_directory(language: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/tour").join(language)
}

fn read_lessons(language: &str) -> Vec<String> {
    let files = fs::read_dir(get_lesson_directory(language)).unwrap();
    let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// The kind and the text of each fenced block.
fn parse_code_blocks(lesson: &str) -> Vec<(&str, &str)> {
    lesson.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

/// A lesson shows excerpts of EXPLAIN on several lines, where a session expects one pattern.
fn join_excerpts(transcript: &str) -> String {
    let mut in_explain = false;
    let lines = transcript.lines().map(|line| {
        if in_explain && line.starts_with(char::is_alphabetic) {
            return format!("{line}...");
        }
        in_explain = line.starts_with("> EXPLAIN");
        format!("\n{line}{}", if in_explain { "\n..." } else { "" })
    });
    lines.collect()
}

/// The command that a line of redis-cli or redis-benchmark sends.
fn extract_command(line: &str) -> &str {
    let (program, mut rest) = line.split_once(' ').unwrap();
    assert!(["redis-cli", "redis-benchmark"].contains(&program), "{line}");
    while rest.starts_with('-') {
        rest = rest.splitn(3, ' ').nth(2).unwrap();
    }
    rest
}

fn run_lesson(number: usize) {
    let mut session = Session::new(OPTIONS);
    for (kind, text) in parse_code_blocks(&read_lessons("en")[number - 1]) {
        if kind == "sh" {
            for command in text.lines().map(extract_command) {
                let reply = session.run(command);
                assert!(!reply.starts_with("(error)"), "{command}: {reply}");
            }
            continue;
        }
        assert_eq!(kind, "transcript");
        for (crashes, part) in text.split("! crash\n").enumerate() {
            if crashes > 0 {
                session = Session::start(session.disk.image().after_kill(), OPTIONS).unwrap();
            }
            session.run_transcript(&join_excerpts(part));
        }
    }
}

macro_rules! lesson_tests {
    ($($number:literal $name:ident)*) => {
        const LESSON_COUNT: usize = [$($number),*].len();
        $(#[test] fn $name() { run_lesson($number) })*
    };
}

lesson_tests! {
    1 three_reasons 2 hash_table 3 strings 4 hashes 5 lists 6 sets 7 sorted_sets 8 crashes
    9 where_it_is_slow
}

#[test]
fn both_languages_run_the_same_commands() {
    let english = read_lessons("en");
    let chinese = read_lessons("zh");
    assert_eq!((english.len(), chinese.len()), (LESSON_COUNT, LESSON_COUNT));
    for (english, chinese) in english.iter().zip(&chinese) {
        assert_eq!(parse_code_blocks(english), parse_code_blocks(chinese));
    }
}

#[test]
fn every_lesson_asks_measures_and_links_to_the_source() {
    for language in ["en", "zh"] {
        for lesson in read_lessons(language) {
            assert!(lesson.contains("\n\n> ") && lesson.contains("\nredis-benchmark "), "{lesson}");
            let link = lesson.rsplit_once("](").unwrap().1.split(')').next().unwrap();
            assert!(get_lesson_directory(language).join(link).is_file(), "{link}");
        }
    }
}
