//! Environment variables that change a default option of every server that the tests start.

const OVERRIDES: [(&str, &str); 2] = [
    ("KUAI_INCREMENTAL_THRESHOLD", "--incremental-threshold"),
    ("KUAI_COMPRESSION_IDLE_SECONDS", "--compression-idle-seconds"),
];

/// Each option whose variable is set, with its value.
pub fn list_option_overrides() -> Vec<(&'static str, String)> {
    let read_override = |(variable, option)| Some((option, std::env::var(variable).ok()?));
    OVERRIDES.into_iter().filter_map(read_override).collect()
}
