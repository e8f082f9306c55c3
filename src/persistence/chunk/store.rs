//! The memory limit of one snapshot's chunks.
//!
//! | Chunks in memory | Effect |
//! | --- | --- |
//! | Over a quarter of the limit | The newest are spilled. |
//! | Half of the limit | The scan continues only for a destination that has nothing to write. |
//! | The limit | Writes to unsaved keys are postponed. |

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::bytes::{ChunkBytes, ChunkTotals, Gauge};
use super::spill_file::{SpillDirectory, SpillLocation, SpillWriter};
use crate::os::background_thread::Task;

/// Chunks do not count towards `maxmemory`, so their limit is `maxmemory / MAXMEMORY_DIVISOR`,
/// within these bounds.
const MAX_LIMIT_BYTES: usize = 16 << 20;
const MIN_LIMIT_BYTES: usize = 512 << 10;
const MAXMEMORY_DIVISOR: usize = 8;

/// Large enough to make a write worth its system call, small enough to stay in the cache.
const MAX_CHUNK_BYTES: usize = 128 << 10;
const MIN_CHUNKS_PER_LIMIT: usize = 32;

/// What happens at the memory limit once a spill file cannot be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SpillFallback {
    /// Writers wait for the destination, which is a file.
    PostponeWrites,
    /// The old values of the keys that are written stay in memory, as they do after a fork. No
    /// writer waits for a replica's socket.
    KeepInMemory,
}

#[derive(Clone)]
pub(super) enum ChunkData {
    Resident(Arc<ChunkBytes>),
    Spilled(SpillLocation),
}

/// A part of a snapshot. Its clones share the bytes, and are spilled together.
#[derive(Clone)]
pub struct Chunk {
    pub(super) data: Rc<RefCell<ChunkData>>,
    pub(super) store: Rc<ChunkStore>,
}

impl Chunk {
    /// Call it only on a chunk that was just taken from a queue, which is in memory.
    pub fn get_bytes(&self) -> Arc<ChunkBytes> {
        match &*self.data.borrow() {
            ChunkData::Resident(bytes) => Arc::clone(bytes),
            ChunkData::Spilled(_) => panic!("a queue returns only resident chunks"),
        }
    }
}

struct PendingWrite {
    data: Weak<RefCell<ChunkData>>,
    location: SpillLocation,
    task: Task<io::Result<()>>,
}

struct Spiller {
    writer: SpillWriter,
    /// The chunks that are only in memory, oldest first. Some have been freed.
    candidates: VecDeque<Weak<RefCell<ChunkData>>>,
    pending_writes: VecDeque<PendingWrite>,
}

pub(crate) struct ChunkStore {
    limit_bytes: usize,
    fallback: SpillFallback,
    pub(super) resident: Arc<Gauge>,
    /// `None` once spilling has failed.
    spiller: RefCell<Option<Spiller>>,
    has_spill_failed: Cell<bool>,
}

/// For a snapshot that is written in one call, and so needs no spill file.
impl Default for ChunkStore {
    fn default() -> Self {
        Self {
            limit_bytes: MAX_LIMIT_BYTES,
            fallback: SpillFallback::PostponeWrites,
            resident: Arc::default(),
            spiller: RefCell::new(None),
            has_spill_failed: Cell::new(false),
        }
    }
}

impl ChunkStore {
    pub fn new(
        directory: SpillDirectory,
        fallback: SpillFallback,
        maxmemory: usize,
        totals: &ChunkTotals,
    ) -> Self {
        let limit_bytes = match maxmemory {
            0 => MAX_LIMIT_BYTES,
            _ => (maxmemory / MAXMEMORY_DIVISOR).clamp(MIN_LIMIT_BYTES, MAX_LIMIT_BYTES),
        };
        let spiller = RefCell::new(Some(Spiller {
            writer: SpillWriter::new(directory, limit_bytes, totals),
            candidates: VecDeque::new(),
            pending_writes: VecDeque::new(),
        }));
        let resident = Gauge::with_parent(&totals.resident);
        Self { limit_bytes, fallback, resident, spiller, has_spill_failed: Cell::new(false) }
    }

