//! An incr file that is open for appending, with the space that is reserved beyond its end.

use std::io::{self, ErrorKind, IoSlice};
use std::sync::{Arc, Mutex, OnceLock};

use super::checksum::encode_batch_header;
use crate::os::files::File;

/// Writes are refused while less than this can be reserved.
pub(super) const MIN_RESERVE_BYTES: u64 = 128 << 10;

/// The part of an incr file that any background thread may sync.
pub(super) struct SyncHandle {
    file: Arc<dyn File>,
    /// Locked during an fsync, since the kernel reports a failure to only one of two callers.
    synced_len: Mutex<u64>,
    /// Permanent: the kernel drops pages that failed to sync, and a second fsync would report
    /// success. Only a rewrite repairs the AOF.
    error: OnceLock<Arc<io::Error>>,
}

impl SyncHandle {
    /// Makes the first `length` bytes durable. They must have been written.
    pub fn sync(&self, length: u64) -> Result<(), Arc<io::Error>> {
        let mut synced_len = self.synced_len.lock().expect("an fsync does not panic");
        if self.error.get().is_none() && *synced_len < length {
            match self.file.sync() {
                Ok(()) => *synced_len = length,
                Err(error) => self.set_error(Arc::new(error)),
            }
        }
        self.error.get().cloned().map_or(Ok(()), Err)
    }

    pub fn set_error(&self, error: Arc<io::Error>) {
        _ = self.error.set(error);
    }
}

pub(super) struct IncrFile {
    pub handle: Arc<SyncHandle>,
    /// The number of bytes written to the kernel.
    pub length: u64,
    /// Bytes whose write failed. They are retried, and precede newer bytes.
    pub unwritten: Vec<u8>,
    write_error: Option<Arc<io::Error>>,
    /// The length up to which space is reserved, or was free if it cannot be reserved.
    reserved_len: u64,
    can_reserve: bool,
    /// Why `MIN_RESERVE_BYTES` could not be reserved.
    reserve_error: Option<Arc<io::Error>>,
    /// The volume's free space at the last reservation, and the length at which that is used up.
    pub free_bytes: Option<u64>,
    max_length: u64,
}

impl IncrFile {
    pub fn new(file: Arc<dyn File>, length: u64) -> Self {
        let handle = SyncHandle { file, synced_len: Mutex::new(0), error: OnceLock::new() };
        Self {
            handle: Arc::new(handle),
            length,
            unwritten: Vec::new(),
            write_error: None,
            reserved_len: length,
            can_reserve: true,
            reserve_error: None,
            free_bytes: None,
            max_length: u64::MAX,
        }
    }

    /// Why the file lacks bytes that were appended, or may lose them.
    pub fn get_data_error(&self) -> Option<&Arc<io::Error>> {
        self.handle.error.get().or(self.write_error.as_ref())
    }

    /// Why no more should be appended.
    pub fn get_error(&self) -> Option<&Arc<io::Error>> {
        self.get_data_error().or(self.reserve_error.as_ref())
    }

    pub fn has_sync_error(&self) -> bool {
        self.handle.error.get().is_some()
    }

    /// An estimate of the bytes that can still be appended.
    pub fn get_remaining_capacity(&self) -> u64 {
        self.max_length.saturating_sub(self.length + self.unwritten.len() as u64)
    }

    /// Writes `annotation`, the checksum line of `batch` and `batch` in one call, and keeps about
    /// `reserve_bytes` reserved beyond them.
    pub fn append_batch(&mut self, annotation: &[u8], batch: &[u8], reserve_bytes: u64) {
        if self.has_sync_error() || batch.is_empty() {
            return;
        }
        let offset = self.length + (self.unwritten.len() + annotation.len()) as u64;
        let parts = [annotation, &encode_batch_header(batch, offset), batch];
        if self.write_error.is_some() {
            return self.keep_unwritten(&parts.map(IoSlice::new));
        }
        self.write(parts);
        if self.reserved_len < self.length + reserve_bytes / 2 {
            self.reserve(reserve_bytes);
        }
    }

    fn keep_unwritten(&mut self, slices: &[IoSlice<'_>]) {
        for slice in slices {
            self.unwritten.extend_from_slice(slice);
        }
    }

    fn write<const COUNT: usize>(&mut self, parts: [&[u8]; COUNT]) {
        let (mut all_slices, length_before) = (parts.map(IoSlice::new), self.length);
        let mut slices = &mut all_slices[..];
        while !slices.is_empty() {
            match self.handle.file.write_vectored(slices) {
                Ok(count) => {
                    self.length += count as u64;
                    IoSlice::advance_slices(&mut slices, count);
                }
                Err(error) => {
                    self.write_error = Some(Arc::new(error));
                    // Truncating a partial write keeps the file valid. If that fails too, the retry
                    // continues from where the write stopped.
                    if self.length > length_before && self.truncate(length_before) {
                        return self.keep_unwritten(&parts.map(IoSlice::new));
                    }
                    return self.keep_unwritten(slices);
                }
            }
        }
    }

    pub fn retry_write(&mut self) {
        if !self.has_sync_error() && self.write_error.take().is_some() {
            let unwritten = std::mem::take(&mut self.unwritten);
            self.write([&unwritten]);
        }
    }

    /// Returns whether it succeeded. It frees the reserved space too.
    fn truncate(&mut self, length: u64) -> bool {
        let is_truncated = self.handle.file.truncate(length).is_ok();
        if is_truncated {
            self.length = length;
            self.reserved_len = length;
        }
        is_truncated
    }

    pub fn release_reserve(&mut self) {
        if self.can_reserve && self.reserved_len > self.length {
            self.truncate(self.length);
        }
    }

    /// Measures the free space, and reserves up to `reserve_bytes` beyond the end of the file.
    pub fn reserve(&mut self, reserve_bytes: u64) {
        let file = &self.handle.file;
        let free_bytes = file.get_free_bytes();
        // The last of the space is left to a rewrite and to other programs.
        let ahead = reserve_bytes.min(free_bytes.unwrap_or(u64::MAX) / 8).max(MIN_RESERVE_BYTES);
        let mut range = self.reserved_len.max(self.length)..self.length + ahead;
        let mut result = Ok(());
        if self.can_reserve && !range.is_empty() {
            result = file.reserve(range.clone());
            self.can_reserve = result.as_ref().err().is_none_or(is_out_of_space);
        }
        if !self.can_reserve {
            range.start = self.length;
            let is_full = free_bytes.is_some_and(|free_bytes| free_bytes < ahead);
            result = if is_full { Err(io::Error::from_raw_os_error(libc::ENOSPC)) } else { Ok(()) };
        }
        let start = range.start;
        self.reserved_len = if result.is_ok() { range.end.max(start) } else { start };
        self.reserve_error = result.err().map(Arc::new);
        self.max_length = start.saturating_add(free_bytes.unwrap_or(u64::MAX));
        let newly_reserved = if self.can_reserve { self.reserved_len - start } else { 0 };
        self.free_bytes = free_bytes.map(|free_bytes| free_bytes.saturating_sub(newly_reserved));
    }
}

fn is_out_of_space(error: &io::Error) -> bool {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}
