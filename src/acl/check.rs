//! Whether a user may run a command.

use super::log::{DenialContext, DenialReason};
use super::selector::{READ, Selector, required_permissions};
use super::user::User;
use crate::command_table::{ChannelArgs, CommandEntry, Flags};
use crate::resp::{Args, Error};

/// The reason for a denial, and the index of the denied argument. Of several selectors' denials the
/// greatest is reported, since that selector came closest to allowing the command.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial(DenialReason, usize);

impl Denial {
    pub fn reason(self) -> DenialReason {
        self.0
    }

    /// What was denied.
    pub(crate) fn object<'a>(self, entry: &'a CommandEntry, args: Args<'a>) -> &'a [u8] {
        if self.1 == 0 { entry.name.as_bytes() } else { &args[self.1] }
    }

    /// The detailed message, for an administrator.
    pub(crate) fn format_verbose(
        self,
        user_name: &[u8],
        entry: &CommandEntry,
        args: Args<'_>,
    ) -> Vec<u8> {
        if self.0 == DenialReason::Database {
            let denied = b" has no permissions to access database ";
            return [b"User ", user_name, denied, self.object(entry, args)].concat();
        }
        let verb: &[u8] = if self.0 == DenialReason::Command { b"run" } else { b"access" };
        let object = self.object(entry, args);
        let kind = self.0.name().as_bytes();
        [b"User ", user_name, b" has no permissions to ", verb, b" the '", object, b"' ", kind]
            .concat()
    }

    /// The error reply. It omits key names, which in a script the client may not be allowed to see.
    pub(crate) fn to_error(
        self,
        user_name: &[u8],
        entry: &CommandEntry,
        args: Args<'_>,
        context: DenialContext,
    ) -> Error {
        let brief = match self.0 {
            DenialReason::Command => self.format_verbose(user_name, entry, args),
            DenialReason::Database => b"No permissions to access database".into(),
            reason => format!("No permissions to access a {}", reason.name()).into(),
        };
        match context {
            DenialContext::Script => Error::from_parts(&[b"ERR ACL failure in script: ", &brief]),
            DenialContext::Exec => Error::from(format!(
                "NOPERM ACLs rules changed between the moment the transaction was accumulated and \
                 the EXEC call. This command is no longer allowed for the following reason: no \
                 permission to {}",
                match self.0 {
                    DenialReason::Command => "execute the command or subcommand",
                    DenialReason::Database => "access the database",
                    DenialReason::Key => "touch the specified keys",
                    _ => "access one of the channels used as arguments",
                }
            )),
            _ => Error::from_parts(&[b"NOPERM ", &brief]),
        }
    }
}

impl Selector {
    #[inline]
    fn check(&self, entry: &CommandEntry, args: Args<'_>, db: usize) -> Result<(), Denial> {
        if let Some(databases) = &self.databases
            && let Some(index) = databases.find_denied(entry, args, db)
        {
            return Err(Denial(DenialReason::Database, index));
        }
        // A user with no permissions must still be able to run AUTH, HELLO, QUIT and RESET.
        if !self.commands.allows(entry, args) && !entry.flags.contains(Flags::NO_AUTH) {
            return Err(Denial(DenialReason::Command, 0));
        }
        if entry.flags.contains(Flags::PUBSUB) {
            return self.check_channels(entry, args);
        }
        let mut denial = None;
        entry.find_keys(args, |index, access| {
            if denial.is_none() && !self.allows_key(&args[index], required_permissions(access)) {
                denial = Some(Denial(DenialReason::Key, index));
            }
        });
        denial.map_or(Ok(()), Err)
    }

    fn check_channels(&self, entry: &CommandEntry, args: Args<'_>) -> Result<(), Denial> {
        let (mut channels, are_patterns) = match entry.channels {
            ChannelArgs::None => return Ok(()),
            ChannelArgs::First => (1..2, false),
            ChannelArgs::EveryArg => (1..args.len(), false),
            ChannelArgs::Patterns => (1..args.len(), true),
        };
        let denied = channels.find(|&index| !self.allows_channel(&args[index], are_patterns));
        denied.map_or(Ok(()), |index| Err(Denial(DenialReason::Channel, index)))
    }
}

impl User {
    /// The arity has been checked. `db` is the database in which the command would run.
    #[inline]
    pub fn check(&self, entry: &CommandEntry, args: Args<'_>, db: usize) -> Result<(), Denial> {
        let mut closest_denial = Denial(DenialReason::Database, 0);
        for selector in &self.selectors {
            let Err(denial) = selector.check(entry, args, db) else { return Ok(()) };
            closest_denial = closest_denial.max(denial);
        }
        Err(closest_denial)
    }

    /// Whether one selector allows both the command in database `db` and reading `key`.
    pub(crate) fn may_read_key(
        &self,
        entry: &CommandEntry,
        args: Args<'_>,
        db: usize,
        key: &[u8],
    ) -> bool {
        self.selectors.iter().any(|selector| {
            selector.allows_key(key, READ) && selector.check(entry, args, db).is_ok()
        })
    }

    /// Whether one selector allows both the command and reading every key.
    pub(crate) fn may_read_any_key(&self, entry: &CommandEntry, args: Args<'_>, db: usize) -> bool {
        self.selectors.iter().any(|selector| {
            selector.allows_every_key(READ) && selector.check(entry, args, db).is_ok()
        })
    }
}
