use std::collections::HashSet;

use fastrand::Rng;
use kuai::os::budget::Budget;
use kuai::structures::SampleSpec;

/// Samples from the numbers below `len`.
fn collect_sample(spec: SampleSpec, len: usize, random_access: bool, rng: &mut Rng) -> Vec<usize> {
    let mut items = Vec::new();
    let emit = |item| {
        items.push(item);
        1
    };
    Budget::run_in_steps(0, async |budget| {
        if random_access {
            let get_random = |rng: &mut Rng| {
                let item = rng.usize(..len);
                (item, item)
            };
            spec.sample_by_random_access(len, 0..len, get_random, rng, budget, emit).await;
        } else {
            spec.sample_by_scan(len, 0..len, rng, budget, emit).await;
        }
    });
    items
}

#[test]
fn sample_length_equals_sample_size() {
    let mut rng = Rng::with_seed(1);
    for random_access in [false, true] {
        for (len, count) in (0..30).flat_map(|len| (0..35).map(move |count| (len, count))) {
            let distinct =
                collect_sample(SampleSpec::Distinct(count), len, random_access, &mut rng);
            assert_eq!(distinct.len(), count.min(len));
            assert_eq!(distinct.iter().collect::<HashSet<_>>().len(), distinct.len());
            let with_replacement =
                collect_sample(SampleSpec::WithReplacement(count), len, random_access, &mut rng);
            assert_eq!(with_replacement.len(), if len == 0 { 0 } else { count });
            assert_eq!(with_replacement.len(), SampleSpec::WithReplacement(count).sample_size(len));
        }
    }
}

#[test]
fn sampling_is_uniform() {
    let mut rng = Rng::with_seed(2);
    for random_access in [false, true] {
        for spec in [
            SampleSpec::ONE,
            SampleSpec::Distinct(4),
            SampleSpec::Distinct(15),
            SampleSpec::WithReplacement(40),
        ] {
            let mut counts = [0; 20];
            for _ in 0..24_000 / spec.sample_size(20) {
                for item in collect_sample(spec, 20, random_access, &mut rng) {
                    counts[item] += 1;
                }
            }
            assert!(counts.iter().all(|seen| (1050..1350).contains(seen)), "{spec:?}: {counts:?}");
        }
    }
}

#[test]
fn a_sample_that_spans_several_shards_is_distinct() {
    let sample = collect_sample(SampleSpec::Distinct(10_000), 40_000, true, &mut Rng::with_seed(3));
    assert_eq!((sample.len(), HashSet::<_>::from_iter(&sample).len()), (10_000, 10_000));
}
