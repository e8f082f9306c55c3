//! Users: their passwords and their selectors.

use std::collections::BTreeMap;
use std::rc::Rc;

use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::rules::{RuleErrorKind, is_word};
use super::selector::Selector;
use crate::command_table::CommandTable;
use crate::config::{Config, PubsubDefault};
use crate::resp::Error;
use crate::text::encode_hex;

/// The user that every connection starts as.
pub(crate) const DEFAULT_USER: &[u8] = b"default";

/// Users are immutable and are replaced as a whole, so a partly applied rule list is never visible.
pub(crate) type Users = BTreeMap<Box<[u8]>, Rc<User>>;

fn hash_password(password: &[u8]) -> String {
    encode_hex(&Sha256::digest(password))
}

fn parse_hash(text: &[u8]) -> Result<String, RuleErrorKind> {
    let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    let is_hash = text.len() == 64 && text.iter().all(is_digit);
    is_hash.then(|| String::from_utf8_lossy(text).into()).ok_or(RuleErrorKind::InvalidHash)
}

/// An invalid ACL rule.
pub(crate) struct RuleError {
    rule: Vec<u8>,
    /// Its position among the rules, from 1.
    number: usize,
    kind: RuleErrorKind,
}

impl RuleError {
    /// The error reply for the client that sent the rule.
    pub(crate) fn to_error(&self) -> Error {
        let rule = &self.rule;
        let cause = self.kind.message();
        Error::from_parts(&match self.kind {
            RuleErrorKind::UnmatchedParenthesis => {
                [b"ERR ", cause.as_bytes(), b" starting at '", rule, b"'."]
            }
            _ => [b"ERR ", b"Error in ACL SETUSER modifier '", rule, b"': ", cause.as_bytes()],
        })
    }

    /// For the log. It quotes the rule, unless that may be a password or a part of one.
    pub(crate) fn format_redacted(&self) -> String {
        let rule = self.rule.escape_ascii();
        let cause = self.kind.message();
        if self.may_be_password() {
            return format!(
                "{cause} (rule {} after the name, which may be a password)",
                self.number
            );
        }
        format!("Error in applying operation '{rule}': {cause}")
    }

    /// A password without its `>`, or with a space in it, yields a word with no rule prefix.
    fn may_be_password(&self) -> bool {
        const RULE_PREFIXES: [&str; 12] =
            ["+", "-", "~", "%", "&", "(", "all", "reset", "clear", "nopas", "nocom", "db="];
        let rule = self.rule.to_ascii_lowercase();
        rule.iter().any(|byte| b"><#!".contains(byte))
            || !RULE_PREFIXES.iter().any(|prefix| rule.starts_with(prefix.as_bytes()))
    }
}

#[derive(Clone)]
pub struct User {
    pub name: Box<[u8]>,
    pub(crate) is_enabled: bool,
    is_nopass: bool,
    /// Stored only for ACL LIST and GETUSER: RESTORE validates every payload.
    skip_sanitize_payload: bool,
    /// SHA-256, in hexadecimal. The passwords themselves are not kept.
    pub(crate) password_hashes: Vec<String>,
    /// The first is the root selector. The others were given in parentheses.
    pub(crate) selectors: Vec<Selector>,
}

