//! The scheduling policy and the CPU affinity of a thread that may share a core with the event loop.

#![allow(unsafe_code)]

/// Keeps the calling thread from preempting others when it wakes, and shortens its time slice. Its
/// nice value, and so its share of the core, stays the same: it is not starved.
pub(super) fn set_batch_policy() {
    set_policy(true, 300_000);
}

/// Gives the calling thread the shortest time slice, so that it preempts the thread that wakes it.
/// A short job is then done before the event loop polls, which saves a wake-up and a poll.
pub(super) fn set_urgent_policy() {
    set_policy(false, 100_000);
}

/// Linux ignores `time_slice_nanos` before 6.12.
#[cfg(target_os = "linux")]
fn set_policy(is_batch: bool, time_slice_nanos: u64) {
    // SAFETY: these calls take no pointer. On Linux, 0 names the calling thread.
    let (policy, nice) =
        unsafe { (libc::sched_getscheduler(0), libc::getpriority(libc::PRIO_PROCESS, 0)) };
    // Another policy is the operator's choice.
    if policy != libc::SCHED_OTHER {
        return;
    }
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: if is_batch { libc::SCHED_BATCH } else { libc::SCHED_OTHER } as u32,
        sched_flags: 0,
        sched_nice: nice,
        sched_priority: 0,
        sched_runtime: time_slice_nanos,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads `attributes`, which has the size that it states. If the call
    // fails, the thread keeps its policy.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

#[cfg(not(target_os = "linux"))]
fn set_policy(_is_batch: bool, _time_slice_nanos: u64) {}

/// The core that the calling thread is running on. This makes no system call.
#[inline]
pub(super) fn get_current_core() -> Option<usize> {
    cfg_select! {
        // SAFETY: the call takes no argument.
        target_os = "linux" => usize::try_from(unsafe { libc::sched_getcpu() }).ok(),
        _ => None,
    }
}

/// The CPU affinity of a background thread: one core, or all those of the event loop's thread.
pub(super) struct Affinity {
    #[cfg(target_os = "linux")]
    event_loop_thread_id: libc::pid_t,
    core: Option<usize>,
}

impl Affinity {
    /// Called on the event loop's thread.
    pub(super) fn new() -> Self {
        Self {
            #[cfg(target_os = "linux")]
            // SAFETY: the call takes no argument.
            event_loop_thread_id: unsafe { libc::gettid() },
            core: None,
        }
    }

    /// Restricts the calling thread to `core`, or ends that restriction.
    #[inline]
    pub(super) fn set_core(&mut self, core: Option<usize>) {
        if std::mem::replace(&mut self.core, core) != core {
            #[cfg(target_os = "linux")]
            self.apply_core();
        }
    }

    #[cfg(target_os = "linux")]
    fn apply_core(&self) {
        const SET_BYTES: usize = size_of::<libc::cpu_set_t>();
        // SAFETY: all zeros is an empty set, which has the stated size, and `core` is an index into
        // it. If a call fails, the thread keeps its affinity.
        unsafe {
            let mut cores: libc::cpu_set_t = std::mem::zeroed();
            match self.core {
                Some(core) if core < SET_BYTES * 8 => libc::CPU_SET(core, &mut cores),
                _ => _ = libc::sched_getaffinity(self.event_loop_thread_id, SET_BYTES, &mut cores),
            }
            libc::sched_setaffinity(0, SET_BYTES, &cores);
        }
    }
}
