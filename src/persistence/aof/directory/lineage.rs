//! Keeps the `.covers` file true as the AOF is opened, rewritten and closed, and as snapshots are
//! taken. A record is synced before the rename that it describes, and the one that it replaces is
//! removed afterwards, so whichever files a crash leaves have their record.
//!
//! A file is an *ancestor* of the data in memory if this server wrote it, loaded it, or loaded a
//! file that contains it. Only ancestors are recorded as contained, and only they are overwritten.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::MutexGuard;

use super::rdb_coverage::{CloseReason, Coverage, Relation};
use super::{AofDirectory, AofState};
use crate::persistence::SnapshotFile;
use crate::persistence::paths::get_parent_directory;

/// What the command thread and the disk thread both know about this server's AOFs.
#[derive(Default)]
pub(crate) struct Lineage {
    /// Every value that `dbfilename` has had since start-up, with the present one last.
    pub(crate) dbfilenames: Vec<String>,
    /// By directory, since CONFIG SET dir leaves an AOF behind.
    ancestors: BTreeMap<PathBuf, Ancestor>,
}

#[derive(PartialEq, Eq)]
enum Ancestor {
    Open,
    Closed { fingerprint: String },
}

/// The state of the AOF at the instant of a snapshot.
#[derive(Clone, Copy)]
pub(crate) enum AofStatus {
    /// It has every write of the snapshot. No crash leaves it shorter than `synced_size`.
    Open {
        synced_size: u64,
    },
    Closed,
}

