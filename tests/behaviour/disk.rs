//! An in-memory file system with the weakest durability that a real one may have.
//!
//! After a power loss a file has its synced bytes and some of the rest, possibly as zeros. Each
//! directory entry change that was not followed by a directory sync may or may not have persisted.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, IoSlice, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use kuai::os::files::{File, FileSystem, Lock, Metadata};
use kuai::stats::MemoryAccount;

#[derive(Clone, Default, PartialEq)]
struct Inode {
    bytes: Vec<u8>,
    synced: usize,
    /// After a failed sync the kernel has dropped the rest, and later syncs only seem to work.
    sync_failed: bool,
    /// The length up to which space is reserved.
    reserved_len: usize,
}

impl Inode {
    fn get_allocated_len(&self) -> usize {
        self.bytes.len().max(self.reserved_len)
    }
}

/// Directory entries that change atomically; `None` removes one.
type DirectoryChange = Vec<(PathBuf, Option<usize>)>;

/// The synced and unsynced state of the disk.
#[derive(Clone, Default, PartialEq)]
pub struct Image {
    inodes: Vec<Inode>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    unsynced_changes: Vec<DirectoryChange>,
    pub clock_ms: u64,
}

fn apply(change: &DirectoryChange, names: &mut BTreeMap<PathBuf, usize>) {
    for (path, inode) in change {
        match inode {
            Some(inode) => names.insert(path.clone(), *inode),
            None => names.remove(path),
        };
    }
}

impl Image {
    fn record_change(&mut self, change: DirectoryChange) {
        apply(&change, &mut self.names);
        self.unsynced_changes.push(change);
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        self.names.get(path).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn find_or_create(&mut self, path: &Path) -> usize {
        self.find(path).unwrap_or_else(|_| {
            self.inodes.push(Inode::default());
            self.record_change(vec![(path.into(), Some(self.inodes.len() - 1))]);
            self.inodes.len() - 1
        })
    }

    /// Returns the disk state after the process is killed.
    pub fn after_kill(&self) -> Disk {
        Disk(Arc::new(Mutex::new(State { image: self.clone(), ..State::default() })))
    }

    /// Returns one of the possible disk states after a power loss.
    pub fn after_power_loss(&self, rng: &mut fastrand::Rng) -> Disk {
        let mut image = self.clone();
        for change in std::mem::take(&mut image.unsynced_changes) {
            if rng.bool() {
                apply(&change, &mut image.synced_names);
            }
        }
        let directories = image.synced_names.clone();
        image.synced_names.retain(|path, _| {
            path.parent().is_some_and(|directory| {
                directory.parent().is_none() || directories.contains_key(directory)
            })
        });
        image.names = image.synced_names.clone();
        for inode in &mut image.inodes {
            let kept = rng.usize(inode.synced..=inode.bytes.len());
            inode.bytes[kept..].fill(0);
            inode.bytes.truncate(if rng.bool() { kept } else { usize::MAX });
            inode.synced = inode.bytes.len();
            inode.sync_failed = false;
        }
        image.after_kill()
    }
}

#[derive(Default)]
pub struct State {
    pub image: Image,
    pub calls: usize,
    /// The calls that cannot be made to fail, and so are not in `calls`: reads, closes and the like.
    pub other_calls: usize,
    pub mark_dirty_count: usize,
    pub failing_call: Option<usize>,
    /// Remaining capacity in bytes.
    pub free_bytes: Option<usize>,
    /// The size of the volume. Unlike with `free_bytes`, removing a file makes room.
    pub volume_bytes: Option<usize>,
    /// Whether space can be reserved, as with `fallocate`.
    pub supports_reserve: bool,
    /// When set, gets the image from before every call.
    pub history: Option<Vec<Image>>,
    /// The call before which `captured_image` is set.
    pub captured_call: Option<usize>,
    pub captured_image: Option<Image>,
    pub locks: BTreeSet<PathBuf>,
}

impl State {
    fn get_free_bytes(&self) -> Option<usize> {
        let inodes = self.image.names.values().map(|&inode| &self.image.inodes[inode]);
        let used_bytes = || inodes.map(Inode::get_allocated_len).sum();
        self.free_bytes.or(self.volume_bytes.map(|bytes| bytes.saturating_sub(used_bytes())))
    }

