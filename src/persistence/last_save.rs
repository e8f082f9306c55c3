//! LASTSAVE, by which a client learns that its BGSAVE is on the disk. So an earlier snapshot must
//! not change it while a BGSAVE is pending, and a BGSAVE must change it.

#[derive(Default)]
pub(super) struct LastSave {
    pub time_ms: i64,
    /// When the last snapshot ended, on the monotonic clock. Save points count from it.
    pub(crate) monotonic_ms: i64,
    /// The keyspace's dirty count at the start of the last successful snapshot.
    pub dirty_count: u64,
    /// Whether a BGSAVE has been accepted, and its snapshot has yet to begin.
    pub(crate) is_bgsave_pending: bool,
    /// Whether a BGSAVE ended within LASTSAVE's second, so that LASTSAVE changes with the next one.
    is_deferred: bool,
}

impl LastSave {
    pub fn new(now_ms: i64, monotonic_ms: i64) -> Self {
        Self { time_ms: now_ms, monotonic_ms, ..Self::default() }
    }

    pub(crate) fn request_bgsave(&mut self) {
        self.is_bgsave_pending = true;
        self.is_deferred = false;
    }

    pub(crate) fn record_save(&mut self, now_ms: i64, is_bgsave: bool) {
        if !self.is_bgsave_pending {
            let is_same_second = now_ms / 1000 == self.time_ms / 1000;
            self.is_deferred = is_same_second && (self.is_deferred || is_bgsave);
            self.time_ms = now_ms;
        }
    }

    pub(crate) fn publish_deferred(&mut self, now_ms: i64) {
        if self.is_deferred {
            self.record_save(now_ms, true);
        }
    }
}