    /// The length at which encoded bytes become a chunk.
    pub fn get_chunk_len(&self) -> usize {
        MAX_CHUNK_BYTES.min(self.limit_bytes / MIN_CHUNKS_PER_LIMIT)
    }

    /// Whether the scan may produce chunks that the destination does not need yet.
    pub fn has_capacity(&self) -> bool {
        self.resident.get_bytes() < self.limit_bytes / 2
    }

    /// Whether a value that a writer waits for may be saved, however full the destination is.
    pub fn has_capacity_for_writers(&self) -> bool {
        self.has_capacity() || self.keeps_all_in_memory()
    }

    /// Whether writes that would add chunks must be postponed.
    pub fn is_full(&self) -> bool {
        self.resident.get_bytes() >= self.limit_bytes && !self.keeps_all_in_memory()
    }

    /// Whether only the destination can free capacity.
    pub fn is_exhausted(&self) -> bool {
        self.has_spill_failed.get() && !self.has_capacity()
    }

    fn keeps_all_in_memory(&self) -> bool {
        self.has_spill_failed.get() && self.fallback == SpillFallback::KeepInMemory
    }

    pub fn create_chunk(self: &Rc<Self>, bytes: Vec<u8>) -> Chunk {
        self.add_chunk(ChunkBytes::new(bytes, &self.resident))
    }

    pub(super) fn add_chunk(self: &Rc<Self>, bytes: ChunkBytes) -> Chunk {
        let data = Rc::new(RefCell::new(ChunkData::Resident(Arc::new(bytes))));
        if let Some(Spiller { candidates, .. }) = &mut *self.spiller.borrow_mut() {
            if candidates.len() == candidates.capacity() {
                candidates.retain(|data| data.strong_count() > 0);
                candidates.reserve(candidates.len());
            }
            candidates.push_back(Rc::downgrade(&data));
        }
        Chunk { data, store: Rc::clone(self) }
    }

    /// Frees the chunks that have been spilled, and spills more if too many are in memory.
    pub fn poll_spill(&self) {
        let mut spiller = self.spiller.borrow_mut();
        let Some(active_spiller) = &mut *spiller else { return };
        match active_spiller.collect_writes() {
            Ok(()) => active_spiller.submit_writes(self.resident.get_bytes(), self.limit_bytes),
            Err(error) => {
                let path = active_spiller.writer.get_path().display();
                log::warn!("Cannot spill the snapshot to {path}, so it stays in memory: {error}");
                self.has_spill_failed.set(true);
                *spiller = None;
            }
        }
    }
}

impl Spiller {
    fn collect_writes(&mut self) -> io::Result<()> {
        while let Some(result) =
            self.pending_writes.front().and_then(|write| write.task.take_result(false))
        {
            result?;
            let write = self.pending_writes.pop_front().expect("it has just returned a result");
            if let Some(data) = write.data.upgrade() {
                data.replace(ChunkData::Spilled(write.location));
            }
        }
        Ok(())
    }

    fn submit_writes(&mut self, resident_bytes: usize, limit_bytes: usize) {
        // A pending write holds its chunk even if a frozen disk never runs it, so there are few.
        let excess_bytes = resident_bytes.saturating_sub(limit_bytes / 4).min(limit_bytes / 8);
        let mut pending_bytes: usize =
            self.pending_writes.iter().map(|write| write.location.len).sum();
        while pending_bytes < excess_bytes
            && let Some(candidate) = self.candidates.pop_back()
        {
            let Some(ChunkData::Resident(bytes)) =
                candidate.upgrade().map(|data| data.borrow().clone())
            else {
                continue;
            };
            let (location, task) = self.writer.append(bytes);
            pending_bytes += location.len;
            self.pending_writes.push_back(PendingWrite { data: candidate, location, task });
        }
    }
}
