//! A replica's election, and a primary's vote.
//!
//! A replica of a failed primary takes a new epoch and asks every primary for its vote. Each votes
//! once in an epoch, so at most one replica wins it. The winner claims its primary's slots with
//! that epoch, which is higher than any before it.

use std::collections::BTreeSet;

use super::Cluster;
use super::message::{Body, Header, MessageFlags};
use super::node::{NodeFlags, NodeId, NodeIndex};

/// Time for the FAIL message to reach the voters. A random delay of up to the same is added.
const BASE_DELAY_MS: i64 = 500;
/// The further delay for each replica that has more of the stream.
const RANK_DELAY_MS: i64 = 1000;
const MIN_ELECTION_TIMEOUT_MS: i64 = 2000;
/// In node timeouts: the duration of an election, and the time between a primary's votes for
/// replicas of one node.
const ELECTION_TIMEOUTS: i64 = 2;
const LOG_INTERVAL_MS: i64 = 10_000;

#[derive(Default)]
pub(super) enum Election {
    #[default]
    Idle,
    /// This replica may not stand. The reason was logged at this time.
    Ineligible {
        logged_ms: i64,
    },
    Scheduled {
        start_ms: i64,
        rank: usize,
    },
    Voting {
        start_ms: i64,
        epoch: u64,
        voters: BTreeSet<NodeId>,
    },
}

impl Cluster {
    pub(super) fn advance_election(&mut self) {
        let Some(primary) = self.topology.get_my_primary() else { return };
        let is_manual = self.may_force_election();
        let is_automatic = primary.is_failed() && !self.options.forbids_failover;
        if primary.slot_count == 0 || !is_manual && !is_automatic {
            // A vote that is under way keeps its time, so that the next is not tried too soon.
            if !matches!(self.election, Election::Voting { .. }) {
                self.election = Election::Idle;
            }
            return;
        }
        if !is_manual && let Some(reason) = self.find_data_problem() {
            return self.record_ineligibility(reason);
        }
        let timeout_ms =
            MIN_ELECTION_TIMEOUT_MS.max(ELECTION_TIMEOUTS * self.options.node_timeout_ms);
        match self.election {
            Election::Idle | Election::Ineligible { .. } | Election::Scheduled { .. }
                if is_manual =>
            {
                self.request_votes();
            }
            Election::Idle | Election::Ineligible { .. } => self.schedule_election(),
            Election::Scheduled { start_ms, rank } => {
                let new_rank = self.compute_rank().max(rank);
                let start_ms = start_ms + (new_rank - rank) as i64 * RANK_DELAY_MS;
                self.election = Election::Scheduled { start_ms, rank: new_rank };
                if self.now_ms >= start_ms {
                    self.request_votes();
                }
            }
            Election::Voting { start_ms, epoch, ref voters } => {
                let elapsed_ms = self.now_ms - start_ms;
                if elapsed_ms <= timeout_ms && voters.len() >= self.get_quorum() {
                    log::info!("Failover election won for epoch {epoch}");
                    self.topology.myself_mut().config_epoch = epoch;
                    self.replace_primary();
                } else if elapsed_ms > 2 * timeout_ms {
                    log::info!("The election for epoch {epoch} got {} votes", voters.len());
                    self.election = Election::Idle;
                }
            }
        }
    }

