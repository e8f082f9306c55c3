//! Whether a write is rejected after a disk error, or postponed for the AOF.

use super::Persistence;
use super::aof::MAX_UNWRITTEN_BYTES;
use crate::config::Config;
use crate::resp::Error;

const RDB_MISCONF_ERROR: Error = Error::new(
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. \
     Commands that may modify the data set are disabled, because this instance is configured to report \
     errors during writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). Please check \
     the Redis logs for details about the RDB error.",
);

pub(crate) fn format_aof_error(cause: impl std::fmt::Display) -> Error {
    format!("MISCONF Errors writing to the AOF file: {cause}").into()
}

impl Persistence {
    /// Whether writers must wait while the AOF ends at `end_position`: for the AOF thread to catch
    /// up, or for a rewrite to free disk space.
    #[inline]
    pub(crate) fn is_aof_backlogged(&self, end_position: u64) -> bool {
        end_position - self.aof.get_written_position() > MAX_UNWRITTEN_BYTES
            || self.max_position_during_rewrite.is_some_and(|position| end_position > position)
    }

    /// Returns the error with which writes are rejected, if they are.
    pub(crate) fn get_write_error(&self, config: &Config) -> Option<Error> {
        if let Some(cause) = self.aof.get_write_error() {
            return Some(format_aof_error(cause));
        }
        let stops_writes = config.stop_writes_on_bgsave_error && !config.save.is_empty();
        (stops_writes && self.rdb_status.consecutive_failures > 0).then_some(RDB_MISCONF_ERROR)
    }
}