    /// Allocates space for up to `length` bytes of `inode`, and returns the length that has space.
    fn allocate(&mut self, inode: usize, length: usize) -> usize {
        let allocated_len = self.image.inodes[inode].get_allocated_len();
        let free_bytes = self.get_free_bytes().unwrap_or(usize::MAX);
        let added_len = length.saturating_sub(allocated_len).min(free_bytes);
        self.free_bytes = self.free_bytes.map(|free| free - added_len);
        length.min(allocated_len + added_len)
    }
}

/// Its root is the server's directory.
#[derive(Clone, Default)]
pub struct Disk(Arc<Mutex<State>>);

impl Disk {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn image(&self) -> Image {
        self.state().image.clone()
    }

    pub fn set_clock(&self, now_ms: u64) {
        self.state().image.clock_ms = now_ms;
    }

    /// Creates the file `path`, bypassing the server.
    pub fn write_file(&self, path: &str, contents: &[u8]) {
        self.write(Path::new(path), contents).unwrap();
    }

    pub fn delete_file(&self, path: &str) {
        self.remove(Path::new(path)).unwrap();
    }

    /// Runs `action`, and frees the old contents of `path` if it has durably replaced that file.
    /// Nothing may have the file open.
    #[allow(dead_code, reason = "only the simulator uses it")]
    pub fn free_if_replaced(&self, path: &str, action: impl FnOnce()) {
        let old_inode = self.state().image.find(Path::new(path));
        action();
        let image = &mut self.state().image;
        let new_inode = image.synced_names.get(Path::new(path)).copied();
        if let (Ok(old_inode), Some(new_inode)) = (old_inode, new_inode)
            && new_inode > old_inode
        {
            image.inodes[old_inode] = Inode::default();
        }
    }

    /// Every file with its contents.
    pub fn read_all_files(&self) -> BTreeMap<String, Vec<u8>> {
        let image = self.image();
        let file = |(path, &inode): (&PathBuf, &usize)| {
            (path.display().to_string(), image.inodes[inode].bytes.clone())
        };
        image.names.iter().map(file).collect()
    }

    fn begin_other_call(&self) -> MutexGuard<'_, State> {
        let mut state = self.state();
        state.other_calls += 1;
        state
    }

    fn begin_call(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut guard = self.state();
        let state = &mut *guard;
        if let Some(history) = &mut state.history {
            history.push(state.image.clone());
        }
        state.calls += 1;
        if state.captured_call == Some(state.calls) {
            state.captured_image = Some(MemoryAccount::default().run(|| state.image.clone()));
        }
        if state.failing_call == Some(state.calls) {
            return Err(io::Error::other("simulated failure"));
        }
        Ok(guard)
    }
}

struct FileHandle(Disk, usize);

impl Drop for FileHandle {
    fn drop(&mut self) {
        drop(self.0.begin_other_call());
    }
}

