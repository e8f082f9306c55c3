//! A tournament tree that locates the next item to expire in a table.
//!
//! ```text
//! root                  [ 1200 ]
//! level 1      [ 5000   1200   none   ... ]         each the earliest of eight below
//! leaves       [ 5000 7000 ... ][ 3100 1200 ... ]   one for each group of buckets
//! ```
//!
//! Redis samples keys at random, so a few expired keys among many unexpired ones remain for
//! minutes. A heap would find them at once but costs a pointer per key. This tree costs under a
//! byte per key.
//!
//! A leaf is only a lower bound. Deleting an item or extending its expire time does not update the
//! tree; when the old bound is reached, the group is scanned and the bound recomputed.

use super::zeroed::ZeroedArray;

const FAN_OUT: usize = 8;

pub(crate) struct ExpireTree {
    /// The leaves first and the root last. Nodes hold a result of [`encode_priority`].
    levels: Vec<ZeroedArray<u64>>,
}

/// Encodes `expire_ms` so that the earliest is largest and zeroed memory means none.
#[inline]
fn encode_priority(expire_ms: i64) -> u64 {
    (i64::MAX - expire_ms.max(0)) as u64 + 1
}

impl ExpireTree {
    pub fn new(groups: usize) -> Self {
        let sizes =
            std::iter::successors(Some(groups), |&size| (size > 1).then(|| size.div_ceil(FAN_OUT)));
        Self { levels: sizes.map(ZeroedArray::new).collect() }
    }

    pub fn memory_usage(&self) -> usize {
        self.levels.iter().map(ZeroedArray::memory_usage).sum()
    }

    /// A lower bound on the expire times of all items.
    pub fn next_expire_ms(&self) -> Option<i64> {
        let root = self.levels.last()?[0];
        Some(i64::MAX - root.checked_sub(1)? as i64)
    }

    /// The group whose bound is [`Self::next_expire_ms`].
    pub(crate) fn earliest_group(&self) -> usize {
        self.descend(|children| {
            let max = children.iter().max();
            children.iter().position(|child| Some(child) == max).unwrap_or(0)
        })
    }

    /// A random group that has a bound, given that there is one.
    pub(crate) fn random_group(&self, rng: &mut fastrand::Rng) -> usize {
        self.descend(|children| {
            let mut bounded = (0..children.len()).filter(|&index| children[index] != 0);
            bounded.nth(rng.usize(..bounded.clone().count().max(1))).unwrap_or(0)
        })
    }

    fn descend(&self, mut choose: impl FnMut(&[u64]) -> usize) -> usize {
        let below_root = self.levels.iter().rev().skip(1);
        below_root.fold(0, |parent, level| parent * FAN_OUT + choose(children(level, parent)))
    }

    /// Lowers the bound of `group` to `expire_ms`, if that is earlier.
    #[inline]
    pub(crate) fn lower_bound_to(&mut self, group: usize, expire_ms: i64) {
        let (priority, mut index) = (encode_priority(expire_ms), group);
        for level in &mut self.levels {
            if level[index] >= priority {
                return;
            }
            level[index] = priority;
            index /= FAN_OUT;
        }
    }

    /// Replaces the bound of `group` by its exact earliest expire time.
    pub(crate) fn set_bound(&mut self, group: usize, earliest: Option<i64>) {
        let (mut priority, mut index) = (earliest.map_or(0, encode_priority), group);
        for level in &mut self.levels {
            if std::mem::replace(&mut level[index], priority) == priority {
                return;
            }
            index /= FAN_OUT;
            priority = children(level, index).iter().copied().max().unwrap_or(0);
        }
    }

    pub fn defrag_step(&mut self) {
        self.levels.iter_mut().for_each(ZeroedArray::defrag_step);
    }
}

fn children(level: &[u64], parent: usize) -> &[u64] {
    &level[parent * FAN_OUT..level.len().min((parent + 1) * FAN_OUT)]
}
