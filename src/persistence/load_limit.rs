//! The memory that a data set took while it was compressed, as its files state it.
//!
//! Files hold plain values, which may take several times the memory that their writer had. So a
//! snapshot has an aux field and the AOF has annotations, both of which Redis skips, and a load
//! compresses as much as it must to stay near that figure.

use crate::keyspace::MIN_COMPRESSED_DATA_BYTES;
use crate::rdb::Header;
use crate::text::{IntOrBytes, parse_integer};

const AUX_FIELD: &str = "kuai-compressed-mem";
const ANNOTATION_PREFIX: &str = "#MEM:";

/// A load may exceed the stated memory by that divided by this. With less, the scan would visit many
/// compressed values for each plain one.
const SLACK_DIVISOR: usize = 16;

/// Lower savings than this state no limit.
const MIN_SAVED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Default)]
pub(crate) struct LoadLimit {
    /// 0 if the data may be loaded plain.
    stated_bytes: usize,
}

impl LoadLimit {
    /// For a data set that takes `used_bytes`, and would take `saved_bytes` more if it were plain.
    pub(crate) fn new(used_bytes: usize, saved_bytes: usize) -> Self {
        let is_compressed = saved_bytes >= MIN_SAVED_BYTES.max(used_bytes / SLACK_DIVISOR);
        Self { stated_bytes: if is_compressed { used_bytes } else { 0 } }
    }

    fn parse(digits: &[u8]) -> Option<Self> {
        Some(Self { stated_bytes: parse_integer(digits)?.try_into().ok()? })
    }

    pub(crate) fn from_header(header: &Header) -> Self {
        header.get_aux_field(AUX_FIELD).and_then(Self::parse).unwrap_or_default()
    }

    pub(crate) fn is_stated(self) -> bool {
        self.stated_bytes > 0
    }

    pub(crate) fn to_aux_field(self) -> (&'static str, IntOrBytes<'static>) {
        (AUX_FIELD, IntOrBytes::Int(self.stated_bytes as i64))
    }

    pub(crate) fn to_annotation(self) -> String {
        format!("{ANNOTATION_PREFIX}{}\r\n", self.stated_bytes)
    }

    /// Applies a line of the AOF. The highest figure holds, since the writer had that much memory.
    pub(crate) fn apply_annotation(&mut self, line: &[u8]) {
        let digits = line.trim_ascii_end().strip_prefix(ANNOTATION_PREFIX.as_bytes());
        if let Some(limit) = digits.and_then(Self::parse)
            && (!limit.is_stated() || limit.stated_bytes > self.stated_bytes)
        {
            *self = limit;
        }
    }

    /// Whether the difference from `earlier` is half of the slack or more.
    pub(crate) fn differs_from(self, earlier: Self) -> bool {
        self.stated_bytes.abs_diff(earlier.stated_bytes) > earlier.stated_bytes / SLACK_DIVISOR / 2
    }

    /// The used memory above which a load compresses.
    pub(crate) fn get_bytes(self) -> Option<usize> {
        self.get_bytes_at(1, 1)
    }

    /// [`Self::get_bytes`] at `offset` in a snapshot of `length` bytes. The limit rises with the
    /// offset: filling it with plain values first would leave their pages fragmented.
    pub(crate) fn get_bytes_at(self, offset: u64, length: u64) -> Option<usize> {
        self.is_stated().then(|| {
            let share_bytes = (self.stated_bytes as f64 * offset as f64 / length as f64) as usize;
            share_bytes
                .saturating_add(self.stated_bytes / SLACK_DIVISOR)
                .max(MIN_COMPRESSED_DATA_BYTES)
        })
    }
}
