//! The life cycle of BGSAVE and AOF rewrite jobs. Both scan the keyspace into a temporary file,
//! which the disk thread then installs.

use std::io;

use super::aof::AofStatus;
use super::job::Job;
use super::rdb_file::SnapshotWriter;
use super::snapshot_job::write_blocking;
use super::{BackgroundRun, FileJob, JobContext, JobKind, Persistence, Progress, ScanPace};

impl Persistence {
    /// Returns the background job of `kind`, from the start of its scan until it is installed.
    pub(crate) fn get_running_job(&self, kind: JobKind) -> Option<BackgroundRun> {
        let scanning = self.snapshot_job.get_file_job().map(|file_job| &file_job.job);
        let jobs = scanning.into_iter().chain(&self.installing_jobs);
        jobs.filter(|job| job.kind == kind).find_map(|job| job.background)
    }

    /// Whether a background job is running, including its installation on the disk thread.
    pub fn is_busy(&self) -> bool {
        JobKind::ALL.into_iter().any(|kind| self.get_running_job(kind).is_some())
    }

    /// Whether a job is waiting for the running snapshot to end.
    pub(crate) fn has_scheduled_job(&self) -> bool {
        JobKind::ALL.into_iter().any(|kind| self.get_job_status(kind).is_scheduled)
    }

    /// Whether a job has a file that is being written or installed.
    pub(crate) fn is_waiting_for_disk(&self) -> bool {
        self.snapshot_job.get_file_job().is_some() || !self.installing_jobs.is_empty()
    }

    /// Whether the disk thread has the file of a job of `kind`.
    pub(crate) fn is_installing(&self, kind: JobKind) -> bool {
        self.installing_jobs.iter().any(|job| job.kind == kind)
    }

    /// Whether a snapshot for the RDB file is scheduled, being written or being installed.
    pub(crate) fn has_pending_save(&self) -> bool {
        self.rdb_status.is_scheduled
            || self.snapshot_job.is_writing(JobKind::RdbSave)
            || self.is_installing(JobKind::RdbSave)
    }

    pub(crate) fn can_start_job(&self) -> bool {
        self.snapshot_job.is_idle() && !self.is_busy()
    }

    /// Starts a job in the background. [`Self::can_start_job`] must be true.
    pub(crate) fn start_job(
        &mut self,
        cx: &mut JobContext<'_>,
        kind: JobKind,
        is_requested: bool,
        writer: SnapshotWriter,
    ) -> io::Result<()> {
        let mut file_job = self.open_job_files(cx, kind)?;
        let is_requested = is_requested || file_job.job.is_bgsave;
        file_job.job.background = Some(BackgroundRun { started_ms: cx.monotonic_ms, is_requested });
        self.snapshot_job.start_file(cx.keys, writer, file_job);
        log::info!("{} started", kind.get_log_name());
        Ok(())
    }

    /// Opens the files of a job whose contents the caller writes, and then passes to
    /// [`Self::submit_install`]. It replaces a running job of that kind.
    pub(crate) fn begin_blocking_job(
        &mut self,
        cx: &mut JobContext<'_>,
        kind: JobKind,
    ) -> io::Result<FileJob> {
        self.cancel_job(cx, kind);
        // A snapshot that began without an AOF would not be recorded as part of the new one.
        if !self.aof.is_open() {
            self.cancel_job(cx, JobKind::RdbSave);
        }
        // Whether the AOF covers a snapshot depends on how a rewrite that is being installed ends.
        if kind == JobKind::AofRewrite || !self.aof.is_open() {
            self.poll_job(cx, JobKind::AofRewrite, true);
        }
        // The caller's next poll must return the result of this job.
        while self.poll_job(cx, JobKind::RdbSave, true).is_some() {}
        self.open_job_files(cx, kind)
    }

    /// Writes a job's whole file before returning. Only its installation is left to the disk thread.
    pub(crate) fn write_job_blocking(
        &mut self,
        cx: &mut JobContext<'_>,
        kind: JobKind,
        writer: SnapshotWriter,
    ) -> io::Result<()> {
        let mut file_job = self.begin_blocking_job(cx, kind)?;
        let write_result = write_blocking(cx.keys, writer, &mut file_job.sink);
        self.submit_install(file_job, write_result);
        Ok(())
    }

