//! Compression in place of eviction, or of an OOM error.
//!
//! The scan gains less the fewer plain values are left. So before an eviction it runs only while
//! enough of its visits compress something, and otherwise probes with exponential backoff. That keeps
//! a flood of incompressible values as fast as it is without compression. Before an OOM error it runs
//! until a whole pass gains nothing.

use super::MIN_COMPRESSED_DATA_BYTES;
use super::scan::{ScanRules, StepResult};
use crate::keyspace::Keyspace;
use crate::structures::arena;
use crate::structures::compression::Effort;
use crate::structures::dict::Key;

/// The shares are moving averages over about this many visits.
const AVERAGED_VISIT_COUNT: f64 = 1024.0;
/// Eviction starts when a lower share of visits than this compress something.
const MIN_GAIN_SHARE: f64 = 1.0 / 48.0;
/// Above this share most values are plain and writers may be waiting, so speed comes before ratio.
const MIN_BACKLOG_GAIN_SHARE: f64 = 0.5;
/// When a higher share of keys than this are plain and in use, they are compressed too.
const MAX_REFERENCED_SHARE: f64 = 1.0 / 16.0;

/// From this backoff, a probe includes values that are in use. New values count as such, and would
/// otherwise accumulate while the scan backs off.
const MIN_UNSELECTIVE_BACKOFF_STEPS: usize = 3;
const MAX_SKIPPED_STEPS: usize = 1024;

/// After a pass without gain, the next waits for as many changes as the keys divided by this.
const RESCAN_CHANGE_DIVISOR: usize = 256;

/// A load removes fragmentation above its limit divided by this, and purges this much in a step.
const LOAD_DEFRAG_DIVISOR: usize = 8;
const LOAD_PURGE_BYTES: usize = 256 << 10;

/// What happens if compression frees no memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Alternative {
    Eviction,
    /// Nothing yet: the memory is for a load that continues, or for a replica's data.
    Overshoot,
    Rejection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PressureStep {
    Progress,
    /// It continues once a dictionary has been trained.
    AwaitingDictionary,
    Exhausted,
}

pub(super) struct Pressure {
    gain_share: f64,
    referenced_share: f64,
    /// The steps to skip after the next probe without gain, and those that remain to be skipped.
    backoff_steps: usize,
    skipped_steps: usize,
    /// The passes that have ended since the last gain.
    fruitless_pass_count: u8,
    /// The dirty count when the last of them ended.
    exhausted_dirty_count: u64,
}

impl Default for Pressure {
    fn default() -> Self {
        Self {
            gain_share: 1.0,
            referenced_share: 1.0,
            backoff_steps: 0,
            skipped_steps: 0,
            fruitless_pass_count: 0,
            exhausted_dirty_count: 0,
        }
    }
}

impl Pressure {
    /// A value has become plain without a change to the dirty count, so a pass would gain again.
    pub(super) fn record_promotion(&mut self) {
        self.fruitless_pass_count = 0;
        self.backoff_steps = 0;
        self.skipped_steps = 0;
    }

    fn record_step(&mut self, result: StepResult) {
        let visited_count = result.visited_count.max(1) as f64;
        let average = |share: f64, count: usize| {
            share + (count as f64 - share * visited_count) / AVERAGED_VISIT_COUNT.max(visited_count)
        };
        self.gain_share = average(self.gain_share, result.gain_count);
        self.referenced_share = average(self.referenced_share, result.referenced_count);
        if result.gain_count > 0 {
            self.backoff_steps = 0;
            self.fruitless_pass_count = 0;
        }
        self.fruitless_pass_count += u8::from(result.has_finished_pass);
    }
}

