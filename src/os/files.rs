//! The file system, as the few calls that durability depends on.
//!
//! It is a trait so that a test can substitute a simulated disk that fills up, fails any one call,
//! or loses all unsynced data in a power failure.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, IoSlice, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::volume;

const COPY_BUFFER_LEN: usize = 256 << 10;

/// A file that is open for appending. One thread may sync it while another writes.
pub trait File: Send + Sync {
    /// Writes a prefix of `bytes` to the kernel, where it survives a crash. Returns its length.
    fn write(&self, bytes: &[u8]) -> io::Result<usize>;

    /// [`Self::write`] of the concatenation of `slices`.
    fn write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize>;

    /// Returns once the contents are durable. The directory entry needs `sync_directory` too.
    fn sync(&self) -> io::Result<()>;

    fn truncate(&self, length: u64) -> io::Result<()>;

    /// Reads into `buffer` from `offset`. Returns the length read, which is 0 at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Allocates disk space for `range` without changing the length, so that writes to it cannot
    /// fail for lack of space. Not every file system can.
    fn reserve(&self, range: Range<u64>) -> io::Result<()>;

    /// The space that is available on the file's volume, if it reports that.
    fn get_free_bytes(&self) -> Option<u64>;

    /// Waits until the bytes before `offset` have been written to the device, and starts to write
    /// the rest. That makes nothing durable, but keeps the final [`Self::sync`] short.
    fn write_back(&self, _offset: u64) -> io::Result<()> {
        Ok(())
    }

    fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(bytes)?..];
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Metadata {
    pub length: u64,
}

/// Held until it is dropped or the process ends.
pub type Lock = Box<dyn Send>;

pub trait FileSystem: Send + Sync {
    /// `None` if there is no such file.
    fn metadata(&self, path: &Path) -> io::Result<Option<Metadata>>;

    /// Returns the file names in `directory`, or none if it does not exist.
    fn list_directory(&self, directory: &Path) -> io::Result<Vec<String>>;

    fn read_from(&self, path: &Path, offset: u64) -> io::Result<Box<dyn Read>>;

    /// Opens a file for appending, creating it if need be.
    fn open_append(&self, path: &Path) -> io::Result<Arc<dyn File>>;

    /// Overwrites a file with its own bytes, so that the next fsync writes them all. After a failed
    /// fsync, the kernel's cache may hold pages that are marked clean and are not on the device.
    fn mark_dirty(&self, path: &Path) -> io::Result<()>;

    /// Succeeds if `directory` already exists.
    fn create_directory(&self, directory: &Path) -> io::Result<()>;

    /// Returns once the entries created, renamed or removed in `directory` are durable.
    fn sync_directory(&self, directory: &Path) -> io::Result<()>;

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Succeeds if there is no such file.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Returns `None` if the lock is already held.
    fn lock(&self, path: &Path) -> io::Result<Option<Lock>>;

    /// Creates an empty file at `path`, replacing any existing one.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.remove(path)?;
        self.open_append(path)
    }

    fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let Some(mut file) = ignore_not_found(self.read_from(path, 0))? else { return Ok(None) };
        let mut contents = Vec::new();
        file.read_to_end(&mut contents).map_err(add_path_context(path))?;
        Ok(Some(contents))
    }

    /// Writes a whole file and syncs it.
    fn write(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let file = self.create(path)?;
        file.write_all(contents).and_then(|()| file.sync()).map_err(add_path_context(path))
    }

    /// Makes a synced copy of a file from `offset` on.
    fn copy(&self, from: &Path, offset: u64, to: &Path) -> io::Result<()> {
        let mut source = self.read_from(from, offset)?;
        let target = self.create(to)?;
        let mut buffer = vec![0; COPY_BUFFER_LEN];
        loop {
            match source.read(&mut buffer)? {
                0 => return target.sync(),
                length => target.write_all(&buffer[..length])?,
            }
        }
    }

    /// Hard-links or copies `from` to `to`. The file must not be modified afterwards.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.copy(from, 0, to)
    }
}

