//! Compression of cold values: when the scan runs, and what happens after a read.
//!
//! Cron runs a pass of the scan every `compression-idle-seconds`, while there is anything new to
//! find. At `maxmemory`, `pressure.rs` drives the same scan in place of eviction.
//!
//! Neither direction is a write: nothing here counts, records or propagates a change.

mod dictionaries;
mod pressure;
mod scan;

use std::rc::Rc;

pub(crate) use dictionaries::KeyClassifier;
pub(crate) use pressure::{Alternative, PressureStep};

use super::{Entry, Keyspace};
use crate::config::Config;
use crate::os::background_thread::BackgroundThread;
use crate::structures::compression::scratch::{self, Scratch};
use crate::structures::compression::{CompressionCounters, Effort};
use crate::structures::dict::Key;
use dictionaries::Dictionaries;
use pressure::Pressure;
use scan::{Scan, ScanRules, ScanStep, StepResult};

/// Less data than this is left plain, since the encoder and the samples would take more.
pub(crate) const MIN_COMPRESSED_DATA_BYTES: usize = 4 << 20;

/// The period in which a compressed value's reads are counted.
const EPOCH_MS: i64 = 2000;

/// The copies that a command frees synchronously.
const MAX_SYNC_FREE_COPIES: usize = 128;

pub(super) struct Compressor {
    dictionaries: Dictionaries,
    scan: Scan,
    pressure: Pressure,
    is_enabled: bool,
    idle_ms: i64,
    is_pass_running: bool,
    /// These times are on the monotonic clock.
    next_pass_ms: i64,
    next_epoch_ms: i64,
    /// The dirty count when cron last started a pass.
    pass_dirty_count: u64,
    /// `Dictionaries::processed_bytes` at the last epoch.
    epoch_processed_bytes: usize,
}

impl Default for Compressor {
    fn default() -> Self {
        Self::new(Dictionaries::new(Rc::default()))
    }
}

impl Compressor {
    fn new(dictionaries: Dictionaries) -> Self {
        Self {
            dictionaries,
            scan: Scan::default(),
            pressure: Pressure::default(),
            is_enabled: false,
            idle_ms: 0,
            is_pass_running: false,
            next_pass_ms: 0,
            next_epoch_ms: 0,
            pass_dirty_count: 0,
            epoch_processed_bytes: 0,
        }
    }

    pub(super) fn configure(&mut self, config: &Config) {
        let idle_ms = config.compression_idle_seconds * 1000;
        if (self.is_enabled, self.idle_ms) != (config.compression, idle_ms) {
            self.is_enabled = config.compression;
            self.idle_ms = idle_ms;
            self.dictionaries.is_eager = config.compression && idle_ms == 0;
            self.is_pass_running = false;
            self.next_pass_ms = 0;
            self.clear_dictionaries();
        }
    }

    /// A compressor for a staged keyspace, with the same thread, counters and access rules.
    pub(super) fn create_staged(&self, config: &Config) -> Self {
        let mut dictionaries = Dictionaries::new(Rc::clone(&self.dictionaries.codec));
        dictionaries.thread = self.dictionaries.thread.clone();
        dictionaries.classifier = self.dictionaries.classifier.clone();
        let mut staged = Self::new(dictionaries);
        staged.configure(config);
        staged
    }

    /// Takes over the dictionaries of `staged`, unless the options or access rules have changed.
    pub(super) fn install_staged(&mut self, staged: Self) {
        let [own_classifier, staged_classifier] = [&*self, &staged].map(|compressor| {
            compressor.dictionaries.classifier.as_ref().map(|rc| Rc::as_ptr(rc).addr())
        });
        if (own_classifier, self.is_enabled, self.idle_ms)
            == (staged_classifier, staged.is_enabled, staged.idle_ms)
        {
            self.dictionaries = staged.dictionaries;
        }
    }

    fn clear_dictionaries(&mut self) {
        self.dictionaries.clear();
        self.request_pass();
    }

    /// Keys have moved between databases, which may have different readers.
    pub(super) fn record_database_swap(&mut self) {
        if self.dictionaries.classifier.is_some() {
            self.clear_dictionaries();
        }
    }

