//! `hide-user-data-from-log`: how keys, values and error replies appear in the server's log.

use std::sync::atomic::{AtomicBool, Ordering};

use super::quote_bytes;

/// Process-wide, like the log level, since any thread may log.
static HIDES_USER_DATA: AtomicBool = AtomicBool::new(false);

const MAX_LOGGED_LEN: usize = 200;

pub(crate) fn set_hide_user_data(is_hidden: bool) {
    HIDES_USER_DATA.store(is_hidden, Ordering::Relaxed);
}

/// Returns the start of `data` in quotes, or `*redacted*` if user data is hidden.
pub(crate) fn quote_user_data(data: &[u8]) -> String {
    if HIDES_USER_DATA.load(Ordering::Relaxed) {
        return "*redacted*".into();
    }
    quote_bytes(&data[..data.len().min(MAX_LOGGED_LEN)])
}
