//! What a node holds: a ziplist of its own, one large element that clients may refer to, or either
//! of those compressed.

use std::ops::Deref;

use super::NodeZiplist;
use crate::structures::compression::{BlockCompressor, CompressedNode, CompressedSizes};
use crate::structures::shared::{MIN_SHARED_LEN, Shared, SharedValue};
use crate::structures::ziplist::{MIN_LONG_TEXT_LEN, PaddedBuffer, entry_size};
use crate::text::IntOrBytes;

/// A ziplist of exactly one element, which is a text.
pub(crate) type SharedElement = Shared<NodeZiplist>;

impl SharedValue for NodeZiplist {
    fn get_bytes(&self) -> &[u8] {
        match self.get(self.start()) {
            IntOrBytes::Bytes(text) => text,
            IntOrBytes::Int(_) => unreachable!("a shared element is too long for an integer"),
        }
    }

    fn get_allocated_bytes(&self) -> usize {
        self.memory_usage()
    }
}

#[derive(Clone)]
pub enum NodeContent {
    Owned(NodeZiplist),
    Shared(SharedElement),
    Compressed(Box<CompressedNode<PaddedBuffer>>),
}

impl NodeContent {
    /// A node that holds only `element`.
    pub(super) fn from_element(element: IntOrBytes<'_>) -> Self {
        if let IntOrBytes::Bytes(text) = element
            && text.len() >= MIN_LONG_TEXT_LEN
        {
            let mut blob = NodeZiplist::begin_single_entry(text.len());
            blob.extend_from_slice(text);
            return NodeZiplist::finish_single_entry(blob).into();
        }
        let mut ziplist = NodeZiplist::with_capacity(entry_size(element));
        ziplist.push(element);
        Self::Owned(ziplist)
    }

    /// The ziplist, unless that needs a decompression.
    #[inline(always)]
    pub(super) fn as_plain(&self) -> Option<&NodeZiplist> {
        match self {
            Self::Owned(ziplist) => Some(ziplist),
            Self::Shared(element) => Some(element),
            Self::Compressed(_) => None,
        }
    }

    /// The budget units that a read takes before it has the ziplist.
    #[inline(always)]
    pub(super) fn get_decompression_cost(&self) -> usize {
        match self {
            Self::Compressed(node) => node.get_decompression_cost(),
            _ => 0,
        }
    }

    /// The number of elements. It needs no decompression.
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Compressed(node) => node.len(),
            _ => NodeZiplist::len(self),
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that the ziplist takes, or would take if it were plain.
    pub(super) fn memory_usage(&self) -> usize {
        match self {
            Self::Compressed(node) => node.memory_usage(),
            _ => NodeZiplist::memory_usage(self),
        }
    }

    pub(super) fn get_compressed_sizes(&self) -> CompressedSizes {
        match self {
            Self::Compressed(node) => node.get_sizes(),
            _ => CompressedSizes::default(),
        }
    }

    /// Compresses the node, or refreshes it. Returns whether it is hot.
    pub(super) fn compress(&mut self, compress: &mut BlockCompressor<'_>) -> bool {
        if let Self::Compressed(node) = self {
            return node.refresh(compress);
        }
        if let Some(node) = CompressedNode::compress(self, compress) {
            *self = Self::Compressed(node);
        }
        false
    }

    /// The ziplist, which becomes plain and unshared. It is copied if a client or another key refers
    /// to it.
    #[inline]
    pub(super) fn make_mut(&mut self) -> &mut NodeZiplist {
        if !matches!(self, Self::Owned(_)) {
            self.convert_to_owned();
        }
        match self {
            Self::Owned(ziplist) => ziplist,
            _ => unreachable!("`convert_to_owned` leaves an owned ziplist"),
        }
    }

    #[cold]
    fn convert_to_owned(&mut self) {
        match self {
            Self::Owned(_) => {}
            Self::Shared(element) => *self = Self::Owned(std::mem::take(element.make_mut())),
            Self::Compressed(node) => *self = Self::Owned(node.take_ziplist()),
        }
    }

    pub(crate) fn into_ziplist(mut self) -> NodeZiplist {
        match self {
            Self::Owned(ziplist) => ziplist,
            _ => std::mem::take(self.make_mut()),
        }
    }

    /// Frees the unused capacity. A shared element has none.
    pub(super) fn shrink_to_fit(&mut self) {
        if let Self::Owned(ziplist) = self {
            ziplist.shrink_to_fit();
        }
    }

    pub(super) fn defrag_step(&mut self) {
        let ziplist = match self {
            Self::Owned(ziplist) => Some(ziplist),
            Self::Shared(element) => element.get_mut(),
            Self::Compressed(node) => return node.defrag_step(),
        };
        if let Some(ziplist) = ziplist {
            ziplist.defrag_step();
        }
    }
}

impl From<NodeZiplist> for NodeContent {
    #[inline]
    fn from(ziplist: NodeZiplist) -> Self {
        if ziplist.as_bytes().len() >= MIN_SHARED_LEN && ziplist.len() == 1 {
            Self::Shared(Shared::new(ziplist))
        } else {
            Self::Owned(ziplist)
        }
    }
}

impl Deref for NodeContent {
    type Target = NodeZiplist;

    #[inline(always)]
    fn deref(&self) -> &NodeZiplist {
        match self {
            Self::Owned(ziplist) => ziplist,
            Self::Shared(element) => element,
            Self::Compressed(node) => node.get_ziplist(),
        }
    }
}
