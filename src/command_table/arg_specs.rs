//! Which of a command's arguments are channels, databases or passwords.

use crate::resp::{Arg, Args};

/// The channels that ACLs check.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ChannelArgs {
    None,
    First,
    EveryArg,
    /// Every argument is a pattern.
    Patterns,
}

/// The databases that ACLs check, besides the selected one.
#[derive(Clone, Copy, Debug)]
pub enum DatabaseArgs {
    None,
    /// It uses every database, and names none.
    AllDatabases,
    /// Every argument is a database, and the selected one is not used.
    EveryArg,
    At(usize),
    /// Each argument after `keyword`, which is searched for from index `first`.
    AfterKeyword {
        first: usize,
        keyword: &'static str,
    },
}

impl DatabaseArgs {
    /// The databases that `args` name, among the first `db_count`.
    pub(crate) fn list_databases(self, args: Args<'_>, db_count: usize) -> Vec<usize> {
        let indexes = match self {
            Self::None => return Vec::new(),
            Self::AllDatabases => return (0..db_count).collect(),
            Self::EveryArg => (1..args.len()).collect(),
            Self::At(index) => vec![index],
            Self::AfterKeyword { first, keyword } => (first + 1..args.len())
                .filter(|&index| args[index - 1].matches_keyword(keyword))
                .collect(),
        };
        let parse_db = |index: usize| usize::try_from(args.get(index)?.parse_integer().ok()?).ok();
        indexes.into_iter().filter_map(parse_db).filter(|&db| db < db_count).collect()
    }
}

/// The arguments that MONITOR and the slow log redact.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SecretArgs {
    /// Every argument if the command has the `SENSITIVE` flag, and otherwise none.
    ByFlag,
    /// The given number of arguments after each keyword, which is searched for from index `first`.
    AfterKeywords { first: usize, keywords: &'static [(&'static str, usize)] },
    /// The values of sensitive options, among pairs of an option's name and its value.
    OptionValues,
}
