//! EXPLAIN: introspection of the live data structures and of the event loop's statistics.
//!
//! A reply is a list of lines, which redis-cli prints as they are. A line is a word that says what
//! it describes, and then `name=value` pairs or a sentence. A user's bytes appear only in
//! hexadecimal or quoted, so they cannot be mistaken for a line or a field.
//!
//! Nothing here changes a key, its access clock or a rehash, and every list is truncated.

mod dict;
mod event_loop;
mod key;
mod layouts;
mod reasons;

use crate::commands::prelude::*;
use crate::text::quote_bytes;

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    // A client that can read a key's hash can also search for colliding keys.
    acl: Acl::DANGEROUS,
    commands: &[
        Command::container("explain", "Shows how the server stores data and spends its time."),
        Command::new("explain|key", -3, key::explain_key)
            .flags(READONLY)
            .keys(&[KeySpec::at(2, Access::RO_ACCESS)])
            .doc("key [member]", "Shows where a key is, and its value as it lies in memory."),
        Command::new("explain|dict", 2, dict::explain_dict)
            .doc("", "Shows the database's hash tables and how far a rehash has come."),
        Command::new("explain|loop", 2, event_loop::explain_loop)
            .doc("", "Shows the event loop's system calls and where its time went."),
    ],
};

/// The maximum number of bytes shown of one string.
const MAX_BYTES_SHOWN: usize = 48;

type Lines = Vec<String>;

fn reply_with_lines(reply: &mut Reply, lines: &Lines) -> CommandResult {
    reply.add_array_len(lines.len());
    for line in lines {
        reply.add_status(line);
    }
    Ok(Replied)
}

/// Returns the prefix of `bytes` that is shown, and a suffix that marks truncation.
fn truncate_bytes(bytes: &[u8]) -> (&[u8], &'static str) {
    if bytes.len() > MAX_BYTES_SHOWN { (&bytes[..MAX_BYTES_SHOWN], "+") } else { (bytes, "") }
}

fn format_hex(bytes: &[u8]) -> String {
    let (shown, suffix) = truncate_bytes(bytes);
    crate::text::encode_hex(shown) + suffix
}

fn format_quoted(value: IntOrBytes<'_>) -> String {
    match value {
        IntOrBytes::Int(number) => number.to_string(),
        IntOrBytes::Bytes(bytes) => {
            let (shown, suffix) = truncate_bytes(bytes);
            quote_bytes(shown) + suffix
        }
    }
}

fn format_ratio(numerator: u64, denominator: u64) -> String {
    format!("{:.2}", numerator as f64 / denominator.max(1) as f64)
}
