//! A stream: entries in order of id, read through consumer groups that track their position.
//!
//! ```text
//! Stream ──> entries     chunked map of nodes ──> a ziplist of about a hundred entries
//!            groups      name ──> last id delivered, pending entries, consumers
//!            producers   name ──> idempotency tokens of recent messages
//! ```
//!
//! Appending writes at the end of the last node and trimming drops the first, both in constant
//! time. Finding an id is a binary search over the nodes and another inside one.

mod entry_list;
mod group;
mod groups;
mod id;
mod node;
mod producers;
mod progress;
pub mod rdb;
mod trim;

use std::ops::{Add, Deref, DerefMut};

pub(crate) use entry_list::EntryList;
pub(crate) use group::{Consumer, ConsumerId, IdleCursor};
pub use group::{Delivery, Group};
pub(crate) use groups::Groups;
pub use id::{StreamId, StreamIdBuffer};
pub use node::{Entry, Node};
pub use producers::Producers;
pub(crate) use producers::Retention;
pub use progress::GroupProgress;
pub(crate) use progress::StreamBounds;
pub(crate) use trim::TrimResult;
pub use trim::{DeleteStrategy, TrimCursor, TrimSpec, TrimStrategy};

use super::{Duplicate, DynValue, NodeProgress, ObjectType, StoredValue};
use crate::config::Config;
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::os::heap::Charge;
use crate::os::prefetch;
use crate::rdb::Slice;
use crate::structures::compression::{BlockCompressor, CompressedSizes};
use crate::structures::dict::Key;
use crate::text::IntOrBytes;

#[derive(Clone)]
pub struct Stream(Box<StreamInner>);

/// The parts are separate so that a command can read entries while it changes a group.
#[derive(Clone)]
pub struct StreamInner {
    pub entries: EntryList,
    pub groups: Groups,
    pub producers: Producers,
    _charge: Charge<Self>,
}

impl Stream {
    pub fn new(config: &Config) -> Self {
        let producers = Producers::new(config);
        Self(Box::new(StreamInner {
            entries: EntryList::default(),
            groups: Groups::default(),
            producers,
            _charge: Charge::default(),
        }))
    }

    fn count_sampled_nodes(&self, samples: usize) -> usize {
        let node_count = self.entries.nodes.len();
        if samples == 0 { node_count } else { samples.min(node_count) }
    }

    pub fn check_invariants(&self) {
        self.entries.check_invariants();
        for (_, group) in self.groups.iter() {
            group.check_invariants();
        }
    }
}

impl Duplicate for Stream {
    async fn duplicate(&self, budget: &Budget) -> Self {
        let inner = StreamInner {
            entries: EntryList { nodes: Default::default(), ..self.entries },
            groups: Groups::default(),
            producers: self.producers.clone_without_tokens(),
            _charge: Charge::default(),
        };
        let mut copy = budget.wrap_temporary(Self(Box::new(inner)), Self::free_incrementally);
        let get_cost = |node: &Node| 2 + node.memory_usage() / BYTES_PER_COST_UNIT;
        self.entries.nodes.copy_into(&mut copy.entries.nodes, get_cost, budget).await;
        self.producers.copy_tokens_into(&mut copy.producers, budget).await;
        for (name, group) in self.groups.iter() {
            let group = group.duplicate(budget).await;
            copy.groups.add(name, group);
            budget.checkpoint(8).await;
        }
        copy.into_inner()
    }
}

impl Deref for Stream {
    type Target = StreamInner;

    #[inline]
    fn deref(&self) -> &StreamInner {
        &self.0
    }
}

impl DerefMut for Stream {
    #[inline]
    fn deref_mut(&mut self) -> &mut StreamInner {
        &mut self.0
    }
}

impl DynValue for Stream {
    fn len(&self) -> usize {
        self.entries.len()
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn memory_usage(&self, samples: usize) -> usize {
        let nodes = &self.entries.nodes;
        let sampled = self.count_sampled_nodes(samples);
        let bytes: usize = nodes.iter().take(sampled).map(|(_, node)| node.memory_usage()).sum();
        let entry_bytes = bytes.saturating_mul(nodes.len()).checked_div(sampled).unwrap_or(0);
        size_of::<StreamInner>()
            + nodes.memory_usage()
            + entry_bytes
            + self.groups.memory_usage()
            + self.producers.memory_usage()
    }

    fn measure_compression(&self, samples: usize) -> CompressedSizes {
        let nodes = &self.entries.nodes;
        let sampled = self.count_sampled_nodes(samples);
        let sizes = nodes.iter().take(sampled).map(|(_, node)| node.list.get_compressed_sizes());
        sizes.fold(CompressedSizes::default(), Add::add).extrapolate(sampled, nodes.len())
    }

    fn count_compressible_nodes(&self) -> usize {
        self.entries.nodes.len()
    }

    fn compress_node(
        &mut self,
        cursor: u128,
        includes_ends: bool,
        compress: &mut BlockCompressor<'_>,
    ) -> Option<NodeProgress> {
        let nodes = &mut self.entries.nodes;
        let end_ids = [nodes.iter().next()?.0, nodes.last()?.0];
        let node = nodes.ceiling_mut(StreamId::new((cursor >> 64) as u64, cursor as u64))?;
        let next_cursor = u128::from(node.master_id()).checked_add(1)?;
        let is_skipped = !includes_ends && end_ids.contains(&node.master_id());
        Some(NodeProgress { next_cursor, is_hot: is_skipped || node.list.compress(compress) })
    }

    /// Most commands work at the end of the stream.
    fn prefetch(&self, _: Option<&Key>, depth: usize) -> bool {
        match depth {
            0 => prefetch(&self.entries),
            1 | 2 => self.entries.nodes.prefetch_last(depth - 1),
            _ => {
                if let Some((_, node)) = self.entries.nodes.last() {
                    node.prefetch_ends();
                }
            }
        }
        depth < 3
    }

    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool {
        rdb::save(self, slice)
    }

    fn digest(&self, _: i64, visit: &mut dyn FnMut(&[IntOrBytes<'_>])) {
        let mut visit_part = |label: &str, id: StreamId, parts: &[IntOrBytes<'_>]| {
            let id = u128::from(id).to_le_bytes();
            visit(
                &[&[IntOrBytes::Bytes(label.as_bytes()), IntOrBytes::Bytes(&id)], parts].concat(),
            );
        };
        visit_part("last-id", self.entries.last_id, &[]);
        for entry in self.entries.iter_from(StreamId::MIN) {
            let fields: Vec<_> = entry.fields().flatten().collect();
            visit_part("entry", entry.id, &fields);
        }
        for (name, group) in self.groups.iter() {
            let name = IntOrBytes::Bytes(name);
            visit_part("group", group.progress.last_id, &[name]);
            for (id, delivery) in group.pending_from(StreamId::MIN) {
                let owner = IntOrBytes::Bytes(group.owner_name(delivery));
                visit_part("pending", id, &[name, owner]);
            }
        }
    }

    fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        self.entries.nodes.free_incrementally(budget);
        self.groups.free_incrementally(budget);
        self.producers.free_incrementally(budget);
        self.entries.nodes.is_empty() && self.groups.is_empty() && self.producers.is_empty()
    }

    fn defrag_step(&mut self, cursor: u64) -> u64 {
        self.entries.nodes.scan_mut(cursor as usize, Node::defrag_step) as u64
    }
}

impl StoredValue for Stream {
    const TYPE: ObjectType = ObjectType::Stream;
    const DELETES_WHEN_EMPTY: bool = false;
}
