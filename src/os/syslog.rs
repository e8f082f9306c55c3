//! The system log, through the C library, which knows where each system keeps its socket.

#![allow(unsafe_code)]

use std::ffi::{CString, c_int};

use log::Level;

/// Sets the tag and the facility of later messages. `ident` has no zero byte.
pub fn open(ident: &str, facility: c_int) {
    let ident = CString::new(ident).expect("the ident has no zero byte");
    // SAFETY: the C library keeps the pointer, and the string is never freed.
    unsafe { libc::openlog(ident.into_raw(), libc::LOG_PID | libc::LOG_NDELAY, facility) }
}

/// Sends one message, with the priority that Redis gives its level.
pub fn write(level: Level, message: &[u8]) {
    let priority = match level {
        Level::Error | Level::Warn => libc::LOG_WARNING,
        Level::Info => libc::LOG_NOTICE,
        Level::Debug => libc::LOG_INFO,
        Level::Trace => libc::LOG_DEBUG,
    };
    let len = c_int::try_from(message.len()).unwrap_or(c_int::MAX);
    // SAFETY: the format reads an int and at most that many bytes of the message.
    unsafe { libc::syslog(priority, c"%.*s".as_ptr(), len, message.as_ptr()) }
}