    fn request_pass(&mut self) {
        self.scan.has_unfinished_value = true;
        self.pressure = Pressure::default();
    }

    fn start_epoch(&self) {
        self.dictionaries.codec.epoch.update(|epoch| epoch.wrapping_add(1));
    }

    fn poll_training(&mut self) {
        if self.dictionaries.poll_training() {
            self.scan.retry_pass_count = 2;
            self.request_pass();
        }
        if let Some(thread) = &self.dictionaries.thread {
            thread.transfer_heap_usage();
        }
    }
}

/// Configuration and statistics.
impl Keyspace {
    pub(crate) fn set_training_thread(&mut self, thread: Option<BackgroundThread>) {
        self.compressor.dictionaries.thread = thread.map(Rc::new);
    }

    /// Replaces the rules for who may read which key. No value is compressed with an earlier
    /// dictionary afterwards.
    pub(crate) fn set_key_classifier(&mut self, classifier: Option<KeyClassifier>) {
        self.compressor.dictionaries.classifier = classifier;
        self.compressor.clear_dictionaries();
    }

    /// Dictionaries and samples hold fragments of values, which must not outlive FLUSHALL.
    pub(super) fn drop_dictionaries_if_empty(&mut self) {
        if self.databases.iter().all(|database| database.store.is_empty()) {
            self.compressor.clear_dictionaries();
        }
    }

    /// Has the scan run for keys that were added without a change to the dirty count.
    pub(crate) fn request_compression_pass(&mut self) {
        self.compressor.request_pass();
    }

    pub fn get_compression_counters(&self) -> CompressionCounters {
        *self.compressor.dictionaries.codec.counters()
    }

    pub(super) fn reset_compression_counters(&mut self) {
        let mut counters = self.compressor.dictionaries.codec.counters();
        *counters = CompressionCounters {
            compressions: 0,
            rejections: 0,
            decompressions: 0,
            promotions: 0,
            trainings: 0,
            ..*counters
        };
    }

    pub(crate) fn is_compressing(&self) -> bool {
        self.compressor.is_pass_running || self.compressor.dictionaries.is_training()
    }
}

/// Cron's part.
impl Keyspace {
    /// Starts a pass if one is due. `used_bytes` is the server's used memory.
    pub(crate) fn tick_compression(&mut self, monotonic_ms: i64, used_bytes: usize) {
        let dirty_count = self.dirty_count();
        let compressor = &mut self.compressor;
        compressor.poll_training();
        if monotonic_ms >= compressor.next_epoch_ms {
            compressor.next_epoch_ms = monotonic_ms + EPOCH_MS;
            compressor.start_epoch();
            let processed_bytes = compressor.dictionaries.processed_bytes;
            if std::mem::replace(&mut compressor.epoch_processed_bytes, processed_bytes)
                == processed_bytes
            {
                compressor.dictionaries.release_encoders();
            }
        }
        let is_worthwhile = used_bytes >= MIN_COMPRESSED_DATA_BYTES
            || compressor.dictionaries.is_eager
            || compressor.dictionaries.processed_bytes > 0;
        let has_work = compressor.scan.has_unfinished_value
            || compressor.scan.retry_pass_count > 0
            || self.barrier.cold_accesses.has_read
            || compressor.pass_dirty_count != dirty_count;
        let is_due = !compressor.is_pass_running && monotonic_ms >= compressor.next_pass_ms;
        if compressor.is_enabled && is_worthwhile && has_work && is_due {
            compressor.is_pass_running = true;
            compressor.next_pass_ms = monotonic_ms + compressor.idle_ms;
            compressor.pass_dirty_count = dirty_count;
            compressor.scan.has_unfinished_value = false;
            self.barrier.cold_accesses.has_read = false;
        }
    }

    /// Continues cron's pass, unless it waits for a dictionary. Returns whether it can continue.
    pub(crate) fn compress_step(&mut self) -> bool {
        let compressor = &self.compressor;
        if !compressor.is_pass_running || compressor.dictionaries.is_training() {
            return false;
        }
        let rules = ScanRules {
            includes_referenced: compressor.dictionaries.is_eager,
            min_expire_ms: self.now_ms() + compressor.idle_ms,
        };
        !self.advance_scan(rules, Effort::Thorough).has_finished_pass
    }

