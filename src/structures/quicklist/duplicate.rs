//! A deep copy of a quicklist, a node at a time.

use super::{End, NodeContent, Quicklist};
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};

impl Quicklist {
    pub(crate) async fn duplicate(&self, budget: &Budget) -> Self {
        let mut copy = budget.wrap_temporary(Self::new(self.limit), Self::free_incrementally);
        let mut next = self.node_list.end(End::Head);
        while let Some(id) = next {
            next = self.node_list.neighbour(id, End::Tail);
            let content = self.node_list[id].ziplist.clone();
            let is_shared = matches!(content, NodeContent::Shared(_));
            let copied_len = if is_shared { 0 } else { content.memory_usage() };
            copy.push_node(End::Tail, content);
            budget.checkpoint(1 + copied_len / BYTES_PER_COST_UNIT).await;
        }
        copy.into_inner()
    }
}
