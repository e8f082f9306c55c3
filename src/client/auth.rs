//! A client's ACL user: authentication, the check of its commands, and updates when the user changes.

use std::rc::Rc;

use super::{Client, ClientFlags, ClientId, Clients, SubscriptionKind};
use crate::acl::{AccessControl, Denial, User};
use crate::command_table::{CommandEntry, Flags};
use crate::resp::{Arg, Args};

impl Client {
    /// Internal clients have no user, and have all permissions.
    pub(crate) fn user_name(&self) -> &[u8] {
        self.user.as_ref().map_or(b"(superuser)", |user| &user.name)
    }

    /// Sets the default user, as on connect.
    pub(crate) fn reset_auth(&mut self, acl: &AccessControl) {
        let user = acl.default_user();
        self.set_user(Rc::clone(user), user.allows_unauthenticated());
    }

    /// Returns whether `password` is accepted for user `name`. If not, the client keeps its user.
    #[must_use]
    pub(crate) fn authenticate(
        &mut self,
        acl: &AccessControl,
        name: &[u8],
        password: &[u8],
    ) -> bool {
        let Some(user) = acl.authenticate(name, password) else { return false };
        self.set_user(Rc::clone(user), true);
        true
    }

    /// Like [`Self::authenticate`], for a `name` that a TLS certificate has proved.
    #[must_use]
    pub(crate) fn authenticate_by_certificate(&mut self, acl: &AccessControl, name: &[u8]) -> bool {
        let Some(user) = acl.users().get(name).filter(|user| user.is_enabled) else { return false };
        self.set_user(Rc::clone(user), true);
        true
    }

    /// Checks a command against its user. With `is_queued`, it is checked for the database that the
    /// transaction will have selected by then.
    #[inline]
    pub(crate) fn check_permissions(
        &mut self,
        entry: &CommandEntry,
        args: Args<'_>,
        selected_db: usize,
        is_queued: bool,
    ) -> Result<(), Denial> {
        let Some(user) = &self.user else { return Ok(()) };
        if !is_queued {
            return user.check(entry, args, selected_db);
        }
        user.check(entry, args, self.transaction.selected_db.unwrap_or(selected_db))?;
        if entry.flags.contains(Flags::SELECTS_DB)
            && let Ok(db) = args[1].parse_integer()
        {
            self.transaction.selected_db = Some(db as usize);
        }
        Ok(())
    }

    fn set_user(&mut self, user: Rc<User>, is_authenticated: bool) {
        self.is_authenticated = is_authenticated;
        self.flags
            .set(ClientFlags::UNAUTHENTICATED, !is_authenticated && !user.allows_unauthenticated());
        self.flags.set(ClientFlags::RESTRICTED, user.is_restricted());
        self.user = Some(user);
    }

    fn may_keep_subscriptions(&self, user: &User) -> bool {
        SubscriptionKind::ALL.into_iter().all(|kind| {
            self.subscriptions(kind).all(|name| {
                let is_pattern = kind == SubscriptionKind::Pattern;
                user.selectors.iter().any(|selector| selector.allows_channel(name, is_pattern))
            })
        })
    }
}

impl Clients {
    /// Updates each client to the current definition of its user, after a command of `caller`.
    /// Closes it if the user was deleted or may no longer access a channel that it subscribes to.
    pub(crate) fn update_users(&mut self, acl: &AccessControl, caller: ClientId) {
        let outdated = |client: &Client| {
            let old = client.user.as_ref()?;
            let new = acl.users().get(&old.name);
            new.is_none_or(|new| !Rc::ptr_eq(old, new)).then_some((client.id, new))
        };
        for (id, user) in self.iter().filter_map(outdated).collect::<Vec<_>>() {
            let client = &mut self[id];
            if let Some(user) = user {
                client.set_user(Rc::clone(user), client.is_authenticated);
            }
            if user.is_none_or(|user| !client.may_keep_subscriptions(user)) {
                self.close_by_command(id, caller);
            }
        }
    }
}
