//! A server's CPU time and RSS from the kernel, independent of what the server itself reports.

use std::fs;
use std::io::{Error, Result};
use std::time::{Duration, Instant};

use crate::os;

/// Linux reports CPU times in USER_HZ, 100 ticks per second, whatever the kernel's tick rate.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Process(pub u32);

/// Sampled by the kernel's timer: adequate for the user/kernel ratio, too coarse for rates.
#[derive(Clone, Copy)]
pub struct CpuTicks {
    pub user: u32,
    pub kernel: u32,
    exited_children: u32,
}

impl Process {
    /// Returns the total CPU time of all threads and of all children, running or exited.
    pub fn read_cpu_time(self) -> Result<Duration> {
        let mut total =
            os::read_process_cpu_time(self.0)? + TICK * self.read_cpu_ticks()?.exited_children;
        for task in fs::read_dir(format!("/proc/{}/task", self.0))? {
            // A thread or child may exit between being listed and being read.
            let children = fs::read_to_string(task?.path().join("children")).unwrap_or_default();
            for child in children.split_whitespace().flat_map(str::parse) {
                total += Process(child).read_cpu_time().unwrap_or_default();
            }
        }
        Ok(total)
    }

    /// Returns the result of `run`, and the CPU time that the process used until it was idle again.
    pub fn measure_cpu_time<T>(self, run: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
        let cpu_before = self.read_cpu_time()?;
        let result = run()?;
        self.wait_until_idle()?;
        Ok((result, self.read_cpu_time()?.saturating_sub(cpu_before)))
    }

    pub fn read_cpu_ticks(self) -> Result<CpuTicks> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0))?;
        // The program's name comes first, in parentheses, and may contain spaces.
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        match fields.skip(11).take(4).flat_map(str::parse).collect::<Vec<u32>>()[..] {
            [user, kernel, child_user, child_kernel] => {
                Ok(CpuTicks { user, kernel, exited_children: child_user + child_kernel })
            }
            _ => Err(Error::other("cannot read CPU times from /proc")),
        }
    }

    pub fn read_rss_bytes(self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let kibibytes = line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok());
        kibibytes
            .map(|size: f64| size * 1024.0)
            .ok_or_else(|| Error::other("the server has exited"))
    }

    /// Waits, for at most 10 s, until the process uses under 5% of a core. Deferred work is thus
    /// attributed to the requests that caused it.
    pub fn wait_until_idle(self) -> Result<()> {
        let start = Instant::now();
        loop {
            let before = self.read_cpu_time()?;
            os::sleep_interruptibly(TICK)?;
            let cpu_used = self.read_cpu_time()?.saturating_sub(before);
            if cpu_used < TICK / 20 || start.elapsed() > Duration::from_secs(10) {
                return Ok(());
            }
        }
    }
}
