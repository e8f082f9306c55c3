//! The cursor that finds cold values and compresses them.
//!
//! It is the CLOCK algorithm. A visit marks an entry as unreferenced, any access clears the mark, and
//! an entry that still has it at the next visit is cold. The access clock cannot serve: it counts
//! minutes under an LFU policy, and ignores reads under an LRM policy.

use super::dictionaries::{Dictionaries, GroupKey, Shape};
use crate::keyspace::{Database, Entry, EntryRef, WriteBarrier};
use crate::structures::compression::{CompressedBlock, MAX_PLAIN_LEN};
use crate::structures::dict::{Item, Key};
use crate::values::{DynValue, ObjectType};

/// A shorter block saves too little to be worth a decompression.
const MIN_PLAIN_LEN: usize = 128;

/// A step ends after this many entries, buckets or nodes, or once it has compressed this much.
const MAX_STEP_VISITS: usize = 32;
const MAX_STEP_BYTES: usize = 4 << 10;

/// A value with this many nodes is compressed even while its key is in use, apart from its ends.
const MIN_LONG_NODE_COUNT: usize = 64;

/// After a run of nodes that have not shrunk, its length divided by this is skipped. So few nodes of
/// an incompressible value are tried, and those after an incompressible part are still reached.
const SKIPPED_NODE_DIVISOR: usize = 8;

/// Which values a step compresses.
#[derive(Clone, Copy)]
pub(super) struct ScanRules {
    /// Whether values that are in use count as cold.
    pub includes_referenced: bool,
    /// A value that expires before this time is not worth compressing.
    pub min_expire_ms: i64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct StepResult {
    pub visited_count: usize,
    /// Blocks that were compressed, or added to a group's first samples.
    pub gain_count: usize,
    /// Plain values that were in use.
    pub referenced_count: usize,
    pub has_finished_pass: bool,
}

/// A value that takes a step or more by itself.
struct QueuedValue {
    db: usize,
    key: Vec<u8>,
    cursor: u128,
    is_cold: bool,
    has_hot_node: bool,
    /// The length of the current run of nodes that stay plain, and how many more are skipped.
    rejection_count: usize,
    skip_count: usize,
}

#[derive(Default)]
pub(super) struct Scan {
    db: usize,
    cursor: u64,
    queue: Vec<QueuedValue>,
    /// Whether a value has been left for the next pass.
    pub has_unfinished_value: bool,
    /// The ends of passes until which settled values are tried again, with a new dictionary.
    pub retry_pass_count: u8,
}

/// The state of one step.
pub(super) struct ScanStep<'a> {
    scan: &'a mut Scan,
    dictionaries: &'a mut Dictionaries,
    barrier: &'a WriteBarrier,
    rules: ScanRules,
    step_bytes: usize,
    result: StepResult,
}

impl<'a> ScanStep<'a> {
    pub(super) fn new(
        scan: &'a mut Scan,
        dictionaries: &'a mut Dictionaries,
        barrier: &'a WriteBarrier,
        rules: ScanRules,
    ) -> Self {
        Self { scan, dictionaries, barrier, rules, step_bytes: 0, result: StepResult::default() }
    }

    /// Continues the pass.
    pub(super) fn advance(mut self, databases: &mut [Database]) -> StepResult {
        if let Some(queued) = self.scan.queue.pop() {
            self.resume_value(queued, databases);
            return self.result;
        }
        for _ in 0..MAX_STEP_VISITS {
            let db = self.scan.db;
            let Some(database) = databases.get_mut(db) else {
                self.scan.db = 0;
                self.scan.retry_pass_count = self.scan.retry_pass_count.saturating_sub(1);
                self.result.has_finished_pass = true;
                break;
            };
            self.scan.cursor = if self.may_have_candidates(database) {
                database.store.scan_mut(self.scan.cursor, |entry| self.visit_entry(db, entry))
            } else {
                0
            };
            self.scan.db += usize::from(self.scan.cursor == 0);
            if self.is_full() || !self.scan.queue.is_empty() {
                break;
            }
        }
        self.result
    }

    /// Visits one key out of turn, for at most a step.
    pub(super) fn visit_key(mut self, db: usize, key: &Key, databases: &mut [Database]) {
        let queue_len = self.scan.queue.len();
        if let Some(mut slot) = databases[db].store.entry(key).into_occupied() {
            slot.update(|entry| self.visit_entry(db, entry));
        }
        if self.scan.queue.len() > queue_len
            && let Some(queued) = self.scan.queue.pop()
        {
            self.resume_value(queued, databases);
            self.scan.queue.truncate(queue_len);
        }
    }

    fn is_full(&self) -> bool {
        self.result.visited_count >= MAX_STEP_VISITS || self.step_bytes >= MAX_STEP_BYTES
    }

    fn get_min_len(&self) -> usize {
        if self.dictionaries.is_eager { 1 } else { MIN_PLAIN_LEN }
    }

    /// False for a database that has only short strings.
    fn may_have_candidates(&self, database: &Database) -> bool {
        let histogram = database.key_stats.size_histogram(ObjectType::String);
        let short_count: usize = histogram[..self.get_min_len().bit_width() as usize].iter().sum();
        short_count < database.store.len()
    }

    fn has_compressible_len(&self, len: usize) -> bool {
        (self.get_min_len()..=MAX_PLAIN_LEN).contains(&len)
    }

