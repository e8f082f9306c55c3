//! The parsed requests of a batch, and their reusable allocations.

use std::ops::Range;

use crate::command_table::CommandEntry;
use crate::structures::dict::Key;

pub(crate) struct Request {
    pub entry: Option<&'static CommandEntry>,
    pub args: Range<usize>,
    /// The offset in the input from which the request is RESP, up to `end`. It equals `end` if
    /// the request is inline, or has arguments outside the input.
    pub resp_start: usize,
    /// The end offset in the input.
    pub end: usize,
}

/// The vectors of a batch, kept between calls so that running commands allocates nothing.
#[derive(Default)]
pub(crate) struct BatchBuffers {
    pub args: Vec<Key<'static>>,
    pub requests: Vec<Request>,
}

/// Empties a vector so that it can hold slices of another buffer. Its allocation is reused.
pub(crate) fn recycle_args<'a>(mut args: Vec<Key<'_>>) -> Vec<Key<'a>> {
    args.clear();
    args.shrink_to(4096);
    args.into_iter().map(|_| Key::default()).collect()
}
