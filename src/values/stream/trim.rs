//! Removing a stream's oldest entries.

use super::node::{EntryAction, Node};
use super::{StreamId, StreamInner};

/// Which entries are retained: MAXLEN or MINID.
#[derive(Clone, Copy, Debug)]
pub enum TrimStrategy {
    MaxLen(usize),
    MinId(StreamId),
}

/// How a deletion treats the consumer groups that still refer to an entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeleteStrategy {
    /// The entry is deleted and stays in the pending entries lists (PELs).
    #[default]
    KeepRef,
    /// The entry is deleted, and removed from every PEL.
    DelRef,
    /// The entry stays until every group has read and acknowledged it.
    Acked,
}

#[derive(Clone, Copy, Debug)]
pub struct TrimSpec {
    pub strategy: TrimStrategy,
    pub delete_strategy: DeleteStrategy,
    /// Only whole nodes are removed, unless `delete_strategy` requires checking each entry.
    pub approximate: bool,
    /// Trimming stops before a node that could take the number of removed entries past this.
    pub limit: usize,
}

pub struct TrimResult {
    pub removed: usize,
    /// Every entry below this was considered, and no other.
    pub stopped_at: StreamId,
}

/// The state of a trim between its steps.
pub struct TrimCursor {
    removed_count: usize,
    /// No node before this is considered again.
    next_id: StreamId,
}

impl Default for TrimCursor {
    fn default() -> Self {
        Self { removed_count: 0, next_id: StreamId::MIN }
    }
}

impl TrimSpec {
    /// Whether the strategy retains no entry of `node`, in a stream of `len` entries.
    #[inline]
    fn can_remove_node(&self, node: &Node, len: usize) -> bool {
        match self.strategy {
            TrimStrategy::MaxLen(count) => len - node.live_count() >= count,
            TrimStrategy::MinId(id) => node.master_id() < id && node.last_stored_id() < id,
        }
    }

    /// The cost of freeing `node`, or of looking up each of its entries in the groups.
    #[inline]
    fn get_node_cost(&self, node: &Node, group_count: usize) -> usize {
        match self.delete_strategy {
            DeleteStrategy::KeepRef => 8,
            _ => node.live_count() * (1 + 2 * group_count),
        }
    }
}

impl StreamInner {
    /// Whether a trim could cost more than `max_cost`, apart from the node in which it stops.
    #[inline]
    pub(crate) fn is_trim_long(&self, options: &TrimSpec, max_cost: usize) -> bool {
        let (mut removed_count, mut cost) = (0, 0);
        for (_, node) in self.entries.nodes.iter() {
            if removed_count > options.limit
                || !options.can_remove_node(node, self.entries.len - removed_count)
            {
                break;
            }
            cost += options.get_node_cost(node, self.groups.len());
            if cost > max_cost {
                return true;
            }
            // With ACKED, every entry of the node may have to stay.
            if options.delete_strategy != DeleteStrategy::Acked {
                removed_count += node.live_count();
            }
        }
        false
    }

    /// Trims the stream. Returns `None` after `max_cost`, to be called again with `cursor`.
    pub fn trim(
        &mut self,
        options: &TrimSpec,
        cursor: &mut TrimCursor,
        max_cost: usize,
    ) -> Option<TrimResult> {
        let Self { entries, groups, .. } = self;
        let initial_len = entries.len + cursor.removed_count;
        let mut next = Some(cursor.next_id);
        let mut stopped_at = None;
        let mut finished = false;
        let mut cost = 0;
        let whole_nodes = options.delete_strategy == DeleteStrategy::KeepRef;
        while stopped_at.is_none()
            && let Some(node) = next.and_then(|id| entries.nodes.ceiling_mut(id))
        {
            let (base, live_count) = (node.master_id(), node.live_count());
            if cost >= max_cost && !finished {
                *cursor = TrimCursor { removed_count: initial_len - entries.len, next_id: base };
                return None;
            }
            cost += options.get_node_cost(node, groups.len());
            let can_remove_node = options.can_remove_node(node, entries.len);
            let over_limit = initial_len - entries.len + live_count > options.limit;
            if finished || over_limit || (options.approximate && whole_nodes && !can_remove_node) {
                stopped_at = Some(base);
                break;
            }
            if can_remove_node && whole_nodes {
                entries.len -= live_count;
            } else {
                node.delete_entries(node.head(), |id| {
                    let is_retained = match options.strategy {
                        TrimStrategy::MaxLen(count) => entries.len <= count,
                        TrimStrategy::MinId(min_id) => id >= min_id,
                    };
                    if is_retained
                        || (options.delete_strategy == DeleteStrategy::Acked
                            && groups.is_undelivered(id))
                    {
                        stopped_at = Some(id);
                        EntryAction::Stop
                    } else if groups.prepare_delete(id, options.delete_strategy) {
                        entries.len -= 1;
                        EntryAction::Delete
                    } else {
                        EntryAction::Keep
                    }
                });
            }
            if (can_remove_node && whole_nodes) || node.live_count() == 0 {
                entries.nodes.remove(base);
            }
            next = base.next();
            finished = !can_remove_node;
        }
        Some(TrimResult {
            removed: initial_len - entries.len,
            stopped_at: stopped_at.unwrap_or(StreamId::MAX),
        })
    }
}
