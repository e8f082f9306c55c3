//! The `.covers` file, in which kuai records how the AOF and the snapshots are related. Files are
//! named by fingerprints of their content, so a record stays true in a copy of the directory, and
//! stops applying when another program replaces a file.
//!
//! ```text
//! dbfilename "dump.rdb"                         the AOF belongs to this snapshot name
//! base BASE                                     kuai has used the AOF with this base
//! covers BASE SIZE SNAPSHOT "dump.rdb"          that AOF, from SIZE bytes on, contains the snapshot
//! superseded AOF SNAPSHOT "dump.rdb"            the snapshot contains the AOF, exactly as it was
//! shutdown AOF                                  the AOF when the server exited
//! synced AOF                                    the same, if its last fsync succeeded
//! disabled AOF                                  the AOF when it was turned off
//! disabled-base BASE                            a rewrite wrote this base while the AOF was off
//! ```
//!
//! kuai 0.1.0 wrote `SEQUENCE SNAPSHOT PATH`: the AOF contains the snapshot from the base with that
//! sequence number on. A line that cannot be parsed is skipped, so corruption only shows less.

use super::fingerprint::AofState;
use crate::config::split_lines;
use crate::text::{quote_bytes, split_args};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    /// The AOF with this base contains the snapshot, unless it has been truncated below `min_size`
    /// bytes.
    Covered { base_fingerprint: String, min_size: u64 },
    /// The snapshot contains the AOF with this fingerprint.
    Supersedes { aof_fingerprint: String },
}

