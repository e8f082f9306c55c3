//! An incremental sort, in place.
//!
//! It is a quicksort whose partitioning passes can be suspended. A part that is short enough for one
//! step goes to the standard library, and a part outside the requested positions is left unsorted.
//!
//! In both functions `item_cost` is 1, or more if comparing two items reads long strings. Equal items
//! end in no specified order.

use std::cmp::Ordering;
use std::ops::Range;

use fastrand::Rng;

use super::dict::hash;
use crate::os::budget::Budget;

/// This many items of cost 1 are sorted, or partitioned, in one step.
const STEP_LEN: usize = 1024;

/// The cost of sorting an item within one step.
const SORT_COST: usize = 2;

/// A pivot is the median of this many random items.
const PIVOT_SAMPLE_LEN: usize = 31;

/// Sorts `items`.
#[inline]
pub async fn sort_by<T: Copy>(
    items: &mut [T],
    compare: impl Fn(&T, &T) -> Ordering,
    item_cost: usize,
    budget: &Budget,
) {
    if items.len() > get_step_len(item_cost) {
        return Box::pin(quicksort(items, 0..items.len(), compare, item_cost, budget)).await;
    }
    // The stable sort merges runs that are already in order, as each source of a union is.
    items.sort_by(compare);
    budget.checkpoint(items.len() * item_cost * SORT_COST).await;
}

/// Moves to `window` the items that a full sort would, in order. The other items are only
/// partitioned, in linear time.
#[inline]
pub async fn sort_window<T: Copy>(
    items: &mut [T],
    window: Range<usize>,
    compare: impl Fn(&T, &T) -> Ordering,
    item_cost: usize,
    budget: &Budget,
) {
    if items.len() > get_step_len(item_cost) {
        return Box::pin(quicksort(items, window, compare, item_cost, budget)).await;
    }
    sort_in_one_step(items, window, &compare);
    budget.checkpoint(items.len() * item_cost * SORT_COST).await;
}

#[inline]
fn get_step_len(item_cost: usize) -> usize {
    (STEP_LEN / item_cost).max(2)
}

fn sort_in_one_step<T>(
    items: &mut [T],
    window: Range<usize>,
    compare: &impl Fn(&T, &T) -> Ordering,
) {
    if window.is_empty() {
        return;
    }
    if window.end < items.len() {
        items.select_nth_unstable_by(window.end, compare);
    }
    if window.start > 0 {
        items[..window.end].select_nth_unstable_by(window.start, compare);
    }
    items[window].sort_unstable_by(compare);
}

/// Its callers box it, which keeps their futures small.
async fn quicksort<T: Copy>(
    items: &mut [T],
    window: Range<usize>,
    compare: impl Fn(&T, &T) -> Ordering,
    item_cost: usize,
    budget: &Budget,
) {
    if window.is_empty() || sort_if_monotonic(items, &compare, item_cost, budget).await {
        return;
    }
    // The hash key is secret, so a client cannot choose an input that takes quadratic time.
    let mut rng = Rng::with_seed(hash(&items.len().to_le_bytes()));
    let mut unsorted_parts = Vec::from_iter(Some(0..items.len()));
    while let Some(Range { start, end }) = unsorted_parts.pop() {
        if end <= window.start || window.end <= start {
            continue;
        }
        // No item of a part is less than the item before that part.
        let lower_bound = start.checked_sub(1).map(|index| items[index]);
        let part = &mut items[start..end];
        if part.len() <= get_step_len(item_cost) {
            let part_window = window.start.saturating_sub(start)..window.end.min(end) - start;
            sort_in_one_step(part, part_window, &compare);
            budget.checkpoint(part.len() * item_cost * SORT_COST).await;
            continue;
        }
        part.swap(0, choose_pivot(part, &compare, item_cost, &mut rng));
        let (pivot, rest) = (part[0], &mut part[1..]);
        if lower_bound.is_some_and(|bound| compare(&bound, &pivot).is_eq()) {
            // The pivot is the minimum, so the items that equal it need no more sorting.
            let is_equal = |item: &T| compare(item, &pivot).is_le();
            let equal_count = partition(rest, is_equal, item_cost, budget).await;
            unsorted_parts.push(start + 1 + equal_count..end);
        } else {
            let is_less = |item: &T| compare(item, &pivot).is_lt();
            let less_count = partition(rest, is_less, item_cost, budget).await;
            part.swap(0, less_count);
            unsorted_parts.extend([start + less_count + 1..end, start..start + less_count]);
        }
    }
}

/// Sorts `items` in linear time if they are ascending or descending, and returns whether they were.
async fn sort_if_monotonic<T>(
    items: &mut [T],
    compare: &impl Fn(&T, &T) -> Ordering,
    item_cost: usize,
    budget: &Budget,
) -> bool {
    let (len, step_len) = (items.len(), get_step_len(item_cost));
    let is_descending = compare(&items[0], &items[len - 1]).is_gt();
    let out_of_order = if is_descending { Ordering::Less } else { Ordering::Greater };
    for start in (0..len).step_by(step_len) {
        let step_items = &items[start..len.min(start + step_len + 1)];
        if !step_items.is_sorted_by(|left, right| compare(left, right) != out_of_order) {
            return false;
        }
        budget.checkpoint(step_items.len() * item_cost).await;
    }
    if is_descending {
        let (front, back) = items.split_at_mut(len / 2);
        for (front, back) in front.chunks_mut(STEP_LEN).zip(back.rchunks_mut(STEP_LEN)) {
            for (left, right) in front.iter_mut().zip(back.iter_mut().rev()) {
                std::mem::swap(left, right);
            }
            budget.checkpoint(front.len()).await;
        }
    }
    true
}

fn choose_pivot<T>(
    items: &[T],
    compare: &impl Fn(&T, &T) -> Ordering,
    item_cost: usize,
    rng: &mut Rng,
) -> usize {
    let mut indexes: [usize; PIVOT_SAMPLE_LEN] = std::array::from_fn(|_| rng.usize(..items.len()));
    let sample = &mut indexes[..PIVOT_SAMPLE_LEN.min(get_step_len(item_cost))];
    let compare_at = |&left: &usize, &right: &usize| compare(&items[left], &items[right]);
    *sample.select_nth_unstable_by(sample.len() / 2, compare_at).1
}

/// Moves the items for which `is_left` is true to the front, and returns their count.
async fn partition<T: Copy>(
    items: &mut [T],
    is_left: impl Fn(&T) -> bool,
    item_cost: usize,
    budget: &Budget,
) -> usize {
    let step_len = get_step_len(item_cost);
    let mut left_count = 0;
    for start in (0..items.len()).step_by(step_len) {
        let end = items.len().min(start + step_len);
        left_count = extend_partition(&mut items[..end], start, left_count, &is_left);
        budget.checkpoint((end - start) * item_cost).await;
    }
    left_count
}

/// Lomuto's scheme, from index `start`. It swaps unconditionally, since a branch on the comparison
/// would be mispredicted half the time.
#[inline(never)]
fn extend_partition<T: Copy>(
    items: &mut [T],
    start: usize,
    mut left_count: usize,
    is_left: &impl Fn(&T) -> bool,
) -> usize {
    for index in start..items.len() {
        let is_left = is_left(&items[index]);
        items.swap(index, left_count);
        left_count += usize::from(is_left);
    }
    left_count
}
