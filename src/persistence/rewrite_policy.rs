//! Decides when the AOF is worth rewriting, and keeps the disk space that a rewrite needs.
//!
//! A rewrite costs time in proportion to the new base, and saves what the AOF has beyond that.

use std::io::ErrorKind;

use super::{JobKind, Persistence};
use crate::config::Config;

/// The defaults of `auto-aof-rewrite-percentage` and `auto-aof-rewrite-min-size`.
const DEFAULT_PERCENTAGE: u64 = 100;
const DEFAULT_MIN_SIZE: usize = 64 << 20;

/// Under the default options, the AOF is rewritten at this many times the size of a new base.
const MIN_SIZE_RATIO: u64 = 2;
/// Rewrites are spaced so that they write no more than this on average: about 5% of a core. But
/// the AOF does not grow past `MAX_SIZE_RATIO` for that, which bounds the time of a restart.
const MAX_REWRITE_BYTES_PER_MS: u64 = 16_000;
const MAX_SIZE_RATIO: u64 = 8;

/// On a volume that is filling up, a rewrite must save a quarter of its base and this much more.
const MIN_SAVED_BYTES: u64 = 256 << 10;

/// Each write during a rewrite goes to two files, and a third share is left as a margin.
const WRITE_BUDGET_DIVISOR: u64 = 3;

/// Estimates the size of a new base from the last one, and from how the data has changed since.
#[derive(Default)]
pub(super) struct BaseSizeEstimate {
    base_bytes: u64,
    /// The memory of the data set when that base began, when the latest rewrite began, and now.
    data_bytes_at_base: u64,
    data_bytes_at_rewrite: u64,
    data_bytes: Option<u64>,
    /// The largest `data_bytes` since the latest rewrite began.
    peak_data_bytes: u64,
}

impl BaseSizeEstimate {
    /// Records the data set's memory. The first call precedes any base of known size.
    pub fn record_data_size(&mut self, data_bytes: u64, aof_size: u64) {
        self.peak_data_bytes = self.peak_data_bytes.max(data_bytes);
        if self.data_bytes.replace(data_bytes).is_none() {
            self.base_bytes = data_bytes.min(aof_size);
            self.data_bytes_at_base = data_bytes;
        }
    }

    pub fn record_rewrite_start(&mut self) {
        self.data_bytes_at_rewrite = self.data_bytes.unwrap_or(0);
        self.peak_data_bytes = self.data_bytes_at_rewrite;
    }

    pub fn record_new_base(&mut self, base_bytes: u64) {
        self.base_bytes = base_bytes;
        self.data_bytes_at_base = self.data_bytes_at_rewrite;
    }

    fn get_bytes(&self) -> u64 {
        self.estimate_bytes(self.data_bytes.unwrap_or(0))
    }

    fn get_peak_bytes(&self) -> u64 {
        self.estimate_bytes(self.peak_data_bytes)
    }

    fn estimate_bytes(&self, data_bytes: u64) -> u64 {
        let old_bytes = self.data_bytes_at_base;
        if data_bytes >= old_bytes {
            return self.base_bytes + (data_bytes - old_bytes);
        }
        (self.base_bytes as f64 * data_bytes as f64 / old_bytes as f64) as u64
    }
}

impl Persistence {
    /// Whether the AOF's growth calls for a rewrite.
    pub(super) fn has_aof_grown(&self, config: &Config, now_ms: i64) -> bool {
        let (size, base_size) = (self.aof.size(), self.aof.base_size);
        let growth_percentage = size.saturating_sub(base_size) * 100 / base_size.max(1);
        if !(1..=growth_percentage).contains(&config.auto_aof_rewrite_percentage)
            || size <= config.auto_aof_rewrite_min_size as u64
        {
            return false;
        }
        if config.auto_aof_rewrite_percentage != DEFAULT_PERCENTAGE
            || config.auto_aof_rewrite_min_size != DEFAULT_MIN_SIZE
        {
            return true;
        }
        // With the present size, a mistaken FLUSHALL would cause the rewrite that makes it final.
        let new_base_bytes = self.base_size_estimate.get_peak_bytes();
        let elapsed_ms = now_ms.abs_diff(self.rewrite_status.last_ended_ms);
        let is_affordable = elapsed_ms >= new_base_bytes / MAX_REWRITE_BYTES_PER_MS;
        size >= new_base_bytes * if is_affordable { MIN_SIZE_RATIO } else { MAX_SIZE_RATIO }
    }

    /// Whether a rewrite would fit in the volume's free space, and shrink the AOF.
    pub(super) fn can_rewrite_free_space(&self, config: &Config) -> bool {
        let size = self.aof.size() + self.aof.get_failed_bytes();
        let new_base_bytes = self.base_size_estimate.get_bytes();
        // The estimate may be too high, so once writes are refused it is worth a try anyway.
        let may_fit = |free_bytes| free_bytes > new_base_bytes || self.aof.error().is_some();
        self.aof.get_free_bytes().is_some_and(may_fit)
            && size > new_base_bytes + new_base_bytes / 4 + MIN_SAVED_BYTES
            && config.auto_aof_rewrite_percentage > 0
    }

    /// Whether the AOF has an error that new files may not have, such as a file size limit. A
    /// rewrite also makes a batch that cannot be appended unnecessary.
    pub(super) fn can_rewrite_clear_error(&self, config: &Config) -> bool {
        let Some(error) = self.aof.error() else { return false };
        // With an empty incr file, a rewrite would produce the same files again.
        let has_commands = self.aof.size() > self.aof.base_file_bytes;
        // `can_rewrite_free_space` decides for a full volume on which no reply is held.
        let is_file_error = error.kind() != ErrorKind::StorageFull;
        (self.aof.get_failed_bytes() > 0 || is_file_error && has_commands)
            && config.auto_aof_rewrite_percentage > 0
    }

    /// While a rewrite is scheduled or running, limits writes to what leaves space for its base.
    pub(crate) fn update_write_budget(&mut self) {
        if !self.rewrite_status.is_scheduled && self.get_running_job(JobKind::AofRewrite).is_none()
        {
            self.max_position_during_rewrite = None;
        } else if self.max_position_during_rewrite.is_none() {
            let spare_bytes = (self.aof.get_free_bytes())
                .and_then(|free_bytes| free_bytes.checked_sub(self.base_size_estimate.get_bytes()));
            let budget = spare_bytes.map_or(u64::MAX, |bytes| bytes / WRITE_BUDGET_DIVISOR);
            self.max_position_during_rewrite = Some(self.aof.position().saturating_add(budget));
        }
    }
}
