//! Running a plan, and shrinking one that fails.

use std::time::{Duration, Instant};

use crate::cluster::Cluster;
use crate::environment::Environment;
use crate::plan::{Action, Plan};
use crate::progress::check_progress;
use crate::violation::{Invariant, Violation};

/// Shrinking stops after this long, with the shortest plan so far.
const MAX_SHRINK_TIME: Duration = Duration::from_secs(30);

pub struct Outcome {
    pub trace: Vec<String>,
    pub violation: Option<Violation>,
}

/// Runs `plan` on a new thread, so that it starts with an empty arena.
pub fn run_plan(plan: &Plan) -> Outcome {
    let mut trace = Vec::new();
    let run = || {
        let mut cluster = Cluster::new(Environment::new(&plan.settings, &mut trace));
        for step in &plan.steps {
            cluster.run_step(step);
        }
        check_progress(&mut cluster);
    };
    let result = std::thread::scope(|scope| scope.spawn(run).join());
    let violation = result.err().map(|payload| match payload.downcast::<Violation>() {
        Ok(violation) => *violation,
        Err(_) => Violation { invariant: Invariant::Panic, message: "see its message".into() },
    });
    Outcome { trace, violation }
}

/// Removes steps from `plan`, and then requests, while it still violates `invariant`.
pub fn shrink_plan(mut plan: Plan, invariant: Invariant) -> Plan {
    let deadline = Instant::now() + MAX_SHRINK_TIME;
    let still_fails = |plan: &Plan| {
        Instant::now() < deadline
            && run_plan(plan).violation.is_some_and(|violation| violation.invariant == invariant)
    };
    let mut chunk_len = plan.steps.len();
    while chunk_len > 1 {
        chunk_len = chunk_len.div_ceil(2);
        let mut end = plan.steps.len();
        while end > 0 {
            let start = end.saturating_sub(chunk_len);
            let mut candidate = plan.clone();
            candidate.steps.drain(start..end);
            if still_fails(&candidate) {
                plan = candidate;
            }
            end = start;
        }
    }
    for step_index in 0..plan.steps.len() {
        let Action::Send { requests, .. } = &plan.steps[step_index].action else { continue };
        for request_index in (0..requests.len()).rev() {
            let mut candidate = plan.clone();
            let Action::Send { requests, .. } = &mut candidate.steps[step_index].action else {
                continue;
            };
            // The workload relies on each transaction's being closed.
            let request = requests.remove(request_index);
            if !request.has_name("multi") && !request.has_name("exec") && still_fails(&candidate) {
                plan = candidate;
            }
        }
    }
    plan
}
