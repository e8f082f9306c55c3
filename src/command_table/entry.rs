//! The entries of the command table, built from the declarations.

use std::ops::Deref;
use std::sync::{Mutex, PoisonError};

use super::{BeginSearch, CommandSpec, FindKeys, Flags, GroupDeclaration, KeySpec};
use crate::resp::{Arg, Args};

/// An entry of the command table. It derefs to the [`CommandSpec`].
pub struct CommandEntry {
    spec: CommandSpec,
    /// Its index among all entries, subcommands included, for per-command arrays. Declared
    /// commands are numbered in the order of their declaration, and generated HELP subcommands follow.
    pub index: usize,
    pub group: &'static str,
    pub subcommands: Vec<CommandEntry>,
    /// Whether it has exactly one key, which is the first argument, as most commands do.
    pub(crate) has_one_leading_key: bool,
}

impl CommandEntry {
    fn new(mut spec: CommandSpec, index: usize, group: &'static str) -> Self {
        spec.acl = spec.acl.with_implied(spec.flags);
        let has_one_leading_key = matches!(
            spec.keys,
            [KeySpec {
                begin_search: BeginSearch::Index(1),
                find_keys: FindKeys::Range { last: 0, .. },
                ..
            }]
        );
        Self { spec, index, group, subcommands: Vec::new(), has_one_leading_key }
    }

    /// The subcommand that `args` names, or this entry if it needs none.
    #[inline(always)]
    pub(super) fn resolve_subcommand(&'static self, args: Args<'_>) -> Option<&'static Self> {
        match args.get(1) {
            Some(name) if !self.subcommands.is_empty() => {
                self.subcommands.iter().find(|entry| name.matches_keyword(entry.short_name()))
            }
            _ => Some(self),
        }
    }
}

impl Deref for CommandEntry {
    type Target = CommandSpec;

    #[inline(always)]
    fn deref(&self) -> &CommandSpec {
        &self.spec
    }
}

/// Identifies a command group: its name and categories, and the address and length of its commands.
type GroupKey = (&'static str, u32, usize, usize);

/// Returns the top-level entries of `groups`.
///
/// They are `'static`, so that holding one borrows nothing. They are built once for each distinct
/// list of groups, and shared by every table with that list, so a new server leaks nothing.
pub(super) fn intern_entries<H, A>(groups: &[&GroupDeclaration<H, A>]) -> &'static [CommandEntry] {
    static INTERNED: Mutex<Vec<(Vec<GroupKey>, &[CommandEntry])>> = Mutex::new(Vec::new());
    let key: Vec<GroupKey> = groups
        .iter()
        .map(|group| {
            (group.name, group.acl.bits(), group.commands.as_ptr().addr(), group.commands.len())
        })
        .collect();
    let mut interned = INTERNED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, entries)) = interned.iter().find(|(known_key, _)| *known_key == key) {
        return entries;
    }
    let entries = build_entries(groups).leak();
    interned.push((key, entries));
    entries
}

/// Nests each subcommand under its container, and assigns every entry its index.
fn build_entries<H, A>(groups: &[&GroupDeclaration<H, A>]) -> Vec<CommandEntry> {
    let declared: Vec<_> = groups
        .iter()
        .flat_map(|group| group.commands.iter().map(move |command| (group, command.spec)))
        .collect();
    let mut next_help_index = declared.len();
    let mut entries = Vec::new();
    for (index, &(group, mut spec)) in declared.iter().enumerate() {
        if spec.name.contains('|') {
            continue;
        }
        let prefix = format!("{}|", spec.name);
        let inherited_flags = spec.flags & Flags::KEEPS_CACHING;
        let mut subcommands = Vec::new();
        for (index, &(group, mut subcommand)) in declared.iter().enumerate() {
            if subcommand.name.starts_with(&prefix) {
                subcommand.acl |= group.acl;
                subcommand.flags |= inherited_flags;
                subcommands.push(CommandEntry::new(subcommand, index, group.name));
            }
        }
        let is_container = !subcommands.is_empty() && spec.arity == -2;
        if !is_container {
            spec.acl |= group.acl;
        }
        if !subcommands.is_empty() && subcommands.iter().all(|entry| entry.short_name() != "help") {
            let help = CommandSpec {
                flags: Flags::LOADING | Flags::STALE | inherited_flags,
                acl: group.acl,
                summary: "Lists the subcommands.",
                ..CommandSpec::new(format!("{prefix}help").leak(), 2)
            };
            subcommands.push(CommandEntry::new(help, next_help_index, group.name));
            next_help_index += 1;
        }
        entries.push(CommandEntry { subcommands, ..CommandEntry::new(spec, index, group.name) });
    }
    entries
}
