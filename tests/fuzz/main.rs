//! Each fuzz target on its seeds and on a few seeded mutations of them, without libFuzzer.

mod targets;

use fastrand::Rng;

use targets::{TARGETS, Target, disk};

#[global_allocator]
static ALLOCATOR: kuai::Allocator = kuai::Allocator;

const MUTATION_COUNT: usize = 200;

fn mutate(target: &Target, seed: &[u8], rng: &mut Rng) -> Vec<u8> {
    target.mutate.filter(|_| rng.bool()).and_then(|mutator| mutator(seed, rng)).unwrap_or_else(
        || {
            let start = rng.usize(..=seed.len());
            let end = seed.len().min(start + rng.usize(..3));
            [&seed[..start], &[rng.u8(..)], &seed[end..]].concat()
        },
    )
}

/// Whether the target accepts the input.
fn run(target: &Target, input: &[u8]) -> bool {
    let result = std::panic::catch_unwind(|| (target.run)(input));
    result.unwrap_or_else(|_| panic!("{} fails on {}", target.name, input.escape_ascii()))
}

#[test]
fn every_target_accepts_its_seeds_and_survives_their_mutations() {
    for target in TARGETS {
        let seeds = (target.seeds)();
        let rng = &mut Rng::with_seed(1);
        for seed in &seeds {
            assert!(run(target, seed), "{} refuses {}", target.name, seed.escape_ascii());
        }
        for _ in 0..MUTATION_COUNT {
            run(target, &mutate(target, rng.choice(&seeds).unwrap(), rng));
        }
    }
}
