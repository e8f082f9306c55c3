//! A command as the observers see it, and the redaction of passwords from its arguments.

use crate::client::ClientId;
use crate::command_table::{CommandEntry, Flags, SecretArgs};
use crate::config::{OptionFlags, Setting};
use crate::resp::{Arg, Args};

#[derive(Clone, Copy)]
pub(crate) struct ExecutedCommand<'a> {
    pub entry: &'static CommandEntry,
    pub args: Args<'a>,
    pub client: ClientId,
    /// The database that is selected after it.
    pub db: usize,
    pub(crate) is_from_script: bool,
    pub(crate) duration_nanos: u64,
    /// Unix time.
    pub(crate) end_time_us: i64,
}

impl<'a> ExecutedCommand<'a> {
    /// The arguments, with any that may be a password replaced.
    pub(super) fn redact_args(&self) -> impl Iterator<Item = &'a [u8]> {
        let Self { entry, args, .. } = *self;
        (0..args.len()).map(move |index| {
            if is_secret(entry, args, index) { b"(redacted)" } else { args[index].bytes() }
        })
    }
}

fn is_secret(entry: &CommandEntry, args: Args<'_>, index: usize) -> bool {
    let follows = |keyword: &str, count: usize, first: usize| {
        (index.saturating_sub(count).max(first)..index)
            .any(|before| args[before].matches_keyword(keyword))
    };
    match entry.secrets {
        SecretArgs::AfterKeywords { first, keywords } => {
            keywords.iter().any(|&(keyword, count)| follows(keyword, count, first))
        }
        // A misspelt name may still have a password after it.
        SecretArgs::OptionValues if index > 2 => match Setting::find(&args[index - 1]) {
            Some(setting) => setting.flags.contains(OptionFlags::SENSITIVE),
            None => index % 2 == 1,
        },
        SecretArgs::OptionValues => false,
        SecretArgs::ByFlag => {
            entry.flags.contains(Flags::SENSITIVE) && index > usize::from(entry.name.contains('|'))
        }
    }
}
