//! The event loop's end of the AOF thread: it submits batches and jobs, and collects the status.
//!
//! A batch is handed over by swapping buffers, and its buffer comes back for reuse. A hand-off
//! costs at most one system call each way, and none if the other thread is awake.

use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};

use super::appender::{Appender, Reporter, Status, WritePolicy};
use crate::os::background_thread::{BackgroundThread, Task};

/// The largest buffer that is kept for reuse.
const MAX_SPARE_CAPACITY: usize = 4 << 20;

/// Batches that average less than this are written on the event loop's core.
const MAX_SHARED_CORE_BATCH_BYTES: usize = 8 << 10;
/// The average covers about this many batches, so that the thread seldom changes cores.
const AVERAGED_BATCH_COUNT: usize = 32;

pub(super) struct AofThread {
    thread: Rc<BackgroundThread>,
    /// Only the thread's jobs lock it.
    appender: Arc<Mutex<Appender>>,
    reporter: Arc<Reporter>,
    /// As of the last [`Self::poll`].
    pub status: Status,
    /// Set whenever `status` is updated.
    pub has_changed: bool,
    pub submitted_position: u64,
    /// The number of batches that the thread has not finished, and the capacity of their buffers.
    pub queued_batch_count: usize,
    queued_capacity: usize,
    pub spare_buffer: Vec<u8>,
    average_batch_bytes: usize,
}

fn lock_appender(appender: &Mutex<Appender>) -> MutexGuard<'_, Appender> {
    appender.lock().expect("no job of the AOF thread panics")
}

impl AofThread {
    pub fn new(thread: Rc<BackgroundThread>) -> Self {
        let reporter = Arc::<Reporter>::default();
        Self {
            thread,
            appender: Arc::new(Mutex::new(Appender::new(Arc::clone(&reporter)))),
            reporter,
            status: Status::default(),
            has_changed: false,
            submitted_position: 0,
            queued_batch_count: 0,
            queued_capacity: 0,
            spare_buffer: Vec::new(),
            average_batch_bytes: 0,
        }
    }

    pub fn get_background_thread(&self) -> Rc<BackgroundThread> {
        Rc::clone(&self.thread)
    }

    /// Runs `job` after all that was submitted before it.
    pub fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Appender) -> T + Send + 'static,
    ) -> Task<T> {
        let appender = Arc::clone(&self.appender);
        self.thread.submit(move || {
            let mut appender = lock_appender(&appender);
            let result = job(&mut appender);
            appender.report(None);
            result
        })
    }

    /// [`Self::submit`], which blocks until the result and the status are known.
    pub fn run_blocking<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut Appender) -> T + Send + 'static,
    ) -> T {
        let result = self.submit(job).wait_and_warn("the AOF to be written");
        self.poll();
        result
    }

    pub fn submit_batch(
        &mut self,
        batch: Vec<u8>,
        timestamp_seconds: Option<i64>,
        policy: WritePolicy,
    ) {
        let (appender, capacity) = (Arc::clone(&self.appender), batch.capacity());
        self.submitted_position += batch.len() as u64;
        self.queued_batch_count += 1;
        self.queued_capacity += capacity;
        self.average_batch_bytes = (self.average_batch_bytes * (AVERAGED_BATCH_COUNT - 1)
            + batch.len())
            / AVERAGED_BATCH_COUNT;
        let is_short = self.average_batch_bytes < MAX_SHARED_CORE_BATCH_BYTES;
        self.thread.set_core_shared(is_short && !policy.should_sync);
        self.thread.submit_detached(move || {
            let mut appender = lock_appender(&appender);
            appender.policy = policy;
            appender.append_batch(&batch, timestamp_seconds);
            appender.report(Some((batch, capacity)));
        });
    }

    /// Collects the status and the finished buffers.
    #[inline]
    pub fn poll(&mut self) {
        let Some(mut report) = self.reporter.take_change() else { return };
        self.status.clone_from(&report.status);
        for (buffer, submitted_capacity) in report.buffers.drain(..) {
            self.queued_batch_count -= 1;
            self.queued_capacity -= submitted_capacity;
            if buffer.capacity() <= MAX_SPARE_CAPACITY {
                self.spare_buffer = buffer;
            }
        }
        self.thread.transfer_heap_usage();
        self.has_changed = true;
    }

    pub fn memory_usage(&self) -> usize {
        self.queued_capacity + self.spare_buffer.capacity() + self.status.retry_buffer_bytes
    }
}
