//! The collation order of the C library, which SORT ALPHA and Lua's `<` follow.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::CString;
use std::{env, io, ptr};

/// These order by bytes, so they need not be installed.
const BYTE_ORDER_LOCALES: [&str; 4] = ["C", "POSIX", "C.UTF-8", "C.utf8"];

thread_local! {
    /// The locale that this thread uses, or null while it orders by bytes.
    static LOCALE: Cell<libc::locale_t> = const { Cell::new(ptr::null_mut()) };
}

/// The locale that the environment selects for collation, by POSIX's order of precedence.
fn get_environment_locale() -> String {
    let mut values = ["LC_ALL", "LC_COLLATE", "LANG"].into_iter().flat_map(env::var);
    values.find(|value| !value.is_empty()).unwrap_or("C".into())
}

/// A locale's collation order, or null for byte order.
pub(crate) struct Collation(libc::locale_t);

// SAFETY: no thread uses the locale until `install` consumes it.
unsafe impl Send for Collation {}

impl Collation {
    pub(crate) const BYTE_ORDER: Self = Self(ptr::null_mut());

    /// Reads the locale's files. An empty `name` stands for the environment's locale, or for byte
    /// order if that is not installed.
    pub(crate) fn load(name: &str) -> io::Result<Self> {
        if name.is_empty() {
            let name = get_environment_locale();
            return Self::load(&name).or_else(|_| {
                log::warn!("The locale {name} is not installed, so strings are ordered by bytes");
                Ok(Self::BYTE_ORDER)
            });
        }
        if BYTE_ORDER_LOCALES.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            return Ok(Self::BYTE_ORDER);
        }
        let name = CString::new(name)?;
        // SAFETY: `name` is a C string, and a null base asks for a new locale.
        let locale =
            unsafe { libc::newlocale(libc::LC_COLLATE_MASK, name.as_ptr(), ptr::null_mut()) };
        if locale.is_null() { Err(io::Error::last_os_error()) } else { Ok(Self(locale)) }
    }

    /// Makes this the calling thread's order. Unlike `setlocale`, it is safe beside other threads.
    pub(crate) fn install(mut self) {
        // LC_GLOBAL_LOCALE. The process never calls `setlocale`, so that is the C locale.
        let global_locale = ptr::without_provenance_mut(usize::MAX);
        // SAFETY: `LOCALE` keeps the locale until the next call replaces it.
        unsafe { libc::uselocale(if self.0.is_null() { global_locale } else { self.0 }) };
        // Dropping `self` then frees the previous one.
        self.0 = LOCALE.replace(self.0);
    }
}

impl Drop for Collation {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: this is the locale's only owner, and no thread uses it.
            unsafe { libc::freelocale(self.0) };
        }
    }
}

pub(crate) fn is_byte_order() -> bool {
    LOCALE.get().is_null()
}

/// Returns bytes that compare as `text` collates. As in Redis, `text` ends at its first zero byte.
pub(crate) fn make_collation_key(text: &[u8]) -> Vec<u8> {
    let text = [text, b"\0"].concat();
    let mut key = vec![0; 8 * text.len().min(128)];
    loop {
        // SAFETY: `text` is terminated, and the call writes at most `key.len()` bytes.
        let len =
            unsafe { libc::strxfrm(key.as_mut_ptr().cast(), text.as_ptr().cast(), key.len()) };
        if len < key.len() {
            key.truncate(len);
            return key;
        }
        key.resize(len + 1, 0);
    }
}
