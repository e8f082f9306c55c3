//! The memory of a chunk, and its accounting.
//!
//! Any thread may free a chunk, so its bytes are in a shared count and not in `used_memory`. In
//! Redis, too, `used_memory` excludes the memory of a snapshot.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::os::heap;

/// A count of bytes. A snapshot's gauge has the server's as its parent.
#[derive(Default)]
pub(super) struct Gauge {
    bytes: AtomicUsize,
    parent: Option<Arc<Gauge>>,
}

impl Gauge {
    pub fn with_parent(parent: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self { bytes: AtomicUsize::new(0), parent: Some(Arc::clone(parent)) })
    }

    pub fn get_bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn add_bytes(&self, bytes: isize) {
        self.bytes.fetch_add(bytes as usize, Relaxed);
        if let Some(parent) = &self.parent {
            parent.add_bytes(bytes);
        }
    }
}

/// The chunks of all snapshots, including finished ones that a replica is still receiving.
#[derive(Default)]
pub(crate) struct ChunkTotals {
    pub(super) resident: Arc<Gauge>,
    pub(super) spilled: Arc<Gauge>,
}

impl ChunkTotals {
    pub fn get_resident_bytes(&self) -> usize {
        self.resident.get_bytes()
    }

    pub fn get_spilled_bytes(&self) -> usize {
        self.spilled.get_bytes()
    }
}

pub struct ChunkBytes {
    bytes: Vec<u8>,
    gauge: Arc<Gauge>,
}

impl ChunkBytes {
    pub(super) fn new(bytes: Vec<u8>, gauge: &Arc<Gauge>) -> Self {
        move_to_gauge(bytes.capacity() as isize, gauge);
        Self { bytes, gauge: Arc::clone(gauge) }
    }

    pub fn as_slice(&self) -> &[u8] {
        &self.bytes
    }

    /// Lets `fill` write `len` bytes, which must be within the capacity.
    pub(super) fn fill_with<R>(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> R) -> R {
        assert!(len <= self.bytes.capacity());
        self.bytes.resize(len, 0);
        fill(&mut self.bytes)
    }
}

impl Drop for ChunkBytes {
    fn drop(&mut self) {
        move_to_gauge(-(self.bytes.capacity() as isize), &self.gauge);
    }
}

/// Moves `bytes` from this thread's heap count to `gauge`.
fn move_to_gauge(bytes: isize, gauge: &Gauge) {
    gauge.add_bytes(bytes);
    if heap::is_global_allocator() {
        heap::adjust_used_bytes(-bytes);
    }
}
