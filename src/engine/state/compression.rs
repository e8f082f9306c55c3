//! The engine's part of the state of compression.

use crate::acl::KeyVisibility;
use crate::keyspace::Alternative;
use crate::persistence::LoadLimit;

/// The next step in returning the memory that a pass has freed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::engine) enum ReclaimStage {
    #[default]
    Done,
    /// Repeated with a lower threshold than usual, until it has nothing left to gain.
    Defrag,
    Purge,
}

#[derive(Default)]
pub(crate) struct CompressionState {
    /// The rules that the keyspace has, and the version of the users that they were checked against.
    pub(in crate::engine) visibility: KeyVisibility,
    pub(in crate::engine) acl_version: Option<u64>,
    /// The time that cron may still spend on compression.
    pub(in crate::engine) credit_nanos: i64,
    /// `Stats::serving_nanos` at the last tick.
    pub(in crate::engine) last_serving_nanos: u64,
    /// The bytes that compression saved when defragmentation was last considered.
    pub(in crate::engine) last_saved_bytes: usize,
    pub(in crate::engine) reclaim_stage: ReclaimStage,
    /// What the AOF last stated.
    pub(in crate::engine) annotated_limit: LoadLimit,
    /// What compression is averting, if it has more to do for `maxmemory`.
    pub(in crate::engine) pending_alternative: Option<Alternative>,
}
