//! The process's resident set size (RSS). Linux has it only in a file, so a thread reads it.

use std::time::{Duration, Instant};

use super::Waker;
use super::background_thread::{BackgroundThread, Task};
use super::process::get_resident_memory;

/// A sample is stale at this age, or once used memory has changed by itself divided by this.
const MAX_SAMPLE_AGE: Duration = Duration::from_millis(250);
const MAX_CHANGE_DIVISOR: usize = 32;

pub enum ResidentMemory {
    System(Sampler),
    /// Returns the size in bytes.
    Simulated(fn() -> usize),
}

pub struct Sampler {
    thread: BackgroundThread,
    latest: Sample,
    pending: Option<Task<Sample>>,
}

struct Sample {
    resident_bytes: usize,
    /// The server's own count when the sample was requested.
    used_bytes: usize,
    time: Instant,
}

impl Sample {
    fn take(used_bytes: usize) -> Self {
        Self { resident_bytes: get_resident_memory(), used_bytes, time: Instant::now() }
    }

    fn is_stale(&self, used_bytes: usize) -> bool {
        self.time.elapsed() > MAX_SAMPLE_AGE
            || self.used_bytes.abs_diff(used_bytes) > used_bytes / MAX_CHANGE_DIVISOR
    }
}

impl Sampler {
    fn collect_sample(&mut self, wait: bool) {
        if let Some(sample) = self.pending.as_ref().and_then(|task| task.take_result(wait)) {
            self.latest = sample;
            self.pending = None;
            self.thread.transfer_heap_usage();
        }
    }

    fn request_sample(&mut self, used_bytes: usize) {
        self.collect_sample(false);
        if self.pending.is_none() {
            self.pending = Some(self.thread.submit(move || Sample::take(used_bytes)));
        }
    }
}

impl ResidentMemory {
    /// Takes the first sample on the calling thread.
    pub fn from_system() -> Self {
        // The event loop has nothing to do when a sample arrives, so it is not woken.
        let thread = BackgroundThread::new(Waker::default());
        Self::System(Sampler { thread, latest: Sample::take(0), pending: None })
    }

    /// Starts a new sample, and does not wait for it.
    pub(crate) fn request_sample(&mut self, used_bytes: usize) {
        if let Self::System(sampler) = self {
            sampler.request_sample(used_bytes);
        }
    }

    /// Returns the latest sample in bytes, whatever its age.
    pub(crate) fn get_latest_bytes(&mut self) -> usize {
        match self {
            Self::System(sampler) => {
                sampler.collect_sample(false);
                sampler.latest.resident_bytes
            }
            Self::Simulated(get_bytes) => get_bytes(),
        }
    }

    /// Returns a sample in bytes that is not stale. It waits for one if need be, which takes
    /// microseconds: the thread reads only /proc.
    pub(crate) fn get_current_bytes(&mut self, used_bytes: usize) -> usize {
        if let Self::System(sampler) = self {
            sampler.collect_sample(false);
            // The first round may get a sample that was requested earlier.
            for _ in 0..2 {
                if sampler.latest.is_stale(used_bytes) {
                    sampler.request_sample(used_bytes);
                    sampler.collect_sample(true);
                }
            }
        }
        self.get_latest_bytes()
    }
}
