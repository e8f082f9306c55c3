//! Resource usage of this process, and information about the machine.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

static OWNS_PROCESS: AtomicBool = AtomicBool::new(false);

/// Lets options change process-wide state: the log level, the OOM score and the open files limit.
pub(crate) fn claim_process() {
    OWNS_PROCESS.store(true, Relaxed);
}

/// Whether this is the `kuai` program, and not one that embeds a server.
pub(crate) fn owns_process() -> bool {
    OWNS_PROCESS.load(Relaxed)
}

/// Processor time spent by all threads.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CpuTime {
    pub user: Duration,
    pub(crate) system: Duration,
}

pub(crate) fn get_cpu_time() -> CpuTime {
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call writes only within `usage`, which is valid whether it does or not.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init()
    };
    CpuTime { user: duration(usage.ru_utime), system: duration(usage.ru_stime) }
}

/// Bytes of this process that are in RAM.
#[cfg(not(target_os = "macos"))]
pub fn get_resident_memory() -> usize {
    use std::fs::File;
    use std::os::unix::fs::FileExt;
    // Kept open, which is quicker, and works when no file descriptor is left.
    static STATM_FILE: LazyLock<Option<File>> =
        LazyLock::new(|| File::open("/proc/self/statm").ok());
    let mut statm = [b' '; 128];
    STATM_FILE.as_ref().map(|file| file.read_at(&mut statm, 0));
    let pages =
        String::from_utf8_lossy(&statm).split(' ').nth(1).and_then(|pages| pages.parse().ok());
    pages.unwrap_or(0) * get_page_size()
}

/// Bytes of this process that are in RAM.
#[cfg(target_os = "macos")]
pub fn get_resident_memory() -> usize {
    let mut task = MaybeUninit::<libc::proc_taskinfo>::zeroed();
    let size = size_of_val(&task) as i32;
    // SAFETY: the call writes at most `size` bytes of `task`, which is valid whether it does or not.
    unsafe {
        libc::proc_pidinfo(
            libc::getpid(),
            libc::PROC_PIDTASKINFO,
            0,
            task.as_mut_ptr().cast(),
            size,
        );
        task.assume_init().pti_resident_size as usize
    }
}

/// Bytes of RAM in the machine.
pub(crate) static SYSTEM_MEMORY: LazyLock<usize> =
    LazyLock::new(|| read_sysconf(libc::_SC_PHYS_PAGES) * get_page_size());

/// The kernel's name and release, and the CPU architecture.
pub(crate) static SYSTEM_NAME: LazyLock<String> = LazyLock::new(read_system_name);

pub(crate) static EXECUTABLE: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::current_exe().unwrap_or_default());

pub(crate) fn get_page_size() -> usize {
    read_sysconf(libc::_SC_PAGESIZE)
}

fn read_sysconf(name: libc::c_int) -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(name) }.max(0) as usize
}

fn read_system_name() -> String {
    let mut names = MaybeUninit::<libc::utsname>::zeroed();
    // SAFETY: the call writes only within `names`, which is valid whether it does or not.
    let names = unsafe {
        libc::uname(names.as_mut_ptr());
        names.assume_init()
    };
    let text = |name: [libc::c_char; _]| {
        let bytes = name.map(|byte| byte as u8);
        CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned()
    };
    [names.sysname, names.release, names.machine].map(text).join(" ")
}

/// Looks a group up by name in the system's group database.
pub(crate) fn find_group_id(name: &str) -> io::Result<u32> {
    /// The buffer receives the names of all the group's members.
    const BUFFER_LEN: usize = 1 << 20;
    let name = CString::new(name)?;
    let mut group = MaybeUninit::<libc::group>::zeroed();
    let mut buffer = vec![0; BUFFER_LEN];
    let mut found = std::ptr::null_mut();
    // SAFETY: the call writes only to `group`, `found` and `BUFFER_LEN` bytes of `buffer`. `group`
    // is valid whether it does or not.
    let (error, group) = unsafe {
        let entry = group.as_mut_ptr();
        let buffer = buffer.as_mut_ptr();
        let error = libc::getgrnam_r(name.as_ptr(), entry, buffer, BUFFER_LEN, &mut found);
        (error, group.assume_init())
    };
    if error != 0 {
        return Err(io::Error::from_raw_os_error(error));
    }
    if found.is_null() {
        return Err(io::Error::other("no such group"));
    }
    Ok(group.gr_gid)
}
