//! The AOF's directory, and the order in which its files are replaced.
//!
//! A rewrite fills two temporary files and then installs them:
//!
//! 1. sync both, write the next manifest under a temporary name, sync the directory;
//! 2. give both their real names, sync the directory;
//! 3. rename the manifest over the old one, sync the directory;
//! 4. remove the old files.
//!
//! Step 3 is the switch. Wherever the power fails, the manifest names a complete AOF.

mod fingerprint;
mod lineage;
mod move_record;
mod rdb_coverage;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use fingerprint::AofState;
pub(crate) use lineage::AofStatus;
pub use rdb_coverage::Coverage;
pub(crate) use rdb_coverage::{CloseReason, Relation};

use super::Manifest;
use crate::os::files::FileSystem;
use crate::persistence::SnapshotFile;
use crate::persistence::paths::{find_backup_path, get_parent_directory};
use lineage::Lineage;

#[derive(Clone)]
pub struct AofDirectory {
    pub files: Arc<dyn FileSystem>,
    pub path: PathBuf,
    /// The prefix of this AOF's file names. Other AOFs may share the directory.
    pub name: String,
    pub(super) lineage: Arc<Mutex<Lineage>>,
}

/// An AOF that has become the current one.
pub(crate) struct InstalledAof {
    pub manifest: Manifest,
    /// If this failed, a power failure may bring back the old AOF.
    pub(crate) sync_result: io::Result<()>,
}

impl AofDirectory {
    pub(crate) fn manifest_path(&self) -> PathBuf {
        self.path.join(format!("{}.manifest", self.name))
    }

    pub(super) fn get_temp_path(&self, suffix: &str) -> PathBuf {
        self.path.join(format!("temp-{}.{suffix}", self.name))
    }

    fn list_temp_paths(&self) -> [PathBuf; 4] {
        ["base", "incr", "covers", "manifest"].map(|suffix| self.get_temp_path(suffix))
    }

    pub(crate) fn next_base_path(&self) -> PathBuf {
        self.get_temp_path("base")
    }

    pub(crate) fn next_incr_path(&self) -> PathBuf {
        self.get_temp_path("incr")
    }

    /// Where Redis 6 keeps its AOF, which is a single file.
    pub(crate) fn legacy_file_path(&self) -> PathBuf {
        self.path.with_file_name(&self.name)
    }

    /// Empty if there is no manifest.
    pub(crate) fn read_manifest(&self) -> io::Result<Manifest> {
        let path = self.manifest_path();
        let Some(text) = self.files.read(&path)? else { return Ok(Manifest::default()) };
        self.parse_manifest(&text).map_err(|cause| {
            io::Error::other(format!(
                "{} is corrupt: {cause}. It should have a line such as \"file {}.1.base.rdb seq 1 \
                 type b\" for the base, then one with \"type i\" for each increment",
                path.display(),
                self.name
            ))
        })
    }

    fn parse_manifest(&self, text: &[u8]) -> Result<Manifest, String> {
        let manifest = Manifest::parse(text)?;
        let is_temporary = |path: &PathBuf| self.list_temp_paths().contains(path);
        match self.list_paths(&manifest).into_iter().find(is_temporary) {
            Some(path) => Err(format!("it lists {}, which is a temporary name", path.display())),
            None => Ok(manifest),
        }
    }

