//! The ACL rules that allow and deny commands, and the kinds of rule error.

use crate::command_table::{Acl, CommandEntry, CommandTable};
use crate::resp::{Arg, Args};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RuleErrorKind {
    Syntax,
    UnknownName,
    AfterAllKeys,
    AfterAllChannels,
    NoSuchPassword,
    InvalidHash,
    ArgumentOfSubcommand,
    UnmatchedParenthesis,
    DatabaseRange,
}

impl RuleErrorKind {
    pub fn message(self) -> String {
        let after_all = |kind, items| {
            format!(
                "Adding a pattern after the * pattern (or the 'all{kind}' flag) is not valid and \
                 does not have any effect. Try 'reset{kind}' to start with an empty list of {items}"
            )
        };
        match self {
            Self::Syntax => "Syntax error".into(),
            Self::UnknownName => "Unknown command or category name in ACL".into(),
            Self::AfterAllKeys => after_all("keys", "patterns"),
            Self::AfterAllChannels => after_all("channels", "channels"),
            Self::NoSuchPassword => {
                "The password you are trying to remove from the user does not exist".into()
            }
            Self::InvalidHash => {
                "The password hash must be exactly 64 characters and contain only \
                              lowercase hexadecimal characters"
                    .into()
            }
            Self::ArgumentOfSubcommand => {
                "Allowing first-arg of a subcommand is not supported".into()
            }
            Self::UnmatchedParenthesis => "Unmatched parenthesis in acl selector".into(),
            Self::DatabaseRange => "The provided database ID is out of range".into(),
        }
    }
}

/// Commands of Valkey 9.1 and Redis 8.8 that kuai does not implement. A rule may name one, so that
/// their ACL files load. The rule is stored, and has no effect.
const UNIMPLEMENTED_COMMANDS: &str = "\
    client|capa client|import-source cluster|cancelslotmigrations cluster|flushslot \
    cluster|getslotmigrations cluster|migrateslots clusterscan commandlog commandlog|get \
    commandlog|help commandlog|len commandlog|reset script|show \
    arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget \
    armset arnext arop arring arscan arseek arset \
    vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim";

/// Whether `text` would be parsed from an ACL file as a single word.
pub(crate) fn is_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| matches!(byte, 0 | b' ' | b'\t'..=b'\r'))
}

pub(crate) fn parse_category(name: &[u8]) -> Option<Acl> {
    Acl::all()
        .iter_names()
        .find(|(known, _)| name.matches_keyword(known))
        .map(|(_, category)| category)
}

#[derive(Clone)]
pub(crate) struct CommandRules {
    /// By [`CommandEntry::index`].
    allowed: Box<[bool]>,
    /// Commands that are denied except with a certain first argument, as by `+select|0`.
    first_args: Vec<(usize, Box<[u8]>)>,
    /// The rules as given, since many lists have the same effect and users expect to see their own.
    starts_from_all: bool,
    rules: Vec<(bool, Box<[u8]>)>,
}

impl CommandRules {
    pub fn new(table: &CommandTable, allows: bool) -> Self {
        Self {
            allowed: vec![allows; table.entry_count()].into(),
            first_args: Vec::new(),
            starts_from_all: allows,
            rules: Vec::new(),
        }
    }

    /// Applies `+name` or `-name`. The name is in lower case.
    pub fn apply(
        &mut self,
        table: &CommandTable,
        allows: bool,
        name: &[u8],
    ) -> Result<(), RuleErrorKind> {
        if let Some(name) = name.strip_prefix(b"@") {
            let category = parse_category(name).ok_or(RuleErrorKind::UnknownName)?;
            for entry in table.entries().filter(|entry| entry.acl.contains(category)) {
                self.set_allowed(entry, allows);
            }
        } else if let Some(entry) = table.find_by_full_name(name) {
            self.set_allowed(entry, allows);
        } else if !UNIMPLEMENTED_COMMANDS.split(' ').any(|absent| name.matches_keyword(absent)) {
            if !allows {
                return Err(RuleErrorKind::UnknownName);
            }
            let separator_index = memchr::memrchr(b'|', name).ok_or(RuleErrorKind::UnknownName)?;
            let entry = table
                .find_by_full_name(&name[..separator_index])
                .ok_or(RuleErrorKind::UnknownName)?;
            self.allow_first_arg(entry, &name[separator_index + 1..])?;
        }
        // A rule overrides any earlier one for the same name, or for a part of it.
        let is_overridden = |old: &[u8]| matches!(old.strip_prefix(name), Some([] | [b'|', ..]));
        self.rules.retain(|(_, old)| !is_overridden(old));
        self.rules.push((allows, name.into()));
        Ok(())
    }

    fn set_allowed(&mut self, entry: &CommandEntry, allows: bool) {
        self.allowed[entry.index] = allows;
        self.first_args.retain(|(index, _)| *index != entry.index);
        for subcommand in &entry.subcommands {
            self.set_allowed(subcommand, allows);
        }
    }

    fn allow_first_arg(&mut self, entry: &CommandEntry, arg: &[u8]) -> Result<(), RuleErrorKind> {
        if entry.name.contains('|') {
            return Err(RuleErrorKind::ArgumentOfSubcommand);
        }
        if arg.is_empty() || !is_word(arg) {
            return Err(RuleErrorKind::Syntax);
        }
        if !entry.subcommands.is_empty() {
            return Err(RuleErrorKind::UnknownName);
        }
        let exception = (entry.index, arg.into());
        if !self.first_args.contains(&exception) {
            self.first_args.push(exception);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn allows(&self, entry: &CommandEntry, args: Args<'_>) -> bool {
        let is_first =
            |arg: &[u8]| args.get(1).is_some_and(|first| first.eq_ignore_ascii_case(arg));
        self.allowed[entry.index]
            || self.first_args.iter().any(|(index, arg)| *index == entry.index && is_first(arg))
    }

    pub(crate) fn allows_all(&self) -> bool {
        !self.allowed.contains(&false)
    }

    pub(crate) fn format_rules(&self) -> Vec<Vec<u8>> {
        let rule = |allows, name: &[u8]| [if allows { b"+" } else { b"-" }, name].concat();
        let given = self.rules.iter().map(|(allows, name)| rule(*allows, name));
        [rule(self.starts_from_all, b"@all")].into_iter().chain(given).collect()
    }
}
