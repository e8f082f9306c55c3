//! Parses a command's syntax line into the tree of arguments that COMMAND DOCS returns, and from
//! which redis-cli builds its hints.
//!
//! | Written | Means |
//! | --- | --- |
//! | `NX`, `key`, `EX seconds` | a token, a value, a value after a token |
//! | `[a b]`, `<a b>` | an optional group, a required group |
//! | `a \| b` | one of them |
//! | `a b [a b ...]`, `[a ...]` | once or more, any number of times |

use std::iter::Peekable;
use std::vec::IntoIter;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Argument {
    pub kind: ArgumentKind,
    /// The word that comes first.
    pub token: Option<&'static str>,
    pub(crate) is_optional: bool,
    pub(crate) is_multiple: bool,
    /// Whether each repetition starts with the token again.
    pub(crate) repeats_token: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum ArgumentKind {
    #[default]
    TokenOnly,
    Value(&'static str),
    OneOf(Vec<Argument>),
    Block(Vec<Argument>),
}

impl Argument {
    fn from_kind(kind: ArgumentKind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn name(&self) -> String {
        let joined = |parts: &[Self], separator| {
            parts.iter().map(Self::name).collect::<Vec<_>>().join(separator)
        };
        match (&self.kind, self.token) {
            (ArgumentKind::Value(name), _) => name.to_string(),
            (_, Some(token)) => token.to_lowercase(),
            (ArgumentKind::OneOf(choices), None) => joined(choices, "-or-"),
            (ArgumentKind::Block(parts), None) => joined(parts, "-"),
            (ArgumentKind::TokenOnly, None) => String::new(),
        }
    }
}

type Words = Peekable<IntoIter<&'static str>>;

pub fn parse(syntax: &'static str) -> Vec<Argument> {
    let mut words = Vec::new();
    let mut start = 0;
    for (index, delimiter) in syntax.match_indices([' ', '[', ']', '<', '>', '(', ')', '|']) {
        words.extend([&syntax[start..index], delimiter]);
        start = index + 1;
    }
    words.push(&syntax[start..]);
    words.retain(|word| !word.trim().is_empty());

    let mut words = words.into_iter().peekable();
    let mut arguments = parse_sequence(&mut words);
    // Outside brackets a bar joins only its neighbours, as in `key LEFT|RIGHT count`.
    while words.next().is_some() {
        let (Some(left), mut rest) = (arguments.pop(), parse_sequence(&mut words).into_iter())
        else {
            break;
        };
        let mut choices = match left.kind {
            ArgumentKind::OneOf(choices) => choices,
            _ => vec![left],
        };
        choices.extend(rest.next());
        arguments.push(Argument::from_kind(ArgumentKind::OneOf(choices)));
        arguments.extend(rest);
    }
    attach_tokens(arguments)
}

/// Reads arguments up to a bar or a closing bracket.
fn parse_sequence(words: &mut Words) -> Vec<Argument> {
    let mut arguments = Vec::new();
    while let Some(word) = words.next_if(|word| !matches!(*word, "|" | "]" | ">" | ")")) {
        match word {
            "[" | "<" | "(" => parse_group(words, word == "[", &mut arguments),
            _ if word.contains(char::is_lowercase) => {
                arguments.push(Argument::from_kind(ArgumentKind::Value(word)))
            }
            _ => arguments.push(Argument { token: Some(word), ..Argument::default() }),
        }
    }
    arguments
}

/// Reads up to the closing bracket, and adds the group to the arguments `before` it.
fn parse_group(words: &mut Words, mut is_optional: bool, preceding: &mut Vec<Argument>) {
    let mut choices = vec![parse_sequence(words)];
    while words.next() == Some("|") {
        choices.push(parse_sequence(words));
    }
    let ellipsis =
        choices.last_mut().and_then(|last| last.pop_if(|word| word.token == Some("...")));
    if let ([repeated], Some(_)) = (&choices[..], &ellipsis)
        && preceding.ends_with(repeated)
    {
        preceding.truncate(preceding.len() - repeated.len());
        is_optional = false;
    }
    let choices =
        choices.into_iter().map(|parts| combine(attach_tokens(parts), ArgumentKind::Block));
    let mut group = combine(choices.collect(), ArgumentKind::OneOf);
    group.is_optional |= is_optional;
    if ellipsis.is_some() {
        group.is_multiple = true;
        group.repeats_token = group.token.is_some();
    }
    preceding.push(group);
}

fn combine(parts: Vec<Argument>, kind: fn(Vec<Argument>) -> ArgumentKind) -> Argument {
    match <[Argument; 1]>::try_from(parts) {
        Ok([only]) => only,
        Err(parts) => Argument::from_kind(kind(parts)),
    }
}

/// Makes one argument of each token and the required value after it.
fn attach_tokens(parts: Vec<Argument>) -> Vec<Argument> {
    let mut attached: Vec<Argument> = Vec::new();
    for mut part in parts {
        if matches!(part.kind, ArgumentKind::Value(_)) && part.token.is_none() && !part.is_optional
        {
            let token =
                attached.pop_if(|last| last.kind == ArgumentKind::TokenOnly && !last.is_optional);
            part.token = token.and_then(|token| token.token);
        }
        attached.push(part);
    }
    attached
}
