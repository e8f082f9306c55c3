//! A set of commands, and the keys, channels and databases that they may be used on.

use super::databases::DatabaseSet;
use super::rules::{CommandRules, RuleErrorKind, is_word};
use crate::command_table::{Access, CommandTable};
use crate::config::PubsubDefault;
use crate::text::glob_match;

pub(crate) const READ: u8 = 1;
pub(super) const WRITE: u8 = 2;
const READ_WRITE: u8 = READ | WRITE;

/// The permissions that a key pattern must grant for `access`.
#[inline]
pub(crate) fn required_permissions(access: Access) -> u8 {
    let writes = access.intersects(Access::INSERT | Access::UPDATE | Access::DELETE);
    (u8::from(access.contains(Access::ACCESS)) * READ) | (u8::from(writes) * WRITE)
}

#[derive(Clone)]
struct KeyPattern {
    glob: Box<[u8]>,
    permissions: u8,
    /// Whether `glob` is a literal followed by `*`, as nearly all are.
    is_prefix: bool,
}

/// A list of patterns, or `All` for `~*` and `&*`.
#[derive(Clone)]
enum Allowed<T> {
    All,
    Only(Vec<T>),
}

#[derive(Clone)]
pub(crate) struct Selector {
    pub(crate) commands: CommandRules,
    keys: Allowed<KeyPattern>,
    channels: Allowed<Box<[u8]>>,
    /// `None` allows every database.
    pub(crate) databases: Option<DatabaseSet>,
}

impl Selector {
    pub(crate) fn new(table: &CommandTable, channels: PubsubDefault) -> Self {
        let allows_all_channels = channels == PubsubDefault::AllChannels;
        Self {
            commands: CommandRules::new(table, false),
            keys: Allowed::Only(Vec::new()),
            channels: if allows_all_channels { Allowed::All } else { Allowed::Only(Vec::new()) },
            databases: None,
        }
    }

    pub(crate) fn apply_rule(
        &mut self,
        table: &CommandTable,
        rule: &[u8],
    ) -> Result<(), RuleErrorKind> {
        match &rule.to_ascii_lowercase()[..] {
            b"allkeys" | b"~*" => self.keys = Allowed::All,
            b"resetkeys" => self.keys = Allowed::Only(Vec::new()),
            b"allchannels" | b"&*" => self.channels = Allowed::All,
            b"resetchannels" => self.channels = Allowed::Only(Vec::new()),
            b"allcommands" | b"+@all" => self.commands = CommandRules::new(table, true),
            b"nocommands" | b"-@all" => self.commands = CommandRules::new(table, false),
            b"alldbs" => self.databases = None,
            b"resetdbs" => self.databases = Some(DatabaseSet::default()),
            [b'd', b'b', b'=', list @ ..] => self.databases = Some(DatabaseSet::parse(list)?),
            [b'~' | b'%', ..] => self.add_keys(rule)?,
            [b'&', ..] => self.add_channels(&rule[1..])?,
            [sign @ (b'+' | b'-'), name @ ..] => self.commands.apply(table, *sign == b'+', name)?,
            _ => return Err(RuleErrorKind::Syntax),
        }
        Ok(())
    }

    /// `~pattern`, or `%R~pattern` and the like.
    fn add_keys(&mut self, rule: &[u8]) -> Result<(), RuleErrorKind> {
        let Allowed::Only(patterns) = &mut self.keys else {
            return Err(RuleErrorKind::AfterAllKeys);
        };
        let (head, glob) = match memchr::memchr(b'~', rule) {
            Some(tilde) => (&rule[..tilde], &rule[tilde + 1..]),
            None => (rule, &[][..]),
        };
        let mut permissions = if head.is_empty() { READ_WRITE } else { 0 };
        for letter in head.iter().skip(1) {
            permissions |= match letter.to_ascii_uppercase() {
                b'R' if permissions & READ == 0 => READ,
                b'W' if permissions & WRITE == 0 => WRITE,
                _ => return Err(RuleErrorKind::Syntax),
            };
        }
        if permissions == 0 || !is_word(glob) {
            return Err(RuleErrorKind::Syntax);
        }
        if let Some(known) = patterns.iter_mut().find(|known| *known.glob == *glob) {
            known.permissions |= permissions;
        } else {
            let is_plain = |text: &[u8]| !text.iter().any(|byte| b"*?[\\".contains(byte));
            let is_prefix = glob.strip_suffix(b"*").is_some_and(is_plain);
            patterns.push(KeyPattern { glob: glob.into(), permissions, is_prefix });
        }
        // It will be written as `~*`, after which no other pattern could be read back.
        if patterns.iter().any(|known| *known.glob == *b"*" && known.permissions == READ_WRITE) {
            self.keys = Allowed::All;
        }
        Ok(())
    }

