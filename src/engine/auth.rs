//! Authentication and ACL checks for the running client. Each denial is counted and logged.

use super::{CommandContext, Origin};
use crate::acl::{Denial, DenialContext, DenialEvent, DenialReason};
use crate::client::ClientFlags;
use crate::command_table::CommandEntry;
use crate::config::TlsClientUser;
use crate::resp::{Args, Error};

impl CommandContext<'_> {
    /// On failure the client keeps its user, and `command` is recorded in the ACL log.
    pub(crate) fn authenticate(
        &mut self,
        command: &[u8],
        name: &[u8],
        password: &[u8],
    ) -> Result<(), Error> {
        if self.state.clients[self.client].authenticate(&self.state.acl, name, password) {
            return Ok(());
        }
        self.log_denial(DenialReason::Auth, command, name);
        Err(Error::new("WRONGPASS invalid username-password pair or user is disabled."))
    }

    /// Authenticates a TLS client as the user that its certificate's CN names, if
    /// `tls-auth-clients-user` says so. If that user is unknown or off, the client stays `default`.
    pub(crate) fn authenticate_by_certificate(&mut self, common_name: &[u8]) {
        if self.state.config.tls_auth_clients_user == TlsClientUser::Off || common_name.is_empty() {
            return;
        }
        let client = &mut self.state.clients[self.client];
        if !client.authenticate_by_certificate(&self.state.acl, common_name) {
            self.log_denial(DenialReason::TlsCertificate, b"", common_name);
        }
    }

    /// Call it after adding, changing or removing users.
    pub(crate) fn update_client_users(&mut self) {
        self.state.clients.update_users(&self.state.acl, self.client);
    }

    /// Rejects and logs a command that the running client's user may not run.
    #[inline]
    pub(crate) fn authorize(&mut self, entry: &CommandEntry, args: Args<'_>) -> Result<(), Error> {
        let client = &mut self.state.clients[self.client];
        let is_queued = self.origin == Origin::Client && client.flags.contains(ClientFlags::MULTI);
        client
            .check_permissions(entry, args, self.keys.selected(), is_queued)
            .map_err(|denial| self.report_denial(denial, entry, args))
    }

    /// Whether the running client could run a command.
    pub(crate) fn is_permitted(&self, entry: &CommandEntry, args: Args<'_>) -> bool {
        let user = self.state.clients[self.client].user.as_ref();
        user.is_none_or(|user| user.check(entry, args, self.keys.selected()).is_ok())
    }

    /// Whether this command may read keys that its arguments do not name, as SORT's patterns do.
    pub(crate) fn may_read_any_key(&self, args: Args<'_>) -> bool {
        let Some(user) = &self.state.clients[self.client].user else { return true };
        if self.origin.is_replay() {
            return true;
        }
        let entry = self.state.table.find(args);
        entry.is_some_and(|entry| user.may_read_any_key(entry, args, self.keys.selected()))
    }

    /// Whether this command may show `key` of database `db`, which its arguments do not name.
    pub(crate) fn may_read_key(&self, args: Args<'_>, db: usize, key: &[u8]) -> bool {
        let Some(user) = &self.state.clients[self.client].user else { return true };
        self.state.table.find(args).is_some_and(|entry| user.may_read_key(entry, args, db, key))
    }

    /// Logs the denial of a command, and returns its error reply.
    #[cold]
    fn report_denial(&mut self, denial: Denial, entry: &CommandEntry, args: Args<'_>) -> Error {
        let user_name = self.state.clients[self.client].user_name().to_vec();
        self.log_denial(denial.reason(), denial.object(entry, args), &user_name);
        denial.to_error(&user_name, entry, args, self.get_denial_context())
    }

    fn log_denial(&mut self, reason: DenialReason, object: &[u8], user_name: &[u8]) {
        self.state.stats.access_denials[reason as usize] += 1;
        let event = DenialEvent::new(reason, self.get_denial_context(), object, user_name);
        let client_info = self.format_client_info(&self.state.clients[self.client]);
        let max_len = self.state.config.acllog_max_len;
        self.state.acl.log.record(event, client_info, self.state.clock.unix_time_ms(), max_len);
    }

    fn get_denial_context(&self) -> DenialContext {
        let is_in_multi = self.state.clients[self.client].flags.contains(ClientFlags::MULTI);
        match self.origin {
            Origin::Script => DenialContext::Script,
            Origin::Exec => DenialContext::Exec,
            _ if is_in_multi => DenialContext::Multi,
            _ => DenialContext::TopLevel,
        }
    }
}
