//! Blocks a client until replicas have caught up: WAIT, WAITAOF and SHUTDOWN.

use crate::client::{BlockReason, ClientId};
use crate::config::ShutdownFlags;
use crate::engine::state::sliced::WriteFilter;
use crate::engine::{CommandContext, State};
use crate::replication::WaitTarget;
use crate::resp::{CommandResult, Error, Replied};

impl State {
    /// Removes the waiter of client `id`, if any, and returns its counts for the reply.
    pub(crate) fn finish_wait(&mut self, id: ClientId) -> Option<WaitTarget> {
        self.replication.finish_wait(id, self.get_aof_progress())
    }
}

impl CommandContext<'_> {
    pub(crate) fn wait_for_acks(
        &mut self,
        target: WaitTarget,
        deadline_ms: Option<i64>,
    ) -> CommandResult {
        self.state.flush_to_backlog();
        let aof = self.state.get_aof_progress();
        let waiter = self.state.replication.create_waiter(target, self.get_last_write_position());
        let acks = waiter.count_acks(&self.state.replication.replicas, aof);
        if target.is_met_by(acks) || !self.may_block() {
            return Ok(acks.add_reply(self.reply));
        }
        self.state.replication.add_waiter(self.client, waiter);
        let reason = match target {
            WaitTarget::Applied { .. } => BlockReason::Replicas,
            WaitTarget::Synced { .. } => BlockReason::AofOffset,
        };
        self.block_for(reason, deadline_ms)
    }

    pub(super) fn unblock_satisfied_waiters(&mut self) {
        for id in self.state.replication.list_satisfied_waiters(self.state.get_aof_progress()) {
            self.unblock(id, None);
        }
    }

    /// Exits, for SHUTDOWN or a signal, once the replicas have acknowledged every write.
    pub(crate) fn shut_down(&mut self, flags: ShutdownFlags) -> CommandResult {
        // During a script or a load, the data set is not saved.
        if !self.state.in_nested_event_loop {
            self.complete_sliced_writes(WriteFilter::All);
        }
        let timeout_ms = self.state.config.shutdown_timeout.saturating_mul(1000) as i64;
        self.state.flush_to_backlog();
        // During a script or a load, nothing is sent to replicas.
        if flags.contains(ShutdownFlags::NOW)
            || timeout_ms == 0
            || self.state.in_nested_event_loop
            || !self.state.replication.has_lagging_replica()
        {
            return self.save_position_and_exit(flags).map(|()| Replied);
        }
        let deadline_ms = self.state.monotonic_ms.saturating_add(timeout_ms);
        let client = Some(self.client).filter(|&id| id != ClientId::SERVER);
        self.state.replication.begin_shutdown(flags, deadline_ms, client);
        self.update_replication_flags();
        if client.is_some() { self.block_for(BlockReason::Shutdown, None) } else { Ok(Replied) }
    }

    /// Aborts a shutdown that is waiting for replicas, and returns whether there was one.
    pub(crate) fn abort_shutdown(&mut self) -> bool {
        let Some(clients) = self.state.replication.abort_shutdown() else { return false };
        for id in clients {
            self.unblock(id, Some(Error::new("ERR Errors trying to SHUTDOWN. Check logs.")));
        }
        self.update_replication_flags();
        true
    }

    /// [`Self::exit`], with the position stored in the files that it leaves.
    pub(super) fn save_position_and_exit(&mut self, flags: ShutdownFlags) -> Result<(), Error> {
        let mut position = None;
        if !self.state.in_nested_event_loop {
            position = self.with_replication(|replication, env| replication.get_position(env));
        }
        if let Some(position) = &position {
            self.state.flush_aof(self.keys.now_ms());
            self.state.persistence.annotate_aof(position.to_annotation(), &self.state.config);
        }
        self.state.replication.exit_position = position;
        let result = self.exit(flags);
        self.state.replication.exit_position = None;
        result
    }
}
