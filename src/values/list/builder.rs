//! Builds a list from its elements, in order.

use super::{End, List, node_limit};
use crate::config::Config;
use crate::structures::quicklist::Quicklist;
use crate::text::IntOrBytes;

pub(crate) struct ListBuilder(Quicklist);

impl ListBuilder {
    pub fn new(config: &Config) -> Self {
        Self(Quicklist::new(node_limit(config)))
    }

    #[inline]
    pub fn push(&mut self, element: IntOrBytes<'_>) {
        self.0.push(End::Tail, element);
    }

    pub fn finish(self, config: &Config) -> List {
        List::from_quicklist(self.0, config)
    }
}