    fn advance_scan(&mut self, rules: ScanRules, effort: Effort) -> StepResult {
        let Compressor { scan, dictionaries, is_pass_running, .. } = &mut self.compressor;
        dictionaries.effort = effort;
        let step = ScanStep::new(scan, dictionaries, &self.barrier, rules);
        let result = step.advance(&mut self.databases);
        if result.has_finished_pass {
            *is_pass_running = false;
            scan.has_unfinished_value |= dictionaries.finish_pass();
        }
        result
    }

    /// Compresses `key` of database `db`, even if it is in use. Of a long value, it is only a part.
    pub(crate) fn compress_key(&mut self, db: usize, key: &Key) {
        let Compressor { scan, dictionaries, .. } = &mut self.compressor;
        let rules = ScanRules { includes_referenced: true, min_expire_ms: i64::MIN };
        ScanStep::new(scan, dictionaries, &self.barrier, rules).visit_key(
            db,
            key,
            &mut self.databases,
        );
    }
}

/// The end of a command.
impl Keyspace {
    /// Whether the command has decompressed anything, or its keys are to be compressed at once.
    #[inline(always)]
    pub(crate) fn has_compression_work(&self) -> bool {
        scratch::is_in_use() | self.is_compression_eager()
    }

    #[inline(always)]
    pub(crate) fn is_compression_eager(&self) -> bool {
        self.compressor.dictionaries.is_eager
    }

    /// Frees the decompressed copies of the values that have been read.
    #[inline(always)]
    pub(crate) fn release_scratch(&mut self) {
        if scratch::is_in_use() {
            // SAFETY: every borrow of a value is a borrow of `self`, except those of a `Task`. That
            // lends `self` only when it has none, and a suspended task keeps its own copies.
            #[expect(unsafe_code)]
            self.free_scratch(unsafe { scratch::replace(Scratch::default()) });
        }
    }

    #[inline(never)]
    fn free_scratch(&mut self, mut scratch: Scratch) {
        // Cron does not run during EXEC or a script, so their commands' copies would accumulate.
        let mut max_count =
            if self.lazy_free().is_empty() { MAX_SYNC_FREE_COPIES } else { usize::MAX };
        if !scratch.free_incrementally(&mut max_count) {
            self.free_temporaries(vec![Box::new(move |budget| scratch.free_incrementally(budget))]);
        }
    }

    /// Sets the bytes that reads may allocate for plain copies of hot nodes.
    pub(crate) fn set_promotion_budget(&mut self, bytes: usize) {
        let bytes = if self.is_compression_eager() { 0 } else { bytes };
        self.compressor.dictionaries.codec.promotion_budget.set(bytes);
    }

    /// Returns a compressed value that has become hot, and the bytes that it takes when plain.
    pub(crate) fn take_hot_key(&mut self) -> Option<(usize, Vec<u8>, usize)> {
        loop {
            let (db, key) = self.barrier.cold_accesses.hot_keys.pop()?;
            let entry = self.databases[db].store.get(&Key::new(&key));
            if let Some(entry) = entry.filter(|entry| entry.kind().is_compressed())
                && !self.is_compression_eager()
            {
                let plain_bytes = entry.memory_usage(0);
                return Some((db, key, plain_bytes));
            }
        }
    }

    /// Makes `key` of database `db` plain, unless it is borrowed.
    pub(crate) fn promote_key(&mut self, db: usize, key: &Key) {
        if let Some(mut slot) = self.databases[db].store.entry(key).into_occupied()
            && slot.get().kind().is_compressed()
            && !self.barrier.locks.is_pinned(db, key)
            && !self.barrier.snapshot.is_queued(slot.get())
        {
            slot.update(Entry::decompress);
            self.compressor.dictionaries.codec.counters().promotions += 1;
            self.compressor.pressure.record_promotion();
            self.barrier.cold_accesses.has_read = true;
        }
    }
}
