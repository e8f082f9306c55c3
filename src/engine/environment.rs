//! Everything non-deterministic that the engine depends on, apart from the network.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::os::background_thread::{BackgroundThread, Scheduling};
use crate::os::files::{FileSystem, OsFileSystem};
use crate::os::{Clock, ResidentMemory, Stopwatch, Waker};

pub struct Environment {
    pub files: Arc<dyn FileSystem>,
    /// Runs the blocking file operations.
    pub disk_thread: BackgroundThread,
    /// Writes the AOF.
    pub aof_thread: BackgroundThread,
    /// Reads and writes the configuration, the ACL file and certificates.
    pub config_thread: BackgroundThread,
    /// Trains the dictionaries for compression. With `None`, values are compressed without one.
    pub training_thread: Option<BackgroundThread>,
    /// Writes a cluster node's `nodes.conf`.
    pub cluster_thread: BackgroundThread,
    pub clock: Clock,
    pub stopwatch: Stopwatch,
    /// The source of every random choice, and of the dict's hash key unless `hash-seed` is set. The
    /// engines that exist together on one thread share the first one's hash key.
    pub seed: [u8; 32],
    pub resident_memory: ResidentMemory,
}

impl Environment {
    /// The real file system, clocks and randomness. Background threads report to `waker`.
    pub fn from_system(waker: Waker) -> Self {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).expect("the system has a source of randomness");
        Self {
            files: Arc::new(OsFileSystem),
            config_thread: BackgroundThread::new(waker.clone()),
            cluster_thread: BackgroundThread::new(waker.clone()),
            aof_thread: BackgroundThread::new(waker.clone()).with_scheduling(Scheduling::Urgent),
            training_thread: Some(
                BackgroundThread::new(waker.clone()).with_scheduling(Scheduling::Batch),
            ),
            disk_thread: BackgroundThread::new(waker).with_scheduling(Scheduling::Batch),
            clock: Clock::System,
            stopwatch: Stopwatch::new(),
            seed,
            resident_memory: ResidentMemory::from_system(),
        }
    }

    /// Returns the seed of one generator. Clients can observe a generator, so this is one-way.
    pub(super) fn derive_seed(&self, purpose: &str) -> u64 {
        let digest = Sha256::new_with_prefix(purpose).chain_update(self.seed).finalize();
        u64::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes"))
    }
}
