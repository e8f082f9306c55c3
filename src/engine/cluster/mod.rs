//! Cluster membership in the engine: gives the state machine its time, its file and the state of
//! replication, and makes the server's role follow it.
//!
//! During a load or a busy script only the bus is served, as in Redis. Timers, elections and role
//! changes wait until the outer event loop resumes.

mod bus;

use std::io;

use super::state::sliced::WriteFilter;
use super::{CommandContext, FileKind, Origin, ServerFlags, State, Step};
use crate::cluster::{Cluster, ReplicationStatus, SLOT_COUNT, Slot};
use crate::config::PrimaryAddress;
use crate::resp::{CommandResult, Error};

/// How long a primary that has restarted with less data than its replicas may have refuses to
/// overwrite theirs, so that one of them can be elected. Redis's `repl-diskless-sync-delay` has that
/// effect, with this default.
const RESTART_SYNC_DELAY_MS: i64 = 5000;

impl State {
    /// Returns the cluster, if it is enabled, with its time and replication status up to date.
    pub(crate) fn refresh_cluster(&mut self) -> Option<&mut Cluster> {
        self.cluster.as_ref()?;
        self.refresh_monotonic_time();
        let offset = self.flush_to_backlog();
        let link = self.replication.link().filter(|link| link.is_up());
        let status = ReplicationStatus {
            offset,
            link_idle_ms: link.map(|link| self.monotonic_ms - link.last_io_ms),
            is_data_incomplete: self.replication.is_inconsistent()
                || self.server_flags.contains(ServerFlags::LOADING),
            are_writes_paused: self.replication.is_paused_by_cluster,
        };
        let cluster = self.cluster.as_deref_mut()?;
        cluster.set_context(self.monotonic_ms, self.clock.unix_time_ms(), status);
        Some(cluster)
    }

    /// Whether SYNC must be refused for now, because this node may have lost its replicas' data.
    pub(crate) fn must_delay_sync(&self) -> bool {
        // It may have started at the address of a primary whose files were all lost.
        let is_new = self.cluster.as_ref().is_some_and(|cluster| {
            cluster.topology.node_count() == 1 && cluster.topology.myself().slot_count == 0
        });
        is_new && self.monotonic_ms - self.started_ms < RESTART_SYNC_DELAY_MS
            || self.monotonic_ms < self.replication.first_sync_ms
    }

    /// Blocks until `nodes.conf` is up to date. It does nothing in standalone mode.
    pub(super) fn save_nodes_file(&mut self) -> io::Result<()> {
        let Some(cluster) = self.cluster.as_deref_mut() else { return Ok(()) };
        let result = self.nodes_file.poll_version(cluster, cluster.get_version(), true);
        result.expect("waiting yields the result").map_err(|cause| {
            io::Error::other(format!("cannot save the cluster configuration: {cause}"))
        })
    }
}

