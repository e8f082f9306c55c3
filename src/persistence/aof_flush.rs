//! Submits propagated commands to the AOF thread, and applies `appendfsync`.
//!
//! The commands that accumulate while one batch is being written form the next. Each batch takes
//! one `write` call and, with `appendfsync always`, one fsync: a group commit.

use super::Persistence;
use super::aof::WritePolicy;
use crate::config::{AppendFsync, Config};
use crate::keyspace::propagation::PropagationBuffer;

const FSYNC_INTERVAL_MS: u64 = 1000;

impl Persistence {
    /// Submits the ready commands of `aof_buffer` as one batch.
    pub fn flush_aof(&mut self, aof_buffer: &mut PropagationBuffer, config: &Config, now_ms: i64) {
        let mut timestamp_seconds = None;
        if config.aof_timestamp_enabled && self.last_timestamp_seconds != now_ms / 1000 {
            self.last_timestamp_seconds = now_ms / 1000;
            timestamp_seconds = Some(now_ms / 1000);
        }
        let batch = aof_buffer.swap_ready_bytes(self.aof.take_spare_buffer());
        self.aof.submit_batch(batch, timestamp_seconds, self.get_write_policy(config));
    }

    /// Appends an annotation after the commands that have been submitted.
    pub(crate) fn annotate_aof(&mut self, annotation: String, config: &Config) {
        if self.aof.accepts_writes() {
            self.aof.submit_batch(annotation.into_bytes(), None, self.get_write_policy(config));
        }
    }

    fn get_fsync_policy(&self, config: &Config) -> AppendFsync {
        if config.no_appendfsync_on_rewrite && self.is_busy() {
            return AppendFsync::No;
        }
        config.appendfsync
    }

    fn get_write_policy(&self, config: &Config) -> WritePolicy {
        WritePolicy {
            should_sync: self.get_fsync_policy(config) == AppendFsync::Always,
            ignores_errors: config.replica_ignore_disk_write_errors && config.replicaof.is_some(),
        }
    }

    /// Retries failed writes, measures the free space, and starts the fsync of `everysec`.
    pub(super) fn run_aof_cron(&mut self, config: &Config, now_ms: i64) {
        self.aof.poll();
        let is_interval_over = now_ms.abs_diff(self.last_fsync_ms) >= FSYNC_INTERVAL_MS;
        if is_interval_over || self.aof.error().is_some() {
            self.aof.start_maintenance(self.get_write_policy(config));
        }
        if is_interval_over {
            self.last_fsync_ms = now_ms;
            // With `always` there is something to sync only after a change of policy.
            if self.get_fsync_policy(config) != AppendFsync::No {
                self.aof.start_sync();
            }
        }
    }
}
