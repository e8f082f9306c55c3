//! The checks before a command is executed, for commands of every origin.

use super::state::sliced::WriteFilter;
use super::{CommandContext, Origin, ServerFlags};
use crate::client::ClientFlags;
use crate::command_table::{CommandEntry, Flags};
use crate::resp::{Args, Error};

pub(crate) enum Rejection {
    Error(Error),
    /// The request stays in the input until
    /// [`Clients::resume_postponed`](crate::client::registry::Clients::resume_postponed). Only for
    /// [`Origin::Client`] and [`Origin::Primary`].
    Postpone,
    /// The request stays in the input until its key locks are free.
    Locked,
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl CommandContext<'_> {
    /// Checks the arity, and the restrictions of `client_flags` and the server flags.
    #[inline(always)]
    pub(crate) fn check_command(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
        client_flags: ClientFlags,
    ) -> Result<(), Rejection> {
        if !entry.accepts_arg_count(args.len()) {
            return Err(Error::wrong_arity(entry.name).into());
        }
        if client_flags.is_empty() && self.state.server_flags.is_empty() {
            return Ok(());
        }
        if client_flags == ClientFlags::MULTI
            && self.state.server_flags.is_empty()
            && !entry.flags.contains(Flags::NO_MULTI)
        {
            return Ok(());
        }
        if self.state.server_flags == ServerFlags::CLUSTER && client_flags.is_empty() {
            return self.check_cluster_command(entry, args);
        }
        self.check_command_slow_path(entry, args)
    }

    /// The check for an ordinary client of an otherwise unrestricted cluster node.
    #[inline(never)]
    fn check_cluster_command(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
    ) -> Result<(), Rejection> {
        if self.is_served_locally(entry, args) {
            return Ok(());
        }
        self.check_command_slow_path(entry, args)
    }

    /// The checks are in Redis's order, since that decides which error a client sees.
    #[inline(never)]
    fn check_command_slow_path(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
    ) -> Result<(), Rejection> {
        // Commands from the AOF or the primary have already been executed, and cannot be rejected.
        if self.origin.is_replay() {
            if self.origin == Origin::Primary
                && self.state.server_flags.contains(ServerFlags::SNAPSHOT)
            {
                self.check_snapshot(entry, args)?;
            }
            if !self.state.routing.lost_slots.is_empty() {
                self.route_replayed_command(entry, args)?;
            }
            return self.check_key_locks(entry, args);
        }
        let own_flags = match self.state.handlers.get_flag_adjuster(entry) {
            Some(adjust) => adjust(self.state, args, entry.flags),
            None if self.origin == Origin::Script => entry.flags - self.state.ignored_command_flags,
            None => entry.flags,
        };
        let client = &self.state.clients[self.client];
        let server_flags = self.state.server_flags;
        let in_multi = self.origin == Origin::Client && client.flags.contains(ClientFlags::MULTI);
        let flags = if in_multi && entry.flags.contains(Flags::RUNS_TRANSACTION) {
            client.transaction.exec_flags(entry.flags)
        } else {
            own_flags
        };
        if client.flags.contains(ClientFlags::UNAUTHENTICATED) && !flags.contains(Flags::NO_AUTH) {
            return Err(Error::new("NOAUTH Authentication required.").into());
        }
        if in_multi && flags.contains(Flags::NO_MULTI) {
            return Err(Error::new("ERR Command not allowed inside a transaction").into());
        }
        if client.flags.contains(ClientFlags::RESTRICTED) {
            self.authorize(entry, args)?;
        }
        if server_flags.contains(ServerFlags::CLUSTER) {
            self.route_request(entry, args, flags)?;
        }
        if server_flags.contains(ServerFlags::MAXMEMORY) {
            self.check_maxmemory(flags, args)?;
            // Eviction may have removed a key of a slot that is being moved.
            if server_flags.contains(ServerFlags::CLUSTER) {
                self.route_request(entry, args, flags)?;
            }
        }
        // During a failover, a write is postponed until the server's final role is known.
        let may_write = flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE);
        if server_flags.contains(ServerFlags::FAILOVER_OR_SHUTDOWN)
            && may_write
            && self.origin == Origin::Client
            && !self.state.in_nested_event_loop
        {
            return Err(Rejection::Postpone);
        }
        if server_flags.intersects(ServerFlags::ROLE) {
            self.check_replication_state(entry, flags)?;
        }
        let client = &self.state.clients[self.client];
        // In RESP2 a subscriber could not tell a reply from a message.
        if client.flags.contains(ClientFlags::SUBSCRIBED)
            && self.origin == Origin::Client
            && !self.reply.is_resp3()
            && !flags.contains(Flags::WHILE_SUBSCRIBED)
        {
            let allowed = "(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET";
            let rule = format!("only {allowed} are allowed in this context");
            return Err(Error::from(format!("ERR Can't execute '{}': {rule}", entry.name)).into());
        }
        if server_flags.contains(ServerFlags::LOADING) && !flags.contains(Flags::LOADING) {
            return Err(Error::new("LOADING Redis is loading the dataset in memory").into());
        }
        if server_flags.intersects(ServerFlags::BUSY) && !entry.flags.contains(Flags::ALLOW_BUSY) {
            return Err(server_flags.busy_error().into());
        }
        if client.flags.intersects(ClientFlags::MONITOR | ClientFlags::REPLICA)
            && (may_write || flags.contains(Flags::READONLY))
        {
            return Err(Error::new("ERR Replica can't interact with the keyspace").into());
        }
        let pause =
            if may_write { ServerFlags::CLIENT_PAUSE_WRITE } else { ServerFlags::CLIENT_PAUSE_ALL };
        if server_flags.contains(pause)
            && self.origin == Origin::Client
            && !client.flags.contains(ClientFlags::REPLICA)
        {
            return Err(Rejection::Postpone);
        }
        if server_flags.intersects(
            ServerFlags::DISK_ERROR | ServerFlags::SNAPSHOT | ServerFlags::AOF_BACKPRESSURE,
        ) {
            self.check_persistence_state(entry, flags, args)?;
        }
        if self.must_postpone_slot_assignment()
            && entry.assigns_slots()
            && self.origin == Origin::Client
        {
            return Err(Rejection::Postpone);
        }
        if flags.intersects(Flags::AWAITS_WRITES | Flags::STARTS_SNAPSHOT)
            && self.origin == Origin::Client
            && !in_multi
        {
            let is_snapshot = flags.contains(Flags::STARTS_SNAPSHOT);
            let filter = if is_snapshot { WriteFilter::Partial } else { WriteFilter::All };
            if self.should_wait_for_sliced_writes(filter) {
                return Err(Rejection::Postpone);
            }
        }
        self.check_key_locks(entry, args)
    }
}