/// The machine's own file system. What it creates, only the owner can read.
pub(crate) struct OsFileSystem;

fn open_private(path: &Path) -> io::Result<fs::File> {
    OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
        .map_err(add_path_context(path))
}

/// Returns a function that prefixes an I/O error with `path`.
pub(crate) fn add_path_context(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Calls `write` until it is not interrupted. It is an error if that writes nothing.
fn retry_interrupted(mut write: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match write() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            result => return result,
        }
    }
}

impl File for fs::File {
    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        retry_interrupted(|| Write::write(&mut &*self, bytes))
    }

    fn write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        retry_interrupted(|| Write::write_vectored(&mut &*self, slices))
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn reserve(&self, range: Range<u64>) -> io::Result<()> {
        volume::reserve(self, range)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }

    fn get_free_bytes(&self) -> Option<u64> {
        volume::get_free_bytes(self)
    }

    fn write_back(&self, offset: u64) -> io::Result<()> {
        volume::write_back(self, offset)
    }
}

impl FileSystem for OsFileSystem {
    fn metadata(&self, path: &Path) -> io::Result<Option<Metadata>> {
        let metadata = ignore_not_found(fs::metadata(path)).map_err(add_path_context(path))?;
        let Some(metadata) = metadata else { return Ok(None) };
        Ok(Some(Metadata { length: metadata.len() }))
    }

    fn list_directory(&self, directory: &Path) -> io::Result<Vec<String>> {
        let entries = ignore_not_found(fs::read_dir(directory))
            .map_err(add_path_context(directory))?
            .into_iter()
            .flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn read_from(&self, path: &Path, offset: u64) -> io::Result<Box<dyn Read>> {
        let mut file = fs::File::open(path).map_err(add_path_context(path))?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(file))
    }

    fn open_append(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(open_private(path)?))
    }

    fn mark_dirty(&self, path: &Path) -> io::Result<()> {
        let mut file = OpenOptions::new().read(true).write(true).open(path)?;
        let mut buffer = vec![0; COPY_BUFFER_LEN];
        let mut offset = 0;
        while let length @ 1.. = file.read(&mut buffer)? {
            file.write_all_at(&buffer[..length], offset)?;
            offset += length as u64;
        }
        Ok(())
    }

    fn create_directory(&self, directory: &Path) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)
            .map_err(add_path_context(directory))
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        match fs::File::open(directory).and_then(|directory| directory.sync_all()) {
            // Some network and shared file systems cannot sync a directory.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EBADF)) => {
                Ok(())
            }
            result => result.map_err(add_path_context(directory)),
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        volume::release_cached_pages(to);
        fs::rename(from, to).map_err(add_path_context(to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        ignore_not_found(fs::remove_file(path)).map(drop).map_err(add_path_context(path))
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        loop {
            let file = open_private(path)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) if is_locking_unsupported(&error) => {
                    let path = path.display();
                    log::warn!(
                        "Cannot lock {path}, so a second server cannot be detected: {error}"
                    );
                }
                Err(TryLockError::Error(error)) => return Err(add_path_context(path)(error)),
            }
            // The last holder may have removed the file between our opening and our locking it.
            let inode = file.metadata()?.ino();
            if ignore_not_found(fs::metadata(path))?.is_some_and(|metadata| metadata.ino() == inode)
            {
                return Ok(Some(Box::new(LockFile { path: path.to_owned(), _locked: file })));
            }
        }
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to).or_else(|_| self.copy(from, 0, to))
    }
}

/// NFS without its lock daemon, for one, has no locks.
fn is_locking_unsupported(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOLCK | libc::ENOSYS | libc::EOPNOTSUPP))
}

struct LockFile {
    path: PathBuf,
    _locked: fs::File,
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // A leftover lock file holds no lock, so a failure here is harmless.
        let _ = fs::remove_file(&self.path);
    }
}
