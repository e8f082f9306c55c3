//! Lists: one ziplist while that fits in a node, and a quicklist of them after that.
//!
//! A shrinking list converts back at half the limit, so that a list near the limit does not convert
//! on every push and pop. Neither conversion copies anything: the ziplist becomes the first node,
//! and the last node becomes the ziplist.

pub(crate) mod builder;
pub mod rdb;

use std::iter::once;
use std::ops::{ControlFlow, Range};

use super::{DynValue, NodeProgress, ObjectType, StoredValue};
use crate::config::Config;
use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::os::{CACHE_LINE, prefetch, prefetch_bytes};
use crate::rdb::Slice;
use crate::resp::Reply;
use crate::structures::compression::{BlockCompressor, CompressedSizes};
use crate::structures::dict::Key;
use crate::structures::quicklist::{
    self, Elements, NodeContent, NodeLimit, NodeZiplist, Nodes, Quicklist, SharedElement,
};
pub use crate::structures::quicklist::{End, SearchCursor};
use crate::structures::shared::{MIN_SHARED_LEN, SharedValue};
use crate::text::IntOrBytes;

#[derive(Clone)]
pub enum List {
    Listpack(NodeZiplist),
    Quicklist(Box<Quicklist>),
}

const _: () = assert!(size_of::<List>() == 24);

#[inline]
fn node_limit(config: &Config) -> NodeLimit {
    NodeLimit::from_config(config.list_max_listpack_size)
}

impl Default for List {
    fn default() -> Self {
        Self::Listpack(NodeZiplist::default())
    }
}

impl List {
    fn from_quicklist(quicklist: Quicklist, config: &Config) -> Self {
        let mut list = Self::Quicklist(Box::new(quicklist));
        list.try_convert_to_listpack(1, config);
        list
    }

