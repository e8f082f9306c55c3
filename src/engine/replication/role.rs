//! Role changes, and the restrictions that a role puts on commands.

use crate::client::ClientFlags;
use crate::command_table::{Acl, CommandEntry, Flags};
use crate::config::{OomScoreMode, PrimaryAddress};
use crate::engine::state::sliced::WriteFilter;
use crate::engine::{CommandContext, Origin, ServerFlags, State};
use crate::replication::Failover;
use crate::resp::Error;

impl CommandContext<'_> {
    /// Becomes a replica of `primary` or, with `None`, a primary.
    pub(crate) fn set_primary(&mut self, primary: Option<PrimaryAddress>) {
        self.complete_sliced_writes(WriteFilter::All);
        self.with_replication(|replication, env| replication.set_primary(env, primary.as_ref()));
        if primary.is_some() {
            self.unblock_all_clients();
        }
        self.state.config.replicaof = primary;
        if self.state.config.oom_score_adj != OomScoreMode::No {
            self.state.update_oom_score();
        }
        self.update_replication_flags();
    }

    /// A replica must neither pop for a blocked client, nor answer WAIT with another's writes.
    fn unblock_all_clients(&mut self) {
        const UNBLOCKED: Error = Error::new(
            "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
        );
        let waiting = self
            .state
            .clients
            .iter()
            .filter(|client| client.blocked.is_some() && !client.is_waiting_for_file());
        for id in waiting.map(|client| client.id).collect::<Vec<_>>() {
            self.unblock(id, Some(UNBLOCKED));
            self.state.clients[id].flags |= ClientFlags::CLOSING;
        }
    }

    /// Applies `replicaof` at start-up, and the other replication options when they change.
    pub(crate) fn configure_replication(&mut self) {
        if self.state.config.replicaof.is_some() && !self.state.replication.is_replica() {
            self.set_primary(self.state.config.replicaof.clone());
        }
        self.update_replication_flags();
    }

    /// Updates the server flags that depend on the role and on the state of the links.
    pub(in crate::engine) fn update_replication_flags(&mut self) {
        self.state.replication.detect_local_writes(self.keys);
        let good_replicas =
            self.state.replication.replicas.count_good(&self.state.config, self.state.monotonic_ms);
        let State { replication, config, server_flags, .. } = &mut *self.state;
        let is_replica = replication.is_replica();
        server_flags.set(ServerFlags::READ_ONLY, is_replica && config.replica_read_only);
        let refuses_stale_reads = replication.is_link_down() && !config.replica_serve_stale_data;
        server_flags.set(ServerFlags::STALE, refuses_stale_reads || replication.is_inconsistent());
        server_flags.set(
            ServerFlags::TOO_FEW_REPLICAS,
            !is_replica && good_replicas.is_some_and(|good| good < config.min_replicas_to_write),
        );
        let is_failover_or_shutdown = replication.pauses_writes();
        if is_failover_or_shutdown != server_flags.contains(ServerFlags::FAILOVER_OR_SHUTDOWN) {
            server_flags.toggle(ServerFlags::FAILOVER_OR_SHUTDOWN);
            self.state.clients.resume_postponed();
        }
        let is_writable_replica = is_replica && !self.state.config.replica_read_only;
        if is_writable_replica != self.state.replication.local_expiry.is_enabled {
            self.state.replication.local_expiry.is_enabled = is_writable_replica;
            self.update_listeners();
        }
        self.update_expire_mode();
    }

    /// The replication checks of `check_command`. `flags` are the command's effective flags.
    pub(crate) fn check_replication_state(
        &self,
        command_entry: &CommandEntry,
        flags: Flags,
    ) -> Result<(), Error> {
        let server_flags = self.state.server_flags;
        let is_write = flags.contains(Flags::WRITE);
        // A script without declared flags may not run on stale data.
        let is_undeclared_script =
            command_entry.acl.contains(Acl::SCRIPTING) && flags.contains(Flags::MAY_REPLICATE);
        let may_be_stale = flags.contains(Flags::STALE) && !is_undeclared_script;
        Err(Error::new(match self.origin {
            // The transaction was checked as a whole.
            Origin::Exec => return Ok(()),
            _ if is_write && server_flags.contains(ServerFlags::TOO_FEW_REPLICAS) => {
                "NOREPLICAS Not enough good replicas to write."
            }
            _ if is_write && server_flags.contains(ServerFlags::READ_ONLY) => {
                "READONLY You can't write against a read only replica."
            }
            _ if may_be_stale || !server_flags.contains(ServerFlags::STALE) => return Ok(()),
            Origin::Script => "ERR Can not execute the command on a stale replica",
            _ if self.state.replication.is_inconsistent() => {
                "MASTERDOWN Link with MASTER is down and the data set is incomplete until a full sync."
            }
            _ => "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
        }))
    }

    pub(crate) fn begin_failover(&mut self, failover: Failover) {
        self.complete_sliced_writes(WriteFilter::All);
        self.state.replication.begin_failover(failover);
        self.update_replication_flags();
    }

    pub(crate) fn abort_failover(&mut self, reason: &str) {
        let action = self.state.replication.abort_failover(reason);
        self.run_replication_action(action);
        self.update_replication_flags();
    }
}
