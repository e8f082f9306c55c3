//! The size limit of a node.

use super::NodeZiplist;
use crate::structures::ziplist::MIN_LONG_TEXT_LEN;
use crate::text::IntOrBytes;

/// The size limit that applies together with a count limit, so that a few large elements cannot
/// make every edit of their node slow.
const SIZE_SAFETY_LIMIT: usize = 8192;

/// The estimated size of an entry beyond its text. Redis uses the same estimate, so nodes fill at
/// the same points as in Redis.
const ENTRY_OVERHEAD: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeLimit {
    Bytes(usize),
    Entries(usize),
}

impl NodeLimit {
    /// Interprets `list-max-listpack-size`: a number of entries, or -1 to -5 for 4 KB to 64 KB.
    #[inline]
    pub(crate) fn from_config(setting: i64) -> Self {
        match setting {
            ..0 => Self::Bytes(2048 << setting.unsigned_abs().min(5)),
            // An entry takes two bytes or more, so no greater count could ever be reached.
            _ => Self::Entries(setting.clamp(1, 1 << 15) as usize),
        }
    }

    #[inline]
    pub(crate) fn max_bytes(self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Entries(_) => SIZE_SAFETY_LIMIT,
        }
    }

    /// Whether a node of this size and length is within the limit.
    #[inline]
    pub(crate) fn allows_size(self, bytes: usize, entries: usize) -> bool {
        bytes <= self.max_bytes() && !matches!(self, Self::Entries(limit) if entries > limit)
    }

    /// Whether `element` may be added to `ziplist`.
    #[inline]
    pub(super) fn allows_insert(self, ziplist: &NodeZiplist, element: IntOrBytes<'_>) -> bool {
        self.allows_size(
            ziplist.as_bytes().len() + element.text_len() + ENTRY_OVERHEAD,
            ziplist.len() + 1,
        )
    }

    /// Whether `element` is long, and a second one like it would not fit in the same node.
    #[inline]
    pub(super) fn is_node_filled_by(self, element: IntOrBytes<'_>) -> bool {
        element.text_len() >= MIN_LONG_TEXT_LEN.max(self.max_bytes() / 2)
    }

    /// Whether `element` is so large that it needs a node of its own.
    pub(crate) fn is_large_element(self, element: IntOrBytes<'_>) -> bool {
        element.text_len() > self.max_bytes()
    }
}
