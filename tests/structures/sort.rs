//! The incremental sort against the standard one, and the long vectors that it works on.

use std::cell::Cell;

use fastrand::Rng;
use kuai::os::budget::Budget;
use kuai::os::heap::used_bytes;
use kuai::os::large_vec::{TemporaryVec, free_vec_incrementally};
use kuai::structures::sort::{sort_by, sort_window};

const PATTERN_COUNT: usize = 8;

fn generate_items(pattern: usize, len: usize, rng: &mut Rng) -> Vec<usize> {
    let outlier_index = rng.usize(..=len);
    let generate_item = |index: usize| match pattern {
        0 => rng.usize(..),
        1 => rng.usize(..3),
        2 => 7,
        3 => index,
        4 => (len - index) / 2,
        5 => index.min(len - index),
        6 => index % 100,
        _ if index == outlier_index => 0,
        _ => index,
    };
    (0..len).map(generate_item).collect()
}

#[test]
fn sort_matches_the_standard_sort() {
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        // A high item cost shortens the steps, so that a short input is partitioned many times.
        let (item_cost, max_len) = [(1, 3000), (100, 300), (5000, 30)][rng.usize(..3)];
        let len = rng.usize(..max_len);
        let mut items = generate_items(seed as usize % PATTERN_COUNT, len, &mut rng);
        let mut expected = items.clone();
        expected.sort_unstable();
        let start = rng.usize(..=len);
        let window = start..rng.usize(start..=len);
        let mut selected = items.clone();
        Budget::run_in_steps(0, async |budget| {
            sort_by(&mut items, usize::cmp, item_cost, budget).await;
            sort_window(&mut selected, window.clone(), usize::cmp, item_cost, budget).await;
        });
        assert_eq!(items, expected, "seed {seed}");
        assert_eq!(selected[window.clone()], expected[window], "seed {seed}");
        selected.sort_unstable();
        assert_eq!(selected, expected, "seed {seed}: the items changed");
    }
}

#[test]
fn sort_bounds_its_comparisons_in_total_and_per_step() {
    const LEN: usize = 1 << 15;
    for pattern in 0..PATTERN_COUNT {
        for (window, max_per_item) in [(0..LEN, 22), (0..10, 5)] {
            let mut items = generate_items(pattern, LEN, &mut Rng::with_seed(1));
            let (total_count, step_count, last_remaining) =
                (Cell::new(0), Cell::new(0), Cell::new(0));
            Budget::run_to_end(async |budget| {
                let compare = |left: &usize, right: &usize| {
                    if last_remaining.replace(budget.get_remaining()) != budget.get_remaining() {
                        step_count.set(0);
                    }
                    total_count.update(|count| count + 1);
                    step_count.update(|count| count + 1);
                    assert!(step_count.get() < 25_000, "pattern {pattern}: no checkpoint");
                    left.cmp(right)
                };
                sort_window(&mut items, window, compare, 1, budget).await;
            });
            assert!(total_count.get() <= max_per_item * LEN, "pattern {pattern}: {total_count:?}");
        }
    }
}

#[test]
fn temporary_vec_keeps_its_items_while_growing_and_frees_them() {
    let bytes_before = used_bytes();
    Budget::run_in_steps(0, async |budget| {
        let mut items = TemporaryVec::with_capacity(0, budget);
        for start in (0..400_000u64).step_by(1000) {
            items.reserve_in_steps(1000).await;
            assert!(start < 20_000 || items.capacity() - items.len() >= 1000);
            items.extend(start..start + 1000);
        }
        assert!(items.iter().copied().eq(0..400_000));
    });
    assert_eq!(used_bytes(), bytes_before);
}

#[test]
fn freeing_a_vec_in_steps_preserves_the_remaining_items() {
    let mut items = vec![[1u8; 7]; 500_000];
    let mut step_count = 0;
    while !free_vec_incrementally(&mut items, &mut 128) {
        assert_eq!(items.last(), Some(&[1; 7]));
        step_count += 1;
    }
    assert!((10..40).contains(&step_count), "{step_count} steps");
}
