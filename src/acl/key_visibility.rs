//! Which users may read a key. Compression keeps keys with different readers apart.

use std::rc::Rc;

use super::selector::{READ, WRITE};
use super::user::{User, Users};

impl User {
    /// Whether no key pattern or database rule hides a key from the user.
    pub(crate) fn has_access_to_all_keys(&self) -> bool {
        self.selectors
            .iter()
            .any(|selector| selector.databases.is_none() && selector.allows_every_key(READ))
    }

    fn has_key_permission(&self, db: usize, key: &[u8], permission: u8) -> bool {
        self.selectors.iter().any(|selector| {
            selector.databases.as_ref().is_none_or(|databases| databases.contains(db))
                && selector.allows_key(key, permission)
        })
    }
}

/// The users who may access some keys, but not read all.
#[derive(Clone, Default)]
pub(crate) struct KeyVisibility(Vec<Rc<User>>);

impl KeyVisibility {
    pub(crate) fn new(users: &Users) -> Self {
        let is_partial = |user: &&Rc<User>| {
            !user.has_access_to_all_keys()
                && user.selectors.iter().any(|selector| !selector.key_rules().is_empty())
        };
        Self(users.values().filter(is_partial).cloned().collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The indexes of the users who may read `key` of database `db`. Returns `None` if one may
    /// write it without reading it, since appended text would then be compressed with a secret.
    pub(crate) fn find_readers(&self, db: usize, key: &[u8]) -> Option<Vec<u32>> {
        let mut readers = Vec::new();
        for (index, user) in (0..).zip(&self.0) {
            if user.has_key_permission(db, key, READ) {
                readers.push(index);
            } else if user.has_key_permission(db, key, WRITE) {
                return None;
            }
        }
        Some(readers)
    }

    /// Whether both have the same key patterns and databases. Passwords, for example, may differ.
    pub(crate) fn has_same_rules(&self, other: &Self) -> bool {
        let list_rules = |user: &User| {
            let selectors = user.selectors.iter();
            selectors
                .map(|selector| (selector.key_rules(), selector.database_rule()))
                .collect::<Vec<_>>()
        };
        self.0.len() == other.0.len()
            && self.0.iter().zip(&other.0).all(|(first, second)| {
                Rc::ptr_eq(first, second) || list_rules(first) == list_rules(second)
            })
    }
}
