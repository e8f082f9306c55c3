//! Operating system calls: CPU affinity, descriptor limits, signals and sleeping.

#![allow(unsafe_code)]

use std::io::{Error, Result};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// The timeout for any single wait or socket operation.
pub const TIMEOUT: Duration = Duration::from_secs(120);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Turns Ctrl-C into an error from [`check_interrupt`], so that servers and their directories are
/// dropped as after any other error.
pub fn catch_interrupts() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

pub fn check_interrupt() -> Result<()> {
    if INTERRUPTED.load(Ordering::Relaxed) { Err(Error::other("interrupted")) } else { Ok(()) }
}

/// Polls `condition` every 5 ms until it returns true or `TIMEOUT` elapses.
pub fn wait_until(description: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !condition()? {
        check_interrupt()?;
        if start.elapsed() > TIMEOUT {
            return Err(Error::other(format!("timed out waiting for {description}")));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// Sleeps, unless interrupted.
pub fn sleep_interruptibly(duration: Duration) -> Result<()> {
    let start = Instant::now();
    wait_until("a sleep to end", || Ok(start.elapsed() >= duration))
}

/// Raises the soft descriptor limit to the hard limit, for this process and its servers.
pub fn raise_descriptor_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls are given a valid `rlimit` and keep no pointer to it.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

/// Starts a process on `cores`, in a process group of its own. The calling thread must outlive it.
pub fn spawn_on_cores(command: &mut Command, cores: &[usize]) -> Result<Child> {
    let cores = cores.to_vec();
    let pre_exec_hook = move || {
        linux::set_parent_death_signal();
        pin_to_cores(&cores)
    };
    // SAFETY: between fork and exec, the hook only makes system calls: no locks, no allocation.
    unsafe { command.pre_exec(pre_exec_hook) };
    command.process_group(0).spawn()
}

/// Kills a process from [`spawn_on_cores`] that has not been waited for, and its children.
pub fn kill_process_group(child: &mut Child) {
    // SAFETY: takes no pointers. Until `wait`, the PID cannot be reused.
    unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGKILL) };
    let _ = child.wait();
}

pub use linux::{get_allowed_cores, pin_to_cores, read_process_cpu_time};

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{Error, Result};
    use std::time::Duration;

    pub fn get_allowed_cores() -> Result<Vec<usize>> {
        // SAFETY: zeroes are an empty set, its true size is passed, and every index is within it.
        unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            if libc::sched_getaffinity(0, size_of_val(&set), &mut set) != 0 {
                return Err(Error::last_os_error());
            }
            Ok((0..libc::CPU_SETSIZE as usize)
                .filter(|&core| libc::CPU_ISSET(core, &set))
                .collect())
        }
    }

    /// Pins the calling thread, and those that it starts, to a subset of [`get_allowed_cores`].
    pub fn pin_to_cores(cores: &[usize]) -> Result<()> {
        // SAFETY: zeroes are an empty set, its true size is passed, and `CPU_SET` checks its index.
        let status = unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            for &core in cores {
                libc::CPU_SET(core, &mut set);
            }
            libc::sched_setaffinity(0, size_of_val(&set), &set)
        };
        if status == 0 { Ok(()) } else { Err(Error::last_os_error()) }
    }

    /// Returns the CPU time of all threads of process `pid`, running or exited.
    pub fn read_process_cpu_time(pid: u32) -> Result<Duration> {
        let mut clock = 0;
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: each call writes to a valid local and keeps no pointer to it.
        let is_read = unsafe {
            libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        if !is_read {
            return Err(Error::other(format!("cannot read the CPU time of process {pid}")));
        }
        Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// Makes the kernel kill this process when the benchmark exits, even by SIGKILL.
    pub fn set_parent_death_signal() {
        // SAFETY: takes no pointers.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
    }
}

#[cfg(not(target_os = "linux"))]
mod linux {
    use std::io::{Error, ErrorKind, Result};

    pub fn get_allowed_cores() -> Result<Vec<usize>> {
        Err(Error::other("the benchmark needs Linux, whose /proc tells a server's CPU time"))
    }

    pub fn pin_to_cores(_cores: &[usize]) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn read_process_cpu_time(_pid: u32) -> Result<std::time::Duration> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn set_parent_death_signal() {}
}
