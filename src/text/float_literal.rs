//! The slow path of float parsing: uncommon syntax, at any precision.

use rustc_apfloat::Float;

/// Parses everything that C's `strtod` accepts, except NaN and numbers out of range.
#[cold]
pub(super) fn parse_slow_path<F: Float>(text: &str) -> Option<F> {
    let magnitude = strip_sign(text).to_ascii_lowercase();
    let value = if magnitude == "inf" || magnitude == "infinity" {
        F::INFINITY
    } else {
        normalize_literal(&magnitude)?.parse().ok()?
    };
    let value = if text.starts_with('-') { -value } else { value };
    is_in_range(text, value.is_zero(), value.is_infinite()).then_some(value)
}

/// Whether a zero or infinite result is the exact value of `text`, rather than an underflow or
/// overflow.
pub(super) fn is_in_range(text: &str, is_zero: bool, is_infinite: bool) -> bool {
    if is_infinite {
        return text.contains(['i', 'I']);
    }
    let exponent_markers = if text.contains(['x', 'X']) { ['p', 'P'] } else { ['e', 'E'] };
    let significand = text.split(exponent_markers).next().unwrap_or(text);
    !is_zero || significand.bytes().all(|byte| byte == b'0' || !byte.is_ascii_hexdigit())
}

/// Validates the syntax, and rewrites `text` with the bounded, explicit exponent that
/// `rustc_apfloat` expects.
fn normalize_literal(text: &str) -> Option<String> {
    const MAX_LEN: usize = 5 * 1024;
    const MAX_EXPONENT: f64 = 30_000.0;

    let (prefix, number, radix, exponent_marker) = match text.strip_prefix("0x") {
        Some(number) => ("0x", number, 16, 'p'),
        None => ("", text, 10, 'e'),
    };
    let (significand, exponent) = number.split_once(exponent_marker).unwrap_or((number, "0"));
    let are_digits =
        |part: &str, radix| !part.is_empty() && part.chars().all(|c| c.is_digit(radix));
    if text.len() >= MAX_LEN
        || !are_digits(&significand.replacen('.', "", 1), radix)
        || !are_digits(strip_sign(exponent), 10)
    {
        return None;
    }
    let exponent = exponent.parse::<f64>().ok()?.clamp(-MAX_EXPONENT, MAX_EXPONENT);
    Some(format!("{prefix}{significand}{exponent_marker}{}", exponent as i32))
}

fn strip_sign(text: &str) -> &str {
    text.trim_prefix(['+', '-'])
}
