//! Requests encoded once, with placeholders that are patched with new digits before each send.
//!
//! A number keeps its width, padded with zeroes, so no length in the RESP bytes ever changes and
//! making a request costs a few nanoseconds.
//!
//! | In a template | Means |
//! | --- | --- |
//! | `{2M}` | a uniformly random number below 2,000,000 (`k` is a thousand) |
//! | `{#100}` | a counter below 100; several nest, and the last one varies fastest |
//! | `{=1}` | the template's first number again |
//! | `{x32}` | 32 letters |
//! | `word*10` | the word ten times, each with numbers of its own |
//! | `'a b'` | one argument, taken literally |
//! | `;` | the start of the next command |

use std::io::{Error, Result};
use std::ops::Range;

use fastrand::Rng;

pub struct Template {
    pub bytes: Vec<u8>,
    pub command_count: usize,
    placeholders: Vec<Placeholder>,
    /// How many renderings it takes for the counters to wrap around.
    pub period: u64,
    render_count: u64,
    rng: Rng,
}

struct Placeholder {
    range: Range<usize>,
    source: NumberSource,
}

enum NumberSource {
    Random { bound: u64 },
    Counter { bound: u64, stride: u64 },
    Copy(Range<usize>),
}

/// Parses a count such as `32`, `20k` or `2M`.
pub fn parse_count(text: &str) -> Result<u64> {
    let digits = text.replace('k', "000").replace('M', "000000");
    let number = digits.parse().ok().filter(|&number| number > 0);
    number.ok_or_else(|| Error::other(format!("'{text}' is not a count")))
}

impl Template {
    pub fn parse(text: &str) -> Result<Self> {
        let mut template = Self {
            bytes: Vec::new(),
            command_count: 0,
            placeholders: Vec::new(),
            period: 1,
            render_count: 0,
            rng: Rng::new(),
        };
        for command in split_words(text)?.split(|word| *word == (";", false)) {
            template.command_count += 1;
            template.bytes.extend(format!("*{}\r\n", command.len()).bytes());
            for &(word, is_quoted) in command {
                template.push_argument(word, is_quoted)?;
            }
        }
        for placeholder in template.placeholders.iter_mut().rev() {
            if let NumberSource::Counter { bound, stride } = &mut placeholder.source {
                *stride = template.period;
                template.period *= *bound;
            }
        }
        Ok(template)
    }

    fn push_argument(&mut self, word: &str, is_quoted: bool) -> Result<()> {
        let pieces: Vec<_> = if is_quoted { vec![word] } else { word.split(['{', '}']).collect() };
        let mut body = Vec::new();
        let mut placeholders = Vec::new();
        for (index, piece) in pieces.into_iter().enumerate() {
            if index % 2 == 0 {
                body.extend(piece.bytes());
            } else if let Some(length) = piece.strip_prefix('x') {
                // Varied letters, or a snapshot would compress them almost entirely.
                let mut letters = Rng::with_seed(0);
                body.extend((0..parse_count(length)?).map(|_| letters.alphabetic() as u8));
            } else {
                let (source, width) = self.parse_placeholder(piece)?;
                placeholders.push((body.len(), width, source));
                body.resize(body.len() + width, b'0');
            }
        }
        self.bytes.extend(format!("${}\r\n", body.len()).bytes());
        for (offset, width, source) in placeholders {
            let start = self.bytes.len() + offset;
            self.placeholders.push(Placeholder { range: start..start + width, source });
        }
        self.bytes.extend(body);
        self.bytes.extend(b"\r\n");
        Ok(())
    }

    /// Returns the number source of `placeholder` and its width in digits.
    fn parse_placeholder(&self, placeholder: &str) -> Result<(NumberSource, usize)> {
        let number = parse_count(placeholder.trim_start_matches(['#', '=']))?;
        let width = (number - 1).to_string().len();
        Ok(match placeholder.as_bytes()[0] {
            b'#' => (NumberSource::Counter { bound: number, stride: 1 }, width),
            b'=' => {
                let earlier = self.placeholders.get(number as usize - 1);
                let earlier = earlier.ok_or_else(|| Error::other("no such earlier number"))?;
                (NumberSource::Copy(earlier.range.clone()), earlier.range.len())
            }
            _ => (NumberSource::Random { bound: number }, width),
        })
    }

    /// Writes the next numbers into `rendering`, which is a copy of `bytes`.
    pub fn patch(&mut self, rendering: &mut [u8]) {
        for Placeholder { range, source } in &self.placeholders {
            let mut number = match *source {
                NumberSource::Random { bound } => self.rng.u64(..bound),
                NumberSource::Counter { bound, stride } => self.render_count / stride % bound,
                NumberSource::Copy(ref earlier) => {
                    rendering.copy_within(earlier.clone(), range.start);
                    continue;
                }
            };
            for digit in rendering[range.clone()].iter_mut().rev() {
                *digit = b'0' + (number % 10) as u8;
                number /= 10;
            }
        }
        self.render_count += 1;
    }
}

/// Returns each word of `text`, and whether it was quoted.
fn split_words(text: &str) -> Result<Vec<(&str, bool)>> {
    let mut words = Vec::new();
    for (index, segment) in text.split('\'').enumerate() {
        if index % 2 == 1 {
            words.push((segment, true));
            continue;
        }
        for word in segment.split_whitespace() {
            let repeated =
                word.split_once('*').filter(|(_, repeat_count)| !repeat_count.is_empty());
            let (word, repeat_count) = repeated.unwrap_or((word, "1"));
            words.extend((0..parse_count(repeat_count)?).map(|_| (word, false)));
        }
    }
    Ok(words)
}
