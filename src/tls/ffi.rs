//! The functions of libssl that the openssl crate does not wrap.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_long, c_void};
use std::ptr;

use openssl::ssl::{SslContextBuilder, SslRef};

/// From `openssl/ssl.h`, where `SSL_CTX_set_dh_auto` is a macro for this control code.
const SSL_CTRL_SET_DH_AUTO: c_int = 118;

unsafe extern "C" {
    fn SSL_has_pending(ssl: *const c_void) -> c_int;
    fn SSL_CTX_set_timeout(context: *mut c_void, seconds: c_long) -> c_long;
    fn SSL_CTX_ctrl(context: *mut c_void, code: c_int, value: c_long, data: *mut c_void) -> c_long;
}

/// Whether `ssl` holds input, decrypted or not. `SslRef::pending` omits what read-ahead has buffered.
pub(crate) fn has_buffered_input(ssl: &SslRef) -> bool {
    // SAFETY: a `&SslRef` is the address of a live SSL, as for every `ForeignTypeRef`, and the call
    // only reads it.
    unsafe { SSL_has_pending(ptr::from_ref(ssl).cast()) != 0 }
}

/// Sets the lifetime of cached sessions and of tickets.
pub(crate) fn set_session_timeout(builder: &mut SslContextBuilder, seconds: i32) {
    // SAFETY: `builder` owns a live SSL_CTX, and the call only stores an integer in it.
    unsafe { SSL_CTX_set_timeout(builder.as_ptr().cast(), seconds.into()) };
}

/// Enables the DHE ciphers, with a built-in group that matches the strength of the certificate.
pub(crate) fn enable_automatic_dh(builder: &mut SslContextBuilder) {
    // SAFETY: `builder` owns a live SSL_CTX, and this control code does not read `data`.
    unsafe { SSL_CTX_ctrl(builder.as_ptr().cast(), SSL_CTRL_SET_DH_AUTO, 1, ptr::null_mut()) };
}
