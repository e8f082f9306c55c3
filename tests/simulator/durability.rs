//! The data sets that a node has held, and which of them it may recover after a crash.

use std::collections::VecDeque;

use crate::history::{History, Instant};
use crate::plan::CrashKind;
use crate::settings::Fsync;

/// With `appendfsync everysec` and a healthy disk, a write is synced within this time: a second
/// until the next fsync starts, and the intervals of cron.
const MAX_FSYNC_DELAY_MS: i64 = 1500;

pub struct Durability {
    /// The instants that the node's memory has held, in order. Other fields are indexes into it.
    instants: Vec<Instant>,
    /// The oldest that may be recovered after the process is killed, and after a power loss.
    written_index: usize,
    synced_index: usize,
    /// The acknowledged writes that `everysec` has yet to sync, with the time of each reply.
    unsynced: VecDeque<(usize, i64)>,
}

impl Durability {
    pub fn new() -> Self {
        let instants = vec![History::ROOT];
        Self { instants, written_index: 0, synced_index: 0, unsynced: VecDeque::new() }
    }

    pub fn get_last_index(&self) -> usize {
        self.instants.len() - 1
    }

    pub fn get_instants_from(&self, index: usize) -> &[Instant] {
        &self.instants[index..]
    }

    pub fn push_instant(&mut self, instant: Instant) {
        self.instants.push(instant);
    }

    /// Records that the node has acknowledged the write at `index`, under the fsync policy `aof`.
    pub fn acknowledge(&mut self, index: usize, aof: Option<Fsync>, now_ms: i64) {
        match aof {
            None => return,
            Some(Fsync::Always) => self.promise_synced(index),
            Some(Fsync::Everysec) => self.unsynced.push_back((index, now_ms)),
            Some(Fsync::No) => {}
        }
        self.promise_written(index);
    }

    pub fn promise_written(&mut self, index: usize) {
        self.written_index = self.written_index.max(index);
    }

    pub fn promise_synced(&mut self, index: usize) {
        self.promise_written(index);
        self.synced_index = self.synced_index.max(index);
    }

    /// Promises the writes that a disk which has been healthy since `healthy_since_ms` has synced.
    pub fn advance_time(&mut self, healthy_since_ms: i64, now_ms: i64) {
        while let Some(&(index, acknowledged_ms)) = self.unsynced.front()
            && now_ms - acknowledged_ms.max(healthy_since_ms) > MAX_FSYNC_DELAY_MS
        {
            self.unsynced.pop_front();
            self.promise_synced(index);
        }
    }

    /// The index of the oldest instant that may be recovered.
    pub fn get_promised_index(&self, kind: CrashKind) -> usize {
        match kind {
            CrashKind::Kill => self.written_index,
            CrashKind::PowerLoss => self.synced_index,
        }
    }

    /// Records that the node has started with the data set of `instant`.
    pub fn record_recovery(&mut self, instant: Instant, kind: CrashKind) {
        self.push_instant(instant);
        self.record_inexact_recovery(self.get_last_index(), kind);
    }

    /// Records that the node has started with a data set no older than the instant at `index`.
    pub fn record_inexact_recovery(&mut self, index: usize, kind: CrashKind) {
        self.written_index = index;
        if matches!(kind, CrashKind::PowerLoss) {
            // The unsynced writes after `index` may be lost, so no later fsync can promise them.
            self.unsynced.clear();
            self.synced_index = index;
        }
    }
}

#[test]
fn writes_lost_in_a_power_loss_are_no_longer_promised() {
    let mut durability = Durability::new();
    for index in 1..=3 {
        durability.push_instant(index);
        durability.acknowledge(index, Some(Fsync::Everysec), 0);
    }
    durability.record_inexact_recovery(1, CrashKind::PowerLoss);
    durability.advance_time(0, 2 * MAX_FSYNC_DELAY_MS);
    assert_eq!(durability.get_promised_index(CrashKind::Kill), 1);
    assert_eq!(durability.get_promised_index(CrashKind::PowerLoss), 1);
}