impl Relation {
    pub(crate) fn holds_for(&self, aof: &AofState) -> bool {
        match self {
            Self::Covered { base_fingerprint, min_size } => {
                *base_fingerprint == aof.base_fingerprint && aof.size >= *min_size
            }
            Self::Supersedes { aof_fingerprint } => *aof_fingerprint == aof.fingerprint,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotRecord {
    pub(crate) relation: Relation,
    pub(crate) fingerprint: String,
    pub(crate) dbfilename: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CloseReason {
    Shutdown,
    Disabled,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// Several after CONFIG SET dbfilename, since the next start may use any of them.
    pub(crate) dbfilenames: Vec<String>,
    /// Two while a rewrite is being installed.
    pub(crate) base_fingerprints: Vec<String>,
    pub snapshots: Vec<SnapshotRecord>,
    /// Why the AOF was closed, and its fingerprint then. `None` while it is open, or after a crash.
    pub(crate) closed: Option<(CloseReason, String)>,
    /// The AOF's fingerprint at a shutdown that synced all of it.
    pub(crate) synced_fingerprint: Option<String>,
    /// Bases that were installed while the AOF was off, until `closed` records that.
    pub(crate) disabled_base_fingerprints: Vec<String>,
}

impl Coverage {
    /// Lines in the format of kuai 0.1.0 are taken to be about `aof`.
    pub fn parse(text: &[u8], aof: &AofState) -> Self {
        let mut coverage = Self::default();
        let mut is_legacy_format = true;
        for line in split_lines(text).map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()) {
            if line[0].is_ascii_digit() {
                coverage.add_legacy_line(&String::from_utf8_lossy(line), aof);
            } else if coverage.add_line(line).is_some() {
                is_legacy_format = false;
            }
        }
        if is_legacy_format {
            coverage.base_fingerprints.push(aof.base_fingerprint.clone());
        }
        coverage
    }

    fn add_line(&mut self, line: &[u8]) -> Option<()> {
        let words = split_args(line).ok()?;
        let words: Vec<&str> =
            words.iter().map(|word| str::from_utf8(word).ok()).collect::<Option<_>>()?;
        match (words.first()?.to_ascii_lowercase().as_str(), &words[1..]) {
            ("dbfilename", &[name]) => self.dbfilenames.push(name.into()),
            ("base", &[base]) => self.base_fingerprints.push(base.into()),
            ("covers", &[base, size, snapshot, name]) => {
                let relation = Relation::Covered {
                    base_fingerprint: base.into(),
                    min_size: size.parse().ok()?,
                };
                self.add_snapshot(relation, snapshot, name);
            }
            ("superseded", &[aof, snapshot, name]) => self.add_snapshot(
                Relation::Supersedes { aof_fingerprint: aof.into() },
                snapshot,
                name,
            ),
            ("shutdown", &[aof]) => self.closed = Some((CloseReason::Shutdown, aof.into())),
            ("synced", &[aof]) => self.synced_fingerprint = Some(aof.into()),
            ("disabled", &[aof]) => self.closed = Some((CloseReason::Disabled, aof.into())),
            ("disabled-base", &[base]) => self.disabled_base_fingerprints.push(base.into()),
            _ => return None,
        }
        Some(())
    }

    fn add_legacy_line(&mut self, line: &str, aof: &AofState) {
        let [sequence, fingerprint, path] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return;
        };
        // An absolute path is that of a snapshot in another directory.
        if sequence.parse().is_ok_and(|sequence: u64| sequence <= aof.manifest.base_sequence())
            && !path.contains('/')
        {
            let base_fingerprint = aof.base_fingerprint.clone();
            self.add_snapshot(
                Relation::Covered { base_fingerprint, min_size: 0 },
                fingerprint,
                path,
            );
            self.dbfilenames.push(path.into());
        }
    }

    pub(crate) fn add_snapshot(&mut self, relation: Relation, fingerprint: &str, dbfilename: &str) {
        let (fingerprint, dbfilename) = (fingerprint.into(), dbfilename.into());
        let record = SnapshotRecord { relation, fingerprint, dbfilename };
        if !self.snapshots.contains(&record) {
            self.snapshots.push(record);
        }
    }

    /// Whether `aof` was turned off, or was written by a rewrite while it was off.
    pub(crate) fn is_disabled(&self, aof: &AofState) -> bool {
        self.closed == Some((CloseReason::Disabled, aof.fingerprint.clone()))
            || self.disabled_base_fingerprints.contains(&aof.base_fingerprint)
    }

    /// Whether `aof` is unchanged since a shutdown that synced all of it.
    pub(crate) fn is_synced(&self, aof: &AofState) -> bool {
        self.synced_fingerprint.as_ref() == Some(&aof.fingerprint)
    }

    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for name in &self.dbfilenames {
            text += &format!("dbfilename {}\n", quote_bytes(name.as_bytes()));
        }
        for base in &self.base_fingerprints {
            text += &format!("base {}\n", quote_bytes(base.as_bytes()));
        }
        for base in &self.disabled_base_fingerprints {
            text += &format!("disabled-base {}\n", quote_bytes(base.as_bytes()));
        }
        for SnapshotRecord { relation, fingerprint, dbfilename } in &self.snapshots {
            text += &match relation {
                Relation::Covered { base_fingerprint, min_size } => {
                    format!("covers {} {min_size}", quote_bytes(base_fingerprint.as_bytes()))
                }
                Relation::Supersedes { aof_fingerprint } => {
                    format!("superseded {}", quote_bytes(aof_fingerprint.as_bytes()))
                }
            };
            text += &format!(
                " {} {}\n",
                quote_bytes(fingerprint.as_bytes()),
                quote_bytes(dbfilename.as_bytes())
            );
        }
        if let Some((reason, aof)) = &self.closed {
            let keyword = if *reason == CloseReason::Shutdown { "shutdown" } else { "disabled" };
            text += &format!("{keyword} {}\n", quote_bytes(aof.as_bytes()));
        }
        if let Some(aof) = &self.synced_fingerprint {
            text += &format!("synced {}\n", quote_bytes(aof.as_bytes()));
        }
        text
    }

    /// Whether kuai has used an AOF with the base of `aof`.
    pub(crate) fn describes(&self, aof: &AofState) -> bool {
        self.base_fingerprints.contains(&aof.base_fingerprint)
    }

    /// Whether `aof` is recorded as belonging to a dbfilename other than these.
    pub(crate) fn has_other_owner(&self, aof: &AofState, dbfilenames: &[String]) -> bool {
        self.describes(aof)
            && !self.dbfilenames.is_empty()
            && !self.dbfilenames.iter().any(|owner| dbfilenames.contains(owner))
    }

    /// What has been recorded about a snapshot, whether or not it still holds. The name counts, so
    /// that a backup taken under another name is not ignored once it has been restored.
    pub(crate) fn get_relations(&self, fingerprint: &str, dbfilename: &str) -> Vec<&Relation> {
        let records = self
            .snapshots
            .iter()
            .filter(|record| record.fingerprint == fingerprint && record.dbfilename == dbfilename);
        records.map(|record| &record.relation).collect()
    }
}