    /// Replaces the snapshot with that of an empty data set, without waiting for the disk thread.
    /// It takes over from a BGSAVE that is running or scheduled, since a client takes the end of
    /// that to mean that the file has been replaced.
    pub(crate) fn write_empty_snapshot(&mut self, cx: &mut JobContext<'_>, writer: SnapshotWriter) {
        let scheduled_run = BackgroundRun { started_ms: cx.monotonic_ms, is_requested: true };
        let scheduled_run = self.rdb_status.is_scheduled.then_some(scheduled_run);
        let background = self.get_running_job(JobKind::RdbSave).or(scheduled_run);
        self.cancel_job(cx, JobKind::RdbSave);
        let Ok(mut file_job) = self.open_job_files(cx, JobKind::RdbSave) else { return };
        file_job.job.background = background;
        let write_result = write_blocking(cx.keys, writer, &mut file_job.sink);
        self.submit_install(file_job, write_result);
    }

    fn open_job_files(&mut self, cx: &mut JobContext<'_>, kind: JobKind) -> io::Result<FileJob> {
        let job = Job {
            kind,
            background: None,
            dirty_count: cx.keys.dirty_count(),
            is_bgsave: kind == JobKind::RdbSave
                && std::mem::take(&mut self.last_save.is_bgsave_pending),
        };
        let status = self.get_job_status_mut(kind);
        status.is_scheduled = false;
        status.start_count += 1;
        let sink = match kind {
            JobKind::RdbSave => Ok(self.rdb_saver.begin(cx.config)),
            JobKind::AofRewrite => Ok(self.aof.begin_rewrite(cx.config)),
        };
        let sink = sink.inspect_err(|error| self.record_job_result(cx, &job, Some(error)))?;
        if kind == JobKind::AofRewrite {
            self.base_size_estimate.record_rewrite_start();
            cx.aof_buffer.set_enabled(true);
            cx.aof_buffer.reset_selected_db();
        }
        let aof_directory = self.aof.get_directory(cx.config);
        Ok(FileJob { sink, job, aof_directory, was_aof_open: self.aof.is_open() })
    }

    /// Runs one step of the scan of a BGSAVE or a rewrite. Returns `None` if there is none.
    pub(crate) fn step_job(&mut self, cx: &mut JobContext<'_>, pace: ScanPace) -> Option<Progress> {
        self.snapshot_job.get_file_job()?;
        let result = match self.aof.rewrite_error() {
            Some(error) => Err(error),
            None => self.snapshot_job.step_file(cx.keys, pace)?,
        };
        match result {
            Ok(Progress::Done) => self.end_scan(cx, Ok(())),
            Ok(progress) => return Some(progress),
            Err(error) => self.end_scan(cx, Err(error)),
        }
        Some(Progress::Done)
    }

    /// Whether `rdb-key-save-delay` pauses the scan, which lets a test act while a job is running.
    pub(crate) fn is_scan_delayed(&self, cx: &mut JobContext<'_>) -> bool {
        let Some(run) = JobKind::ALL.into_iter().find_map(|kind| self.get_running_job(kind)) else {
            return false;
        };
        let (_, key_count) = self.snapshot_job.get_key_counts(cx.keys);
        let delay_ms = (key_count as i64).saturating_mul(cx.config.rdb_key_save_delay) / 1000;
        let elapsed_ms = cx.monotonic_ms - run.started_ms;
        let is_awaited = cx.keys.has_snapshot_waiter() || cx.keys.is_snapshot_buffer_full();
        (0..delay_ms).contains(&elapsed_ms) && !is_awaited
    }

    /// Cancels the job of `kind` if it is still scanning. One that is being installed continues.
    pub(crate) fn cancel_job(&mut self, cx: &mut JobContext<'_>, kind: JobKind) {
        if self.snapshot_job.is_writing(kind) {
            self.end_scan(cx, Err(io::ErrorKind::Interrupted.into()));
        }
    }

