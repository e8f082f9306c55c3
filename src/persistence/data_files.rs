//! Start-up and reloads, as far as they concern the files and not the keyspace.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::aof::AofWriter;
use super::chunk::{ChunkStore, SpillDirectory, SpillFallback, StreamSpill};
use super::recovery::{Recovery, Restorer};
use super::{JobContext, JobKind, Persistence, RdbSaver, TempFile};
use crate::config::Config;
use crate::os::background_thread::BackgroundThread;
use crate::os::files::FileSystem;

/// The statistics of the load that is running, or of the last one.
#[derive(Default)]
pub(crate) struct LoadStats {
    /// On the monotonic clock.
    pub(crate) started_ms: i64,
    pub(crate) started_unix_ms: i64,
    pub(crate) total_bytes: u64,
    pub(crate) loaded_bytes: u64,
    pub(crate) keys_loaded: u64,
    pub(crate) keys_expired: u64,
}

/// The RDB file and the AOF during start-up. They are apart from [`Persistence`], which the
/// [`Restorer`] borrows with the rest of the server.
pub(crate) struct DataFiles {
    rdb_saver: RdbSaver,
    aof: AofWriter,
    disk: Rc<BackgroundThread>,
}

impl DataFiles {
    /// Loads the RDB file or the AOF, and opens the AOF if it is enabled.
    pub(crate) fn recover(
        &mut self,
        config: &Config,
        now_ms: i64,
        restorer: &mut dyn Restorer,
    ) -> io::Result<()> {
        let now = SystemTime::UNIX_EPOCH + Duration::from_millis(now_ms as u64);
        let Self { rdb_saver: saver, aof: aof_writer, disk } = self;
        Recovery { saver, aof_writer, disk, config, now }.run(restorer)
    }
}

impl Persistence {
    pub(crate) fn get_disk_thread(&self) -> &BackgroundThread {
        &self.disk
    }

    pub(crate) fn get_file_system(&self) -> Arc<dyn FileSystem> {
        Arc::clone(&self.rdb_saver.file.files)
    }

    pub(crate) fn create_data_files(&self, config: &Config) -> DataFiles {
        DataFiles {
            rdb_saver: RdbSaver::new(self.get_file_system(), Rc::clone(&self.disk), config),
            aof: AofWriter::new(
                self.get_file_system(),
                Rc::clone(&self.disk),
                self.aof.get_aof_thread(),
                config,
            ),
            disk: Rc::clone(&self.disk),
        }
    }

    /// Takes over the files after [`DataFiles::recover`], and applies the configuration.
    pub(crate) fn adopt_data_files(
        &mut self,
        cx: &mut JobContext<'_>,
        files: DataFiles,
    ) -> io::Result<()> {
        self.rdb_saver = files.rdb_saver;
        self.aof = files.aof;
        cx.aof_buffer.set_enabled(self.aof.accepts_writes());
        if !cx.config.appendonly {
            self.unschedule_job(JobKind::AofRewrite);
        }
        self.applied_appendonly = cx.config.appendonly;
        self.rdb_saver.update_idle_lock(cx.config)?;
        self.apply_config(cx);
        Ok(())
    }

    /// Creates the store for the chunks of a background snapshot.
    pub(crate) fn create_chunk_store(
        &self,
        config: &Config,
        run_id: &str,
        fallback: SpillFallback,
    ) -> Rc<ChunkStore> {
        let directory = self.get_spill_directory(config, run_id);
        Rc::new(ChunkStore::new(directory, fallback, config.maxmemory, &self.chunk_totals))
    }

    pub(crate) fn create_stream_spill(&self, config: &Config, run_id: &str) -> StreamSpill {
        StreamSpill::new(self.get_spill_directory(config, run_id), &self.chunk_totals)
    }

    fn get_spill_directory(&self, config: &Config, run_id: &str) -> SpillDirectory {
        SpillDirectory {
            files: self.get_file_system(),
            disk: Rc::clone(&self.disk),
            path: config.dir.join(format!("temp-spill-{run_id}.rdb")),
        }
    }

    /// Creates a temporary file for the RDB transfer of a full sync.
    pub(crate) fn create_temp_file(&self, config: &Config, run_id: &str) -> io::Result<TempFile> {
        let path = config.dir.join(format!("temp-sync-{run_id}.rdb"));
        Ok(TempFile::open(self.get_file_system(), path, &self.disk))
    }
}
