//! Paths of temporary and backup files.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::os::files::FileSystem;

pub(crate) fn get_parent_directory(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub(crate) fn with_prefix(prefix: &str, path: &Path) -> PathBuf {
    let mut name = OsString::from(prefix);
    name.push(path.file_name().unwrap_or_default());
    path.with_file_name(name)
}

/// Returns an unused backup path such as `dump.rdb.kept-1767225600`.
pub(crate) fn find_backup_path(
    files: &dyn FileSystem,
    path: &Path,
    label: &str,
) -> io::Result<PathBuf> {
    let mut number = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    loop {
        let candidate = path.with_added_extension(format!("{label}-{number}"));
        if files.metadata(&candidate)?.is_none() {
            return Ok(candidate);
        }
        number += 1;
    }
}
