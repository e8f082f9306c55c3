//! Runs one seed in a process of its own, so that an abort or an endless loop is reported with its
//! seed.

use std::io::{Read, Seek};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::plan::Plan;
use crate::run::{run_plan, shrink_plan};

/// A worker that runs for longer is taken to be in an endless loop.
const WORKER_TIMEOUT: Duration = Duration::from_secs(120);

/// The lines of a shrunk trace that a failure prints.
const MAX_PRINTED_LINES: usize = 150;

pub fn read_variable(name: &str, default: u64) -> u64 {
    match std::env::var(name) {
        Ok(text) if !text.is_empty() => {
            text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}"))
        }
        _ => default,
    }
}

/// Returns the worker's output: as an error if the seed failed.
pub fn run_worker(seed: u64, action_count: u64, prints_trace: bool) -> Result<String, String> {
    let mut output_file = tempfile::tempfile().unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "worker::run_one_seed", "--ignored", "--nocapture"])
        .env("SEED", seed.to_string())
        .env("ACTIONS", action_count.to_string())
        .env("TRACE", u8::from(prints_trace).to_string())
        .stdout(std::process::Stdio::null())
        .stderr(output_file.try_clone().unwrap())
        .spawn()
        .unwrap();
    let deadline = Instant::now() + WORKER_TIMEOUT;
    let status = loop {
        if let Some(status) = child.try_wait().unwrap() {
            break status;
        }
        if Instant::now() > deadline {
            child.kill().unwrap();
        }
        std::thread::sleep(Duration::from_millis(5));
    };
    let mut output = String::new();
    output_file.rewind().unwrap();
    output_file.read_to_string(&mut output).unwrap();
    if status.success() {
        return Ok(output);
    }
    Err(format!(
        "{output}\nSeed {seed} failed ({status}). To repeat it:\n  \
         make simulate SEED={seed} SEEDS=1 ACTIONS={action_count}"
    ))
}

#[test]
#[ignore = "the other tests start it, once for each seed"]
fn run_one_seed() {
    let seed = read_variable("SEED", 0);
    let plan = Plan::generate(seed, read_variable("ACTIONS", 0) as usize);
    let outcome = run_plan(&plan);
    if read_variable("TRACE", 0) == 1 {
        eprintln!("{}", outcome.trace.join("\n"));
    }
    let Some(violation) = outcome.violation else { return };
    eprintln!("Seed {seed}: {violation}");
    if read_variable("SHRINK", 1) == 1 {
        std::panic::set_hook(Box::new(|_| {}));
        let plan = shrink_plan(plan, violation.invariant);
        let outcome = run_plan(&plan);
        eprintln!("Options: {}", plan.settings.get_node_options().join(" "));
        eprintln!("The end of the trace, shrunk to {} actions:", plan.steps.len());
        let first_line = outcome.trace.len().saturating_sub(MAX_PRINTED_LINES);
        eprintln!("{}", outcome.trace[first_line..].join("\n"));
        eprintln!("{}", outcome.violation.expect("a run repeats exactly"));
    }
    std::process::exit(1);
}
