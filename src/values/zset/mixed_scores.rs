//! Lexicographic bounds in a set whose scores are not all equal.
//!
//! Its members are then not sorted, and Redis leaves the result unspecified. It must still depend
//! only on the members, because ZREMRANGEBYLEX and ZRANGESTORE are replayed. The usual searches
//! depend on the encoding and on the skiplist's nodes, which differ after a load.

use super::packed::skip_while_before;
use super::{Direction, PrefetchMode, ScoredMember, Zset};
use crate::text::IntBuffer;

/// This many members are searched in order, as a listpack of the default maximum size is.
const MAX_LINEAR_SEARCH_LEN: usize = 128;

impl Zset {
    fn get_by_rank(&self, rank: usize) -> ScoredMember<'_> {
        let mut items = self.iter_range(rank..rank + 1, Direction::Ascending, PrefetchMode::Scores);
        items.next().expect("`rank` lies within the set")
    }

    pub(super) fn has_mixed_scores(&self) -> bool {
        let len = self.len();
        len > 1 && self.get_by_rank(0).score() != self.get_by_rank(len - 1).score()
    }

    /// Returns the rank of the first member that is not `is_before` the bound, if the members are
    /// sorted. If they are not, it returns some rank that depends only on their order.
    pub(super) fn search_by_rank(&self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        let is_item_before =
            |item: ScoredMember<'_>| is_before(item.member().to_bytes(&mut IntBuffer::new()));
        let mut ranks = 0..self.len();
        while ranks.len() > MAX_LINEAR_SEARCH_LEN {
            let middle = ranks.start.midpoint(ranks.end);
            if is_item_before(self.get_by_rank(middle)) {
                ranks.start = middle + 1;
            } else {
                ranks.end = middle;
            }
        }
        let items = self.iter_range(ranks.clone(), Direction::Ascending, PrefetchMode::Members);
        ranks.start + skip_while_before(items, is_item_before).0
    }
}
