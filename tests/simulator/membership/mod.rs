//! Redis Cluster under faults: up to 100 engines, with their bus and their replication links.
//! `docs/testing.md` describes the invariants.

mod faults;
mod host;
mod invariants;
mod network;
mod scenarios;
mod world;

use std::time::{Duration, Instant};

use crate::worker::read_variable;
use faults::run_seed;

#[test]
fn fixed_seeds_keep_every_invariant() {
    for (seed, node_count) in [(1, 4), (2, 6), (3, 9)] {
        run_seed(seed, node_count, 25);
    }
}

#[test]
fn two_runs_of_a_seed_end_in_the_same_state() {
    assert_eq!(run_seed(4, 5, 10), run_seed(4, 5, 10));
}

#[test]
#[ignore = "`make simulate` runs it"]
fn simulate() {
    let started = Instant::now();
    let duration = Duration::from_secs(read_variable("SIMULATE_SECONDS", 60));
    let seeds = (read_variable("SEED", 0)..).take(read_variable("SEEDS", u64::MAX) as usize);
    for seed in seeds.take_while(|_| started.elapsed() < duration) {
        let default_node_count = match seed % 200 {
            100 => 100,
            50 | 150 => 40,
            remainder => 3 + remainder % 13,
        };
        let node_count = read_variable("NODES", default_node_count) as usize;
        println!("cluster seed {seed}: {node_count} nodes");
        let summary = run_seed(seed, node_count, read_variable("ACTIONS", 60) as usize);
        println!("    {}", summary.lines().next().unwrap());
    }
}