    /// The ziplists that hold the elements.
    #[inline]
    pub fn nodes(&self, from: End) -> Nodes<'_> {
        match self {
            Self::Listpack(ziplist) => Nodes::from_ziplist(ziplist, from),
            Self::Quicklist(quicklist) => quicklist.nodes(from),
        }
    }

    pub fn node_count(&self) -> usize {
        match self {
            Self::Listpack(_) => 1,
            Self::Quicklist(quicklist) => quicklist.node_count(),
        }
    }

    /// The elements, starting `depth` elements in from one end.
    #[inline(always)]
    pub fn iter_from(&self, from: End, depth: usize) -> Elements<'_> {
        match self {
            Self::Listpack(ziplist) => Nodes::from_ziplist(ziplist, from).into_elements(depth),
            Self::Quicklist(quicklist) => quicklist.iter_from(from, depth),
        }
    }

    pub fn iter(&self) -> Elements<'_> {
        self.iter_from(End::Head, 0)
    }

    /// Adds `count` elements to `reply`, starting `depth` elements in from one end.
    #[inline(always)]
    pub(crate) fn add_to_reply(&self, from: End, depth: usize, count: usize, reply: &mut Reply) {
        let mut elements = self.iter_from(from, depth);
        for _ in 0..count {
            self.add_next_to_reply(&mut elements, reply);
        }
    }

    /// Adds the next of `elements`, which iterates over this list, to `reply`.
    #[inline(always)]
    pub(crate) fn add_next_to_reply(&self, elements: &mut Elements<'_>, reply: &mut Reply) {
        let Some(element) = elements.next() else { return };
        if let IntOrBytes::Bytes(text) = element
            && text.len() >= MIN_SHARED_LEN
            && let Self::Quicklist(quicklist) = self
            && let Some(shared) = quicklist.get_shared_element(elements.remaining_nodes())
        {
            reply.add_shared_bulk(shared.to_blob_ref());
        } else {
            reply.add_bulk_value(element);
        }
    }

    /// The average cost of reading an element, if each node has its default size of 8 kB.
    #[inline]
    pub(crate) fn estimate_element_cost(&self) -> usize {
        const NODE_COST: usize = 8192 / BYTES_PER_COST_UNIT;
        match self {
            Self::Listpack(_) => 1,
            Self::Quicklist(quicklist) => 1 + NODE_COST * quicklist.node_count() / quicklist.len(),
        }
    }

    /// The element at one end, if it is shared.
    #[inline]
    pub(crate) fn get_shared_element(&self, end: End) -> Option<SharedElement> {
        let Self::Quicklist(quicklist) = self else { return None };
        let mut nodes = quicklist.nodes(end);
        if nodes.next()?.len() > 1 {
            return None;
        }
        quicklist.get_shared_element(nodes).cloned()
    }

    #[inline]
    pub fn get(&self, index: i64) -> Option<IntOrBytes<'_>> {
        self.iter_from(End::Head, self.resolve_index(index)?).next()
    }

    /// A negative index counts from the tail.
    #[inline]
    pub(crate) fn resolve_index(&self, index: i64) -> Option<usize> {
        let index = if index < 0 { index + self.len() as i64 } else { index };
        usize::try_from(index).ok().filter(|&index| index < self.len())
    }

    /// Searches the first `max_len` elements from one end, and passes the index of each that equals
    /// `element` to `visit`, until that breaks. Yields the cost of each node after its search.
    pub fn find_indexes_by_node(
        &self,
        element: IntOrBytes<'_>,
        from: End,
        max_len: usize,
        mut visit: impl FnMut(usize) -> ControlFlow<()>,
    ) -> impl Iterator<Item = usize> {
        let last = self.len().saturating_sub(1);
        let mut nodes = self.nodes(from);
        let mut offset = 0;
        std::iter::from_fn(move || {
            if offset >= max_len {
                return None;
            }
            nodes.read_next(|ziplist, decompression_cost| {
                let flow = quicklist::find_matches(ziplist, element, from)
                    .map(|(depth, _)| offset + depth)
                    .take_while(|&depth| depth < max_len)
                    .try_for_each(|depth| {
                        visit(if from == End::Head { depth } else { last - depth })
                    });
                offset += ziplist.len();
                flow.is_continue().then(|| quicklist::get_search_cost(ziplist) + decompression_cost)
            })?
        })
    }

    /// Pushes each of `elements` in turn, so at the head they end up in reverse order. Returns the
    /// new length.
    #[inline]
    pub fn push<'a, I>(&mut self, end: End, mut elements: I, config: &Config) -> usize
    where
        I: DoubleEndedIterator<Item = IntOrBytes<'a>> + ExactSizeIterator + Clone,
    {
        self.convert_for_insert(elements.clone(), config);
        match self {
            Self::Quicklist(quicklist) => {
                for element in elements {
                    quicklist.push(end, element);
                }
            }
            Self::Listpack(ziplist) if elements.len() == 1 => {
                if let Some(element) = elements.next() {
                    ziplist.insert(end.position_in(ziplist, 0), element);
                }
            }
            Self::Listpack(ziplist) if end == End::Head => {
                ziplist.insert_all(ziplist.start(), elements.rev())
            }
            Self::Listpack(ziplist) => ziplist.insert_all(ziplist.end(), elements),
        }
        self.len()
    }

    /// [`Self::push`] of an element that already has its node, which is kept unless the element is
    /// small enough to join others.
    pub(crate) fn push_shared(&mut self, end: End, element: SharedElement, config: &Config) {
        match self.prepare_for_node(&element, config) {
            Some(quicklist) => quicklist.push_node(end, NodeContent::Shared(element)),
            None => _ = self.push(end, once(IntOrBytes::Bytes(element.get_bytes())), config),
        }
    }

    /// [`Self::set`], with `element` as in [`Self::push_shared`].
    pub(crate) fn set_shared(
        &mut self,
        index: i64,
        element: SharedElement,
        config: &Config,
    ) -> bool {
        let resolved_index = self.resolve_index(index);
        match (self.prepare_for_node(&element, config), resolved_index) {
            (Some(quicklist), Some(index)) => {
                quicklist.replace_shared(index, element);
                true
            }
            _ => self.set(index, IntOrBytes::Bytes(element.get_bytes()), config),
        }
    }

    /// Returns the list as a quicklist if `element` needs a node of its own.
    fn prepare_for_node(
        &mut self,
        element: &SharedElement,
        config: &Config,
    ) -> Option<&mut Quicklist> {
        let element = IntOrBytes::Bytes(element.get_bytes());
        self.convert_for_insert(once(element), config);
        match self {
            Self::Quicklist(quicklist) if node_limit(config).is_large_element(element) => {
                Some(quicklist)
            }
            _ => None,
        }
    }

    /// Removes `count` elements from one end. There must be that many.
    #[inline]
    pub fn remove_from_end(&mut self, end: End, count: usize, config: &Config) {
        self.remove_elements(end, count);
        self.convert_after_shrink(config);
    }

    /// Removes every element outside `range`, which lies within the list.
    pub fn trim(&mut self, range: Range<usize>, config: &Config) {
        self.remove_elements(End::Tail, self.len() - range.end);
        self.remove_from_end(End::Head, range.start, config);
    }

    #[inline]
    fn remove_elements(&mut self, end: End, count: usize) {
        match self {
            _ if count == 0 => {}
            Self::Listpack(ziplist) => end.remove_from(ziplist, count),
            Self::Quicklist(quicklist) => quicklist.remove_from_end(end, count),
        }
    }

    /// Overwrites element `index`, if there is one.
    pub fn set(&mut self, index: i64, element: IntOrBytes<'_>, config: &Config) -> bool {
        self.convert_for_insert([element].into_iter(), config);
        let Some(index) = self.resolve_index(index) else { return false };
        match self {
            Self::Listpack(ziplist) => ziplist.replace(ziplist.position_at(index), element),
            Self::Quicklist(quicklist) => quicklist.replace(index, element),
        }
        self.convert_after_shrink(config);
        true
    }

    /// Inserts `element` on one side of the first element that equals `pivot`, and returns whether
    /// there is one. Returns `None` after `max_cost`, to be called again with `cursor`.
    pub fn insert(
        &mut self,
        pivot: IntOrBytes<'_>,
        side: End,
        element: IntOrBytes<'_>,
        cursor: &mut SearchCursor,
        max_cost: usize,
        config: &Config,
    ) -> Option<bool> {
        self.convert_for_insert([element].into_iter(), config);
        match self {
            Self::Listpack(ziplist) => {
                let Some(at) = ziplist.find(pivot, 1) else { return Some(false) };
                ziplist.insert(ziplist.skip(at, usize::from(side == End::Tail)), element);
                Some(true)
            }
            Self::Quicklist(quicklist) => {
                quicklist.insert_at_pivot(pivot, side, element, cursor, max_cost)
            }
        }
    }

    /// Removes up to `limit` elements that equal `element`, those nearest `from` first, and returns
    /// their number. Returns `None` after `max_cost`, to be called again with `cursor`.
    pub fn remove(
        &mut self,
        element: IntOrBytes<'_>,
        from: End,
        limit: usize,
        cursor: &mut SearchCursor,
        max_cost: usize,
        config: &Config,
    ) -> Option<usize> {
        let removed = match self {
            Self::Listpack(ziplist) => quicklist::remove_matches(ziplist, element, from, limit),
            Self::Quicklist(quicklist) => {
                quicklist.remove_matches(element, from, limit, cursor, max_cost)?
            }
        };
        if removed > 0 {
            self.convert_after_shrink(config);
        }
        Some(removed)
    }

    /// Converts to a quicklist if adding `elements` might exceed the node limit.
    #[inline]
    fn convert_for_insert<'a>(
        &mut self,
        elements: impl ExactSizeIterator<Item = IntOrBytes<'a>>,
        config: &Config,
    ) {
        let Self::Listpack(ziplist) = self else { return };
        let entries = ziplist.len() + elements.len();
        let bytes = ziplist.as_bytes().len() + elements.map(IntOrBytes::text_len).sum::<usize>();
        if !node_limit(config).allows_size(bytes, entries) {
            self.convert_to_quicklist(config);
        }
    }

    #[cold]
    fn convert_to_quicklist(&mut self, config: &Config) {
        let mut quicklist = Box::new(Quicklist::new(node_limit(config)));
        if let Self::Listpack(ziplist) = self {
            quicklist.push_node(End::Tail, std::mem::take(ziplist).into());
        }
        *self = Self::Quicklist(quicklist);
    }

    #[inline]
    fn convert_after_shrink(&mut self, config: &Config) {
        if matches!(self, Self::Quicklist(quicklist) if quicklist.node_count() == 1) {
            self.try_convert_to_listpack(2, config);
        }
    }

    /// Converts to a ziplist if there is one node, and `factor` times its size is within the limit.
    fn try_convert_to_listpack(&mut self, factor: usize, config: &Config) {
        let Self::Quicklist(quicklist) = self else { return };
        let limit = node_limit(config);
        let fits = |ziplist: &NodeZiplist| match limit {
            NodeLimit::Bytes(bytes) => ziplist.as_bytes().len() * factor <= bytes,
            NodeLimit::Entries(entries) => {
                let is_large_element = ziplist.len() == 1
                    && ziplist.iter().all(|element| limit.is_large_element(element));
                ziplist.len() * factor <= entries && !is_large_element
            }
        };
        if quicklist.node_count() <= 1 && quicklist.nodes(End::Head).all(fits) {
            let node = quicklist.pop_node(End::Head);
            *self = Self::Listpack(node.map(NodeContent::into_ziplist).unwrap_or_default());
        }
    }
}

