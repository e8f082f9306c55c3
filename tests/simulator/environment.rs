//! What all nodes of a run share.

use fastrand::Rng;

use crate::history::{History, Instant};
use crate::process::START_MS;
use crate::settings::Settings;

pub struct Environment<'a> {
    pub settings: Settings,
    pub now_ms: i64,
    pub rng: Rng,
    pub history: History,
    /// For each node, the latest instant that it may have applied as a replica.
    pub applied_instants: Vec<Instant>,
    trace: &'a mut Vec<String>,
}

impl<'a> Environment<'a> {
    pub fn new(settings: &Settings, trace: &'a mut Vec<String>) -> Self {
        Self {
            settings: settings.clone(),
            now_ms: START_MS,
            rng: Rng::with_seed(settings.engine_seed),
            history: History::new(),
            applied_instants: vec![History::ROOT; settings.node_count],
            trace,
        }
    }

    pub fn log_event(&mut self, event: String) {
        self.trace.push(format!("{:>6} ms  {event}", self.now_ms - START_MS));
    }
}
