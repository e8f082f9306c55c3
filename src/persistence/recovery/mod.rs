//! Start-up: lock the files, choose between them, load, and leave the AOF ready for appending.
//!
//! Nothing on disk is changed until the load has succeeded.

mod choice;
mod digest;
mod replay;

use std::io::{self, ErrorKind};
use std::time::SystemTime;

use choice::{Conflict, LoadSource, choose_load_source};
pub use digest::compute_digest;
use replay::TruncatedTail;
pub(crate) use replay::{Restorer, load_snapshot, replay_aof};

use super::aof::{AofDirectory, AofState, AofWriter, Coverage};
use super::snapshot_file::SnapshotIdentity;
use super::{RdbSaver, SnapshotFile};
use crate::config::Config;
use crate::os::background_thread::BackgroundThread;
use crate::persistence::rdb_file;

pub(crate) struct Recovery<'a> {
    pub(crate) saver: &'a mut RdbSaver,
    pub(crate) aof_writer: &'a mut AofWriter,
    pub disk: &'a BackgroundThread,
    pub config: &'a Config,
    pub now: SystemTime,
}

impl Recovery<'_> {
    pub fn run(mut self, restorer: &mut dyn Restorer) -> io::Result<()> {
        self.saver.update_idle_lock(self.config)?;
        let snapshot = self.snapshot().read_identity()?;
        match self.find_aof(snapshot.as_ref()) {
            Ok(Some((aof, coverage))) => {
                self.start_with_existing_aof(snapshot.as_ref(), &aof, &coverage, restorer)?
            }
            Ok(None) => self.start_from_snapshot(snapshot.as_ref(), restorer)?,
            Err(error) if self.config.is_appendonly_explicit && !self.config.appendonly => {
                log::warn!("Ignoring the AOF, since appendonly is no: {error}");
                self.aof_writer.close();
                self.start_from_snapshot(snapshot.as_ref(), restorer)?;
            }
            Err(error) => return Err(error),
        }
        self.remove_temp_files()
    }

    fn snapshot(&self) -> &SnapshotFile {
        &self.saver.file
    }

    fn directory(&self) -> &AofDirectory {
        &self.aof_writer.directory
    }

    /// `None` if there is no AOF, or if it is another server's and this one needs none.
    fn find_aof(
        &mut self,
        snapshot: Option<&SnapshotIdentity>,
    ) -> io::Result<Option<(AofState, Coverage)>> {
        if self.config.appendonly {
            self.aof_writer.lock(self.config)?;
        } else if !self.directory().files.list_directory(&self.directory().path)?.is_empty()
            && self
                .aof_writer
                .lock(self.config)
                .is_err_and(|error| error.kind() == ErrorKind::ResourceBusy)
        {
            return Ok(None);
        }
        let aof = self.directory().read_state()?;
        self.directory().find_orphan_files(&aof.manifest)?;
        if aof.paths.is_empty() {
            return Ok(None);
        }
        let mut coverage = self.directory().read_coverage(&aof)?;
        match self.directory().check_owner(&aof, &coverage) {
            Err(error) if !self.follow_rename(snapshot, &mut coverage)? => {
                if self.config.appendonly {
                    return Err(error);
                }
                log::warn!("Not loading the AOF. {error}");
                Ok(None)
            }
            _ => Ok(Some((aof, coverage))),
        }
    }

    /// If the snapshot that the AOF belongs to has been moved to the present `dbfilename`, gives its
    /// records that name and returns true.
    fn follow_rename(
        &self,
        snapshot: Option<&SnapshotIdentity>,
        coverage: &mut Coverage,
    ) -> io::Result<bool> {
        let Some(snapshot) = snapshot else { return Ok(false) };
        for owner in &coverage.dbfilenames {
            if self.directory().files.metadata(&self.config.dir.join(owner))?.is_some() {
                return Ok(false);
            }
        }
        let mut is_renamed = false;
        for record in &mut coverage.snapshots {
            if record.fingerprint == snapshot.fingerprint
                && coverage.dbfilenames.contains(&record.dbfilename)
            {
                record.dbfilename = self.config.dbfilename.clone();
                is_renamed = true;
            }
        }
        Ok(is_renamed)
    }

    fn start_with_existing_aof(
        &mut self,
        snapshot: Option<&SnapshotIdentity>,
        aof: &AofState,
        coverage: &Coverage,
        restorer: &mut dyn Restorer,
    ) -> io::Result<()> {
        let choice = choose_load_source(snapshot, aof, coverage, self.config);
        let tail = match choice {
            LoadSource::SnapshotContainsAof => {
                // With the AOF on, this one is about to be replaced. As a non-ancestor it is backed
                // up.
                if !self.config.appendonly {
                    self.directory().add_ancestor(aof);
                }
                self.start_from_snapshot(snapshot, restorer)?;
                if self.aof_writer.open_error.is_some() {
                    self.directory().add_ancestor(aof);
                }
                return Ok(());
            }
            LoadSource::SnapshotBySetting => {
                let path = self.directory().path.display();
                log::warn!("Not loading the AOF in {path}, since appendonly is no");
                return self.start_from_snapshot(snapshot, restorer);
            }
            LoadSource::Compare(conflict) => self.load_if_equal(aof, conflict, restorer)?,
            LoadSource::AofContainsSnapshot | LoadSource::AofBySetting => {
                self.load_aof(aof, restorer)?
            }
        };
        if choice == LoadSource::AofBySetting {
            self.snapshot().back_up_unless_ancestor()?;
        } else if let Some(snapshot) = snapshot {
            self.snapshot().add_ancestor(&snapshot.fingerprint);
        }
        if let Err(error) = self.truncate_tail(tail) {
            // As a non-ancestor, the AOF is backed up with its tail by the rewrite that replaces it.
            return self.tolerate_full_disk(Err(error));
        }
        let aof = self.directory().read_state()?;
        self.directory().add_ancestor(&aof);
        if !self.config.appendonly {
            log::warn!("Loaded the AOF in {}, though it is off", self.directory().path.display());
            self.aof_writer.is_loaded_while_off = true;
            return Ok(());
        }
        let result = self.resume_aof(&aof, coverage, choice);
        self.tolerate_full_disk(result)
    }

    /// `result` is that of opening the AOF. On a full disk the server starts with the AOF closed: it
    /// serves reads, and rejects writes until a rewrite succeeds.
    fn tolerate_full_disk(&mut self, result: io::Result<()>) -> io::Result<()> {
        let Err(error) = result else { return Ok(()) };
        let message =
            format!("Could not open the AOF in {}: {error}", self.directory().path.display());
        if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) {
            return Err(io::Error::new(error.kind(), message));
        }
        log::warn!("{message}");
        self.aof_writer.open_error = Some(error.to_string());
        Ok(())
    }

    fn load_aof(
        &self,
        aof: &AofState,
        restorer: &mut dyn Restorer,
    ) -> io::Result<Option<TruncatedTail>> {
        self.directory().check_not_moved(aof)?;
        replay_aof(&*self.directory().files, &aof.paths, self.config, restorer)
    }

    /// Loads the AOF, and fails unless the snapshot holds the same data.
    fn load_if_equal(
        &self,
        aof: &AofState,
        conflict: Conflict,
        restorer: &mut dyn Restorer,
    ) -> io::Result<Option<TruncatedTail>> {
        log::info!("Loading both the snapshot and the AOF, to compare their data");
        load_snapshot(&*self.snapshot().files, &self.snapshot().path, false, restorer)?;
        let snapshot_digest = restorer.compute_digest();
        restorer.clear();
        let tail = self.load_aof(aof, restorer)?;
        if restorer.compute_digest() == snapshot_digest {
            return Ok(tail);
        }
        let cause = match conflict {
            Conflict::AofIsAhead => "the AOF has later writes, but appendonly is no",
            Conflict::SnapshotIsRestored => "the snapshot was not taken while this AOF was on",
            Conflict::Unrelated => "nothing shows that one contains the other",
        };
        let snapshot_path = self.snapshot().path.display();
        let is_single_file = aof.manifest.entries().next().is_none();
        let aof_path =
            if is_single_file { &aof.paths[0] } else { &self.directory().path }.display();
        Err(io::Error::other(format!(
            "The snapshot {snapshot_path} and the AOF {aof_path} hold different data: {cause}. \
             Neither has been changed. To start from the snapshot, move {aof_path} away. To start \
             from the AOF, move {snapshot_path} away"
        )))
    }

    /// Loads the snapshot if there is one, and starts a new AOF from it if the AOF is on.
    fn start_from_snapshot(
        &mut self,
        snapshot: Option<&SnapshotIdentity>,
        restorer: &mut dyn Restorer,
    ) -> io::Result<()> {
        let Some(snapshot) = snapshot else {
            let result = self.start_empty();
            return self.tolerate_full_disk(result);
        };
        self.snapshot().add_ancestor(&snapshot.fingerprint);
        let SnapshotFile { files, path, .. } = self.snapshot().clone();
        if !self.config.appendonly {
            return load_snapshot(&*files, &path, false, restorer);
        }
        // The snapshot is the new AOF's base as it stands. It is copied rather than linked, since
        // restoring a backup with cp would write through a link.
        let base = self.directory().next_base_path();
        let (thread_files, from, to) = (files.clone(), path.clone(), base.clone());
        let copy_task = self.disk.submit(move || thread_files.copy(&from, 0, &to));
        let load_result = load_snapshot(&*files, &path, true, restorer);
        let copy_result = copy_task.wait();
        if load_result.is_err() || copy_result.is_err() {
            files.remove(&base)?;
        }
        load_result?;
        let result = copy_result.and_then(|()| self.start_aof("rdb"));
        self.tolerate_full_disk(result)
    }

    fn start_empty(&mut self) -> io::Result<()> {
        if !self.config.appendonly {
            return Ok(());
        }
        let (base, extension) = if self.config.aof_use_rdb_preamble {
            (rdb_file::create_empty_snapshot(self.now), "rdb")
        } else {
            (Vec::new(), "aof")
        };
        self.directory().files.write(&self.directory().next_base_path(), &base)?;
        self.start_aof(extension)
    }

    fn truncate_tail(&self, tail: Option<TruncatedTail>) -> io::Result<()> {
        let Some(tail) = tail else { return Ok(()) };
        let (path, bytes, offset) = (tail.path.display(), tail.dropped_bytes, tail.valid_len);
        log::warn!("{path} is truncated: ignoring {bytes} bytes from offset {offset}");
        if self.config.appendonly {
            let backup_path = self.directory().truncate_with_backup(&tail.path, tail.valid_len)?;
            log::warn!("The ignored bytes are saved in {}", backup_path.display());
        }
        Ok(())
    }

    /// Prepares the AOF that has been loaded for appending.
    fn resume_aof(
        &mut self,
        aof: &AofState,
        coverage: &Coverage,
        choice: LoadSource,
    ) -> io::Result<()> {
        let directory = self.directory().clone();
        if aof.manifest.incr_files.is_empty() {
            // The AOF is one file, which becomes the base of an AOF that can be appended to.
            let only_path = &aof.paths[0];
            directory.files.remove(&directory.next_base_path())?;
            directory.files.link(only_path, &directory.next_base_path())?;
            let is_snapshot = only_path.extension().is_some_and(|extension| extension == "rdb");
            self.start_aof(if is_snapshot { "rdb" } else { "aof" })?;
            return directory.files.remove(only_path);
        }
        // A killed server may have left a rename unsynced, and the old file's record is about to go.
        directory.files.sync_directory(&self.config.dir)?;
        directory.files.sync_directory(&directory.path)?;
        match directory.record_open(aof, &aof.base_fingerprint, self.snapshot(), false) {
            // The next start can do without the update, so a full disk need not prevent this one.
            Err(error) if choice == LoadSource::AofContainsSnapshot => {
                log::warn!("Could not update {}: {error}", directory.coverage_path().display());
            }
            result => result?,
        }
        self.aof_writer.open(&aof.manifest, coverage.is_synced(aof))
    }

    /// Starts an AOF from the base that has been prepared.
    fn start_aof(&mut self, base_extension: &str) -> io::Result<()> {
        let directory = self.directory();
        directory.files.write(&directory.next_incr_path(), b"")?;
        let installed = directory.install(base_extension, self.snapshot(), false)?;
        installed.sync_result?;
        self.aof_writer.open(&installed.manifest, true)
    }

    /// Removes the temporary files of a crash, unless another server is using them.
    fn remove_temp_files(self) -> io::Result<()> {
        let SnapshotFile { files, path, .. } = self.snapshot().to_temp_file();
        if files.metadata(&path)?.is_some() && self.saver.lock(self.config).is_ok() {
            files.remove(&path)?;
            self.saver.update_idle_lock(self.config)?;
        }
        if self.aof_writer.is_locked() {
            self.aof_writer.directory.remove_orphan_files()?;
        }
        if !self.config.appendonly {
            self.aof_writer.close();
        } else if !self.config.aof_use_rdb_preamble {
            let base = self.directory().read_manifest()?.base;
            self.aof_writer.is_rewrite_requested =
                base.is_some_and(|base| base.name.ends_with(".rdb"));
        }
        Ok(())
    }
}
