//! What must hold for every message that a node puts on the wire.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use kuai::cluster::message::{Body, Header};
use kuai::cluster::{HEADER_LEN, NodeId, SlotSet, decode_message};

use crate::disk::Disk;

#[derive(Default)]
pub struct Invariants {
    /// For each config epoch, the slots that each node has ever claimed with it.
    claims: BTreeMap<u64, BTreeMap<NodeId, SlotSet>>,
    /// For each machine, the config epoch, sender, slots and primary in its last header.
    last_claims: BTreeMap<usize, Vec<u8>>,
    /// Pairs of a voter and an epoch.
    pub votes: BTreeSet<(NodeId, u64)>,
}

/// Returns the value of a variable in the `nodes.conf` that would survive a power loss now.
fn read_durable_variable(disk: &Disk, name: &str) -> u64 {
    let files = disk.image().after_power_loss(&mut Rng::with_seed(0)).read_all_files();
    let (_, contents) = files.iter().find(|(path, _)| path.ends_with("/nodes.conf")).unwrap();
    let mut words = str::from_utf8(contents).unwrap().split_whitespace();
    words.find(|word| *word == name);
    words.next().unwrap().parse().unwrap()
}

impl Invariants {
    /// Checks whole messages that `node` has just sent.
    pub fn check_messages(&mut self, node: usize, mut bytes: &[u8], disk: &Disk) {
        while !bytes.is_empty() {
            let len = u32::from_be_bytes(bytes[4..8].try_into().unwrap()) as usize;
            let encoded = bytes.split_off(..len).unwrap();
            // Most messages repeat the last claim, and decoding them would dominate a large run.
            let claim = [&encoded[24..32], &encoded[40..2168]].concat();
            let is_new_claim = self.last_claims.get(&node) != Some(&claim);
            if !is_new_claim && len > HEADER_LEN {
                continue;
            }
            self.last_claims.insert(node, claim);
            let message = decode_message(encoded).unwrap();
            let Header { sender, current_epoch, .. } = message.header;
            if message.body == Body::Vote {
                assert!(
                    self.votes.insert((sender, current_epoch)),
                    "{sender} voted twice in epoch {current_epoch}"
                );
                assert!(
                    read_durable_variable(disk, "lastVoteEpoch") >= current_epoch,
                    "{sender} voted in epoch {current_epoch} before saving that"
                );
            }
            if is_new_claim && message.header.primary.is_none() {
                self.check_claim(message.header, disk);
            }
        }
    }

    fn check_claim(&mut self, header: Header, disk: &Disk) {
        let Header { sender, config_epoch: epoch, slots, .. } = header;
        assert!(
            read_durable_variable(disk, "currentEpoch") >= epoch,
            "{sender} used epoch {epoch} before saving it"
        );
        let claimants = self.claims.entry(epoch).or_default();
        for slot in slots.iter() {
            for (other, slots) in claimants.iter() {
                assert!(
                    *other == sender || !slots.contains(slot),
                    "slot {slot} has two owners in epoch {epoch}: {other} and {sender}"
                );
            }
            claimants.entry(sender).or_default().insert(slot);
        }
    }
}