impl AofDirectory {
    pub(crate) fn lock_lineage(&self) -> MutexGuard<'_, Lineage> {
        self.lineage.lock().expect("no thread panics while it holds the lock")
    }

    /// Records that the data in memory contains `aof`.
    pub(crate) fn add_ancestor(&self, aof: &AofState) {
        let ancestor = Ancestor::Closed { fingerprint: aof.fingerprint.clone() };
        self.lock_lineage().ancestors.insert(self.path.clone(), ancestor);
    }

    pub(crate) fn mark_open(&self) {
        self.lock_lineage().ancestors.insert(self.path.clone(), Ancestor::Open);
    }

    fn is_closed_ancestor(&self, aof: &AofState) -> bool {
        let expected = Ancestor::Closed { fingerprint: aof.fingerprint.clone() };
        self.lock_lineage().ancestors.get(&self.path) == Some(&expected)
    }

    pub(crate) fn is_ancestor(&self, aof: &AofState) -> bool {
        self.is_closed_ancestor(aof)
            || self.lock_lineage().ancestors.get(&self.path) == Some(&Ancestor::Open)
    }

    pub(crate) fn coverage_path(&self) -> PathBuf {
        self.path.join(format!("{}.covers", self.name))
    }

    /// Empty if there is no such file, as with an AOF from Redis.
    pub(crate) fn read_coverage(&self, aof: &AofState) -> io::Result<Coverage> {
        let text = self.files.read(&self.coverage_path())?;
        Ok(text.map(|text| Coverage::parse(&text, aof)).unwrap_or_default())
    }

    /// Drops the records that do not hold for `aof`, applies `edit`, and syncs the result.
    fn update_coverage(&self, aof: &AofState, edit: impl FnOnce(&mut Coverage)) -> io::Result<()> {
        let old_text = self.files.read(&self.coverage_path())?;
        let mut coverage =
            old_text.as_ref().map(|text| Coverage::parse(text, aof)).unwrap_or_default();
        let is_described = coverage.describes(aof) || self.is_ancestor(aof);
        coverage.base_fingerprints.clear();
        if is_described {
            coverage.base_fingerprints.push(aof.base_fingerprint.clone());
        }
        coverage.snapshots.retain(|record| record.relation.holds_for(aof));
        coverage.disabled_base_fingerprints.retain(|base| *base == aof.base_fingerprint);
        coverage.dbfilenames = self.lock_lineage().dbfilenames.clone();
        edit(&mut coverage);
        let text = coverage.to_text().into_bytes();
        if old_text.as_ref() != Some(&text) {
            self.files.create_directory(&self.path)?;
            self.files.write(&self.get_temp_path("covers"), &text)?;
            self.files.rename(&self.get_temp_path("covers"), &self.coverage_path())?;
        }
        self.files.sync_directory(&self.path)
    }

    /// Records that the AOF with `base_fingerprint` is about to be appended to, and contains the
    /// ancestors of `snapshot`. That is `aof`, or the AOF that is about to replace it. With
    /// `is_disabled`, the latter is written by a rewrite while the AOF is off.
    pub(crate) fn record_open(
        &self,
        aof: &AofState,
        base_fingerprint: &str,
        snapshot: &SnapshotFile,
        is_disabled: bool,
    ) -> io::Result<()> {
        let is_current = base_fingerprint == aof.base_fingerprint;
        let ancestors = snapshot.list_ancestors(get_parent_directory(&self.path));
        self.update_coverage(aof, |coverage| {
            if is_current {
                coverage.closed = None;
                coverage.synced_fingerprint = None;
                coverage.disabled_base_fingerprints.clear();
                coverage.snapshots.retain(|record| {
                    matches!(record.relation, Relation::Covered { .. })
                        && ancestors
                            .contains(&(record.dbfilename.clone(), record.fingerprint.clone()))
                });
            } else {
                coverage.base_fingerprints.push(base_fingerprint.into());
            }
            if is_disabled {
                coverage.disabled_base_fingerprints.push(base_fingerprint.into());
            }
            for (dbfilename, fingerprint) in ancestors {
                if !is_current || coverage.get_relations(&fingerprint, &dbfilename).is_empty() {
                    let relation = Relation::Covered {
                        base_fingerprint: base_fingerprint.into(),
                        min_size: 0,
                    };
                    coverage.add_snapshot(relation, &fingerprint, &dbfilename);
                }
            }
        })
    }

    /// `synced_size` is the size up to which the AOF's fsyncs have succeeded, if that is known.
    pub(crate) fn record_close(
        &self,
        reason: CloseReason,
        synced_size: Option<u64>,
    ) -> io::Result<()> {
        let aof = self.read_state()?;
        self.add_ancestor(&aof);
        self.update_coverage(&aof, |coverage| {
            coverage.closed = Some((reason, aof.fingerprint.clone()));
            coverage.synced_fingerprint =
                (synced_size == Some(aof.size)).then(|| aof.fingerprint.clone());
            coverage.disabled_base_fingerprints.clear();
        })
    }

    /// Lets the next start use `dbfilename` or any earlier one: the config file may have any of
    /// them. An open AOF records that at once.
    pub(crate) fn add_dbfilename(&self, dbfilename: &str) -> io::Result<()> {
        let mut lineage = self.lock_lineage();
        if lineage.dbfilenames.last().is_some_and(|name| name == dbfilename) {
            return Ok(());
        }
        lineage.dbfilenames.retain(|name| name != dbfilename);
        lineage.dbfilenames.push(dbfilename.to_owned());
        let is_open = lineage.ancestors.get(&self.path) == Some(&Ancestor::Open);
        drop(lineage);
        if is_open { self.update_coverage(&self.read_state()?, |_| {}) } else { Ok(()) }
    }

    /// Calls `install`, which renames the snapshot with `fingerprint` to `dbfilename`, and records
    /// how that snapshot is related to the AOF.
    pub(crate) fn record_snapshot(
        &self,
        status: AofStatus,
        dbfilename: &str,
        fingerprint: &str,
        install: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.lock_lineage().ancestors.contains_key(&self.path) {
            return install();
        }
        let aof = self.read_state()?;
        let relation = match status {
            // The user has removed the AOF.
            _ if aof.paths.is_empty() => return install(),
            AofStatus::Open { synced_size } => Relation::Covered {
                base_fingerprint: aof.base_fingerprint.clone(),
                min_size: synced_size,
            },
            AofStatus::Closed if self.is_closed_ancestor(&aof) => {
                Relation::Supersedes { aof_fingerprint: aof.fingerprint.clone() }
            }
            AofStatus::Closed => return install(),
        };
        self.update_coverage(&aof, |coverage| {
            coverage.add_snapshot(relation, fingerprint, dbfilename)
        })?;
        install()?;
        self.update_coverage(&aof, |coverage| {
            coverage.snapshots.retain(|record| {
                record.dbfilename != dbfilename || record.fingerprint == fingerprint
            })
        })
    }

    /// Fails if the AOF that is in this directory belongs to another `dbfilename`.
    pub(crate) fn read_and_check_owner(&self) -> io::Result<()> {
        // An AOF that cannot be read fails the rewrite, which reports it.
        let Ok(aof) = self.read_state() else { return Ok(()) };
        if self.is_ancestor(&aof) {
            return Ok(());
        }
        self.check_owner(&aof, &self.read_coverage(&aof)?)
    }

    /// Fails if `aof` belongs to another `dbfilename`.
    pub(crate) fn check_owner(&self, aof: &AofState, coverage: &Coverage) -> io::Result<()> {
        let dbfilenames = self.lock_lineage().dbfilenames.clone();
        if aof.paths.is_empty() || !coverage.has_other_owner(aof, &dbfilenames) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "The AOF in {} belongs to dbfilename {:?}, not {:?}. For a separate data set, set dir \
             or appendfilename too. To use this AOF under the new name, remove {}",
            self.path.display(),
            coverage.dbfilenames[0],
            dbfilenames[dbfilenames.len() - 1],
            self.coverage_path().display()
        )))
    }
}
