//! The replicas of this server.

use std::collections::BTreeMap;

use super::connected_replica::{Replica, ReplicaCapabilities};
use crate::client::{ClientId, Clients};
use crate::config::Config;
use crate::replication::Environment;
use crate::replication::backlog::Backlog;

#[derive(Default)]
pub struct ReplicaSet {
    pub(super) connected: Vec<Replica>,
    /// Each client's REPLCONF options, until it sends SYNC or PSYNC.
    pub(super) pending_capabilities: BTreeMap<ClientId, ReplicaCapabilities>,
}

impl ReplicaSet {
    pub fn iter(&self) -> impl Iterator<Item = &Replica> {
        self.connected.iter()
    }

    pub fn len(&self) -> usize {
        self.connected.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.connected.is_empty()
    }

    pub fn get(&self, id: ClientId) -> Option<&Replica> {
        self.connected.iter().find(|replica| replica.id == id)
    }

    pub fn get_mut(&mut self, id: ClientId) -> Option<&mut Replica> {
        self.connected.iter_mut().find(|replica| replica.id == id)
    }

    /// The options that client `id` will have as a replica.
    pub(crate) fn capabilities_mut(&mut self, id: ClientId) -> &mut ReplicaCapabilities {
        self.pending_capabilities.entry(id).or_default()
    }

    /// Counts the replicas within `min-replicas-max-lag`, or `None` if the check is disabled.
    pub(crate) fn count_good(&self, config: &Config, now_ms: i64) -> Option<usize> {
        let max_lag_seconds = config.min_replicas_max_lag;
        if config.min_replicas_to_write == 0 || max_lag_seconds == 0 {
            return None;
        }
        Some(self.count_online(|replica| replica.lag_seconds(now_ms) <= max_lag_seconds))
    }

    /// Counts the online replicas that satisfy `predicate`, each once.
    ///
    /// A replica that reconnects after a crash or a partition has two links until the old one times
    /// out. The old one cannot just be closed: two replicas behind a NAT may share an address too.
    pub(crate) fn count_online(&self, predicate: impl Fn(&Replica) -> bool) -> usize {
        let qualifies = |replica: &Replica| replica.is_online() && predicate(replica);
        let mut count = 0;
        for (index, replica) in self.iter().enumerate() {
            let mut newer_links = self.iter().skip(index + 1);
            let is_duplicate = replica.may_be_superseded()
                && newer_links.any(|newer| newer.has_same_address(replica) && qualifies(newer));
            if qualifies(replica) && !is_duplicate {
                count += 1;
            }
        }
        count
    }

    /// Adds `replica` when the stream ends at `end_offset`. Returns whether an older link has its
    /// address.
    pub(super) fn add(&mut self, replica: Replica, end_offset: u64) -> bool {
        let mut has_older_link = false;
        for older in &mut self.connected {
            if older.has_same_address(&replica) {
                older.superseded_at_offset = Some(end_offset);
                has_older_link = true;
            }
        }
        self.connected.push(replica);
        has_older_link
    }

    /// Returns whether client `id` was a replica.
    pub(in crate::replication) fn remove(&mut self, id: ClientId) -> bool {
        self.pending_capabilities.remove(&id);
        let Some(index) = self.iter().position(|replica| replica.id == id) else { return false };
        let replica = self.connected.remove(index);
        log::info!("Connection with replica {} lost", replica.format_address());
        true
    }

    pub(in crate::replication) fn disconnect_all(&mut self, clients: &mut Clients) {
        for replica in self.connected.drain(..) {
            clients.kill(replica.id);
        }
    }

    pub(super) fn disconnect_stalled(&mut self, env: &mut Environment<'_>, backlog: &Backlog) {
        for replica in &mut self.connected {
            let client = &mut env.clients[replica.id];
            if let Some(reason) = replica.check_limits(client, env.config, backlog, env.now_ms) {
                log::warn!("Disconnecting replica {}: {reason}", replica.format_address());
                env.clients.kill(replica.id);
            }
        }
    }
}
