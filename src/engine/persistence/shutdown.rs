//! Saves the data set at shutdown.

use std::io;

use crate::client::ClientFlags;
use crate::config::ShutdownFlags;
use crate::engine::{CommandContext, ServerFlags};
use crate::persistence::Persistence;
use crate::resp::Error;

impl CommandContext<'_> {
    /// Flushes the AOF and saves the RDB file for shutdown, according to `flags`.
    pub(crate) fn persist_for_exit(&mut self, flags: ShutdownFlags) -> Result<(), Error> {
        // A partially loaded data set must not replace a complete one.
        if self.state.server_flags.contains(ServerFlags::LOADING) {
            return Ok(());
        }
        let saved = self.save_for_exit(flags);
        if saved.is_err() && !flags.contains(ShutdownFlags::FORCE) {
            return Err(Error::new("ERR Errors trying to SHUTDOWN. Check logs."));
        }
        self.state.persistence.aof.record_shutdown();
        if self.state.in_nested_event_loop {
            self.discard_unsent_replies();
        }
        Ok(())
    }

    /// The writes of an interrupted script, and of its enclosing transaction, are not saved. So
    /// neither its client nor one that those writes unblock may get a reply.
    fn discard_unsent_replies(&mut self) {
        let clients = self.state.clients.iter();
        let ids: Vec<_> = clients
            .filter(|client| !client.flags.contains(ClientFlags::REPLICA))
            .map(|client| client.id)
            .collect();
        for id in ids {
            self.state.clients.kill(id);
        }
    }

    fn save_for_exit(&mut self, flags: ShutdownFlags) -> io::Result<()> {
        self.state.flush_aof(self.keys.now_ms());
        self.with_persistence(Persistence::prepare_shutdown);
        if self.state.replication.is_inconsistent() {
            log::warn!("Not saving on shutdown: the data set is incomplete until a full sync");
            if flags.contains(ShutdownFlags::SAVE) {
                return Err(io::ErrorKind::InvalidData.into());
            }
            return Ok(());
        }
        let state = &self.state;
        let jobs = state.persistence.list_shutdown_jobs(
            &state.config,
            flags,
            state.in_nested_event_loop,
        )?;
        jobs.into_iter().try_for_each(|kind| self.run_job(kind))
    }
}
