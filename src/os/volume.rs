//! The system calls on a file's volume and page cache that the standard library lacks.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;

#[allow(clippy::unnecessary_cast, reason = "the fields are narrower on some systems")]
pub(super) fn get_free_bytes(file: &File) -> Option<u64> {
    let mut status = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the descriptor is open, and `status` has the size that the call writes.
    if unsafe { libc::fstatvfs(file.as_raw_fd(), status.as_mut_ptr()) } != 0 {
        return None;
    }
    // SAFETY: the call succeeded, so it has filled `status`.
    let status = unsafe { status.assume_init() };
    // SAFETY: the call takes no pointer.
    let is_root = unsafe { libc::geteuid() } == 0;
    let free_blocks = if is_root { status.f_bfree } else { status.f_bavail };
    (status.f_blocks > 0).then(|| free_blocks as u64 * status.f_frsize as u64)
}

/// Allocates the blocks of `range` without changing the length of `file`.
pub(super) fn reserve(file: &File, range: Range<u64>) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is writable. If the call fails, it is left unlimited.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    // Most file systems would allocate past `ulimit -f`, and then fail the write.
    if range.end > limit.rlim_cur {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    allocate_blocks(file, range)
}

#[cfg(target_os = "linux")]
fn allocate_blocks(file: &File, range: Range<u64>) -> io::Result<()> {
    let (offset, len) = (range.start as libc::off_t, (range.end - range.start) as libc::off_t);
    // SAFETY: the call takes no pointer, and `file` keeps the descriptor open.
    match unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, offset, len) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
fn allocate_blocks(_: &File, _: Range<u64>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// See [`super::files::File::write_back`].
#[cfg(target_os = "linux")]
pub(super) fn write_back(file: &File, offset: u64) -> io::Result<()> {
    let sync_range = |start: u64, len: u64, flags| {
        // SAFETY: the call takes no pointer.
        match unsafe { libc::sync_file_range(file.as_raw_fd(), start as _, len as _, flags) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // A length of 0 means "to the end of the file".
    let mut result = sync_range(offset, 0, libc::SYNC_FILE_RANGE_WRITE);
    if result.is_ok() && offset > 0 {
        result = sync_range(0, offset, libc::SYNC_FILE_RANGE_WAIT_BEFORE);
    }
    match result {
        // Some sandboxes lack the call.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) => {
            file.sync_data()
        }
        result => result,
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn write_back(file: &File, _offset: u64) -> io::Result<()> {
    file.sync_data()
}

/// Frees the cached pages of a file that is about to be replaced, a few at a time. Otherwise the
/// kernel frees them in one call, during which an event loop on the same core may not run.
#[cfg(target_os = "linux")]
pub(super) fn release_cached_pages(path: &Path) {
    const STEP_BYTES: u64 = 2 << 20;
    let len = std::fs::metadata(path).map_or(0, |metadata| metadata.len());
    if len <= STEP_BYTES {
        return;
    }
    // This is only advice, so a failure changes nothing.
    let Ok(file) = File::open(path) else { return };
    for offset in (0..len).step_by(STEP_BYTES as usize) {
        let advice = libc::POSIX_FADV_DONTNEED;
        // SAFETY: the call takes no pointer.
        unsafe { libc::posix_fadvise(file.as_raw_fd(), offset as _, STEP_BYTES as _, advice) };
        std::thread::yield_now();
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn release_cached_pages(_: &Path) {}
