//! Lua 5.1 refuses `[[` inside a long string or comment `[[ ... ]]`, and Redis accepts it. Such a
//! string is rewritten to `[=[ ... ]=]`, which has the same value and the same line numbers.

use std::borrow::Cow;

use memchr::memmem;

/// Returns `source` with a higher level for each long bracket of level 0 that contains `[[`.
pub(crate) fn rewrite_nested_brackets(source: &[u8]) -> Cow<'_, [u8]> {
    let mut output = Vec::new();
    let mut copied_len = 0;
    let mut position = 0;
    while position < source.len() {
        let rest = &source[position..];
        let Some(level) = parse_opening_bracket(rest) else {
            position += measure_token(rest);
            continue;
        };
        let closing_bracket = [b"]", &rest[1..=level], b"]"].concat();
        let body = &rest[level + 2..];
        let Some(contents_len) = memmem::find(body, &closing_bracket) else { break };
        let contents = &body[..contents_len];
        let end = position + contents_len + 2 * closing_bracket.len();
        if level == 0 && memmem::find(contents, b"[[").is_some() {
            let max_level = contents.split(|&byte| byte != b'=').map(<[u8]>::len).max();
            let signs = vec![b'='; max_level.unwrap_or(0) + 1];
            output.extend_from_slice(&source[copied_len..position]);
            for part in [b"[", &signs[..], b"[", contents, b"]", &signs, b"]"] {
                output.extend_from_slice(part);
            }
            copied_len = end;
        }
        position = end;
    }
    if output.is_empty() {
        return Cow::Borrowed(source);
    }
    output.extend_from_slice(&source[copied_len..]);
    Cow::Owned(output)
}

/// Returns the number of equals signs if `text` starts with `[[`, `[=[` or the like.
fn parse_opening_bracket(text: &[u8]) -> Option<usize> {
    let level = text.strip_prefix(b"[")?.iter().take_while(|&&byte| byte == b'=').count();
    (text.get(level + 1) == Some(&b'[')).then_some(level)
}

/// Returns the length of the quoted string, line comment or single byte at the start of `text`.
fn measure_token(text: &[u8]) -> usize {
    match text {
        [b'-', b'-', comment @ ..] if parse_opening_bracket(comment).is_some() => 2,
        [b'-', b'-', ..] => memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len()),
        [quote @ (b'"' | b'\''), ..] => {
            let mut len = 1;
            while len < text.len() && text[len] != *quote {
                len += if text[len] == b'\\' { 2 } else { 1 };
            }
            len + 1
        }
        _ => 1,
    }
}