    /// Returns why this replica's data must not replace its primary's automatically, if so.
    fn find_data_problem(&self) -> Option<&'static str> {
        if self.replication.is_data_incomplete {
            return Some("its data set is incomplete until a full sync");
        }
        let max_age_ms = self.options.max_data_age_ms?;
        match self.replica_data {
            super::ReplicaData::SyncedAt(synced_ms) if self.now_ms - synced_ms <= max_age_ms => {
                None
            }
            _ => Some("it has not been in sync recently (cluster-replica-validity-factor)"),
        }
    }

    fn record_ineligibility(&mut self, reason: &str) {
        if !matches!(self.election, Election::Ineligible { logged_ms } if self.now_ms - logged_ms < LOG_INTERVAL_MS)
        {
            log::warn!("This replica cannot replace its failed primary: {reason}");
            self.election = Election::Ineligible { logged_ms: self.now_ms };
        }
    }

    /// Returns the number of competing replicas that have more of the stream.
    fn compute_rank(&self) -> usize {
        let my_offset = self.topology.myself().replication_offset;
        let replicas = self.topology.get_shard_primary(NodeIndex::MYSELF).replicas.iter();
        replicas
            .map(|index| &self.topology[*index])
            .filter(|replica| !replica.flags.contains(NodeFlags::NO_FAILOVER))
            .filter(|replica| replica.replication_offset > my_offset)
            .count()
    }

    fn schedule_election(&mut self) {
        let rank = self.compute_rank();
        let delay_ms = BASE_DELAY_MS + self.rng.i64(0..BASE_DELAY_MS) + rank as i64 * RANK_DELAY_MS;
        let offset = self.topology.myself().replication_offset;
        log::info!(
            "Start of election delayed for {delay_ms} milliseconds (rank #{rank}, offset {offset})"
        );
        self.election = Election::Scheduled { start_ms: self.now_ms + delay_ms, rank };
        // The other replicas need this offset for their own ranks.
        self.announce_to(self.list_shard_peers());
    }

    fn request_votes(&mut self) {
        self.increment_current_epoch();
        let epoch = self.current_epoch;
        log::info!("Starting a failover election for epoch {epoch}");
        self.election = Election::Voting { start_ms: self.now_ms, epoch, voters: BTreeSet::new() };
        self.broadcast(Body::VoteRequest);
    }

    pub(super) fn handle_vote(&mut self, sender: NodeIndex, vote_epoch: u64) {
        let voter = &self.topology[sender];
        if let Election::Voting { epoch, voters, .. } = &mut self.election
            && vote_epoch == *epoch
            && voter.is_voter()
        {
            voters.insert(voter.id);
        }
    }

    /// Takes over the slots of this replica's primary. Writes wait until that is on disk.
    pub(super) fn replace_primary(&mut self) {
        let Some(old_primary) = self.topology.myself().primary else { return };
        self.mark_as_primary(NodeIndex::MYSELF);
        for slot in self.topology[old_primary].slots.clone().iter() {
            self.assign_slot(slot, Some(NodeIndex::MYSELF));
        }
        self.election = Election::Idle;
        self.manual_failover = None;
        self.mark_claim_changed();
        self.versions.promoted = self.versions.current;
        self.update_health();
        self.announce_to(self.topology.list_peers());
    }

    pub(super) fn handle_vote_request(&mut self, sender: NodeIndex, header: &Header) {
        if !self.topology.myself().is_voter() {
            return;
        }
        let candidate = &self.topology[sender];
        match self.check_vote_request(sender, header) {
            Err(reason) => log::warn!("Failover auth denied to {candidate}: {reason}"),
            Ok(primary) => {
                log::info!("Failover auth granted to {candidate} for epoch {}", self.current_epoch);
                self.last_vote_epoch = self.current_epoch;
                self.topology[primary].voted_ms = self.now_ms;
                self.mark_urgent_change();
                // After a crash this node must remember the vote, or it could vote again.
                let mut packet = self.create_packet(Body::Vote);
                packet.required_version = self.versions.current;
                self.send_to_node(sender, packet);
            }
        }
    }

    /// Returns the candidate's primary, or the reason to deny the vote.
    fn check_vote_request(
        &self,
        candidate: NodeIndex,
        header: &Header,
    ) -> Result<NodeIndex, &'static str> {
        if header.current_epoch < self.current_epoch {
            return Err("its epoch is out of date");
        }
        if self.last_vote_epoch >= self.current_epoch {
            return Err("this node has already voted in this epoch");
        }
        let primary = self.topology[candidate].primary.ok_or("it is not known as a replica")?;
        let primary = &self.topology[primary];
        if !primary.is_failed() && !header.flags.contains(MessageFlags::FORCE_VOTE) {
            return Err("its primary is up");
        }
        // A manual failover is deliberate, so it need not wait for the last one to settle.
        let is_recent =
            self.now_ms - primary.voted_ms < ELECTION_TIMEOUTS * self.options.node_timeout_ms;
        if is_recent && primary.is_failed() {
            return Err("this node has recently voted for a replica of the same primary");
        }
        if !self.find_newer_owners(header).is_empty() {
            return Err("one of its slots has an owner with a higher config epoch");
        }
        Ok(primary.index)
    }
}
