//! Strict integer parsing, as in Redis's `string2ll`.

/// Parses a 64-bit integer in canonical form: `+1`, `01`, `-0` and ` 1` are rejected.
///
/// Formatting the result therefore gives the same bytes, so a structure can store the number
/// instead of the text.
#[inline(always)]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    // The first byte rejects most non-integers without a call.
    matches!(text, [b'-'..=b'9', ..]).then(|| parse_digits(text))?
}

fn parse_digits(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'1'..=b'9', ..] => (false, text),
        [b'0'] => return Some(0),
        [b'-', b'1'..=b'9', ..] => (true, &text[1..]),
        _ => return None,
    };
    // Nineteen digits cannot overflow a u64, so the loop needs no check of its own.
    if digits.len() > 19 {
        return None;
    }
    let mut magnitude = 0u64;
    for byte in digits {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        magnitude = magnitude * 10 + u64::from(digit);
    }
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}