impl File for FileHandle {
    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let state = &mut *self.0.begin_call()?;
        let length = state.image.inodes[self.1].bytes.len();
        let count = state.allocate(self.1, length + bytes.len()) - length;
        if count == 0 {
            return Err(ErrorKind::StorageFull.into());
        }
        let inode = &mut state.image.inodes[self.1];
        // A file's contents are not the server's memory.
        MemoryAccount::default().run(|| inode.bytes.extend_from_slice(&bytes[..count]));
        Ok(count)
    }

    fn write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.write(&Vec::from_iter(slices.iter().map(|slice| &**slice)).concat())
    }

    fn sync(&self) -> io::Result<()> {
        let result = self.0.begin_call().map(drop);
        let inode = &mut self.0.state().image.inodes[self.1];
        inode.sync_failed |= result.is_err();
        if !inode.sync_failed {
            inode.synced = inode.bytes.len();
        }
        result
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        Reader { disk: self.0.clone(), inode: self.1, offset: offset as usize }.read(buffer)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        let inode = &mut self.0.begin_call()?.image.inodes[self.1];
        inode.bytes.truncate(length as usize);
        inode.synced = inode.synced.min(length as usize);
        inode.reserved_len = 0;
        Ok(())
    }

    /// Like ext4, it keeps the part that fits when it fails.
    fn reserve(&self, range: Range<u64>) -> io::Result<()> {
        let state = &mut *self.0.begin_other_call();
        if !state.supports_reserve {
            return Err(ErrorKind::Unsupported.into());
        }
        let reserved_len = state.allocate(self.1, range.end as usize);
        let inode = &mut state.image.inodes[self.1];
        inode.reserved_len = inode.reserved_len.max(reserved_len);
        if reserved_len < range.end as usize { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn get_free_bytes(&self) -> Option<u64> {
        self.0.begin_other_call().get_free_bytes().map(|bytes| bytes as u64)
    }
}

/// Like a real one, it sees what is appended after the file was opened.
struct Reader {
    disk: Disk,
    inode: usize,
    offset: usize,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = &self.disk.begin_other_call().image.inodes[self.inode].bytes;
        let count = bytes.get(self.offset..).unwrap_or_default().read(buffer)?;
        self.offset += count;
        Ok(count)
    }
}

struct LockGuard(Disk, PathBuf);

impl Drop for LockGuard {
    fn drop(&mut self) {
        self.0.begin_other_call().locks.remove(&self.1);
    }
}

impl FileSystem for Disk {
    fn metadata(&self, path: &Path) -> io::Result<Option<Metadata>> {
        let image = &self.begin_call()?.image;
        Ok(image
            .find(path)
            .ok()
            .map(|inode| Metadata { length: image.inodes[inode].bytes.len() as u64 }))
    }

    fn list_directory(&self, directory: &Path) -> io::Result<Vec<String>> {
        let image = &self.begin_call()?.image;
        let inside = image.names.keys().filter(|path| path.parent() == Some(directory));
        Ok(inside.map(|path| path.file_name().unwrap().display().to_string()).collect())
    }

    fn read_from(&self, path: &Path, offset: u64) -> io::Result<Box<dyn Read>> {
        let inode = self.begin_call()?.image.find(path)?;
        Ok(Box::new(Reader { disk: self.clone(), inode, offset: offset as usize }))
    }

    fn open_append(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let inode = self.begin_call()?.image.find_or_create(path);
        Ok(Arc::new(FileHandle(self.clone(), inode)))
    }

    fn mark_dirty(&self, path: &Path) -> io::Result<()> {
        let mut state = self.begin_call()?;
        let inode = state.image.find(path)?;
        state.image.inodes[inode].sync_failed = false;
        state.mark_dirty_count += 1;
        Ok(())
    }

    fn create_directory(&self, directory: &Path) -> io::Result<()> {
        self.open_append(directory).map(drop)
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        let image = &mut self.begin_call()?.image;
        let inside = |change: &mut DirectoryChange| change[0].0.parent() == Some(directory);
        for change in image.unsynced_changes.extract_if(.., inside) {
            apply(&change, &mut image.synced_names);
        }
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let image = &mut self.begin_call()?.image;
        image.record_change(vec![(from.into(), None), (to.into(), Some(image.find(from)?))]);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let image = &mut self.begin_call()?.image;
        if image.find(path).is_ok() {
            image.record_change(vec![(path.into(), None)]);
        }
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        let free = self.begin_call()?.locks.insert(path.into());
        Ok(free.then(|| Box::new(LockGuard(self.clone(), path.into())) as Lock))
    }
}
