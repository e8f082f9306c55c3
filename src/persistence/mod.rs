//! Snapshots and the AOF: when they are written, their formats, and the order of writes, fsyncs and
//! renames that makes them crash-safe. [`Persistence`] owns all of their state, and knows neither the
//! engine nor replication. `docs/persistence.md` states the guarantees.

pub mod aof;
mod aof_flush;
mod background_file;
mod chunk;
mod data_files;
mod file_lock;
mod job;
mod job_control;
mod last_save;
mod load_limit;
mod migrate_connection;
pub(crate) mod paths;
mod postponed_writes;
pub mod rdb_file;
mod read_ahead;
mod reconfigure;
pub(crate) mod recovery;
mod rewrite_policy;
mod saver;
mod schedule;
mod sink;
mod snapshot_file;
mod snapshot_job;
mod temp_file;
mod write_checks;

use std::rc::Rc;
use std::sync::Arc;

pub use crate::rdb::{Input, LoadError};
pub use chunk::{Chunk, ChunkBytes};
pub(crate) use chunk::{ChunkQueue, ChunkStore, SpillFallback, SpillReader, StreamSpill};
pub(crate) use data_files::LoadStats;
pub(crate) use job::{BackgroundRun, JobKind, JobStatus};
pub(crate) use load_limit::LoadLimit;
pub(crate) use migrate_connection::{MigrateConnection, MigrateConnectionCache, MigrateTarget};
pub(crate) use saver::RdbSaver;
pub(crate) use sink::FileSink;
pub use sink::Sink;
pub(crate) use snapshot_file::SnapshotFile;
pub(crate) use snapshot_job::{FileJob, SnapshotJob};
pub use snapshot_job::{Progress, ScanPace};
pub(crate) use temp_file::TempFile;
pub(crate) use write_checks::format_aof_error;

use crate::config::Config;
use crate::keyspace::Keyspace;
use crate::keyspace::propagation::PropagationBuffer;
use crate::os::Clock;
use crate::os::background_thread::BackgroundThread;
use crate::os::files::FileSystem;
use aof::AofWriter;
use chunk::ChunkTotals;
use job::Job;
use last_save::LastSave;
use rewrite_policy::BaseSizeEstimate;

/// What jobs use of the rest of the server. The ready commands of `aof_buffer` must have been flushed
/// before a job starts or the AOF stops.
pub struct JobContext<'a> {
    pub keys: &'a mut Keyspace,
    pub config: &'a Config,
    pub(crate) aof_buffer: &'a mut PropagationBuffer,
    /// The time for every timer. Only LASTSAVE uses the keyspace's time of day.
    pub(crate) monotonic_ms: i64,
}

pub struct Persistence {
    disk: Rc<BackgroundThread>,
    rdb_saver: RdbSaver,
    pub aof: AofWriter,
    pub snapshot_job: SnapshotJob,
    /// The jobs whose scan has ended, and whose file the disk thread has, oldest first.
    installing_jobs: Vec<Job>,
    rdb_status: JobStatus,
    rewrite_status: JobStatus,
    last_save: LastSave,
    pub(crate) load_stats: LoadStats,
    base_size_estimate: BaseSizeEstimate,
    /// The AOF position past which writers wait for the rewrite, so that its base fits on the disk.
    max_position_during_rewrite: Option<u64>,
    pub(crate) migrate_connections: MigrateConnectionCache,
    /// The value of `appendonly` that was last applied.
    applied_appendonly: bool,
    last_fsync_ms: i64,
    /// The first cron tick that saw the present error of the AOF.
    aof_error_since_ms: Option<i64>,
    /// The Unix time in the AOF's last `#TS` annotation.
    last_timestamp_seconds: i64,
    /// Whether a write is postponed until the snapshot's buffers have capacity.
    has_buffer_waiter: bool,
    pub(crate) chunk_totals: ChunkTotals,
}

impl Persistence {
    /// Does no file I/O: that begins with [`DataFiles::recover`].
    pub fn new(
        files: Arc<dyn FileSystem>,
        disk: BackgroundThread,
        aof_thread: BackgroundThread,
        config: &Config,
        clock: &Clock,
    ) -> Self {
        let disk = Rc::new(disk);
        Self {
            rdb_saver: RdbSaver::new(Arc::clone(&files), Rc::clone(&disk), config),
            aof: AofWriter::new(files, Rc::clone(&disk), Rc::new(aof_thread), config),
            disk,
            snapshot_job: SnapshotJob::Idle,
            installing_jobs: Vec::new(),
            rdb_status: JobStatus::default(),
            rewrite_status: JobStatus::default(),
            last_save: LastSave::new(clock.unix_time_ms(), clock.monotonic_ms()),
            load_stats: LoadStats::default(),
            base_size_estimate: BaseSizeEstimate::default(),
            max_position_during_rewrite: None,
            migrate_connections: MigrateConnectionCache::default(),
            applied_appendonly: false,
            last_fsync_ms: clock.monotonic_ms(),
            aof_error_since_ms: None,
            last_timestamp_seconds: 0,
            has_buffer_waiter: false,
            chunk_totals: ChunkTotals::default(),
        }
    }

    pub(crate) fn get_job_status(&self, kind: JobKind) -> &JobStatus {
        match kind {
            JobKind::RdbSave => &self.rdb_status,
            JobKind::AofRewrite => &self.rewrite_status,
        }
    }

    fn get_job_status_mut(&mut self, kind: JobKind) -> &mut JobStatus {
        match kind {
            JobKind::RdbSave => &mut self.rdb_status,
            JobKind::AofRewrite => &mut self.rewrite_status,
        }
    }

    /// The time that LASTSAVE returns.
    pub(crate) fn get_last_save_ms(&self) -> i64 {
        self.last_save.time_ms
    }

    pub(crate) fn count_changes_since_save(&self, keys: &Keyspace) -> u64 {
        keys.dirty_count() - self.last_save.dirty_count
    }

    /// For CONFIG RESETSTAT.
    pub(crate) fn reset_stats(&mut self) {
        self.rdb_status.start_count = 0;
        self.rewrite_status.start_count = 0;
    }
}