    /// Cancels both kinds of job, and waits for the disk thread to finish with their files.
    pub(crate) fn stop_jobs(&mut self, cx: &mut JobContext<'_>) {
        for kind in JobKind::ALL {
            self.cancel_job(cx, kind);
            while self.poll_job(cx, kind, true).is_some() {}
        }
    }

    fn end_scan(&mut self, cx: &mut JobContext<'_>, write_result: io::Result<()>) {
        if let Some(file_job) = self.snapshot_job.end(cx.keys) {
            self.submit_install(file_job, write_result);
        }
    }

    /// Has the disk thread install the job's file, or remove it if `write_result` is an error.
    pub(crate) fn submit_install(&mut self, file_job: FileJob, write_result: io::Result<()>) {
        let FileJob { sink, job, aof_directory, was_aof_open } = file_job;
        match job.kind {
            JobKind::AofRewrite => {
                self.aof.finish_rewrite(sink, write_result, self.rdb_saver.file.clone())
            }
            JobKind::RdbSave => {
                // Recovery prefers the AOF to this snapshot, so after a power failure the AOF must
                // contain all of it.
                let aof_status =
                    if was_aof_open { self.aof.sync_for_snapshot() } else { AofStatus::Closed };
                self.rdb_saver.finish(sink, write_result, aof_directory, aof_status);
            }
        }
        self.installing_jobs.push(job);
    }

    /// Returns the result of the job of `kind` if the disk thread has finished it. With `wait`,
    /// blocks until a submitted job has finished.
    pub(crate) fn poll_job(
        &mut self,
        cx: &mut JobContext<'_>,
        kind: JobKind,
        wait: bool,
    ) -> Option<io::Result<()>> {
        let index = self.installing_jobs.iter().position(|job| job.kind == kind)?;
        let result = match kind {
            JobKind::AofRewrite => self.aof.poll_rewrite(wait)?,
            JobKind::RdbSave => self.rdb_saver.poll_install(wait)?,
        };
        let job = self.installing_jobs.remove(index);
        if kind == JobKind::RdbSave && result.is_ok() {
            self.last_save.dirty_count = job.dirty_count;
            self.last_save.monotonic_ms = cx.monotonic_ms;
            self.last_save.record_save(cx.keys.now_ms(), job.is_bgsave);
        }
        if kind == JobKind::AofRewrite && result.is_ok() {
            self.base_size_estimate.record_new_base(self.aof.base_file_bytes);
        }
        self.record_job_result(cx, &job, result.as_ref().err());
        Some(result)
    }

    fn record_job_result(&mut self, cx: &mut JobContext<'_>, job: &Job, error: Option<&io::Error>) {
        let (status, log_name) = (self.get_job_status_mut(job.kind), job.kind.get_log_name());
        status.last_ended_ms = cx.monotonic_ms;
        if let Some(run) = job.background {
            status.last_duration_ms = Some(cx.monotonic_ms - run.started_ms);
        }
        match error {
            None => {
                status.consecutive_failures = 0;
                log::info!("{log_name} terminated with success");
            }
            Some(error) if error.kind() == io::ErrorKind::Interrupted => {
                log::info!("{log_name} cancelled")
            }
            Some(error) => {
                status.consecutive_failures += 1;
                log::warn!("{log_name} failed: {error}");
                if job.kind == JobKind::AofRewrite && cx.config.appendonly && !self.aof.is_open() {
                    self.aof.open_error = Some(error.to_string());
                }
            }
        }
        match job.kind {
            JobKind::RdbSave if self.get_running_job(JobKind::RdbSave).is_some() => {}
            JobKind::RdbSave => self.rdb_saver.submit_idle_lock_update(cx.config),
            JobKind::AofRewrite if cx.config.appendonly => {}
            JobKind::AofRewrite => self.aof.close(),
        }
        cx.aof_buffer.set_enabled(self.aof.accepts_writes());
    }
}
