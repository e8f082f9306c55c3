//! Running as a service: in the background, with enough file descriptors, and watched by systemd.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;

/// A pipe to the parent process, which waits for the result of start-up.
pub(crate) struct ParentPipe(PipeWriter);

/// Forks, and returns in the child. The parent exits after [`ParentPipe::detach`], or with a
/// failure status if the child dies first, so start-up errors still reach the terminal.
///
/// # Safety
/// The process has no other thread.
pub(crate) unsafe fn daemonize() -> io::Result<ParentPipe> {
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: with one thread, the child inherits no lock that is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            // SAFETY: the call takes no argument, and cannot fail in a new child.
            unsafe { libc::setsid() };
            Ok(ParentPipe(writer))
        }
        _ => {
            drop(writer);
            std::process::exit(reader.read_exact(&mut [0]).is_err().into())
        }
    }
}

impl ParentPipe {
    /// Redirects the standard streams to /dev/null, and lets the parent process exit.
    pub(crate) fn detach(mut self) -> io::Result<()> {
        let dev_null = File::options().read(true).write(true).open("/dev/null")?;
        for descriptor in 0..3 {
            // SAFETY: the standard streams stay open; only what they lead to changes.
            unsafe { libc::dup2(dev_null.as_raw_fd(), descriptor) };
        }
        self.0.write_all(&[0])
    }
}

/// Sends SIGTERM to one process.
pub(crate) fn terminate_process(process_id: u32) -> io::Result<()> {
    // Zero and negative numbers name groups of processes.
    let Ok(process_id @ 1..) = libc::pid_t::try_from(process_id) else {
        return Err(io::Error::other(format!("{process_id} is not a process ID")));
    };
    // SAFETY: the call takes no pointer.
    if unsafe { libc::kill(process_id, libc::SIGTERM) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// Descriptors kept for listeners, data files and the like.
const RESERVED_FDS: usize = 32;

/// Raises the limit on open files for this many connections, and returns how many it then allows.
pub(crate) fn adjust_open_files_limit(connections: usize) -> usize {
    let requested = connections + RESERVED_FDS;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls use only the struct that they are given.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        let raised =
            libc::rlimit { rlim_cur: limit.rlim_max.min(requested as libc::rlim_t), ..limit };
        if raised.rlim_cur > limit.rlim_cur && libc::setrlimit(libc::RLIMIT_NOFILE, &raised) == 0 {
            limit = raised;
        }
    }
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX).saturating_sub(RESERVED_FDS).max(1)
}
