//! A client's request, and how its reply is compared with the reference engine's.

use std::fmt;

use kuai::resp::encode_request;

/// In order of decreasing strictness, up to `Unchecked`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplyCheck {
    Exact,
    /// The order of its elements may come from a hash table.
    Unordered,
    /// It depends on chance, or on how the data is stored.
    Unchecked,
    /// SPOP, for which the reference engine removes the members that were returned.
    RandomPop,
    /// WAIT and WAITAOF, which the reference engine does not run.
    Acknowledgements,
}

#[derive(Clone)]
pub struct Request {
    pub words: Vec<String>,
    pub check: ReplyCheck,
}

pub fn encode_words<A: AsRef<[u8]>>(words: &[A]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_request(&mut bytes, words);
    bytes
}

impl Request {
    /// Splits `line` at spaces.
    pub fn parse(line: &str) -> Self {
        Self { words: line.split(' ').map(String::from).collect(), check: ReplyCheck::Exact }
    }

    pub fn with_check(self, check: ReplyCheck) -> Self {
        Self { check, ..self }
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.words[0].eq_ignore_ascii_case(name)
    }
}

/// Abbreviates long arguments and long lists of them.
impl fmt::Debug for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_WORDS: usize = 24;
        const MAX_WORD_LEN: usize = 48;
        for (index, word) in self.words.iter().take(MAX_WORDS).enumerate() {
            let separator = if index == 0 { "" } else { " " };
            match word.len() {
                0 => write!(formatter, "{separator}\"\"")?,
                1..=MAX_WORD_LEN => write!(formatter, "{separator}{word}")?,
                len => write!(formatter, "{separator}<{len} bytes>")?,
            }
        }
        if self.words.len() > MAX_WORDS {
            write!(formatter, " <{} more>", self.words.len() - MAX_WORDS)?;
        }
        Ok(())
    }
}
