//! Client connection, reset and disconnection, and server exit.

use super::CommandContext;
use crate::client::{ClientFlags, ClientId, Peer, SubscriptionKind};
use crate::config::ShutdownFlags;
use crate::resp::{Error, Protocol};

const PROTECTED_MODE: Error = Error::new(
    "DENIED Redis is running in protected mode: no password is set, so only clients on this \
     machine are served. From this machine, set one with CONFIG SET requirepass, or if the network \
     is trusted say CONFIG SET protected-mode no. Put the same in the configuration file, or on \
     the command line, to keep it.",
);

impl CommandContext<'_> {
    /// Creates a client for a new connection, or returns the error to send before closing it.
    pub fn connect(&mut self, peer: Peer) -> Result<ClientId, Error> {
        let state = &mut *self.state;
        let needs_password = !state.acl.default_user().is_nopass();
        let rejection = if state.clients.count() >= state.config.maxclients {
            Some(Error::new("ERR max number of clients reached"))
        } else if let Some(cluster) = &state.cluster
            // The two links with each peer must not run out of file descriptors.
            && state.clients.count() + 2 * (cluster.topology.node_count() - 1) >= state.config.maxclients
        {
            Some(Error::new("ERR max number of clients + cluster connections reached"))
        } else {
            (state.config.protected_mode && !needs_password && !peer.is_local())
                .then_some(PROTECTED_MODE)
        };
        if let Some(rejection) = rejection {
            state.stats.connections_rejected += 1;
            return Err(rejection);
        }
        state.stats.connections_received += 1;
        let id = state.clients.add(peer, state.clock.monotonic_ms());
        state.clients[id].reset_auth(&state.acl);
        Ok(id)
    }

    /// Restores the running client's initial state, as RESET does.
    pub(crate) fn reset_client(&mut self) {
        self.clear_blocked_state(self.client);
        self.remove_replication_client();
        self.end_transaction();
        self.end_tracking();
        for topic in SubscriptionKind::ALL {
            self.unsubscribe_all(topic, |_, _| {});
        }
        let client = &mut self.state.clients[self.client];
        client.flags &= ClientFlags::STOPPED;
        client.name = Box::default();
        self.reply.protocol = Protocol::Resp2;
        client.reply.protocol = Protocol::Resp2;
        self.keys.select(0);
        client.reset_auth(&self.state.acl);
    }

    /// Removes a client whose connection has closed.
    pub fn disconnect(&mut self, id: ClientId) {
        self.detach_sliced_command(id);
        self.remove_lock_waiter(id);
        self.run_as_client(id, |cx| cx.reset_client());
        let has_overflowed = self.state.clients[id].output_state.has_overflowed;
        self.state.stats.output_limit_disconnections += u64::from(has_overflowed);
        self.state.client_evictor.release_client(&mut self.state.clients[id]);
        self.state.tracking.record_disconnect(self.state.clients[id].tracked_key_count);
        self.state.clients.remove(id);
    }

    /// Makes the server exit at the end of this event loop iteration.
    pub(crate) fn exit(&mut self, flags: ShutdownFlags) -> Result<(), Error> {
        if !self.state.in_nested_event_loop {
            self.poll_all_file_commands(true);
        }
        self.persist_for_exit(flags)?;
        // A failure has been logged, and nothing that is unsaved has been acted on.
        _ = self.state.save_nodes_file();
        self.state.is_stopping = true;
        Ok(())
    }

    /// Applies options that may have changed.
    pub(crate) fn configure(&mut self) {
        self.keys.configure(&self.state.config);
        self.state.buffer_pools.update_limits(self.state.config.maxmemory);
        self.configure_eviction();
        self.configure_replication();
        if let Some(cluster) = &mut self.state.cluster {
            cluster.configure(&self.state.config);
        }
        self.state.stats.tracks_latency = self.state.config.latency_tracking;
        self.state.output_limiter.configure(self.state.config.client_output_buffer_limit);
        self.update_observers();
        self.update_listeners();
    }
}
