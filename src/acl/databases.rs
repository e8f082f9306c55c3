//! Valkey's rules that confine a selector to some databases: `db=0,3`, `alldbs` and `resetdbs`.

use std::collections::BTreeSet;

use super::rules::RuleErrorKind;
use crate::command_table::{Acl, CommandEntry, DatabaseArgs, Flags};
use crate::resp::{Arg, Args};

/// The numbers of the databases that a selector may use.
#[derive(Clone, Default)]
pub(crate) struct DatabaseSet(BTreeSet<i64>);

impl DatabaseSet {
    /// Parses what follows `db=`.
    pub fn parse(list: &[u8]) -> Result<Self, RuleErrorKind> {
        let mut databases = BTreeSet::new();
        for word in list.split(|&byte| byte == b',') {
            let db: i64 =
                String::from_utf8_lossy(word).parse().map_err(|_| RuleErrorKind::Syntax)?;
            if !(0..=i32::MAX.into()).contains(&db) {
                return Err(RuleErrorKind::DatabaseRange);
            }
            databases.insert(db);
        }
        Ok(Self(databases))
    }

    /// Returns the rule that makes this set.
    pub(crate) fn format_rule(&self) -> Vec<u8> {
        if self.0.is_empty() {
            return b"resetdbs".into();
        }
        let numbers: Vec<_> = self.0.iter().map(i64::to_string).collect();
        format!("db={}", numbers.join(",")).into()
    }

    pub(super) fn contains(&self, db: usize) -> bool {
        self.0.contains(&(db as i64))
    }

    /// Returns the index of the argument that names a forbidden database, or 0 if the command would
    /// use one without naming it.
    #[inline(never)]
    pub(crate) fn find_denied(
        &self,
        entry: &CommandEntry,
        args: Args<'_>,
        selected_db: usize,
    ) -> Option<usize> {
        // A command fails by itself on an argument that is not an integer.
        let is_denied =
            |index: &usize| args[*index].parse_integer().is_ok_and(|db| !self.0.contains(&db));
        let denied_index = match entry.databases {
            DatabaseArgs::None => None,
            DatabaseArgs::AllDatabases => return Some(0),
            DatabaseArgs::EveryArg => return (1..args.len()).find(is_denied),
            DatabaseArgs::At(index) => Some(index).filter(is_denied),
            DatabaseArgs::AfterKeyword { first, keyword } => (first + 1..args.len())
                .filter(|&index| args[index - 1].matches_keyword(keyword))
                .find(is_denied),
        };
        if uses_selected_db(entry) && !self.contains(selected_db) {
            return Some(0);
        }
        denied_index
    }
}

fn uses_selected_db(entry: &CommandEntry) -> bool {
    // The key specs of sharded pub/sub name channels.
    let has_keys = !entry.keys.is_empty() && !entry.flags.contains(Flags::PUBSUB);
    has_keys || entry.acl.intersects(Acl::KEYSPACE | Acl::READ | Acl::WRITE)
}
