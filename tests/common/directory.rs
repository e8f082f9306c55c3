//! Copies of data directories.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

/// A copy as `cp -r` makes it, with new modification times and inodes.
pub fn copy_directory(source: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    let status = Command::new("cp").arg("-r").arg(source.join(".")).arg(copy.path()).status();
    assert!(status.unwrap().success());
    copy
}
