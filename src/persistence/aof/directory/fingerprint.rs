//! Identifies the AOF on disk by its content, without reading all of it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3Default;

use super::AofDirectory;
use crate::persistence::aof::Manifest;

/// A file is identified by its length and by this many bytes from each end.
const SAMPLE_BYTES: u64 = 4096;

/// The AOF as it was found on disk.
#[derive(Default)]
pub struct AofState {
    /// Empty for the single file of Redis 6.
    pub manifest: Manifest,
    /// In the order of replay. Empty if there is no AOF.
    pub paths: Vec<PathBuf>,
    pub size: u64,
    /// Changes with a rewrite, and not with an append.
    pub(crate) base_fingerprint: String,
    /// Changes with any write.
    pub(crate) fingerprint: String,
}

impl AofDirectory {
    pub(crate) fn read_state(&self) -> io::Result<AofState> {
        let manifest = self.read_manifest()?;
        let mut paths = self.list_paths(&manifest);
        if paths.is_empty() && self.files.metadata(&self.legacy_file_path())?.is_some() {
            paths.push(self.legacy_file_path());
        }
        let (mut hasher, mut size) = (Xxh3Default::new(), 0);
        for path in &paths {
            size += self.hash_file(path, &mut hasher)?;
        }
        let base_path = if manifest.base.is_some() { paths.first() } else { None };
        let base_fingerprint = self.compute_base_fingerprint(&manifest, base_path)?;
        let fingerprint = format!("{size}-{:016x}", hasher.digest());
        Ok(AofState { manifest, paths, size, base_fingerprint, fingerprint })
    }

    /// `path` is where the base of `manifest` is at present.
    pub(super) fn compute_base_fingerprint(
        &self,
        manifest: &Manifest,
        path: Option<&PathBuf>,
    ) -> io::Result<String> {
        let mut hasher = Xxh3Default::new();
        if let Some(path) = path {
            self.hash_file(path, &mut hasher)?;
        }
        Ok(format!("{}-{:016x}", manifest.base_sequence(), hasher.digest()))
    }

    /// Returns the file's length. A missing file counts as empty here, and is reported by the load.
    fn hash_file(&self, path: &Path, hasher: &mut Xxh3Default) -> io::Result<u64> {
        let length = self.files.metadata(path)?.map_or(0, |file| file.length);
        let mut sample = length.to_le_bytes().to_vec();
        if length > 0 {
            for offset in [0, length.saturating_sub(SAMPLE_BYTES)] {
                self.files.read_from(path, offset)?.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
            }
        }
        hasher.update(&sample);
        Ok(length)
    }
}
