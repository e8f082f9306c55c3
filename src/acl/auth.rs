//! The set of users.

use std::rc::Rc;

use super::file::{compile_users, read_user_lines};
use super::log::AclLog;
use super::user::{DEFAULT_USER, User, Users};
use crate::command_table::CommandTable;
use crate::config::{self, Config, UserLine};

/// The users and the ACL log.
pub struct AccessControl {
    /// Always has the default user. After a change, call `Clients::update_users`.
    users: Users,
    /// It rises with each change to `users`.
    version: u64,
    pub log: AclLog,
}

impl AccessControl {
    pub fn new(table: &CommandTable, config: &Config) -> Result<Self, config::Error> {
        Ok(Self {
            users: compile_users(&read_user_lines(config)?, table, config)?,
            version: 0,
            log: AclLog::default(),
        })
    }

    pub fn users(&self) -> &Users {
        &self.users
    }

    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn default_user(&self) -> &Rc<User> {
        &self.users[DEFAULT_USER]
    }

    /// Replaces all users with those that `lines` define. On error, they are unchanged.
    pub(crate) fn replace_users(
        &mut self,
        lines: &[UserLine],
        table: &CommandTable,
        config: &Config,
    ) -> Result<(), config::Error> {
        self.version += 1;
        self.users = compile_users(lines, table, config)?;
        Ok(())
    }

    /// Adds a user, or replaces the one of that name.
    pub(crate) fn upsert_user(&mut self, user: User) {
        self.version += 1;
        self.users.insert(user.name.clone(), Rc::new(user));
    }

    /// Returns whether the user existed. `name` must not be the default user's.
    pub(crate) fn remove_user(&mut self, name: &[u8]) -> bool {
        self.version += 1;
        self.users.remove(name).is_some()
    }

    /// Makes `password` the default user's only password, for `requirepass`.
    pub(crate) fn set_default_password(&mut self, password: Option<&[u8]>) {
        self.upsert_user(User::clone(self.default_user()).with_only_password(password));
    }

    /// The user `name`, if it accepts `password`.
    pub(crate) fn authenticate(&self, name: &[u8], password: &[u8]) -> Option<&Rc<User>> {
        User::authenticate(&self.users, name, password)
    }
}