impl User {
    /// Creates a disabled user with no permissions.
    pub fn new(name: &[u8], table: &CommandTable, config: &Config) -> Result<Self, &'static str> {
        match name {
            [] => Err("Usernames can't be empty"),
            _ if !is_word(name) => Err("Usernames can't contain spaces or null characters"),
            _ => Ok(Self::without_permissions(name, table, config.acl_pubsub_default)),
        }
    }

    fn without_permissions(name: &[u8], table: &CommandTable, channels: PubsubDefault) -> Self {
        Self {
            name: name.into(),
            is_enabled: false,
            is_nopass: false,
            skip_sanitize_payload: false,
            password_hashes: Vec::new(),
            selectors: vec![Selector::new(table, channels)],
        }
    }

    /// The default user if none is configured: it has all permissions, and `requirepass`.
    pub(crate) fn default_user(table: &CommandTable, config: &Config) -> Self {
        Self::without_permissions(DEFAULT_USER, table, config.acl_pubsub_default)
            .with_rules(&["on", "~*", "&*", "+@all"], table, config)
            .unwrap_or_else(|_| unreachable!("the default rules are valid"))
            .with_only_password(config.requirepass.as_deref())
    }

    pub(crate) fn with_only_password(self, password: Option<&[u8]>) -> Self {
        let password_hashes = password.map(hash_password).into_iter().collect();
        Self { is_nopass: password.is_none(), password_hashes, ..self }
    }

    /// Applies rules from left to right.
    pub(crate) fn with_rules(
        mut self,
        rules: &[impl AsRef<[u8]>],
        table: &CommandTable,
        config: &Config,
    ) -> Result<Self, RuleError> {
        for (rule, number) in join_selectors(rules)?.into_iter().zip(1..) {
            self.apply_rule(&rule, table, config.acl_pubsub_default).map_err(|kind| RuleError {
                rule,
                number,
                kind,
            })?;
        }
        Ok(self)
    }

    fn apply_rule(
        &mut self,
        rule: &[u8],
        table: &CommandTable,
        channels: PubsubDefault,
    ) -> Result<(), RuleErrorKind> {
        match &rule.to_ascii_lowercase()[..] {
            b"" => {}
            b"on" => self.is_enabled = true,
            b"off" => self.is_enabled = false,
            b"sanitize-payload" => self.skip_sanitize_payload = false,
            b"skip-sanitize-payload" => self.skip_sanitize_payload = true,
            b"nopass" => {
                self.is_nopass = true;
                self.password_hashes.clear();
            }
            b"resetpass" => {
                self.is_nopass = false;
                self.password_hashes.clear();
            }
            b"clearselectors" => self.selectors.truncate(1),
            b"reset" => *self = Self::without_permissions(&self.name, table, channels),
            [b'>', ..] => self.add_password(hash_password(&rule[1..])),
            [b'#', ..] => self.add_password(parse_hash(&rule[1..])?),
            [b'<', ..] => self.remove_password(&hash_password(&rule[1..]))?,
            [b'!', ..] => self.remove_password(&parse_hash(&rule[1..])?)?,
            [b'(', .., b')'] => {
                let mut selector = Selector::new(table, channels);
                for rule in split_words(&rule[1..rule.len() - 1]) {
                    // Read back from a file, that would close the selector.
                    if rule.ends_with(b")") {
                        return Err(RuleErrorKind::Syntax);
                    }
                    selector.apply_rule(table, rule)?;
                }
                self.selectors.push(selector);
            }
            _ => self.selectors[0].apply_rule(table, rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: String) {
        self.is_nopass = false;
        if !self.password_hashes.contains(&hash) {
            self.password_hashes.push(hash);
        }
    }

    fn remove_password(&mut self, hash: &str) -> Result<(), RuleErrorKind> {
        let index = self.password_hashes.iter().position(|known| known == hash);
        self.password_hashes.remove(index.ok_or(RuleErrorKind::NoSuchPassword)?);
        Ok(())
    }

    pub(crate) fn is_nopass(&self) -> bool {
        self.is_nopass
    }

    /// Whether a client may use this user without authenticating.
    pub(crate) fn allows_unauthenticated(&self) -> bool {
        self.is_enabled && self.is_nopass
    }

    /// Returns the enabled user that matches `name` and `password`. To prevent timing attacks, the
    /// password is hashed even for an unknown name, and every hash is compared in full.
    pub(crate) fn authenticate<'a>(
        users: &'a Users,
        name: &[u8],
        password: &[u8],
    ) -> Option<&'a Rc<Self>> {
        let password_hash = std::hint::black_box(hash_password(password));
        users.get(name).filter(|user| {
            let matches = user.password_hashes.iter().fold(Choice::from(0), |matches, known| {
                matches | known.as_bytes().ct_eq(password_hash.as_bytes())
            });
            user.is_enabled && (user.is_nopass || matches.into())
        })
    }

    pub(crate) fn is_restricted(&self) -> bool {
        !self.selectors.iter().any(Selector::allows_everything)
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec![if self.is_enabled { "on" } else { "off" }];
        flags.extend(self.is_nopass.then_some("nopass"));
        flags.push(if self.skip_sanitize_payload {
            "skip-sanitize-payload"
        } else {
            "sanitize-payload"
        });
        flags
    }

    /// The rules that recreate this user from a new one.
    pub(crate) fn format_rules(&self) -> Vec<Vec<u8>> {
        let mut rules: Vec<Vec<u8>> = self.flags().into_iter().map(Vec::from).collect();
        rules.extend(self.password_hashes.iter().map(|hash| format!("#{hash}").into()));
        rules.extend(self.selectors[0].format_rules());
        let enclose =
            |selector: &Selector| [b"(", &selector.format_rules().join(&b' ')[..], b")"].concat();
        rules.extend(self.selectors[1..].iter().map(enclose));
        rules
    }

    /// Its line of ACL LIST and of the ACL file.
    pub fn format_line(&self) -> Vec<u8> {
        [b"user", &*self.name, &self.format_rules().join(&b' ')].join(&b' ')
    }
}

/// Merges the `words` of each parenthesized selector into one rule.
fn join_selectors(words: &[impl AsRef<[u8]>]) -> Result<Vec<Vec<u8>>, RuleError> {
    let mut rules = Vec::new();
    let mut words = words.iter().map(AsRef::as_ref);
    while let Some(first) = words.next() {
        let mut rule = first.to_vec();
        while rule.starts_with(b"(") && !rule.ends_with(b")") {
            let unmatched = || RuleError {
                rule: first.into(),
                number: rules.len() + 1,
                kind: RuleErrorKind::UnmatchedParenthesis,
            };
            rule.push(b' ');
            rule.extend_from_slice(words.next().ok_or_else(unmatched)?);
        }
        rules.push(rule);
    }
    Ok(rules)
}

/// Rules have no quoting: white space always separates them.
pub(crate) fn split_words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}
