//! Whether to start from the snapshot or from the AOF.
//!
//! Redis goes by `appendonly` alone, and so drops a snapshot that was copied in, or an AOF that was
//! turned off. Here the `.covers` file usually shows that one contains the other. File times are
//! never used: a copy changes them, and two writes can share one.

use crate::config::Config;
use crate::persistence::aof::{AofState, Coverage, Relation};
use crate::persistence::snapshot_file::SnapshotIdentity;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LoadSource {
    /// The AOF contains the snapshot, or there is none.
    AofContainsSnapshot,
    SnapshotContainsAof,
    /// `appendonly yes` decides.
    AofBySetting,
    /// `appendonly no` decides, even if there is no snapshot.
    SnapshotBySetting,
    /// Load both, and start only if they hold the same data.
    Compare(Conflict),
}

/// Why neither file may be ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conflict {
    /// With `appendonly no`, a snapshot that was copied back cannot be told from one that is stale.
    AofIsAhead,
    SnapshotIsRestored,
    Unrelated,
}

pub(crate) fn choose_load_source(
    snapshot: Option<&SnapshotIdentity>,
    aof: &AofState,
    coverage: &Coverage,
    config: &Config,
) -> LoadSource {
    let is_explicitly_off = config.is_appendonly_explicit && !config.appendonly;
    let stays_disabled = !config.appendonly && coverage.is_disabled(aof);
    let Some(snapshot) = snapshot else {
        // An AOF that Redis left beside a cache is obsolete. One of our own is the only data.
        if stays_disabled || is_explicitly_off && !coverage.describes(aof) {
            return LoadSource::SnapshotBySetting;
        }
        return LoadSource::AofContainsSnapshot;
    };
    let relations = coverage.get_relations(&snapshot.fingerprint, &config.dbfilename);
    match relations.iter().find(|relation| relation.holds_for(aof)) {
        Some(Relation::Supersedes { .. }) => LoadSource::SnapshotContainsAof,
        _ if stays_disabled => LoadSource::SnapshotBySetting,
        Some(Relation::Covered { .. }) if is_explicitly_off => {
            LoadSource::Compare(Conflict::AofIsAhead)
        }
        Some(Relation::Covered { .. }) => LoadSource::AofContainsSnapshot,
        None if is_explicitly_off => LoadSource::SnapshotBySetting,
        None if !config.is_appendonly_explicit => LoadSource::Compare(Conflict::Unrelated),
        None if relations.is_empty() && is_restored(snapshot, aof, coverage) => {
            LoadSource::Compare(Conflict::SnapshotIsRestored)
        }
        None => LoadSource::AofBySetting,
    }
}

/// Whether a snapshot that has no record came from somewhere other than the server that last wrote
/// the AOF. kuai records its own, so that server would be Redis, which would have changed the AOF.
fn is_restored(snapshot: &SnapshotIdentity, aof: &AofState, coverage: &Coverage) -> bool {
    let has_changed_since_close =
        coverage.closed.as_ref().is_some_and(|(_, fingerprint)| *fingerprint != aof.fingerprint);
    snapshot.is_written_by_kuai || coverage.describes(aof) && !has_changed_since_close
}
