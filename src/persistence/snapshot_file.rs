//! The snapshot on disk: how it is recognised, and the order in which it is replaced.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::Input;
use super::paths::{find_backup_path, get_parent_directory, with_prefix};
use crate::os::files::FileSystem;
use crate::rdb::{Decoder, Header};
use crate::text::encode_hex;

#[derive(Clone)]
pub(crate) struct SnapshotFile {
    pub files: Arc<dyn FileSystem>,
    pub path: PathBuf,
    /// The paths and fingerprints of the snapshots that the data in memory contains.
    ancestors: Arc<Mutex<BTreeSet<(PathBuf, String)>>>,
}

/// What can be told about a snapshot without loading it.
pub(crate) struct SnapshotIdentity {
    /// Its header's time, its length and its checksum: the same for a copy, and for no other.
    pub(crate) fingerprint: String,
    pub(crate) is_written_by_kuai: bool,
}

impl SnapshotFile {
    pub fn new(files: Arc<dyn FileSystem>, path: PathBuf) -> Self {
        Self { files, path, ancestors: Arc::default() }
    }

    pub(crate) fn to_temp_file(&self) -> Self {
        Self { path: with_prefix("temp-", &self.path), ..self.clone() }
    }

    /// `None` if there is no such file.
    pub(crate) fn read_identity(&self) -> io::Result<Option<SnapshotIdentity>> {
        let Some(metadata) = self.files.metadata(&self.path)? else { return Ok(None) };
        let input = Input::new(self.files.read_from(&self.path, 0)?, metadata.length);
        // A corrupt header is reported when the file is loaded.
        let header = Header::read(&mut Decoder::new(input)).ok();
        let created = header.as_ref().and_then(Header::get_ctime).unwrap_or(0);
        let mut checksum = Vec::new();
        let end = self.files.read_from(&self.path, metadata.length.saturating_sub(8))?;
        end.take(8).read_to_end(&mut checksum)?;
        Ok(Some(SnapshotIdentity {
            fingerprint: format!("{created}-{}-{}", metadata.length, encode_hex(&checksum)),
            is_written_by_kuai: header
                .is_some_and(|header| header.get_aux_field("kuai-ver").is_some()),
        }))
    }

    fn lock_ancestors(&self) -> MutexGuard<'_, BTreeSet<(PathBuf, String)>> {
        self.ancestors.lock().expect("no thread panics while it holds the lock")
    }

    /// Allows the file at this path to be overwritten, as long as it has `fingerprint`.
    pub(crate) fn add_ancestor(&self, fingerprint: &str) {
        self.lock_ancestors().insert((self.path.clone(), fingerprint.into()));
    }

    /// The file names and fingerprints of the ancestors in `directory`.
    pub(crate) fn list_ancestors(&self, directory: &Path) -> Vec<(String, String)> {
        let ancestors = self.lock_ancestors();
        let inside = ancestors.iter().filter(|(path, _)| get_parent_directory(path) == directory);
        inside.map(|(path, fingerprint)| (get_file_name(path), fingerprint.clone())).collect()
    }

    /// Hard-links the file to a backup path, unless it is an ancestor. It may then be overwritten.
    pub(crate) fn back_up_unless_ancestor(&self) -> io::Result<()> {
        let Some(SnapshotIdentity { fingerprint, .. }) = self.read_identity()? else {
            return Ok(());
        };
        if self.lock_ancestors().contains(&(self.path.clone(), fingerprint.clone())) {
            return Ok(());
        }
        let backup_path = find_backup_path(&*self.files, &self.path, "kept")?;
        self.files.link(&self.path, &backup_path)?;
        self.files.sync_directory(get_parent_directory(&self.path))?;
        log::warn!(
            "{} was not loaded, and is kept as {}",
            self.path.display(),
            backup_path.display()
        );
        self.add_ancestor(&fingerprint);
        Ok(())
    }

    /// Makes the temporary file, which has been synced, the snapshot. `record` is called with the
    /// file's name, its fingerprint, and the function that renames it.
    pub(crate) fn install(
        &self,
        record: impl FnOnce(&str, &str, &dyn Fn() -> io::Result<()>) -> io::Result<()>,
    ) -> io::Result<()> {
        let temporary = self.to_temp_file();
        let fingerprint = temporary.read_identity()?.ok_or(ErrorKind::NotFound)?.fingerprint;
        self.back_up_unless_ancestor()?;
        record(&get_file_name(&self.path), &fingerprint, &|| {
            self.files.rename(&temporary.path, &self.path)?;
            self.add_ancestor(&fingerprint);
            self.files.sync_directory(get_parent_directory(&self.path))?;
            self.lock_ancestors()
                .retain(|(path, known)| *path != self.path || *known == fingerprint);
            Ok(())
        })
    }
}

fn get_file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
