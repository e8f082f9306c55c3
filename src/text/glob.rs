//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a-z]` and `\` before a special byte.
//!
//! The stars split a pattern into segments, each of which matches a fixed number of bytes. The
//! first segment must match at the start of the text and the last at its end. For a segment between
//! two stars the leftmost match is always the best, since it leaves the most text for the others.
//! So there is no backtracking, which is what makes a recursive matcher slow on worst-case
//! patterns.

use memchr::memmem;

/// As in Redis, a pattern with more stars than this matches nothing.
const MAX_STARS: usize = 1000;

/// The worst-case number of comparisons up to which a naive search is cheaper than building tables.
const NAIVE_SEARCH_LIMIT: usize = 1 << 14;

pub fn glob_match(pattern: &[u8], text: &[u8], ignore_case: bool) -> bool {
    if text.is_empty() {
        return matches!(pattern, b"" | b"*");
    }
    let Some((mut pattern, mut text)) = match_prefix(pattern, text, ignore_case) else {
        return false;
    };
    if pattern.is_empty() {
        return text.is_empty();
    }
    for _ in 0..=MAX_STARS {
        while let [b'*', rest @ ..] = pattern {
            pattern = rest;
        }
        if pattern.is_empty() {
            return true;
        }
        let segment = Segment::parse_first(pattern, ignore_case);
        let Some(last_start) = text.len().checked_sub(segment.width) else { return false };
        pattern = &pattern[segment.pattern.len()..];
        if pattern.is_empty() {
            return segment.matches_prefix(&text[last_start..]);
        }
        let Some(start) = segment.find(text) else { return false };
        text = &text[start + segment.width..];
    }
    false
}

/// Matches up to the pattern's first star, and returns the rest of `pattern` and of `text`.
#[inline]
fn match_prefix<'p, 't>(
    pattern: &'p [u8],
    text: &'t [u8],
    ignore_case: bool,
) -> Option<(&'p [u8], &'t [u8])> {
    let (mut tokens, mut bytes) = (Tokens(pattern), text.iter());
    let matched =
        tokens.all(|token| bytes.next().is_some_and(|&b| token.matches_byte(b, ignore_case)));
    matched.then_some((tokens.0, bytes.as_slice()))
}

/// A part of a pattern with no star in it.
struct Segment<'a> {
    pattern: &'a [u8],
    /// The number of bytes that it matches.
    width: usize,
    ignore_case: bool,
}

impl<'a> Segment<'a> {
    fn parse_first(pattern: &'a [u8], ignore_case: bool) -> Self {
        let mut tokens = Tokens(pattern);
        let width = tokens.by_ref().count();
        Self { pattern: &pattern[..pattern.len() - tokens.0.len()], width, ignore_case }
    }

    fn matches_prefix(&self, text: &[u8]) -> bool {
        match_prefix(self.pattern, text, self.ignore_case).is_some()
    }

    /// Returns the offset of the leftmost match. `text` has at least `width` bytes.
    fn find(&self, text: &[u8]) -> Option<usize> {
        let start_count = text.len() - self.width + 1;
        if start_count.saturating_mul(self.pattern.len()) <= NAIVE_SEARCH_LIMIT {
            return (0..start_count).find(|&start| self.matches_prefix(&text[start..]));
        }
        if !self.ignore_case && memchr::memchr3(b'?', b'[', b'\\', self.pattern).is_none() {
            return memmem::find(text, self.pattern);
        }
        // Search one window at a time, so that an early match does not scan the whole text.
        let window = self.pattern.len().max(1024);
        (0..start_count).step_by(window).find_map(|first| {
            Some(first + self.find_shift_and(&text[first..], window.min(start_count - first))?)
        })
    }

