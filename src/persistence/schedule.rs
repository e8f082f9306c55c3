//! When jobs run: at save points, as the AOF grows and at shutdown.

use std::io;

use super::{JobContext, JobKind, Persistence};
use crate::config::{Config, ShutdownFlags};

/// The maximum backoff of a job whose failure makes the server reject writes, and of any other.
const MAX_URGENT_BACKOFF_SECONDS: u64 = 4;
const MAX_BACKOFF_SECONDS: u64 = 64;

/// A failed AOF write is retried for this long before a rewrite is tried, which costs far more.
const AOF_RETRY_PERIOD_MS: i64 = 1000;

impl Persistence {
    /// Makes a job start as soon as no other is running.
    pub(crate) fn schedule_job(&mut self, kind: JobKind) {
        self.get_job_status_mut(kind).is_scheduled = true;
    }

    pub(crate) fn unschedule_job(&mut self, kind: JobKind) {
        self.get_job_status_mut(kind).is_scheduled = false;
    }

    /// Records that a client has requested the next snapshot.
    pub(crate) fn request_bgsave(&mut self) {
        self.last_save.request_bgsave();
    }

    /// The persistence tasks of one cron tick. `data_bytes` is the memory of the data set.
    pub fn run_cron(&mut self, cx: &mut JobContext<'_>, data_bytes: usize) {
        let now_ms = cx.monotonic_ms;
        self.run_aof_cron(cx.config, now_ms);
        self.base_size_estimate.record_data_size(data_bytes as u64, self.aof.size());
        self.schedule_rewrite_for_space(cx.config, now_ms);
        self.aof_error_since_ms = self.aof.error().and(self.aof_error_since_ms.or(Some(now_ms)));
        self.last_save.publish_deferred(cx.keys.now_ms());
        self.disk.transfer_heap_usage();
        self.migrate_connections.close_if_idle(now_ms);
        if self.is_busy() {
            return;
        }
        if self.should_rewrite_aof(cx.config, now_ms) {
            self.schedule_job(JobKind::AofRewrite);
        }
        if self.should_save_rdb(cx) {
            self.schedule_job(JobKind::RdbSave);
        }
    }

    fn should_save_rdb(&self, cx: &JobContext<'_>) -> bool {
        let (save_points, now_ms) = (&cx.config.save, cx.monotonic_ms);
        if self.rdb_status.consecutive_failures > 0 {
            // Writes are rejected, so no save point would be reached.
            return !save_points.is_empty()
                && self.rdb_status.has_backoff_elapsed(now_ms, MAX_URGENT_BACKOFF_SECONDS);
        }
        let changes = self.count_changes_since_save(cx.keys);
        let seconds = (now_ms - self.last_save.monotonic_ms) as u64 / 1000;
        save_points.iter().any(|point| changes >= point.changes && seconds >= point.seconds)
    }

    fn should_rewrite_aof(&self, config: &Config, now_ms: i64) -> bool {
        if !config.appendonly {
            return false;
        }
        if !self.has_valid_aof() {
            return self.rewrite_status.has_backoff_elapsed(now_ms, MAX_URGENT_BACKOFF_SECONDS);
        }
        let has_retry_failed = self
            .aof_error_since_ms
            .is_some_and(|since_ms| now_ms - since_ms >= AOF_RETRY_PERIOD_MS);
        (self.has_aof_grown(config, now_ms)
            || has_retry_failed && self.can_rewrite_clear_error(config))
            && self.rewrite_status.has_backoff_elapsed(now_ms, MAX_BACKOFF_SECONDS)
    }

    /// Schedules a rewrite if the AOF is about to fill its volume. A fast writer can do that
    /// between two cron ticks, so this is called whenever the AOF thread reports.
    #[inline]
    pub(crate) fn schedule_rewrite_for_space(&mut self, config: &Config, now_ms: i64) {
        let size = self.aof.size() + self.aof.get_failed_bytes();
        if self.aof.get_free_bytes().is_some_and(|free_bytes| free_bytes < size)
            && config.appendonly
            && self.can_rewrite_free_space(config)
            && self.get_running_job(JobKind::AofRewrite).is_none()
            && self.rewrite_status.has_backoff_elapsed(now_ms, MAX_BACKOFF_SECONDS)
        {
            self.schedule_job(JobKind::AofRewrite);
        }
    }

    fn has_valid_aof(&self) -> bool {
        self.aof.is_open() && !self.aof.needs_rewrite()
    }

    /// Stops the jobs and fsyncs the AOF.
    pub(crate) fn prepare_shutdown(&mut self, cx: &mut JobContext<'_>) {
        // First, since unlike the wait for a job it logs that the disk does not respond.
        _ = self.aof.wait_until_written();
        self.stop_jobs(cx);
        self.aof.finish_writes();
        if let Err(error) = self.aof.wait_until_written() {
            log::warn!("The AOF lacks the last writes, none of which was acknowledged: {error}");
        }
    }

    /// Returns the jobs that must succeed before the server exits. While `is_script_running`, only
    /// the AOF excludes the script's partial writes, so it is an error if a snapshot is needed.
    pub(crate) fn list_shutdown_jobs(
        &self,
        config: &Config,
        flags: ShutdownFlags,
        is_script_running: bool,
    ) -> io::Result<Vec<JobKind>> {
        let should_save_rdb = flags.contains(ShutdownFlags::SAVE)
            || !config.save.is_empty() && !flags.contains(ShutdownFlags::NOSAVE);
        let mut jobs = Vec::new();
        if is_script_running {
            if should_save_rdb && !self.has_valid_aof() {
                return Err(io::ErrorKind::ResourceBusy.into());
            }
            return Ok(jobs);
        }
        if config.appendonly && !self.has_valid_aof() {
            jobs.push(JobKind::AofRewrite);
        }
        if should_save_rdb {
            jobs.push(JobKind::RdbSave);
        }
        Ok(jobs)
    }
}
