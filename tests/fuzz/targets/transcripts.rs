//! Seeds and argument-level mutations for the `commands` target.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use fastrand::Rng;
use kuai::command_table::{CommandEntry, CommandTable};
use kuai::extensions::collect_command_groups;
use kuai::text::{quote_bytes, split_args};

use super::command_generator::{BOUNDARY_VALUES, COMMON_VALUES, KEYS, generate_command};
use super::engine::Encodings;

pub static COMMAND_ENTRIES: LazyLock<Vec<&CommandEntry>> = LazyLock::new(|| {
    CommandTable::new(&collect_command_groups(&[]), &[]).unwrap().entries().collect()
});

/// The steps of each behaviour test.
static TESTS: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
    let mut tests = Vec::new();
    read_tests(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/behaviour"), &mut tests);
    tests.retain(|steps| !steps.is_empty());
    tests.sort();
    tests
});

fn read_tests(path: &Path, tests: &mut Vec<Vec<String>>) {
    if let Ok(directory) = fs::read_dir(path) {
        return directory.for_each(|file| read_tests(&file.unwrap().path(), tests));
    }
    let is_step = |line: &&str| {
        let has_prompt = ["> ", "2> ", "3> "].iter().any(|prompt| line.starts_with(prompt));
        // A script that never ends waits for a SCRIPT KILL, which cannot reach it here.
        has_prompt && !line.contains("while") || line.starts_with('+') && line.ends_with("ms")
    };
    for test in fs::read_to_string(path).unwrap().split("#[test]") {
        let steps = test.lines().map(|line| line.trim().trim_start_matches('"')).filter(is_step);
        tests.push(steps.map(|step| step.trim_end_matches(['"', ',']).into()).collect());
    }
}

fn generate_line(command_entry: &CommandEntry, rng: &mut Rng) -> String {
    let words =
        generate_command(command_entry, rng).into_iter().map(|word| quote_bytes(word.as_bytes()));
    words.fold(">".into(), |line, word| line + " " + &word)
}

/// The behaviour tests, and every entry of the command table.
pub fn build_seeds() -> Vec<Vec<u8>> {
    let rng = &mut Rng::with_seed(1);
    let generated = COMMAND_ENTRIES.chunks(4).map(|command_entries| {
        command_entries.iter().map(|command_entry| generate_line(command_entry, rng)).collect()
    });
    let transcripts = TESTS.iter().cloned().chain(generated).zip(Encodings::BOTH.iter().cycle());
    transcripts
        .map(|(steps, encodings)| encodings.prepend_to(steps.join("\n").as_bytes()))
        .collect()
}

pub fn mutate_input(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let (encodings, transcript) = Encodings::split_off(input);
    let mut lines: Vec<_> = transcript.split(|&byte| byte == b'\n').map(Vec::from).collect();
    let at = rng.usize(..lines.len());
    let other = rng.choice(&lines)?.clone();
    match rng.u8(..12) {
        0 => lines.insert(at, generate_line(rng.choice(&*COMMAND_ENTRIES)?, rng).into()),
        // Starting an engine costs as much as dozens of commands, so they are also added in
        // batches.
        1..3 => {
            let group = rng.choice(&*COMMAND_ENTRIES)?.group;
            let command_group: Vec<_> = COMMAND_ENTRIES
                .iter()
                .filter(|command_entry| command_entry.group == group)
                .collect();
            for _ in 0..rng.usize(2..30) {
                lines.insert(at, generate_line(rng.choice(&command_group)?, rng).into());
            }
        }
        3 => {
            let test = rng.choice(&*TESTS)?;
            lines.insert(at, rng.choice(test)?.clone().into());
        }
        4 => lines.insert(at, format!("+{}ms", 1 << rng.u8(..20)).into()),
        5 => lines.insert(at, other),
        6 => _ = lines.remove(at),
        _ => lines[at] = mutate_line(&lines[at], &other, rng)?,
    }
    Some(encodings.prepend_to(&lines.join(&b'\n')))
}

fn mutate_line(line: &[u8], other: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut words = split_args(line).ok().filter(|words| words.len() > 2)?;
    let at = rng.usize(2..words.len());
    match rng.u8(..12) {
        0..4 => words[at] = rng.choice(BOUNDARY_VALUES)?.as_bytes().into(),
        4 => words[at] = rng.choice(COMMON_VALUES)?.as_bytes().into(),
        5 => words[2] = rng.choice(KEYS)?.into(),
        6 => words[at] = rng.choice(split_args(other).ok()?)?,
        7 => words[at] = (rng.i64(..) >> rng.u8(..64)).to_string().into(),
        8 => words[at] = words[at].repeat(1 << rng.u8(..10)),
        9 => words.extend_from_within(at..),
        10 => words.extend((0..2 << rng.u8(..7)).map(|_| rng.u16(..999).to_string().into())),
        _ => words[0] = rng.choice([">", "2>", "3>"])?.into(),
    }
    for word in &mut words[1..] {
        if word.is_empty() || !word.iter().all(u8::is_ascii_alphanumeric) {
            *word = quote_bytes(word).into();
        }
    }
    Some(words.join(&b' '))
}