impl CommandContext<'_> {
    /// Loads `nodes.conf` and takes the role that it records. Call it before the data is loaded.
    pub(super) fn start_cluster(&mut self) -> io::Result<()> {
        self.state.refresh_cluster();
        let State { cluster: Some(cluster), nodes_file, config, .. } = &mut *self.state else {
            return Ok(());
        };
        if config.replicaof.is_some() {
            return Err(io::Error::other(
                "replicaof is not allowed in cluster mode. Use CLUSTER REPLICATE",
            ));
        }
        nodes_file.load(cluster)?;
        cluster.configure(config);
        cluster.mark_changed();
        self.state.save_nodes_file()?;
        self.apply_cluster_role();
        Ok(())
    }

    /// Reconciles a primary's slots with the data that it has loaded at start-up.
    pub(super) fn finish_cluster_start(&mut self) -> io::Result<()> {
        let Some(cluster) = &self.state.cluster else { return Ok(()) };
        let topology = &cluster.topology;
        let mut unowned_slots = Vec::new();
        let mut foreign_slots = Vec::new();
        for slot in 0..SLOT_COUNT as Slot {
            if topology.myself().is_replica()
                || topology.get_import_source(slot).is_some()
                || self.count_keys_in_slot(slot) == 0
            {
                continue;
            }
            match topology.get_slot_owner(slot) {
                None => unowned_slots.push(slot),
                Some(owner) if !owner.is_myself() => foreign_slots.push(slot),
                Some(_) => {}
            }
        }
        if !foreign_slots.is_empty() {
            log::warn!("Deleting the keys of {} slots that other nodes own", foreign_slots.len());
        }
        self.handle_slots_lost(&foreign_slots.into_iter().collect());
        if !unowned_slots.is_empty()
            && let Some(cluster) = self.state.refresh_cluster()
        {
            log::info!("Claiming {} unassigned slots that have keys", unowned_slots.len());
            cluster.add_slots(&unowned_slots.into_iter().collect());
        }
        self.protect_replicas_after_restart();
        self.apply_cluster_changes();
        self.state.save_nodes_file()
    }

    fn protect_replicas_after_restart(&mut self) {
        let Some(cluster) = &self.state.cluster else { return };
        let myself = cluster.topology.myself();
        // The AOF has every write that a replica was sent, and a clean shutdown leaves a position.
        let has_all_writes = self.state.replication.backlog.is_active()
            || self.state.config.appendonly && !self.keys.key_store().is_empty();
        if myself.slot_count > 0 && !myself.replicas.is_empty() && !has_all_writes {
            log::warn!(
                "This primary's replicas may have data that it lacks. Unless one is promoted within \
                 {RESTART_SYNC_DELAY_MS} ms, a full sync replaces their data"
            );
            self.state.replication.first_sync_ms =
                self.state.clock.monotonic_ms() + RESTART_SYNC_DELAY_MS;
        }
    }

    /// Runs the cluster's timers and saves its changes. Returns the maximum sleep in milliseconds.
    #[inline]
    pub(super) fn advance_cluster(&mut self) -> u64 {
        if self.state.cluster.is_none() { u64::MAX } else { self.run_cluster_cron() }
    }

    #[inline(never)]
    fn run_cluster_cron(&mut self) -> u64 {
        let is_paused = self.state.cron.is_paused;
        let Some(cluster) = self.state.refresh_cluster() else { return u64::MAX };
        let sleep_ms = if is_paused { u64::MAX } else { cluster.advance() };
        self.state.poll_nodes_file();
        let was_paused = self.state.replication.is_paused_by_cluster;
        self.apply_cluster_changes();
        // A manual failover continues as soon as the state machine learns of the pause.
        if was_paused == self.state.replication.is_paused_by_cluster { sleep_ms } else { 0 }
    }

    /// Carries out what follows from the changes since the last call.
    pub(crate) fn apply_cluster_changes(&mut self) {
        // The role must not change under a running script.
        if self.state.in_nested_event_loop || self.origin == Origin::Script {
            return;
        }
        let Some(cluster) = &mut self.state.cluster else { return };
        let effects = cluster.take_effects();
        let must_pause = cluster.must_pause_writes();
        let is_primary_unknown = matches!(cluster.get_primary_address(), Some(("", _)));
        if effects.was_failed_over {
            self.close_clients_with_held_replies();
        }
        if effects.is_routing_changed || is_primary_unknown {
            self.apply_cluster_role();
        }
        if effects.is_routing_changed {
            if !effects.lost_slots.is_empty() {
                self.handle_slots_lost(&effects.lost_slots.into_iter().collect());
            }
            self.handle_routing_change();
        }
        if must_pause != self.state.replication.is_paused_by_cluster {
            self.complete_sliced_writes(WriteFilter::All);
            self.state.replication.is_paused_by_cluster = must_pause;
            self.update_replication_flags();
        }
    }

    fn apply_cluster_role(&mut self) {
        let Some(cluster) = &self.state.cluster else { return };
        let address = cluster.get_primary_address();
        // A link that is still up is to the old process, which CLUSTER RESET HARD has renamed.
        if matches!(address, Some(("", _)))
            && self.state.replication.link().is_some_and(|link| link.is_up())
        {
            return;
        }
        let primary = address.map(|(host, port)| PrimaryAddress { host: host.into(), port });
        if primary != self.state.config.replicaof {
            self.set_primary(primary);
        }
    }

    /// A write that is not in the AOF has reached no replica, so the failover has lost it. Its
    /// client must not be told that it succeeded.
    fn close_clients_with_held_replies(&mut self) {
        let clients = self.state.clients.iter();
        let waiting = clients.filter(|client| !client.output_state.holds.is_empty());
        for id in waiting.map(|client| client.id).collect::<Vec<_>>() {
            self.state.clients.kill(id);
        }
    }

    /// Ends a command that has changed the cluster: replies with `status` once that is on disk.
    pub(crate) fn reply_after_cluster_save(&mut self, status: String) -> CommandResult {
        if let Some(cluster) = &mut self.state.cluster {
            cluster.update_health();
        }
        self.apply_cluster_changes();
        let version = self.state.cluster.as_ref().map_or(0, |cluster| cluster.get_version());
        let step = Step::new(move |cx, wait| {
            let State { cluster, nodes_file, .. } = &mut *cx.state;
            let result = nodes_file.poll_version(cluster.as_deref_mut()?, version, wait)?;
            Some(result.map(|()| None).map_err(|cause| {
                Error::from(format!("ERR error saving the cluster node config: {cause}"))
            }))
        });
        self.run_file_steps(FileKind::Cluster, step, status.into())
    }
}
