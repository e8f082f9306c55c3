//! WAIT and WAITAOF: block a client until earlier writes have been acknowledged.
//!
//! The client waits for every write that the server has made so far, not only its own. That needs
//! no bookkeeping per write, and since the stream is ordered it seldom takes longer.

use std::collections::BTreeMap;

use super::{AofProgress, ReplicaSet, Replication};
use crate::client::ClientId;
use crate::resp::{Replied, Reply};

/// The number of acknowledgements that a client waits for.
#[derive(Clone, Copy)]
pub(crate) enum WaitTarget {
    /// Replicas that have applied the writes.
    Applied { replicas: i64 },
    /// AOFs that have fsynced the writes: the local one, and the replicas'.
    Synced { local: i64, replicas: i64 },
}

impl WaitTarget {
    /// The numbers of local and of remote acknowledgements.
    fn get_counts(self) -> (i64, i64) {
        match self {
            Self::Applied { replicas } => (0, replicas),
            Self::Synced { local, replicas } => (local, replicas),
        }
    }

    pub(crate) fn is_met_by(self, acks: Self) -> bool {
        let (required_local, required_replicas) = self.get_counts();
        let (local, replicas) = acks.get_counts();
        local >= required_local && replicas >= required_replicas
    }

    pub(crate) fn add_reply(self, reply: &mut Reply) -> Replied {
        match self {
            Self::Applied { replicas } => reply.add_integer(replicas),
            Self::Synced { local, replicas } => {
                reply.add_array_len(2);
                reply.add_integer(local);
                reply.add_integer(replicas)
            }
        }
    }
}

pub(crate) struct Waiter {
    target: WaitTarget,
    offset: u64,
    aof_position: u64,
}

impl Waiter {
    /// Counts the acknowledgements so far.
    pub(crate) fn count_acks(&self, replicas: &ReplicaSet, aof: AofProgress) -> WaitTarget {
        match self.target {
            WaitTarget::Applied { .. } => WaitTarget::Applied {
                replicas: replicas.count_online(|replica| replica.has_applied(self.offset)) as i64,
            },
            WaitTarget::Synced { .. } => WaitTarget::Synced {
                local: aof.has_synced(self.aof_position).into(),
                replicas: replicas.count_online(|replica| replica.has_fsynced(self.offset)) as i64,
            },
        }
    }
}

pub(super) type Waiters = BTreeMap<ClientId, Waiter>;

impl Replication {
    /// Creates a waiter for the writes in the backlog, which end at `aof_position` in the AOF.
    pub(crate) fn create_waiter(&self, target: WaitTarget, aof_position: u64) -> Waiter {
        Waiter { target, offset: self.last_write_offset, aof_position }
    }

    pub(crate) fn add_waiter(&mut self, id: ClientId, waiter: Waiter) {
        self.waiters.insert(id, waiter);
        self.is_getack_pending = true;
    }

    /// Removes the waiter of client `id`, if any, and returns its counts for the reply.
    pub(crate) fn finish_wait(&mut self, id: ClientId, aof: AofProgress) -> Option<WaitTarget> {
        let waiter = self.waiters.remove(&id)?;
        Some(waiter.count_acks(&self.replicas, aof))
    }

    pub(crate) fn list_satisfied_waiters(&self, aof: AofProgress) -> Vec<ClientId> {
        let mut ids = Vec::new();
        for (&id, waiter) in &self.waiters {
            if waiter.target.is_met_by(waiter.count_acks(&self.replicas, aof)) {
                ids.push(id);
            }
        }
        ids
    }
}