    /// Returns the first match among the first `start_count` offsets, by the shift-and algorithm:
    /// bit `i` of `state` means that the last `i + 1` bytes match the first `i + 1` tokens, so one
    /// step advances 64 attempts. A longer segment is matched 64 tokens at a time.
    fn find_shift_and(&self, text: &[u8], start_count: usize) -> Option<usize> {
        let mut is_candidate = vec![true; start_count];
        let mut tokens = Tokens(self.pattern);
        for offset in (0..self.width).step_by(64) {
            let last = (self.width - offset).min(64) - 1;
            let masks = self.build_masks(tokens.by_ref().take(64));
            let step = |state: u64, byte: &u8| (state << 1 | 1) & masks[usize::from(*byte)];
            let (prefix, rest) = text[offset..].split_at(last);
            let mut state = prefix.iter().fold(0, step);
            for (is_candidate, byte) in is_candidate.iter_mut().zip(rest) {
                state = step(state, byte);
                *is_candidate &= state & 1 << last != 0;
            }
            if !is_candidate.contains(&true) {
                return None;
            }
        }
        is_candidate.iter().position(|&is_candidate| is_candidate)
    }

    /// Returns a mask for each byte value, with one bit for each of the `tokens` that match it.
    fn build_masks(&self, tokens: impl Iterator<Item = Token<'a>>) -> [u64; 256] {
        let (mut masks, mut wildcards) = ([0; 256], 0);
        for (index, token) in tokens.enumerate() {
            match token {
                Token::Any => wildcards |= 1 << index,
                Token::Byte(byte) if !self.ignore_case => masks[byte as usize] |= 1 << index,
                _ => {
                    for (byte, bits) in (0..=u8::MAX).zip(&mut masks) {
                        *bits |= u64::from(token.matches_byte(byte, self.ignore_case)) << index;
                    }
                }
            }
        }
        masks.map(|bits| bits | wildcards)
    }
}

/// A pattern element that matches one byte.
#[derive(Clone, Copy)]
enum Token<'a> {
    Any,
    Byte(u8),
    Class { members: &'a [u8], is_negated: bool },
}

impl Token<'_> {
    #[inline]
    fn matches_byte(self, byte: u8, ignore_case: bool) -> bool {
        let fold = |byte: u8| if ignore_case { byte.to_ascii_lowercase() } else { byte };
        match self {
            Self::Any => true,
            Self::Byte(expected) => fold(expected) == fold(byte),
            Self::Class { members, is_negated } => {
                // Redis compares C's signed chars, which decides what `[a-\xff]` means.
                let signed = |byte| fold(byte) as i8;
                let is_member = ClassRanges(members)
                    .any(|(low, high)| (signed(low)..=signed(high)).contains(&signed(byte)));
                is_member != is_negated
            }
        }
    }
}

/// Yields tokens up to the next star.
struct Tokens<'a>(&'a [u8]);

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    #[inline]
    fn next(&mut self) -> Option<Token<'a>> {
        let (token, rest) = match self.0 {
            [] | [b'*', ..] => return None,
            [b'?', rest @ ..] => (Token::Any, rest),
            [b'[', class @ ..] => {
                let is_negated = class.starts_with(b"^");
                let members = &class[usize::from(is_negated)..];
                let mut ranges = ClassRanges(members);
                ranges.by_ref().for_each(drop);
                // An unterminated class ends with the pattern.
                (Token::Class { members, is_negated }, ranges.0.get(1..).unwrap_or_default())
            }
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (Token::Byte(*byte), rest),
        };
        self.0 = rest;
        Some(token)
    }
}

/// Yields the ranges of a class, up to its closing bracket.
struct ClassRanges<'a>(&'a [u8]);

impl Iterator for ClassRanges<'_> {
    type Item = (u8, u8);

    fn next(&mut self) -> Option<(u8, u8)> {
        let (from, to, rest) = match self.0 {
            [] | [b']', ..] => return None,
            [b'\\', byte, rest @ ..] => (*byte, *byte, rest),
            [from, b'-', to, rest @ ..] => (*from, *to, rest),
            [byte, rest @ ..] => (*byte, *byte, rest),
        };
        self.0 = rest;
        Some(if from as i8 <= to as i8 { (from, to) } else { (to, from) })
    }
}
