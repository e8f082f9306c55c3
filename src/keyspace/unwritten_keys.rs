//! The keys whose last change is not yet in the AOF, and whether a reply could reveal one.
//!
//! ```text
//!   submitted to the AOF thread                         open
//!   [ position 4096 | hashes ] [ position 9000 | hashes ]   [ hashes | the running command's ]
//! ```
//!
//! A write only appends its key's hash, which is already computed, to a vector. While anything is
//! unwritten, so does a read. Only when a time slice ends without a write are its reads looked up,
//! and only then is a batch's hash set built. A batch is forgotten as a whole once it is written.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasherDefault, Hasher};

use super::Keyspace;
use crate::structures::dict::Key;

/// Stands for every key of a database that was flushed or swapped.
const WHOLE_DATABASE_HASH: u64 = 0x6A09_E667_F3BC_C908;
/// Stands for the data outside the databases: the function libraries.
const KEYLESS_DATA_HASH: u64 = 0xBB67_AE85_84CA_A73B;

/// The capacity, in hashes, that a vector or a set keeps for reuse.
const RETAINED_CAPACITY: usize = 8192;

#[inline(always)]
fn combine_with_database(hash: u64, db: usize) -> u64 {
    hash ^ (db as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// The set's members are keyed hashes already.
#[derive(Default)]
struct IdentityHasher(u64);

impl Hasher for IdentityHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("only a u64 is hashed");
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct KeyBatch {
    hashes: Vec<u64>,
    /// The rest of `hashes` belongs to the running command, which may yet change nothing.
    committed_len: usize,
    index: HashSet<u64, BuildHasherDefault<IdentityHasher>>,
    indexed_len: usize,
    /// The AOF position at which its changes are written. Set when it is sealed.
    position: u64,
}

impl KeyBatch {
    fn update_index(&mut self) {
        self.index.extend(&self.hashes[self.indexed_len..self.committed_len]);
        self.indexed_len = self.committed_len;
    }

    fn contains_any(&mut self, hashes: &[u64]) -> bool {
        self.update_index();
        hashes.iter().any(|hash| self.index.contains(hash))
    }

    fn clear(&mut self) {
        self.hashes.clear();
        self.hashes.shrink_to(RETAINED_CAPACITY);
        self.index.clear();
        self.index.shrink_to(RETAINED_CAPACITY);
        self.committed_len = 0;
        self.indexed_len = 0;
    }

    fn memory_usage(&self) -> usize {
        (self.hashes.capacity() + self.index.capacity() * 9 / 7) * size_of::<u64>()
    }
}

/// What the replies of one time slice, or of one unblocked command, depend on.
#[derive(Clone, Copy, Default)]
pub(crate) struct ReplyScope {
    pub has_written: bool,
    has_read_all: bool,
    /// Where its part of `read_hashes` starts.
    reads_start: usize,
}

#[derive(Default)]
pub(crate) struct UnwrittenKeys {
    /// Whether writes go to an AOF.
    pub is_enabled: bool,
    /// Whether any batch has a committed hash.
    has_keys: bool,
    open: KeyBatch,
    sealed: VecDeque<KeyBatch>,
    spare: KeyBatch,
    scope: ReplyScope,
    read_hashes: Vec<u64>,
}

/// Writes.
impl UnwrittenKeys {
    /// Called by the write barrier. [`Self::commit`] or [`Self::discard_uncommitted`] follows.
    #[inline(always)]
    pub(super) fn record_write(&mut self, db: usize, key: &Key) {
        if self.is_enabled {
            self.open.hashes.push(combine_with_database(key.hash(), db));
        }
    }

    pub(super) fn record_database_write(&mut self, db: usize) {
        if self.is_enabled {
            self.open.hashes.push(combine_with_database(WHOLE_DATABASE_HASH, db));
        }
    }

    /// Records an eviction, which is no write of the running client.
    pub(crate) fn record_eviction(&mut self, db: usize, key: &[u8]) {
        if self.is_enabled {
            self.record_write(db, &Key::new(key));
            self.keep_uncommitted();
        }
    }

    /// Treats the keys recorded so far as changed, whatever the running command goes on to do.
    #[inline(always)]
    pub(crate) fn keep_uncommitted(&mut self) {
        self.open.committed_len = self.open.hashes.len();
        self.has_keys |= self.open.committed_len > 0;
    }

    /// Ends a command that has changed data.
    #[inline(always)]
    pub(crate) fn commit(&mut self) {
        if self.open.hashes.len() == self.open.committed_len {
            self.open.hashes.push(KEYLESS_DATA_HASH);
        }
        self.keep_uncommitted();
        self.scope.has_written = true;
    }

    /// Ends a command that has changed nothing.
    #[inline(always)]
    pub(crate) fn discard_uncommitted(&mut self) {
        self.open.hashes.truncate(self.open.committed_len);
    }

    /// Whether [`Self::discard_uncommitted`] or a recorded read could have any effect.
    #[inline(always)]
    pub(crate) fn is_active(&self) -> bool {
        self.has_keys | !self.open.hashes.is_empty()
    }

    /// Ends the open batch, whose changes end at `position` in the AOF.
    pub(crate) fn seal_batch(&mut self, position: u64) {
        if self.open.committed_len == 0 {
            return;
        }
        let mut batch = std::mem::replace(&mut self.open, std::mem::take(&mut self.spare));
        self.open.hashes.extend(batch.hashes.drain(batch.committed_len..));
        batch.position = position;
        if !self.sealed.is_empty() {
            // The disk is behind. One reader must not pay for indexing all that accumulates.
            batch.update_index();
        }
        self.sealed.push_back(batch);
    }

    /// Forgets the batches that end at or before `written_position`.
    pub(crate) fn release_batches(&mut self, written_position: u64) {
        while let Some(batch) = self.sealed.pop_front_if(|batch| batch.position <= written_position)
        {
            self.spare = batch;
            self.spare.clear();
        }
        self.has_keys = !self.sealed.is_empty() || self.open.committed_len > 0;
    }

    pub(crate) fn memory_usage(&self) -> usize {
        let batches = self.sealed.iter().chain([&self.open, &self.spare]);
        batches.map(KeyBatch::memory_usage).sum::<usize>()
            + self.read_hashes.capacity() * size_of::<u64>()
    }
}

/// Reads.
impl UnwrittenKeys {
    /// Whether the current scope's reads need to be recorded.
    #[inline(always)]
    pub(crate) fn tracks_reads(&self) -> bool {
        self.has_keys && !self.scope.has_written
    }

    fn record_read(&mut self, hash: u64) {
        if self.tracks_reads() {
            self.read_hashes.push(hash);
        }
    }

    pub(crate) fn record_keyless_data_read(&mut self) {
        self.record_read(KEYLESS_DATA_HASH);
    }

    /// Records a read whose reply could reveal any write.
    pub(crate) fn record_read_of_all(&mut self) {
        self.scope.has_read_all = true;
    }

    pub(crate) fn has_scope_written(&self) -> bool {
        self.scope.has_written
    }

    /// Starts a scope, and returns the enclosing one for [`Self::end_scope`].
    #[inline]
    pub(crate) fn begin_scope(&mut self) -> ReplyScope {
        let scope = ReplyScope { reads_start: self.read_hashes.len(), ..ReplyScope::default() };
        std::mem::replace(&mut self.scope, scope)
    }

    #[inline]
    pub(crate) fn end_scope(&mut self, outer: ReplyScope) {
        self.read_hashes.truncate(self.scope.reads_start);
        self.read_hashes.shrink_to(RETAINED_CAPACITY);
        self.scope = outer;
    }

    /// Returns the AOF position that the current scope's replies wait for, if any. The changes of
    /// the open batch end at `end_position`.
    #[inline]
    pub(crate) fn find_dependency(&mut self, end_position: u64) -> Option<u64> {
        if self.scope.has_written {
            return Some(end_position);
        }
        let (has_read_all, reads) =
            (self.scope.has_read_all, &self.read_hashes[self.scope.reads_start..]);
        if !self.has_keys || !has_read_all && reads.is_empty() {
            return None;
        }
        self.open.position = end_position;
        for batch in [&mut self.open].into_iter().chain(self.sealed.iter_mut().rev()) {
            if batch.committed_len > 0 && (has_read_all || batch.contains_any(reads)) {
                return Some(batch.position);
            }
        }
        None
    }
}

impl Keyspace {
    #[inline(always)]
    pub(crate) fn unwritten_keys(&self) -> &UnwrittenKeys {
        &self.barrier.unwritten_keys
    }

    #[inline(always)]
    pub(crate) fn unwritten_keys_mut(&mut self) -> &mut UnwrittenKeys {
        &mut self.barrier.unwritten_keys
    }

    /// Records that the running command may change `key` of the selected database.
    pub(crate) fn record_key_write(&mut self, key: &Key) {
        self.barrier.unwritten_keys.record_write(self.selected, key);
    }

    /// Records that the reply depends on `key` of the selected database. Dispatch does this for
    /// the keys in a command's key specs, and a handler for any other key that it reads.
    #[inline]
    pub(crate) fn record_key_read(&mut self, key: &Key) {
        let unwritten_keys = &mut self.barrier.unwritten_keys;
        if unwritten_keys.tracks_reads() {
            let hashes = [key.hash(), WHOLE_DATABASE_HASH];
            let hashes = hashes.map(|hash| combine_with_database(hash, self.selected));
            unwritten_keys.read_hashes.extend(hashes);
        }
    }
}