    fn add_channels(&mut self, glob: &[u8]) -> Result<(), RuleErrorKind> {
        let Allowed::Only(globs) = &mut self.channels else {
            return Err(RuleErrorKind::AfterAllChannels);
        };
        if !is_word(glob) {
            return Err(RuleErrorKind::Syntax);
        }
        if !globs.iter().any(|known| **known == *glob) {
            globs.push(glob.into());
        }
        Ok(())
    }

    pub(crate) fn allows_everything(&self) -> bool {
        matches!((&self.keys, &self.channels), (Allowed::All, Allowed::All))
            && self.databases.is_none()
            && self.commands.allows_all()
    }

    #[inline]
    pub(crate) fn allows_every_key(&self, permissions: u8) -> bool {
        let Allowed::Only(patterns) = &self.keys else { return true };
        patterns.iter().any(|pattern| {
            *pattern.glob == *b"*" && pattern.permissions & permissions == permissions
        })
    }

    #[inline]
    pub(crate) fn allows_key(&self, key: &[u8], permissions: u8) -> bool {
        let Allowed::Only(patterns) = &self.keys else { return true };
        patterns.iter().filter(|pattern| pattern.permissions & permissions == permissions).any(
            |pattern| match &*pattern.glob {
                [prefix @ .., _] if pattern.is_prefix => key.starts_with(prefix),
                glob => glob_match(glob, key, false),
            },
        )
    }

    /// A pattern is allowed only if the selector has the identical pattern: matching one against
    /// another would let `&a?` allow `a*`.
    pub(crate) fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let Allowed::Only(globs) = &self.channels else { return true };
        globs
            .iter()
            .any(|glob| if is_pattern { **glob == *name } else { glob_match(glob, name, false) })
    }

    pub(crate) fn command_rules(&self) -> Vec<Vec<u8>> {
        self.commands.format_rules()
    }

    pub(crate) fn key_rules(&self) -> Vec<Vec<u8>> {
        let Allowed::Only(patterns) = &self.keys else { return vec![b"~*".into()] };
        let head = |permissions| match permissions {
            READ => &b"%R~"[..],
            WRITE => b"%W~",
            _ => b"~",
        };
        patterns.iter().map(|pattern| [head(pattern.permissions), &pattern.glob].concat()).collect()
    }

    pub(crate) fn channel_rules(&self) -> Vec<Vec<u8>> {
        let Allowed::Only(globs) = &self.channels else { return vec![b"&*".into()] };
        globs.iter().map(|glob| [b"&", &**glob].concat()).collect()
    }

    /// `None` if every database is allowed: Redis has no such rules, and cannot load `alldbs`.
    pub(crate) fn database_rule(&self) -> Option<Vec<u8>> {
        self.databases.as_ref().map(DatabaseSet::format_rule)
    }

    /// The rules that recreate this selector, regardless of `acl-pubsub-default`.
    pub(crate) fn format_rules(&self) -> Vec<Vec<u8>> {
        let mut rules = self.key_rules();
        rules.extend(matches!(self.channels, Allowed::Only(_)).then(|| b"resetchannels".into()));
        rules.extend(self.channel_rules());
        rules.extend(self.database_rule());
        rules.extend(self.command_rules());
        rules
    }
}
