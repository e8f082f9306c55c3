//! The notation for command templates, close to that of Redis's manual.
//!
//! | Written | Gives |
//! | --- | --- |
//! | `GET`, `-1`, `0.5` | itself; capitals sometimes in mixed case |
//! | `'(a'`, `''` | the text between the quotes |
//! | `member` | one expansion of the template with that name |
//! | `-5..5` | an integer in that range, ends included |
//! | `'m'~1..9` | the parts joined into one word |
//! | `'x'*60..70` | the word that many times over, still one word |
//! | `(A \| B C)` | one of the alternatives; `9: A` makes one nine times as likely |
//! | `[A \| B C]` | the same, or nothing |
//! | `{A B}` | one to four repeats; `{A B}*100..200` gives the number |
//! | `#{A B}` | the same, after a word that says how many there are |
//! | `A ; B` | two commands in a row, which are never mutated or separated |

use std::collections::HashMap;
use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::vec;

use fastrand::Rng;

use super::Step;

pub type Words = HashMap<&'static str, Template>;

pub enum Template {
    Keyword(&'static str),
    Literal(&'static str),
    Named(&'static str),
    Integer(RangeInclusive<i64>),
    Joined(Box<Template>),
    Sequence(Vec<Template>),
    /// Alternatives with their weights.
    Choice(Vec<(u32, Template)>),
    Optional(Box<Template>),
    Repeat {
        item: Box<Template>,
        times: RangeInclusive<i64>,
        counted: bool,
    },
    NextCommand,
}

type Tokens = Peekable<vec::IntoIter<&'static str>>;

impl Template {
    pub fn parse(text: &'static str) -> Self {
        let mut tokens = tokenise(text);
        let template = parse_choice(&mut tokens);
        assert_eq!(tokens.next(), None, "unbalanced brackets in {text}");
        template
    }

    pub fn expand(&self, words: &Words, rng: &mut Rng) -> Step {
        let mut step = vec![Vec::new()];
        self.append(words, rng, &mut step);
        step
    }

    fn append(&self, words: &Words, rng: &mut Rng, step: &mut Step) {
        let mut push = |word: Vec<u8>| step.last_mut().unwrap().push(word);
        match self {
            Self::Keyword(text) if rng.u8(..8) == 0 => {
                let any_case = |byte: u8| if rng.bool() { byte.to_ascii_lowercase() } else { byte };
                push(text.bytes().map(any_case).collect());
            }
            Self::Keyword(text) | Self::Literal(text) => push(text.as_bytes().to_vec()),
            Self::Named(name) => {
                let template = words.get(name).unwrap_or_else(|| panic!("no word named {name}"));
                template.append(words, rng, step);
            }
            Self::Integer(range) => push(rng.i64(range.clone()).to_string().into_bytes()),
            Self::Joined(parts) => push(parts.expand(words, rng)[0].concat()),
            Self::Sequence(parts) => parts.iter().for_each(|part| part.append(words, rng, step)),
            Self::Choice(alternatives) => {
                let mut remaining_weight =
                    rng.u32(..alternatives.iter().map(|(weight, _)| weight).sum::<u32>());
                for (weight, alternative) in alternatives {
                    if remaining_weight < *weight {
                        return alternative.append(words, rng, step);
                    }
                    remaining_weight -= weight;
                }
            }
            Self::Optional(item) if rng.bool() => item.append(words, rng, step),
            Self::Optional(_) => {}
            Self::Repeat { item, times, counted } => {
                let times = rng.i64(times.clone());
                if *counted {
                    push(times.to_string().into_bytes());
                }
                for _ in 0..times {
                    item.append(words, rng, step);
                }
            }
            Self::NextCommand => step.push(Vec::new()),
        }
    }
}

fn tokenise(text: &'static str) -> Tokens {
    const PUNCTUATION: &str = "()[]{}|~*;";
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\'' => rest[1..].find('\'').unwrap_or_else(|| panic!("open quote in {text}")) + 2,
            _ if rest.starts_with("#{") => 2,
            _ if PUNCTUATION.contains(first) => 1,
            _ => rest
                .find(|c: char| c.is_whitespace() || PUNCTUATION.contains(c))
                .unwrap_or(rest.len()),
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens.into_iter().peekable()
}

fn parse_choice(tokens: &mut Tokens) -> Template {
    let mut alternatives = Vec::new();
    loop {
        let weight = tokens.next_if(|token| token.ends_with(':'));
        let weight = weight.map_or(1, |token| token.trim_end_matches(':').parse().expect(token));
        let mut parts = Vec::new();
        while tokens.peek().is_some_and(|token| !matches!(*token, "|" | ")" | "]" | "}")) {
            parts.push(parse_joined(tokens));
        }
        alternatives.push((weight, Template::Sequence(parts)));
        if tokens.next_if_eq(&"|").is_none() {
            return Template::Choice(alternatives);
        }
    }
}

fn parse_joined(tokens: &mut Tokens) -> Template {
    let first = parse_term(tokens);
    match tokens.next_if_eq(&"~") {
        Some(_) => {
            Template::Joined(Box::new(Template::Sequence(vec![first, parse_joined(tokens)])))
        }
        None => first,
    }
}

fn parse_term(tokens: &mut Tokens) -> Template {
    let token = tokens.next().expect("a template ends too early");
    let term = match token {
        "(" => *parse_group(tokens, ")"),
        "[" => Template::Optional(parse_group(tokens, "]")),
        "{" | "#{" => {
            let item = parse_group(tokens, "}");
            let times = parse_repeat_count(tokens).unwrap_or(1..=4);
            return Template::Repeat { item, times, counted: token == "#{" };
        }
        ";" => Template::NextCommand,
        _ if token.starts_with('\'') => Template::Literal(&token[1..token.len() - 1]),
        _ if token.starts_with(char::is_lowercase) => Template::Named(token),
        _ if token.contains("..") => Template::Integer(parse_range(token)),
        _ => Template::Keyword(token),
    };
    match parse_repeat_count(tokens) {
        Some(times) => Template::Joined(Box::new(Template::Repeat {
            item: Box::new(term),
            times,
            counted: false,
        })),
        None => term,
    }
}

fn parse_group(tokens: &mut Tokens, closer: &str) -> Box<Template> {
    let inside = parse_choice(tokens);
    assert_eq!(tokens.next(), Some(closer), "unbalanced brackets");
    Box::new(inside)
}

fn parse_repeat_count(tokens: &mut Tokens) -> Option<RangeInclusive<i64>> {
    tokens.next_if_eq(&"*")?;
    tokens.next().map(parse_range)
}

fn parse_range(token: &str) -> RangeInclusive<i64> {
    let (low, high) = token.split_once("..").unwrap_or((token, token));
    low.parse().expect(token)..=high.parse().expect(token)
}
