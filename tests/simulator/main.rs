//! A deterministic simulation: several engines in one thread, on a simulated clock, disk and
//! network, under random commands and faults. `docs/testing.md` describes the invariants.
//!
//! ```text
//!   seed ─> plan ─> cluster ─> node: process, disk, connections
//!                                │ what a primary executed
//!                                v
//!                             history ─> reference engine ─> expected replies and data sets
//! ```

#[path = "../behaviour/command_generator.rs"]
mod command_generator;
#[path = "../behaviour/disk.rs"]
#[allow(dead_code, reason = "the behaviour tests use the rest")]
mod disk;
#[path = "../common/value.rs"]
mod value;

mod aof_thread;
mod cluster;
mod durability;
mod environment;
mod flow_control;
mod history;
mod info;
mod membership;
mod network;
mod node;
mod plan;
mod process;
mod progress;
mod reference;
mod removal;
mod replies;
mod request;
mod run;
mod settings;
mod transport;
mod violation;
mod worker;
mod workload;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use worker::{read_variable, run_worker};

#[global_allocator]
static ALLOCATOR: kuai::Allocator = kuai::Allocator;

/// The actions in a run of `make test`, and by default in one of `make simulate`.
const SHORT_ACTION_COUNT: u64 = 200;
const LONG_ACTION_COUNT: u64 = 500;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

#[test]
fn fixed_seeds_keep_every_invariant() {
    for seed in 1..=4 {
        if let Err(report) = run_worker(seed, SHORT_ACTION_COUNT, false) {
            panic!("{report}");
        }
    }
}

#[test]
fn two_runs_of_a_seed_give_the_same_trace() {
    let run =
        || run_worker(7, SHORT_ACTION_COUNT, true).unwrap_or_else(|report| panic!("{report}"));
    let (first, second) = (run(), run());
    assert!(first.lines().count() as u64 > SHORT_ACTION_COUNT);
    for (first_line, second_line) in first.lines().zip(second.lines()) {
        assert_eq!(first_line, second_line);
    }
    assert_eq!(first.len(), second.len());
}

/// The CPU time of the workers that have ended.
#[allow(unsafe_code)]
fn get_worker_cpu_seconds() -> i64 {
    // SAFETY: `rusage` is plain integers, and `getrusage` writes only to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    usage.ru_utime.tv_sec + usage.ru_stime.tv_sec
}

#[test]
#[ignore = "`make simulate` runs it"]
fn simulate() {
    let started = Instant::now();
    let duration = Duration::from_secs(read_variable("SIMULATE_SECONDS", 60));
    let first_seed = read_variable("SEED", 0);
    let end_seed = first_seed.saturating_add(read_variable("SEEDS", u64::MAX));
    let action_count = read_variable("ACTIONS", LONG_ACTION_COUNT);
    let prints_trace = read_variable("TRACE", 0) == 1;
    let max_failure_count = read_variable("FAILURES", 1);
    let next_seed = AtomicU64::new(first_seed);
    let passed_count = AtomicU64::new(0);
    let failure_count = AtomicU64::new(0);
    let last_report = Mutex::new(started);
    let print_progress = || {
        println!(
            "{} seeds passed and {} failed, in {} s and {} s of CPU time",
            passed_count.load(Relaxed),
            failure_count.load(Relaxed),
            started.elapsed().as_secs(),
            get_worker_cpu_seconds()
        );
    };
    let run_seeds = || {
        while started.elapsed() < duration && failure_count.load(Relaxed) < max_failure_count {
            let seed = next_seed.fetch_add(1, Relaxed);
            if seed >= end_seed {
                return;
            }
            match run_worker(seed, action_count, prints_trace) {
                Ok(output) => {
                    passed_count.fetch_add(1, Relaxed);
                    print!("{output}");
                }
                Err(report) => {
                    failure_count.fetch_add(1, Relaxed);
                    println!("{report}");
                }
            }
            let mut last_report = last_report.lock().unwrap();
            if last_report.elapsed() >= PROGRESS_INTERVAL {
                *last_report = Instant::now();
                print_progress();
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..read_variable("SIMULATE_JOBS", 1) {
            scope.spawn(run_seeds);
        }
    });
    print_progress();
    assert_eq!(failure_count.into_inner(), 0, "a seed failed");
}
