//! Installs the snapshot that a replica has loaded as its AOF's base, or as its RDB file.
//!
//! The bytes take the path of a rewrite or a BGSAVE, so a crash at any point leaves either the old
//! files or the new ones.

use std::io::{self, ErrorKind, Read};

use crate::engine::{CommandContext, ServerFlags};
use crate::persistence::{FileSink, JobKind, Sink};

const CHUNK_BYTES: u64 = 256 << 10;

impl CommandContext<'_> {
    /// Returns once `snapshot` is on the disk. If it cannot be written to the AOF, the AOF is left
    /// closed with the old data set, and cron retries with a rewrite.
    pub(crate) fn persist_snapshot(
        &mut self,
        snapshot: io::Result<Box<dyn Read>>,
        is_diskless: bool,
    ) {
        let config = &self.state.config;
        let has_save_points = !config.save.is_empty();
        let has_persistence = has_save_points || config.appendonly;
        let keeps_rdb = !is_diskless && has_persistence;
        let mut schedules_rdb = has_save_points || keeps_rdb;
        if config.appendonly {
            // The snapshot is the base in either case, until a rewrite converts it.
            let schedules_rewrite = !config.aof_use_rdb_preamble
                || self.state.persistence.get_job_status(JobKind::AofRewrite).is_scheduled;
            let result =
                snapshot.and_then(|snapshot| self.run_copy_job(JobKind::AofRewrite, snapshot));
            if let Err(error) = result {
                self.with_persistence(|persistence, cx| {
                    persistence.stop_aof(cx);
                    persistence.aof.open_error = Some(error.to_string());
                });
            }
            if schedules_rewrite {
                self.state.persistence.schedule_job(JobKind::AofRewrite);
            }
        } else if keeps_rdb {
            let saved = snapshot.and_then(|snapshot| self.run_copy_job(JobKind::RdbSave, snapshot));
            schedules_rdb = saved.is_err() && has_save_points;
        }
        if schedules_rdb {
            self.state.persistence.schedule_job(JobKind::RdbSave);
        }
    }

    /// Cancels the jobs, and waits for the disk thread to finish with their files while clients get
    /// `-LOADING`.
    pub(super) fn stop_jobs_while_loading(&mut self) {
        self.state.server_flags |= ServerFlags::LOADING;
        for kind in JobKind::ALL {
            self.with_persistence(|persistence, cx| persistence.cancel_job(cx, kind));
        }
        while self.state.persistence.is_waiting_for_disk() {
            self.wait_for_job_while_loading();
            for kind in JobKind::ALL {
                self.poll_job(kind, self.state.is_stopping);
            }
        }
        self.state.server_flags -= ServerFlags::LOADING;
    }

    /// Runs a job with `source` as its file's contents, while clients get `-LOADING`.
    fn run_copy_job(&mut self, kind: JobKind, source: Box<dyn Read>) -> io::Result<()> {
        self.state.flush_aof(self.keys.now_ms());
        let mut file_job =
            self.with_persistence(|persistence, cx| persistence.begin_blocking_job(cx, kind))?;
        self.state.server_flags |= ServerFlags::LOADING;
        let write_result = self.copy_to_sink(source, &mut file_job.sink);
        self.state.persistence.submit_install(file_job, write_result);
        let result = loop {
            if let Some(result) = self.poll_job(kind, self.state.is_stopping) {
                break result;
            }
            self.wait_for_job_while_loading();
        };
        self.state.server_flags -= ServerFlags::LOADING;
        result
    }

    fn copy_to_sink(&mut self, mut source: Box<dyn Read>, sink: &mut FileSink) -> io::Result<()> {
        let mut chunk = Vec::new();
        while !self.state.is_stopping {
            if !sink.has_capacity()? {
                self.wait_for_job_while_loading();
                continue;
            }
            let capacity = CHUNK_BYTES - chunk.len() as u64;
            match source.by_ref().take(capacity).read_to_end(&mut chunk) {
                Ok(_) if chunk.is_empty() => return Ok(()),
                Ok(_) => {
                    sink.accept(&mut chunk);
                    self.process_events_while_loading();
                }
                // What has been read so far stays in `chunk`.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.wait_for_job_while_loading()
                }
                Err(error) => return Err(error),
            }
        }
        Err(ErrorKind::Interrupted.into())
    }
}
