//! A command from the primary that cannot be applied.
//!
//! The primary sends only commands that succeeded there, so after an error the two data sets
//! differ. The replica stops before that command's offset and closes the link. A partial resync
//! would deliver the same command again, so it asks for a full sync, with backoff.

use crate::resp::{Arg, Args};
use crate::text::quote_user_data;

const MAX_NAME_BYTES: usize = 64;

pub(crate) struct StreamError {
    /// Upper case, with the subcommand if there is one. `None` after a protocol error.
    pub(super) command: Option<String>,
    message: String,
    /// Whether earlier commands of its transaction have changed the data set.
    pub(crate) is_partial: bool,
}

impl StreamError {
    /// `name` is the command's name and subcommand, or empty after a protocol error. `replies` ends
    /// with the error reply.
    pub fn new(name: Args<'_>, replies: &[u8]) -> Self {
        let mut words = Vec::new();
        for word in name {
            let word = word.truncate_for_error(MAX_NAME_BYTES).to_ascii_uppercase();
            words.push(word.escape_ascii().to_string());
        }
        let command = (!words.is_empty()).then(|| words.join(" "));
        let last_line = replies.trim_ascii_end().rsplit(|&byte| byte == b'\n').next();
        let error = last_line.unwrap_or_default().trim_prefix(b"-");
        // What follows this text is the command's arguments, which are user data.
        let end = memchr::memmem::find(error, b", with args").unwrap_or(error.len());
        Self { command, message: quote_user_data(&error[..end]), is_partial: false }
    }

    /// The reason for the log and INFO. `offset` is the last one that was applied.
    pub(crate) fn format_reason(&self, offset: u64) -> String {
        let name = self.command.as_deref().unwrap_or("a request");
        format!("cannot apply {name} from the primary at offset {offset}: {}", self.message)
    }
}
