//! Sorting the elements.
//!
//! Each element is first given a 64-bit sort key that decides nearly every comparison, so the sort
//! works on one dense array and rarely dereferences a string.

use std::ops::Range;

use super::string_arena::StringArena;
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::os::locale::make_collation_key;
use crate::resp::Error;
use crate::structures::sort::sort_window;
use crate::text::parse_double;

/// Collating a string costs this many times as much as copying it.
const COLLATION_COST: usize = 16;

/// The sort key of an element, and its index.
pub(crate) type KeyedIndex = (u64, usize);

#[derive(Clone, Copy, Default)]
pub(crate) struct SortOrder {
    pub(crate) descending: bool,
    /// As strings, not as numbers.
    pub alphabetic: bool,
    /// Strings are compared by `locale-collate`, not by bytes.
    pub(crate) uses_locale: bool,
    /// Ties in weight are broken by the elements' bytes, as they always are in a numeric sort.
    pub(crate) is_total: bool,
}

impl SortOrder {
    /// Fills `keyed_indexes`, so that its positions in `window` are in sorted order. Elements are
    /// compared by `weights`, if given.
    pub(crate) async fn sort_indexes(
        self,
        elements: &StringArena,
        weights: Option<&StringArena>,
        window: Range<usize>,
        keyed_indexes: &mut Vec<KeyedIndex>,
        budget: &Budget,
    ) -> Result<(), Error> {
        let mut weights = weights.unwrap_or(elements);
        let mut collation_keys;
        if self.alphabetic && self.uses_locale {
            let arena = StringArena::with_capacity(weights.len());
            collation_keys = budget.wrap_temporary(arena, StringArena::free_incrementally);
            make_collation_keys(weights, &mut collation_keys, budget).await;
            weights = &collation_keys;
        }
        let invert_mask = if self.descending { u64::MAX } else { 0 };
        keyed_indexes.reserve_exact(weights.len());
        let prefix_len =
            if self.alphabetic { get_common_prefix_len(weights, budget).await } else { 0 };
        for (index, weight) in weights.iter().enumerate() {
            let sort_key = if self.alphabetic {
                string_sort_key(&weight[prefix_len..])
            } else {
                numeric_sort_key(weights.get(index))?
            };
            keyed_indexes.push((sort_key ^ invert_mask, index));
            budget.checkpoint(1 + weight.len() / BYTES_PER_COST_UNIT).await;
        }
        let tie_breakers = if self.alphabetic { weights } else { elements };
        let break_tie = |left: usize, right: usize| {
            let mut order = tie_breakers.get(left).cmp(&tie_breakers.get(right));
            if order.is_eq() && self.is_total {
                order = elements.get(left).cmp(&elements.get(right));
            }
            if self.descending { order.reverse() } else { order }.then(left.cmp(&right))
        };
        let compare = |left: &KeyedIndex, right: &KeyedIndex| {
            left.0.cmp(&right.0).then_with(|| break_tie(left.1, right.1))
        };
        sort_window(keyed_indexes, window, compare, tie_breakers.get_string_cost(), budget).await;
        Ok(())
    }
}

async fn make_collation_keys(strings: &StringArena, keys: &mut StringArena, budget: &Budget) {
    for index in 0..strings.len() {
        let cost = match strings.get(index) {
            Some(text) => keys.push_joined(&[&make_collation_key(text)]),
            None => keys.push(None),
        };
        budget.checkpoint(cost * COLLATION_COST).await;
    }
}

/// Strings often share a prefix, such as `user:`, which the sort key skips.
async fn get_common_prefix_len(strings: &StringArena, budget: &Budget) -> usize {
    let mut strings = strings.iter();
    let mut prefix = strings.next().unwrap_or_default();
    for text in strings {
        let len = prefix.iter().zip(text).take_while(|(left, right)| left == right).count();
        if len == 0 {
            return 0;
        }
        prefix = &prefix[..len];
        // The bytes are compared one at a time, which is slower than a copy.
        budget.checkpoint(1 + 8 * len / BYTES_PER_COST_UNIT).await;
    }
    prefix.len()
}

fn string_sort_key(text: &[u8]) -> u64 {
    let mut prefix = [0; 8];
    for (target, &byte) in prefix.iter_mut().zip(text) {
        *target = byte;
    }
    u64::from_be_bytes(prefix)
}

/// A missing weight counts as 0.
fn numeric_sort_key(text: Option<&[u8]>) -> Result<u64, Error> {
    let number = text
        .map_or(Some(0.0), parse_double)
        .ok_or_else(|| Error::new("ERR One or more scores can't be converted into double"))?;
    // Adding zero turns -0 into 0. The bits of a negative double then sort backwards, so they are
    // inverted, and the sign bit is set on the others to sort them higher.
    let bits = (number + 0.0).to_bits();
    Ok(if number < 0.0 { !bits } else { bits | 1 << 63 })
}
