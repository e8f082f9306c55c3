//! A spare replica moves to a primary that has lost all of its own. There is no agreement: every
//! replica applies the same rule, and at most one finds that it is the one to move.

use super::Cluster;
use super::node::{NEVER, Node, NodeFlags};

/// Time for the replicas of a newly promoted primary to follow it, before it counts as orphaned.
const MIGRATION_DELAY_MS: i64 = 5000;

impl Cluster {
    fn iter_working_replicas<'a>(&'a self, primary: &'a Node) -> impl Iterator<Item = &'a Node> {
        let replicas = primary.replicas.iter().map(|index| &self.topology[*index]);
        replicas.filter(|replica| !replica.is_failed())
    }

    pub(super) fn migrate_if_needed(&mut self) {
        if !self.topology.myself().is_replica() {
            return;
        }
        let mut target = None;
        for index in self.topology.list_peers() {
            let node = &self.topology[index];
            let is_orphaned = node.is_voter()
                && !node.is_failed()
                && node.flags.contains(NodeFlags::MIGRATE_TO)
                && self.iter_working_replicas(node).next().is_none();
            let node = &mut self.topology[index];
            if !is_orphaned {
                node.orphaned_ms = NEVER;
            } else if node.orphaned_ms == NEVER {
                node.orphaned_ms = self.now_ms;
            } else if self.now_ms - node.orphaned_ms > MIGRATION_DELAY_MS {
                target = target.or(Some(index));
            }
        }
        if let Some(target) = target
            && self.is_migration_candidate()
        {
            log::info!("Migrating to orphaned master {}", self.topology[target]);
            self.follow_primary(target);
        }
    }

    /// The candidate has the least ID among the replicas of the primaries that have the most.
    fn is_migration_candidate(&self) -> bool {
        let Some(my_primary) = self.topology.get_my_primary() else { return false };
        let reachable_count = self
            .iter_working_replicas(my_primary)
            .filter(|replica| !replica.flags.contains(NodeFlags::PFAIL))
            .count();
        if !self.options.allows_replica_migration
            || !self.is_up()
            || reachable_count <= self.options.migration_barrier.max(1)
        {
            return false;
        }
        let count_replicas = |primary| self.iter_working_replicas(primary).count();
        let max_count = self.topology.iter().map(count_replicas).max();
        let candidate = (self.topology.iter())
            .filter(|primary| Some(count_replicas(primary)) == max_count)
            .flat_map(|primary| self.iter_working_replicas(primary))
            .min_by_key(|replica| replica.id);
        candidate.is_some_and(Node::is_myself)
    }
}
