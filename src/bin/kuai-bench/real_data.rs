//! Real data that a Debian machine with a C compiler has: the package index and the C headers.

use std::fs;
use std::io::{Error, Result};
use std::process::Command;
use std::sync::LazyLock;

use fastrand::Rng;

use crate::record::Record;

/// Debian's main archive has over 60,000 packages. With few records, fixed costs would dominate.
const MIN_PACKAGE_COUNT: usize = 10_000;
const HASH_FIELDS: [&str; 10] = [
    "Package",
    "Version",
    "Installed-Size",
    "Maintainer",
    "Architecture",
    "Description",
    "Section",
    "Priority",
    "Filename",
    "Size",
];
/// The default of `hash-max-listpack-value`.
const MAX_HASH_VALUE_LEN: usize = 64;
const HEADER_PATTERN: &str = "/usr/include/**/*.h";
const MIN_SOURCE_RECORD_COUNT: usize = 2_000;
const MAX_SOURCE_RECORD_COUNT: usize = 30_000;

/// A stanza of the package index: its fields and their values, in order.
pub struct Package(Vec<(String, String)>);

impl Package {
    fn parse_stanza(stanza: &str) -> Self {
        let unfolded = stanza.replace("\n ", " ");
        let fields = unfolded.lines().filter_map(|line| line.split_once(": "));
        Self(fields.map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// Returns the value of `field`, or an empty string if the stanza lacks it.
    pub fn get_field(&self, field: &str) -> &str {
        self.0.iter().find(|(name, _)| name == field).map_or("", |(_, value)| value)
    }
}

/// Returns the package index, which is read on the first call.
pub fn get_packages() -> Result<&'static [Package]> {
    static PACKAGES: LazyLock<Result<Vec<Package>>> = LazyLock::new(read_package_index);
    PACKAGES.as_deref().map_err(|error| Error::other(error.to_string()))
}

fn read_package_index() -> Result<Vec<Package>> {
    let output = Command::new("apt-cache")
        .arg("dumpavail")
        .output()
        .map_err(|error| Error::other(format!("cannot run apt-cache: {error}")))?;
    if !output.status.success() {
        return Err(Error::other(format!("apt-cache dumpavail ended with {}", output.status)));
    }
    let index = String::from_utf8_lossy(&output.stdout);
    let packages: Vec<_> = index.split_terminator("\n\n").map(Package::parse_stanza).collect();
    if packages.len() < MIN_PACKAGE_COUNT {
        return Err(Error::other(format!(
            "apt-cache lists {} packages, expected at least {MIN_PACKAGE_COUNT}: run apt-get update",
            packages.len()
        )));
    }
    Ok(packages)
}

pub fn build_package_json(_rng: &mut Rng) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for package in get_packages()? {
        let mut members = Vec::new();
        for (name, value) in &package.0 {
            members.push(format!("\"{name}\": {}", serde_json::to_string(value)?));
        }
        records.push(Record::String(format!("{{{}}}", members.join(", ")).into()));
    }
    Ok(records)
}

pub fn build_package_hashes(_rng: &mut Rng) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for package in get_packages()? {
        let mut elements = Vec::new();
        for field in HASH_FIELDS {
            elements.push(field.into());
            elements.push(package.get_field(field).bytes().take(MAX_HASH_VALUE_LEN).collect());
        }
        records.push(Record::Hash(elements));
    }
    Ok(records)
}

/// Splits the C headers, in random order, into records of 500 to 3,500 bytes.
pub fn build_source_text(rng: &mut Rng) -> Result<Vec<Record>> {
    let mut paths = Vec::new();
    for path in glob::glob(HEADER_PATTERN).map_err(Error::other)? {
        let path = path.map_err(Error::other)?;
        // A path through a symbolic link would duplicate a file.
        if path.canonicalize().is_ok_and(|canonical_path| canonical_path == path) {
            paths.push(path);
        }
    }
    rng.shuffle(&mut paths);
    let mut records = Vec::new();
    for path in paths {
        for chunk in fs::read(path)?.chunks_exact(rng.usize(500..=3500)) {
            records.push(Record::String(chunk.into()));
        }
        if records.len() >= MAX_SOURCE_RECORD_COUNT {
            break;
        }
    }
    if records.len() < MIN_SOURCE_RECORD_COUNT {
        return Err(Error::other(format!(
            "{HEADER_PATTERN} yields {} records, expected at least {MIN_SOURCE_RECORD_COUNT}: \
             install libc6-dev",
            records.len()
        )));
    }
    records.truncate(MAX_SOURCE_RECORD_COUNT);
    Ok(records)
}
