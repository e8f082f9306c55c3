//! Generates commands from their syntax lines, and a key of each type for them to operate on.

use fastrand::Rng;
use kuai::command_table::CommandEntry;

pub const KEYS: [&str; 9] =
    ["text", "number", "list", "set", "ints", "hash", "zset", "stream", "none"];

pub const SETUP_COMMANDS: &[&str] = &[
    "SET text hello EX 100",
    "SET number 10",
    "RPUSH list a b c 1 2 3",
    "SADD set a b c 1 2",
    "SADD ints 1 2 3",
    "HSET hash a 1 b 2 c x",
    "HEXPIRE hash 100 FIELDS 1 b",
    "ZADD zset 1 a 2 b 3 c 3 d",
    "XADD stream 1-1 a 1",
    "XADD stream 2-1 b 2",
    "XGROUP CREATE stream a 0",
    "XREADGROUP GROUP a b COUNT 1 STREAMS stream >",
];

pub const COMMON_VALUES: &[&str] =
    &["0", "1", "1", "1", "2", "3", "-1", "a", "a", "b", "c", "1-1", "-", "+"];

#[rustfmt::skip]
pub const BOUNDARY_VALUES: &[&str] = &[
    "", "*", "$", ">", "(1", "[a", "1.5", "-0", "inf", "-inf", "nan", "1e308", "1e-320", "u8", "i64", "#3", "64",
    "2147483647", "2147483648", "4294967295", "4294967296", "-2305843009213693952",
    "4611686018427387904", "9223372036854775807", "-9223372036854775807", "-9223372036854775808",
    "18446744073709551615", "18446744073709551615-18446744073709551615", "9223372036854775",
];

/// Makes one choice at each `[optional]` part and `a|b` alternative, up to a closing bracket.
fn expand_syntax<'a>(tokens: &mut impl Iterator<Item = &'a str>, rng: &mut Rng) -> Vec<&'a str> {
    let mut alternatives = vec![Vec::new()];
    while let Some(token) = tokens.next().filter(|token| !matches!(*token, "]" | ">")) {
        let words = match token {
            "|" => {
                alternatives.push(Vec::new());
                continue;
            }
            "[" => {
                let optional = expand_syntax(tokens, rng);
                if rng.u8(..5) < 2 { optional } else { Vec::new() }
            }
            "<" => expand_syntax(tokens, rng),
            "..." => Vec::new(),
            word => vec![word],
        };
        alternatives.last_mut().unwrap().extend(words);
    }
    alternatives.swap_remove(rng.usize(..alternatives.len()))
}

fn choose_value(
    mostly: &[&'static str],
    sometimes: &[&'static str],
    rng: &mut Rng,
) -> &'static str {
    let words = if rng.u8(..4) > 0 { mostly } else { sometimes };
    words[rng.usize(..words.len())]
}

pub fn generate_command(command_entry: &CommandEntry, rng: &mut Rng) -> Vec<String> {
    let spaced = "[]<>|".chars().fold(command_entry.syntax.to_owned(), |text, mark| {
        text.replace(mark, &format!(" {mark} "))
    });
    let own_keys: &[&str] = match command_entry.group {
        "list" => &["list"],
        "set" => &["set", "ints"],
        "hash" => &["hash"],
        "sorted-set" | "geo" => &["zset"],
        "stream" => &["stream"],
        _ => &KEYS,
    };
    let words = expand_syntax(&mut spaced.split_whitespace(), rng).into_iter().map(|word| {
        let is_key =
            ["key", "source", "destination", "dst", "src"].iter().any(|name| word.contains(name));
        match word {
            _ if word == word.to_uppercase() => word,
            _ if word.starts_with("num") && rng.u8(..8) > 0 => rng.choice(["1", "1", "2"]).unwrap(),
            _ if is_key && !word.starts_with("num") => choose_value(own_keys, &KEYS, rng),
            _ => choose_value(COMMON_VALUES, BOUNDARY_VALUES, rng),
        }
    });
    command_entry.name.split('|').chain(words).map(String::from).collect()
}