    /// Whether a sliced command or the snapshot may be in the middle of the value.
    fn is_borrowed(&self, db: usize, entry: EntryRef<'_>) -> bool {
        self.barrier.locks.is_pinned(db, entry.key()) || self.barrier.snapshot.is_queued(entry)
    }

    fn visit_entry(&mut self, db: usize, entry: &mut Entry) {
        self.result.visited_count += 1;
        let view = entry.view();
        let Some(value) = view.as_dyn_value() else { return };
        let is_retry = self.scan.retry_pass_count > 0;
        let node_count = value.count_compressible_nodes();
        let (is_candidate, block_len) = match view.as_compressed().map(|value| value.block()) {
            Some(block) => (block.is_stale(), block.plain_len()),
            None => {
                let len = value.as_single_block().map_or(0, <[u8]>::len);
                (node_count > 0 || self.has_compressible_len(len), len)
            }
        };
        if !is_candidate || view.expire_ms().is_some_and(|ms| ms < self.rules.min_expire_ms) {
            return;
        }
        // The mark on a value with nodes is how a later read unsettles it.
        if view.is_settled() && !is_retry && (node_count == 0 || view.is_unreferenced()) {
            return;
        }
        let is_referenced = !view.is_unreferenced() && !view.kind().is_compressed();
        let is_cold = !is_referenced || self.rules.includes_referenced;
        self.result.referenced_count += usize::from(is_referenced);
        if self.is_borrowed(db, view) {
            self.scan.has_unfinished_value = true;
            return;
        }
        entry.mark_unreferenced();
        if !is_cold {
            self.scan.has_unfinished_value = true;
            if node_count < MIN_LONG_NODE_COUNT {
                return;
            }
        }
        if node_count > 0 || self.step_bytes + block_len > 4 * MAX_STEP_BYTES {
            let key = entry.view().key().to_vec();
            let queued = QueuedValue {
                db,
                key,
                cursor: 0,
                is_cold,
                has_hot_node: false,
                rejection_count: 0,
                skip_count: 0,
            };
            self.scan.queue.push(queued);
        } else {
            self.compress_whole(db, entry);
        }
    }

    fn resume_value(&mut self, mut queued: QueuedValue, databases: &mut [Database]) {
        let db = queued.db;
        let slot = databases[db].store.entry(&Key::new(&queued.key)).into_occupied();
        let Some(mut slot) = slot else { return };
        if self.is_borrowed(db, slot.get()) {
            self.scan.has_unfinished_value = true;
        } else if slot
            .get()
            .as_dyn_value()
            .is_some_and(|value| value.count_compressible_nodes() > 0)
        {
            if slot.update(|entry| self.compress_nodes(&mut queued, entry)) {
                self.scan.queue.push(queued);
            }
        } else if slot.get().is_unreferenced() {
            slot.update(|entry| self.compress_whole(db, entry));
        }
    }

    /// Compresses a string or a small collection, which may be compressed already.
    fn compress_whole(&mut self, db: usize, entry: &mut Entry) {
        let view = entry.view();
        let shape = Shape::new(view.value_type(), view.value_len());
        let Some(group) = self.dictionaries.select_group(db, view.key(), shape) else { return };
        let mut compress = |plain: &[u8]| self.compress_block(&group, plain);
        let block = match view.as_compressed() {
            Some(stale) => stale.block().recompress(&mut compress),
            None => view.as_dyn_value().and_then(DynValue::as_single_block).and_then(compress),
        };
        match block {
            Some(block) => entry.store_compressed(block),
            None => entry.set_settled(true),
        }
    }

    fn compress_block(&mut self, group: &GroupKey, plain: &[u8]) -> Option<CompressedBlock> {
        if !self.has_compressible_len(plain.len()) {
            return None;
        }
        self.step_bytes += plain.len();
        let first_sample_bytes = self.dictionaries.first_sample_bytes;
        let block = self.dictionaries.compress(group, plain);
        let is_sampled = self.dictionaries.first_sample_bytes != first_sample_bytes;
        self.result.gain_count += usize::from(block.is_some() || is_sampled);
        block
    }

    /// Returns whether more nodes remain.
    fn compress_nodes(&mut self, queued: &mut QueuedValue, entry: &mut Entry) -> bool {
        let group = self.dictionaries.select_group(queued.db, &queued.key, Shape::OtherZiplist);
        let (Some(group), Some(value)) = (group, entry.as_dyn_value_mut()) else { return false };
        loop {
            if self.is_full() {
                return true;
            }
            self.result.visited_count += 1;
            let progress = value.compress_node(queued.cursor, queued.is_cold, &mut |plain| {
                if queued.skip_count > 0 {
                    queued.skip_count -= 1;
                    queued.rejection_count += 1;
                    return None;
                }
                let block = self.compress_block(&group, plain);
                let is_rejected = block.is_none() && self.has_compressible_len(plain.len());
                queued.rejection_count = if is_rejected { queued.rejection_count + 1 } else { 0 };
                queued.skip_count = queued.rejection_count / SKIPPED_NODE_DIVISOR;
                block
            });
            let Some(progress) = progress else { break };
            queued.cursor = progress.next_cursor;
            queued.has_hot_node |= progress.is_hot;
        }
        self.scan.has_unfinished_value |= queued.has_hot_node;
        entry.set_settled(!queued.has_hot_node);
        false
    }
}
