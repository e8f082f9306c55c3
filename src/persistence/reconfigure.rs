//! Changes of `appendonly`, `save`, `dir` and `dbfilename`. Whatever can fail is checked first, in
//! the background, so that the change itself neither fails nor waits.

use std::io;

use super::{JobContext, JobKind, Persistence};
use crate::config::Config;
use crate::os::background_thread::Task;

impl Persistence {
    /// The first check of `config`: that its RDB file can be locked. It also records `dbfilename`
    /// beside the AOF.
    pub(crate) fn submit_rdb_check(&self, config: &Config) -> Task<io::Result<()>> {
        let check_lock = self.rdb_saver.create_lock_check(config);
        let (directory, dbfilename) = (self.aof.directory.clone(), config.dbfilename.clone());
        self.disk.submit(move || check_lock().and_then(|()| directory.add_dbfilename(&dbfilename)))
    }

    /// The second check of `config`: that its AOF can be used, unless that is in use already.
    pub(crate) fn submit_aof_check(&self, config: &Config) -> Option<Task<io::Result<()>>> {
        let is_new = !self.aof.accepts_writes() || self.moves_aof(config);
        (config.appendonly && is_new).then(|| self.aof.submit_directory_check(config))
    }

    fn moves_aof(&self, config: &Config) -> bool {
        self.aof.accepts_writes()
            && self.aof.directory.path != config.dir.join(&config.appenddirname)
    }

    /// Whether [`Self::apply_config`] would close the AOF, and so wait for a rewrite to end.
    pub(crate) fn closes_aof(&self, config: &Config) -> bool {
        self.moves_aof(config) || !config.appendonly && self.applied_appendonly
    }

    /// Applies a configuration that has passed the checks. The disk thread then updates the files.
    pub(crate) fn apply_config(&mut self, cx: &mut JobContext<'_>) {
        let config = cx.config;
        if self.closes_aof(config) {
            let is_moved = self.moves_aof(config) && self.aof.is_open();
            self.stop_aof(cx);
            if is_moved {
                self.aof.record_move(self.aof.directory.clone(), &config.dir);
            }
        }
        // A snapshot in progress keeps its file name and its lock until it ends.
        if self.get_running_job(JobKind::RdbSave).is_none() {
            self.rdb_saver.submit_idle_lock_update(config);
        }
        if std::mem::take(&mut self.aof.is_rewrite_requested) {
            self.schedule_job(JobKind::AofRewrite);
        }
        if !config.appendonly {
            self.aof.open_error = None;
        } else if !self.aof.accepts_writes() {
            self.aof.submit_lock(config);
            self.schedule_job(JobKind::AofRewrite);
        }
        self.applied_appendonly = config.appendonly;
    }

    /// Cancels a rewrite, and returns whether the disk thread has finished with its files. With
    /// `wait`, blocks until then.
    pub(crate) fn stop_rewrite(&mut self, cx: &mut JobContext<'_>, wait: bool) -> bool {
        self.unschedule_job(JobKind::AofRewrite);
        self.cancel_job(cx, JobKind::AofRewrite);
        self.poll_job(cx, JobKind::AofRewrite, wait);
        !self.is_installing(JobKind::AofRewrite)
    }

    pub(crate) fn stop_aof(&mut self, cx: &mut JobContext<'_>) {
        self.stop_rewrite(cx, true);
        self.aof.close();
        cx.aof_buffer.set_enabled(false);
    }
}
