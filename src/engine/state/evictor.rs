//! The state of `maxmemory` enforcement.

#[derive(Default)]
pub(crate) struct Evictor {
    /// The resident memory before any data was loaded, which the limit does not cover.
    pub(in crate::engine) startup_rss: usize,
    /// Whether memory was over the limit, with nothing to evict, when the running request began.
    pub(in crate::engine) is_oom: bool,
    /// The used memory at which fragmentation is next checked, and bytes freed since the last
    /// check.
    pub(in crate::engine) next_check_bytes: usize,
    pub(in crate::engine) freed_bytes: usize,
    pub(in crate::engine) is_defrag_urgent: bool,
    pub(in crate::engine) bytes_since_rss_check: usize,
    /// The minimum counted memory since the limit was set or the data was loaded. If it is above
    /// the limit, lag is measured from it, so that lowering the limit does not stop writers.
    pub(in crate::engine) low_water_mark: Option<usize>,
    /// Whether the running client has been postponed only until its next time slice.
    pub(crate) has_postponed_write: bool,
}

impl Evictor {
    pub(in crate::engine) fn new(startup_rss: usize) -> Self {
        Self { startup_rss, ..Self::default() }
    }
}
