//! The list of the files that make up the AOF, in the order they are replayed.
//!
//! ```text
//! file appendonly.aof.2.base.rdb seq 2 type b      the data set at one instant
//! file appendonly.aof.3.incr.aof seq 3 type i      commands since then
//! ```

use crate::config::split_lines;
use crate::text::{quote_bytes, split_args};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ManifestEntry {
    pub name: String,
    pub sequence: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub base: Option<ManifestEntry>,
    pub(crate) incr_files: Vec<ManifestEntry>,
}

impl Manifest {
    /// The error names the first bad line.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let mut manifest = Self::default();
        for (index, line) in split_lines(text).map(<[u8]>::trim_ascii).enumerate() {
            if !line.is_empty() && !line.starts_with(b"#") {
                manifest.add(line).map_err(|cause| format!("line {} {cause}", index + 1))?;
            }
        }
        if manifest.entries().next().is_none() {
            return Err("it lists no files".into());
        }
        Ok(manifest)
    }

    fn add(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let words = split_args(line).map_err(|_| "has unbalanced quotes")?;
        let field = |name: &[u8]| {
            let pair =
                words.as_chunks::<2>().0.iter().find(|pair| pair[0].eq_ignore_ascii_case(name));
            pair.and_then(|pair| str::from_utf8(&pair[1]).ok()).ok_or("lacks a file, seq or type")
        };
        let name = field(b"file")?.to_owned();
        if name.contains('/') || self.contains(&name) {
            return Err("names a path, or a file that is already listed");
        }
        let sequence = field(b"seq")?.parse::<u32>().map_err(|_| "has a bad seq")?.into();
        let part = ManifestEntry { name, sequence };
        match field(b"type")? {
            "b" if self.base.is_some() => return Err("names a second base"),
            "b" => self.base = Some(part),
            "i" if sequence <= self.last_incr_sequence() => return Err("is out of order"),
            "i" => self.incr_files.push(part),
            // History: a file that a rewrite has replaced and that is about to be removed.
            "h" => {}
            _ => return Err("has an unknown type"),
        }
        Ok(())
    }

    pub fn to_text(&self) -> String {
        let line = |kind, ManifestEntry { name, sequence }: &ManifestEntry| {
            let plain =
                name.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"'\\".contains(&byte));
            let name = if plain { name.clone() } else { quote_bytes(name.as_bytes()) };
            format!("file {name} seq {sequence} type {kind}\n")
        };
        let base = self.base.iter().map(|part| line('b', part));
        base.chain(self.incr_files.iter().map(|part| line('i', part))).collect()
    }

    pub fn entries(&self) -> impl Iterator<Item = &ManifestEntry> {
        self.base.iter().chain(&self.incr_files)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.entries().any(|part| part.name == name)
    }

    pub(crate) fn base_sequence(&self) -> u64 {
        self.base.as_ref().map_or(0, |part| part.sequence)
    }

    fn last_incr_sequence(&self) -> u64 {
        self.incr_files.last().map_or(0, |part| part.sequence)
    }

    /// The manifest after a rewrite: a new base, whose name ends in `extension`, and one incr file.
    pub(crate) fn create_next(&self, aof_name: &str, extension: &str) -> Self {
        // In a manually edited manifest, a file's name need not match its number or type.
        let part = |last: u64, kind: String| {
            let named = |sequence| ManifestEntry {
                name: format!("{aof_name}.{sequence}.{kind}"),
                sequence,
            };
            (last + 1..).map(named).find(|part| !self.contains(&part.name)).expect("a name is free")
        };
        Self {
            base: Some(part(self.base_sequence(), format!("base.{extension}"))),
            incr_files: vec![part(self.last_incr_sequence(), "incr.aof".into())],
        }
    }

    /// For a file that is named like a part of this log: whether it would come before the listed
    /// ones, which have then replaced it.
    pub(crate) fn has_replaced(&self, aof_name: &str, file_name: &str) -> Option<bool> {
        let (sequence, kind) =
            file_name.strip_prefix(aof_name)?.strip_prefix('.')?.split_once('.')?;
        let first = match kind {
            "base.rdb" | "base.aof" => self.base_sequence(),
            "incr.aof" => self.incr_files.first().map_or(0, |part| part.sequence),
            _ => return None,
        };
        Some(sequence.parse::<u64>().ok()? < first)
    }
}