impl Keyspace {
    /// Compresses a few values, to bring the used memory under `limit`.
    pub(crate) fn compress_under_pressure(
        &mut self,
        limit: usize,
        alternative: Alternative,
    ) -> PressureStep {
        let compressor = &mut self.compressor;
        if !compressor.is_enabled
            || limit < MIN_COMPRESSED_DATA_BYTES && !compressor.dictionaries.is_eager
        {
            return PressureStep::Exhausted;
        }
        if compressor.dictionaries.is_training() {
            compressor.poll_training();
            if compressor.dictionaries.is_awaiting_first_dictionary() {
                return PressureStep::AwaitingDictionary;
            }
        }
        if let Some((db, key)) = self.barrier.cold_accesses.edited_keys.pop_front() {
            self.compress_key(db, &Key::new(&key));
            return PressureStep::Progress;
        }
        if alternative != Alternative::Rejection && compressor.pressure.skipped_steps > 0 {
            compressor.pressure.skipped_steps -= 1;
            return PressureStep::Exhausted;
        }
        if self.is_scan_exhausted() {
            let is_waiting =
                alternative == Alternative::Rejection && self.compressor.dictionaries.is_training();
            return if is_waiting {
                PressureStep::AwaitingDictionary
            } else {
                PressureStep::Exhausted
            };
        }
        self.advance_scan_under_pressure(alternative)
    }

    /// Whether a whole pass has gained nothing, and little has changed since.
    fn is_scan_exhausted(&mut self) -> bool {
        let dirty_count = self.dirty_count();
        let pressure = &mut self.compressor.pressure;
        if pressure.fruitless_pass_count < 2 {
            pressure.exhausted_dirty_count = dirty_count;
            return false;
        }
        let key_count: usize = self.databases.iter().map(|database| database.store.len()).sum();
        let min_change_count = key_count / RESCAN_CHANGE_DIVISOR;
        if dirty_count.abs_diff(pressure.exhausted_dirty_count) <= min_change_count as u64 {
            pressure.skipped_steps = pressure.backoff_steps.max(min_change_count / 4);
            return true;
        }
        pressure.fruitless_pass_count = 0;
        false
    }

    fn advance_scan_under_pressure(&mut self, alternative: Alternative) -> PressureStep {
        let is_eviction = alternative == Alternative::Eviction;
        let pressure = &self.compressor.pressure;
        let rules = ScanRules {
            includes_referenced: !is_eviction
                || pressure.referenced_share > MAX_REFERENCED_SHARE
                || pressure.backoff_steps >= MIN_UNSELECTIVE_BACKOFF_STEPS
                || pressure.fruitless_pass_count > 0,
            min_expire_ms: if is_eviction {
                self.now_ms() + self.compressor.idle_ms
            } else {
                i64::MIN
            },
        };
        let has_backlog = pressure.gain_share > MIN_BACKLOG_GAIN_SHARE;
        let effort = if is_eviction && has_backlog { Effort::Fast } else { Effort::Thorough };
        let result = self.advance_scan(rules, effort);
        if result.has_finished_pass {
            // A value is hot if it is read often in one pass, however short that is.
            self.compressor.start_epoch();
        }
        let pressure = &mut self.compressor.pressure;
        pressure.record_step(result);
        if result.gain_count > 0
            || pressure.gain_share >= MIN_GAIN_SHARE
            || alternative == Alternative::Rejection
        {
            return PressureStep::Progress;
        }
        pressure.skipped_steps = pressure.backoff_steps;
        pressure.backoff_steps = MAX_SKIPPED_STEPS.min(2 * pressure.backoff_steps + 1);
        PressureStep::Exhausted
    }

    /// [`Self::compress_under_pressure`] for a load, which changes no dirty count.
    pub(crate) fn compress_loaded_values(
        &mut self,
        limit: usize,
        is_complete: bool,
    ) -> PressureStep {
        // Cron does not run during a load, so the pages of plain values are reclaimed here.
        self.start_defrag_if_fragmented(limit / LOAD_DEFRAG_DIVISOR);
        if self.is_defragging() {
            self.defrag_step();
            arena::purge_pages(LOAD_PURGE_BYTES);
            return PressureStep::Progress;
        }
        let alternative = if is_complete { Alternative::Rejection } else { Alternative::Overshoot };
        let step = self.compress_under_pressure(limit, alternative);
        if step == PressureStep::Exhausted {
            self.compressor.pressure.fruitless_pass_count = 0;
        }
        step
    }
}
