//! A background thread for blocking system calls, like Redis's `bio`. It runs jobs in FIFO order,
//! so the event loop never blocks. The AOF's writes, other file I/O and DNS lookups each have one.
//!
//! Submitting a job makes a system call only if the thread is asleep, and holds no lock during it.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Waker, heap, scheduler};

type Job = Box<dyn FnOnce() + Send>;

/// How long [`Task::wait_and_warn`] waits before each warning.
const WARNING_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
struct JobQueue {
    jobs: VecDeque<Job>,
    is_closed: bool,
    /// How often a [`Task`] of a [`ManualExecutor`] had to be waited for.
    wait_count: usize,
    /// The core that the thread is to run on, if it is not left to the kernel.
    core: Option<usize>,
}

fn lock_queue(queue: &Mutex<JobQueue>) -> MutexGuard<'_, JobQueue> {
    queue.lock().expect("no job runs under the lock")
}

/// How a thread shares a core with the event loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scheduling {
    /// It yields after each job.
    Normal,
    /// Its jobs take much CPU time, and matter less than the event loop's latency.
    Batch,
    /// Its jobs are short, and clients wait for them.
    Urgent,
}

/// The thread starts with its first task, so a server that persists nothing never has it.
pub struct BackgroundThread {
    queue: Arc<Mutex<JobQueue>>,
    worker: OnceCell<JoinHandle<()>>,
    /// Bytes that the thread has allocated minus those it has freed. Jobs are allocated on one
    /// thread and freed on the other, so the main thread's memory count would drift without this.
    heap_delta: Arc<AtomicIsize>,
    /// If set, it shares `queue`, and there is no thread.
    manual_executor: Option<ManualExecutor>,
    /// Woken after each job, so that nobody polls for a [`Task`] on a timer.
    waker: Waker,
    scheduling: Scheduling,
}

/// The result of a background job. Dropping it does not cancel the job.
pub(crate) struct Task<T> {
    result: Receiver<T>,
    manual_executor: Option<ManualExecutor>,
}

/// A queue of jobs that a test runs one at a time, on its own thread. Its clones share the queue.
/// Waiting for a [`Task`] runs the jobs up to that one.
#[derive(Clone, Default)]
pub struct ManualExecutor(Arc<Mutex<JobQueue>>);

impl ManualExecutor {
    /// Returns a count that rises whenever a caller blocks on an unfinished [`Task`].
    pub fn get_wait_count(&self) -> usize {
        lock_queue(&self.0).wait_count
    }

    /// Runs the oldest job, and returns whether there was one.
    pub fn run_next_job(&self) -> bool {
        let Some(job) = lock_queue(&self.0).jobs.pop_front() else { return false };
        job();
        true
    }
}

impl BackgroundThread {
    pub fn new(waker: Waker) -> Self {
        Self {
            queue: Arc::default(),
            worker: OnceCell::new(),
            heap_delta: Arc::default(),
            manual_executor: None,
            waker,
            scheduling: Scheduling::Normal,
        }
    }

    pub(crate) fn with_scheduling(mut self, scheduling: Scheduling) -> Self {
        self.scheduling = scheduling;
        self
    }

    pub fn with_manual_executor(executor: ManualExecutor, waker: Waker) -> Self {
        let mut thread = Self::new(waker);
        thread.queue = Arc::clone(&executor.0);
        thread.manual_executor = Some(executor);
        thread
    }

    pub(crate) fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        let (sender, result) = mpsc::sync_channel(1);
        self.submit_detached(move || drop(sender.send(work())));
        Task { result, manual_executor: self.manual_executor.clone() }
    }

    /// [`Self::submit`] for a job that has no result.
    pub(crate) fn submit_detached(&self, work: impl FnOnce() + Send + 'static) {
        let waker = self.waker.clone();
        let job = Box::new(move || {
            work();
            waker.wake();
        });
        lock_queue(&self.queue).jobs.push_back(job);
        if self.manual_executor.is_none() {
            self.worker.get_or_init(|| self.spawn_worker()).thread().unpark();
        }
    }

    /// Chooses whether the next jobs run on the caller's core. Waking an idle core, and being woken
    /// by it, takes longer than a short job.
    pub(crate) fn set_core_shared(&self, is_shared: bool) {
        lock_queue(&self.queue).core = if is_shared { scheduler::get_current_core() } else { None };
    }

    /// Adds `heap_delta` to the calling thread's memory count, and resets it.
    pub(crate) fn transfer_heap_usage(&self) {
        heap::adjust_used_bytes(self.heap_delta.swap(0, Relaxed));
    }

    fn spawn_worker(&self) -> JoinHandle<()> {
        let (queue, heap_delta) = (Arc::clone(&self.queue), Arc::clone(&self.heap_delta));
        let scheduling = self.scheduling;
        let mut affinity = scheduler::Affinity::new();
        let name = if scheduling == Scheduling::Urgent { "aof" } else { "disk" };
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            match scheduling {
                Scheduling::Normal => {}
                Scheduling::Batch => scheduler::set_batch_policy(),
                Scheduling::Urgent => scheduler::set_urgent_policy(),
            }
            while let Some((work, core)) = wait_for_job(&queue) {
                affinity.set_core(core);
                work();
                heap_delta.fetch_add(heap::take_used_bytes(), Relaxed);
                if scheduling != Scheduling::Urgent {
                    // The event loop may share this core.
                    thread::yield_now();
                }
            }
        });
        thread.expect("the system allows another thread")
    }
}

/// Returns the next job and its core, or `None` once `queue` is closed and empty.
fn wait_for_job(queue: &Mutex<JobQueue>) -> Option<(Job, Option<usize>)> {
    loop {
        let mut queue = lock_queue(queue);
        if queue.is_closed || !queue.jobs.is_empty() {
            return Some((queue.jobs.pop_front()?, queue.core));
        }
        drop(queue);
        thread::park();
    }
}

impl Drop for BackgroundThread {
    /// Lets queued work finish.
    fn drop(&mut self) {
        if let Some(executor) = &self.manual_executor {
            while executor.run_next_job() {}
        }
        if let Some(worker) = self.worker.take() {
            lock_queue(&self.queue).is_closed = true;
            worker.thread().unpark();
            // If the thread panicked, the panic hook has already reported it.
            let _ = worker.join();
        }
    }
}

impl<T> Task<T> {
    /// Takes the result if it is ready. With `wait`, blocks until it is.
    pub(crate) fn take_result(&self, wait: bool) -> Option<T> {
        loop {
            match self.result.try_recv() {
                Ok(result) => return Some(result),
                Err(TryRecvError::Disconnected) => panic!("a task has one result"),
                Err(TryRecvError::Empty) if !wait => return None,
                Err(TryRecvError::Empty) => {}
            }
            let Some(executor) = &self.manual_executor else {
                return Some(self.result.recv().expect("a task has one result"));
            };
            lock_queue(&executor.0).wait_count += 1;
            assert!(executor.run_next_job(), "an unfinished task has a queued job");
        }
    }

    /// [`Self::wait`], which logs that the server is waiting for `subject` if that takes long.
    pub(crate) fn wait_and_warn(self, subject: &str) -> T {
        while self.manual_executor.is_none() {
            match self.result.recv_timeout(WARNING_INTERVAL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => log::warn!("Still waiting for {subject}"),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.wait()
    }

    pub fn wait(self) -> T {
        self.take_result(true).expect("waiting yields the result")
    }
}
