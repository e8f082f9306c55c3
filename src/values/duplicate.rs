//! Deep copies of values, in steps, for COPY.

use super::zset::{Layout, algebra};
use super::{ExtensionValue, Hash, List, RawString, Set, Zset};
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::structures::{Blob, Boxed};

/// The bytes of a string that are copied between two checkpoints.
const STRING_CHUNK_LEN: usize = 16 << 10;

/// `Clone` with checkpoints. The default is for a value that is cloned in one step.
pub(crate) trait Duplicate: Clone {
    async fn duplicate(&self, _budget: &Budget) -> Self {
        self.clone()
    }
}

impl Duplicate for ExtensionValue {}

impl Duplicate for RawString {
    async fn duplicate(&self, budget: &Budget) -> Self {
        // Cloning a shared string copies no bytes.
        let Self::Owned(blob) = self else { return self.clone() };
        let mut copy =
            budget.wrap_temporary(Blob::with_capacity(blob.len()), Blob::free_incrementally);
        for chunk in blob.chunks(STRING_CHUNK_LEN) {
            copy.extend_from_slice(chunk);
            budget.checkpoint(chunk.len() / BYTES_PER_COST_UNIT).await;
        }
        copy.into_inner().into()
    }
}

impl Duplicate for List {
    async fn duplicate(&self, budget: &Budget) -> Self {
        let Self::Quicklist(quicklist) = self else { return self.clone() };
        Self::Quicklist(Box::new(quicklist.duplicate(budget).await))
    }
}

impl Duplicate for Set {
    async fn duplicate(&self, budget: &Budget) -> Self {
        let Self::HashTable(table) = self else { return self.clone() };
        Self::HashTable(Boxed::new(table.duplicate(budget).await))
    }
}

impl Duplicate for Hash {
    async fn duplicate(&self, budget: &Budget) -> Self {
        let Self::HashTable(table) = self else { return self.clone() };
        Self::HashTable(Boxed::new(table.duplicate(budget).await))
    }
}

impl Duplicate for Zset {
    async fn duplicate(&self, budget: &Budget) -> Self {
        if matches!(self.layout(), Layout::Ziplist(_)) {
            return self.clone();
        }
        let members = self.iter().map(|scored| (scored.member(), scored.score()));
        let builder = algebra::collect_distinct(self.len(), members, budget).await;
        Self::build_skiplist(builder, budget).await
    }
}