    /// Installs the synced temporary files as the AOF, which then covers the ancestors of
    /// `snapshot`. On an error the old AOF remains in use.
    pub(crate) fn install(
        &self,
        base_extension: &str,
        snapshot: &SnapshotFile,
        is_disabled: bool,
    ) -> io::Result<InstalledAof> {
        let files = &self.files;
        let old = self.read_state()?;
        let manifest = old.manifest.create_next(&self.name, base_extension);
        let text = manifest.to_text();
        if self.parse_manifest(text.as_bytes()).is_err() {
            return Err(io::Error::other("the AOF manifest has run out of sequence numbers"));
        }
        if old.manifest.entries().next().is_some() && !self.is_ancestor(&old) {
            self.back_up(&old)?;
        }
        let base_fingerprint =
            self.compute_base_fingerprint(&manifest, Some(&self.next_base_path()))?;
        self.record_open(&old, &base_fingerprint, snapshot, is_disabled)?;
        files.write(&self.get_temp_path("manifest"), text.as_bytes())?;
        files.sync_directory(get_parent_directory(&self.path))?;
        files.sync_directory(&self.path)?;
        for (temp_path, part) in
            [self.next_base_path(), self.next_incr_path()].iter().zip(manifest.entries())
        {
            files.rename(temp_path, &self.path.join(&part.name))?;
        }
        files.sync_directory(&self.path)?;
        files.rename(&self.get_temp_path("manifest"), &self.manifest_path())?;
        self.mark_open();
        Ok(InstalledAof { manifest, sync_result: files.sync_directory(&self.path) })
    }

    /// The files that are named like parts of the AOF but are not in `manifest`.
    ///
    /// Those of a finished or interrupted `install` are of no use. Any other may hold data that a
    /// corrupt or missing manifest has lost track of, and is an error.
    pub(crate) fn find_orphan_files(&self, manifest: &Manifest) -> io::Result<Vec<PathBuf>> {
        let interrupted = self.files.metadata(&self.get_temp_path("manifest"))?.is_some();
        let mut orphans = Vec::new();
        for name in self
            .files
            .list_directory(&self.path)?
            .into_iter()
            .filter(|name| !manifest.contains(name))
        {
            let Some(replaced) = manifest.has_replaced(&self.name, &name) else { continue };
            let path = self.path.join(name);
            let empty = self.files.metadata(&path)?.is_none_or(|file| file.length == 0);
            if !(replaced || interrupted || empty) {
                return Err(io::Error::other(format!(
                    "{} may hold data, but {} is missing or does not list it. Restore the \
                     manifest, or move that file away to start without it",
                    path.display(),
                    self.manifest_path().display()
                )));
            }
            orphans.push(path);
        }
        Ok(orphans)
    }

    /// Removes the obsolete and temporary files of finished or interrupted rewrites.
    pub(crate) fn remove_orphan_files(&self) -> io::Result<()> {
        let orphans = self.find_orphan_files(&self.read_manifest()?)?;
        if !orphans.is_empty() {
            // The new manifest must be durable before the orphans are removed, and they must be
            // removed before the temporary manifest that marks them as orphans.
            self.files.sync_directory(&self.path)?;
            orphans.iter().try_for_each(|path| self.files.remove(path))?;
            self.files.sync_directory(&self.path)?;
        }
        self.list_temp_paths().iter().try_for_each(|path| self.files.remove(path))
    }

    /// Hard-links the files of `aof` into a new sibling directory.
    fn back_up(&self, aof: &AofState) -> io::Result<()> {
        let backup_path = find_backup_path(&*self.files, &self.path, "kept")?;
        self.files.create_directory(&backup_path)?;
        for path in aof.paths.iter().chain(&[self.manifest_path()]) {
            if self.files.metadata(path)?.is_some() {
                self.files.link(path, &backup_path.join(path.file_name().unwrap_or_default()))?;
            }
        }
        self.files.sync_directory(&backup_path)?;
        self.files.sync_directory(get_parent_directory(&backup_path))?;
        log::warn!(
            "The AOF in {} was not loaded, and is kept in {}",
            self.path.display(),
            backup_path.display()
        );
        Ok(())
    }

    pub(crate) fn list_paths(&self, manifest: &Manifest) -> Vec<PathBuf> {
        manifest.entries().map(|part| self.path.join(&part.name)).collect()
    }

    /// Truncates `path` to `length`, and returns the path of a backup of the removed bytes.
    pub(crate) fn truncate_with_backup(&self, path: &Path, length: u64) -> io::Result<PathBuf> {
        let backup_path = find_backup_path(&*self.files, path, "torn")?;
        self.files.copy(path, length, &backup_path)?;
        self.files.sync_directory(get_parent_directory(path))?;
        let file = self.files.open_append(path)?;
        file.truncate(length)?;
        file.sync()?;
        Ok(backup_path)
    }
}