impl DynValue for List {
    #[inline]
    fn len(&self) -> usize {
        match self {
            Self::Listpack(ziplist) => ziplist.len(),
            Self::Quicklist(quicklist) => quicklist.len(),
        }
    }

    fn encoding(&self) -> &'static str {
        match self {
            Self::Listpack(_) => "listpack",
            Self::Quicklist(_) => "quicklist",
        }
    }

    fn memory_usage(&self, samples: usize) -> usize {
        match self {
            Self::Listpack(ziplist) => ziplist.memory_usage(),
            Self::Quicklist(quicklist) => quicklist.memory_usage(samples),
        }
    }

    fn measure_compression(&self, samples: usize) -> CompressedSizes {
        match self {
            Self::Listpack(_) => CompressedSizes::default(),
            Self::Quicklist(quicklist) => quicklist.measure_compression(samples),
        }
    }

    fn as_single_block(&self) -> Option<&[u8]> {
        let Self::Listpack(ziplist) = self else { return None };
        Some(ziplist.as_bytes())
    }

    fn count_compressible_nodes(&self) -> usize {
        match self {
            Self::Listpack(_) => 0,
            Self::Quicklist(quicklist) => quicklist.node_count(),
        }
    }

    fn compress_node(
        &mut self,
        cursor: u128,
        includes_ends: bool,
        compress: &mut BlockCompressor<'_>,
    ) -> Option<NodeProgress> {
        let Self::Quicklist(quicklist) = self else { return None };
        let is_hot = quicklist.compress_node(cursor.try_into().ok()?, includes_ends, compress)?;
        Some(NodeProgress { next_cursor: cursor + 1, is_hot })
    }

    /// Nearly every list command works at one of the two ends.
    #[inline]
    fn prefetch(&self, _: Option<&Key>, depth: usize) -> bool {
        fn prefetch_ends(ziplist: &NodeZiplist) {
            let bytes = ziplist.as_bytes();
            prefetch_bytes(&bytes[..bytes.len().min(3 * CACHE_LINE)]);
            prefetch(&raw const bytes[bytes.len() - 1]);
        }
        match (self, depth) {
            (Self::Listpack(ziplist), _) => prefetch_ends(ziplist),
            (Self::Quicklist(quicklist), 0) => prefetch(&raw const **quicklist),
            (Self::Quicklist(quicklist), _) => {
                for end in [End::Head, End::Tail] {
                    if let Some(ziplist) = quicklist.nodes(end).peek_plain() {
                        prefetch_ends(ziplist);
                    }
                }
            }
        }
        matches!((self, depth), (Self::Quicklist(_), 0))
    }

    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool {
        rdb::save(self, slice)
    }

    fn digest(&self, _: i64, visit: &mut dyn FnMut(&[IntOrBytes<'_>])) {
        let mut nodes = self.nodes(End::Head);
        let mut indexes = 0..;
        let mut visit_node = |ziplist: &NodeZiplist, _| {
            for (element, index) in ziplist.iter().zip(&mut indexes) {
                visit(&[IntOrBytes::Int(index), element]);
            }
        };
        while nodes.read_next(&mut visit_node).is_some() {}
    }

    fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        match self {
            Self::Listpack(_) => true,
            Self::Quicklist(quicklist) => quicklist.free_incrementally(budget),
        }
    }

    fn defrag_step(&mut self, cursor: u64) -> u64 {
        match self {
            Self::Listpack(ziplist) => {
                ziplist.defrag_step();
                0
            }
            Self::Quicklist(quicklist) => quicklist.defrag_step(cursor as usize) as u64,
        }
    }
}

impl StoredValue for List {
    const TYPE: ObjectType = ObjectType::List;
}
