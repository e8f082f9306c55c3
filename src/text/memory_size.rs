//! Parsing and formatting of memory sizes with units.

const UNITS: [(&str, u64); 8] = [
    ("", 1),
    ("b", 1),
    ("k", 1_000),
    ("kb", 1 << 10),
    ("m", 1_000_000),
    ("mb", 1 << 20),
    ("g", 1_000_000_000),
    ("gb", 1 << 30),
];

/// Parses `100`, `1k` (1,000), `1kb` (1,024), `5MB`, `2gb` and so on as a number of bytes.
pub fn parse_memory_size(text: &[u8]) -> Option<u64> {
    let (digits, unit) = text.split_at(text.iter().take_while(|b| b.is_ascii_digit()).count());
    let (_, factor) = UNITS.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(unit))?;
    str::from_utf8(digits).ok()?.parse::<u64>().ok()?.checked_mul(*factor)
}

/// Formats `bytes` in the largest binary unit that divides it, for a configuration file: `64mb`.
pub fn format_memory_exact(bytes: u64) -> String {
    let divides = |factor: u64| bytes > 0 && factor >= 1024 && bytes.is_multiple_of(factor);
    match UNITS.iter().rfind(|(_, factor)| factor.is_power_of_two() && divides(*factor)) {
        Some((name, factor)) => format!("{}{name}", bytes / factor),
        None => bytes.to_string(),
    }
}

/// Formats `bytes` to two decimals, for INFO: `1.50M`.
pub fn format_memory_human(bytes: u64) -> String {
    match bytes.max(1).ilog(1024) {
        power @ 1..=5 => {
            let unit = ["K", "M", "G", "T", "P"][power as usize - 1];
            format!("{:.2}{unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
        _ => format!("{bytes}B"),
    }
}
