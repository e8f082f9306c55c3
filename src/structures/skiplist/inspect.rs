//! Inspection of the levels, spans and search paths, and the invariant checks.

use super::Skiplist;
use super::node::{Entry, MIN_NODE_LEN, NO_NODE, Node, NodeId, SPLIT_NODE_LEN};
use crate::structures::dict::Key;

/// One node as it is in memory.
#[derive(Clone, Copy)]
pub struct NodeView<'a> {
    /// The number by which links refer to this node.
    pub id: u32,
    node: &'a Node,
}

/// One entry of a node.
pub struct EntryView<'a> {
    pub entry: Entry<'a>,
    /// The members from this one up to the next entry of the level.
    pub span: usize,
    /// The node one level lower that starts with this member.
    pub(crate) down: Option<u32>,
}

/// What a search did on one level.
pub struct SearchStep<'a> {
    pub node: NodeView<'a>,
    /// The entry at which the search went down or, at the bottom, ended.
    pub index: usize,
    /// The spans passed over in this node. Their sum over all levels is the member's rank.
    pub skipped: usize,
}

impl<'a> NodeView<'a> {
    /// Zero at the bottom.
    pub fn level(self) -> usize {
        self.node.level()
    }

    pub fn entries(self) -> impl ExactSizeIterator<Item = EntryView<'a>> {
        let node = self.node;
        (0..node.len()).map(move |index| match node.level() {
            0 => EntryView { entry: node.entry(index), span: 1, down: None },
            _ => EntryView {
                entry: node.entry(index),
                span: node.span(index),
                down: Some(node.down(index)),
            },
        })
    }
}

impl Skiplist {
    /// The number of levels.
    pub fn height(&self) -> usize {
        self.levels.height()
    }

    /// The nodes of one level, following its links from the first. `level` is below the height.
    pub(crate) fn iter_level(&self, level: usize) -> impl Iterator<Item = NodeView<'_>> {
        let above = level + 1..self.height();
        let first = above.fold(self.levels.top, |id, _| self.levels[id].down(0));
        std::iter::successors(Some(self.node_view(first)), |view| {
            (view.node.next != NO_NODE).then(|| self.node_view(view.node.next))
        })
    }

    /// The search for `member`, from the top level down.
    pub fn search_path(&self, member: &Key<'_>) -> Option<Vec<SearchStep<'_>>> {
        let path = self.levels.find(self.get(member)?);
        let steps = path[..self.height()].iter().rev().map(|step| SearchStep {
            node: self.node_view(step.node),
            index: step.index,
            skipped: self.levels[step.node].span_before(step.index),
        });
        Some(steps.collect())
    }

    /// Panics unless every level is valid and the bottom one is consistent with the dict.
    pub fn check_invariants(&self) {
        self.members.check_invariants();
        let nodes: usize = (0..self.height()).map(|level| self.check_level(level)).sum();
        assert_eq!(nodes, self.levels.nodes.len(), "every node is on a level");
        assert_eq!(self.iter_level(self.height() - 1).count(), 1, "the top level is one node");

        let entries: Vec<_> = self.iter_level(0).flat_map(NodeView::entries).collect();
        assert_eq!((entries.len(), self.members.len()), (self.len(), self.len()));
        assert!(entries.is_sorted_by(|left, right| left.entry.compare(&right.entry).is_lt()));
        for view in entries {
            let record = self.members.get(&Key::new(view.entry.member.bytes()));
            assert!(is_same_entry(
                view.entry,
                Entry::from_record(record.expect("the dict has every member"))
            ));
        }
    }

    /// Returns the number of nodes on the level.
    fn check_level(&self, level: usize) -> usize {
        let min_len = if level + 1 < self.height() { MIN_NODE_LEN } else { 2 * level.min(1) };
        let mut previous = NO_NODE;
        for NodeView { id, node } in self.iter_level(level) {
            assert_eq!((node.level(), node.previous), (level, previous));
            assert!(
                (min_len..SPLIT_NODE_LEN).contains(&node.len()),
                "invalid node length {}",
                node.len()
            );
            previous = id;
        }
        if level > 0 {
            let mut below = self.iter_level(level - 1);
            for parent_entry in self.iter_level(level).flat_map(NodeView::entries) {
                let lower = below.next().expect("each entry has a node below it");
                assert_eq!(
                    (parent_entry.down, parent_entry.span),
                    (Some(lower.id), lower.node.total_span())
                );
                assert!(is_same_entry(parent_entry.entry, lower.node.entry(0)));
            }
            assert!(below.next().is_none(), "each node has an entry above it");
        }
        self.iter_level(level).count()
    }

    fn node_view(&self, id: NodeId) -> NodeView<'_> {
        NodeView { id, node: &self.levels[id] }
    }
}

fn is_same_entry(left: Entry<'_>, right: Entry<'_>) -> bool {
    left.score.to_bits() == right.score.to_bits() && left.member.address() == right.member.address()
}
