//! The jobs that write a snapshot to a file: BGSAVE and the AOF rewrite.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JobKind {
    RdbSave,
    AofRewrite,
}

impl JobKind {
    /// In order of priority: the AOF may be unusable until a rewrite finishes.
    pub(crate) const ALL: [Self; 2] = [Self::AofRewrite, Self::RdbSave];

    pub(super) fn get_log_name(self) -> &'static str {
        match self {
            Self::RdbSave => "Background saving",
            Self::AofRewrite => "Background AOF rewrite",
        }
    }
}

/// One run of a job, from the start of its scan until its file is installed.
pub(super) struct Job {
    pub kind: JobKind,
    /// `None` if the scan blocks the server, as that of SAVE does.
    pub(crate) background: Option<BackgroundRun>,
    /// The keyspace's dirty count at the start of the snapshot.
    pub dirty_count: u64,
    /// Whether a client is waiting for LASTSAVE to change.
    pub(crate) is_bgsave: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct BackgroundRun {
    pub(crate) started_ms: i64,
    /// Whether a client requested the job.
    pub(crate) is_requested: bool,
}

/// The history of one kind of job, for INFO and for scheduling.
#[derive(Default)]
pub(crate) struct JobStatus {
    /// Whether the job is to start as soon as possible.
    pub(crate) is_scheduled: bool,
    pub(crate) start_count: u64,
    pub(crate) last_duration_ms: Option<i64>,
    pub(crate) last_ended_ms: i64,
    pub(crate) consecutive_failures: u32,
}

impl JobStatus {
    /// The backoff is 1 s after a failure, and doubles with each further one up to
    /// `max_backoff_seconds`.
    pub(super) fn has_backoff_elapsed(&self, now_ms: i64, max_backoff_seconds: u64) -> bool {
        let backoff_seconds =
            ((1 << self.consecutive_failures.min(16)) / 2).min(max_backoff_seconds);
        now_ms.abs_diff(self.last_ended_ms) >= backoff_seconds * 1000
    }
}
